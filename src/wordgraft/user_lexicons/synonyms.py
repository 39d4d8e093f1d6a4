"""Read synonyms: a table, or the rules of Solr and Elasticsearch as text or JSON."""

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._runtime.progress import notify
from wordgraft._tables.cells import MISSING_TEXT, parse_booleans
from wordgraft._tables.reader import read_table
from wordgraft._tables.specs import ColumnIndices, Columns, ColumnSpec, normalize_name
from wordgraft._tables.table import Table
from wordgraft.errors import format_count, format_option, warn
from wordgraft.lexicon import Lexicon
from wordgraft.user_lexicons import parsing

_TERM_NAMES = (
    *("word", "w", "v", "name", "phrase", "keyword", "synonym", "alias", "variant"),
    *("canonical", "preferred", "preferred term", "abbreviation", "acronym", "expansion"),
    *("neighbor", "neighbour", "replacement", "alternative", "misspelling", "correction"),
)
_TERMS = ColumnSpec("term", _TERM_NAMES, repeated=True)
_LIST = ColumnSpec("synonyms", ("aliases", "variants"), required=False, repeated=True)
_FLAG_NAMES = "label", "relation", "type", "match", "gold", "class", "score", "similarity", "rating"
_FLAG = ColumnSpec("is_synonym", _FLAG_NAMES, required=False)
_GROUP = ColumnSpec("group", ("group id", "concept id", "synset", "concept", "id"), required=False)
# These are column names only in pairs, since each is also a common word.
_HEADER_PAIRS = (
    "source/target from/to left/right a/b old/new before/after input/output first/second us/uk "
    "american/british incorrect/correct wrong/right short/long key/value original/replacement"
)
_HEADER_LINE = r"(?i)\w+1,\w+2\b|\w+,synonyms?\d?(?:,|$)"  # No Solr rule looks like this.
# A tab between two terms, or a semicolon on a side of a rule that has no comma.
_OTHER_SEPARATOR = r"[^\s,>\\] *\t\s*[^\s,=]|(?:^|=>)[^,=&]*\w *;\s*\w[^,=]*(?:$|=>)"
# Private-use characters replace the escaped characters while a rule is split.
_MASKS = {mark: chr(0x10FF00 + index) for index, mark in enumerate('\\,=>|"')}


def read_synonyms(path: AnyPath, columns: Columns = None) -> Lexicon:
    """Read a synonyms file, whose format is determined by its content and its extension."""
    if (document := parsing.read_json(path)) is not None:
        rules = pl.Series("text", _extract_rules(path, document, is_rule=True), pl.String)
        return _parse_rules(path, rules.to_frame().with_row_index("line", 1), unit="rule")
    if (lines := parsing.read_content_lines(path, columns, "synonyms")) is not None:
        text = lines["text"]
        is_group = text.str.contains(",") & ~text.str.contains(r"[^,\s] *\t *[^,\s]")
        has_header = re.match(_HEADER_LINE, text[0])
        is_table = has_header or parsing.has_table_suffix(path) or 2 * is_group.sum() < len(lines)
        if not is_table or text.str.contains("=>").any():
            return _parse_rules(path, lines, unit="line")
    return parsing.build_lexicon(path, _read_groups(path, columns))


def _extract_rules(path: AnyPath, node: object, *, is_rule: bool) -> Iterator[str]:
    """Yield in Solr's syntax the rules of a synonyms set, index settings or a managed resource."""
    match node:
        case {"managedMap": dict(mapping)} if all(isinstance(v, list) for v in mapping.values()):
            for term, targets in mapping.items():
                left, *right = (re.sub(r"\W", r"\\\g<0>", str(text)) for text in (term, *targets))
                yield from (f"{left} => {target}" for target in right)
        case {"synonyms_set": list(rules), **other}:
            if isinstance(count := other.get("count"), int) and count > len(rules):
                warn(f"{path} has {len(rules):,} of the set's {count:,} rules. Export all pages.")
            texts = [rule.get("synonyms") for rule in rules if isinstance(rule, dict)]
            yield from _extract_rules(path, texts, is_rule=True)
        case dict():
            is_filter = node.get("type") in ("synonym", "synonym_graph")
            has_rules = is_filter or node.keys() <= {"id", "synonyms"}
            for key, value in node.items():
                yield from _extract_rules(path, value, is_rule=has_rules and key == "synonyms")
        case list():
            for item in node:
                yield from _extract_rules(path, item, is_rule=is_rule and isinstance(item, str))
        case str() if is_rule:
            yield from (line for line in node.splitlines() if line.strip() and line[0] != "#")


def _parse_rules(path: AnyPath, lines: pl.DataFrame, unit: str) -> Lexicon:
    """Parse rules as Lucene's SolrSynonymParser does: no header, and no inline comments."""
    text, spelling = pl.col("text"), pl.col("spelling")
    prolog = lines.filter(text.str.contains(r"^s\(\d+,\d+,'"))
    parsing.reject_lines(path, prolog, "is in WordNet's Prolog format. Use Solr's format.", unit)
    unquoted = text.str.replace('^"([^"]*)"$', "$1")  # A spreadsheet quotes a whole rule.
    masked = unquoted.str.replace_many({f"\\{mark}": mask for mark, mask in _MASKS.items()})
    invalid = lines.filter(masked.str.contains(r"=>.*=>|^[\s,]*=>|=>[\s,]*$"))
    parsing.reject_lines(path, invalid, "needs at most one =>, with a term on each side.", unit)
    has_other_separator = masked.str.contains(_OTHER_SEPARATOR)
    problem = r"separates terms by a tab or a semicolon. Use commas, or write \; within a term."
    parsing.reject_lines(path, lines.filter(has_other_separator), problem, unit)
    notify(f"{path}: {format_count(len(lines), 'rule')} in Solr's format, which has no header")
    # `side` is -1 in a group, 0 left of =>, and 1 right of it.
    terms = lines.select(concept=pl.col("line").cast(pl.String), spelling=masked.str.split("=>"))
    terms = terms.with_columns(side=pl.when(spelling.list.len() == 1).then([-1]).otherwise([0, 1]))
    terms = terms.explode("spelling", "side", empty_as_null=False)
    terms = terms.with_columns(spelling.str.split(",")).explode("spelling", empty_as_null=False)
    # Neither Solr's query weight, as in truck|0.9, nor surrounding quotes are part of a term.
    term = spelling.str.strip_chars().str.replace(r"\|\d*\.?\d+$", "").str.replace('^"(.+)"$', "$1")
    term = term.str.replace_all(r"\\(.)", "$1").str.replace_many([*_MASKS.values()], [*_MASKS])
    terms = terms.with_columns(term).filter(spelling != "")

    # Terms with the same targets form one concept, and each target is a concept of its own.
    mappings = _merge_mappings(terms)
    terms = terms.join(mappings.drop("target"), "spelling", "left", maintain_order="left")
    concept = pl.when(side=-1).then("concept").when(side=0).then("source").fill_null("=" + spelling)
    links = mappings.drop("spelling").explode("target", empty_as_null=False)
    terms = terms.with_columns(concept=concept)
    return parsing.build_lexicon(path, terms, links=links, relation=parsing.REPLACEMENT)


def _merge_mappings(terms: pl.DataFrame) -> pl.DataFrame:
    """Return each mapped spelling, its `target` concepts over all rules, and an id for these."""
    own_concept = "=" + pl.col("spelling")
    targets = terms.filter(side=1).select("concept", target=own_concept)
    pairs = terms.filter(side=0).join(targets, "concept").select("spelling", "target")
    mapped = pairs.filter(pl.col("target") != own_concept)
    # Terms that map to each other would swap rows, so each also maps to itself.
    inverse = mapped.select(spelling=pl.col("target").str.slice(1), target=own_concept)
    mutual = mapped.join(inverse, pairs.columns, "semi").with_columns(target=own_concept)
    groups = terms.filter(side=-1).select("spelling", target="concept")
    pairs = pl.concat([pairs, mutual, groups]).join(mapped, "spelling", "semi")
    mappings = pairs.unique().sort("target").group_by("spelling", maintain_order=True).agg("target")
    return mappings.with_columns(source=">" + pl.col("target").list.join("\0"))


def _read_groups(path: AnyPath, columns: Columns) -> pl.DataFrame:
    """Return concept and spelling from a table with a group per row, or with a group column."""
    specs = [_TERMS, _LIST, _FLAG, _GROUP]
    table = read_table(path, specs, columns, option="synonyms", min_width=2)
    top_row = set(map(normalize_name, table.rows["cells"][0]))
    if any(set(pair.split("/")) <= top_row for pair in _HEADER_PAIRS.split()):
        table = table.promote_header()
    indices = _resolve_columns(table, specs)
    for index in indices["is_synonym"]:
        flags = _parse_flags(table.get_column(index))
        hint = f"To ignore the column, use {format_option('columns', 'synonyms:is_synonym=')}."
        table.reject_rows(flags.is_null(), f"is labeled neither true nor false. {hint}")
        skipped = table.get_column(0).filter(~flags)
        parsing.warn_about_items(path, skipped, "row", "labeled false skipped")
        table = table.filter(flags)
    # Groups differ in length, and a list in the last column may lack its quotes.
    last = table.width - 1
    if last not in indices["synonyms" if table.header else "term"]:
        table.check_width()
    concepts = table.get_column(*indices["group"]) if indices["group"] else table.rows["line"]
    table.reject_rows(concepts.cast(pl.String) == "", "has no group. Fix or remove it.")
    column = pl.int_ranges(pl.col("cells").list.len())
    cells = table.rows.select("line", concept=concepts, text="cells", column=column)
    cells = cells.explode("text", "column", empty_as_null=False)
    is_list = pl.col("column").clip(0, last).is_in(indices["synonyms"])
    is_term = pl.col("column").clip(0, last).is_in(indices["term"])
    lists = cells.filter(is_term, pl.col("text").str.contains(r"\S, \S"))
    if not table.selection and 4 * len(lists) > len(table):
        hint = format_option("columns", "synonyms:1,synonyms=2")
        parsing.reject_lines(path, lists, f"may be a term or a list. Pick columns, as in {hint}.")
    terms = parsing.split_cells(cells.filter(is_term | is_list), "text", at_commas=is_list)
    return terms.filter(~pl.col("text").is_in(MISSING_TEXT)).rename({"text": "spelling"})


def _resolve_columns(table: Table, specs: list[ColumnSpec]) -> ColumnIndices:
    """Resolve `specs`, and refuse a table that has true and false values of unknown meaning."""
    counts = (_parse_flags(table.get_column(index)).count() for index in range(table.width))
    flags = {index for index, count in enumerate(counts) if count > len(table) / 2}
    if flags.union(table.find_numeric_columns()).isdisjoint(table.find_columns(_FLAG)):
        terms = replace(_TERMS, aliases=(*_TERM_NAMES, "label"))
        specs = [terms, _LIST, replace(_FLAG, aliases=()), _GROUP]
    parsing.reject_unnamed_numbers(table, specs)
    has_one_name = len(table.find_columns(specs[0]) + table.find_columns(_LIST)) == 1
    has_groups = "group=" in "".join(table.selection) if table.selection else has_one_name
    indices = {"group": [], **table.resolve(specs if has_groups else specs[:-1])}
    flags -= {*indices["is_synonym"], *indices["group"], 0}
    column_count = len(indices["term"] + indices["synonyms"] + indices["group"])
    if column_count < 2 or (flags and not table.selection):
        raise table.make_ambiguity_error(specs)
    return indices


def _parse_flags(cells: pl.Series) -> pl.Series:
    """Parse booleans, and relation names of which only "synonym" is true."""
    cells = cells.str.replace(r"(?i)^(?:syn(?:onym(?:s|y|ous)?)?|same|equivalent)$", "true")
    negative = r"(?i)^(?:ant|antonym\w*|hyp\w+nym\w*|opposite|(?:un)?related|no[nt]\W?synonym)$"
    return parse_booleans(cells.str.replace(negative, "false"))
