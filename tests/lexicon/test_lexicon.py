"""A lexicon that is not WordNet, small enough to check by eye."""

import polars as pl

from wordgraft.formats.keys import build_word_table
from wordgraft.lexicon import Concepts, Lexicon, build_sense_table
from wordgraft.lexicon.vocabulary import Vocabulary

CONCEPTS = Concepts(
    pl.Series(["DOG", "ANIMAL", "HOT", "COLD"]),
    pl.DataFrame({"source": [0, 2], "target": [1, 3], "relation": ["hypernym", "antonym"]}),
)
WORDS = ["Hund", "Köter", "Tier", "heiß", "kalt", "eisig"]


def lemmatize_forms(forms):
    plurals = forms.filter(forms.str.ends_with("e"))
    return pl.DataFrame({"form": plurals, "lemma": plurals.str.strip_suffix("e")})


LEXICON = Lexicon(
    "tiny",
    "de",
    CONCEPTS,
    build_sense_table(pl.DataFrame({"spelling": WORDS, "concept": [0, 0, 1, 2, 3, 3]})),
    definitions=pl.DataFrame({"concept": [0, 0, 0, 1], "form": ["tier", "bellt", "ein", "tier"]}),
    lemmatize=lemmatize_forms,
    function_words=frozenset(["ein"]),
)
KEYS = [*WORDS, "Hunde", "bellt", "ein"]


def make_vocabulary():
    return Vocabulary.from_words(build_word_table(KEYS), LEXICON)


def list_pairs(matrix):
    entries = matrix.tocoo()
    return {(KEYS[a], KEYS[b]) for a, b in zip(entries.row, entries.col, strict=True) if a < b}


def test_links_between_concepts_join_their_words():
    assert list_pairs(make_vocabulary().link_words("hypernym")) == {
        ("Hund", "Tier"),
        ("Köter", "Tier"),
    }


def test_an_inflection_follows_its_lemma_and_is_held_out_with_it():
    vocabulary = make_vocabulary()
    assert vocabulary.matches.filter("inflected").select("word", "owner_word").rows() == [
        ("Hunde", "Hund")
    ]
    held = vocabulary.words.filter(LEXICON.match_words(vocabulary.words, ["hund"]))
    assert held["key"].to_list() == ["Hund", "Hunde"]


def test_key_senses_include_the_senses_of_an_inflections_lemma():
    vocabulary = make_vocabulary()
    lemma, inflection = KEYS.index("Hund"), KEYS.index("Hunde")
    assert vocabulary.senses[[lemma, inflection]].sum(axis=1).tolist() == [1, 0]
    assert vocabulary.key_senses[[lemma, inflection]].toarray().tolist() == [[1, 0, 0, 0]] * 2
