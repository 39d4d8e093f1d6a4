"""Lines of decimal numbers, for every text format: split by NumPy, parsed by Polars."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from wordgraft._math.linalg import Indices, Matrix
from wordgraft._runtime.forking import check_not_forked
from wordgraft.errors import InputError, format_count, quote
from wordgraft.formats.blocks import (
    ALL,
    MAX_LINE_BYTES,
    Indexer,
    PackedKeys,
    decode_key,
    select_items,
)
from wordgraft.formats.types import Chunk

TextRow = tuple[int, bytes, bytes | memoryview]
"""A line number, a key, and the numbers with one space between them."""

NUMBER = re.compile(rb"[-+]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:e[-+]?\d++)?|nan|inf(?:inity)?)", re.I)

_FORMAT_BATCH_VALUES = 1 << 18
_KEY_COLUMN_NAMES = {b"", b"word", b"words", b"key", b"token", b"term", b"name", b"index", b"id"}
_IS_WHITESPACE = np.array([bytes([code]).isspace() for code in range(256)])
# Longer runs of trailing whitespace are stripped line by line.
_VECTORIZED_STRIP_BYTES = 2


class Lines(NamedTuple):
    """Offsets and counts of shape (line_count,). Trailing whitespace is excluded."""

    starts: Indices
    ends: Indices
    space_counts: Indices
    tab_counts: Indices


def find_lines(data: bytes) -> Lines:
    """Locate the lines of `data` that end in a newline."""
    codes = np.frombuffer(data, np.uint8)
    ends = np.fromiter(_find_newlines(data), np.intp)
    starts = np.append(0, ends + 1)[:-1]
    padded = np.flatnonzero(ends > starts)
    for _ in range(_VECTORIZED_STRIP_BYTES):
        padded = padded[_IS_WHITESPACE[codes[ends[padded] - 1]] & (ends[padded] > starts[padded])]
        ends[padded] -= 1
    for line in padded[_IS_WHITESPACE[codes[ends[padded] - 1]]]:
        ends[line] = starts[line] + len(data[starts[line] : ends[line]].rstrip())
    spaces = _count_true(codes == ord(" "), starts, ends)
    tabs = _count_true(codes == ord("\t"), starts, ends) if b"\t" in data else np.zeros_like(ends)
    return Lines(starts, ends, spaces, tabs)


def _find_newlines(data: bytes) -> Iterator[int]:
    offset = -1
    while (offset := data.find(b"\n", offset + 1)) >= 0:
        yield offset


def _count_true(mask: NDArray[np.bool_], starts: Indices, ends: Indices) -> Indices:
    """Count the true values in each range. A popcount of 64-bit words is ten times as fast."""
    bits = np.packbits(mask, bitorder="little")
    words = np.append(bits, np.zeros(8 - len(bits) % 8, np.uint8)).view("<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.intp)
    word, bit = np.divmod(np.stack([starts, ends]), 64)
    prefix_counts = totals[word] - np.bitwise_count(words[word] >> bit.astype(np.uint64))
    return np.asarray(prefix_counts[1] - prefix_counts[0])


def make_chunk(name: str, rows: Sequence[TextRow], width: int) -> Chunk:
    """Create a chunk that parses the numbers of `rows` on demand."""
    lines, keys, numbers = zip(*rows, strict=True)
    packed = PackedKeys.from_bytes(keys)
    return Chunk(list(packed), partial(parse_rows, name, width, lines, packed, numbers), lines)


def parse_rows(
    name: str,
    width: int,
    lines: Sequence[int],
    keys: Sequence[str],
    numbers: Sequence[bytes | memoryview],
    indices: Indexer = ALL,
) -> Matrix:
    """Parse `numbers` at `indices` to shape (row_count, width). Errors name `lines` and `keys`."""
    texts = select_items(numbers, indices)
    values = _parse_numbers(b" ".join(texts))
    if values is None or values.size != len(texts) * width:
        rows = zip(select_items(lines, indices), select_items(keys, indices), texts, strict=True)
        values = np.array([_parse_row(name, width, *row) for row in rows], np.float32)
    return values.reshape(-1, width)


def _parse_numbers(text: bytes) -> Matrix | None:
    """Parse `text` as one column, which is faster than a wide table. Return None on failure."""
    import polars as pl

    check_not_forked()
    text = text.replace(b",", b".") if b"," in text else text
    # Polars would decompress bytes that start like a compressed file.
    if not NUMBER.match(text):
        return None
    try:
        frame = pl.scan_csv(
            text, has_header=False, eol_char=" ", quote_char=None, schema={"value": pl.Float32}
        )
        column = frame.collect(engine="in-memory").to_series()
    except pl.exceptions.PolarsError:
        return None
    return None if column.has_nulls() else column.to_numpy(writable=True)


def _parse_row(name: str, width: int, line: int, key: str, text: bytes | memoryview) -> list[float]:
    from wordgraft._tables.cells import MISSING

    fields = bytes(text).split()
    for field in fields:
        if not NUMBER.fullmatch(field):
            value = decode_key(field)
            if re.fullmatch(MISSING, value):
                raise make_row_error(name, line, key, f"has a missing value, {quote(value)}")
            raise make_row_error(name, line, key, f"has {quote(value)} where a number should be")
    if len(fields) != width:
        raise make_width_error(name, line, key, len(fields), width)
    return [float(field.replace(b",", b".")) for field in fields]


def format_lines(labels: Sequence[bytes], rows: Matrix, separator: str) -> bytes:
    """Format each row as its label, then the shortest decimals that parse to the same float32."""
    parts: list[bytes | memoryview] = []
    step = max(1, _FORMAT_BATCH_VALUES // rows.shape[1])
    for first in range(0, len(rows), step):
        # orjson prints floats at half the cost of Polars, as [[1.5,2.0],[3.0,4.5]].
        text = orjson.dumps(rows[first : first + step], option=orjson.OPT_SERIALIZE_NUMPY)
        numbers = _replace_commas(text, separator)
        start = len("[[")
        for label in labels[first : first + step]:
            end = text.index(b"]", start)
            parts += (label, numbers[start:end], b"\n")
            start = end + len("],[")
    return b"".join(parts)


def _replace_commas(text: bytes, separator: str) -> memoryview:
    # Array arithmetic is several times as fast as `bytes.replace`.
    codes = np.frombuffer(text, np.uint8)
    result = (codes == ord(",")).view(np.uint8)
    result *= ord(",") - ord(separator)
    np.subtract(codes, result, out=result)
    return memoryview(result.data)


def is_numbered_header(fields: list[bytes]) -> bool:
    """Return whether `fields` number the columns, as pandas does in `word,0,1,2`."""
    names = [field for field in fields if not field.isdigit()]
    numbers = [field for field in fields if field.isdigit()]
    ranges = ([b"%d" % (first + index) for index in range(len(numbers))] for first in (0, 1))
    has_key_name = bool(names) and all(name.lower() in _KEY_COLUMN_NAMES for name in names)
    return numbers in ranges and len(names) < 3 and (has_key_name or len(numbers) >= 10)


def check_has_keys(name: str, keys: Sequence[bytes]) -> None:
    """Raise `InputError` if `keys` are really the first column of a matrix of decimals."""
    decimal_count = sum(b"." in key or b"," in key for key in keys)
    if 2 * decimal_count > len(keys) > 1 and all(map(NUMBER.fullmatch, keys)):
        raise InputError(f"{name} holds numbers but no keys. Start each line with its word.")


def check_line_length(name: str, line: int, length: int) -> None:
    """Raise `InputError` if `length` exceeds `MAX_LINE_BYTES`."""
    if length > MAX_LINE_BYTES:
        raise InputError(
            f"{name}, line {line:,} is longer than the limit of 1 MB. Is this a file of vectors?"
        )


def make_width_error(
    name: str, line: int, key: str, value_count: int, width: int, is_truncated: bool = False
) -> InputError:
    """Return the error for a row that has `value_count` numbers instead of `width`."""
    problem = f"has {format_count(value_count, 'number')}, but the file's rows have {width:,}"
    return make_row_error(name, line, key, problem, is_truncated)


def make_row_error(
    name: str, line: int, key: str, problem: str, is_truncated: bool = False
) -> InputError:
    """Return an error that names the file, the line and the key."""
    hint = "Is the download complete?" if is_truncated else "Correct or remove the line."
    return InputError(f"{name}, line {line:,}: {quote(key)} {problem}. {hint}")
