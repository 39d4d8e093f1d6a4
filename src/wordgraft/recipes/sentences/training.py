"""Train token rows so that their sums for texts minimize some losses, with early stopping."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import vstack

from wordgraft._math.linalg import (
    Indices,
    Matrix,
    center_and_normalize,
    compute_norms,
    compute_principal_axes,
    invert_nonzero,
    normalize_rows,
    scale_rows,
)
from wordgraft._math.linear_maps import fit_rotation
from wordgraft._math.sparse import SparseMatrix, compute_mean_directions, multiply_dense
from wordgraft._runtime.parallel import limit_blas_threads, map_in_threads
from wordgraft._runtime.progress import track_progress
from wordgraft.vectors.texts import Tokens

BATCH_SIZE = 256
LEARNING_RATE = 0.2
TEMPERATURE = 0.15
SPANS_PER_DOCUMENT = 4
SPAN_LENGTHS = 8, 32
LEADING_SPAN_FRACTION = 0.25
"""A document's first tokens, often its title, resemble a query more than other spans do."""
KEPT_SPAN_FRACTION = 0.1
"""Spans that stay in their document, so that exact matches keep their value."""
TEACHER_WEIGHT = 0.3
"""A higher weight makes search worse than the span loss alone does."""
HELD_OUT_SPAN_COUNT = 4096
STEPS_PER_CHECK = 20
MIN_SCORE_GAIN = 0.003
EPOCH_COUNT = 8
STEP_LIMITS = 120, 1000
# Threads take fixed chunks of a step, so that the result does not depend on the core count.
_SPANS_PER_CHUNK = 128 * SPANS_PER_DOCUMENT
_UPDATE_CHUNK_COUNT = 4


class Loss(Protocol):
    """A function of the sums of texts' rows. Its first texts are held out."""

    metric: str
    text_count: int

    def compute_gradient(
        self, rows: Matrix, random: np.random.Generator
    ) -> tuple[SparseMatrix, Matrix]:
        """Sample a batch, and return its token counts and the gradient by each text's sum."""

    def compute_score(self, rows: Matrix) -> float:
        """Return `metric` on the held-out texts. Higher is better."""


class SpanLoss:
    """InfoNCE: a span that is cut from a document should retrieve it among the batch's."""

    metric = "mean reciprocal rank of a span's document"

    def __init__(self, documents: Tokens, held_out_count: int, row_count: int, seed: int) -> None:
        self.text_count = len(documents.lengths)
        self._documents = documents
        self._offsets = documents.offsets
        self._held_out_count = held_out_count
        self._counts = documents.to_matrix(row_count).copy()
        self._counts.sum_duplicates()
        self._held_out_indices = np.arange(HELD_OUT_SPAN_COUNT) % held_out_count
        self._held_out_spans = self._sample_spans(
            self._held_out_indices, np.random.default_rng(seed)
        )

    def compute_gradient(
        self, rows: Matrix, random: np.random.Generator
    ) -> tuple[SparseMatrix, Matrix]:
        """Return the batch's spans followed by its documents."""
        batch = _sample_batch(self._held_out_count, self.text_count, random)
        labels = np.repeat(np.arange(len(batch)), SPANS_PER_DOCUMENT)
        counts = vstack([self._sample_spans(batch[labels], random), self._counts[batch]], "csr")
        is_removed = (random.random((len(labels), 1)) > KEPT_SPAN_FRACTION).astype(np.float32)
        parts = counts[: len(labels)], counts[len(labels) :]
        span_sums, document_sums = map_in_threads(lambda part: part @ rows, parts)
        documents = normalize_rows(document_sums)

        def differentiate_chunk(start: int) -> tuple[Matrix, Matrix]:
            chunk = slice(start, start + _SPANS_PER_CHUNK)
            spans = span_sums[chunk], labels[chunk], is_removed[chunk]
            return _differentiate_spans(*spans, document_sums, documents)

        results = map_in_threads(differentiate_chunk, range(0, len(labels), _SPANS_PER_CHUNK))
        by_spans, by_documents = zip(*results, strict=True)
        return counts, np.vstack([*by_spans, reduce(np.add, by_documents)])

    def compute_score(self, rows: Matrix) -> float:
        """Rank the held-out documents for each of their spans, which is removed from its own."""
        labels = self._held_out_indices
        span_sums = multiply_dense(self._held_out_spans, rows)
        document_sums = self._counts[: self._held_out_count] @ rows
        spans = normalize_rows(span_sums)
        cosines = spans @ normalize_rows(document_sums).T
        positives = np.vecdot(spans, normalize_rows(document_sums[labels] - span_sums))
        cosines[np.arange(len(labels)), labels] = positives
        return float(np.mean(1 / (cosines >= positives[:, None]).sum(axis=1)))

    def _sample_spans(self, indices: Indices, random: np.random.Generator) -> SparseMatrix:
        """Return the token counts of one span from each document in `indices`."""
        document_lengths = self._documents.lengths[indices]
        lengths = random.integers(*SPAN_LENGTHS, len(indices), endpoint=True)
        lengths = np.minimum(lengths, document_lengths // 2)
        starts = random.integers(document_lengths - lengths, endpoint=True)
        starts[random.random(len(indices)) < LEADING_SPAN_FRACTION] = 0
        shifts = self._offsets[indices] + starts - (np.cumsum(lengths) - lengths)
        token_rows = self._documents.rows[np.repeat(shifts, lengths) + np.arange(lengths.sum())]
        return Tokens(lengths, token_rows).to_matrix(self._counts.shape[1])


def _differentiate_spans(
    span_sums: Matrix,
    labels: Indices,
    is_removed: Matrix,
    document_sums: Matrix,
    documents: Matrix,
) -> tuple[Matrix, Matrix]:
    """Return the gradient of some spans' loss by `span_sums` and by `document_sums`.

    `labels` has each span's document, and `is_removed` (span_count, 1) is 1 if it is cut out.
    `documents` is `document_sums` with unit rows.
    """
    positive_sums = document_sums[labels] - is_removed * span_sums
    spans, positives = normalize_rows(span_sums), normalize_rows(positive_sums)

    label_entries = np.arange(len(labels)), labels
    cosines = spans @ documents.T  # (span_count, document_count)
    cosines[label_entries] = np.vecdot(spans, positives)
    errors = np.exp(cosines / TEMPERATURE)
    errors /= errors.sum(axis=1, keepdims=True)
    positive_errors = errors[label_entries][:, None] - 1
    errors[label_entries] = 0

    by_positive = _backpropagate_norm(positive_errors * spans, positive_sums)
    by_span = _backpropagate_norm(errors @ documents + positive_errors * positives, span_sums)
    by_document = _backpropagate_norm(errors.T @ spans, document_sums)
    groups = by_positive.reshape(-1, SPANS_PER_DOCUMENT, documents.shape[1])
    by_document[labels[::SPANS_PER_DOCUMENT]] += groups.sum(axis=1)
    return by_span - is_removed * by_positive, by_document


class TeacherLoss:
    """Distillation: a passage's sum should point in the direction of the teacher's vector."""

    metric = "cosine with the teacher"

    def __init__(
        self, counts: SparseMatrix, teacher_vectors: Matrix, held_out_count: int, rows: Matrix
    ) -> None:
        self.text_count = len(teacher_vectors)
        self._counts = counts
        self._held_out_count = held_out_count
        targets = center_and_normalize(teacher_vectors)
        if targets.shape[1] > rows.shape[1]:
            targets = targets @ compute_principal_axes(targets, rows.shape[1])
        # Rotating the teacher onto `rows` keeps the tokens that the corpus lacks compatible.
        sums = compute_mean_directions(counts[held_out_count:], rows)
        self._targets = normalize_rows(targets @ fit_rotation(targets[held_out_count:], sums))

    def compute_gradient(
        self, rows: Matrix, random: np.random.Generator
    ) -> tuple[SparseMatrix, Matrix]:
        """Differentiate the negative cosines of a batch of passages."""
        batch = _sample_batch(self._held_out_count, self.text_count, random, SPANS_PER_DOCUMENT)
        counts = self._counts[batch]
        return counts, _backpropagate_norm(-TEACHER_WEIGHT * self._targets[batch], counts @ rows)

    def compute_score(self, rows: Matrix) -> float:
        """Return the mean cosine of the held-out passages."""
        held_out = slice(self._held_out_count)
        sums = normalize_rows(self._counts[held_out] @ rows)
        return float(np.vecdot(sums, self._targets[held_out]).mean())


class TrainingResult(NamedTuple):
    """The best rows, the step that reached them, and each loss's score at the start and there."""

    rows: Matrix
    step_count: int
    initial_scores: list[float]
    scores: list[float]


class _AdaGrad:
    """Row-wise AdaGrad on a copy of `rows`.

    A row's step is proportional to its initial norm, so that stop words keep their low weight.
    """

    def __init__(self, rows: Matrix) -> None:
        self.rows = rows.copy()
        self._step_sizes = LEARNING_RATE * compute_norms(rows)
        self._squared_gradients = np.zeros(len(rows))

    def update_rows(self, counts: SparseMatrix, by_sum: Matrix) -> None:
        """Take a step. `counts` is (text_count, row_count); `by_sum` has each text's gradient."""
        transposed = counts.T.tocsr()
        used = np.flatnonzero(np.diff(transposed.indptr))

        def update_chunk(indices: Indices) -> None:
            gradient = transposed[indices] @ by_sum  # (len(indices), dimension)
            squares = self._squared_gradients[indices] + np.vecdot(gradient, gradient)
            self._squared_gradients[indices] = squares
            factors = self._step_sizes[indices] * invert_nonzero(np.sqrt(squares))
            self.rows[indices] -= scale_rows(gradient, factors, gradient)

        # Frequent tokens have adjacent indices, so only strided chunks take equally long.
        chunks = [used[start::_UPDATE_CHUNK_COUNT] for start in range(_UPDATE_CHUNK_COUNT)]
        list(map_in_threads(update_chunk, chunks))


@limit_blas_threads()
def train_rows(rows: Matrix, losses: Sequence[Loss], seed: int) -> TrainingResult:
    """Train until the sum of the held-out scores fails to improve twice in a row."""
    scores = [loss.compute_score(rows) for loss in losses]
    best = TrainingResult(rows, 0, scores, scores)
    if not losses:
        return best
    optimizer = _AdaGrad(rows)
    rows = optimizer.rows
    random = np.random.default_rng(seed)
    max_steps = int(np.clip(EPOCH_COUNT * losses[0].text_count // BATCH_SIZE, *STEP_LIMITS))
    max_steps -= max_steps % STEPS_PER_CHECK
    with track_progress("Training", total=max_steps) as advance:
        for step in range(1, max_steps + 1):
            batches = [loss.compute_gradient(rows, random) for loss in losses]
            counts, by_sum = zip(*batches, strict=True)
            optimizer.update_rows(vstack(counts, "csr"), np.vstack(by_sum))
            advance(1)
            if step % STEPS_PER_CHECK == 0:
                scores = [loss.compute_score(rows) for loss in losses]
                if sum(scores) > sum(best.scores) + MIN_SCORE_GAIN:
                    best = TrainingResult(rows.copy(), step, best.initial_scores, scores)
                elif step - best.step_count >= 2 * STEPS_PER_CHECK:
                    break
    return best


def _sample_batch(start: int, end: int, random: np.random.Generator, factor: int = 1) -> Indices:
    """Return up to `factor * BATCH_SIZE` distinct indices from `start` up to `end`."""
    return start + random.choice(end - start, min(end - start, factor * BATCH_SIZE), replace=False)


def _backpropagate_norm(gradient: Matrix, sums: Matrix) -> Matrix:
    """Convert a `gradient` by `normalize_rows(sums)` to the gradient by `sums`."""
    inverse_norms = invert_nonzero(compute_norms(sums))
    radial = scale_rows(sums, np.vecdot(gradient, sums) * inverse_norms**2)
    return scale_rows(gradient - radial, inverse_norms)
