"""Read the tables that describe entities: their types, labels and surface forms."""

from collections.abc import Sequence

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._runtime.progress import notify
from wordgraft._tables.reader import read_table
from wordgraft._tables.specs import Columns, ColumnSpec
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_count, quote
from wordgraft.graph import statements as terms
from wordgraft.graph.statements import split_literals, strip_brackets
from wordgraft.graph.structure import UNKNOWN, Graph, find_indices

ENTITY = ColumnSpec("entity", ("entity_id", "id", "uri", "iri", "item", "qid", "node", "subject"))
TYPE = ColumnSpec("type", ("class", "type_id", "category", "kind"), nullable=True)
_LABEL_NAMES = ("pref_label", "preferred_label", "item_label", "name", "title", "word")
LABEL = ColumnSpec(
    "label", (*_LABEL_NAMES, "surface_form", "form", "mention", "anchor"), nullable=True
)
LANGUAGE = ColumnSpec("language", ("lang",), required=False)
COUNT = ColumnSpec("count", ("frequency", "freq", "uses", "n"), "count")

_LANGUAGE_TAG = r"^(?:[a-z]{2,3}(?:[-_][A-Za-z0-9]+)*)?$"


def read_types(graph: Graph, path: AnyPath, columns: Columns) -> pl.DataFrame:
    """Return the rows that the table at `path` adds to `Graph.types`."""
    table = read_table(path, (ENTITY, TYPE), columns, option="types", limited=False)
    rows = _parse_entity_table(table, (TYPE,), graph.entities).drop_nulls("type")
    return rows.select("entity", strip_brackets(rows["type"]).alias("class"))


def read_labels(graph: Graph, path: AnyPath, columns: Columns) -> pl.DataFrame:
    """Return the labels in the graph's language, as rows of `Graph.names`."""
    table = read_table(path, (ENTITY, LABEL, LANGUAGE), columns, option="labels", limited=False)
    return parse_labels(table, graph.entities, graph.language)


def parse_labels(table: Table, entities: pl.Series, language: str) -> pl.DataFrame:
    """Return the labels in `language` as rows of `Graph.names`, with indices into `entities`."""
    rows = _parse_entity_table(table, (LABEL, LANGUAGE), entities, language)
    names, literal_tags = split_literals(rows["label"])
    tags = literal_tags.fill_null(rows["language"]).fill_null("")
    rank = terms.LABEL_RANK + terms.rank_languages(pl.lit(tags), language)
    labels = rows.select("entity", name=names, rank=rank, count=0).drop_nulls("rank")
    if labels.is_empty():
        terms.warn_missing_language(table.name, language)
    elif count := len(rows) - len(labels):
        notify(f'{table.name}: dropped {format_count(count, "label")} not in "{language}".')
    return labels


def read_surface_forms(graph: Graph, path: AnyPath, columns: Columns) -> pl.DataFrame:
    """Return the surface forms and their counts, as rows of `Graph.names`."""
    table = read_table(path, (ENTITY, LABEL, COUNT), columns, option="surface_forms", limited=False)
    rows = _parse_entity_table(table, (LABEL, COUNT), graph.entities)
    return rows.select("entity", name="label", rank=terms.SURFACE_FORM_RANK, count="count")


def _parse_entity_table(
    table: Table, specs: Sequence[ColumnSpec], ids: pl.Series, language: str | None = None
) -> pl.DataFrame:
    """Return the entity's index in `ids` and the columns `specs`, for the rows about `ids`."""
    path = table.name
    entities = [_find_entities(table.get_column(index), ids) for index in range(table.width)]
    if all(column[0] is None for column in entities):
        table = table.promote_header(*(n for s in (ENTITY, *specs) for n in (s.name, *s.aliases)))
        entities = [column.tail(len(table)) for column in entities]
    counts = [column.drop_nulls().n_unique() for column in entities]
    # Labels and types can be ids too, so the header decides, and else the count of distinct ids.
    candidates = [index for index in table.find_columns(ENTITY) if counts[index]]
    candidates = candidates or [i for i, count in enumerate(counts) if 2 * count >= max(counts)]
    best = max(candidates, key=counts.__getitem__)
    if not counts[best]:
        raise InputError(
            f"{path}: no column holds ids of the graph's entities, such as "
            f"{quote(ids[0])}. Write them as the triples do."
        )
    if best != candidates[0] and not table.selection:
        raise table.make_ambiguity_error((ENTITY, *specs))
    inferred = {"entity": best}
    if table.width == 2:
        inferred[specs[0].name] = 1 - best
    elif language:
        inferred |= _infer_language(table, best, language)
    indices = table.resolve((ColumnSpec("entity", [table.get_column_name(best)]), *specs), inferred)
    rows = table.parse(specs, indices)
    is_parsed = table.rows["line"].is_in(rows["line"].implode())
    rows = rows.with_columns(entity=entities[indices["entity"][0]].filter(is_parsed))
    if COUNT in specs:
        table.filter(is_parsed).reject_rows(rows["count"] < 0, "has a negative count. Fix it.")
    if not (rows := rows.drop_nulls("entity"))[specs[0].name].count():
        raise InputError(f"{path}: the {specs[0].name} column is empty for the graph's entities.")
    if count := int(is_parsed.sum()) - len(rows):
        notify(f"{path}: dropped {format_count(count, 'row')} whose entity is not in the graph.")
    return rows


def _infer_language(table: Table, entity_index: int, language: str) -> dict[str, int]:
    """Find a column of tags that includes `language`: "dog" looks like a tag too."""
    for index in reversed(range(table.width)):
        tags = table.get_column(index)
        if index != entity_index and tags.str.contains(_LANGUAGE_TAG).sum() >= 0.9 * len(tags):
            rank = terms.rank_languages(pl.lit(tags.unique()), language)
            if pl.select(rank.count()).item():
                return {"language": index}
    return {}


def _find_entities(cells: pl.Series, entities: pl.Series) -> pl.Series:
    """Return each cell's index in `entities`, or null. Ids in NFD also match those in NFC."""
    ids = strip_brackets(cells)
    indices = find_indices(ids, entities).copy()
    retry = (indices == UNKNOWN) & (ids.str.len_bytes() > ids.str.len_chars()).to_numpy()
    if retry.any():
        indices[retry] = find_indices(ids.filter(retry).str.normalize(), entities)
    return pl.Series(indices).replace(UNKNOWN, None)
