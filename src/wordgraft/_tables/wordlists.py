"""Read word lists: a word or phrase per line, a table that holds words, or a Python collection."""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._runtime.progress import notify
from wordgraft._tables import Columns, ColumnSpec
from wordgraft._tables.cells import MISSING, NUMBER
from wordgraft._tables.reader import read_table
from wordgraft._tables.rows import WORKBOOK_SUFFIXES
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_count, format_option, quote

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *WORKBOOK_SUFFIXES)
# In a plain list, any other alias of WORD is as likely to be its first word.
LIST_WORD = ColumnSpec("word", ("words", "stimulus", "stimuli"))
_WORD_NAMES = "term", "item", "concept", "lemma", "token", "cue", "target", "name", "x"
WORD = ColumnSpec("word", (*LIST_WORD.aliases, *_WORD_NAMES))
_PAIR_STEMS = ("word", "w", "term", "item", "concept", "sentence", "sent", "text", "question")
WORD_PAIR = [
    ColumnSpec(f"word{number}", [stem + end for stem in _PAIR_STEMS for end in (number, letter)])
    for number, letter in ("1a", "2b")
]
POS_SUFFIX = r"(.)-[nvjar]$"

_SENSE_NAMES = "unique id", "synset", "sense", "wordnet id", "definition", "gloss", "meaning"
_SENSE = ColumnSpec("id", _SENSE_NAMES, repeated=True)
# Among other words, these names of rating sets are just words.
_AMBIGUOUS_SET_NAMES = {"men", "rw"}


@dataclass(frozen=True)
class WordList:
    """Distinct `words` in the user's order, and the `files` or named sets that any came from."""

    words: tuple[str, ...] = ()
    files: tuple[AnyPath, ...] = ()


def read_word_list(
    path: AnyPath, columns: Columns = None, option: str = "words", *, check_senses: bool = False
) -> list[str]:
    """Return the words of a list, of a table's word column or of its pairs, in order and distinct.

    With `check_senses`, refuse a table that tells apart several senses of one word.
    """
    is_table = set(TABLE_SUFFIXES) & set(Path(str(path).lower()).suffixes)
    table = read_table(path, [WORD if is_table else LIST_WORD], columns, option=option)
    if table.selection:
        indices = table.resolve([ColumnSpec("word", repeated=True)])["word"]
    else:
        table.report({"word": (indices := _infer_list_columns(table))})
        if check_senses:
            _reject_repeated_senses(table, indices[0])
    table.check_width()
    words = _gather_cells(table, indices)
    if len(indices) == 1 and len(duplicates := words.filter(~words.is_first_distinct())):
        count = format_count(len(duplicates), "duplicate")
        notify(f"{path}: dropped {count}, such as {quote(duplicates[0])}")
    if table.width == 1 and words.str.contains(rf"^\S+ +\S+ +{NUMBER[1:]}").all():
        # A rating set whose columns are separated by spaces.
        words = words.str.extract_all(r"\S+").list.head(2).explode(empty_as_null=False)
    if words.str.contains(POS_SUFFIX).all():
        words = words.str.replace(POS_SUFFIX, "$1")
    return words.unique(maintain_order=True).to_list()


def read_every_word(path: AnyPath) -> list[str]:
    """Return every cell outside numeric columns, and each word within such a cell.

    This is for holding out, where too few words would leak.
    """
    table = read_table(path)
    cells = table.rows["cells"].explode(empty_as_null=False).str.strip_chars()
    parts = cells.str.extract_all(r'[^\s,;|"]+').explode(empty_as_null=False)
    words = pl.concat([cells, parts, parts.str.strip_chars("'()[]{}.:!?")])
    # A number is a word if it is in a column of words, as 1984 may be, or if all cells are ids.
    pattern = f"{NUMBER}|{MISSING}"
    indices = [i for i in range(table.width) if not table.get_column(i).str.contains(pattern).all()]
    if indices and len(table) > 1:
        is_text_cell = words.is_in(_gather_cells(table, indices).implode())
        words = words.filter(is_text_cell | ~words.str.contains(NUMBER))
    untagged = words.filter(words.str.contains(POS_SUFFIX)).str.replace(POS_SUFFIX, "$1")
    return pl.concat([words.filter(words != ""), untagged]).unique(maintain_order=True).to_list()


def parse_word_list(
    value: object,
    option: str,
    read: Callable[[AnyPath], Iterable[str]] = read_word_list,
    *,
    set_names: Collection[str] = (),
    allow_word: bool = False,
) -> WordList:
    """Parse an argument that takes words or files.

    Args:
        value: None, a file, or a collection of words, files and objects with `words`. A string in
            a collection is a word, unless it clearly names a file or one of `set_names`.
        option: The argument's keyword, for error messages.
        read: Returns the words of a file or of a named set.
        set_names: The lower-case names that `read` takes besides paths.
        allow_word: Whether a lone string that is no file is a word, rather than an error.
    """
    if value is None or isinstance(value, WordList):
        return value or WordList()
    # Path.is_file raises for text that is too long to be a file name.
    is_file = os.path.isfile
    if isinstance(value, os.PathLike) or (
        isinstance(value, str) and (not allow_word or is_file(value))
    ):
        return WordList(tuple(dict.fromkeys(read(value))), (value,))
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    strings = {item for item in items if isinstance(item, str)}
    names = set() if allow_word else _find_file_names(strings, set_names)
    words: list[str] = []
    files = []
    for item in items:
        if isinstance(item, os.PathLike) or (isinstance(item, str) and item in names):
            files.append(item)
            words.extend(read(item))
            if isinstance(item, str) and not Path(item).suffix:
                words.append(item)  # A name such as "men" may be meant as a word too.
        elif isinstance(item, str):
            words.append(item)
        elif isinstance(item_words := getattr(item, "words", None), Collection):
            words.extend(sorted(item_words))
        else:
            raise InputError(
                f"{format_option(option)} takes words and files, but got {type(item).__name__}. "
                "Give each word as a string."
            )
    return WordList(tuple(dict.fromkeys(words)), tuple(files))


def _find_file_names(strings: set[str], set_names: Collection[str]) -> set[str]:
    """Return the `strings` that name a file or a set: all of them, if none is only a word."""
    sets = {text for text in strings if text.lower() in set_names}
    files = set(filter(os.path.isfile, strings))
    tables = {text for text in strings if text.lower().endswith((".txt", *TABLE_SUFFIXES))}
    if not set_names:
        return tables
    if strings == sets | files | tables:
        return strings
    paths = {text for text in files if Path(text).suffix or Path(text).name != text}
    return paths | {text for text in sets if text.lower() not in _AMBIGUOUS_SET_NAMES}


def find_word_columns(table: Table) -> list[int]:
    """Return the columns that the header names as WORD: of several, those that are not numeric."""
    named = table.find_columns(WORD)
    return [index for index in named if len(named) == 1 or table.dtypes[index] != "number"]


def _gather_cells(table: Table, indices: list[int]) -> pl.Series:
    """Return the non-empty cells of the columns at `indices`, row by row."""
    cells = table.rows["cells"].list.gather(indices, null_on_oob=True)
    words = cells.explode(empty_as_null=False).str.strip_chars()
    return words.filter(words != "")


def _infer_list_columns(table: Table) -> list[int]:
    if table.width == 1 or (len(table) == 1 and not table.header):
        return list(range(table.width))
    if len(pair := [index for spec in WORD_PAIR for index in table.find_columns(spec)]) == 2:
        return pair
    if len(named := find_word_columns(table)) == 1:
        return named
    numeric = table.find_numeric_columns()
    text = [index for index in range(table.width) if index not in numeric]
    if len(text) == 1 or (len(text) == 2 and numeric):
        return text
    raise table.make_ambiguity_error([WORD])


def _reject_repeated_senses(table: Table, word_index: int) -> None:
    words = table.get_column(word_index)
    for index in table.find_columns(_SENSE):
        name = table.get_column_name(index)
        # Numeric ids may number trials, which repeat a word in one sense.
        if table.dtypes[index] != "number" or not name.lower().startswith("id"):
            senses = pl.DataFrame({"word": words, "sense": table.get_column(index)})
            table.reject_rows(
                senses.select(pl.col("sense").n_unique().over("word") > 1).to_series(),
                f"shares its word with a row that has another {name}. Pick the column that holds "
                f"the vectors' keys with {format_option('columns')}.",
            )
