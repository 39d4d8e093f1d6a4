"""Reads a Graph from tables, RDF files or the bundled WordNet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

import polars as pl

from wordgraft._io.inputs import AnyPath, split_archive_path
from wordgraft._runtime.forking import check_not_forked
from wordgraft._runtime.parallel import map_in_threads
from wordgraft._runtime.progress import track_progress
from wordgraft._tables import Columns, parse_columns
from wordgraft.errors import InputError
from wordgraft.graph import statements as terms
from wordgraft.graph.entity_tables import read_labels, read_surface_forms, read_types
from wordgraft.graph.rdf import detect_rdf_format, iter_rdf_statements
from wordgraft.graph.statements import HEAD, LANGUAGE, RELATION, TAIL
from wordgraft.graph.structure import NAMES, UNKNOWN, Graph, GraphBuilder, find_indices
from wordgraft.graph.tables import iter_table_statements
from wordgraft.lexicon import WordNet
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.vectors.provenance import build_credit

Paths = AnyPath | Sequence[AnyPath] | None

# WordNet also stores the inverses of these relations, and TransE learns both directions anyway.
_INVERSE_RELATIONS = "hyponym$|meronym$|_member$"


def read_graph(
    triples: Paths,
    *,
    types: Paths = (),
    labels: Paths = (),
    surface_forms: Paths = (),
    language: str = "en",
    columns: Columns = None,
    skip_malformed: bool = False,
) -> Graph:
    """Read a knowledge graph. Each argument that takes a file also takes a list of files.

    Args:
        triples: Tables of triples or RDF files; or "wordnet" for the bundled WordNet.
        types: Tables of entity and type, or RDF schemas. They add no triples.
        labels: Tables of entity, label and optionally language, or RDF files with labels.
        surface_forms: Tables of entity, surface form and count.
        language: The tag of the language in which to name the entities.
        columns: The head, relation and tail columns, by name or by number from 1. A mapping
            gives columns by argument or file name, as in `{"labels": ["id", "name"]}`.
        skip_malformed: Skip and count malformed lines, instead of raising an error.

    Returns:
        The graph, with duplicate triples removed.

    Raises:
        InputError: A file is unreadable or malformed, or its columns are ambiguous.
    """
    paths = {"triples": triples, "types": types, "labels": labels, "surface_forms": surface_forms}
    return load_graph(paths, language, parse_columns(columns, paths, "triples"), skip_malformed)


def load_graph(
    paths: Mapping[str, Paths], language: str, columns: Columns, skip_malformed: bool
) -> Graph:
    """Implement `read_graph`, given its `paths` by keyword and its parsed `columns`."""
    check_not_forked()
    sources, types, labels, forms = (
        _list_paths(paths[option]) for option in ("triples", "types", "labels", "surface_forms")
    )
    if not sources:
        raise InputError("No triples were given. Name a file, or wordnet.")
    files = [*types, *labels, *forms]
    rdf_files = [path for path in files if detect_rdf_format(path)]
    if any(source in ("wordnet", "bundled") for source in sources):
        if len(sources) > 1 or rdf_files:
            raise InputError("wordnet cannot be joined with other triples or RDF. Give it alone.")
        graph = _build_wordnet_graph(language)
    else:
        builder = GraphBuilder(language)
        for path in dict.fromkeys([*sources, *rdf_files]):
            # One thread adds a block while this one reads the next.
            add_block = partial(builder.add_statements, include_links=path in sources)
            list(
                map_in_threads(
                    add_block, _iter_statements(path, columns, skip_malformed), threads=1
                )
            )
        graph = builder.build_graph(f"{sources[0]}{' and others' if sources[1:] else ''}")
        files = [*sources, *files]
    forms, labels, types = (
        [path for path in group if path not in rdf_files] for group in (forms, labels, types)
    )
    names = [read_surface_forms(graph, path, columns) for path in forms]
    names += [read_labels(graph, path, columns) for path in labels]
    type_rows = [read_types(graph, path, columns) for path in types]
    return replace(
        graph,
        types=pl.concat([graph.types, *type_rows]),
        names=pl.concat([*(frame.cast(NAMES) for frame in names), graph.names]),
        files=tuple(split_archive_path(path)[0].absolute() for path in files),
    )


def read_triples(
    path: AnyPath, graph: Graph, *, columns: Columns = None, skip_malformed: bool = False
) -> pl.DataFrame:
    """Read validation or test triples.

    Args:
        path: A table or an RDF file. Triples that it marks as false are dropped.
        graph: The training graph, whose relations help to identify the columns.
        columns: As in `read_graph`.
        skip_malformed: As in `read_graph`.

    Returns:
        A frame of head, relation and tail ids.

    Raises:
        InputError: The file is unreadable or malformed, or has no triple.
    """
    triples = terms.select_links(_read_statements(path, columns, skip_malformed, graph.relations))
    if triples.is_empty():
        raise InputError(f"{path} has no triple that joins two entities. Is it the right file?")
    return triples


def read_rdf(path: AnyPath, *, skip_malformed: bool = False) -> pl.DataFrame:
    """Read the statements of an RDF file. SKOS-XL labels become plain SKOS literals.

    Args:
        path: An N-Triples, N-Quads, Turtle, TriG, RDF/XML or JSON-LD file.
        skip_malformed: As in `read_graph`.

    Returns:
        A frame of head, relation, tail and language. The language is null unless the tail is a
        literal, and then its tag or the empty string.

    Raises:
        InputError: The file is unreadable, malformed or not RDF.
    """
    if detect_rdf_format(path) is None:
        raise InputError(f"{path} is not RDF. Give Turtle, N-Triples, RDF/XML or JSON-LD.")
    return _read_statements(path, None, skip_malformed)


def _list_paths(paths: Paths) -> list[AnyPath]:
    return [paths] if isinstance(paths, str | PathLike) else list(paths or ())


def _read_statements(
    path: AnyPath, columns: Columns, skip_malformed: bool, relations: pl.Series | None = None
) -> pl.DataFrame:
    check_not_forked()
    blocks = _iter_statements(path, columns, skip_malformed, relations)
    labels = terms.LabelResources()
    statements = labels.extract_from(pl.concat([terms.STATEMENTS.to_frame(), *blocks]))
    resources = labels.list_ids().implode()
    is_about_label = HEAD.is_in(resources) | (TAIL.is_in(resources) & LANGUAGE.is_null())
    return pl.concat([statements.filter(~is_about_label), labels.resolve_labels()])


def _iter_statements(
    path: AnyPath, columns: Columns, skip_malformed: bool, relations: pl.Series | None = None
) -> Iterator[pl.DataFrame]:
    malformed = terms.MalformedLines(str(path), skip_malformed)
    if rdf_format := detect_rdf_format(path):
        blocks = iter_rdf_statements(path, rdf_format, malformed)
    else:
        blocks = iter_table_statements(path, columns, malformed, relations)
    with track_progress(f"Reading {path}") as advance:
        for block in blocks:
            yield block
            advance(block.height)
    malformed.warn_skipped()


def _build_wordnet_graph(language: str) -> Graph:
    """Return the graph of synsets, named by the words of `language`."""
    wordnet = WordNet.bundled()
    credits = [build_credit("WordNet")]
    if language.lower().partition("-")[0] == "en":
        # Most senses have a count of 0, and there WordNet's order of senses decides.
        count = pl.col("count") + 1 / (1 + pl.col("rank"))
        senses = wordnet.senses.select("synset", "spelling", count=count)
    else:
        lexicon = load_lexicon(language)
        senses = lexicon.senses.select("spelling", synset="concept", count="weight")
        credits.append(build_credit(lexicon.name, terms=lexicon.terms))
    ids = wordnet.synsets["id"]
    source, target, relation = wordnet.pointers.select("source", "target", "relation")
    links = pl.select(head=ids.gather(source), relation=relation, tail=ids.gather(target))
    links = links.filter(~RELATION.str.contains(_INVERSE_RELATIONS) & (source != target))
    builder = GraphBuilder(language)
    builder.add_statements(links.with_columns(language=pl.lit(None, pl.String)))
    graph = builder.build_graph("WordNet")
    entities = find_indices(ids.gather(senses["synset"]), graph.entities)
    rank = terms.SURFACE_FORM_RANK
    names = senses.select(entity=entities, name="spelling", rank=rank, count="count")
    names = names.filter(pl.col("entity") != UNKNOWN).cast(NAMES)
    return replace(graph, names=names, is_wordnet=True, credits=tuple(credits))
