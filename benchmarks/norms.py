"""Predict norms from plain and from enriched vectors, beside scikit-learn's RidgeCV.

Usage: python benchmarks/norms.py VECTORS NORMS...

Each of NORMS is a table of ratings, or a directory of them. Both methods use the same folds.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from pages import replace_table
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import wordgraft as wg
from wordgraft._io.display import format_markdown_table
from wordgraft.prediction.norms import read_norms
from wordgraft.vectors.lookup import look_up_words

ALPHAS = np.logspace(-3, 5, 17)


def score_columns(vectors, norms):
    """Yield each column's name, word count, and r and R² for RidgeCV and for wordgraft."""
    result = wg.predict_norms(vectors, norms, norms["word"])
    rated = norms.join(result.folds.unique("word"), on="word", maintain_order="left")
    matches = look_up_words(vectors, rated["word"])
    for column, count, r, r2 in result.accuracy.iter_rows():
        column_rows = rated.drop_nulls(column)
        rows = matches.vectors[[matches.keys[word] for word in column_rows["word"]]].astype(
            np.float64
        )
        ratings = column_rows[column].to_numpy()
        peer = cross_val_predict(
            RidgeCV(ALPHAS), rows, ratings, cv=PredefinedSplit(column_rows["fold"])
        )
        peer_cell = f"{np.corrcoef(ratings, peer)[0, 1]:.3f} ({r2_score(ratings, peer):.3f})"
        yield column, f"{count:,}", peer_cell, f"{r:.3f} ({r2:.3f})"


def main(source, *names):
    warnings.simplefilter("ignore", wg.WordgraftWarning)
    plain = wg.load(source)
    enriched = wg.enrich(plain)
    paths = [Path(name) for name in names]
    files = [
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    rows = []
    for norms in map(read_norms, files):
        pairs = zip(score_columns(plain, norms), score_columns(enriched, norms), strict=True)
        rows += [[*before, *after[2:]] for before, after in pairs]
    header = [f"r (R²) from {Path(source).name}", "words", "RidgeCV", "ours"]
    header += ["RidgeCV, enriched", "ours, enriched"]
    replace_table("evaluation.md", "norms", format_markdown_table(header, rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
