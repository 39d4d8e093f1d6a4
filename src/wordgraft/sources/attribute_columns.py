"""Read a table of attributes: find its header, its column of keys and each other column's role."""

import re

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._runtime.progress import notify
from wordgraft._tables import Columns, ColumnSpec
from wordgraft._tables.reader import read_table
from wordgraft._tables.resolver import resolve_columns
from wordgraft._tables.specs import ColumnIndices
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_option
from wordgraft.evaluation.benchmark import deduplicate_names
from wordgraft.sources.attributes import Attribute

NUMBERED_NAME = re.compile(r"(.*?)[\W_]*\d+")
_LABELS = "(?i:tag|category|categorie|genre|class|label|cluster|group|type|topic|zip|code)"
_LABEL_NAME = re.compile(rf"(?:.*[\W_])?{_LABELS}(?i:s?[\W_]*(?:\d+|ids?|names?)?)")
_ID_NAME = re.compile(r"(?:.*[\W_])?(?i:ids?)|.*[a-z](?:Id|ID)s?")
_EVENT_NAME = re.compile(r"(?i)user[\W_]*(?:id|name)?|time[\W_]*(?:stamp)?|date")
"""In a table with a row per tag, such columns say who assigned the tag, and when."""
_KEY = ColumnSpec("key", ("id", "item", "word", "term", "name"), required=False)
_WEIGHT = ColumnSpec("weight", ("count", "relevance"), "count", required=False)
_ATTRIBUTE_ROLES = "attribute", "category", "tags", "number"
"""The type of an "attribute" is inferred. The cells of a "category" are never split."""
_MIN_VALUES_PER_KEY = 1.05
"""From this mean, a column has several values per key by design, and not by a duplicate row."""


def read_attributes(
    path: AnyPath, columns: Columns, option: str, input_keys: pl.Series
) -> tuple[pl.Series, dict[str, Attribute]]:
    """Return the sorted keys of a table and its attributes by name, and print how it was read.

    `option` is the keyword under which the user gave `path`. The column of keys is recognized by
    `input_keys`, unless `columns` selects it.
    """
    table = read_table(path, [_KEY], columns, option=option, min_width=2, limited=False)
    table = _promote_header(table, input_keys)
    roles = _resolve_selection(table)
    roles["key"] = roles["key"] or [_find_key_column(table, roles, input_keys)]
    [key_index] = roles["key"]
    is_selected = any(roles[role] for role in _ATTRIBUTE_ROLES)
    if not is_selected:
        roles |= _infer_roles(table, roles)
    groups = _group_columns(table, roles)
    used = [index for _, indices in groups.values() for index in indices]
    table.report({"key": [key_index], "attributes": used, "weight": roles["weight"]})

    frame = _parse_cells(table, roles, groups)
    keys = table.get_column(key_index).unique().sort()
    attributes = {}
    for name, (role, indices) in groups.items():
        cells = frame.unpivot(list(map(str, indices)), index=["row", "weight"]).drop_nulls("value")
        if cells["value"].n_unique() == 1:
            attributes[name] = Attribute.from_indicator(cells, len(keys))
        elif role == "number":
            attributes[name] = Attribute.from_numbers(cells)
        else:
            attributes[name] = Attribute.from_text(cells, role == "tags", is_selected)
        notify(f"  {name}: {attributes[name].description}")
    if all(attribute.values.is_empty() for attribute in attributes.values()):
        example = format_option("columns", f"{option}:KEY,ATTRIBUTE,...")
        raise InputError(
            f"{table.name} has no category, tag or number that relates the keys in "
            f"{table.get_column_name(key_index)} to each other. Pick its columns with {example}."
        )
    return keys, attributes


def _promote_header(table: Table, input_keys: pl.Series) -> Table:
    """Make the first row the header if it has a usual column name, or no key and no number."""
    cells = table.rows["cells"][0].str.strip_chars()
    is_data = cells.is_in(input_keys.implode()).any() or cells.cast(float, strict=False).count()
    if not is_data and len(table) > 1:
        # A row of data whose key the input lacks is likely to share a value with another row.
        counts = ((table.get_column(index) == cell).sum() for index, cell in enumerate(cells))
        if max(counts) == 1:
            return table.promote_header()
    return table.promote_header(_KEY.name, *_KEY.aliases, *filter(_is_label_name, cells))


def _resolve_selection(table: Table) -> ColumnIndices:
    """Return the columns that the user selected for each role."""
    roles: ColumnIndices = {role: [] for role in ("key", *_ATTRIBUTE_ROLES, "weight")}
    if not table.selection:
        return roles
    # A spec for a role that the user did not mention would take any column with its name.
    mentioned = {
        "key",
        "attribute",
        *(item.partition("=")[0] for item in table.selection if "=" in item),
    }
    specs = [
        ColumnSpec(role, required=False, repeated=role in _ATTRIBUTE_ROLES)
        for role in roles
        if role in mentioned
    ]
    return roles | resolve_columns(table, specs)


def _find_key_column(table: Table, roles: ColumnIndices, input_keys: pl.Series) -> int:
    """Return the first column that mostly holds `input_keys`, or else the one with most of them."""
    unused = table.find_unused(roles)
    if not unused:
        raise table.make_ambiguity_error([_KEY])
    match_counts = {}
    for index in unused:
        name, values = table.get_column_name(index), table.get_column(index).unique()
        is_label = _LABEL_NAME.fullmatch(name) or _EVENT_NAME.fullmatch(name)
        if (is_label and len(values) < len(table)) or _is_row_number(table, index):
            continue
        is_match = values.is_in(input_keys.implode())
        match_counts[index] = (
            is_match | values.str.to_lowercase().is_in(input_keys.implode())
        ).sum()
        if len(match_counts) == 1 and 2 * match_counts[index] > len(values):
            break
    return max(match_counts, key=match_counts.__getitem__, default=unused[0])


def _is_row_number(table: Table, index: int) -> bool:
    """Return whether a column is the unnamed index that pandas and R write."""
    is_unnamed = table.header is not None and table.header[index : index + 1] in (
        ("",),
        ("Unnamed: 0",),
    )
    return index == 0 and is_unnamed and table.is_row_index(index) and table.width > 2


def _infer_roles(table: Table, roles: ColumnIndices) -> ColumnIndices:
    """Return the attribute and weight columns among those that have no role yet.

    With a row per tag, a number that varies within a key describes the row, and not the key.
    """
    keys = table.get_column(roles["key"][0])
    columns = [
        index
        for index in table.find_unused(roles)
        if table.dtypes[index] and not (index == 0 and table.is_row_index(index))
    ]
    min_count = _MIN_VALUES_PER_KEY * keys.n_unique()
    varying = {
        index
        for index in (columns if len(keys) >= min_count else ())
        if pl.DataFrame({"key": keys, "value": table.get_column(index)}).n_unique() >= min_count
    }
    excluded = {index for index in varying if _EVENT_NAME.fullmatch(table.get_column_name(index))}
    numbers = {index for index in varying - excluded if _is_number(table, index)}
    weights = roles["weight"]
    if varying - excluded - numbers:
        weights = weights or sorted(numbers.intersection(table.find_columns(_WEIGHT)))[:1]
        excluded |= numbers
    return {"attribute": [index for index in columns if index not in excluded], "weight": weights}


def _is_label_name(name: str) -> bool:
    return bool(_LABEL_NAME.fullmatch(name) or _ID_NAME.fullmatch(name))


def _is_number(table: Table, index: int) -> bool:
    return table.dtypes[index] == "number" and not _is_label_name(table.get_column_name(index))


def _group_columns(table: Table, roles: ColumnIndices) -> dict[str, tuple[str, list[int]]]:
    """Return each attribute's role and columns, by name. `tag 1` and `tag 2` are one attribute."""
    groups: dict[tuple[str, str | int], list[int]] = {}
    role_by_index = {index: role for role in _ATTRIBUTE_ROLES for index in roles[role]}
    for index, role in sorted(role_by_index.items()):
        if role == "attribute":
            role = "number" if _is_number(table, index) else "tags"
        name = table.get_column_name(index)
        is_repeated = role != "number" and _LABEL_NAME.fullmatch(name)
        match = NUMBERED_NAME.fullmatch(name) if is_repeated else None
        groups.setdefault((role, match[1] if match else index), []).append(index)
    names = deduplicate_names([table.format_columns(indices) for indices in groups.values()])
    return {
        name: (role, indices)
        for name, ((role, _), indices) in zip(names, groups.items(), strict=True)
    }


def _parse_cells(
    table: Table, roles: ColumnIndices, groups: dict[str, tuple[str, list[int]]]
) -> pl.DataFrame:
    """Return `row` (the rank of the key), `weight`, and each attribute column by its index."""
    specs = {roles["key"][0]: _KEY} | dict.fromkeys(roles["weight"], _WEIGHT)
    for role, indices in groups.values():
        for index in indices:
            specs[index] = ColumnSpec(
                str(index), (), "number" if role == "number" else "text", False
            )
    keys = table.get_column(roles["key"][0])
    frame = table.parse(list(specs.values()), {spec.name: [index] for index, spec in specs.items()})
    table.reject_rows(keys == "", "has no key. Fix or remove it.")
    weight = pl.col("weight").fill_null(1) if roles["weight"] else pl.lit(1.0)
    frame = frame.with_columns(row=keys.rank("dense") - 1, weight=weight)
    table.reject_rows(frame["weight"] < 0, "has a negative weight. Fix or remove it.")
    return frame.filter(pl.col("weight") > 0)
