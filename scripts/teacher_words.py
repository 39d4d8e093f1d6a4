"""The teacher table's words. Each source of counts is on permissive terms, and has its own bias."""

import gzip
import json
from collections.abc import Container
from importlib.resources import files

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from wordgraft.lexicon.wordnet import load_english_lexicon
from wordgraft.recipes.sentences.weights import estimate_zipf_frequencies

# The sources split these, and so have no counts for them.
CONTRACTIONS = """i'm i've i'll i'd you're you've you'll you'd he's he'd she's it's we're we've
we'll they're they've they'll that's there's here's what's who's let's don't doesn't didn't isn't
aren't wasn't weren't can't couldn't won't wouldn't shouldn't haven't hasn't hadn't"""
CONTRACTION_FREQUENCY = 2e-4
# A dictionary has the formal words that the web lacks, but far too much botany.
DICTIONARY_WEIGHT = 0.2
# A word that no edited text has is a typo if one this many times commoner is one edit away,
TYPO_RATIO = 5
# unless this fraction of its uses have a capital, as those of a name or a brand do.
MIN_CAPITALIZED_FRACTION = 0.4

_WORD = r"^(\p{Latin}+|\d\d?|\d00|(19|20)\d\d)$"


def select_common_words(
    count: int, model: str, dictionary: list[str], known: Container[str]
) -> list[str]:
    """Return the commonest lower-case words of the web, a model's vocabulary and a dictionary.

    A word that only the web has must also be among the `known`.
    """
    frequencies_by_word = (
        pl.concat(
            [
                _read_web_frequencies(),
                _estimate_vocabulary_frequencies(model),
                _count_text_frequencies(dictionary),
            ],
            how="diagonal",
        )
        .filter(pl.col("word").str.contains(_WORD))
        .group_by("word")
        .agg(pl.sum("frequency") / (2 + DICTIONARY_WEIGHT), pl.max("capitalised"), pl.any("edited"))
    )
    frequencies_by_word = frequencies_by_word.filter(
        pl.col("edited") | pl.Series([word in known for word in frequencies_by_word["word"]])
    )
    frequencies_by_word = frequencies_by_word.top_k(3 * count, by=["frequency", "word"])
    is_attested = pl.col("edited") | (pl.col("capitalised") >= MIN_CAPITALIZED_FRACTION)
    is_valid = load_english_lexicon().contains_forms(
        frequencies_by_word["word"]
    ) | ~_mask_likely_typos(frequencies_by_word)
    contractions = pl.DataFrame({"word": CONTRACTIONS.split(), "frequency": CONTRACTION_FREQUENCY})
    words = pl.concat(
        [frequencies_by_word.filter(is_attested | is_valid), contractions], how="diagonal"
    )
    return words.sort(-pl.col("frequency").cast(pl.Float32), "word")["word"].head(count).to_list()


def _read_web_frequencies() -> pl.DataFrame:
    """Read spaCy's probabilities, which cover modern words and brands, but also slang and typos."""
    packed = files("spacy_lookups_data").joinpath("data/en_lexeme_prob.json.gz").read_bytes()
    logarithms = json.loads(gzip.decompress(packed))
    table = pl.DataFrame({"spelling": list(logarithms), "log": list(logarithms.values())})
    frequency = pl.col("log").exp()
    capitals = frequency.filter(pl.col("spelling").str.contains(r"\p{Lu}"))
    return table.group_by(word=pl.col("spelling").str.to_lowercase()).agg(
        frequency=frequency.sum(), capitalised=capitals.sum() / frequency.sum()
    )


def _estimate_vocabulary_frequencies(model: str) -> pl.DataFrame:
    """After its single characters, BERT's vocabulary lists the commonest words first."""
    token_ids = Tokenizer.from_pretrained(model).get_vocab()
    words = [word for word in sorted(token_ids, key=token_ids.get) if word[1:] and word.isalnum()]
    frequencies = estimate_zipf_frequencies(np.arange(len(words)))
    return pl.DataFrame({"word": words, "frequency": frequencies, "edited": True})


def _count_text_frequencies(texts: list[str]) -> pl.DataFrame:
    words = pl.Series("word", texts).str.to_lowercase().str.extract_all(r"\w+").explode()
    fractions = words.value_counts(name="frequency", normalize=True)
    return fractions.with_columns(pl.col("frequency") * DICTIONARY_WEIGHT, edited=True)


def _mask_likely_typos(frequencies_by_word: pl.DataFrame) -> pl.Series:
    """Words that are one edit apart are equal once each has lost at most one letter."""
    shortened = [
        [word[:index] + word[index + 1 :] for index in range(len(word) + 1)]
        for word in frequencies_by_word["word"]
    ]
    variants = frequencies_by_word.with_columns(variant=pl.Series(shortened)).explode("variant")
    typos = variants.filter(
        pl.col("frequency").max().over("variant") > TYPO_RATIO * pl.col("frequency")
    )
    return frequencies_by_word["word"].is_in(typos["word"].implode())
