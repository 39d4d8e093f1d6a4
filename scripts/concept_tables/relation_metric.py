"""Map GloVe linearly, so that the axes on which related words agree get more weight."""

import numpy as np

from concept_tables.matrices import compute_matrix_power, whiten_rows
from concept_tables.word_graph import WordGraph
from wordgraft._math.linalg import Matrix, compute_principal_axes, normalize_rows, scale_rows
from wordgraft._math.sparse import SparseMatrix, drop_diagonal, normalize_row_sums

WHITENING_STRENGTH = 0.5
CORRELATION_EXPONENT = 0.55
COVARIANCE_SHRINKAGE = 0.1
LINK_EXPONENT = 0.7  # Below 1, so that rare senses and minor defining words count more.


def map_glove_rows(glove: Matrix, graph: WordGraph, dimension: int) -> tuple[Matrix, Matrix]:
    """Return `(word_count, dimension)` unit rows on shared axes, before and after the map."""
    unit_rows = normalize_rows(glove)
    original = whiten_rows(unit_rows, graph.is_lemma, 0)
    whitened = whiten_rows(unit_rows, graph.is_lemma, WHITENING_STRENGTH)
    mapped = normalize_rows(whitened @ fit_relation_metric(whitened, list_relations(graph)))
    mapped = whiten_rows(mapped, graph.is_lemma, 0)
    axes = compute_principal_axes(np.vstack([original, mapped]), dimension)
    return normalize_rows(original @ axes), normalize_rows(mapped @ axes)


def list_relations(graph: WordGraph) -> list[tuple[float, SparseMatrix]]:
    """Return each relation's total weight and its `(word_count, word_count)` links."""
    members = graph.senses.T.tocsr().power(LINK_EXPONENT)
    definitions = graph.definitions.power(LINK_EXPONENT)
    return [
        (0.16, members.T @ graph.hypernyms @ members),
        (0.27, members.T @ graph.derivations @ members),
        (0.2, members.T @ definitions),
        (0.35, definitions.T @ definitions),
        (0.1, normalize_row_sums(graph.lemmas)),
        (-0.1, graph.antonyms),
        (-0.06, members.T @ graph.opposites @ members),
    ]


def fit_relation_metric(rows: Matrix, relations: list[tuple[float, SparseMatrix]]) -> Matrix:
    """Return a symmetric map that scales each axis by a power of linked words' correlation."""
    pairs = 0
    degrees = 0
    for weight, links in relations:
        symmetric = drop_diagonal(links + links.T)
        symmetric *= np.float32(weight / symmetric.sum())
        pairs += symmetric
        degrees += symmetric.sum(axis=1).clip(0)
    centered = rows - degrees @ rows / degrees.sum()
    covariance = scale_rows(centered, degrees).T @ centered
    whitening = compute_matrix_power(covariance, -0.5, COVARIANCE_SHRINKAGE)
    correlation = whitening @ (centered.T @ (pairs @ centered)) @ whitening
    metric = whitening @ compute_matrix_power(correlation, 2 * CORRELATION_EXPONENT) @ whitening
    return compute_matrix_power(metric, 0.5)
