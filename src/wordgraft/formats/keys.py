"""Key normalization: when two keys are the same word, and which key a query word means.

A key's *word* is the key without the prefix or part-of-speech tag that its file's keys have.
Two words are the same if their *normal forms* are equal. Keys themselves are never changed.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from wordgraft._runtime.forking import check_not_forked, is_polars_usable
from wordgraft.errors import quote
from wordgraft.formats.blocks import PackedKeys

# Real files have a few keys outside their notation, such as punctuation and numbers.
_MIN_FRACTION = 0.8
# Fewer keys may share a first word by chance, as new_york and new_jersey do.
_MIN_KEYS_WITH_ANY_PREFIX = 100
# About a third of Turkish and Azerbaijani words contain a dotless ı.
_MIN_DOTLESS_FRACTION = 0.05
_SAMPLE_SIZE = 10_000
_EXAMPLE_COUNT = 5

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
"""The scripts that put no spaces between words, as the content of a regex character class."""

_CONCEPTNET = r"/c/([a-z]{2,3}(?:-\w+)?)/"
_LANGUAGE_PREFIXES = (_CONCEPTNET, "/([a-z]{2})/", "([a-z]{2})[_:/|]")
_TAG_SEPARATORS = ("_", r"\|", "-", "/", r"\.", "#", ":")
_ANY_TAG = "[A-Z][A-Z0-9$]{0,7}|noun|verb|adj|adv|[nvajrs]"
# Universal Dependencies, Penn Treebank, CLAWS and WordNet tags, by WordNet's parts of speech.
_TAGS = {
    "n": "NOUN PROPN SUBST NN NNS NNP NNPS NN1 NN2 NP0 NE N S noun n",
    "v": "VERB VB VBD VBG VBN VBP VBZ V verb v",
    "a": "ADJ JJ JJR JJS AJ0 A J adj a j s",
    "r": "ADV RB RBR RBS AV0 R adv r",
}
_PARTS_OF_SPEECH = {tag: pos for pos, tags in _TAGS.items() for tag in tags.split()}
_LONG_TAGS = "|".join(tag for tag in _PARTS_OF_SPEECH if len(tag) > 1 and tag.isupper())
_TAGGED_WORD = re.compile(rf"{_CONCEPTNET}([^/]+).*|(.+)(?:[_|/](?:{_LONG_TAGS})|-[nvj])")

# Polars cannot hold the lone surrogates that encode invalid bytes, so they become private-use.
_SURROGATE_SUBSTITUTES = {0xD800 + offset: 0x10F000 + offset for offset in range(0x800)}

LETTER_FOLDS = {
    **{"ё": "е", "ß": "ss", "œ": "oe", "ς": "σ", "ş": "ș", "ţ": "ț"},
    **{"\u0622": "\u0627", "\u0623": "\u0627", "\u0625": "\u0627"},  # Arabic alefs
}
"""Lowercase letters that writers use interchangeably, and the spelling that represents both."""
PUNCTUATION_FOLDS = {"’": "'", "\u05be": "_"}  # U+05BE is the Hebrew hyphen.
OPTIONAL_MARKS = "".join(
    chr(code_point)
    for code_point in (
        *range(0x591, 0x5BE),  # Hebrew vowels and accents
        *(0x5BF, 0x5C1, 0x5C2, 0x5C7),
        *range(0x64B, 0x653),  # Arabic vowels
        *(0x640, 0x670),
        0x301,  # Stress on Cyrillic letters. NFC composes it with Latin letters.
        0x307,  # Lowercasing İ gives i and this dot.
    )
)
"""Combining marks that most writers omit."""
TURKIC_CAPITALS = {"I": "ı", "İ": "i"}
_FOLDS = LETTER_FOLDS | PUNCTUATION_FOLDS | dict.fromkeys(OPTIONAL_MARKS, "")


def normalize_word(word: str) -> str:
    """Return one NFC spelling for "Ice Cream", "ice-cream" and "ice_cream"."""
    if not word.isascii():
        word = unicodedata.normalize("NFC", word.translate(_SURROGATE_SUBSTITUTES).lower())
    return word.lower().replace("-", "_").replace(" ", "_")


def normalize_words(words: pl.Expr) -> pl.Expr:
    """Apply `normalize_word` to a column."""
    # NFC is slow but skips nulls, so ASCII words are masked.
    non_ascii = pl.when(words.str.len_bytes() != words.str.len_chars()).then(words)
    composed = non_ascii.str.to_lowercase().str.normalize("NFC")
    return composed.fill_null(words.str.to_lowercase()).str.replace_many(["-", " "], ["_", "_"])


def fold_spellings(forms: pl.Expr) -> pl.Expr:
    """Map normal forms to one spelling for "ёж" and "еж", with or without vowel marks."""
    return forms.str.replace_many(_FOLDS)


def make_key_column(keys: Sequence[str]) -> pl.Series:
    """Convert `keys` to a column. Invalid UTF-8 is substituted, so retrieve keys by row."""
    check_not_forked()
    try:
        if isinstance(keys, PackedKeys):
            return _unpack_keys(keys)
        return pl.Series("key", keys, pl.String)
    except (UnicodeEncodeError, pl.exceptions.ComputeError):
        return pl.Series("key", [key.translate(_SURROGATE_SUBSTITUTES) for key in keys], pl.String)


def _unpack_keys(keys: PackedKeys) -> pl.Series:
    first = keys.starts.min(initial=len(keys.data))
    data = pl.lit(keys.data[first : keys.ends.max(initial=0)].tobytes())
    parts = data.bin.slice(pl.Series(keys.starts - first), pl.Series(keys.ends - keys.starts))
    return pl.select(key=parts.cast(pl.String)).to_series()


@dataclass(frozen=True)
class Notation:
    """The prefix and tag around a file's words, as regular expressions that may be empty."""

    prefix: str = ""
    """Its capture group, if any, is the key's language."""
    tag: str = ""
    """Its capture group is the tag."""

    @classmethod
    def from_keys(cls, keys: pl.Series) -> Self:
        """Detect the notation that most `keys` follow."""
        sample = sample_words(keys)
        sample = sample.filter(~sample.str.contains(r"^(<[^:]*>|\[.*\])$"))  # such as </s>
        prefix = _detect_prefix(sample)
        if prefix == _CONCEPTNET:
            return cls(prefix, "/([nvars])(?:/.*)?")
        return cls(prefix, _detect_tag(sample))

    @property
    def has_language_prefix(self) -> bool:
        """Whether the prefix is a language code."""
        return self.prefix in _LANGUAGE_PREFIXES

    def extract_languages(self, keys: pl.Expr) -> pl.Expr:
        """Extract each key's language code."""
        return keys.str.extract(f"^{self.prefix}")

    def split_keys(self, keys: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """Return each key's word, and its part of speech (n, v, a or r) or null."""
        words = keys.str.replace(f"^{self.prefix}", "") if self.prefix else keys
        if not self.tag:
            return words, pl.lit(None, pl.String)
        tags = words.str.extract(f"{self.tag}$")
        words = words.str.replace(f"{self.tag}$", "").str.replace_all("::", "_", literal=True)
        return words, tags.replace_strict(_PARTS_OF_SPEECH, default=None)


def build_word_table(keys: Sequence[str] | pl.Series, language: str | None = None) -> pl.DataFrame:
    """Build the columns `row`, `key`, `word`, `form` and `pos` for all `keys` of one file.

    Where keys name their language, those of other languages than `language` have a null word and
    form. The default is English if any key is English, and otherwise the commonest language.
    """
    check_not_forked()
    column = keys.alias("key") if isinstance(keys, pl.Series) else make_key_column(keys)
    notation = Notation.from_keys(column)
    words, pos = notation.split_keys(pl.col("key"))
    if notation.has_language_prefix:
        languages = pl.select(notation.extract_languages(pl.lit(column))).to_series()
        chosen = language or ("en" if "en" in languages else languages.drop_nulls().mode().min())
        words = pl.when(languages.is_null() | (languages == chosen)).then(words)
    table = column.to_frame().with_row_index("row").with_columns(word=words, pos=pos)
    # The streaming engine shares one column among the cores.
    forms = table.lazy().select(form=normalize_words(pl.col("word"))).collect(engine="streaming")
    return table.select("row", "key", "word", forms["form"].rechunk(), "pos")


def list_possible_forms(words: Iterable[str], vocabulary: pl.DataFrame | None = None) -> set[str]:
    """List every normal form that `words` may mean, so that a hold-out misses none.

    A word may be plain, unambiguously tagged (`dog_NOUN`), tagged like the rest of its list,
    or a key of `vocabulary`, which is a `build_word_table`.
    """
    queries = list(words)
    table = build_word_table(queries)
    forms = {*map(normalize_word, queries), *table["form"].drop_nulls()}
    matches = filter(None, map(_TAGGED_WORD.fullmatch, queries))
    forms.update(normalize_word(match[2] or match[3]) for match in matches)
    if vocabulary is not None:
        forms.update(vocabulary.join(table, on="key", how="semi")["form"].drop_nulls())
    return forms


def find_best_rows(words: Sequence[str], vocabulary: pl.DataFrame) -> dict[str, int]:
    """Find the row of the word table `vocabulary` for each of `words` that it contains.

    An identical key has priority. Next is the word in its own case or in lowercase, so "us" never
    matches "US" unless the vocabulary is uppercase. A folded spelling is the last choice.
    """
    parsed = build_word_table(words).select(query_index="row", query="key", text="word", tag="pos")
    # A suffix that looks like a tag on every word may still be part of the words.
    unparsed = parsed.with_columns(text="query", tag=pl.lit(None, pl.String))
    queries = pl.concat([unparsed, parsed.filter(pl.col("text") != pl.col("query"))])
    exact = vocabulary.join(unparsed, left_on="key", right_on="query")
    turkic = is_turkic(vocabulary["word"])
    key_forms = normalize_words(_to_lowercase(pl.col("word"), turkic)) if turkic else pl.col("form")
    query_forms = normalize_words(_to_lowercase(pl.col("text"), turkic))
    candidates = vocabulary.join(
        queries,
        left_on=fold_spellings(key_forms),
        right_on=fold_spellings(query_forms),
        coalesce=False,
    )
    ranked = _rank_candidates(candidates, is_uppercase(vocabulary["word"]), turkic)
    best = pl.concat([table.select("query_index", "row") for table in (exact, ranked)])
    best = best.unique("query_index", keep="first").sort("query_index")
    return {words[index]: row for index, row in best.iter_rows()}


def suggest_key(word: str, get_vocabulary: Callable[[], pl.DataFrame]) -> str | None:
    """Suggest a key that is `word` in any case or spelling, for an error message."""
    if not is_polars_usable():
        return None
    keys = get_vocabulary().filter(
        fold_spellings(pl.col("form")) == fold_spellings(pl.lit(normalize_word(word)))
    )["key"]
    return keys[0] if len(keys) else None


def format_examples(words: Sequence[str]) -> str:
    """Format the first few `words` for a message."""
    formatted = ", ".join(map(quote, words[:_EXAMPLE_COUNT]))
    omitted_count = len(words) - _EXAMPLE_COUNT
    return f"{formatted} and {omitted_count:,} more" if omitted_count > 0 else formatted


def sample_words(words: pl.Series) -> pl.Series:
    """Return evenly spaced entries of `words`, enough to estimate a fraction."""
    return words.gather_every(1 + len(words) // _SAMPLE_SIZE)


def is_uppercase(words: pl.Series) -> bool:
    """Return whether most `words` of cased scripts have no lowercase letter."""
    sample = sample_words(words)
    cased = sample.filter(sample.str.contains(r"^[\p{Lu}\p{Ll}]"))
    return _is_mostly_true(~cased.str.contains(r"\p{Ll}"))


def is_turkic(words: pl.Series) -> bool:
    """Return whether `words` are in an alphabet in which the lowercase of I is ı."""
    sample = sample_words(words).drop_nulls()
    return sample.str.contains("ı").sum() > _MIN_DOTLESS_FRACTION * len(sample)


def _to_lowercase(words: pl.Expr, turkic: bool) -> pl.Expr:
    if turkic:
        words = words.str.normalize("NFC").str.replace_many(TURKIC_CAPITALS)
    return words.str.to_lowercase()


def _rank_candidates(candidates: pl.DataFrame, any_case: bool, turkic: bool) -> pl.DataFrame:
    """Sort the best `word` for each `text` first. Drop other cases unless `any_case` is set."""
    word = pl.col("word").str.normalize("NFC")
    text = pl.col("text").str.normalize("NFC")
    word_case, text_case = (
        fold_spellings(side).str.replace_all("[- ]", "_") for side in (word, text)
    )
    if not any_case:
        candidates = candidates.filter((word_case == text_case) | (word == word.str.to_lowercase()))
    penalties = [
        pl.col("text") != pl.col("query"),
        normalize_words(_to_lowercase(word, turkic))
        != normalize_words(_to_lowercase(text, turkic)),
        pl.col("tag").is_not_null() & pl.col("tag").ne_missing(pl.col("pos")),
        word != text,
        word != _to_lowercase(text, turkic),
        word_case != text_case,
        word.str.contains(" "),
        word.str.contains("-"),
        pl.col("pos").is_not_null(),
    ]
    # Of dog_NOUN and dog_VERB the earlier wins, since most files list frequent keys first.
    return candidates.sort(*(penalty.alias(str(i)) for i, penalty in enumerate(penalties)), "row")


def _detect_prefix(keys: pl.Series) -> str:
    if _is_mostly_true(keys.str.contains(f"^{_CONCEPTNET}")):
        return _CONCEPTNET
    for prefix in _LANGUAGE_PREFIXES:
        # One key such as en_route is a phrase, and codes such as ab_12 are in no language.
        if len(keys) > 1 and _is_mostly_true(keys.str.contains(rf"^{prefix}\p{{L}}")):
            return prefix
    patterns = [r"^(.*[/#]|[A-Za-z]+:)."] if len(keys) > 1 else []
    if len(keys) >= _MIN_KEYS_WITH_ANY_PREFIX:
        patterns.append(r"^([^_|]+[_|]).")
    for pattern in patterns:
        starts = keys.str.extract(pattern)
        mode = starts.drop_nulls().mode().min()
        # In dog/NN and dog/VB, what is shared is the word.
        if (
            isinstance(mode, str)
            and _is_mostly_true(starts.eq_missing(mode))
            and not _detect_tag(keys)
        ):
            return pl.escape_regex(mode)
    return ""


def _detect_tag(keys: pl.Series) -> str:
    for separator in _TAG_SEPARATORS:
        pattern = f"{separator}({_ANY_TAG})"
        tags = keys.str.extract(f".{pattern}$")
        known = tags.filter(tags.is_in(list(_PARTS_OF_SPEECH)))
        # A one-letter suffix is often part of the word, as in vitamin_A and vitamin-a.
        is_distinctive = (known.str.len_chars() > 1) | known.is_in(["n", "v"]) & (len(keys) > 1)
        if (
            _is_mostly_true(tags.is_not_null())
            and 2 * len(known) > len(keys)
            and is_distinctive.any()
        ):
            return pattern
    return ""


def _is_mostly_true(flags: pl.Series) -> bool:
    return flags.sum() > _MIN_FRACTION * len(flags)
