"""WordNet, or another language's words for its synsets, as a source."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.lazy import Rows, select_lazily, stack_lazily
from wordgraft._math.linalg import Indices, Matrix, normalize_rows
from wordgraft._math.sparse import SparseMatrix, combine_rows, sum_rows
from wordgraft.bundled import load_table
from wordgraft.lexicon import Lexicon
from wordgraft.lexicon.alignment import KeyLinks, link_forms
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.sources.context import FitContext
from wordgraft.sources.self_check import add_match_counts
from wordgraft.sources.source import (
    AlignedSource,
    Source,
    SourceConfig,
    SourceReport,
    describe_controls,
)
from wordgraft.vectors.provenance import build_credit

MIN_ANTONYM_RATIO = 0.9
"""Vectors with a lower ratio are enriched already. Word vectors have over 1.1, trained static
models 0.94 or more, and outputs 0.3 to 0.85. benchmarks/own_output.py measures it."""
_MIN_PAIR_COUNT = 30
_WORD_TABLE = "concepts/words"
_SYNSET_TABLE = "concepts/synsets"


class LexiconSource(Source):
    """The bundled lexicon of the input's language."""

    name = kind = "wordnet"
    is_bundled = True
    paths = ()
    controls = "weight", "hold_out_of"

    def link_keys(self, context: FitContext) -> KeyLinks:
        """Match English keys with the word table. Other languages have only the synset table."""
        forms = load_table(_WORD_TABLE).keys if context.language == "en" else []
        return link_forms(forms, context.word_table)

    def align(self, context: FitContext, config: SourceConfig) -> "AlignedLexicon":
        """Attach the lexicon's self-check, which the context runs for all sources."""
        vocabulary = context.whitened.vocabulary
        held_out_keys = context.word_table["key"].filter(
            context.match_hold_out(config.hold_out.words)
        )
        spelling_count = context.lexicon.senses["spelling"].n_unique()
        check = add_match_counts(
            context.whitened.lexicon_check, spelling_count, vocabulary.unmatched_spellings
        )
        entry = credit_lexicon(context.lexicon) | describe_controls(config, len(held_out_keys))
        report = SourceReport(check, [entry], vocabulary.unmatched_spellings, is_bundled=True)
        links = context.key_links[self].words.filter(~pl.col("key").is_in(held_out_keys.implode()))
        return AlignedLexicon(config, report, vocabulary, held_out_keys, links)


@dataclass(frozen=True, eq=False)
class AlignedLexicon(AlignedSource):
    """The lexicon's senses, relations and table rows for the rows of a fit."""

    full_vocabulary: Vocabulary
    held_out_keys: pl.Series
    """The keys that are held out of this source alone."""
    word_links: pl.DataFrame
    """Each `key` that has a row of the word table, with that `source_row`."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The senses of the rows that are not held out."""
        if self.held_out_keys.is_empty():
            return self.full_vocabulary
        is_held_out = self.full_vocabulary.words["key"].is_in(self.held_out_keys.implode())
        return self.full_vocabulary.exclude_words(is_held_out.to_numpy())

    @cached_property
    def _word_rows(self) -> NDArray[np.int64]:
        """Each row's index in the word table, or -1."""
        keys = self.full_vocabulary.words.select("key")
        links = keys.join(self.word_links, on="key", how="left", maintain_order="left")
        return links["source_row"].cast(pl.Int64).fill_null(-1).to_numpy()

    @property
    def row_indices(self) -> Indices:
        """The rows that the tables know, and their other spellings."""
        is_known = self._word_rows >= 0
        is_known[self.vocabulary.matches["row"]] = True
        return np.flatnonzero(is_known)

    @cached_property
    def table_indices(self) -> Indices:
        """The rows that have a row of the word table, or a sense."""
        return np.flatnonzero((self._word_rows >= 0) | (sum_rows(self.vocabulary.key_senses) > 0))

    def read_table_rows(self) -> tuple[Rows, NDArray[np.bool]]:
        """Return a vector for each of `table_indices`, and whether it is from the word table.

        Any other key takes the unit mean of its synsets, which are on the word table's first axes.
        """
        word_rows = self._word_rows[self.table_indices]
        has_word_row = word_rows >= 0
        senses = self.vocabulary.key_senses[self.table_indices[~has_word_row]]
        means = normalize_rows(combine_rows(senses, load_table(_SYNSET_TABLE).rows))
        if not has_word_row.any():
            return means, has_word_row
        words = load_table(_WORD_TABLE)
        means = np.pad(means, ((0, 0), (0, words.width - means.shape[1])))
        word_rows[~has_word_row] = words.count + np.arange(len(means))
        return select_lazily(stack_lazily(words.rows, means), word_rows), has_word_row

    def reindex(self, context: FitContext, kept_indices: Indices) -> Self:
        """Take the new context's vocabulary."""
        return replace(self, full_vocabulary=context.whitened.vocabulary)

    def is_in_input(self, context: FitContext) -> bool:
        """Return whether the input's antonyms have been pulled apart."""
        ratio = compute_antonym_ratio(self.vocabulary, context.whitened.matrix)
        return ratio is not None and ratio < MIN_ANTONYM_RATIO


def credit_lexicon(lexicon: Lexicon) -> dict[str, Any]:
    """Return the provenance entry for WordNet, with the terms of another language's words."""
    entry = build_credit("WordNet")
    if lexicon.terms:
        entry |= {"name": lexicon.name, "terms": f"{entry['terms']}, {lexicon.terms}"}
    return entry


def compute_antonym_ratio(vocabulary: Vocabulary, whitened: Matrix) -> float | None:
    """Return the mean cosine of antonyms over that of similar words, or None for too few pairs.

    Antonyms share their contexts, so vectors that were trained on text alone have a ratio above 1.
    """
    antonyms = vocabulary.link_words("antonym")
    similar = vocabulary.link_words("similar_to")
    # Each pair is stored in both orders.
    if min(antonyms.nnz, similar.nnz) < 2 * _MIN_PAIR_COUNT:
        return None
    similar_cosine = _compute_mean_cosine(similar, whitened)
    return _compute_mean_cosine(antonyms, whitened) / similar_cosine if similar_cosine > 0 else None


def _compute_mean_cosine(pairs: SparseMatrix, rows: Matrix) -> float:
    entries = pairs.tocoo()
    cosines = compute_paired_dots(rows, entries.row, rows, entries.col)
    return float(np.average(cosines, weights=entries.data))
