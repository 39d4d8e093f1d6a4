"""Encodes photos, in half precision if that agrees with float32 on a sample of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from itertools import islice
from threading import Lock
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from wordgraft._math.linalg import Matrix, normalize_rows
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.errors import warn
from wordgraft.images.loading import Batch, BatchReader
from wordgraft.images.models import Model
from wordgraft.images.photos import Photo
from wordgraft.images.pooling import Pooling, Pools

Item = TypeVar("Item")
Result = TypeVar("Result")

# Every photo should reach .995. The sample is small, so it allows a tenth of that error.
MIN_HALF_COSINE = 0.9995
# Each CPU thread encodes its own batch, which should fit its cache.
CPU_BATCH_SIZE = 4
GPU_BATCH_SIZE = 64


class Encoder:
    """Converts photos to features, in one precision on one device. It is thread-safe."""

    def __init__(self, model: Model, device: str, dtype: torch.dtype = torch.float32) -> None:
        self.model = model
        self.device = device
        self.dtype = dtype
        self.batch_size = CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE
        self.reader = BatchReader(model.preprocess, resizes_tensors=device != "cpu")
        network = model.network
        if device != "cpu" or dtype != torch.float32:
            # The model's own network stays on the CPU in float32, for batches that overflow.
            network = deepcopy(network)
        _convert_weights(network, dtype)
        self._network = network.to(device)
        # Threads decode in parallel, but a GPU has memory for one batch.
        self._lock: AbstractContextManager[object] = nullcontext() if device == "cpu" else Lock()

    def read_pixels(self, paths: Sequence[str]) -> Tensor:
        """Return the pixels of the readable photos among `paths`."""
        return self.reader[[Photo(path, ()) for path in paths]].pixels

    def compute_features(self, pixels: Tensor) -> Matrix:
        """Return (photo_count, feature_count) features of at most `batch_size` photos."""
        is_half = self.dtype != torch.float32
        precision = torch.autocast(self.device, self.dtype) if is_half else nullcontext()
        with self._lock, precision:
            rows = self._run_network(self._network, pixels.to(self.device))
        if is_half and not np.isfinite(rows).all():
            # float16 overflows at 65,504.
            with self._lock:
                rows = self._run_network(self.model.network, pixels)
        return rows

    @torch.no_grad()
    def _run_network(self, network: nn.Module, pixels: Tensor) -> Matrix:
        # Kernels are chosen by shape: with one shape, a photo's batch does not affect its row.
        padding = pixels[:1].expand(self.batch_size - len(pixels), -1, -1, -1)
        # The memory layout stays channels-last, which speeds up convolutions.
        inputs = torch.cat([pixels, padding]).permute(0, 3, 1, 2) / 255
        normalize = self.model.preprocess.transforms[-1]
        rows: Matrix = network(normalize(inputs)).float().numpy(force=True)
        return rows[: len(pixels)]


class LocalPooler:
    """Pools photos on this machine."""

    def __init__(self, model: Model, pooling: Pooling, sample_paths: Sequence[str]) -> None:
        self.encoder = select_encoder(model, sample_paths)
        self.pooling = pooling
        # A job without a sample is too small for worker processes.
        self._uses_processes = self.encoder.device != "cpu" and bool(sample_paths)

    def __call__(self, photos: Iterable[Photo]) -> Iterator[Pools]:
        """Yield partial pools, in the order of `photos`."""
        reader, batch_size = self.encoder.reader, self.encoder.batch_size
        batches = iter_batches(photos, batch_size)
        if self._uses_processes and (worker_count := reader.count_workers(batch_size)):
            return map(self._pool_batch, reader.read_in_processes(batches, worker_count))
        return map_in_torch_threads(lambda batch: self._pool_batch(reader[batch]), batches)

    def _pool_batch(self, batch: Batch) -> Pools:
        rows = iter(self.encoder.compute_features(batch.pixels) if len(batch.pixels) else ())
        pools = Pools(self.pooling)
        for path, concepts in batch.photos:
            if path in batch.skipped:
                pools.skip_photo(concepts, path, batch.skipped[path])
            else:
                pools.add_photo(concepts, next(rows))
        return pools


def select_encoder(model: Model, sample_paths: Sequence[str]) -> Encoder:
    """Return a half-precision encoder if it is accurate on `sample_paths`, else float32."""
    exact = Encoder(model, select_device())
    dtype = select_half_dtype(exact.device)
    if dtype is None or not len(pixels := exact.read_pixels(sample_paths)):
        return exact
    expected = _compute_unit_features(exact, pixels)
    half = Encoder(model, exact.device, dtype)
    try:
        cosines = np.vecdot(_compute_unit_features(half, pixels), expected)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        warn(f"This model cannot run in {dtype}, so it runs more slowly in float32: {cause}")
        return exact
    return half if cosines.min() >= MIN_HALF_COSINE else exact


def select_device() -> str:
    """Return the fastest available device type."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def select_half_dtype(device: str) -> torch.dtype | None:
    """Return the 16-bit type that the hardware supports. Emulation is slower than float32."""
    if device != "cpu":
        return torch.float16
    # Older releases of PyTorch have no public API for this.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return torch.bfloat16 if any(map(capabilities.get, ("avx512_bf16", "amx_bf16"))) else None


def _convert_weights(network: nn.Module, dtype: torch.dtype) -> None:
    """Convert the weights once, instead of once for every batch."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.to(dtype)
        elif isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.contiguous(memory_format=torch.channels_last)


def _compute_unit_features(encoder: Encoder, pixels: Tensor) -> Matrix:
    batches = torch.split(pixels, encoder.batch_size)
    return normalize_rows(np.vstack(list(map_in_torch_threads(encoder.compute_features, batches))))


def iter_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Split `items` lazily into lists of at most `size`."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def map_in_torch_threads(
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map `function` over `items` with one item on each of PyTorch's threads.

    That scales better than all threads on one layer, and overlaps decoding.
    """
    threads = torch.get_num_threads()
    # New threads inherit this setting.
    torch.set_num_threads(1)
    try:
        yield from map_in_threads(function, items, threads)
    finally:
        torch.set_num_threads(threads)
