"""How well vectors separate two categories, and which words shift between them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from wordgraft._math.linalg import compute_principal_axes, normalize_rows
from wordgraft.analysis.lexical import (
    DEFAULT_CATEGORIES,
    detect_lexicon,
    get_key_language,
    list_homonyms,
    list_members,
)
from wordgraft.errors import InputError, format_count, format_option
from wordgraft.lexicon import Lexicon
from wordgraft.vectors import open_vectors
from wordgraft.vectors.lookup import Lookup, VectorsLike, look_up_words

MIN_CATEGORY_WORDS = 3


class TooFewWordsError(InputError):
    """The vectors have too few words of a category."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Two categories in one vector space.

    Args:
        categories: The two category names.
        words: Each `word`, its `key`, its `category`, its coordinates `x` and `y` on the first two
            principal components, and its `margin`: its cosine with the centroid of the rest of its
            category, minus that with the centroid of the other category.
        lexicon: The lexicon of the words' language, if one fits.
    """

    categories: tuple[str, str]
    words: pl.DataFrame
    lexicon: Lexicon | None = None

    @property
    def separation(self) -> float:
        """The distance between the categories (d′), in within-category standard deviations."""
        margins = [
            self.words.filter(category=name)["margin"].to_numpy() for name in self.categories
        ]
        deviation = np.sqrt(np.mean([margin.var() for margin in margins]))
        # Margins are float32, so a smaller deviation is rounding error.
        return float(sum(margin.mean() for margin in margins) / max(deviation, 1e-6))

    @property
    def accuracy(self) -> float:
        """The fraction of words that are closer to their category than to the other."""
        return float(np.mean(self.words["margin"].to_numpy() > 0))

    def match_orientation(self, other: "Segmentation") -> "Segmentation":
        """Align the arbitrary sign of `y` with another segmentation.

        Args:
            other: A segmentation of the same words in another space.

        Returns:
            A copy whose `y` correlates positively with that of `other`.
        """
        joined = self.words.join(other.words, on="word")
        sign = -1 if (joined["y"].dot(joined["y_right"]) or 0) < 0 else 1
        return replace(self, words=self.words.with_columns(pl.col("y") * sign))


def segment(
    vectors: VectorsLike,
    first: str | Iterable[str] = DEFAULT_CATEGORIES[0],
    second: str | Iterable[str] = DEFAULT_CATEGORIES[1],
    *,
    language: str | None = None,
) -> Segmentation:
    """Project the words of two categories and measure their separation. Words in both are dropped.

    Args:
        vectors: `Vectors` or a file.
        first: A noun of the vectors' language or of English, a synset id, or a list of words.
        second: The other category, in the same form.
        language: The code of the vectors' language, such as "de". By default it is detected.

    Returns:
        Each word's coordinates and margin, with the `separation` and `accuracy` of the categories.

    Raises:
        InputError: A category is unknown, or has fewer than three words in `vectors`.
    """
    source = open_vectors(vectors)
    lexicon = detect_lexicon(source, language)
    members = []
    for category in first, second:
        if not isinstance(category, str):
            members.append(list(category))
        elif lexicon is not None:
            members.append(list_members(category, lexicon))
        else:
            raise TooFewWordsError(
                f'No lexicon fits {source.name}, so its words in the category "{category}" are '
                f"unknown. Set {format_option('language')}, or pass a list of words."
            )
    names = (
        first if isinstance(first, str) else "first list",
        second if isinstance(second, str) else "second list",
    )
    lookup = look_up_words(source, members[0] + members[1], get_key_language(lexicon))
    return segment_lookup(lookup, names, members, lexicon)


def segment_lookup(
    lookup: Lookup, names: tuple[str, str], members: list[list[str]], lexicon: Lexicon | None
) -> Segmentation:
    """Run `segment` on two lists of `members` that are in `lookup`."""
    words = _tabulate_members(lookup, names, members)
    rows = normalize_rows(lookup.vectors[words["key"]])  # (word_count, dimension)
    is_first = (words["category"] == names[0]).to_numpy()
    centered = rows - rows.mean(axis=0)
    points = np.zeros((len(rows), 2), np.float32)
    points[:, : rows.shape[1]] = centered @ compute_principal_axes(centered, 2)
    if points[is_first, 0].mean() > 0:
        points[:, 0] *= -1  # The first category is on the left.
    sums = np.stack([rows[is_first].sum(axis=0), rows[~is_first].sum(axis=0)])
    labels = np.where(is_first, 0, 1)
    # Leave each word out of its centroid. Otherwise random vectors would appear to separate.
    contrasts = normalize_rows(sums[labels] - rows) - normalize_rows(sums[1 - labels])
    words = words.with_columns(x=points[:, 0], y=points[:, 1], margin=np.vecdot(rows, contrasts))
    return Segmentation(names, words, lexicon)


def movers(before: Segmentation, after: Segmentation) -> pl.DataFrame:
    """Return each word's `shift` toward its category, in ascending order.

    Args:
        before: The result of `segment` for the original vectors.
        after: The result for the changed vectors.

    Returns:
        Each `word`, its `category`, its margins `before` and `after`, their difference `shift`, and
        `homonym`, which is true for a word with unrelated senses. The margins are z-scores within
        the category, so a uniform scaling of cosines shifts no word.
    """
    margin = pl.col("margin")
    z_score = ((margin - margin.mean()) / margin.std()).over("category").fill_nan(0)
    words = before.words.select("word", "category", before=z_score)
    words = words.join(after.words.select("word", after=z_score), on="word")
    homonyms = list_homonyms(words["word"].to_list(), before.lexicon) if before.lexicon else []
    return words.with_columns(
        shift=pl.col("after") - pl.col("before"), homonym=pl.col("word").is_in(homonyms)
    ).sort("shift", "word")


def _tabulate_members(
    lookup: Lookup, names: tuple[str, str], members: list[list[str]]
) -> pl.DataFrame:
    """Return word, key and category for the keys with a nonzero row and exactly one category."""
    by_key = [{lookup.keys[word]: word for word in words if word in lookup} for words in members]
    usable = {key for key in by_key[0].keys() ^ by_key[1].keys() if lookup.vectors[key].any()}
    rows = []
    for name, words in zip(names, by_key, strict=True):
        category_rows = [(word, key, name) for key, word in words.items() if key in usable]
        count = len(category_rows) if names[0] != names[1] else 0
        if count < MIN_CATEGORY_WORDS:
            raise TooFewWordsError(
                f"{lookup.vectors.name} has {format_count(count, 'word')} only in the category "
                f'"{name}", and a map needs {MIN_CATEGORY_WORDS}. Choose other categories.'
            )
        rows += category_rows
    return pl.DataFrame(rows, dict.fromkeys(("word", "key", "category"), pl.String), orient="row")
