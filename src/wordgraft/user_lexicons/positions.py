"""Compute the new direction of each term from its definitions, categories and synonyms.

Each relation moves a term once, toward the previous positions of the related terms. Offsets
therefore do not propagate along a chain of groups, and a large lexicon cannot collapse the space.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from wordgraft._math.linalg import Float64Array, Indices, Matrix, find_nonzero_rows, normalize_rows
from wordgraft._math.sparse import (
    SparseMatrix,
    build_sparse,
    compute_mean_directions,
    scale_sparse_columns,
    scale_sparse_rows,
    sum_rows,
)
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.composition.space import DEFINITION_COSINE, rotate_toward
from wordgraft.lexicon import Concepts
from wordgraft.user_lexicons.parsing import PARENT, REPLACEMENT

WORD_CONFIDENCE = 0.5  # For "purchase order" as the mean of "purchase" and "order".
SUBWORD_CONFIDENCE = 0.1  # For "k8s" as the mean of "k", "##8" and "##s".

_CATEGORY_COSINE = 0.7  # Members of a category are similar, but must stay distinct.
_SYNONYM_COSINE = 0.97  # Two synonyms then have a cosine of 0.88, above that of most inflections.
_DRIFT_SHRINKAGE = 1000  # Zero offsets added to the mean offset, which is noise for few terms.
_BATCH_SIZE = 1000  # So many rows fit in the CPU cache.

Result = TypeVar("Result")


@dataclass(eq=False)
class TermPositions:
    """The directions of the terms, which `apply_relations` updates in place."""

    concepts: Concepts
    senses: SparseMatrix
    """(term_count, concept_count): 1 where a term names a concept."""
    rows: Matrix
    """(term_count, dimension): unit vectors, or zero for a term with no information yet."""
    confidence: Float64Array
    """(term_count,): 1 for a term that is a key, and less for a mean of words or subwords."""

    def apply_relations(self, definitions: Matrix, defined_concepts: Indices) -> Matrix:
        """Return the updated rows. `definitions` has a unit vector per `defined_concepts` entry."""
        _map_targets(self._move_to_definitions, self.senses[:, defined_concepts], definitions)
        self._apply_categories()
        self._apply_groups()
        self._apply_replacements()
        return self.rows

    def _move_to_definitions(self, terms: Indices, targets: Matrix) -> None:
        rows = self.rows[terms]
        confidence = self.confidence[terms, None].astype(np.float32)
        rotated = rotate_toward(rows, targets, DEFINITION_COSINE)
        mixed = normalize_rows(targets + confidence * rows)
        self.rows[terms] = np.where(confidence < 1, mixed, rotated)
        self.confidence[terms] = 1

    def _apply_categories(self) -> None:
        """Rotate a category's label and its members toward the midpoint between them."""
        parents = self._build_adjacency(PARENT)
        if not parents.nnz:
            return
        members = np.flatnonzero(sum_rows(parents))
        categories = np.unique(parents.indices).astype(np.intp)
        member_means = compute_mean_directions(
            parents[members].T.tocsr()[categories], self._compute_centroids(members)
        )
        midpoints = normalize_rows(self._compute_centroids(categories) + member_means)
        membership = parents + build_sparse(categories, categories, 1, parents.shape)
        self._rotate_terms(self.senses @ membership[:, categories], midpoints, _CATEGORY_COSINE)

    def _apply_groups(self) -> None:
        # The left side of a mapping is a group only if no term on its right side has a vector.
        has_vector = sum_rows(scale_sparse_rows(self.senses, self.confidence).T.tocsr()) > 0
        mappings = scale_sparse_columns(self._build_adjacency(REPLACEMENT), has_vector)
        groups = np.flatnonzero((sum_rows(self.senses.T.tocsr()) > 1) & (sum_rows(mappings) == 0))
        if len(groups):
            membership = self.senses[:, groups]
            # The mean of several groups is distinct from each, so such a term moves all the way.
            cosines = np.where(sum_rows(membership) > 1, 1, _SYNONYM_COSINE)
            self._rotate_terms(membership, self._compute_centroids(groups), cosines)

    def _apply_replacements(self) -> None:
        mappings = self._build_adjacency(REPLACEMENT)
        if not mappings.nnz:
            return
        # A right-side term that the input lacks is first positioned by the left side.
        is_unknown = (self.confidence <= SUBWORD_CONFIDENCE).astype(np.float64)
        reverse_weights = scale_sparse_rows(self.senses @ mappings.T, is_unknown)
        for weights in (reverse_weights, self.senses @ mappings):
            self._rotate_terms(weights, self._compute_centroids(slice(None)), _SYNONYM_COSINE)

    def _rotate_terms(
        self, weights: SparseMatrix, anchors: Matrix, min_cosine: Float64Array | float
    ) -> None:
        """Rotate each term toward its row of `weights @ anchors`, and remove the mean offset."""
        cosines = np.broadcast_to(min_cosine, len(self.rows))

        def rotate_batch(terms: Indices, targets: Matrix) -> tuple[Indices, int, Matrix]:
            rows = self.rows[terms]
            # The target is a better estimate than a mean of subwords.
            rows[self.confidence[terms] <= SUBWORD_CONFIDENCE] = 0
            self.rows[terms] = rotated = rotate_toward(rows, targets, cosines[terms])
            self.confidence[terms] = np.maximum(self.confidence[terms], WORD_CONFIDENCE)
            had_row = find_nonzero_rows(rows)
            return terms, had_row.sum(), had_row.astype(np.float32) @ (rotated - rows)

        batches, counts, offsets = zip(*_map_targets(rotate_batch, weights, anchors), strict=True)
        # Averaging amplifies any component that most terms share, such as low frequency.
        drift = np.sum(offsets, axis=0) / np.float32(sum(counts) + _DRIFT_SHRINKAGE)

        def subtract_drift(terms: Indices) -> None:
            self.rows[terms] = normalize_rows(self.rows[terms] - drift)

        list(map_in_threads(subtract_drift, batches))

    def _compute_centroids(self, concepts: Indices | slice) -> Matrix:
        """Return the confidence-weighted mean direction of the terms of each of `concepts`."""
        weights = scale_sparse_rows(self.senses, self.confidence).T.tocsr()
        return compute_mean_directions(weights[concepts], self.rows)

    def _build_adjacency(self, relation: str) -> SparseMatrix:
        links = self.concepts.links.filter(relation=relation)
        return build_sparse(links["source"], links["target"], 1, (len(self.concepts),) * 2)


def _map_targets(
    function: Callable[[Indices, Matrix], Result], weights: SparseMatrix, anchors: Matrix
) -> list[Result]:
    """Call `function` in threads on batches of terms and their nonzero `weights @ anchors`."""

    def process_batch(terms: Indices) -> Result:
        targets = normalize_rows(weights[terms] @ anchors)
        has_target = find_nonzero_rows(targets)
        return function(terms[has_target], targets[has_target])

    terms = np.flatnonzero(sum_rows(weights))
    return list(map_in_threads(process_batch, np.array_split(terms, 1 + len(terms) // _BATCH_SIZE)))
