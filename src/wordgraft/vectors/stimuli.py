"""Compute the cosine matrix of a list of stimuli, in the list's order."""

import os
from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._io.outputs import check_run
from wordgraft._math.linalg import Float64Array
from wordgraft._tables import Columns, parse_columns
from wordgraft._tables.output import check_table_name, write_table
from wordgraft._tables.wordlists import read_word_list
from wordgraft.errors import InputError, OutputError, format_count, format_option, warn
from wordgraft.formats.keys import format_examples, make_key_column
from wordgraft.vectors.files import open_vectors
from wordgraft.vectors.keyed import VectorSource
from wordgraft.vectors.lookup import VectorsLike, look_up_words

# A CSV file of this many words has a gigabyte.
MAX_WORDS = 10_000
DECIMALS = 6


def cosine_matrix(
    vectors: VectorsLike,
    words: AnyPath | Iterable[str] | None = None,
    output: AnyPath | None = None,
    *,
    columns: Columns = None,
) -> Float64Array:
    """Compute the cosine of every two words.

    Args:
        vectors: `Vectors` or a file.
        words: Up to 10,000 words, or a file that lists them. By default, all keys.
        output: A .csv, .tsv or .parquet file to write, with the words along its top and its side.
        columns: The column of the file `words` that holds them, by name or number from 1.

    Returns:
        A (word_count, word_count) matrix in the order of `words`. A word without a vector gets
        NaN, and a warning.

    Raises:
        InputError: If there are too many words, or none has a vector.
        OutputError: If `output` cannot be written, or a word is repeated in it.
    """
    source = open_vectors(vectors)
    columns = parse_columns(
        columns, {"words": words if isinstance(words, str | os.PathLike) else None}
    )
    if output is not None:
        check_table_name(output)
    check_run([source, words if isinstance(words, str | os.PathLike) else None], [output])
    words = _list_words(source, words, columns)
    lookup = look_up_words(source, words)
    is_known = np.array([word in lookup for word in words])
    if not is_known.any():
        raise InputError(f"{source.name} has none of the words, such as {format_examples(words)}.")
    if missing := [word for word in words if word not in lookup]:
        count = format_count(len(missing), "word")
        warn(
            f"{source.name} has no vector for {count}, whose cells are NA: "
            f"{format_examples(missing)}."
        )
    unit_vectors = np.full((len(words), source.width), np.nan)
    unit_vectors[is_known] = lookup.get_unit_vectors(word for word in words if word in lookup)
    matrix: Float64Array = unit_vectors @ unit_vectors.T
    np.clip(matrix, -1, 1, out=matrix)
    if output is not None:
        _write_matrix(output, words, matrix)
    return matrix


def _list_words(
    source: VectorSource, words: AnyPath | Iterable[str] | None, columns: Columns
) -> list[str]:
    if words is None:
        _check_size(source.name, len(source.get_word_table()))
        return [key for block in source.blocks() for key in block.keys]
    if isinstance(words, str | os.PathLike):
        words = read_word_list(words, columns, check_senses=True)
    words = list(words)
    if not words or not all(isinstance(word, str) for word in words):
        raise InputError(f"{format_option('words')} needs one or more words.")
    _check_size("The list", len(words))
    return words


def _check_size(name: str, count: int) -> None:
    if count > MAX_WORDS:
        raise InputError(
            f"{name} has {count:,} words, and a matrix takes at most {MAX_WORDS:,}. "
            f"Name fewer with {format_option('words')}."
        )


def _write_matrix(path: AnyPath, words: list[str], matrix: Float64Array) -> None:
    """Write the layout of R's write.csv, which read.csv(row.names = 1) reads back."""
    if duplicates := [word for word, count in Counter(["", *words]).items() if count > 1]:
        raise OutputError(
            f"{path}: labels must be distinct and not empty: {format_examples(duplicates)}."
        )
    labels = make_key_column(words).alias("")
    table = pl.DataFrame(matrix, labels.to_list(), orient="row").fill_nan(None)
    table.insert_column(0, labels)
    write_table(table, path, float_precision=DECIMALS, null_value="NA", quote_style="non_numeric")
