"""Matrix operations that several stages share."""

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.linalg import Matrix, compute_eigenpairs, normalize_rows
from wordgraft._math.sparse import SparseMatrix, build_sparse

Mask = NDArray[np.bool]

BATCH_SIZE = 1024
WHITENING_SHRINKAGE = 0.02


def compute_matrix_power(symmetric: Matrix, exponent: float, shrinkage: float = 0) -> Matrix:
    """Raise `symmetric` to `exponent`, after adding `shrinkage` times its mean eigenvalue."""
    values, axes = compute_eigenpairs(symmetric)
    return ((axes * (values + shrinkage * values.mean()) ** exponent) @ axes.T).astype(np.float32)


def whiten_rows(rows: Matrix, sample: Mask | slice, strength: float) -> Matrix:
    """Return unit rows, whitened on `rows[sample]`. `strength` 0 only centers; 1 whitens fully."""
    centered = rows - rows[sample].mean(axis=0)
    scatter = centered[sample].T @ centered[sample]
    weight = compute_matrix_power(scatter, -strength / 2, WHITENING_SHRINKAGE)
    return normalize_rows(centered @ weight)


def prune_rows(matrix: SparseMatrix, threshold: float, max_count: int) -> SparseMatrix:
    """Keep each row's `max_count` largest entries among those above `threshold`."""
    entries = matrix.tocoo()
    is_kept = entries.data > threshold
    rows, columns, values = entries.row[is_kept], entries.col[is_kept], entries.data[is_kept]
    order = np.lexsort((-values, rows))
    ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    order = order[ranks < max_count]
    return build_sparse(rows[order], columns[order], values[order], matrix.shape)


def find_nearest_neighbors(unit_rows: Matrix, mask: Mask, count: int) -> SparseMatrix:
    """Return each masked row's cosines with its `count` nearest masked rows, by exact search."""
    indices = np.flatnonzero(mask)
    masked = unit_rows[indices]
    nearest = []
    for start in range(0, len(indices), BATCH_SIZE):
        cosines = masked[start : start + BATCH_SIZE] @ masked.T
        nearest.append(indices[np.argpartition(cosines, -count - 1)[:, -count - 1 :]])
    first, second = indices.repeat(count + 1), np.concatenate(nearest).ravel()
    cosines = compute_paired_dots(unit_rows, first, unit_rows, second) * (first != second)
    return build_sparse(first, second, cosines, (len(unit_rows),) * 2)
