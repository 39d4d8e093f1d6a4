"""Conversion to and from other libraries' objects. A duplicate key keeps its first row."""

from typing import Any

import polars as pl

from wordgraft._runtime.forking import check_not_forked
from wordgraft._runtime.validation import require_extra
from wordgraft.errors import InputError, OutputError, quote
from wordgraft.formats import frames, pipelines
from wordgraft.formats.blocks import UnsupportedKeyError
from wordgraft.formats.stream import Stream
from wordgraft.formats.types import Reader, make_table_reader
from wordgraft.vectors.keyed import Vectors


def from_gensim(model: Any) -> Vectors:
    """Convert gensim's vectors.

    Args:
        model: A `KeyedVectors`, `Word2Vec` or `FastText` object.

    Returns:
        A copy of the vocabulary's rows.

    Raises:
        InputError: If there are no rows, or a value is not finite.
    """
    keyed = getattr(model, "wv", model)
    keys = [str(key) for key in keyed.index_to_key if key is not None]
    name = "gensim vectors"
    matrix = keyed.vectors
    return _read_all(
        name, make_table_reader(name, "gensim", keys, matrix.shape[1], matrix.__getitem__)
    )


def to_gensim(vectors: Vectors) -> Any:
    """Convert vectors for gensim.

    Args:
        vectors: The vectors to copy.

    Returns:
        A `KeyedVectors` object.

    Raises:
        MissingExtraError: If gensim is not installed.
    """
    require_extra("gensim", "gensim")
    from gensim.models import KeyedVectors

    keyed = KeyedVectors(vectors.width)
    keyed.index_to_key = list(vectors.keys)
    keyed.key_to_index = dict(vectors.index)
    keyed.vectors = vectors.matrix.copy()
    keyed.next_index = len(vectors)
    return keyed


def from_spacy(nlp: Any) -> Vectors:
    """Convert a spaCy pipeline's vectors.

    Args:
        nlp: A loaded pipeline.

    Returns:
        A copy of the vectors. Keys that share a row each get their own.

    Raises:
        InputError: If the pipeline has no vectors, or has floret vectors.
    """
    return _read_all("spaCy pipeline", pipelines.open_pipeline("spaCy pipeline", nlp))


def from_frame(frame: Any, key: str | None = None) -> Vectors:
    """Convert a data frame.

    Args:
        frame: A pandas or Polars frame with one list column, or one numeric column per dimension.
        key: The column of keys. By default it is the column or pandas index that holds text.

    Returns:
        A copy of the rows.

    Raises:
        InputError: If the columns are missing or ambiguous, or a value is not finite.
    """
    check_not_forked()
    frame = (_convert_pandas_frame(frame) if hasattr(frame, "iloc") else frame).lazy()
    if key is not None and key not in frame.collect_schema():
        raise InputError(f"The data frame has no column {quote(key)}. Check its name.")
    return _read_all("data frame", frames.make_frame_reader("data frame", "frame", frame, key))


def to_frame(vectors: Vectors) -> pl.DataFrame:
    """Convert vectors to a Polars frame.

    Args:
        vectors: The vectors to convert.

    Returns:
        A frame with the columns `word` and `vector`.

    Raises:
        OutputError: If a key is not valid Unicode.
    """
    try:
        return frames.build_frame(vectors.keys, vectors.matrix)
    except UnsupportedKeyError as error:
        key = quote(error.args[0])
        raise OutputError(f"A frame cannot hold the key {key}: {error.args[1]}. Drop it.") from None


def _convert_pandas_frame(frame: Any) -> pl.DataFrame:
    """Convert column by column, because `pl.from_pandas` needs PyArrow."""
    columns = {str(name): column for name, column in frame.items()}
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        columns = {str(frame.index.name or "key"): frame.index} | columns
    values = {name: _convert_pandas_column(column) for name, column in columns.items()}
    return pl.DataFrame(values, strict=False)


def _convert_pandas_column(column: Any) -> Any:
    values = column.to_numpy()
    if values.dtype != object:
        return values
    return [None if is_null else item for item, is_null in zip(values, column.isna(), strict=True)]


def _read_all(name: str, reader: Reader) -> Vectors:
    vectors = Vectors.from_blocks(Stream(name, reader).blocks(), reader.width, name, reader.count)
    vectors.origin = reader.origin
    return vectors
