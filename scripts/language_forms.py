"""Function words and affix rules for the bundled languages."""

import importlib
from collections import Counter

import polars as pl
import stopwordsiso
import wordfreq
from simplemma.strategies.dictionaries import DefaultDictionaryFactory

from wordgraft.formats.keys import fold_spellings, normalize_words
from wordgraft.lexicon import WordNet
from wordgraft.lexicon.lemmatization import (
    AFFIX_COLUMNS,
    MAX_ENDING_LENGTH,
    MAX_PREFIX_LENGTH,
    MIN_STEM_LENGTH,
    find_lemma_candidates,
)
from wordgraft.lexicon.wordnet import FUNCTION_WORDS

WORDFREQ_CODES = {"hr": "sh"}
SIMPLEMMA_CODES = {"hr": "hbs", "sr": "hbs"}
WITHOUT_LEMMATIZER = {"eu", "ja", "ko", "th", "zh"}
WITHOUT_SPACY = {"eo", "gl"}

ALWAYS_FUNCTION_WORDS = 70  # A stop word as common as this is one, whatever else it can mean.
MIN_TAGGED_USES = 5

COMMON_FORMS = 200_000
OTHER_FORMS = 50_000
MIN_LEMMAS = 5  # A rule that fewer lemmas follow is an entry of the dictionary, and not grammar.
MIN_PRECISION = 0.4
MAX_RULES = 4000
LABELED_RULES = 60


def normalize_spellings(words: list[str] | pl.Series) -> pl.Series:
    return pl.select(
        fold_spellings(normalize_words(pl.lit(pl.Series(words, dtype=pl.String))))
    ).to_series()


def list_common_words(code: str, count: int) -> list[str]:
    """Return the commonest words first, or none if wordfreq lacks the language."""
    code = WORDFREQ_CODES.get(code, code)
    return wordfreq.top_n_list(code, count) if code in wordfreq.available_languages() else []


def select_function_words(code: str, senses: pl.DataFrame, examples: pl.DataFrame) -> pl.Series:
    """Return a stop list without its content words, such as "new", "day" and "work"."""
    if code in WITHOUT_SPACY:
        stop_list = stopwordsiso.stopwords(code)
    else:
        stop_list = importlib.import_module(f"spacy.lang.{code}.stop_words").STOP_WORDS
    stop_words = set(normalize_spellings(list(stop_list)))
    commonest = set(normalize_spellings(list_common_words(code, ALWAYS_FUNCTION_WORDS)))
    english = WordNet.bundled().senses.filter(pl.col("count") >= MIN_TAGGED_USES)
    grammatical = english.filter(pl.col("lemma").is_in(FUNCTION_WORDS))
    content = english.filter(pl.col("pos") != "r")
    content_words = (
        _find_translations(senses, content) - _find_translations(senses, grammatical) - commonest
    )
    content_words |= set(examples.filter(pl.col("lemma").is_in(content_words))["form"]) - commonest
    return pl.Series("form", sorted(stop_words - content_words))


def _find_translations(senses: pl.DataFrame, english: pl.DataFrame) -> set[str]:
    return set(normalize_spellings(senses.join(english, on="synset", how="semi")["spelling"]))


def derive_affix_rules(examples: pl.DataFrame, lemmas: pl.Series) -> pl.DataFrame:
    """Return the rules that produce `lemmas`, each with its precision against simplemma."""
    inflected = examples.filter(pl.col("lemma").is_in(lemmas.implode()))
    counts = Counter(
        _derive_rule(form, lemma) for form, lemma in inflected.iter_rows() if form != lemma
    )
    common = [rule for rule, count in counts.items() if rule and count >= MIN_LEMMAS]
    rules = pl.DataFrame(common, dict.fromkeys(AFFIX_COLUMNS, pl.String), orient="row")
    predictions = find_lemma_candidates(examples["form"], lemmas, rules).join(
        examples, on="form", suffix="_true"
    )
    is_correct = pl.col("lemma") == pl.col("lemma_true")
    affixes = pl.col("prefix") + "-" + pl.col("ending")
    return (
        predictions.group_by(*AFFIX_COLUMNS, "listed")
        # Add-one smoothing ranks a rule that was right 5 times of 5 below one with 95 of 100.
        .agg(support=is_correct.sum(), precision=is_correct.sum() / (pl.len() + 1))
        .filter(pl.col("support") >= MIN_LEMMAS, pl.col("precision") >= MIN_PRECISION)
        .sort("support", *AFFIX_COLUMNS, "listed", descending=True)
        .head(MAX_RULES)
        .with_columns(
            grammar=pl.when(affixes.is_in(affixes.head(LABELED_RULES).implode())).then(affixes)
        )
        .with_columns(precision=(100 * pl.col("precision")).round().cast(pl.UInt8))
        .drop("support")
        .sort(*AFFIX_COLUMNS, "listed")
    )


def list_lemmatized_forms(code: str) -> pl.DataFrame:
    """Return simplemma's `form` and `lemma` for the common words and a sample of the others."""
    if code in WITHOUT_LEMMATIZER:
        return pl.DataFrame(schema={"form": pl.String, "lemma": pl.String})
    dictionary = DefaultDictionaryFactory().get_dictionary(SIMPLEMMA_CODES.get(code, code))
    common = list_common_words(code, COMMON_FORMS)
    others = list(dictionary)[:: 1 + len(dictionary) // OTHER_FORMS]
    # wordfreq has lower case only, and German nouns have a capital.
    words = [
        word for word in [*common, *map(str.capitalize, common), *others] if word in dictionary
    ]
    table = {
        "form": normalize_spellings(words),
        "lemma": normalize_spellings([dictionary[word] for word in words]),
    }
    return pl.DataFrame(table).unique("form", keep="first", maintain_order=True)


def _derive_rule(form: str, lemma: str) -> tuple[str, str, str] | None:
    """Return the affixes that leave the longest stem."""
    stems = [count_common_prefix(form[start:], lemma) for start in range(MAX_PREFIX_LENGTH + 1)]
    stem = max(stems)
    start = stems.index(stem)
    ending = form[start + stem :]
    if stem < MIN_STEM_LENGTH or max(len(ending), len(lemma) - stem) > MAX_ENDING_LENGTH:
        return None
    return form[:start], ending, lemma[stem:]


def count_common_prefix(first: str, second: str) -> int:
    """Return the length of two words' common prefix."""
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
