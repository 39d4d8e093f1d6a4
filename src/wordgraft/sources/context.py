"""The input of one fit, and what is derived from it. Each part is computed on first use."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from wordgraft._math.batches import (
    compute_in_batches,
    fill_in_batches,
    find_distinct_indices,
    subsample_indices,
)
from wordgraft._math.lazy import LazyMatrix, map_lazily
from wordgraft._math.linalg import Indices, Matrix, compute_norms, find_nonzero_rows, normalize_rows
from wordgraft._math.linear_maps import (
    Affine,
    find_main_subspace,
    fit_whitening,
    project_unit_rows,
)
from wordgraft._runtime.parallel import limit_blas_threads, map_in_threads, run_in_background
from wordgraft.errors import quote, warn
from wordgraft.formats.blocks import take_items
from wordgraft.graft.data import Check
from wordgraft.lexicon.alignment import KeyLinks
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.sources.self_check import OTHER_LANGUAGE, check_lexicon
from wordgraft.sources.source import AlignedSource, Source, SourceConfig
from wordgraft.vectors import Vectors, VectorSource

WHITENING_STRENGTH = 0.5
"""Half whitening evens out the dominant directions without amplifying the noisy ones."""
_BACKGROUND_SIZE = 20_000
"""Enough rows to whiten on, where no lexicon says which keys are words."""
_EXTENDED_BACKGROUND_SIZE = 40_000
"""All the keys of a typical model of one corpus."""
_MAX_FULL_WIDTH = 768
"""Wider vectors are fitted in their main subspace, and the rest of each row passes through."""
_SUBSPACE_WIDTH = 512
"""The bundled sources are at most 300 wide, so more would only cost time."""
_MAX_WHITENING_ROWS = 30_000
_MAX_PROJECTED_ROWS = 10_000
_MIN_FUNCTION_WORDS = 10
_MAX_TEXT_NORM_RATIO = 0.28
"""Trained models have 0.1 to 0.22, untrained distillations 0.36, and GloVe 0.7."""

_IN_LEXICON = pl.col("in_lexicon")
_IN_BACKGROUND = pl.col("in_background")


class InputRows(NamedTuple):
    """Rows of the input, each beside its line of the word table.

    The lexicon's words come first, so that adding or dropping other keys never moves them. Within
    each part the keys are sorted, so that the order of a file cannot matter.
    """

    words: pl.DataFrame
    vectors: Vectors

    @property
    def lexicon_count(self) -> int:
        """The number of rows that the lexicon knows."""
        return int(self.words["in_lexicon"].sum())

    def find_indices(self, condition: pl.Expr) -> Indices:
        """Return the indices of the rows for which a `condition` on `words` holds."""
        return np.flatnonzero(self.words.select(condition).to_series())

    def select_rows(self, indices: Indices) -> "InputRows":
        """Return a copy of the rows at `indices`."""
        return InputRows(self.words[indices], self.vectors.select_rows(indices))

    def compact_rows(self, indices: Indices) -> "InputRows":
        """Like `select_rows` for ascending `indices`, but overwrite and reuse this matrix."""
        matrix = self.vectors.matrix
        moved = np.flatnonzero(indices != np.arange(len(indices)))
        matrix[moved] = matrix[indices[moved]]
        keys = take_items(self.vectors.keys, indices)
        vectors = Vectors(keys, matrix[: len(indices)], self.vectors.name)
        vectors.origin = self.vectors.origin
        return InputRows(self.words[indices], vectors)


@dataclass(frozen=True, eq=False)
class WhitenedRows:
    """`InputRows` after half whitening, matched with the lexicon. No source affects the map."""

    transform: Affine
    subspace: Matrix | None
    """For very wide rows, the axes that `transform` keeps: `(width, subspace_width)`."""
    matrix: Matrix
    """The rows normalized, transformed and normalized again."""
    vocabulary: Vocabulary
    lexicon_check: Check


@dataclass(eq=False)
class FitContext:
    """What sources, recipes and post-processors know about the input.

    Held-out keys are never among `rows` or the backgrounds.
    """

    vectors: VectorSource
    language: str | None
    """None if the vectors fit no lexicon."""
    sources: Sequence[SourceConfig] = ()
    hold_out: Collection[str] = ()
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.lexicon = load_lexicon(self.language)
        # A source for another language stays, to be reported, only if the user relies on it.
        self.sources = [
            config
            for config in self.sources
            if config.has_controls or config.source.supports_language(self.language)
        ] or self.sources

    @cached_property
    def word_table(self) -> pl.DataFrame:
        """The row, key, word, form and pos of each of the input's keys."""
        return self.lexicon.get_word_table(self.vectors)

    @cached_property
    def hold_out_mask(self) -> pl.Series:
        """Whether each of the input's keys is held out of the whole fit."""
        return self.match_hold_out(self.hold_out)

    def match_hold_out(self, words: Collection[str]) -> pl.Series:
        """Return whether each of the input's keys is one of `words`, or an inflection of one."""
        mask = self.lexicon.match_words(self.word_table, words)
        if words and not mask.any():
            example = quote(min(words))
            warn(f"{self.vectors.name} has none of the words to hold out, such as {example}.")
        return mask

    @cached_property
    def key_links(self) -> dict[Source, KeyLinks]:
        """The links from each keyed source's keys to the input's."""
        links = {config.source: config.source.link_keys(self) for config in self.sources}
        return {source: key_links for source, key_links in links.items() if key_links}

    @cached_property
    def rows(self) -> InputRows:
        """The nonzero rows that the fit may need, read in one pass."""
        allowed = self.word_table.filter(~self.hold_out_mask)
        with run_in_background(lambda: self._add_masks(allowed)) as masked:
            linked = [links.words["key"].implode() for links in self.key_links.values()]
        is_linked = pl.any_horizontal(pl.lit(False), *map(pl.col("key").is_in, linked))
        words = masked.result().with_columns(is_linked=is_linked)
        words = words.filter(pl.any_horizontal(pl.col(pl.Boolean))).sort(~_IN_LEXICON, "key")
        rows = InputRows(words, self.vectors.select_rows(words["row"]))
        is_nonzero = find_nonzero_rows(rows.vectors.matrix)
        return rows if is_nonzero.all() else rows.select_rows(np.flatnonzero(is_nonzero))

    @cached_property
    def background(self) -> Vectors:
        """A sample of all the input's rows."""
        return self.rows.vectors.select_rows(self.rows.find_indices(_IN_BACKGROUND))

    @cached_property
    def extended_background(self) -> InputRows:
        """A larger sample, for searches among all the input's rows."""
        return self.rows.select_rows(self.rows.find_indices(pl.col("in_extended_background")))

    @cached_property
    def has_text_weights(self) -> bool:
        """Whether the most frequent function words have short rows, as in a sentence encoder."""
        norms = compute_norms(self.rows.vectors.matrix)
        function_norms = norms[self.rows.find_indices(pl.col("is_function_word"))]
        return len(function_norms) >= _MIN_FUNCTION_WORDS and bool(
            np.percentile(function_norms, 10) < _MAX_TEXT_NORM_RATIO * np.median(norms)
        )

    @cached_property
    def whitened(self) -> WhitenedRows:
        """`rows` after half whitening, with the lexicon's self-check on them."""
        rows = self.rows
        lexicon_words = rows.words.head(rows.lexicon_count)
        with run_in_background(
            lambda: Vocabulary.from_words(lexicon_words, self.lexicon)
        ) as matching:
            transform, subspace, matrix = _whiten_rows(rows, _IN_LEXICON)
        vocabulary = matching.result()
        check = check_lexicon(vocabulary, matrix[: rows.lexicon_count], self.seed)
        if self.language is None:
            check = check.mark_failed(OTHER_LANGUAGE)
        if not check.passed:
            # Keys that merely look like the lexicon's words do not represent the whole space.
            transform, subspace, matrix = _whiten_rows(rows, _IN_LEXICON | _IN_BACKGROUND)
        return WhitenedRows(transform, subspace, matrix, vocabulary.extend_words(rows.words), check)

    @property
    def unit_rows(self) -> LazyMatrix:
        """`rows` after `project_unit_rows`."""
        return map_lazily(self.rows.vectors.matrix, self.project_unit_rows)

    def project_unit_rows(self, rows: Matrix) -> Matrix:
        """Normalize input `rows`, and project them on the subspace of `whitened` if it has one."""
        return project_unit_rows(rows, self.whitened.subspace)

    def keep_known_rows(self, known_indices: Sequence[Indices]) -> tuple[Self, Indices]:
        """Drop the rows that neither the lexicon nor a usable source knows.

        Returns the new context, and the indices of its rows in this one's, which must not be used
        again. The result is the same as if a source that failed its check had never been given.
        """
        has_lexicon = self.whitened.lexicon_check.passed if self.sources else bool(self.language)
        others = pl.col("is_function_word") if has_lexicon else _IN_BACKGROUND
        own_indices = self.rows.find_indices(_IN_LEXICON | others)
        indices = find_distinct_indices(own_indices, *known_indices)
        context = copy(self)
        context.language = self.language if has_lexicon else None
        context.background = self.background
        context.extended_background = self.extended_background
        context.rows = self.rows.compact_rows(indices)
        if self.sources:
            context.whitened = _rewhiten_rows(self.whitened, context.rows)
        return context, indices

    def _add_masks(self, words: pl.DataFrame) -> pl.DataFrame:
        """Add a Boolean column for each reason, other than a source, to read a row."""
        key_hash = pl.col("key").hash()  # The sample must not depend on the order of the rows.
        return words.with_columns(
            in_lexicon=self.lexicon.contains_forms(words["form"])
        ).with_columns(
            is_function_word=self.lexicon.is_function_word(pl.col("form")),
            in_background=key_hash <= key_hash.bottom_k(_BACKGROUND_SIZE).max(),
            in_extended_background=key_hash <= key_hash.bottom_k(_EXTENDED_BACKGROUND_SIZE).max(),
        )


@limit_blas_threads()
def align_sources(context: FitContext) -> tuple[FitContext, list[AlignedSource]]:
    """Align and check each source. The returned context has only the rows that a recipe needs."""

    def align_source(config: SourceConfig) -> AlignedSource:
        return config.source.align(context, config)

    if context.sources:
        _ = context.whitened  # Computed once, before the threads share it.
    sources = list(map_in_threads(align_source, context.sources))
    usable = [source for source in sources if source.report.is_used]
    result, indices = context.keep_known_rows([source.row_indices for source in usable])
    return result, [
        source.reindex(result, indices) if source in usable else source for source in sources
    ]


def _whiten_rows(rows: InputRows, basis: pl.Expr) -> tuple[Affine, Matrix | None, Matrix]:
    """Fit the whitening on the `basis` rows. Rows that were read only as a sample stay zero."""
    inputs = rows.vectors.matrix
    basis_indices = rows.find_indices(basis)
    subspace = None
    width = inputs.shape[1]
    max_count = _MAX_WHITENING_ROWS
    if width > _MAX_FULL_WIDTH:
        subspace = find_main_subspace(inputs, basis_indices, _SUBSPACE_WIDTH)
        width, max_count = _SUBSPACE_WIDTH, _MAX_PROJECTED_ROWS
    sample = subsample_indices(basis_indices, max_count)
    projected = compute_in_batches(
        lambda batch: project_unit_rows(inputs[sample[batch]], subspace), len(sample), width
    )
    transform = fit_whitening(projected, WHITENING_STRENGTH)
    if subspace is not None:
        transform = Affine(subspace @ transform.weight, transform.bias)
    matrix = np.zeros((len(inputs), width), np.float32)
    _transform_rows(inputs[: rows.lexicon_count], transform, out=matrix[: rows.lexicon_count])
    linked = rows.find_indices(pl.col("is_linked") & ~_IN_LEXICON)
    matrix[linked] = _transform_rows(inputs[linked], transform, out=matrix[linked])
    return transform, subspace, matrix


def _rewhiten_rows(whitened: WhitenedRows, rows: InputRows) -> WhitenedRows:
    """Reuse the matrix of `whitened` for `rows`, a subset that has all of the lexicon's words."""
    matrix = whitened.matrix[: len(rows.words)]
    # Recomputed, since a product's last digit depends on the row's position in its batch.
    others = slice(rows.lexicon_count, None)
    _transform_rows(rows.vectors.matrix[others], whitened.transform, out=matrix[others])
    return replace(whitened, matrix=matrix, vocabulary=whitened.vocabulary.extend_words(rows.words))


def _transform_rows(inputs: Matrix, transform: Affine, out: Matrix) -> Matrix:
    fill_in_batches(out, lambda batch: normalize_rows(transform(normalize_rows(inputs[batch]))))
    return out
