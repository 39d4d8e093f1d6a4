"""ViEW (Hasegawa et al., 2017): an autoencoder whose middle layer also learns visual features."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from wordgraft._math.linalg import Matrix, normalize_features
from wordgraft._math.linear_maps import Affine
from wordgraft._runtime.validation import check_at_least, check_choice
from wordgraft.errors import InputError
from wordgraft.graft.steps import Step, Tanh, Unit, run_steps
from wordgraft.recipes.published.fusion import reduce_rows
from wordgraft.recipes.published.training import Loss, Method, NetworkTrainer, Weights, compute_mse

if TYPE_CHECKING:
    from torch import Tensor

Layer = Literal["h2", "h3"]
Reduction = Literal["raw", "pca", "autoencoder"]

LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.01
LAYER_ENDS = {"h1": 2, "h2": 4, "h3": 6}  # Indices in a list of alternating weights and biases.


@dataclass(frozen=True)
class View(Method):
    """ViEW: input → h1 → h2 → h3 → output, with a text loss on the output and a visual one on h2.

    h1 and h3 have the input's dimension. h2 has that of the visual features, or the input's if that
    is larger, so that it is no bottleneck for the text. Its extra units have no visual target.

    Args:
        layer: The layer to output, "h2" or "h3".
        reduction: The reduction of the visual features: "raw", "pca" or "autoencoder".
        visual_dim: Their dimension after the reduction.
        text_weight: The weight of the loss on the output.
        visual_weight: The weight of the loss on h2.
        seed: The random seed of the networks.
        device: The training device: "cpu", "cuda" or "mps".

    Raises:
        InputError: An argument is out of range, or both weights are 0.
    """

    layer: Layer = "h3"
    reduction: Reduction = "pca"
    visual_dim: int = 300
    text_weight: float = 1.0
    visual_weight: float = 1.0
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_choice("layer", self.layer, get_args(Layer))
        check_choice("reduction", self.reduction, get_args(Reduction))
        check_at_least(1, visual_dim=self.visual_dim)
        check_at_least(
            0, text_weight=self.text_weight, visual_weight=self.visual_weight, seed=self.seed
        )
        if not self.text_weight + self.visual_weight:
            raise InputError(
                "text_weight and visual_weight are both 0. Make at least one positive."
            )

    def _fit_steps(self, text: Matrix, target: Matrix) -> list[Step]:
        visual = reduce_visual_features(self, target)
        width = text.shape[1]
        widths = [width, width, max(visual.shape[1], width), width, width]
        # The text loss keeps falling as h3 converges to the input, so it cannot stop the training.
        validation_loss = _compute_visual_loss if self.visual_weight else self._compute_loss
        weights = _train_layers(self, widths, self._compute_loss, validation_loss, text, visual)
        return [Unit(), *_convert_to_steps(weights[: LAYER_ENDS[self.layer]])]

    def _compute_loss(self, weights: Weights, text: "Tensor", visual: "Tensor") -> "Tensor":
        h2 = _run_layers(weights[: LAYER_ENDS["h2"]], text)
        # Mean errors of unit rows are tiny, so scale them well above Adam's epsilon.
        scale = text.shape[1] / (self.text_weight + self.visual_weight)
        text_loss = _compute_output_loss(weights[LAYER_ENDS["h2"] :], h2, text)
        visual_loss = compute_mse(h2[:, : visual.shape[1]], visual)
        return scale * (self.text_weight * text_loss + self.visual_weight * visual_loss)


def reduce_visual_features(view: View, features: Matrix) -> Matrix:
    """Return the target of h2: `features` after `view.reduction`, as unit rows."""
    rows = normalize_features(features)
    if view.reduction == "raw":
        return rows
    if view.reduction == "pca":
        return normalize_features(reduce_rows(rows, "pca", view.visual_dim))
    rows = rows - rows.mean(axis=0)
    widths = [rows.shape[1], min(view.visual_dim, rows.shape[1]), rows.shape[1]]
    weights = _train_layers(view, widths, _compute_output_loss, _compute_output_loss, rows, rows)
    return normalize_features(run_steps(_convert_to_steps(weights[: LAYER_ENDS["h1"]]), rows))


def _train_layers(
    view: View, widths: list[int], loss: Loss, validation_loss: Loss, inputs: Matrix, target: Matrix
) -> list[Matrix]:
    """Train layers of these `widths` from orthogonal weights, which initially preserve cosines."""
    rng = np.random.default_rng(view.seed)
    initial = []
    for fan_in, fan_out in pairwise(widths):
        noise = rng.standard_normal((max(fan_in, fan_out), min(fan_in, fan_out)))
        basis = np.linalg.qr(noise).Q.astype(np.float32)
        initial += [basis if fan_in >= fan_out else basis.T.copy(), np.zeros(fan_out, np.float32)]
    trainer = NetworkTrainer(loss, validation_loss, LEARNING_RATE, WEIGHT_DECAY, rng, view.device)
    return trainer.train_weights(initial, inputs, target)


def _compute_visual_loss(weights: Weights, text: "Tensor", visual: "Tensor") -> "Tensor":
    h2 = _run_layers(weights[: LAYER_ENDS["h2"]], text)
    return compute_mse(h2[:, : visual.shape[1]], visual)


def _compute_output_loss(weights: Weights, inputs: "Tensor", target: "Tensor") -> "Tensor":
    """Return the error of tanh layers that are followed by one linear layer."""
    *hidden, weight, bias = weights
    return compute_mse(bias.addmm(_run_layers(hidden, inputs), weight), target)


def _run_layers(weights: Weights, rows: "Tensor") -> "Tensor":
    for weight, bias in zip(weights[::2], weights[1::2], strict=True):
        rows = bias.addmm(rows, weight).tanh()
    return rows


def _convert_to_steps(weights: Sequence[Matrix]) -> list[Step]:
    """Return the graft steps that compute `_run_layers`."""
    layers = zip(weights[::2], weights[1::2], strict=True)
    return [step for layer in layers for step in (Affine(*layer), Tanh())]
