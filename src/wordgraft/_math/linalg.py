"""Dense row operations and eigendecompositions."""

from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Indices = NDArray[np.intp]

# Squared norms outside this range lose digits or overflow in float32.
_SAFE_NORMS = (1e-15, 1e18)
_CENTERING_BATCH_SIZE = 512  # Copies of this many rows stay in the CPU cache.


def compute_norms(rows: Matrix) -> Float64Array:
    """Return the Euclidean norm of each row, exactly for any finite float32 values."""
    with np.errstate(over="ignore", under="ignore"):
        norms: Float64Array = np.sqrt(np.vecdot(rows, rows), dtype=np.float64)
    unsafe = np.flatnonzero((norms < _SAFE_NORMS[0]) | (norms > _SAFE_NORMS[1]))
    if len(unsafe):
        norms[unsafe] = np.linalg.norm(rows[unsafe].astype(np.float64), axis=1)
    return norms


def find_nonzero_rows(rows: Matrix) -> NDArray[np.bool]:
    """Return whether each row has a nonzero value."""
    return np.asarray(rows.any(axis=1))


def scale_rows(rows: Matrix, factors: Float64Array, out: Matrix | None = None) -> Matrix:
    """Multiply each row by its factor, which may lie outside float32's range."""
    extreme = (factors != 0) & ((abs(factors) < 1e-30) | (abs(factors) > 1e30))
    column = factors[:, None] if extreme.any() else factors.astype(np.float32)[:, None]
    return np.multiply(rows, column, out=np.empty_like(rows, np.float32) if out is None else out)


def convert_dtype(rows: NDArray[Any], dtype: type[np.floating]) -> NDArray[Any]:
    """Return `rows.astype(dtype)`, twenty times as fast as NumPy to and from float16."""
    result = np.empty(rows.shape, dtype)
    if rows.size:
        numkong.astype(rows, result.dtype.name, out=result)
    return result


def invert_nonzero(values: Float64Array) -> Float64Array:
    """Return `1 / values`, with zero for zero."""
    result: Float64Array = np.divide(1, values, out=np.zeros_like(values), where=values != 0)
    return result


def normalize_rows(rows: Matrix, out: Matrix | None = None) -> Matrix:
    """Scale rows to unit norm. Zero rows stay zero."""
    return scale_rows(rows, invert_nonzero(compute_norms(rows)), out)


def normalize_features(rows: Matrix) -> Matrix:
    """Return unit rows. A single column would keep only its signs, so it is scaled to RMS 1."""
    if rows.shape[1] > 1:
        return normalize_rows(rows)
    return normalize_rows(rows.T).T * np.float32(len(rows) ** 0.5)


def standardize_features(rows: Matrix, out: Matrix | None = None) -> Matrix:
    """Return centered unit rows, or z-scores for a single column."""
    if rows.shape[1] > 1 or not len(rows):
        return center_and_normalize(rows, out)
    return normalize_features((rows - rows.mean(dtype=np.float64)).astype(np.float32))


def scale_to_norms(rows: Matrix, norms: Float64Array | float) -> Matrix:
    """Scale each nonzero row to its entry of `norms`."""
    return scale_rows(rows, norms * invert_nonzero(compute_norms(rows)))


def compute_eigenpairs(symmetric: Matrix | Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return the eigenvalues, largest first, and the eigenvectors as columns with fixed signs."""
    values, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    values, vectors = values[::-1], vectors[:, ::-1]
    # An eigenvector's sign is arbitrary and differs between LAPACK builds.
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return np.maximum(values, 0), vectors * np.sign(largest)


def compute_principal_axes(rows: Matrix, dim: int) -> Matrix:
    """Return the top `dim` right singular vectors as columns. Center `rows` first for PCA."""
    return np.ascontiguousarray(compute_eigenpairs(rows.T @ rows)[1][:, :dim], dtype=np.float32)


def center_and_normalize(rows: Matrix, out: Matrix | None = None) -> Matrix:
    """Subtract the mean of the nonzero rows, and normalize. Zero rows stay zero."""
    is_nonzero = find_nonzero_rows(rows)
    mean = rows.sum(axis=0, dtype=np.float64) / max(is_nonzero.sum(), 1)
    result = np.empty_like(rows) if out is None else out
    for start in range(0, len(rows), _CENTERING_BATCH_SIZE):
        batch = slice(start, start + _CENTERING_BATCH_SIZE)
        centered = rows[batch] * np.float32(0.5)  # Halved, so that huge rows cannot overflow.
        centered -= (mean / 2).astype(np.float32)
        scale_rows(
            centered, invert_nonzero(compute_norms(centered)) * is_nonzero[batch], result[batch]
        )
    return result
