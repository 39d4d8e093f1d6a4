"""Read a glossary: a table of terms and definitions, or lines of `term: definition`."""

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._tables import Columns, ColumnSpec
from wordgraft._tables.reader import read_table
from wordgraft.lexicon import Lexicon
from wordgraft.user_lexicons import parsing

_TERM_NAMES = "word", "phrase", "name", "concept", "entry", "acronym", "abbreviation"
_TEXT_NAMES = "gloss", "meaning", "description", "explanation", "expansion"
_SPECS = ColumnSpec("term", _TERM_NAMES), ColumnSpec("definition", _TEXT_NAMES, nullable=True)
_ENTRY = r'^(?<term>[^\t,;"|]+?)(?::\s|：|\s[-–—=]\s)\s*(?<definition>\S.*)$'


def read_glossary(path: AnyPath, columns: Columns = None) -> Lexicon:
    """Read a glossary, in which each entry is a concept."""
    entries = None if parsing.has_table_suffix(path) else _read_entry_lines(path, columns)
    if entries is None:
        table = read_table(path, _SPECS, columns, option="glossary", prose=True)
        parsing.reject_unnamed_numbers(table, _SPECS)
        entries = table.parse(_SPECS, table.resolve(_SPECS))
    entries = entries.select(concept="line", spelling="term", text="definition")
    terms = parsing.split_cells(entries.drop("text"), "spelling", at_commas=False)
    return parsing.build_lexicon(path, terms, definitions=entries.drop_nulls())


def _read_entry_lines(path: AnyPath, columns: Columns) -> pl.DataFrame | None:
    """Return line, term and definition, or None if the file is a table."""
    if (lines := parsing.read_content_lines(path, columns, "glossary")) is None:
        return None
    fields = parsing.strip_markup(pl.col("text")).str.extract_groups(_ENTRY).struct.unnest()
    lines = lines.with_columns(fields)
    if lines["term"].count() <= len(lines) / 2 <= lines["text"].str.contains(r"[\t,;|]").sum():
        return None
    problem = "needs a tab or a colon between the term and its definition."
    parsing.reject_lines(path, lines.filter(pl.col("term").is_null()), problem)
    return lines
