"""How much each key takes from a source, and what it retains of the input otherwise.

A key's confidence in the source is low only if its input row is well trained and yet disagrees with
the source. The user's corpus then has another sense of the word, or uses it as a name.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wordgraft._math.batches import run_batches
from wordgraft._math.lazy import Rows
from wordgraft._math.linalg import Float64Array, Indices, Matrix, normalize_rows, scale_to_norms
from wordgraft._math.linear_maps import fit_whitening, subsample_rows
from wordgraft._math.sparse import SparseMatrix, build_sparse, combine_rows
from wordgraft.graft.inverted_index import InvertedIndex

Ramp = tuple[float, float]
"""The two values between which a factor changes linearly from 0 to 1."""

# Queries are few, so a coarse index is cheap to build and nearly exact.
_CELL_COUNT = 32
_MAX_CELL_SIZE = 1000
_PROBE_COUNT = 8


@dataclass(frozen=True)
class ConfidenceConfig:
    """The constants of the confidence mechanism."""

    leverage_ramp: Ramp = (0.8, 1.4)
    """From an undertrained to a well-trained row, in units of the mean leverage."""
    agreement_ramp: Ramp = (0.42, 0.68)
    """From another sense to the source's own, as the cosine of a prediction with its target."""
    input_weight: float = 1.2
    """The weight of a key's input row at confidence 0, beside a target of unit norm."""
    neighbor_weight: float = 0.9
    """The same for its input neighbors, which the source has moved away from the input row."""
    neighbor_count: int = 10
    """The length of the list that users look at."""
    max_restored_keys: int = 3000
    """Bounds the search. Further keys have a confidence near 1."""


CONFIDENCE = ConfidenceConfig()


def estimate_confidences(unit_rows: Rows, agreements: Matrix | Float64Array) -> Float64Array:
    """Return each key's confidence in the source, from 0 to 1.

    `unit_rows` are the keys' normalized input rows. `agreements` has, for each key, the cosine of
    its source row with the row that a linear map predicts from its input row.
    """
    doubts = np.interp(agreements, CONFIDENCE.agreement_ramp, (1, 0))
    return np.asarray(1 - doubts * _estimate_reliabilities(unit_rows))


def find_neighbors_to_restore(
    inputs: Rows, confidences: Float64Array
) -> tuple[Indices, SparseMatrix]:
    """Return the indices of the least confident keys, and an indicator row of each one's neighbors.

    `inputs` has unit rows: first those of `confidences`, then any further neighbors.
    """
    indices = np.argsort(confidences, kind="stable")[: CONFIDENCE.max_restored_keys]
    indices = indices[confidences[indices] < 1]
    if not len(indices):
        return indices, build_sparse([], [], 1, (0, len(inputs)))
    return indices, _find_neighbors(inputs, indices, CONFIDENCE.neighbor_count)


def restore_neighbors(
    rows: Matrix,
    outputs: Rows,
    confidences: Float64Array,
    indices: Indices,
    neighbors: SparseMatrix,
) -> None:
    """Move `rows[indices]` in place toward the `outputs` of their `neighbors` in the input."""
    weights = CONFIDENCE.neighbor_weight * (1 - confidences[indices])
    offsets = scale_to_norms(combine_rows(neighbors, outputs), weights)
    rows[indices] = normalize_rows(rows[indices] + offsets)


def _estimate_reliabilities(unit_rows: Rows) -> Float64Array:
    """Return how well each row is trained, from 0 to 1.

    Undertrained rows stay near a few common directions, so their leverage is low: their squared
    Mahalanobis distance from the mean, divided by the average. A row that several keys share, as in
    a pruned model, is not any one key's.
    """
    whitening = fit_whitening(subsample_rows(unit_rows), strength=1)
    distances = np.empty(len(unit_rows))
    checksums = np.empty(len(unit_rows), np.uint64)

    def measure_batch(batch: slice) -> None:
        rows = unit_rows[batch]
        whitened = whitening(rows)
        distances[batch] = np.vecdot(whitened, whitened)
        bits = rows.view(np.uint32)
        checksums[batch] = bits.sum(axis=1, dtype=np.uint32) ^ (bits[:, 0].astype(np.uint64) << 32)

    run_batches(measure_batch, *unit_rows.shape)
    leverages = distances / (distances.mean() or 1)
    is_unique = pl.Series(checksums).is_unique().to_numpy()
    return np.asarray(np.interp(leverages, CONFIDENCE.leverage_ramp, (0, 1)) * is_unique)


def _find_neighbors(rows: Rows, query_indices: Indices, count: int) -> SparseMatrix:
    """Return the `(query_count, row_count)` indicator of each query's `count` neighbors."""
    index, order = InvertedIndex.from_points(
        rows, int(np.clip(len(rows) // _CELL_COUNT, count + 1, _MAX_CELL_SIZE))
    )
    matches = index.search(rows[query_indices], _PROBE_COUNT, count + 1)
    points = order[matches.point_indices]
    ranking = np.lexsort((-matches.scores, matches.query_indices))
    ranking = ranking[(points != query_indices[matches.query_indices])[ranking]]
    queries = matches.query_indices[ranking]
    is_nearest = np.arange(len(queries)) - np.searchsorted(queries, queries) < count
    shape = len(query_indices), len(rows)
    return build_sparse(queries[is_nearest], points[ranking[is_nearest]], 1, shape)
