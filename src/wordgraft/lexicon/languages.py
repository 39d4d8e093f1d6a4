"""The bundled lexicons: other languages' words for WordNet's synsets."""

import json
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl

from wordgraft.bundled import DATA
from wordgraft.errors import InputError, format_option
from wordgraft.formats.keys import fold_spellings as fold_spellings
from wordgraft.formats.keys import normalize_words
from wordgraft.lexicon.lemmatization import lemmatize_by_rules
from wordgraft.lexicon.lexicon import Lexicon, build_sense_table
from wordgraft.lexicon.wordnet import WordNet, load_english_lexicon, load_wordnet_concepts

LANGUAGES_DIRECTORY = DATA / "languages"
# Lone letters have only rare senses, but one Chinese character or Korean syllable is a word.
CONTENT_PATTERN = r"\p{L}.*\p{L}|[\p{Han}\p{Hangul}]"
USES_EXPONENT = 0.25
_CODE_ALIASES = {"no": "nb", "sh": "hr"}  # As fastText names its files.


@dataclass(frozen=True)
class Language:
    """A bundled lexicon's entry in the index, with its counts of words and synsets."""

    name: str
    words: int
    synsets: int
    sources: dict[str, str]
    """The name of each source of its words, and its license."""

    @property
    def terms(self) -> str:
        """The sources and their licenses, on one line."""
        return ", ".join(f"{source} ({license})" for source, license in self.sources.items())


@cache
def load_language_index() -> dict[str, Language]:
    """Load the entry of every language but English, by ISO 639-1 code."""
    entries = json.loads((LANGUAGES_DIRECTORY / "index.json").read_text("utf-8"))
    return {code: Language(**entry) for code, entry in entries.items()}


def get_language_name(language: str) -> str:
    """Return a name such as "Spanish" for "es", and "Spanish and Catalan" for "es+ca"."""
    names = {code: entry.name for code, entry in load_language_index().items()} | {"en": "English"}
    return " and ".join(names[code] for code in parse_language_codes(language))


def parse_language_codes(language: str) -> list[str]:
    """Parse a `language` such as "es", "ES" or "es+ca" into codes of bundled languages."""
    known = sorted(["en", *load_language_index()])
    codes = [_CODE_ALIASES.get(code, code) for code in language.lower().split("+")]
    if not set(codes) <= set(known):
        raise InputError(
            f"There is no lexicon for {format_option('language', language)}. "
            f"The languages are {', '.join(known)}."
        )
    return list(dict.fromkeys(codes))


@cache
def load_lexicon(language: str | None) -> Lexicon:
    """Load the lexicon for a code such as "es" or "es+ca". None gives English, for synset ids."""
    codes = parse_language_codes("en" if language is None else language)
    lexicons = [load_english_lexicon() if code == "en" else _load_language(code) for code in codes]
    return lexicons[0] if len(lexicons) == 1 else _merge_lexicons(lexicons)


def read_lemmas(code: str) -> pl.Series:
    """Read the forms of a language's lexicon, at a tenth of the cost of loading it."""
    if code == "en":
        return load_english_lexicon().senses["form"]
    words = pl.read_parquet(
        LANGUAGES_DIRECTORY / f"{code}.parquet", columns=["spelling"], glob=False
    )
    return words.select(fold_spellings(normalize_words(pl.col("spelling")))).to_series()


def read_senses(code: str) -> pl.DataFrame:
    """Read the columns spelling, synset and votes (the number of sources with the sense)."""
    return pl.read_parquet(LANGUAGES_DIRECTORY / f"{code}.parquet", glob=False).explode(
        "synset", "votes"
    )


def add_sense_weights(senses: pl.DataFrame) -> pl.DataFrame:
    """Add concept, pos, weight and rank to a table from `read_senses`.

    No source has frequencies, so weights grow with the votes and the synset's English frequency.
    """
    wordnet = WordNet.bundled()
    uses = np.bincount(wordnet.senses["synset"], wordnet.senses["count"], len(wordnet))
    synsets = senses["synset"]
    weight = senses["votes"] * (1 + uses[synsets]) ** USES_EXPONENT
    table = senses.with_columns(
        concept=synsets, pos=wordnet.synsets["pos"].gather(synsets), weight=weight
    )
    rank = pl.col("weight").rank("ordinal", descending=True).over("spelling", "pos") - 1
    return table.with_columns(rank=rank)


@cache
def _load_language(code: str) -> Lexicon:
    language = load_language_index()[code]
    senses = build_sense_table(add_sense_weights(read_senses(code)), fold_spellings)
    function_words = frozenset(_read_language_rows(code, "function-words")["form"])
    # Otherwise a rare form of "to be" would stand for all its senses.
    lemmas = senses.filter(~pl.col("form").is_in(function_words))["form"]
    return Lexicon(
        name=f"{language.name} lexicon",
        language=code,
        concepts=load_wordnet_concepts(),
        senses=senses,
        fold=fold_spellings,
        lemmatize=partial(
            lemmatize_by_rules, lemmas=lemmas, rules=_read_language_rows(code, "affixes")
        ),
        function_words=function_words,
        content_pattern=CONTENT_PATTERN,
        terms=language.terms,
    )


def _read_language_rows(code: str, table: str) -> pl.DataFrame:
    rows = pl.read_parquet(LANGUAGES_DIRECTORY / f"{table}.parquet", glob=False)
    return rows.filter(pl.col("language") == code).drop("language")


def _merge_lexicons(lexicons: list[Lexicon]) -> Lexicon:
    """Merge `lexicons` into one. Translations already share a synset."""

    def lemmatize_forms(forms: pl.Series) -> pl.DataFrame:
        return pl.concat((lexicon.lemmatize(forms) for lexicon in lexicons), how="diagonal_relaxed")

    senses = pl.concat(lexicon.senses for lexicon in lexicons).unique(
        ["spelling", "concept"], keep="first", maintain_order=True
    )
    return Lexicon(
        name=" and ".join(lexicon.name for lexicon in lexicons),
        language="+".join(lexicon.language for lexicon in lexicons),
        concepts=load_wordnet_concepts(),
        senses=senses.with_columns(fold_spellings(pl.col("form"))),
        definitions=pl.concat(lexicon.definitions for lexicon in lexicons),
        fold=fold_spellings,
        lemmatize=lemmatize_forms,
        function_words=frozenset().union(*(lexicon.function_words for lexicon in lexicons)),
        content_pattern=CONTENT_PATTERN,
        terms="; ".join(lexicon.terms for lexicon in lexicons if lexicon.terms),
    )
