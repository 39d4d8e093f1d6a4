"""The `cosines` command."""

from typing import Annotated

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note


def command(
    source: options.Input,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="A .csv, .tsv or .parquet file.")
    ],
    words: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A list or table of stimuli. Default: every key of IN."),
    ] = None,
    columns: options.TableColumns = None,
) -> None:
    """Write the cosine matrix of a stimulus list, in the list's order.

    Example: wordgraft cosines better.bin --words stimuli.txt -o cosines.csv
    """
    from wordgraft.vectors.stimuli import cosine_matrix

    size = len(cosine_matrix(source, words, output, columns=columns))
    print_note(f"Wrote {size:,} x {size:,} cosines to {output}")
