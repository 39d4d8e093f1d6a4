"""Regression from vectors to ratings: a blend of linear and kernel ridge regression.

The penalties and the blend are chosen for each column by leave-one-out error within the training
words, so a word that is held out does not affect its own prediction.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordgraft._math.batches import compute_in_batches
from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    compute_eigenpairs,
    invert_nonzero,
    normalize_rows,
)
from wordgraft._runtime.parallel import map_in_threads
from wordgraft._runtime.progress import track_progress

# The kernel is approximated from this many rated words (Nyström's method).
LANDMARK_COUNT = 1024
# The kernel is exp(INVERSE_TEMPERATURE * (cosine - 1)): unrelated words still count a little.
INVERSE_TEMPERATURE = 1.0
# In units of the mean eigenvalue of the features' Gram matrix.
PENALTIES = np.logspace(-5, 4, 37)
# Leave-one-out errors are slow to compute, and this many determine the penalty.
TUNING_WORDS = 3000
# Each distinct set of rated words needs its own eigendecompositions. With more sets than this,
# all columns share those of all words. See `fit_incomplete_ridge`.
MAX_WORD_SETS = 4
_BATCH_SIZE = 2048
_MAX_ITERATIONS = 50
_TOLERANCE = 1e-5
# Estimated leverages are unreliable for a fit that almost interpolates its words.
_MAX_FREEDOM_FRACTION = 0.98
# The search for a column's penalty ends once its loss is this far above the best.
_MAX_LOSS_RATIO = 1.01


@dataclass(frozen=True)
class FeatureMap:
    """The features that `encode` computes from rows, projected on `axes` if there are any."""

    encode: Callable[[Matrix], Matrix]
    axes: Matrix | None

    def transform_rows(self, rows: Matrix) -> Matrix:
        """Return the features of `rows`: (row_count, feature_count)."""
        axes = self.axes
        if axes is None:
            return self.encode(rows)
        return compute_in_batches(
            lambda batch_slice: self.encode(rows[batch_slice]) @ axes, len(rows), axes.shape[1]
        )

    def apply_weights(self, rows: Matrix, weights: Float64Array) -> Float64Array:
        """Return `transform_rows(rows) @ weights`, without projecting each row."""
        input_weights = weights if self.axes is None else self.axes @ weights
        batches = np.array_split(rows, 1 + len(rows) // _BATCH_SIZE)
        return np.concatenate(
            list(map_in_threads(lambda batch: self.encode(batch) @ input_weights, batches))
        )


@dataclass(frozen=True)
class Ridge:
    """A fitted ridge regression. `errors` are the leave-one-out errors of the tuning words."""

    weights: Float64Array
    intercepts: Float64Array
    errors: Float64Array

    def __call__(self, features: Matrix) -> Float64Array:
        """Predict ratings from `features`."""
        return features @ self.weights + self.intercepts


def cross_predict(
    rows: Matrix, ratings: Float64Array, folds: Indices, queries: Matrix
) -> tuple[Float64Array, Float64Array]:
    """Predict each of `rows` from the other `folds`, and `queries` from all `ratings`.

    `rows`, (word_count, dimension), must be in random order. `ratings` is (word_count,
    column_count); where it is NaN, so is the held-out prediction.
    """
    feature_maps = build_feature_maps(rows)
    features = [feature_map.transform_rows(rows) for feature_map in feature_maps]
    held_out = np.full_like(ratings, np.nan)
    weights = [np.empty((matrix.shape[1], ratings.shape[1])) for matrix in features]
    intercepts = np.zeros(ratings.shape[1])
    # Columns that rate the same words share all the costly steps.
    patterns, groups = np.unique(~np.isnan(ratings.T), axis=0, return_inverse=True)
    if len(patterns) > MAX_WORD_SETS:
        patterns, groups = patterns.max(axis=0, keepdims=True), np.zeros_like(groups)
    with track_progress("Cross-validating", len(patterns) * (folds.max() + 1)) as advance:
        for group, rated in enumerate(patterns):
            columns = np.flatnonzero(groups.ravel() == group)
            fold_indices = [
                np.flatnonzero(rated & (folds == fold)) for fold in range(folds.max() + 1)
            ]
            with closing(_fit_folds(features, ratings[:, columns], fold_indices)) as fits:
                for ridge, all_weights in zip(next(fits), weights, strict=True):
                    all_weights[:, columns] = ridge.weights
                    intercepts[columns] += ridge.intercepts
                for words, ridges in zip(fold_indices, fits, strict=True):
                    held_out[np.ix_(words, columns)] = sum(
                        ridge(matrix[words]) for ridge, matrix in zip(ridges, features, strict=True)
                    )
                    advance(1)
    parts = (
        feature_map.apply_weights(queries, matrix)
        for feature_map, matrix in zip(feature_maps, weights, strict=True)
    )
    return np.where(np.isnan(ratings), np.nan, held_out), sum(parts, intercepts)


def _fit_folds(
    features: list[Matrix], ratings: Float64Array, folds: list[Indices]
) -> Generator[list[Ridge], None, None]:
    """Yield a blend fitted on the words of all `folds`, and then one without each fold."""
    rated = np.sort(np.concatenate(folds))
    is_complete = not np.isnan(ratings[rated]).any()
    gram_ratings = ratings if is_complete else ratings[:, :0]
    totals = [compute_gram(matrix, gram_ratings, rated) for matrix in features]
    fit = fit_ridge if is_complete else fit_incomplete_ridge

    def fit_blend(excluded: Indices) -> list[Ridge]:
        words = np.setdiff1d(rated, excluded)[: TUNING_WORDS if is_complete else None]
        ridges = [
            fit(total - compute_gram(matrix, gram_ratings, excluded), matrix[words], ratings[words])
            for matrix, total in zip(features, totals, strict=True)
        ]
        return blend_ridges(ridges)

    # An eigendecomposition gains little from more cores, so each fold gets one.
    return map_in_threads(fit_blend, [np.empty(0, np.intp), *folds])


def build_feature_maps(rows: Matrix) -> tuple[FeatureMap, FeatureMap]:
    """Build the linear and the kernel feature map from `rows`, which are in random order."""
    mean = rows.mean(axis=0)
    landmarks = normalize_rows(rows[:LANDMARK_COUNT] - mean)
    # With fewer words than dimensions, only the space that they span matters.
    basis = np.linalg.qr((rows - mean).T)[0] if len(rows) < rows.shape[1] else None

    def compute_kernel(inputs: Matrix) -> Matrix:
        return np.asarray(
            np.exp(INVERSE_TEMPERATURE * (normalize_rows(inputs - mean) @ landmarks.T - 1))
        )

    values, axes = compute_eigenpairs(compute_kernel(rows[:LANDMARK_COUNT]))
    is_significant = values > 1e-6 * values[0]  # The rest is rounding.
    whitening = (axes[:, is_significant] / np.sqrt(values[is_significant])).astype(np.float32)
    return FeatureMap(lambda inputs: inputs - mean, basis), FeatureMap(compute_kernel, whitening)


def compute_gram(features: Matrix, ratings: Float64Array, words: Indices) -> Float64Array:
    """Return the Gram matrix of [1, features, ratings] over the indices `words`."""
    size = 1 + features.shape[1] + ratings.shape[1]
    gram = np.zeros((size, size))
    for batch in np.array_split(words, 1 + len(words) // _BATCH_SIZE):
        block = np.column_stack([np.ones(len(batch)), features[batch], ratings[batch]])
        gram += block.T @ block
    return gram


def _decompose_gram(
    gram: Float64Array, features: Matrix
) -> tuple[Float64Array, Float64Array, Float64Array, Matrix]:
    """Return the mean, eigenvalues and axes of `gram`'s features, and `features` on these axes."""
    columns = slice(1, 1 + features.shape[1])
    mean = gram[0, columns] / gram[0, 0]
    values, axes = compute_eigenpairs(gram[columns, columns] - gram[0, 0] * np.outer(mean, mean))
    centered = (features - mean).astype(features.dtype)
    return mean, values, axes, centered @ axes.astype(features.dtype)


def fit_ridge(gram: Float64Array, features: Matrix, ratings: Float64Array) -> Ridge:
    """Fit on the training words' `gram`, and tune on a subset's `features` and `ratings`."""
    mean, values, axes, rotated_features = _decompose_gram(gram, features)
    count, end = gram[0, 0], 1 + len(mean)
    rating_means = gram[0, end:] / count
    projected = axes.T @ (gram[1:end, end:] - count * np.outer(mean, rating_means))
    rotated = rotated_features.astype(np.float64)
    shrinkages = invert_nonzero(values + values.mean() * PENALTIES[:, None])  # (penalties, width)
    leverages = 1 / count + rotated**2 @ shrinkages.T  # (words, penalties)
    weights = []
    errors = []
    for column, centered in zip(projected.T, (ratings - rating_means).T, strict=True):
        residuals = (centered[:, None] - rotated @ (shrinkages * column).T) / (1 - leverages)
        best = np.sum(residuals**2, axis=0).argmin()
        weights.append(axes @ (shrinkages[best] * column))
        errors.append(residuals[:, best])
    matrix = np.column_stack(weights)
    return Ridge(matrix, rating_means - mean @ matrix, np.column_stack(errors))


def fit_incomplete_ridge(gram: Float64Array, features: Matrix, ratings: Float64Array) -> Ridge:
    """Fit each column of `ratings` on the words that it rates, with one eigendecomposition in all.

    The weights solve each column's own ridge problem. The leave-one-out errors are estimates: a
    fit on a random subset of the words behaves as the fit on all of them that has the same degrees
    of freedom, whose leverages are known.
    """
    mean, values, axes, rotated = _decompose_gram(gram, features)
    design = np.pad(rotated, [(0, 0), (0, 1)], constant_values=1)  # (word_count, width + 1)
    mask = ~np.isnan(ratings)
    counts = mask.sum(axis=0)
    rating_means = np.nansum(ratings, axis=0) / np.maximum(counts, 1)
    targets = np.where(mask, ratings - rating_means, 0)
    scales = np.abs(targets).max(axis=0)
    residuals = (targets * invert_nonzero(scales)).astype(np.float32)
    tolerances = _TOLERANCE * np.sum(residuals**2, axis=0)
    # From the largest down, so that each solution starts the next. The intercept has no penalty.
    # With many words, the error is flat around the best penalty, so half of the grid is enough.
    grid = PENALTIES[:: -2 if len(design) > TUNING_WORDS else -1]
    penalties = np.outer(grid * values.mean(), np.append(np.ones_like(values), 0))
    shrinkages = invert_nonzero(np.append(values, len(design)) + penalties).astype(np.float32)
    weights = np.zeros((design.shape[1], len(counts)), np.float32)
    best_weights, best_errors = weights.copy(), residuals.copy()
    best_losses = np.full(len(counts), np.inf)
    active = np.arange(len(counts))
    for penalty, shrinkage, leverages in zip(
        penalties, shrinkages, shrinkages @ (design**2).T, strict=True
    ):
        freedom = leverages.sum()  # The effective number of parameters.
        active = active[freedom < _MAX_FREEDOM_FRACTION * counts[active]]
        ratios = (counts[active] - freedom) / (len(design) - freedom)
        problem = _MaskedRidge(
            design, mask[:, active], np.outer(penalty, ratios).astype(np.float32)
        )
        weights[:, active], residuals[:, active] = problem.refine_solution(
            weights[:, active], residuals[:, active], shrinkage, tolerances[active]
        )
        odds = leverages / np.maximum(1 - leverages, np.finfo(np.float32).eps)
        errors = residuals[:, active] * (1 + np.outer(odds, 1 / ratios))
        losses = np.sum(errors**2, axis=0)
        is_best = losses < best_losses[active]
        best = active[is_best]
        best_losses[best], best_weights[:, best] = losses[is_best], weights[:, best]
        best_errors[:, best] = errors[:, is_best]
        active = active[losses < _MAX_LOSS_RATIO * best_losses[active]]
        if not len(active):
            break
    matrix = axes @ best_weights[:-1] * scales
    intercepts = rating_means + best_weights[-1] * scales - mean @ matrix
    return Ridge(matrix, intercepts, best_errors * scales)


class _MaskedRidge(NamedTuple):
    """A ridge problem for each column of `mask`, over the rows of `design` that it selects."""

    design: Matrix
    mask: NDArray[np.bool]
    penalties: Matrix
    """The shape is that of the weights: (feature_count, column_count)."""

    def refine_solution(
        self, weights: Matrix, residuals: Matrix, preconditioner: Matrix, tolerances: Matrix
    ) -> tuple[Matrix, Matrix]:
        """Return `weights` and their `residuals` after conjugate gradients on all columns."""
        gradients = self.design.T @ residuals - self.penalties * weights
        directions = np.zeros_like(weights)
        norms = np.zeros_like(tolerances)
        for _ in range(_MAX_ITERATIONS):
            scaled = preconditioner[:, None] * gradients
            previous, norms = norms, np.sum(gradients * scaled, axis=0)
            if (norms <= tolerances).all():
                break
            directions = scaled + _divide(norms, previous) * directions
            changes = (self.design @ directions) * self.mask
            curvatures = self.design.T @ changes + self.penalties * directions
            steps = _divide(norms, np.sum(directions * curvatures, axis=0)) * (norms > tolerances)
            weights = weights + steps * directions
            residuals = residuals - steps * changes
            gradients -= steps * curvatures
        return weights, residuals


def _divide(numerators: Matrix, denominators: Matrix) -> Matrix:
    """Return the quotients, with zero where a denominator is zero."""
    return np.asarray(numerators / np.where(denominators == 0, np.inf, denominators))


def blend_ridges(ridges: Sequence[Ridge]) -> list[Ridge]:
    """Scale two fits by their weights in the mean that has the least leave-one-out error."""
    first, second = ridges
    differences = first.errors - second.errors
    fractions = np.sum(first.errors * differences, axis=0) * invert_nonzero(
        np.sum(differences**2, axis=0)
    )
    fractions = fractions.clip(0, 1)
    return [
        Ridge(ridge.weights * fraction, ridge.intercepts * fraction, ridge.errors * fraction)
        for ridge, fraction in ((first, 1 - fractions), (second, fractions))
    ]
