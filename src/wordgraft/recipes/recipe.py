"""What the pipeline needs to know about a recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wordgraft.graft.graft import Graft
from wordgraft.sources.context import FitContext
from wordgraft.sources.source import AlignedSource, SourceConfig

KEYED_KINDS = "images", "graph", "side"
"""The kinds of source that users give as vectors."""


def _select_all(requested: Sequence[SourceConfig], language: str | None) -> list[SourceConfig]:
    return list(requested)


def _accept_all(context: FitContext, sources: Sequence[AlignedSource]) -> list[AlignedSource]:
    return list(sources)


@dataclass(frozen=True)
class Recipe:
    """A way to turn sources into a graft."""

    name: str
    fit: Callable[[FitContext, Sequence[AlignedSource]], Graft]
    """Gets the sources that passed their self-check: at least one, if it takes any kind.

    The entries of the returned graft's `provenance` are added to the record of the run.
    """
    default_kinds: tuple[str, ...] = ()
    """The kinds of bundled source that it uses unless they are switched off."""
    optional_kinds: tuple[str, ...] = ()
    """The kinds of source that it uses when they are given."""
    max_width: int = 4096
    """The time of a fit at the full width grows with the cube of the width."""
    select_sources: Callable[[Sequence[SourceConfig], str | None], list[SourceConfig]] = _select_all
    """Chooses among the requested sources, once the input's language is known."""
    check_sources: Callable[[FitContext, Sequence[AlignedSource]], list[AlignedSource]] = (
        _accept_all
    )
    """Returns every aligned source, rejected if the recipe cannot use it for this input."""
    has_strength: bool = False
    """Whether its output may be interpolated with the input, for tuning and for weights below 1."""
    keeps_axes: bool = False
    """Whether its output is in the input's own basis, so that interpolation needs no rotation."""

    @property
    def source_kinds(self) -> tuple[str, ...]:
        """All kinds of source that it takes."""
        return self.default_kinds + self.optional_kinds
