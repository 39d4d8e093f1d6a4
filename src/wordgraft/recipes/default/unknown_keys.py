"""The map for keys that the bundled tables lack: a linear prediction, and neighbors' offsets."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import compute_scatter, run_batches, subsample_indices
from wordgraft._math.lazy import Rows, map_lazily, select_lazily
from wordgraft._math.linalg import (
    Matrix,
    compute_norms,
    compute_principal_axes,
    normalize_rows,
    scale_rows,
)
from wordgraft._math.linear_maps import (
    RIDGE_PENALTY,
    compute_sample_sufficiency,
    fit_ridge,
    subsample_rows,
)
from wordgraft._math.quantization import choose_scale, round_to_codes
from wordgraft.graft.inverted_index import assign_cells, sort_by_cell, train_centroids
from wordgraft.graft.steps import Affine, Gate, KnnOffset, Step, Unit, run_steps
from wordgraft.recipes.confidence import Ramp
from wordgraft.recipes.default.known_keys import KnownRows

_SAMPLE_SIZE = 12_000
_SCALE_SAMPLE_SIZE = 2000
_AXES_SAMPLE_SIZE = 5000


@dataclass(frozen=True)
class TransferConfig:
    """The constants of the transfer to unknown keys."""

    quality_ramp: Ramp = (0.38, 0.6)
    """Of the median cosine between prediction and target. Below it, predictions add only noise."""
    prediction_fraction: float = 0.85
    """The prediction's part of the linear map at full quality. The whitened input is the rest."""
    offset_weight: float = 1.6
    """A mean of offsets is shorter than any one of them, so more than all of it is added."""
    outlier_ramp: Ramp = (0.4, 0.45)
    """Of the outlier probe. Names and rare spellings have no similar known keys to search for."""
    neighbor_count: int = 11
    """In the nearest cell. The other cells add the neighbors that are as near."""
    inverse_temperature: float = 8.0
    """A neighbor's weight grows as exp(this × cosine), so the nearest few decide."""
    probe_count: int = 8
    """The cells that are searched. More cost time and gain little."""
    cell_size: int = 200
    """Large enough for fast matrix products."""
    search_dimension: int = 160
    """Fewer principal axes find worse neighbors for verbs."""
    sufficient_lemma_count: int = 45_000
    """With this many, only lemmas are indexed, since inflections would crowd out other words."""
    max_indexed_keys: int = 100_000
    """Bounds the graft's size. A third as many lower the relatedness of unknown words."""


TRANSFER = TransferConfig()


def fit_linear_map(known: KnownRows, whitening: Affine) -> Affine:
    """Mix the whitened input with its prediction of the fused sources, as far as that is good."""
    prediction = _scale_prediction(known.prediction, known.whitened)
    fraction = _compute_quality(known) ** 2 * TRANSFER.prediction_fraction
    identity = np.eye(len(prediction), dtype=np.float32)
    mapping = whitening.compose_with(fraction * prediction + (1 - fraction) * identity)
    # Norms of about one let the gate mix these rows with unit rows.
    norm = compute_norms(mapping(subsample_rows(known.unit_rows, _SCALE_SAMPLE_SIZE))).mean()
    return mapping.compose_with(identity / np.float32(norm or 1))


def fit_neighbor_step(
    known: KnownRows, is_lemma: NDArray[np.bool], linear_map: Affine, unknown: Rows
) -> Step:
    """Fit the step that follows `linear_map`, whose outputs matter only in direction.

    `is_lemma` has an entry for each known key. `unknown` is a sample of the unit input rows of
    the other keys.
    """
    if not (quality := _compute_quality(known)):
        return Unit()
    indexed = np.flatnonzero(is_lemma | (is_lemma.sum() < TRANSFER.sufficient_lemma_count))
    indexed = subsample_indices(indexed, TRANSFER.max_indexed_keys)
    mapped = map_lazily(known.unit_rows, partial(run_steps, [linear_map, Unit()]))
    offsets = _fit_knn_offsets(
        select_lazily(mapped, indexed),
        select_lazily(known.outputs, indexed),
        quality * TRANSFER.offset_weight,
    )
    weight, bias = _fit_outlier_probe(*map(subsample_rows, (known.unit_rows, unknown)))
    # The same gate after the map, so that both of its branches share one product.
    weight = np.linalg.lstsq(linear_map.weight, weight)[0]
    bias -= float(linear_map.bias @ weight)
    return Gate(weight, bias, closed=[Unit(), offsets, Unit()], opened=[])


def _compute_quality(known: KnownRows) -> float:
    """Return how well the input predicts the sources, from 0 to 1."""
    agreement = np.median(subsample_rows(known.agreements))
    quality = float(np.interp(agreement, TRANSFER.quality_ramp, (0, 1)))
    # With few keys the agreements are optimistic, since they are measured in sample.
    return quality * compute_sample_sufficiency(*known.unit_rows.shape)


def _scale_prediction(weight: Matrix, inputs: Rows) -> Matrix:
    """Scale `weight` so that its products with `inputs` have a mean norm of one."""
    norms = compute_norms(subsample_rows(inputs, _SCALE_SAMPLE_SIZE) @ weight)
    return weight / np.float32(norms.mean() or 1)


def _fit_knn_offsets(mapped: Rows, outputs: Rows, weight: float) -> KnnOffset:
    """Fit the step that adds the mean offset, from `mapped` to `outputs`, of a row's neighbors."""
    mapped_sample = subsample_rows(mapped, _SAMPLE_SIZE)
    output_sample = subsample_rows(outputs, _SAMPLE_SIZE)
    prediction = fit_ridge(mapped_sample, output_sample).weight
    predicted = subsample_rows(mapped_sample, _AXES_SAMPLE_SIZE) @ prediction
    axes = compute_principal_axes(predicted, TRANSFER.search_dimension)
    query: list[Step] = [Affine(prediction @ axes, np.zeros(axes.shape[1], np.float32)), Unit()]

    def compute_entries(mapped: Matrix, outputs: Matrix) -> tuple[Matrix, Matrix]:
        """Return the points to index, and their offsets."""
        points = normalize_rows(run_steps(query, mapped) + normalize_rows(outputs @ axes))
        # The component along a neighbor's own row would only copy that neighbor.
        return points, outputs - scale_rows(mapped, np.vecdot(outputs, mapped))

    point_sample, offset_sample = compute_entries(mapped_sample, output_sample)
    centroids = train_centroids(point_sample, len(mapped) // TRANSFER.cell_size)
    mean_offset = offset_sample.mean(axis=0)
    offset_sample -= mean_offset
    point_scale, offset_scale = choose_scale(point_sample), choose_scale(offset_sample)

    cells = np.empty(len(mapped), np.intp)
    point_codes = np.empty((len(mapped), axes.shape[1]), np.int8)
    offset_codes = np.empty((len(mapped), len(axes)), np.int8)

    def index_batch(batch: slice) -> None:
        points, offsets = compute_entries(mapped[batch], outputs[batch])
        cells[batch] = assign_cells(points, centroids)
        point_codes[batch] = round_to_codes(points, point_scale)
        offset_codes[batch] = round_to_codes(offsets - mean_offset, offset_scale)

    run_batches(index_batch, *offset_codes.shape)
    centroids, cell_starts, order = sort_by_cell(centroids, cells)
    return KnnOffset(
        centroids=centroids,
        cell_starts=cell_starts,
        neighbor_vectors=point_codes[order],
        neighbor_offsets=offset_codes[order],
        offset_scale=weight * offset_scale,
        inverse_temperature=TRANSFER.inverse_temperature * point_scale,
        probe_count=TRANSFER.probe_count,
        neighbor_count=TRANSFER.neighbor_count,
        query_steps=query,
    )


def _fit_outlier_probe(known: Matrix, unknown: Matrix) -> tuple[Matrix, float]:
    """Return the weight and bias of a gate that opens for rows unlike the `known` ones.

    A least-squares probe maps `known` to 0 and `unknown` to 1. With few unknown rows it is zero.
    """
    width = known.shape[1]
    if len(unknown) < width:
        return np.zeros(width, np.float32), 0.0
    unknown_mean = unknown.mean(axis=0)
    center = (known.mean(axis=0) + unknown_mean) / 2
    moments = sum(compute_scatter(rows, center) / len(rows) for rows in (known, unknown))
    penalty = RIDGE_PENALTY / len(unknown) * np.eye(width)
    weight = np.linalg.solve(moments + penalty, unknown_mean - center)
    low, high = TRANSFER.outlier_ramp
    bias = float(0.5 - center @ weight - low)
    return (weight / (high - low)).astype(np.float32), bias / (high - low)
