"""Score several sets of vectors on the same tasks."""

import os
from collections.abc import Mapping, Sequence

from wordgraft._runtime.validation import check_at_least
from wordgraft._tables import Columns
from wordgraft.errors import InputError
from wordgraft.evaluation.benchmark import RatingSets, deduplicate_names
from wordgraft.evaluation.pairs import Taught, read_taught_words
from wordgraft.evaluation.scores import Scores
from wordgraft.evaluation.tasks import Paths, read_tasks, score_tasks
from wordgraft.vectors import VectorSource, open_vectors
from wordgraft.vectors.lookup import VectorsLike

VectorsArgument = VectorsLike | Sequence[VectorsLike] | Mapping[str, VectorsLike]


def evaluate(
    vectors: VectorsArgument,
    on: RatingSets = None,
    *,
    classes: Paths = None,
    search: Paths = None,
    related: Paths = None,
    baseline: VectorsLike | None = None,
    taught: Taught | None = None,
    language: str | None = None,
    seed: int = 0,
    columns: Columns = None,
    ratings_are: str | None = None,
) -> Scores:
    """Score vectors on one or more tasks, each set with its change from the first.

    Args:
        vectors: `Vectors` or a file, or several in a list or in a mapping from names.
        on: Rated pairs of words or sentences, for Spearman's correlation with their cosines: a
            name, a file or a `Benchmark`, or several. With no task at all, eight public sets.
        classes: Tables of texts and labels, for the accuracy of a classifier.
        search: Directories in BEIR's layout, for nDCG@10.
        related: Tables of query and target keys, for recall@20 among all keys of the vectors.
        baseline: The vectors that changes are measured from, if not the first of `vectors`.
        taught: A graft, its file, or words. Word pairs and related pairs are then also split into
            those with both words taught ("in"), the rest ("out") and those with neither ("none"),
            and by which of the graft's sources taught both.
        language: The language code to select, if keys have one, as `/c/fr/chat` does.
        seed: Seeds the intervals, and the folds of labeled texts that have no test split.
        columns: The tables' columns, by name or number from 1. With several kinds of task, a
            mapping from "on", "classes", "search", "related" or a file's name; otherwise they are
            for `on`.
        ratings_are: Whether rating files hold "similarities" or "distances". See `load_benchmark`.

    Returns:
        A row for each task, split and set of vectors.

    Raises:
        InputError: If a file is missing or malformed, or its columns are ambiguous.

    Example:
        ```python
        scores = wordgraft.evaluate(["vectors.bin", "better.bin"], related="pairs.tsv")
        print(scores.get("pairs.tsv").change)
        ```
    """
    check_at_least(0, seed=seed)
    sources = open_named_sources(vectors, baseline)
    taught_words = None if taught is None else read_taught_words(taught)
    tasks = read_tasks(on, classes, search, related, columns, ratings_are)
    return score_tasks(tasks, sources, taught_words, language, seed)


def open_named_sources(
    vectors: VectorsArgument, baseline: VectorsLike | None = None
) -> dict[str, VectorSource]:
    """Open all `vectors`, each under its own name or its key in a mapping, `baseline` first."""
    if isinstance(vectors, Mapping):
        entries = [(str(name), open_vectors(value)) for name, value in vectors.items()]
    else:
        values = [vectors] if isinstance(vectors, VectorSource | str | os.PathLike) else vectors
        entries = [(source.name, source) for source in map(open_vectors, values)]
    if not entries:
        raise InputError("There are no vectors to score. Give at least one file or Vectors.")
    if baseline is not None:
        source = open_vectors(baseline)
        entries.insert(0, ("baseline" if source.name in dict(entries) else source.name, source))
    names, sources = zip(*entries, strict=True)
    return dict(zip(deduplicate_names(names), sources, strict=True))
