"""Express texts as weights on a file's rows, and combine those rows as centered directions.

Most spaces have a component that all rows share. A mean of rows keeps all of it and only part of
the rest, so rows are centered before they are combined, and uncentered afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from wordgraft._math.batches import compute_in_batches
from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    compute_norms,
    find_nonzero_rows,
    invert_nonzero,
    normalize_rows,
)
from wordgraft._math.sparse import (
    SparseMatrix,
    build_sparse,
    scale_sparse_columns,
    scale_sparse_rows,
    sum_rows,
)
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.formats.keys import UNSPACED, normalize_words
from wordgraft.lexicon import Lexicon
from wordgraft.vectors import Vectors, VectorSource
from wordgraft.vectors.texts import TextEncoder

# Target cosine of a word with its definition, which covers only part of the word's usage.
DEFINITION_COSINE = 0.8

_SAMPLE_SIZE = 5000  # Enough rows to estimate the center, or a rotation between two spaces.
_CENTER_SHRINKAGE = 50  # Zero rows added to the sample, since the mean of a few rows is noise.
_TRANSFORM_BATCH_SIZE = 8192  # Large, since a graft scans its whole neighbor index in each call.
_IDF_SMOOTHING = 10  # Added to the definition count, so that no word gets a weight of zero.
# A definition starts with its hypernym, so word i has the weight 1 + _POSITION_DECAY ** i.
_POSITION_DECAY = 0.7
_MIN_ROTATION_FRACTION = 0.25  # Of the angle to the target, for a row that is close already.
_MIN_SINE = 1e-4  # Below this, a row and its target are collinear and define no rotation plane.
_WORD_PATTERN = r"[\w--_]+(?:['’.][\w--_]+)*"


def split_words(texts: pl.Series) -> pl.DataFrame:
    """Return concept (the text's index), form and spelling of each text's distinct words."""
    spellings = texts.str.extract_all(_WORD_PATTERN).to_frame("spelling").with_row_index("concept")
    words = spellings.explode("spelling", empty_as_null=False).drop_nulls()
    words = words.select("concept", normalize_words(pl.col("spelling")).alias("form"), "spelling")
    return words.unique(["concept", "form"], keep="first", maintain_order=True)


@dataclass(frozen=True, eq=False)
class Phrases:
    """Tokenized phrases."""

    token_counts: SparseMatrix
    """(phrase_count, key_count)."""
    unknown_words: pl.DataFrame
    """concept and spelling of the words that have no token."""
    has_whole_words: NDArray[np.bool]
    """(phrase_count,): whether every word is a key, and none is split into subwords."""


@dataclass(frozen=True, eq=False)
class Composer:
    """Converts texts to weights on the rows of `source`, without reading the rows."""

    source: VectorSource
    words: pl.DataFrame
    """The word table of `source`. A key whose form is null is never used."""
    lexicon: Lexicon

    def tokenize_phrases(self, texts: pl.Series) -> Phrases:
        """Tokenize `texts`, and record which of their words are unknown or split."""
        counts = self._count_tokens(texts)
        words = split_words(texts)
        unknown_words = words.filter(sum_rows(self._count_tokens(words["spelling"])) == 0)
        is_subword = self.words["key"].str.starts_with("##").to_numpy()
        subword_counts = sum_rows(scale_sparse_columns(counts, is_subword))
        has_whole_words = (sum_rows(counts) > 0) & (subword_counts == 0)
        has_whole_words[unknown_words["concept"]] = False
        return Phrases(counts, unknown_words, has_whole_words)

    def weight_definitions(self, words: pl.DataFrame, definition_count: int) -> SparseMatrix:
        """Return (definition_count, key_count) weights for the result of `split_words`.

        Rare words and early words get the highest weights, and function words get zero.
        """
        lexicon = self.lexicon
        form = pl.col("form")
        words = words.with_columns(lexicon.fold(form))
        words = words.filter(lexicon.is_content_word(form) | form.str.contains(f"[{UNSPACED}]"))
        is_usable = self.words.select(~lexicon.is_function_word(form)).to_series().to_numpy()
        tokens = scale_sparse_columns(self._count_tokens(words["spelling"]), is_usable)
        # The sum of n unrelated subwords has a norm proportional to sqrt(n).
        tokens = scale_sparse_rows(tokens, invert_nonzero(np.sqrt(sum_rows(tokens))))

        # Document frequencies are counted over the lexicon's definitions and these together.
        document_count = lexicon.definitions["concept"].n_unique() + words["concept"].n_unique()
        frequencies = pl.concat([lexicon.definitions["form"], words["form"]]).value_counts()
        words = words.join(frequencies, on="form", how="left", maintain_order="left")
        idf = ((document_count + _IDF_SMOOTHING) / pl.col("count")).log()
        position = pl.int_range(pl.len()).over("concept")
        weights = words.select(idf * (1 + _POSITION_DECAY**position)).to_series()
        shape = definition_count, len(words)
        return build_sparse(words["concept"], np.arange(len(words)), weights, shape) @ tokens

    def sample_rows(self) -> Indices:
        """Sample row indices independently of the row order, preferring the lexicon's words.

        Most keys of a large file are rare, and their center differs from that of common words.
        """
        is_unlisted = ~pl.col("form").is_in(self.lexicon.senses["form"].implode())
        candidates = self.words.drop_nulls("form")
        candidates = candidates.select("row", unlisted=is_unlisted, hash=pl.col("key").hash())
        sample = candidates.bottom_k(_SAMPLE_SIZE, by=["unlisted", "hash"]).sort("hash")
        return sample["row"].to_numpy().astype(np.intp)

    def _count_tokens(self, texts: pl.Series) -> SparseMatrix:
        if texts.is_empty():
            return build_sparse([], [], 1, (0, len(self.words)))
        counts = self._encoder.count_tokens(texts.unique().sort().to_list())
        counts = scale_sparse_columns(counts, self.words["form"].is_not_null().to_numpy())
        counts.eliminate_zeros()
        indices: Indices = texts.rank("dense").to_numpy().astype(np.intp) - 1
        return counts[indices]

    @cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self.source, self.lexicon.language.split("+")[0])


@dataclass(frozen=True, eq=False)
class Space:
    """A subset of a file's rows, with the center of their space."""

    row_indices: Indices
    """(row_count,): sorted indices into the file."""
    vectors: Vectors
    """The rows as stored in the file."""
    matrix: Matrix
    """(row_count, dimension): the rows after `transform`."""
    sample_indices: Indices
    """Indices into `matrix` of the rows that define `center`."""
    center: Matrix

    @classmethod
    def from_source(
        cls,
        source: VectorSource,
        required_rows: list[ArrayLike],
        sample_rows: ArrayLike,
        transform: Callable[[Matrix, list[str]], Matrix] | None = None,
    ) -> Self:
        """Read `required_rows` and `sample_rows` in one pass, and apply `transform` to them."""
        groups = [np.asarray(rows, np.intp) for rows in (sample_rows, *required_rows)]
        row_indices = np.unique(np.concatenate(groups))
        vectors = source.select_rows(row_indices)
        matrix = vectors.matrix
        if transform is not None:
            starts = range(0, len(vectors) or 1, _TRANSFORM_BATCH_SIZE)
            batches = [slice(start, start + _TRANSFORM_BATCH_SIZE) for start in starts]
            parts = map_in_threads(lambda b: transform(vectors.matrix[b], vectors.keys[b]), batches)
            matrix = np.concatenate(list(parts))
        sample = np.searchsorted(row_indices, groups[0])
        sample = sample[find_nonzero_rows(matrix[sample])]
        center = normalize_rows(matrix[sample]).sum(axis=0) / (len(sample) + _CENTER_SHRINKAGE)
        return cls(row_indices, vectors, matrix, sample, center)

    @property
    def median_norm(self) -> float:
        """The median norm of the sampled rows."""
        norms = compute_norms(self.matrix[self.sample_indices])
        return float(np.median(norms)) if len(norms) else 1.0

    def select_columns(self, weights: SparseMatrix) -> SparseMatrix:
        """Reduce `weights` from (count, key_count) to (count, row_count)."""
        return weights[:, self.row_indices]

    def center_rows(self, matrix: Matrix) -> Matrix:
        """Return the unit vector from `center` to each normalized row. Zero rows stay zero."""

        def center_batch(batch: slice) -> Matrix:
            rows = normalize_rows(matrix[batch])
            is_zero = ~find_nonzero_rows(rows)
            rows -= self.center
            rows[is_zero] = 0
            return normalize_rows(rows)

        return compute_in_batches(center_batch, *matrix.shape)

    def uncenter_rows(self, unit_vectors: Matrix) -> Matrix:
        """Invert `center_rows`, returning rows of norm one."""

        def uncenter_batch(batch: slice) -> Matrix:
            dots = unit_vectors[batch] @ self.center
            # The positive root of |center + distance * unit_vector| = 1.
            distances = np.sqrt(dots**2 + 1 - self.center @ self.center) - dots
            rows: Matrix = self.center + distances[:, None] * unit_vectors[batch]
            rows[~find_nonzero_rows(unit_vectors[batch])] = 0
            return rows

        return compute_in_batches(uncenter_batch, *unit_vectors.shape)


def rotate_toward(rows: Matrix, targets: Matrix, min_cosine: Float64Array | float) -> Matrix:
    """Rotate each unit row until its cosine with its unit target is at least `min_cosine`.

    Both are (row_count, dimension). A zero row becomes its target; a zero target has no effect.
    """
    cosines = np.vecdot(rows, targets).clip(-1, 1)
    max_angles = np.arccos(min_cosine).astype(np.float32)
    angles = np.minimum(np.arccos(cosines) * (1 - _MIN_ROTATION_FRACTION), max_angles)[:, None]
    orthogonal = rows - cosines[:, None] * targets
    orthogonal[np.vecdot(orthogonal, orthogonal) < _MIN_SINE**2] = 0
    result = normalize_rows(np.cos(angles) * targets + np.sin(angles) * normalize_rows(orthogonal))
    return np.where(find_nonzero_rows(targets)[:, None], result, rows)
