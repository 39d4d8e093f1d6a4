import pytest
from wordnet_database import read_database

from wordgraft import InputError, WordNet
from wordgraft.bundled import bundled_vectors
from wordgraft.formats.keys import build_word_table
from wordgraft.lexicon.wordnet import extract_defining_words, load_english_lexicon

FILES = {
    "data.noun": "  1 A licence\n"
    '00000010 05 n 01 animal 0 001 ~ 00000020 n 0000 | a living thing; "an example"\n'
    "00000020 05 n 02 Dog 0 pooch 0 001 @ 00000010 n 0000 | it barks\n",
    "data.adj": "00000010 00 a 01 hot(p) 0 001 ! 00000020 s 0101 | warm\n"
    "00000020 00 s 01 cold 0 000 | chilly\n",
    "index.sense": "animal%1:05:00:: 00000010 1 7\ndog%1:05:00:: 00000020 2 3\n"
    "pooch%1:05:00:: 00000020 1 0\nhot%3:00:00:: 00000010 1 0\ncold%5:00:00:: 00000020 1 0\n",
    "adj.exc": "hotter hot\n",
} | dict.fromkeys(["data.verb", "data.adv", "noun.exc", "verb.exc", "adv.exc"], "")


def build_database(directory, **overrides):
    for name, text in FILES.items():
        (directory / name).write_text(overrides.get(name.replace(".", "_"), text))
    return read_database(directory)


def test_read_database_parses_all_tables(tmp_path):
    wordnet = build_database(tmp_path)
    assert wordnet.ids == ["n00000010", "n00000020", "a00000010", "a00000020"]
    assert wordnet.synsets["gloss"].to_list() == ["a living thing", "it barks", "warm", "chilly"]
    assert wordnet.senses.row(1) == ("dog", "Dog", 1, "n", 1, 3)
    assert wordnet.pointers.row(2) == (2, 3, "antonym", "hot", "cold")
    assert wordnet.irregular.rows() == [("hotter", "hot", "a")]
    assert wordnet.descendants(0) == {1}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data_verb": "00000010 05 v 01 run 0 002 @ | cut short\n"}, r"data\.verb, line 1"),
        ({"index_sense": "animal%1:05:00:: 00000010 1 7\n"}, "one WordNet release"),
    ],
)
def test_read_database_names_corrupt_file(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        build_database(tmp_path, **overrides)


def test_bundled_wordnet_is_complete():
    wordnet = WordNet.bundled()
    assert (len(wordnet), len(wordnet.senses)) == (117_659, 206_941)
    dog = wordnet.synsets_of("dog")[0]
    assert wordnet.ids[dog] == "n02084071"
    assert wordnet.lemmas_of(dog) == ["dog", "domestic_dog", "Canis_familiaris"]
    assert wordnet.synsets_of("poodle")[0] in wordnet.descendants(dog)


def test_stored_defining_words_match_glosses():
    expected = extract_defining_words(WordNet.bundled().synsets["gloss"])
    assert (
        load_english_lexicon()
        .definitions.sort("concept", "form")
        .equals(expected.sort("concept", "form"))
    )


def test_prototypes_are_keyed_by_synset_ids():
    prototypes = bundled_vectors("prototypes")
    assert prototypes.matrix.shape == (21_843, 300)
    assert set(prototypes.keys) <= set(WordNet.bundled().ids)
    tiger, leopard, teapot = "n02129604", "n02128385", "n04398044"
    assert prototypes.similarity(tiger, leopard) > prototypes.similarity(tiger, teapot) + 0.1


def test_english_matches_regular_irregular_and_unknown_inflections():
    forms = ["buys", "bought", "buying", "children", "biggest", "stopped", "ice_creams", "selfies"]
    table = build_word_table([*forms, "corner"])
    words = ["Buy", "child", "big", "stop", "ice cream", "selfie", "corn"]
    assert table.filter(load_english_lexicon().match_words(table, words))["key"].to_list() == forms
