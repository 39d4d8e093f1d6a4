import numpy as np
import pytest
from gensim.test.utils import datapath
from hypothesis import given
from hypothesis import strategies as st

from wordgraft.formats import Block
from wordgraft.vectors import Vectors, load, neighbors
from wordgraft.vectors.interop import to_gensim


def find_nearest_by_sorting(queries, keys, rows, count):
    """Sort axis-aligned rows, whose cosines are exact and therefore tie exactly."""
    cosines = np.sign(queries) @ np.sign(rows).T
    return [
        [(keys[index], row[index]) for index in np.argsort(-row, kind="stable")[:count]]
        for row in cosines
    ]


@given(st.integers(0, 99), st.integers(1, 150), st.integers(1, 60), st.integers(1, 12))
def test_blockwise_search_matches_sort_with_ties_and_zero_rows(seed, size, step, count):
    random = np.random.default_rng(seed)
    rows = np.float32(
        np.eye(3)[random.integers(3, size=size)] * random.choice([0, 2, -4], (size, 1))
    )
    keys, queries = list(map(str, range(size))), np.eye(3, dtype=np.float32)[: 1 + seed % 3]
    blocks = [
        Block(keys[index : index + step], rows[index : index + step])
        for index in range(0, size, step)
    ]
    assert neighbors.find_neighbors(queries, blocks, count) == find_nearest_by_sorting(
        queries, keys, rows, count
    )


@pytest.mark.parametrize(("size", "tile"), [(2, 8), (50, 4), (130, 64)])
def test_all_pairs_search_matches_sort(monkeypatch, size, tile):
    monkeypatch.setattr(neighbors, "_SQUARE_TILE_SIZE", tile)
    random = np.random.default_rng(size)
    rows = np.float32(np.eye(9)[random.integers(9, size=size)] * random.choice([2, -4], (size, 1)))
    keys = list(map(str, range(size)))
    expected = [
        [pair for pair in pairs if pair[0] != key][:5]
        for key, pairs in zip(keys, find_nearest_by_sorting(rows, keys, rows, 6), strict=True)
    ]
    assert neighbors.find_all_neighbors(Block(keys, rows), 5) == expected


def test_batch_search_matches_gensim(monkeypatch):
    monkeypatch.setattr(neighbors, "_QUERIES_PER_TILE", 64)
    monkeypatch.setattr(neighbors, "_SCORES_PER_TILE", 64 * 200)
    vectors = load(datapath("euclidean_vectors.bin"))
    keyed, words = to_gensim(vectors), vectors.keys[::20]
    for word, actual in zip(words, vectors.neighbours(words), strict=True):
        expected = keyed.most_similar(word)
        assert [cosine for _, cosine in actual] == pytest.approx(
            [cosine for _, cosine in expected], abs=1e-6
        )
        assert all(
            keyed.similarity(word, key) == pytest.approx(cosine, abs=1e-6) for key, cosine in actual
        )


@pytest.mark.parametrize("scale", [1e-42, 1e38])
def test_most_similar_handles_extreme_norms(scale):
    vectors = Vectors("abc", [[3, 3], [3 * scale, 3 * scale], [1, 0]])
    assert vectors.most_similar("a") == [("b", pytest.approx(1)), ("c", pytest.approx(0.5**0.5))]
