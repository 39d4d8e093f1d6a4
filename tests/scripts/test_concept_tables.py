"""The table build, on the most frequent words of the bundled sample."""

import numpy as np
import pytest
from build_concept_tables import build_wordnet_tables
from concept_tables import word_graph
from concept_tables.matrices import prune_rows

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft._math.sparse import build_sparse


@pytest.fixture(scope="module")
def glove():
    return wg.sample().select_rows(np.arange(5000))


@pytest.fixture(scope="module")
def graph(glove):
    return word_graph.build_word_graph(word_graph.select_words(glove, glove.keys, []), glove.keys)


def compute_cosine(vectors, first, second):
    return np.vecdot(*normalize_rows(vectors[[first, second]]))


def test_word_table_attracts_synonyms_and_repels_antonyms(glove, graph):
    words, synsets = build_wordnet_tables(glove[graph.forms], graph)
    assert compute_cosine(words, "begin", "start") > compute_cosine(glove, "begin", "start")
    assert compute_cosine(words, "good", "bad") < compute_cosine(glove, "good", "bad") - 0.3
    assert synsets.keys == wg.WordNet.bundled().ids


def test_select_words_excludes_withheld_words_and_their_inflections(glove):
    forms = set(word_graph.select_words(glove, glove.keys, ["buy"])["form"])
    assert forms & {"buy", "bought", "buying", "sell"} == {"sell"}


def test_word_graph_flags_names_and_animate_nouns(graph):
    indices = [graph.forms.index(word) for word in ("dog", "paris", "table")]
    assert graph.is_name[indices].tolist() == [False, True, False]
    assert graph.is_animate[indices[::2]].tolist() == [True, False]


def test_definition_weights_favor_rare_words_and_skip_function_words(graph):
    synset = wg.WordNet.bundled().synsets_of("puppy")[0]  # "a young dog"
    weights = dict(zip(graph.forms, graph.definitions[[synset]].toarray()[0], strict=True))
    assert weights["a"] == 0
    assert weights["dog"] > weights["young"] > 0
    assert weights["dog"] + weights["young"] == pytest.approx(1)


def test_prune_rows_keeps_the_largest_entries_above_the_threshold():
    matrix = build_sparse([0, 0, 0, 1, 1], [0, 1, 2, 0, 2], [3, 2, 4, 0.5, 2], (2, 3))
    assert prune_rows(matrix, 1, 2).toarray().tolist() == [[3, 0, 4], [0, 0, 2]]
