"""Sources of any width and coverage, which add offsets to rows and never replace them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wordgraft._math.batches import fill_in_batches
from wordgraft._math.linalg import Indices, Matrix, compute_norms, normalize_rows, scale_rows
from wordgraft._math.linear_maps import (
    Affine,
    compute_sample_sufficiency,
    fit_ridge,
    fit_rotation,
    subsample_rows,
)
from wordgraft.sources.context import FitContext
from wordgraft.sources.keyed import AlignedVectors


class OffsetNorm(NamedTuple):
    """The mean norm of a source's offsets, beside rows of unit norm."""

    base: float
    wide_embedding: float
    """For dense vectors with many effective axes, which distinguish keys as finely as the input."""
    full_width_fraction: float
    """A narrower source weighs proportionally less, or its few axes would decide all cosines."""
    has_bias: bool = False
    """Whether predicted offsets need the regression's bias, since the rows may not be centered."""


_NORM_FOR_WORDS = OffsetNorm(0.8, 0.8, 0.3)
_NORM_WITH_CONCEPTS = OffsetNorm(0.4, 0.4, 0.3)
"""Lower, since the rows then have most of what a general source can add."""
_NORM_WITHOUT_LEXICON = OffsetNorm(0.27, 1.0, 0.1, has_bias=True)
"""Attributes are coarse, so longer offsets would override what item vectors were trained for."""
_EMBEDDING_WIDTH_RAMP = 30, 45
"""The effective widths between which the norm rises from `base` to `wide_embedding`."""
_MEAN_NORM_RAMP = 0.25, 0.5
"""A mean of unit rows adds its squared norm to the average cosine: from 0.06 to 0.25 here."""
_FULL_MARGIN = 0.3
"""From this margin over its shuffled control, a source is clearly related to the input."""


def select_offset_norm(context: FitContext, has_concepts: bool) -> OffsetNorm:
    """Return the norm for the kind of rows that the offsets are added to."""
    if has_concepts:
        return _NORM_WITH_CONCEPTS
    return _NORM_FOR_WORDS if context.language else _NORM_WITHOUT_LEXICON


def fit_centering(unit_rows: Matrix) -> Affine:
    """Return the map that subtracts the mean of `unit_rows`, if it is long enough to matter."""
    mean = unit_rows.mean(axis=0)
    factor = np.float32(np.interp(np.linalg.norm(mean), _MEAN_NORM_RAMP, (0, 1)))
    return Affine(np.eye(len(mean), dtype=np.float32), -factor * mean)


def add_user_sources(
    rows: Matrix, row_indices: Indices, sources: Sequence[AlignedVectors], offset_norm: OffsetNorm
) -> Affine:
    """Add the offsets of `sources` to the unit `rows` in place, and return the map for other rows.

    `rows` belong to the ascending `row_indices`, which include every source's. A key that a source
    lacks takes the offset that a ridge regression predicts from its row.
    """
    width = rows.shape[1]
    weight = np.eye(width, dtype=np.float32)
    bias = np.zeros(width, np.float32)
    residuals = np.zeros_like(rows)
    for source in sources:
        positions = np.searchsorted(row_indices, source.row_indices)
        sample = rows[subsample_rows(positions)]
        aligned = source.aligned
        offsets = aligned.target @ fit_rotation(subsample_rows(aligned.target), sample)
        factor = _compute_norm(source, offset_norm, width) / (compute_norms(offsets).mean() or 1)
        offsets = scale_rows(offsets, factor * np.sqrt(aligned.coverage))
        ridge = fit_ridge(sample, subsample_rows(offsets))
        shrinkage = np.float32(compute_sample_sufficiency(len(positions), width))
        predict = Affine(shrinkage * ridge.weight, shrinkage * offset_norm.has_bias * ridge.bias)
        weight += predict.weight
        bias += predict.bias
        residuals[positions] += offsets - predict(rows[positions])
    step = Affine(weight, bias)
    fill_in_batches(rows, lambda batch: normalize_rows(step(rows[batch]) + residuals[batch]))
    return step


def _compute_norm(source: AlignedVectors, offset_norm: OffsetNorm, input_width: int) -> float:
    """Return the mean norm of the offsets of `source`, from its self-check, width and weight."""
    margin = (source.check.score or 0) - (source.check.control or 0)
    width = _compute_effective_width(source.aligned.target)
    norm = offset_norm.base
    if _is_embedding(source):
        norm = float(np.interp(width, _EMBEDDING_WIDTH_RAMP, (norm, offset_norm.wide_embedding)))
    evidence = min(margin / _FULL_MARGIN, 1)
    width_factor = min(width / (offset_norm.full_width_fraction * input_width), 1)
    return norm * evidence * width_factor * source.config.weight


def _is_embedding(source: AlignedVectors) -> bool:
    """Return whether `source` has dense vectors, and not attributes such as multi-hot tags."""
    sample = subsample_rows(source.aligned.source, 2000)
    return not source.source.is_table and 2 * int(np.count_nonzero(sample)) > sample.size


def _compute_effective_width(rows: Matrix) -> float:
    """Return the participation ratio: the number of equal variances with the same spread."""
    sample = subsample_rows(rows, 2000)
    products = sample.T @ sample if len(sample) > sample.shape[1] else sample @ sample.T
    return float(np.trace(products) ** 2 / (np.square(products).sum() or 1))
