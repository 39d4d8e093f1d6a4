"""The report's table of scores, and which of its rows count as a gain or a loss."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from wordgraft.evaluation import Benchmark, Score
from wordgraft.evaluation.pairs import SPLITS, filter_taught_words
from wordgraft.evaluation.registry import list_published_sets
from wordgraft.evaluation.related import RelatedPairs
from wordgraft.lexicon import Lexicon
from wordgraft.report.axis import Axis
from wordgraft.vectors.lookup import Lookup

# The headline weights all tasks equally, so it skips tiny ones. The smallest public set has 30.
MIN_ITEMS = 20
# Many pairs that all contain the same few untaught words are evidence about those words only.
MIN_UNTAUGHT_WORDS = 30
MIN_UNTAUGHT_PAIRS = 30

UntaughtKeys = dict[tuple[str, str], set[str]]
"""The untaught keys in the scored pairs, by the names of the task and of the split."""


class ScoreRow(NamedTuple):
    """One split of one task, before and after."""

    before: Score
    after: Score
    description: str
    """What a public rating set measures, such as "relatedness"."""
    untaught_keys: Collection[str]
    outcome: str
    """The result of `classify_change`, or "uncounted" if there are too few items."""


class ScoreTable(NamedTuple):
    """The rows to display, and the mean scores before and after for each measure."""

    rows: list[ScoreRow]
    means: dict[str, tuple[float, float]]
    axis: Axis
    min_items: int = MIN_ITEMS
    min_untaught_words: int = MIN_UNTAUGHT_WORDS

    @property
    def counted(self) -> list[ScoreRow]:
        """The rows of the whole tasks that the headline counts."""
        return [row for row in self.rows if row.after.split == "all" and row.outcome != "uncounted"]


def classify_change(low: float | None, high: float | None) -> str:
    """Return "better", "worse" or "unclear" for the confidence interval of a change."""
    if low is None or high is None or low <= 0 <= high:
        return "unclear"
    return "better" if low > 0 else "worse"


def find_untaught_keys(
    tasks: Iterable[Benchmark | RelatedPairs],
    lookups: Sequence[Lookup],
    taught: Collection[str],
    lexicon: Lexicon | None,
) -> UntaughtKeys:
    """Return the untaught keys in the "out" and "none" splits of each of `tasks`."""
    result = {}
    for task in tasks:
        if isinstance(task, RelatedPairs):
            words, pairs = task.keys, task.pairs
        else:
            distinct, indices = np.unique(np.array(task.pairs, object), return_inverse=True)
            words, pairs = distinct.tolist(), indices.reshape(-1, 2)
        taught_words = filter_taught_words(words, lookups, taught)
        is_known = np.array([all(word in lookup for lookup in lookups) for word in words], bool)
        is_taught = np.array([word in taught_words for word in words], bool)
        is_untaught = ~is_taught
        if lexicon is not None:
            # Function words are untaught by design, so they do not represent unknown words.
            is_untaught &= ~lexicon.normalize_words(words).is_in(lexicon.function_words).to_numpy()
        pairs = pairs[is_known[pairs].all(axis=1)]  # (covered_count, 2)
        for split in "out", "none":
            members = np.unique(pairs[np.isin(is_taught[pairs].sum(axis=1), SPLITS[split])])
            result[task.name, split] = {
                lookups[0].keys[words[index]] for index in members[is_untaught[members]]
            }
    return result


def build_score_table(scores: Sequence[Score], untaught_keys: UntaughtKeys) -> ScoreTable:
    """Build the table from `scores`, whose rows alternate between before and after."""
    descriptions = {item.name: item.measures for item in list_published_sets(language=None)}
    rows_by_split = {
        (after.benchmark, after.split): ScoreRow(
            before,
            after,
            descriptions.get(after.benchmark, ""),
            untaught_keys.get((after.benchmark, after.split), ()),
            _classify_scores(before, after),
        )
        for before, after in zip(scores[::2], scores[1::2], strict=True)
    }
    rows = [row for row in rows_by_split.values() if _is_displayed(row, rows_by_split)]
    reliable = [row.after for row in rows if row.outcome != "uncounted"]
    axis = Axis.from_values(end for score in reliable for end in (score.low, score.high))
    table = ScoreTable(rows, {}, axis)
    # The measures have different scales, so each has its own mean.
    for measure in dict.fromkeys(row.after.measure for row in table.counted):
        group = [row for row in table.counted if row.after.measure == measure]
        table.means[measure] = (
            fmean(row.before.score or 0 for row in group),
            fmean(row.after.score or 0 for row in group),
        )
    return table


def _classify_scores(before: Score, after: Score) -> str:
    """Return `ScoreRow.outcome`. A clear loss counts even on fewer than `MIN_ITEMS` items."""
    outcome = classify_change(after.low, after.high)
    # A correlation is undefined if all cosines are equal, which is the largest possible loss.
    if outcome == "worse" or (after.score is None and (before.score or 0) > 0):
        return "worse"
    return outcome if after.covered >= MIN_ITEMS and after.low is not None else "uncounted"


def _is_displayed(row: ScoreRow, rows_by_split: Mapping[tuple[str, str], ScoreRow]) -> bool:
    """Display whole tasks, clear losses, and the splits with enough untaught words."""
    if row.after.split == "all" or row.outcome == "worse":
        return True
    if row.outcome == "uncounted":
        return False
    if row.after.split == "in":  # It is informative only next to the "out" split.
        return _is_displayed(rows_by_split[row.after.benchmark, "out"], rows_by_split)
    return len(row.untaught_keys) >= MIN_UNTAUGHT_WORDS and row.after.covered >= MIN_UNTAUGHT_PAIRS
