"""Each key's weight in a text's mean, which the output stores as the norm of its row."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from wordgraft._math.linalg import Float64Array, Matrix, compute_norms
from wordgraft.errors import InputError, format_option, warn
from wordgraft.formats.models import is_sentence_transformer
from wordgraft.graft.builder import set_directions, set_norms, update_norms
from wordgraft.graft.graft import Graft
from wordgraft.sources.context import FitContext
from wordgraft.vectors import Vectors

RARE_WORD_WEIGHT = 1.0
PUNCTUATION_WEIGHT = 0.1
_HALF_WEIGHT_FREQUENCY = 1e-3
_FUNCTION_WORD_RANK = 15
"""The rank of every function word in a file that is not sorted by frequency."""
_MAX_SORTED_FRACTION = 0.15
"""A file that is sorted by frequency has half of its function words in this leading fraction."""
_MIN_FUNCTION_WORDS = 10
_SPECIAL_TOKEN = r"^(<\S+>|\[\S+\])$"


def compute_sif_weights(frequencies: Float64Array) -> Float64Array:
    """Return smooth inverse frequency weights, which approach 1 for rare words."""
    return _HALF_WEIGHT_FREQUENCY / (_HALF_WEIGHT_FREQUENCY + frequencies)


def estimate_zipf_frequencies(ranks: ArrayLike) -> Float64Array:
    """Return the relative frequency that Zipf's law gives each zero-based rank."""
    return 0.1 / (np.asarray(ranks, np.float64) + 2.7)


def find_punctuation(words: pl.DataFrame) -> NDArray[np.bool]:
    """Return whether each key of a word table is punctuation, or a special token such as [CLS]."""
    key = pl.coalesce("word", "key")
    mask = key.str.contains(r"^[\p{P}\s`|^~<>=▁]+$") | key.str.contains(_SPECIAL_TOKEN)
    return words.select(mask).to_series().to_numpy()


def is_trained_for_texts(context: FitContext) -> bool:
    """Return whether the input's rows were trained to be averaged, so that they must be kept.

    Norms show that only in English, so in other languages every static model counts.
    """
    vectors = context.vectors
    is_static_model = vectors.origin.format == "model2vec" and vectors.tokenizer is not None
    if is_static_model and (context.language != "en" or is_sentence_transformer(vectors.origin)):
        return True
    return context.has_text_weights


def estimate_weights(
    words: pl.DataFrame, function_words: Collection[str]
) -> tuple[Float64Array, bool]:
    """Return a weight for each key of a word table, and whether it is sorted by frequency."""
    is_function_word = words["form"].is_in(list(function_words)).fill_null(False)
    # Case variants, such as THE, come much later than the word itself.
    indices = (is_function_word & words["form"].is_first_distinct()).arg_true().to_numpy()
    is_sorted = len(indices) >= _MIN_FUNCTION_WORDS and bool(
        np.median(indices) < _MAX_SORTED_FRACTION * len(words)
    )
    ranks = np.where(is_function_word, _FUNCTION_WORD_RANK, np.inf)
    if is_sorted:
        first_row = pl.col("row").min().over(pl.coalesce("form", "key"))
        ranks = words.select(first_row).to_series().to_numpy()
    return compute_sif_weights(estimate_zipf_frequencies(ranks)), is_sorted


def set_frequency_weights(graft: Graft, context: FitContext, has_corpus: bool) -> Graft:
    """Weight the keys by their order in the input, or else lower only the function words."""
    name = context.vectors.name
    function_words = context.lexicon.function_words if context.language else ()
    weights, is_sorted = estimate_weights(context.word_table, function_words)
    if not is_sorted and not has_corpus:
        if not function_words:
            raise InputError(
                f"The frequencies of the keys of {name} are unknown. "
                f"Give some text with {format_option('corpus')}."
            )
        warn(
            f"{name} does not list common words first, so only function words were weighted "
            f"down. For a weight for every word, give some text with {format_option('corpus')}."
        )
    weights[context.hold_out_mask.to_numpy()] = RARE_WORD_WEIGHT
    return set_weights(graft, context.word_table, weights)


def set_weights(graft: Graft, words: pl.DataFrame, weights: Float64Array) -> Graft:
    """Give each key of the word table `words` its entry of `weights`, except punctuation."""
    weights = np.where(find_punctuation(words), PUNCTUATION_WEIGHT, weights)
    # In a file of millions of rows, nearly all weights are too close to the default to store.
    mask = np.abs(weights - RARE_WORD_WEIGHT) > 1e-3
    return set_norms(graft, words["key"].filter(mask).to_list(), weights[mask], RARE_WORD_WEIGHT)


def set_rows(graft: Graft, inputs: Vectors, rows: Matrix) -> Graft:
    """Make `graft` return `rows`, with their norms, for `inputs`, whose keys count as taught."""
    graft = update_norms(set_directions(graft, inputs, rows), inputs.keys, compute_norms(rows))
    return replace(graft, taught_words=list(dict.fromkeys([*graft.taught_words, *inputs.keys])))
