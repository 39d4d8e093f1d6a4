"""Validate arguments, and the presence of optional libraries."""

import math
from collections.abc import Collection
from importlib.util import find_spec

from wordgraft.errors import InputError, MissingExtraError


def check_choice(parameter: str, name: str, choices: Collection[str]) -> None:
    """Raise InputError unless `name` is one of `choices`."""
    if name not in choices:
        raise InputError(f'There is no {parameter} "{name}". Choose from: {", ".join(choices)}.')


def check_at_least(minimum: int, **settings: float) -> None:
    """Raise InputError unless each of `settings` is finite and at least `minimum`."""
    for name, value in settings.items():
        if not minimum <= value < math.inf:
            raise InputError(f"{name} must be a finite number of at least {minimum}, got {value}.")


def require_extra(extra: str, *modules: str) -> None:
    """Raise MissingExtraError unless the top-level `modules` of `extra` are installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise MissingExtraError(
            f"This needs {' and '.join(missing)}, which the core install leaves out. "
            f'Repeat your install with the extra. In a clone, that is: pip install ".[{extra}]"'
        )
