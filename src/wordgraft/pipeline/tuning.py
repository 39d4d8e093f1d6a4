"""Choose how much a fit changes the input, on part of the user's task, and score it on the rest."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from wordgraft._io.inputs import AnyPath, split_archive_path
from wordgraft._math.batches import subsample_indices
from wordgraft._math.linalg import Matrix, normalize_rows
from wordgraft._runtime.parallel import map_in_threads
from wordgraft._runtime.progress import track_progress
from wordgraft._tables import Columns
from wordgraft.errors import FitError, WordgraftWarning, format_option
from wordgraft.evaluation.related import RelatedPairs
from wordgraft.evaluation.scores import MIN_PAIRS_FOR_INTERVAL, Score, Scores
from wordgraft.evaluation.tasks import Task, open_task, score_task, score_tasks, split_task
from wordgraft.formats.blocks import take_items
from wordgraft.graft.builder import build_graft
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Shift, Step, Unit
from wordgraft.pipeline.lazy_vectors import TransformedVectors
from wordgraft.pipeline.strength import Interpolation
from wordgraft.recipes.baselines import fit_identity
from wordgraft.recipes.default.user_sources import fit_centering
from wordgraft.sources.context import FitContext
from wordgraft.vectors import Vectors, VectorSource
from wordgraft.vectors.lookup import look_up_words

Candidate = TypeVar("Candidate")

STRENGTHS = 0.25, 0.5, 0.75, 1.0, 1.5, 2.5, 4.0
_INPUT, _CENTERED = "input", "centered"
_MAX_RELATED_QUERIES = 5000
"""In each part of a task of related pairs. Each query is compared with all keys."""


def search_grid(
    description: str,
    candidates: Sequence[Candidate],
    score_candidate: Callable[[Candidate], float],
    in_threads: bool = True,
) -> dict[Candidate, float]:
    """Return the score of each of `candidates`, best first. Ties keep their order."""
    scores = []
    with track_progress(description, len(candidates)) as advance:
        for score in (map_in_threads if in_threads else map)(score_candidate, candidates):
            scores.append(score)
            advance(1)
    return dict(sorted(zip(candidates, scores, strict=True), key=lambda item: -item[1]))


class TuningResult(NamedTuple):
    """The chosen graft, and the provenance entry of the search."""

    graft: Graft
    uses_sources: bool
    """False if the input or centering alone was chosen."""
    entry: dict[str, Any]


@dataclass(frozen=True, eq=False)
class TuningTask:
    """The user's task, split into a part to choose on and a part to report."""

    tuning: Task
    held_out: Task
    paths: Sequence[AnyPath]

    @classmethod
    def from_source(
        cls, source: Task | AnyPath, columns: Columns, ratings_are: str | None, seed: int
    ) -> Self:
        """Read and split a task. See `open_task`."""
        tuning, held_out = map(
            _limit_queries, split_task(open_task(source, columns, ratings_are), seed)
        )
        if isinstance(source, str | os.PathLike) and split_archive_path(source)[0].exists():
            return cls(tuning, held_out, [source])
        return cls(tuning, held_out, [])

    def choose_graft(
        self, graft: Graft | None, context: FitContext, keeps_axes: bool
    ) -> TuningResult:
        """Compare the input, centering alone and, if there is a `graft`, its `STRENGTHS`.

        The input is kept unless the best candidate beats it by a standard error.
        """
        sample = normalize_rows(context.background.matrix)
        if not len(sample):
            raise FitError(f"{context.vectors.name} has no nonzero row that the fit may use.")
        steps: list[Step] = [Unit(), Shift(-sample.mean(axis=0))]
        result = build_graft(steps, context.rows.vectors, taught=[], keep_norms=True)
        inputs = TransformedVectors.cache_rows(context.vectors)
        pool = (
            _sample_keys(self.tuning, context) if isinstance(self.tuning, RelatedPairs) else inputs
        )
        candidates: dict[str | float, VectorSource] = {
            _INPUT: pool,
            _CENTERED: _apply_lazily(result, pool),
        }
        if graft is not None:
            interpolation = (
                Interpolation(graft, [Unit(), fit_centering(sample), Unit()])
                if keeps_axes
                else Interpolation.from_input(graft, context, keeps_axes)
            )
            candidates.update(_iter_strengths(interpolation, pool))

        # The held-out score gives each warning about the task once.
        with warnings.catch_warnings(action="ignore", category=WordgraftWarning):
            baseline, scores = _score_candidates(self.tuning, candidates, context)
            choice = next(iter(scores))
            if isinstance(choice, float):
                result = interpolation.build_graft(context, choice)
            if choice == _INPUT or not _is_clear_gain(
                _compare_with_input(self.tuning, result, inputs, context)[1]
            ):
                choice, result = _INPUT, fit_identity(context)
        entry = {
            "task": self.tuning.name,
            "measure": baseline.measure,
            "items": baseline.items,
            "sampled_keys": pool.count if (pool.count or 0) < len(context.word_table) else None,
            "scores": {str(name): round(scores[name], 4) for name in candidates},
            "choice": str(choice),
        }
        return TuningResult(result, isinstance(choice, float), entry)

    def score_held_out(self, graft: Graft, context: FitContext) -> dict[str, Any]:
        """Return the provenance entry for the input's and the output's held-out scores."""
        inputs = TransformedVectors.cache_rows(context.vectors)
        before, after = _compare_with_input(self.held_out, graft, inputs, context)
        scores = {
            "input": before.score,
            "output": after.score,
            "low": after.low,
            "high": after.high,
        }
        rounded = {name: value and round(value, 4) for name, value in scores.items()}
        return {"items": after.items, "covered": after.covered, **rounded}


def _score_candidates(
    task: Task, candidates: dict[str | float, VectorSource], context: FitContext
) -> tuple[Score, dict[str | float, float]]:
    """Return the input's result, and the score of each of `candidates`, best first."""
    baseline = score_task(task, candidates[_INPUT], context.language, context.seed)
    if baseline.score is None or baseline.covered < MIN_PAIRS_FOR_INTERVAL:
        raise FitError(
            f"{context.vectors.name} covers only {baseline.covered:,} of the {baseline.items:,} "
            f"items of {task.name} that are for tuning. Give {format_option('tune_on')} a task "
            "with more of its keys."
        )

    def score_candidate(name: str | float) -> float:
        if name == _INPUT:
            return baseline.score or 0
        return score_task(task, candidates[name], context.language, context.seed).score or 0

    # In sequence, since the candidates share their rows and each uses all cores.
    description = f"Tuning on {task.name}"
    return baseline, search_grid(description, list(candidates), score_candidate, in_threads=False)


def _compare_with_input(
    task: Task, graft: Graft, inputs: VectorSource, context: FitContext
) -> Scores:
    """Return the scores of `inputs` and of their output, the latter with its change."""
    sources = {"input": inputs, "output": _apply_lazily(graft, inputs)}
    return score_tasks([task], sources, None, context.language, context.seed)


def _is_clear_gain(score: Score) -> bool:
    """Return whether the change exceeds its standard error, about half its interval's margin."""
    return (score.change or 0) + (score.low or 0) > 0


def _sample_keys(task: RelatedPairs, context: FitContext) -> Vectors:
    """Return the rows of the task's keys and of a sample of the others: all, in a small file."""
    sample = context.extended_background.vectors
    task_rows = look_up_words(context.vectors, task.keys, context.language).vectors
    others = [key for key in task_rows.keys if key not in sample]
    return Vectors(sample.keys + others, np.vstack([sample.matrix, task_rows[others]]))


def _limit_queries(task: Task) -> Task:
    """Return `task` with at most `_MAX_RELATED_QUERIES` queries, and only the keys that it uses."""
    if not isinstance(task, RelatedPairs):
        return task
    queries = subsample_indices(np.unique(task.pairs[:, 0]), _MAX_RELATED_QUERIES)
    pairs = task.pairs[np.isin(task.pairs[:, 0], queries)]
    used, indices = np.unique(pairs, return_inverse=True)
    return replace(task, keys=take_items(task.keys, used), pairs=indices.reshape(-1, 2))


def _apply_lazily(graft: Graft, inputs: VectorSource) -> VectorSource:
    return TransformedVectors(inputs, graft.width, graft.transform, graft.added)


def _iter_strengths(
    interpolation: Interpolation, inputs: VectorSource
) -> Iterator[tuple[float, VectorSource]]:
    """Yield each strength's vectors. The graft runs once on the rows that a task reads."""
    graft = interpolation.graft

    def append_outputs(rows: Matrix, keys: Sequence[str]) -> Matrix:
        return np.hstack([rows, graft.transform(rows, keys)])

    def mix_halves(strength: float, rows: Matrix, keys: Sequence[str]) -> Matrix:
        return interpolation.mix_rows(rows[:, : inputs.width], rows[:, inputs.width :], strength)

    joined: VectorSource = TransformedVectors(inputs, 2 * inputs.width, append_outputs, caches=True)
    if isinstance(inputs, Vectors):
        joined = Vectors.from_blocks(joined.blocks(), joined.width)
    for strength in STRENGTHS:
        yield (
            strength,
            TransformedVectors(joined, graft.width, partial(mix_halves, strength), graft.added),
        )
