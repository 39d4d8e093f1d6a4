"""A vocabulary's keys matched to a lexicon's senses, and the resulting sparse relations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft._math.sparse import SparseMatrix, build_sparse, drop_diagonal, normalize_row_sums
from wordgraft.lexicon.lexicon import Lexicon, may_be_equal


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The keys of some word vectors, matched to a lexicon.

    Attributes:
        words: Each key's `row` (from 0), `key`, `word`, `form` and `pos`.
        lexicon: The lexicon that supplies the senses.
        matches: One row per sense and key that can denote it. It has the lexicon's `sense`,
            `concept`, `pos`, `spelling` and `weight`; the key's `row`, `word`, `inflected` and
            `grammar`; and `owner` and `owner_word`, the row and word of the best-matching key.
            Only that key is aligned to the sense: "turkey" gets the bird and "Turkey" the country
            if both are present, and "bought" gets the verb only if "buy" is missing.
    """

    words: pl.DataFrame
    lexicon: Lexicon
    matches: pl.DataFrame

    @classmethod
    def from_words(cls, words: pl.DataFrame, lexicon: Lexicon) -> Self:
        """Match any rows of a word table to `lexicon`. The rows are renumbered from 0."""
        words = _renumber_rows(words)
        return cls(words, lexicon, _match_senses(words, lexicon))

    def extend_words(self, words: pl.DataFrame) -> Self:
        """Replace the word table with one that appends words, which get no senses."""
        return replace(self, words=_renumber_rows(words))

    def exclude_words(self, hidden: NDArray[np.bool]) -> Self:
        """Exclude the rows masked by `hidden` from all senses and definitions, keeping indices."""
        is_visible = ~pl.Series(hidden)
        words = self.words.with_columns(form=pl.when(is_visible).then("form"))
        kept = is_visible.gather(self.matches["row"]) & is_visible.gather(self.matches["owner"])
        return replace(self, words=words, matches=self.matches.filter(kept))

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def best_matches(self) -> pl.DataFrame:
        """The rows of `matches` that align a word to a sense."""
        return self.matches.unique("sense", keep="first", maintain_order=True)

    @cached_property
    def senses(self) -> SparseMatrix:
        """The `(word_count, concept_count)` sense frequencies. Each nonzero row sums to 1."""
        shape = len(self), len(self.lexicon.concepts)
        owned = self.best_matches
        return normalize_row_sums(
            build_sparse(owned["row"], owned["concept"], owned["weight"], shape)
        )

    @cached_property
    def key_senses(self) -> SparseMatrix:
        """Like `senses`, but an inflection or another spelling also has its lemma's senses."""
        inflected = pl.col("inflected")
        # "Apple" takes no sense that "apple" has.
        same_case = has_capital(pl.col("word")) == has_capital(pl.col("owner_word"))
        # A lemma takes only its own senses, since affix rules also match unrelated words.
        matches = self.matches.select("row", "concept", "weight", inflected, same_case=same_case)
        matches = matches.filter("same_case").filter(inflected == inflected.min().over("row"))
        shape = len(self), len(self.lexicon.concepts)
        return normalize_row_sums(
            build_sparse(matches["row"], matches["concept"], matches["weight"], shape)
        )

    def link_words(self, *relations: str) -> SparseMatrix:
        """Return the `(word_count, word_count)` links of `relations`, weighted by sense."""
        adjacency = self.lexicon.concepts.get_adjacency(*relations)
        return drop_diagonal(self.senses @ adjacency @ self.senses.T)

    @cached_property
    def unmatched_spellings(self) -> pl.Series:
        """The lexicon's spellings that match no key."""
        spellings = self.lexicon.senses["spelling"]
        absent = spellings.filter(~spellings.is_in(self.matches["spelling"].implode()))
        return absent.unique(maintain_order=True)


def _renumber_rows(words: pl.DataFrame) -> pl.DataFrame:
    return words.select("key", "word", "form", "pos").with_row_index("row")


def _match_senses(words: pl.DataFrame, lexicon: Lexicon) -> pl.DataFrame:
    content = words.filter(lexicon.is_content_word(pl.col("form"))).rename({"pos": "tag"})
    senses = lexicon.senses.with_row_index("sense")
    uninflected = content.join(senses, on="form").with_columns(
        inflected=False, grammar=pl.lit(None, pl.String)
    )
    inflections = lexicon.find_inflections(content["form"].unique())
    inflected = content.join(inflections, on="form").join(senses.drop("form"), on="sense")
    inflected = inflected.with_columns(inflected=True)
    from_lexicon = "sense", "concept", "pos", "spelling", "weight"
    columns = *from_lexicon, "row", "word", "tag", "inflected", "grammar"
    word = pl.col("word")
    spelling = pl.col("spelling")
    untagged = pl.col("tag").is_null()
    penalties = "inflected", has_capital(word) != has_capital(spelling), word != spelling
    return (
        pl.concat([uninflected.select(columns), inflected.select(columns)])
        .filter(may_be_equal(pl.col("tag"), pl.col("pos")))
        .sort("sense", *penalties, word == word.str.to_uppercase(), word, untagged, "row")
        .drop("tag")
        .with_columns(
            owner=pl.col("row").first().over("sense"), owner_word=word.first().over("sense")
        )
    )


def has_capital(words: pl.Expr) -> pl.Expr:
    """Return whether each word has an upper-case letter."""
    return words != words.str.to_lowercase()
