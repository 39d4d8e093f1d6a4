"""Detect forks: Polars' threads do not survive one, and a child that needs them would hang."""

import os
import re
import sys
from pathlib import Path

from wordgraft.errors import WordgraftError

_threads_lost = False
_threads_running = False


def is_polars_usable() -> bool:
    """Return False in a child that was forked after Polars had started its threads."""
    return not _threads_lost


def check_not_forked() -> None:
    """Raise WordgraftError if using Polars would hang."""
    if _threads_lost:
        raise WordgraftError(
            "This process was forked from one that had used Polars, and would hang. Start workers "
            'with multiprocessing.get_context("spawn").Pool(), or use threads.'
        )


def _record_parent_threads() -> None:
    global _threads_running
    _threads_running = "polars" in sys.modules and _has_polars_threads()


def _has_polars_threads() -> bool:
    """Importing Polars starts no threads. Where they cannot be listed, assume that they run."""
    tasks = Path("/proc/self/task")
    if not tasks.is_dir():
        return True
    for task in tasks.iterdir():
        try:
            if re.match(rb"polars-\d|async-executor|tokio", (task / "comm").read_bytes()):
                return True
        except OSError:  # The thread has just ended.
            continue
    return False


def _mark_threads_lost() -> None:
    global _threads_lost
    _threads_lost = _threads_lost or _threads_running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_record_parent_threads, after_in_child=_mark_threads_lost)
