"""Reading any format: detection, file access, and the checks of keys, rows and row counts."""

import os
import re
import tempfile
import weakref
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wordgraft._io.inputs import (
    AnyPath,
    get_file_signature,
    make_changed_error,
    open_input,
    resolve_path,
    split_archive_path,
    translate_read_errors,
)
from wordgraft._io.outputs import get_marker_path, write_atomically
from wordgraft._runtime.parallel import map_in_threads
from wordgraft._runtime.progress import track_progress
from wordgraft.errors import InputError, format_count, quote, warn
from wordgraft.formats import blocks
from wordgraft.formats.blocks import (
    ALL,
    MAX_LINE_BYTES,
    Block,
    ByteArray,
    Indexer,
    KeySet,
    PackedBlock,
    convert_to_float32,
    find_non_finite_row,
    raise_malloc_threshold,
    select_items,
)
from wordgraft.formats.registry import REGISTRY
from wordgraft.formats.types import Chunk, InputPath, Reader, VectorFormat

T = TypeVar("T")
_Signatures = dict[Path, tuple[int, ...]]

_HEAD_BYTES = 2 * MAX_LINE_BYTES
# A header's row count is trusted only this far for allocating memory.
_MAX_PREALLOCATED_KEYS = 4_000_000
# Byte ranges with a smaller gap between them are read in one call.
_MAX_GAP_BYTES = 1 << 14
_UNSUPPORTED_SIGNATURES = {
    rb"\x80[\x02-\x05]|ccopy_reg\n": (
        "is a pickle, such as gensim's save() writes. Opening one can run code, so wordgraft never "
        "does. If you trust it, load it in gensim and call save_word2vec_format()."
    ),
    rb"(?s).{257}ustar(\x0000|  \x00)": (
        "is a tar archive. Unpack it, and name the file or directory inside."
    ),
    rb"(\d+ \d+\s+)?\S+( \d+:[-+.\de]+)+\s*\n": (
        "holds sparse vectors, as index:value pairs. Give dense ones, with every number of a row."
    ),
}


def open_reader(source: AnyPath, name: str) -> Reader:
    """Open a file, a directory or a model on the hub. Error messages call it `name`."""
    if isinstance(source, str) and not os.path.lexists(source):
        from wordgraft.formats.models import open_hub_model

        if reader := open_hub_model(source, name):
            origin = replace(reader.origin, format=reader.format)
            return replace(reader, origin=origin, reopen=partial(open_reader, source, name))
    return _open_path(Path(*split_archive_path(source)).absolute(), name)


def _open_path(path: Path, name: str, expected: _Signatures | None = None) -> Reader:
    """Open `path`. If it was opened before, its files must have the `expected` signatures."""
    _check_unchanged(name, expected or {})
    _check_committed(name, path)
    with ExitStack() as temporary_copies:
        signatures = {path: get_file_signature(path)} if os.path.isfile(path) else {}  # noqa: PTH113
        source = _inspect_path(name, path, temporary_copies)
        vector_format = _detect_format(source)
        files = [source.path / file for file in vector_format.files] or [source.path]
        signatures = {file: get_file_signature(file) for file in files} | signatures
        reader = vector_format.open(source)
        _check_committed(name, path)
        _check_unchanged(name, signatures)
        reader = replace(
            reader,
            chunks=partial(_iter_unchanged_chunks, name, signatures, reader),
            origin=replace(reader.origin, path=path, format=reader.format),
            reopen=partial(_open_path, source.path, name, signatures),
        )
        weakref.finalize(reader, temporary_copies.pop_all().close)
    return reader


def _inspect_path(name: str, path: Path, temporary_copies: ExitStack) -> InputPath:
    # Unlike Path's methods, these do not raise inside an unreadable directory.
    if os.path.isdir(path):  # noqa: PTH112
        return InputPath(name, path)
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        path = _copy_decompressed(name, path, temporary_copies)  # A pipe can be read only once.
    with open_input(path, name) as stream:
        head = stream.read(_HEAD_BYTES)
    with split_archive_path(path)[0].open("rb") as file:
        if file.read(16) == head[:16]:
            return InputPath(name, path, head)
    return InputPath(name, path, head, partial(_copy_decompressed, name, path, temporary_copies))


def _copy_decompressed(name: str, path: Path, temporary_copies: ExitStack) -> Path:
    # A generator keeps write errors outside `open_input`, which would report them as corruption.
    def iter_bytes() -> Iterator[bytes]:
        with open_input(path, name) as stream:
            yield from iter(partial(stream.read, blocks.BLOCK_BYTES), b"")

    directory = temporary_copies.enter_context(tempfile.TemporaryDirectory(prefix="wordgraft-"))
    with write_atomically(Path(directory, "copy")) as copy, copy.open("wb") as file:
        file.writelines(iter_bytes())
    return Path(directory, "copy")


def _detect_format(source: InputPath) -> VectorFormat:
    is_directory = os.path.isdir(source.path)  # noqa: PTH112
    for entry in REGISTRY:
        if (entry.kind == "directory") != is_directory:
            continue
        vector_format = entry.load()
        if not vector_format.has_signature:
            reject_content(source.name, source.head, _UNSUPPORTED_SIGNATURES)
        with translate_read_errors(source.name):
            if vector_format.matches(source):
                return vector_format
    raise InputError(
        f"{source.name} is a directory, but not a model or a spaCy pipeline. Name a file in it."
    )


def reject_content(name: str, head: bytes, messages: dict[bytes, str]) -> None:
    """Raise `InputError` with the message of the first pattern that matches `head`."""
    for pattern, message in messages.items():
        if re.match(pattern, head):
            raise InputError(f"{name} {message}")


def _check_committed(name: str, path: Path) -> None:
    if os.path.exists(marker := get_marker_path(resolve_path(path))):  # noqa: PTH110
        raise InputError(
            f"{name} is incomplete: a run is replacing it, or was killed while it did. Write it "
            f"again, or move the previous files back from {marker} and delete that directory."
        )


def _check_unchanged(name: str, signatures: _Signatures) -> None:
    if any(get_file_signature(path) != signature for path, signature in signatures.items()):
        raise make_changed_error(name)


def _iter_unchanged_chunks(name: str, signatures: _Signatures, reader: Reader) -> Iterator[Chunk]:
    _check_unchanged(name, signatures)
    yield from reader.chunks()
    _check_unchanged(name, signatures)


class SeekableFile:
    """Random access to an uncompressed file, which is open only during a call."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        self._signatures = {path: get_file_signature(path)}

    def read_ranges(self, offset: int, starts: NDArray[Any], ends: NDArray[Any]) -> ByteArray:
        """Return the bytes from `offset` on, of which only these ascending ranges are valid."""
        data = np.empty(ends[-1], np.uint8)
        gaps = np.flatnonzero(starts[1:] - ends[:-1] > _MAX_GAP_BYTES)
        ranges = zip([starts[0], *starts[gaps + 1]], [*ends[gaps], ends[-1]], strict=True)
        with translate_read_errors(self.name), self.path.open("rb") as file:
            for start, end in ranges:
                file.seek(offset + int(start))
                file.readinto(data.data[start:end])
        _check_unchanged(self.name, self._signatures)
        return data

    def map_array(
        self, dtype: DTypeLike, offset: int, shape: tuple[int, ...], order: Literal["C", "F"] = "C"
    ) -> NDArray[Any]:
        """Memory-map an array copy-on-write. The file stays mapped while any view of it exists."""
        if not all(shape):
            return np.empty(shape, dtype)
        with translate_read_errors(self.name), self.path.open("rb") as file:
            _check_unchanged(self.name, self._signatures)
            return np.asarray(np.memmap(file, dtype, "c", offset, shape, order))


def prefetch_results(read: Callable[[], T | None]) -> Generator[T, None, None]:
    """Yield the results of `read` until one is None, reading the next in another thread."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(read)
        while (result := pending.result()) is not None:
            pending = pool.submit(read)
            yield result


class Stream:
    """A reader's chunks as checked blocks. Later passes reuse what the first full pass found."""

    def __init__(self, name: str, reader: Reader) -> None:
        self.name = name
        self.reader = reader
        self.count = reader.count
        """The declared row count, or after a full pass the number of unique keys."""
        self._duplicates: dict[int, list[int]] | None = None
        """The indices of duplicate keys in each chunk that has any, by its first row index."""

    def blocks(self, limit: int | None = None) -> Iterator[Block]:
        """Yield all rows, or the first `limit`."""
        if limit is not None and limit < 1:
            raise InputError(f"{self.name}: cannot read {limit} rows. Give a limit of one or more.")
        for keys, rows in self.iter_packed_blocks(limit):
            yield Block(list(keys), rows)

    def iter_packed_blocks(self, limit: int | None = None) -> Iterator[PackedBlock]:
        """Like `blocks`, but leave packed keys undecoded."""
        with closing(self.scan_chunks(limit)) as scan:
            tasks = (task for task in scan if isinstance(task[2], slice) or len(task[2]))
            if self.reader.is_text:
                yield from map_in_threads(lambda task: self.read_checked_rows(*task), tasks)
            else:
                yield from starmap(self.read_checked_rows, tasks)

    def read_checked_rows(self, start: int, chunk: Chunk, indices: Indexer) -> PackedBlock:
        """Read the rows at `indices` of the chunk at row `start`, which must be finite."""
        keys = select_items(chunk.keys, indices)
        with np.errstate(all="ignore"):
            rows = convert_to_float32(chunk.rows(indices))
        if (bad_row := find_non_finite_row(rows)) is not None:
            row = np.arange(len(chunk.keys))[indices][bad_row]
            where = f"line {chunk.lines[row]:,}" if len(chunk.lines) else f"row {start + row + 1:,}"
            raise InputError(
                f"{self.name}, {where}: {quote(keys[bad_row])} holds NaN, infinity or a number too "
                "large for float32. Remove the row, or train the vectors again."
            )
        return keys, rows

    def scan_chunks(
        self, limit: int | None = None
    ) -> Generator[tuple[int, Chunk, Indexer], None, None]:
        """Yield each chunk's first row index, the chunk, and the indices of its rows to keep."""
        raise_malloc_threshold()
        finds_duplicates = self._duplicates is None and self.reader.read_keys is None
        expected_count = min(limit or self.count or 0, _MAX_PREALLOCATED_KEYS)
        key_set = KeySet(expected_count) if finds_duplicates else None
        duplicates = self._duplicates or {}
        example = ""
        start = 0
        unique_count = 0
        with track_progress(f"Reading {self.name}", limit or self.count) as advance:
            for chunk in filter(lambda chunk: chunk.keys, self.reader.chunks()):
                size = len(chunk.keys)
                if key_set and (repeated := key_set.add_keys(chunk.keys)):
                    example = example if duplicates else chunk.keys[repeated[0]]
                    duplicates[start] = repeated
                skipped = duplicates.get(start, [])
                indices: Indexer = np.delete(np.arange(size), skipped) if skipped else ALL
                unique_count += size - len(skipped)
                if limit is not None and unique_count >= limit:
                    indices = np.arange(size)[indices][: limit - unique_count or None]
                    yield start, chunk, indices
                    if finds_duplicates:
                        self._warn_duplicates(example, start + int(indices[-1]) + 1 - limit)
                    return
                yield start, chunk, indices
                start += size
                advance(size)
        if self._duplicates is None:
            self._check_row_count(start)
            self._warn_duplicates(example, start - unique_count)
            self._duplicates = duplicates
            self.count = unique_count

    def _warn_duplicates(self, example: str, count: int) -> None:
        if count:
            warn(
                f"{self.name}: skipped {format_count(count, 'row')} with a repeated key, such as "
                f"{quote(example)}. The first row of each key was kept."
            )

    def _check_row_count(self, row_count: int) -> None:
        if not row_count:
            raise InputError(f"{self.name} holds no vectors. Is the download complete?")
        if self.reader.count not in (None, row_count):
            warn(
                f"{self.name}: the header says {format_count(self.reader.count or 0, 'row')}, "
                f"but the file has {row_count:,}. All of them were read."
            )
