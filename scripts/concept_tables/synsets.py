"""Compute synset vectors from word vectors, and add them to the words."""

import numpy as np

from concept_tables.matrices import whiten_rows
from concept_tables.word_graph import WordGraph
from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.linalg import Matrix, normalize_rows, scale_rows
from wordgraft._math.sparse import build_sparse, compute_mean_directions, normalize_row_sums

NEIGHBOR_WEIGHT = 1.5
INVERSE_TEMPERATURE = 4.0
SENSE_WEIGHT = 0.9
WORD_OPPOSITE_WEIGHT = 0.4
SYNSET_OPPOSITE_WEIGHT = 0.5
WHITENING_STRENGTH = 0.3
WHITENING_STRIDE = 4


def compute_synset_vectors(word_rows: Matrix, graph: WordGraph) -> Matrix:
    """Average each synset's words, defining words and neighboring synsets."""
    direct = compute_mean_directions(graph.senses.T.tocsr(), word_rows)
    direct = normalize_rows(direct + compute_mean_directions(graph.definitions, word_rows))
    synsets = direct + NEIGHBOR_WEIGHT * compute_mean_directions(graph.synset_neighbors, direct)
    return normalize_rows(synsets - synsets.mean(axis=0))


def add_senses(word_rows: Matrix, graph: WordGraph) -> tuple[Matrix, Matrix]:
    """Add each lemma's senses to its row, and subtract their opposites unless it is a noun.

    Returns:
        The new rows, and each word's mean sense, in which senses near its row weigh more.
    """
    synsets = compute_synset_vectors(word_rows, graph)
    senses = graph.senses.tocoo()
    cosines = compute_paired_dots(word_rows, senses.row, synsets, senses.col)
    weights = senses.data * np.exp(INVERSE_TEMPERATURE * cosines)
    weights = build_sparse(senses.row, senses.col, weights, senses.shape)
    sense_means = compute_mean_directions(weights, synsets)
    opposites = graph.senses @ normalize_row_sums(graph.unprefixed_opposites) @ synsets
    opposites = scale_rows(opposites, WORD_OPPOSITE_WEIGHT * (1 - graph.noun_fractions))
    rows = normalize_rows(word_rows + SENSE_WEIGHT * sense_means - opposites)
    return whiten_rows(rows, graph.is_lemma, WHITENING_STRENGTH), sense_means


def build_synset_rows(word_rows: Matrix, graph: WordGraph) -> Matrix:
    """Return `(synset_count, dimension)` unit rows on the axes of `word_rows`."""
    synsets = compute_synset_vectors(word_rows, graph)
    synsets = whiten_rows(synsets, slice(None, None, WHITENING_STRIDE), WHITENING_STRENGTH)
    opposites = compute_mean_directions(graph.opposites, synsets)
    return normalize_rows(synsets - SYNSET_OPPOSITE_WEIGHT * opposites)
