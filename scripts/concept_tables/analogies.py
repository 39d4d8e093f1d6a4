"""Restore the regular offsets of inflections, gender pairs and negations after training.

`original`, `mapped` and `trained` are `(word_count, dimension)` unit rows: GloVe's, those after the
relation metric, and those after pair training.
"""

import numpy as np
from scipy.sparse import eye_array

from concept_tables.word_graph import WordGraph
from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.linalg import Matrix, compute_principal_axes, normalize_rows, scale_rows
from wordgraft._math.sparse import (
    SparseMatrix,
    build_diagonal,
    build_sparse,
    normalize_row_sums,
    scale_sparse_rows,
    sum_rows,
)

NEGATION_WEIGHT = 0.4
INFLECTION_WEIGHT = 2.2
INFLECTION_RIDGE_PENALTY = 10
LEMMA_COSINE_RAMP = (0.2, 0.5)  # Relative to the median cosine of an inflection and its lemma.
GENDER_WEIGHT = 0.8
GENDER_ATTRACTION = 0.35
GENDER_GAP_QUANTILE = 0.85
MIN_GENDER_GAP = 0.3  # Relative to that quantile of animate antonyms' gaps.
MIN_GENDER_COSINE = 0.8  # Relative to the median cosine of WordNet's gender pairs.


def restore_analogies(
    original: Matrix, mapped: Matrix, trained: Matrix, graph: WordGraph
) -> Matrix:
    """Share training offsets within gender pairs and inflections, and amplify their differences."""
    identity = eye_array(len(original), dtype=np.float32, format="csr")
    gender_pairs = find_gender_pairs(original, graph)
    offsets = normalize_row_sums(identity + gender_pairs) @ (trained - mapped)
    offsets += NEGATION_WEIGHT * compute_negation_offsets(mapped, graph)

    lemmas = compute_lemma_weights(original, graph)
    mixture = lemmas + build_diagonal(graph.is_lemma)
    mixture = scale_sparse_rows(mixture, 1 / np.maximum(sum_rows(mixture), 1))
    # A word with neither senses nor a lemma keeps its own offset.
    rows = mapped + (mixture + build_diagonal(1 - sum_rows(mixture))) @ offsets
    rows += INFLECTION_WEIGHT * compute_inflection_offsets(mapped, lemmas, graph)

    first, second = gender_pairs.tocoo().coords
    gender_axis = compute_principal_axes(normalize_rows(mapped[first] - mapped[second]), 1)
    rows += GENDER_ATTRACTION * (normalize_row_sums(gender_pairs) @ rows)
    gender_weights = GENDER_WEIGHT * (graph.is_animate | ~graph.is_lemma)
    return normalize_rows(rows + scale_rows(mapped @ gender_axis, gender_weights) @ gender_axis.T)


def find_gender_pairs(original: Matrix, graph: WordGraph) -> SparseMatrix:
    """Link pairs such as "king" and "queen", which differ along animate antonyms' main axis.

    WordNet lists few of them. The others are mutual nearest neighbors across that axis.
    """
    indices = np.flatnonzero(graph.is_animate & graph.is_frequent & ~graph.is_name)
    rows = original[indices]
    first, second = graph.antonyms[indices][:, indices].tocoo().coords
    axis = compute_principal_axes(normalize_rows(rows[first] - rows[second]), 1)[:, 0]
    positions = rows @ axis
    gaps = abs(positions[first] - positions[second])
    min_gap = MIN_GENDER_GAP * np.quantile(gaps, GENDER_GAP_QUANTILE)
    first, second = first[gaps >= min_gap / 2], second[gaps >= min_gap / 2]
    residuals = normalize_rows(rows - np.outer(positions, axis))
    min_cosine = MIN_GENDER_COSINE * np.median(np.vecdot(residuals[first], residuals[second]))

    is_left = positions < positions[first].mean()
    left, right = np.flatnonzero(is_left), np.flatnonzero(~is_left)
    cosines = residuals[left] @ residuals[right].T
    nearest = cosines.argmax(axis=1)
    is_pair = cosines.argmax(axis=0)[nearest] == np.arange(len(left))
    is_pair &= positions[right[nearest]] - positions[left] >= min_gap
    is_pair &= cosines.max(axis=1) >= min_cosine
    first, second = np.r_[first, left[is_pair]], np.r_[second, right[nearest[is_pair]]]
    pairs = build_sparse(indices[first], indices[second], 1, graph.antonyms.shape)
    return (pairs + pairs.T).sign()


def compute_negation_offsets(mapped: Matrix, graph: WordGraph) -> Matrix:
    """Return the mean direction from "aware" to "unaware" for each negated word, else zero."""
    pairs = np.column_stack(graph.antonyms.tocoo().coords)
    is_negation = [graph.forms[first].endswith(graph.forms[second]) for first, second in pairs]
    negated, positive = pairs[is_negation].T
    offsets = np.zeros_like(mapped)
    offsets[negated] = normalize_rows((mapped[negated] - mapped[positive]).sum(axis=0)[None])
    return offsets


def compute_lemma_weights(original: Matrix, graph: WordGraph) -> SparseMatrix:
    """Weight each inflection's lemmas by their cosine with it: "seed" is not a form of "see"."""
    entries = graph.lemmas.tocoo()
    cosines = compute_paired_dots(original, entries.row, original, entries.col)
    agreements = np.interp(cosines / np.median(cosines), LEMMA_COSINE_RAMP, (0, 1))
    max_agreements = np.zeros(len(original))
    np.maximum.at(max_agreements, entries.row, agreements)
    weights = build_sparse(entries.row, entries.col, entries.data * agreements, entries.shape)
    return scale_sparse_rows(normalize_row_sums(weights), max_agreements)


def compute_inflection_offsets(mapped: Matrix, lemmas: SparseMatrix, graph: WordGraph) -> Matrix:
    """Predict each inflection's offset from its lemma by ridge regression on its type."""
    agreements = sum_rows(lemmas)
    types = scale_sparse_rows(graph.inflection_types, agreements)
    differences = scale_rows(mapped, agreements) - lemmas @ mapped
    gram = (types.T @ types).toarray() + INFLECTION_RIDGE_PENALTY * np.eye(types.shape[1])
    return types @ np.linalg.solve(gram, types.T @ differences).astype(np.float32)
