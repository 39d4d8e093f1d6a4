"""Read a list or table of stimuli into a frame of key, word, synset and definition."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._tables import Columns, ColumnSpec, get_selection
from wordgraft._tables.reader import read_table
from wordgraft._tables.resolver import resolve_columns
from wordgraft._tables.table import Table
from wordgraft._tables.wordlists import LIST_WORD, TABLE_SUFFIXES, read_word_list
from wordgraft.errors import InputError, format_option, warn
from wordgraft.formats.keys import format_examples
from wordgraft.graph.entity_tables import ENTITY, LABEL, LANGUAGE, parse_labels
from wordgraft.graph.statements import strip_brackets

Stimuli: TypeAlias = AnyPath | pl.DataFrame | Iterable[str | Mapping[str, str | None]]

_WORD_NAMES = *LIST_WORD.aliases, "phrase", "term", "concept", "item", "name"
_SPECS = (
    ColumnSpec("word", _WORD_NAMES, required=False),
    ColumnSpec("synset", ("synset id", "wordnet id", "sense"), required=False),
    ColumnSpec("definition", ("gloss", "meaning"), required=False),
    ColumnSpec("id", ("unique id",), required=False),
)
_CONTENTS = "word", "synset", "definition"
# Q42, n02139199, /m/02mjmr, Barack_Obama or an IRI, but no word, phrase or decimal number.
_ID_PATTERN = r"^(?:\S*[/:_]\S*|\S*[A-Za-z]\S*\d\S*|\d\S*[A-Za-z]\S*)$"
_MIN_ID_FRACTION = 0.9


def read_stimuli(words: Stimuli, columns: Columns, language: str) -> pl.DataFrame:
    """Return key, word, synset and definition of each stimulus in order, with "" if missing.

    A graph's label table gives one stimulus per entity, whose word is its label in `language`.
    """
    if not isinstance(words, str | os.PathLike):
        table = _build_table(words, columns)
        labels = _select_labels(table, language)
        return _select_stimuli(table) if labels is None else labels
    table = read_table(words, _SPECS, columns, option="words", prose=True)
    if (labels := _select_labels(table, language)) is not None:
        return labels
    is_list = table.width == 1 and set(TABLE_SUFFIXES).isdisjoint(Path(str(words).lower()).suffixes)
    # In a plain list, any other column name is as likely to be its first word.
    if is_list and table.get_column_name(0).lower() not in ("word", "synset", *LIST_WORD.aliases):
        table = table.demote_header()
    is_named = table.selection or any(map(table.find_columns, _SPECS[:3]))
    if not is_named and table.width > 1 and (table.find_numeric_columns() or len(table) == 1):
        table = _build_table(read_word_list(words), None)  # A rating set, or words beside numbers.
    return _select_stimuli(table)


def _build_table(items: object, columns: Columns) -> Table:
    items = items.to_dicts() if isinstance(items, pl.DataFrame) else items
    # Iterating over a pandas frame or a dictionary would yield its column names.
    items = list(items) if isinstance(items, Iterable) and not hasattr(items, "keys") else []
    if not items or not all(isinstance(item, str | Mapping) for item in items):
        raise InputError(
            f"{format_option('words')} takes a file, a Polars frame, or a list of strings or of "
            "dictionaries with id, word, synset or definition."
        )
    records = [{"word": item} if isinstance(item, str) else item for item in items]
    names = list(dict.fromkeys(name for record in records for name in record))
    cells = [["" if r.get(name) is None else str(r[name]) for name in names] for r in records]
    rows = pl.DataFrame({"cells": cells, "is_tabbed": True}).with_row_index("line", 1)
    header = None if names == ["word"] else tuple(map(str, names))
    selection = get_selection(columns, "words", "words")
    return Table(format_option("words"), header, len(names), rows, rows.clear(), selection)


def _select_stimuli(table: Table) -> pl.DataFrame:
    indices = table.resolve(_SPECS, {"word": 0} if table.width == 1 else None)
    if not any(indices[name] for name in _CONTENTS):
        raise table.make_ambiguity_error(_SPECS)
    stimuli = table.parse(_SPECS, indices).with_columns(pl.col(_CONTENTS[1:]).replace("nan", None))
    if indices["word"]:
        # NA is a word, unless the row has a synset or a definition.
        is_alone = pl.col("synset").is_null() & pl.col("definition").is_null()
        word = pl.when(is_alone).then(table.get_column(*indices["word"])).otherwise("word")
        stimuli = stimuli.with_columns(word=word)
    key = pl.col("id") if stimuli["id"].count() else pl.coalesce(_CONTENTS)
    stimuli = stimuli.select(key.alias("key"), *_CONTENTS).fill_null("")
    missing = "id" if indices["id"] else "word, synset or definition"
    table.reject_rows(stimuli["key"] == "", f"has no {missing}. Fill it in or remove it.")
    is_distinct = stimuli.to_struct().is_first_distinct()
    problem = "repeats a key with another meaning. Give each its own value in a column named id."
    table.reject_rows(is_distinct & ~stimuli["key"].is_first_distinct(), problem)
    if duplicates := stimuli["key"].filter(~is_distinct).unique(maintain_order=True).to_list():
        warn(
            f"Each stimulus gets one row, though some are repeated: {format_examples(duplicates)}."
        )
    return stimuli.filter(is_distinct)


def _select_labels(table: Table, language: str) -> pl.DataFrame | None:
    """Return each entity with its first label in `language`, or None if this is no label table."""
    if table.width == 1:
        return None
    table = table.promote_header(*(n for s in (ENTITY, LABEL) for n in (s.name, *s.aliases)))
    if table.header and not table.find_columns(ENTITY) and re.match(_ID_PATTERN, table.header[0]):
        table = table.demote_header()  # The first label is a column name, as in `Q82799 name`.
    if (index := _find_entity_column(table)) is None:
        return None
    ids = strip_brackets(table.get_column(index))
    table.reject_rows(ids == "", "has no id. Fill it in or remove it.")
    ids = ids.unique(maintain_order=True)
    labels = parse_labels(table, ids, language).sort("entity", "rank", maintain_order=True)
    labels = labels.unique("entity", keep="first", maintain_order=True)
    if labels.is_empty():
        raise InputError(f'{table.name} has no label in "{language}", which the vectors are in.')
    stimuli = pl.DataFrame({"key": ids}).with_row_index("entity")
    stimuli = stimuli.join(
        labels.cast({"entity": pl.UInt32}), "entity", "left", maintain_order="left"
    )
    return stimuli.select("key", word="name", synset=pl.lit(""), definition=pl.lit("")).fill_null(
        ""
    )


def _find_entity_column(table: Table) -> int | None:
    """Return the column of entity ids if `table` is a label table and no table of stimuli."""
    if table.selection:
        if not any(item.startswith(("entity=", "label=")) for item in table.selection):
            return None
        return resolve_columns(table, (ENTITY, LABEL, LANGUAGE))["entity"][0]
    id_columns = [index for index in range(table.width) if _has_ids(table, index)]
    if table.header is None:
        has_text = table.dtypes.count("text") > sum(table.dtypes[i] == "text" for i in id_columns)
        return id_columns[0] if id_columns and has_text else None
    word, synset, definition, key = map(table.find_columns, _SPECS)
    entity = table.find_columns(ENTITY)
    if synset or definition or not (entity and table.find_columns(LABEL)):
        return None
    if key and word and not table.find_columns(LANGUAGE):
        return None
    # In an experiment, an item is a stimulus and a subject is a participant.
    is_ambiguous = table.get_column_name(entity[0]).lower() in ("item", "subject")
    is_id = entity[0] in id_columns and not table.find_columns(LIST_WORD)
    return entity[0] if is_id or not is_ambiguous else None


def _has_ids(table: Table, index: int) -> bool:
    """Return whether a column holds ids. Row numbers and word frequencies are no ids."""
    cells = table.get_column(index)
    numbers = cells.cast(pl.UInt64, strict=False)
    if index or numbers.has_nulls():
        return cells.str.contains(_ID_PATTERN).sum() >= _MIN_ID_FRACTION * len(cells)
    is_frequency = numbers.is_sorted(descending=True) or numbers.n_unique() < len(numbers)
    return not (is_frequency or table.is_row_index(0))
