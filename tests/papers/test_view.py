import numpy as np
import pytest

import wordgraft as wg
from wordgraft.papers.view import measure_dispersion, select_category_members


def test_select_category_members_uses_main_noun_senses():
    mammals = ["dog", "horse", "cat", "lion"]
    vehicles = ["car", "truck", "bicycle"]
    # A synonym, a name, a word that is mostly a verb, and a category with a single member.
    others = ["automobile", "Viyella", "bear", "hat"]
    members = select_category_members([*mammals, *vehicles, *others])
    member_sets = {category: set(words) for category, words in members.items()}
    assert member_sets == {"mammal": set(mammals), "vehicle": set(vehicles)}


def test_dispersion_is_zero_for_clusters_and_one_for_noise():
    words = [f"w{number}" for number in range(60)]
    members = {"first": words[:30], "second": words[30:]}
    noise = np.random.default_rng(0).standard_normal((60, 20))
    centers = np.repeat(np.eye(2, 20), 30, axis=0)
    _, tight, tight_accuracy = measure_dispersion(
        wg.Vectors(words, centers + noise / 100), members
    ).values()
    _, loose, loose_accuracy = measure_dispersion(wg.Vectors(words, noise), members).values()
    assert (tight, tight_accuracy) == (pytest.approx(0, abs=0.01), 1)
    assert (loose, loose_accuracy) == (pytest.approx(1, abs=0.05), pytest.approx(0.5, abs=0.2))
