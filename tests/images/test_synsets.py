import numpy as np
import polars as pl
import pytest

from wordgraft.images import with_abstract_synsets
from wordgraft.lexicon import Concepts, Lexicon
from wordgraft.vectors import Vectors

LION, TIGER, BIG_CAT, FELINE = "n02129165", "n02129604", "n02127808", "n02120997"
POLAR_BEAR, CARNIVORE = "n02134084", "n02075296"


@pytest.mark.parametrize(
    ("pool", "big_cat", "carnivore"), [("max", [4, 2], [4, 9]), ("mean", [2, 1], [1, 5])]
)
def test_abstract_synsets_pool_their_branches(pool, big_cat, carnivore):
    leaves = Vectors([LION, TIGER, POLAR_BEAR, "a word"], [[4, 0], [0, 2], [0, 9], [7, 7]])
    vectors = with_abstract_synsets(leaves, pool)
    assert vectors.keys == [*leaves.keys, CARNIVORE, BIG_CAT]
    np.testing.assert_array_equal(vectors.matrix, [*leaves.matrix, carnivore, big_cat])


def test_existing_synset_keeps_row_and_represents_branch():
    leaves = Vectors([LION, TIGER, FELINE, POLAR_BEAR], [[4, 0], [0, 2], [1, 1], [3, 3]])
    vectors = with_abstract_synsets(leaves)
    np.testing.assert_array_equal(vectors[FELINE, BIG_CAT, CARNIVORE], [[1, 1], [2, 1], [2, 2]])


def test_abstract_synsets_use_custom_lexicon_with_cycle():
    links = pl.DataFrame({"source": [0, 1, 2, 3], "target": [2, 2, 3, 2], "relation": "hypernym"})
    concepts = Concepts(pl.Series(["nut", "bolt", "fastener", "fixing"]), links)
    lexicon = Lexicon("parts", "en", concepts, senses=pl.DataFrame())
    vectors = with_abstract_synsets(Vectors(["nut", "bolt"], [[4, 0], [0, 2]]), lexicon=lexicon)
    assert vectors.keys == ["nut", "bolt", "fastener"]
    np.testing.assert_array_equal(vectors["fastener"], [2, 1])
