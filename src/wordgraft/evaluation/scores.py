"""Scores, their 95% intervals, and their output as text, Markdown, JSON or HTML.

An interval is a studentized bootstrap of influences: how much each word, text or query adds to a
change in score. Resampling these is far faster than scoring every resample again.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby

import numpy as np

from wordgraft._io.display import format_html_table, format_markdown_table, format_text_table
from wordgraft._math.linalg import Float64Array, Indices, invert_nonzero
from wordgraft.errors import InputError
from wordgraft.vectors.provenance import shorten_names

RESAMPLE_COUNT = 1000
# With fewer items or words, the variance cannot be estimated.
MIN_PAIRS_FOR_INTERVAL = 10
MIN_WORDS_FOR_INTERVAL = 8

_DRAWS_PER_BATCH = 1 << 21
# With more items, the normal quantile is closer to the true one than the resamples' estimate is.
_MAX_RESAMPLED_ITEMS = 20_000
_NORMAL_QUANTILE = 1.96


@dataclass(frozen=True)
class Score:
    """One set of vectors on one split of one task. What is undefined is None.

    Attributes:
        vectors: The name of the vectors.
        benchmark: The name of the task.
        split: "all", or a subset by taught words such as "in" or "out".
        measure: "spearman", "accuracy", "ndcg@10" or "recall@20".
        items: The number of pairs, test texts or queries.
        covered: The number of items for which all compared vectors have rows.
        score: The value of `measure`.
        change: The difference from the baseline's score.
        low: The lower end of the 95% interval of `change`.
        high: Its upper end.
        score_low: For recall, the lower end of the 95% interval of `score`.
        score_high: Its upper end.
        pairs: For rated pairs, `items` again.
        spearman: For rated pairs, `score` again.
    """

    vectors: str
    benchmark: str
    split: str
    measure: str
    items: int
    covered: int
    score: float | None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    score_low: float | None = None
    score_high: float | None = None
    pairs: int | None = field(init=False, default=None)
    spearman: float | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.measure == "spearman":
            object.__setattr__(self, "pairs", self.items)
            object.__setattr__(self, "spearman", self.score)

    def add_change(self, change: float, margin: float | None) -> "Score":
        """Return this score with a `change` from the baseline, plus or minus `margin`."""
        if margin is None:
            return replace(self, change=change)
        return replace(self, change=change, low=change - margin, high=change + margin)


@dataclass(frozen=True, repr=False)
class Scores:
    """Rows by task, then split, then vectors with the baseline first."""

    rows: Sequence[Score]

    def __iter__(self) -> Iterator[Score]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> Score:
        return self.rows[row]

    def __repr__(self) -> str:
        return format_text_table(*self._build_table())

    def _repr_html_(self) -> str:
        return format_html_table(*self._build_table())

    def get(self, benchmark: str, vectors: str | None = None, split: str = "all") -> Score:
        """Find one row.

        Args:
            benchmark: The task's name.
            vectors: The name of the vectors. By default, the last ones.
            split: "all", or a split by taught words such as "in" or "out".

        Returns:
            The matching row.

        Raises:
            InputError: If no row matches.
        """
        for row in reversed(self.rows):
            if (row.benchmark, row.split) == (benchmark, split) and vectors in (None, row.vectors):
                return row
        raise InputError(f"No score has benchmark={benchmark!r}, {vectors=} and {split=}.")

    def to_markdown(self) -> str:
        """Return the rows as a Markdown table."""
        return format_markdown_table(*self._build_table())

    def to_json(self) -> str:
        """Return the rows as a JSON list of objects."""
        return json.dumps([asdict(row) for row in self.rows], indent=2, allow_nan=False)

    def _build_table(self) -> tuple[list[str], list[list[str]]]:
        baseline, *others = shorten_names(
            dict.fromkeys(row.vectors for row in self.rows), keep_paths=True
        )
        only_pairs = all(row.measure == "spearman" for row in self.rows)
        header = ["benchmark", "split", "measure", "pairs" if only_pairs else "items", "covered"]
        header += [
            baseline,
            "95% interval",
            *(cell for name in others for cell in (name, "change", "95% interval")),
        ]
        groups = groupby(self.rows, lambda row: (row.benchmark, row.split))
        lines = [_format_row(*group) for _, group in groups]
        has_one_split = all(row.split == "all" for row in self.rows)
        has_score_intervals = any(row.score_low is not None for row in self.rows)
        for line in (header, *lines):
            if not has_score_intervals:
                del line[6]
            if only_pairs:
                del line[2]
            if has_one_split:
                del line[1]
        return header, lines


def format_score(value: float | None, sign: str = "") -> str:
    """Return `value` with three decimals, or "-" for None."""
    return "-" if value is None else f"{value:{sign}z.3f}"


def format_interval(row: Score) -> str:
    """Return the interval of `row`, or "-" if it has none."""
    return "-" if row.low is None else f"{row.low:+z.3f} to {row.high:+z.3f}"


def _format_row(baseline: Score, *others: Score) -> list[str]:
    cells = [baseline.benchmark, baseline.split, baseline.measure]
    cells += [f"{baseline.items:,}", f"{baseline.covered:,}", format_score(baseline.score)]
    low, high = baseline.score_low, baseline.score_high
    cells.append("-" if low is None else f"{format_score(low)} to {format_score(high)}")
    for row in others:
        cells += [format_score(row.score), format_score(row.change, "+"), format_interval(row)]
    return cells


def compute_mean_scores(
    benchmark: str, measure: str, covered: int, results: Mapping[str, Float64Array], seed: int
) -> list[Score]:
    """Return the mean of each source's per-item `results`, with its change from the first."""
    baseline = next(iter(results.values()))
    rows: list[Score] = []
    for name, values in results.items():
        row = Score(name, benchmark, "all", measure, len(values), covered, float(values.mean()))
        if rows:
            differences = values - baseline
            row = row.add_change(float(differences.mean()), compute_mean_margin(differences, seed))
        rows.append(row)
    return rows


def compute_ranks(values: Float64Array) -> Float64Array:
    """Return ranks from 1 for the smallest value. Ties share their mean rank."""
    return _rank_with_groups(values)[0]


def _rank_with_groups(values: Float64Array) -> tuple[Float64Array, Indices]:
    """Return each value's rank, and the index of its group of tied values."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[groups], groups


def compute_spearman(first: Float64Array, second: Float64Array) -> float | None:
    """Return Spearman's correlation, or None for fewer than two values or a constant side."""
    if len(first) < 2 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(np.corrcoef(compute_ranks(first), compute_ranks(second))[0, 1])


def compute_influences(first: Float64Array, second: Float64Array) -> Float64Array:
    """Return how far Spearman's correlation would fall without each pair, to first order."""
    rankings = [_rank_with_groups(first), _rank_with_groups(second)]
    x, y = ((values - values.mean()) / values.std() for values, _ in rankings)
    correlation = np.mean(x * y)
    effects = x * y - correlation * (x**2 + y**2) / 2
    # A pair also raises the ranks of all pairs above it, and of tied pairs by a half.
    slopes = [y - correlation * x, x - correlation * y]
    for (values, groups), slope in zip(rankings, slopes, strict=True):
        totals = np.bincount(groups, slope)
        effects += (totals.sum() - np.cumsum(totals) + totals / 2)[groups] / values.std()
    return np.asarray((effects - effects.mean()) / len(effects))


def compute_mean_margin(differences: Float64Array, seed: int) -> float | None:
    """Return the interval's half-width for the mean of independent `differences`."""
    if len(differences) < MIN_PAIRS_FOR_INTERVAL:
        return None
    effects = (differences - differences.mean()) / len(differences)
    return _compute_critical_value(effects, seed) * float(np.linalg.norm(effects))


def compute_word_margin(effects: Float64Array, pairs: Indices, seed: int) -> float | None:
    """Return the interval's half-width from the dyadic cluster-robust variance.

    `effects`, (pair_count,), are the pairs' influences, and `pairs`, (pair_count, 2), their word
    indices. The errors of pairs that share a word may be correlated.
    """
    is_used = np.bincount(pairs.ravel()) > 0
    word_count = int(is_used.sum())
    if len(pairs) < MIN_PAIRS_FOR_INTERVAL or word_count < MIN_WORDS_FOR_INTERVAL:
        return None
    left, right = (np.cumsum(is_used) - 1)[pairs.T]
    first, second = np.minimum(left, right), np.maximum(left, right)
    is_distinct = first != second
    members = np.concatenate([first, second[is_distinct]])
    sums = np.bincount(members, np.concatenate([effects, effects[is_distinct]]))
    # As in a jackknife: without a word, the remaining pairs weigh more.
    word_effects = sums * invert_nonzero(1 - np.bincount(members) / len(pairs))
    _, pair_ids = np.unique(first * word_count + second, return_inverse=True)
    pair_effects = np.bincount(pair_ids, effects)
    # Summing over words counts each pair's own variance twice, which would make the interval
    # 1.4 times too wide where no word is shared.
    pair_variance = pair_effects @ pair_effects
    variance = max(word_effects @ word_effects - pair_variance, pair_variance)
    return _compute_critical_value(word_effects, seed) * float(np.sqrt(variance))


def _compute_critical_value(effects: Float64Array, seed: int) -> float:
    """Return the 95th percentile of the resamples' |t|: about 2, or more for few items."""
    count = len(effects)
    if count > _MAX_RESAMPLED_ITEMS:
        return _NORMAL_QUANTILE
    centered = effects - effects.mean()
    random = np.random.default_rng(seed)
    statistics = []
    batch_count = 1 + RESAMPLE_COUNT * count // _DRAWS_PER_BATCH
    for batch in np.array_split(np.arange(RESAMPLE_COUNT), batch_count):
        resamples = centered[random.integers(count, size=(len(batch), count))]
        sums = resamples.sum(axis=1)
        squares = np.vecdot(resamples, resamples) - sums**2 / count
        # A resample of equal values has no standard error, so it uses the sample's.
        squares[squares < 1e-9 * (centered @ centered)] = centered @ centered
        statistics.append(np.abs(sums) * invert_nonzero(np.sqrt(squares)))
    return float(np.quantile(np.concatenate(statistics), 0.95))
