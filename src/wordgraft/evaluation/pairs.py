"""Score vectors by Spearman's correlation of cosines with ratings, on all pairs and by split."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Float64Array, Indices, find_nonzero_rows
from wordgraft._runtime.validation import check_choice
from wordgraft.errors import InputError, warn
from wordgraft.evaluation.benchmark import Benchmark, format_rating_kinds
from wordgraft.evaluation.scores import (
    Score,
    compute_influences,
    compute_spearman,
    compute_word_margin,
)
from wordgraft.vectors import Vectors, VectorSource
from wordgraft.vectors.lookup import Lookup, look_up_words
from wordgraft.vectors.texts import encode_texts

if TYPE_CHECKING:
    from wordgraft.graft.graft import Graft

Taught: TypeAlias = Union["Graft", AnyPath, Collection[str]]

# How many of a pair's two words were taught.
SPLITS = {"all": (0, 1, 2), "in": (2,), "out": (0, 1), "none": (0,)}

# If all vectors correlate below this with a matrix, its diagonal probably gave the wrong sign.
_WRONG_SIGN_THRESHOLD = -0.1
_BATCH_SIZE = 512


class TaughtWords(NamedTuple):
    """The `words` that a graft taught, in all and `by_source`."""

    words: frozenset[str]
    by_source: Mapping[str, Collection[str]]


def read_taught_words(taught: Taught) -> TaughtWords:
    """Return the words of a graft, of its file or of a collection. A string is a file."""
    from wordgraft.graft.graft import Graft  # It imports SciPy, which takes 0.2 s.

    if isinstance(taught, str | os.PathLike):
        taught = Graft.load(taught)
    if isinstance(taught, Graft):
        return TaughtWords(taught.taught, taught.taught_by)
    return TaughtWords(frozenset(taught), {})


def filter_taught_words(
    words: Iterable[str], lookups: Collection[Lookup], taught: Taught
) -> set[str]:
    """Return those of `words` that were taught, as written or under the key that they match."""
    keys = read_taught_words(taught).words
    return {
        word
        for word in words
        if word in keys or any(lookup.keys.get(word) in keys for lookup in lookups)
    }


def get_covered_mask(benchmark: Benchmark, lookups: Iterable[Lookup]) -> list[bool]:
    """Return for each pair whether all `lookups` have both of its words."""
    known = benchmark.words.intersection(*(lookup.keys for lookup in lookups))
    return [first in known and second in known for first, second in benchmark.pairs]


def get_split_mask(benchmark: Benchmark, split: str, taught: Collection[str]) -> list[bool]:
    """Return for each pair whether it is in `split`, one of SPLITS."""
    check_choice("split", split, SPLITS)
    return [sum(word in taught for word in pair) in SPLITS[split] for pair in benchmark.pairs]


def build_pair_lookups(
    benchmarks: Sequence[Benchmark],
    sources: Mapping[str, VectorSource],
    language: str | None = None,
) -> list[dict[str, Lookup]]:
    """Return each source's rows for each benchmark. All sets of words share one pass."""
    if not benchmarks:
        return []
    words = {word for benchmark in benchmarks for word in benchmark.words}
    lookups = {name: look_up_words(source, words, language) for name, source in sources.items()}
    return [
        {
            name: _encode_sentences(entry.words, sources[name], lookups[name], language)
            for name in sources
        }
        if entry.has_sentences
        else lookups
        for entry in benchmarks
    ]


def _encode_sentences(
    texts: Collection[str], source: VectorSource, phrases: Lookup, language: str | None
) -> Lookup:
    """Encode the texts that have a known token. A key of word vectors keeps its own row."""
    keys = sorted(texts)
    rows = encode_texts(source, keys, language)
    if source.tokenizer is None:
        for index, text in enumerate(keys):
            if text in phrases:
                rows[index] = phrases.vectors[phrases.keys[text]]
    return Lookup(
        {text: text for text in compress(keys, find_nonzero_rows(rows))}, Vectors(keys, rows)
    )


def score_lookups(
    benchmark: Benchmark, lookups: Mapping[str, Lookup], taught: TaughtWords | None, seed: int
) -> list[Score]:
    """Score `benchmark` on the pairs that all `lookups` have. Sentences are not split."""
    if benchmark.has_sentences:
        taught = None
    words = sorted(benchmark.words)
    word_indices = {word: index for index, word in enumerate(words)}
    flat_indices = map(word_indices.__getitem__, chain.from_iterable(benchmark.pairs))
    pairs = np.fromiter(flat_indices, np.intp).reshape(-1, 2)  # (pair_count, 2)
    is_known, is_covered, row_pairs = find_covered_pairs(benchmark.name, words, pairs, lookups)
    cosines = {
        name: _compute_cosines(lookup.get_unit_vectors(compress(words, is_known)), row_pairs)
        for name, lookup in lookups.items()
    }
    ratings = benchmark.ratings[is_covered]
    scores: list[Score] = []
    for split, split_mask in split_by_taught(words, pairs, lookups.values(), taught):
        mask = split_mask[is_covered]
        counts = int(split_mask.sum()), int(mask.sum())
        template = Score("", benchmark.name, split, "spearman", *counts, None)
        split_cosines = {name: values[mask] for name, values in cosines.items()}
        scores += _compare_cosines(template, ratings[mask], split_cosines, row_pairs[mask], seed)
    if benchmark.sign_inferred:
        _check_sign(scores[: len(lookups)])
    return scores


def find_covered_pairs(
    name: str, words: Sequence[str], pairs: Indices, lookups: Mapping[str, Lookup]
) -> tuple[NDArray[np.bool], NDArray[np.bool], Indices]:
    """Find the `pairs`, (pair_count, 2) indices of `words`, that all `lookups` have.

    Returns:
        The mask of known words, the mask of covered pairs, and the covered pairs as indices into
        the known words.
    """
    is_known = np.array([all(word in entry for entry in lookups.values()) for word in words], bool)
    is_covered = is_known[pairs[:, 0]] & is_known[pairs[:, 1]]
    if not is_covered.any():
        warn(f"No pair of {name} has both its words in {' and in '.join(lookups)}.")
    return is_known, is_covered, (np.cumsum(is_known) - 1)[pairs[is_covered]]


def _compute_cosines(unit_vectors: Float64Array, pairs: Indices) -> Float64Array:
    if len(pairs) > len(unit_vectors) ** 2 / 20:
        cosines = (unit_vectors @ unit_vectors.T)[pairs[:, 0], pairs[:, 1]]
    else:
        batches = np.array_split(pairs, 1 + len(pairs) // _BATCH_SIZE)
        cosines = np.concatenate([np.vecdot(*unit_vectors[batch.T]) for batch in batches])
    # Rounding keeps float noise from ranking tied pairs, such as a word with itself.
    return np.asarray(cosines.round(12))


def split_by_taught(
    words: list[str], pairs: Indices, lookups: Collection[Lookup], taught: TaughtWords | None
) -> Iterator[tuple[str, NDArray[np.bool]]]:
    """Yield each split's name and its mask over `pairs`."""

    def count_taught(keys: Collection[str]) -> Indices:
        known = filter_taught_words(words, lookups, keys)
        return np.asarray(np.array([word in known for word in words], bool)[pairs].sum(axis=1))

    if taught is None:
        yield "all", np.ones(len(pairs), bool)
        return
    counts = count_taught(taught.words)
    for split, allowed_counts in SPLITS.items():
        yield split, np.isin(counts, allowed_counts)
    if len(taught.by_source) > 1:
        for source, keys in taught.by_source.items():
            yield f"in {source}", count_taught(keys) == 2


def _compare_cosines(
    template: Score,
    ratings: Float64Array,
    cosines: Mapping[str, Float64Array],
    pairs: Indices,
    seed: int,
) -> Iterator[Score]:
    """Yield a score for each set of `cosines`, with its change from the first."""
    (name, before), *others = cosines.items()
    baseline = compute_spearman(ratings, before)
    yield replace(template, vectors=name, score=baseline)
    for name, after in others:
        row = replace(template, vectors=name, score=compute_spearman(ratings, after))
        if row.score is not None and baseline is not None:
            effects = compute_influences(ratings, after) - compute_influences(ratings, before)
            row = row.add_change(row.score - baseline, compute_word_margin(effects, pairs, seed))
        yield row


def _check_sign(rows: list[Score]) -> None:
    scores = [row.score for row in rows if row.score is not None]
    if scores and max(scores) < _WRONG_SIGN_THRESHOLD:
        raise InputError(
            f"{rows[0].benchmark}: read as its diagonal suggests, it correlates {max(scores):.2f} "
            f"with the vectors, so the sign may be wrong. Give {format_rating_kinds()}."
        )
