import argparse
import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("timm")

import timm
import torch
import torchvision
from PIL import Image
from typer.testing import CliRunner

from wordgraft.cli.app import build_app
from wordgraft.errors import InputError, MissingExtraError, OutputError
from wordgraft.images import classifier_prototypes, embed_photos
from wordgraft.images.models import load_model
from wordgraft.vectors import load


def capture_classifier_input(network, classifier, pixels):
    seen = []
    classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    with torch.no_grad():
        network.eval()(pixels)
    return seen[0]


def test_googlenet_returns_1024_pre_logit_features(tmp_path):
    """With random weights, in the layout of the published checkpoint."""
    network = torchvision.models.GoogLeNet(transform_input=True, init_weights=False)
    torch.save(network.state_dict(), tmp_path / "googlenet.pth")
    model = load_model("googlenet", tmp_path / "googlenet.pth")
    pixels = model.preprocess(Image.effect_noise((300, 400), 50).convert("RGB"))[None]
    assert pixels.shape == (1, 3, 224, 224)
    assert (features := model.network(pixels)).shape == (1, 1024)
    assert torch.equal(features, capture_classifier_input(network, network.fc, pixels))


def test_inception_v3_returns_2048_pre_logit_features(tmp_path):
    network = timm.create_model("inception_v3", aux_logits=True)
    torch.save(network.state_dict(), tmp_path / "inception.pth")
    model = load_model("inception_v3.tf_in1k", tmp_path / "inception.pth")
    pixels = model.preprocess(Image.effect_noise((300, 400), 50).convert("RGB"))[None]
    assert pixels.shape == (1, 3, 299, 299)
    assert (features := model.network(pixels)).shape == (1, 2048)
    assert torch.equal(features, capture_classifier_input(network, network.fc, pixels))


def test_load_model_uses_preprocessing_of_timm_directory(tmp_path, random_network):
    network = random_network("test_resnet", pretrained_cfg_overlay={"input_size": (3, 96, 96)})
    timm.models.save_for_hf(network, tmp_path, safe_serialization=True)
    model = load_model(str(tmp_path))
    pixels = model.preprocess(Image.new("RGB", (50, 50), "red"))[None]
    assert pixels.shape == (1, 3, 96, 96)
    assert torch.equal(model.network(pixels), capture_classifier_input(network, network.fc, pixels))


@pytest.mark.parametrize("classes", [0, 7])
def test_fine_tuned_checkpoint_has_features_but_no_prototypes(tmp_path, random_network, classes):
    network = random_network("test_resnet", num_classes=classes)
    weights = tmp_path / "tuned.pth"
    torch.save({"state_dict": network.state_dict(), "args": argparse.Namespace(lr=1)}, weights)
    pixels = torch.rand(1, 3, 64, 64)
    features = load_model("test_resnet", weights).network(pixels)
    assert torch.equal(features, capture_classifier_input(network, network.fc, pixels))
    with pytest.raises(InputError, match="no last layer for ImageNet"):
        classifier_prototypes("test_resnet", weights)


def test_load_model_rejects_invalid_names_and_weights(tiny_model, tmp_path):
    cases = [
        ("resnett50", None, "Did you mean resnet50"),
        ("test_resnet.no_such_tag", None, "Cannot load"),
        (str(tiny_model["weights"]), None, "weights="),
        ("test_vit", tiny_model["weights"], "has no weights for test_vit"),
        ("test_resnet", tmp_path / "absent.pth", "no such file"),
    ]
    for name, weights, message in cases:
        with pytest.raises(InputError, match=message):
            load_model(name, weights)


class DirectoryCreator:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("route", ["weights", "directory", "googlenet"])
@pytest.mark.parametrize("zipped", [True, False])
def test_load_model_never_runs_checkpoint_code(tmp_path, monkeypatch, route, zipped):
    (tmp_path / "config.json").write_text('{"architecture": "test_resnet", "pretrained_cfg": {}}')
    checkpoint = tmp_path / "pytorch_model.bin"
    if zipped:
        torch.save(DirectoryCreator(tmp_path / "ran"), checkpoint)
    else:
        checkpoint.write_bytes(pickle.dumps(DirectoryCreator(tmp_path / "ran"), protocol=2))
    # Some releases of timm load a directory's checkpoint like this.
    load = torch.load
    monkeypatch.setattr(torch, "load", lambda file, **_: load(file, weights_only=False))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    routes = {
        "weights": ("test_resnet", checkpoint),
        "directory": (str(tmp_path), None),
        "googlenet": ("googlenet", checkpoint),
    }
    before = dict(os.environ)
    with pytest.raises(InputError, match="could run code"):
        load_model(*routes[route])
    assert not (tmp_path / "ran").exists()
    assert dict(os.environ) == before


def test_load_model_rejects_vulnerable_pytorch(tiny_model, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(MissingExtraError, match=r"2\.9\.1"):
        load_model(tiny_model["model"], tiny_model["weights"])


def test_classifier_command_writes_last_layer_unchanged(tmp_path, tiny_model, random_network):
    flags = [f"--{name}={value}" for name, value in tiny_model.items()]
    command = ["images", "--classifier", "--abstract", "-o", str(tmp_path / "out.bin"), *flags]
    assert CliRunner().invoke(build_app(), command).exit_code == 0
    vectors = load(tmp_path / "out.bin")
    tench, toilet_paper, dog = "n01440764", "n15075141", "n02084071"
    assert (vectors.keys[0], vectors.keys[999]) == (tench, toilet_paper)
    assert dog in vectors.keys[1000:]
    assert len(vectors) == 1397
    expected = random_network("test_resnet").fc.weight.detach()
    np.testing.assert_array_equal(vectors.matrix[:1000], expected)


def test_classifier_command_never_replaces_weights(tiny_model):
    flags = [f"--{name}={value}" for name, value in tiny_model.items()]
    before = tiny_model["weights"].read_bytes()
    command = ["images", "--classifier", "-o", str(tiny_model["weights"]), *flags]
    assert isinstance(CliRunner().invoke(build_app(), command).exception, OutputError)
    assert tiny_model["weights"].read_bytes() == before


def test_real_photos_are_nearest_to_their_prototypes(shared_data, tmp_path):
    with tarfile.open(shared_data / "images" / "imagenet-1k.tar.gz") as archive:
        archive.extractall(
            tmp_path, [file for file in archive if file.isfile()][:20], filter="data"
        )
    photos = embed_photos(tmp_path / "imagenet-1k", model="resnet18.a1_in1k")
    prototypes = classifier_prototypes("resnet18.a1_in1k")
    nearest = np.array(prototypes.keys)[(photos.matrix @ prototypes.matrix.T).argmax(axis=1)]
    assert "apache-2.0" in photos.provenance["terms"]
    assert "ImageNet" in photos.provenance["terms"]
    assert (nearest == photos.keys).mean() >= 0.6


def test_load_model_expands_home_directory(tmp_path, random_network, monkeypatch):
    timm.models.save_for_hf(random_network("test_resnet"), tmp_path, safe_serialization=True)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path.parent))
    assert Path(load_model(f"~/{tmp_path.name}").name) == tmp_path
