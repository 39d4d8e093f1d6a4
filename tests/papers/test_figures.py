import io
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft.analysis import Segmentation, plot_segmentation, plot_sources
from wordgraft.analysis.figures import build_category_panels
from wordgraft.errors import InputError
from wordgraft.papers.document import write_figure

pytest.importorskip("matplotlib")

SPECIAL_WORDS = [r"$\bad{$", "=1+1", "<b>&"]
WORDS = [*SPECIAL_WORDS, *(f"word{number}" for number in range(117))]
LABELS = WORDS[:15]


def make_segmentation(seed):
    """Return two clusters of 60 words, so dense that most label positions are occupied."""
    x, y = np.random.default_rng(seed).standard_normal((2, 120))
    x[60:] += 6
    categories = ["left"] * 60 + ["right"] * 60
    words = {"word": WORDS, "key": WORDS, "category": categories, "margin": np.abs(x - 3)}
    return Segmentation(("left", "right"), pl.DataFrame(words | {"x": x, "y": y}))


@pytest.mark.parametrize("dpi", [72, 200])
def test_labels_overlap_no_marker_and_no_other_label(dpi):
    figure = plot_segmentation(
        {"one": make_segmentation(0), "two": make_segmentation(1)}, labels=LABELS
    )
    figure.set_dpi(dpi)
    figure.draw_without_rendering()
    for ax in figure.axes:
        boxes = [text.get_window_extent() for text in ax.texts]
        assert len(boxes) == len(LABELS)
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        points = ax.transData.transform(np.vstack([dots.get_offsets() for dots in ax.collections]))
        radius = np.sqrt(ax.collections[0].get_sizes()[0]) / 2 * dpi / 72
        assert not any(box.padded(radius).count_contains(points) for box in boxes)


def test_plot_segmentation_letters_panels_and_draws_untaught_words_hollow():
    figure = plot_segmentation(
        {r"$\bad{$": make_segmentation(0), "b": make_segmentation(1)}, taught=WORDS[:10], labels=[]
    )
    figure.savefig(io.BytesIO())
    assert [ax.get_title("left")[:3] for ax in figure.axes] == ["(a)", "(b)"]
    series = [
        (dots.get_label(), len(dots.get_offsets()), len(dots.get_facecolor()))
        for dots in figure.axes[1].collections
    ]
    assert series == [
        ("left, taught", 10, 1),
        ("left, not taught", 50, 0),
        ("right, not taught", 60, 0),
    ]


def test_write_figure_writes_each_format_and_coordinates(tmp_path):
    panels = build_category_panels(
        {"one": make_segmentation(0), "two": make_segmentation(0)}, WORDS[:10], SPECIAL_WORDS
    )
    write_figure(tmp_path / "map", panels)
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert b"/Type3" not in (tmp_path / "map.pdf").read_bytes()
    svg = ElementTree.parse(tmp_path / "map.svg")
    assert {"(a) one", "(b) two", *SPECIAL_WORDS} <= {
        element.text for element in svg.iterfind(".//{*}text")
    }
    table = pl.read_csv(tmp_path / "map.csv").filter(panel="b")
    assert table["word"].to_list() == [SPECIAL_WORDS[0], "'=1+1", *WORDS[2:]]
    assert table["taught"].sum() == 10
    np.testing.assert_allclose(table.select("x", "y"), make_segmentation(0).words.select("x", "y"))


def test_plot_sources_shows_shared_words_by_category():
    pytest.importorskip("sklearn")
    rows = np.random.default_rng(0).standard_normal((14, 4)) / 10
    rows[:6, 0] += 1
    rows[6:, 1] += 1
    sources = {"one": wg.Vectors(WORDS[:14], rows), "two": wg.Vectors(WORDS[:12], rows[:12])}
    figure = plot_sources(sources, {"x": WORDS[:6], "y": WORDS[5:20]})
    for ax in figure.axes:
        first, second = (np.asarray(dots.get_offsets()) for dots in ax.collections)
        assert (len(first), len(second), len(ax.texts)) == (6, 6, 12)
        assert np.linalg.norm(first.mean(axis=0) - second.mean(axis=0)) > first.std(axis=0).max()
    assert len(plot_sources(sources["one"]).axes[0].collections[0].get_offsets()) == 14
    with pytest.raises(InputError, match="there are 1"):
        plot_sources(sources, words=WORDS[:1])
