from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("timm")

import torch
from torch import nn

from wordgraft._math.linalg import normalize_rows
from wordgraft.errors import WordgraftWarning
from wordgraft.images import encoder
from wordgraft.images.encoder import (
    Encoder,
    LocalPooler,
    map_in_torch_threads,
    select_encoder,
    select_half_dtype,
)
from wordgraft.images.models import load_model
from wordgraft.images.photos import Photo


@pytest.fixture(autouse=True)
def force_cpu(monkeypatch):
    monkeypatch.setattr(encoder, "select_device", lambda: "cpu")


@pytest.fixture
def model(tiny_model):
    return load_model(tiny_model["model"], tiny_model["weights"])


@pytest.fixture
def paths(many_photos):
    return sorted(map(str, many_photos.glob("cat/*")))[:4]


@pytest.fixture
def with_bfloat16(monkeypatch):
    monkeypatch.setattr(encoder, "select_half_dtype", lambda device: torch.bfloat16)


class Cancelling(nn.Module):
    """The larger the offset, the more is lost to rounding."""

    def __init__(self, offset):
        super().__init__()
        torch.manual_seed(0)
        self.linear = nn.Linear(3, 16)
        self.offset = offset

    def forward(self, pixels):
        colors = pixels.mean((2, 3))
        return self.linear(colors + self.offset) - self.linear(torch.full((3,), self.offset))


class Float32Only(Cancelling):
    def forward(self, pixels):
        if torch.is_autocast_enabled("cpu"):
            raise NotImplementedError("no such operator")
        return super().forward(pixels)


def test_float32_encoder_matches_reference(model, paths, reference_features):
    exact = Encoder(model, "cpu")
    features = exact.compute_features(exact.read_pixels(paths[:3]))
    np.testing.assert_allclose(features, reference_features(paths[:3]), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [({"avx512_f": True}, None), ({"amx_bf16": True}, torch.bfloat16)],
)
def test_select_half_dtype_requires_cpu_support(monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert select_half_dtype("cpu") == expected


@pytest.mark.parametrize(("offset", "expected"), [(0.0, torch.bfloat16), (100.0, torch.float32)])
def test_select_encoder_checks_half_precision_error(model, paths, with_bfloat16, offset, expected):
    assert select_encoder(replace(model, network=Cancelling(offset)), paths).dtype == expected


def test_select_encoder_warns_if_half_precision_fails(model, paths, with_bfloat16):
    with pytest.warns(WordgraftWarning, match="bfloat16"):
        selected = select_encoder(replace(model, network=Float32Only(0.0)), paths)
    assert selected.dtype == torch.float32


def test_encoder_retries_overflowing_batch_in_float32(model, paths):
    large = replace(model, network=Cancelling(1e5))
    half = Encoder(large, "cpu", torch.float16)
    exact = Encoder(large, "cpu")
    pixels = exact.read_pixels(paths)
    np.testing.assert_array_equal(half.compute_features(pixels), exact.compute_features(pixels))


def test_map_in_torch_threads_is_ordered_lazy_and_restores_thread_count():
    before = torch.get_num_threads()
    items = iter(range(1000))
    torch.set_num_threads(3)
    results = map_in_torch_threads(lambda item: (item, torch.get_num_threads()), items)
    assert [next(results) for _ in range(20)] == [(item, 1) for item in range(20)]
    results.close()
    assert next(items) < 30
    assert torch.get_num_threads() == 3
    torch.set_num_threads(before)


def test_worker_processes_give_same_pools_as_threads(model, many_photos):
    photos = [Photo(str(path), (path.parent.name,)) for path in sorted(many_photos.glob("*/0*"))]
    pooler = LocalPooler(model, "mean", [])
    expected = list(pooler(photos))
    pooler._uses_processes = True
    for pools, other in zip(pooler(photos), expected, strict=True):
        assert (pools.counts, pools.skipped) == (other.counts, other.skipped)
        for concept, total in pools.totals.items():
            np.testing.assert_allclose(total, other.totals[concept], rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_gpu_pools_match_cpu_pools(model, many_photos, monkeypatch):
    photos = [Photo(str(path), (str(path),)) for path in sorted(many_photos.glob("*/*"))]
    rows = {}
    for device in "cpu", "cuda":
        monkeypatch.setattr(encoder, "select_device", lambda device=device: device)
        pooler = LocalPooler(model, "mean", [photo.path for photo in photos[:16]])
        totals = [total for pools in pooler(photos) for total in pools.totals.values()]
        rows[device] = normalize_rows(np.array(totals, np.float32))
    assert len(rows["cuda"]) == len(photos) - 1
    assert np.vecdot(rows["cpu"], rows["cuda"]).min() > 0.995
