"""Restore GloVe's rows for names and for nouns with a sense that WordNet lacks."""

import numpy as np

from concept_tables.matrices import prune_rows
from concept_tables.word_graph import WordGraph
from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.linalg import Float64Array, Matrix, normalize_rows, scale_rows
from wordgraft._math.sparse import SparseMatrix, normalize_row_sums

NEIGHBOR_COUNT = 16
NAME_RAMP = (0.4, 0.65)
NAME_SMOOTHING = 0.2
MAX_UNRELATED_COSINE = 0.25
MISSING_SENSE_RAMP = (0.01, 0.075)
NOUN_FRACTION_RAMP = (0.3, 0.6)

# A row's norm is its weight against the teachers and the images. Those represent names and new
# senses poorly, and give opposite verbs and adjectives similar vectors.
NAME_NORM_BONUS = 6.0
MISSING_SENSE_NORM_BONUS = 2.0
NON_NOUN_NORM_BONUS = 1.5


def restore_original_rows(
    rows: Matrix, original: Matrix, sense_means: Matrix, neighbors: SparseMatrix, graph: WordGraph
) -> Matrix:
    """Interpolate between `rows` and `original` for each word, and set every row's norm."""
    neighbors = prune_rows(neighbors, 0, NEIGHBOR_COUNT)
    missing = estimate_missing_senses(rows, sense_means, neighbors, graph)
    names = estimate_name_fractions(original, graph)
    norms = 1 + np.maximum(NAME_NORM_BONUS * names**2, MISSING_SENSE_NORM_BONUS * missing)
    norms += NON_NOUN_NORM_BONUS * (1 - graph.noun_fractions)
    neighbor_means = normalize_row_sums(neighbors) @ original
    smoothed = normalize_rows(original + scale_rows(neighbor_means, NAME_SMOOTHING * names))
    restored = rows + scale_rows(smoothed - rows, np.maximum(names, missing))
    return scale_rows(normalize_rows(restored), norms)


def estimate_name_fractions(original: Matrix, graph: WordGraph) -> Float64Array:
    """Estimate with a linear probe how far each word is used as a name, from 0 to 1."""
    ordinary = original[graph.is_lemma & ~graph.is_name]

    def run_probe(names: Matrix) -> Matrix:
        center = (names.mean(axis=0) + ordinary.mean(axis=0)) / 2
        moments = sum((rows - center).T @ (rows - center) / len(rows) for rows in (names, ordinary))
        return 0.5 + (original - center) @ np.linalg.solve(moments, names.mean(axis=0) - center)

    # WordNet's names are places and people. Frequent words that it lacks add brands.
    is_unlisted = ~graph.is_lemma & (np.diff(graph.lemmas.indptr) == 0)
    is_name = graph.is_name | (is_unlisted & (run_probe(original[graph.is_name]) > NAME_RAMP[0]))
    return np.interp(run_probe(original[is_name]), NAME_RAMP, (0, 1))


def estimate_missing_senses(
    rows: Matrix, sense_means: Matrix, neighbors: SparseMatrix, graph: WordGraph
) -> Float64Array:
    """Estimate how far each noun has a sense that WordNet lacks, as "python" has, from 0 to 1.

    The evidence is the cosine that `rows` lost with `neighbors` whose `sense_means` are unrelated.
    """
    pairs = neighbors.tocoo()
    means = normalize_rows(sense_means + scale_rows(graph.lemmas @ sense_means, ~graph.is_lemma))
    losses = (pairs.data - compute_paired_dots(rows, pairs.row, rows, pairs.col)).clip(0)
    losses *= compute_paired_dots(means, pairs.row, means, pairs.col) < MAX_UNRELATED_COSINE
    evidence = np.bincount(pairs.row, losses, len(rows)) / NEIGHBOR_COUNT
    noun_weights = np.interp(graph.noun_fractions, NOUN_FRACTION_RAMP, (0, 1))
    return (noun_weights * np.interp(evidence, MISSING_SENSE_RAMP, (0, 1))) ** 2
