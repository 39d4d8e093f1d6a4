"""`VectorSource`, the interface of all keyed vectors, and `Vectors`, which are in memory."""

import hashlib
import heapq
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Indices, Matrix, find_nonzero_rows
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.errors import InputError, format_count, quote, warn
from wordgraft.formats import Block, Origin, write_vectors
from wordgraft.formats.blocks import (
    PackedBlock,
    convert_to_float32,
    decode_key,
    find_key_indices,
    find_non_finite_row,
    iter_block_slices,
    take_items,
)
from wordgraft.formats.keys import (
    Notation,
    build_word_table,
    format_examples,
    make_key_column,
    suggest_key,
)
from wordgraft.formats.types import Tokenizer
from wordgraft.vectors.neighbors import Neighbors, find_neighbors, validate_topn
from wordgraft.vectors.search import Query, SearchableMatrix, resolve_query

ReadRows = Callable[[Indices], Block]

# The digest samples the rows, because parsing all of a text file takes as long as a fit.
_DIGEST_FIRST_ROWS = 20_000
_DIGEST_STRIDE = 100


class NoVectorError(InputError, KeyError):
    """A key has no vector, or only a zero vector."""

    __str__ = Exception.__str__


class VectorSource(ABC):
    """Keyed vectors that can be read any number of times, one block at a time.

    Attributes:
        name: The name in messages.
        origin: The metadata that outputs inherit: input path, tokenizer and provenance.
    """

    name: str
    origin = Origin()

    @property
    @abstractmethod
    def width(self) -> int:
        """The dimension of each vector."""

    @property
    @abstractmethod
    def count(self) -> int | None:
        """The row count. Until a file has been read to its end, this is its header's, if any."""

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The tokenizer, if the vectors are a static model's."""
        return self.origin.tokenizer

    @property
    def provenance(self) -> Mapping[str, Any]:
        """The record of how the vectors were made, which is empty if that is unknown."""
        return self.origin.provenance

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield all rows in order, as pairs of unique keys and a finite float32 matrix."""

    def iter_packed_blocks(self) -> Iterator[PackedBlock]:
        """Yield the same as `blocks`, but decode each key only when it is accessed."""
        return self.blocks()

    def save(self, path: AnyPath, format: str | None = None) -> None:
        """Write the vectors atomically.

        Args:
            path: The output file or directory.
            format: The format's name. By default the extension of `path` determines it.

        Raises:
            OutputError: If `path` cannot be written, or the format cannot hold a key.
        """
        write_vectors(path, self.blocks(), self.width, format, like=self)

    def get_word_table(self, language: str | None = None) -> pl.DataFrame:
        """Return the word table, which is cached and reads no vectors.

        Args:
            language: If keys have a language prefix, as `/c/fr/chat` does, only the keys of this
                language get a word. By default it is English, or else the commonest.

        Returns:
            Each key's `row`, `key`, `word` (without prefix or tag), normal `form` and `pos`.
        """
        if language is not None and not self._has_language_prefixes:
            language = None
        if language not in self._word_tables:
            self._word_tables[language] = build_word_table(self._key_column, language)
        return self._word_tables[language]

    def clear_word_tables(self) -> None:
        """Free the cached word tables, which take about 70 bytes per key."""
        vars(self).pop("_key_column", None)
        self._word_tables.clear()

    def hash_keys(self) -> bytes:
        """Return a hash of the keys and their order, which is comparable within one process."""
        return hashlib.blake2b(self._key_column.hash().to_numpy().tobytes()).digest()

    def compute_digest(self) -> str:
        """Return a SHA-256 of all keys and a sample of the rows, independent of the file format."""
        key_hash = hashlib.sha256()
        row_hash = hashlib.sha256()
        columns = []
        start = 0
        for keys, read_rows in self._iter_chunks():
            rows = np.arange(start, start + len(keys))
            sample = np.flatnonzero((rows < _DIGEST_FIRST_ROWS) | (rows % _DIGEST_STRIDE == 0))
            if len(sample):
                row_hash.update(read_rows(sample).rows.data)
            key_hash.update("\0".join([*keys, ""]).encode(errors="surrogatepass"))
            columns.append(make_key_column(keys))
            start += len(keys)
        self._key_column = pl.concat(columns, rechunk=True)  # Saves the word table a pass.
        return hashlib.sha256(key_hash.digest() + row_hash.digest()).hexdigest()

    def take(self, words: str | Iterable[str]) -> "Vectors":
        """Copy the rows of some keys. Missing keys are skipped, with one warning.

        Args:
            words: One key or several.

        Returns:
            One row per distinct key, in the order of `words`, or in row order if that is a set.

        Raises:
            InputError: If an item of `words` is not a string.
        """
        keys = _parse_keys(words)
        subset = self._load_keys(set(keys))
        counts = Counter(keys)
        if duplicates := [key for key, count in counts.items() if count > 1]:
            warn(f"words has duplicates, which get one row each: {format_examples(duplicates)}.")
        if missing := [key for key in counts if key not in subset]:
            fraction = f"{format_count(len(missing), 'word')} of {len(counts):,}"
            warn(f"{self.name} has no vector for {fraction}, left out: {format_examples(missing)}.")
        rows = [subset.index[key] for key in counts if key in subset]
        return subset.select_rows(sorted(rows) if isinstance(words, set | frozenset) else rows)

    def select_rows(self, rows: ArrayLike) -> "Vectors":
        """Copy rows by index.

        Args:
            rows: Distinct row indices.

        Returns:
            The rows in the order of `rows`.

        Raises:
            IndexError: If an index is out of range.
        """
        block = self._copy_rows(np.asarray(rows, np.intp))
        return Vectors._from_valid_block(block, self.name, self.origin)

    def filter_rows(self, condition: pl.Expr, language: str | None = None) -> "Vectors":
        """Copy the rows that satisfy a condition on the word table.

        Args:
            condition: A Boolean Polars expression on the word table's columns.
            language: The word table's language.

        Returns:
            The matching rows, in row order.
        """
        return self.select_rows(self.get_word_table(language).filter(condition)["row"])

    def select(self, keep: Callable[[str], object]) -> "Vectors":
        """Copy the rows whose keys satisfy a predicate.

        Args:
            keep: Called with each key.

        Returns:
            The matching rows, in row order.
        """
        return self._concatenate_blocks(self._iter_matches(partial(find_key_indices, keep)))

    def most_similar(
        self, key: Query = None, topn: int = 10, *, positive: Query = None, negative: Query = None
    ) -> Neighbors:
        """Find the exact nearest neighbors of one query, as gensim does.

        Args:
            key: A key, a vector, or a list of them to average. An item of the list may be a pair
                of a term and its weight.
            topn: The number of neighbors.
            positive: gensim's name for `key`.
            negative: Terms to subtract, in the same forms.

        Returns:
            Pairs of key and cosine, nearest first. The query's own keys are excluded.

        Raises:
            KeyError: If a key is missing, or the query is zero. It is also an `InputError`.
            InputError: If the query is malformed, or `topn` is not positive.
        """
        validate_topn(topn)
        if key is not None and positive is not None:
            raise InputError("key and positive are aliases. Pass only one to most_similar.")
        query = positive if key is None else key
        vector, keys = resolve_query(query, negative, self.width, self._get_rows)
        if not vector.any():
            raise self._make_zero_error(quote(keys[0]) if len(keys) == 1 else "the query")
        neighbors = self._find_nearest(vector, topn + len(keys))
        return [pair for pair in neighbors if pair[0] not in keys][:topn]

    def neighbours(self, keys: str | Iterable[str], topn: int = 10) -> list[Neighbors]:
        """Find the exact nearest neighbors of many keys, in one pass over the rows.

        Args:
            keys: One key or several.
            topn: The number of neighbors per key.

        Returns:
            For each key, pairs of another key and its cosine, nearest first.

        Raises:
            KeyError: If a key is missing, or its row is zero. It is also an `InputError`.
        """
        keys = _parse_keys(keys)
        queries = self._get_rows(keys)
        if not (is_nonzero := find_nonzero_rows(queries)).all():
            raise self._make_zero_error(quote(keys[int(is_nonzero.argmin())]))
        return find_neighbors(queries, self.iter_packed_blocks(), topn, skip=keys)

    def similarity(self, first: str, second: str) -> float:
        """Compute the cosine similarity of two keys.

        Args:
            first: A key.
            second: Another key.

        Returns:
            The cosine, or 0 if either row is zero.

        Raises:
            KeyError: If a key is missing. It is also an `InputError`.
        """
        return self._compute_cosine(first, second)

    def make_missing_key_error(self, key: object) -> NoVectorError:
        """Return the error for a missing `key`, which suggests another spelling if there is one."""
        if not isinstance(key, str):
            return NoVectorError(f"{self.name} has no vector for {key!r}. Its keys are strings.")
        spelling = suggest_key(key, self.get_word_table)
        hint = "Check the spelling." if spelling is None else f"Did you mean {quote(spelling)}?"
        return NoVectorError(f"{self.name} has no vector for {quote(key)}. {hint}")

    def _make_zero_error(self, label: str) -> NoVectorError:
        return NoVectorError(f"{self.name}: {label} is all zeros, so it has no neighbours.")

    def _compute_cosine(self, first: str, second: str) -> float:
        return SearchableMatrix(self._get_rows([first, second]), False).compute_cosine(0, 1)

    def _find_nearest(self, vector: Matrix, count: int) -> Neighbors:
        def search_block(block: PackedBlock) -> Neighbors:
            keys, rows = block
            return _search_rows(keys, SearchableMatrix(rows, is_shared=True), vector, count)

        pairs = chain.from_iterable(map_in_threads(search_block, self.iter_packed_blocks()))
        return heapq.nlargest(count, pairs, key=itemgetter(1))

    def _get_rows(self, keys: Sequence[str]) -> Matrix:
        subset = self._load_keys(set(keys)) if keys else self.select_rows([])
        for key in keys:
            if key not in subset:
                raise self.make_missing_key_error(key)
        return subset[keys]

    def _load_keys(self, keys: set[str]) -> "Vectors":
        """Return vectors in memory that include each of `keys` that is present."""
        return self.select(keys.__contains__)

    def _iter_chunks(self) -> Iterator[tuple[Sequence[str], ReadRows]]:
        """Yield consecutive keys, with a function that copies their rows by index."""
        for block in self.blocks():
            yield block.keys, partial(_index_block, block)

    def _iter_matches(self, find_rows: Callable[[Sequence[str]], Indices]) -> Iterator[Block]:
        for keys, read_rows in self._iter_chunks():
            if len(rows := find_rows(keys)):
                yield read_rows(rows)

    def _copy_rows(self, indices: Indices) -> Block:
        keys = np.empty(len(indices), object)
        matrix = np.empty((len(indices), self.width), np.float32)

        def copy_chunk(task: tuple[ReadRows, Indices, Indices]) -> None:
            read_rows, chunk_rows, output_rows = task
            keys[output_rows], matrix[output_rows] = read_rows(chunk_rows)

        list(map_in_threads(copy_chunk, self._plan_reads(indices)))
        return Block(keys.tolist(), matrix)

    def _plan_reads(self, indices: Indices) -> Iterator[tuple[ReadRows, Indices, Indices]]:
        """Yield each needed chunk's reader, its rows to read, and their positions in `indices`."""
        order = np.argsort(indices)
        ascending = indices[order]
        start = 0
        read_count = 0
        for keys, read_rows in self._iter_chunks() if len(indices) else ():
            first, last = np.searchsorted(ascending, [start, start + len(keys)])
            if first < last:
                yield read_rows, ascending[first:last] - start, order[first:last]
            read_count += last - first
            if last == len(indices):
                break
            start += len(keys)
        if read_count < len(indices):
            raise IndexError(f"{self.name}: rows {ascending[0]} to {ascending[-1]} are not valid.")

    def _concatenate_blocks(self, blocks: Iterable[Block], count: int | None = None) -> "Vectors":
        vectors = Vectors.from_blocks(blocks, self.width, self.name, count)
        vectors.origin = self.origin
        return vectors

    def _read_key_column(self) -> pl.Series:
        return pl.concat([make_key_column(keys) for keys, _ in self._iter_chunks()], rechunk=True)

    @cached_property
    def _key_column(self) -> pl.Series:
        return self._read_key_column()

    @cached_property
    def _has_language_prefixes(self) -> bool:
        return Notation.from_keys(self._key_column).has_language_prefix

    @cached_property
    def _word_tables(self) -> dict[str | None, pl.DataFrame]:
        return {}


class Vectors(VectorSource):
    """Keyed vectors in memory. They support `len`, `in`, iteration over keys and `vectors[key]`.

    Args:
        keys: Unique keys, which become the list `keys`. Bytes are decoded as UTF-8.
        matrix: Shape `(len(keys), width)`. A C-contiguous float32 array is not copied.
        name: The name in messages.

    Raises:
        InputError: If a key is repeated, the shapes do not match, or a value is not finite.
    """

    def __init__(
        self, keys: Iterable[str | bytes], matrix: ArrayLike, name: str = "vectors"
    ) -> None:
        self.name = name
        self.keys = [decode_key(key) if isinstance(key, bytes) else str(key) for key in keys]
        if len(self.index) < len(self.keys):
            key = quote(Counter(self.keys).most_common(1)[0][0])
            raise InputError(f"{name}: the key {key} is repeated. Give each key one row.")
        self._rows = SearchableMatrix(self._validate_matrix(matrix), is_shared=True)

    @classmethod
    def from_blocks(
        cls, blocks: Iterable[Block], width: int, name: str = "vectors", count: int | None = None
    ) -> "Vectors":
        """Concatenate blocks without validating them.

        Args:
            blocks: Pairs of unique keys and finite rows, as a source's `blocks` yields them.
            width: The dimension of each vector.
            name: The name in messages.
            count: An estimate of the row count, for preallocation.

        Returns:
            A copy of all rows.
        """
        matrix = np.empty((0, width), np.float32)
        keys: list[str] = []
        for block in blocks:
            end = len(keys) + len(block.keys)
            if end > len(matrix):
                matrix = _grow_matrix(matrix, end, count)
            matrix[len(keys) : end] = block.rows
            keys += block.keys
        matrix.resize((len(keys), width), refcheck=False)
        return cls._from_valid_block(Block(keys, matrix), name, Origin())

    @classmethod
    def _from_valid_block(cls, block: Block, name: str, origin: Origin) -> "Vectors":
        """Take ownership of a valid `block`, whose rows the caller must not edit afterwards."""
        vectors = cls.__new__(cls)
        vectors.name = name
        vectors.keys = block.keys
        vectors.origin = origin
        vectors._rows = SearchableMatrix(block.rows, is_shared=False)
        return vectors

    @property
    def matrix(self) -> Matrix:
        """The float32 rows, of shape `(len(keys), width)`. They may be edited or assigned."""
        return self._rows.export_matrix()

    @matrix.setter
    def matrix(self, rows: ArrayLike) -> None:
        matrix = self._validate_matrix(rows)
        if not self._rows.is_exported_matrix(matrix):  # `vectors.matrix -= mean` assigns it back.
            self._rows = SearchableMatrix(matrix, is_shared=True)

    @cached_property
    def index(self) -> dict[str, int]:
        """The row index of each key."""
        return dict(zip(self.keys, range(len(self.keys)), strict=True))

    @property
    def width(self) -> int:
        """The dimension of each vector."""
        return self._rows.width

    @property
    def count(self) -> int:
        """The row count."""
        return len(self.keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys)

    def __contains__(self, key: object) -> bool:
        return key in self.index

    def __getitem__(self, keys: str | Iterable[str]) -> Matrix:
        """Return a writable view of one key's row, or a copy of the rows of several keys."""
        if isinstance(keys, str) or not isinstance(keys, Iterable):
            return self._rows.export_row(self._get_row_index(keys))
        return self._get_rows(keys)

    def __repr__(self) -> str:
        return f"<Vectors {self.name}: {format_count(len(self), 'key')}, width {self.width}>"

    def blocks(self) -> Iterator[Block]:
        """Yield all rows in order, as pairs of keys and a view of `matrix`."""
        for batch in iter_block_slices(len(self), self.width):
            yield Block(self.keys[batch], self.matrix[batch])

    def _validate_matrix(self, rows: ArrayLike) -> Matrix:
        try:
            matrix = convert_to_float32(rows)
        except (TypeError, ValueError) as error:
            message = f"{self.name}: matrix must have rows of numbers, all of one length."
            raise InputError(message) from error
        if matrix.ndim != 2 or len(matrix) != len(self.keys) or not matrix.shape[1]:
            raise InputError(
                f"{self.name}: {len(self.keys):,} keys do not match a matrix of shape "
                f"{matrix.shape}. Give one row of numbers for each key."
            )
        if (row := find_non_finite_row(matrix)) is not None:
            key = quote(self.keys[row])
            raise InputError(f"{self.name}: {key} holds NaN or infinity. Remove the row.")
        return matrix

    def _compute_cosine(self, first: str, second: str) -> float:
        return self._rows.compute_cosine(self._get_row_index(first), self._get_row_index(second))

    def _find_nearest(self, vector: Matrix, count: int) -> Neighbors:
        return _search_rows(self.keys, self._rows, vector, count)

    def _get_row_index(self, key: str) -> int:
        try:
            return self.index[key]
        except (KeyError, TypeError):
            raise self.make_missing_key_error(key) from None

    def _get_rows(self, keys: Iterable[str]) -> Matrix:
        try:
            return self._rows.copy_rows(list(map(self.index.__getitem__, keys)))
        except KeyError as error:
            raise self.make_missing_key_error(error.args[0]) from None

    def _load_keys(self, keys: set[str]) -> "Vectors":
        return self

    def _iter_chunks(self) -> Iterator[tuple[Sequence[str], ReadRows]]:
        yield self.keys, self._copy_rows

    def _copy_rows(self, indices: Indices) -> Block:
        return Block(take_items(self.keys, indices), self._rows.copy_rows(indices))


def _parse_keys(words: str | Iterable[str]) -> list[str]:
    keys = list(words) if isinstance(words, Iterable) and not isinstance(words, str) else [words]
    for key in keys:
        if not isinstance(key, str):
            raise InputError(f"Expected a word or a list of words, but got {key!r}.")
    return keys


def _search_rows(
    keys: Sequence[str], rows: SearchableMatrix, query: Matrix, count: int
) -> Neighbors:
    if not len(keys):
        return []
    indices, cosines = rows.find_nearest(query, count)
    return list(zip(take_items(keys, indices), cosines.tolist(), strict=True))


def _index_block(block: Block, rows: Indices) -> Block:
    return Block(take_items(block.keys, rows), block.rows[rows])


def _grow_matrix(matrix: Matrix, min_rows: int, estimate: int | None) -> Matrix:
    """Resize to at least `min_rows`. An implausible `estimate`, from a bad header, is ignored."""
    row_count = min_rows + min_rows // 4
    if estimate and min_rows <= estimate <= 2000 * min_rows:
        row_count = estimate
    if not len(matrix):
        return np.empty((row_count, matrix.shape[1]), np.float32)
    matrix.resize((row_count, matrix.shape[1]), refcheck=False)
    return matrix
