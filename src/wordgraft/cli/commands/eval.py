"""The `eval` command."""

from typing import Annotated

import typer

from wordgraft.cli import options


def command(
    files: Annotated[
        list[str], typer.Argument(metavar="IN...", help="Vector files. The first is the baseline.")
    ],
    on: options.On = None,
    classes: options.Classes = None,
    search: options.Search = None,
    related: options.Related = None,
    columns: options.TableColumns = None,
    ratings_are: options.RatingsAre = None,
    graft: options.GraftFile = None,
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="The language to select among keys such as /c/fr/chat."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON rows.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a Markdown table.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds intervals and folds.")] = 0,
) -> None:
    """Score vectors on rated pairs, labelled texts, search or related keys.

    Several files are scored on the same items, each with its change from the first.

    Example: wordgraft eval vectors.bin better.bin --on men --on ratings.txt
    """
    from wordgraft.evaluation import evaluate

    scores = evaluate(
        files,
        on,
        classes=classes,
        search=search,
        related=related,
        taught=graft,
        language=language,
        seed=seed,
        columns=columns,
        ratings_are=ratings_are,
    )
    if json:
        print(scores.to_json())
    elif markdown:
        print(scores.to_markdown())
    else:
        print(scores)
