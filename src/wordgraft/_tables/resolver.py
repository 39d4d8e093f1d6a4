"""Assign a table's columns to `ColumnSpec`s, or refuse a table that has two readings."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from wordgraft._tables.specs import ColumnIndices, ColumnSpec
from wordgraft.errors import InputError, format_option, quote

if TYPE_CHECKING:
    from wordgraft._tables.table import Table


def resolve_columns(
    table: "Table", specs: Sequence[ColumnSpec], inferred: Mapping[str, int] | None = None
) -> ColumnIndices:
    """Return each spec's columns: by `table.selection`, the header, `inferred`, and then dtype."""
    indices = _resolve_selection(table, specs)
    for spec in specs:
        matches = sorted(set(table.find_columns(spec)).intersection(table.find_unused(indices)))
        if matches and spec.name not in indices and not (spec.repeated and spec.dtype == "number"):
            if len(matches) > 1 and not spec.repeated:
                raise table.make_ambiguity_error(specs)
            indices[spec.name] = matches
    for name, index in (inferred or {}).items():
        if index in table.find_unused(indices):
            indices.setdefault(name, [index])
    unresolved = [spec for spec in specs if spec.required and spec.name not in indices]
    for group, columns in _group_by_dtype(table, unresolved, indices) if unresolved else ():
        indices |= _assign_in_order(group, columns)
        if (group and columns) or not all(indices.get(spec.name) for spec in group):
            raise table.make_ambiguity_error(specs)
    return {spec.name: indices.get(spec.name, []) for spec in specs}


def _assign_in_order(specs: Sequence[ColumnSpec], columns: list[int]) -> ColumnIndices:
    """Move `columns` to `specs`, left to right. Only a required single spec can get []."""
    indices = {}
    for spec in specs:
        if columns or (spec.required and not spec.repeated):
            count = len(columns) if spec.repeated else 1
            indices[spec.name], columns[:] = columns[:count], columns[count:]
    return indices


def _group_by_dtype(
    table: "Table", specs: list[ColumnSpec], indices: ColumnIndices
) -> list[tuple[list[ColumnSpec], list[int]]]:
    """Pair the numeric `specs` with the unused numeric columns, and the others with the text."""
    unused = [index for index in table.find_unused(indices) if table.dtypes[index]]
    if len(unused) > len(specs) and unused[0] == 0 and table.is_row_index(0):
        del unused[0]
    number_specs = [spec for spec in specs if spec.dtype != "text"]
    text_specs = [spec for spec in specs if spec.dtype == "text"]
    numeric = [index for index in unused if table.dtypes[index] == "number"]
    text = [index for index in unused if table.dtypes[index] == "text"]
    if len(unused) == len(specs) and len(text) < len(text_specs):
        return [(specs, unused)]  # Ids are text, though they look like numbers.
    if len(numeric) > len(number_specs) and not any(spec.repeated for spec in number_specs):
        numeric = [index for index in numeric if not table.is_row_index(index)]
    return [(number_specs, numeric), (text_specs, text)]


def _resolve_selection(table: "Table", specs: Sequence[ColumnSpec]) -> ColumnIndices:
    indices: ColumnIndices = {}
    positional = []
    for item in table.selection:
        role, separator, column = item.partition("=")
        if separator and any(role == spec.name for spec in specs):
            indices.setdefault(role, []).extend([_find_column(table, column)] if column else [])
        else:
            positional.append(_find_column(table, item))
    if positional:
        indices |= _assign_in_order([s for s in specs if s.name not in indices], positional)
    used = [index for columns in indices.values() for index in columns]
    counts = [(spec, len(indices[spec.name])) for spec in specs if spec.name in indices]
    is_miscounted = any(n < spec.required or (n > 1 and not spec.repeated) for spec, n in counts)
    if positional or is_miscounted or len(set(used)) < len(used):
        roles = ", ".join(spec.name if spec.required else f"[{spec.name}]" for spec in specs)
        raise InputError(
            f"{table.name}: {format_option('columns')} takes a different column for each of "
            f"{roles}, but got {', '.join(table.selection)}."
        )
    return indices


def _find_column(table: "Table", column: str) -> int:
    if column.isdecimal() and 1 <= int(column) <= table.width:
        return int(column) - 1
    matches = [index for index, name in enumerate(table.header or ()) if name == column]
    if len(matches := matches or table.find_columns(ColumnSpec(column))) != 1:
        names = f", or one of: {table.format_columns(range(table.width))}" if table.header else ""
        raise InputError(
            f"{table.name} has {'more than one' if matches else 'no'} column {quote(column)}. "
            f"Give a number from 1 to {table.width}{names}."
        )
    return matches[0]
