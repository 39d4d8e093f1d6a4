"""Keyed vectors: in memory or streamed, with lookup by word and nearest-neighbor search."""

from wordgraft.formats import Block
from wordgraft.vectors.files import VectorFile, load, open_vectors
from wordgraft.vectors.keyed import NoVectorError, Vectors, VectorSource

__all__ = [
    "Block",
    "NoVectorError",
    "VectorFile",
    "VectorSource",
    "Vectors",
    "load",
    "open_vectors",
]
