"""Distillation: train rows so that each text's sum has the direction of its teacher vector."""

import numpy as np
from scipy.sparse import csr_array

from wordgraft._math.linalg import Matrix, compute_norms, invert_nonzero, normalize_rows, scale_rows
from wordgraft._math.sparse import SparseMatrix
from wordgraft._runtime.progress import track_progress

BATCH_SIZE = 256
# AdaGrad's learning rates and initial accumulators. A larger accumulator gives a word that occurs
# in few texts a smaller update.
DIRECTION_LEARNING_RATE = 0.1
DIRECTION_ACCUMULATOR = 0.02
WEIGHT_LEARNING_RATE = 0.1
WEIGHT_ACCUMULATOR = 0.002


def distill_rows(
    counts: SparseMatrix,
    target: Matrix,
    rows: Matrix,
    epochs: int,
) -> Matrix:
    """Train `rows` to raise the cosines of `counts @ rows` with the unit rows of `target`.

    A row is parameterized as a direction times a weight, so that updates are relative to its norm.
    A rare word's initial norm should be about one.
    """
    directions = normalize_rows(rows)
    weights = compute_norms(rows)
    direction_squares = np.full(len(rows), DIRECTION_ACCUMULATOR)
    weight_squares = np.full(len(rows), WEIGHT_ACCUMULATOR)
    random = np.random.default_rng(0)
    with track_progress("Distilling", total=epochs * len(target)) as advance:
        for _ in range(epochs):
            order = random.permutation(len(target))
            for texts in np.array_split(order, 1 + len(order) // BATCH_SIZE):
                batch = counts[texts]
                used, columns = np.unique(batch.indices, return_inverse=True)
                batch = csr_array((batch.data, columns, batch.indptr), (len(texts), len(used)))
                current = scale_rows(directions[used], weights[used])
                gradient = compute_cosine_gradient(batch, target[texts], current)

                direction_gradient = scale_rows(gradient, weights[used])
                direction_squares[used] += np.vecdot(direction_gradient, direction_gradient)
                directions[used] += scale_rows(
                    direction_gradient, DIRECTION_LEARNING_RATE / np.sqrt(direction_squares[used])
                )

                log_weight_gradient = np.vecdot(gradient, current)
                weight_squares[used] += log_weight_gradient**2
                weights[used] *= np.exp(
                    WEIGHT_LEARNING_RATE * log_weight_gradient / np.sqrt(weight_squares[used])
                )
                advance(len(texts))
    return scale_rows(directions, weights)


def compute_cosine_gradient(counts: SparseMatrix, target: Matrix, rows: Matrix) -> Matrix:
    """Return the gradient of the texts' summed cosines with `target`, with respect to `rows`."""
    sums = counts @ rows
    inverse_norms = invert_nonzero(compute_norms(sums))
    directions = scale_rows(sums, inverse_norms)
    residuals = target - np.vecdot(directions, target)[:, None] * directions
    gradient: Matrix = counts.T @ scale_rows(residuals, inverse_norms)
    return gradient
