import numpy as np
import polars as pl
import pytest

from wordgraft.analysis import (
    abstractness,
    antonym_pairs,
    comparison,
    evaluate_by_pos,
    gain_by_abstractness,
    neighbours_side_by_side,
    pair_gains,
    rank_shifts,
    synonym_pairs,
)
from wordgraft.errors import InputError
from wordgraft.evaluation import Benchmark
from wordgraft.vectors import Vectors

WORDS = ["dragonfly", "mammal", "zoo", "qzxv", "kingship"]
RATED = Benchmark("b", [("huffy", word) for word in [*WORDS, "absent"]], [5, 4, 3, 2, 1, 0])


def make_arc_vectors(order):
    """Return vectors whose angle to "huffy" increases along `order`."""
    angles = 0.3 * np.arange(len(order) + 1)
    return Vectors(["huffy", *order], np.column_stack([np.cos(angles), np.sin(angles)]))


BEFORE = make_arc_vectors(["mammal", "zoo", "qzxv", "dragonfly", "kingship"])
AFTER = make_arc_vectors(["dragonfly", "mammal", "zoo", "kingship", "qzxv"])


def test_pair_gains_equal_decrease_in_rank_error():
    gains = pair_gains(BEFORE, AFTER, RATED)
    assert gains.select("second", "gain").rows() == [
        ("dragonfly", 3), ("mammal", 1), ("zoo", 1), ("qzxv", 0), ("kingship", -1),
    ]  # fmt: skip
    assert gains["abstractness"].to_list()[:4] == [1, (1 + abstractness("mammal")) / 2, 1, None]
    bands = gain_by_abstractness(gains)
    assert bands.select("start", "pairs", "gain").rows() == [(1, 3, 1), (3, 1, 1)]
    assert bands["error"][0] == pytest.approx(2 / 3**0.5)


def make_gains(concrete, abstract, gain, name):
    """Return 101 pairs, so that one rank equals one percentile."""
    levels = [1.0] * concrete + [4.0] * abstract
    ranks = dict.fromkeys(["human_rank", "rank_before", "rank_after"], 1.0)
    words = {side: [f"{name}{side}{n}" for n in range(101)] for side in ("first", "second")}
    frame = pl.DataFrame(words | {"abstractness": levels, "gain": gain})
    return frame.with_columns(**ranks, error_before=0.0, error_after=0.0)


def test_gain_by_abstractness_centers_each_pooled_set():
    bands = gain_by_abstractness([make_gains(91, 10, 2.0, "a"), make_gains(10, 91, 20.0, "b")])
    assert bands.select("pairs", "gain").rows() == [(101, 0), (101, 0)]


def test_gain_by_abstractness_keeps_within_set_effect_and_deduplicates_pairs():
    noise = np.random.default_rng(0).normal(size=101)
    gains = make_gains(50, 51, noise + np.repeat([0, 6], [50, 51]), "a")
    mirrored = gains.with_columns(first=pl.col("second").str.to_uppercase(), second="first")
    bands = gain_by_abstractness([gains, mirrored])
    assert bands["pairs"].to_list() == [50, 51]
    assert bands["gain"].to_list() == pytest.approx([-3, 3], abs=0.3)
    assert (bands["high"] - bands["gain"]).to_list() == pytest.approx(2 * bands["error"], rel=0.2)


def test_pair_gains_filters_by_split():
    def get_words(split):
        return set(pair_gains(BEFORE, AFTER, RATED, taught={"huffy", "zoo"}, split=split)["second"])

    assert [get_words(split) for split in ("in", "out", "none")] == [
        {"zoo"},
        set(WORDS) - {"zoo"},
        set(),
    ]
    with pytest.raises(InputError, match="some"):
        get_words("some")


def test_evaluate_by_pos_scores_each_part_of_speech():
    tagged = Benchmark("b", RATED.pairs[:5], RATED.ratings[:5], ["noun"] * 3 + ["verb"] * 2)
    scores = evaluate_by_pos(AFTER, tagged)
    assert {row.benchmark: round(row.spearman) for row in scores} == {"noun": 1, "verb": -1}
    with pytest.raises(InputError, match="men-pos"):
        evaluate_by_pos(AFTER, RATED)


def test_neighbours_side_by_side_lists_neighbors_per_space():
    assert neighbours_side_by_side({"old": BEFORE, "new": AFTER}, ["Huffy", "absent"], 2) == {
        "Huffy": {"old": ["mammal", "zoo"], "new": ["dragonfly", "mammal"]},
        "absent": {"old": [], "new": []},
    }


def test_antonym_and_synonym_pairs_follow_wordnet():
    antonyms = set(antonym_pairs())
    synonyms = set(synonym_pairs())
    assert {("hot", "cold"), ("cold", "hot")} <= antonyms
    assert ("buy", "sell") in set(antonym_pairs("v")) - antonyms
    assert ("car", "automobile") in synonyms and ("car", "car") not in synonyms


def test_rank_shifts_match_sorted_neighbor_lists(monkeypatch):
    monkeypatch.setattr(comparison, "QUERY_BATCH_SIZE", 7)
    rng = np.random.default_rng(0)
    words = [f"w{n}" for n in range(40)]
    before = Vectors(words, rng.normal(size=(40, 8)))
    after = Vectors(words[::-1], before.matrix[::-1] + rng.normal(0, 0.3, (40, 8)))
    pairs = [(a, b) for n, a in enumerate(words) for b in words[n + 1 :: 5]]

    def get_rank(vectors, first, second):
        return [key for key, _ in vectors.most_similar(first, 40)].index(second)

    signs = [np.sign(get_rank(after, *pair) - get_rank(before, *pair)) for pair in pairs]
    result = rank_shifts(before, after, [*pairs, ("w1", "absent"), ("W0", "w1"), ("W0", "w0")])
    assert result == (signs.count(1), signs.count(0), signs.count(-1))
    assert rank_shifts(before, after, [("absent", "w1")]).pairs == 0
