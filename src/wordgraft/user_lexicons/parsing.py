"""Helpers that the readers of user lexicons share.

A concept is a synonym group, a category or a defined term. A link points to a concept's parent,
or to a term that replaces it.
"""

import json
import os
import re
from collections.abc import Sequence

import polars as pl

from wordgraft._io.inputs import AnyPath, open_input, split_archive_path, split_suffixes
from wordgraft._tables import Columns, ColumnSpec, get_selection
from wordgraft._tables.reader import MAX_MEGABYTES
from wordgraft._tables.rows import WORKBOOK_SUFFIXES, read_lines
from wordgraft._tables.table import Table
from wordgraft.composition.space import split_words
from wordgraft.errors import InputError, format_count, quote, warn
from wordgraft.lexicon import Concepts, Lexicon, build_sense_table

PARENT = "hypernym"
REPLACEMENT = "replacement"
MAX_TERM_LENGTH = 200

_LIST_MARKER = r"^\s*(?:[-*+•]|\d+[.)])\s+"
# A code fence, bold, code, a link, italics, an inline HTML tag, or a Markdown table's rule.
_MARKUP = (
    r"^```.*|\*\*(.+?)\*\*|`(.+?)`|\[(.+?)\]\(.*?\)|^[*_]([^*_]+)[*_]$"
    r"|</?(?:b|i|em|strong|code|p|li)>|^[-:]{3,}$"
)
_ENTITIES = {"&amp;": "&", "&gt;": ">", "&lt;": "<", "&#039;": "'", "&quot;": '"', "&nbsp;": " "}


def read_head(path: AnyPath, size: int = 1 << 16) -> bytes:
    """Return the first `size` decompressed bytes; none of a pipe, which cannot be read again."""
    file = split_archive_path(path)[0]
    if file.suffix.lower() in WORKBOOK_SUFFIXES or not os.path.isfile(file):  # noqa: PTH113
        return b""
    with open_input(path) as stream:
        return stream.read(size)


def read_json(path: AnyPath) -> object:
    """Return the parsed document if the file starts as JSON does, and otherwise None."""
    if not re.match(rb'(?:\xef\xbb\xbf)?\s*[\[{]\s*["\[{]', read_head(path)):
        return None
    content = read_head(path, MAX_MEGABYTES * 10**6)
    try:
        document = json.loads(content)
        json.dumps(document, ensure_ascii=False).encode()  # Polars cannot hold a lone surrogate.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Export it again.") from error
    return document


def read_content_lines(path: AnyPath, columns: Columns, option: str) -> pl.DataFrame | None:
    """Return line and text, without empty lines and comments. None means that it is a table."""
    is_workbook = split_archive_path(path)[0].suffix.lower() in WORKBOOK_SUFFIXES
    if is_workbook or get_selection(columns, option, path):
        return None
    comment = "#" if option == "synonyms" else r"\s*#"  # Lucene has no indented comments.
    lines = read_lines(path, MAX_MEGABYTES)
    text = pl.col("text")
    lines = lines.filter(~text.str.contains(rf'^(?:{comment}|sep=.\s*$|[\s,;"]*$)'))
    if lines.is_empty():
        raise InputError(f"{path} has no terms. Is it the right file?")
    json_lines = lines.filter(text.str.contains(r'^[\s\[{]*"\w+"\s*:\s*["\[{]'))
    reject_lines(path, json_lines, "is part of a JSON document. Remove the text around that.")
    if 2 * lines["text"].str.contains(_LIST_MARKER).sum() > len(lines):
        text = text.str.replace(_LIST_MARKER, "")
    return lines.with_columns(text.str.strip_chars())


def has_table_suffix(path: AnyPath) -> bool:
    """Return whether `path` is named as a CSV or TSV file, compressed or not."""
    return split_suffixes(path)[0] in (".csv", ".tsv")


def reject_lines(path: AnyPath, lines: pl.DataFrame, problem: str, unit: str = "line") -> None:
    """Raise an error for the first row of `lines`, which has line and text, if there is one."""
    if len(lines):
        raise InputError(
            f"{path}, {unit} {lines['line'][0]:,}: {quote(lines['text'][0])} {problem}"
        )


def warn_about_items(path: AnyPath, texts: pl.Series, noun: str, problem: str) -> None:
    """Warn with the count of `texts` and the first of them, if there are any."""
    if len(texts):
        warn(f"{path}: {format_count(len(texts), noun)} {problem}, such as {quote(texts[0])}.")


def reject_unnamed_numbers(table: Table, specs: Sequence[ColumnSpec]) -> None:
    """Refuse a table such as a rating set: two columns beside numbers, none of them named."""
    is_named = table.selection or any(table.find_columns(spec) for spec in specs if spec.required)
    numeric = [i for i in table.find_numeric_columns() if i or not table.is_row_index(0)]
    if table.width > 2 and numeric and not is_named:
        raise table.make_ambiguity_error(specs)


def split_cells(frame: pl.DataFrame, column: str, *, at_commas: pl.Expr | bool) -> pl.DataFrame:
    r"""Return a row per item of `column`. Separators are |, ; and line breaks; `\,` is a comma."""
    cells = strip_markup(pl.col(column)).str.replace_all(r"\\,", "\0")
    cells = pl.when(at_commas).then(cells.str.replace_all(",", "|")).otherwise(cells)
    items = cells.str.extract_all(r"[^;|\n]+")
    frame = frame.with_columns(items).explode(column, empty_as_null=False)
    # pandas writes a list as ['a', 'b'], and a person puts a bullet before each item.
    item = pl.col(column).str.strip_chars().str.replace(r"""^\[?['"](.*)['"]\]?$|^[-•] """, "$1")
    frame = frame.with_columns(item.str.replace_all("\0", ","))
    return frame.filter(~pl.col(column).is_in(["", "[]"]))


def strip_markup(texts: pl.Expr) -> pl.Expr:
    """Remove Markdown and inline HTML from `texts`."""
    marked = pl.when(texts.str.contains(r"[*`\[_<&:-]")).then(texts)  # Replacing is slow.
    stripped = marked.str.replace_all(_MARKUP, "$1$2$3$4").str.replace_many(_ENTITIES)
    return stripped.fill_null(texts).str.strip_chars()


def build_lexicon(
    path: AnyPath,
    terms: pl.DataFrame,
    *,
    links: pl.DataFrame | None = None,
    relation: str = PARENT,
    definitions: pl.DataFrame | None = None,
) -> Lexicon:
    """Build a lexicon from frames that identify concepts by values of any one type.

    `terms` has concept and spelling, `links` source and target, and `definitions` concept and text.
    """
    spelling = pl.col("spelling")
    terms = terms.select("concept", strip_markup(spelling).str.replace_all(r"\s+", " "))
    is_too_long = spelling.str.len_chars() > MAX_TERM_LENGTH
    too_long = terms.filter(is_too_long)["spelling"]
    terms = terms.filter(~is_too_long, spelling != "").unique(maintain_order=True)
    if len(terms) <= len(too_long):
        raise InputError(f"{path} has no terms, or mostly long texts. Is it the right file?")
    if links is None:
        links = terms.clear().select(source="concept", target="concept")
    if definitions is None:
        definitions = terms.clear().select("concept", text="spelling")
    ids = pl.concat([terms["concept"], links["source"], links["target"], definitions["concept"]])
    ids = ids.unique(maintain_order=True)
    indices = pl.int_range(len(ids), dtype=pl.UInt32, eager=True)

    def encode_ids(*columns: str) -> pl.Expr:
        return pl.col(columns).replace_strict(ids, indices, return_dtype=pl.UInt32)

    senses = build_sense_table(terms.with_columns(encode_ids("concept")))
    links = links.select(encode_ids("source", "target"), relation=pl.lit(relation))
    links = links.filter(pl.col("source") != pl.col("target")).unique(maintain_order=True)
    texts = definitions.group_by(encode_ids("concept"), maintain_order=True).agg("text")
    related = pl.concat([links["source"], links["target"], texts["concept"]])
    concept = pl.col("concept")
    isolated = senses.filter(concept.is_unique(), ~concept.is_in(related.implode()))
    if len(isolated) == len(senses):
        raise InputError(f"{path} has no terms that are related or defined. Is it the right file?")
    warn_about_items(path, too_long, "term", f"of over {MAX_TERM_LENGTH} characters skipped")
    warn_about_items(path, isolated["spelling"], "term", "with no synonym, category or definition")
    words = split_words(texts["text"].list.join(" "))
    words = words.with_columns(texts["concept"].gather(words["concept"]))
    return Lexicon(str(path), "", Concepts(ids.cast(pl.String), links), senses, words)
