"""Measure how far enriching moves antonyms apart, and rewrite the table in docs/limits.md.

python benchmarks/antonyms.py inputs/word2vec-44k.txt
"""

import argparse
from pathlib import Path

import numpy as np
from pages import replace_table

import wordgraft as wg
from wordgraft._io.display import format_markdown_table
from wordgraft._math.linalg import normalize_rows
from wordgraft.analysis import antonym_pairs

COMMON_WORD_COUNT = 3000
EXAMPLE_PAIRS = [("good", "bad"), ("hot", "cold")]
RUNS = {
    "default": {},
    "--no-teacher": {"teacher": False},
    "--no-wordnet": {"wordnet": False},
    "--no-wordnet --no-teacher": {"wordnet": False, "teacher": False},
}


def compute_ranks(vectors: wg.Vectors, pairs: list[tuple[str, str]]) -> np.ndarray:
    """Return each second word's rank among the first word's neighbors. The nearest has rank 1."""
    first, second = np.array([[vectors.index[word] for word in pair] for pair in pairs]).T
    rows = normalize_rows(vectors.matrix)
    cosines = rows[first] @ rows.T  # (pair_count, word_count)
    return (cosines > cosines[np.arange(len(pairs)), second, None]).sum(axis=1)


def format_row(title: str, vectors: wg.Vectors, pairs: list[tuple[str, str]]) -> list[str]:
    ranks = compute_ranks(vectors, pairs)
    cells = [f"{rank:,.0f}" for rank in (*compute_ranks(vectors, EXAMPLE_PAIRS), np.median(ranks))]
    return [title, *cells, f"{np.mean(ranks <= 10):.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vectors", type=Path)
    vectors = wg.load(parser.parse_args().vectors)
    common = set(wg.sample().keys[:COMMON_WORD_COUNT]) & set(vectors.keys)
    pairs = [pair for pair in antonym_pairs() if common.issuperset(pair)]
    rows = [format_row("input", vectors, pairs)]
    rows += [format_row(name, wg.enrich(vectors, **flags), pairs) for name, flags in RUNS.items()]
    examples = [f"{first} to {second}" for first, second in EXAMPLE_PAIRS]
    header = ["", *examples, f"Median of {len(pairs)} pairs", "In the top ten"]
    replace_table("limits.md", "antonyms", format_markdown_table(header, rows))


if __name__ == "__main__":
    main()
