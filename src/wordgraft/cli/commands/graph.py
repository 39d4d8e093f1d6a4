"""The `graph` command."""

from json import dumps
from typing import Annotated, Any, Literal

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note


def _make_file_option(help: str, *names: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=help)


def _make_number_option(help: str) -> Any:
    return typer.Option(metavar="N", help=f"{help} Default: chosen from the graph.")


def command(
    triples: Annotated[
        list[str],
        typer.Argument(
            metavar="TRIPLES...",
            help="Tables of head, relation and tail, or RDF files; or wordnet, which is bundled.",
        ),
    ],
    output: Annotated[
        str, _make_file_option("The vectors, in any output format.", "--output", "-o")
    ],
    valid: Annotated[str | None, _make_file_option("Triples on which to stop early.")] = None,
    test: Annotated[
        str | None, _make_file_option("Triples on which to score link prediction.")
    ] = None,
    types: Annotated[
        list[str] | None,
        _make_file_option(
            "A table of entity and type, or an RDF schema. Repeatable.", "--types", "--schema"
        ),
    ] = None,
    labels: Annotated[
        list[str] | None,
        _make_file_option("A table of entity and label, or RDF with labels. Repeatable."),
    ] = None,
    surface_forms: Annotated[
        list[str] | None,
        _make_file_option("A table of entity, surface form and count. Repeatable."),
    ] = None,
    language: Annotated[str, typer.Option(metavar="TAG", help="The labels to use.")] = "en",
    ids: Annotated[
        bool, typer.Option("--ids", help="Key all entities by id, not by word.")
    ] = False,
    columns: options.TableColumns = None,
    skip_malformed: Annotated[
        bool, typer.Option("--skip-malformed", help="Skip and count malformed lines.")
    ] = False,
    dim: Annotated[int | None, _make_number_option("The vectors' width.")] = None,
    epochs: Annotated[int | None, _make_number_option("Passes over the triples.")] = None,
    negatives: Annotated[
        int | None, _make_number_option("Negatives for each head and tail.")
    ] = None,
    norm: Annotated[int | None, _make_number_option("1 or 2, for the L1 or L2 distance.")] = None,
    loss: Annotated[
        Literal["softmax", "margin"], typer.Option(help="margin is the original TransE.")
    ] = "softmax",
    margin: Annotated[
        float | None, _make_number_option("How much nearer the true answer should be.")
    ] = None,
    learning_rate: Annotated[
        float | None, _make_number_option("The first epoch's Adagrad rate.")
    ] = None,
    decay: Annotated[float | None, _make_number_option("Weight decay of the entities.")] = None,
    constrained: Annotated[
        float,
        typer.Option(
            metavar="FRACTION", help="Negatives from the relation's domain or range, 0 to 1."
        ),
    ] = 0.5,
    checkpoint: Annotated[
        str | None, _make_file_option("Save progress here, and resume from it.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Reproduces a run with --threads 1.")] = 0,
    threads: Annotated[int | None, typer.Option(metavar="N", help="Default: all cores.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Turn a knowledge graph into vectors keyed by words, with TransE.

    Without a TABLE, --columns gives the triples' HEAD,RELATION,TAIL.

    Example: wordgraft graph triples.tsv --labels labels.tsv -o entities.safetensors
    """
    from wordgraft.graph import TransE, embed_graph

    model = TransE(
        dim=dim,
        epochs=epochs,
        negatives=negatives,
        norm=norm,
        loss=loss,
        margin=margin,
        learning_rate=learning_rate,
        decay=decay,
        constrained=constrained,
        seed=seed,
        threads=threads,
    )
    result = embed_graph(
        triples,
        output,
        model=model,
        valid=valid,
        test=test,
        types=types,
        labels=labels,
        surface_forms=surface_forms,
        language=language,
        ids=ids,
        columns=columns,
        skip_malformed=skip_malformed,
        checkpoint=checkpoint,
        on_read=lambda graph: print_note(f"Read {graph.summary()}"),
    )
    print_note(f"Wrote {output}. {result.summary}")
    if json:
        print(dumps(result.to_dict(), indent=2))
    elif result.scores:
        print(result.scores)
