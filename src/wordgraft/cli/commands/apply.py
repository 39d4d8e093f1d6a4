"""The `apply` command."""

from typing import Annotated

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note


def command(
    graft: Annotated[str, typer.Argument(metavar="GRAFT", help="From enrich --save-graft.")],
    source: options.Input,
    output: options.Output,
    format: options.Format = None,
) -> None:
    """Apply a saved graft to vectors from the same space.

    Example: wordgraft apply vectors.graft more-vectors.bin -o better.bin
    """
    from wordgraft.errors import format_count
    from wordgraft.graft.graft import Graft

    count = Graft.load(graft).apply_file(source, output, format)
    print_note(f"Wrote {format_count(count, 'row')} to {output}")
