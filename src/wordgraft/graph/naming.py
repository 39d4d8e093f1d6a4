"""Assigns keys to entities: one name for each entity, and one entity for each name."""

from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import polars as pl

from wordgraft.errors import format_count, quote
from wordgraft.graph.statements import ID_RANK, SURFACE_FORM_RANK, rank_languages
from wordgraft.graph.structure import Graph

# DBpedia's and Wikipedia's names may hold a slash, as in resource/AC/DC.
_NAMESPACE = r"^[a-z]+://(?:[^/]*pedia\.org/(?:resource|wiki)/|.*[/#])?"
# ConceptNet's /c/en/dog/n/wn/animal is a language, a word, and optionally a sense.
_CONCEPTNET = r"^(?:https?://(?:api\.)?conceptnet\.io)?/c/([a-z]{2,3}(?:-\w+)?)/([^/]+)"


@dataclass(frozen=True, eq=False)
class Naming:
    """Frames of entity, key and rank. The keys of `homonyms` went to more used entities."""

    keys: pl.DataFrame
    homonyms: pl.DataFrame
    unnamed_count: int
    """The count of entities without a name: blank nodes, and words of other languages."""

    def format_summary(self) -> str:
        """Describe the sources of the keys, and the dropped entities."""
        ranks = self.keys["rank"]
        forms = int((ranks == SURFACE_FORM_RANK).sum())
        from_ids = int((ranks == ID_RANK).sum())
        text = (
            f"{format_count(len(ranks), 'word')}: {forms:,} from surface forms, "
            f"{len(ranks) - forms - from_ids:,} from labels, {from_ids:,} from ids."
        )
        if self.homonyms.height:
            examples = ", ".join(map(quote, self.homonyms["key"].unique(maintain_order=True)[:3]))
            dropped = format_count(self.homonyms.height, "homonym")
            text += f" Dropped {dropped} of more used entities, such as {examples}."
        if self.unnamed_count:
            dropped = format_count(self.unnamed_count, "node")
            text += f" Dropped {dropped} without a name in the language."
        return text


def name_entities(graph: Graph) -> Naming:
    """Name each entity by its most frequent surface form, else its best label, else its id."""
    id_names = _parse_ids(graph.entities, graph.language)
    if graph.is_wordnet:
        # A synset id is not a name, so a synset without a word in the language is dropped.
        id_names = id_names.clear(len(id_names))
    degrees = sum(np.bincount(ends, minlength=len(id_names)) for ends in graph.triples.T[::2])
    entities = pl.DataFrame({"id_name": id_names, "degree": degrees}).with_row_index("entity")
    best_names = _select_best_names(graph.names, id_names)
    named = (
        entities.join(best_names, "entity", "left", maintain_order="left")
        .with_columns(pl.col("uses").fill_null(0), key=pl.coalesce("key", "id_name"))
        .drop_nulls("key")
        .sort("uses", "degree", descending=True, maintain_order=True)
        .select("entity", "key", pl.col("rank").fill_null(ID_RANK))
    )
    is_first = named["key"].is_first_distinct()
    return Naming(named.filter(is_first), named.filter(~is_first), entities.height - named.height)


def has_names(graph: Graph) -> bool:
    """Return whether `name_entities` would name any entity, without its memory cost."""
    if graph.names["name"].is_not_null().any():
        return True
    blocks = graph.entities.to_frame("id").iter_slices()
    return any(_parse_ids(block["id"], graph.language).count() for block in blocks)


def _select_best_names(names: pl.DataFrame, id_names: pl.Series) -> pl.DataFrame:
    """Return the best key, its rank and the total use count of each entity in `names`."""
    key = _convert_to_key(pl.col("name"))
    keyed = names.with_columns(pl.col("entity").cast(pl.UInt32), key=key)
    totals = keyed.group_by("entity", "key", "rank", maintain_order=True).agg(pl.sum("count"))
    candidates = totals.with_columns(
        # Of labels with equal rank and count, prefer the one that equals the id's name.
        differs_from_id=pl.col("key").ne_missing(id_names.gather(totals["entity"])),
        rank=pl.when(pl.col("key").is_not_null()).then("rank"),
        uses=pl.sum("count").over("entity"),
    )
    order = "rank", -pl.col("count"), "differs_from_id"
    ordered = candidates.sort(order, nulls_last=True, maintain_order=True)
    return ordered.unique("entity", keep="first").select("entity", "key", "rank", "uses")


def _parse_ids(ids: pl.Series, language: str) -> pl.Series:
    """Return each id's ConceptNet word, else the part after its namespace, else the id."""
    names = ids.str.replace(r"^([a-z]+://.*?)[/#]+$", "$1").str.replace(_NAMESPACE, "")
    named = ~ids.str.starts_with("_:")
    if ids.str.contains(_CONCEPTNET).any():
        tags, words = ids.str.extract_groups(_CONCEPTNET).struct.unnest()
        names = words.fill_null(names)
        rank = pl.select(rank_languages(pl.lit(tags.fill_null("")), language)).to_series()
        named &= rank.is_not_null()
    encoded = (names.str.contains("%", literal=True) & (names != ids)).arg_true()
    names = names.scatter(encoded, pl.Series(map(unquote, names.gather(encoded)), dtype=pl.String))
    return pl.select(pl.when(named).then(_convert_to_key(pl.lit(names)))).to_series()


def _convert_to_key(name: pl.Expr) -> pl.Expr:
    """Drop a qualifier such as " (band)", and join words by "_", which all formats can store."""
    joined = name.str.normalize().str.strip_chars().str.replace_all(r"[\s\x00-\x1f]+", "_")
    return joined.str.replace(r"(.)_\([^()]*\)$", "$1").replace("", None)
