"""The report's headline, which states every clear loss."""

from collections import Counter
from collections.abc import Collection, Sequence

from wordgraft.errors import format_count
from wordgraft.report.scores import ScoreRow, ScoreTable


def build_headline(
    table: ScoreTable, supplementary: Collection[str], dropped_count: int, key_noun: str
) -> str:
    """Return the headline, with one clause for each group of tasks and for each other loss.

    Args:
        table: The scores.
        supplementary: The public rating sets that were added to the user's tasks. They have their
            own clause, so that they do not outnumber those tasks.
        dropped_count: The number of keys that lost their vector.
        key_noun: "word" or "key".
    """
    worse_tasks = {row.after.benchmark for row in table.counted if row.outcome == "worse"}
    groups = [
        ("", [row for row in table.counted if row.after.benchmark not in supplementary]),
        ("public ", [row for row in table.counted if row.after.benchmark in supplementary]),
    ]
    # A group with a loss comes first.
    groups.sort(key=lambda group: all(row.outcome != "worse" for row in group[1]))
    clauses = [_describe_outcomes(rows, adjective) for adjective, rows in groups if rows]
    clauses = clauses or ["what changed, without scores"]
    if names := {row.after.benchmark for row in table.rows if row.outcome == "worse"} - worse_tasks:
        clauses.append(f"worse on a subset of {format_count(len(names), 'task')}")
    if dropped_count:
        clauses.append(f"{format_count(dropped_count, key_noun)} dropped")
    return "; ".join(clauses).capitalize()


def _describe_outcomes(rows: Sequence[ScoreRow], adjective: str) -> str:
    noun = "rating set" if all(row.after.measure == "spearman" for row in rows) else "task"
    total = format_count(len(rows), adjective + noun)
    counts = Counter(row.outcome for row in rows)
    parts = [f"{name} on {counts[name]}" for name in ("better", "worse") if counts[name]]
    return f"{' and '.join(parts)} of {total}" if parts else f"no clear change on {total}"
