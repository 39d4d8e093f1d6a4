"""Comparisons of vectors by rated pair, abstractness, part of speech and neighbor rank."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from wordgraft._math.linalg import Indices, Matrix, normalize_rows
from wordgraft._runtime.progress import track_progress
from wordgraft.analysis.lexical import compute_abstractness, detect_lexicon, get_key_language
from wordgraft.errors import InputError, format_option, warn
from wordgraft.evaluation import Benchmark, Scores, evaluate, load_benchmark
from wordgraft.evaluation.benchmark import BenchmarkLike
from wordgraft.evaluation.pairs import (
    Taught,
    build_pair_lookups,
    filter_taught_words,
    get_covered_mask,
    get_split_mask,
)
from wordgraft.evaluation.scores import compute_ranks, compute_word_margin
from wordgraft.evaluation.scoring import VectorsArgument, open_named_sources
from wordgraft.formats.keys import make_key_column, normalize_words
from wordgraft.lexicon import Lexicon
from wordgraft.vectors import open_vectors
from wordgraft.vectors.lookup import Lookup, VectorsLike, look_up_words

BAND_STARTS = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0)
UNORDERED_PAIR = pl.concat_list(normalize_words(pl.col("first", "second"))).list.sort()
QUERY_BATCH_SIZE = 512


class RankShifts(NamedTuple):
    """Counts of pairs, by how the second word's rank among the neighbors of the first changed.

    Attributes:
        lower: Pairs that are farther apart than before.
        equal: Pairs that kept their rank.
        higher: Pairs that are closer.
    """

    lower: int
    equal: int
    higher: int

    @property
    def pairs(self) -> int:
        """The total number of pairs."""
        return sum(self)


def pair_gains(
    before: VectorsLike,
    after: VectorsLike,
    on: BenchmarkLike,
    *,
    taught: Taught = (),
    split: str = "all",
    language: str | None = None,
) -> pl.DataFrame:
    """Return the rated pairs that both vectors cover, sorted by descending `gain`.

    Args:
        before: The original vectors, or their file.
        after: The changed vectors, or their file.
        on: Rated pairs of words or sentences: a name, a file or a `Benchmark`.
        taught: A graft, its file, or the words that it taught.
        split: "all" pairs, those with both words taught ("in"), the rest ("out"), or those with
            neither ("none").
        language: The code of the vectors' language, such as "de". By default it is detected.

    Returns:
        A row for each pair: `first`, `second`, `rating`, `human_rank`, `rank_before`, `rank_after`,
        `error_before`, `error_after`, `gain` and `abstractness`. Rank 1 is the most similar pair of
        the split. An error is the distance from the human rank, and `gain` is its decrease.
        `abstractness` is the mean of both words, or null if the lexicon lacks one.

    Raises:
        InputError: A file is missing or malformed, or `split` or `language` is unknown.

    Example:
        ```py
        gains = analysis.pair_gains("vectors.bin", "better.bin", "simlex")
        print(gains.tail(5))  # The five pairs that lost most.
        ```
    """
    benchmark = load_benchmark(on)
    sources = {"before": open_vectors(before), "after": open_vectors(after)}
    lexicon = detect_lexicon(sources["before"], language)
    if lexicon is None:
        warn(
            f"No lexicon fits {sources['before'].name}, so its words have no abstractness. "
            f"If its language is bundled, set {format_option('language')}."
        )
    lookups = list(build_pair_lookups([benchmark], sources, get_key_language(lexicon))[0].values())
    split_mask = get_split_mask(
        benchmark, split, filter_taught_words(benchmark.words, lookups, taught)
    )
    return compute_gains(benchmark.subset(split_mask), lookups, lexicon)


def compute_gains(
    benchmark: Benchmark, lookups: Sequence[Lookup], lexicon: Lexicon | None
) -> pl.DataFrame:
    """Return `pair_gains` for the two `lookups`, before and after."""
    rated = benchmark.subset(get_covered_mask(benchmark, lookups))
    human = compute_ranks(-rated.ratings)
    before, after = (compute_ranks(-lookup.compute_cosines(rated.pairs)) for lookup in lookups)
    first, second = ([pair[side] for pair in rated.pairs] for side in (0, 1))
    by_word = {} if lexicon is None else compute_abstractness(rated.words, lexicon)
    sides = [pl.Series(map(by_word.get, words), dtype=pl.Float64) for words in (first, second)]
    columns = {
        "first": make_key_column(first),
        "second": make_key_column(second),
        "rating": rated.ratings,
        "human_rank": human,
        "rank_before": before,
        "rank_after": after,
        "error_before": abs(before - human),
        "error_after": abs(after - human),
        "gain": abs(before - human) - abs(after - human),
        "abstractness": (sides[0] + sides[1]) / 2,
    }
    return pl.DataFrame(columns).sort("gain", descending=True, maintain_order=True)


def gain_by_abstractness(
    gains: pl.DataFrame | Iterable[pl.DataFrame], seed: int = 0
) -> pl.DataFrame:
    """Return the mean gain in each band of abstractness, counting duplicate pairs once.

    Args:
        gains: A result of `pair_gains`, or several to pool. Pooled gains are in percentiles and
            centered per rating set, so that differences between sets do not confound the bands.
        seed: The random seed of the intervals.

    Returns:
        A row for each band: its `start`, its number of `pairs`, their mean `gain`, its standard
        `error`, and `low` to `high`, its 95% interval from resampling the words.
    """
    if isinstance(gains, pl.DataFrame):
        pairs = deduplicate_pairs(gains.drop_nulls("abstractness"))
    else:
        pairs = deduplicate_pairs(pl.concat(map(_center_gains, gains)))
    band_indices = np.searchsorted(BAND_STARTS[1:], pairs["abstractness"], "right")
    pairs = pairs.with_columns(start=pl.Series(BAND_STARTS)[band_indices]).sort("start", "pair")
    gain = pl.col("gain")
    means = pairs.group_by("start", maintain_order=True).agg(
        pairs=pl.len(), gain=gain.mean(), error=gain.std() / pl.len().sqrt()
    )
    margins = [_compute_margin(band, seed) for band in pairs.partition_by("start")]
    margin = pl.Series(margins, dtype=pl.Float64)
    return means.with_columns(low=gain - margin, high=gain + margin)


def convert_to_percentiles(gains: pl.DataFrame) -> pl.DataFrame:
    """Rescale ranks to 0 to 100 (most similar), so that sets of any size are comparable."""
    step = 100 / pl.max_horizontal(pl.len() - 1, 1)
    return gains.with_columns(
        (100 - (pl.col("human_rank", "rank_before", "rank_after") - 1) * step).name.keep(),
        pl.col("error_before", "error_after", "gain") * step,
    )


def deduplicate_pairs(gains: pl.DataFrame) -> pl.DataFrame:
    """Keep one row per `pair`, ignoring word order and case, with its `rating_count`.

    The ranks and the gain of a duplicate pair are the means over its ratings.
    """
    means = gains.with_columns(pair=UNORDERED_PAIR).with_columns(
        pl.col("human_rank", "rank_before", "rank_after", "gain").mean().over("pair"),
        rating_count=pl.len().over("pair"),
    )
    return means.unique("pair", keep="first", maintain_order=True)


def evaluate_by_pos(
    vectors: VectorsArgument,
    on: BenchmarkLike = "men-pos",
    *,
    taught: Taught | None = None,
    language: str | None = None,
    seed: int = 0,
) -> Scores:
    """Return `evaluate`'s scores with one benchmark each for noun, verb, adjective and mixed pairs.

    Args:
        vectors: `Vectors` or a file, or several in a list or in a mapping from names.
        on: Rated pairs with parts of speech: a name, a file or a `Benchmark`.
        taught: A graft, its file, or words, by which each benchmark is also split.
        language: The language to look up in keys such as `/c/fr/chat`.
        seed: The random seed of the intervals.

    Returns:
        The scores, in which each benchmark is named after its part of speech.

    Raises:
        InputError: `on` has no parts of speech.
    """
    benchmark = load_benchmark(on)
    if not (tags := benchmark.pos):
        raise InputError(f"{benchmark.name} has no parts of speech. Use men-pos or simlex-pos.")
    names = [name for name, _ in Counter(tags).most_common()]
    subsets = [benchmark.subset((tag == name for tag in tags), name) for name in names]
    return evaluate(vectors, subsets, taught=taught, language=language, seed=seed)


def neighbours_side_by_side(
    vectors: VectorsArgument, words: Sequence[str], topn: int = 5, *, language: str | None = None
) -> dict[str, dict[str, list[str]]]:
    """Return the nearest neighbors of some words in each of several sets of vectors.

    Args:
        vectors: `Vectors` or a file, or several in a list or in a mapping from names.
        words: The query words.
        topn: The number of neighbors per word.
        language: The language to look up in keys such as `/c/fr/chat`.

    Returns:
        The nearest keys as `result[word][vectors_name]`, empty for a word with no vector.

    Raises:
        InputError: A file is missing or malformed, or `topn` is not a positive integer.
    """
    sources = open_named_sources(vectors)
    result: dict[str, dict[str, list[str]]] = {
        word: {name: [] for name in sources} for word in words
    }
    for name, source in sources.items():
        lookup = look_up_words(source, words, language)
        keys = {word: key for word, key in lookup.keys.items() if lookup.vectors[key].any()}
        nearest = source.neighbours(list(keys.values()), topn) if keys else []
        for word, neighbors in zip(keys, nearest, strict=True):
            result[word][name] = [key for key, _ in neighbors]
    return result


def rank_shifts(
    before: VectorsLike,
    after: VectorsLike,
    pairs: Iterable[tuple[str, str]],
    *,
    language: str | None = None,
) -> RankShifts:
    """Count the changes in the rank of each pair's second word among the neighbors of its first.

    The candidate neighbors are the words of the lexicon and of `pairs` that both vectors have.

    Args:
        before: The original vectors, or their file.
        after: The changed vectors, or their file.
        pairs: Pairs of words, such as those of `antonym_pairs` and `synonym_pairs`.
        language: The code of the vectors' language, such as "de". By default it is detected.

    Returns:
        How many of the pairs that both vectors have rank lower, the same and higher than before.

    Raises:
        InputError: A file is missing or malformed, or `language` is unknown.
    """
    pairs = list(pairs)
    source = open_vectors(before)
    lexicon = detect_lexicon(source, language)
    words = {word for pair in pairs for word in pair}
    if lexicon is not None:
        words.update(lexicon.senses["spelling"])
    old, new = (
        look_up_words(vectors, words, get_key_language(lexicon)) for vectors in (source, after)
    )
    # Spellings that resolve to the same key count as one word.
    word_by_key = {old.keys[word]: word for word in sorted(old.keys.keys() & new.keys.keys())}
    row_by_key = {key: row for row, key in enumerate(word_by_key)}
    rows = {word: row_by_key[key] for word, key in old.keys.items() if key in row_by_key}
    row_pairs = {(rows[a], rows[b]) for a, b in pairs if a in rows and b in rows}
    indices = np.array(sorted((a, b) for a, b in row_pairs if a != b), np.intp).reshape(-1, 2)
    old_ranks, new_ranks = (
        _rank_neighbors(
            lookup.vectors[[lookup.keys[word] for word in word_by_key.values()]], indices
        )
        for lookup in (old, new)
    )
    signs = np.sign(new_ranks - old_ranks).tolist()
    return RankShifts(lower=signs.count(1), equal=signs.count(0), higher=signs.count(-1))


def _center_gains(gains: pl.DataFrame) -> pl.DataFrame:
    pairs = deduplicate_pairs(convert_to_percentiles(gains).drop_nulls("abstractness"))
    return pairs.with_columns(pl.col("gain") - pl.col("gain").mean())


def _compute_margin(band: pl.DataFrame, seed: int) -> float | None:
    gains = band["gain"].to_numpy()
    words = pl.concat([band["pair"].list.first(), band["pair"].list.last()])
    word_indices = words.rank("dense").to_numpy().astype(np.intp).reshape(2, -1).T
    return compute_word_margin((gains - gains.mean()) / len(gains), word_indices, seed)


def _rank_neighbors(matrix: Matrix, pairs: Indices) -> Indices:
    """For sorted (query, target) row `pairs`, count rows closer to the query than the target."""
    matrix = normalize_rows(matrix)
    queries, query_indices = np.unique(pairs[:, 0], return_inverse=True)
    counts = []
    with track_progress("Ranking neighbours", len(queries)) as advance:
        for start in range(0, len(queries), QUERY_BATCH_SIZE):
            batch = queries[start : start + QUERY_BATCH_SIZE]
            cosines = matrix[batch] @ matrix.T  # (batch_size, word_count)
            cosines[np.arange(len(batch)), batch] = -np.inf
            in_batch = slice(*np.searchsorted(query_indices, [start, start + len(batch)]))
            for row, target in zip(
                query_indices[in_batch] - start, pairs[in_batch, 1], strict=True
            ):
                counts.append(np.count_nonzero(cosines[row] > cosines[row, target]))
            advance(len(batch))
    return np.array(counts, np.intp)
