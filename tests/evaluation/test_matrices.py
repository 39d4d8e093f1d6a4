import numpy as np
import pandas as pd
import pytest

from wordgraft import Vectors, evaluate, load_benchmark
from wordgraft.errors import InputError, WordgraftWarning

WORDS = ["cat", "ice cream", "null", "dog", "sun", "pen"]
ROWS = np.random.default_rng(0).normal(size=(6, 4))
ROWS /= np.linalg.norm(ROWS, axis=1, keepdims=True)
VECTORS = Vectors([word.replace(" ", "_") for word in WORDS], ROWS)
COSINES = pd.DataFrame(ROWS @ ROWS.T, WORDS, WORDS)
BELOW = np.tri(6, dtype=bool)


@pytest.fixture
def save_matrix(tmp_path):
    def save(frame, **options):
        frame.to_csv(tmp_path / "matrix.csv", **options)
        return tmp_path / "matrix.csv"

    return save


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (COSINES, {}),
        (COSINES, {"sep": ";", "decimal": ",", "index_label": "word"}),
        (COSINES, {"sep": "\t", "index_label": False}),
        (COSINES, {"index": False}),
        (COSINES[WORDS[::-1]], {}),
        (COSINES.rename(columns={"ice cream": "ice.cream"}), {}),
        (COSINES.where(BELOW), {}),
        (COSINES.where(BELOW.T), {"na_rep": "NA"}),
        (COSINES.where(BELOW.T, 0), {}),
    ],
)
def test_load_benchmark_reads_every_matrix_layout(save_matrix, frame, options):
    [row] = evaluate(VECTORS, save_matrix(frame, **options))
    assert (row.pairs, row.covered, row.spearman) == (15, 15, pytest.approx(1))


def test_load_benchmark_reads_matrix_with_numeric_labels(save_matrix):
    ids = [f"00{number}" for number in range(1, 7)]
    benchmark = load_benchmark(save_matrix(pd.DataFrame(COSINES.to_numpy(), ids, ids)))
    assert (benchmark.pairs[0], len(benchmark)) == (("001", "002"), 15)


def test_load_benchmark_averages_matrix_triangles(save_matrix):
    frame = pd.DataFrame([[9, 1, None], [3, 9, None], [5, None, 9]], [*"abc"], [*"abc"])
    benchmark = load_benchmark(save_matrix(frame))
    assert (benchmark.pairs, benchmark.ratings.tolist()) == ([("a", "b"), ("a", "c")], [2, 5])


def test_load_benchmark_reads_zero_diagonal_as_distances(save_matrix):
    with pytest.warns(WordgraftWarning, match="distances"):
        assert evaluate(VECTORS, save_matrix(1 - COSINES))[0].spearman == pytest.approx(1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("diagonal", [0, np.nan, 2])
def test_evaluate_requires_ratings_are_for_unclear_diagonal(save_matrix, diagonal):
    path = save_matrix((COSINES + 2).mask(np.eye(6, dtype=bool), diagonal))
    with pytest.raises(InputError, match="ratings_are"):
        evaluate(VECTORS, path)
    scores = evaluate(VECTORS, load_benchmark(path, ratings_are="similarities"))
    assert scores[0].spearman == pytest.approx(1)


def test_load_benchmark_refuses_mismatched_matrix_labels(save_matrix):
    with pytest.raises(InputError, match="matrix"):
        load_benchmark(save_matrix(COSINES.rename(columns={"cat": "cow"})))


def test_load_benchmark_refuses_sentinel_in_matrix(save_matrix):
    with pytest.raises(InputError, match=r"line 2.*missing-value code"):
        load_benchmark(save_matrix(COSINES.mask(np.eye(6, k=5, dtype=bool), -999)))
