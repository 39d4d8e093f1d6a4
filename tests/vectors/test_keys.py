"""The rule for the same word: normal forms, notations, look-up and hold-out."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wordgraft import Vectors, WordgraftWarning, encode_texts, open_vectors
from wordgraft.formats.keys import (
    build_word_table,
    list_possible_forms,
    make_key_column,
    normalize_word,
    normalize_words,
)
from wordgraft.vectors.lookup import look_up_words

WORDS = ["dog", "Ice_Cream", "run", "cat", "vitamin_A"]


def make_vectors(keys):
    return Vectors(keys, np.arange(len(keys))[:, None] + np.array([[1, 2]]))


@given(st.lists(st.text("aAİıßΣσéE\u0301\u0307ǅ -_\udc80\udcff猫", max_size=5), max_size=8))
@settings(derandomize=True, max_examples=60, deadline=None)
def test_normal_forms_matches_normal_form(words):
    forms = pl.select(normalize_words(pl.lit(make_key_column(words)))).to_series()
    assert forms.to_list() == [normalize_word(word) for word in words]


@pytest.mark.parametrize(
    ("pattern", "pos"),
    [
        ("{}", None),
        ("/c/en/{}", None),
        ("/c/en/{}/n", "n"),
        ("/c/en/{}/v/wn/motion", "v"),
        ("/en/{}", None),
        ("en_{}", None),
        ("en:{}", None),
        ("dbr:{}", None),
        ("http://example.org/thing/{}", None),
        ("{}_NOUN", "n"),
        ("{}|VERB", "v"),
        ("{}/JJ", "a"),
        ("{}-n", "n"),
        ("en_{}_NOUN", "n"),
    ],
)
def test_word_table_strips_prefix_and_tag(pattern, pos):
    table = build_word_table(["</s>", *map(pattern.format, WORDS)])
    assert table["word"].to_list() == ["</s>", *WORDS]
    assert table["form"][2] == "ice_cream"
    assert table["pos"][1] == pos


@pytest.mark.parametrize(
    "keys",
    [
        ["New_York", "vitamin_A", "dog_NOUN", "en_route", "rock-n", "and/or"],
        ["vitamin_A", "hepatitis_A"],
        ["new_york", "new_jersey", "new_mexico"],
        ["NEW_YORK", "ICE_CREAM"],
        ["en_route"],
        ["ab_1", "ab_2", "cd_1"],
        [],
    ],
)
def test_word_table_keeps_plain_keys(keys):
    assert build_word_table(keys)["word"].to_list() == keys


def test_look_up_uses_one_language_of_multilingual_file():
    vectors = make_vectors(["/c/fr/chat", "/c/fr/chien", "/c/en/chat"])
    assert look_up_words(vectors, ["chat", "chien"]).keys == {"chat": "/c/en/chat"}
    assert look_up_words(vectors, ["chat"], "fr").keys == {"chat": "/c/fr/chat"}
    assert look_up_words(vectors, ["/c/fr/chat"]).keys == {"/c/fr/chat": "/c/fr/chat"}
    assert build_word_table(["/c/fr/chat"])["word"].to_list() == ["chat"]


def test_look_up_matches_part_of_speech():
    vectors = make_vectors(["run_VERB", "run_NOUN", "dog_NOUN"])
    assert look_up_words(vectors, ["Run"]).keys == {"Run": "run_VERB"}
    assert look_up_words(vectors, ["run-n", "dog-n"]).keys == {
        "run-n": "run_NOUN",
        "dog-n": "dog_NOUN",
    }


def test_look_up_matches_composed_and_decomposed_accents():
    assert look_up_words(make_vectors(["cafe\u0301"]), ["Café"]).keys == {"Café": "cafe\u0301"}
    assert look_up_words(make_vectors(["café"]), ["cafe\u0301"]).keys == {"cafe\u0301": "café"}


def test_possible_forms_accepts_any_notation():
    forms = list_possible_forms(["dog_NOUN", "/c/en/cat/n", "Cafe\u0301", "vitamin_A", "en_route"])
    assert {"dog", "cat", "café", "vitamin_a"} <= forms
    assert not {"vitamin", "route"} & forms
    assert "dog" in list_possible_forms(["en_dog", "cat"], build_word_table(["en_dog", "en_cat"]))


def test_row_selection_is_equal_for_file_and_memory(tmp_path):
    path = tmp_path / "v.txt"
    path.write_bytes(b"Dog 1 0\ncaf\xc3 2 0\nDog 3 0\ncat 4 0\ndog 5 0\n")
    source = open_vectors(path)
    with pytest.warns(WordgraftWarning):
        assert source.get_word_table()["row"].to_list() == [0, 1, 2, 3]
    for vectors in (source, source.load()):
        assert vectors.filter_rows(pl.col("form") == "dog").matrix[:, 0].tolist() == [1, 5]
        assert vectors.select_rows([2, 1]).keys == ["cat", "caf\udcc3"]
        assert vectors.select_rows([]).matrix.shape == (0, 2)
        assert look_up_words(vectors, ["caf\udcc3"]).keys == {"caf\udcc3": "caf\udcc3"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("sinir sınır izmir ırmak", {"SINIR": "sınır", "SİNİR": "sinir", "İzmir": "izmir"}),
        ("sinir izmir", {"SINIR": "sinir", "İzmir": "izmir"}),
        ("كتاب שלום", {"كِتَاب": "كتاب", "שָׁלוֹם": "שלום"}),
        ("strasse fuß еж", {"Straße": "strasse", "FUSS": "fuß", "ёж": "еж"}),
        ("masse maße все всё", {"Maße": "maße", "Masse": "masse", "Всё": "всё", "Все": "все"}),
    ],
)
def test_look_up_and_encode_texts_fold_spellings(keys, expected):
    vectors = make_vectors(keys.split())
    assert look_up_words(vectors, expected).keys == expected
    np.testing.assert_array_equal(encode_texts(vectors, expected), vectors[expected.values()])
