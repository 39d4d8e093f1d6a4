"""The `reproduce` command."""

from typing import Annotated

import typer

from wordgraft._io.display import escape_control_characters
from wordgraft.cli import options


def command(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="both2017 or view.")],
    source: options.Input,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="The directory to write into.")
    ],
    images: options.Images = None,
    graph: options.Graph = None,
    categories: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="NOUN NOUN", help="For both2017's map, in place of birds and vehicles."
        ),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
) -> None:
    """Regenerate a paper's tables and figures, with the published values beside ours.

    Writes PAPER.md, PAPER.json and the figures. For view, a second --images takes the place of
    the paper's ESP-Game.

    Example: wordgraft reproduce both2017 vectors.bin -o results
    """
    from wordgraft.papers import reproduce

    page = reproduce(
        paper,
        source,
        output,
        images=images,
        graph=graph,
        categories=categories,
        seed=seed,
        device=device,
    )
    print(escape_control_characters(str(page)))
