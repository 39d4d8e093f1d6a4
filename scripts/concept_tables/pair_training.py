"""Raise the cosines of words that WordNet links, and lower those of opposites."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array, triu, vstack

from concept_tables.matrices import BATCH_SIZE, prune_rows
from concept_tables.word_graph import WordGraph
from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.linalg import Float64Array, Indices, Matrix, normalize_rows, scale_rows
from wordgraft._math.sparse import (
    SparseMatrix,
    drop_diagonal,
    make_symmetric,
    normalize_row_sums,
    scale_sparse_rows,
)

MIN_PROXIMITY = 0.02
MAX_LINKED_WORDS = 48
PAIR_BATCH_COUNT = 32

# Each pair is the value for other parts of speech and the value for nouns.
ATTRACTION = (1.35, 0.4)
REPULSION = (0.8, 0.1)
COSINE_SHRINKAGE = (0.1, 0.0)
ANCHOR_WEIGHT = (3.0, 10.0)

STEP_COUNT = 5
MOMENTUM = 0.6
CURVATURE_PER_PAIR = 0.125


@dataclass(frozen=True)
class WordPairs:
    """The pairs whose cosines are trained, sorted by `first`. Each array is `(pair_count,)`."""

    first: Indices
    second: Indices
    proximities: Matrix
    """The cosine of the two words' sparse profiles over senses and their neighbors."""
    oppositions: Matrix
    """The same cosine, with one profile replaced by its opposites."""


def train_word_rows(initial_rows: Matrix, neighbors: SparseMatrix, graph: WordGraph) -> Matrix:
    """Return trained unit rows. Pairs in `neighbors` that WordNet lacks keep their cosines."""
    pairs = collect_word_pairs(neighbors, graph)
    targets = compute_target_cosines(initial_rows, pairs, graph)
    return fit_target_cosines(initial_rows, pairs, targets, graph)


def collect_word_pairs(neighbors: SparseMatrix, graph: WordGraph) -> WordPairs:
    """Collect the pairs that are close in WordNet, opposed in WordNet or linked in `neighbors`."""
    identity = eye_array(graph.senses.shape[1], dtype=np.float32, format="csr")
    profiles = normalize_row_sums(graph.senses @ (identity + graph.synset_neighbors)).sqrt()
    opposed = profiles @ graph.unprefixed_opposites
    lemma_neighbors = scale_sparse_rows(neighbors, graph.is_lemma)
    pairs = lemma_neighbors + lemma_neighbors.T + find_linked_pairs(profiles, profiles)
    pairs += find_linked_pairs(opposed, profiles)
    first, second = triu(pairs).tocsr().tocoo().coords

    def compute_dots(left: SparseMatrix, right: SparseMatrix) -> Matrix:
        batches = np.array_split(np.arange(len(first)), PAIR_BATCH_COUNT)
        return np.concatenate(
            [(left[first[batch]] * right[second[batch]]).sum(axis=1) for batch in batches]
        )

    oppositions = np.maximum(compute_dots(opposed, profiles), compute_dots(profiles, opposed))
    return WordPairs(first, second, compute_dots(profiles, profiles), oppositions.clip(0, 1))


def find_linked_pairs(left: SparseMatrix, right: SparseMatrix) -> SparseMatrix:
    """Return the largest entries of `left @ right.T`, made symmetric."""
    transposed = right.T.tocsr()
    batches = [
        prune_rows(left[start : start + BATCH_SIZE] @ transposed, MIN_PROXIMITY, MAX_LINKED_WORDS)
        for start in range(0, left.shape[0], BATCH_SIZE)
    ]
    return drop_diagonal(make_symmetric(vstack(batches)))


def compute_target_cosines(rows: Matrix, pairs: WordPairs, graph: WordGraph) -> Float64Array:
    """Return each pair's target. Repulsion does not take a cosine below zero."""
    noun_fractions = np.sqrt(graph.noun_fractions[pairs.first] * graph.noun_fractions[pairs.second])
    cosines = compute_paired_dots(rows, pairs.first, rows, pairs.second)
    shrunk = cosines * (1 - np.interp(noun_fractions, (0, 1), COSINE_SHRINKAGE))
    attraction = np.interp(noun_fractions, (0, 1), ATTRACTION) * np.sqrt(pairs.proximities)
    repulsion = np.interp(noun_fractions, (0, 1), REPULSION) * np.sqrt(pairs.oppositions)
    return (shrunk + attraction * (1 - shrunk) - repulsion).clip(cosines.clip(max=0), 1)


def fit_target_cosines(
    initial_rows: Matrix, pairs: WordPairs, targets: Float64Array, graph: WordGraph
) -> Matrix:
    """Reduce the squared error of the pairs' cosines, by gradient descent with momentum."""
    word_count = len(initial_rows)
    # A rare word does not update a frequent one.
    updates_first = graph.is_frequent[pairs.second] >= graph.is_frequent[pairs.first]
    updates_second = graph.is_frequent[pairs.first] >= graph.is_frequent[pairs.second]
    degrees = np.bincount(pairs.first, updates_first, word_count)
    degrees += np.bincount(pairs.second, updates_second, word_count)
    anchor_weights = np.interp(graph.noun_fractions, (0, 1), ANCHOR_WEIGHT)
    step_sizes = 1 / (anchor_weights + CURVATURE_PER_PAIR * degrees)
    row_offsets = np.searchsorted(pairs.first, np.arange(word_count + 1))

    def build_pair_matrix(values: Float64Array) -> SparseMatrix:
        arrays = values.astype(np.float32), pairs.second, row_offsets
        return csr_array(arrays, shape=(word_count, word_count))

    rows = initial_rows
    velocity = np.zeros_like(rows)
    for _ in range(STEP_COUNT):
        errors = targets - compute_paired_dots(rows, pairs.first, rows, pairs.second)
        update = scale_rows(initial_rows, anchor_weights)
        update += build_pair_matrix(errors * updates_first) @ rows
        update += build_pair_matrix(errors * updates_second).T @ rows
        update -= scale_rows(rows, np.vecdot(update, rows))  # Project on the sphere's tangent.
        velocity = MOMENTUM * velocity + scale_rows(update, step_sizes)
        rows = normalize_rows(rows + velocity)
    return rows
