"""Read a user's table, whole or in blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._tables.header import find_header
from wordgraft._tables.rows import is_parquet, read_row_blocks
from wordgraft._tables.specs import Columns, ColumnSpec, get_selection, normalize_name
from wordgraft._tables.table import Table
from wordgraft.errors import InputError

MAX_MEGABYTES = 200
MAX_CELLS = 10_000_000


def read_table(
    path: AnyPath,
    specs: Sequence[ColumnSpec] = (),
    columns: Columns = None,
    *,
    option: str = "",
    min_width: int | None = None,
    prose: bool = False,
    limited: bool = True,
) -> Table:
    """Read a whole table, whose separator and header are decided from all of its rows.

    Args:
        path: A text file, compressed or not, a workbook or a Parquet file.
        specs: The columns whose names tell a header from data.
        columns: The user's choice of columns. See `parse_columns`.
        option: The keyword under which the user gave `path`.
        min_width: The fewest columns allowed; by default, the number of required specs. With 1,
            spaces do not separate cells.
        prose: Whether cells may be sentences. See `read_row_blocks`.
        limited: Whether to refuse more than MAX_MEGABYTES of text or MAX_CELLS.
    """
    min_width = min_width or sum(spec.required for spec in specs) or 1
    max_megabytes = MAX_MEGABYTES if limited else None
    blocks = read_row_blocks(path, min_width, max_megabytes, prose=prose, streams=False)
    table = _build_table(path, next(blocks, None), specs, columns, option, min_width)
    if limited and table.rows["cells"].list.len().sum() > MAX_CELLS:
        raise InputError(f"{path} is over the limit of {MAX_CELLS:,} cells. Give a part of it.")
    return table


def stream_table(
    path: AnyPath,
    specs: Sequence[ColumnSpec],
    columns: Columns,
    option: str,
    prose: bool = False,
    min_width: int | None = None,
) -> Iterator[Table]:
    """Yield a table of any size in blocks, with the layout of the first. See `read_table`."""
    min_width = min_width or len(specs)
    blocks = read_row_blocks(path, min_width, None, prose=prose, streams=True)
    yield (table := _build_table(path, next(blocks, None), specs, columns, option, min_width))
    yield from (replace(table, rows=rows) for rows in blocks if rows.height)


def _build_table(
    path: AnyPath,
    rows: pl.DataFrame | None,
    specs: Sequence[ColumnSpec],
    columns: Columns,
    option: str,
    min_width: int,
) -> Table:
    if rows is None or rows.is_empty():
        raise InputError(f"{path} has no rows. Is it the right file?")
    header: tuple[str, ...] | None
    if is_parquet(path):
        start, header, width = 1, tuple(rows["cells"][0]), len(rows["cells"][0])
    else:
        start, header, width = find_header(rows["cells"], specs, min_width)
    if width < min_width:
        raise InputError(
            f"{path} needs {min_width} columns, separated by tabs, commas, semicolons or spaces, "
            f"but has {width}. Is it the right file?"
        )
    selection = get_selection(columns, option, path)
    table = Table(str(path), header, width, rows[start:], rows[:start], selection, option)
    names = {item.rpartition("=")[2] for item in selection}
    names = {normalize_name(name) for name in names if name and not name.isdecimal()}
    if header is None and names.intersection(map(normalize_name, rows["cells"][start])):
        table = table.promote_header()
    if not len(table):
        raise InputError(f"{path} has a header but no rows. Is it the right file?")
    return table
