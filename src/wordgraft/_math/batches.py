"""Process large matrices in batches of rows, on all cores.

Intermediate results then stay in the CPU cache, and only the final one needs new memory.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wordgraft._math.linalg import Float64Array, Indices, Matrix
from wordgraft._runtime.parallel import map_in_threads

_VALUES_PER_BATCH = 600_000
_MIN_ROWS_PER_BATCH = 512  # Fewer make matrix products slow.


def split_batches(row_count: int, width: int) -> Iterator[slice]:
    """Return slices of `row_count` rows that fit the cache. There is one even for no rows."""
    step = max(_VALUES_PER_BATCH // width, _MIN_ROWS_PER_BATCH)
    return (slice(start, start + step) for start in range(0, max(row_count, 1), step))


def map_batches(transform: Callable[[Matrix], Matrix], rows: Matrix) -> Matrix:
    """Return `transform(rows)` on this thread, one batch at a time. It must work row by row."""
    first, *others = split_batches(*rows.shape)
    head = transform(rows[first])
    if not others:
        return head
    result = np.empty((len(rows), head.shape[1]), np.float32)
    result[first] = head
    for batch in others:
        result[batch] = transform(rows[batch])
    return result


def compute_in_batches(compute: Callable[[slice], Matrix], row_count: int, width: int) -> Matrix:
    """Return the `(row_count, width)` matrix whose rows in each batch are `compute(batch)`."""
    result = np.empty((row_count, width), np.float32)
    fill_in_batches(result, compute)
    return result


def fill_in_batches(matrix: NDArray[Any], compute: Callable[[slice], Matrix]) -> None:
    """Overwrite each batch of rows with `compute(batch)`, which may read those rows."""

    def fill_batch(batch: slice) -> None:
        matrix[batch] = compute(batch)

    run_batches(fill_batch, *matrix.shape)


def run_batches(process: Callable[[slice], None], row_count: int, width: int) -> None:
    """Call `process` for each batch of `row_count` rows, in any order."""
    list(map_in_threads(process, split_batches(row_count, width)))


def sum_over_batches(
    compute: Callable[[slice], Matrix], row_count: int, width: int
) -> Float64Array:
    """Return the sum of `compute(batch)` over all batches of `row_count` rows."""
    total: Float64Array = np.zeros(())
    for term in map_in_threads(compute, split_batches(row_count, width)):
        total = total + term.astype(np.float64)
    return total


def concatenate_batches(
    compute: Callable[[slice], Matrix], row_count: int, width: int
) -> Float64Array:
    """Return one value per row. `compute(batch)` returns the values of one batch of rows."""
    batches = split_batches(row_count, width)
    return np.concatenate(list(map_in_threads(compute, batches)), dtype=np.float64)


def compute_paired_dots(
    left: Matrix, left_indices: ArrayLike, right: Matrix, right_indices: ArrayLike
) -> Float64Array:
    """Return `left[i] @ right[j]` for each pair of indices `(i, j)`."""
    pairs = np.column_stack([left_indices, right_indices])

    def compute_dots(batch: slice) -> Matrix:
        result: Matrix = np.vecdot(left[pairs[batch, 0]], right[pairs[batch, 1]])
        return result

    return concatenate_batches(compute_dots, len(pairs), 2 * left.shape[1])


def compute_scatter(rows: Matrix, mean: Matrix) -> Float64Array:
    """Return `(rows - mean).T @ (rows - mean)`."""

    def compute_products(batch: slice) -> Matrix:
        centered = rows[batch] - mean
        return centered.T @ centered

    return sum_over_batches(compute_products, *rows.shape)


def subsample_indices(indices: Indices, max_count: int = 10_000) -> Indices:
    """Return at most `max_count` evenly spaced entries of `indices`."""
    return indices[:: len(indices) // max_count + 1]


def find_distinct_indices(*index_arrays: NDArray[np.integer]) -> Indices:
    """Return the non-negative indices in any of the arrays, ascending. `np.unique` is slower."""
    return np.flatnonzero(np.bincount(np.concatenate(index_arrays)))
