"""The interface between the pipeline and anything that a fit can learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import polars as pl

from wordgraft._math.linalg import Indices
from wordgraft._tables.wordlists import WordList
from wordgraft.graft.data import Check
from wordgraft.lexicon.alignment import KeyLinks

if TYPE_CHECKING:
    from wordgraft.sources.context import FitContext


class Source(Protocol):
    """Something that knows about some of the input's keys: a lexicon, vectors or a corpus."""

    name: str
    kind: str
    """The keyword of `fit` that gives such a source."""
    is_bundled: bool
    paths: Sequence[Path]
    """The user's files that it reads."""
    controls: tuple[str, ...] = ()
    """Those of the keywords `weight`, `hold_out_of` and `shuffle` that apply to it."""

    def supports_language(self, language: str | None) -> bool:
        """Return whether the source can know keys in `language`."""
        return True

    def link_keys(self, context: "FitContext") -> KeyLinks | None:
        """Match the source's own keys, if it has any, with the input's. No rows are read yet."""
        return None

    def align(self, context: "FitContext", config: "SourceConfig") -> "AlignedSource":
        """Align the source with `context.rows`, and run its self-check."""


@dataclass(frozen=True, eq=False)
class SourceConfig:
    """A source with the user's controls for it."""

    source: Source
    weight: float = 1.0
    hold_out: WordList = field(default_factory=WordList)
    shuffle: bool = False

    @property
    def has_controls(self) -> bool:
        """Whether any control differs from its default."""
        return self.weight != 1 or bool(self.hold_out.words) or self.shuffle

    def add_hold_out(self, hold_out: WordList) -> Self:
        """Return a copy whose source may not teach these words either."""
        words = tuple(dict.fromkeys(self.hold_out.words + hold_out.words))
        return replace(self, hold_out=WordList(words, self.hold_out.files + hold_out.files))


@dataclass(frozen=True, eq=False)
class SourceReport:
    """What a run records about a source or a user lexicon."""

    check: Check | None
    """None for a source that needs no self-check."""
    credits: Sequence[dict[str, Any]] = ()
    """Its entries in the provenance record, if it is used."""
    unmatched: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    """Its keys that reach no key of the input."""
    is_bundled: bool = False

    @property
    def is_used(self) -> bool:
        """Whether the fit learns from the source."""
        return self.check is None or self.check.passed


@dataclass(frozen=True, eq=False)
class AlignedSource:
    """The result of `Source.align`. Each type of source adds what its recipes need."""

    config: SourceConfig
    report: SourceReport

    @property
    def name(self) -> str:
        """The source's name in messages and provenance."""
        return self.report.check.source if self.report.check else self.config.source.name

    @property
    def kind(self) -> str:
        """The keyword of `fit` that gave the source."""
        return self.config.source.kind

    @property
    def row_indices(self) -> Indices:
        """The indices in `context.rows` of the keys that the source knows."""
        return np.empty(0, np.intp)

    def reindex(self, context: "FitContext", kept_indices: Indices) -> Self:
        """Return the source for `context`, which has only `kept_indices` of the earlier rows."""
        return self

    def is_in_input(self, context: "FitContext") -> bool:
        """Return whether the input's rows show that they have learned from this source already."""
        return False

    def reject(self, problem: str) -> Self:
        """Return a copy whose self-check has failed with `problem`."""
        check = self.report.check
        return replace(
            self, report=replace(self.report, check=check and check.mark_failed(problem))
        )


def describe_hold_out(hold_out: WordList, key_count: int) -> dict[str, Any] | None:
    """Return the provenance entry for a word list that matched `key_count` of the input's keys."""
    if not hold_out.words:
        return None
    return {"files": hold_out.files, "words": len(hold_out.words), "keys": key_count}


def describe_controls(config: SourceConfig, held_out_count: int) -> dict[str, Any]:
    """Return the provenance entries for the controls that differ from their defaults."""
    controls = {
        "weight": None if config.weight == 1 else config.weight,
        "held_out": describe_hold_out(config.hold_out, held_out_count),
        "shuffled": config.shuffle,
    }
    return {name: value for name, value in controls.items() if value}
