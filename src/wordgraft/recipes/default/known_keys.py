"""The rows of the keys that the bundled tables know: fused, rotated and mixed with the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import (
    compute_in_batches,
    concatenate_batches,
    fill_in_batches,
    find_distinct_indices,
)
from wordgraft._math.lazy import LazyMatrix, Rows, map_lazily, select_lazily
from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    compute_principal_axes,
    normalize_rows,
    scale_rows,
)
from wordgraft._math.linear_maps import fit_ridge, fit_rotation, subsample_rows
from wordgraft._math.sparse import drop_diagonal, scale_sparse_columns
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.graft.steps import Affine, Scale, Step, Unit, run_steps
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.lexicon.wordnet import find_person_synsets
from wordgraft.recipes.confidence import CONFIDENCE, estimate_confidences
from wordgraft.sources.context import FitContext
from wordgraft.sources.keyed import AlignedVectors
from wordgraft.sources.lexicon import AlignedLexicon
from wordgraft.sources.source import AlignedSource


@dataclass(frozen=True)
class FusionConfig:
    """The weights of the sources, beside the lexicon's of 1, and of the input."""

    teacher_weight: float = 1.55
    """More improves relatedness, and lowers the similarity of verbs."""
    image_weight: float = 0.9
    """For a key with an image for every sense. Most keys have a small fraction of it."""
    input_weight: float = 0.07
    """The input row's weight at full confidence, beside a target of unit norm."""
    synset_input_weight: float = 0.64
    """The same where the target is a mean of synsets, which lacks inflection and topics."""
    gender_pair_weight: float = 0.41
    """Times their squared input cosine, the weight of "woman" in "man". The tables separate such
    pairs as opposites, but users expect them to be neighbors."""
    min_gender_pair_frequency: float = 0.05
    """Of the product of the two senses' frequencies. Rarer senses link unrelated words."""


FUSION = FusionConfig()


class KnownRows(NamedTuple):
    """The keys that the concept sources know. All but `prediction` have one entry per key."""

    row_indices: Indices
    """Ascending indices into the context's rows."""
    unit_rows: Rows
    whitened: Rows
    outputs: Matrix
    """Unit rows."""
    prediction: Matrix
    """The ridge weights from `whitened` to the fused sources."""
    agreements: Float64Array
    """The cosine of the fused sources with their prediction."""
    confidences: Float64Array


class _SourceRows(NamedTuple):
    """One source's contribution. Each array has one entry per key that the source knows."""

    row_indices: Indices
    vectors: Rows
    """A row's norm is its weight within the source."""
    has_word_row: NDArray[np.bool]
    """Whether the vector is specific to the key, unlike a mean of synsets."""
    weight: float
    strengths: Float64Array | float
    """The user's weight for the source, less for a key with only some of its senses covered."""


def select_concept_sources(sources: Sequence[AlignedSource]) -> list[AlignedSource]:
    """Return the bundled lexicon, teacher and images. Images alone cannot replace a row."""
    tables = [source for source in sources if source.kind in ("wordnet", "teacher")]
    images = [
        source for source in sources if source.kind == "images" and source.config.source.is_bundled
    ]
    return tables + images if tables else []


def compute_known_rows(context: FitContext, sources: Sequence[AlignedSource]) -> KnownRows:
    """Fuse `sources`, rotate them onto the whitened input, and mix the two by confidence."""
    parts = list(map_in_threads(partial(_read_source_rows, context), sources))
    indices = find_distinct_indices(*(part.row_indices for part in parts))
    whitened = select_lazily(context.whitened.matrix, indices)
    unit_rows = select_lazily(context.unit_rows, indices)
    strengths, input_weights = _combine_weights(parts, indices)
    whitened_sample = subsample_rows(whitened)
    targets = _rotate_onto_input(_sum_rotated(parts, indices), whitened_sample)

    def compute_targets(batch: slice) -> Matrix:
        # The sum is normalized, so the user's weights must also act against the input.
        rows = targets[batch]
        weak = np.flatnonzero(strengths[batch] < 1)
        inputs = whitened[batch.start + weak]
        rows[weak] = normalize_rows(
            inputs + scale_rows(rows[weak] - inputs, strengths[batch][weak])
        )
        return rows

    rows = compute_in_batches(compute_targets, *whitened.shape)
    prediction = fit_ridge(whitened_sample, subsample_rows(rows)).weight

    def compute_agreements(batch: slice) -> Matrix:
        return np.asarray(np.vecdot(normalize_rows(whitened[batch] @ prediction), rows[batch]))

    agreements = concatenate_batches(compute_agreements, *rows.shape)
    confidences = estimate_confidences(unit_rows, agreements)
    weights = input_weights + CONFIDENCE.input_weight * (1 - confidences)
    fill_in_batches(
        rows,
        lambda batch: normalize_rows(rows[batch] + scale_rows(whitened[batch], weights[batch])),
    )
    return KnownRows(indices, unit_rows, whitened, rows, prediction, agreements, confidences)


def mix_gender_pair_rows(
    rows: Matrix, whitened: Rows, vocabulary: Vocabulary, row_indices: Indices
) -> None:
    """Move antonyms that denote people toward each other, in place, as far as the input agrees.

    `rows` and `whitened` have the unit rows of the words at `row_indices` of `vocabulary`.
    """
    senses = scale_sparse_columns(vocabulary.senses[row_indices], find_person_synsets())
    antonyms = vocabulary.lexicon.concepts.get_adjacency("antonym")
    pairs = drop_diagonal(senses @ antonyms @ senses.T).tocoo()
    is_frequent = pairs.data >= FUSION.min_gender_pair_frequency
    first, second = pairs.row[is_frequent], pairs.col[is_frequent]
    cosines = np.vecdot(whitened[first], whitened[second]).clip(min=0)
    np.add.at(rows, first, scale_rows(rows[second], FUSION.gender_pair_weight * cosines**2))
    rows[first] = normalize_rows(rows[first])


def _read_source_rows(context: FitContext, source: AlignedSource) -> _SourceRows:
    weight = source.config.weight
    if isinstance(source, AlignedLexicon):
        return _SourceRows(source.table_indices, *source.read_table_rows(), weight, weight)
    assert isinstance(source, AlignedVectors)
    if source.kind == "teacher":
        aligned = source.aligned
        # Keys that differ only in their part-of-speech tags share a row.
        columns = aligned.weights.indices[aligned.weights.indptr[:-1]]
        has_word_row = np.bincount(columns)[columns] == 1
        return _SourceRows(
            aligned.rows, aligned.vectors, has_word_row, FUSION.teacher_weight * weight, weight
        )
    # Photos do not distinguish kinds of people, such as "father" and "uncle".
    senses = context.whitened.vocabulary.key_senses
    aligned = source.matched.align_words(scale_sparse_columns(senses, ~find_person_synsets()))
    norms = np.sqrt(aligned.coverage)
    vectors = scale_rows(aligned.target, norms)
    has_word_row = np.zeros(len(norms), np.bool)
    return _SourceRows(
        aligned.rows, vectors, has_word_row, FUSION.image_weight * weight, norms * weight
    )


def _combine_weights(
    parts: Sequence[_SourceRows], row_indices: Indices
) -> tuple[Float64Array, Float64Array]:
    """Return each key's greatest strength, and its input row's weight at full confidence."""
    strengths = np.zeros(len(row_indices))
    input_weights = np.full(len(row_indices), FUSION.synset_input_weight)
    for part in parts:
        positions = np.searchsorted(row_indices, part.row_indices)
        strengths[positions] = np.maximum(strengths[positions], part.strengths)
        input_weights[positions[part.has_word_row]] = FUSION.input_weight
    return strengths, input_weights / strengths.clip(min=1)


def _sum_rotated(parts: Sequence[_SourceRows], row_indices: Indices) -> LazyMatrix:
    """Return the weighted sum of `parts`, each rotated onto the sum of those before it."""
    width = max(part.vectors.shape[1] for part in parts)
    terms: list[tuple[Indices, LazyMatrix]] = []

    def sum_terms(indices: Indices) -> Matrix:
        total = np.zeros((len(indices), width), np.float32)
        for term_indices, rows in terms:
            is_known = term_indices[indices] >= 0
            total[is_known, : rows.shape[1]] += rows[term_indices[indices][is_known]]
        return total

    total = LazyMatrix(sum_terms, (len(row_indices), width))
    for part in parts:
        positions = np.searchsorted(row_indices, part.row_indices)
        step: Step = Scale(np.full(part.vectors.shape[1], part.weight, np.float32))
        if terms:
            earlier = subsample_rows(select_lazily(total, positions))
            rotation = fit_rotation(subsample_rows(part.vectors), earlier)
            step = Affine(np.float32(part.weight) * rotation, np.zeros(width, np.float32))
        term_indices = np.full(len(row_indices), -1)
        term_indices[positions] = np.arange(len(positions))
        terms.append((term_indices, map_lazily(part.vectors, step)))
    return total


def _rotate_onto_input(fused: Rows, whitened_sample: Matrix) -> LazyMatrix:
    """Return the unit rows of `fused`, centered, reduced to the input's width and rotated.

    `whitened_sample` has the input's rows for `subsample_rows(fused)`.
    """
    sample = subsample_rows(map_lazily(fused, normalize_rows))
    mean = sample.mean(axis=0)
    sample -= mean
    width = whitened_sample.shape[1]
    if width < sample.shape[1]:
        axes = compute_principal_axes(sample, width)
        weight = axes @ fit_rotation(sample @ axes, whitened_sample)
    else:
        weight = fit_rotation(sample, whitened_sample)
    steps = Unit(), Affine(weight, -mean @ weight), Unit()
    return map_lazily(fused, partial(run_steps, steps))
