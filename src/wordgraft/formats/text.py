"""word2vec text, `.vec` and GloVe: a key and its numbers on each line, with or without a header."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import repeat, takewhile
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from wordgraft._io.inputs import open_input
from wordgraft._math.linalg import Indices, Matrix
from wordgraft.errors import quote, warn
from wordgraft.formats import blocks, decimals
from wordgraft.formats.binary import Header, parse_header, write_with_header
from wordgraft.formats.blocks import (
    MAX_LINE_BYTES,
    Block,
    Indexer,
    PackedKeys,
    UnsupportedKeyError,
    check_shape,
    decode_key,
    encode_keys,
)
from wordgraft.formats.decimals import NUMBER, Lines, check_line_length
from wordgraft.formats.output import write_in_background
from wordgraft.formats.stream import SeekableFile, prefetch_results
from wordgraft.formats.types import Chunk, InputPath, OutputSpec, Reader, VectorFormat

_SAMPLE_LINES = 12
# An index holds the text of irregular rows, so a file with more of them is scanned on each pass.
_MAX_IRREGULAR_BYTES = 1 << 25
_WHITESPACE = re.compile(r"\s", re.ASCII)
_PRICE_OR_VERSION = re.compile(rb"[1-9]\d*[.,]\d\d?|0[.,]\d\d")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_QUOTED_KEY = re.compile(rb'".*"\s', re.DOTALL)
_KEY_AND_CELL = re.compile(rb"[^,]*[^\d,],-?\d+\.\d")


class _Head(NamedTuple):
    """The start of a file: its header, its line terminator and its non-blank lines."""

    header: Header | None
    newline: bytes
    lines: list[bytes]

    @classmethod
    def from_bytes(cls, data: bytes) -> "_Head":
        header = parse_header(data)
        has_bare_cr = data[: header.size].endswith(b"\r") if header else b"\n" not in data
        newline = b"\r" if has_bare_cr else b"\n"
        body = data[header.size :] if header else data.removeprefix(codecs.BOM_UTF8)
        return cls(header, newline, [line for line in body.split(newline) if line.strip()])

    @property
    def sample(self) -> list[bytes]:
        return self.lines[:_SAMPLE_LINES]


def _is_word2vec_text(source: InputPath) -> bool:
    """Tell text from binary, whose floats rarely spell a number or are all printable."""
    head = _Head.from_bytes(source.head)
    lines = head.sample
    numeric_count = sum(_count_values(b"^" + line.rstrip()[-100:]) > 0 for line in lines)
    data = b"".join(lines)
    text = data.decode(errors="ignore" if len(data) > MAX_LINE_BYTES else "replace")
    is_printable = not _CONTROL.search(data) and "\ufffd" not in text
    return head.header is not None and (
        numeric_count > len(lines) / 2 or (is_printable and (numeric_count > 0 or len(data) > 1000))
    )


def _is_glove(source: InputPath) -> bool:
    """Return whether the lines are keys and numbers from the first one on, and not CSV."""
    lines = _Head.from_bytes(source.head).sample
    value_counts = [_count_values(line) for line in lines]
    csv_value_count = sum(
        _count_values(re.sub(rb"[,;]", b" ", line)) for line in lines if re.search(rb",\s|;", line)
    )
    return (
        any(value_counts[:1])
        and 2 * sum(map(bool, value_counts)) >= len(lines)
        and csv_value_count <= sum(value_counts)
        and not _has_column_names(lines)
        and not all(map(_QUOTED_KEY.match, lines))
        and not all(map(_KEY_AND_CELL.match, lines))
    )


def _has_column_names(lines: list[bytes]) -> bool:
    fields = [field.strip() for field in lines[0].split(b"\t" if b"\t" in lines[0] else b" ")]
    # Above rows of integers, `word 1 2 3` is just another row.
    is_distinct = not fields[0] or any(re.search(rb"\d[.,]\d", line) for line in lines[1:])
    return is_distinct and decimals.is_numbered_header(fields)


def _count_values(line: bytes) -> int:
    """Count the numbers at the end of `line`, without its key. A tab ends a key."""
    after_tab = line.strip().partition(b"\t")[2].split()
    if after_tab and all(map(NUMBER.fullmatch, after_tab)) and not line.startswith(b"\t"):
        return len(after_tab)
    fields = line.split()[0 if line[:1].isspace() else 1 :]
    return sum(1 for _ in takewhile(NUMBER.fullmatch, reversed(fields)))


def _has_padded_keys(lines: list[bytes]) -> bool:
    """Return whether spaces around tab-ended keys are layout, and not part of the keys."""
    keys = [line.partition(b"\t")[0] for line in lines if b"\t" in line]
    stripped = [key.strip() for key in keys]
    padded_count = sum(map(bytes.__ne__, keys, stripped))
    return 2 * padded_count > len(lines) and len(set(stripped)) == len(set(keys))


def _open_reader(source: InputPath) -> Reader:
    head = _Head.from_bytes(source.head)
    if head.header:
        row_count, width, _ = head.header
        check_shape(source.name, row_count, width)
        chunks = _TextFile(source, head, width).iter_chunks
        return Reader("word2vec-text", width, chunks, row_count, is_text=True)
    check_line_length(source.name, 1, len(head.lines[0]))
    width = mode(filter(None, map(_count_values, head.sample)))
    check_shape(source.name, None, width)
    keys = [line.split(None, 1)[0] for line in head.lines if not line[:1].isspace()]
    decimals.check_has_keys(source.name, keys)
    return Reader("glove", width, _TextFile(source, head, width).iter_chunks, is_text=True)


class _ChunkIndex(NamedTuple):
    """A chunk's file offset, and for each row its key, line number and byte range of numbers."""

    offset: int
    keys: PackedKeys
    lines: Indices
    starts: Indices
    ends: Indices
    irregular_rows: dict[int, bytes]
    """The normalized numbers of the rows that are not separated by single spaces."""


class _TextFile:
    """The first pass over an uncompressed file indexes it, so later ones read only used rows."""

    def __init__(self, source: InputPath, head: _Head, width: int) -> None:
        self.name = source.name
        self.is_seekable = source.decompress is None
        self.file = SeekableFile(source.name, source.path)
        self.width = width
        self.header = head.header
        self.newline = head.newline
        matching_count = [_count_values(line) for line in head.sample].count(width)
        self.is_width_confirmed = bool(head.header) and 2 * matching_count >= len(head.sample)
        """Whether the rows agree with a header's width. Only then may a key be "web 2.0"."""
        self.has_padded_keys = _has_padded_keys(head.sample)
        self.has_warned = False
        self.index: list[_ChunkIndex] = []

    def iter_chunks(self) -> Iterator[Chunk]:
        if not self.index:
            return self._scan_file()
        return (
            Chunk(chunk.keys, partial(self._read_rows, chunk), chunk.lines) for chunk in self.index
        )

    def _read_rows(self, chunk: _ChunkIndex, indices: Indexer) -> Matrix:
        data = self.file.read_ranges(chunk.offset, chunk.starts[indices], chunk.ends[indices])
        return self._parse_rows(chunk, data.data, indices)

    def _parse_rows(self, chunk: _ChunkIndex, data: memoryview, indices: Indexer) -> Matrix:
        ranges = zip(chunk.starts[indices].tolist(), chunk.ends[indices].tolist(), strict=True)
        numbers: list[bytes | memoryview] = [data[start:end] for start, end in ranges]
        if chunk.irregular_rows:
            rows = np.arange(len(chunk.keys))[indices].tolist()
            numbers = list(map(chunk.irregular_rows.get, rows, numbers))
        lines = chunk.lines[indices].tolist()
        return decimals.parse_rows(self.name, self.width, lines, chunk.keys[indices], numbers)

    def _scan_file(self) -> Iterator[Chunk]:
        index = []
        irregular_bytes = 0
        for chunk, data in self._read_chunks():
            irregular_bytes += sum(map(len, chunk.irregular_rows.values()))
            if irregular_bytes <= _MAX_IRREGULAR_BYTES:
                index.append(chunk)
            parse_rows = partial(self._parse_rows, chunk, memoryview(data))
            yield Chunk(list(chunk.keys), parse_rows, chunk.lines)
        if self.is_seekable and irregular_bytes <= _MAX_IRREGULAR_BYTES:
            self.index = index

    def _read_chunks(self) -> Iterator[tuple[_ChunkIndex, bytes]]:
        row_count = 0
        with open_input(self.file.path, self.name) as stream, ExitStack() as stack:
            header_bytes = stream.read(self.header.size) if self.header else b""
            offset = len(header_bytes)
            line_number = 1 + header_bytes.count(self.newline)
            remainder = b""
            buffers = prefetch_results(lambda: stream.read(blocks.BLOCK_BYTES) or None)
            for buffer in stack.enter_context(closing(buffers)):
                offset += len(buffer)
                data = remainder + (
                    buffer.replace(b"\r", b"\n") if self.newline == b"\r" else buffer
                )
                if line_number == 1:
                    data = data.removeprefix(codecs.BOM_UTF8)
                lines = decimals.find_lines(data)
                chunk = self._index_lines(offset - len(data), line_number, data, lines)
                row_count += len(chunk.keys)
                yield chunk, data
                line_number += len(lines.starts)
                remainder = data[data.rfind(b"\n") + 1 :]
                check_line_length(self.name, line_number, len(remainder))
        if remainder.strip():
            yield self._index_last_line(line_number, remainder, row_count + 1), b""

    def _index_lines(self, offset: int, first_line: int, data: bytes, lines: Lines) -> _ChunkIndex:
        lengths = lines.ends - lines.starts
        if len(lengths):
            check_line_length(self.name, first_line + int(lengths.argmax()), int(lengths.max()))
        non_blank = np.flatnonzero(lengths)
        starts = lines.starts[non_blank]
        ends = lines.ends[non_blank]
        line_numbers = first_line + non_blank
        is_regular = ((lines.space_counts == self.width) & (lines.tab_counts == 0))[non_blank]
        key_ends = starts.copy()
        key_ends[is_regular] = list(map(data.index, repeat(b" "), starts[is_regular].tolist()))
        key_ranges = zip(starts.tolist(), key_ends.tolist(), strict=True)
        keys = [data[start:end] for start, end in key_ranges]
        irregular_rows = {}
        for row in np.flatnonzero(~is_regular).tolist():
            line = data[starts[row] : ends[row]]
            keys[row], irregular_rows[row] = self._split_line(line_numbers[row], line)
        packed = PackedKeys.from_bytes(keys)
        return _ChunkIndex(offset, packed, line_numbers, key_ends + 1, ends, irregular_rows)

    def _index_last_line(self, line_number: int, line: bytes, row_count: int) -> _ChunkIndex:
        """Index a final line that has no newline, and is row number `row_count`."""
        may_be_truncated = not line[-1:].isspace()
        key, numbers = self._split_line(line_number, line.rstrip(), may_be_truncated)
        # A truncated number is still a number, so only the header's count can show it.
        if may_be_truncated and self.header and row_count < self.header.row_count:
            problem = "is where the file ends, in the middle of a line"
            raise decimals.make_row_error(self.name, line_number, decode_key(key), problem, True)
        zero = np.zeros(1, np.intp)
        keys = PackedKeys.from_bytes([key])
        return _ChunkIndex(0, keys, np.array([line_number]), zero, zero, {0: numbers})

    def _split_line(
        self, line_number: int, line: bytes, may_be_truncated: bool = False
    ) -> tuple[bytes, bytes]:
        """Return the key and numbers of a line with tabs, runs of spaces or spaces in its key."""
        key, _, after_tab = line.partition(b"\t")
        numbers = after_tab.split()
        if len(numbers) == self.width:
            return key.strip() or key if self.has_padded_keys else key, b" ".join(numbers)
        # The sentinel keeps a field for a key that consists of spaces.
        prefixed_key, *numbers = (b"^" + line).rsplit(None, self.width)
        key = prefixed_key[1:].lstrip()
        if len(numbers) < self.width or not self._is_valid_key(line_number, key, numbers):
            field_count = len(line.split()) - 1
            value_count = min(_count_values(line) or field_count, field_count)
            label = decode_key(line.rsplit(None, value_count)[0])
            is_truncated = may_be_truncated and value_count < self.width
            raise decimals.make_width_error(
                self.name, line_number, label, value_count, self.width, is_truncated
            )
        return key or line[: len(line) - len(line.lstrip()) - 1], b" ".join(numbers)

    def _is_valid_key(self, line_number: int, key: bytes, numbers: list[bytes]) -> bool:
        """Return whether `key` is a key with spaces, and not a key followed by extra numbers."""
        if not _ends_with_value(key, b" ".join(numbers)):
            return True
        extra = [word for word in key.split()[1:] if NUMBER.fullmatch(word)]
        is_price_or_version = len(extra) == 1 and _PRICE_OR_VERSION.fullmatch(extra[0])
        if not (self.is_width_confirmed and is_price_or_version):
            return False
        if not self.has_warned:
            self.has_warned = True
            warn(
                f"{self.name}, line {line_number:,}: by the header's width, the key is "
                f"{quote(decode_key(key))}. If its end is a stray number, correct the line."
            )
        return True


def _ends_with_value(key: bytes, numbers: bytes) -> bool:
    """Return whether `key` ends in the notation of `numbers`, unlike "Apollo 11" or "r$ 0,0"."""
    words = key.split()[1:]
    if words and NUMBER.fullmatch(last := words.pop()):
        has_other_decimal_mark = b"," in last and b"." in numbers
        is_lone_integer = last.isdigit() and (b"." in numbers or b"," in numbers)
        if not (has_other_decimal_mark or is_lone_integer):
            return True
    return sum(b"." in word for word in words if NUMBER.fullmatch(word)) > 1


def _write_glove(path: Path, row_blocks: Iterable[Block], outline: OutputSpec) -> None:
    with path.open("wb") as file:
        write_in_background(file, map(_encode_block, row_blocks))


def _encode_block(block: Block) -> bytes:
    if _WHITESPACE.search("".join(block.keys)):
        labels = list(map(_encode_label, block.keys))
    else:
        labels = (encode_keys(block.keys, " \n") + b" ").split(b"\n")
    return decimals.format_lines(labels, block.rows, " ")


def _encode_label(key: str) -> bytes:
    """Return `key` followed by a space, or by a tab if a space would not delimit it."""
    label = encode_keys([key])
    trimmed = label.strip(b" ")
    if b"\n" in label or trimmed != label.strip():
        raise UnsupportedKeyError(
            key, "it holds a line break, or has a tab or a control code at an end"
        )
    if trimmed in (label, b"") and not _ends_with_value(label, b"0.0"):
        return label + b" "
    if b"\t" in label:
        raise UnsupportedKeyError(key, "it holds a tab, and only a tab could mark its end")
    return label + b"\t"


WORD2VEC = VectorFormat(
    matches=_is_word2vec_text,
    open=_open_reader,
    write=partial(write_with_header, _encode_block),
    has_signature=False,
)
GLOVE = VectorFormat(matches=_is_glove, open=_open_reader, write=_write_glove, has_signature=False)
