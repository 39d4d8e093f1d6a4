"""The tables that ship in the wheel, stored as int8 codes with one scale per row."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from wordgraft._math.lazy import LazyMatrix
from wordgraft._math.linalg import Indices, Matrix
from wordgraft._math.quantization import quantize_rows
from wordgraft.formats.blocks import Block, iter_block_slices, take_items
from wordgraft.formats.tensors import pack_keys, unpack_keys
from wordgraft.vectors import Vectors, VectorSource
from wordgraft.vectors.keyed import ReadRows

DATA = Path(__file__).parent / "data"


class Table(VectorSource):
    """A quantized table. Rows are converted to float32 only when they are selected."""

    def __init__(self, name: str, tensors: Mapping[str, NDArray[Any]]) -> None:
        self.name = name
        self.codes: NDArray[np.int8] = tensors["rows"]  # (row_count, dimension)
        self.scales: Matrix = tensors["scales"]  # (row_count,)
        self._packed_keys = tensors["key_bytes"], tensors["key_offsets"]

    @cached_property
    def keys(self) -> list[str]:
        """The word or synset id of each row."""
        return unpack_keys(self.name, *self._packed_keys)

    @property
    def width(self) -> int:
        """The dimension of each vector."""
        return int(self.codes.shape[1])

    @property
    def count(self) -> int:
        """The row count."""
        return len(self.codes)

    @property
    def rows(self) -> LazyMatrix:
        """All rows, as float32."""
        return LazyMatrix(self._convert_rows, (self.count, self.width))

    def blocks(self) -> Iterator[Block]:
        """Yield all rows in order."""
        for batch in iter_block_slices(self.count, self.width):
            yield Block(self.keys[batch], self.rows[batch])

    def _convert_rows(self, indices: Indices) -> Matrix:
        rows = self.codes[indices].astype(np.float32)
        rows *= self.scales[indices, None]
        return rows

    def _iter_chunks(self) -> Iterator[tuple[Sequence[str], ReadRows]]:
        yield self.keys, self._copy_rows

    def _copy_rows(self, indices: Indices) -> Block:
        return Block(take_items(self.keys, indices), self.rows[indices])


def load_table(name: str) -> Table:
    """Load the table `name`, such as "concepts/words". data/NOTICE describes each table."""
    return Table(name, load_file(DATA / f"{name}.safetensors"))


def save_table(vectors: Vectors, path: Path, max_code: int = 127) -> None:
    """Write `vectors` for `load_table`. A smaller `max_code` compresses better in the wheel."""
    codes, scales = quantize_rows(vectors.matrix, max_code)
    key_bytes, key_offsets = pack_keys(vectors.keys)
    tensors: dict[str, NDArray[Any]] = {
        "key_bytes": key_bytes,
        "key_offsets": key_offsets,
        "rows": codes,
        "scales": scales.astype(np.float32),
    }
    path.write_bytes(save(tensors))


def bundled_vectors(name: str) -> Vectors:
    """Load every row of the table `name` as float32."""
    table = load_table(name)
    return Vectors(table.keys, table.rows[:], name)


def sample() -> Vectors:
    """Load the 20,000 most frequent words of Stanford's GloVe 840B English vectors.

    The vectors are in the public domain (PDDL). The word list is from wordfreq (CC BY-SA 4.0).

    Returns:
        300-dimensional vectors, with the most frequent word first.
    """
    return bundled_vectors("sample")
