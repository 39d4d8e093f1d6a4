"""Scatter plot labels that overlap no marker and no other label."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from wordgraft._io.display import escape_control_characters
from wordgraft._math.linalg import Float64Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lengths are in typographic points, so that every file format has the same layout.
POINTS_PER_INCH = 72
FONT_SIZE = 8
MARKER_RADIUS = 3
PADDING = 1  # Text width varies slightly between file formats.
# Candidate offsets of a label from its point. A leader line joins the two.
DISTANCES = (5.5, 9, 14, 20, 28, 38, 50, 65, 85)
DIRECTION_COUNT = 24
LINE_SAMPLES = 12  # The number of positions at which a leader line is tested for overlap.


def label_points(ax: "Axes", points: pl.DataFrame, words: Sequence[str]) -> None:
    """Label each of `words` at the nearest free position, or skip it if there is none.

    `points` has the columns word, x and y of every marker. The figure's layout must be final.
    """
    scale = POINTS_PER_INCH / ax.figure.dpi
    bounds = ax.bbox.get_points() * scale
    to_data = ax.transData.inverted().transform
    coordinates = points.select("x", "y").to_numpy()
    point_by_word = dict(zip(points["word"], coordinates, strict=True))
    centers = ax.transData.transform(coordinates) * scale
    # Each box is a row of left, bottom, right and top.
    obstacles = np.hstack([centers - MARKER_RADIUS, centers + MARKER_RADIUS])
    label_boxes = np.empty((0, 4))
    for word in filter(point_by_word.__contains__, words):
        label = ax.text(0, 0, escape_label(word), fontsize=FONT_SIZE, ha="center", va="center")
        half_size = np.array(label.get_window_extent().size) * scale / 2 + PADDING
        origin = ax.transData.transform(point_by_word[word]) * scale
        boxes, lines = _list_candidates(origin, half_size)
        is_free = ((boxes[:, :2] >= bounds[0]) & (boxes[:, 2:] <= bounds[1])).all(axis=1)
        is_free &= ~_find_overlaps(boxes, obstacles)
        is_free &= ~_find_overlaps(lines, label_boxes).any(axis=1)
        if not is_free.any():
            label.remove()
            continue
        best = int(np.argmax(is_free))
        label.set(position=to_data((boxes[best, :2] + half_size) / scale), in_layout=False)
        endpoints = np.array([point_by_word[word], to_data(lines[best, -1, :2] / scale)])
        ax.plot(*endpoints.T, color="0.3", linewidth=0.4, scalex=False, scaley=False)
        label_boxes = np.vstack([label_boxes, boxes[best]])
        obstacles = np.vstack([obstacles, boxes[best], lines[best]])


def escape_label(text: str) -> str:
    """Escape control characters other than newlines, and Matplotlib's math delimiter."""
    return "\n".join(map(escape_control_characters, text.split("\n"))).replace("$", r"\$")


def _list_candidates(
    origin: Float64Array, half_size: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return label boxes (n, 4), nearest first, and their leader lines (n, LINE_SAMPLES, 4)."""
    angles = np.linspace(0, 2 * np.pi, DIRECTION_COUNT, endpoint=False)
    directions = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]), (len(DISTANCES), 1))
    offsets = directions * np.repeat(DISTANCES, DIRECTION_COUNT)[:, None]
    # The side or corner of the box that faces the point touches the end of the line.
    centers = origin + offsets + np.clip(2 * directions, -1, 1) * half_size
    samples = origin + offsets[:, None] * np.linspace(0, 1, LINE_SAMPLES)[:, None]
    return np.hstack([centers - half_size, centers + half_size]), np.tile(samples, 2)


def _find_overlaps(boxes: Float64Array, obstacles: Float64Array) -> np.ndarray:
    """Return whether each of `boxes` (..., 4) overlaps any of `obstacles` (n, 4)."""
    left, bottom, right, top = np.moveaxis(boxes, -1, 0)[..., None]
    overlaps_x = (left < obstacles[:, 2]) & (obstacles[:, 0] < right)
    overlaps_y = (bottom < obstacles[:, 3]) & (obstacles[:, 1] < top)
    return np.asarray((overlaps_x & overlaps_y).any(axis=-1))
