"""word2vec binary, and the `ROWS WIDTH` header that it shares with word2vec text.

Under the header, each row is a key, a space, float32 values and an optional newline.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordgraft._io.inputs import open_input
from wordgraft._math.linalg import Indices, Matrix
from wordgraft.errors import InputError, quote
from wordgraft.formats import blocks
from wordgraft.formats.blocks import (
    ALL,
    MAX_LINE_BYTES,
    Block,
    ByteArray,
    Indexer,
    PackedKeys,
    UnsupportedKeyError,
    check_shape,
    decode_key,
    encode_keys,
)
from wordgraft.formats.output import write_in_background
from wordgraft.formats.stream import SeekableFile, prefetch_results
from wordgraft.formats.types import Chunk, InputPath, OutputSpec, Reader, VectorFormat

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(\d{1,40})[ \t]+(\d{1,40})[ \t]*(?:\r*\n|\r|\Z)")
# How many values of each row are tested for being the continuation of a key.
_PROBE_WIDTH = 8
_KEY_TEXT = re.compile(rb"[^\x00-\x1f]{1,199} ")


class Header(NamedTuple):
    """The first line of a word2vec file. `size` is its length in bytes."""

    row_count: int
    width: int
    size: int


def parse_header(head: bytes) -> Header | None:
    """Return the header that `head` starts with, if any."""
    match = _HEADER.match(head)
    return Header(int(match[1]), int(match[2]), match.end()) if match else None


def write_with_header(
    encode_block: Callable[[Block], bytes | memoryview],
    path: Path,
    row_blocks: Iterable[Block],
    outline: OutputSpec,
) -> None:
    """Write encoded blocks, and then the header, whose row count is known only at the end."""
    row_counts = []

    def count_and_encode(block: Block) -> bytes | memoryview:
        row_counts.append(len(block.keys))
        return encode_block(block)

    reserved_size = len(f"{outline.rows or 100_000} {outline.width}\n")
    with path.open("w+b") as file:
        file.seek(reserved_size)
        write_in_background(file, map(count_and_encode, row_blocks))
        # Padding the header would be simpler, but some programs split it at a single space.
        header = f"{sum(row_counts)} {outline.width}\n".encode()
        if len(header) != reserved_size:
            _move_body(file, reserved_size, len(header))
        file.seek(0)
        file.write(header)


def _move_body(file: BinaryIO, old_offset: int, new_offset: int) -> None:
    size = file.tell() - old_offset
    starts = range(0, size, blocks.BLOCK_BYTES)
    for start in reversed(starts) if new_offset > old_offset else starts:
        file.seek(old_offset + start)
        data = file.read(min(blocks.BLOCK_BYTES, size - start))
        file.seek(new_offset + start)
        file.write(data)
    file.truncate(new_offset + size)


class _BinaryFile:
    """The first pass over an uncompressed file indexes it, so later ones read only used rows."""

    def __init__(self, source: InputPath, header: Header) -> None:
        self.name = source.name
        self.is_seekable = source.decompress is None
        self.header = header
        self.file = SeekableFile(source.name, source.path)
        self.index: list[tuple[int, PackedKeys]] = []
        """The file offset and the keys of each chunk."""

    def iter_chunks(self) -> Iterator[Chunk]:
        if not self.index:
            return self._scan_file()
        return (Chunk(keys, partial(self._read_rows, offset, keys)) for offset, keys in self.index)

    def _read_rows(self, offset: int, keys: PackedKeys, indices: Indexer) -> Matrix:
        width = self.header.width
        starts = _compute_row_starts(keys.ends, width)[indices]
        data = self.file.read_ranges(offset, starts, starts + 4 * width)
        return _gather_rows(data, starts, width, ALL)

    def _scan_file(self) -> Iterator[Chunk]:
        _, width, offset = self.header
        # The regex engine skips the floats without reading them. `.+` matches an incomplete row.
        row_pattern = re.compile(rb"([^ ]*+ ).{%d}|.+" % (4 * width), re.DOTALL)
        max_row_size = MAX_LINE_BYTES + 4 * width
        index = []
        remainder = b""
        row_count = 0
        with open_input(self.file.path, self.name) as stream, ExitStack() as stack:
            stream.read(offset)
            buffers = prefetch_results(partial(_read_buffer, stream, max_row_size))
            for buffer in stack.enter_context(closing(buffers)):
                data = buffer[max_row_size - len(remainder) :]
                data.data[: len(remainder)] = remainder
                keys = _parse_keys(b"".join(row_pattern.findall(data.data)))
                starts = _compute_row_starts(keys.ends, width)
                end = int(starts[-1]) + 4 * width if len(starts) else 0
                remainder = data[end:].tobytes()
                _check_keys(self.name, row_count, keys, _find_split_key(data, starts, width))
                row_count += len(keys)
                if self.is_seekable:
                    index.append((offset, keys))
                offset += end
                yield Chunk(list(keys), partial(_gather_rows, data, starts, width))
                if len(remainder) > max_row_size:
                    raise _make_misaligned_error(
                        self.name, row_count + 1, decode_key(remainder[:100])
                    )
        if remainder.strip(b"\r\n"):
            key = quote(decode_key(remainder.partition(b" ")[0].lstrip(b"\n")))
            raise InputError(
                f"{self.name}, row {row_count + 1:,}: the file ends in the middle of {key}. "
                "Is the download complete?"
            )
        self.index = index


def _read_buffer(stream: Any, padding: int) -> ByteArray | None:
    """Read the next block into a buffer, after `padding` bytes for the previous incomplete row."""
    data = np.empty(padding + blocks.BLOCK_BYTES, np.uint8)
    size = stream.readinto(data.data[padding:])
    return data[: padding + size] if size else None


def _parse_keys(labels: bytes) -> PackedKeys:
    """Split `labels`, in which each key has an optional newline before it and a space after it."""
    text = np.frombuffer(labels, np.uint8)
    ends = np.flatnonzero(text == ord(" ")).astype(np.int32)
    starts = np.zeros_like(ends)
    starts[1:] = ends[:-1] + 1
    starts += text.take(starts) == ord("\n")
    return PackedKeys(text, starts, ends)


def _compute_row_starts(key_ends: NDArray[Any], width: int) -> Indices:
    """Return the offset of each row's floats, from its key's end in the text without floats."""
    return np.asarray(key_ends + np.arange(1, 4 * width * len(key_ends), 4 * width))


def _check_keys(name: str, start: int, keys: PackedKeys, split_key: tuple[int, str] | None) -> None:
    if split_key:
        row, continuation = split_key
        raise InputError(
            f"{name}, row {start + row + 1:,}: the key {quote(f'{keys[row]} {continuation}')} "
            "holds a space, which word2vec binary cannot. Export the vectors as text."
        )
    separator_count = len(keys.data) - (keys.ends - keys.starts).sum()
    if np.count_nonzero(keys.data == ord("\n")) + len(keys) > separator_count:
        row = next(row for row, key in enumerate(keys) if "\n" in key)
        raise _make_misaligned_error(name, start + row + 1, keys[row])


def _find_split_key(data: ByteArray, starts: Indices, width: int) -> tuple[int, str] | None:
    """Find the first key with a space, as gensim writes them. Return its row and its remainder.

    The format does not mark it, but the row's values then start with text that reads as
    implausible floats, and are all plausible when read from the end of that text.
    """
    if width < _PROBE_WIDTH:
        return None
    implausible = np.flatnonzero(~_is_plausible(_gather_rows(data, starts, _PROBE_WIDTH, ALL)))
    for row in np.unique(implausible // _PROBE_WIDTH).tolist():
        tail = data[starts[row] :][: 4 * width + 200].tobytes()
        if (text := _KEY_TEXT.match(tail)) and tail[4 * width :][:1] != b"\n":
            for end in (space.end() for space in re.finditer(b" ", text[0])):
                count = min(width, (len(tail) - end) // 4)
                values = np.frombuffer(tail, "<f4", count, end)
                if count >= _PROBE_WIDTH and _is_plausible(values).all():
                    return row, decode_key(tail[: end - 1])
    return None


def _is_plausible(values: Matrix) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        magnitudes = np.abs(values)
        return np.asarray((magnitudes == 0) | (magnitudes > 1e-15) & (magnitudes < 1e6))


def _make_misaligned_error(name: str, row: int, key: str) -> InputError:
    return InputError(
        f"{name}, row {row:,}: found {quote(key)} where a key should be. The header's width is "
        "wrong, an earlier key holds a space, or the file is damaged. Download or export it again."
    )


def _view_row_windows(data: ByteArray, width: int) -> NDArray[np.void]:
    """View `data` as one row-sized item at every byte offset, so indexing copies whole rows."""
    return np.ndarray(max(len(data) - 4 * width + 1, 0), f"V{4 * width}", data, strides=(1,))


def _gather_rows(data: ByteArray, starts: Indices, width: int, indices: Indexer) -> Matrix:
    return _view_row_windows(data, width)[starts[indices]].view("<f4").reshape(-1, width)


def _encode_block(block: Block) -> memoryview:
    keys, rows = block
    width = rows.shape[1]
    text = np.frombuffer(encode_keys(keys, " \n") + b" \n", np.uint8)
    key_ends = np.flatnonzero(text == ord(" "))
    if not len(key_ends) == np.count_nonzero(text == ord("\n")) == len(keys):
        key = next(key for key in keys if " " in key or "\n" in key)
        raise UnsupportedKeyError(key, "a space or a line break would end it")
    data = np.empty(len(text) + rows.nbytes, np.uint8)
    row_starts = _compute_row_starts(key_ends, width)
    _view_row_windows(data, width)[row_starts] = rows.view(f"V{4 * width}")[:, 0]
    # Each row's floats lie between its space and its newline, and shift all later text.
    shifts = 4 * width * np.arange(len(keys) + 1)
    text_offsets = np.repeat(shifts, np.diff(key_ends, prepend=-1, append=len(text) - 1))
    text_offsets += np.arange(len(text))
    data[text_offsets] = text
    return data.data


def _open_reader(source: InputPath) -> Reader:
    header = parse_header(source.head)
    assert header is not None
    check_shape(source.name, header.row_count, header.width)
    chunks = _BinaryFile(source, header).iter_chunks
    return Reader("word2vec-binary", header.width, chunks, header.row_count)


FORMAT = VectorFormat(
    matches=lambda source: parse_header(source.head) is not None,
    open=_open_reader,
    write=partial(write_with_header, _encode_block),
    has_signature=False,
)
