"""Pools photos on a Ray cluster, which may be a local one that listens only on loopback."""

import importlib
import ipaddress
import logging
import pickle
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
import ray.data
import torch

from wordgraft.errors import InputError, MissingExtraError
from wordgraft.images.encoder import LocalPooler, iter_batches
from wordgraft.images.models import Model, override_environment
from wordgraft.images.photos import Photo
from wordgraft.images.pooling import Pooling, Pools

CONNECT_TIMEOUT_SECONDS = 10
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray Data triggers an error message in Ray's core whenever it starts a worker.
    "RAY_BACKEND_LOG_LEVEL": "fatal",
    # Local workers would otherwise run at a lower priority than other programs.
    "RAY_worker_niceness": "0",
}
# Ray Data holds its whole input, so a larger collection becomes several datasets.
DATASET_PHOTOS = 1 << 20
# Enough photos to keep a worker busy for some seconds.
CPU_TASK_PHOTOS = 256
GPU_TASK_PHOTOS = 4096
# Small jobs still get enough tasks that a slow worker does not delay the others.
MIN_TASKS_PER_WORKER = 4


@dataclass(frozen=True)
class RayPooler:
    """Uses every GPU of the cluster, or without any, every CPU."""

    model: Model
    pooling: Pooling
    sample_paths: Sequence[str]
    directory: Path

    def __call__(self, photos: Iterable[Photo]) -> Iterator[Pools]:
        """Yield partial pools, in the order of `photos`."""
        try:
            for part in iter_batches(photos, DATASET_PHOTOS):
                for row in self._build_dataset(part).iter_rows():
                    yield pickle.loads(row["pools"])
        except ray.exceptions.RayError as error:
            raise InputError(f"A Ray worker failed: {_summarize_error(error)}") from error

    def _build_dataset(self, photos: list[Photo]) -> Any:
        resources = ray.cluster_resources()
        if resources.get("GPU"):
            worker_count = int(resources["GPU"])
            worker_resources = {"num_gpus": 1, "num_cpus": _count_cpus_per_gpu()}
            max_task_size = GPU_TASK_PHOTOS
        else:
            worker_count = max(int(resources.get("CPU", 0)), 1)
            worker_resources = {"num_cpus": 1}
            max_task_size = CPU_TASK_PHOTOS
        task_size = min(len(photos) // (MIN_TASKS_PER_WORKER * worker_count) + 1, max_task_size)
        # Arrow's strings cannot hold every file name.
        tasks = [{"photos": pickle.dumps(task)} for task in iter_batches(photos, task_size)]
        actors = ray.data.ActorPoolStrategy(
            min_size=1, max_size=worker_count, initial_size=worker_count
        )
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        # A dataset copies the context when it is created.
        context = ray.data.DataContext.get_current()
        with (
            patch.multiple(context, enable_progress_bars=False, print_on_execution_start=False),
            patch.object(context.execution_options, "preserve_order", True),
        ):
            dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
            # The job contains the model, so workers need neither the hub nor the checkpoint.
            return dataset.map(
                _Worker, fn_constructor_args=(ray.put(self),), compute=actors, **worker_resources
            )


def _count_cpus_per_gpu() -> float:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return float(min(node.get("CPU", 0) // node["GPU"] for node in nodes if node.get("GPU")))


class _Worker:
    def __init__(self, reference: Any) -> None:
        self.job: RayPooler = ray.get(reference)
        cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
        torch.set_num_threads(max(int(cpus), 1))
        self.pooler = LocalPooler(self.job.model, self.job.pooling, self.job.sample_paths)

    def __call__(self, task: dict[str, bytes]) -> dict[str, bytes]:
        if not self.job.directory.is_dir():
            # Otherwise this worker's photos would all count as unreadable.
            raise InputError(
                f"{self.job.directory} is missing on {socket.gethostname()}. "
                "Every worker needs the photos at the same path."
            )
        pools = Pools(self.job.pooling)
        for part in self.pooler(pickle.loads(task["photos"])):
            pools.merge_pools(part)
        return {"pools": pickle.dumps(pools)}


@contextmanager
def connect_to_ray(address: str) -> Iterator[None]:
    """Connect to Ray for the block. An existing connection is reused, and left open."""
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(override_environment(**ENVIRONMENT))
        if address == "local":
            _restrict_to_loopback(stack)
        stack.callback(ray.shutdown)
        _initialize_ray(address)
        if address == "local":
            _check_on_loopback()
        yield


def _summarize_error(error: Exception) -> str:
    """Return the first error line in Ray's nested tracebacks, which is the worker's."""
    match = re.search(r"^[\w.]+Error: (.+)", str(error), re.MULTILINE)
    return match[1] if match else " ".join(str(error).split())[:300]


def _restrict_to_loopback(stack: ExitStack) -> None:
    """Override two private names of Ray, which is why pyproject.toml caps its version.

    By default Ray listens on the network, where anyone could run code on it. Even with usage
    statistics off, its API server queries the cloud providers' metadata addresses.
    """
    # Ray reads this variable on import: in time for its child processes, too late for this one.
    stack.enter_context(override_environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
    try:
        constants = importlib.import_module("ray._private.ray_constants")
        node = importlib.import_module("ray._private.node").Node
        stack.enter_context(patch.object(constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(patch.object(node, "start_api_server", lambda *_, **__: None))
    except (ImportError, AttributeError) as error:
        raise _make_version_error(str(error)) from error


def _check_on_loopback() -> None:
    host = ray.util.get_node_ip_address()
    if not ipaddress.ip_address(host).is_loopback:
        raise _make_version_error(f"it listened on {host}")


def _make_version_error(cause: str) -> MissingExtraError:
    return MissingExtraError(
        f"Ray {ray.__version__} cannot be restricted to loopback ({cause}). "
        'In your clone of wordgraft, get a release that can with: pip install ".[cluster]"'
    )


def _initialize_ray(address: str) -> None:
    try:
        if address not in ("auto", "local"):
            _check_listening(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach Ray at {address} ({_summarize_error(error)}). "
            "Give the address that `ray start --head` prints."
        ) from error


def _check_listening(address: str) -> None:
    """Fail fast, since Ray would retry a closed port for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal():
        raise ValueError("it is not HOST:PORT, auto or local")
    socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_SECONDS).close()
