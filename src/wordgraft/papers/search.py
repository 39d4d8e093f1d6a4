"""Both et al.'s grid search for fusion weights, which is tuned on human ratings."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple, get_args

import numpy as np
from scipy.linalg import eigh

from wordgraft._math.batches import compute_paired_dots
from wordgraft._math.linalg import Indices, normalize_features, normalize_rows
from wordgraft._runtime.validation import check_at_least, check_choice
from wordgraft.errors import FitError
from wordgraft.evaluation import Benchmark, load_benchmarks
from wordgraft.evaluation.benchmark import RatingSets
from wordgraft.evaluation.pairs import get_covered_mask
from wordgraft.evaluation.scores import MIN_PAIRS_FOR_INTERVAL, compute_spearman
from wordgraft.pipeline.tuning import search_grid
from wordgraft.recipes.published.both2017 import fit_regression
from wordgraft.recipes.published.fusion import FUSED_DIMENSION, Fusion, reduce_rows, shared_space
from wordgraft.vectors import Vectors
from wordgraft.vectors.lookup import VectorsLike, look_up_words

GRID_STEPS = 20
# Each source is cut to this multiple of `dim` axes. The rest barely affect the fused space.
AXES_PER_DIMENSION = 3


class TunedWeights(NamedTuple):
    """The result of `search_weights`.

    Args:
        weights: One for each source, in their order. They sum to one.
        spearman: The mean over `tuned_on`, which overestimates the score on other ratings.
        tuned_on: The rating sets that had enough pairs.
    """

    weights: tuple[float, ...]
    spearman: float
    tuned_on: tuple[str, ...]


def search_weights(
    sources: Sequence[VectorsLike],
    on: RatingSets,
    method: Fusion = "pca",
    dim: int = FUSED_DIMENSION,
    *,
    rebuild_from: VectorsLike | None = None,
    language: str = "en",
) -> TunedWeights:
    """Find the weights for `fuse`, in steps of 0.05, that score best on the shared rated pairs.

    Args:
        sources: Vectors, or their files.
        on: Rating sets, as for `evaluate`.
        method: "concat", "svd" or "pca".
        dim: The dimension after "svd" or "pca".
        rebuild_from: Word vectors to score in place of the fused space, after `Rebuild()` with
            the fused space as its target.
        language: The code of the words' language, which is used only to align synset ids.

    Returns:
        The weights and their score. They are tuned on `on`, so evaluate them on other ratings.

    Raises:
        InputError: A source, a rating set, `method` or `dim` is invalid.
        FitError: No rating set has enough pairs among the shared words.
    """
    check_choice("fusion method", method, get_args(Fusion))
    check_at_least(1, dim=dim, sources=len(sources))
    inputs = sources if rebuild_from is None else [rebuild_from, *sources]
    shared = shared_space(inputs, language=language)
    rated_indices, rated_pairs = _index_rated_pairs(shared[0], load_benchmarks(on))
    parts = [
        reduce_rows(normalize_features(part.matrix), method, AXES_PER_DIMENSION * dim)
        for part in shared[-len(sources) :]
    ]
    all_rows = np.hstack(parts)
    moments = all_rows.T @ all_rows  # Weights only rescale this matrix.
    rated_rows = all_rows[rated_indices]
    if rebuild_from is not None:
        # A regression is linear in its target, so one fit serves all weights.
        text = normalize_rows(shared[0].matrix)
        rated_text = text[rated_indices]
        rated_rows = fit_regression(text, all_rows)(rated_text)

    def score_weights(weights: Sequence[float]) -> float:
        scales = np.repeat(np.array(weights, np.float32), [part.shape[1] for part in parts])
        rows = rated_rows * scales
        if method != "concat":
            largest = max(len(scales) - dim, 0), len(scales) - 1
            _, axes = eigh(moments * np.outer(scales, scales), subset_by_index=largest)
            rows = np.asarray(rows @ axes, np.float32)
        if rebuild_from is not None:
            rows = np.hstack([rated_text, normalize_features(rows)])
        rows = normalize_rows(rows)
        correlations = [
            compute_spearman(benchmark.ratings, compute_paired_dots(rows, first, rows, second)) or 0
            for benchmark, (first, second) in rated_pairs.items()
        ]
        return float(np.mean(correlations))

    grid = list(_generate_grid(len(parts)))
    weights, score = next(
        iter(search_grid(f"Searching {method} weights", grid, score_weights).items())
    )
    return TunedWeights(weights, score, tuple(benchmark.name for benchmark in rated_pairs))


def _generate_grid(count: int) -> Iterator[tuple[float, ...]]:
    """Yield every tuple of `count` multiples of 1 / `GRID_STEPS` that sums to one."""
    for cuts in combinations_with_replacement(range(GRID_STEPS + 1), count - 1):
        yield tuple((end - start) / GRID_STEPS for start, end in pairwise([0, *cuts, GRID_STEPS]))


def _index_rated_pairs(
    shared: Vectors, benchmarks: list[Benchmark]
) -> tuple[list[int], dict[Benchmark, Indices]]:
    """Return the rated words' rows, and each set's covered pairs as (2, pair_count) positions."""
    lookup = look_up_words(shared, {word for benchmark in benchmarks for word in benchmark.words})
    positions = {word: index for index, word in enumerate(sorted(lookup.keys))}
    subsets = [benchmark.subset(get_covered_mask(benchmark, [lookup])) for benchmark in benchmarks]
    pairs = {
        subset: np.array(
            [(positions[first], positions[second]) for first, second in subset.pairs]
        ).T
        for subset in subsets
        if len(subset) >= MIN_PAIRS_FOR_INTERVAL
    }
    if not pairs:
        raise FitError(
            f"No rating set has {MIN_PAIRS_FOR_INTERVAL} pairs among the {len(shared):,} words "
            "that all sources share. Use sources with more words, or other ratings."
        )
    return [shared.index[lookup.keys[word]] for word in positions], pairs
