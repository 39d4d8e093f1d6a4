"""Blocks of keys and rows, which pass between readers, grafts and writers, and their limits."""

from collections.abc import Callable, Iterator, Sequence, Set
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wordgraft._math.linalg import Indices, Matrix
from wordgraft.errors import InputError

MAX_WIDTH = 16_384
MAX_ROWS = 500_000_000
MAX_KEY_LENGTH = 100_000
MAX_LINE_BYTES = 1 << 20
BLOCK_BYTES = 1 << 22

_HASH_BUCKETS = 1 << 20
_DECODE_BATCH_SIZE = 8192

T = TypeVar("T")
ByteArray = NDArray[np.uint8]
Indexer = Indices | slice
ALL = slice(None)


class Block(NamedTuple):
    """Keys that are unique in their file, and finite float32 rows of shape (key_count, width)."""

    keys: list[str]
    rows: Matrix


PackedBlock = tuple[Sequence[str], Matrix]
"""A block whose keys may be `PackedKeys`."""


class UnsupportedKeyError(Exception):
    """A format cannot store a key. The arguments are the key and the reason."""


def check_shape(name: str, row_count: int | None, width: int) -> None:
    """Raise `InputError` if the shape that the file `name` declares is beyond the limits."""
    if not 0 < width <= MAX_WIDTH:
        raise InputError(
            f"{name}: rows of {width:,} numbers are outside the limit of 1 to {MAX_WIDTH:,}. "
            "Is this a file of word vectors?"
        )
    if row_count is not None and row_count > MAX_ROWS:
        raise InputError(
            f"{name}: the header claims {row_count:,} rows, over the limit of {MAX_ROWS:,}. "
            "Correct the header, or download the file again."
        )


def raise_malloc_threshold() -> None:
    """Make glibc reuse freed blocks, which avoids page faults on every new block.

    glibc retains free memory up to twice the largest freed buffer, if that is under 32 MB.
    """
    np.empty(30 << 20, np.uint8)


def get_rows_per_block(width: int) -> int:
    """Return the number of float32 rows of `width` that fill `BLOCK_BYTES`."""
    return max(1, BLOCK_BYTES // (4 * width))


def iter_block_slices(count: int, width: int) -> Iterator[slice]:
    """Yield the slices that split `count` rows of `width` into blocks."""
    step = get_rows_per_block(width)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def convert_to_float32(rows: ArrayLike) -> Matrix:
    """Convert `rows` to contiguous float32. Values that overflow become infinity."""
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(rows, np.float32)


def find_non_finite_row(rows: Matrix) -> int | None:
    """Return the index of the first row that holds NaN or infinity, if any."""
    for batch_slice in iter_block_slices(*rows.shape):
        values = rows[batch_slice].ravel()
        # A dot product is the fastest pass, but can overflow. Unlike `@`, `dot` releases the GIL.
        with np.errstate(all="ignore"):
            if not np.isfinite(np.dot(values, values)) and not np.isfinite(values).all():
                return int(batch_slice.start + np.isfinite(rows[batch_slice]).all(axis=1).argmin())
    return None


def decode_key(data: bytes) -> str:
    """Decode UTF-8, with invalid bytes as lone surrogates that `encode_keys` restores."""
    return data.decode(errors="surrogateescape")


def encode_keys(keys: Sequence[str], separator: str = "") -> bytes:
    """Join and encode `keys`. Raise `UnsupportedKeyError` if decoding would not restore one."""
    if (data := _encode_reversibly(separator.join(keys))) is None:
        key = next(key for key in keys if _encode_reversibly(key) is None)
        raise UnsupportedKeyError(key, "it is not valid Unicode")
    return data


def _encode_reversibly(text: str) -> bytes | None:
    try:
        data = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return None
    return data if decode_key(data) == text else None


def check_utf8(keys: Sequence[str]) -> None:
    """Raise `UnsupportedKeyError` for a key with invalid bytes, which text cannot store."""
    try:
        for key in keys:
            key.encode()
    except UnicodeEncodeError:
        raise UnsupportedKeyError(key, "it is not valid UTF-8") from None


class PackedKeys(Sequence[str]):
    """Keys that are decoded on demand. Key `i` is `data[starts[i] : ends[i]]`."""

    def __init__(self, data: ByteArray, starts: NDArray[Any], ends: NDArray[Any]) -> None:
        self.data = data
        self.starts = starts
        self.ends = ends

    @classmethod
    def from_bytes(cls, keys: Sequence[bytes]) -> Self:
        """Concatenate encoded `keys`."""
        offsets = np.cumsum(np.fromiter(map(len, [b"", *keys]), np.intp))
        return cls(np.frombuffer(b"".join(keys), np.uint8), offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: Indexer) -> "PackedKeys": ...

    def __getitem__(self, index: int | Indexer) -> "str | PackedKeys":
        if isinstance(index, slice | np.ndarray):
            return PackedKeys(self.data, self.starts[index], self.ends[index])
        return decode_key(self.data[self.starts[index] : self.ends[index]].tobytes())

    def __iter__(self) -> Iterator[str]:
        starts = range(0, len(self), _DECODE_BATCH_SIZE)
        batches = (self[start : start + _DECODE_BATCH_SIZE] for start in starts)
        return chain.from_iterable(batch._decode_all() for batch in batches)

    def compute_hashes(self) -> Indices:
        """Hash each key's size, first byte and last byte, without decoding it."""
        sizes: Indices = (self.ends - self.starts).astype(np.intp)
        if not len(self.data):
            return sizes
        first = self.data.take(self.starts, mode="clip")
        last = self.data.take(self.ends - 1, mode="clip")
        return np.where(sizes > 0, ((sizes * 256 + first) * 256 + last) & (_HASH_BUCKETS - 1), 0)

    def _decode_all(self) -> list[str]:
        if not len(self.data):
            return [""] * len(self)
        # Decoding and splitting one NUL-separated string is several times as fast as a loop.
        sizes = self.ends - self.starts + 1
        stops = np.cumsum(sizes)
        byte_indices = np.repeat(self.starts - (stops - sizes), sizes)
        byte_indices += np.arange(len(byte_indices))
        joined = self.data.take(byte_indices, mode="clip")
        joined[stops - 1] = 0
        keys = decode_key(joined.tobytes()).split("\0")[:-1]
        return keys if len(keys) == len(self) else [self[index] for index in range(len(self))]


def select_items(items: Sequence[T], indices: Indexer) -> Sequence[T]:
    """Return the `items` at `indices`. `PackedKeys` stay packed."""
    if isinstance(indices, slice):
        return items if indices == ALL else items[indices]
    if isinstance(items, PackedKeys):
        return cast(Sequence[T], items[indices])
    return [items[index] for index in indices.tolist()]


def take_items(items: Sequence[T], indices: Indexer) -> list[T]:
    """Return the `items` at `indices` as a new list."""
    return list(select_items(items, indices))


def find_key_indices(predicate: Callable[[str], object], keys: Sequence[str]) -> Indices:
    """Return the indices of the `keys` that satisfy `predicate`."""
    return np.flatnonzero(np.fromiter(map(predicate, keys), bool, len(keys)))


def make_key_finder(targets: Set[str]) -> Callable[[Sequence[str]], Indices]:
    """Return a function that finds the indices of `targets` in a sequence of keys.

    Of `PackedKeys` it decodes only those whose hash equals a target's.
    """
    packed_targets = PackedKeys.from_bytes([_encode_reversibly(key) or b"" for key in targets])
    is_target_hash = np.zeros(_HASH_BUCKETS, bool)
    is_target_hash[packed_targets.compute_hashes()] = True

    def find_targets(keys: Sequence[str]) -> Indices:
        if not isinstance(keys, PackedKeys):
            return find_key_indices(targets.__contains__, keys)
        candidates = np.flatnonzero(is_target_hash.take(keys.compute_hashes()))
        return candidates[find_key_indices(targets.__contains__, keys[candidates])]

    return find_targets


class KeySet:
    """The keys read so far, as NUL-joined strings with a hash table until two hashes collide.

    That takes a fifth of the memory of a `set`, and most files have no duplicate.
    """

    def __init__(self, expected_count: int) -> None:
        self._table = np.zeros(2 << expected_count.bit_length(), np.int64)
        """Open addressing with linear probing, at most half full. Zero marks a free slot."""
        self._count = 0
        self._joined: list[str] = []
        self._keys: set[str] | None = None

    def add_keys(self, keys: Sequence[str]) -> list[int]:
        """Add `keys`, and return the indices of those that were already present."""
        if self._keys is None:
            joined = "\0".join(keys)
            if joined.count("\0") + 1 == len(keys) and self._add_hashes(keys):
                self._joined.append(joined)
                return []
            self._keys = {key for earlier in self._joined for key in earlier.split("\0")}
            self._joined.clear()
        earlier = self._keys.intersection(keys)
        unique_count = len(self._keys) + len(keys)
        self._keys.update(keys)
        duplicates = []
        for index, key in enumerate(keys if len(self._keys) < unique_count else ()):
            if key in earlier:
                duplicates.append(index)
            earlier.add(key)
        return duplicates

    def _add_hashes(self, keys: Sequence[str]) -> bool:
        """Return False, leaving the table unusable, if any hash occurs twice."""
        self._count += len(keys)
        if 2 * self._count > len(self._table):
            stored = self._table[self._table != 0]
            self._table = np.zeros(2 << self._count.bit_length(), np.int64)
            self._insert_hashes(stored)
        # Python hashes the bytes in memory, which are the same for "ab" and "扡".
        lengths = np.fromiter(map(len, keys), np.int64, len(keys))
        hashes = np.sort(np.fromiter(map(hash, keys), np.int64, len(keys)) ^ (lengths << 1) | 1)
        return bool(np.diff(hashes).all()) and self._insert_hashes(hashes)

    def _insert_hashes(self, hashes: NDArray[np.int64]) -> bool:
        slots = hashes >> 1
        while len(hashes):
            slots &= len(self._table) - 1
            stored = self._table[slots]
            if (stored == hashes).any():
                return False
            # Of several hashes for one free slot, one is stored, and the others probe the next.
            self._table[slots] = np.where(stored == 0, hashes, stored)
            is_pending = self._table[slots] != hashes
            hashes = hashes[is_pending]
            slots = slots[is_pending] + 1
        return True
