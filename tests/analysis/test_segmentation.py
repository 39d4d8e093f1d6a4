import numpy as np
import pytest

from wordgraft.analysis import category_words, movers, segment
from wordgraft.analysis.segmentation import TooFewWordsError
from wordgraft.vectors import Vectors

BIRDS = ["turkey", *(f"bird{n}" for n in range(150))]
CARS = [f"car{n}" for n in range(150)]


def make_vectors(gap, words=(BIRDS, CARS)):
    keys = [*words[0], *words[1]]
    rows = np.random.default_rng(0).normal(size=(len(keys), 50))
    rows[:, 0] += np.where(np.arange(len(keys)) < len(words[0]), gap / 2, -gap / 2)
    return Vectors(keys, rows)


@pytest.mark.parametrize("gap", [0, 2, 4])
def test_separation_recovers_planted_gap(gap):
    assert segment(make_vectors(gap), BIRDS, CARS).separation == pytest.approx(
        gap, abs=0.3, rel=0.15
    )


def test_segment_puts_first_category_on_left():
    result = segment(
        make_vectors(12, [category_words("bird")[:99], category_words("wheeled vehicle")[:99]])
    )
    assert result.accuracy == 1
    sides = result.words.select("category", "x").group_by("category").mean().sort("x")
    assert sides["category"].to_list() == ["bird", "wheeled vehicle"]


def test_movers_ranks_homonym_that_changes_category_first():
    before = make_vectors(6)
    after = make_vectors(6)
    after.matrix[0, 0] = -5
    shifts = movers(segment(before, BIRDS, CARS), segment(after, BIRDS, CARS))
    assert shifts.select("word", "homonym").row(0) == ("turkey", True)
    assert shifts["shift"][0] < -4 and shifts["shift"][1:].abs().max() < 1


def test_match_orientation_aligns_mirrored_space():
    first = segment(make_vectors(6), BIRDS, CARS)
    mirrored = segment(
        Vectors(BIRDS + CARS, -make_vectors(6).matrix), BIRDS, CARS
    ).match_orientation(first)
    np.testing.assert_allclose(mirrored.words["x", "y"], first.words["x", "y"], atol=1e-4)


def test_segment_returns_no_nan_for_identical_rows():
    result = segment(Vectors(BIRDS + CARS, np.ones((301, 1))), BIRDS, CARS)
    assert result.separation == 0
    assert movers(result, result)["shift"].abs().max() == 0


def test_segment_rejects_too_few_words():
    with pytest.raises(TooFewWordsError, match="0 words"):
        segment(make_vectors(1), CARS[:5], CARS)
