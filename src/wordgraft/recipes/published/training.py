"""The base class of the papers' methods, and their PyTorch training loop with early stopping."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from wordgraft._math.linalg import Indices, Matrix, normalize_rows
from wordgraft._runtime.progress import track_progress
from wordgraft._runtime.validation import require_extra
from wordgraft.errors import FitError, InputError, format_option
from wordgraft.graft.builder import build_graft
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Step
from wordgraft.recipes.published.fusion import shared_space
from wordgraft.sources.self_check import MIN_WORD_COUNT
from wordgraft.vectors import Vectors
from wordgraft.vectors.lookup import VectorsLike

if TYPE_CHECKING:
    from torch import Tensor

Weights: TypeAlias = Sequence["Tensor"]
Loss: TypeAlias = Callable[[Weights, "Tensor", "Tensor"], "Tensor"]
"""Maps weights, inputs and targets to a scalar."""

UNIT_ROW_TOLERANCE = 1e-6
VALIDATION_FRACTION = 0.1
BATCH_SIZE = 128
# A round is a fixed number of steps, because small inputs need as many steps as large ones.
STEPS_PER_ROUND = 20
MAX_ROUNDS = 100
AVERAGE_DECAY = 0.7  # Of the weights' moving average over rounds, which smooths batch noise.
MAX_STALLED_ROUNDS = 4
MIN_RELATIVE_IMPROVEMENT = 1e-3


class Method(ABC):
    """A method that learns a map from text vectors and target vectors for the same words."""

    def fit(self, text: VectorsLike, target: VectorsLike, *, language: str = "en") -> Graft:
        """Fit the method on the words that `text` and `target` share.

        Args:
            text: The word vectors, or their file.
            target: The vectors to learn, keyed by words or by synset ids, or their file.
            language: The code of the words' language, which is used only to align synset ids.

        Returns:
            A graft that applies to any vector of the space of `text`.

        Raises:
            FitError: The inputs share fewer than 20 words, or one has rows of a single direction.
            InputError: A file cannot be read, or the device is not available.
            MissingExtraError: The method trains a network, and PyTorch is not installed.
        """
        return fit_aligned(self, *shared_space([text, target], language=language))

    @abstractmethod
    def _fit_steps(self, text: Matrix, target: Matrix) -> list[Step]:
        """Return the map, from unit rows of `text` and aligned `target` rows within [-1, 1]."""


def fit_aligned(method: Method, text: Vectors, target: Vectors) -> Graft:
    """Fit `method` on the rows of `target`, in their order. `text` has all of their keys."""
    if len(target) < MIN_WORD_COUNT:
        raise FitError(
            f"{text.name} and {target.name} have {len(target)} words in common, and a fit needs "
            f"{MIN_WORD_COUNT}. Use a target keyed by the same words, or by synset ids."
        )
    inputs = normalize_rows(text[target.keys])
    targets = target.matrix / (np.abs(target.matrix).max() or 1)
    for name, rows in (text.name, inputs), (target.name, normalize_rows(targets)):
        if np.ptp(rows, axis=0).max() < UNIT_ROW_TOLERANCE:
            raise FitError(
                f"{name} gives all shared words the same direction, so there is nothing to "
                "learn. Subtract the mean from its rows, or check that it is the right file."
            )
    return build_graft(method._fit_steps(inputs, targets), text, target.keys)


@dataclass(frozen=True)
class NetworkTrainer:
    """AdamW on `loss`, stopped early on `validation_loss`."""

    loss: Loss
    validation_loss: Loss
    learning_rate: float
    weight_decay: float
    rng: np.random.Generator
    device: str

    def train_weights(
        self, initial: Sequence[Matrix], inputs: Matrix, targets: Matrix
    ) -> list[Matrix]:
        """Return the averaged weights of the round with the lowest validation loss."""
        require_extra("neural", "torch")
        import torch

        order = self.rng.permutation(len(inputs))
        validation_data, training_data = (
            self._convert_to_tensors([inputs[indices], targets[indices]])
            for indices in np.split(order, [int(len(order) * VALIDATION_FRACTION)])
        )
        best_weights: Weights = ()
        best_loss = np.inf
        stalled_rounds = 0
        # The caller may have disabled gradients.
        with torch.enable_grad(), track_progress("Rounds of training") as advance:
            parameters = [weight.requires_grad_() for weight in self._convert_to_tensors(initial)]
            for weights in self._run_rounds(parameters, *training_data):
                loss = self.validation_loss(weights, *validation_data).item()
                has_improved = loss < best_loss * (1 - MIN_RELATIVE_IMPROVEMENT)
                stalled_rounds = 0 if has_improved else stalled_rounds + 1
                if loss < best_loss:
                    best_weights, best_loss = weights, loss
                if stalled_rounds == MAX_STALLED_ROUNDS:
                    break
                advance(1)
        return [weight.numpy(force=True) for weight in best_weights]

    def _run_rounds(
        self, weights: Weights, inputs: "Tensor", targets: "Tensor"
    ) -> Iterator[Weights]:
        from torch.optim import AdamW

        optimizer = AdamW(weights, self.learning_rate, weight_decay=self.weight_decay, fused=True)
        batches = self._generate_batches(len(inputs))
        average: Weights = ()
        for _ in range(MAX_ROUNDS):
            for indices in islice(batches, STEPS_PER_ROUND):
                optimizer.zero_grad()
                self.loss(weights, inputs[indices], targets[indices]).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
            latest = [weight.detach().clone() for weight in weights]
            pairs = zip(latest, average or latest, strict=True)
            average = [new.lerp(old, AVERAGE_DECAY) for new, old in pairs]
            yield average

    def _generate_batches(self, count: int) -> Iterator[Indices]:
        while True:
            yield from np.array_split(self.rng.permutation(count), max(count // BATCH_SIZE, 1))

    def _convert_to_tensors(self, arrays: Iterable[Matrix]) -> list["Tensor"]:
        import torch

        try:
            return [torch.tensor(rows, dtype=torch.float32, device=self.device) for rows in arrays]
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(
                f"PyTorch cannot use {format_option('device', self.device)} here. "
                "Choose cpu, or cuda or mps on a machine that has one."
            ) from error


def compute_mse(predicted: "Tensor", target: "Tensor") -> "Tensor":
    """Return the mean squared error."""
    return (predicted - target).square().mean()
