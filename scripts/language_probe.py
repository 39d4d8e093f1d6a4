"""Pairs of related common words, for language detection."""

import numpy as np
import polars as pl
from language_forms import count_common_prefix, list_common_words, normalize_spellings

from wordgraft._math.sparse import build_sparse, normalize_row_sums
from wordgraft.lexicon.wordnet import load_wordnet_concepts

MAX_WORDS = 2500
MAX_PAIRS = 1000
LINK_WEIGHT = 0.5  # Of a link between two synsets, relative to a shared synset.
RELATIONS = ("hypernym", "antonym", "similar_to", "part_holonym", "verb_group", "also_see")
MIN_STRENGTH = 0.03


def select_probe_pairs(code: str, senses: pl.DataFrame, function_words: list[str]) -> pl.DataFrame:
    """Return `first` and the commoner `second`, so that a small vocabulary has whole pairs."""
    senses = senses.with_columns(form=normalize_spellings(senses["spelling"]))
    if code == "sr":  # In the Latin alphabet, the larger Croatian lexicon has all these words.
        senses = senses.filter(pl.col("form").str.contains(r"\p{Cyrillic}"))
    words = _select_common_words(code, senses.filter(~pl.col("form").is_in(function_words)))
    used = senses.join(words.select("form", "word"), on="form")
    concepts = load_wordnet_concepts()
    shape = len(words), len(concepts)
    sense_weights = normalize_row_sums(
        build_sparse(used["word"], used["concept"], used["weight"], shape)
    )
    related_weights = sense_weights + LINK_WEIGHT * sense_weights @ concepts.get_adjacency(
        *RELATIONS
    )
    strengths = np.tril((related_weights @ sense_weights.T).toarray(), -1)
    spellings = words["spelling"].to_list()
    pairs = []
    for word, row in zip(spellings, strengths, strict=True):
        partners = (
            spellings[index]
            for index in np.argsort(-row, kind="stable")[:5]
            if row[index] > MIN_STRENGTH
        )
        if partner := next(
            (other for other in partners if not _has_similar_spelling(word, other)), None
        ):
            pairs.append((word, partner))
    return pl.DataFrame(pairs[:MAX_PAIRS], ["first", "second"], orient="row")


def _select_common_words(code: str, senses: pl.DataFrame) -> pl.DataFrame:
    """Return `word` (a rank), `form` and `spelling`, by wordfreq or else by English frequency."""
    ranks = (
        normalize_spellings(list_common_words(code, 50_000))
        .alias("form")
        .to_frame()
        .with_row_index("frequency_rank")
    )
    return (
        senses.filter(pl.col("form").str.contains(r"^[\p{L}\p{M}]{2,}$"))
        .sort("weight", "spelling", descending=True)
        .unique("form", keep="first", maintain_order=True)
        .join(ranks.unique("form", keep="first"), on="form", how="left", maintain_order="left")
        .sort("frequency_rank", nulls_last=True, maintain_order=True)
        .head(MAX_WORDS)
        .with_row_index("word")
    )


def _has_similar_spelling(first: str, second: str) -> bool:
    """Detect pairs that subword models make close in any language."""
    first = first.lower()
    second = second.lower()
    return first in second or second in first or count_common_prefix(first, second) > 3
