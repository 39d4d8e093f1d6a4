"""Score the sentence recipe beside its baselines, and rewrite the tables in docs/sentences.md.

    pip install ".[teacher]" wordfreq bm25s PyStemmer
    python benchmarks/sentences.py DATA VECTORS [--tables search general languages teacher]

DATA has stsb-{dev,test,es-dev,ru-dev}.tsv, banking77.tsv, agnews.tsv, and the collections
cranfield/, nfcorpus/, med/ and cisi/. VECTORS has glove-343k.bin, word2vec-44k.txt, es.bin and
ru.bin. The potion models and the teacher are downloaded.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import bm25s
import numpy as np
import Stemmer
from pages import replace_table
from wordfreq import get_frequency_dict

import wordgraft as wg
from wordgraft._io.display import format_markdown_table
from wordgraft._math.linalg import compute_eigenpairs, scale_rows
from wordgraft.evaluation.search import DEPTH, compute_ndcg, read_collection, read_documents
from wordgraft.vectors.texts import TextEncoder

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
COLLECTIONS = {"cranfield": "Cranfield", "nfcorpus": "NFCorpus", "med": "MED", "cisi": "CISI"}
Rows = Iterator[tuple[str, list[float]]]


def load_model(directory: Path, name: str) -> wg.Vectors:
    return wg.load(f"minishlab/{name}" if name.startswith("potion") else directory / name)


def truncate_columns(vectors: wg.Vectors, width: int) -> wg.Vectors:
    truncated = wg.Vectors(vectors.keys, vectors.matrix[:, :width])
    truncated.origin = vectors.origin
    return truncated


def apply_zipfian_whitening(vectors: wg.Vectors) -> wg.Vectors:
    """Yokoi, Bao, Kurita and Shimodaira (2024): center and whiten, weighted by word frequency."""
    word_frequencies = get_frequency_dict("en")
    encoder = TextEncoder(vectors)
    values = np.array(list(word_frequencies.values()))
    cases = list(word_frequencies), [word.capitalize() for word in word_frequencies]
    frequencies = np.maximum(*(values @ encoder.count_tokens(words) for words in cases))
    frequencies /= frequencies.sum()
    centered = vectors.matrix - frequencies.astype(np.float32) @ vectors.matrix
    weighted = scale_rows(centered[frequencies > 0], np.sqrt(frequencies[frequencies > 0]))
    variances, axes = compute_eigenpairs(weighted.T @ weighted)
    return wg.Vectors(vectors.keys, centered @ (axes / np.sqrt(variances)).astype(np.float32))


def score_bm25(collection: Path, stemmer: Stemmer.Stemmer | None) -> float:
    task = read_collection(collection)
    ids, documents = zip(*read_documents(task.corpus), strict=True)
    index = bm25s.BM25()
    options = {"stemmer": stemmer, "show_progress": False}
    index.index(bm25s.tokenize(list(documents), **options), show_progress=False)
    queries = bm25s.tokenize(list(task.queries.values()), **options)
    results, _ = index.retrieve(queries, k=DEPTH, show_progress=False)
    rankings = [[ids[row] for row in rows] for rows in results]
    return float(np.mean(list(map(compute_ndcg, rankings, map(task.grades.get, task.queries)))))


def score_search(encoder: wg.Vectors, collection: Path) -> float:
    return wg.evaluate(encoder, search=collection).rows[0].score


def score_pairs(encoder: wg.Vectors, *paths: Path) -> list[float]:
    return [row.score for row in wg.evaluate(encoder, list(paths)).rows]


def adapt_model(model: wg.Vectors, collection: Path, **options: object) -> wg.Vectors:
    return wg.enrich(model, "sentences", corpus=collection / "corpus.jsonl", **options)


def measure_search(data: Path, vectors: Path) -> Rows:
    collections = [data / name for name in COLLECTIONS]
    rows = {
        "BM25": [score_bm25(path, None) for path in collections],
        "BM25, stemmed": [score_bm25(path, Stemmer.Stemmer("english")) for path in collections],
    }
    yield from ((name, [*scores, np.mean(scores)]) for name, scores in rows.items())
    for name in "potion-base-8M", "potion-retrieval-32M", "glove-343k.bin":
        model = load_model(vectors, name)
        scores = [score_search(model, path) for path in collections]
        yield Path(name).stem, [*scores, np.mean(scores)]
        for label, add_words in ("with --corpus", False), ("with --corpus --add-words", True):
            scores = [
                score_search(adapt_model(model, path, add_words=add_words), path)
                for path in collections
            ]
            yield label, [*scores, np.mean(scores)]


def measure_general(data: Path, vectors: Path) -> Rows:
    potions = "potion-base-8M", "potion-base-32M", "potion-retrieval-32M"
    for name in *potions, "glove-343k.bin", "word2vec-44k.txt":
        model = load_model(vectors, name)
        encoders = {Path(name).stem: model}
        if name not in potions:
            encoders["Zipfian whitening"] = apply_zipfian_whitening(model)
        encoders["sentences"] = wg.enrich(model, "sentences")
        for label, encoder in encoders.items():
            scores = score_pairs(encoder, data / "stsb-dev.tsv", data / "stsb-test.tsv")
            scores += [score_search(encoder, data / collection) for collection in COLLECTIONS]
            classes = wg.evaluate(encoder, classes=[data / "banking77.tsv", data / "agnews.tsv"])
            yield label, scores + [row.score for row in classes.rows]


def measure_languages(data: Path, vectors: Path) -> Rows:
    paths = {language: data / f"stsb-{language}-dev.tsv" for language in ("es", "ru")}
    scores: dict[str, list[float]] = {}
    for language, path in paths.items():
        model = load_model(vectors, f"{language}.bin")
        scores.setdefault("word vectors", []).extend(score_pairs(model, path))
        for recipe in "default", "sentences":
            encoder = wg.enrich(model, recipe)
            scores.setdefault(recipe, []).extend(score_pairs(encoder, path))
    yield from scores.items()
    model = load_model(vectors, "potion-multilingual-128M")
    yield "potion-multilingual-128M", score_pairs(model, *paths.values())


def measure_teacher(data: Path, vectors: Path) -> Rows:
    collection = data / "cranfield"
    for name in "potion-base-8M", "glove-343k.bin":
        model = load_model(vectors, name)
        for flag, teacher in ("", True), (" --teacher", TEACHER):
            encoder = adapt_model(model, collection, teacher=teacher)
            widths = encoder.width, 128, 64
            scores = [
                score_search(truncate_columns(encoder, width), collection) for width in widths
            ]
            scores += score_pairs(encoder, data / "stsb-dev.tsv")
            yield f"{Path(name).stem} --corpus{flag}", scores


TABLES = {
    "search": (measure_search, [*COLLECTIONS.values(), "Mean"]),
    "general": (
        measure_general,
        ["STS-B dev", "STS-B test", *COLLECTIONS.values(), "Banking77", "AG News"],
    ),
    "languages": (measure_languages, ["Spanish", "Russian"]),
    "teacher": (measure_teacher, ["Cranfield", "First 128 columns", "First 64", "STS-B dev"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    for name in options.tables:
        measure, column_names = TABLES[name]
        rows = [
            [label, *(f"{score:.3f}" for score in scores)]
            for label, scores in measure(options.data, options.vectors)
        ]
        table = format_markdown_table(["", *column_names], rows)
        replace_table("sentences.md", f"{name} scores", table)


if __name__ == "__main__":
    main()
