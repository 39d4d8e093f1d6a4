"""Filtered link prediction: the rank of the true answer among all entities."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from wordgraft._io.display import format_text_table
from wordgraft._math.linalg import Float64Array, Matrix
from wordgraft._runtime.progress import track_progress
from wordgraft.errors import InputError, format_count, format_option, warn
from wordgraft.graph.kernels import sum_differences
from wordgraft.graph.statements import TRIPLE_COLUMNS
from wordgraft.graph.structure import UNKNOWN, Graph, Int32Array

# Distances are computed in square tiles of this size, which stay in the CPU cache.
TILE_SIZE = 512
# Beyond this, a sum of squared differences could overflow float32.
MAX_VALUE = 1e15
# A validation compares about this many pairs of a triple and an entity, which bounds its time.
VALIDATION_BUDGET = 50_000_000
MIN_VALIDATION_TRIPLES = 200


@dataclass(frozen=True)
class LinkScores:
    """Filtered link prediction scores: means over the head and the tail of every test triple.

    Attributes:
        mrr: The mean reciprocal rank of the true answer.
        hits_at_1: The fraction of true answers that rank first.
        hits_at_3: The fraction of true answers among the first three.
        hits_at_10: The fraction of true answers among the first ten.
        test_triples: The count of test triples.
        unseen_triples: Those with an entity or a relation that the graph lacks. They are misses.
    """

    mrr: float
    hits_at_1: float
    hits_at_3: float
    hits_at_10: float
    test_triples: int
    unseen_triples: int

    @classmethod
    def from_ranks(cls, ranks: Float64Array) -> Self:
        """Summarize the result of `Ranker.rank_answers`."""
        return cls(
            mrr=float(np.mean(1 / ranks)),
            hits_at_1=float(np.mean(ranks <= 1)),
            hits_at_3=float(np.mean(ranks <= 3)),
            hits_at_10=float(np.mean(ranks <= 10)),
            test_triples=len(ranks),
            unseen_triples=int(np.isinf(ranks[:, 0]).sum()),
        )

    def __str__(self) -> str:
        header = ["test triples", "unseen", "MRR", "Hits@1", "Hits@3", "Hits@10"]
        means = (self.mrr, self.hits_at_1, self.hits_at_3, self.hits_at_10)
        row = [f"{self.test_triples:,}", f"{self.unseen_triples:,}"]
        return format_text_table(header, [row + [f"{mean:.3f}" for mean in means]])


class Ranker:
    """Ranks the answers of `triples`, and filters out those in `graph` and `other_true`."""

    def __init__(self, graph: Graph, triples: Int32Array, other_true: Int32Array) -> None:
        self.is_known = (triples != UNKNOWN).all(axis=1)
        self.queries = _build_queries(triples[self.is_known])
        true_triples = np.concatenate([_select_adjacent(graph, triples), triples, other_true])
        self.true_answers = _build_queries(true_triples[(true_triples != UNKNOWN).all(axis=1)])

    @classmethod
    def from_validation_sample(cls, graph: Graph, valid: Int32Array) -> Self:
        """Return a ranker of a fixed sample of the `valid` triples."""
        known = valid[(valid != UNKNOWN).all(axis=1)]
        if not len(known):
            raise InputError(
                f"No validation triple has its entities and relation in {graph.name}. "
                "Are the files from one graph?"
            )
        size = max(MIN_VALIDATION_TRIPLES, VALIDATION_BUDGET // len(graph.entities))
        return cls(graph, np.random.default_rng(0).permutation(known)[:size], valid)

    def rank_answers(
        self, entities: Matrix, translations: Matrix, norm: int, thread_count: int
    ) -> Float64Array:
        """Return the (triple_count, 2) ranks of tails and heads, or infinity for unknown ids."""
        # No distance compares as less than NaN, so every answer would rank first.
        if not all(-MAX_VALUE < m.min() <= m.max() < MAX_VALUE for m in (entities, translations)):
            raise InputError(
                f"The vectors hold NaN or values beyond {MAX_VALUE:g}, and cannot be ranked. "
                f"Train again, with a lower {format_option('learning_rate')}."
            )

        def rank_batch(queries: pl.DataFrame) -> Float64Array:
            points = entities[queries["anchor"]] + translations[queries["direction"]]
            return self._rank_queries(queries, points, entities, norm == 1)

        size = min(TILE_SIZE, math.ceil(self.queries.height / thread_count)) or 1
        known_ranks: list[float] = []
        with (
            track_progress("Ranking", self.queries.height) as advance,
            ThreadPoolExecutor(thread_count) as executor,
        ):
            for batch_ranks in executor.map(rank_batch, self.queries.iter_slices(size)):
                known_ranks += batch_ranks.tolist()
                advance(len(batch_ranks))
        ranks = np.full((len(self.is_known), 2), np.inf)
        ranks[self.is_known] = np.reshape(known_ranks, (2, -1)).T
        return ranks

    def _rank_queries(
        self, queries: pl.DataFrame, points: Matrix, entities: Matrix, l1: bool
    ) -> Float64Array:
        indexed = queries.drop("answer").with_row_index("query")
        filtered = indexed.join(self.true_answers, ["anchor", "direction"]).sort("answer")
        true_queries, true_answers = filtered["query"].to_numpy(), filtered["answer"].to_numpy()
        answer_distances = (
            _compute_distances(points, entities[queries["answer"]], l1).diagonal().copy()
        )
        ranks = np.ones(len(points))
        for start in range(0, len(entities), TILE_SIZE):
            tile = _compute_distances(points, entities[start : start + TILE_SIZE], l1)
            in_tile = slice(
                *true_answers.searchsorted(np.array([start, start + TILE_SIZE], np.int32))
            )
            tile[true_queries[in_tile], true_answers[in_tile] - start] = np.inf
            # Ties count half. A tile's counts fit uint16, which NumPy sums several times faster.
            ranks += np.sum(tile < answer_distances[:, None], axis=1, dtype=np.uint16)
            ranks += np.sum(tile == answer_distances[:, None], axis=1, dtype=np.uint16) / 2
        return ranks


def encode_held_out(graph: Graph, triples: pl.DataFrame, split: str) -> Int32Array:
    """Encode validation or test `triples`, and warn of those that are also in `graph`."""
    if triples.is_empty():
        raise InputError(f"There are no {split} triples. Give at least one.")
    encoded = graph.encode(triples)
    held_out = pl.from_numpy(encoded, TRIPLE_COLUMNS, orient="row")
    trained = pl.from_numpy(_select_adjacent(graph, encoded), TRIPLE_COLUMNS, orient="row")
    if leak_count := held_out.join(trained, TRIPLE_COLUMNS, "semi").height:
        warn(
            f"{leak_count:,} of the {format_count(len(encoded), f'{split} triple')} are also in "
            f"{graph.name}, which inflates the scores."
        )
    return encoded


def _select_adjacent(graph: Graph, triples: Int32Array) -> Int32Array:
    """Return the triples of `graph` that share their head or their tail with one of `triples`."""
    # UNKNOWN indexes the extra last element.
    is_head, is_tail = np.zeros((2, len(graph.entities) + 1), bool)
    is_head[triples[:, 0]] = True
    is_tail[triples[:, 2]] = True
    return graph.triples[is_head[graph.triples[:, 0]] | is_tail[graph.triples[:, 2]]]


def _build_queries(triples: Int32Array) -> pl.DataFrame:
    """Return a query for each triple's tail, followed by one for each triple's head."""
    frame = pl.from_numpy(triples, TRIPLE_COLUMNS, orient="row")
    direction = 2 * pl.col("relation")
    tails = frame.select(anchor="head", direction=direction, answer="tail")
    return pl.concat([tails, frame.select(anchor="tail", direction=direction + 1, answer="head")])


def _compute_distances(points: Matrix, rows: Matrix, l1: bool) -> Matrix:
    distances = np.empty((len(points), len(rows)), np.float32)
    sum_differences(points, rows, l1, distances)
    return distances
