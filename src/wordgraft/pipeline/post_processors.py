"""The stages that follow any recipe: reducing the width, keeping words, and user lexicons."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import compute_principal_axes, normalize_rows
from wordgraft._tables import Columns
from wordgraft._tables.wordlists import WordList
from wordgraft.composition.space import Composer
from wordgraft.errors import InputError, format_option, quote, warn
from wordgraft.formats.keys import build_word_table
from wordgraft.graft.builder import append_linear_map
from wordgraft.graft.data import Check
from wordgraft.graft.graft import Graft
from wordgraft.lexicon import Lexicon
from wordgraft.sources.context import FitContext
from wordgraft.sources.self_check import add_match_counts
from wordgraft.sources.source import AlignedSource, SourceConfig, SourceReport, describe_hold_out
from wordgraft.user_lexicons import LexiconFiles
from wordgraft.user_lexicons.teaching import LexiconResult, apply_lexicons, keep_rows
from wordgraft.vectors.provenance import build_credit, shorten_names


class StageResult(NamedTuple):
    """A post-processor's graft, and what it adds to the run's record."""

    graft: Graft
    reports: Sequence[SourceReport] = ()
    provenance: Mapping[str, Any] = {}


class PostProcessor(Protocol):
    """A stage that changes the graft of any recipe."""

    paths: Sequence[AnyPath] = ()
    """The user's files that it reads."""
    settings: Mapping[str, Any] = {}
    """Its entries among the provenance's settings."""
    teaches: bool = False
    """Whether it adds knowledge, so that a run needs no other source."""

    def prepare(self, sources: list[SourceConfig], language: str | None) -> list[SourceConfig]:
        """Do what may fail before the long work starts, and return the sources to fit with."""
        return sources

    def apply(
        self, graft: Graft, context: FitContext, sources: Sequence[AlignedSource]
    ) -> StageResult:
        """Change `graft`, which the recipe has fitted on `sources`."""


class ReduceDimension(PostProcessor):
    """Project the output on its principal axes."""

    def __init__(self, dimension: int) -> None:
        self._dimension = dimension
        self.settings = {"dim": dimension}

    def apply(
        self, graft: Graft, context: FitContext, sources: Sequence[AlignedSource]
    ) -> StageResult:
        """Take the axes from the outputs for the words that the graft was fitted on."""
        if not 0 < self._dimension <= graft.width:
            raise InputError(
                f"{format_option('dim', self._dimension)} cannot reduce vectors of width "
                f"{graft.width}. It must be from 1 to {graft.width}."
            )
        if self._dimension == graft.width:
            return StageResult(graft)
        inputs = context.rows.vectors
        if inputs.keys != graft.fingerprint.words:
            inputs = context.vectors.take(graft.fingerprint.words)
        outputs = normalize_rows(graft.transform(inputs.matrix, inputs.keys))
        axes = compute_principal_axes(outputs, self._dimension)
        return StageResult(append_linear_map(graft, axes, inputs))


class KeepWords(PostProcessor):
    """Only rotate some words into the new space, unless the user's own sources teach them."""

    def __init__(self, word_list: WordList) -> None:
        self._word_list = word_list
        self.paths = word_list.files

    def prepare(self, sources: list[SourceConfig], language: str | None) -> list[SourceConfig]:
        """Hold the words out of the bundled sources, if the user's vectors may teach them."""
        if all(config.source.is_bundled or not config.source.controls for config in sources):
            return sources
        words = WordList(self._word_list.words)
        return [
            config.add_hold_out(words) if config.source.is_bundled else config for config in sources
        ]

    def apply(
        self, graft: Graft, context: FitContext, sources: Sequence[AlignedSource]
    ) -> StageResult:
        """Replace the words' directions, and those of their inflections."""
        table = context.word_table
        rows = table["row"].filter(context.lexicon.match_words(table, self._word_list.words))
        if rows.is_empty():
            example = quote(min(self._word_list.words))
            warn(f"{context.vectors.name} has none of the words to keep, such as {example}.")
        for source in sources:
            if not source.config.source.is_bundled:
                taught_rows = context.rows.words["row"].gather(source.row_indices)
                rows = rows.filter(~rows.is_in(taught_rows.implode()))
        graft = keep_rows(graft, Composer(context.vectors, table, context.lexicon), rows.to_numpy())
        return StageResult(
            graft, provenance={"kept": describe_hold_out(self._word_list, len(rows))}
        )


class ApplyUserLexicons(PostProcessor):
    """Teach the user's synonyms, taxonomies and glossaries. They face no self-check."""

    teaches = True

    def __init__(self, files: LexiconFiles, add_words: bool, columns: Columns) -> None:
        self._files = files
        self._add_words = add_words
        self._columns = columns
        self._lexicons: list[Lexicon] = []
        self.paths = files.paths
        self.settings = {"add_words": add_words}

    def prepare(self, sources: list[SourceConfig], language: str | None) -> list[SourceConfig]:
        """Read the files."""
        self._lexicons = self._files.read_lexicons(language, self._columns)
        return sources

    def apply(
        self, graft: Graft, context: FitContext, sources: Sequence[AlignedSource]
    ) -> StageResult:
        """Move and add the terms. A held-out word is neither taught nor added."""
        words = context.word_table.with_columns(form=pl.when(~context.hold_out_mask).then("form"))
        composer = Composer(context.vectors, words, context.lexicon)
        lexicons = [_drop_held_out_terms(lexicon, context) for lexicon in self._lexicons]
        earlier_count = len(graft.added or ())
        graft, outcomes = apply_lexicons(graft, composer, lexicons, self._add_words)
        names = shorten_names([*graft.taught_by, *(outcome.lexicon.name for outcome in outcomes)])
        taught = [*graft.taught_by.values(), *(outcome.taught for outcome in outcomes)]
        added_count = len(graft.added or ()) - earlier_count
        missed_count = pl.concat(outcome.unmatched for outcome in outcomes).n_unique()
        return StageResult(
            replace(graft, taught_by=dict(zip(names, taught, strict=True))),
            list(map(_build_report, self._files.kinds, outcomes)),
            {"own_terms": {"added": added_count, "missed": missed_count}},
        )


def _drop_held_out_terms(lexicon: Lexicon, context: FitContext) -> Lexicon:
    if not context.hold_out:
        return lexicon
    bundled = context.lexicon
    terms = build_word_table(lexicon.senses["spelling"]).with_columns(bundled.fold(pl.col("form")))
    return replace(
        lexicon, senses=lexicon.senses.filter(~bundled.match_words(terms, context.hold_out))
    )


def _build_report(kind: str, outcome: LexiconResult) -> SourceReport:
    name = outcome.lexicon.name
    problem = "" if outcome.taught else "the input has too few of its terms"
    check = Check(name, len(outcome.taught), None, None, problem)
    check = add_match_counts(
        check, outcome.lexicon.senses["spelling"].n_unique(), outcome.unmatched
    )
    return SourceReport(check, [build_credit(name, kind=kind)], outcome.unmatched)
