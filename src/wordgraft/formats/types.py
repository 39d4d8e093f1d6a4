"""The interface of a format: what it is given, what it returns, and the metadata of the rows."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wordgraft._math.linalg import Indices, Matrix
from wordgraft.errors import OutputError
from wordgraft.formats.blocks import Block, Indexer, PackedKeys, check_shape, iter_block_slices

Provenance = Mapping[str, Any]
"""How vectors were made, as JSON-serializable values."""

PROVENANCE_KEY = "wordgraft"
"""The key of the provenance record in a format's own metadata."""


class Tokenizer(NamedTuple):
    """A model's `tokenizer.json`, the key of each of its tokens, and its `config.json`."""

    text: str
    keys: list[str]
    config: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Origin:
    """Where rows were read from, and the metadata that goes with them to an output."""

    path: Path | None = None
    """The input file or directory, which an output may replace only if nothing is lost."""
    format: str | None = None
    other_inputs: Sequence[Path] = ()
    """The other files that the rows were made from, which no output may replace."""
    tokenizer: Tokenizer | None = field(default=None, repr=False)
    provenance: Provenance = field(default_factory=dict)
    extras: tuple[str, ...] = ()
    """Content of the input that no output keeps, as phrases for an error message."""


class InputPath(NamedTuple):
    """A file or directory whose format is being detected."""

    name: str
    """What error messages call it."""
    path: Path
    head: bytes = b""
    """The first two megabytes of a file, decompressed."""
    decompress: Callable[[], Path] | None = None
    """Makes a temporary plain copy, if the file is compressed or in an archive."""

    def make_seekable(self) -> Path:
        """Return the path of the decompressed content, for formats that need random access."""
        return self.decompress() if self.decompress else self.path


class Chunk(NamedTuple):
    """Consecutive rows of a file, unchecked. `rows` reads the numbers of those at some indices."""

    keys: Sequence[str]
    rows: Callable[[Indexer], Matrix]
    lines: Sequence[int] | Indices = ()
    """The line number of each row, in a text format."""


@dataclass(frozen=True)
class Reader:
    """An opened input. Each call of `chunks` starts a new pass.

    Between passes a reader holds no descriptor or mapping, so that its file can be replaced.
    """

    format: str
    width: int
    chunks: Callable[[], Iterator[Chunk]]
    count: int | None = None
    """The number of rows that the file declares."""
    origin: Origin = field(default_factory=Origin)
    is_text: bool = False
    """Whether the numbers are text, which is parsed in parallel."""
    read_keys: Callable[[], PackedKeys] | None = None
    """Reads all keys without a pass. Only for a format whose keys are unique."""
    reopen: "Callable[[], Reader] | None" = None
    """Opens the same input again. It is what gets pickled."""

    def __reduce__(self) -> str | tuple[Any, ...]:
        return (self.reopen, ()) if self.reopen else super().__reduce__()


class OutputSpec(NamedTuple):
    """What a writer knows in advance. `rows` is an estimate of the row count."""

    width: int
    rows: int | None
    origin: Origin


@dataclass(frozen=True)
class VectorFormat:
    """A format's implementation. Duplicate keys, NaN, compression and atomicity are not its job."""

    matches: Callable[[InputPath], bool]
    open: Callable[[InputPath], Reader]
    write: Callable[[Path, Iterable[Block], OutputSpec], None] | None = None
    files: tuple[str, ...] = ()
    """Every file of a directory format. The first is one without which it cannot be loaded."""
    has_provenance: bool = False
    has_signature: bool = True
    """If False, a written file is read back to check that it is detected as this format."""
    has_key_file: bool = False
    """Whether `write` puts the keys in `list_key_files(path)[0]`."""
    check_source: Callable[[str, Origin], None] = lambda name, origin: None
    """Raises, before any work, if `write` cannot write rows of this origin."""


def make_table_reader(
    name: str, format: str, keys: list[str], width: int, rows: Callable[[Indices], Matrix]
) -> Reader:
    """Create a reader for in-memory `keys`. `rows` returns the rows at an array of indices."""
    check_shape(name, len(keys), width)
    return Reader(format, width, lambda: iter_table_chunks(keys, width, rows), len(keys))


def iter_table_chunks(
    keys: list[str], width: int, read_rows: Callable[[Indices], Matrix]
) -> Iterator[Chunk]:
    """Split `keys` into chunks, whose rows `read_rows` returns by their indices in `keys`."""

    def make_chunk(batch_slice: slice) -> Chunk:
        row_indices = np.arange(batch_slice.start, batch_slice.stop)
        return Chunk(keys[batch_slice], lambda indices: read_rows(row_indices[indices]))

    return map(make_chunk, iter_block_slices(len(keys), width))


def serialize_provenance(provenance: Provenance) -> str:
    """Return `provenance` as one line of ASCII JSON."""
    try:
        return json.dumps(dict(provenance), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise OutputError(f"provenance must be serializable as JSON: {error}.") from error


def parse_provenance(stored: object) -> Provenance:
    """Return the record in `stored`, which is JSON text or parsed, or {} if it is no object."""
    try:
        record = json.loads(stored) if isinstance(stored, str) else stored
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
