"""Split a text file, a workbook or a Parquet file into rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

import polars as pl
from polars import selectors

from wordgraft._io.inputs import (
    AnyPath,
    open_input,
    split_archive_path,
    split_suffixes,
    translate_read_errors,
)
from wordgraft._runtime.forking import check_not_forked
from wordgraft._runtime.progress import notify
from wordgraft.errors import InputError, format_count

BLOCK_CHARACTERS = 1 << 23
MAX_LINE_CHARACTERS = 1 << 20
MAX_LINES_IN_ROW = 1000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NUL = "\0"  # No line holds one, so as a separator it gives a single column.

_PARQUET_BLOCK_ROWS = 1 << 18
_Texts = TypeVar("_Texts", pl.Series, pl.Expr)
_EMPTY = r'^(?:[\s,;|]|"")*$'
_COMMENT = r"^#+(?: |$)|^sep=.$|^```\w*$"  # Also Excel's separator hint, and a Markdown fence.
_JSON = re.compile(r"""\s*[\[{]\s*["'\[{][^\t\n]*(?:\n|$)""")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


def read_row_blocks(
    path: AnyPath, min_width: int, max_megabytes: int | None, *, prose: bool, streams: bool
) -> Iterator[pl.DataFrame]:
    """Yield frames of each row's `line`, `cells` and `is_tabbed`: only one, unless it `streams`.

    With `prose`, a line that starts with "# " is a row if it has enough cells, and one stray
    quote shows that a tab-separated file is unquoted, so that all its quotes are kept.
    """
    check_not_forked()
    file, sheet_name = split_archive_path(path)
    if file.suffix.lower() in WORKBOOK_SUFFIXES:
        yield _read_sheet(file, sheet_name)
        return
    if is_parquet(path):
        yield from _read_parquet(path, streams)
        return
    separator = None
    blocks = (_split_lines(path, *block) for block in _read_text_blocks(path, None))
    for lines in blocks if streams else [read_lines(path, max_megabytes)]:
        text = lines["text"]
        is_comment, is_empty = text.str.contains(_COMMENT), text.str.contains(_EMPTY)
        if separator is None:
            if (content := lines.filter(~is_comment & ~is_empty)).is_empty():
                continue
            separator = find_separator(content["text"], min_width)
        if prose and separator != " ":
            is_short = split_cells(text.set(~is_comment, ""), separator).list.len() < min_width
            # A comment at the top may well have commas, but hardly tabs.
            is_comment &= is_short | (lines["line"] < content["line"][0]) & (separator != "\t")
        if len(comments := lines["line"].filter(is_comment)):
            count = format_count(len(comments), "comment")
            notify(f"{path}: skipped {count}, from line {comments[0]:,}")
        lines = lines.with_columns(is_row=~is_comment & ~is_empty)
        yield _split_rows(str(path), lines, separator, prose=prose)


def is_parquet(path: AnyPath) -> bool:
    """Return whether `path` is a Parquet file, whose first row is then its column names."""
    return split_suffixes(path)[0] == ".parquet"


def read_lines(path: AnyPath, max_megabytes: int | None) -> pl.DataFrame:
    """Return each `line` number and its `text`."""
    # Reading is far faster than splitting, so a file is first read up to its limit.
    blocks = list(_read_text_blocks(path, max_megabytes)) or [(1, "")]
    return pl.concat(_split_lines(path, *block) for block in blocks)


def find_separator(lines: pl.Series, min_width: int) -> str:
    """Return the separator that gives most `lines` the same number of cells, at least `min_width`.

    csv.Sniffer cannot do this: it takes the quotes in `Clarence "Gatemouth" Brown` for a
    space-separated dialect, and gives up on rows of differing length.
    """
    min_count = max(min_width - 1, 1)
    if 2 * lines.str.contains("\t.*" * min_count).sum() >= len(lines):
        return "\t"
    unquoted = lines.str.join("\n").str.replace_all('"[^"]*"', "")
    lines = unquoted.str.split("\n")[0]
    regularity = {}
    for separator in filter(unquoted[0].__contains__, "\t;,|"):
        counts = lines.str.count_matches(separator, literal=True)
        if 2 * len(counts := counts.filter(counts >= min_count)) >= len(lines):
            regularity[separator] = max(counts.unique_counts())
    return max(regularity, key=regularity.__getitem__, default=" " if min_width > 1 else NUL)


def split_cells(texts: _Texts, separator: str) -> _Texts:
    """Split each of `texts`, without the empty cells that spreadsheets add at the end."""
    return texts.str.strip_chars_end(f"{separator} \t").str.split(separator)


def _split_rows(name: str, lines: pl.DataFrame, separator: str, *, prose: bool) -> pl.DataFrame:
    """Split lines with Polars, and those with a quoted cell with the slower csv module."""
    if separator == " ":
        lines = lines.with_columns(pl.col("text").str.replace_all(r"[ \t]+", " ").str.strip_chars())
    quoted = {}
    quoted_lines: list[int] = []
    for line, line_count, cells in _parse_quoted_rows(lines, separator):
        if cells:
            quoted[line] = NUL.join(cells)
            quoted_lines.extend(range(line, line + line_count))
        elif separator in ",;":
            raise InputError(
                f"{name}, line {line:,}: a quote is out of place or never closed. Put quotes "
                "around the whole cell, and double those within it."
            )
        elif prose and separator == "\t":
            quoted, quoted_lines = {}, []
            break
    plain = lines.filter(lines["is_row"] & ~lines["line"].is_in(quoted_lines))
    rows = plain.lazy().select("line", cells=split_cells(pl.col("text"), separator)).collect()
    if quoted:
        # Polars splits strings many times faster than it converts Python's lists.
        columns = [list(quoted), split_cells(pl.Series(quoted.values()), NUL)]
        rows = pl.concat([rows, pl.DataFrame(columns, rows.schema, orient="col")]).sort("line")
    return rows.with_columns(is_tabbed=separator == "\t")


def _parse_quoted_rows(lines: pl.DataFrame, separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the line, the line count and the cells of each row in which a quote opens a cell.

    A row has no cells if its quotes do not enclose cells, as in `"Weird Al" Yankovic`.
    """
    starts = (lines["text"].str.contains(f'(?:^|[{separator}]) *"') & lines["is_row"]).arg_true()
    if starts.is_empty():
        return
    texts = lines["text"].to_list()
    dialect = csv.reader([], delimiter=separator, skipinitialspace=True, strict=True).dialect
    first_line = lines["line"][0]
    tab_count = separator == "\t" and lines["text"].str.count_matches("\t").mode().max()
    end = 0
    for index in starts:
        if index < end:
            continue
        indices = range(index, min(index + MAX_LINES_IN_ROW, len(texts)))
        reader = csv.reader((texts[n] + "\n" for n in indices), dialect)
        try:
            cells = next(reader)
        except csv.Error:
            cells = []
        # Two stray quotes in unquoted text can look like one cell that holds tabs or lines.
        is_complete = separator == "\t" and texts[index].count("\t") == tab_count
        if (is_complete and "\t" in "".join(cells)) or (separator == NUL and reader.line_num > 1):
            cells = []
        end = index + reader.line_num if cells else end
        yield first_line + index, reader.line_num, cells


def _read_text_blocks(path: AnyPath, max_megabytes: int | None) -> Iterator[tuple[int, str]]:
    """Yield the first line number and the text of blocks that end outside a quoted cell."""
    check_not_forked()
    size, start = 0, 1
    with open_input(path) as stream:
        reader = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        next_lines = iter(lambda: reader.readline(MAX_LINE_CHARACTERS + 1), "")
        while text := reader.read(BLOCK_CHARACTERS) + next(next_lines, ""):
            text += _read_rest_of_cell(next_lines) if text.count('"') % 2 else ""
            if max_megabytes and (size := size + len(text)) > max_megabytes * 1e6:
                raise InputError(
                    f"{path} is over the limit of {max_megabytes} MB of text. Give a part of it."
                )
            yield start, text.removesuffix("\n")
            start += text.count("\n")


def _read_rest_of_cell(next_lines: Iterator[str]) -> str:
    text = ""
    for line in islice(next_lines, MAX_LINES_IN_ROW):
        text += line
        if line.count('"') % 2 or len(text) > MAX_LINE_CHARACTERS:
            break
    return text


def _split_lines(path: AnyPath, start: int, text: str) -> pl.DataFrame:
    if start == 1 and _JSON.match(text):
        raise InputError(f"{path} is JSON or a Python list. Save it with a word or a row a line.")
    try:
        offset = text.find(NUL)
        lines = pl.DataFrame({"text": pl.Series([text]).str.split("\n")[0]})
    except UnicodeEncodeError as error:
        offset = error.start
    if offset >= 0:
        line = start + text.count("\n", 0, offset)
        raise InputError(f"{path}, line {line:,}: this is not UTF-8 text. Save it as CSV UTF-8.")
    lines = lines.with_row_index("line", start)
    if len(too_long := lines["line"].filter(lines["text"].str.len_bytes() > MAX_LINE_CHARACTERS)):
        raise InputError(f"{path}, line {too_long[0]:,} is over the limit of 1 MB a line.")
    return lines


def _read_sheet(file: Path, sheet_name: str) -> pl.DataFrame:
    """Read the sheet `sheet_name` of a workbook, or its only sheet that has cells."""
    import fastexcel

    try:
        with translate_read_errors(file):
            sheets = pl.read_excel(
                file.read_bytes(),
                sheet_id=0,
                has_header=False,
                infer_schema_length=0,
                drop_empty_rows=False,
                drop_empty_cols=False,
                raise_if_empty=False,
            )
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file} is not a readable workbook ({cause}). Save it again.") from error
    names = [name for name, sheet in sheets.items() if not sheet.is_empty()]
    if not names:
        raise InputError(f"{file} has no rows. Is it the right file?")
    if sheet_name not in names and (sheet_name or len(names) > 1):
        raise InputError(
            f"{file} has the sheets {', '.join(names)}. "
            f"Pick one by adding it to the path: {file}/{names[0]}"
        )
    return _convert_frame(sheets[sheet_name or names[0]], 1)


def _read_parquet(path: AnyPath, streams: bool) -> Iterator[pl.DataFrame]:
    """Yield the column names and the rows of a Parquet file. A list's items are joined by "|"."""
    with open_input(path) as stream:
        content = stream.read()
    try:
        frame = pl.read_parquet(content)
        # pandas stores the row numbers of a filtered frame as a column.
        frame = frame.drop(selectors.matches(r"^__index_level_\d+__$") & selectors.integer())
        lists = (selectors.list() | selectors.array()).cast(pl.List(pl.String))
        frame = frame.with_columns(lists.list.join("|")).cast(pl.String)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not a Parquet table of text, numbers and lists ({cause}). Save it again."
        ) from error
    frame = pl.concat([pl.DataFrame({name: [name] for name in frame.columns}), frame])
    step = _PARQUET_BLOCK_ROWS if streams else len(frame) + 1
    for start in range(0, len(frame), step):
        yield _convert_frame(frame.slice(start, step), start + 1)


def _convert_frame(frame: pl.DataFrame, first_line: int) -> pl.DataFrame:
    """Return the non-empty rows of `frame` in the layout of `read_row_blocks`."""
    text = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=NUL)
    cells = split_cells(frame.select(text).to_series(), NUL)
    rows = pl.DataFrame({"cells": cells, "is_tabbed": True}).with_row_index("line", first_line)
    return rows.filter(cells.list.join("").str.strip_chars() != "")
