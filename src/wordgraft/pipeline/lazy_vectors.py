"""Vectors whose rows are computed only when they are read, so that a task can score a graft."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

from wordgraft._math.linalg import Indices, Matrix
from wordgraft.formats import Block
from wordgraft.formats.keys import make_key_column
from wordgraft.vectors import Vectors, VectorSource

_CACHED_READ_COUNT = 2
"""Sentence pairs are read twice: as phrases, and as tokens."""

Transform = Callable[[Matrix, Sequence[str]], Matrix]
"""From rows and their keys to new rows."""


class TransformedVectors(VectorSource):
    """The rows of `source` after `transform`, followed by the `added` rows that it lacks.

    With `caches`, it keeps the rows of its last two reads by index.
    """

    def __init__(
        self,
        source: VectorSource,
        width: int,
        transform: Transform,
        added: Vectors | None = None,
        caches: bool = False,
    ) -> None:
        self.name = source.name
        self.origin = source.origin
        self._source = source
        self._width = width
        self._transform = transform
        self._source_keys = source.get_word_table()["key"]
        self._added = Vectors([], np.zeros((0, width)))
        if added:
            is_new = ~make_key_column(added.keys).is_in(self._source_keys.implode())
            self._added = added.select_rows(np.flatnonzero(is_new))
        self._read_rows = lru_cache(_CACHED_READ_COUNT if caches else 0)(self._compute_rows)

    @classmethod
    def cache_rows(cls, source: VectorSource) -> Self:
        """Return the rows of `source` unchanged, so that repeated reads cost no pass over it."""
        return cls(source, source.width, lambda rows, keys: rows, caches=True)

    @property
    def width(self) -> int:
        """The dimension of each vector."""
        return self._width

    @property
    def count(self) -> int:
        """The row count."""
        return len(self._source_keys) + len(self._added)

    def blocks(self) -> Iterator[Block]:
        """Yield all rows in order."""
        for keys, rows in self._source.blocks():
            yield Block(keys, self._transform(rows, keys))
        yield from self._added.blocks()

    def get_word_table(self, language: str | None = None) -> pl.DataFrame:
        """Return the word table, which is the source's own unless rows are added."""
        if self._added:
            return super().get_word_table(language)
        return self._source.get_word_table(language)

    def _read_key_column(self) -> pl.Series:
        return pl.concat([self._source_keys, make_key_column(self._added.keys)])

    def _copy_rows(self, indices: Indices) -> Block:
        keys, rows = self._read_rows(indices.tobytes())
        return Block(list(keys), rows.copy())

    def _compute_rows(self, index_bytes: bytes) -> Block:
        indices = np.frombuffer(index_bytes, np.intp)
        source_count = len(self._source_keys)
        is_added = indices >= source_count
        inputs = self._source.select_rows(indices[~is_added])
        added = self._added.select_rows(indices[is_added] - source_count)
        keys = np.empty(len(indices), object)
        rows = np.empty((len(indices), self.width), np.float32)
        keys[~is_added], rows[~is_added] = inputs.keys, self._transform(inputs.matrix, inputs.keys)
        keys[is_added], rows[is_added] = added.keys, added.matrix
        return Block(keys.tolist(), rows)
