"""The definition of how a text is split into the keys of plain word vectors.

Texts and keys pass through the same normalization steps, which delimit each word, prefix it with
markers for its case and spelling, and then lowercase and fold it: "Straße" is `⠂⇧⟦strasse⟧`. A
unigram model selects the fewest tokens that cover the most text. A marker that no token has is
skipped, so a word matches the key that is spelled as written, or else its lowercase or folded key.

Each step has a Polars form for `encode_texts` and a `tokenizer.json` form for exported models.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from wordgraft.formats.blocks import UnsupportedKeyError, check_utf8
from wordgraft.formats.keys import (
    LETTER_FOLDS,
    OPTIONAL_MARKS,
    PUNCTUATION_FOLDS,
    TURKIC_CAPITALS,
    UNSPACED,
    build_word_table,
    fold_spellings,
    is_turkic,
    is_uppercase,
    normalize_words,
    sample_words,
)
from wordgraft.formats.types import Provenance

UNKNOWN_TOKEN = "[UNK]"
LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\x{{200C}}\x{{200D}}]&&[^{UNSPACED}]]"
"""A character of a word in a script that uses spaces."""
WORD_START = "⟦"

_MARKER = "[⟦⟧⇧⇪⇅⠁-⠿]"
_ATOM = rf"{LETTER}+|[{UNSPACED}]"
_SIMPLE_WORD = "^[a-z0-9]+$"
_CASE_PATTERNS = {
    "⇧": r"\p{Lu}[^\p{Lu}⟧]*",
    "⇪": r"[^\p{Ll}⟧]+\p{Lu}[^\p{Ll}⟧]*",
    "⇅": r"[^⟧]+\p{Lu}[^⟧]*",
}
_SPELLING_MARKER = "[⠁-⠿]"
# Keys lose these characters at their edges, so that "arms." does not match at a sentence's end.
_LEADING_PUNCTUATION = " -,;:!?\"'([{“‘’«…"
_TRAILING_PUNCTUATION = " -,;:!?\"')]}”’».…"
# Below these fractions of the words, capitals and vowel marks are accidents of the corpus.
_MIN_CASED_FRACTION = 0.01
_MIN_VOWELED_FRACTION = 0.2
_MAX_LISTED_TWINS = 200
# Integer scores add exactly, so ties resolve alike in a whole text and in any part of it.
_CHARACTER_SCORE = 100_000
_TOKEN_SCORE = -50_000
_MARKER_SCORE = 3_000
_LOG_RANK_SCORE = -100


class _Step(NamedTuple):
    """A regex replacement. Polars has capture groups, and `tokenizers` has lookaround instead."""

    pattern: str
    replacement: str
    exported: tuple[tuple[str, str], ...] = ()
    """Equivalent patterns and literal replacements, if `replacement` refers to the match."""
    affects_ascii: bool = True

    @classmethod
    def from_marker(cls, marker: str, pattern: str, affects_ascii: bool = True) -> "_Step":
        return cls(pattern, marker + "$0", ((f"(?={pattern})", marker),), affects_ascii)


_LOWERCASE = _Step("", "")


class WordTokenizer:
    """The normalization steps and tokens for the word table `vocabulary`."""

    def __init__(self, vocabulary: pl.DataFrame) -> None:
        # Keys with the same token have the same first atom, so tokens can be built in groups.
        form = pl.col("form")
        other_forms = pl.when(~form.str.contains(_SIMPLE_WORD)).then(form)
        first_atom = _fold_for_index(other_forms).str.extract(_ATOM, 0)
        first_atom = pl.when(other_forms.is_null()).then(form).otherwise(first_atom)
        table = vocabulary.lazy().select("row", "word", "pos", first_atom=first_atom)
        self._vocabulary = table.drop_nulls("first_atom").collect(engine="streaming")
        words = self._vocabulary["word"]
        self.is_turkic = is_turkic(words)
        self._case_patterns = _select_case_patterns(words)
        self.is_cased = self._case_patterns == _CASE_PATTERNS
        hyphenated_count = words.str.contains("-", literal=True).sum()
        # A vocabulary that writes well_known has no use for the hyphen in "well-known".
        self.separators = "_ " + "-" * (10 * hyphenated_count <= words.str.contains("[_ ]").sum())
        self._non_ascii = words.filter(words.str.len_bytes() != words.str.len_chars())
        self._steps = [*self._build_marker_steps(), _LOWERCASE, *self._build_fold_steps()]
        self._tokens = self.build_tokens(self._vocabulary.clear())
        self._pending_mask = pl.repeat(True, len(words), eager=True)

    def normalize_texts(self, texts: pl.Series) -> pl.Series:
        """Apply the normalization steps, and strip the punctuation that no token has at an edge."""
        texts = _strip_punctuation(texts)
        # Most texts are one lowercase ASCII word, which only needs its delimiters.
        result = "⟦" + texts + "⟧"
        is_ascii = texts.str.len_bytes() == texts.str.len_chars()
        for ascii_only, mask in (
            (True, is_ascii & ~texts.str.contains(_SIMPLE_WORD)),
            (False, ~is_ascii),
        ):
            part = texts.filter(mask).str.normalize("NFC")
            for step in self._steps:
                if step is _LOWERCASE:
                    part = part.str.to_lowercase()
                elif step.affects_ascii or not ascii_only:
                    part = part.str.replace_all(step.pattern, step.replacement)
            result.scatter(mask.arg_true(), _strip_punctuation(part))
        return result

    def find_tokens(self, texts: pl.Series) -> pl.DataFrame:
        """Return the entries of `build_tokens` that may occur in `texts` or in earlier texts."""
        atoms = extract_atoms(texts).explode(empty_as_null=False).unique()
        new_mask = self._vocabulary["first_atom"].is_in(atoms.implode()) & self._pending_mask
        if new_mask.any():
            new = self.build_tokens(self._vocabulary.filter(new_mask))
            self._tokens = pl.concat([self._tokens, new], rechunk=True)
            self._pending_mask &= ~new_mask
        return self._tokens

    def build_tokens(self, table: pl.DataFrame | None = None) -> pl.DataFrame:
        """Return the row, spelling, token, edge atoms and score of all tokens, or `table`'s.

        A row has no token if it has no letter or if another key has the same token, and two if it
        has a title-case alias.
        """
        table = self._vocabulary if table is None else table
        word = pl.col("word")
        # A file that omits the stop word "a" may still have "a.", which must not replace it.
        table = table.filter(~word.str.contains(r"^[a-z]+\.$"))
        spellings = _strip_punctuation(table["word"].str.replace_all("_", " ", literal=True))
        table = table.with_columns(spelling=spellings, is_alias=False)
        if self.is_cased:
            # A marker inside a phrase cannot be skipped, so "Air Fryer" needs its own token.
            phrases = table.filter(pl.col("spelling").str.contains(r"^[^\p{Lu}]+ [^\p{Lu}]+$"))
            titles = pl.col("spelling").str.to_titlecase()
            table = pl.concat([table, phrases.with_columns(titles, is_alias=True)])
        table = table.with_columns(token=self.normalize_texts(table["spelling"])).sort(
            "is_alias",
            pl.col("token").str.contains(_SPELLING_MARKER),
            (word.str.len_chars() != pl.col("spelling").str.len_chars()).alias("is_stripped"),
            (word != word.str.to_lowercase()).alias("has_capital"),
            word.str.contains("[ -]").alias("has_separator"),
            pl.col("pos").is_not_null(),
            "row",
        )
        # The first key with a folded spelling needs no marker, so "strasse" finds "straße".
        unmarked = pl.col("token").str.replace(f"^{_SPELLING_MARKER}+", "")
        token = pl.when(unmarked.is_first_distinct()).then(unmarked).otherwise("token")
        is_distinct = pl.col("token").is_first_distinct()
        table = table.filter(is_distinct).with_columns(token=token).filter(is_distinct)
        prefix_length = pl.col("token").str.extract(f"^({_MARKER}*){WORD_START}").str.len_chars()
        marker_count = prefix_length.fill_null(0).cast(pl.Int64)
        length = pl.col("token").str.len_chars() - pl.col("token").str.count_matches("[⇧⇪⇅⠁-⠿]")
        log_rank = (_LOG_RANK_SCORE * (pl.col("row") + 2).log(2)).cast(pl.Int64)
        score = _CHARACTER_SCORE * length.cast(pl.Int64) + _MARKER_SCORE * marker_count + log_rank
        atoms = table["token"].str.extract_all(_ATOM).list
        edges = atoms.first().alias("first_atom"), atoms.last().alias("last_atom")
        return table.select("row", "spelling", "token", *edges, score=score + _TOKEN_SCORE)

    def list_phrases(self) -> pl.Series:
        """Return the words whose tokens can span a space, with spaces between their parts."""
        words = self._vocabulary["word"]
        pattern = f"[\u05be{self.separators}]"
        return words.filter(words.str.contains(pattern)).str.replace_all(pattern, " ")

    def export_json(self, keys: list[str]) -> tuple[str, list[int]]:
        """Return a `tokenizer.json`, and the row that each id after those of `keys` copies.

        One more id follows those, for the unknown token.
        """
        table = self.build_tokens()
        is_primary = pl.col("row").is_first_distinct()
        # Normalized text never has two word ends in a row, so these tokens cannot match.
        pieces: list[tuple[str, int]] = [(f"⟧⟧{key}", 0) for key in keys]
        for row, token, score in table.filter(is_primary)["row", "token", "score"].iter_rows():
            pieces[row] = token, score
        aliases = table.filter(~is_primary)
        pieces += aliases.select("token", "score").rows()
        punctuation = table["token"].str.extract_all(r"[^\p{L}\p{M}\p{N}]").explode().drop_nulls()
        escaped = "".join(rf"\x{{{ord(symbol):X}}}" for symbol in sorted({*punctuation.unique()}))
        normalizers = [
            {"type": "NFC"},
            # `tokenizers` panics after an insertion at offset 0, so a space goes first.
            {"type": "Prepend", "prepend": " "},
            *_export_steps(self._steps),
            {"type": "Strip", "strip_left": True, "strip_right": True},
        ]
        tokenizer = {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Sequence", "normalizers": normalizers},
            # Dropping the characters that no token has keeps them out of a library's token count.
            "pre_tokenizer": {
                "type": "Split",
                "pattern": {"Regex": rf"[^\p{{L}}\p{{M}}\p{{N}}{escaped}]+"},
                "behavior": "Removed",
                "invert": False,
            },
            "model": {
                "type": "Unigram",
                "unk_id": len(pieces),
                "vocab": [*pieces, (UNKNOWN_TOKEN, 0)],
            },
        }
        return json.dumps(tokenizer, ensure_ascii=False), aliases["row"].to_list()

    def _build_marker_steps(self) -> Iterator[_Step]:
        yield from (_Step(*pair, affects_ascii=False) for pair in PUNCTUATION_FOLDS.items())
        yield _Step(f"[{self.separators.replace(' ', '')}]", " ")
        boundaries = (f"(?<!{LETTER})(?={LETTER})", "⟦"), (f"(?<={LETTER})(?!{LETTER})", "⟧")
        yield _Step(f"{LETTER}+", "⟦$0⟧", boundaries)
        yield _Step("⟧ ⟦", "⟧⟦")
        classes = [letter + letter.upper().replace("SS", "") for letter in LETTER_FOLDS]
        for index, characters in enumerate([*classes, OPTIONAL_MARKS]):
            # Final sigma is a position in the word, not a spelling.
            if "ς" not in characters and self._non_ascii.str.contains(f"[{characters}]").any():
                yield _Step.from_marker(chr(0x2801 + index), f"⟦[^⟧]*[{characters}]", False)
        for marker, pattern in self._case_patterns.items():
            yield _Step.from_marker(marker, f"⟦{pattern}⟧")
        if self.is_cased:
            yield _Step("⇪⇅", "⇪")
        if self.is_turkic:
            yield from (_Step(*pair) for pair in TURKIC_CAPITALS.items())

    def _build_fold_steps(self) -> Iterator[_Step]:
        for letter, folded in LETTER_FOLDS.items():
            if folded.isascii() or self._non_ascii.str.contains(f"[{letter}{folded}]").any():
                yield _Step(letter, folded, affects_ascii=False)
        voweled_count = self._non_ascii.str.contains(f"[{OPTIONAL_MARKS[:-2]}]").sum()
        if voweled_count <= _MIN_VOWELED_FRACTION * len(self._vocabulary):
            yield _Step(f"[{OPTIONAL_MARKS}]", "", affects_ascii=False)


def build_word_tokenizer(keys: list[str], provenance: Provenance) -> WordTokenizer:
    """Build the tokenizer for an export of `keys`, in the language that `provenance` records."""
    check_utf8(keys)
    vocabulary = build_word_table(keys, get_language(provenance))
    if 2 * vocabulary["word"].null_count() > len(keys):
        key = keys[vocabulary["word"].is_null().arg_true()[0]]
        raise UnsupportedKeyError(
            key, "most keys are in other languages than its tokenizer would read"
        )
    return WordTokenizer(vocabulary)


def get_language(provenance: Provenance) -> str | None:
    """Return the first language code that `provenance` records, if any."""
    language = provenance.get("language")
    return language.split("+")[0] if isinstance(language, str) else None


def decode_token(token: str) -> str:
    """Return the spelling of an exported token."""
    if token.startswith("⟧⟧"):
        return token[2:]
    token = re.sub("⇧⟦.|⇪⟦[^⟧]*", lambda match: match[0].upper(), token)
    return re.sub(_MARKER, "", re.sub(f"⟧(?={_MARKER})", " ", token))


def extract_atoms(texts: pl.Series) -> pl.Series:
    """List each text's words and unspaced characters, in a form that ignores case and spelling."""
    return pl.select(
        _fold_for_index(normalize_words(pl.lit(texts))).str.extract_all(_ATOM)
    ).to_series()


def filter_tokens(table: pl.DataFrame, normalized_texts: pl.Series) -> pl.DataFrame:
    """Keep the tokens of `table` whose first and last atoms occur in `normalized_texts`."""
    atoms = normalized_texts.str.extract_all(_ATOM).explode(empty_as_null=False).unique().implode()
    return table.filter(pl.col("first_atom").is_in(atoms), pl.col("last_atom").is_in(atoms))


def _fold_for_index(forms: pl.Expr) -> pl.Expr:
    return fold_spellings(forms).str.replace_all("ı", "i", literal=True)


def _strip_punctuation(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars_start(_LEADING_PUNCTUATION).str.strip_chars_end(
        _TRAILING_PUNCTUATION
    )


def _select_case_patterns(words: pl.Series) -> dict[str, str]:
    """Return, for each case marker, a pattern of the words in which case must be kept."""
    if is_uppercase(words):
        return {}
    sample = sample_words(words)
    if sample.str.contains(r"^[^<\[]*\p{Lu}").sum() > _MIN_CASED_FRACTION * len(sample):
        return _CASE_PATTERNS
    # In a lowercase vocabulary, case matters only to the few keys that have a lowercase twin.
    cased = words.filter(words.str.contains(r"\p{Lu}"))
    cased = cased.filter(cased.str.contains(f"^{LETTER}+$")).str.normalize("NFC")
    lowercased = cased.str.to_lowercase()
    lowercase_twins = words.filter(words.is_in(lowercased.implode()))
    twins = cased.filter(lowercased.is_in(lowercase_twins.implode()))
    if len(twins) > _MAX_LISTED_TWINS:
        return _CASE_PATTERNS
    patterns = {}
    for marker, pattern in _CASE_PATTERNS.items():
        if (mask := twins.str.contains(f"^{pattern}$")).any():
            patterns[marker] = f"(?:{'|'.join(twins.filter(mask))})"
        twins = twins.filter(~mask)
    return patterns


def _export_steps(steps: list[_Step]) -> Iterator[dict[str, Any]]:
    for step in steps:
        if step is _LOWERCASE:
            yield {"type": "Lowercase"}
            continue
        for pattern, content in step.exported or [(step.pattern, step.replacement)]:
            yield {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
