"""Loads a timm model or torchvision's GoogLeNet, and never runs code from a checkpoint."""

import argparse
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from pickle import UnpicklingError

import timm
import torch
import torchvision
from torch import Tensor, nn

from wordgraft.errors import InputError, MissingExtraError, format_option

# Earlier releases have known bypasses of `weights_only`.
MIN_SAFE_PYTORCH = (2, 10)
# The auxiliary classifiers of GoogLeNet and Inception-V3, which only training uses.
AUXILIARY_LAYERS = ("aux1.", "aux2.", "AuxLogits.")
GOOGLENET = "googlenet"
LOCAL_PREFIX = "local-dir:"
IMAGENET_TERMS = "trained on ImageNet, whose photos are for non-commercial use"
# The class counts of ImageNet's releases.
IMAGENET_SIZES = (1000, 11221, 11821, 21841, 21843)


@dataclass(frozen=True)
class Model:
    """`preprocess` turns a photo into pixels, and `network` a batch of those into features.

    The last two steps of `preprocess` convert to a tensor and normalize, as in timm.
    """

    name: str
    terms: str
    preprocess: torchvision.transforms.Compose
    network: nn.Module
    classifier: nn.Module
    weights: Path | None = None

    def build_metadata(self) -> dict[str, object]:
        """Return the provenance entries, with a CRC-32 of the weights and the preprocessing."""
        checksum = 0
        for tensor in self.network.state_dict().values():
            checksum = zlib.crc32(tensor.flatten().numpy().data, checksum)
        return {
            "model": self.name,
            "weights": self.weights or "published",
            "checksum": f"{zlib.crc32(repr(self.preprocess).encode(), checksum):08x}",
            "terms": self.terms,
        }


class _PreLogits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        model: timm.models.ResNet = self.model
        features: Tensor = model.forward_head(model.forward_features(pixels), pre_logits=True)
        return features


def load_model(name: str, weights: Path | None = None) -> Model:
    """Load the model `name` with its published weights, or with those in the file `weights`."""
    if weights and not weights.is_file():
        raise InputError(f"{weights}: no such file of weights.")
    source = name if name == GOOGLENET else _resolve_timm_name(name)
    with _force_weights_only():
        try:
            model = _load_googlenet(weights) if name == GOOGLENET else _load_timm(source, weights)
        except Exception as error:  # Hubs, checkpoints and configurations raise many types.
            raise InputError(_format_load_error(name, weights, error)) from error
    model.network.eval().requires_grad_(False)
    if weights:
        return replace(model, weights=weights, terms=f"those of {weights.name}")
    return model


def _resolve_timm_name(name: str) -> str:
    path = os.path.expanduser(name)  # noqa: PTH111 (a Path would respell a hub name)
    if Path(path, "config.json").is_file():
        return LOCAL_PREFIX + path
    # A prefix, as in "hf-hub:owner/model". A colon at index 1 belongs to a Windows drive.
    if ":" in name[2:] or timm.is_model(name.removeprefix("timm/")):
        return name.removeprefix("timm/")
    if Path(path).exists():
        raise InputError(
            f"{name} does not name its architecture. Give a directory with timm's "
            f"config.json, or {format_option('weights', name)} with "
            f"the architecture, such as {format_option('model', 'resnet50')}."
        )
    matches = get_close_matches(name.split(".")[0], [*timm.list_models(), GOOGLENET])
    hint = f"Did you mean {' or '.join(matches)}?" if matches else "See timm.list_models()."
    raise InputError(f'"{name}" is neither a timm model nor a directory. {hint}')


def _load_timm(source: str, weights: Path | None) -> Model:
    model = timm.create_model(source, pretrained=weights is None)
    if weights:
        state = _read_weights(weights)
        # A fine-tuned checkpoint has its own number of classes, or no classifier at all.
        head = model.pretrained_cfg["classifier"]
        head_name = head if isinstance(head, str) else head[0]
        class_count = len(state.get(f"{head_name}.weight", ()))
        if class_count != model.num_classes:
            model = timm.create_model(source, num_classes=class_count)
        model.load_state_dict(state)
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    classifier = model.get_classifier()
    if isinstance(classifier, tuple):
        # Distilled models have a second head, which imitates their teacher.
        classifier = classifier[0]
    terms = model.pretrained_cfg.get("license") or "see the model's card"
    if model.num_classes in IMAGENET_SIZES:
        terms = f"{terms}; {IMAGENET_TERMS}"
    name = source.removeprefix(LOCAL_PREFIX)
    return Model(name, terms, preprocess, _PreLogits(model), classifier)


def _load_googlenet(weights: Path | None) -> Model:
    published = torchvision.models.GoogLeNet_Weights.IMAGENET1K_V1
    if weights:
        state = _read_weights(weights)
        options = {"aux_logits": False, "transform_input": True, "init_weights": False}
        model = torchvision.models.GoogLeNet(len(state["fc.weight"]), **options)
        model.load_state_dict(state)
    else:
        model = torchvision.models.googlenet(weights=published, progress=False)
    classifier = model.fc
    model.fc = nn.Identity()
    # These defaults equal `published.transforms()`, whose steps cannot be run separately.
    return Model(GOOGLENET, IMAGENET_TERMS, timm.data.create_transform(), model, classifier)


def _format_load_error(name: str, weights: Path | None, error: Exception) -> str:
    # PyTorch's own message advises turning the protection off.
    if any(isinstance(item, UnpicklingError) for item in (error, error.__cause__)):
        return (
            f"{weights or name} holds something other than weights. It is not loaded, as that "
            "could run code. Give the model's state_dict() alone, best as .safetensors."
        )
    cause = " ".join(str(error).split())[:200].rstrip(".")
    if weights:
        return f"{weights} has no weights for {name} ({cause}). Check {format_option('model')}."
    return (
        f"Cannot load {name} ({cause}). Check the name and the connection, "
        f"or give a file of its weights with {format_option('weights')}."
    )


@contextmanager
def override_environment(**variables: str) -> Iterator[None]:
    """Set environment variables, and restore them on exit."""
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _force_weights_only() -> Iterator[None]:
    """Make every `torch.load` refuse code, also those that timm and torchvision call themselves."""
    release = tuple(int(number) for number in re.findall(r"\d+", torch.__version__)[:2])
    if release < MIN_SAFE_PYTORCH:
        raise MissingExtraError(
            f"PyTorch {torch.__version__} can be made to run code from a file of weights. "
            'In your clone of wordgraft, get 2.10 or later with: pip install ".[images]"'
        )
    variables = {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "0"}
    with (
        override_environment(**variables),
        # timm's training script saves its options beside the weights.
        torch.serialization.safe_globals([argparse.Namespace]),
    ):
        yield


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Return the state dict in a safetensors or PyTorch file."""
    state = timm.models.load_state_dict(str(path), weights_only=True)
    return {key: value for key, value in state.items() if not key.startswith(AUXILIARY_LAYERS)}
