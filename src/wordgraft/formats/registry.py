"""The list of vector formats. To add one, define a `VectorFormat` and add a line to `REGISTRY`."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from wordgraft.formats.types import VectorFormat


class RegistryEntry(NamedTuple):
    """A format's name, and the `module:attribute` of its `VectorFormat` in this package."""

    name: str
    location: str
    extensions: tuple[str, ...] = ()
    """The extensions of an output that select this format."""
    kind: Literal["file", "read-only file", "directory"] = "file"

    def load(self) -> "VectorFormat":
        """Import the format's implementation."""
        module, attribute = self.location.split(":")
        vector_format: VectorFormat = getattr(import_module(f"{__package__}.{module}"), attribute)
        return vector_format


# An input has the first format that matches it, so formats without a signature come last.
REGISTRY = (
    RegistryEntry("tensorboard", "delimited:TENSORBOARD", kind="directory"),
    RegistryEntry("spacy", "pipelines:FORMAT", kind="directory"),
    RegistryEntry("model2vec", "models:FORMAT", kind="directory"),
    RegistryEntry("safetensors", "tensors:FORMAT", (".safetensors",)),
    RegistryEntry("parquet", "frames:FORMAT", (".parquet",)),
    RegistryEntry("npy", "npy:FORMAT", (".npy",)),
    RegistryEntry("fasttext", "fasttext:FORMAT", kind="read-only file"),
    RegistryEntry("word2vec-text", "text:WORD2VEC", (".txt", ".vec")),
    RegistryEntry("word2vec-binary", "binary:FORMAT", (".bin",)),
    RegistryEntry("glove", "text:GLOVE"),
    RegistryEntry("csv", "delimited:CSV", (".csv",)),
)
OUTPUT_FORMATS = {entry.name: entry for entry in REGISTRY if entry.kind != "read-only file"}
EXTENSIONS = {extension: entry.name for entry in REGISTRY for extension in entry.extensions}


def describe_formats() -> str:
    """Return the names of the output formats, as a phrase for help and error messages."""
    files, directories = (
        ", ".join(sorted(entry.name for entry in REGISTRY if entry.kind == kind))
        for kind in ("file", "directory")
    )
    return f"a file ({files}) or a directory ({directories})"
