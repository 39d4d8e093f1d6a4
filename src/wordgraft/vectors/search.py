"""Single queries: gensim's query forms, and exact search in memory with an int8 prefilter."""

import math
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from numbers import Real
from typing import Any, TypeAlias

import numkong
import numpy as np
from numpy.typing import ArrayLike, NDArray

from wordgraft._math.batches import split_batches
from wordgraft._math.linalg import Float64Array, Indices, Matrix, invert_nonzero, normalize_rows
from wordgraft._math.quantization import quantize_rows
from wordgraft._runtime.parallel import MAX_THREADS, Item, Result, get_thread_count
from wordgraft.errors import InputError
from wordgraft.formats.blocks import convert_to_float32

Term: TypeAlias = str | ArrayLike
Query: TypeAlias = Term | Iterable[Term | tuple[Term, float]] | None

# Gathering a larger fraction of the rows is slower than scanning all of them.
_MAX_CANDIDATE_FRACTION = 0.1
_MIN_BYTES_PER_THREAD = 1 << 23
# NumKong is six times as slow on rows whose byte count is no multiple of this.
_SIMD_WIDTH = 16
_MAX_CODE = 127
# An upper bound on the error that float32 summation adds to a cosine.
_ROUNDING_ERROR = 1e-4
# Building an index costs about ten scans, so each wasted attempt delays the next by this factor.
_INDEX_BACKOFF = 4
_MAX_COPY_BYTES = 1 << 30

# NumKong accumulates in float64, so no row overflows, and its calls cost a third of NumPy's.
_dot: Any = numkong.dot
_angular: Any = numkong.angular


def resolve_query(
    positive: Query, negative: Query, width: int, get_rows: Callable[[Sequence[str]], Matrix]
) -> tuple[Matrix, list[str]]:
    """Return the weighted mean of the terms, and those that are keys. Only keys are normalized."""
    terms = _parse_terms(positive, 1.0) + _parse_terms(negative, -1.0)
    if not terms:
        raise InputError("most_similar needs a key, a vector, or a list of them.")
    keys = [term for term, _ in terms if isinstance(term, str)]
    if len(terms) == len(keys) == 1 and terms[0][1] == 1:
        return get_rows(keys)[0], keys
    unit_rows = dict(zip(keys, normalize_rows(get_rows(keys)), strict=True))
    rows = [
        unit_rows[term] if isinstance(term, str) else _parse_vector(term, width)
        for term, _ in terms
    ]
    mean = np.array([weight for _, weight in terms]) @ np.array(rows) / len(terms)
    return _parse_vector(mean, width), keys


def _parse_terms(query: Any, weight: float) -> list[tuple[Any, float]]:
    if query is None:
        return []
    is_vector = isinstance(query, np.ndarray) and query.dtype.kind in "fiu" and query.ndim < 2
    if is_vector or isinstance(query, str | bytes) or not isinstance(query, Iterable):
        return [(query, weight)]
    items = list(query)
    if items and all(isinstance(item, Real) for item in items):
        return [(items, weight)]
    return [item if _is_weighted(item) else (item, weight) for item in items]


def _is_weighted(item: Any) -> bool:
    is_pair = isinstance(item, tuple) and len(item) == 2
    return is_pair and isinstance(item[1], Real) and not isinstance(item[0], Real)


def _parse_vector(term: Any, width: int) -> Matrix:
    message = f"most_similar takes keys, and vectors of {width} finite numbers."
    try:
        vector = convert_to_float32(term)
    except (TypeError, ValueError):
        raise InputError(message) from None
    if vector.shape != (width,) or not np.isfinite(vector).all():
        raise InputError(message)
    return vector


class _ViewHandle:
    """The base of an exported array. It is alive for as long as any view of that array is."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self.__array_interface__ = matrix.__array_interface__


class SearchableMatrix:
    """A `(row_count, dimension)` matrix that may be edited in place, with a search index.

    The index is never stale. Exporting the matrix drops it, exporting a row makes that row a
    permanent candidate, and it is built only while weak references show that no view is alive.
    `is_shared` says that the caller may keep using `matrix`.
    """

    def __init__(self, matrix: Matrix, is_shared: bool) -> None:
        self.width: int = matrix.shape[1]
        self._matrix = matrix
        self._is_shared = is_shared
        self._handles: weakref.WeakSet[_ViewHandle] = weakref.WeakSet()
        self._matrix_view: Matrix | None = None
        self._row_source: Matrix | None = None
        self._index: _Int8Index | None = None
        self._index_lock = threading.Lock()
        self._scan_count = 0
        self._scans_before_index = 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._matrix, True)

    def export_matrix(self) -> Matrix:
        """Return a writable view of all rows."""
        if self._index is not None:
            self._scans_before_index *= _INDEX_BACKOFF
        self._index = None
        self._scan_count = 0
        if (view := self._matrix_view) is None:
            view = self._matrix_view = self._create_view()
        return view

    def export_row(self, row: int) -> Matrix:
        """Return a writable view of one row, whose `base` is read-only."""
        if (source := self._row_source) is None:
            base = self._create_view()
            source = self._row_source = base.view()
            base.flags.writeable = False
        if (index := self._index) is not None:
            index.is_exported[row] = True
        view: Matrix = source[row]
        return view

    def is_exported_matrix(self, matrix: Matrix) -> bool:
        """Return whether `matrix` is the result of `export_matrix`."""
        return matrix is self._matrix_view

    def copy_rows(self, rows: Indices | list[int]) -> Matrix:
        """Return a copy of the rows with these indices."""
        return self._matrix[rows]

    def compute_cosine(self, first: int, second: int) -> float:
        """Return the cosine of two rows, or 0 if either is zero."""
        left = self._matrix[first]
        right = self._matrix[second]
        squares = _dot(left, left) * _dot(right, right)
        return float(_dot(left, right) / math.sqrt(squares)) if squares else 0.0

    def find_nearest(self, query: Matrix, count: int) -> tuple[Indices, Matrix]:
        """Return the indices and cosines of the `count` nearest rows. Ties keep the row order."""
        index = self._index or self._try_build_index()
        rows = index.find_candidates(query, count) if index else None
        if rows is None or len(rows) > count + _MAX_CANDIDATE_FRACTION * len(self._matrix):
            rows = _scan_for_candidates(self._matrix, query, count)
        batches = (self._matrix[rows[batch]] for batch in split_batches(len(rows), self.width))
        cosines = np.concatenate([_compute_cosines(b, query) for b in batches], dtype=np.float32)
        order = (-cosines).argsort(kind="stable")[:count]
        return rows[order], cosines[order]

    def _create_view(self) -> Matrix:
        handle = _ViewHandle(self._matrix)
        self._handles.add(handle)
        return np.asarray(handle)

    def _try_build_index(self) -> "_Int8Index | None":
        with self._index_lock:
            self._scan_count += 1
            if self._index is None and self._scan_count > self._scans_before_index:
                self._matrix_view = self._row_source = None
                if not self._handles and (not self._is_shared or self._try_take_ownership()):
                    self._index = _Int8Index(self._matrix)
            return self._index

    def _try_take_ownership(self) -> bool:
        """Replace a shared matrix with a copy if nothing else refers to it."""
        # A memory map, or a view of another array, may change at any time.
        if not self._matrix.flags.owndata or self._matrix.nbytes > _MAX_COPY_BYTES:
            return False
        reference = weakref.ref(self._matrix)
        self._matrix = self._matrix.copy()
        if (original := reference()) is not None:
            self._matrix = original
            self._scans_before_index = _INDEX_BACKOFF**2 * self._scan_count
        self._is_shared = original is not None
        return not self._is_shared


class _Int8Index:
    """The rows in int8, and an upper bound on the error that this adds to a cosine."""

    def __init__(self, matrix: Matrix) -> None:
        def quantize_shard(shard: slice) -> tuple[float, tuple[slice, Any]]:
            codes, error = _quantize_with_error(matrix[shard])
            return error, (shard, numkong.dots_pack(codes))

        results = _map_shards(quantize_shard, _split_shards(len(matrix), matrix.size))
        errors, self.packed_shards = zip(*results, strict=True)
        self.max_error = max(errors)
        self.is_exported = np.zeros(len(matrix), bool)
        """Rows that may have been edited, so that their codes may be stale."""

    def find_candidates(self, query: Matrix, count: int) -> Indices:
        """Return every row that can be among the `count` nearest."""
        # `_quantize_with_error` for one row, whose batching would add a tenth to a small search.
        rounded = np.rint(query / np.abs(query).max() * _MAX_CODE)
        query_error = math.acos(1 - _angular(query, rounded))
        codes = np.zeros((1, len(query) + -len(query) % _SIMD_WIDTH), np.int8)
        codes[0, : len(query)] = rounded

        def search_shard(packed_shard: tuple[slice, Any]) -> Indices:
            shard, packed_codes = packed_shard
            distances = np.asarray(numkong.angulars_packed(codes, packed_codes))[0]
            distances[np.isnan(distances)] = 1  # Zero rows.
            distances[self.is_exported[shard]] = 0
            return _select_candidates(distances, self.max_error + query_error, count, shard.start)

        return np.concatenate(_map_shards(search_shard, self.packed_shards))


def _quantize_with_error(rows: Matrix) -> tuple[NDArray[np.int8], float]:
    """Return zero-padded codes, and the largest angle between a row and its codes, in radians.

    A cosine changes by no more than its angle does.
    """
    width = rows.shape[1]
    codes = np.zeros((len(rows), width + -width % _SIMD_WIDTH), np.int8)
    max_distance = 0.0
    for batch in split_batches(*rows.shape):
        codes[batch, :width], _ = quantize_rows(rows[batch])
        distances = np.asarray(_angular(rows[batch], codes[batch, :width].astype(np.float32)))
        max_distance = max(max_distance, distances.max())
    return codes, math.acos(1 - max_distance)


def _compute_cosines(rows: Matrix, query: Matrix) -> Float64Array:
    """Return the cosine of each row with `query`, or 0 for a zero row."""
    norms = np.sqrt(np.asarray(_dot(rows, rows)) * _dot(query, query))
    cosines: Float64Array = np.asarray(_dot(rows, query)) * invert_nonzero(norms)
    return cosines


def _scan_for_candidates(matrix: Matrix, query: Matrix, count: int) -> Indices:
    """Return every row that can be among the `count` nearest, in one pass without an index."""

    def search_shard(shard: slice) -> Indices:
        return _select_candidates(np.asarray(_angular(matrix[shard], query)), 0, count, shard.start)

    return np.concatenate(_map_shards(search_shard, _split_shards(len(matrix), matrix.nbytes)))


def _select_candidates(distances: Matrix, max_error: float, count: int, start: int) -> Indices:
    """Return the indices that can be among the `count` lowest, if each is off by `max_error`.

    The indices count from `start`. A distance of 0 is treated as unknown, since NumKong returns it
    for a row that was overwritten with NaN.
    """
    rank = count + np.count_nonzero(distances == 0)
    if rank >= len(distances):
        return np.arange(start, start + len(distances))
    limit = np.partition(distances, rank - 1)[rank - 1] + 2 * (max_error + _ROUNDING_ERROR)
    return np.asarray(start + (distances <= limit).nonzero()[0])


def _split_shards(row_count: int, byte_count: int) -> list[slice]:
    """Return one slice of rows per thread. A small `byte_count` gets fewer threads."""
    count = min(get_thread_count(), row_count, 1 + byte_count // _MIN_BYTES_PER_THREAD)
    bounds = [row_count * index // count for index in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _map_shards(function: Callable[[Item], Result], shards: Sequence[Item]) -> list[Result]:
    """Call `function` on the first of `shards` in this thread, and on the others in the pool."""
    first, *others = shards
    futures = [_get_thread_pool(os.getpid()).submit(function, shard) for shard in others]
    return [function(first), *(future.result() for future in futures)]


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process, because starting threads takes longer than a small search."""
    return ThreadPoolExecutor(MAX_THREADS)
