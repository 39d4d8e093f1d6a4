"""Vector file formats: each reads and writes blocks of keys and rows. `registry` lists them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wordgraft.formats.blocks import Block as Block
    from wordgraft.formats.output import check_output as check_output
    from wordgraft.formats.output import write_vectors as write_vectors
    from wordgraft.formats.types import Origin as Origin
    from wordgraft.formats.types import Provenance as Provenance
else:
    import lazy_loader

    # Lazy, so that the command line's help can read the registry without importing NumPy.
    __getattr__, __dir__, __all__ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "blocks": ["Block"],
            "output": ["check_output", "write_vectors"],
            "types": ["Origin", "Provenance"],
        },
    )
