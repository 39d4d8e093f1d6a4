"""Measure the antonym ratio, by which `enrich` recognizes enriched vectors without provenance.

python benchmarks/own_output.py glove-343k.bin word2vec-44k.txt de.bin

MIN_ANTONYM_RATIO must lie below every input's ratio and above every output's.
"""

import sys

import wordgraft as wg
from wordgraft.lexicon.detection import resolve_language
from wordgraft.sources.context import FitContext
from wordgraft.sources.lexicon import MIN_ANTONYM_RATIO, compute_antonym_ratio


def format_ratio(vectors: wg.Vectors) -> str:
    whitened = FitContext(vectors, resolve_language(vectors, None)).whitened
    ratio = compute_antonym_ratio(whitened.vocabulary, whitened.matrix)
    return "-" if ratio is None else f"{ratio:.2f}"


if __name__ == "__main__":
    print(f"The threshold is {MIN_ANTONYM_RATIO}.")
    for vectors in wg.sample(), *map(wg.load, sys.argv[1:]):
        full, narrow = map(format_ratio, (wg.enrich(vectors), wg.enrich(vectors, dim=50)))
        print(f"{vectors.name}: input {format_ratio(vectors)}, output {full}, at width 50 {narrow}")
