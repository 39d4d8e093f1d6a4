"""The safetensors container, which grafts and models also use, and our vector format in it."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from wordgraft._io.inputs import make_corrupt_error, translate_read_errors
from wordgraft._math.linalg import Indices
from wordgraft.errors import InputError, quote
from wordgraft.formats.blocks import (
    ALL,
    Block,
    ByteArray,
    Indexer,
    PackedKeys,
    check_shape,
    encode_keys,
    iter_block_slices,
)
from wordgraft.formats.stream import SeekableFile
from wordgraft.formats.types import (
    PROVENANCE_KEY,
    Chunk,
    InputPath,
    Origin,
    OutputSpec,
    Reader,
    VectorFormat,
    parse_provenance,
    serialize_provenance,
)

Array = NDArray[Any]
Layout = Mapping[str, tuple[np.dtype[Any], tuple[int, ...]]]
"""The dtype and shape of each tensor, in file order."""

_FORMAT_NAME = "wordgraft-vectors"
_FORMAT_VERSION = 1
_DTYPE_CODES = {
    np.dtype(f"<{kind.lower()}{bits // 8}"): f"{kind}{bits}"
    for kind in "FIU"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("F", 8)
}
_DTYPES = {code: dtype for dtype, code in _DTYPE_CODES.items()} | {"BF16": np.dtype("<u2")}


def is_safetensors(head: bytes) -> bool:
    """Return whether `head` is the start of a safetensors file."""
    return head[4:9] == b"\0\0\0\0{"


class TensorFile:
    """A validated safetensors file, open only during a call. It reads BF16 as float32."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self._file = SeekableFile(name, path)
        with translate_read_errors(name), path.open("rb") as file:
            try:
                with safe_open(path, "numpy") as validated:
                    self.metadata: dict[str, str] = validated.metadata() or {}
            except SafetensorError as error:
                raise self.make_corrupt_error(str(error)) from error
            self._entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._data_offset = file.tell()
        self._entries.pop("__metadata__", None)
        self.shapes = {key: tuple(entry["shape"]) for key, entry in self._entries.items()}

    def make_corrupt_error(self, cause: str) -> InputError:
        """Return the error that reports this file as corrupt."""
        return make_corrupt_error(self.name, cause)

    def read_tensor(self, key: str, batch_slice: slice = ALL) -> Array:
        """Return a copy of the tensor `key`, or of a slice of its rows."""
        return self.map_rows(key, batch_slice).copy()

    def read_rows(self, key: str, indices: Indices) -> Array:
        """Return a copy of the rows at `indices` of the tensor `key`."""
        start, stop = (int(indices.min()), int(indices.max()) + 1) if len(indices) else (0, 0)
        return self.map_rows(key, slice(start, stop), indices - start)

    def map_rows(self, key: str, batch_slice: slice, indices: Indexer = ALL) -> Array:
        """Return `tensor[batch_slice][indices]`, which may be a view that keeps the file mapped."""
        entry = self._entries.get(key)
        if entry is None or entry["dtype"] not in _DTYPES or not entry["shape"]:
            raise self.make_corrupt_error(f"no usable tensor named {quote(key)}")
        dtype = _DTYPES[entry["dtype"]]
        row_count, *row_shape = entry["shape"]
        start, stop, _ = batch_slice.indices(row_count)
        offset = entry["data_offsets"][0] + start * math.prod(row_shape) * dtype.itemsize
        try:
            rows = self._file.map_array(
                dtype, self._data_offset + offset, (stop - start, *row_shape)
            )
        except InputError:
            raise
        except ValueError as error:
            raise self.make_corrupt_error(f"{quote(key)} has an impossible shape") from error
        rows = rows[indices]
        return (rows.astype("<u4") << 16).view("<f4") if entry["dtype"] == "BF16" else rows


def check_version(name: str, metadata: Mapping[str, str], newest: int) -> None:
    """Raise `InputError` unless `metadata` has a format version from 1 to `newest`."""
    version = metadata.get("version", "")
    if not (version.isascii() and version.isdigit() and len(version) < 10 and int(version)):
        raise InputError(f"{name} is damaged: it has no format version. Write it again.")
    if int(version) > newest:
        raise InputError(
            f"{name} has format version {version}, from a newer release of wordgraft; "
            f"this release reads up to version {newest}. Upgrade wordgraft."
        )


def estimate_header_size(metadata: Mapping[str, str]) -> int:
    """Return the bytes to reserve for a header that is written last, for up to three tensors."""
    # A multiple of 512 aligns the first tensor with a cache line.
    return 512 * math.ceil((len(json.dumps(dict(metadata))) + 400) / 512)


def serialize_header(layout: Layout, metadata: Mapping[str, str], size: int = 0) -> bytes:
    """Serialize the header for `layout`, padded to at least `size` bytes."""
    entries: dict[str, object] = {"__metadata__": dict(sorted(metadata.items()))}
    end = 0
    for key, (dtype, shape) in layout.items():
        start = end
        end += dtype.itemsize * math.prod(shape)
        entries[key] = {"dtype": _DTYPE_CODES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text = text.ljust(max(size - 8, len(text) + -len(text) % 8))
    return len(text).to_bytes(8, "little") + text


def write_tensors(path: Path, arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    """Write `arrays` reproducibly. The library's `save_file` orders `metadata` at random."""
    # Descending item size keeps every tensor aligned.
    ordered = sorted(arrays.items(), key=lambda item: (-item[1].itemsize, item[0]))
    layout = {key: (array.dtype, array.shape) for key, array in ordered}
    with path.open("wb") as file:
        file.write(serialize_header(layout, metadata))
        file.writelines(array.ravel().data for _, array in ordered)


def pack_keys(keys: Sequence[str]) -> tuple[ByteArray, NDArray[np.int64]]:
    """Return the concatenated bytes of `keys`, and `len(keys) + 1` offsets into them."""
    joined = np.frombuffer(encode_keys(keys, "\0") + b"\0", np.uint8)
    ends = np.flatnonzero(joined == 0)
    if len(ends) == len(keys):
        return joined[joined != 0], np.append(0, ends - np.arange(len(ends))).astype(np.int64)
    packed = PackedKeys.from_bytes([encode_keys([key]) for key in keys])
    return packed.data, np.append(0, packed.ends).astype(np.int64)


def unpack_keys(name: str, data: Array, offsets: Array) -> list[str]:
    """Undo `pack_keys` on two tensors of the file `name`."""
    return list(_wrap_keys(name, data, offsets))


def _wrap_keys(name: str, data: Array, offsets: Array) -> PackedKeys:
    is_typed = data.dtype == np.uint8 and offsets.dtype == np.int64
    is_flat = is_typed and data.ndim == offsets.ndim == 1 and len(offsets) > 0
    is_bounded = is_flat and offsets[0] >= 0 and offsets[-1] <= len(data)
    if not is_bounded or (offsets[1:] < offsets[:-1]).any():
        raise InputError(f"{name} is damaged: its keys cannot be read. Write or download it again.")
    return PackedKeys(data, offsets[:-1], offsets[1:])


def _open_reader(source: InputPath) -> Reader:
    name = source.name
    file = TensorFile(name, source.make_seekable())
    if file.metadata.get("format") == "wordgraft-graft":
        raise InputError(
            f"{name} is a graft, not a file of vectors. "
            f"Use it with: wordgraft apply {name} VECTORS -o OUT"
        )
    if file.metadata.get("format") != _FORMAT_NAME:
        raise InputError(
            f"{name} is a safetensors file without keys, such as a model's weights. "
            "For a model's token vectors, name its directory."
        )
    check_version(name, file.metadata, _FORMAT_VERSION)
    shape = file.shapes.get("vectors", ())
    if len(shape) != 2 or file.shapes.get("key_offsets") != (shape[0] + 1,):
        raise file.make_corrupt_error("its keys and rows do not match")
    row_count, width = shape
    check_shape(name, row_count, width)
    if file.read_tensor("vectors", slice(0)).dtype != np.float32:
        raise file.make_corrupt_error("its rows are not float32")
    origin = Origin(provenance=parse_provenance(file.metadata.get(PROVENANCE_KEY)))
    chunks = partial(_iter_chunks, file)
    read_keys = partial(_read_keys, file)
    return Reader("safetensors", width, chunks, row_count, origin, read_keys=read_keys)


def _read_keys(file: TensorFile) -> PackedKeys:
    return _wrap_keys(file.name, file.map_rows("key_bytes", ALL), file.map_rows("key_offsets", ALL))


def _iter_chunks(file: TensorFile) -> Iterator[Chunk]:
    keys = _read_keys(file)
    # One mapping per block: a mapping of the whole file would grow resident memory to its size.
    for batch_slice in iter_block_slices(*file.shapes["vectors"]):
        yield Chunk(keys[batch_slice], partial(file.map_rows, "vectors", batch_slice))


def _write_file(path: Path, blocks: Iterable[Block], outline: OutputSpec) -> None:
    metadata = {"format": _FORMAT_NAME, "version": str(_FORMAT_VERSION)}
    if outline.origin.provenance:
        metadata[PROVENANCE_KEY] = serialize_provenance(outline.origin.provenance)
    header_size = estimate_header_size(metadata)
    key_bytes = bytearray()
    key_sizes = [np.zeros(1, np.int64)]
    with path.open("wb") as file:
        file.seek(header_size)
        for keys, rows in blocks:
            data, offsets = pack_keys(keys)
            key_bytes += data.data
            key_sizes.append(np.diff(offsets))
            file.write(rows.data)
        offsets = np.cumsum(np.concatenate(key_sizes))
        file.writelines([offsets.data, key_bytes])
        layout: Layout = {
            "vectors": (np.dtype("<f4"), (len(offsets) - 1, outline.width)),
            "key_offsets": (offsets.dtype, offsets.shape),
            "key_bytes": (np.dtype("u1"), (len(key_bytes),)),
        }
        file.seek(0)
        file.write(serialize_header(layout, metadata, header_size))


FORMAT = VectorFormat(
    matches=lambda source: is_safetensors(source.head),
    open=_open_reader,
    write=_write_file,
    has_provenance=True,
)
