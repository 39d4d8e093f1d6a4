"""Matrices whose rows are computed on each access and never stored.

A batch that is recomputed in the CPU cache costs less than the page faults of a large array.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import compute_in_batches
from wordgraft._math.linalg import Indices, Matrix


@dataclass(frozen=True, eq=False)
class LazyMatrix:
    """A read-only matrix of this `shape`. Indexing it calls `read_rows` with the rows' indices."""

    read_rows: Callable[[Indices], Matrix]
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indexer: NDArray[Any] | slice) -> Matrix:
        if isinstance(indexer, slice):
            indexer = np.arange(*indexer.indices(len(self)))
        return self.read_rows(indexer)


Rows: TypeAlias = Matrix | LazyMatrix


def store_rows(rows: Rows) -> Matrix:
    """Compute all of `rows` into a new array, on all cores."""
    return compute_in_batches(rows.__getitem__, *rows.shape)


def select_lazily(rows: Rows, indices: Indices) -> LazyMatrix:
    """Return `rows[indices]` without copying."""
    return LazyMatrix(lambda positions: rows[indices[positions]], (len(indices), rows.shape[1]))


def map_lazily(rows: Rows, transform: Callable[[Matrix], Matrix]) -> LazyMatrix:
    """Return `transform(rows)`, for a function that works row by row."""
    width = transform(rows[:0]).shape[1]
    return LazyMatrix(lambda indices: transform(rows[indices]), (len(rows), width))


def stack_lazily(first: Rows, second: Rows) -> LazyMatrix:
    """Return `np.vstack([first, second])` without copying."""

    def read_rows(indices: Indices) -> Matrix:
        in_second = indices >= len(first)
        if in_second.all():
            return second[indices - len(first)]
        rows = first[np.where(in_second, 0, indices)]
        rows[in_second] = second[indices[in_second] - len(first)]
        return rows

    return LazyMatrix(read_rows, (len(first) + len(second), first.shape[1]))
