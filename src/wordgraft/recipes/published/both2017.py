"""Feature Mask and Feature Rebuilding (Both, Thoma and Rettinger, 2017)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from wordgraft._math.linalg import Float64Array, Matrix, invert_nonzero, normalize_features
from wordgraft._math.linear_maps import Affine, fit_ridge
from wordgraft._runtime.validation import check_at_least, check_choice
from wordgraft.graft.steps import Append, Grouped, Relu, Scale, Step, Unit
from wordgraft.recipes.published.training import Method, NetworkTrainer, Weights, compute_mse

if TYPE_CHECKING:
    from torch import Tensor

Estimator = Literal["pearson", "regression"]

JITTER = 1e-9  # Splits a coefficient evenly over duplicate columns, and changes no other.
MIN_RELATIVE_VARIANCE = 1e-10  # Of the second moment. A smaller variance is rounding error.
# The paper's unregularized regression had five words per dimension. With fewer it overfits.
MIN_WORDS_PER_DIMENSION = 5
# Ridge penalties, as multiples of the total variance of the inputs.
WEAK_PENALTY = 1e-3
STRONG_PENALTY = 1.0
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 3.0
FIRST_LAYER_GAIN = 0.3  # Small, so that little of the random initialization reaches the output.


@dataclass(frozen=True)
class Mask(Method):
    """Feature Mask: scale each input feature by how well it predicts the target's cosines.

    Args:
        estimator: "pearson" for Mask_P, or "regression" for Mask_R.

    Raises:
        InputError: `estimator` is unknown.
    """

    estimator: Estimator = "regression"

    def __post_init__(self) -> None:
        check_choice("estimator", self.estimator, get_args(Estimator))

    def _fit_steps(self, text: Matrix, target: Matrix) -> list[Step]:
        scores = score_features(text, normalize_features(target), self.estimator)
        rescaled = 2 * (scores - np.median(scores)) / (np.ptp(scores) or 1)
        return [Scale((1 / (1 + np.exp(-rescaled))).astype(np.float32))]


@dataclass(frozen=True)
class Rebuild(Method):
    """Feature Rebuilding: concatenate the unit input with its unit prediction of the target.

    Args:
        hidden: 0 for Rebuild_L, a linear regression. Otherwise Rebuild_N, with one network of this
            many hidden units for each target feature.
        seed: The random seed of the networks.
        device: The training device: "cpu", "cuda" or "mps".

    Raises:
        InputError: `hidden` or `seed` is negative.
    """

    hidden: int = 0
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_at_least(0, hidden=self.hidden, seed=self.seed)

    def _fit_steps(self, text: Matrix, target: Matrix) -> list[Step]:
        # Normalizing a prediction with one column would keep only its sign.
        is_scalar = target.shape[1] == 1
        if is_scalar:
            target = normalize_features(target)
        steps = self._fit_networks(text, target) if self.hidden else [fit_regression(text, target)]
        return [Unit(), Append(tuple(steps) if is_scalar else (*steps, Unit()))]

    def _fit_networks(self, text: Matrix, target: Matrix) -> list[Step]:
        rng = np.random.default_rng(self.seed)
        input_width, output_width = text.shape[1], target.shape[1]
        hidden_scale = FIRST_LAYER_GAIN / input_width**0.5
        initial = [
            rng.standard_normal((input_width, output_width * self.hidden), np.float32)
            * hidden_scale,
            np.zeros(output_width * self.hidden, np.float32),
            rng.standard_normal((output_width, self.hidden), np.float32) / self.hidden**0.5,
            np.zeros(output_width, np.float32),
        ]
        inputs, input_mean, input_scale = _standardize_matrix(text)
        targets, target_mean, target_scale = _standardize_matrix(target)
        loss = _compute_rebuild_loss
        trainer = NetworkTrainer(loss, loss, LEARNING_RATE, WEIGHT_DECAY, rng, self.device)
        hidden_weight, hidden_bias, output_weight, output_bias = trainer.train_weights(
            initial, inputs, targets
        )
        hidden_weight = hidden_weight / input_scale
        output = Grouped(output_weight * target_scale, output_bias * target_scale + target_mean)
        return [Affine(hidden_weight, hidden_bias - input_mean @ hidden_weight), Relu(), output]


def score_features(text: Matrix, target: Matrix, estimator: Estimator) -> Float64Array:
    """Return the paper's s (width,): how `text[i] * text[j]` predicts `target[i] @ target[j]`.

    Every sum over pairs follows from Gram matrices, so the (pair_count, width) matrix is not built.
    """
    rows, targets = text.astype(np.float64), target.astype(np.float64)
    squares = rows**2
    squared_norms = np.vecdot(targets, targets)

    def average_pairs(total: Float64Array, diagonal: Float64Array) -> Float64Array:
        """Average over pairs i != j, given the sum over all pairs and that over i == j."""
        return (total - diagonal) / (len(rows) * (len(rows) - 1))

    product_means = average_pairs(rows.sum(axis=0) ** 2, squares.sum(axis=0))
    product_moments = average_pairs(
        squares.sum(axis=0) ** 2, np.einsum("nm,nm->m", squares, squares)
    )
    cosine_mean = average_pairs((targets.sum(axis=0) ** 2).sum(), squared_norms.sum())
    cosine_moment = average_pairs(((targets.T @ targets) ** 2).sum(), squared_norms @ squared_norms)
    cross_moments = average_pairs(((rows.T @ targets) ** 2).sum(axis=1), squared_norms @ squares)
    scales = _invert_deviation(product_moments, product_means)
    covariances = (cross_moments - product_means * cosine_mean) * scales
    correlations = covariances * _invert_deviation(cosine_moment, cosine_mean)
    if estimator == "pearson" or not correlations.any():
        return correlations
    gram = average_pairs((rows.T @ rows) ** 2, squares.T @ squares)
    gram = (gram - np.outer(product_means, product_means)) * np.outer(scales, scales)
    return scales * np.linalg.solve(gram + JITTER * np.eye(len(scales)), covariances)


def fit_regression(text: Matrix, target: Matrix) -> Affine:
    """Fit Rebuild_L's ridge regression, with a strong penalty if there are few words."""
    has_enough_words = len(text) >= MIN_WORDS_PER_DIMENSION * text.shape[1]
    penalty = WEAK_PENALTY if has_enough_words else STRONG_PENALTY
    return fit_ridge(text, target, penalty * float(text.var(axis=0).sum()))


def _invert_deviation(second_moment: Float64Array, mean: Float64Array) -> Float64Array:
    """Return the reciprocal of the standard deviation, or zero for a constant."""
    variance = np.atleast_1d(second_moment - mean**2)
    variance[variance <= MIN_RELATIVE_VARIANCE * second_moment] = 0
    return invert_nonzero(np.sqrt(variance))


def _standardize_matrix(rows: Matrix) -> tuple[Matrix, Matrix, float]:
    """Return the standardized rows, their mean, and one scale that all features share."""
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    scale = float((rows - mean).std())
    return (rows - mean) / scale, mean, scale


def _compute_rebuild_loss(weights: Weights, inputs: "Tensor", targets: "Tensor") -> "Tensor":
    """Run all of the independent networks in one matrix product."""
    hidden_weight, hidden_bias, output_weight, output_bias = weights
    hidden = hidden_bias.addmm(inputs, hidden_weight).relu_().unflatten(1, output_weight.shape)  # type: ignore[no-untyped-call]
    return compute_mse((hidden * output_weight).sum(2) + output_bias, targets)
