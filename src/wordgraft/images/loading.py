"""Reads batches of photos as cropped 8-bit pixels, in worker processes where a GPU needs them."""

import multiprocessing
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.transforms import v2

from wordgraft.images.decoding import UnreadablePhotoError, read_photo
from wordgraft.images.photos import Photo

# A worker prefetches two batches, and the main process holds a few more.
SHARED_BATCHES_PER_WORKER = 4


class Batch(NamedTuple):
    """Photos, the pixels of the readable ones, and the reason for each skipped path."""

    photos: list[Photo]
    pixels: Tensor  # uint8, (readable_count, height, width, 3)
    skipped: dict[str, str]


class BatchReader(Dataset[Batch]):
    """Maps a list of photos to its `Batch`, with the resizing and cropping of `preprocess`.

    With `resizes_tensors`, PyTorch resizes instead of Pillow. That is three times as fast, and
    changes a few values by one level in 255, which is less than a GPU's arithmetic changes.
    """

    def __init__(self, preprocess: transforms.Compose, resizes_tensors: bool) -> None:
        *steps, _to_tensor, _normalize = preprocess.transforms
        if resizes_tensors and isinstance(steps[0], transforms.Resize):
            # Only version 2 resizes uint8 without converting it to float.
            resize = v2.Resize(steps[0].size, steps[0].interpolation)
            self._crop = transforms.Compose([transforms.PILToTensor(), resize, *steps[1:]])
        else:
            self._crop = transforms.Compose([*steps, transforms.PILToTensor()])

    def __getitem__(self, photos: list[Photo]) -> Batch:
        pixels = []
        skipped = {}
        for path, _ in photos:
            try:
                pixels.append(self._crop(read_photo(path)).permute(1, 2, 0))
            except UnreadablePhotoError as reason:
                skipped[path] = str(reason)
        return Batch(photos, torch.stack(pixels) if pixels else torch.empty(0), skipped)

    def count_workers(self, batch_size: int) -> int:
        """Return how many worker processes the cores and the shared memory allow, possibly 0."""
        # Without fork, a worker would run the caller's script again. Daemons cannot have children.
        if sys.platform != "linux" or multiprocessing.current_process().daemon:
            return 0
        try:
            free_bytes = shutil.disk_usage("/dev/shm").free  # Docker's default is only 64 MB.
        except OSError:
            return 0
        batch_bytes: int = batch_size * self._crop(Image.new("RGB", (8, 8))).nbytes
        return min(torch.get_num_threads(), free_bytes // (SHARED_BATCHES_PER_WORKER * batch_bytes))

    def read_in_processes(
        self, batches: Iterable[list[Photo]], worker_count: int
    ) -> Iterator[Batch]:
        """Read `batches` in order. Threads would contend for the GIL, and leave a GPU idle."""
        yield from DataLoader(
            self,
            batch_size=None,
            sampler=batches,
            num_workers=worker_count,
            collate_fn=lambda batch: batch,
            multiprocessing_context="fork",
        )
