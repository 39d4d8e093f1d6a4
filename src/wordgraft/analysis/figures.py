"""The papers' scatter plots of words: their data as panels, and their Matplotlib figures."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from wordgraft._math.linalg import normalize_rows
from wordgraft._runtime.validation import require_extra
from wordgraft.analysis.labels import escape_label, label_points
from wordgraft.analysis.segmentation import Segmentation, movers
from wordgraft.errors import InputError
from wordgraft.evaluation.scoring import VectorsArgument, open_named_sources
from wordgraft.vectors import VectorSource

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABELED_MOVERS = 8
MAX_LABELS = 120
MIN_POINTS = 5
MAX_POINTS = 1000
MAX_PERPLEXITY = 30  # scikit-learn's default.
# The color-blind safe palette of Okabe and Ito, without yellow. Markers serve grayscale print.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "o^sDvPX"
MIN_PANEL_INCHES = 4.5
LABELS_PER_SQUARE_INCH = 2.5
LEGEND_SUFFIXES = {None: "", True: ", taught", False: ", not taught"}

WordSelection = Sequence[str] | Mapping[str, Sequence[str]] | None


@dataclass(frozen=True, eq=False)
class Panel:
    """One scatter plot of a figure."""

    title: str
    points: pl.DataFrame
    """word, category, taught, x and y. `category` and `taught` may be null."""
    labels: Sequence[str]
    """The words to label, in order of priority."""
    axis_name: str


def plot_segmentation(
    panels: Mapping[str, Segmentation],
    *,
    taught: Collection[str] | None = None,
    labels: Sequence[str] | None = None,
) -> "Figure":
    """Return a Matplotlib figure of two categories in several spaces, as Both et al.'s Figure 3.

    Args:
        panels: A result of `segment` for each panel title.
        taught: The words to draw with filled markers. The others are then hollow.
        labels: The words to label. By default, the homonyms that shift most between the first
            panel and the last.

    Returns:
        The figure, which `savefig` writes to a file.

    Raises:
        InputError: `panels` is empty.
        MissingExtraError: The `plot` extra is not installed.
    """
    if not panels:
        raise InputError("panels is empty. Pass a mapping from titles to results of segment().")
    if labels is None:
        results = list(panels.values())
        homonyms = movers(results[0], results[-1]).filter("homonym")
        by_shift = homonyms.sort(pl.col("shift").abs(), descending=True)
        labels = by_shift["word"].head(MAX_LABELED_MOVERS).to_list()
    caption = "{0}\nseparation {1.separation:.2f}, {1.accuracy:.1%} on their own side"
    titled = {caption.format(title, result): result for title, result in panels.items()}
    return draw_panels(build_category_panels(titled, taught, labels))


def plot_sources(sources: VectorsArgument, words: WordSelection = None, seed: int = 0) -> "Figure":
    """Return a Matplotlib figure with a t-SNE map of each source, as ViEW's Figure 2.

    Args:
        sources: Vectors keyed by words, or their files: one, a list, or a mapping from titles.
        words: The keys to plot, or a mapping from categories to keys, which colors them. Keys
            that any source lacks are dropped, and at most 1,000 are sampled.
        seed: The random seed of the sample and of t-SNE.

    Returns:
        The figure, which `savefig` writes to a file.

    Raises:
        InputError: The sources share fewer than five of the words.
        MissingExtraError: The `plot` extra is not installed.
    """
    return draw_panels(build_tsne_panels(open_named_sources(sources), words, seed))


def build_category_panels(
    results: Mapping[str, Segmentation], taught: Collection[str] | None, labels: Sequence[str]
) -> list[Panel]:
    """Return one panel per title in `results`, all oriented like the first."""
    is_taught = pl.lit(None, pl.Boolean)
    if taught is not None:
        taught_keys = pl.Series(list(taught), dtype=pl.String).implode()
        is_taught = pl.any_horizontal(pl.col("word", "key").is_in(taught_keys))
    first = next(iter(results.values()))
    columns = "word", "category", is_taught.alias("taught"), "x", "y"
    panels = []
    for title, result in results.items():
        points = result.match_orientation(first).words.select(columns)
        panels.append(Panel(title, points, labels, "principal component"))
    return panels


def build_tsne_panels(
    sources: Mapping[str, VectorSource], words: WordSelection, seed: int
) -> list[Panel]:
    """Return one panel per source. A word in several categories stays in the first."""
    require_extra("plot", "sklearn")
    from sklearn.manifold import TSNE

    rows: list[tuple[str, str | None]]
    if isinstance(words, Mapping):
        rows = [(word, category) for category in words for word in words[category]]
    else:
        keys = next(iter(sources.values())).get_word_table()["key"] if words is None else words
        rows = [(key, None) for key in keys]
    table = pl.DataFrame(rows, {"word": pl.String, "category": pl.String}, orient="row")
    table = table.unique("word", keep="first", maintain_order=True)
    for source in sources.values():
        table = table.filter(pl.col("word").is_in(source.get_word_table()["key"].implode()))
    if len(table) < MIN_POINTS:
        raise InputError(
            f"A map needs {MIN_POINTS} words that {' and '.join(sources)} all have, "
            f"and there are {len(table)}. Check that the sources are keyed by words."
        )
    sample = np.random.default_rng(seed).permutation(len(table))[:MAX_POINTS]
    labels = table["word"].gather(sample[:MAX_LABELS]).to_list()
    table = table[np.sort(sample)].with_columns(taught=pl.lit(None, pl.Boolean))
    keys = table["word"].to_list()
    # t-SNE needs three neighbors per unit of perplexity.
    tsne = TSNE(perplexity=min(MAX_PERPLEXITY, (len(keys) - 1) / 3), random_state=seed)
    panels = []
    for name, source in sources.items():
        x, y = tsne.fit_transform(normalize_rows(source.take(keys)[keys])).T
        title = f"{name}: {len(keys):,} words"
        panels.append(Panel(title, table.with_columns(x=x, y=y), labels, "t-SNE"))
    return panels


def collect_points(panels: Sequence[Panel]) -> pl.DataFrame:
    """Return the points of all panels, with the panel's letter in the column `panel`."""
    return pl.concat(
        panel.points.select(pl.lit(_format_letter(index)).alias("panel"), pl.all())
        for index, panel in enumerate(panels)
    )


def draw_panels(panels: Sequence[Panel]) -> "Figure":
    """Draw a grid of panels, with one color per category and hollow markers for untaught words."""
    require_extra("plot", "matplotlib")
    from matplotlib.figure import Figure

    column_count = len(panels) if len(panels) <= 3 else 2
    row_count = math.ceil(len(panels) / column_count)
    label_count = max(len(panel.labels) for panel in panels)
    inches = max(MIN_PANEL_INCHES, math.sqrt(label_count / LABELS_PER_SQUARE_INCH))
    figure = Figure((inches * column_count, inches * row_count), dpi=150, layout="constrained")
    categories = collect_points(panels)["category"].unique(maintain_order=True).to_list()
    for index, panel in enumerate(panels):
        ax = figure.add_subplot(row_count, column_count, index + 1, xticks=[], yticks=[])
        ax.margins(0.12)
        ax.spines[:].set_color("0.8")
        ax.set_title(escape_label(f"({_format_letter(index)}) {panel.title}"), size=10, loc="left")
        ax.set(xlabel=f"{panel.axis_name} 1", ylabel=f"{panel.axis_name} 2")
        _draw_points(ax, panel.points, categories)
    if categories != [None]:
        legend = {str(dots.get_label()): dots for ax in figure.axes for dots in ax.collections}
        figure.legend(
            legend.values(), legend, loc="outside lower center", ncols=4, frameon=False, fontsize=9
        )
    figure.draw_without_rendering()
    # Label positions depend on the layout, so freeze it.
    figure.set_layout_engine("none")
    for ax, panel in zip(figure.axes, panels, strict=True):
        label_points(ax, panel.points, panel.labels)
    return figure


def _format_letter(index: int) -> str:
    """Return a to z, then aa, bb and so on."""
    return chr(ord("a") + index % 26) * (index // 26 + 1)


def _draw_points(ax: "Axes", points: pl.DataFrame, categories: Sequence[str | None]) -> None:
    groups = points.partition_by("category", "taught", as_dict=True)
    for category, color, marker in zip(categories, cycle(COLORS), cycle(MARKERS)):
        for taught, suffix in LEGEND_SUFFIXES.items():
            if (group := groups.get((category, taught))) is not None:
                dots = ax.scatter(group["x"], group["y"], s=18, marker=marker, alpha=0.8)
                dots.set(facecolor="none" if taught is False else color, edgecolor=color)
                dots.set(linewidth=0.8, label=escape_label(f"{category}{suffix}"))
