"""Progress and notices on stderr, which the CLI enables and the library leaves off."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Advance = Callable[[float], None]

# The interval between plain progress lines in a log, where a bar cannot redraw.
LOG_SECONDS = 5.0

_is_enabled = False


def show_progress(shown: bool = True) -> None:
    """Enable or disable progress bars and notices, such as a table's columns, on stderr.

    Args:
        shown: Whether this process prints them. The default in a library is not to.
    """
    global _is_enabled
    _is_enabled = shown


def notify(message: str) -> None:
    """Print `message` on stderr if progress is shown, as it is on the command line."""
    if _is_enabled:
        # A terminal would obey the control characters in a user's file.
        escaped = (char if char.isprintable() else ascii(char)[1:-1] for char in message)
        print("".join(escaped), file=sys.stderr, flush=True)


@contextmanager
def track_progress(description: str, total: float | None = None) -> Iterator[Advance]:
    """Yield `advance(amount)`, which updates a bar that shows the time left if `total` is known."""
    if not _is_enabled:
        yield lambda amount: None
    elif sys.stderr.isatty():
        with _show_bar(description, total) as advance:
            yield advance
    else:
        yield _ProgressLogger(description, total).advance


@contextmanager
def _show_bar(description: str, total: float | None) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


class _ProgressLogger:
    def __init__(self, description: str, total: float | None) -> None:
        self.description, self.total, self.completed = description, total, 0.0
        self.start_time = self.log_time = time.monotonic()

    def advance(self, amount: float) -> None:
        self.completed += amount
        now = time.monotonic()
        if now - self.log_time < LOG_SECONDS or not self.completed:
            return
        self.log_time = now
        status = f"{self.completed:,.0f} done"
        if self.total:
            fraction = min(self.completed / self.total, 1.0)
            remaining = timedelta(seconds=round((now - self.start_time) * (1 / fraction - 1)))
            status = f"{fraction:.0%}, {remaining} left"
        print(f"{self.description}: {status}", file=sys.stderr, flush=True)
