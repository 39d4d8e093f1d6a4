"""A NumPy `.npy` matrix, with a key file beside it that has one key per line, in row order."""

import codecs
import io
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.format import write_array_header_1_0

from wordgraft._io.inputs import list_key_files, make_corrupt_error, open_input
from wordgraft.errors import InputError
from wordgraft.formats.blocks import (
    MAX_LINE_BYTES,
    Block,
    UnsupportedKeyError,
    check_shape,
    decode_key,
    encode_keys,
)
from wordgraft.formats.stream import SeekableFile
from wordgraft.formats.types import (
    Chunk,
    InputPath,
    OutputSpec,
    Reader,
    VectorFormat,
    iter_table_chunks,
)

_UTF16_BOMS = (decode_key(codecs.BOM_UTF16_LE), decode_key(codecs.BOM_UTF16_BE))


def _open_reader(source: InputPath) -> Reader:
    name = source.name
    key_files = list_key_files(source.path)
    key_file = next(filter(Path.is_file, key_files), None)
    if key_file is None:
        raise InputError(
            f"{name} is a NumPy array, which has no keys. "
            f"Put them beside it in {key_files[0].name}, one a line."
        )
    file = SeekableFile(name, source.make_seekable())
    matrix = _map_matrix(file)
    row_count, width = matrix.shape
    keys = _read_keys(key_file, row_count)
    if len(keys) != row_count:
        line_count = f"{len(keys):,}" if len(keys) < row_count else "more"
        raise InputError(
            f"{name} has {row_count:,} rows, but {key_file.name} has {line_count} lines. "
            "Give one word a line, in the order of the rows, with no header."
        )
    check_shape(name, row_count, width)
    map_matrix = partial(
        file.map_array,
        matrix.dtype,
        matrix.offset,
        matrix.shape,
        "F" if matrix.flags.fnc else "C",
    )

    def iter_chunks() -> Iterator[Chunk]:
        return iter_table_chunks(keys, width, map_matrix().__getitem__)

    return Reader("npy", width, iter_chunks, row_count)


def _map_matrix(file: SeekableFile) -> np.memmap:
    try:
        matrix: np.memmap = np.load(file.path, mmap_mode="r", allow_pickle=False)
    # The header is Python source, so a corrupt one raises whatever Python's parser does.
    except Exception as error:
        if "python objects" in str(error).lower():
            raise InputError(
                f"{file.name} holds pickled objects. Save a matrix of numbers."
            ) from error
        raise make_corrupt_error(file.name, "its NumPy array cannot be read") from error
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
        raise InputError(
            f"{file.name} holds {matrix.dtype} values in the shape {matrix.shape}. "
            "Save a matrix of numbers, with a row for each word."
        )
    return matrix


def _read_keys(path: Path, row_count: int) -> list[str]:
    """Read up to `row_count + 1` keys. No line is stripped or skipped, since each is a row."""
    keys: list[str] = []
    with open_input(path) as stream:
        lines = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
        while len(keys) <= row_count and (line := lines.readline(MAX_LINE_BYTES)):
            if line.strip("\n") or len(keys) < row_count:
                keys.append(line.removesuffix("\n"))
    if keys and keys[0].startswith(_UTF16_BOMS):
        raise InputError(f"{path} is UTF-16 text. Save it as UTF-8.")
    return keys


def _write_file(path: Path, blocks: Iterable[Block], spec: OutputSpec) -> None:
    row_count = 0
    header = {"descr": "<f4", "fortran_order": False}
    with path.open("wb") as file, list_key_files(path)[0].open("wb") as key_file:
        # NumPy pads its header so that the row count can grow in place.
        write_array_header_1_0(file, header | {"shape": (0, spec.width)})
        for keys, rows in blocks:
            key_file.write(_encode_lines(keys))
            file.write(rows.data)
            row_count += len(keys)
        file.seek(0)
        write_array_header_1_0(file, header | {"shape": (row_count, spec.width)})


def _encode_lines(keys: list[str]) -> bytes:
    for key in keys:
        if "\n" in key or "\r" in key:
            raise UnsupportedKeyError(key, "it holds a line break")
    if keys[0].startswith(("\ufeff", *_UTF16_BOMS)):
        raise UnsupportedKeyError(keys[0], "it starts with a byte order mark")
    return encode_keys(keys, "\n") + b"\n"


FORMAT = VectorFormat(
    matches=lambda source: source.head.startswith(b"\x93NUMPY"),
    open=_open_reader,
    write=_write_file,
    has_key_file=True,
)
