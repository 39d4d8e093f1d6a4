"""Score side information for film vectors: recall of related films, and genre purity.

Usage: python benchmarks/items.py DIRECTORY

DIRECTORY has the MovieLens files that docs/own-sources.md describes. The script rewrites that
page's table.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from pages import replace_table

import wordgraft as wg
from wordgraft._io.display import format_markdown_table

INPUTS = {"SVD": "ml-svd.bin", "item2vec": "ml-i2v.bin"}
NEIGHBOR_COUNT = 10


def read_genres(path: Path) -> dict[str, set[str]]:
    """Return the genres of each film that has any."""
    rows = pl.read_csv(path, separator="\t").drop_nulls().rows()
    return {film: set(genres.split("|")) for film, genres in rows}


def compute_purity(vectors: wg.Vectors, genres: dict[str, set[str]], films: list[str]) -> float:
    """Return the mean Jaccard index of the genres of `films` with those of their neighbors."""
    indices = [
        len(genres[film] & genres.get(other, set())) / len(genres[film] | genres.get(other, set()))
        for film, neighbors in zip(films, vectors.neighbours(films, NEIGHBOR_COUNT), strict=True)
        for other, _ in neighbors
    ]
    return float(np.mean(indices))


def main(directory: Path) -> None:
    warnings.simplefilter("ignore", wg.WordgraftWarning)
    genres = read_genres(directory / "ml-genres-all.tsv")
    hidden = sorted(genres.keys() - read_genres(directory / "ml-genres-shown.tsv").keys())
    multi_hot, tuning = directory / "ml-genres.bin", directory / "ml-pairs-dev.tsv"
    runs = {
        "input": None,
        "genres, as multi-hot vectors": {"side": multi_hot},
        "genres, as a table": {"side": directory / "ml-genres-shown.tsv"},
        "free tags, as a table": {"side": directory / "ml-tags.tsv"},
        "multi-hot genres, tuned": {"side": multi_hot, "tune_on": tuning},
    }
    rows = []
    for name, options in runs.items():
        rows.append([name])
        for file in INPUTS.values():
            vectors = (
                wg.enrich(directory / file, **options) if options else wg.load(directory / file)
            )
            recall = wg.evaluate(vectors, related=directory / "ml-pairs-test.tsv")[0].score
            purity = compute_purity(vectors, genres, hidden)
            rows[-1] += [f"{100 * recall:.2f}", f"{100 * purity:.1f}"]
    header = ["", *(f"{name}: {measure}" for name in INPUTS for measure in ("recall", "purity"))]
    replace_table("own-sources.md", "items", format_markdown_table(header, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
