"""Predict visual vectors for any words, whether or not there are pictures of them."""

from collections.abc import Collection, Iterable
from itertools import compress
from typing import NamedTuple

import polars as pl

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Matrix, find_nonzero_rows, normalize_rows
from wordgraft._math.linear_maps import fit_ridge
from wordgraft._runtime.forking import check_not_forked
from wordgraft._tables import Columns
from wordgraft.errors import InputError, format_count, format_option, quote, warn
from wordgraft.evaluation import parse_hold_out, parse_words
from wordgraft.lexicon.detection import resolve_language
from wordgraft.pipeline.config import HoldOut
from wordgraft.pipeline.run import check_any_source_used
from wordgraft.sources.context import FitContext, align_sources
from wordgraft.sources.keyed import AlignedVectors
from wordgraft.sources.registry import SourceName, open_sources
from wordgraft.sources.source import SourceConfig, SourceReport, describe_hold_out
from wordgraft.vectors import VectorSource, open_vectors
from wordgraft.vectors.lookup import look_up_words


class VisualPrediction(NamedTuple):
    """The table of `predict_visual`, with what the command prints about its fit."""

    table: pl.DataFrame
    language: str | None
    held_out: dict[str, object] | None
    report: SourceReport


def predict_visual(
    text: AnyPath | VectorSource,
    words: AnyPath | Iterable[str],
    images: SourceName = "bundled",
    hold_out: HoldOut = None,
    *,
    language: str | None = None,
    columns: Columns = None,
) -> pl.DataFrame:
    """Predict what the images would say about each word.

    The prediction is linear Feature Rebuilding of the images' centered unit vectors, or of the
    values themselves if there is one column. Taught words are predicted too, not copied.

    Args:
        text: The word vectors, or their file.
        words: Words, one word, or a file that lists them. Those that `text` lacks are left out,
            with a warning.
        images: Visual vectors: a file, `Vectors` or "bundled".
        hold_out: Words to keep out of the fit, as for `fit`. Their predictions are out of sample.
        language: The code of the vectors' language, if it should not be detected.
        columns: The column to read, if `words` is a table whose header does not tell.

    Returns:
        A row for each word, with the columns `word`, `taught`, `v1`, `v2` and so on.

    Raises:
        InputError: A file or an argument is invalid, or `text` has none of the words.
        FitError: The images fail the self-check.
    """
    return run_visual_prediction(
        text, parse_words(words, columns), images, hold_out, language
    ).table


def run_visual_prediction(
    text: AnyPath | VectorSource,
    words: list[str],
    images: SourceName,
    hold_out: HoldOut,
    language: str | None,
) -> VisualPrediction:
    """Run `predict_visual` on a parsed word list."""
    check_not_forked()
    vectors = open_vectors(text)
    configs = list(map(SourceConfig, open_sources("images", images)))
    if len(configs) != 1:
        raise InputError(f"{format_option('images')} takes one source: a file, or bundled.")
    held_out = parse_hold_out(hold_out)
    context = FitContext(vectors, resolve_language(vectors, language), configs, held_out.words)
    key_by_word, rows = _look_up_rows(vectors, words, context.lexicon.language)
    context, [source] = align_sources(context)
    check_any_source_used(context, [source.report])
    assert isinstance(source, AlignedVectors)

    aligned = source.aligned
    target = aligned.vectors[:] if aligned.target.shape[1] == 1 else aligned.target
    predict = fit_ridge(context.whitened.matrix[aligned.rows], target)
    predicted = predict(normalize_rows(context.whitened.transform(normalize_rows(rows))))
    taught = {context.rows.vectors.keys[index] for index in aligned.rows}
    is_taught = [key in taught for key in key_by_word.values()]
    labels = pl.DataFrame({"word": list(key_by_word), "taught": is_taught})
    names = [f"v{index + 1}" for index in range(predicted.shape[1])]
    return VisualPrediction(
        labels.hstack(pl.DataFrame(predicted, names, orient="row")),
        context.language,
        describe_hold_out(held_out, int(context.hold_out_mask.sum())),
        source.report,
    )


def _look_up_rows(
    vectors: VectorSource, words: list[str], language: str
) -> tuple[dict[str, str], Matrix]:
    """Return the key of each word that has a nonzero row, and those rows."""
    matches = look_up_words(vectors, words, language.split("+")[0])
    nonzero_keys = set(compress(matches.vectors.keys, find_nonzero_rows(matches.vectors.matrix)))
    keys = {word: matches.keys[word] for word in words if matches.keys.get(word) in nonzero_keys}
    report_missing(vectors.name, words, keys)
    return keys, matches.vectors[keys.values()]


def report_missing(name: str, words: list[str], present: Collection[str]) -> None:
    """Warn about the `words` that are not `present`, or raise InputError if none is."""
    if not present:
        raise InputError(f"{name} has a vector for none of the words. Check the list.")
    if missing := [word for word in words if word not in present]:
        warn(
            f"{name} has no vector for {format_count(len(missing), 'word')}, such as "
            f"{quote(missing[0])}, which the result leaves out."
        )
