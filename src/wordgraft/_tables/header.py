"""Find a table's header, from its top rows and the cells of all rows below them."""

import re
from collections.abc import Sequence
from itertools import zip_longest

import polars as pl

from wordgraft._tables.cells import MISSING, NUMBER
from wordgraft._tables.specs import ColumnSpec

_MAX_TITLE_ROWS = 10
# What may stand in a column of numbers, and is no column name.
_NUMBER_LIKE = rf"{NUMBER}|{MISSING}|^(?:\W*|[-+]?[iI]nf|#\S+[!?])$|\d[.,．]\d"


def find_header(
    rows: pl.Series, specs: Sequence[ColumnSpec] = (), min_width: int = 2
) -> tuple[int, tuple[str, ...] | None, int]:
    """Return the index of the first data row in `rows`, the header if any, and the width.

    A row without numbers is the header if `specs` name `min_width` of its cells, or if it stands
    above a column of numbers.
    """
    width: int = max(rows.list.len().mode())
    top_rows = [[cell.strip() for cell in row] for row in rows.head(_MAX_TITLE_ROWS).to_list()]
    for index, (row, next_row) in enumerate(zip_longest(top_rows, top_rows[1:], fillvalue=[""])):
        below = rows[index + 1 :]
        if header := _merge_header_rows(row, next_row, below[1:], width, specs):
            return index + 2, tuple(header), max(width, len(header))
        # R's write.table has no header cell above its row names, which are numbers or labels.
        has_row_names = next_row[0].isdecimal() or next_row[0] == row[0]
        header = ["", *row] if has_row_names and 1 < len(row) == width - 1 else row
        named = [cell for cell in row if any(spec.match_header([cell]) for spec in specs)]
        is_named = len(named) >= min(min_width, width) and len(row) >= min(2, width)
        if _is_range_header(row, below) or (
            not _has_numbers(row) and (is_named or _is_above_numbers(header, below, width))
        ):
            return index + 1, tuple(header), max(width, len(header))
        # Rows above a header are dropped, so the search ends at the first that could be data.
        if len(row) == width and (all(row) or _has_numbers(row)):
            break
    is_title = (rows.list.len() == 1) | rows.list.first().str.starts_with("#")
    return (~is_title | (rows.list.len() == width)).arg_true()[0], None, width


def _merge_header_rows(
    groups: list[str], names: list[str], below: pl.Series, width: int, specs: Sequence[ColumnSpec]
) -> list[str] | None:
    """Return the header if `groups` stand above `names`: "AROU M" if `names` alone are unclear."""
    if sum(map(bool, groups)) < 2 or _has_numbers(names) or below.is_empty():
        return None
    pairs = list(zip_longest(groups, names, fillvalue=""))
    filled = list(filter(None, names))
    # Under a title, an empty cell beside known names is the row index that pandas writes.
    is_named = any(spec.match_header(names) for spec in specs[:1])
    has_gap = not is_named and len(groups) <= width and any(a and not b for a, b in pairs)
    is_unclear = has_gap or len(set(filled)) < len(filled)
    if is_unclear and _is_above_numbers([name for _, name in pairs], below, width):
        merged = []
        group = ""
        for cell, name in pairs:
            group = cell or (group if name else "")
            merged.append(f"{group} {name}".strip())
        return merged
    # A row that names every required column is no data, unless its cells recur below it.
    matches = [spec.match_header(names) for spec in specs if spec.required]
    if len(matches) < 2 or not all(matches) or _has_numbers(groups):
        return None
    recurs = (name in below.list.get(i, null_on_oob=True) for i, name in enumerate(names) if name)
    return None if any(recurs) else names


def _is_range_header(row: list[str], below: pl.Series) -> bool:
    """Return whether `row` is the 0, 1, 2 that pandas writes above unnamed columns of text."""
    labels = list(filter(None, row))
    is_range = len(labels) > 1 and labels == [str(number) for number in range(len(labels))]
    return is_range and not below.explode(empty_as_null=False).str.contains(NUMBER).all()


def _is_above_numbers(row: list[str], below: pl.Series, width: int) -> bool:
    """Return whether a cell of `row` is a name, and numbers fill its column from the next row."""
    if len(row) < max(width, 2) or below.is_empty():
        return False
    for index, (name, first) in enumerate(zip_longest(row, below[0][: len(row)], fillvalue="")):
        if re.search(_NUMBER_LIKE, first.strip()) and not re.search(_NUMBER_LIKE, name):
            cells = below.list.get(index, null_on_oob=True).drop_nulls().str.strip_chars()
            is_number = cells.str.contains(NUMBER)
            is_number = is_number.filter(is_number | ~cells.str.contains(_NUMBER_LIKE))
            if is_number.head(1).any() and is_number.sum() >= 0.9 * len(is_number):
                return True
    return False


def _has_numbers(row: list[str]) -> bool:
    return any(re.match(NUMBER, cell) for cell in row)
