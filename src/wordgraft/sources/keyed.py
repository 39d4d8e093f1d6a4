"""Sources that are vectors keyed by words or synset ids: images, graphs, the teacher and others."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from wordgraft._math.batches import find_distinct_indices, subsample_indices
from wordgraft._math.linalg import Indices, normalize_rows, standardize_features
from wordgraft._math.linear_maps import predict_leave_one_out
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.bundled import load_table
from wordgraft.formats.blocks import take_items
from wordgraft.graft.data import Check
from wordgraft.lexicon.alignment import (
    AlignedRows,
    KeyLinks,
    MatchedRows,
    link_keys,
    match_rows,
)
from wordgraft.sources.context import FitContext
from wordgraft.sources.lexicon import credit_lexicon
from wordgraft.sources.self_check import (
    MAX_CHECKED_WORDS,
    OTHER_LANGUAGE,
    add_match_counts,
    check_source,
)
from wordgraft.sources.source import (
    AlignedSource,
    Source,
    SourceConfig,
    SourceReport,
    describe_controls,
)
from wordgraft.vectors import Vectors, VectorSource
from wordgraft.vectors.provenance import build_credit

_MIN_SCORE_WITHOUT_LEXICON = 0.4
"""Synsets reach words through the lexicon. Loanwords alone give German vectors up to 0.35."""
_MAX_IMAGE_SCORE = 0.99
_MAX_CHECKED_BUNDLED_WORDS = 2500
"""Enough for a bundled source, whose margin is wide once the lexicon has passed."""
_MAX_TEACHER_COSINE = 0.98
"""The teacher predicts an encoder's rows at about 0.99, and a narrow potion model's up to 0.97."""
_MAX_WEIGHTED_TEACHER_COSINE = 0.85
"""The same for rows with an encoder's norms. Corpus training lowers the cosine to 0.9 or more."""
_TEACHER_TEST_ROWS = 3000
_TEACHER_TEST_WIDTHS = 16, 512
"""Fewer columns are always predictable, and an encoder has the teacher in the first ones."""


class KeyedSource(Source):
    """Vectors for some of the input's keys."""

    controls = "weight", "hold_out_of", "shuffle"
    is_table = False

    def __init__(self, kind: str, vectors: VectorSource, is_bundled: bool = False) -> None:
        self.kind = kind
        self.vectors = vectors
        self.name = vectors.name
        self.is_bundled = is_bundled
        self.paths = [Path(vectors.origin.path)] if vectors.origin.path else []

    def link_keys(self, context: FitContext) -> KeyLinks:
        """Match each key with the same key, a synset or another spelling."""
        return link_keys(self.vectors, context.word_table, context.lexicon)

    def align(self, context: FitContext, config: SourceConfig) -> "AlignedVectors":
        """Give each word the mean of the source's rows for it, and check the result."""
        whitened = context.whitened
        vocabulary = whitened.vocabulary
        key_links = context.key_links[self]
        hold_out_mask = context.match_hold_out(config.hold_out.words)
        enabled_mask = ~hold_out_mask.gather(context.rows.words["row"]).to_numpy()
        matched = replace(
            match_rows(self.vectors, key_links, vocabulary), enabled_mask=enabled_mask
        )
        aligned = matched.align_words(vocabulary.senses)
        is_expected_to_pass = self.is_bundled and whitened.lexicon_check.passed
        check = check_source(
            self.name,
            len(aligned.rows),
            whitened.matrix,
            aligned.rows,
            aligned.vectors,
            context.seed,
            _MAX_CHECKED_BUNDLED_WORDS if is_expected_to_pass else MAX_CHECKED_WORDS,
        )
        if not whitened.lexicon_check.passed and self._needs_lexicon(matched, check):
            check = check.mark_failed(OTHER_LANGUAGE)
        if config.shuffle:
            # After the check, which would reject a shuffled source.
            matched = matched.shuffle_vectors(context.seed)
            aligned = matched.align_words(vocabulary.senses)
        unmatched = key_links.find_unmatched_keys(vocabulary)
        check = add_match_counts(check, len(key_links.keys), unmatched)
        controls = describe_controls(config, int(hold_out_mask.sum()))
        # Vectors that are keyed by synsets reach the words through the lexicon.
        credits = [credit_lexicon(context.lexicon)] if matched.concepts.nnz else []
        credits.append(
            build_credit(self.vectors, kind=self.kind, **self.describe_content(), **controls)
        )
        report = SourceReport(check, credits, unmatched, self.is_bundled)
        return AlignedVectors(config, report, self, matched, aligned)

    def describe_content(self) -> dict[str, Any]:
        """Return any further fields of the source's provenance entry."""
        return {}

    def is_in_input(self, context: FitContext, source: "AlignedVectors") -> bool:
        """Return whether the input's rows are this source's. In general that cannot be told."""
        return False

    def _needs_lexicon(self, matched: MatchedRows, check: Check) -> bool:
        return matched.concepts.nnz > 0 and (check.score or 0) < _MIN_SCORE_WITHOUT_LEXICON


class ImageSource(KeyedSource):
    """Visual vectors, whose keys are class labels."""

    def link_keys(self, context: FitContext) -> KeyLinks:
        """Match labels too: a capital letter marks no name, and a plural stands for its lemma."""
        return link_keys(self.vectors, context.word_table, context.lexicon, labels=True)

    def align(self, context: FitContext, config: SourceConfig) -> "AlignedVectors":
        """Reject the bundled images if they are the input, since they would only dilute others."""
        aligned = super().align(context, config)
        if self.is_bundled and (aligned.check.score or 0) > _MAX_IMAGE_SCORE:
            return aligned.reject("it is the input itself")
        return aligned


class TeacherSource(KeyedSource):
    """The bundled English word vectors that were distilled from sentence models."""

    def supports_language(self, language: str | None) -> bool:
        """Return whether the input may be English."""
        return language in ("en", None)

    def align(self, context: FitContext, config: SourceConfig) -> "AlignedVectors":
        """Reject another language, whose file may have English words that pass the check."""
        aligned = super().align(context, config)
        if self.supports_language(context.language):
            return aligned
        return aligned.reject("it has only English words")

    def is_in_input(self, context: FitContext, source: "AlignedVectors") -> bool:
        """Return whether the input is a linear map of the teacher, as a sentence encoder is."""
        aligned = source.aligned
        min_width, max_width = _TEACHER_TEST_WIDTHS
        sample = subsample_indices(np.arange(len(aligned.rows)), _TEACHER_TEST_ROWS)
        if context.vectors.width < min_width or len(sample) < 2 * aligned.source.shape[1]:
            return False
        rows = normalize_rows(context.rows.vectors.matrix[aligned.rows[sample], :max_width])
        rows -= rows.mean(axis=0)
        max_cosine = (
            _MAX_WEIGHTED_TEACHER_COSINE if context.has_text_weights else _MAX_TEACHER_COSINE
        )
        weights = aligned.weights[sample]
        columns = find_distinct_indices(weights.indices)
        keys = take_items(source.matched.vectors.keys, columns)

        def predicts_input(table: VectorSource) -> bool:
            teacher = standardize_features(weights[:, columns] @ table.take(keys).matrix)
            [predicted] = predict_leave_one_out(teacher, [rows], penalty=0.01)
            cosines = np.vecdot(normalize_rows(predicted), normalize_rows(rows))
            return bool(np.median(cosines) > max_cosine)

        # Encoders of release 0.2 have the single teacher's directions, under the same keys.
        return any(list(map_in_threads(predicts_input, [self.vectors, load_table("teacher")])))

    def _needs_lexicon(self, matched: MatchedRows, check: Check) -> bool:
        # Files in any language hold English words with good vectors, which would pass the check.
        return True


@dataclass(frozen=True, eq=False)
class AlignedVectors(AlignedSource):
    """A keyed source's vectors for the rows of a fit."""

    source: KeyedSource
    matched: MatchedRows
    aligned: AlignedRows

    @property
    def check(self) -> Check:
        """The result of the self-check."""
        assert self.report.check
        return self.report.check

    @property
    def row_indices(self) -> Indices:
        """The rows that the source has a vector for, in ascending order."""
        return self.aligned.rows

    def reindex(self, context: FitContext, kept_indices: Indices) -> Self:
        """Renumber the rows."""
        aligned = replace(self.aligned, rows=np.searchsorted(kept_indices, self.aligned.rows))
        return replace(self, matched=self.matched.select_words(kept_indices), aligned=aligned)

    def is_in_input(self, context: FitContext) -> bool:
        """Return whether the input's rows are this source's."""
        return self.source.is_in_input(context, self)

    def to_vectors(self, context: FitContext) -> Vectors:
        """Return the source's rows under the input's keys."""
        keys = context.rows.vectors.keys
        return Vectors(
            [keys[index] for index in self.aligned.rows], self.aligned.vectors[:], self.name
        )
