"""Improve existing word, text and item vectors with WordNet, your corpus or your side information.

Example:
    import wordgraft as wg

    better = wg.enrich("vectors.bin")
    better.most_similar("cheap")
    better.save("better.bin")
"""

from collections.abc import Callable
from typing import Any, NoReturn

import lazy_loader

import wordgraft._runtime.forking  # noqa: F401 (it registers its fork handlers)
from wordgraft.errors import MissingExtraError

# The names in __init__.pyi load on first use, so `import wordgraft` does not wait for NumPy.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("wordgraft")
    try:
        return _load(name)
    except MissingExtraError as error:
        # `help` and `import *` fetch every name, so a missing extra raises only when it is called.
        return _make_failing_stub(name, str(error))


def _make_failing_stub(name: str, message: str) -> Callable[..., NoReturn]:
    def raise_error(*arguments: object, **keywords: object) -> NoReturn:
        raise MissingExtraError(message)

    raise_error.__name__ = name
    raise_error.__doc__ = message
    return raise_error
