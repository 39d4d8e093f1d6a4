"""Approximate nearest neighbors by an inverted file, which searches only the nearest cells."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import split_batches
from wordgraft._math.lazy import Rows, select_lazily
from wordgraft._math.linalg import Indices, Matrix, normalize_rows
from wordgraft._math.sparse import build_sparse
from wordgraft._runtime.parallel import map_in_threads

_KMEANS_ITERATIONS = 5
_KMEANS_POINTS_PER_CELL = 50


class Matches(NamedTuple):
    """Unordered pairs of a query and a point. Each field has the shape `(pair_count,)`."""

    query_indices: Indices
    point_indices: Indices
    scores: Matrix
    """Each pair's dot product."""
    thresholds: Matrix
    """The lowest dot product that each pair's query accepts."""


@dataclass(frozen=True, eq=False)
class InvertedIndex:
    """Points sorted by their k-means cell."""

    centroids: Matrix  # (cell_count, width)
    cell_starts: NDArray[np.int64]  # (cell_count + 1,), offsets into `points`
    points: Rows | NDArray[np.int8]  # (point_count, width)

    @classmethod
    def from_points(cls, points: Rows, cell_size: int) -> tuple[Self, Indices]:
        """Cluster by spherical k-means. Also return each sorted point's index in `points`."""
        centroids = train_centroids(points, len(points) // cell_size)
        cells = _assign_in_batches(points, centroids)
        centroids, cell_starts, order = sort_by_cell(centroids, cells)
        return cls(centroids, cell_starts, select_lazily(points, order)), order

    def check_searchable(self, probe_count: int, neighbor_count: int) -> None:
        """Raise ValueError unless `search` can run with these arguments."""
        cell_count, width = self.centroids.shape
        starts = self.cell_starts
        shapes = self.points.shape[1:], starts.shape
        if shapes != ((width,), (cell_count + 1,)) or starts.dtype != np.int64:
            raise ValueError("the shapes of the index's arrays do not match")
        covers_points = cell_count > 0 and starts[0] == 0 and starts[-1] == len(self.points)
        if not covers_points or (np.diff(starts) <= 0).any():
            raise ValueError("the index's cells do not partition its points")
        if not all(isinstance(count, int) and count > 0 for count in (probe_count, neighbor_count)):
            raise ValueError("the probe count and the neighbor count must be positive integers")

    def search(self, queries: Matrix, probe_count: int, neighbor_count: int) -> Matches:
        """Find at least `neighbor_count` points in each query's `probe_count` nearest cells.

        The `neighbor_count`-th best score in the nearest cell is the threshold for the other cells,
        so they need no sorting. `queries` must not be empty.
        """
        probe_count = min(probe_count, len(self.centroids))
        cells = _find_top_columns(queries @ self.centroids.T, probe_count)
        thresholds = np.empty(len(queries), np.float32)
        parts = [self._search_cells(queries, cells[:, :1], thresholds, neighbor_count)]
        if probe_count > 1:
            parts.append(self._search_cells(queries, cells[:, 1:], thresholds, None))
        return Matches(*map(np.concatenate, zip(*parts, strict=True)))

    def _search_cells(
        self, queries: Matrix, cells: Indices, thresholds: Matrix, neighbor_count: int | None
    ) -> Matches:
        """Search each query's `cells`. With a `neighbor_count`, first set `thresholds` in place."""
        order = np.argsort(cells.ravel())
        probed_cells, probe_starts = np.unique(cells.ravel()[order], return_index=True)
        probe_queries = order // cells.shape[1]
        probe_thresholds = thresholds[probe_queries, None]
        starts = self.cell_starts.tolist()
        bounds = pairwise([*probe_starts.tolist(), None])
        hits = []
        scores = []
        # This loop holds the GIL, so everything that can be vectorized comes after it.
        for cell, bound in zip(probed_cells.tolist(), bounds, strict=True):
            probes = slice(*bound)
            points = np.asarray(self.points[starts[cell] : starts[cell + 1]], np.float32)
            dots = queries[probe_queries[probes]] @ points.T
            if neighbor_count is not None:
                rank = max(dots.shape[1] - neighbor_count, 0)
                probe_thresholds[probes, 0] = np.partition(dots, rank)[:, rank]
            hits.append((dots >= probe_thresholds[probes]).ravel().nonzero()[0])
            scores.append(dots.take(hits[-1]))
        thresholds[probe_queries] = probe_thresholds[:, 0]
        hit_groups = np.repeat(np.arange(len(hits)), list(map(len, hits)))
        hit_cells = probed_cells[hit_groups]
        rows, columns = np.divmod(np.concatenate(hits), np.diff(self.cell_starts)[hit_cells])
        query_indices = probe_queries[probe_starts[hit_groups] + rows]
        point_indices = self.cell_starts[hit_cells] + columns
        return Matches(
            query_indices, point_indices, np.concatenate(scores), thresholds[query_indices]
        )


def train_centroids(points: Rows, cell_count: int) -> Matrix:
    """Return `cell_count` unit centroids, or at least one, by k-means on a sample of `points`."""
    cell_count = max(cell_count, 1)
    shuffled = np.random.default_rng(0).permutation(len(points))
    sample = points[shuffled[: cell_count * _KMEANS_POINTS_PER_CELL]]
    centroids = sample[:cell_count]
    shape = cell_count, len(sample)
    for _ in range(_KMEANS_ITERATIONS):
        members = build_sparse(_assign_in_batches(sample, centroids), np.arange(shape[1]), 1, shape)
        centroids = normalize_rows(members @ sample)
    return centroids


def assign_cells(points: Matrix, centroids: Matrix) -> Indices:
    """Return the index of each point's nearest centroid."""
    return np.asarray((points @ centroids.T).argmax(axis=1))


def sort_by_cell(centroids: Matrix, cells: Indices) -> tuple[Matrix, NDArray[np.int64], Indices]:
    """Return the nonempty cells' centroids and starts, and the order that sorts the points."""
    sizes = np.bincount(cells, minlength=len(centroids))
    starts = np.cumsum([0, *sizes[sizes > 0]], dtype=np.int64)
    return centroids[sizes > 0], starts, np.argsort(cells, kind="stable")


def _assign_in_batches(points: Rows, centroids: Matrix) -> Indices:
    batches = split_batches(len(points), max(centroids.shape))
    cells = map_in_threads(lambda batch: assign_cells(points[batch], centroids), batches)
    return np.concatenate(list(cells))


def _find_top_columns(scores: Matrix, count: int) -> Indices:
    """Overwrites `scores`. For a small `count`, repeated maxima are faster than a partition."""
    columns = np.empty((len(scores), count), np.intp)
    rows = np.arange(len(scores))
    for rank in range(count):
        columns[:, rank] = scores.argmax(axis=1)
        scores[rows, columns[:, rank]] = -np.inf
    return columns
