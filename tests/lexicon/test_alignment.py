import numpy as np
import pytest

from wordgraft import Vectors, WordNet
from wordgraft.lexicon.alignment import align_vectors, link_keys, shuffle_rows
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.lexicon.wordnet import load_english_lexicon

APPLE, ICE_CREAM, TURKEY_BIRD, TURKEY_COUNTRY = "n07739125", "n07614500", "n01794158", "n09039411"
HELIUM = "n14639921"


def make_vectors(*keys):
    return Vectors(keys, np.eye(len(keys)))


def align_keys(source_keys, words):
    """Map each covered word to the source keys that contribute to it."""
    aligned = align_vectors(
        make_vectors(*source_keys), make_vectors(*words), load_english_lexicon()
    )
    return {word: {source_keys[i] for i in np.flatnonzero(aligned[word])} for word in aligned}


@pytest.mark.parametrize("word", ["apple", "Apple", "APPLE", "apples"])
def test_synset_aligns_to_only_spelling(word):
    assert align_keys([APPLE], [word, "xyzzy"]) == {word: {APPLE}}


def test_common_noun_prefers_lower_case_key():
    assert align_keys([APPLE], ["APPLE", "Apple", "apples", "apple"]) == {"apple": {APPLE}}


def test_case_separates_name_from_common_noun():
    both = [TURKEY_BIRD, TURKEY_COUNTRY]
    assert align_keys(both, ["turkey", "Turkey"]) == {"turkey": {both[0]}, "Turkey": {both[1]}}
    assert align_keys(both, ["turkey"]) == {"turkey": set(both)}


@pytest.mark.parametrize("phrase", ["ice_cream", "ice-cream", "ice cream", "Ice_Cream"])
def test_phrase_aligns_with_any_separator(phrase):
    assert align_keys([ICE_CREAM], [phrase]) == {phrase: {ICE_CREAM}}


def test_function_words_get_no_senses():
    assert HELIUM in [WordNet.bundled().ids[row] for row in WordNet.bundled().synsets_of("he")]
    assert align_keys([HELIUM], ["he", "He", "helium"]) == {"helium": {HELIUM}}


def test_word_key_prefers_exact_spelling():
    assert align_keys(["Apple", "apple"], ["apple"]) == {"apple": {"apple"}}
    assert align_keys(["Apple"], ["apple", "Apple"]) == {"Apple": {"Apple"}}
    assert align_keys(["New York"], ["new_york"]) == {"new_york": {"New York"}}


def test_equal_keys_align():
    keys = ["00123", "a", "the", "größe", "cut\udcc3", APPLE]
    assert align_keys(keys, keys) == {key: {key} for key in keys}


def test_senses_are_weighted_by_frequency():
    wordnet = WordNet.bundled()
    weights = Vocabulary.from_words(
        make_vectors("dog").get_word_table(), load_english_lexicon()
    ).senses.toarray()[0]
    senses = wordnet.senses.filter(lemma="dog")
    expected = np.sqrt(senses["count"] + 1 / (1 + senses["rank"])).to_numpy()
    np.testing.assert_allclose(weights[senses["synset"]], expected / expected.sum(), rtol=1e-5)
    assert wordnet.ids[weights.argmax()] == "n02084071"


def test_name_does_not_align_to_common_noun_in_cased_vocabulary():
    keys = ["Sting", "Polar bear", "paris"]
    cased = align_keys(keys, ["sting", "polar_bear", "Paris"])
    assert cased == {"polar_bear": {"Polar bear"}, "Paris": {"paris"}}
    assert align_keys(keys, ["sting", "paris"])["sting"] == {"Sting"}
    assert align_keys(["STING", "DOG"], ["sting", "Dog", "dog"]) == {
        "sting": {"STING"},
        "dog": {"DOG"},
    }


def test_prefixes_and_tags_align_on_either_side():
    prefixed = ["/c/en/dog/n", "/c/en/dog/v", "/c/en/ice_cream", "/c/fr/chat/n"]
    assert align_keys(prefixed, ["dog", "ice-cream", "chat"]) == {
        "dog": set(prefixed[:2]),
        "ice-cream": {prefixed[2]},
    }
    tagged = ["dog_NOUN", "dog_VERB", "apple_VERB", "apple_NOUN"]
    assert align_keys(prefixed, tagged) == {"dog_NOUN": {prefixed[0]}, "dog_VERB": {prefixed[1]}}
    assert set(align_keys(["dog", APPLE], tagged)) == {"dog_NOUN", "dog_VERB", "apple_NOUN"}
    assert align_keys([APPLE], ["/c/en/apple", "/c/de/apple"]) == {"/c/en/apple": {APPLE}}


def test_plural_and_capitalized_labels_link_to_lemmas():
    labels = ["airplanes", "Faces", "Dog", "glasses", "Turkey", "cats", "cat"]
    words = ["airplane", "Faces", "face", "Dog", "dog", "glass", "turkey", "Turkey", "cat"]
    links = link_keys(
        make_vectors(*labels),
        make_vectors(*words).get_word_table(),
        load_english_lexicon(),
        labels=True,
    ).words
    assert {key: labels[row] for row, key in links.rows()} == {
        "airplane": "airplanes",
        "Faces": "Faces",
        "face": "Faces",
        "Dog": "Dog",
        "dog": "Dog",
        "Turkey": "Turkey",
        "cat": "cat",
    }


def test_shuffle_rows_permutes_only_nonzero_rows():
    matrix = np.arange(40, dtype=np.float32)[:, None]
    matrix[7] = 0
    shuffled = shuffle_rows(matrix, seed=0)
    assert np.flatnonzero(shuffled == 0).tolist() == [0, 7]
    assert shuffled.tolist() != matrix.tolist()
    assert sorted(shuffled.tolist()) == sorted(matrix.tolist())
