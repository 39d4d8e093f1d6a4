"""Affine maps that are fitted to rows: ridge regression, whitening and subspace projection."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import (
    compute_scatter,
    subsample_indices,
    sum_over_batches,
)
from wordgraft._math.lazy import LazyMatrix, Rows, select_lazily, store_rows
from wordgraft._math.linalg import Indices, Matrix, compute_eigenpairs, normalize_rows

Scalar = TypeVar("Scalar", bound=np.generic)

RIDGE_PENALTY = 1.0
"""For unit rows. It matters only when rows are few or columns are collinear."""
ROWS_PER_DIMENSION = 5
"""A covariance estimate needs about this many rows per dimension; with fewer it is shrunk."""
_MAX_FITTED_ROWS = 20_000
"""A regression or a covariance gains nothing from more rows."""
_VARIANCE_FLOOR = 1e-3
_SUBSPACE_SAMPLE_SIZE = 6000
_POWER_ITERATIONS = 2


@dataclass(frozen=True, eq=False)
class Affine:
    """The map `rows @ weight + bias`."""

    weight: Matrix  # (input_width, output_width)
    bias: Matrix  # (output_width,)

    def __call__(self, rows: Matrix) -> Matrix:
        result = rows @ self.weight
        result += self.bias
        return result

    def compose_with(self, weight: Matrix) -> "Affine":
        """Return this map followed by a product with `weight`, as one map."""
        return Affine(self.weight @ weight, self.bias @ weight)


@overload
def subsample_rows(rows: NDArray[Scalar], max_count: int = ...) -> NDArray[Scalar]: ...
@overload
def subsample_rows(rows: Rows, max_count: int = ...) -> Matrix: ...
def subsample_rows(rows: Any, max_count: int = _MAX_FITTED_ROWS) -> Any:
    """Return at most `max_count` evenly spaced `rows`, as a copy."""
    indices = subsample_indices(np.arange(len(rows)), max_count)
    return (
        store_rows(select_lazily(rows, indices)) if isinstance(rows, LazyMatrix) else rows[indices]
    )


def compute_sample_sufficiency(row_count: int, width: int) -> float:
    """Return `row_count` as a fraction, at most 1, of the rows that a map of this `width` needs."""
    return min(row_count / (ROWS_PER_DIMENSION * width), 1)


def fit_rotation(inputs: Matrix, target: Matrix) -> Matrix:
    """Solve the orthogonal Procrustes problem from `inputs` to `target`, which may be any width."""
    products = sum_over_batches(lambda batch: inputs[batch].T @ target[batch], *inputs.shape)
    left, _, right = np.linalg.svd(products, full_matrices=False)
    return np.asarray(left @ right, np.float32)


def fit_ridge(inputs: Matrix, target: Matrix, penalty: float = RIDGE_PENALTY) -> Affine:
    """Fit the affine map that best predicts `target` from `inputs`. The bias has no penalty."""
    mean = inputs.mean(axis=0)
    root = _compute_inverse_root(inputs, mean, penalty)
    products = sum_over_batches(
        lambda batch: (inputs[batch] - mean).T @ target[batch], *inputs.shape
    )
    weight = root @ (root.T @ products.astype(np.float32))
    return Affine(weight, target.mean(axis=0) - mean @ weight)


def predict_leave_one_out(
    inputs: Matrix, targets: Iterable[Matrix], penalty: float = RIDGE_PENALTY
) -> Iterator[Matrix]:
    """Yield, for each target, each row's prediction by `fit_ridge` on all the other rows."""
    mean = inputs.mean(axis=0)
    basis = (inputs - mean) @ _compute_inverse_root(inputs, mean, penalty)
    # A row's leverage is the weight of its own target in its fitted value.
    leverage = (np.vecdot(basis, basis) + np.float32(1 / len(inputs)))[:, None]
    for target in targets:
        fitted = basis @ (basis.T @ target)
        fitted += target.mean(axis=0)
        fitted -= leverage * target
        fitted /= 1 - leverage
        yield fitted


def _compute_inverse_root(inputs: Matrix, mean: Matrix, penalty: float) -> Matrix:
    values, axes = compute_eigenpairs(compute_scatter(inputs, mean))
    return (axes / np.sqrt(values + penalty)).astype(np.float32)


def fit_whitening(rows: Matrix, strength: float) -> Affine:
    """Fit ZCA whitening to rows of about unit norm. `strength` 0 only centers; 1 whitens fully.

    The map keeps the input's axes, so its output can be mixed with other maps of the same space.
    """
    row_count = max(len(rows), 1)
    mean = (rows.sum(axis=0, dtype=np.float64) / row_count).astype(np.float32)
    variances, axes = compute_eigenpairs(compute_scatter(rows, mean))
    # Few rows leave small variances badly underestimated, and constant columns have none.
    shrinkage = ROWS_PER_DIMENSION * rows.shape[1] / row_count
    relative = variances / (variances.mean() or 1) + shrinkage + _VARIANCE_FLOOR
    weight = ((axes * relative ** (-strength / 2)) @ axes.T).astype(np.float32)
    return Affine(weight, -mean @ weight)


def find_main_subspace(rows: Matrix, row_indices: Indices, dimension: int) -> Matrix:
    """Return orthonormal columns, `(width, dimension)`, that span most of the indexed unit rows.

    Any basis of the subspace will do, so a randomized range finder is enough.
    """
    sample = subsample_indices(row_indices, _SUBSPACE_SAMPLE_SIZE)
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], dimension), np.float32)

    def multiply_by_scatter(batch: slice) -> Matrix:
        unit_rows = normalize_rows(rows[sample[batch]])
        return unit_rows.T @ (unit_rows @ axes)

    for _ in range(_POWER_ITERATIONS):
        # The shift keeps the basis at full rank when rows are few or duplicated.
        shift = _VARIANCE_FLOOR * axes
        columns = sum_over_batches(multiply_by_scatter, len(sample), rows.shape[1]) + shift
        values, rotation = compute_eigenpairs(columns.T @ columns)
        axes = np.asarray(columns @ (rotation / np.sqrt(values)), np.float32)
    return axes


def project_unit_rows(rows: Matrix, subspace: Matrix | None) -> Matrix:
    """Normalize `rows`, and project them on `subspace` if there is one."""
    return normalize_rows(rows) if subspace is None else normalize_rows(rows) @ subspace
