"""List, name and embed WordNet senses."""

import numpy as np
import polars as pl

from wordgraft._math.linalg import Float64Array, Indices, Matrix, normalize_rows, scale_rows
from wordgraft._math.linear_maps import fit_ridge
from wordgraft._math.sparse import (
    SparseMatrix,
    combine_rows,
    compute_mean_directions,
    normalize_row_sums,
    sum_rows,
)
from wordgraft.bundled import Table, load_table
from wordgraft.composition import SENSE_NAME, SYNSET_ID
from wordgraft.errors import format_count, quote
from wordgraft.lexicon import Lexicon, WordNet
from wordgraft.lexicon.detection import resolve_lexicon
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.vectors import open_vectors
from wordgraft.vectors.lookup import VectorsLike

# Fractions that are removed from a sense of an ambiguous word: of the direction of the word's other
# senses in the synset table, and of the word's own row, which includes the sense itself.
_SENSE_REMOVAL = 0.8
_WORD_REMOVAL = 0.4
# Weight of the words of a synset and of those linked by _RELATIONS, against 1 for its table row.
_LINKED_WORD_WEIGHT = 0.7
_RELATIONS = "hypernym", "instance_hypernym", "similar_to", "derivation", "pertainym"


def list_senses(
    word: str, vectors: VectorsLike | None = None, language: str | None = None
) -> pl.DataFrame:
    """List the senses of a word.

    Args:
        word: A word or phrase. An inflection gives the senses of its lemma too.
        vectors: Vectors or their file, from which the language of `word` is detected.
        language: The code of the word's language. Without this or `vectors`, it is English.

    Returns:
        A frame with a row per sense: `name`, `id`, English `words` and `definition`.

    Raises:
        InputError: If `vectors` cannot be read, or `language` has no bundled lexicon.
    """
    source = None if vectors is None else open_vectors(vectors)
    lexicon = (
        load_lexicon(language or "en") if source is None else resolve_lexicon(source, language)
    )
    forms = lexicon.normalize_words([word])
    is_other_form = pl.col("form") != forms[0]
    is_lemma = pl.col("sense").is_in(lexicon.find_inflections(forms)["sense"].implode())
    senses = lexicon.senses.with_row_index("sense").filter(~is_other_form | is_lemma)
    senses = senses.sort(is_other_form, "form", pl.col("pos").cast(pl.Enum(list("nvar"))), "rank")
    senses = senses.unique("concept", keep="first", maintain_order=True)
    synsets = senses["concept"]
    wordnet = WordNet.bundled()
    columns = {
        "name": format_sense_names(synsets, senses["spelling"].str.to_lowercase()),
        "id": [wordnet.ids[synset] for synset in synsets],
        "words": [", ".join(wordnet.lemmas_of(synset)).replace("_", " ") for synset in synsets],
        "definition": wordnet.synsets["gloss"].gather(synsets),
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def find_synset(text: str) -> int | str:
    """Return the index of the synset that `text` names, or an error message if there is none."""
    wordnet = WordNet.bundled()
    # The part of speech "s" marks satellite adjectives.
    if SYNSET_ID.fullmatch(text):
        offset, _, pos = text.partition("-")
        synset_id = (pos + offset).replace("s", "a")
        return wordnet.index.get(synset_id, f"WordNet 3.0 has no synset {text}")
    if match := SENSE_NAME.fullmatch(text):
        synsets = wordnet.synsets_of(match["lemma"], match["pos"].replace("s", "a"))
        if 1 <= int(match["number"]) <= len(synsets):
            return synsets[int(match["number"]) - 1]
        sense_count = format_count(len(synsets), "sense")
        return f"WordNet 3.0 has {sense_count} of {match['lemma']}.{match['pos']}"
    return f"{quote(text)} is not a sense such as n02139199 or bat.n.01"


def format_sense_names(synsets: pl.Series, words: pl.Series | None = None) -> pl.Series:
    """Name each synset as in bat.n.01: by its entry in `words` if possible, else its first word."""
    queries = pl.DataFrame({"synset": synsets.cast(pl.Int32), "word": words}).with_row_index()
    senses = queries.join(WordNet.bundled().senses, "synset", "left", maintain_order="left_right")
    is_other_word = pl.col("lemma").ne_missing(pl.col("word").cast(pl.String))
    senses = senses.sort("index", is_other_word, maintain_order=True)
    senses = senses.filter(pl.col("index").is_first_distinct())
    number = (pl.col("rank") + 1).cast(pl.String).str.zfill(2)
    return senses.select(pl.concat_str("lemma", "pos", number, separator=".")).to_series()


def find_sense_rows(words: pl.DataFrame, lexicon: Lexicon) -> pl.Series:
    """Return the row indices in a word table that `compute_sense_vectors` can use."""
    return words.filter(pl.col("form").is_in(lexicon.senses["form"].implode()))["row"]


def compute_sense_vectors(
    synsets: Indices, unit_vectors: Matrix, sample_indices: Indices, vocabulary: Vocabulary
) -> Matrix:
    """Return (synset_count, dimension) vectors from the synset table and the synsets' own words.

    `unit_vectors` is (word_count, dimension), with a centered row for each word of `vocabulary`.
    The table is aligned to its rows at `sample_indices`.
    """
    senses = vocabulary.senses
    members = senses.T.tocsr()
    # (synset_count, word_count): the fraction of each word's usage that its other senses have.
    other_usage = members[synsets]
    other_usage.data = 1 - other_usage.data
    ambiguities = np.minimum(sum_rows(other_usage), 1)
    # (synset_count, concept_count): those other senses.
    other_senses = other_usage @ senses
    other_senses.data[other_senses.indices == synsets.repeat(np.diff(other_senses.indptr))] = 0

    # The row of "bat" mostly encodes baseball, so that direction is removed from the animal.
    table = load_table("concepts/synsets")
    rows = _remove_projections(
        table.rows[synsets], combine_rows(other_senses, table.rows), _SENSE_REMOVAL * ambiguities
    )
    weight = _fit_alignment(table, senses[sample_indices], unit_vectors[sample_indices])
    # A linear map cannot reproduce what is specific to a word, so the words are added to it.
    links = normalize_row_sums(vocabulary.lexicon.concepts.get_adjacency(*_RELATIONS)[synsets])
    linked_means = compute_mean_directions(members[synsets] + links @ members, unit_vectors)
    vectors = normalize_rows(rows @ weight) + np.float32(_LINKED_WORD_WEIGHT) * linked_means
    return _remove_projections(vectors, other_usage @ unit_vectors, _WORD_REMOVAL * ambiguities)


def _fit_alignment(table: Table, senses: SparseMatrix, unit_vectors: Matrix) -> Matrix:
    """Fit the ridge weights from the `table` mean of each word's `senses` to its unit vector.

    The weights are zero if fewer words have senses than `table` has columns.
    """
    known = np.flatnonzero(sum_rows(senses))
    table_dimension = table.codes.shape[1]
    if len(known) < table_dimension:
        return np.zeros((table_dimension, unit_vectors.shape[1]), np.float32)
    return fit_ridge(
        normalize_rows(combine_rows(senses[known], table.rows)), unit_vectors[known]
    ).weight


def _remove_projections(rows: Matrix, directions: Matrix, fractions: Float64Array) -> Matrix:
    """Subtract a fraction of each row's projection on its row of `directions`, and normalize."""
    directions = normalize_rows(directions)
    return normalize_rows(rows - scale_rows(directions, fractions * np.vecdot(rows, directions)))
