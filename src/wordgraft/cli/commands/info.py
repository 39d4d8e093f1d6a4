"""The `info` command."""

from typing import Annotated

import typer

from wordgraft._io.display import escape_control_characters
from wordgraft.errors import quote

_EXAMPLE_KEY_COUNT = 5


def command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Vectors in any format, or a graft.")],
) -> None:
    """Check a file of vectors or a graft, and say what it holds, how it was made and what to cite.

    Example: wordgraft info vectors.bin
    """
    from wordgraft.graft.graft import describe_graft
    from wordgraft.graft.serialization import is_graft

    for name, value in describe_graft(file) if is_graft(file) else _describe_vectors(file):
        print(f"{escape_control_characters(name):<12} {escape_control_characters(value)}")


def _describe_vectors(path: str) -> list[tuple[str, str]]:
    """Return labeled lines about a vector file. Reading every row also validates it."""
    import numpy as np

    from wordgraft._math.linalg import compute_norms
    from wordgraft.vectors import VectorFile
    from wordgraft.vectors.provenance import describe_provenance

    source = VectorFile(path)
    first_keys: list[str] = []
    block_norms = []
    for keys, rows in source.iter_packed_blocks():
        first_keys += keys[: _EXAMPLE_KEY_COUNT - len(first_keys)]
        block_norms.append(compute_norms(rows))
    norms = np.concatenate(block_norms)
    low, median, high = np.quantile(norms[norms > 0] if norms.any() else 0, [0, 0.5, 1])
    return [
        ("format", source.format),
        ("rows", f"{len(norms):,}"),
        ("width", f"{source.width:,}"),
        ("row lengths", f"{low:.4g} shortest, {median:.4g} median, {high:.4g} longest"),
        ("zero rows", f"{np.count_nonzero(norms == 0):,}"),
        ("first keys", ", ".join(map(quote, first_keys))),
        *describe_provenance(source.provenance),
    ]
