"""Alignment of a source's rows, keyed by words or concept ids, to a vocabulary's words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft._math.lazy import LazyMatrix, store_rows
from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    find_nonzero_rows,
    standardize_features,
)
from wordgraft._math.sparse import (
    SparseMatrix,
    build_sparse,
    normalize_row_sums,
    scale_sparse_columns,
    scale_sparse_rows,
    sum_rows,
)
from wordgraft.lexicon.lexicon import Lexicon, may_be_equal
from wordgraft.lexicon.vocabulary import Vocabulary, has_capital
from wordgraft.vectors import Vectors, VectorSource

# "Sting" and "Polar Bear" may be names. "Polar bear" is only the title of a page.
_NAME_PATTERN = r"\p{Lu}[^ _-]*$"
_CAPITALIZED_PATTERN = r"^\p{Lu}\p{Ll}+$"


@dataclass(frozen=True, eq=False)
class KeyLinks:
    """The words and concepts that a source's keys denote. No vectors are read."""

    keys: pl.DataFrame
    """The source's word table, with `row` renamed to `source_row`."""
    words: pl.DataFrame
    """`source_row`, and the `key` of each word that it denotes."""
    concepts: pl.DataFrame
    """`source_row`, and the `concept` whose id is its key."""

    def find_unmatched_keys(self, vocabulary: Vocabulary) -> pl.Series:
        """Return the keys that denote neither a word of the file nor a concept of `vocabulary`."""
        concepts = self.concepts.join(vocabulary.best_matches, on="concept", how="semi")
        matched = pl.concat([self.words["source_row"], concepts["source_row"]])
        return self.keys.filter(~pl.col("source_row").is_in(matched.implode()))["key"]


@dataclass(frozen=True, eq=False)
class AlignedRows:
    """A source's vectors for the words that it covers."""

    rows: Indices
    """The vocabulary indices of the covered words, ascending."""
    weights: SparseMatrix
    """The `(len(rows), len(source))` weights that average rows of `source` for each word."""
    source: Matrix
    coverage: Float64Array
    """The total frequency of each word's covered senses: 1 for all, near 0 for one rare sense."""

    @property
    def vectors(self) -> LazyMatrix:
        """The averaged rows."""
        shape = len(self.rows), self.source.shape[1]
        return LazyMatrix(lambda indices: self.weights[indices] @ self.source, shape)

    @cached_property
    def target(self) -> Matrix:
        """The regression target: centered unit `vectors`, or z-scores if there is one column."""
        vectors = store_rows(self.vectors)
        return standardize_features(vectors, out=vectors)


@dataclass(frozen=True, eq=False)
class MatchedRows:
    """The rows of a source that match a vocabulary, directly or through concepts."""

    vectors: Vectors
    """The matched rows, under the source's keys."""
    words: SparseMatrix
    """The `(word_count, len(vectors))` direct matches."""
    concepts: SparseMatrix
    """The `(concept_count, len(vectors))` matches by concept id."""
    enabled_mask: NDArray[np.bool]
    """The mask of the words that this source applies to."""

    def align_words(self, senses: SparseMatrix) -> AlignedRows:
        """Give each word the weighted mean of the source's rows for it and for its `senses`."""
        weights = scale_sparse_rows(
            self.words + senses @ self.concepts, self.enabled_mask.astype(np.float64)
        )
        coverage = sum_rows(weights)
        rows = np.flatnonzero(coverage)
        means = normalize_row_sums(weights[rows])
        return AlignedRows(rows, means, self.vectors.matrix, np.minimum(coverage[rows], 1))

    def select_words(self, rows: Indices) -> Self:
        """Restrict the vocabulary to the words at `rows`."""
        return replace(self, words=self.words[rows], enabled_mask=self.enabled_mask[rows])

    def shuffle_vectors(self, seed: int) -> Self:
        """Permute the vectors among their keys."""
        matrix = shuffle_rows(self.vectors.matrix, seed)
        return replace(self, vectors=Vectors(self.vectors.keys, matrix, self.vectors.name))


def link_keys(
    source: VectorSource, words: pl.DataFrame, lexicon: Lexicon, labels: bool = False
) -> KeyLinks:
    """Link each key to an equal key, else to a concept, else to the closest spelling.

    `words` is a whole file's word table. With `labels` the keys name classes, as photo directories
    do: a capital letter does not mark a proper name, and a plural also denotes its lemma.
    """
    keys = lexicon.get_word_table(source).rename({"row": "source_row"})
    keys = keys.with_columns(lexicon.concepts.find_indices(keys["key"]))
    exact = keys.join(words, on="key").select("source_row", "key")
    rest = keys.join(exact, on="source_row", how="anti")
    word_keys = rest.filter(pl.col("concept").is_null())
    if not keys["word"].str.contains(r"\p{Ll}").any():
        # Upper-case keys, which norms often have, carry no case information.
        word_keys = word_keys.with_columns(pl.col("word").str.to_lowercase())
    keep_names = not labels and bool(words["word"].str.contains(_CAPITALIZED_PATTERN).any())
    links = _merge_links(exact, _link_spellings(word_keys, words, keep_names))
    if labels:
        links = _merge_links(
            links, _link_spellings(_lemmatize_labels(keys, lexicon), words, keep_names=False)
        )
    return KeyLinks(keys, links, rest.select("source_row", "concept").drop_nulls())


def link_forms(forms: Sequence[str], words: pl.DataFrame) -> KeyLinks:
    """Link each of `forms` to its plainest spelling in `words`: "apple" before "Apple".

    A word that has a key for each of several parts of speech is not linked.
    """
    keys = pl.DataFrame({"key": forms}, {"key": pl.String}).with_row_index("source_row")
    word = pl.col("word")
    pairs = words.select("key", "word", "form").join(keys.rename({"key": "form"}), on="form")
    is_upper = word == word.str.to_uppercase()
    pairs = pairs.sort(has_capital(word), is_upper, word != pl.col("form"), word)
    pairs = pairs.filter(word == word.first().over("source_row"))
    links = pairs.filter(pl.col("source_row").is_unique()).select("source_row", "key")
    return KeyLinks(
        keys, links, pl.DataFrame(schema={"source_row": pl.UInt32, "concept": pl.UInt32})
    )


def match_rows(source: VectorSource, key_links: KeyLinks, vocabulary: Vocabulary) -> MatchedRows:
    """Read the source's rows that match a word. A zero row counts as missing."""
    to_words = key_links.words.join(vocabulary.words, on="key")
    to_concepts = key_links.concepts.join(vocabulary.best_matches, on="concept", how="semi")
    keys = key_links.keys
    used = np.union1d(to_words["source_row"], to_concepts["source_row"])
    # Sorted, so that the result does not depend on the file's row order.
    columns = keys[used].sort("key")["source_row"].to_numpy()
    vectors = source.select_rows(columns)
    nonzero = find_nonzero_rows(vectors.matrix)
    words = build_sparse(to_words["row"], to_words["source_row"], 1, (len(vocabulary), len(keys)))
    shape = len(vocabulary.lexicon.concepts), len(keys)
    concepts = build_sparse(to_concepts["concept"], to_concepts["source_row"], 1, shape)
    return MatchedRows(
        vectors,
        scale_sparse_columns(words[:, columns], nonzero),
        scale_sparse_columns(concepts[:, columns], nonzero),
        np.ones(len(vocabulary), np.bool),
    )


def align_vectors(source: VectorSource, text: Vectors, lexicon: Lexicon) -> Vectors:
    """Return the rows of `source`, rekeyed by the words of `text` that it covers."""
    vocabulary = Vocabulary.from_words(lexicon.get_word_table(text), lexicon)
    matched = match_rows(source, link_keys(source, vocabulary.words, lexicon), vocabulary)
    aligned = matched.align_words(vocabulary.senses)
    return Vectors([text.keys[row] for row in aligned.rows], aligned.vectors[:], source.name)


def shuffle_rows(matrix: Matrix, seed: int) -> Matrix:
    """Return a copy with the nonzero rows permuted, as a control for a source."""
    rows = np.flatnonzero(find_nonzero_rows(matrix))
    shuffled = matrix.copy()
    shuffled[rows] = matrix[np.random.default_rng(seed).permutation(rows)]
    return shuffled


def _merge_links(preferred: pl.DataFrame, fallback: pl.DataFrame) -> pl.DataFrame:
    """Add the `fallback` links of those words that have no `preferred` link."""
    return pl.concat([preferred, fallback.join(preferred, on="key", how="anti")]).unique()


def _link_spellings(keys: pl.DataFrame, words: pl.DataFrame, keep_names: bool) -> pl.DataFrame:
    """Link each key to its closest spelling in `words`, in each compatible part of speech."""
    pairs = keys.select("source_row", "form", source_word="word", tag="pos").join(words, on="form")
    pairs = pairs.filter(may_be_equal(pl.col("tag"), pl.col("pos")))
    source_word = pl.col("source_word")
    word = pl.col("word")
    if keep_names:
        pairs = pairs.filter(has_capital(word) | ~source_word.str.contains(_NAME_PATTERN))
    differs = word != source_word
    other_case = has_capital(word) != has_capital(source_word)
    # Of two other spellings, lower case sorts last.
    ranked = pairs.sort(differs, other_case, word, descending=[False, False, True])
    best = ranked.filter(word == word.first().over("source_row", "form"))
    return best.filter(differs == differs.min().over("key")).select("source_row", "key")


def _lemmatize_labels(keys: pl.DataFrame, lexicon: Lexicon) -> pl.DataFrame:
    """Respell keys as the lexicon's nouns: "face" for "Faces" and "Face"."""
    senses = lexicon.senses.select("spelling", "pos", lemma="form").with_row_index("sense")
    # "Turkey" and "glasses" are lemmas already.
    keys = keys.filter(pl.col("concept").is_null()).select("source_row", "word", "form")
    keys = keys.join(senses, left_on="word", right_on="spelling", how="anti")
    singulars = keys.join(senses, left_on="form", right_on="lemma")
    plurals = keys.join(singulars, on="source_row", how="anti")
    plurals = plurals.join(lexicon.find_inflections(plurals["form"].unique()), on="form")
    links = pl.concat(
        [singulars.select("source_row", "sense"), plurals.select("source_row", "sense")]
    )
    nouns = links.join(senses, on="sense").filter(may_be_equal(pl.col("pos"), pl.lit("n")))
    return nouns.select("source_row", "pos", word="spelling", form="lemma").unique()
