"""Symmetric int8 quantization."""

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.linalg import Float64Array, Matrix

_MAX_CODE = 127


def quantize_rows(rows: Matrix, max_code: int = _MAX_CODE) -> tuple[NDArray[np.int8], Float64Array]:
    """Return int8 codes and one scale per row, such that `codes * scales[:, None]` is near `rows`.

    `rows` and the codes have shape `(row_count, dimension)`. A zero row has the scale 0.
    The codes range from `-max_code` to `max_code`.
    """
    scales = np.abs(rows).max(axis=1).astype(np.float64) / max_code
    return round_to_codes(rows, np.where(scales > 0, scales, 1)[:, None]), scales


def choose_scale(values: Matrix) -> float:
    """Return the scale that gives the largest of `values` the largest code, or 1 for zeros."""
    return float(max(values.max(), -values.min())) / _MAX_CODE or 1.0


def round_to_codes(values: Matrix, scales: Float64Array | float) -> NDArray[np.int8]:
    """Return the nearest codes to `values / scales`."""
    # A scale that is subnormal in float32 has too few digits.
    is_subnormal = np.any(scales < np.finfo(np.float32).tiny)
    quotients = values / np.asarray(scales, np.float64 if is_subnormal else np.float32)
    quotients.clip(-_MAX_CODE, _MAX_CODE, out=quotients)
    return np.asarray(np.rint(quotients, out=quotients), np.int8, order="C")
