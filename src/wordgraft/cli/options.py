"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from wordgraft.formats.registry import describe_formats

Input = Annotated[str, typer.Argument(metavar="IN", help="Word vectors in any supported format.")]
Output = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A .bin, .txt, .vec, .safetensors, .parquet, .csv or .npy file. A name with no "
        "extension takes the input's format. It may be the input, if nothing is lost.",
    ),
]
Format = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"Ignore the extension and write {describe_formats()}."),
]
Images = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SOURCE",
        help="Visual vectors keyed by word or synset id: a file, bundled or none. Repeatable. "
        "Naming any replaces the recipe's own.",
    ),
]
Graph = Annotated[
    list[str] | None,
    typer.Option(metavar="SOURCE", help="Entity vectors, named in the same way as --images."),
]
HoldOut = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE",
        help="A word list or rating set. Its words and their inflections reach no part of the "
        "fit. Repeatable.",
    ),
]
Language = Annotated[
    str | None,
    typer.Option(
        metavar="CODE", help="The vectors' language, such as de. By default it is detected."
    ),
]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same bytes.")]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="Where networks are trained: cpu, cuda or mps.")
]
On = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME|FILE",
        help="Rated pairs: a name such as men, ws353 or simlex, a file with two words or "
        "sentences and a rating in each row, or a square matrix. Repeatable. With no task "
        "at all: eight public sets, downloaded once.",
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE",
        help="A table with the columns text, label and optionally split. Gives the accuracy of "
        "logistic regression. Repeatable.",
    ),
]
Search = Annotated[
    list[str] | None,
    typer.Option(
        metavar="DIRECTORY", help="A collection in BEIR's layout. Gives nDCG@10. Repeatable."
    ),
]
Related = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PAIRS",
        help="A table with the columns query and target. Gives recall@20: how often the target "
        "is among the query's 20 nearest keys. Repeatable.",
    ),
]
RatingsAre = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="What your rating files hold: similarities or distances. Default: what a "
        "matrix's diagonal or the column's name shows.",
    ),
]
TableColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--columns",
        metavar="[TABLE:]A,B",
        help="A table's columns, each by name, by number or as ROLE=COLUMN. TABLE is an option or "
        "a file name, for runs that read several tables. Repeatable.",
    ),
]
GraftFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Also score word pairs and related pairs by split: both keys taught by this graft "
        "(in), at most one (out), neither (none), and both by each of its sources.",
    ),
]


def parse_source_values(flag: str, values: list[str] | None) -> list[tuple[str, str]]:
    """Split each SOURCE=VALUE in `values`, which were passed to `flag`."""
    pairs = [item.partition("=")[::2] for item in values or ()]
    if not all(source and value for source, value in pairs):
        raise typer.BadParameter("Put a source and = before the value.", param_hint=flag)
    return pairs
