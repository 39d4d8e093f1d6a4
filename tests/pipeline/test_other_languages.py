"""Other languages, on vectors that give each foreign word its English translation's row."""

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.lexicon.wordnet import load_english_lexicon as english_lexicon


@pytest.fixture(scope="module")
def spanish(english):
    known = english_lexicon().senses.filter(pl.col("spelling").is_in(english.keys))
    pairs = load_lexicon("es").senses.join(known, on="concept", suffix="_english")
    pairs = pairs.sort(pl.col("weight") * pl.col("weight_english"), "spelling_english")
    pairs = pairs.unique("spelling", keep="last").sort("spelling")
    words = [*pairs["spelling"], "caballos"]
    rows = english[[*pairs["spelling_english"], "horses"]]
    noise = np.random.default_rng(0).normal(0, rows.std() / 3, rows.shape)
    return wg.Vectors(words, rows + noise, "spanish")


def test_detected_language_learns_from_lexicon_and_images(spanish, monkeypatch):
    # These vectors were made with the lexicon, and rightly look enriched.
    monkeypatch.setattr("wordgraft.sources.lexicon.MIN_ANTONYM_RATIO", 0)
    graft = wg.fit(spanish, hold_out=["caballo"])
    assert graft.provenance["language"] == "es"
    assert [check.passed for check in graft.checks] == [True, True]
    assert all("perro" in words for words in graft.taught_by.values())
    assert not {"caballo", "caballos"} & graft.taught
    assert "BY-SA" in graft.provenance["sources"][0]["terms"]


def test_teacher_with_controls_is_reported_as_left_out_in_another_language(spanish, monkeypatch):
    monkeypatch.setattr("wordgraft.sources.lexicon.MIN_ANTONYM_RATIO", 0)
    with pytest.warns(wg.WordgraftWarning, match="Left out bundled teacher"):
        graft = wg.fit(spanish, weight={"teacher": 2})
    assert "bundled teacher" not in graft.taught_by


def test_function_words_stay_neighbors_in_another_language(spanish, english, monkeypatch):
    monkeypatch.setattr("wordgraft.sources.lexicon.MIN_ANTONYM_RATIO", 0)
    content_keys = [key for key in spanish.keys if key not in ("aunque", "porque")]
    rows = english[["although", "because"]]
    vectors = wg.Vectors([*content_keys, "aunque", "porque"], np.r_[spanish[content_keys], rows])
    graft = wg.fit(vectors)
    assert "aunque" not in graft.taught
    assert {"aunque", "porque"} <= set(graft.table.words)
    assert "porque" in dict(graft.apply(vectors).most_similar("aunque"))


def test_english_takes_on_no_share_alike_terms(english_graft):
    assert english_graft.provenance["language"] == "en"
    assert "BY-SA" not in str(english_graft.provenance["sources"])


def test_a_given_language_is_obeyed_and_a_likely_slip_is_named(spanish):
    with pytest.warns(wg.WordgraftWarning, match="Spanish.*Portuguese"):
        assert wg.fit(spanish, "whiten", language="pt").provenance["language"] == "pt"
    with pytest.raises(wg.InputError, match="klingon"):
        wg.fit(spanish, language="klingon")


def test_pictures_are_predicted_for_another_languages_words(spanish):
    table = wg.predict_visual(spanish, ["perro", "caballo"], hold_out=["caballo"])
    assert table["taught"].to_list() == [True, False]
