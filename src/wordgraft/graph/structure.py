"""A knowledge graph as integer triples, and its construction from blocks of statements."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft.errors import InputError, format_count
from wordgraft.graph import statements as terms
from wordgraft.graph.statements import HEAD, LANGUAGE, RELATION, TAIL, TRIPLE_COLUMNS

Int32Array = NDArray[np.int32]

UNKNOWN = -1
NAMES = pl.Schema({"entity": pl.Int32, "name": pl.String, "rank": pl.Int32, "count": pl.Float64})


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A knowledge graph, as `read_graph` returns it.

    Relation r has two directions: 2r queries a head's tails, and 2r + 1 a tail's heads.

    Attributes:
        name: The graph's name in messages.
        entities: The entity ids. The other attributes refer to an entity by its index here.
        relations: The relation ids.
        triples: (triple_count, 3) indices of head, relation and tail; unique, sorted by relation.
        types: A frame of entity and class.
        subclasses: A frame of class and parent.
        signatures: A frame of direction, and the declared class of its answers.
        names: A frame of entity, name, rank (the lowest is used) and count of uses.
            A row with a null name only adds to the entity's count.
        language: The tag of the language in which entities are named.
        is_wordnet: Whether the defaults target word similarity instead of link prediction.
        files: The input files, which no output may replace.
        credits: The license terms of bundled data, for the output's provenance.
    """

    name: str
    entities: pl.Series
    relations: pl.Series
    triples: Int32Array
    types: pl.DataFrame
    subclasses: pl.DataFrame
    signatures: pl.DataFrame
    names: pl.DataFrame
    language: str = "en"
    is_wordnet: bool = False
    files: tuple[Path, ...] = ()
    credits: tuple[dict[str, Any], ...] = ()

    def __len__(self) -> int:
        return len(self.triples)

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {self.summary()}>"

    def summary(self) -> str:
        """Return the counts of triples, entities and relations as one line."""
        entities = "1 entity" if len(self.entities) == 1 else f"{len(self.entities):,} entities"
        relations = format_count(len(self.relations), "relation")
        return f"{format_count(len(self), 'triple')}, {entities}, {relations}"

    @cached_property
    def relation_slices(self) -> list[slice]:
        """The rows of `triples` that each relation has."""
        bounds = np.searchsorted(self.triples[:, 1], np.arange(len(self.relations) + 1))
        return [slice(start, end) for start, end in pairwise(bounds.tolist())]

    def encode(self, triples: pl.DataFrame) -> Int32Array:
        """Convert ids to indices.

        Args:
            triples: A frame of head, relation and tail ids.

        Returns:
            (triple_count, 3) indices, with -1 for an id that the graph lacks.
        """
        known_ids = (self.entities, self.relations, self.entities)
        return np.column_stack(list(map(find_indices, triples.select(TRIPLE_COLUMNS), known_ids)))


def find_indices(values: pl.Series, known: pl.Series) -> Int32Array:
    """Return each value's index in `known`, which has no duplicates, or UNKNOWN."""
    index = known.to_frame("id").with_row_index()
    rows = values.cast(known.dtype).to_frame("id").join(index, "id", "left", maintain_order="left")
    return rows["index"].cast(pl.Int32).fill_null(UNKNOWN).to_numpy()


def sort_unique(values: NDArray[Any]) -> NDArray[Any]:
    """Return np.unique(values), whose hashing is many times slower on millions of integers."""
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])


def pack_pairs(heads: Int32Array, tails: Int32Array) -> NDArray[np.int64]:
    """Pack each pair into one integer, which sorts by head and then by tail."""
    return heads.astype(np.int64) << 32 | tails


class GraphBuilder:
    """Accumulates blocks of statements, and stores each id once."""

    def __init__(self, language: str = "en") -> None:
        self.language = language
        self._foreign_label_count = 0
        self._node_dtype = pl.Categorical(pl.Categories.random())
        self._relation_dtype = pl.Categorical(pl.Categories.random())
        self._links: list[pl.DataFrame] = []
        self._schema: list[pl.DataFrame] = []
        self._names: list[pl.DataFrame] = []
        self._label_resources = terms.LabelResources()
        self.add_statements(terms.STATEMENTS.to_frame())

    def add_statements(self, statements: pl.DataFrame, *, include_links: bool = True) -> None:
        """Add the types and names in `statements`, and with `include_links` their triples."""
        statements = self._label_resources.extract_from(statements)
        node_dtype = self._node_dtype
        encoded = HEAD.cast(node_dtype), RELATION.cast(self._relation_dtype), TAIL.cast(node_dtype)
        if include_links:
            self._links.append(terms.select_links(statements).select(encoded))
        is_schema = RELATION.is_in(terms.TYPE + terms.SUBCLASS + terms.DOMAIN + terms.RANGE)
        self._schema.append(statements.filter(is_schema & LANGUAGE.is_null()).select(encoded))
        self._add_names(statements.filter(LANGUAGE.is_not_null()))

    def build_graph(self, name: str) -> Graph:
        """Return the graph, with entities and relations indexed in order of appearance."""
        self._add_names(self._label_resources.resolve_labels())
        schema = pl.concat(self._schema)
        links = self._pop_links(schema, name)
        nodes = pl.concat([links["head"], links["tail"].alias("head")]).unique(maintain_order=True)
        relations = links["relation"].unique(maintain_order=True)
        triples = _encode_links(links, nodes, relations)
        del links  # Lowers the peak memory, before the ids become strings.
        schema = schema.filter(~TAIL.cast(pl.String).str.contains(terms.BUILT_IN))
        types = _index_heads(schema.filter(RELATION.is_in(terms.TYPE)), nodes)
        subclasses = schema.filter(RELATION.is_in(terms.SUBCLASS))
        names = _index_heads(pl.concat(self._names), nodes).select(NAMES.names()).cast(NAMES)
        if self._foreign_label_count and names["rank"].is_null().all():
            terms.warn_missing_language(name, self.language)
        return Graph(
            name=name,
            entities=nodes.cast(pl.String),
            relations=relations.cast(pl.String),
            triples=triples,
            types=types.select("entity", TAIL.cast(pl.String).alias("class")),
            subclasses=subclasses.select(HEAD.alias("class"), parent=TAIL).cast(pl.String),
            signatures=_select_signatures(schema, relations.cast(pl.String)),
            names=names,
            language=self.language,
        )

    def _add_names(self, literals: pl.DataFrame) -> None:
        base_rank = RELATION.replace_strict(terms.LABEL_RANKS, default=None, return_dtype=pl.Int32)
        rank = base_rank + terms.rank_languages(LANGUAGE, self.language)
        count = pl.when(RELATION == terms.USE_COUNT).then(TAIL.cast(pl.Float64, strict=False))
        is_foreign = base_rank.is_not_null() & rank.is_null()
        self._foreign_label_count += literals.select(is_foreign.sum()).item()
        name = pl.when(rank.is_not_null()).then(TAIL)
        names = literals.select(HEAD, name=name, rank=rank, count=count)
        names = names.filter(pl.col("rank").is_not_null() | pl.col("count").is_not_null())
        self._names.append(
            names.with_columns(HEAD.cast(self._node_dtype), pl.col("count").fill_null(0))
        )

    def _pop_links(self, schema: pl.DataFrame, name: str) -> pl.DataFrame:
        """Return the links, except those of properties, schema parts and label resources."""
        links = pl.concat(self._links)
        self._links.clear()
        has_schema_type = TAIL.cast(pl.String).str.contains(terms.SCHEMA_TYPE)
        schema_ids = schema.filter(RELATION.is_in(terms.DOMAIN + terms.RANGE) | has_schema_type)
        label_ids = self._label_resources.list_ids().cast(self._node_dtype)
        if len(excluded := pl.concat([schema_ids["head"], label_ids])):
            links = links.filter(~HEAD.is_in(excluded.implode()) & ~TAIL.is_in(excluded.implode()))
        if links.is_empty():
            raise InputError(
                f"{name} has no triple that joins two entities, only literals or a schema. "
                "Add the file with the links."
            )
        return links


def _find_category_indices(ids: pl.Series, known: pl.Series) -> Int32Array:
    """Return `find_indices(ids, known)` by a lookup of the category codes, which needs no join."""
    codes = ids.to_physical().to_numpy()
    known_codes = known.to_physical().to_numpy()
    indices = np.full(max(codes.max(initial=0), known_codes.max()) + 1, UNKNOWN, np.int32)
    indices[known_codes] = np.arange(len(known))
    return indices.take(codes)


def _encode_links(links: pl.DataFrame, nodes: pl.Series, relations: pl.Series) -> Int32Array:
    pairs = pack_pairs(*(_find_category_indices(links[end], nodes) for end in ("head", "tail")))
    relation_indices = _find_category_indices(links["relation"], relations)
    frame = pl.DataFrame({"relation": relation_indices, "pair": pairs})
    # Relations are indexed in order of appearance, which is the order of the partitions.
    groups = [sort_unique(group["pair"].to_numpy()) for group in frame.partition_by("relation")]
    pairs = np.concatenate(groups)
    triples = np.empty((len(pairs), 3), np.int32)
    triples[:, 0] = pairs >> 32
    triples[:, 2] = pairs  # The cast keeps the lower 32 bits.
    triples[:, 1] = np.repeat(np.arange(len(groups), dtype=np.int32), list(map(len, groups)))
    return triples


def _index_heads(rows: pl.DataFrame, nodes: pl.Series) -> pl.DataFrame:
    rows = rows.with_columns(entity=_find_category_indices(rows["head"], nodes))
    return rows.filter(pl.col("entity") != UNKNOWN)


def _select_signatures(schema: pl.DataFrame, relations: pl.Series) -> pl.DataFrame:
    declared = schema.filter(RELATION.is_in(terms.DOMAIN + terms.RANGE))
    to_tails = 2 * pl.lit(find_indices(declared["head"], relations))
    direction = pl.when(RELATION.is_in(terms.RANGE)).then(to_tails).otherwise(to_tails + 1)
    signatures = declared.select(direction.alias("direction"), TAIL.cast(pl.String).alias("class"))
    return signatures.filter(pl.col("direction") >= 0)
