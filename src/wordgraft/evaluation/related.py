"""Score vectors by recall: how often a pair's target is among its query's nearest keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Float64Array, Indices, find_nonzero_rows
from wordgraft._runtime.progress import track_progress
from wordgraft._tables import Columns, ColumnSpec
from wordgraft._tables.reader import stream_table
from wordgraft.errors import InputError, format_count, warn
from wordgraft.evaluation.pairs import TaughtWords, find_covered_pairs, split_by_taught
from wordgraft.evaluation.scores import Score, compute_word_margin
from wordgraft.formats.blocks import PackedBlock
from wordgraft.vectors import VectorSource
from wordgraft.vectors.lookup import Lookup, look_up_words
from wordgraft.vectors.neighbors import find_neighbors

DEPTH = 20
SPECS = [
    ColumnSpec("query", ("query id", "source", "anchor", "cue", "item1", "key1", "word1")),
    ColumnSpec(
        "target", ("target id", "related", "positive", "response", "item2", "key2", "word2")
    ),
]

# Each pass over the vectors keeps this many neighbor lists in memory.
_QUERIES_PER_PASS = 1 << 15


@dataclass(frozen=True, eq=False)
class RelatedPairs:
    """Distinct `keys`, and `pairs`, (pair_count, 2), of the indices of a query and its target."""

    name: str
    keys: list[str]
    pairs: Indices

    def __len__(self) -> int:
        return len(self.pairs)


def read_related(path: AnyPath, columns: Columns = None, option: str = "related") -> RelatedPairs:
    """Read a table of any size with a query and a target in each row. Duplicate rows all count."""
    tables = stream_table(path, SPECS, columns, option)
    first = next(tables)
    indices = first.resolve(SPECS)
    frame = pl.concat(table.parse(SPECS, indices) for table in chain([first], tables))
    is_self_pair = frame["query"] == frame["target"]
    if is_self_pair.all():
        raise InputError(f"{path}: every target is its own query. Pair two different keys.")
    if is_self_pair.any():
        count = format_count(int(is_self_pair.sum()), "pair")
        warn(f"{path}: skipped {count} whose target is the query itself.")
        frame = frame.filter(~is_self_pair)
    cells = pl.concat([frame["query"], frame["target"]])
    keys = cells.unique().sort()
    codes = cells.cast(pl.Enum(keys)).to_physical().to_numpy()
    return RelatedPairs(Path(path).name, keys.to_list(), codes.reshape(2, -1).T.astype(np.intp))


class RelatedHits(NamedTuple):
    """For each pair of a task that all sources cover, whether each source retrieves its target."""

    lookups: dict[str, Lookup]
    covered_mask: NDArray[np.bool]
    pairs: Indices
    """The covered pairs, (covered_count, 2), as indices of `keys`."""
    keys: list[str]
    by_source: dict[str, NDArray[np.bool]]


def find_related_hits(
    task: RelatedPairs, sources: Mapping[str, VectorSource], language: str | None
) -> RelatedHits:
    """Search each of `sources` for the pairs of `task` whose keys are in all of them."""
    lookups = {name: look_up_words(source, task.keys, language) for name, source in sources.items()}
    known_mask, covered_mask, pairs = find_covered_pairs(task.name, task.keys, task.pairs, lookups)
    keys = list(compress(task.keys, known_mask))
    hits = {name: _find_hits(sources[name], lookups[name], keys, pairs) for name in sources}
    return RelatedHits(lookups, covered_mask, pairs, keys, hits)


def score_related(
    task: RelatedPairs, hits: RelatedHits, taught: TaughtWords | None, seed: int
) -> list[Score]:
    """Return each source's recall on each split of `task`."""
    lookups, covered_mask, pairs, _, by_source = hits
    scores: list[Score] = []
    for split, split_mask in split_by_taught(task.keys, task.pairs, lookups.values(), taught):
        mask = split_mask[covered_mask]
        counts = int(split_mask.sum()), int(mask.sum())
        template = Score("", task.name, split, f"recall@{DEPTH}", *counts, None)
        split_hits = {name: values[mask].astype(np.float64) for name, values in by_source.items()}
        scores += _compare_hits(template, split_hits, pairs[mask], seed)
    return scores


def _find_hits(
    source: VectorSource, lookup: Lookup, keys: Sequence[str], pairs: Indices
) -> NDArray[np.bool]:
    """Return for each of `pairs`, which index `keys`, whether its target is retrieved."""
    matches = lookup.vectors
    # Two spellings may match one row, so pairs are compared as rows of `matches`.
    rows = np.array([matches.index[lookup.keys[key]] for key in keys], np.intp)[pairs]
    is_query = np.bincount(rows[:, 0], minlength=len(matches)) > 0
    query_rows = np.flatnonzero(is_query & find_nonzero_rows(matches.matrix))
    starts = range(0, len(query_rows), _QUERIES_PER_PASS)
    retrieved = [np.empty(0, np.intp)]  # Each pair is encoded as query * len(matches) + target.
    total = source.count and source.count * len(starts)
    with track_progress(f"Searching {source.name}", total) as advance:

        def iter_blocks() -> Iterator[PackedBlock]:
            for block in source.iter_packed_blocks():
                yield block
                advance(len(block[0]))

        for start in starts:
            batch = query_rows[start : start + _QUERIES_PER_PASS]
            queries = matches.select_rows(batch)
            neighbors = find_neighbors(queries.matrix, iter_blocks(), DEPTH, skip=queries.keys)
            targets = np.array(
                [[matches.index.get(key, -1) for key, _ in top] for top in neighbors]
            )
            retrieved.append((batch[:, None] * len(matches) + targets)[targets >= 0])
    return np.isin(rows[:, 0] * len(matches) + rows[:, 1], np.concatenate(retrieved))


def _compare_hits(
    template: Score, hits: Mapping[str, Float64Array], pairs: Indices, seed: int
) -> Iterator[Score]:
    """Yield the recall of each array of `hits` with its interval, and its change from the first."""

    def compute_margin(values: Float64Array) -> float | None:
        return compute_word_margin((values - values.mean()) / len(values), pairs, seed)

    baseline = next(iter(hits.values()))
    for name, values in hits.items():
        row = replace(template, vectors=name)
        if len(values):
            recall = float(values.mean())
            row = replace(row, score=recall)
            if (margin := compute_margin(values)) is not None:
                low, high = max(recall - margin, 0.0), min(recall + margin, 1.0)
                row = replace(row, score_low=low, score_high=high)
            if values is not baseline:
                changes = values - baseline
                row = row.add_change(float(changes.mean()), compute_margin(changes))
        yield row
