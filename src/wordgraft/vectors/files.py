"""Vectors on disk, which are streamed in blocks or loaded whole."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Indices
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.errors import InputError
from wordgraft.formats import Block
from wordgraft.formats.blocks import Indexer, PackedBlock, make_key_finder, select_items
from wordgraft.formats.keys import make_key_column
from wordgraft.formats.stream import Stream, open_reader
from wordgraft.formats.types import Chunk
from wordgraft.vectors.keyed import ReadRows, Vectors, VectorSource

_KEYS_PER_BATCH = 100_000


class VectorFile(VectorSource):
    """Vectors on disk. Opening reads only the start of the file."""

    def __init__(self, path: AnyPath) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"Expected a path or Vectors, but got {type(path).__name__}. "
                "Convert it with from_gensim, from_spacy, from_frame or Vectors(keys, matrix)."
            )
        self.name = os.fspath(path)
        reader = open_reader(path, self.name)
        self.format = reader.format
        self.origin = reader.origin
        self._stream = Stream(self.name, reader)

    @property
    def width(self) -> int:
        """The dimension of each vector."""
        return self._stream.reader.width

    @property
    def count(self) -> int | None:
        """The row count. Until the file has been read to its end, this is its header's, if any."""
        return self._stream.count

    def blocks(self, limit: int | None = None) -> Iterator[Block]:
        """Yield all rows in order, or the first `limit`, as pairs of keys and a matrix."""
        return self._stream.blocks(limit=limit)

    def iter_packed_blocks(self) -> Iterator[PackedBlock]:
        """Yield the same as `blocks`, but decode each key only when it is accessed."""
        return self._stream.iter_packed_blocks()

    def load(self, limit: int | None = None) -> Vectors:
        """Copy all rows into memory, or the first `limit`."""
        count = min(filter(None, (limit, self.count)), default=None)
        return self._concatenate_blocks(self.blocks(limit), count)

    def prefetch_rows(self, keys: set[str]) -> Vectors:
        """Copy the rows of those `keys` that are present, and cache all keys in the same pass."""
        if self._stream.reader.read_keys:  # The keys can be read without a pass.
            return self._load_keys(keys)
        find_rows = make_key_finder(keys)
        columns = []

        def find_and_cache(chunk_keys: Sequence[str]) -> Indices:
            columns.append(make_key_column(chunk_keys))
            return find_rows(chunk_keys)

        vectors = self._concatenate_blocks(self._iter_matches(find_and_cache))
        self._key_column = pl.concat(columns, rechunk=True)
        return vectors

    def _read_key_column(self) -> pl.Series:
        if not (read_keys := self._stream.reader.read_keys) or not self.count:
            return super()._read_key_column()
        keys = read_keys()
        starts = range(0, len(keys), _KEYS_PER_BATCH)
        batches = (keys[start : start + _KEYS_PER_BATCH] for start in starts)
        return pl.concat(map_in_threads(make_key_column, batches), rechunk=True)

    def _iter_chunks(self) -> Iterator[tuple[Sequence[str], ReadRows]]:
        for start, chunk, kept_rows in self._stream.scan_chunks(None):
            yield (
                select_items(chunk.keys, kept_rows),
                partial(self._read_rows, start, chunk, kept_rows),
            )

    def _read_rows(self, start: int, chunk: Chunk, kept_rows: Indexer, rows: Indices) -> Block:
        chunk_rows = np.arange(len(chunk.keys))[kept_rows][rows]
        keys, matrix = self._stream.read_checked_rows(start, chunk, chunk_rows)
        return Block(list(keys), matrix)

    def _load_keys(self, keys: set[str]) -> Vectors:
        blocks = self._iter_matches(make_key_finder(keys))
        # Other formats are read to the end, so that truncation is detected.
        if self._stream.reader.read_keys:
            blocks = _stop_after_rows(blocks, len(keys))
        return self._concatenate_blocks(blocks)


def _stop_after_rows(blocks: Iterator[Block], row_count: int) -> Iterator[Block]:
    while row_count > 0 and (block := next(blocks, None)):
        row_count -= len(block.keys)
        yield block


def open_vectors(source: AnyPath | VectorSource) -> VectorSource:
    """Open vectors for streaming, without loading their rows.

    Args:
        source: A file, directory or model name in any supported format. Vectors that are already
            open or loaded are returned unchanged.

    Returns:
        A source with the query methods of `Vectors`, each of which reads the file again.

    Raises:
        InputError: If `source` cannot be read, or its format is not supported.
    """
    return source if isinstance(source, VectorSource) else VectorFile(source)


def load(path: AnyPath, limit: int | None = None) -> Vectors:
    """Read vectors into memory.

    Args:
        path: A file, directory or model name in any supported format.
        limit: The number of rows to read from the start. By default all are read.

    Returns:
        A copy of the rows, which later changes to the file do not affect.

    Raises:
        InputError: If `path` cannot be read, is corrupt, or holds NaN or infinity.
    """
    return VectorFile(path).load(limit)
