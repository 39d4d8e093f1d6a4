"""The `compose` command."""

from typing import Annotated

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note, print_table
from wordgraft.errors import format_count


def command(
    source: options.Input,
    words: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            help="One stimulus per line; a table with any of the columns word, synset, "
            "definition and id; or a graph's table of entity and label.",
        ),
    ],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="OUT", help="A vector file, such as .csv or .bin."),
    ],
    columns: options.TableColumns = None,
    language: options.Language = None,
    format: options.Format = None,
) -> None:
    """Make a vector for each word, phrase, sense or definition, in IN's space.

    A sense is written n02139199 or bat.n.01. Rows keep the file's order, and are keyed by id, or
    by word without one. Prints how each was made.

    Example: wordgraft compose better.bin --words stimuli.csv -o stimuli-vectors.csv
    """
    from wordgraft.composition.compose import compose

    result = compose(source, words, output, format=format, language=language, columns=columns)
    print_table(("stimulus", "made from", "detail", "left out"), result.how.iter_rows())
    print_note(f"Wrote {format_count(len(result), 'vector')} to {output}")
