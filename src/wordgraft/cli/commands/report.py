"""The `report` command."""

from typing import Annotated

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note


def command(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The original vectors.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The changed vectors.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="PAGE.html", help="The page to write.")
    ],
    on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Rated pairs, as in eval: a name such as simlex, or a file. Repeatable. Default: "
            "the public sets of the vectors' language, downloaded once, beside any other task.",
        ),
    ] = None,
    classes: options.Classes = None,
    search: options.Search = None,
    related: options.Related = None,
    columns: options.TableColumns = None,
    ratings_are: options.RatingsAre = None,
    graft: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The file from enrich --save-graft. Untaught words, which are in none of "
            "its sources, are then also scored apart.",
        ),
    ] = None,
    categories: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="NOUN NOUN",
            help="Two categories to map: nouns of the vectors' language or of English, or synset "
            'ids. Default: bird "wheeled vehicle".',
        ),
    ] = None,
    language: options.Language = None,
    seed: options.Seed = 0,
) -> None:
    """Write one web page that shows whether a change helped, and where.

    Example: wordgraft report vectors.bin better.bin -o page.html
    """
    from wordgraft.analysis.lexical import DEFAULT_CATEGORIES
    from wordgraft.report import write_report

    write_report(
        before,
        after,
        output,
        on,
        classes=classes,
        search=search,
        related=related,
        columns=columns,
        ratings_are=ratings_are,
        taught=graft,
        categories=categories or DEFAULT_CATEGORIES,
        language=language,
        seed=seed,
    )
    print_note(f"Wrote {output}. Open it in a browser.")
