"""How a reader declares its columns, and how a user picks them with `columns`."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Literal, TypeAlias

from wordgraft._io.inputs import AnyPath
from wordgraft.errors import InputError, format_option, quote

Selection: TypeAlias = str | int | Sequence[str | int]
Columns: TypeAlias = Selection | Mapping[str, Selection] | None
ColumnIndices: TypeAlias = dict[str, list[int]]


@dataclass(frozen=True)
class ColumnSpec:
    """A column that a reader expects.

    Attributes:
        name: The column's role, and its preferred header name.
        aliases: Other header names.
        dtype: The type of its cells. In a "count", a comma or a dot groups thousands.
        required: Whether a table without it is refused.
        repeated: Whether it takes every matching column, as in `tag 1`, `tag 2`. For numbers,
            that is every numeric column, whatever its name.
        nullable: Whether cells may be missing, as they may in optional and repeated columns.
    """

    name: str
    aliases: Sequence[str] = ()
    dtype: Literal["text", "number", "count"] = "text"
    required: bool = True
    repeated: bool = False
    nullable: bool = False

    def match_header(self, header: Sequence[str]) -> list[int]:
        """Return the indices in `header` of `name`, or else of `aliases`; of both if `repeated`."""
        names = [normalize_name(name) for name in (self.name, *self.aliases)]
        # "Definition (from WordNet)" matches "definition", and "Tag 2" a repeated "tag".
        suffix = r"\d*\s*[(\[].*|\d+$" if self.repeated else r"[(\[].*"
        ranks = {}
        for index, cell in enumerate(header):
            full, stem = normalize_name(cell), normalize_name(re.sub(suffix, "", cell))
            if full in names or stem in names:
                ranks[index] = (names[0] in (full, stem), full in names)
        return [index for index in ranks if self.repeated or ranks[index] == max(ranks.values())]


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return `name` without case and punctuation, for comparing header names."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", name)).casefold()


def parse_columns(
    columns: Columns, tables: Mapping[str, object], default: str | None = None
) -> dict[str, tuple[str, ...]]:
    """Assign the user's `columns` to the tables of a run.

    Args:
        columns: Column names, numbers from 1 or `ROLE=COLUMN`, in a list or joined by commas.
            The prefix `TABLE:`, or a mapping's key, names the table by its option or file name.
        tables: Each option's path or paths.
        default: The option that columns with no TABLE belong to, if several options are given.

    Returns:
        The columns by option or file name, which is a valid value of `columns` itself.
    """
    paths = {option: listed for option, value in tables.items() if (listed := _list_paths(value))}
    keys = {name: option for option in paths for name in (option, option.replace("_", "-"))}
    keys |= {name: name for path in chain(*paths.values()) for name in (path, Path(path).name)}
    if default in paths or len(paths) == 1:
        keys[""] = default if default in paths else next(iter(paths))
    selections = {}
    for name, selection in _split_columns(columns, {*keys, *tables} - {""}).items():
        if name not in keys or keys[name] in selections:
            choices = " or ".join(f"{option.replace('_', '-')}:" for option in paths)
            hint = f"Start it with {choices}, once each." if paths else "This run reads none."
            raise InputError(
                f"{format_option('columns')}: cannot tell which table has the columns "
                f"{quote(','.join(selection))}. {hint}"
            )
        selections[keys[name]] = selection
    return selections


def _split_columns(columns: Columns, table_names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the columns by the table name that prefixes them, or by "" if none does."""
    if isinstance(columns, Mapping):
        return {str(name): _split_columns(value, ()).get("", ()) for name, value in columns.items()}
    values = [] if columns is None else columns if isinstance(columns, list | tuple) else [columns]
    groups: dict[str, list[str]] = {}
    for value in map(str, values):
        name = next((name for name in table_names if value.startswith(f"{name}:")), "")
        groups.setdefault(name, []).append(value.removeprefix(f"{name}:") if name else value)
    # In a list of several columns, a comma is part of a name.
    return {
        name: tuple(map(str.strip, items[0].split(",") if len(items) == 1 else items))
        for name, items in groups.items()
    }


def get_selection(columns: Columns, option: str, path: AnyPath) -> tuple[str, ...]:
    """Return what `columns` says of the table at `path`, which the user gave as `option`."""
    if not isinstance(columns, Mapping):
        columns = parse_columns(columns, {option: path})
    selections = _split_columns(columns, ())
    names = (os.fspath(path), Path(path).name, option)
    return next((selections[name] for name in names if name in selections), ())


def _list_paths(value: object) -> list[str]:
    values = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return [os.fspath(item) for item in values if isinstance(item, str | os.PathLike)]
