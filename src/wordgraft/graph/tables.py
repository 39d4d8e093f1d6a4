"""Reads tables of triples, and infers their header and columns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._tables.cells import NUMBER, parse_booleans
from wordgraft._tables.reader import stream_table
from wordgraft._tables.resolver import resolve_columns
from wordgraft._tables.specs import Columns, ColumnSpec, normalize_name
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_count, format_option, quote, warn
from wordgraft.graph import statements as terms
from wordgraft.graph.statements import split_literals, strip_brackets

# One of these names identifies a header such as "drug,relation,protein".
RELATION_NAMES = ("relation", "predicate", "relationship", "relation_id", "relation_type")
_RELATION_ABBREVIATIONS = ("r", "p", "property", "rel", "pred", "rel_type", "edge_type", "metaedge")
TRIPLE = (
    ColumnSpec("head", ("subject", "h", "s", "subj", "head_id", "node1", "entity1", "e1", "lhs")),
    ColumnSpec("relation", (*RELATION_NAMES, *_RELATION_ABBREVIATIONS)),
    ColumnSpec("tail", ("object", "t", "o", "obj", "tail_id", "node2", "entity2", "e2", "rhs")),
)
# An edge list's names. Beside those of TRIPLE, "source" or "label" means something else.
EDGE = (
    ColumnSpec("source", ("from", "start", "source_id", "start_id", "src", "head_entity")),
    ColumnSpec("edge", ("relation_name", "link", "interaction", "type", "label")),
    ColumnSpec("target", ("to", "end", "target_id", "end_id", "dst", "tail_entity")),
)
TRUTH = ColumnSpec("truth", required=False, repeated=True)
# Under another name, such as "negated", true need not mean a true triple.
TRUTH_NAMES = (
    *("label", "true", "is_true", "sign", "polarity", "positive", "is_positive", "y", "valid"),
    *("correct", "gold", "class", "target", "value", "weight", "score", "confidence"),
)


def iter_table_statements(
    path: AnyPath, columns: Columns, malformed: terms.MalformedLines, relations: pl.Series | None
) -> Iterator[pl.DataFrame]:
    """Yield the true triples of a table. Known `relations` help to find their column."""
    blocks, second_pass = (stream_table(path, TRIPLE, columns, "triples") for _ in range(2))
    first = _detect_header(next(blocks), relations)
    indices = resolve_columns(first, (*TRIPLE, TRUTH), _infer_columns(first, relations))
    if not (indices["truth"] or "truth=" in first.selection):
        unused = first.find_unused(indices)
        indices["truth"] = _find_truth_columns(first, islice(second_pass, 1, None), unused)
    first.report(indices)
    true_count = false_count = 0
    for table in chain([first], blocks):
        head, relation, tail = (strip_brackets(table.get_column(*indices[s.name])) for s in TRIPLE)
        is_valid = table.rows["cells"].list.len() <= table.width
        is_valid &= (head != "") & (relation != "") & (tail != "")
        malformed.add_rows(table, ~is_valid, "is not one head, one relation and one tail")
        is_true = is_valid
        for index in indices["truth"]:
            truth = parse_booleans(table.get_column(index))
            malformed.add_rows(table, is_valid & truth.is_null(), "is neither true nor false")
            is_valid = is_valid & truth.is_not_null()
            is_true = is_true & truth.fill_null(False)
        true_count += int(is_true.sum())
        false_count += int((is_valid & ~is_true).sum())
        cells = [head, relation, *split_literals(tail)]
        yield pl.DataFrame(cells, terms.STATEMENTS).filter(is_true)
    if false_count:
        names = " or ".join(f"column {index + 1}" for index in indices["truth"])
        if not true_count:
            raise InputError(f"{path}: {names} marks every triple as false. Give true ones.")
        warn(f"{path}: dropped {format_count(false_count, 'triple')} that {names} marks as false.")


def _find_named_columns(table: Table) -> list[list[int]]:
    """Return the columns that the header names as the head, the relation and the tail."""
    return [
        table.find_columns(triple_spec) or table.find_columns(edge_spec)
        for triple_spec, edge_spec in zip(TRIPLE, EDGE, strict=True)
    ]


def _detect_header(table: Table, relations: pl.Series | None) -> Table:
    """Tell a header from a first triple that consists of header names, such as "start to end"."""
    has_names = any(item.rpartition("=")[2].strip("0123456789") for item in table.selection)
    is_unknown = not any(_find_named_columns(table))
    if has_names or (table.header and (is_unknown or table.find_numeric_columns())):
        return table
    without_header = table.demote_header()
    if not len(with_header := without_header.promote_header()):
        return without_header
    head, relation, tail = _find_named_columns(with_header)
    row = list(with_header.header or ())
    if relation:
        # A triple's relation recurs below it, or in the graph. A column's name does not.
        name = row[relation[0]]
        recurs = name in with_header.get_column(relation[0])
        recurs |= relations is not None and name in relations
        is_relation_name = normalize_name(name) in map(normalize_name, RELATION_NAMES)
        header_evidence = bool(head and tail) + is_relation_name
        return with_header if header_evidence > int(recurs) else without_header
    if head and tail:
        cells = pl.concat(map(with_header.get_column, range(with_header.width)))
        if not (table.selection or cells.is_in(row).any()):
            raise without_header.make_ambiguity_error(TRIPLE)
        option = format_option("columns", row)
        warn(f"{table.name}: the first row was read as a triple. If it is a header, give {option}.")
    return without_header


def _infer_columns(table: Table, relations: pl.Series | None) -> dict[str, int]:
    """Return the head, relation and tail columns by an edge list's names, or else by their ids."""
    named = _find_named_columns(table)
    if all(len(indices) == 1 for indices in named):
        return {spec.name: index for spec, [index] in zip(TRIPLE, named, strict=True)}
    ids = {index: strip_brackets(table.get_column(index).unique()) for index in range(table.width)}
    for index, cells in list(ids.items()) if len(ids) > 3 else ():
        # Row numbers, weights, booleans, and the full stop of N-Triples are not ids.
        is_value = cells.str.contains(rf"{NUMBER}|^\.?$") | parse_booleans(cells).is_not_null()
        if is_value.sum() >= 0.9 * len(cells):
            del ids[index]
    if len(ids) == 3 and (relation := _find_relation_column(table, ids, relations)) is not None:
        head, tail = (index for index in ids if index != relation)
        return {"head": head, "relation": relation, "tail": tail}
    if not table.selection:
        raise table.make_ambiguity_error(TRIPLE)
    return {}


def _find_relation_column(
    table: Table, ids: dict[int, pl.Series], relations: pl.Series | None
) -> int | None:
    """Return which of three columns holds the relations, given their distinct `ids`, if clear."""
    first, second, third = columns = list(ids.values())
    # In order of evidence: the header, known relations, ids that heads and tails share, few ids.
    # The first test decides in which the best column scores over min_ratio times the second best.
    for min_ratio, scores in (
        (1, [index in table.find_columns(TRIPLE[1]) for index in ids]),
        (2, [relations is not None and _compute_jaccard(cells, relations) for cells in columns]),
        (2, list(map(_compute_jaccard, (second, first, first), (third, third, second)))),
        (1, [0, len(second) == min(map(len, columns)), 0]),
        (5, [1 / len(cells) for cells in columns]),
    ):
        _, (second_score, _), (best_score, best) = sorted(zip(scores, ids, strict=True))
        if best_score > min_ratio * second_score:
            return best
    return None


def _compute_jaccard(first: pl.Series, second: pl.Series) -> float:
    shared_count = int(first.is_in(second.implode()).sum())
    return shared_count / (len(first) + len(second) - shared_count)


def _find_truth_columns(first: Table, rest: Iterable[Table], unused: list[int]) -> list[int]:
    """Return the `unused` columns that mark some triples as false, judged by all rows."""
    counts = {index: Counter[str]() for index in unused if index or not first.is_row_index(0)}
    for table in chain([first], rest):
        for index, count in list(counts.items()):
            cells = table.get_column(index)
            values = parse_booleans(cells)
            count.update(rows=len(cells), text=values.null_count(), false=int((~values).sum()))
            count.update(zero=int(cells.str.contains(r"^0[0.,eE+]*$").sum()))
            has_weights = cells.filter(values.is_null()).str.contains(NUMBER).any()
            if has_weights or 2 * count["text"] > count["rows"]:
                del counts[index]
        if not counts:
            break
    named = first.find_columns(replace(TRUTH, aliases=TRUTH_NAMES))
    columns = []
    for index, count in counts.items():
        # Some benchmarks pad their rows with zeros, and pandas numbers its unnamed columns.
        if not count["false"] or (index not in named and count["zero"] == count["rows"]):
            continue
        name = first.get_column_name(index)
        if index in named or name.removeprefix("column ").isdecimal():
            columns.append(index)
            continue
        problem = f"{first.name}: the column {quote(name)} may mark false triples"
        hint = f"If false means a false triple, add truth={name} to {format_option('columns')}"
        if not first.selection:
            raise InputError(f"{problem}. {hint}; to ignore it, add truth= instead.")
        warn(f"{problem}, but all were read as true. {hint}.")
    return columns
