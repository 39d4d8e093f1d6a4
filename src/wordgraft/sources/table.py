"""A user's table of categories, tags or numbers as a source, and how it differs from vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wordgraft._io.inputs import AnyPath, split_archive_path, split_suffixes
from wordgraft._tables import Columns, get_selection
from wordgraft._tables.reader import stream_table
from wordgraft._tables.rows import WORKBOOK_SUFFIXES
from wordgraft._tables.table import Table
from wordgraft.errors import InputError
from wordgraft.lexicon.alignment import KeyLinks, link_keys
from wordgraft.sources.attribute_columns import NUMBERED_NAME, read_attributes
from wordgraft.sources.attributes import Attribute, encode_attributes
from wordgraft.sources.context import FitContext
from wordgraft.sources.keyed import AlignedVectors, KeyedSource
from wordgraft.sources.source import SourceConfig
from wordgraft.vectors import VectorFile, Vectors

_TABLE_SUFFIXES = ".csv", ".tsv", ".parquet"


class TableSource(KeyedSource):
    """Attributes of some of the input's keys. `vectors` has their encoding once it is aligned."""

    is_table = True

    def __init__(self, kind: str, path: AnyPath, columns: Columns) -> None:
        super().__init__(kind, Vectors([], np.zeros((0, 1)), str(path)))
        self.paths = [Path(path)]
        self._columns = columns
        self._attributes: dict[str, Attribute] = {}

    def link_keys(self, context: FitContext) -> KeyLinks:
        """Read the table, whose column of keys is recognized by the input's keys."""
        input_keys = context.word_table["key"]
        keys, self._attributes = read_attributes(self.name, self._columns, self.kind, input_keys)
        self.vectors = Vectors(keys, np.zeros((len(keys), 1), np.float32), self.name)
        return link_keys(self.vectors, context.word_table, context.lexicon)

    def align(self, context: FitContext, config: SourceConfig) -> AlignedVectors:
        """Encode the keys that the source may teach, and align them as any vectors."""
        links = context.key_links[self]
        is_held_out = context.hold_out_mask | context.match_hold_out(config.hold_out.words)
        held_out = context.word_table.filter(is_held_out)
        key_mask = np.zeros(len(links.keys), np.bool)
        key_mask[links.words.join(held_out, on="key", how="anti")["source_row"]] = True
        key_mask[links.concepts["source_row"]] = True
        rows = encode_attributes(list(self._attributes.values()), key_mask)
        self.vectors = Vectors(links.keys["key"], rows, self.name)
        return super().align(context, config)

    def describe_content(self) -> dict[str, Any]:
        """Record how each column was read."""
        return {"columns": {name: item.description for name, item in self._attributes.items()}}


def open_table_or_vectors(kind: str, path: AnyPath, columns: Columns) -> KeyedSource:
    """Open `path` as vectors if it is a valid vector file whose columns have no names."""
    suffix = split_suffixes(split_archive_path(path)[0])[0]
    if get_selection(columns, kind, path) or suffix in WORKBOOK_SUFFIXES:
        return TableSource(kind, path, columns)
    try:
        vectors = VectorFile(path)
    except InputError:
        if split_suffixes(path)[0] in _TABLE_SUFFIXES or _peek_table(path):
            return TableSource(kind, path, columns)
        raise
    is_delimited = vectors.format in ("csv", "parquet") or suffix in _TABLE_SUFFIXES
    if is_delimited and _has_attributes(path, vectors):
        return TableSource(kind, path, columns)
    return KeyedSource(kind, vectors)


def _peek_table(path: AnyPath) -> Table | None:
    """Return the first block of `path` if it is a file of several delimited columns."""
    if not split_archive_path(path)[0].is_file():  # A pipe cannot be read again.
        return None
    try:
        table = next(stream_table(path, [], None, "", min_width=1))
    except InputError:
        return None
    return table if table.width > 1 else None


def _has_attributes(path: AnyPath, vectors: VectorFile) -> bool:
    """Return whether a file that opens as `vectors` has named columns, text or blank cells."""
    if vectors.format == "parquet":
        # Only the schema is read, since the table reader would convert whole vectors to text.
        schema = pl.read_parquet_schema(Path(path)) if Path(path).is_file() else {}
        if not schema or any(dtype.is_nested() for dtype in schema.values()):
            return False
        names = list(schema)
    elif (table := _peek_table(path)) and vectors.width < table.width:  # Else its cells are lists.
        names = list(table.header or map(str, range(table.width)))
        # In `1,Comedy`, the vector reader takes the text for a key and the id for its value.
        if vectors.width <= 2 and "text" in table.dtypes[1:]:
            return True
    else:
        return False
    if sum(bool(NUMBERED_NAME.fullmatch(name)) for name in names) < vectors.width:
        return True
    try:
        for _ in vectors.iter_packed_blocks():
            pass
    except InputError:
        return True
    return False
