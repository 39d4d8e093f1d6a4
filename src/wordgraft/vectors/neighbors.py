"""Exact cosine nearest neighbors of many queries, computed one block of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.linalg import (
    Indices,
    Matrix,
    compute_norms,
    invert_nonzero,
    normalize_rows,
    scale_rows,
)
from wordgraft._runtime.parallel import map_in_threads
from wordgraft._runtime.progress import track_progress
from wordgraft.errors import InputError, format_option
from wordgraft.formats import Block
from wordgraft.formats.blocks import PackedBlock, take_items

Neighbors = list[tuple[str, float]]

_QUERIES_PER_TILE = 1024
_SCORES_PER_TILE = 1 << 22
_GROUPS_PER_NEIGHBOR = 16
_SQUARE_TILE_SIZE = 1500  # With a power of two, columns would compete for the same cache lines.


class _Candidates(NamedTuple):
    """Rows that may enter a query's top list, sorted by query and then by row."""

    query_indices: Indices
    scores: Matrix
    keys: list[str]


class _TopK:
    """The best `scores` and `keys` so far, each `(query_count, up to count)` and best first."""

    def __init__(self, queries: Matrix, count: int) -> None:
        self.queries = normalize_rows(queries)
        self.count = count
        self.scores = np.empty((len(queries), 0), np.float32)
        self.keys = np.empty((len(queries), 0), object)

    def find_candidates(self, scores: Matrix, keys: Sequence[str]) -> _Candidates:
        """Return the `(query_count, len(keys))` scores that exceed their query's lowest so far."""
        best = self.scores  # Read once, because another thread may replace it.
        is_better = scores > (best[:, -1:] if best.shape[1] == self.count else -np.inf)
        if np.count_nonzero(is_better) > 4 * self.count * len(scores):
            is_better &= scores >= _bound_top_scores(scores, self.count)
        query_indices, rows = _find_nonzero(is_better)
        return _Candidates(query_indices, scores[query_indices, rows], take_items(keys, rows))

    def merge_candidates(self, query_indices: Indices, scores: Matrix, keys: list[str]) -> None:
        """Insert the result of `find_candidates` into the top lists."""
        if not keys:
            return
        changed, starts, counts = np.unique(query_indices, return_index=True, return_counts=True)
        columns = np.arange(len(keys)) - np.repeat(starts, counts)
        indices = np.repeat(np.arange(len(changed)), counts), columns
        new_scores = np.full((len(changed), counts.max()), -np.inf, np.float32)
        new_keys = np.empty(new_scores.shape, object)
        new_scores[indices] = scores
        new_keys[indices] = keys
        kept_count = min(self.count, self.scores.shape[1] + counts.min())
        all_scores = np.hstack([self.scores[changed], new_scores])
        order = np.argsort(-all_scores, kind="stable")[:, :kept_count]
        top_scores = np.take_along_axis(all_scores, order, 1)
        top_keys = np.take_along_axis(np.hstack([self.keys[changed], new_keys]), order, 1)
        if len(changed) == len(self.queries):
            self.scores = top_scores
            self.keys = top_keys
        else:
            self.scores[changed] = top_scores
            self.keys[changed] = top_keys


def find_neighbors(
    queries: Matrix, blocks: Iterable[PackedBlock], count: int, skip: Sequence[str] = ()
) -> list[Neighbors]:
    """Return the `count` nearest keys and their cosines for each row of `queries`.

    `skip` has one key per query to exclude, usually its own. Ties keep the row order.
    """
    validate_topn(count)
    starts = range(0, len(queries), _QUERIES_PER_TILE)
    top_lists = [_TopK(queries[start : start + _QUERIES_PER_TILE], count + 1) for start in starts]

    def iter_tiles() -> Iterator[tuple[_TopK, Sequence[str], Matrix]]:
        for keys, rows in blocks:
            keys = list(keys) if len(top_lists) > 1 else keys  # Decoded once for all queries.
            for top in top_lists:
                step = _SCORES_PER_TILE // len(top.queries)
                for start in range(0, len(keys), step):
                    yield top, keys[start : start + step], rows[start : start + step]

    def score_tile(tile: tuple[_TopK, Sequence[str], Matrix]) -> tuple[_TopK, _Candidates]:
        top, keys, rows = tile
        return top, top.find_candidates(compute_cosines(top.queries, rows), keys)

    for top, candidates in map_in_threads(score_tile, iter_tiles()):
        top.merge_candidates(*candidates)
    return _collect_neighbors(top_lists, count, skip)


def find_all_neighbors(block: Block, count: int) -> list[Neighbors]:
    """Return each row's `count` nearest other rows, computing each pair's cosine only once."""
    validate_topn(count)
    starts = range(0, len(block.keys), _SQUARE_TILE_SIZE)
    keys = [block.keys[start : start + _SQUARE_TILE_SIZE] for start in starts]
    top_lists = [_TopK(rows, count + 1) for rows in np.split(block.rows, starts[1:])]

    def score_tile(tile: tuple[int, int]) -> dict[int, _Candidates]:
        first, second = tile
        scores = top_lists[first].queries @ top_lists[second].queries.T
        candidates = {first: top_lists[first].find_candidates(scores, keys[second])}
        if first != second:
            candidates[second] = top_lists[second].find_candidates(scores.T, keys[first])
        return candidates

    tiles = list(combinations_with_replacement(range(len(keys)), 2))
    with track_progress("Finding neighbours", len(tiles)) as advance:
        for results in map_in_threads(score_tile, tiles):
            for index, candidates in results.items():
                top_lists[index].merge_candidates(*candidates)
            advance(1)
    return _collect_neighbors(top_lists, count, block.keys)


def validate_topn(topn: object) -> None:
    """Raise `InputError` unless `topn` is a positive integer."""
    if not isinstance(topn, int | np.integer) or topn < 1:
        option = format_option("topn", flag="--top")
        raise InputError(f"{option} must be a positive integer, got {topn!r}.")


def compute_cosines(queries: Matrix, rows: Matrix) -> Matrix:
    """Return the `(query_count, row_count)` cosines of unit-norm `queries` with `rows`."""
    factors = invert_nonzero(compute_norms(rows))
    is_extreme = (factors != 0) & ((factors < 1e-30) | (factors > 1e30))
    # Scale the smaller of the rows and the products, unless the products could overflow.
    if is_extreme.any() or len(queries) >= rows.shape[1]:
        return queries @ scale_rows(rows, factors).T
    return np.asarray(queries @ rows.T * factors.astype(np.float32))


def _collect_neighbors(top_lists: list[_TopK], count: int, skip: Sequence[str]) -> list[Neighbors]:
    neighbors = [
        zip(keys, scores, strict=True)
        for top in top_lists
        for keys, scores in zip(top.keys.tolist(), top.scores.clip(-1, 1).tolist(), strict=True)
    ]
    return [
        [pair for pair in pairs if pair[0] != skipped_key][:count]
        for pairs, skipped_key in zip_longest(neighbors, skip)
    ]


def _bound_top_scores(scores: Matrix, count: int) -> Matrix:
    """Return a `(query_count, 1)` lower bound on the `count`-th highest of each row of `scores`.

    It is the `count`-th highest among the maxima of groups of columns, which are faster to select.
    """
    group_count = min(_GROUPS_PER_NEIGHBOR * count, scores.shape[1])
    groups = scores[:, : scores.shape[1] // group_count * group_count]
    maxima = groups.reshape(len(scores), -1, group_count).max(axis=1)
    return np.partition(maxima, -count)[:, -count, None]


def _find_nonzero(mask: NDArray[np.bool]) -> tuple[Indices, Indices]:
    """Return `np.nonzero(mask)`, several times faster and without copying a transposed mask."""
    if mask.flags.c_contiguous:
        return np.divmod(np.flatnonzero(mask), mask.shape[1])
    columns, rows = np.divmod(np.flatnonzero(mask.T), mask.shape[0])
    order = np.argsort(rows, kind="stable")
    return rows[order], columns[order]
