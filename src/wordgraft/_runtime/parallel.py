"""Thread pools. NumPy, SciPy and Polars release the GIL while they compute."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8  # Each holds a block in memory, and more than this wait for the disk.

_blas_limit_lock = threading.Lock()


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """Map `function` over `items` in order, on a thread per core, reading few items ahead.

    BLAS is limited to one thread until the generator ends, so close it if you may stop early.
    """
    threads = threads or get_thread_count()
    pending: deque[Future[Result]] = deque()
    with limit_blas_threads(), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def run_in_background(function: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Call `function` on another thread while the `with` block runs, and wait for it at the end."""
    with limit_blas_threads(), ThreadPoolExecutor(1) as pool:
        future = pool.submit(function)
        yield future
        future.result()


def get_thread_count() -> int:
    """Return the number of cores that this process may use, up to MAX_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, since its idle threads would spin beside those of a pool."""
    # The limit is process-wide, so a nested call must not save and restore it.
    if not _blas_limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with _get_blas_controller().limit(limits=1):
            yield
    finally:
        _blas_limit_lock.release()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
