"""The inputs of a reproduction, and the controls that both papers' tables include."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import polars as pl
from numpy.typing import ArrayLike

from wordgraft.evaluation import Benchmark, Scores, evaluate
from wordgraft.evaluation.scores import format_interval
from wordgraft.graft.graft import Graft
from wordgraft.lexicon.alignment import shuffle_rows
from wordgraft.papers.document import Row, Section
from wordgraft.recipes.published import TargetSource
from wordgraft.recipes.registry import RECIPES
from wordgraft.sources.context import FitContext
from wordgraft.vectors import Block, Vectors, VectorSource
from wordgraft.vectors.lookup import look_up_words


@dataclass(frozen=True, eq=False)
class Experiment:
    """The input vectors, the sources that passed their self-check, and the rating sets."""

    context: FitContext
    sources: list[TargetSource]
    benchmarks: Mapping[str, Benchmark]

    @property
    def text(self) -> Vectors:
        """The input's rows for the words of the lexicon and the sources."""
        return self.context.rows.vectors

    @cached_property
    def rated_text(self) -> Vectors:
        """The input's rows for the words of the rating sets."""
        words = {word for benchmark in self.benchmarks.values() for word in benchmark.words}
        return look_up_words(self.context.vectors, words).vectors

    @cached_property
    def whitening(self) -> Graft:
        """The control that uses no source."""
        return RECIPES["whiten"].fit(self.context, [])

    def filter_sources(self, kind: str) -> list[TargetSource]:
        """Return the sources of one kind, "images" or "graph"."""
        return [source for source in self.sources if source.kind == kind]

    def shuffle_vectors(self, vectors: Vectors) -> Vectors:
        """Return the control in which the same rows belong to random keys."""
        return Vectors(vectors.keys, shuffle_rows(vectors.matrix, self.context.seed), vectors.name)

    def score_grafts(
        self, grafts: Mapping[str, Graft], set_names: Iterable[str], taught: Collection[str]
    ) -> Scores:
        """Evaluate each graft's output against the input, which is named "text"."""
        spaces = apply_grafts(self.rated_text, grafts)
        benchmarks = [self.benchmarks[name] for name in set_names]
        return evaluate(spaces, benchmarks, taught=taught, seed=self.context.seed)


class GraftedVectors(VectorSource):
    """Enriched vectors that are computed as they are read."""

    def __init__(self, source: VectorSource, graft: Graft) -> None:
        self.name = source.name
        self.source = source
        self.graft = graft

    @property
    def width(self) -> int:
        """The graft's output dimension."""
        return self.graft.width

    @property
    def count(self) -> int | None:
        """The source's row count."""
        return self.source.count

    def blocks(self) -> Iterator[Block]:
        """Yield the source's blocks, transformed."""
        return (
            Block(keys, self.graft.transform(rows, keys)) for keys, rows in self.source.blocks()
        )

    def get_word_table(self, language: str | None = None) -> pl.DataFrame:
        """Return the source's word table."""
        return self.source.get_word_table(language)

    def select_rows(self, rows: ArrayLike) -> Vectors:
        """Return the source's `rows`, transformed."""
        subset = self.source.select_rows(rows)
        return Vectors(subset.keys, self.graft.transform(subset.matrix, subset.keys), self.name)


def apply_grafts(text: VectorSource, grafts: Mapping[str, Graft]) -> dict[str, VectorSource]:
    """Return `text` under the name "text", and each graft's output under the graft's name."""
    return {"text": text} | {name: GraftedVectors(text, graft) for name, graft in grafts.items()}


def tabulate_controls(scores: Scores, methods: Iterable[str], set_names: Iterable[str]) -> Section:
    """Compare each method with its rows "METHOD, shuffled" and "whiten" in `scores`."""
    rows: list[Row] = []
    for method, name, split in product(methods, set_names, ("all", "none")):
        score = scores.get(name, method, split)
        row: Row = {"method": method, "set": name, "split": split, "pairs": score.covered}
        row |= {"change": score.change, "95% interval": format_interval(score)}
        row["shuffled"] = scores.get(name, f"{method}, shuffled", split).change
        row["whiten"] = scores.get(name, "whiten", split).change
        rows.append(row)
    note = (
        "Not in the paper. Each change in Spearman's correlation from the text stands beside that "
        "of the same method with its sources shuffled, and that of whitening, which uses no "
        'source. "none" is the pairs with neither word taught. Intervals resample words.'
    )
    return Section("controls", "Controls", note, rows)
