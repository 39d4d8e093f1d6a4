"""The array operations that a graft's map is made of.

A step is a frozen dataclass in the `Step` union, whose fields are arrays, numbers or sequences of
steps. Calling it leaves its input unchanged, and works on any number of rows, including none.
`serialization.STORED_STEPS` gives the names under which it is saved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from wordgraft._math.batches import map_batches, split_batches
from wordgraft._math.linalg import (
    Matrix,
    compute_norms,
    invert_nonzero,
    normalize_rows,
    scale_to_norms,
)
from wordgraft._math.linear_maps import Affine as Affine
from wordgraft.graft.inverted_index import InvertedIndex

_MAX_EXPONENT = 50  # Far below float32's overflow.


@dataclass(frozen=True, eq=False)
class Unit:
    """Scale each row to unit norm."""

    def __call__(self, rows: Matrix) -> Matrix:
        return normalize_rows(rows)


@dataclass(frozen=True, eq=False)
class Scale:
    """Multiply each column by its factor."""

    factors: Matrix  # (input_width,)

    def __call__(self, rows: Matrix) -> Matrix:
        return rows * self.factors


@dataclass(frozen=True, eq=False)
class Shift:
    """Add one vector to every row."""

    bias: Matrix  # (input_width,)

    def __call__(self, rows: Matrix) -> Matrix:
        return rows + self.bias


@dataclass(frozen=True, eq=False)
class Grouped:
    """A block-diagonal affine map: each output is a weighted sum of its own group of columns."""

    weight: Matrix  # (output_width, group_width)
    bias: Matrix  # (output_width,)

    def __call__(self, rows: Matrix) -> Matrix:
        groups = rows.reshape(len(rows), *self.weight.shape)
        result: Matrix = np.einsum("rgi,gi->rg", groups, self.weight) + self.bias
        return result


@dataclass(frozen=True, eq=False)
class Relu:
    """Replace negative values by zero."""

    def __call__(self, rows: Matrix) -> Matrix:
        return rows.clip(0, np.inf)  # Several times faster than np.maximum with a scalar.


@dataclass(frozen=True, eq=False)
class Tanh:
    """Take the hyperbolic tangent of each value."""

    def __call__(self, rows: Matrix) -> Matrix:
        return np.tanh(rows)


@dataclass(frozen=True, eq=False)
class Append:
    """Concatenate each row with the output of `steps` for it."""

    steps: Sequence["Step"]

    def __call__(self, rows: Matrix) -> Matrix:
        return np.hstack([rows, run_steps(self.steps, rows)])


@dataclass(frozen=True, eq=False)
class Gate:
    """Interpolate from the output of `closed` to that of `opened` by `compute_gate`.

    `closed` may be costly: it runs only on the rows for which its weight is not zero.
    """

    weight: Matrix  # (input_width,)
    bias: float
    closed: Sequence["Step"]
    opened: Sequence["Step"]

    def __call__(self, rows: Matrix) -> Matrix:
        gate = compute_gate(rows, self.weight, self.bias)[:, None]
        indices = np.flatnonzero(gate < 1)
        result = run_steps(self.opened, rows) if self.opened else rows.copy()
        closed = run_steps(self.closed, rows[indices])
        for batch in split_batches(*closed.shape):
            weights = gate[indices[batch]]
            result[indices[batch]] = (
                weights * result[indices[batch]] + (1 - weights) * closed[batch]
            )
        return result


@dataclass(frozen=True, eq=False)
class GatedOffset:
    """Run `steps`, and add `offset` times `compute_gate` of their input."""

    weight: Matrix  # (input_width,)
    bias: float
    steps: Sequence["Step"]
    offset: Matrix  # (output_width,)

    def __call__(self, rows: Matrix) -> Matrix:
        gate = compute_gate(rows, self.weight, self.bias)
        return run_steps(self.steps, rows) + gate[:, None] * self.offset


@dataclass(frozen=True, eq=False)
class KnnOffset:
    """Add to each row the weighted mean offset of its nearest indexed neighbors."""

    centroids: Matrix  # (cell_count, query_width)
    cell_starts: NDArray[np.int64]  # (cell_count + 1,)
    neighbor_vectors: NDArray[np.int8]  # (point_count, query_width), sorted by cell
    neighbor_offsets: NDArray[np.int8]  # (point_count, input_width)
    offset_scale: float
    inverse_temperature: float
    probe_count: int
    neighbor_count: int
    query_steps: Sequence["Step"] = ()
    """Map a row to its query. A narrower query makes the search faster."""

    def __post_init__(self) -> None:
        if len(self.neighbor_offsets) != len(self.neighbor_vectors):
            raise ValueError("each indexed neighbor needs one offset")
        if self.inverse_temperature <= 0:
            raise ValueError("the inverse temperature must be positive")
        self._index.check_searchable(self.probe_count, self.neighbor_count)

    @property
    def _index(self) -> InvertedIndex:
        return InvertedIndex(self.centroids, self.cell_starts, self.neighbor_vectors)

    @cached_property
    def _offsets(self) -> Matrix:
        return self.neighbor_offsets * np.float32(self.offset_scale)

    def __call__(self, rows: Matrix) -> Matrix:
        if not len(rows):
            return rows
        queries = run_steps(self.query_steps, rows)
        matches = self._index.search(queries, self.probe_count, self.neighbor_count)
        # A neighbor at the threshold has weight zero, so the result is continuous in the query.
        exponents = self.inverse_temperature * (matches.scores - matches.thresholds)
        weights = np.expm1(np.minimum(exponents, _MAX_EXPONENT))
        totals = np.bincount(matches.query_indices, weights, len(rows)).astype(np.float64)
        weights = (weights * invert_nonzero(totals)[matches.query_indices]).astype(np.float32)
        # COO keeps the pairs in cell order, so an offset that serves several rows stays cached.
        coordinates = matches.query_indices, matches.point_indices
        pairs = coo_array((weights, coordinates), (len(rows), len(self._offsets)))
        result: Matrix = pairs @ self._offsets
        result += rows
        return result


@dataclass(frozen=True, eq=False)
class InSubspace:
    """Apply `steps` to each row's component in a subspace, and keep its norm and the residual."""

    axes: Matrix  # (input_width, subspace_width), orthonormal
    steps: Sequence["Step"]

    def __call__(self, rows: Matrix) -> Matrix:
        component = rows @ self.axes
        mapped = scale_to_norms(run_steps(self.steps, component), compute_norms(component))
        result = (mapped - component) @ self.axes.T
        result += rows
        return result


Step: TypeAlias = (
    Unit
    | Scale
    | Shift
    | Affine
    | Grouped
    | Relu
    | Tanh
    | Append
    | Gate
    | GatedOffset
    | KnnOffset
    | InSubspace
)

_COMPOUND_STEPS = Append, Gate, GatedOffset, KnnOffset, InSubspace


def compute_gate(rows: Matrix, weight: Matrix, bias: float) -> Matrix:
    """Return `rows @ weight + bias`, clipped to the range from 0 to 1."""
    return (rows @ weight + np.float32(bias)).clip(0, 1)


def run_steps(steps: Sequence[Step], rows: Matrix) -> Matrix:
    """Pass `rows` through `steps` in order."""
    # A compound step may hold a search, which reads its whole index per call, so it gets all rows.
    for is_compound, group in groupby(steps, lambda step: isinstance(step, _COMPOUND_STEPS)):
        run_group = partial(_call_steps, list(group))
        rows = run_group(rows) if is_compound else map_batches(run_group, rows)
    return rows


def _call_steps(steps: Sequence[Step], rows: Matrix) -> Matrix:
    for step in steps:
        rows = step(rows)
    return rows
