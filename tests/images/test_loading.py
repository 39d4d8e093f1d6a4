import shutil
import sys
from types import SimpleNamespace

import pytest

pytest.importorskip("timm")

import timm
import torch
from PIL import Image

from wordgraft.images.encoder import iter_batches
from wordgraft.images.loading import SHARED_BATCHES_PER_WORKER, BatchReader
from wordgraft.images.photos import Photo

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks workers")


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize(("resizes_tensors", "max_mean_error"), [(False, 0), (True, 0.5)])
def test_reader_crops_like_timm(tmp_path, crop_mode, resizes_tensors, max_mean_error):
    photo = Image.effect_mandelbrot((150, 100), (-2, -1, 1, 1), 50).convert("RGB")
    photo.save(tmp_path / "a.png")
    options = {"input_size": 32, "crop_mode": crop_mode, "interpolation": "bicubic"}
    reader = BatchReader(timm.data.create_transform(**options), resizes_tensors)
    (pixels,) = reader[[Photo(str(tmp_path / "a.png"), ())]].pixels
    expected = timm.data.create_transform(**options, use_prefetcher=True)(photo)
    errors = pixels.permute(2, 0, 1).float() - torch.as_tensor(expected)
    assert errors.abs().mean() <= max_mean_error


@only_linux
def test_worker_processes_return_same_batches_in_order(many_photos):
    reader = BatchReader(timm.data.create_transform(32), resizes_tensors=True)
    photos = [Photo(str(path), ("dog",)) for path in sorted(many_photos.glob("dog/*"))]
    batches = list(reader.read_in_processes(iter_batches(photos, 1), worker_count=2))
    assert sum(len(batch.skipped) for batch in batches) == 1
    for photo, batch in zip(photos, batches, strict=True):
        expected = reader[[photo]]
        assert (batch.photos, batch.skipped) == ([photo], expected.skipped)
        assert torch.equal(batch.pixels, expected.pixels)


@only_linux
@pytest.mark.parametrize(("capacity", "expected"), [(0.9, 0), (2.5, 2), (100, 8)])
def test_count_workers_fits_shared_memory(monkeypatch, capacity, expected):
    free_bytes = int(capacity * SHARED_BATCHES_PER_WORKER * 10 * 32 * 32 * 3)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    reader = BatchReader(timm.data.create_transform(32), resizes_tensors=True)
    assert reader.count_workers(batch_size=10) == expected
