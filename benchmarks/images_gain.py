"""What files from `wordgraft images` add to word vectors, alone and beside the bundled prototypes.

Changes are from the default recipe without any images.
"""

import argparse
from pathlib import Path

import numpy as np

import wordgraft as wg
from wordgraft._io.display import format_markdown_table


def shuffle_rows(vectors):
    """Return `vectors` with the rows permuted among the keys."""
    rows = np.random.default_rng(0).permutation(vectors.matrix)
    return wg.Vectors(vectors.keys, rows, "shuffled")


def format_score(score):
    if score.change is None:
        return f"{score.spearman:.3f}"
    return f"{score.spearman:.3f} ({score.change:+.3f}; {score.low:+.3f} to {score.high:+.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", help="English word vectors")
    parser.add_argument("visual", nargs="+", type=Path, help="outputs of `wordgraft images`")
    parser.add_argument("--on", nargs="+", default=["men"], help="rating sets, by name or file")
    arguments = parser.parse_args()
    text = wg.load(arguments.vectors)
    benchmarks = [wg.load_benchmark(name) for name in arguments.on]
    sources = {"none": "none", "bundled": "bundled"}
    for path in arguments.visual:
        photos = wg.load(path)
        sources[path.stem] = photos
        sources[f"{path.stem}, shuffled"] = shuffle_rows(photos)
        sources[f"{path.stem} and bundled"] = [photos, "bundled"]
    enriched = {name: wg.enrich(text, images=images) for name, images in sources.items()}
    scores = wg.evaluate(enriched, benchmarks)
    names = [benchmark.name for benchmark in benchmarks]
    rows = [[row, *(format_score(scores.get(name, row)) for name in names)] for row in sources]
    print(format_markdown_table(["images", *names], rows))


if __name__ == "__main__":
    main()
