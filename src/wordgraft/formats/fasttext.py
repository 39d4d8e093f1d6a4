"""fastText's `.bin` models: the vectors of the words in the vocabulary.

The layout and the hash are those of fastText's args.cc, dictionary.cc and densematrix.cc.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wordgraft._io.inputs import make_corrupt_error
from wordgraft._math.linalg import Indices, Matrix
from wordgraft.errors import InputError
from wordgraft.formats.blocks import check_shape, decode_key
from wordgraft.formats.stream import SeekableFile
from wordgraft.formats.types import (
    Chunk,
    InputPath,
    Origin,
    Reader,
    VectorFormat,
    iter_table_chunks,
)

_MAGIC = struct.pack("<i", 793712314)
_SUPERVISED = 3
_END_OF_SENTENCE = b"</s>"
# A word, then its count and whether it is a label.
_ENTRY = re.compile(rb"([^\0]*+)\0.{9}", re.DOTALL)
_FNV_START = 2166136261
_FNV_PRIME = 16777619


class _Arguments(NamedTuple):
    width: int
    window: int
    epochs: int
    min_count: int
    negatives: int
    word_ngrams: int
    loss: int
    model: int
    buckets: int
    min_ngram: int
    max_ngram: int


def _is_model(source: InputPath) -> bool:
    head = source.head
    if head.startswith(_MAGIC) or len(head) < 48:
        return head.startswith(_MAGIC)
    # Models from before 2017 have no magic number, and start with their settings.
    width, *settings, loss, model = struct.unpack_from("<8i", head)
    is_in_range = all(0 <= value < 1 << 16 for value in (width, *settings))
    return is_in_range and width > 0 and 1 <= loss <= 3 and 1 <= model <= 3


def _open_reader(source: InputPath) -> Reader:
    file = SeekableFile(source.name, source.make_seekable())
    with file.path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            model = _parse_model(source.name, data)
        except InputError:
            raise
        except (struct.error, ValueError, OverflowError) as error:
            raise make_corrupt_error(source.name, "its fastText model cannot be read") from error
    keys = list(map(decode_key, model.words))
    width = model.arguments.width

    def iter_chunks() -> Iterator[Chunk]:
        # A row as one item is fast to copy, although the floats are not aligned.
        shape = (len(keys) + model.arguments.buckets,)
        table = file.map_array(f"V{4 * width}", model.table_offset, shape)
        return iter_table_chunks(keys, width, partial(model.compose_rows, table))

    return Reader("fasttext", width, iter_chunks, len(keys), Origin(extras=("its n-grams",)))


def _parse_model(name: str, data: mmap.mmap) -> "_Model":
    def read_values(layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, data.read(struct.calcsize(layout)))

    has_magic = data[:4] == _MAGIC
    data.seek(8 if has_magic else 0)
    arguments = _Arguments(*read_values("<11i12x"))
    # Labels do not identify a classifier: "__label__" in its corpus gives any model one.
    if arguments.model == _SUPERVISED:
        raise InputError(
            f"{name} is a fastText classifier. Use the .vec file that fastText saved beside it."
        )
    check_shape(name, None, arguments.width)
    entry_count, word_count = read_values("<2i12x")
    pruned_count = read_values("<q")[0] if has_magic else -1
    words = _read_words(data, entry_count)[:word_count]
    if pruned_count > 0 or (has_magic and read_values("<?")[0]):
        raise InputError(f"{name} is a quantized fastText model. Use its .vec file.")
    row_count, width = read_values("<2q")
    sizes = (word_count, arguments.buckets, arguments.min_ngram, arguments.max_ngram)
    if (row_count, width) != (len(words) + arguments.buckets, arguments.width) or min(sizes) < 0:
        raise make_corrupt_error(name, "its words and rows do not match")
    if data.tell() + 4 * width * row_count > len(data):
        raise ValueError("The file ends in the matrix.")
    return _Model(arguments, words, data.tell())


def _read_words(data: mmap.mmap, count: int) -> list[bytes]:
    words = []
    for _ in range(count):
        entry = _ENTRY.match(data, data.tell())
        if entry is None:
            raise ValueError("The file ends in the vocabulary.")
        words.append(entry[1])
        data.seek(entry.end())
    return words


@dataclass(frozen=True)
class _Model:
    arguments: _Arguments
    words: list[bytes]
    table_offset: int
    """The file offset of the matrix: a row for each word, then one for each n-gram bucket."""

    def compose_rows(self, table: NDArray[np.void], word_indices: Indices) -> Matrix:
        """Return each word's vector: the mean of its own row and its character n-grams' rows."""
        from scipy.sparse import csr_array

        arguments = self.arguments
        word_id_parts = [np.arange(len(word_indices))]
        table_row_parts = [word_indices]
        if arguments.buckets and arguments.max_ngram:
            words = [self.words[index] for index in word_indices]
            for word_ids, hashes in _hash_ngrams(words, arguments.min_ngram, arguments.max_ngram):
                word_id_parts.append(word_ids)
                table_row_parts.append(len(self.words) + hashes.astype(np.intp) % arguments.buckets)
        word_ids = np.concatenate(word_id_parts)
        used_rows, columns = np.unique(np.concatenate(table_row_parts), return_inverse=True)
        weights = (1 / np.bincount(word_ids)[word_ids]).astype(np.float32)
        vectors = table[used_rows].view("<f4").reshape(len(used_rows), -1)
        # (word_count, used_count) @ (used_count, width)
        return np.asarray(csr_array((weights, (word_ids, columns))) @ vectors)


def _hash_ngrams(
    words: list[bytes], min_length: int, max_length: int
) -> Iterator[tuple[Indices, NDArray[np.uint32]]]:
    """Yield word indices and their n-grams' hashes. Each step extends all n-grams by one byte."""
    bracketed = [b"" if word == _END_OF_SENTENCE else b"<%s>" % word for word in words]
    text = np.frombuffer(b"".join(bracketed), np.int8)
    sizes = np.array(list(map(len, bracketed)))
    is_character_start = np.append(text.view(np.uint8) & 0xC0 != 0x80, True)
    offsets = np.flatnonzero(is_character_start[:-1])
    word_ids = np.repeat(np.arange(len(words)), sizes)[offsets]
    ends = np.cumsum(sizes)
    hashes = np.full(len(offsets), _FNV_START, np.uint32)
    lengths = np.zeros(len(offsets), np.intp)
    while len(offsets):
        # fastText reads the bytes as signed.
        hashes = (hashes ^ text[offsets].astype(np.uint32)) * np.uint32(_FNV_PRIME)
        remaining = ends[word_ids] - offsets
        is_lone_bracket = (lengths == 0) & ((remaining == 1) | (remaining == sizes[word_ids]))
        offsets = offsets + 1
        is_complete = is_character_start[offsets]
        lengths[is_complete] += 1
        is_ngram = is_complete & (lengths >= min_length) & ~is_lone_bracket
        yield word_ids[is_ngram], hashes[is_ngram]
        is_active = (offsets < ends[word_ids]) & (lengths < max_length)
        offsets = offsets[is_active]
        word_ids = word_ids[is_active]
        hashes = hashes[is_active]
        lengths = lengths[is_active]


FORMAT = VectorFormat(matches=_is_model, open=_open_reader)
