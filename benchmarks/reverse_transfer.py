"""Use word vectors as the source for image classes and graph entities.

    python benchmarks/reverse_transfer.py WORD_VECTORS SEMSIM GRAPH_DIRECTORY

GRAPH_DIRECTORY has CoDEx-S's train.txt, valid.txt, test.txt and labels.tsv. The script rewrites a
table of docs/own-words.md.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from pages import replace_table
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge

import wordgraft as wg
from wordgraft._io.display import format_markdown_table
from wordgraft._math.linalg import normalize_rows
from wordgraft.bundled import bundled_vectors
from wordgraft.evaluation import load_benchmark
from wordgraft.graph import read_triples

VARIANTS = {
    "Shuffled labels": {"shuffle": "side"},
    "Labels": {},
    "Labels at half weight": {"weight": {"side": 0.5}},
}
SEEDS = range(3)
TRIPLE_FRACTION = 0.25
RIDGE_PENALTY = 5  # The better of 1 and 5 for the input, on the validation split.


def build_variants(vectors: wg.Vectors, source: wg.Vectors) -> list[wg.Vectors]:
    """Return the input, and its enriched versions in the order of VARIANTS."""
    options = {"side": source, "images": "none"}  # The bundled images are one of the inputs.
    return [vectors, *(wg.enrich(vectors, **options, **extra) for extra in VARIANTS.values())]


def score_image_classes(words: wg.Vectors, semsim: str, seed: int) -> list[float]:
    """Teach a random half of the classes, and score SemSim on the pairs of the other half."""
    classes = bundled_vectors("prototypes")
    taught = np.random.default_rng(seed).permutation(classes.keys)[: len(classes) // 2].tolist()
    wordnet = wg.WordNet.bundled()
    labels = [wordnet.lemmas_of(wordnet.index[key])[0].replace("_", " ") for key in taught]
    source = wg.compose(words, pl.DataFrame({"entity": taught, "label": labels}), language="en")
    # A rated word stands for its most frequent sense that is a class.
    ratings = load_benchmark(semsim)
    class_by_word = {}
    for word in {word for pair in ratings.pairs for word in pair}:
        ids = [wordnet.ids[synset] for synset in wordnet.synsets_of(word, "n")]
        if (key := next(filter(classes.__contains__, ids), None)) and key not in taught:
            class_by_word[word] = key
    rated = zip(ratings.pairs, ratings.ratings, strict=True)
    pairs, expected = zip(*(r for r in rated if set(r[0]) <= class_by_word.keys()), strict=True)
    return [
        spearmanr([v.similarity(*map(class_by_word.get, pair)) for pair in pairs], expected)[0]
        for v in build_variants(classes, source)
    ]


def score_entities(words: wg.Vectors, directory: Path, seed: int) -> list[list[float]]:
    """Train TransE on a fraction of the triples, and return `predict_links` for each variant."""
    lines = pl.Series((directory / "train.txt").read_text("utf-8").splitlines())
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "triples.tsv")
        path.write_text("\n".join(lines.sample(fraction=TRIPLE_FRACTION, seed=seed)), "utf-8")
        graph = wg.read_graph(path)
    splits = [read_triples(directory / f"{name}.txt", graph) for name in ("train", "valid", "test")]
    entities = wg.TransE(seed=seed, threads=1).fit(graph, splits[1]).vectors(ids=True)
    known, test = (graph.encode(triples) for triples in (pl.concat(splits), splits[2]))
    known, test = (triples[(triples >= 0).all(axis=1)] for triples in (known, test))
    source = wg.compose(words, directory / "labels.tsv", language="en")
    return [
        predict_links(normalize_rows(vectors.matrix), graph.triples, test, known)
        for vectors in build_variants(entities, source)
    ]


def predict_links(rows, train, test, known) -> list[float]:
    """Return the filtered MRR of regressions from a query's row to its answer's row, and id.

    Enriching changes the space, so TransE's own translations no longer apply.
    """
    reciprocal_ranks = []
    for relation, columns in product(np.unique(test[:, 1]), ([0, 2], [2, 0])):
        train_pairs, (queries, answers), known_pairs = (
            triples[triples[:, 1] == relation][:, columns].T for triples in (train, test, known)
        )
        targets = np.eye(len(rows), dtype=np.float32)[train_pairs[1]]
        by_id = Ridge(RIDGE_PENALTY).fit(rows[train_pairs[0]], targets).predict(rows[queries])
        scores = np.stack([by_id @ rows @ rows.T, by_id])  # (2, query_count, entity_count)
        answer_scores = scores[:, np.arange(len(queries)), answers, None]
        is_known = np.zeros((len(rows), len(rows)), bool)
        is_known[tuple(known_pairs)] = True
        scores[:, is_known[queries]] = -np.inf
        ranks = 1 + (scores > answer_scores).sum(axis=2) + (scores == answer_scores).sum(axis=2) / 2
        reciprocal_ranks.append(1 / ranks)
    return np.hstack(reciprocal_ranks).mean(axis=1).tolist()


def main(words_path: str, semsim: str, directory: str) -> None:
    words = wg.load(words_path)
    classes = np.mean([score_image_classes(words, semsim, seed) for seed in SEEDS], axis=0)
    by_row, by_id = np.mean([score_entities(words, Path(directory), seed) for seed in SEEDS], 0).T
    scores = {
        "Image classes without a label: SemSim": classes,
        "CoDEx-S: MRR, predicting the answer's vector": by_row,
        "CoDEx-S: MRR, predicting the answer's id": by_id,
    }
    rows = [[name, *(f"{score:.3f}" for score in row)] for name, row in scores.items()]
    header = "Task", "Input", *VARIANTS
    replace_table("own-words.md", "labels", format_markdown_table(header, rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
