"""Select the words of the table, and express WordNet as sparse matrices over them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from concept_tables.matrices import Mask
from wordgraft._math.linalg import Float64Array
from wordgraft._math.sparse import (
    SparseMatrix,
    build_sparse,
    drop_diagonal,
    normalize_row_sums,
    scale_sparse_rows,
)
from wordgraft.lexicon import Concepts, Lexicon, WordNet
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.lexicon.wordnet import find_person_synsets, load_english_lexicon
from wordgraft.vectors import Vectors

# Pairs of synsets that other languages translate with the same word: source, target and weight.
TRANSLATIONS_PATH = Path(__file__).parents[1] / "data" / "translations.parquet"
NOUN_ANIMAL = 5  # WordNet's lexicographer file numbers.
NOUN_PLANT = 20

MAX_DEFINITIONS = 3000  # A word that occurs in this many definitions gets the weight 0.
IDF_EXPONENT = 3
SATELLITE_WEIGHT = 0.5
MIN_ANIMATE_FRACTION = 0.15
MIN_NAME_FRACTION = 0.5


@dataclass(frozen=True)
class WordGraph:
    """WordNet, restricted to the words of the table."""

    forms: list[str]
    is_frequent: Mask  # (word_count,), as are the next three
    is_animate: Mask
    is_name: Mask
    noun_fractions: Float64Array
    senses: SparseMatrix  # (word_count, synset_count); each row sums to one or zero
    definitions: SparseMatrix  # (synset_count, word_count)
    antonyms: SparseMatrix  # (word_count, word_count)
    lemmas: SparseMatrix  # (word_count, word_count): from an inflection to its possible lemmas
    inflection_types: SparseMatrix  # (word_count, type_count): plural, past tense and so on
    synset_neighbors: SparseMatrix  # (synset_count, synset_count), as are the next four
    hypernyms: SparseMatrix
    derivations: SparseMatrix
    opposites: SparseMatrix
    unprefixed_opposites: SparseMatrix  # Without adjectives such as "aware" and "unaware".

    @property
    def is_lemma(self) -> Mask:
        """Whether each word has senses of its own."""
        return np.diff(self.senses.indptr) > 0


def select_words(glove: Vectors, frequent_words: list[str], withheld: list[str]) -> pl.DataFrame:
    """Return the word table of one GloVe key per lemma, inflection and frequent word.

    The `withheld` words and their inflections are excluded.
    """
    lexicon = load_english_lexicon()
    words = lexicon.get_word_table(glove)
    words = words.filter(~lexicon.match_words(words, withheld))
    is_frequent = pl.col("form").is_in(frequent_words)
    words = words.filter(lexicon.contains_forms(words["form"]) | is_frequent)
    # Lower case sorts last, so that spelling is kept.
    return words.sort("key").unique("form", keep="last").sort("form")


def build_word_graph(words: pl.DataFrame, frequent_words: list[str]) -> WordGraph:
    """Match the result of `select_words` to WordNet."""
    lexicon = load_english_lexicon()
    concepts = lexicon.concepts
    vocabulary = Vocabulary.from_words(words, lexicon)
    senses = vocabulary.senses
    antonyms = concepts.get_adjacency("antonym")
    unprefixed = antonyms - antonyms * link_negated_synsets(lexicon)
    similar = concepts.get_adjacency("similar_to")

    word_count = len(words)
    matches = vocabulary.matches
    totals = np.bincount(matches["row"], matches["weight"], word_count)
    nouns = np.bincount(matches["row"], matches["weight"] * (matches["pos"] == "n"), word_count)
    inflected = matches.filter(pl.col("row") != pl.col("owner")).drop_nulls("grammar")
    rows, weights = inflected["row"], inflected["weight"]
    types = inflected["grammar"].rank("dense") - 1
    return WordGraph(
        forms=words["form"].to_list(),
        is_frequent=words["form"].is_in(frequent_words).to_numpy(),
        is_animate=senses @ find_animate_synsets().astype(np.float32) > MIN_ANIMATE_FRACTION,
        is_name=senses @ find_name_synsets().astype(np.float32) > MIN_NAME_FRACTION,
        noun_fractions=np.divide(nouns, totals, out=np.ones(word_count), where=totals > 0),
        senses=senses,
        definitions=weight_defining_words(vocabulary),
        antonyms=link_antonyms(vocabulary),
        lemmas=build_sparse(rows, inflected["owner"], weights, (word_count, word_count)),
        inflection_types=normalize_row_sums(
            build_sparse(rows, types, weights, (word_count, types.max() + 1))
        ),
        synset_neighbors=link_synset_neighbors(concepts),
        hypernyms=concepts.get_adjacency("hypernym"),
        derivations=concepts.get_adjacency("derivation", "pertainym", "attribute"),
        opposites=expand_antonyms(antonyms, similar),
        unprefixed_opposites=expand_antonyms(unprefixed, similar),
    )


def find_animate_synsets() -> Mask:
    """Return whether each synset is a person or an animal."""
    return find_person_synsets() | (WordNet.bundled().synsets["lexfile"] == NOUN_ANIMAL).to_numpy()


def find_name_synsets() -> Mask:
    """Return whether each synset is a named entity, such as a city or a person."""
    wordnet = WordNet.bundled()
    indices = np.arange(len(wordnet))
    # Only the first lemma counts, since "television" also has "TV". Species are not names.
    first = wordnet.senses.unique("synset", keep="first")
    is_capitalized = np.isin(indices, first.filter(pl.col("spelling") != pl.col("lemma"))["synset"])
    is_species = np.isin(wordnet.synsets["lexfile"], [NOUN_ANIMAL, NOUN_PLANT])
    return np.isin(indices, wordnet.links("instance_hypernym")[0]) | (is_capitalized & ~is_species)


def weight_defining_words(vocabulary: Vocabulary) -> SparseMatrix:
    """Return the `(synset_count, word_count)` weights of defining words. Nonzero rows sum to 1."""
    lexicon = vocabulary.lexicon
    words = vocabulary.words.filter(lexicon.is_content_word(pl.col("form")))
    uses = lexicon.definitions.join(words.select("form", "row"), on="form")
    rows = uses["row"].to_numpy()
    counts = np.bincount(rows).clip(min=1)
    idf = np.log(len(lexicon.concepts) / counts) ** IDF_EXPONENT
    idf[counts >= MAX_DEFINITIONS] = 0
    shape = len(lexicon.concepts), len(vocabulary)
    return normalize_row_sums(build_sparse(uses["concept"], rows, idf[rows], shape))


def link_antonyms(vocabulary: Vocabulary) -> SparseMatrix:
    """Return the symmetric `(word_count, word_count)` indicator matrix of antonyms."""
    pairs = vocabulary.lexicon.antonyms
    for end in ("source", "target"):
        owners = vocabulary.best_matches.select("sense", pl.col("row").alias(f"{end}_row"))
        pairs = pairs.join(owners, left_on=end, right_on="sense")
    shape = len(vocabulary), len(vocabulary)
    directed = build_sparse(pairs["source_row"], pairs["target_row"], 1, shape)
    return drop_diagonal(directed + directed.T).sign()


def link_synset_neighbors(concepts: Concepts) -> SparseMatrix:
    """Return the sum of the pointers and the shared translations, each with row sums of 1."""
    names = concepts.links["relation"].unique()
    relations = [name for name in names if name != "antonym" and not name.startswith("domain")]
    pairs = pl.read_parquet(TRANSLATIONS_PATH, glob=False)
    shape = len(concepts), len(concepts)
    translated = build_sparse(pairs["source"], pairs["target"], pairs["weight"], shape)
    return normalize_row_sums(concepts.get_adjacency(*relations)) + normalize_row_sums(translated)


def link_negated_synsets(lexicon: Lexicon) -> SparseMatrix:
    """Link the adjective synsets that have antonyms which differ only by a prefix."""
    first, second = (lexicon.senses[lexicon.antonyms[end]] for end in ("source", "target"))
    is_negation = first["form"].str.ends_with(second["form"]) & (first["pos"] == "a")
    shape = len(lexicon.concepts), len(lexicon.concepts)
    links = build_sparse(first["concept"], second["concept"], is_negation, shape)
    return (links + links.T).sign()


def expand_antonyms(antonyms: SparseMatrix, similar: SparseMatrix) -> SparseMatrix:
    """Give each satellite adjective the antonyms of its head synset, with a lower weight."""
    is_satellite = np.diff(antonyms.indptr) == 0
    inherited = scale_sparse_rows(similar @ antonyms, is_satellite)
    return (antonyms + SATELLITE_WEIGHT * inherited).tocsr()
