"""The `convert` command."""

from typing import Annotated

import typer

from wordgraft.cli import options
from wordgraft.cli.output import print_note
from wordgraft.formats.registry import EXTENSIONS


def command(
    source: Annotated[str, typer.Argument(metavar="IN", help="Vectors in any supported format.")],
    output: Annotated[
        str,
        typer.Argument(
            metavar="OUT",
            help=f"A file that ends in {', '.join(sorted(EXTENSIONS))}. Add .gz, .bz2, "
            ".xz or .zst to compress it. A name with no extension takes the input's format.",
        ),
    ],
    format: options.Format = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Keep only the first N rows.")
    ] = None,
) -> None:
    """Write vectors in another format.

    Example: wordgraft convert glove.6B.300d.txt glove.bin
    """
    from wordgraft.errors import format_count
    from wordgraft.formats import check_output, write_vectors
    from wordgraft.formats.stream import Stream, open_reader

    # Not through `wordgraft.vectors`, which takes a fifth of a second more to import.
    reader = open_reader(source, source)
    check_output(output, format, like=reader, rows=limit)
    blocks = Stream(source, reader).blocks(limit)
    count = write_vectors(output, blocks, reader.width, format, like=reader)
    print_note(f"Wrote {format_count(count, 'row')} of width {reader.width:,} to {output}")
