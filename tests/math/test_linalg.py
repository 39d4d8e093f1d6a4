import numpy as np
import pytest

from wordgraft._math import linalg, sparse
from wordgraft._math.batches import compute_paired_dots

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("scale", [1e-40, 1e-25, 1, 1e25, 1e37])
def test_unit_is_right_at_any_scale(scale):
    rows = np.array([[3 * scale, 4 * scale], [0, 0], [0, 2]], np.float32)
    np.testing.assert_allclose(linalg.normalize_rows(rows), [[0.6, 0.8], [0, 0], [0, 1]], rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-40, 1, 1e38])
def test_centred_unit_leaves_zero_rows_out(scale):
    rows = np.array([[3, 0], [0, 0], [-3, 0], [3, 0]], np.float32) * np.float32(scale)
    np.testing.assert_allclose(
        linalg.center_and_normalize(rows), [[1, 0], [0, 0], [-1, 0], [1, 0]], 1e-4
    )


def test_paired_dots_match_the_plain_ones():
    left, right = RANDOM.standard_normal((2, 50, 7), np.float32)
    i, j = RANDOM.integers(50, size=(2, 1300))
    expected = (left[i] * right[j]).sum(axis=1)
    np.testing.assert_allclose(compute_paired_dots(left, i, right, j), expected, atol=1e-5)


def test_the_threaded_sparse_product_matches_scipy():
    indices = RANDOM.integers(5000, size=(2, 9000))
    matrix = sparse.build_sparse(*indices, RANDOM.random(9000), (5000, 5000))
    rows = RANDOM.standard_normal((5000, 6), np.float32)
    np.testing.assert_array_equal(sparse.multiply_dense(matrix, rows), matrix @ rows)
