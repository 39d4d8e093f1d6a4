"""Open, split and score tasks of any kind: rated pairs, labeled texts, search or related keys."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wordgraft._io.inputs import AnyPath, split_archive_path
from wordgraft._tables import Columns, ColumnSpec, get_selection, parse_columns
from wordgraft._tables.reader import stream_table
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_option
from wordgraft.evaluation import benchmark, classes, related
from wordgraft.evaluation.benchmark import (
    Benchmark,
    RatingSets,
    deduplicate_names,
    list_rating_sets,
    read_benchmark,
)
from wordgraft.evaluation.classes import LabeledTexts, read_classes, score_classes
from wordgraft.evaluation.pairs import TaughtWords, build_pair_lookups, score_lookups
from wordgraft.evaluation.related import (
    RelatedPairs,
    find_related_hits,
    read_related,
    score_related,
)
from wordgraft.evaluation.scores import MIN_PAIRS_FOR_INTERVAL, Score, Scores
from wordgraft.evaluation.search import SearchCollection, read_collection, score_search
from wordgraft.vectors import VectorSource

Task = Benchmark | LabeledTexts | SearchCollection | RelatedPairs
Paths = AnyPath | Iterable[AnyPath] | None

_SPECS_BY_KIND = {"on": benchmark.SPECS, "classes": classes.SPECS, "related": related.SPECS}
# From this many training texts, one validation fold is precise enough, and five times as fast.
_MIN_TEXTS_FOR_ONE_FOLD = 10_000


def read_tasks(
    on: RatingSets = None,
    classes: Paths = None,
    search: Paths = None,
    related: Paths = None,
    columns: Columns = None,
    ratings_are: str | None = None,
) -> list[Task]:
    """Read the arguments of `evaluate` of the same names. The default is the public rating sets."""
    classes, search, related = map(_list_paths, (classes, search, related))
    on = list_rating_sets(on) if on or not (classes or search or related) else []
    tables = {"on": on, "classes": classes, "search": search, "related": related}
    columns = parse_columns(columns, tables, "on")
    # The user's own files come first, so that an error in one does not wait for a download.
    tasks: list[Task] = [read_classes(path, columns) for path in classes]
    tasks += [read_collection(path, columns) for path in search]
    tasks += [read_related(path, columns) for path in related]
    return [*(read_benchmark(source, columns, ratings_are) for source in on), *tasks]


def open_task(
    source: Task | AnyPath,
    columns: Columns = None,
    ratings_are: str | None = None,
    option: str = "tune_on",
) -> Task:
    """Read a task whose kind is not given.

    Args:
        source: The name of a public rating set, a directory in BEIR's layout, or a table. A
            table's kind is inferred from the roles in `columns`, or else from its own columns.
        columns: The table's columns. See `parse_columns`.
        ratings_are: Whether ratings are "similarities" or "distances".
        option: The keyword under which the user gave `source`.

    Raises:
        InputError: If `source` is malformed, or could be more than one kind of task.
    """
    if isinstance(source, Task):
        return source
    file = split_archive_path(source)[0]
    if file.is_dir():
        return read_collection(source, columns, option)
    kind = _infer_kind(source, columns, option) if file.exists() else "on"
    if kind == "on":
        return read_benchmark(source, columns, ratings_are, option)
    return (read_classes if kind == "classes" else read_related)(source, columns, option)


def split_task(task: Task, seed: int) -> tuple[Task, Task]:
    """Split `task` at random into a part to tune on and a held-out part.

    No held-out item is in the tuning part: neither a pair in either order, nor a query, nor a text.

    Raises:
        InputError: If either part would have too few items for an interval.
    """
    parts: tuple[Task, Task]
    if isinstance(task, Benchmark):
        mask = _sample_half((frozenset(map(str.casefold, pair)) for pair in task.pairs), seed)
        parts = replace(task.subset(mask), sign_inferred=task.sign_inferred), task.subset(~mask)
    elif isinstance(task, SearchCollection):
        mask = _sample_half(task.queries.values(), seed)
        first, second = (dict(compress(task.queries.items(), part)) for part in (mask, ~mask))
        parts = replace(task, queries=first), replace(task, queries=second)
    elif isinstance(task, RelatedPairs):
        parts = _split_related(task, seed)
    else:
        parts = _split_classes(task, seed)
    if min(map(len, parts)) < MIN_PAIRS_FOR_INTERVAL:
        raise InputError(
            f"{task.name} is too small to split: it gives {len(parts[0]):,} items to tune on and "
            f"{len(parts[1]):,} to hold out, and each part needs {MIN_PAIRS_FOR_INTERVAL}. "
            "Give a larger task."
        )
    return parts


def score_task(
    task: Task, vectors: VectorSource, language: str | None = None, seed: int = 0
) -> Score:
    """Return the score of `vectors` on all of `task`. Higher is better for every measure."""
    return score_tasks([task], {vectors.name: vectors}, None, language, seed)[0]


def score_tasks(
    tasks: Sequence[Task],
    sources: Mapping[str, VectorSource],
    taught: TaughtWords | None = None,
    language: str | None = None,
    seed: int = 0,
) -> Scores:
    """Return a row for each task, split and source, with its change from the first source."""
    benchmarks = [task for task in tasks if isinstance(task, Benchmark)]
    lookups = dict(zip(benchmarks, build_pair_lookups(benchmarks, sources, language), strict=True))
    rows: list[Score] = []
    for task, name in zip(tasks, deduplicate_names([task.name for task in tasks]), strict=True):
        if isinstance(task, Benchmark):
            scores = score_lookups(task, lookups[task], taught, seed)
        elif isinstance(task, RelatedPairs):
            scores = score_related(task, find_related_hits(task, sources, language), taught, seed)
        elif isinstance(task, LabeledTexts):
            scores = score_classes(task, sources, language, seed)
        else:
            scores = score_search(task, sources, language, seed)
        rows += [replace(row, benchmark=name) for row in scores]
    return Scores(rows)


def _list_paths(paths: Paths) -> list[AnyPath]:
    if paths is None:
        return []
    items = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise InputError(
                f"classes, search and related take paths, but got a {type(item).__name__}. "
                "Save the task as a file."
            )
    return list(dict.fromkeys(items))


def _infer_kind(path: AnyPath, columns: Columns, option: str) -> str:
    """Return the key of `_SPECS_BY_KIND` that the table at `path` belongs to."""
    selection = get_selection(columns, option, path)
    roles = {item.partition("=")[0] for item in selection if "=" in item}
    for name, specs in _SPECS_BY_KIND.items():
        if roles.intersection(spec.name for spec in specs):
            return name
    if Path(path).is_fifo() or Path(path).is_char_device():
        raise InputError(f"{path} is a pipe, which cannot be read twice. Save it as a file.")
    all_specs = [spec for specs in _SPECS_BY_KIND.values() for spec in specs]
    table = next(stream_table(path, all_specs, columns, option, prose=True, min_width=2))
    if kind := _match_kind(table):
        return kind
    example = format_option("columns", f"{option.replace('_', '-')}:query=1,target=2")
    raise InputError(
        f"{path}: cannot tell which kind of task this is. Give it a header with only query and "
        "target, with text and label, or with word1, word2 and rating. Or assign those roles, as "
        f"in {example}."
    )


def _match_kind(table: Table) -> str | None:
    """Return the kind of task that the header or the cells show, or None if it is ambiguous."""

    def has_columns(*specs: ColumnSpec) -> bool:
        return all(table.find_columns(spec) for spec in specs if spec.required)

    has_split = classes.find_split_column(table) is not None
    if has_columns(ColumnSpec("query"), ColumnSpec("target")):
        # Labeled texts and rated pairs may use these two names as well.
        return None if has_split or has_columns(benchmark.RATING) else "related"
    for kind in ("on", "classes"):
        if has_columns(*_SPECS_BY_KIND[kind]):
            return kind
    if has_split:
        return "classes" if table.width == 3 else None
    if table.width > 2 and table.find_numeric_columns():
        return "on"
    return "related" if has_columns(*related.SPECS) else None


def _sample_half(groups: Iterable[Hashable], seed: int) -> NDArray[np.bool]:
    """Return a mask of the items whose entry of `groups` is in a random half of the groups."""
    group_indices: dict[Hashable, int] = {}
    indices = [group_indices.setdefault(group, len(group_indices)) for group in groups]
    order = np.random.default_rng(seed).permutation(len(group_indices))
    return np.asarray(order[indices] % 2 == 0)


def _split_related(task: RelatedPairs, seed: int) -> tuple[RelatedPairs, RelatedPairs]:
    """Split by query, and drop the held-out pairs whose reverse is in the tuning part."""
    queries, targets = task.pairs.T
    mask = _sample_half(queries.tolist(), seed)
    key_count = len(task.keys)
    is_mirrored = np.isin(targets * key_count + queries, (queries * key_count + targets)[mask])
    return replace(task, pairs=task.pairs[mask]), replace(
        task, pairs=task.pairs[~mask & ~is_mirrored]
    )


def _split_classes(task: LabeledTexts, seed: int) -> tuple[LabeledTexts, LabeledTexts]:
    """Hold out the test texts, or half of all texts. The tuning part is the training texts."""
    test_mask = task.assign_folds(seed, 2) == 0
    mask = ~task.texts.is_in(task.texts.filter(test_mask).implode()).to_numpy()
    tuning = LabeledTexts(task.name, task.texts.filter(mask), task.labels[mask], None)
    if len(tuning) >= _MIN_TEXTS_FOR_ONE_FOLD:
        tuning = replace(tuning, test_mask=tuning.assign_folds(seed) == 0)
    return tuning, replace(task, test_mask=test_mask)
