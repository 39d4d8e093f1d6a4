"""Draw the README's picture from the run that `wordgraft demo` shows. It needs the [plot] extra.

Usage: python scripts/readme_picture.py [OUTPUT]
"""

import sys
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wordgraft import Vectors
from wordgraft.cli.demo_data import Demo, run_demo

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "neighbours.svg"
WORDS = ("difficult", "cheap", "skype")
NEIGHBOR_COUNT = 6
ADDED_COLOR = "#0b62b0"
REMOVED_COLOR = "#b3500a"
KEPT_COLOR = "#333333"
CAPTION_COLOR = "#666666"


def rank_neighbors(vectors: Vectors, word: str) -> dict[str, int]:
    """Return each other word's rank among the neighbors of `word`, nearest first."""
    neighbors = vectors.most_similar(word, topn=len(vectors))
    return {other: rank for rank, (other, _) in enumerate(neighbors, start=1)}


def draw_word(axes: Axes, demo: Demo, word: str) -> None:
    before = rank_neighbors(demo.before, word)
    after = rank_neighbors(demo.after, word)
    for other in list(before)[:NEIGHBOR_COUNT]:
        if after[other] <= NEIGHBOR_COUNT:
            axes.text(-0.12, before[other], other, color=KEPT_COLOR, ha="right", va="center")
            axes.plot([-0.08, 0.08], [before[other], after[other]], color="#aaaaaa", linewidth=1)
        else:
            label = f"{other} (now {after[other]:,})"
            axes.text(-0.12, before[other], label, color=REMOVED_COLOR, ha="right", va="center")
    for other in list(after)[:NEIGHBOR_COUNT]:
        if before[other] <= NEIGHBOR_COUNT:
            axes.text(0.12, after[other], other, color=KEPT_COLOR, va="center")
        else:
            label = f"{other} (was {before[other]:,})"
            axes.text(0.12, after[other], label, color=ADDED_COLOR, va="center")

    status = "the sources know it" if word in demo.graft.taught else "hidden from every source"
    axes.text(0, -1.9, word, ha="center", fontsize=13, fontweight="bold")
    axes.text(0, -1.1, status, ha="center", color=CAPTION_COLOR, fontstyle="italic")
    axes.text(-0.12, 0, "before", ha="right", va="center", fontweight="bold")
    axes.text(0.12, 0, "after", va="center", fontweight="bold")
    axes.set(xlim=(-1, 1), ylim=(NEIGHBOR_COUNT + 0.6, -2.7))
    axes.set_axis_off()


def draw_figure(demo: Demo) -> Figure:
    figure = Figure(figsize=(10.5, 2.7), layout="constrained", facecolor="white")
    for axes, word in zip(figure.subplots(1, len(WORDS)), WORDS, strict=True):
        draw_word(axes, demo, word)
    caption = f"Nearest neighbours among {len(demo.before):,} GloVe vectors. The numbers are ranks."
    figure.supxlabel(caption, color=CAPTION_COLOR, fontsize=9)
    return figure


if __name__ == "__main__":
    # With a fixed salt and no date, the same run gives the same file.
    mpl.rcParams.update({"font.size": 9.5, "svg.hashsalt": "wordgraft"})
    draw_figure(run_demo()).savefig(
        sys.argv[1] if sys.argv[1:] else PICTURE, metadata={"Date": None}
    )
