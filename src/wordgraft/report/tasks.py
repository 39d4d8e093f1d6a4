"""Select and read the tasks that the report scores."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from wordgraft._tables import Columns
from wordgraft.errors import warn
from wordgraft.evaluation import load_benchmark
from wordgraft.evaluation.benchmark import BenchmarkLike, deduplicate_names
from wordgraft.evaluation.registry import DEFAULT_SETS, UnavailableError, list_published_sets
from wordgraft.evaluation.tasks import Paths, Task, read_tasks
from wordgraft.pipeline.provenance import list_records


class TaskSelection(NamedTuple):
    """The tasks of one report, each under a distinct name."""

    tasks: list[Task]
    supplementary: list[str]
    """The names of the public rating sets that were added to the user's tasks."""
    unavailable: list[str]
    """The names of the public rating sets that could not be loaded."""
    replaces_defaults: bool
    """Whether `on` replaced any public rating set of the language."""


def select_tasks(
    on: Sequence[BenchmarkLike],
    task_paths: Mapping[str, Paths],
    columns: Mapping[str, Sequence[str]],
    ratings_are: str | None,
    language: str | None,
) -> TaskSelection:
    """Read `on`, and the other kinds of task, whose paths are in `task_paths` by keyword.

    Unlike `evaluate`, this adds the public rating sets of `language` whenever `on` is empty,
    because a change that is harmless to one kind of task can still damage word similarity.
    """
    other_tasks = []
    if any(task_paths.values()):
        # `read_tasks` gets no rating sets here, so it would reject the columns that belong to them.
        rating_tables = {"on", *map(str, on), *(Path(str(source)).name for source in on)}
        other_columns = {table: columns[table] for table in columns.keys() - rating_tables}
        other_tasks = read_tasks(**task_paths, columns=other_columns, ratings_are=None)
    defaults = _list_default_sets(language)
    benchmarks, errors = _load_rating_sets(on or defaults, columns, ratings_are)
    is_supplementary = bool(other_tasks) and not on
    if errors and not is_supplementary:
        warn(f"The report omits {', '.join(errors)}. {next(iter(errors.values()))}")
    tasks = other_tasks + benchmarks if is_supplementary else benchmarks + other_tasks
    names = deduplicate_names([task.name for task in tasks])
    return TaskSelection(
        tasks=[replace(task, name=name) for task, name in zip(tasks, names, strict=True)],
        supplementary=names[len(other_tasks) :] if is_supplementary else [],
        unavailable=list(errors),
        replaces_defaults=bool(on) and not {*names, *errors}.issuperset(defaults),
    )


def list_tuning_tasks(provenances: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the names of the tasks that `provenances`, or their earlier inputs, were tuned on."""
    entries = (record.get("tuning") for item in provenances for record in list_records(item))
    return sorted({str(entry.get("task")) for entry in entries if isinstance(entry, Mapping)})


def _list_default_sets(language: str | None) -> Sequence[str]:
    if language == "en":
        return DEFAULT_SETS
    return [published.name for published in list_published_sets(language)] if language else []


def _load_rating_sets(
    sources: Sequence[BenchmarkLike], columns: Columns, ratings_are: str | None
) -> tuple[list[Task], dict[str, UnavailableError]]:
    """Return the rating sets that load, and the error of each public set that is unavailable."""
    # Load concurrently, so that an unresponsive network costs one timeout in total.
    with ThreadPoolExecutor(len(sources) or 1) as pool:
        futures = [pool.submit(load_benchmark, source, columns, ratings_are) for source in sources]
    benchmarks: list[Task] = []
    errors = {}
    for source, future in zip(sources, futures, strict=True):
        try:
            benchmarks.append(future.result())
        except UnavailableError as error:
            errors[str(source)] = error
    return benchmarks, errors
