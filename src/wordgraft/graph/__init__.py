"""Knowledge graphs to entity vectors, with type-constrained TransE."""

from typing import Any

import lazy_loader

from wordgraft._runtime.validation import require_extra

# Lazy imports, so that reading RDF does not import Numba.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # Only the exports need the extra. The core install reads label tables with the submodules.
    if name in __all__:
        require_extra("graph", "numba", "pyoxigraph")
    return _load(name)
