"""The public TransE model: its settings, their defaults, and the trained embedding."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np
import polars as pl
from numba import config

from wordgraft._io.inputs import AnyPath
from wordgraft._io.outputs import check_run
from wordgraft._math.linalg import Matrix
from wordgraft._runtime.forking import check_not_forked
from wordgraft._runtime.validation import check_choice
from wordgraft.errors import InputError, format_option
from wordgraft.formats import Block, Origin, Provenance, check_output, write_vectors
from wordgraft.formats.blocks import MAX_WIDTH, iter_block_slices
from wordgraft.graph.naming import Naming, name_entities
from wordgraft.graph.ranking import LinkScores, Ranker, encode_held_out
from wordgraft.graph.structure import Graph, Int32Array, pack_pairs, sort_unique
from wordgraft.graph.training import Hyperparameters, Trainer
from wordgraft.vectors import Vectors
from wordgraft.vectors.provenance import create_record

INTEGER_RANGES = {
    "dim": (1, MAX_WIDTH),
    "epochs": (1, 10**6),
    "negatives": (1, 10**4),
    "norm": (1, 2),
    "seed": (0, math.inf),
    "threads": (1, 1024),
}
FLOAT_RANGES = {
    "margin": (0, 100),
    "learning_rate": (1e-6, 100),
    "decay": (0, 1),
    "constrained": (0, 1),
}
# The default epochs add up to about this many triples.
TRIPLE_BUDGET = 20_000_000
MIN_EPOCHS = 10
# More entities need a higher dim and more negatives, until memory and time matter more than MRR.
SMALL_ENTITY_COUNT = 10_000
LARGE_ENTITY_COUNT = 200_000
# A graph with at least this fraction of symmetric triples is trained as a lexical network.
LEXICAL_SYMMETRY = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """The result of `TransE.fit`.

    Attributes:
        graph: The training graph.
        entities: (entity_count, dim) vectors, in the order of `graph.entities`.
        translations: (2 * relation_count, dim) vectors, one for each direction of `graph`.
        valid: The validation triples as indices, which `evaluate` filters out of its rankings.
        hyperparameters: The settings of the run.
        epochs: The count of epochs run, which an early stop makes lower than planned.
        typed_directions: The count of directions that sampled their negatives from a class.
        threads: The count of threads used.
    """

    graph: Graph
    entities: Matrix
    translations: Matrix
    valid: Int32Array
    hyperparameters: Hyperparameters
    epochs: int
    typed_directions: int
    threads: int

    @cached_property
    def naming(self) -> Naming:
        """The entities' keys."""
        return name_entities(self.graph)

    def evaluate(self, test: pl.DataFrame) -> LinkScores:
        """Score link prediction. Other true answers, in any of the three splits, are not ranked.

        Args:
            test: Triples from `read_triples`.

        Returns:
            The mean reciprocal rank and the hit rates.

        Raises:
            InputError: `test` is empty, or the training diverged.
        """
        ranker = Ranker(self.graph, encode_held_out(self.graph, test, "test"), self.valid)
        norm = self.hyperparameters.norm
        ranks = ranker.rank_answers(self.entities, self.translations, norm, self.threads)
        return LinkScores.from_ranks(ranks)

    def vectors(self, *, ids: bool = False) -> Vectors:
        """Return the entities' vectors.

        Args:
            ids: Key all entities by id, not by word.

        Returns:
            One row for each word, the most used entity first; with `ids`, one for each entity.
        """
        row_count = len(self.entities) if ids else self.naming.keys.height
        width = self.hyperparameters.dim
        vectors = Vectors.from_blocks(self._iter_blocks(ids), width, self.graph.name, row_count)
        vectors.origin = Origin(provenance=self._build_provenance(ids))
        return vectors

    def save(self, path: AnyPath, *, ids: bool = False) -> int:
        """Write the rows of `vectors` without a second copy in memory.

        Args:
            path: The vector file, whose extension gives the format.
            ids: Key all entities by id, not by word.

        Returns:
            The count of rows written.

        Raises:
            OutputError: `path` cannot be written, or is one of the graph's files.
        """
        check_output(path, reads=self.graph.files)
        blocks, width = self._iter_blocks(ids), self.hyperparameters.dim
        return write_vectors(path, blocks, width, provenance=self._build_provenance(ids))

    def _build_provenance(self, ids: bool) -> Provenance:
        settings = asdict(self.hyperparameters)
        return create_record(
            model="TransE",
            seed=settings.pop("seed"),
            settings=settings | {"epochs_run": self.epochs, "threads": self.threads, "ids": ids},
            language=self.graph.language,
            graph=self.graph.summary(),
            files=self.graph.files,
            sources=self.graph.credits,
            cite=["bordes2013"],
        )

    def _iter_blocks(self, ids: bool) -> Iterator[Block]:
        all_ids = self.graph.entities.to_frame("key").with_row_index("entity")
        keys = all_ids if ids else self.naming.keys
        for batch_slice in iter_block_slices(keys.height, self.hyperparameters.dim):
            rows = np.take(self.entities, keys["entity"][batch_slice].to_numpy(), axis=0)
            yield Block(keys["key"][batch_slice].to_list(), rows)


@dataclass(frozen=True, kw_only=True)
class TransE:
    """Learns vectors in which head + relation is near tail.

    Settings that are None depend on the graph.

    Args:
        dim: The vectors' width.
        epochs: The count of passes over the triples.
        negatives: The count of negatives sampled for each head and each tail.
        norm: 1 or 2, for the L1 or L2 distance.
        loss: "softmax", or "margin" for the model of Bordes et al. (2013).
        margin: How much nearer than a negative the true answer should be.
        learning_rate: Adagrad's rate in the first epoch. It decays linearly to zero.
        decay: The weight decay of each triple's entities, in proportion to their step.
        constrained: The fraction of negatives sampled from the relation's domain or range.
        seed: Reproduces a run exactly, but only with `threads=1`.
        threads: The thread count; by default one for each core.

    Raises:
        InputError: A setting is out of range.
    """

    dim: int | None = None
    epochs: int | None = None
    negatives: int | None = None
    norm: int | None = None
    loss: str = "softmax"
    margin: float | None = None
    learning_rate: float | None = None
    decay: float | None = None
    constrained: float | None = None
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, ("softmax", "margin"))
        for name, (low, high) in (INTEGER_RANGES | FLOAT_RANGES).items():
            if (value := getattr(self, name)) is None:
                continue
            option = format_option(name, value)
            if not low <= value <= high:
                raise InputError(f"{option} is not a number from {low:,} to {high:,}.")
            if name in INTEGER_RANGES and not isinstance(value, Integral):
                raise InputError(f"{option} is not an integer.")

    def hyperparameters(self, graph: Graph) -> Hyperparameters:
        """Resolve the settings.

        Args:
            graph: The graph from which the settings that are None are derived.

        Returns:
            The hyperparameters that `fit` uses for `graph`.
        """
        # NumPy scalars become Python numbers, which JSON can store.
        overrides = {
            name: np.asarray(value).item()
            for name, value in asdict(self).items()
            if value is not None and name != "threads"
        }
        return replace(_select_defaults(graph, self.loss), **overrides)

    def fit(
        self, graph: Graph, valid: pl.DataFrame | None = None, checkpoint: AnyPath | None = None
    ) -> Embedding:
        """Train on a graph.

        Args:
            graph: The result of `read_graph`.
            valid: Triples from `read_triples`, by which to stop early and keep the best vectors.
            checkpoint: A file in which to save progress. Training resumes from it if it exists.

        Returns:
            The embedding, with the methods `vectors`, `evaluate` and `save`.

        Raises:
            InputError: No `valid` triple is in `graph`, or `checkpoint` belongs to another run.
            OutputError: `checkpoint` cannot be written.
        """
        check_not_forked()
        check_run(graph.files, [checkpoint])
        settings = self.hyperparameters(graph)
        trainer = Trainer(graph, settings, self.threads or config.NUMBA_NUM_THREADS)
        held_out = graph.triples[:0]
        if valid is not None:
            held_out = encode_held_out(graph, valid, "validation")
        state = trainer.run_stages(held_out, checkpoint)
        entities, translations = state.best or (state.model.entities, state.model.translations)
        return Embedding(
            graph=graph,
            entities=entities,
            translations=translations,
            valid=held_out,
            hyperparameters=settings,
            epochs=state.epochs_run,
            typed_directions=trainer.typed_directions,
            threads=trainer.thread_count,
        )


def _select_defaults(graph: Graph, loss: str) -> Hyperparameters:
    """Return defaults that were tuned on the validation splits of WN18RR, CoDEx-S and DBpedia50."""
    epochs = max(MIN_EPOCHS, TRIPLE_BUDGET // len(graph))
    if _compute_symmetry(graph) >= LEXICAL_SYMMETRY:
        # Symmetric relations need translations near zero, which a self_weight prevents.
        # Long chains of words need to spread out, which weight decay prevents.
        defaults = Hyperparameters(dim=128, epochs=min(epochs, 200), negatives=32, norm=1)
        defaults = replace(defaults, margin=3, learning_rate=2, self_weight=0)
    else:
        # The fewer triples an entity has, the sooner its vector overfits them.
        decay = round(min(max(0.13 * len(graph.entities) / len(graph), 0.004), 0.012), 4)
        defaults = Hyperparameters(dim=128, epochs=min(epochs, 100), negatives=64, decay=decay)
        if len(graph.entities) > SMALL_ENTITY_COUNT:
            defaults = replace(defaults, dim=256, negatives=128)
    if graph.is_wordnet:
        # It has no links to predict, so these were tuned on the MEN and SimVerb dev splits.
        defaults = replace(defaults, dim=64, norm=2, learning_rate=12, decay=0.1)
    if len(graph.entities) > LARGE_ENTITY_COUNT:
        defaults = replace(defaults, dim=100, negatives=min(defaults.negatives, 64))
    if loss == "margin":
        defaults = replace(defaults, margin=0.5, learning_rate=0.6, decay=0, self_weight=0)
    return defaults


def _compute_symmetry(graph: Graph) -> float:
    """Return the fraction of triples that also occur with head and tail swapped."""
    unique_count = 0
    for rows in graph.relation_slices:
        heads, _, tails = graph.triples[rows].T
        pairs = np.concatenate([pack_pairs(heads, tails), pack_pairs(tails, heads)])
        unique_count += len(sort_unique(pairs))
    # Swapping doubles the triples, except for the symmetric ones.
    return 2 - unique_count / len(graph)
