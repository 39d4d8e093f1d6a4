"""The public `Graft`: a fit that can be saved, loaded and applied."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wordgraft._io.inputs import AnyPath, resolve_path
from wordgraft._io.outputs import check_run, is_same_file
from wordgraft._math.linalg import Matrix
from wordgraft.errors import InputError, format_count
from wordgraft.formats import check_output, write_vectors
from wordgraft.formats.blocks import convert_to_float32
from wordgraft.graft.applying import Enricher
from wordgraft.graft.data import GraftData
from wordgraft.graft.serialization import read_graft, write_graft
from wordgraft.vectors import Vectors, VectorSource, open_vectors
from wordgraft.vectors.provenance import create_record, describe_provenance, shorten_name


@dataclass(frozen=True, eq=False, repr=False)
class Graft(GraftData):
    """A fit that can be saved, and applied to any vectors from the same space.

    `wordgraft.fit` and the methods' `fit` return one.

    Attributes:
        taught: The words that any source knew.
        taught_by: The words that each source knew, by the source's name.
        checks: The result of each source's self-check.
        provenance: How the graft was made, as JSON values.
    """

    path: Path | None = None
    """The file that it was loaded from, which `apply_file` will not replace."""
    input_paths: Sequence[Path] = ()
    """The files that it was fitted on, which `save` will not replace. They are not stored."""

    @cached_property
    def taught(self) -> frozenset[str]:
        """The words that any source knew."""
        return frozenset(self.taught_words)

    def __repr__(self) -> str:
        widths = f"width {self.input_width} to {self.width}"
        return f"<Graft {self.recipe}: {widths}, {len(self.taught_words):,} taught words>"

    def apply(self, vectors: AnyPath | VectorSource) -> Vectors:
        """Enrich vectors from the space that the graft was fitted in.

        Args:
            vectors: The vectors, or their file.

        Returns:
            The enriched vectors, followed by any added words that the input lacks.

        Raises:
            InputError: The vectors cannot be read, are from another space, or are this graft's
                output.
        """
        source = open_vectors(vectors)
        provenance = self._build_output_provenance(source)
        max_count = source.count and source.count + len(self.added or ())
        blocks = self._enricher.enrich_blocks(source)
        result = Vectors.from_blocks(blocks, self.width, "enriched", max_count)
        paths = {*self.input_paths, self.path} - {source.origin.path}
        other_inputs = sorted(filter(None, paths))
        result.origin = replace(source.origin, provenance=provenance, other_inputs=other_inputs)
        return result

    def apply_file(
        self, vectors: AnyPath | VectorSource, output: AnyPath, format: str | None = None
    ) -> int:
        """Enrich vectors into a file, one block at a time.

        Args:
            vectors: The vectors, or their file.
            output: The file to write. It may be the input, if nothing would be lost and the input
                shares a word with the graft.
            format: The output's format, if its extension should not decide.

        Returns:
            The number of rows written.

        Raises:
            InputError: As for `apply`.
            OutputError: `output` cannot be written, or writing it would lose data.
        """
        source = open_vectors(vectors)
        provenance = self._build_output_provenance(source)
        check_output(output, format, like=source, width=self.width, reads=[self.path])
        replaces_source = bool(source.origin.path and is_same_file(source.origin.path, output))
        with closing(self._enricher.enrich_blocks(source, replaces_source)) as blocks:
            return write_vectors(
                output, blocks, self.width, format, like=source, provenance=provenance
            )

    def transform(self, matrix: ArrayLike, keys: Sequence[str] | None = None) -> Matrix:
        """Enrich bare rows, with no check of their space.

        Args:
            matrix: One vector, or an array of shape `(row_count, input_width)`.
            keys: Each row's word. Without them every row takes the map and none the table, which
                is right for rows such as those that fastText builds for unseen words.

        Returns:
            The enriched vector or rows.

        Raises:
            InputError: `matrix` has the wrong shape or a value that is not finite, or `keys` has
                another length.
        """
        problem = "matrix must be a vector or a two-dimensional array of finite numbers."
        try:
            rows = convert_to_float32(matrix)
        except (TypeError, ValueError):
            raise InputError(problem) from None
        if rows.ndim > 2 or not np.isfinite(rows).all():
            raise InputError(problem)
        if rows.ndim == 1:
            return np.ravel(self.transform(rows[None], [keys] if isinstance(keys, str) else keys))
        self._enricher.check_width("The matrix", rows.shape[1])
        if keys is not None and (isinstance(keys, str) or len(keys) != len(rows)):
            raise InputError(f"keys must be a list with one key for each of {len(rows):,} rows.")
        list_indices = self._enricher.look_up_keys([None] * len(rows) if keys is None else keys)
        return self._enricher.enrich_rows(rows, list_indices)

    def save(self, path: AnyPath) -> None:
        """Write the graft atomically.

        Args:
            path: The file to write.

        Raises:
            OutputError: `path` cannot be written, or is a file that the graft was fitted on.
        """
        check_run(self.input_paths, [path])
        write_graft(self, path)

    @classmethod
    def load(cls, path: AnyPath) -> Self:
        """Read a graft of any format version so far.

        Args:
            path: The graft's file.

        Returns:
            The graft.

        Raises:
            InputError: The file is missing, corrupt, not a graft, or from a newer release.
        """
        return cls(**vars(read_graft(path)), path=resolve_path(path))

    @cached_property
    def _enricher(self) -> Enricher:
        return Enricher(self)

    def _build_output_provenance(self, source: VectorSource) -> dict[str, Any]:
        """Raises InputError if `source` has that provenance already."""
        provenance = self.provenance or create_record(recipe=self.recipe)
        if self.provenance and all(
            source.provenance.get(name) == value for name, value in provenance.items()
        ):
            raise InputError(
                f"{source.name} is this graft's output, and so from another space than its input. "
                "Apply the graft to the original vectors."
            )
        return {**provenance, "applied_to": shorten_name(source.name)}


def describe_graft(path: AnyPath) -> list[tuple[str, str]]:
    """Return what the graft at `path` holds and how it was made, as named lines of text."""
    graft = Graft.load(path)
    lines = [
        ("format", "graft"),
        ("width", f"{graft.input_width:,} to {graft.width:,}"),
        ("taught", format_count(len(graft.taught), "word")),
    ]
    for source, words in graft.taught_by.items():
        lines.append(("taught by", f"{source}: {format_count(len(words), 'word')}"))
    if graft.added:
        lines.append(("added", format_count(len(graft.added), "word")))
    lines += [("self-check", str(check)) for check in graft.checks]
    return lines + describe_provenance(graft.provenance or {"recipe": graft.recipe})
