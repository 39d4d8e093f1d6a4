"""The self-check: can the input vectors predict a source for words that the fit has not seen?"""

from dataclasses import replace

import numpy as np
import polars as pl

from wordgraft._math.lazy import Rows
from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    normalize_features,
    standardize_features,
)
from wordgraft._math.linear_maps import predict_leave_one_out
from wordgraft._math.sparse import (
    compute_mean_directions,
    multiply_vector,
    scale_sparse_columns,
    sum_rows,
)
from wordgraft.graft.data import Check
from wordgraft.lexicon.vocabulary import Vocabulary

OTHER_LANGUAGE = "too few words have the lexicon's meaning in these vectors"
MIN_WORD_COUNT = 20
"""Fewer words cannot show that a source is predictable."""
MAX_CHECKED_WORDS = 8000
_MIN_STANDARD_ERRORS = 3.5
"""A source's margin over its shuffled control must be significant,"""
_MIN_MARGIN = 0.05
"""and large enough to matter."""
_CHECKED_LEXICON_WORDS = 2000
"""The most frequent ones, since rare words are more often shared with other languages."""
_CHECKED_RELATIONS = "hypernym", "antonym", "derivation", "similar_to"
_UNMATCHED_EXAMPLE_COUNT = 3


def check_source(
    name: str,
    word_count: int,
    whitened: Matrix,
    row_indices: Indices,
    target: Rows,
    seed: int,
    max_count: int = MAX_CHECKED_WORDS,
) -> Check:
    """Check whether `whitened[row_indices]` predicts `target` better than a shuffled `target`."""
    if len(row_indices) < MIN_WORD_COUNT:
        return Check(name, word_count, None, None, "too few words to learn from")
    random = np.random.default_rng(seed)
    sample = random.permutation(len(row_indices))[:max_count]
    features = standardize_features(target[sample])
    features -= features.mean(axis=0)
    targets = [features, random.permutation(features)]
    predictions = predict_leave_one_out(whitened[row_indices[sample]], targets)
    scores, controls = map(_compute_cosines, predictions, targets)
    score = float(scores.mean())
    control = float(controls.mean())
    standard_error = np.sqrt((scores.var() + controls.var()) / len(sample))
    passed = score - control > max(_MIN_STANDARD_ERRORS * standard_error, _MIN_MARGIN)
    problem = "" if passed else "not clearly better than shuffled"
    return Check(name, word_count, round(score, 4), round(control, 4), problem)


def check_lexicon(vocabulary: Vocabulary, whitened: Matrix, seed: int) -> Check:
    """Check whether a frequent word's row predicts the mean row of its related words."""
    # One half of the words is predicted from the other, so no word is part of any target.
    is_query = np.random.default_rng(seed).random(len(whitened)) < 0.5
    owned = vocabulary.best_matches
    frequencies = np.bincount(owned["row"], owned["weight"] ** 2, len(whitened))
    related = vocabulary.lexicon.concepts.get_adjacency(*_CHECKED_RELATIONS)
    target_members = scale_sparse_columns(vocabulary.senses.T.tocsr(), ~is_query)
    member_weights = sum_rows(target_members)
    concept_weights = member_weights + multiply_vector(related, member_weights)
    has_target = multiply_vector(vocabulary.senses, concept_weights) > 0
    queries = np.flatnonzero(has_target & is_query)
    queries = queries[np.argsort(-frequencies[queries], kind="stable")[:_CHECKED_LEXICON_WORDS]]
    senses = vocabulary.senses[queries]
    target = compute_mean_directions((senses + senses @ related) @ target_members, whitened)
    word_count = int(np.count_nonzero(frequencies))
    return check_source(vocabulary.lexicon.name, word_count, whitened, queries, target, seed)


def add_match_counts(check: Check, key_count: int, unmatched: pl.Series) -> Check:
    """Return `check` for a source with `key_count` keys, of which `unmatched` reach no word."""
    examples = tuple(unmatched.head(_UNMATCHED_EXAMPLE_COUNT))
    return replace(check, keys=key_count, matched=key_count - len(unmatched), unmatched=examples)


def _compute_cosines(predicted: Matrix, target: Matrix) -> Float64Array:
    """For a single column, return the terms whose mean is the correlation."""
    cosines = np.vecdot(normalize_features(predicted), normalize_features(target))
    return np.asarray(cosines, np.float64)
