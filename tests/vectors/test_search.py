"""One query at a time: gensim's forms of query, exactness, and edits of the matrix."""

import copy
import pickle

import numpy as np
import pytest

from wordgraft import InputError, Vectors, load, open_vectors, to_gensim
from wordgraft.vectors import search


def make_clustered_vectors(width=24, count=3000):
    random = np.random.default_rng(width)
    centers = random.standard_normal((100, width))
    rows = centers[random.integers(100, size=count)] + 0.01 * random.standard_normal((count, width))
    rows[:300] *= random.choice([0, 1e-35, 1e30], (300, 1))
    rows[-20:] = rows[-40:-20]
    return Vectors([f"w{row}" for row in range(count)], rows)


@pytest.fixture
def indexes(monkeypatch):
    """Record each index that is built."""
    built = []
    index_class = search._Int8Index
    monkeypatch.setattr(
        search, "_Int8Index", lambda rows: built.append(index_class(rows)) or built[-1]
    )
    return built


@pytest.mark.parametrize("width", [1, 7, 300])
def test_indexed_search_matches_float64_reference(width, indexes):
    vectors = make_clustered_vectors(width)
    rows = make_clustered_vectors(width).matrix.astype(np.float64)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    for row in range(2999, 300, -90):
        neighbors = vectors.most_similar(f"w{row}")
        expected = np.sort(np.delete(rows @ rows[row], row))[::-1][:10]
        np.testing.assert_allclose([cosine for _, cosine in neighbors], expected, atol=1e-6)
        for key, cosine in neighbors:
            assert vectors.similarity(f"w{row}", key) == pytest.approx(cosine, abs=1e-6)
    assert len(indexes) == 1


def test_streamed_search_matches_search_in_memory(tmp_path, indexes):
    make_clustered_vectors().select_rows(range(300, 3000)).save(tmp_path / "v.safetensors")
    vectors = load(tmp_path / "v.safetensors")
    for key in ("w400", "w500", "w2990"):
        assert vectors.most_similar(key) == open_vectors(vectors.name).most_similar(key)
    assert indexes


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("query_count", [0, 5])
@pytest.mark.parametrize(
    "get_view",
    [
        lambda vectors: vectors.matrix[2500],
        lambda vectors: vectors["w2500"],
        lambda vectors: vectors["w2500"][::-1][::-1],
        lambda vectors: vectors.matrix[0].base[2500],
        lambda vectors: Vectors(vectors.keys, vectors.matrix)["w2500"],
        lambda vectors: next(vectors.blocks()).rows[2500],
        lambda vectors: copy.copy(vectors).matrix[2000:][500],
        lambda vectors: np.asarray(memoryview(vectors.matrix))[2500],
    ],
)
def test_most_similar_sees_edit_through_view(get_view, query_count, from_file, tmp_path):
    vectors = make_clustered_vectors()
    if from_file:
        vectors.save(tmp_path / "v.safetensors")
        vectors = load(tmp_path / "v.safetensors")
    for _ in range(query_count):
        vectors.most_similar("w1000")
    row = get_view(vectors)
    for _ in range(10):
        vectors.most_similar("w1000")
    row[:] = 7 * vectors[["w1000"]][0]
    assert vectors.most_similar("w1000", 1) == [("w2500", pytest.approx(1))]


def run_queries(vectors, count=5):
    for _ in range(count - 1):
        vectors.most_similar("w1000")
    return vectors.most_similar("w1000")


@pytest.mark.parametrize("passes_view", [False, True])
@pytest.mark.parametrize("keeps_view", [False, True])
def test_most_similar_sees_edit_of_constructor_argument(passes_view, keeps_view):
    rows = make_clustered_vectors().matrix.copy()
    vectors = Vectors(make_clustered_vectors().keys, rows[:] if passes_view else rows)
    rows = rows[:] if keeps_view else rows
    run_queries(vectors, 40)
    rows[2500] = rows[1000]
    assert vectors.most_similar("w1000", 1)[0][0] == "w2500"


@pytest.mark.parametrize("query_count", [0, 5])
def test_base_of_row_view_is_read_only(query_count):
    vectors = make_clustered_vectors()
    for _ in range(query_count):
        vectors.most_similar("w1000")
    with pytest.raises(ValueError, match="read-only"):
        vectors["w0"].base[2500] = 1


def test_index_is_built_once_views_are_released(indexes):
    vectors = make_clustered_vectors()
    view = vectors.matrix[10:20]
    run_queries(vectors)
    assert not indexes
    del view
    run_queries(vectors)
    assert len(indexes) == 1


def test_index_survives_row_lookup(indexes):
    vectors = make_clustered_vectors()
    run_queries(vectors)
    for row in range(1000, 1030):
        vectors.most_similar(vectors[f"w{row}"] - vectors["w500"])
    assert len(indexes) == 1


def test_augmented_assignment_rebuilds_index(indexes):
    vectors = make_clustered_vectors()
    run_queries(vectors)
    vectors.matrix += 1
    assert run_queries(vectors, 10) == Vectors(vectors.keys, vectors[vectors]).most_similar("w1000")
    assert len(indexes) == 2


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_clone_of_indexed_vectors_is_independent(clone):
    vectors = make_clustered_vectors()
    expected = run_queries(vectors)
    other = clone(vectors)
    assert run_queries(other) == expected
    other["w2500"][:] = other["w1000"]
    assert other.most_similar("w1000", 1)[0][0] == "w2500"
    assert run_queries(vectors) == expected


def test_query_forms_match_gensim():
    pytest.importorskip("gensim")
    vectors = Vectors(map(str, range(200)), np.random.default_rng(0).standard_normal((200, 8)))
    keyed = to_gensim(vectors)
    vector = vectors["3"] * 2
    for positive, negative in [
        (vector, None),
        (["1", "2"], None),
        (["1", "2"], ["3"]),
        ([("1", 0.2), vector], "5"),
        (None, ["4"]),
    ]:
        expected = dict(keyed.most_similar(positive, negative))
        neighbors = vectors.most_similar(positive, negative=negative)
        assert dict(neighbors) == pytest.approx(expected, abs=1e-6)
        assert vectors.most_similar(positive=positive, negative=negative) == neighbors
    assert vectors.most_similar(vector.tolist()) == vectors.most_similar(vector)


@pytest.mark.parametrize(
    "arguments",
    [(), ([],), (3,), ([1, 2, 3],), ([np.nan, 1],), ([0, 0],), (b"a",), ("a", 0), (["a"], ["b"])],
)
def test_most_similar_rejects_invalid_query(arguments):
    with pytest.raises(InputError):
        Vectors("ab", np.eye(2)).most_similar(*arguments)


@pytest.mark.parametrize("count", [1, 3, 3000])
def test_sharding_does_not_change_result(monkeypatch, count):
    vectors = make_clustered_vectors().select_rows(range(3000 - count, 3000))
    query = make_clustered_vectors()["w1000"]
    expected = make_clustered_vectors().select_rows(range(3000 - count, 3000)).most_similar(query)
    monkeypatch.setattr(search, "_MIN_BYTES_PER_THREAD", 1)
    for _ in ("by a scan", "by the index"):
        assert vectors.most_similar(query) == expected


def test_nan_rows_do_not_displace_neighbors():
    vectors = make_clustered_vectors()
    expected = vectors.select_rows(range(50, 3000)).most_similar("w1000")
    vectors.matrix[:50] = np.nan
    assert dict(vectors.most_similar("w1000")) == pytest.approx(dict(expected))


def test_indexed_search_ranks_zero_rows_above_opposite_rows(indexes):
    rows = -np.abs(np.random.default_rng(0).standard_normal((500, 8)))
    rows[[7, 400]] = 0
    vectors = Vectors(map(str, range(500)), rows)
    for _ in range(3):
        assert vectors.most_similar(np.ones(8), 2) == [("7", 0), ("400", 0)]
    assert indexes
