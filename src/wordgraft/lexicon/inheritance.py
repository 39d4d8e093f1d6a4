"""How far inflections and other spellings follow the key that a lexicon lists."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.linalg import Float64Array, Matrix
from wordgraft._math.sparse import SparseMatrix, build_sparse, normalize_row_sums, scale_sparse_rows
from wordgraft.lexicon.vocabulary import Vocabulary, has_capital

_INFLECTION_RAMP = 0.2, 0.5
"""A variant inherits nothing below the first and everything above the second of these cosines with
its lemma, in units of the inflections' median cosine: "seed" is not a form of "see"."""
_SPELLING_RAMP = 0.65, 0.85
"""A capital letter often makes another word ("Apple"), so it needs a higher cosine."""
_DEFAULT_MEDIAN_COSINE = 0.55
"""For a vocabulary with fewer than `_MIN_INFLECTION_COUNT` inflections."""
_MIN_INFLECTION_COUNT = 100
_MIN_MEDIAN_COSINE = 0.1
"""A lower median is noise, and too small to divide by."""


def compute_inheritance(vocabulary: Vocabulary, unit_rows: Matrix) -> SparseMatrix:
    """Return the `(word_count, word_count)` weights of the keys that each variant follows.

    A row sums to at most 1, and to less if the variant's vector disagrees with those keys'.
    """
    same_case = has_capital(pl.col("word")) == has_capital(pl.col("owner_word"))
    pairs = (
        vocabulary.matches.filter(pl.col("row") != pl.col("owner"))
        .group_by("row", "owner", maintain_order=True)
        .agg(pl.col("weight").sum(), inflection=(pl.col("inflected") & same_case).any())
    )
    variants = pairs["row"].to_numpy()
    owners = pairs["owner"].to_numpy()
    cosines = compute_paired_dots(unit_rows, variants, unit_rows, owners)
    agreements = _compute_agreements(cosines, pairs["inflection"].to_numpy())
    best = np.zeros(len(vocabulary))
    np.maximum.at(best, variants, agreements)
    shape = len(best), len(best)
    weights = build_sparse(variants, owners, pairs["weight"].to_numpy() * agreements, shape)
    return scale_sparse_rows(normalize_row_sums(weights), best)


def _compute_agreements(cosines: Float64Array, is_inflection: NDArray[np.bool]) -> Float64Array:
    median = _DEFAULT_MEDIAN_COSINE
    if is_inflection.sum() >= _MIN_INFLECTION_COUNT:
        median = float(np.median(cosines[is_inflection]))
    relative = cosines / max(median, _MIN_MEDIAN_COSINE)
    ramps = (np.interp(relative, ramp, (0, 1)) for ramp in (_INFLECTION_RAMP, _SPELLING_RAMP))
    return np.where(is_inflection, *ramps)
