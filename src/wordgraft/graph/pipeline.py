"""Converts files of triples to a file of vectors in one call."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._tables import Columns, parse_columns
from wordgraft.errors import InputError, OutputError, format_option
from wordgraft.formats import check_output
from wordgraft.graph.naming import has_names
from wordgraft.graph.ranking import LinkScores
from wordgraft.graph.reading import Paths, load_graph, read_triples
from wordgraft.graph.structure import Graph
from wordgraft.graph.transe import Embedding, TransE


@dataclass(frozen=True, eq=False)
class GraphResult:
    """The result of `embed_graph`.

    Attributes:
        embedding: The trained vectors, with their graph and hyperparameters.
        rows: The count of rows written.
        summary: The sources of their keys, and the dropped entities.
        scores: Link prediction scores, or None without test triples.
    """

    embedding: Embedding
    rows: int
    summary: str
    scores: LinkScores | None

    def to_dict(self) -> dict[str, Any]:
        """Return what `wordgraft graph --json` prints."""
        no_scores = {field.name: 0 if field.type is int else None for field in fields(LinkScores)}
        graph = self.embedding.graph
        return {
            **(asdict(self.scores) if self.scores else no_scores),
            "triples": len(graph),
            "entities": len(graph.entities),
            "relations": len(graph.relations),
            "typed_directions": self.embedding.typed_directions,
            "vectors": self.rows,
            "epochs_run": self.embedding.epochs,
            "settings": asdict(self.embedding.hyperparameters),
        }


def embed_graph(
    triples: Paths,
    output: AnyPath,
    *,
    model: TransE | None = None,
    valid: AnyPath | None = None,
    test: AnyPath | None = None,
    types: Paths = (),
    labels: Paths = (),
    surface_forms: Paths = (),
    language: str = "en",
    ids: bool = False,
    columns: Columns = None,
    skip_malformed: bool = False,
    checkpoint: AnyPath | None = None,
    on_read: Callable[[Graph], None] | None = None,
) -> GraphResult:
    """Read a graph, train on it, and write its entities' vectors, as `wordgraft graph` does.

    Args:
        triples: As in `read_graph`.
        output: The vector file, whose extension gives the format.
        model: The training settings; by default `TransE()`.
        valid: A file of triples on which to stop early.
        test: A file of triples on which to score link prediction.
        types: As in `read_graph`.
        labels: As in `read_graph`.
        surface_forms: As in `read_graph`.
        language: As in `read_graph`.
        ids: Key all entities by id, not by word.
        columns: As in `read_graph`. `valid` and `test` default to the columns of `triples`.
        skip_malformed: As in `read_graph`.
        checkpoint: As in `TransE.fit`.
        on_read: Called with the graph before training starts.

    Returns:
        The embedding, the count of rows written, and the scores on `test`.

    Raises:
        InputError: A file is unreadable or malformed, or no entity has a name in `language`.
        OutputError: `output` or `checkpoint` cannot be written, or would replace an input.
    """
    paths = {"triples": triples, "types": types, "labels": labels, "surface_forms": surface_forms}
    paths |= {"valid": valid, "test": test}
    check_output(output, reads=list(paths.values()), writes=[checkpoint])
    selections = parse_columns(columns, paths, "triples")
    graph = load_graph(paths, language, selections, skip_malformed)
    if on_read:
        on_read(graph)
    if ids and ".bin" in Path(output).suffixes and graph.entities.str.contains(" ").any():
        raise OutputError(f"{output} cannot hold ids with spaces. Write a .safetensors file.")
    if not ids and not has_names(graph):
        raise InputError(
            f'No entity of {graph.name} has a name in "{language}". Give {format_option("labels")}'
            f", another {format_option('language')}, or {format_option('ids', True)}."
        )

    def read_split(path: AnyPath | None, option: str) -> pl.DataFrame | None:
        if path is None:
            return None
        override = {"triples": selections[option]} if option in selections else {}
        return read_triples(
            path, graph, columns=selections | override, skip_malformed=skip_malformed
        )

    # Read before training, so that a bad file is refused early.
    test_triples = read_split(test, "test")
    embedding = (model or TransE()).fit(graph, read_split(valid, "valid"), checkpoint)
    row_count = embedding.save(output, ids=ids)
    summary = f"{row_count:,} ids." if ids else embedding.naming.format_summary()
    scores = None if test_triples is None else embedding.evaluate(test_triples)
    return GraphResult(embedding, row_count, summary, scores)
