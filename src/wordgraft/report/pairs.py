"""The report's sections on the rated pairs and the queries that changed, and on abstractness."""

from collections.abc import Mapping
from itertools import pairwise

import polars as pl

from wordgraft.analysis import comparison, gain_by_abstractness
from wordgraft.evaluation import Benchmark
from wordgraft.evaluation.related import RelatedHits
from wordgraft.lexicon import Lexicon
from wordgraft.report.axis import Axis
from wordgraft.report.scores import ScoreTable
from wordgraft.vectors.lookup import Lookup

# This limit on each list bounds the size of the page: a matrix can rate millions of pairs.
MAX_LISTED_ROWS = 10_000
LARGE_LOSS = 10  # In percentiles.
MIN_BAND_PAIRS = 10
# The mean of a duplicate pair's gains may differ from zero by a rounding error.
ROUNDED_GAIN = pl.col("gain").round(9)
OUTCOMES = {"better": ROUNDED_GAIN > 0, "worse": ROUNDED_GAIN < 0}
OUTCOME_COUNTS = {outcome: mask.sum() for outcome, mask in OUTCOMES.items()}


def build_pair_sections(
    lookups: Mapping[Benchmark, Mapping[str, Lookup]],
    scores: ScoreTable,
    lexicon: Lexicon | None,
    seed: int,
) -> dict[str, object]:
    """Return the template variables for the rating sets that the headline of `scores` counts."""
    counted = {row.after.benchmark for row in scores.counted}
    gains = {
        benchmark.name: comparison.compute_gains(benchmark, list(by_source.values()), lexicon)
        for benchmark, by_source in lookups.items()
        if benchmark.name in counted
    }
    scaled = {name: comparison.convert_to_percentiles(frame) for name, frame in gains.items()}
    rated = [name for name in gains if gains[name]["abstractness"].count()]
    bands: dict[str | None, pl.DataFrame] = {}  # The key None is for all sets pooled.
    if len(rated) > 1:
        bands[None] = gain_by_abstractness([gains[name] for name in rated], seed)
    bands |= {name: gain_by_abstractness(scaled[name], seed) for name in rated}
    distinct = {name: comparison.deduplicate_pairs(frame) for name, frame in scaled.items()}
    return {
        "pair_sets": {
            name: _list_changes(frame, _count_changes(frame)) for name, frame in distinct.items()
        },
        # A pair counts once per rating set, because it may gain in one and lose in another.
        "pair_counts": _count_changes(pl.concat(distinct.values())) if distinct else None,
        "band_charts": {name: chart for name in bands if (chart := _build_chart(bands[name]))},
        "large_loss": LARGE_LOSS,
        "min_band_pairs": MIN_BAND_PAIRS,
    }


def summarize_queries(hits: RelatedHits) -> dict[str, object]:
    """Return the queries that retrieve fewer or more of their targets than before."""
    before, after = hits.by_source.values()
    queries = (
        pl.DataFrame({"index": hits.pairs[:, 0], "before": before, "after": after})
        .group_by("index", maintain_order=True)
        .agg(pl.col("before", "after").sum().cast(pl.Int64), targets=pl.len())
        .with_columns(gain=pl.col("after") - pl.col("before"))
    )
    queries = queries.with_columns(query=pl.Series(hits.keys, dtype=pl.String)[queries["index"]])
    counts = queries.select(queries=pl.len(), **OUTCOME_COUNTS).row(0, named=True)
    return _list_changes(queries, counts)


def _count_changes(pairs: pl.DataFrame) -> dict[str, int]:
    counts = pairs.select(
        pairs=pl.len(),
        ratings=pl.col("rating_count").sum(),
        much_worse=(ROUNDED_GAIN < -LARGE_LOSS).sum(),
        **OUTCOME_COUNTS,
    )
    return counts.row(0, named=True)


def _list_changes(gains: pl.DataFrame, counts: dict[str, int]) -> dict[str, object]:
    """Return the argument of `render_gain_tables` in macros.html."""
    gains = gains.sort(pl.col("gain").abs(), descending=True, maintain_order=True)
    rows = {
        outcome: gains.filter(mask).head(MAX_LISTED_ROWS).to_dicts()
        for outcome, mask in OUTCOMES.items()
    }
    return {"counts": counts, **rows}


def _build_chart(bands: pl.DataFrame) -> dict[str, object] | None:
    bands = bands.filter(pl.col("pairs") >= MIN_BAND_PAIRS)
    ends = dict(pairwise(comparison.BAND_STARTS))
    rows = [row | {"end": ends.get(row["start"])} for row in bands.to_dicts()]
    axis = Axis.from_values([*bands["low"], *bands["gain"], *bands["high"]])
    return {"rows": rows, "axis": axis} if rows else None
