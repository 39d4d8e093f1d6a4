"""Measures that enriching must not make worse.

The analogies and the Lee documents come with gensim. The two lists in benchmarks/lists are
model-labelled: names of one kind, and neighbors that WordNet 3.0 has no sense for.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from gensim.parsing.preprocessing import STOPWORDS
from gensim.test.utils import datapath
from gensim.utils import simple_preprocess
from wordfreq import top_n_list

from wordgraft import Vectors
from wordgraft._math.linalg import normalize_rows
from wordgraft.lexicon.wordnet import load_english_lexicon

LIST_DIRECTORY = Path(__file__).parent / "lists"
COMMON_WORD_COUNT = 3000
LISTED_WORD_COUNT = 100_000
NAME_NEIGHBOR_COUNT = 50


def compute_analogy_accuracy(vectors: Vectors, section: str = "", fold: Callable = str) -> float:
    """Score as gensim's `evaluate_word_analogies` does on all keys, after applying `fold`."""
    parts = Path(datapath("questions-words.txt")).read_text().split(": ")[1:]
    lines = [line for part in parts if part.startswith(section) for line in part.splitlines()[1:]]
    questions = [fold(line).split() for line in lines]
    known = [words for words in questions if all(word in vectors for word in words)]
    indices = np.array([[vectors.index[word] for word in words] for words in known])
    rows = normalize_rows(vectors.matrix)
    query_indices, order = np.unique(indices[:, :3], return_inverse=True)
    cosines = rows[query_indices] @ rows.T
    scores = np.empty(len(rows), np.float32)
    correct_count = 0
    for (a, b, c), question in zip(order.reshape(-1, 3), indices, strict=True):
        np.subtract(cosines[b], cosines[a], out=scores)
        scores += cosines[c]
        scores[question[:3]] = -np.inf
        correct_count += scores.argmax() == question[3]
    return correct_count / len(indices)


def read_rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]


def compute_group_recall(vectors: Vectors, path: Path) -> float:
    """Return the mean fraction of a name's group that is among its nearest neighbors."""
    names = [(group, name) for group, name in read_rows(path) if name in vectors]
    if 2 * len(names) < len(read_rows(path)):
        return np.nan
    fractions = []
    results = vectors.neighbours([name for _, name in names], NAME_NEIGHBOR_COUNT)
    for (group, name), neighbors in zip(names, results, strict=True):
        others = {other for kind, other in names if kind == group} - {name}
        fractions.append(len(others & dict(neighbors).keys()) / max(len(others), 1))
    return float(np.mean(fractions))


def compute_median_rank(vectors: Vectors, path: Path) -> float:
    pairs = [pair for pair in read_rows(path) if all(word in vectors for word in pair)]
    cosines = (
        normalize_rows(vectors[[word for word, _ in pairs]]) @ normalize_rows(vectors.matrix).T
    )
    pair_cosines = cosines[np.arange(len(pairs)), [vectors.index[other] for _, other in pairs]]
    return float(np.median((cosines > pair_cosines[:, None]).sum(axis=1)))


def compute_rare_neighbor_fraction(vectors: Vectors) -> float:
    """Return the fraction of common words' five nearest keys that wordfreq lacks in any case."""
    listed = top_n_list("en", LISTED_WORD_COUNT, "large")
    common = [word for word in listed[:COMMON_WORD_COUNT] if word.isalpha() and word in vectors]
    keys = [key.lower() for neighbors in vectors.neighbours(common[::3], 5) for key, _ in neighbors]
    return float(np.mean(~np.isin(keys, listed)))


def compute_lee_correlation(vectors: Vectors) -> float:
    """Return Pearson's r of ratings with the cosines of 50 news items' mean content words."""
    means = []
    for item in Path(datapath("lee.cor")).read_text("latin-1").splitlines():
        words = [word for word in simple_preprocess(item) if word not in STOPWORDS]
        means.append(vectors[[word for word in words if word in vectors]].mean(axis=0))
    rows = normalize_rows(np.array(means))
    pairs = np.triu_indices(len(means), 1)
    ratings = np.loadtxt(datapath("similarities0-1.txt"))
    return float(np.corrcoef((rows @ rows.T)[pairs], ratings[pairs])[0, 1])


def compute_lemma_recall(vectors: Vectors) -> float:
    common = [word for word in top_n_list("en", LISTED_WORD_COUNT // 3) if word in vectors]
    pairs = (
        load_english_lexicon().find_inflections(pl.Series(common)).select("form", "lemma").unique()
    )
    ordered = sorted(pairs.filter(pl.col("lemma").is_in(vectors.keys)).rows())
    sampled = ordered[:: len(ordered) // 1000 + 1]
    results = vectors.neighbours([form for form, _ in sampled])
    return np.mean(
        [lemma in dict(neighbors) for (_, lemma), neighbors in zip(sampled, results, strict=True)]
    )


def compute_retained_fraction(before: Vectors, after: Vectors, words: list[str]) -> float:
    """Return the fraction of the 10 nearest keys in `before` that are in the top 50 of `after`."""
    results = zip(before.neighbours(words, 10), after.neighbours(words, 50), strict=True)
    return float(np.mean([key in dict(new) for old, new in results for key, _ in old]))


def get_measures(extra_directory: Path | None) -> dict[str, Callable[[Vectors], float]]:
    """Return the measures by title. `extra_directory` has further lists like `LIST_DIRECTORY`."""
    measures = {
        "Family analogies": partial(compute_analogy_accuracy, section="family"),
        "Analogies between opposites": partial(compute_analogy_accuracy, section="gram2"),
        "All analogies, in lower case": partial(compute_analogy_accuracy, fold=str.lower),
    }
    for label, directory in {"": LIST_DIRECTORY, ", second list": extra_directory}.items():
        if directory:
            measures[f"A name's group among its 50 nearest{label}"] = partial(
                compute_group_recall, path=directory / "name-groups.tsv"
            )
            measures[f"Median rank of a modern neighbor{label}"] = partial(
                compute_median_rank, path=directory / "modern-senses.tsv"
            )
    return measures | {
        "Rare spellings among common words' five nearest": compute_rare_neighbor_fraction,
        "Lemma in an inflection's top ten": compute_lemma_recall,
        "Lee documents, mean of content words": compute_lee_correlation,
    }
