"""The `enrich` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_fit, print_note


def command(
    source: options.Input,
    output: options.Output,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="default, for words; sentences, for means of texts; from the papers mask-pearson, "
            "mask-regression, rebuild-linear, rebuild-neural or view; or the baselines whiten "
            "and retrofit. A static model takes sentences if none is named.",
        ),
    ] = None,
    language: options.Language = None,
    images: options.Images = None,
    graph: options.Graph = None,
    side: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="A table of categories, tags or numbers, or any other vectors, for some of "
            "the keys. Repeatable.",
        ),
    ] = None,
    tune_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TASK",
            help="Choose the strength on half of a task, and report the other half: any name, "
            "file or directory that eval takes.",
        ),
    ] = None,
    ratings_are: options.RatingsAre = None,
    no_wordnet: Annotated[
        bool, typer.Option("--no-wordnet", help="Leave out WordNet's lexical relations.")
    ] = False,
    no_teacher: Annotated[
        bool, typer.Option("--no-teacher", help="Leave out the bundled sentence model's table.")
    ] = False,
    corpus: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="For sentences: text to train on, a document per line."),
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="For sentences: a sentence-transformers model or path to distill on the corpus.",
        ),
    ] = None,
    synonyms: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Your synonyms: Solr's format, or columns. Repeatable."),
    ] = None,
    taxonomy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Your categories: A > B paths, child and parent columns, SKOS or OWL. Repeatable.",
        ),
    ] = None,
    glossary: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Your terms, each with its definition. Repeatable."),
    ] = None,
    keep: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Words that take nothing from the bundled knowledge."),
    ] = None,
    add_words: Annotated[
        bool, typer.Option("--add-words", help="Append the terms and corpus words that IN lacks.")
    ] = False,
    columns: options.TableColumns = None,
    hold_out: options.HoldOut = None,
    weight: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE=N",
            help="Multiply a source's weight. SOURCE is its file, or images, graph, side, teacher "
            "or wordnet. 0 switches it off. Repeatable.",
        ),
    ] = None,
    hold_out_of: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE=FILE", help="Hold words out of one source. Repeatable."),
    ] = None,
    shuffle: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE",
            help="A control: permute the source's vectors among its keys. Repeatable.",
        ),
    ] = None,
    save_unmatched: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A .csv of the sources' keys that reach no word."),
    ] = None,
    dim: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Reduce the output to this width.")
    ] = None,
    save_graft: Annotated[
        str | None, typer.Option(metavar="FILE", help="Keep the fit, for wordgraft apply.")
    ] = None,
    format: options.Format = None,
    seed: options.Seed = 0,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Where networks run: cpu, cuda or mps. --teacher takes a GPU if there is one.",
        ),
    ] = None,
) -> None:
    """Make word vectors better, offline.

    Learns from the words that WordNet, images and a sentence model know, and carries part of the
    gain to all others. The output is a new space: retrain any model trained on the old one.

    Example: wordgraft enrich vectors.bin -o better.bin
    For texts: wordgraft enrich vectors.bin -o encoder.bin --recipe sentences
    For items: wordgraft enrich items.bin -o better.bin --side tags.csv --tune-on pairs.csv
    """
    from wordgraft.api import enrich_file

    if no_teacher and teacher is not None:
        raise typer.BadParameter("Give it or --no-teacher, not both.", param_hint="--teacher")
    if len(tune_on or ()) > 1:
        raise typer.BadParameter("Give one task.", param_hint="--tune-on")
    graft = enrich_file(
        source,
        output,
        recipe,
        format=format,
        save_graft=save_graft,
        language=language,
        images=images,
        graph=graph,
        side=side,
        tune_on=tune_on[0] if tune_on else None,
        ratings_are=ratings_are,
        wordnet=not no_wordnet,
        teacher=not no_teacher if teacher is None else teacher,
        corpus=corpus,
        synonyms=synonyms,
        taxonomy=taxonomy,
        glossary=glossary,
        keep=keep,
        add_words=add_words,
        columns=columns,
        hold_out=[Path(file) for file in hold_out or ()],
        weight=_parse_weights(weight),
        hold_out_of=_parse_hold_out_files(hold_out_of),
        shuffle=shuffle,
        save_unmatched=save_unmatched,
        dim=dim,
        seed=seed,
        device=device,
    )
    print_fit(graft)
    print_note(
        "Wrote " + " and ".join(file for file in (output, save_graft, save_unmatched) if file)
    )


def _parse_weights(values: list[str] | None) -> dict[Any, float]:
    try:
        return {
            source: float(number)
            for source, number in options.parse_source_values("--weight", values)
        }
    except ValueError:
        raise typer.BadParameter("Put a number after the =.", param_hint="--weight") from None


def _parse_hold_out_files(values: list[str] | None) -> dict[Any, list[Path]]:
    files: dict[str, list[Path]] = {}
    for source, file in options.parse_source_values("--hold-out-of", values):
        files.setdefault(source, []).append(Path(file))
    return files
