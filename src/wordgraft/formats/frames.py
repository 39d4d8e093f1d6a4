"""Parquet files and data frames: a column of keys, and one of lists or many of numbers."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wordgraft._io.inputs import make_corrupt_error
from wordgraft._math.linalg import Matrix
from wordgraft._runtime.forking import check_not_forked
from wordgraft.errors import InputError, format_count, quote
from wordgraft.formats.blocks import Block, check_shape, check_utf8, get_rows_per_block
from wordgraft.formats.types import (
    PROVENANCE_KEY,
    Chunk,
    InputPath,
    Origin,
    OutputSpec,
    Provenance,
    Reader,
    VectorFormat,
    parse_provenance,
    serialize_provenance,
)

if TYPE_CHECKING:
    import polars as pl

KEY_COLUMN_NAMES = ("word", "key", "token", "term", "text")
_VECTOR_COLUMN_NAMES = ("vector", "embedding")
# pandas saves its row numbers under this name once rows have been filtered or sorted.
_PANDAS_INDEX = "__index_level_0__"


def _is_parquet(source: InputPath) -> bool:
    # PAR1 is also the name of a gene, so a byte of binary metadata must follow.
    head = source.head
    return head.startswith(b"PAR1") and any(byte < 9 or 13 < byte < 32 for byte in head[4:6])


def _open_parquet(source: InputPath) -> Reader:
    import polars as pl

    path = source.make_seekable()
    with _translate_polars_errors(source.name), path.open("rb") as file:
        provenance = parse_provenance(pl.read_parquet_metadata(file).get(PROVENANCE_KEY))
    return make_frame_reader(
        source.name, "parquet", pl.scan_parquet(path, glob=False), None, provenance
    )


def make_frame_reader(
    name: str,
    format: str,
    frame: "pl.LazyFrame",
    key: str | None = None,
    provenance: Provenance | None = None,
) -> Reader:
    """Create a reader for `frame`. `key` names the column of keys, which is otherwise inferred."""
    import polars as pl

    with _translate_polars_errors(name):
        key = key or _find_key_column(name, frame.collect_schema())
        columns, vector = _find_vector_columns(name, frame.drop(key).collect_schema())
        unused = [column for column in frame.collect_schema() if column not in (key, *columns)]
        frame = frame.select(
            key=pl.nth(frame.collect_schema().names().index(key)).cast(pl.String), vector=vector
        )
        row_count = frame.select(pl.len()).collect().item()
        lengths = frame.head(1).select(pl.col("vector").list.len()).collect()["vector"]
    width = (lengths[0] or 0) if row_count else 1
    check_shape(name, row_count, width)
    extras = tuple(f"the column {quote(column)}" for column in unused[:3])
    origin = Origin(extras=extras, provenance=provenance or {})
    return Reader(format, width, partial(_iter_chunks, name, frame, width), row_count, origin)


def _find_key_column(name: str, schema: "pl.Schema") -> str:
    import polars as pl

    texts = [
        column for column, dtype in schema.items() if dtype in (pl.String, pl.Categorical, pl.Enum)
    ]
    scalars = [
        column for column, dtype in schema.items() if not (dtype.is_nested() or dtype.is_float())
    ]
    candidates = _find_named(scalars, KEY_COLUMN_NAMES) or texts or _find_named(scalars, ("id",))
    return _get_only_column(name, candidates, "keys", KEY_COLUMN_NAMES[0])


def _find_vector_columns(name: str, schema: "pl.Schema") -> tuple[list[str], "pl.Expr"]:
    import polars as pl
    import polars.selectors as cs

    lists = [
        column
        for column, dtype in schema.items()
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()
    ]
    numbers = [
        column for column, dtype in schema.items() if dtype.is_numeric() and column != _PANDAS_INDEX
    ]
    if numbers and not lists:
        return numbers, pl.concat_list(cs.by_name(numbers).cast(pl.Float32))
    column = _get_only_column(
        name, _find_named(lists, _VECTOR_COLUMN_NAMES) or lists, "vectors", _VECTOR_COLUMN_NAMES[0]
    )
    return [column], cs.by_name(column).cast(pl.List(pl.Float32))


def _find_named(columns: list[str], names: Iterable[str]) -> list[str]:
    return [column for name in names for column in columns if column.lower() == name][:1]


def _get_only_column(name: str, columns: list[str], content: str, expected_name: str) -> str:
    if len(columns) != 1:
        choices = " or ".join(map(quote, columns[:4])) or "none fits"
        raise InputError(
            f"{name}: cannot tell which column holds the {content}: {choices}. "
            f'Name it "{expected_name}".'
        )
    return columns[0]


def _iter_chunks(name: str, frame: "pl.LazyFrame", width: int) -> Iterator[Chunk]:
    start = 0
    with _translate_polars_errors(name):
        for batch in frame.collect_batches(chunk_size=get_rows_per_block(width)):
            keys, lists = batch.get_columns()
            _check_batch(name, start, keys, lists, width)
            rows = lists.list.to_array(width).to_numpy(writable=True)
            yield Chunk(keys.to_list(), rows.__getitem__)
            start += len(keys)


def _check_batch(name: str, start: int, keys: "pl.Series", lists: "pl.Series", width: int) -> None:
    lengths = lists.list.len().fill_null(0)
    for row in (keys.is_null() | (lengths != width)).arg_true():
        location = f"{name}, row {start + row + 1:,}"
        if keys[row] is None:
            raise InputError(f"{location}: the key is missing. Remove the row.")
        raise InputError(
            f"{location}: {quote(keys[row])} has {format_count(lengths[row], 'number')}, "
            f"but the first row has {width:,}. Remove the row."
        )


@contextmanager
def _translate_polars_errors(name: str) -> Iterator[None]:
    import polars as pl

    check_not_forked()
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise make_corrupt_error(name, str(error).partition("\n")[0]) from error


def build_frame(keys: list[str], rows: Matrix) -> "pl.DataFrame":
    """Return a frame with the columns `word` and `vector`."""
    import polars as pl

    check_not_forked()
    check_utf8(keys)
    return pl.DataFrame({"word": pl.Series(keys, dtype=pl.String), "vector": np.asarray(rows)})


def _write_parquet(path: Path, blocks: Iterable[Block], spec: OutputSpec) -> None:
    import polars as pl

    provenance = spec.origin.provenance
    metadata = {PROVENANCE_KEY: serialize_provenance(provenance)} if provenance else None
    # Polars streams from files to a file, but cannot append to one.
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        parts: list[Path] = []
        try:
            for block in blocks:
                parts.append(Path(directory, str(len(parts))))
                build_frame(*block).write_ipc(parts[-1], compression="uncompressed")
            frame = pl.scan_ipc(parts, glob=False)
            frame.sink_parquet(
                path,
                row_group_size=get_rows_per_block(spec.width),
                statistics=False,
                metadata=metadata,
            )
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error


FORMAT = VectorFormat(
    matches=_is_parquet, open=_open_parquet, write=_write_parquet, has_provenance=True
)
