"""Operations on float32 CSR matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from wordgraft._math.batches import compute_in_batches, find_distinct_indices
from wordgraft._math.lazy import Rows, select_lazily, store_rows
from wordgraft._math.linalg import Float64Array, Matrix, invert_nonzero, normalize_rows

SparseMatrix = csr_array[np.float32, tuple[int, int]]


def build_sparse(
    rows: ArrayLike, columns: ArrayLike, weights: ArrayLike, shape: tuple[int, int]
) -> SparseMatrix:
    """Build a matrix from coordinates. Duplicate entries are summed, and zeros are dropped."""
    indices = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    values = np.broadcast_to(np.asarray(weights, np.float32), indices[0].shape)
    matrix = csr_array((values, indices), shape=shape)
    matrix.eliminate_zeros()
    return matrix


def build_diagonal(values: Float64Array | NDArray[np.bool]) -> SparseMatrix:
    """Build a diagonal matrix."""
    indices = np.arange(len(values))
    return build_sparse(indices, indices, values, (len(values), len(values)))


def sum_rows(matrix: SparseMatrix) -> Float64Array:
    """Return the sum of each row."""
    return np.asarray(matrix.sum(axis=1), np.float64)


def multiply_vector(matrix: SparseMatrix, values: NDArray[Any]) -> Float64Array:
    """Return `matrix @ values` in float64."""
    return np.asarray(matrix @ values.astype(np.float64), np.float64)


def scale_sparse_rows(
    matrix: SparseMatrix, factors: Float64Array | NDArray[np.bool]
) -> SparseMatrix:
    """Multiply each row by its factor."""
    values = matrix.data * np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def scale_sparse_columns(
    matrix: SparseMatrix, factors: Float64Array | NDArray[np.bool]
) -> SparseMatrix:
    """Multiply each column by its factor."""
    values = matrix.data * factors.astype(np.float32)[matrix.indices]
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def normalize_row_sums(matrix: SparseMatrix) -> SparseMatrix:
    """Scale each row to sum to one, so that a product with the result takes weighted means."""
    return scale_sparse_rows(matrix, invert_nonzero(sum_rows(matrix)))


def drop_diagonal(matrix: SparseMatrix) -> SparseMatrix:
    """Return a copy with zeros on the diagonal."""
    entries = matrix.tocoo()
    return build_sparse(
        entries.row, entries.col, entries.data * (entries.row != entries.col), matrix.shape
    )


def multiply_dense(
    matrix: SparseMatrix, rows: Matrix, transform: Callable[[Matrix], Matrix] = np.asarray
) -> Matrix:
    """Return `transform(matrix @ rows)` on all cores. `transform` must work row by row."""
    return compute_in_batches(
        lambda batch: transform(matrix[batch] @ rows), matrix.shape[0], rows.shape[1]
    )


def combine_rows(weights: SparseMatrix, rows: Rows) -> Matrix:
    """Return `weights @ rows`, and read only the rows that have a weight."""
    indices = find_distinct_indices(weights.indices)
    return multiply_dense(weights[:, indices], store_rows(select_lazily(rows, indices)))


def compute_mean_directions(matrix: SparseMatrix, rows: Matrix) -> Matrix:
    """Return `matrix @ rows` with unit rows, or zero rows where there is nothing to sum."""
    return multiply_dense(matrix, rows, transform=normalize_rows)


def make_symmetric(matrix: SparseMatrix) -> SparseMatrix:
    """Return the elementwise maximum of `matrix` and its transpose."""
    return csr_array(matrix.maximum(matrix.T))
