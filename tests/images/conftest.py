from pathlib import Path

import numpy as np
import pytest

ARCHITECTURE = "test_resnet"


@pytest.fixture(scope="session")
def random_network():
    timm = pytest.importorskip("timm")
    import torch

    def build_network(name, **options):
        torch.manual_seed(0)
        network = timm.create_model(name, **options)
        for layer in network.modules():
            # Fresh BatchNorm layers do nothing, or zero a whole branch.
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.data.uniform_(0.5, 1.5)
                layer.running_var.uniform_(0.5, 1.5)
                layer.bias.data.normal_(0, 0.2)
                layer.running_mean.normal_(0, 0.2)
        return network.eval()

    return build_network


@pytest.fixture(scope="session")
def tiny_model(random_network, tmp_path_factory):
    """The arguments for a small model that needs no download."""
    from safetensors.torch import save_file

    weights = tmp_path_factory.mktemp("model") / "weights.safetensors"
    save_file(random_network(ARCHITECTURE).state_dict(), weights)
    return {"model": ARCHITECTURE, "weights": weights}


@pytest.fixture(scope="session")
def reference_features(random_network):
    """timm's documented loop on the tiny model: the reference for everything else."""
    import timm
    import torch
    from PIL import Image

    network = random_network(ARCHITECTURE)
    network.reset_classifier(0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    @torch.no_grad()
    def compute_features(paths):
        photos = (Image.open(path).convert("RGB") for path in paths)
        return np.array([network(transform(photo)[None])[0].numpy() for photo in photos])

    return compute_features


@pytest.fixture(scope="session")
def write_photos():
    pytest.importorskip("PIL")
    from PIL import Image

    def write_files(directory, names):
        """Write a different random color grid to each of `names`."""
        paths = [Path(directory, name) for name in names]
        for seed, path in enumerate(paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            colors = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
            Image.fromarray(colors).resize((48, 36), Image.Resampling.NEAREST).save(path, "PNG")
        return paths

    return write_files


@pytest.fixture(scope="session")
def many_photos(write_photos, tmp_path_factory):
    """Enough photos for the half-precision check, in three classes, and one that is corrupt."""
    directory = tmp_path_factory.mktemp("many")
    write_photos(
        directory, [f"{name}/{n:02}.png" for name in ("cat", "dog", "eel") for n in range(23)]
    )
    (directory / "dog" / "05.png").write_bytes(b"damaged")
    return directory
