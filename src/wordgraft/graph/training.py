"""TransE's training: hyperparameters, negative sampling, epochs, validation and checkpoints."""

import hashlib
import json
import math
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy import sparse

from wordgraft._io.checkpoint import Arrays, Checkpoint
from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Indices, Matrix
from wordgraft._runtime.progress import Advance, track_progress
from wordgraft.graph import kernels
from wordgraft.graph.kernels import MAX_DISTANCE, Batches, Parameters, UpdateRule
from wordgraft.graph.ranking import LinkScores, Ranker
from wordgraft.graph.structure import Graph, Int32Array, find_indices, sort_unique

# The fraction of a direction's known answers that a class must contain to be its pool.
# Real graphs violate their own schema, and leave many entities untyped.
DECLARED_COVERAGE = 0.5
INFERRED_COVERAGE = 0.9
# The triples of a batch share their negatives, which then stay in the CPU cache.
BATCH_SIZE = 64
# A thread samples about this many negatives at a time, which bounds its memory.
NEGATIVES_PER_TASK = 1 << 17
# Gradients of negatives accumulate up to this value. Most are tiny, and cost as much to apply.
MIN_GRADIENT = 0.1
# Adagrad divides by the square root of this sum, so it must be positive.
INITIAL_ADAGRAD_SUM = 0.01
# The entities' initial norm under the softmax loss. The margin loss needs unit vectors.
INITIAL_NORM = 0.2
# Each stage of epochs ends with a validation and a checkpoint.
STAGE_COUNT = 10
# After this many validations without a gain, training skips to the last stage.
MAX_STALLED_STAGES = 3


@dataclass(frozen=True)
class Hyperparameters:
    """All settings that determine a training run. `TransE` describes the fields."""

    dim: int
    epochs: int
    negatives: int
    norm: int = 2
    loss: str = "softmax"
    margin: float = 2.0
    learning_rate: float = 4.0
    constrained: float = 0.5
    seed: int = 0
    decay: float = 0.0
    self_weight: float = 5.0
    """The weight of a query's own entity as a negative."""


@dataclass
class TrainingState:
    """What a checkpoint stores."""

    model: Parameters
    next_epoch: int = 0
    """The index in the learning-rate schedule, which jumps ahead at an early stop."""
    epochs_run: int = 0
    validation_mrrs: list[float] = field(default_factory=list)
    best: list[Matrix] = field(default_factory=list)
    """The entities and translations at the best validation; empty if that is the latest."""


def build_pools(graph: Graph) -> tuple[Int32Array, Indices, int]:
    """Find the candidate answers of each direction: type constraints (Krompaß et al. 2015).

    A pool is the declared class, else the smallest class that fits, else the observed answers.

    Returns:
        `members` and `bounds`, such that direction d's pool is the sorted
        members[bounds[d, 0] : bounds[d, 1]], and the count of directions whose pool is a class.
    """
    answers = [
        sort_unique(graph.triples[rows, end]) for rows in graph.relation_slices for end in (2, 0)
    ]
    offsets = np.cumsum([0, *map(len, answers)])
    entries = np.ones(offsets[-1], bool), np.concatenate(answers), offsets
    pools = sparse.csr_array(entries, shape=(len(answers), len(graph.entities)))
    pool_indices = np.arange(len(answers))
    if graph.types.height:
        columns = graph.types["class"], *graph.subclasses, graph.signatures["class"]
        classes = pl.concat(column.alias("class") for column in columns).unique(maintain_order=True)
        members = _find_class_members(graph, classes)
        directions, class_indices = _select_classes(graph, classes, pools, members)
        pool_indices[directions] = len(answers) + class_indices
        pools = sparse.vstack([pools, members], format="csr")
    bounds = pools.indptr[np.column_stack([pool_indices, pool_indices + 1])].astype(np.intp)
    return pools.indices.astype(np.int32), bounds, int(np.sum(pool_indices >= len(answers)))


def _find_class_members(graph: Graph, classes: pl.Series) -> sparse.csr_array:
    """Return the (class_count, entity_count) mask of membership in a class or its subclasses."""

    def build_mask(rows: Int32Array, columns: Int32Array, width: int) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (len(classes), width))

    children, parents = (find_indices(column, classes) for column in graph.subclasses)
    subclass_mask = build_mask(parents, children, len(classes))
    entities = graph.types["entity"].to_numpy()
    members = build_mask(find_indices(graph.types["class"], classes), entities, len(graph.entities))
    while (expanded := members + subclass_mask @ members).nnz > members.nnz:
        members = expanded
    members.sort_indices()
    return members


def _select_classes(
    graph: Graph, classes: pl.Series, answers: sparse.csr_array, members: sparse.csr_array
) -> tuple[Indices, Indices]:
    """Return the directions whose `answers` a class covers, and that class for each."""
    overlaps = (answers.astype(np.int32) @ members.T.astype(np.int32)).tocoo()
    directions, candidates = (axis.astype(np.intp) for axis in overlaps.coords)
    # A pair of a direction and a class is compared as one integer.
    declared_pairs = graph.signatures["direction"].to_numpy().astype(np.intp) * len(classes)
    declared_pairs += find_indices(graph.signatures["class"], classes)
    is_declared = np.isin(directions * len(classes) + candidates, declared_pairs)
    coverage = overlaps.data / np.diff(answers.indptr)[directions]
    valid = np.flatnonzero(coverage >= np.where(is_declared, DECLARED_COVERAGE, INFERRED_COVERAGE))
    # Declared classes sort first, and then smaller classes.
    order = valid[np.lexsort((np.diff(members.indptr)[candidates[valid]], ~is_declared[valid]))]
    best = order[np.unique(directions[order], return_index=True)[1]]
    return directions[best], candidates[best]


class Trainer:
    """Trains on one graph with one set of hyperparameters."""

    def __init__(self, graph: Graph, settings: Hyperparameters, thread_count: int) -> None:
        self.graph = graph
        self.settings = settings
        self.thread_count = thread_count
        self.pool_members, self.pool_bounds, self.typed_directions = build_pools(graph)
        self.pool_sample_count = round(settings.constrained * settings.negatives)
        self.corrections = self._compute_corrections()
        batch_slices = [
            (direction, start, min(BATCH_SIZE, rows.stop - start))
            for relation, rows in enumerate(graph.relation_slices)
            for direction in (2 * relation, 2 * relation + 1)
            for start in range(rows.start, rows.stop, BATCH_SIZE)
        ]
        self.batch_slices = np.array(batch_slices, np.int32)

    def run_stages(self, valid: Int32Array, checkpoint_path: AnyPath | None) -> TrainingState:
        """Train, resuming from the checkpoint, and stop early by the `valid` triples, if any."""
        ranker = Ranker.from_validation_sample(self.graph, valid) if len(valid) else None
        checkpoint = self._create_checkpoint(checkpoint_path, valid) if checkpoint_path else None
        state = checkpoint.load(self._parse_state) if checkpoint else None
        state = state or TrainingState(self._initialize_parameters())
        epochs = self.settings.epochs
        stage_epochs = math.ceil(epochs / STAGE_COUNT)
        with (
            track_progress("Training", epochs - state.next_epoch) as advance,
            ThreadPoolExecutor(self.thread_count) as executor,
        ):
            while state.next_epoch < epochs:
                for epoch in range(state.next_epoch, min(state.next_epoch + stage_epochs, epochs)):
                    self.run_epoch(state.model, epoch, executor, advance)
                    state.next_epoch += 1
                    state.epochs_run += 1
                if ranker and self._validate_state(state, ranker) >= MAX_STALLED_STAGES:
                    # The last stage's low learning rate often improves on the best validation.
                    state.next_epoch = max(state.next_epoch, epochs - stage_epochs)
                if checkpoint:
                    best = {f"best_{index}": rows for index, rows in enumerate(state.best)}
                    progress = [state.next_epoch, state.epochs_run, state.validation_mrrs]
                    checkpoint.save(state.model._asdict() | best, progress=json.dumps(progress))
        return state

    def run_epoch(
        self, model: Parameters, epoch: int, executor: Executor, advance: Advance
    ) -> None:
        """Query the head and the tail of every triple once."""
        settings = self.settings
        # The samples depend on `epoch` alone, so a resumed run equals an uninterrupted one.
        rng = np.random.default_rng([settings.seed, epoch + 1])
        pairs = np.array(self.graph.triples[:, ::2], order="C")
        for rows in self.graph.relation_slices:
            # Shuffling pairs as single integers is many times faster than shuffling rows.
            rng.shuffle(pairs[rows].view(np.int64)[:, 0])
        rule = UpdateRule(
            l1=settings.norm == 1,
            is_original=settings.loss == "margin",
            rate=np.float32(settings.learning_rate * (1 - epoch / settings.epochs)),
            decay=np.float32(settings.decay),
            min_gradient=np.float32(MIN_GRADIENT),
        )
        batch_count = len(self.batch_slices)
        tasks_per_thread = math.ceil(
            batch_count * settings.negatives / (self.thread_count * NEGATIVES_PER_TASK)
        )
        task_count = min(batch_count, self.thread_count * tasks_per_thread)
        tasks = np.array_split(self.batch_slices[rng.permutation(batch_count)], task_count)

        def run_task(slices: Int32Array, task_rng: Generator) -> None:
            kernels.train_batches(model, pairs, self.sample_negatives(slices, task_rng), rule)

        for _ in executor.map(run_task, tasks, rng.spawn(task_count)):
            advance(1 / task_count)

    def sample_negatives(self, slices: Int32Array, rng: Generator) -> Batches:
        """Sample each batch's negatives: the first from its pool, the rest from all entities."""
        directions, count = slices[:, 0], self.pool_sample_count
        low, high = np.hsplit(self.pool_bounds[directions], 2)
        constrained = self.pool_members[rng.integers(low, high, (len(slices), count))]
        shape = (len(slices), self.settings.negatives - count)
        uniform = rng.integers(len(self.graph.entities), size=shape, dtype=np.int32)
        batches = Batches(slices, np.hstack([constrained, uniform]), self.corrections[directions])
        kernels.correct_pool_members(batches, self.pool_members, self.pool_bounds, count)
        return batches

    def _initialize_parameters(self) -> Parameters:
        dim = self.settings.dim
        entity_count, direction_count = len(self.graph.entities), len(self.pool_bounds)
        norm = 1 if self.settings.loss == "margin" else INITIAL_NORM
        entities = np.random.default_rng(self.settings.seed).random((entity_count, dim), np.float32)
        entities -= 0.5
        # The uniform distribution on [-0.5, 0.5] has variance 1/12.
        entities *= norm * (12 / dim) ** 0.5
        return Parameters(
            entities=entities,
            translations=np.zeros((direction_count, dim), np.float32),
            entity_history=np.full(entity_count, INITIAL_ADAGRAD_SUM, np.float32),
            translation_history=np.full(direction_count, INITIAL_ADAGRAD_SUM, np.float32),
        )

    def _compute_corrections(self) -> Matrix:
        """Return `Batches.corrections` for each direction: (direction_count, negatives + 1)."""
        settings = self.settings
        pool_sizes = np.diff(self.pool_bounds)
        corrections = np.zeros((len(pool_sizes), settings.negatives + 1), np.float32)
        corrections[:, -1] = MAX_DISTANCE
        if settings.loss == "softmax":
            # Importance sampling. Without it, entities of the wrong type rank first.
            rate_outside = (settings.negatives - self.pool_sample_count) / len(self.graph.entities)
            rate_inside = self.pool_sample_count / pool_sizes + rate_outside
            ratio = max(rate_outside, 1 / MAX_DISTANCE) / rate_inside
            corrections[:, self.pool_sample_count : -1] = np.log(ratio)
            if settings.self_weight:
                corrections[:, -1:] = -np.log(settings.self_weight * rate_inside)
        return corrections - np.float32(settings.margin)

    def _validate_state(self, state: TrainingState, ranker: Ranker) -> int:
        """Record the MRR, keep the best vectors, and return the count of stages since the best."""
        vectors = state.model.entities, state.model.translations
        ranks = ranker.rank_answers(*vectors, self.settings.norm, self.thread_count)
        mrr = LinkScores.from_ranks(ranks).mrr
        if mrr >= max(state.validation_mrrs, default=0):
            # Cleared first, so that at most two copies exist at a time.
            state.best.clear()
            if state.next_epoch < self.settings.epochs:
                state.best += [rows.copy() for rows in vectors]
        state.validation_mrrs.append(mrr)
        return len(state.validation_mrrs) - 1 - int(np.argmax(state.validation_mrrs))

    def _create_checkpoint(self, path: AnyPath, valid: Int32Array) -> Checkpoint:
        digest = hashlib.sha256()
        for array in (self.graph.triples, self.pool_members, self.pool_bounds, valid):
            digest.update(np.ascontiguousarray(array).data)
        identity = asdict(self.settings) | {"data": digest.hexdigest()}
        return Checkpoint(path, "wordgraft-transe-checkpoint", identity)

    def _parse_state(self, arrays: Arrays, metadata: Mapping[str, str]) -> TrainingState:
        # The kernels check no bounds, so `reshape` must reject an array of another size.
        entity_count, direction_count = len(self.graph.entities), len(self.pool_bounds)

        def load_array(name: str, *shape: int) -> Matrix:
            return np.asarray(arrays[name], np.float32).reshape(shape)

        dim = self.settings.dim
        model = Parameters(
            load_array("entities", entity_count, dim),
            load_array("translations", direction_count, dim),
            load_array("entity_history", entity_count),
            load_array("translation_history", direction_count),
        )
        best = []
        if "best_0" in arrays:
            best = [
                load_array("best_0", entity_count, dim),
                load_array("best_1", direction_count, dim),
            ]
        next_epoch, epochs_run, mrrs = json.loads(metadata["progress"])
        return TrainingState(model, next_epoch, epochs_run, mrrs, best)
