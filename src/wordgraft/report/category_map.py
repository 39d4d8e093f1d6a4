"""The report's maps of two categories, before and after, with non-overlapping labels."""

from collections.abc import Iterable, Sequence

import polars as pl

from wordgraft.analysis import Segmentation, movers
from wordgraft.analysis.segmentation import TooFewWordsError, segment_lookup
from wordgraft.lexicon import Lexicon
from wordgraft.vectors.lookup import Lookup

MAX_LABELED_MOVERS = 6
MIN_SHIFT = 0.1
MAX_LABELS = 20
# Lengths are in percent of a map on a phone screen.
MARGIN = 5
LETTER_WIDTH = 2.1
LABEL_GAP = 5
LINE_HEIGHT = 6
FLIP_THRESHOLD = 50  # Beyond this x, a label is drawn on the left of its point.


def build_category_map(
    lookups: Sequence[Lookup],
    categories: tuple[str, str],
    members: list[list[str]],
    lexicon: Lexicon | None,
    frequent_keys: Sequence[str],
) -> dict[str, object] | None:
    """Return the variables of map.html, or None if `lookups` have too few of the `members`."""
    if lexicon is None:
        return None

    def segment_words(words: set[str]) -> list[Segmentation]:
        subsets = [[word for word in category if word in words] for category in members]
        return [segment_lookup(lookup, categories, subsets, lexicon) for lookup in lookups]

    # Both maps must show the same words, so that their separations are comparable.
    words = {*members[0], *members[1]}
    for lookup in lookups:
        words = {
            word for word in words if word in lookup and lookup.vectors[lookup.keys[word]].any()
        }
    try:
        old, new = segment_words(words)
        if not old.words["word"].equals(new.words["word"]):
            old, new = segment_words(set(old.words["word"]) & set(new.words["word"]))
    except TooFewWordsError:
        return None
    homonyms = movers(old, new).filter("homonym")
    closer = homonyms.filter(pl.col("shift") > MIN_SHIFT)["word"].reverse()
    farther = homonyms.filter(pl.col("shift") < -MIN_SHIFT)["word"]
    word_by_key = dict(old.words.select("key", "word").iter_rows())
    frequent_words = [word_by_key[key] for key in frequent_keys if key in word_by_key]
    frames = [_scale_points(result.words) for result in (old, new.match_orientation(old))]
    top_movers = [*farther.head(MAX_LABELED_MOVERS), *closer.head(MAX_LABELED_MOVERS)]
    return {
        "panels": list(zip((old, new), map(pl.DataFrame.to_dicts, frames), strict=True)),
        "labels": _select_labels(frames, [*top_movers, *frequent_words, *old.words["word"]]),
        "closer": closer.to_list(),
        "farther": farther.to_list(),
    }


def _scale_points(words: pl.DataFrame) -> pl.DataFrame:
    """Convert `x` and `y` to percent, and mark the points whose label is `flipped` to the left."""
    position = pl.col("x", "y").cast(pl.Float64)
    fraction = ((position - position.min()) / (position.max() - position.min())).fill_nan(0.5)
    points = words.with_columns((fraction * (100 - 2 * MARGIN) + MARGIN).round(1))
    return points.with_columns(flipped=pl.col("x") > FLIP_THRESHOLD).sort("word")


def _select_labels(frames: Sequence[pl.DataFrame], candidates: Iterable[str]) -> list[str]:
    """Return the first `candidates` whose labels fit in all `frames` without overlap."""
    width = LABEL_GAP + LETTER_WIDTH * pl.col("word").str.len_chars()
    left = pl.col("x") - width * pl.col("flipped")
    boxes = pl.concat(frames).select("word", "y", left=left, right=left + width)
    boxes_by_word = boxes.rows_by_key("word")  # One box per frame.
    labels: list[str] = []
    clipped = set(boxes.filter((pl.col("left") < 0) | (pl.col("right") > 100))["word"])
    for word in (word for word in candidates if word not in clipped):
        pairs = (zip(boxes_by_word[word], boxes_by_word[other], strict=True) for other in labels)
        if len(labels) < MAX_LABELS and not any(
            _overlaps(*pair) for both in pairs for pair in both
        ):
            labels.append(word)
    return labels


def _overlaps(box: Sequence[float], other: Sequence[float]) -> bool:
    (y, left, right), (other_y, other_left, other_right) = box, other
    return abs(y - other_y) < LINE_HEIGHT and left <= other_right and other_left <= right
