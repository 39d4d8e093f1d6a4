"""The errors and the warning that wordgraft raises, and the parts of their messages."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_on_command_line = False


class WordgraftError(Exception):
    """The base of all errors. The message is one line with the location, cause and remedy."""


class InputError(WordgraftError, ValueError):
    """A file or an argument is missing, corrupt or invalid."""


class OutputError(WordgraftError):
    """A result cannot be written. An earlier file at the same path is left intact."""


class FitError(WordgraftError):
    """The inputs are readable, but there is nothing to learn from them."""


class MissingExtraError(WordgraftError, ImportError):
    """A feature needs a library that the core install leaves out."""


class WordgraftWarning(UserWarning):
    """The input was unusual but unambiguous, so the work continued."""


def warn(message: str) -> None:
    """Issue a WordgraftWarning."""
    warnings.warn(message, WordgraftWarning, stacklevel=3)


def format_option(keyword: str, value: object = None, flag: str | None = None) -> str:
    """Format an option for a message: `dim=50` in Python, and `--dim 50` in a command.

    `flag` is needed only where the flag is not the keyword with hyphens.
    """
    if not _on_command_line:
        formatted = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
        return f"{keyword}=" if value is None else f"{keyword}={formatted}"
    name = keyword.replace("_", "-")
    if value is False:
        return flag or f"--no-{name}"
    flag = flag or f"--{name}"
    if value is None or value is True:
        return flag
    return f"{flag} {','.join(map(str, value)) if isinstance(value, list | tuple) else value}"


def select_wording(*, python: str, command: str) -> str:
    """Return the wording for the interface in use, where it differs by more than an option."""
    return command if _on_command_line else python


@contextmanager
def use_cli_wording() -> Iterator[None]:
    """Make messages from every thread name flags instead of keywords."""
    global _on_command_line
    _on_command_line = True
    try:
        yield
    finally:
        _on_command_line = False


def quote(key: str) -> str:
    """Quote `key` for a message: on one line, and at most 60 characters long."""
    formatted = key if len(key) <= 60 else f"{key[:57]}..."
    return json.dumps(formatted, ensure_ascii=False).encode(errors="backslashreplace").decode()


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the regular plural."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
