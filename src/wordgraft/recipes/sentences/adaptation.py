"""Adapt an encoder to a corpus: add its words, reweight and whiten its tokens, and train them."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    compute_eigenpairs,
    compute_norms,
    find_nonzero_rows,
    scale_to_norms,
)
from wordgraft._math.sparse import SparseMatrix, compute_mean_directions
from wordgraft.errors import InputError, warn
from wordgraft.formats.keys import build_word_table
from wordgraft.graft.builder import add_rows, append_linear_map
from wordgraft.graft.graft import Graft
from wordgraft.recipes.sentences.training import Loss, SpanLoss, TeacherLoss, train_rows
from wordgraft.recipes.sentences.weights import set_rows
from wordgraft.sources.context import WHITENING_STRENGTH, FitContext
from wordgraft.sources.corpus import AlignedCorpus, find_missing_words, read_corpus, split_passages
from wordgraft.user_lexicons.teaching import format_keys
from wordgraft.vectors import Vectors
from wordgraft.vectors.texts import TextEncoder, Tokens, batch_texts

_MIN_TOKEN_COUNT = 100
_MIN_DOCUMENT_LENGTH = 24
"""In shorter documents, a span and the remainder are not about the same thing."""
_HELD_OUT_FRACTION = 0.1
_MIN_HELD_OUT = 10
_MAX_HELD_OUT = 256
_PRIOR_DOCUMENT_COUNT = 100
"""A corpus of this size moves the weights half as far as a large one."""
_WHITENING_FLOOR = 0.1
"""Limits the amplification of directions that the corpus hardly uses."""
_MAX_WHITENING_DOCUMENTS = 30_000
_MAX_PASSAGES = 100_000


class TokenizedCorpus:
    """The distinct documents of a corpus, in random order, as tokens of its own vocabulary.

    The vocabulary has the input's `row_indices` that occur, followed by `added_keys`.
    """

    def __init__(self, context: FitContext, source: AlignedCorpus) -> None:
        multiplicities = Counter(read_corpus(source.texts, context.seed, source.columns))
        self.texts = list(multiplicities)
        self.held_out_count = min(int(_HELD_OUT_FRACTION * len(self.texts)), _MAX_HELD_OUT)
        """The first documents are for validation only."""
        self._encoder = TextEncoder(context.vectors, context.language)
        words = pl.Series(dtype=pl.String)
        if source.add_words:
            words = find_missing_words(self.texts, self._encoder)
        self.added_keys, pieces = self._extend_encoder(context, words)
        self._is_held_out = np.r_[
            context.hold_out_mask.to_numpy(), np.zeros(len(pieces.lengths), bool)
        ]

        tokens = self._tokenize_texts(self.texts)
        tokens = tokens.filter_tokens(~self._is_held_out[tokens.rows])
        token_count = tokens.lengths @ np.fromiter(multiplicities.values(), np.intp)
        if token_count < _MIN_TOKEN_COUNT:
            raise InputError(
                f"{source.name} has only {token_count} words that {context.vectors.name} has and "
                f"that are not held out. Give at least {_MIN_TOKEN_COUNT}, in its language."
            )
        key_count = len(context.word_table)
        used = np.union1d(tokens.rows, pieces.rows)
        self.row_indices: Indices = used[used < key_count].astype(np.intp)
        vocabulary = np.r_[self.row_indices, key_count : len(self._is_held_out)]
        self.size = len(vocabulary)
        self._token_ids = np.full(len(self._is_held_out), -1, np.int32)
        self._token_ids[vocabulary] = np.arange(self.size)
        self.documents = Tokens(tokens.lengths, self._token_ids[tokens.rows])
        self.pieces = Tokens(pieces.lengths, self._token_ids[pieces.rows])
        """The tokens that the input has for each of `added_keys`."""

    def tokenize_passages(self, documents: slice) -> tuple[list[str], Tokens]:
        """Split some documents, and return the passages whose tokens are all in the vocabulary."""
        passages = split_passages(self.texts[documents], _MAX_PASSAGES)
        lengths, rows = self._tokenize_texts(passages)
        tokens = Tokens(lengths, self._token_ids[rows])
        is_usable = (lengths > 0) & (tokens.filter_tokens(tokens.rows < 0).lengths == 0)
        indices = np.flatnonzero(is_usable)
        usable = Tokens(lengths[indices], tokens.rows[np.repeat(is_usable, lengths)])
        return [passages[index] for index in indices], usable

    def _extend_encoder(self, context: FitContext, words: pl.Series) -> tuple[list[str], Tokens]:
        """Give `words` tokens as an export would. Return their keys and their previous tokens."""
        if words.is_empty():
            return [], Tokens.from_arrays([], [])
        lexicon = context.lexicon
        keys = format_keys(words, context.vectors, context.word_table)
        forms = build_word_table(words).with_columns(lexicon.fold(pl.col("form")))
        mask = keys.is_not_null() & ~lexicon.match_words(forms, context.hold_out)
        pieces = self._tokenize_texts((" " + words.filter(mask)).to_list())
        all_keys = pl.concat([context.word_table["key"], keys.filter(mask)])
        extended = Vectors(all_keys, np.zeros((len(all_keys), 1), np.float32), context.vectors.name)
        extended.origin = context.vectors.origin
        self._encoder = TextEncoder(extended, context.language)
        is_allowed = ~context.hold_out_mask.to_numpy()[pieces.rows]
        return keys.filter(mask).to_list(), pieces.filter_tokens(is_allowed)

    def _tokenize_texts(self, texts: list[str]) -> Tokens:
        batches = map(self._encoder.tokenize_texts, batch_texts(texts))
        return reduce(Tokens.append_texts, batches, Tokens.from_arrays([], []))


def adapt_to_corpus(graft: Graft, context: FitContext, source: AlignedCorpus) -> Graft:
    """Return `graft` with new rows for the corpus's tokens, and a provenance entry `corpus`."""
    corpus = TokenizedCorpus(context, source)
    words = context.word_table
    table_indices = words["row"].filter(words["key"].is_in(graft.table.words))
    read_indices = np.union1d(corpus.row_indices, table_indices)
    inputs = context.vectors.select_rows(read_indices)
    used = inputs.select_rows(np.searchsorted(read_indices, corpus.row_indices))
    rows = graft.transform(used.matrix, used.keys)
    rows = np.vstack([rows, corpus.pieces.to_matrix(len(rows)) @ rows])

    counts = corpus.documents.to_matrix(corpus.size).copy()
    counts.sum_duplicates()
    sample = context.background
    typical_norm = np.median(compute_norms(graft.transform(sample.matrix, sample.keys)))
    # An added word that had no tokens starts at the direction that sets its documents apart.
    new_indices = len(used) + np.flatnonzero(~find_nonzero_rows(rows[len(used) :]))
    norms = compute_norms(rows)
    norms[new_indices] = typical_norm
    weights = typical_norm * reweight_tokens(norms / typical_norm, counts)
    counts = counts[:_MAX_WHITENING_DOCUMENTS]
    documents = compute_mean_directions(counts, scale_to_norms(rows, weights))
    contexts = documents - documents.mean(axis=0)
    # Held-out documents would inflate their own score, so they count only if no other has the word.
    contexts[: corpus.held_out_count] *= 1e-3
    rows[new_indices] = counts[:, new_indices].T @ contexts
    whitening = _fit_uncentered_whitening(documents)
    rows, record = _train_on_corpus(
        scale_to_norms(rows @ whitening, weights), corpus, source, context.seed
    )

    graft = set_rows(append_linear_map(graft, whitening, inputs), used, rows[: len(used)])
    if corpus.added_keys:
        graft = add_rows(graft, Vectors(corpus.added_keys, rows[len(used) :]))
    taught_words = graft.taught_words + corpus.added_keys
    return replace(graft, taught_words=taught_words, provenance={"corpus": record})


def reweight_tokens(weights: Float64Array, counts: SparseMatrix) -> Float64Array:
    """Move `weights` toward each token's idf times its mean count in the documents that have it.

    `counts` is `(document_count, token_count)`. A token that no document has keeps its weight.
    """
    document_count, token_count = counts.shape
    frequencies = np.bincount(counts.indices, minlength=token_count)
    idf = np.log((document_count + 1) / (frequencies + 0.5)) / np.log(2 * document_count + 2)
    burstiness = (counts.sum(axis=0) + 1) / (frequencies + 1)
    exponent = 0.5 * document_count / (document_count + _PRIOR_DOCUMENT_COUNT)
    blended = weights ** (1 - exponent) * (idf * burstiness) ** exponent
    return np.where(frequencies > 0, blended, weights)


def _fit_uncentered_whitening(documents: Matrix) -> Matrix:
    """Return the map that shrinks the directions that `documents` share, their mean included."""
    moments, axes = compute_eigenpairs(documents.T @ documents)
    # Few documents leave the small eigenvalues underestimated.
    shrinkage = documents.shape[1] / len(documents) + _WHITENING_FLOOR
    factors = (moments / (moments.mean() or 1) + shrinkage) ** (-WHITENING_STRENGTH / 2)
    return np.asarray((axes * factors) @ axes.T, np.float32)


def _train_on_corpus(
    rows: Matrix, corpus: TokenizedCorpus, source: AlignedCorpus, seed: int
) -> tuple[Matrix, dict[str, Any]]:
    """Return the trained `rows`, or with a warning the same ones, and the record of the run."""
    held_out_count = corpus.held_out_count
    losses: list[Loss] = []
    long_indices = np.flatnonzero(corpus.documents.lengths >= _MIN_DOCUMENT_LENGTH)
    long_documents = corpus.documents.select_texts(long_indices)
    long_held_out_count = int(np.searchsorted(long_indices, held_out_count))
    is_mostly_long = 2 * len(long_documents.rows) >= len(corpus.documents.rows)
    if is_mostly_long and _MIN_HELD_OUT <= long_held_out_count < len(long_indices):
        losses.append(SpanLoss(long_documents, long_held_out_count, corpus.size, seed))
    if source.model:
        held_out, held_out_tokens = corpus.tokenize_passages(slice(held_out_count))
        passages, tokens = corpus.tokenize_passages(slice(held_out_count, None))
        if len(held_out) >= _MIN_HELD_OUT and passages:
            counts = held_out_tokens.append_texts(tokens).to_matrix(corpus.size)
            teacher_vectors = source.model.encode(held_out + passages)
            losses.append(TeacherLoss(counts, teacher_vectors, len(held_out), rows))

    result = train_rows(rows, losses, seed)
    if not result.step_count:
        reason = "training did not improve the score on held-out documents"
        if not losses:
            reason = (
                f"training needs about {_MIN_HELD_OUT / _HELD_OUT_FRACTION:.0f} distinct "
                f"documents, most of them with {_MIN_DOCUMENT_LENGTH} tokens or more"
            )
        warn(f"The rows were reweighted on {source.name} but not trained: {reason}.")
    scores = zip(losses, result.initial_scores, result.scores, strict=True)
    return result.rows, {
        "documents": len(corpus.texts),
        "held_out_documents": held_out_count,
        "added_words": len(corpus.added_keys),
        "steps": result.step_count,
        "scores": [
            {"metric": loss.metric, "before": round(before, 4), "after": round(after, 4)}
            for loss, before, after in scores
        ],
    }
