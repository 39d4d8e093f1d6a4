"""A user's table. Cells stay strings until a spec asks for numbers, so `007` and `null` survive."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from wordgraft._runtime.progress import notify
from wordgraft._tables import cells as parsing
from wordgraft._tables.resolver import resolve_columns
from wordgraft._tables.specs import ColumnIndices, ColumnSpec, normalize_name
from wordgraft.errors import InputError, format_count, format_option, quote, warn

_MAX_LISTED_ITEMS = 12


@dataclass(frozen=True, eq=False)
class Table:
    """The data `rows` of a file, each with its `line` number and its `cells`, a list of strings.

    `top_rows` are the title and header rows above them. `selection` is what `columns` says of
    this table, and `option` is the keyword under which the user gave it.
    """

    name: str
    header: tuple[str, ...] | None
    width: int
    rows: pl.DataFrame
    top_rows: pl.DataFrame
    selection: tuple[str, ...] = ()
    option: str = ""
    _columns: dict[int, pl.Series] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return self.rows.height

    @cached_property
    def dtypes(self) -> list[str | None]:
        """Each column's type: "number", "text", or None if every cell is missing."""
        return [parsing.infer_dtype(self.get_column(index)) for index in range(self.width)]

    def filter(self, mask: pl.Series) -> "Table":
        """Return the table with only the rows in `mask`."""
        return replace(self, rows=self.rows.filter(mask))

    def promote_header(self, *names: str) -> "Table":
        """Make the first row the header: with `names`, only if it alone has one in its column."""
        header = tuple(self.rows["cells"][0].str.strip_chars())
        is_named = (
            normalize_name(cell) in map(normalize_name, names)
            and (self.get_column(index) == cell).sum() == 1
            for index, cell in enumerate(header)
        )
        if self.header or (names and (len(self) == 1 or not any(is_named))):
            return self
        top_rows = pl.concat([self.top_rows, self.rows[:1]])
        width = max(self.width, len(header))
        return replace(self, header=header, width=width, rows=self.rows[1:], top_rows=top_rows)

    def demote_header(self) -> "Table":
        """Make the header the first row of data."""
        if self.header is None:
            return self
        rows = pl.concat([self.top_rows[-1:], self.rows])
        return replace(self, header=None, rows=rows, top_rows=self.top_rows[:-1])

    def get_column(self, index: int) -> pl.Series:
        """Return a column's cells without surrounding spaces. An absent cell is ""."""
        if index not in self._columns:
            cells = self.rows["cells"].list.get(index, null_on_oob=True)
            self._columns[index] = cells.str.strip_chars(" \t").fill_null("")
        return self._columns[index].clone()

    def get_column_name(self, index: int) -> str:
        """Return a column's header name, or "column N" if it has none."""
        return "".join((self.header or ())[index : index + 1]) or f"column {index + 1}"

    def find_columns(self, spec: ColumnSpec) -> list[int]:
        """Return the indices of the columns that the header names as `spec`."""
        return spec.match_header(self.header or ())

    def find_numeric_columns(self) -> list[int]:
        """Return the columns that are mostly numbers, so that a stray cell cannot hide one."""
        return [index for index, dtype in enumerate(self.dtypes) if dtype == "number"]

    def find_unused(self, indices: ColumnIndices) -> list[int]:
        """Return the columns that are not in `indices`."""
        return sorted(set(range(self.width)).difference(*indices.values()))

    def format_columns(self, indices: Iterable[int]) -> str:
        """Return the names of the columns at `indices`, for a message."""
        return _format_list([self.get_column_name(index) for index in indices])

    def is_row_index(self, index: int) -> bool:
        """Return whether a column only numbers the rows, as R and pandas do."""
        numbers = self.get_column(index).cast(pl.Int64, strict=False)
        return not numbers.has_nulls() and bool((numbers.diff().drop_nulls() == 1).all())

    def reject_rows(self, mask: pl.Series, problem: str) -> None:
        """Raise `FILE, line N: "CELLS" PROBLEM` for the first row in `mask`, if there is one."""
        if mask.any():
            line, cells = self.rows.filter(mask).select("line", "cells").row(0)
            others = self.rows["line"].filter(mask)[1:]
            suffix = f" Likewise: {_format_lines(others)}." if len(others) else ""
            raise InputError(f"{self.name}, line {line:,}: {_format_row(cells)} {problem}{suffix}")

    def check_width(self) -> None:
        """Refuse a row with cells beyond the last column, since its cells may have shifted."""
        # Unlike an unquoted comma, a tab is never part of a cell, so extra cells shift nothing.
        if not (self.selection and self.rows["is_tabbed"].all()):
            self.reject_rows(
                self.rows["cells"].list.len() > self.width,
                f"has more than the table's {self.width} columns. Put quotes around a cell that "
                f"holds the separator, or pick the columns with {format_option('columns')}.",
            )

    def make_ambiguity_error(self, specs: Sequence[ColumnSpec]) -> InputError:
        """Return the error that lists the table's columns and says how to pick `specs`."""
        cells = self.header or self.rows["cells"][0]
        columns = _format_list([f"{number} {quote(cell)}" for number, cell in enumerate(cells, 1)])
        roles = [spec.name for spec in specs if spec.required] or [spec.name for spec in specs]
        example = ",".join(roles).upper() + ",..." * any(spec.repeated for spec in specs)
        example = f"{self.option.replace('_', '-')}:{example}" if self.option else example
        return InputError(
            f"{self.name}: cannot tell which columns to use for {', '.join(roles)}. It has "
            f"{columns}. Pick them by name or number with {format_option('columns', example)}."
        )

    def resolve(
        self, specs: Sequence[ColumnSpec], inferred: Mapping[str, int] | None = None
    ) -> ColumnIndices:
        """Return and print the columns of `specs`. See `resolve_columns`."""
        indices = resolve_columns(self, specs, inferred)
        self.report(indices)
        return indices

    def report(self, indices: ColumnIndices) -> None:
        """Print which columns are used and unused, and which rows above the data are dropped."""
        roles = indices.items() if self.header or self.width > 1 else ()
        parts = [f"{name} = {self.format_columns(columns)}" for name, columns in roles if columns]
        if unused := self.find_unused(indices):
            parts.append(f"unused: {self.format_columns(unused)}")
        for line, cells in self.top_rows.select("line", "cells").iter_rows():
            if self.header and self.width > 1 and line == self.top_rows["line"][-1]:
                parts.append(f"header on line {line:,}")
            else:
                parts.append(f"dropped line {line:,} as a header: {_format_row(cells)}")
        if parts and not self.header and len(self):
            line, cells = self.rows.select("line", "cells").row(0)
            parts.append(f"no header, so the data starts on line {line:,}: {_format_row(cells)}")
        if parts:
            notify(f"{self.name}: {'; '.join(parts)}")

    def parse(self, specs: Sequence[ColumnSpec], indices: ColumnIndices) -> pl.DataFrame:
        """Return `line` and a typed column for each spec: a list column, if it is repeated."""
        self.check_width()
        frame = self.rows.select("line")
        numeric = []
        for spec in specs:
            columns = [self._parse_column(spec, index) for index in indices[spec.name]]
            numeric += columns if spec.dtype == "number" else []
            literals = list(map(pl.lit, columns)) or [pl.lit(None, pl.String)]
            column = pl.concat_list(literals) if spec.repeated else literals[0]
            frame = frame.with_columns(column.alias(spec.name))
        if numeric:
            mask = parsing.find_summary_rows(self.get_column(indices[specs[0].name][0]), numeric)
            self.reject_rows(mask, "is a summary of the other rows. Remove it.")
        for name in (spec.name for spec in specs if not _is_nullable(spec)):
            if len(lines := frame["line"].filter(frame[name].is_null())):
                if len(lines) == len(frame):
                    self.reject_rows(self.rows["line"] == lines[0], f"has no {name}.")
                count = format_count(len(lines), "row")
                warn(f"{self.name}: skipped {count} with no {name} ({_format_lines(lines)}).")
                frame = frame.drop_nulls(name)
        return frame

    def parse_numbers(self, index: int, *, is_count: bool = False) -> pl.Series:
        """Return a column as finite numbers, with nulls for missing values such as NA."""
        cells, name = self.get_column(index), self.get_column_name(index)
        numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
        if numbers.has_nulls():
            cells = cells.set(cells.str.contains(parsing.MISSING), None)
        if numbers.is_finite().sum() < cells.count() or parsing.may_group_by_dots(cells):
            is_invalid = ~cells.str.contains(parsing.NUMBER)
            self.reject_rows(is_invalid, f"has no number for {name}. Fix or remove it.")
            numbers = parsing.convert_numbers(
                cells, self._find_decimal_separator(cells, name, is_count)
            )
            self.reject_rows(numbers.is_infinite(), f"has an infinite {name}. Fix or remove it.")
        return numbers

    def _find_decimal_separator(self, cells: pl.Series, name: str, is_count: bool) -> str:
        """Return the decimal mark that the column's `cells` prove, or else the whole table."""
        separators = parsing.find_decimal_separators(cells)
        has_comma, has_dot = (cells.str.contains(mark, literal=True) for mark in ",.")
        if len(separators) == 2 and is_count:
            return "." if has_comma.any() else ","
        if len(separators) == 2 and (len(self._decimal_separators) == 1 or not has_comma.any()):
            return (self._decimal_separators or separators)[0]
        # Beside 1.5, 1,500 is as likely to be a typo as a thousand and a half.
        if len(separators) != 1 or (
            parsing.has_stray_separators(cells, separators[0]) and not is_count
        ):
            is_dot_rarer = not has_comma.any() or 0 < has_dot.sum() < has_comma.sum()
            self.reject_rows(
                has_dot if is_dot_rarer else has_comma,
                f"has an unclear comma or dot in {name}. Use one decimal mark, and no grouping.",
            )
        return (separators or ["."])[0]

    @cached_property
    def _decimal_separators(self) -> list[str]:
        cells = pl.concat(map(self.get_column, self.find_numeric_columns() or [0]))
        return parsing.find_decimal_separators(cells.filter(cells.str.contains(parsing.NUMBER)))

    def _parse_column(self, spec: ColumnSpec, index: int) -> pl.Series:
        if spec.dtype != "text":
            numbers = self.parse_numbers(index, is_count=spec.dtype == "count")
            if spec.dtype == "number":
                name = self.get_column_name(index)
                problem = f"has a missing-value code for {name}, far outside its range. Write NA."
                self.reject_rows(parsing.find_sentinels(numbers), problem)
            return numbers
        cells = self.get_column(index)
        if _is_nullable(spec):
            return cells.set(cells.is_in(parsing.MISSING_TEXT), None)
        self.reject_rows(cells == "", f"has nothing in column {index + 1}. Fix or remove it.")
        return cells


def _is_nullable(spec: ColumnSpec) -> bool:
    return spec.nullable or spec.repeated or not spec.required


def _format_row(cells: Sequence[str]) -> str:
    return '"{}"'.format(" | ".join(cells)[:80].replace("\n", " "))


def _format_lines(lines: pl.Series) -> str:
    return f"line{'s' * (len(lines) > 1)} {_format_list([str(n) for n in lines[:13]], len(lines))}"


def _format_list(names: Sequence[str], count: int | None = None) -> str:
    hidden_count = (count or len(names)) - _MAX_LISTED_ITEMS
    joined = ", ".join(names[:_MAX_LISTED_ITEMS])
    return f"{joined} and {hidden_count:,} more" if hidden_count > 0 else joined
