"""Delimited text: CSV from R, pandas or a spreadsheet, and the TensorBoard projector's TSV files.

A CSV has a column of keys, and either one column per dimension or one column of lists. Its
separator and header are inferred as for any table, but its keys (`#`, ` a `) are kept exactly.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from statistics import mode
from typing import TextIO

from wordgraft._io.inputs import make_corrupt_error, open_input
from wordgraft._tables.output import escape_formula, unescape_formula
from wordgraft.errors import InputError, format_count, quote, warn
from wordgraft.formats import decimals
from wordgraft.formats.blocks import (
    MAX_LINE_BYTES,
    Block,
    UnsupportedKeyError,
    check_shape,
    check_utf8,
    decode_key,
    encode_keys,
    get_rows_per_block,
)
from wordgraft.formats.decimals import NUMBER, TextRow
from wordgraft.formats.frames import KEY_COLUMN_NAMES
from wordgraft.formats.keys import make_key_column
from wordgraft.formats.output import write_in_background
from wordgraft.formats.registry import describe_formats
from wordgraft.formats.stream import reject_content
from wordgraft.formats.types import (
    PROVENANCE_KEY,
    Chunk,
    InputPath,
    Origin,
    OutputSpec,
    Reader,
    VectorFormat,
    parse_provenance,
    serialize_provenance,
)

Rows = list[list[str]]

_SAMPLE_ROWS = 30
_MAX_PREAMBLE_ROWS = 6
# The brackets and separators of a list of numbers, as Python, NumPy, R or a database prints it.
_LIST_SYNTAX = re.compile(r"np\.float\d+|\b(?:array|c)\(|[\[\](){},;]")
_UNSUPPORTED_TEXTS = {
    rb"\s*\Z": "is empty. Is the download complete?",
    rb"(?i)\s*<(!doctype|html|head|\?xml|!--)": (
        "is a web page, probably an error or a login page saved in place of the download. "
        "Download the file itself again."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Run: git lfs pull",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text. Save it as UTF-8.",
}

_TENSOR_FILE = "tensors.tsv"
_KEY_FILE = "metadata.tsv"
_CONFIG_FILE = "projector_config.pbtxt"
_PROVENANCE_PREFIX = f"# {PROVENANCE_KEY}: "
_PROJECTOR_CONFIG = f"""embeddings {{
  tensor_name: "vectors"
  tensor_path: "{_TENSOR_FILE}"
  metadata_path: "{_KEY_FILE}"
}}
"""


@dataclass(frozen=True)
class _Layout:
    separator: str
    preamble: Rows
    """The rows above the data: any titles, then any header."""
    column_count: int
    key_column: int
    value_columns: slice
    list_length: int | None = None
    """The number of values in a cell, if the values are one column of lists."""

    @property
    def width(self) -> int:
        return self.list_length or int(self.value_columns.stop - self.value_columns.start)


def _open_csv(source: InputPath) -> Reader:
    from wordgraft._tables.rows import find_separator

    name = source.name
    head = source.head.removeprefix(codecs.BOM_UTF8)
    reject_content(name, head, _UNSUPPORTED_TEXTS)
    decimals.check_line_length(name, 1, len(re.split(rb"[\r\n]", head, maxsplit=1)[0]))
    lines = io.StringIO(decode_key(head), newline="").readlines()
    non_blank = [line for line in lines if line.strip(" \t\r\n,;") and len(line) <= MAX_LINE_BYTES]
    separator = find_separator(make_key_column(non_blank[:_SAMPLE_ROWS]).str.strip_chars("\r\n"), 2)
    sample: Rows = []
    with suppress(csv.Error):  # Reading the rows reports it, with its line.
        for _, cells in islice(_iter_records(lines, separator), _SAMPLE_ROWS):
            sample.append(cells)
    layout = _infer_list_layout(name, sample, separator) or _infer_layout(name, sample, separator)
    if layout is None:
        raise InputError(
            f"{name} is not a file of vectors: it starts with {quote(decode_key(head[:30]))}. "
            f"Give a fastText model, {describe_formats()}."
        )
    check_shape(name, None, layout.width)
    key_cells = [row[layout.key_column :][:1] for row in sample[len(layout.preamble) :]]
    if len(key_cells) > 1 and not any(map(any, key_cells)):
        raise InputError(
            f"{name}: column {layout.key_column + 1} should hold the keys, but is empty."
        )
    extras = ["its title"] if len(layout.preamble) > 1 else []
    if layout.column_count > 1 + layout.value_columns.stop - layout.value_columns.start:
        extras.append("its other columns")
    chunks = partial(_iter_csv_chunks, name, source.path, layout)
    return Reader("csv", layout.width, chunks, origin=Origin(extras=tuple(extras)), is_text=True)


def _iter_records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row with its line number, without its trailing empty cells."""
    rows = csv.reader(lines, delimiter=separator, strict=True)
    for cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield rows.line_num, cells


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell.strip().encode(errors="replace")) is not None


def _split_list(cell: str) -> list[str]:
    return _LIST_SYNTAX.sub(" ", cell).split()


def _is_list(cell: str) -> bool:
    values = _split_list(cell)
    if cell.lstrip().startswith(("[", "{")):
        return len(values) > 1 and _is_number(values[0])
    return len(values) > 2 and all(map(_is_number, values))


def _is_text_column(cells: Sequence[str]) -> bool:
    from wordgraft._tables.cells import MISSING

    texts = [cell.strip() for cell in cells if not _is_number(cell)]
    return 2 * len(texts) > len(cells) and not all(re.fullmatch(MISSING, text) for text in texts)


def _infer_list_layout(name: str, sample: Rows, separator: str) -> _Layout | None:
    """Return the layout of `sample` if most rows have their values in one cell."""
    list_rows = [row for row in sample if any(map(_is_list, row))]
    if not list_rows:
        return None
    first = list_rows[0]
    start = next(index for index, row in enumerate(sample) if len(row) >= len(first))
    if sample[start] is not first:
        start += 1  # That row is the header.
    if 2 * len(list_rows) <= len(sample) - start:
        return None
    list_columns = [index for index, cell in enumerate(first) if _is_list(cell)]
    other_columns = [index for index in range(len(first)) if index not in list_columns]
    header = [cell.strip().lower() for cell in sample[start - 1][: len(first)]] if start else []
    named_columns = [header.index(alias) for alias in KEY_COLUMN_NAMES if alias in header]
    text_columns = [index for index in other_columns if not _is_number(first[index])]
    key_columns = named_columns[:1] or text_columns or other_columns
    if not key_columns or start > _MAX_PREAMBLE_ROWS:
        return None
    if len(key_columns) > 1 or len(list_columns) > 1:
        raise _make_ambiguous_keys_error(name, key_columns + list_columns[1:], first)
    length = len(_split_list(first[list_columns[0]]))
    value_columns = slice(list_columns[0], list_columns[0] + 1)
    return _Layout(separator, sample[:start], len(first), key_columns[0], value_columns, length)


def _infer_layout(name: str, sample: Rows, separator: str) -> _Layout | None:
    """Return the layout of `sample` if most rows have one value per column."""
    start = _find_first_data_row(sample, separator) if sample else 0
    body = sample[start:]
    numeric_row_count = sum(len(row) > 1 and any(map(_is_number, row)) for row in body)
    if start > _MAX_PREAMBLE_ROWS or 2 * numeric_row_count <= len(body):
        return None
    column_count = mode(map(len, body))
    columns = list(zip(*(row for row in body if len(row) == column_count), strict=True))
    text_columns = [index for index, column in enumerate(columns) if _is_text_column(column)]
    key_column = text_columns[0] if text_columns else 0
    if text_columns == [column_count - 1] and column_count > 1:
        has_row_numbers = start > 0 and not sample[start - 1][0]
        return _Layout(
            separator,
            sample[:start],
            column_count,
            key_column,
            slice(int(has_row_numbers), key_column),
        )
    # Row numbers, as R and pandas write them, may come before the keys.
    if (
        len(text_columns) > 1
        or key_column > 1
        or (key_column == 1 and not all(map(str.isdigit, columns[0])))
    ):
        if separator == " ":
            return None
        raise _make_ambiguous_keys_error(name, text_columns, body[0])
    decimals.check_has_keys(name, [cell.encode(errors="replace") for cell in columns[key_column]])
    return _Layout(
        separator, sample[:start], column_count, key_column, slice(key_column + 1, column_count)
    )


def _find_first_data_row(sample: Rows, separator: str) -> int:
    from wordgraft._tables.header import find_header
    from wordgraft._tables.rows import NUL, split_cells

    rows = split_cells(make_key_column([NUL.join(cells) for cells in sample]), NUL)
    start, header, column_count = find_header(rows)
    if header is None and _is_vector_header(sample[start], column_count):
        return start + 1
    # In a space-separated file, a lone word is more likely a row without numbers than a title.
    return 0 if header is None and separator == " " else start


def _is_vector_header(cells: list[str], column_count: int) -> bool:
    """Return whether `cells` are one of the headers that only tables of vectors have."""
    width = column_count - 1
    is_word2vec_header = len(cells) == 2 <= width and cells[0].isdigit() and cells[1] == str(width)
    # R's header has no cell above the row names.
    is_r_header = len(cells) == width > 1 and all(_is_text_column([cell]) for cell in cells)
    fields = [encode_keys([cell.strip()]) for cell in cells]
    return is_word2vec_header or is_r_header or decimals.is_numbered_header(fields)


def _make_ambiguous_keys_error(name: str, columns: list[int], row: list[str]) -> InputError:
    numbers = " and ".join(str(index + 1) for index in columns[:3])
    cells = ", ".join(quote(row[index]) for index in columns[:3] if index < len(row))
    return InputError(
        f"{name}: cannot tell which column holds the keys (text in column {numbers}: {cells}). "
        "Keep one column of keys, first, and plain numbers such as -0.25."
    )


def _iter_csv_chunks(name: str, path: Path, layout: _Layout) -> Iterator[Chunk]:
    # Only under the header that we write is a leading apostrophe known to be an escape.
    is_escaped = layout.preamble == [_make_header(layout.width)]
    with open_input(path, name) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
        for chunk in _batch_rows(name, _iter_csv_rows(name, text, layout), layout.width):
            yield chunk._replace(keys=[*map(unescape_formula, chunk.keys)]) if is_escaped else chunk


def _batch_rows(name: str, rows: Iterator[TextRow], width: int) -> Iterator[Chunk]:
    while batch := list(islice(rows, get_rows_per_block(2 * width))):
        yield decimals.make_chunk(name, batch, width)


def _iter_csv_rows(name: str, text: TextIO, layout: _Layout) -> Iterator[TextRow]:
    line = 0
    records = _iter_records(_iter_lines(name, text), layout.separator)
    try:
        for line, cells in islice(records, len(layout.preamble), None):
            key = cells[layout.key_column if layout.key_column < len(cells) else 0]
            values = cells[layout.value_columns]
            value_count = max(layout.width + len(cells) - layout.column_count, 0)
            if layout.list_length:
                values = _split_list(" ".join(values))
                value_count = len(values)
            if value_count != layout.width:
                raise decimals.make_width_error(name, line, key, value_count, layout.width)
            yield line, encode_keys([key]), _join_values(values)
    except csv.Error as error:
        raise InputError(
            f"{name}, after line {line:,}: a quote is out of place or never closed ({error}). "
            "Double the quotes within a key and put quotes around it."
        ) from error


def _join_values(cells: list[str]) -> bytes:
    values = " ".join(cells)
    if values.count(" ") >= len(cells):
        # A no-break space keeps a cell with an inner space one field, which then fails to parse.
        values = " ".join(cell.strip().replace(" ", "\xa0") for cell in cells)
    return values.encode(errors="surrogateescape")


def _iter_lines(name: str, text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 3), ""), 1):
        decimals.check_line_length(name, number, len(line))
        yield line


def _write_csv(path: Path, blocks: Iterable[Block], spec: OutputSpec) -> None:
    formulas: list[str] = []

    def encode_block(block: Block) -> bytes:
        check_utf8(block.keys)
        if (key := next((key for key in block.keys if "\0" in key), None)) is not None:
            raise UnsupportedKeyError(key, "it holds a NUL")
        formulas.extend(key for key in block.keys if escape_formula(key) != key)
        labels = [b'"%s",' % escape_formula(key).replace('"', '""').encode() for key in block.keys]
        return decimals.format_lines(labels, block.rows, ",")

    with path.open("wb") as file:
        file.write(",".join(_make_header(spec.width)).encode() + b"\n")
        write_in_background(file, map(encode_block, blocks))
    if formulas:
        warn(
            f"{path.name}: put an apostrophe before {format_count(len(formulas), 'key')} that a "
            f"spreadsheet would run as a formula, such as {quote(formulas[0])}. wordgraft takes "
            "it off again, but R and pandas do not. A .npy or .parquet file keeps keys as they are."
        )


def _make_header(width: int) -> list[str]:
    return ["word", *(f"v{number}" for number in range(1, width + 1))]


def _open_projector(source: InputPath) -> Reader:
    name, directory = source.name, source.path
    with open_input(directory / _TENSOR_FILE) as tensor_file:
        width = len(tensor_file.readline(MAX_LINE_BYTES).split())
    check_shape(name, None, width)
    config_file = directory / _CONFIG_FILE
    config = decode_key(config_file.read_bytes()) if config_file.is_file() else ""
    origin = Origin(provenance=parse_provenance(config.partition(_PROVENANCE_PREFIX)[2]))

    def iter_chunks() -> Iterator[Chunk]:
        return _batch_rows(name, _iter_projector_rows(name, directory, width), width)

    return Reader("tensorboard", width, iter_chunks, origin=origin, is_text=True)


def _iter_projector_rows(name: str, directory: Path, width: int) -> Iterator[TextRow]:
    with open_input(directory / _TENSOR_FILE) as rows, open_input(directory / _KEY_FILE) as labels:
        for line, (label, row) in enumerate(zip_longest(labels, rows), 1):
            if label is None or row is None:
                cause = f"{_KEY_FILE} needs one key for each line of {_TENSOR_FILE}"
                raise make_corrupt_error(name, cause)
            key = label.rstrip(b"\r\n")
            numbers = row.strip().replace(b"\t", b" ")
            if (value_count := numbers.count(b" ") + 1) != width:
                raise decimals.make_width_error(name, line, decode_key(key), value_count, width)
            yield line, key, numbers


def _write_projector(directory: Path, blocks: Iterable[Block], spec: OutputSpec) -> None:
    directory.mkdir()
    provenance = spec.origin.provenance
    comment = f"{_PROVENANCE_PREFIX}{serialize_provenance(provenance)}\n" if provenance else ""
    (directory / _CONFIG_FILE).write_text(_PROJECTOR_CONFIG + comment)
    with (
        (directory / _TENSOR_FILE).open("wb") as tensor_file,
        (directory / _KEY_FILE).open("wb") as key_file,
    ):
        for keys, rows in blocks:
            check_utf8(keys)
            for key in keys:
                if not key.strip() or not {"\t", "\n", "\r"}.isdisjoint(key):
                    raise UnsupportedKeyError(key, "it is blank, or holds a tab or a line break")
            key_file.write(encode_keys(keys, "\n") + b"\n")
            tensor_file.write(decimals.format_lines([b""] * len(keys), rows, "\t"))


# CSV is the last format to be tried, so its reader also reports files of no format.
CSV = VectorFormat(
    matches=lambda source: True, open=_open_csv, write=_write_csv, has_signature=False
)
TENSORBOARD = VectorFormat(
    matches=lambda source: (source.path / _TENSOR_FILE).is_file(),
    open=_open_projector,
    write=_write_projector,
    files=(_TENSOR_FILE, _KEY_FILE, _CONFIG_FILE),
    has_provenance=True,
)
