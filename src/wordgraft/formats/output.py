"""Writing any format: choosing it, checking that nothing is lost, and committing atomically."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from numpy.typing import ArrayLike

from wordgraft._io.inputs import (
    COMPRESSED_SUFFIXES,
    AnyPath,
    get_array_stem,
    get_file_signature,
    list_key_files,
    open_input,
    resolve_path,
    split_archive_path,
    split_suffixes,
    translate_read_errors,
)
from wordgraft._io.outputs import (
    OutputDirectory,
    Target,
    check_run,
    compress_file,
    get_marker_path,
    is_same_file,
    write_atomically,
    write_directory,
    write_with_key_file,
)
from wordgraft.errors import InputError, OutputError, format_option, quote
from wordgraft.formats.blocks import (
    MAX_KEY_LENGTH,
    MAX_WIDTH,
    Block,
    UnsupportedKeyError,
    convert_to_float32,
    find_non_finite_row,
    raise_malloc_threshold,
)
from wordgraft.formats.registry import EXTENSIONS, OUTPUT_FORMATS, describe_formats
from wordgraft.formats.stream import open_reader
from wordgraft.formats.types import InputPath, Origin, OutputSpec, Provenance, serialize_provenance

Blocks = Iterable[tuple[list[str], ArrayLike]]

_MAX_CACHED_BYTES = 1 << 30
_EVICTED_BYTES = 1 << 27
# More rows than any reader samples to infer a file's layout.
_READ_BACK_ROWS = 32
# Files that cannot hold anything computed from a model's rows. A graft checks its own input.
_INDEPENDENT_FILE = re.compile(
    r"\..*|__pycache__|thumbs\.db|desktop\.ini|.*\.(md|rst|pdf|html|png|jpe?g|gif|svg|py|ipynb|graft)"
    r"|(readme|licen[cs]e|copying|notice|notes?|authors|change(s|log)|citation|requirements)"
    r"[\w-]*(\.(txt|cff|bib))?",
    re.IGNORECASE | re.DOTALL,
)


class Source(Protocol):
    """What a writer uses of the vectors that its rows were made from."""

    @property
    def count(self) -> int | None:
        """The estimated number of rows."""

    @property
    def origin(self) -> Origin:
        """The input's path and metadata."""


def choose_format(path: AnyPath, format: str | None, origin: Origin) -> tuple[str, str]:
    """Return the name of the output format, and the compression suffix or ""."""
    extension, compression = split_suffixes(path)
    if format is None:
        format = EXTENSIONS.get(extension) if extension else origin.format
        # GloVe text stores no provenance, so these are new rows for code that expects no header.
        if format == "word2vec-text" and origin.format == "glove" and origin.provenance:
            format = "glove"
        entry = OUTPUT_FORMATS.get(format or "")
        if entry is None or (entry.kind == "directory" and compression):
            raise OutputError(
                f"{path}: cannot tell the format from the name. End it in {', '.join(EXTENSIONS)} "
                f"(then {', '.join(COMPRESSED_SUFFIXES)} to compress), "
                f"or name one with {format_option('format')}."
            )
    elif (entry := OUTPUT_FORMATS.get(format)) is None:
        raise OutputError(f"{path}: there is no format {quote(format)}. Use {describe_formats()}.")
    return entry.name, "" if entry.kind == "directory" else compression


def check_output(
    path: AnyPath,
    format: str | None = None,
    *,
    like: Source | None = None,
    rows: int | None = None,
    width: int | None = None,
    reads: Iterable[object] = (),
    writes: Iterable[Target] = (),
) -> None:
    """Check, before any work, that vectors can be written to `path` without losing data.

    Args:
        path: The output file or directory.
        format: The output format, if the extension should not select it.
        like: The input of the rows. The output may replace it if it holds nothing else.
        rows: The output's row count, if it is lower than the input's.
        width: The output's width, if it is lower than the input's.
        reads: The run's other inputs.
        writes: The run's other outputs.

    Raises:
        OutputError: `path` is unwritable, or writing it would lose or invalidate data.
    """
    origin = Origin() if like is None else like.origin
    format, _ = choose_format(path, format, origin)
    vector_format = OUTPUT_FORMATS[format].load()
    vector_format.check_source(str(path), origin)
    files = vector_format.files
    targets: list[Target] = [OutputDirectory(path, files) if files else path]
    if vector_format.has_key_file:
        targets.append(_get_key_file(path))
    reads = [*reads, *origin.other_inputs]
    writes = list(writes)
    if source := _get_replaced_input(path, origin):
        check_run(reads, [*targets, *writes])
        check_run([source], writes)
        _check_nothing_lost(path, source, format, rows, width)
    else:
        check_run([origin.path, *reads], [*targets, *writes])
    if files:
        _check_existing_model(path, format)
        other_outputs = [output for output in writes if isinstance(output, str | os.PathLike)]
        _check_directory_files(path, format, other_outputs)
    elif vector_format.has_key_file:
        _check_key_file_unshared(path, format)


def write_vectors(
    path: AnyPath,
    blocks: Blocks,
    width: int,
    format: str | None = None,
    *,
    like: Source | None = None,
    provenance: Provenance | None = None,
) -> int:
    """Write a stream of vectors to `path`, atomically.

    Args:
        path: The output file or directory.
        blocks: Pairs of unique keys and their rows, of shape (key_count, width).
        width: The number of values in each row.
        format: The output format, if the extension should not select it.
        like: The input of the rows. A model keeps its tokenizer, and `path` may be the input's
            own if nothing is lost.
        provenance: The record to store instead of the input's, if the format stores one.

    Returns:
        The number of rows written.

    Raises:
        OutputError: `path` is unwritable, data would be lost, or the format cannot store a row.
    """
    check_output(path, format, like=like, width=width)
    origin = Origin() if like is None else like.origin
    if provenance is not None:
        origin = replace(origin, provenance=provenance)
    serialize_provenance(origin.provenance)
    format, compression = choose_format(path, format, origin)
    vector_format = OUTPUT_FORMATS[format].load()
    assert vector_format.write is not None
    outline = OutputSpec(width, None if like is None else like.count, origin)
    validator = _BlockValidator(path, width)
    raise_malloc_threshold()
    with _open_output(path, format) as temporary_path:
        try:
            vector_format.write(temporary_path, validator.iter_blocks(blocks), outline)
            if not vector_format.has_signature:
                _check_reads_back(temporary_path, format, width, validator.first_keys)
        except UnsupportedKeyError as error:
            key, reason = error.args
            raise OutputError(
                f"{path}: the {format} format cannot hold the key {quote(key)}: {reason}. "
                "Write a .safetensors file, or change the key."
            ) from None
        if compression:
            compress_file(temporary_path, compression)
        if source := _get_replaced_input(path, origin):
            _check_nothing_lost(path, source, format, validator.row_count, width)
    return validator.row_count


def write_in_background(file: BinaryIO, buffers: Iterable[bytes | memoryview]) -> None:
    """Write each of `buffers` in another thread while the next one is computed."""
    size = 0
    with ThreadPoolExecutor(2) as pool:
        pending = pool.submit(file.write, b"")
        eviction: Future[Any] = pending
        for buffer in buffers:
            size += pending.result()
            pending = pool.submit(file.write, buffer)
            if size > _MAX_CACHED_BYTES + _EVICTED_BYTES and eviction.done():
                eviction = pool.submit(_evict_pages, file, size - _EVICTED_BYTES)
        pending.result()


def _evict_pages(file: BinaryIO, start: int) -> None:
    """Drop written pages from the page cache: reusing them is faster than allocating new ones."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(file.fileno(), start, _EVICTED_BYTES, os.POSIX_FADV_DONTNEED)


def _open_output(path: AnyPath, format: str) -> AbstractContextManager[Path]:
    """Stage an output. Other files are checked again at the commit, since they may be new."""
    vector_format = OUTPUT_FORMATS[format].load()
    if files := vector_format.files:
        return write_directory(path, files, partial(_check_directory_files, path, format))
    if vector_format.has_key_file:
        validate = partial(_check_key_file_unshared, path, format)
        return write_with_key_file(path, _get_key_file(path), validate)
    return write_atomically(path)


def _get_replaced_input(path: AnyPath, origin: Origin) -> Path | None:
    """Return the input's path if the output `path` would replace it."""
    input_file = origin.path and split_archive_path(origin.path)[0]
    is_replaced = input_file and is_same_file(path, input_file) and input_file.exists()
    return origin.path if is_replaced else None


def _check_nothing_lost(
    output: AnyPath, source: Path, format: str, row_count: int | None, width: int | None
) -> None:
    """Raise if `source` holds more than `row_count` rows of `width`. None stands for its own."""
    reader = open_reader(source, str(output))
    # A directory's signature does not change with its files, so its counts are not cached.
    count_keys = _count_keys.__wrapped__ if source.is_dir() else _count_keys
    key_count, unique_count = count_keys(source, str(output), get_file_signature(source))
    losses = list(reader.origin.extras)
    if split_archive_path(source)[1]:
        losses.append("the rest of the archive")
    if reader.origin.provenance and not OUTPUT_FORMATS[format].load().has_provenance:
        losses.append("its provenance record")
    if unique_count < key_count:
        losses.append("the rows of its repeated keys")
    if row_count is not None and row_count < unique_count:
        losses.append(f"{unique_count - row_count:,} of its {unique_count:,} rows")
    if width is not None and width < reader.width:
        losses.append(f"{reader.width - width:,} of its {reader.width:,} dimensions")
    if losses:
        raise OutputError(
            f"{output} is also the input, and would lose {' and '.join(losses)}. "
            "Choose another name for the output."
        )


@lru_cache(maxsize=1)
def _count_keys(source: Path, name: str, signature: tuple[int, ...]) -> tuple[int, int]:
    """Return the numbers of all keys and of unique keys. A run needs them up to three times."""
    key_count = 0
    keys: set[str] = set()
    for chunk in open_reader(source, name).chunks():
        key_count += len(chunk.keys)
        keys.update(chunk.keys)
    return key_count, len(keys)


def _check_existing_model(path: AnyPath, format: str) -> None:
    """Raise unless the files to replace are a model of `format` that holds only vectors."""
    directory = resolve_path(path)
    existing = [file for file in OUTPUT_FORMATS[format].load().files if (directory / file).exists()]
    if not existing or get_marker_path(directory).exists():
        return
    with suppress(InputError):
        origin = open_reader(directory, str(path)).origin
        if origin.format == format:
            if losses := origin.extras:
                raise OutputError(
                    f"{path} would lose {' and '.join(losses)}. Name another directory."
                )
            return
    raise OutputError(
        f"{path} holds a {existing[0]} that is not {format}'s. Name another directory."
    )


def _check_directory_files(path: AnyPath, format: str, planned: Sequence[AnyPath] = ()) -> None:
    """Raise if the directory has another format, or a file that may depend on replaced rows.

    `planned` are the run's other outputs, which count as files that exist.
    """
    directory = resolve_path(path)
    for entry in OUTPUT_FORMATS.values():
        is_other_format = entry.kind == "directory" and entry.name != format
        if is_other_format and (directory / (file := entry.load().files[0])).exists():
            raise OutputError(
                f"{path} holds a {file} that is not {format}'s. Name another directory."
            )
    own_files = [directory / file for file in OUTPUT_FORMATS[format].load().files]
    if not any(map(Path.exists, own_files)):
        return
    planned_files = [file for file in map(resolve_path, planned) if directory in file.parents]
    with translate_read_errors(path):
        unknown_file = next(
            _iter_unknown_files([*directory.iterdir(), *planned_files], own_files), None
        )
    if unknown_file:
        raise OutputError(
            f"{path} holds {unknown_file.relative_to(directory).as_posix()}, which may depend on "
            "the vectors that would be replaced. Name a new directory, or move that file out."
        )


def _iter_unknown_files(paths: Iterable[Path], own_files: Sequence[Path]) -> Iterator[Path]:
    for path in sorted(paths):
        if path in own_files or _INDEPENDENT_FILE.fullmatch(path.name):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _iter_unknown_files(path.iterdir(), own_files)
        else:
            yield path


def _get_key_file(path: AnyPath) -> Path:
    """Return the key file that the existing array at `path` uses, or else the default one."""
    key_files = list_key_files(os.path.expanduser(path))  # noqa: PTH111
    is_in_use = resolve_path(path).is_file()
    return next((file for file in key_files if is_in_use and file.is_file()), key_files[0])


def _check_key_file_unshared(path: AnyPath, format: str) -> None:
    """Raise if writing `path` and its key file would pair any other array with the wrong keys."""
    key_file = _get_key_file(path)
    target = resolve_path(path)
    if (linked_keys := _get_key_file(target)).exists() and not is_same_file(linked_keys, key_file):
        raise OutputError(f"{path} is a link to {target}, which has its own key file. Name that.")
    stem = get_array_stem(path)
    for name in os.listdir(key_file.parent):  # noqa: PTH208 (faster in a large directory)
        if get_array_stem(name) == stem and _is_other_array(
            key_file.with_name(name), target, format
        ):
            raise OutputError(
                f"{path} would share the key file {key_file.name} with {name}. "
                "Choose another name for the output."
            )


def _is_other_array(path: Path, target: Path, format: str) -> bool:
    if not path.is_file() or resolve_path(path) == target:
        return False
    with suppress(InputError), open_input(path) as stream:
        return OUTPUT_FORMATS[format].load().matches(InputPath(path.name, path, stream.read(16)))
    return False


def _check_reads_back(path: Path, format: str, width: int, first_keys: list[str]) -> None:
    """Raise if unusual first rows make a file without a signature read as something else."""
    keys: list[str] = []
    with suppress(InputError):
        reader = open_reader(path, path.name)
        if (reader.format, reader.width) == (format, width):
            all_keys = (key for chunk in reader.chunks() for key in chunk.keys)
            keys = list(islice(all_keys, len(first_keys)))
    for expected, actual in zip_longest(first_keys, keys):
        if expected != actual:
            raise UnsupportedKeyError(
                expected, "a file that starts with its row would not be read back"
            )


class _BlockValidator:
    """Passes on non-empty blocks of finite float32 rows, and records what it has seen."""

    def __init__(self, path: AnyPath, width: int) -> None:
        self.path = path
        self.width = width
        self.row_count = 0
        self.first_keys: list[str] = []

    def iter_blocks(self, blocks: Blocks) -> Iterator[Block]:
        for keys, rows in blocks:
            if keys:
                self.first_keys += keys[: _READ_BACK_ROWS - len(self.first_keys)]
                self.row_count += len(keys)
                yield self._check_block(Block(keys, convert_to_float32(rows)))
        if not self.row_count:
            raise OutputError(f"{self.path}: there are no vectors to write. Check the input.")

    def _check_block(self, block: Block) -> Block:
        keys, rows = block
        if rows.shape != (len(keys), self.width) or not 0 < self.width <= MAX_WIDTH:
            raise OutputError(
                f"{self.path}: got rows of shape {rows.shape} for {len(keys):,} keys of width "
                f"{self.width:,}. Give one row for each key, of 1 to {MAX_WIDTH:,} numbers."
            )
        if (bad_row := find_non_finite_row(rows)) is not None:
            key = quote(keys[bad_row])
            raise OutputError(f"{self.path}: {key} holds NaN or infinity. Remove the row.")
        if len(longest := max(keys, key=len)) > MAX_KEY_LENGTH:
            raise OutputError(
                f"{self.path}: the key {quote(longest)} is longer than the limit of "
                f"{MAX_KEY_LENGTH:,} characters. Shorten it."
            )
        return block
