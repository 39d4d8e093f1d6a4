"""The `Lexicon` type, for English WordNet, other languages and user lexicons."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from wordgraft._math.sparse import SparseMatrix, build_sparse
from wordgraft.formats.keys import list_possible_forms, make_key_column, normalize_words
from wordgraft.vectors import VectorSource

Fold = Callable[[pl.Expr], pl.Expr]
Lemmatizer = Callable[[pl.Series], pl.DataFrame]

_NO_PAIRS = pl.DataFrame(schema={"source": pl.UInt32, "target": pl.UInt32})
_NO_LINKS = _NO_PAIRS.with_columns(relation=pl.lit(""))
_NO_DEFINITIONS = pl.DataFrame(schema={"concept": pl.UInt32, "form": pl.String})


def _keep_forms(forms: pl.Expr) -> pl.Expr:
    return forms


def _find_no_lemmas(forms: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"form": forms.clear(), "lemma": forms.clear()})


@dataclass(frozen=True, eq=False, repr=False)
class Concepts:
    """Language-independent concepts. Every table refers to a concept by its index in `ids`."""

    ids: pl.Series
    links: pl.DataFrame = field(default_factory=_NO_LINKS.clone)
    """source, target and relation, by WordNet's names: hypernym, antonym, derivation..."""

    def __len__(self) -> int:
        return len(self.ids)

    def find_indices(self, keys: pl.Series) -> pl.Series:
        """Return the concept index of each of `keys` that is a concept id, and else null."""
        table = self.ids.alias("key").to_frame().with_row_index("concept")
        matches = keys.alias("key").to_frame().join(table, "key", "left", maintain_order="left")
        return matches["concept"]

    def get_adjacency(self, *relations: str) -> SparseMatrix:
        """Return the symmetric (concept_count, concept_count) adjacency matrix of `relations`."""
        if relations not in self._adjacency_cache:
            matches = self.links.filter(pl.col("relation").is_in(relations))
            ends = matches["source"].to_numpy(), matches["target"].to_numpy()
            adjacency = build_sparse(
                np.concatenate(ends), np.concatenate(ends[::-1]), 1, (len(self),) * 2
            )
            self._adjacency_cache[relations] = adjacency.sign()
        return self._adjacency_cache[relations]

    @cached_property
    def _adjacency_cache(self) -> dict[tuple[str, ...], SparseMatrix]:
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Lexicon:
    """The words of one language for some concepts. A *form* is a word in normal form."""

    name: str
    """The name in self-check reports."""
    language: str
    """A code such as "en"."""
    concepts: Concepts
    senses: pl.DataFrame
    """A row for each word of each concept, as `build_sense_table` makes it."""
    definitions: pl.DataFrame = field(default_factory=_NO_DEFINITIONS.clone)
    """concept and form: each word of each definition, once."""
    antonyms: pl.DataFrame = field(default_factory=_NO_PAIRS.clone)
    """source and target, as rows of `senses`. Without any, opposed concepts' words are antonyms."""
    fold: Fold = _keep_forms
    """Maps interchangeable spellings of normal forms, such as ё and е, to one."""
    lemmatize: Lemmatizer = _find_no_lemmas
    """Maps forms to a table of form and lemma, with every lemma that a form may inflect.

    A lemma need not exist. Optional columns give its `pos`, and a label for the form's `grammar`.
    """
    function_words: frozenset[str] = frozenset()
    """Forms that take no sense, since the lexicon has only rare ones for them."""
    content_pattern: str = r"\p{L}"
    """A regular expression that a form must contain to take a sense."""
    terms: str = ""
    """The license terms that apply to vectors fitted with this lexicon."""

    def __repr__(self) -> str:
        return f"<Lexicon {self.name} ({self.language}): {len(self.senses):,} senses>"

    def get_word_table(self, source: VectorSource) -> pl.DataFrame:
        """Return the word table of `source`, with this lexicon's language and folded forms."""
        # Keys may name their language, and a lexicon may join several, as "es+ca" does.
        tables = [source.get_word_table(code) for code in self.language.split("+")]
        word = pl.coalesce(table["word"] for table in tables)
        form = pl.coalesce(table["form"] for table in tables)
        return tables[0].with_columns(word=word, form=self.fold(form))

    def normalize_words(self, words: Collection[str]) -> pl.Series:
        """Return the folded normal form of each of `words`."""
        forms = self.fold(normalize_words(pl.lit(make_key_column(list(words)))))
        return pl.select(form=forms).to_series()

    def find_inflections(self, forms: pl.Series) -> pl.DataFrame:
        """List form, lemma, grammar and sense for each sense that one of `forms` may inflect."""
        matches = self._join_senses(self._find_lemmas(forms)).select(
            "form", "lemma", "grammar", "sense"
        )
        return matches.unique()

    def contains_forms(self, forms: pl.Series) -> pl.Series:
        """Return whether each of `forms` is a lemma or an inflection of one."""
        inflected = self._join_senses(self._find_lemmas(forms.drop_nulls()))["form"]
        return forms.is_in(pl.concat([self.senses["form"], inflected]).implode()).fill_null(False)

    def match_words(self, table: pl.DataFrame, words: Collection[str]) -> pl.Series:
        """Return whether each key of the word `table` is one of `words` or an inflection of one."""
        if not words:
            return pl.repeat(False, len(table), eager=True)
        forms = self.normalize_words(list_possible_forms(words, table))
        matches = self._find_lemmas(table["form"].drop_nulls().unique())
        matches = matches.filter(pl.col("lemma").is_in(forms.implode()))
        # A word that the lexicon lacks, or has only as an adverb, may be inflected in any way.
        inflecting = self.senses.filter(pl.col("pos").ne_missing("r"))
        unknown = matches.join(inflecting, left_on="lemma", right_on="form", how="anti")
        forms = pl.concat([forms, self._join_senses(matches)["form"], unknown["form"]])
        is_form = table["form"].is_in(forms.implode()).fill_null(False)
        return is_form | table["key"].is_in(make_key_column(list(words)).implode())

    def is_function_word(self, forms: pl.Expr) -> pl.Expr:
        """Return whether each of `forms` is in `function_words`."""
        function_words = pl.Series(sorted(self.function_words), dtype=pl.String)
        return forms.is_in(function_words.implode()).fill_null(False)

    def is_content_word(self, forms: pl.Expr) -> pl.Expr:
        """Return whether each of `forms` may take a sense."""
        return forms.str.contains(self.content_pattern) & ~self.is_function_word(forms)

    def _find_lemmas(self, forms: pl.Series) -> pl.DataFrame:
        matches = _add_default_columns(self.lemmatize(forms), pos=None, grammar=None)
        matches = matches.cast({"pos": pl.String, "grammar": pl.String})
        return matches.filter(pl.col("form") != pl.col("lemma"))

    def _join_senses(self, lemmas: pl.DataFrame) -> pl.DataFrame:
        senses = self.senses.select(lemma="form", sense_pos="pos").with_row_index("sense")
        matches = lemmas.join(senses, on="lemma")
        return matches.filter(may_be_equal(pl.col("pos"), pl.col("sense_pos")))


def build_sense_table(words: pl.DataFrame, fold: Fold = _keep_forms) -> pl.DataFrame:
    """Build a lexicon's `senses` from the columns `spelling` and `concept`.

    The optional columns are `pos` (n, v, a or r), `weight` (how much the sense counts among the
    word's others) and `rank` (0 for its commonest sense in that part of speech).
    """
    return _add_default_columns(words, pos=None, weight=1, rank=0).select(
        fold(normalize_words(pl.col("spelling"))).alias("form"),
        "spelling",
        pl.col("concept").cast(pl.UInt32),
        pl.col("pos").cast(pl.String),
        pl.col("weight").cast(pl.Float64),
        pl.col("rank").cast(pl.UInt32),
    )


def may_be_equal(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Compare parts of speech, where null matches any."""
    return (first == second).fill_null(True)


def _add_default_columns(table: pl.DataFrame, **defaults: int | None) -> pl.DataFrame:
    missing = (name for name in defaults if name not in table.columns)
    return table.with_columns(pl.lit(defaults[name]).alias(name) for name in missing)
