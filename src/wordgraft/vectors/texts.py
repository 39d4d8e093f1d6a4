"""Encoding texts as the mean of their tokens' rows, tokenized as an export would tokenize them."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import orjson
import polars as pl
from numpy.typing import ArrayLike, NDArray

from wordgraft._math.linalg import Indices, Matrix
from wordgraft._runtime.parallel import map_in_threads
from wordgraft.errors import InputError
from wordgraft.formats import models, pipelines
from wordgraft.formats.keys import UNSPACED as UNSPACED
from wordgraft.formats.keys import make_key_column
from wordgraft.formats.tokens import get_unknown_id
from wordgraft.formats.types import Tokenizer
from wordgraft.formats.word_tokenizer import (
    UNKNOWN_TOKEN,
    WordTokenizer,
    extract_atoms,
    filter_tokens,
    get_language,
)
from wordgraft.vectors.files import open_vectors
from wordgraft.vectors.keyed import VectorSource
from wordgraft.vectors.lookup import VectorsLike

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BATCH_CHARACTERS = 1 << 22
_TEXTS_PER_BLOCK = 4096
_SPOOL_BYTES = 1 << 26
_MAX_CACHED_WORDS = 1 << 20
_WORDS_PER_SEQUENCE = 500
# With these steps, the text on one side of a space does not affect the tokens on the other.
_LOCAL_NORMALIZERS = (None, "BertNormalizer", "Lowercase", "NFC", "NFKC")
_SPACE_SPLITTERS = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")


def encode_texts(vectors: VectorsLike, texts: Iterable[str], language: str | None = None) -> Matrix:
    """Encode each text as the mean of its tokens' rows, or zeros if it has no known token.

    Args:
        vectors: Word vectors, a static model or a spaCy pipeline, or its path.
        texts: Any number of strings. A model or pipeline splits them with its own tokenizer.
        language: Which language's words to use among keys such as "/c/fr/chat".

    Returns:
        A float32 array of shape (text_count, dimension). A model's `Dense` modules are applied,
        but not its final normalization.

    Raises:
        InputError: If `texts` is one string, or `vectors` cannot be read or has an unsupported
            module.
    """
    encoder = TextEncoder(vectors, language)
    empty = encoder.apply_modules(np.empty((0, encoder.source.width), np.float32))
    return np.concatenate([empty, *encoder.encode_batches(batch_texts(texts))])


def batch_texts(texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield lists of `texts` that are small enough to tokenize at once."""
    if isinstance(texts, str):
        raise InputError("texts must be a list of texts, not one string.")
    batch = []
    size = 0
    for text in texts:
        batch.append(text)
        size += max(len(text), 100)  # A short text still needs a whole output row.
        if size >= BATCH_CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class Tokens(NamedTuple):
    """The row indices of the tokens of several texts, concatenated."""

    lengths: Indices
    """The token count of each text."""
    rows: NDArray[np.int32]

    @classmethod
    def from_arrays(cls, lengths: ArrayLike, rows: ArrayLike) -> Self:
        """Convert `lengths` and `rows` to their dtypes."""
        return cls(np.asarray(lengths, np.intp), np.asarray(rows, np.int32))

    @classmethod
    def from_lists(cls, rows: list[list[int]]) -> Self:
        """Concatenate one list of `rows` for each text."""
        flat = np.fromiter(chain.from_iterable(rows), np.int32)
        return cls.from_arrays(list(map(len, rows)), flat)

    @property
    def offsets(self) -> Indices:
        """The start of each text in `rows`, followed by the end of the last."""
        return _compute_offsets(self.lengths)

    def filter_tokens(self, mask: NDArray[np.bool]) -> Self:
        """Keep the tokens for which `mask` is true."""
        if mask.all():
            return self
        indices = np.flatnonzero(mask)
        return self.from_arrays(np.diff(np.searchsorted(indices, self.offsets)), self.rows[indices])

    def append_texts(self, other: "Tokens") -> Self:
        """Return these texts' tokens followed by those of `other`."""
        lengths = np.append(self.lengths, other.lengths)
        return self.from_arrays(lengths, np.append(self.rows, other.rows))

    def select_texts(self, indices: ArrayLike) -> Self:
        """Return the tokens of the texts at `indices`, which may repeat."""
        lengths = self.lengths[np.asarray(indices)]
        offsets = _compute_offsets(lengths)
        positions = np.repeat(self.offsets[np.asarray(indices)] - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return self.from_arrays(lengths, self.rows[positions])

    def join_texts(self, offsets: Indices) -> Self:
        """Join the texts between each two consecutive `offsets` into one."""
        return self.from_arrays(np.diff(self.offsets[offsets]), self.rows)

    def interleave_texts(self, other: "Tokens", other_mask: ArrayLike) -> Self:
        """Return the texts of `other` where `other_mask` is true, and these texts elsewhere."""
        order = np.argsort(np.asarray(other_mask), kind="stable")
        return self.append_texts(other).select_texts(order.argsort())

    def split_texts(self, text_count: int) -> Iterator[Self]:
        """Yield the tokens of each run of `text_count` texts."""
        starts = range(text_count, len(self.lengths), text_count)
        rows = np.split(self.rows, self.offsets[starts])
        return map(self.from_arrays, np.split(self.lengths, starts), rows)

    def compute_means(self, matrix: Matrix) -> Matrix:
        """Return the mean of each text's rows of `matrix`, or zeros for a text without tokens."""
        weights = (1 / np.maximum(self.lengths, 1)).astype(np.float32)
        return np.asarray(self.to_matrix(len(matrix), np.repeat(weights, self.lengths)) @ matrix)

    def to_matrix(self, row_count: int, values: NDArray[np.float32] | None = None) -> "csr_array":
        """Return a (text_count, row_count) matrix with an entry for each token, in order."""
        from scipy.sparse import csr_array  # It takes 0.2 s, and word pairs do not need it.

        values = np.ones(len(self.rows), np.float32) if values is None else values
        return csr_array((values, self.rows, self.offsets), (len(self.lengths), row_count))


_Tokenize = Callable[[pl.Series], Tokens]


class TextEncoder:
    """Tokenizes and encodes texts for `vectors`."""

    def __init__(self, vectors: VectorsLike, language: str | None = None) -> None:
        self.source = open_vectors(vectors)
        vocabulary = self.source.get_word_table(language or get_language(self.source.provenance))
        self._row_count = len(vocabulary)
        self._tokenize = _build_tokenizer(self.source, vocabulary)

    def tokenize_texts(self, texts: Sequence[str]) -> Tokens:
        """Return the row index of each token of `texts`, without reading any vector."""
        return self._tokenize(make_key_column(texts))

    def count_tokens(self, texts: Sequence[str]) -> "csr_array":
        """Count the tokens of `texts`, in a matrix of shape (text_count, row_count)."""
        counts = self.tokenize_texts(texts).to_matrix(self._row_count)
        counts.sum_duplicates()
        return counts

    def encode_batches(self, batches: Iterable[Sequence[str]]) -> Iterator[Matrix]:
        """Yield the texts' vectors in order, in (text_count, dimension) blocks within each batch.

        The tokens are spooled to a temporary file, so that the source is read once, for only the
        rows that occur, and memory does not grow with the number of texts.
        """
        if prompt := models.get_default_prompt(self.source.origin):
            batches = ([prompt + text for text in batch] for batch in batches)
        used_mask = np.zeros(self._row_count, bool)
        block_count = 0
        with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            # One thread tokenizes a batch while this one reads the next.
            with closing(map_in_threads(self.tokenize_texts, batches, threads=1)) as tokenized:
                for tokens in tokenized:
                    used_mask[tokens.rows] = True
                    for lengths, rows in tokens.split_texts(_TEXTS_PER_BLOCK):
                        np.save(spool, lengths)
                        np.save(spool, rows)
                        block_count += 1
            matrix = self.source.select_rows(np.flatnonzero(used_mask)).matrix
            indices = np.cumsum(used_mask, dtype=np.int32) - 1
            spool.seek(0)
            yield from map_in_threads(
                lambda block: self.apply_modules(block.compute_means(matrix)),
                (Tokens(np.load(spool), indices[np.load(spool)]) for _ in range(block_count)),
            )

    def apply_modules(self, means: Matrix) -> Matrix:
        """Apply a sentence-transformers model's modules to the (text_count, width) `means`."""
        return models.apply_modules(self.source.name, self.source.origin, means)


def _build_tokenizer(source: VectorSource, vocabulary: pl.DataFrame) -> _Tokenize:
    origin = source.origin
    if origin.tokenizer is not None:
        if tokenizer := models.adapt_tokenizer(origin, vocabulary["key"].to_list()):
            return _ModelTokenizer(source.name, tokenizer, models.is_sentence_transformer(origin))
    elif isinstance(origin, pipelines.PipelineOrigin):
        pipeline = pipelines.Pipeline(origin, vocabulary["key"].to_list())

        def tokenize_with_spacy(texts: pl.Series) -> Tokens:
            return Tokens.from_lists(pipeline.tokenize_texts(texts))

        phrases = pipeline.list_phrases()
        return tokenize_with_spacy if phrases is None else _WordCache(tokenize_with_spacy, phrases)
    words = WordTokenizer(vocabulary)
    return _WordCache(partial(_tokenize_words, words), words.list_phrases())


def _tokenize_words(tokenizer: WordTokenizer, texts: pl.Series) -> Tokens:
    """Compute what the exported word tokenizer does, without building all of it."""
    table = tokenizer.find_tokens(texts)
    normalized = tokenizer.normalize_texts(texts).to_frame("token")
    rows = normalized.join(table, "token", "left", maintain_order="left")["row"]
    tokens = Tokens.from_arrays(rows.is_not_null(), rows.drop_nulls())
    # Most texts are one token, or one unknown word. Only the rest need the unigram model.
    is_compound = rows.is_null() & ~normalized["token"].str.contains("^(⟦[^⟧]*⟧)?$")
    if not is_compound.any():
        return tokens
    import tokenizers

    compounds = normalized["token"].filter(is_compound)
    table = filter_tokens(table, compounds)
    pieces = [*table.select("token", "score").rows(), (UNKNOWN_TOKEN, 0)]
    model = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, len(table)))
    split = _encode_words(model, compounds)
    split = split.filter_tokens(split.rows < len(table))
    split = Tokens(split.lengths, table["row"].to_numpy()[split.rows])
    return tokens.select_texts((~is_compound).arg_true()).interleave_texts(split, is_compound)


class _ModelTokenizer:
    """A model's own tokenizer, used as model2vec or else as sentence-transformers uses it."""

    def __init__(self, name: str, source: Tokenizer, is_sentence_transformer: bool) -> None:
        import tokenizers

        try:
            tokenizer = tokenizers.Tokenizer.from_str(source.text)
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"{name}: its tokenizer.json cannot be used ({error}).") from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        parsed = orjson.loads(source.text)
        self._max_tokens = source.config.get("max_length")
        self._max_characters = None
        # An export of plain words has one token after its keys, for unknown text.
        self._unknown_id: int | None = len(source.keys)
        if not is_sentence_transformer:
            self._unknown_id = get_unknown_id(parsed)
            if self._max_tokens:
                median_length = int(statistics.median(map(len, tokenizer.get_vocab())))
                self._max_characters = min(self._max_tokens * median_length, 2**31)
        self._tokenize: _Tokenize = partial(_encode_whole_texts, tokenizer)
        normalizer = (parsed.get("normalizer") or {}).get("type")
        splitter = (parsed.get("pre_tokenizer") or {}).get("type")
        if (
            normalizer in _LOCAL_NORMALIZERS
            and splitter in _SPACE_SPLITTERS
            and not any(" " in token["content"] for token in parsed.get("added_tokens", ()))
        ):
            is_bert = (normalizer, splitter) == ("BertNormalizer", "BertPreTokenizer")
            encode = _encode_bert_words if is_bert else _encode_words
            self._tokenize = _WordCache(partial(encode, tokenizer), make_key_column([]))

    def __call__(self, texts: pl.Series) -> Tokens:
        tokens = self._tokenize(texts.str.slice(0, self._max_characters))
        if self._max_tokens and tokens.lengths.max(initial=0) > self._max_tokens:
            ends = np.repeat(tokens.offsets[:-1] + self._max_tokens, tokens.lengths)
            tokens = tokens.filter_tokens(np.arange(len(ends)) < ends)
        return tokens.filter_tokens(tokens.rows != self._unknown_id)


def _encode_whole_texts(tokenizer: Any, texts: pl.Series) -> Tokens:
    encodings = tokenizer.encode_batch_fast(texts.to_list(), add_special_tokens=False)
    return Tokens.from_lists([encoding.ids for encoding in encodings])


def _encode_words(tokenizer: Any, words: pl.Series) -> Tokens:
    """Tokenize short strings in groups, since an `Encoding` for each would dominate the time."""
    starts = range(0, len(words), _WORDS_PER_SEQUENCE)
    groups = [words.slice(start, _WORDS_PER_SEQUENCE).to_list() for start in starts]
    encodings = tokenizer.encode_batch(groups, is_pretokenized=True, add_special_tokens=False)
    lengths = [
        np.bincount(np.array(encoding.word_ids, np.intp), minlength=len(group))
        for encoding, group in zip(encodings, groups, strict=True)
    ]
    rows = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
    return Tokens.from_arrays(np.concatenate([[], *lengths]), rows)


def _encode_bert_words(tokenizer: Any, words: pl.Series) -> Tokens:
    """Compute `_encode_words` for BERT's normalizer and pre-tokenizer, in a third of the time.

    On printable ASCII, these only lowercase and isolate punctuation, which Polars can do in bulk.
    """
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    added += map(tokenizer.normalizer.normalize_str, list(added))
    is_plain = words.str.contains("^[!-~]+$")
    if added:
        is_plain &= ~words.str.contains_any(added, ascii_case_insensitive=True)
    plain = words.filter(is_plain)
    plain = plain.str.to_lowercase() if tokenizer.normalizer.lowercase else plain
    parts = plain.str.extract_all("[[:alnum:]]+|.")
    flat = parts.explode(empty_as_null=False)
    distinct = flat.unique()
    pieces = [[piece.id for piece in split] for split in map(tokenizer.model.tokenize, distinct)]
    tokens = Tokens.from_lists(pieces).select_texts(flat.cast(pl.Enum(distinct)).to_physical())
    tokens = tokens.join_texts(_compute_offsets(parts.list.len().to_numpy()))
    return tokens.interleave_texts(_encode_words(tokenizer, words.filter(~is_plain)), ~is_plain)


class _WordCache:
    """Splits texts at spaces and calls `tokenize` once for each distinct string.

    No token may span a space except those of `phrases`. Strings that one may span stay joined.
    """

    _hashes: pl.Series
    _edges: NDArray[np.uint64]
    _tokens: Tokens
    _new_words: list[pl.Series]
    """The strings that have a hash and edges, but no tokens yet."""

    def __init__(self, tokenize: _Tokenize, phrases: pl.Series) -> None:
        self._tokenize = tokenize
        parts = phrases.str.split(" ").to_frame("part").with_row_index("phrase")
        parts = parts.explode("part", empty_as_null=False)
        edges = _hash_edges(parts["part"])
        is_inner = np.diff(parts["phrase"].to_numpy()) == 0
        self._pair_hashes = pl.Series((edges[:-1, 1] ^ edges[1:, 0])[is_inner]).to_frame("hash")
        self._clear_cache()

    def __call__(self, texts: pl.Series) -> Tokens:
        if len(self._hashes) > _MAX_CACHED_WORDS:
            self._clear_cache()
        split = texts.str.split(" ")
        words = split.explode(empty_as_null=False)
        offsets = _compute_offsets(split.list.len().to_numpy())
        indices = self._index_words(words)
        if len(self._pair_hashes):
            self._join_phrases(words, indices, offsets)
        if self._new_words:
            self._tokens = self._tokens.append_texts(self._tokenize(pl.concat(self._new_words)))
            self._new_words.clear()
        return self._tokens.select_texts(indices).join_texts(offsets)

    def _join_phrases(self, words: pl.Series, indices: Indices, offsets: Indices) -> None:
        """In `indices`, replace each run of `words` that a phrase may span by the joined run."""
        hashes = self._edges[indices[:-1], 1] ^ self._edges[indices[1:], 0]
        pairs = pl.Series(hashes).to_frame("hash").with_row_index("index")
        is_continuation = np.zeros(len(words) + 1, bool)
        is_continuation[pairs.join(self._pair_hashes, "hash", "semi")["index"].to_numpy() + 1] = 1
        is_continuation[offsets] = False
        members = np.flatnonzero(is_continuation[:-1] | is_continuation[1:])
        if len(members):
            is_start = ~is_continuation[members]
            runs = pl.DataFrame({"run": is_start.cumsum(), "word": words.gather(members)})
            joined = runs.group_by("run", maintain_order=True).agg(pl.col("word").str.join(" "))
            indices[members] = 0
            indices[members[is_start]] = self._index_words(joined["word"])

    def _index_words(self, words: pl.Series) -> Indices:
        """Return the cache index of each of `words`, and add those that are missing."""
        hashes = words.hash()  # Joining 64-bit hashes is twice as fast as joining strings.
        indices = self._find_hashes(hashes)
        if indices.has_nulls():
            missing = indices.is_null().arg_true()
            first = missing.filter(hashes.gather(missing).is_first_distinct())
            self._new_words.append(words.gather(first))
            self._hashes = pl.concat([self._hashes, hashes.gather(first)], rechunk=True)
            if len(self._pair_hashes):
                self._edges = np.concatenate([self._edges, _hash_edges(self._new_words[-1])])
            indices.scatter(missing, self._find_hashes(hashes.gather(missing)))
        return indices.to_numpy().astype(np.intp)

    def _find_hashes(self, hashes: pl.Series) -> pl.Series:
        cached = self._hashes.to_frame("hash").with_row_index("index")
        return hashes.to_frame("hash").join(cached, "hash", "left", maintain_order="left")["index"]

    def _clear_cache(self) -> None:
        # Index 0 is the empty string, which has no tokens.
        self._hashes = pl.Series([""]).hash()
        self._edges = _hash_edges(pl.Series([""]))
        self._tokens = Tokens.from_arrays([0], [])
        self._new_words = []


def _hash_edges(texts: pl.Series) -> NDArray[np.uint64]:
    """Hash each text's first and last word with different seeds. The shape is (text_count, 2)."""
    atoms = extract_atoms(texts).list
    edges = atoms.first().fill_null("").hash(0), atoms.last().fill_null("").hash(1)
    return np.column_stack([hashes.to_numpy() for hashes in edges])


def _compute_offsets(lengths: ArrayLike) -> Indices:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.intp)])
