"""Extend a table of human ratings to words that were not rated."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Float64Array, Indices, Matrix, find_nonzero_rows
from wordgraft._runtime.forking import check_not_forked
from wordgraft._runtime.validation import check_at_least
from wordgraft._tables import Columns, ColumnSpec, parse_columns
from wordgraft._tables.cells import find_sentinels
from wordgraft._tables.reader import read_table
from wordgraft._tables.table import Table
from wordgraft._tables.wordlists import WORD, find_word_columns
from wordgraft.errors import FitError, InputError, format_count, format_option, quote, warn
from wordgraft.evaluation import parse_words
from wordgraft.formats.keys import format_examples
from wordgraft.prediction.regression import cross_predict
from wordgraft.prediction.visual import report_missing
from wordgraft.vectors import VectorSource, open_vectors
from wordgraft.vectors.lookup import VectorsLike, look_up_words
from wordgraft.vectors.texts import encode_texts

FOLD_COUNT = 10
MIN_RATED_WORDS = 2 * FOLD_COUNT

_SPECS = [ColumnSpec("word"), ColumnSpec("rating", dtype="number", repeated=True)]


@dataclass(frozen=True, eq=False)
class PredictedNorms:
    """Predicted ratings, and their accuracy.

    Attributes:
        table: `word`, then a column for each of the norms' own, in their units.
        accuracy: For each `column`, its number of rated `words`, and the cross-validated Pearson
            `r` and `r2` (the fraction of variance explained).
        folds: Each rated `word` that has a vector, and the `fold` in which it was held out.
    """

    table: pl.DataFrame
    accuracy: pl.DataFrame
    folds: pl.DataFrame


def predict_norms(
    vectors: VectorsLike,
    norms: AnyPath | pl.DataFrame,
    words: AnyPath | Iterable[str],
    *,
    language: str | None = None,
    seed: int = 0,
    columns: Columns = None,
) -> PredictedNorms:
    """Predict each column of ratings for any words. A rated word never sees its own rating.

    Args:
        vectors: Word vectors or a static model, or their file.
        norms: A file with a column of words and columns of ratings, in which cells may be NA.
            Or a Polars frame whose first column is the words.
        words: Words, one word, or a file that lists them. Those without a vector are left
            out, with a warning.
        language: The language code to select, if keys have one, as `/c/fr/chat` does.
        seed: Seeds the folds of the cross-validation.
        columns: The norms' column of words and then those of ratings, by name or number from 1.
            Or a mapping with the keys "norms" and "words", for the columns of both files.

    Returns:
        The predictions, their cross-validated accuracy, and the folds.

    Raises:
        InputError: If a table is malformed or ambiguous, or none of `words` has a vector.
        FitError: If a column has ratings for fewer than 20 words that have a vector.
    """
    check_at_least(0, seed=seed)
    check_not_forked()
    source = open_vectors(vectors)
    columns = parse_columns(columns, {"norms": norms, "words": words}, "norms")
    table = _check_frame(norms) if isinstance(norms, pl.DataFrame) else read_norms(norms, columns)
    queries = pl.Series("word", parse_words(words, columns), pl.String)
    rated_words = table.to_series(0).alias("word")
    rows, indices = _look_up_rows(source, [*rated_words, *queries], language)
    rated_indices, query_indices = np.split(indices, [len(rated_words)])
    known_queries = queries.filter(query_indices >= 0)
    report_missing(source.name, queries.to_list(), set(known_queries))
    training_indices, ratings = _average_ratings(table[:, 1:], rated_indices, seed)
    names = table.columns[1:]
    _check_rating_counts(source.name, names, ratings)

    query_indices = query_indices[query_indices >= 0]
    folds = np.arange(len(training_indices)) % FOLD_COUNT
    held_out, predicted = cross_predict(rows[training_indices], ratings, folds, rows[query_indices])
    # A rated query takes its prediction from the fold that held it out.
    rating_indices = np.full(len(rows), -1)
    rating_indices[training_indices] = np.arange(len(training_indices))
    is_rated = rating_indices[query_indices] >= 0
    out_of_fold = held_out[rating_indices[query_indices[is_rated]]]
    predicted[is_rated] = np.where(np.isnan(out_of_fold), predicted[is_rated], out_of_fold)

    rated_folds = folds[rating_indices[rated_indices[rated_indices >= 0]]]
    return PredictedNorms(
        known_queries.to_frame().hstack(pl.DataFrame(predicted, names, orient="row")),
        _compute_accuracy(names, ratings, held_out),
        pl.DataFrame({"word": rated_words.filter(rated_indices >= 0), "fold": rated_folds}),
    )


def read_norms(path: AnyPath, columns: Columns = None) -> pl.DataFrame:
    """Return the column `word`, then each numeric column under its own name, with nulls for NA."""
    # Names such as ages or years are numbers themselves.
    table = read_table(path, [WORD, _SPECS[1]], columns, option="norms").promote_header("word")
    named = find_word_columns(table)
    is_named = len(named) == 1 and named[0] not in table.find_numeric_columns()
    indices = table.resolve(_SPECS, {"word": named[0]} if is_named else None)
    names = [table.get_column_name(index) for index in indices["rating"]]
    if len({"word", *names}) <= len(names):
        raise InputError(
            f"{path} needs columns of numbers beside its words, each with its own name. Rename "
            f"them, or pick some by number with {format_option('columns')}."
        )
    frame = table.parse(_SPECS, indices)
    text_indices = [index for index in table.find_unused(indices) if table.dtypes[index] == "text"]
    _check_unused_text(table, frame["word"], [] if table.selection else text_indices)
    return frame.select("word", pl.col("rating").list.to_struct(fields=names).struct.unnest())


def _check_unused_text(table: Table, words: pl.Series, text_indices: list[int]) -> None:
    """Report the unused text columns and repeated words. Refuse a row per word and feature."""
    names = ", ".join(map(table.get_column_name, text_indices))
    duplicates = words.filter(words.is_duplicated()).unique(maintain_order=True).to_list()
    if text_indices and 2 * len(duplicates) > words.n_unique():
        raise InputError(
            f"{table.name} repeats most words ({format_examples(duplicates)}) in rows that "
            f"{names} may tell apart. Give a column for each measure, or average the rows by "
            f"picking the columns with {format_option('columns', 'WORD,RATING')}."
        )
    if text_indices:
        warn(f"{table.name}: these columns are not numbers, and are left out: {names}.")
    if duplicates:
        count = format_count(len(duplicates), "word")
        warn(
            f"{table.name} repeats {count}, whose ratings are averaged: "
            f"{format_examples(duplicates)}."
        )


def _check_frame(norms: pl.DataFrame) -> pl.DataFrame:
    dtypes = norms.dtypes
    if (
        len(dtypes) > 1
        and dtypes[0] == pl.String
        and all(dtype.is_numeric() for dtype in dtypes[1:])
    ):
        words = norms.to_series(0)
        ratings = norms[:, 1:].cast(pl.Float64).fill_nan(None)
        for column in ratings:
            if len(codes := column.filter(find_sentinels(column))):
                raise InputError(
                    f"The norms have {codes[0]:g} in {quote(column.name)}, far outside its range. "
                    "Replace such missing-value codes with null."
                )
        if not (words.has_nulls() or np.isinf(ratings.to_numpy()).any() or "word" in ratings):
            return ratings.insert_column(0, words)
    raise InputError("The norms need a first column of words, and then only finite numbers.")


def _look_up_rows(
    source: VectorSource, words: list[str], language: str | None
) -> tuple[Matrix, Indices]:
    """Return a row for each word, and the index of the first word with that row, or -1 for zeros.

    Words with one vector, such as "Cat" and "cat", share an index, so neither predicts the other.
    """
    if source.tokenizer is None:
        lookup = look_up_words(source, words, language)
        rows = np.zeros((len(words), source.width), np.float32)
        rows[[word in lookup for word in words]] = lookup.vectors[
            [lookup.keys[word] for word in words if word in lookup]
        ]
    else:
        rows = encode_texts(source, words)
    nonzero = np.flatnonzero(find_nonzero_rows(rows))
    first_indices: dict[bytes, int] = {}
    indices = np.full(len(words), -1)
    indices[nonzero] = [first_indices.setdefault(rows[i].tobytes(), i) for i in nonzero.tolist()]
    return rows, indices


def _average_ratings(
    ratings: pl.DataFrame, indices: Indices, seed: int
) -> tuple[Indices, Float64Array]:
    """Return the distinct `indices`, shuffled, and their mean ratings: (word_count, columns)."""
    # "word" is the only name that no column of ratings has.
    indexed = ratings.with_columns(word=indices).filter(pl.col("word") >= 0)
    means = indexed.group_by("word").mean().sort("word")
    means = means[np.random.default_rng(seed).permutation(len(means))]
    return means["word"].to_numpy(), means[:, 1:].to_numpy()


def _check_rating_counts(name: str, columns: list[str], ratings: Float64Array) -> None:
    for column, count in zip(columns, np.sum(~np.isnan(ratings), axis=0), strict=True):
        if count < MIN_RATED_WORDS:
            raise FitError(
                f"{name} has {format_count(count, 'word')} with a rating of {quote(column)}, and "
                f"at least {MIN_RATED_WORDS} are needed. Rate more, or remove the column."
            )


def _compute_accuracy(
    columns: list[str], ratings: Float64Array, predictions: Float64Array
) -> pl.DataFrame:
    rows = []
    for column, expected, predicted in zip(columns, ratings.T, predictions.T, strict=True):
        is_rated = ~np.isnan(expected)
        r = r2 = None
        if np.ptp(expected[is_rated]) > 0:
            r = float(np.corrcoef(expected[is_rated], predicted[is_rated])[0, 1])
            r2 = float(
                1 - np.mean((expected - predicted)[is_rated] ** 2) / expected[is_rated].var()
            )
        rows.append((column, int(is_rated.sum()), r, r2))
    schema = {"column": pl.String, "words": pl.Int64, "r": pl.Float64, "r2": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")
