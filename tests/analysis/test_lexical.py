import numpy as np
import pytest

from wordgraft import analysis
from wordgraft.analysis import abstractness, category_words, lexical
from wordgraft.analysis.lexical import detect_lexicon
from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.evaluation import Benchmark
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.lexicon.wordnet import load_english_lexicon as english_lexicon
from wordgraft.vectors import Vectors

# Both et al. 2017, Tables 4 and 5.
PUBLISHED = {
    ("bloom", "rose"): 1.527,
    ("dragonfly", "underwater"): 1.0,
    ("guy", "rusty"): 1.337,
    ("angrier", "huffy"): 1.0,
    ("kingship", "rank"): 1.234,
    ("princedom", "rank"): 1.234,
    ("strike", "says"): 1.525,
    ("affected", "apply"): 1.513,
    ("animal", "zoo"): 2.792,
    ("cute", "mammal"): 3.888,
    ("nest", "reptile"): 3.638,
    ("regionalisms", "address"): 2.128,
    ("membership", "relationship"): 2.056,
    ("brandish", "expose"): 1.707,
    ("happens", "produce"): 3.273,
    ("providing", "showing"): 2.667,
}


def test_abstractness_is_close_to_published_values():
    computed = [np.mean([abstractness(word) for word in pair]) for pair in PUBLISHED]
    errors = abs(np.subtract(computed, list(PUBLISHED.values())))
    assert (errors < 0.055).sum() >= 11
    assert errors.mean() < 0.17
    assert np.corrcoef(computed, list(PUBLISHED.values()))[0, 1] > 0.94


def test_abstractness_is_none_for_unknown_word():
    assert abstractness("qzxv") is None


def test_category_words_include_homonyms_and_exclude_rare_senses():
    birds = category_words("bird")
    assert birds == category_words("n01503061")
    assert {"turkey", "harrier", "albatross", "duck", "bald_eagle"} <= set(birds)
    assert "rail" not in birds
    with pytest.raises(InputError, match="qzxv"):
        category_words("qzxv")


@pytest.fixture(scope="module")
def german(english):
    """German words with the vectors of their English translations."""
    main_senses = [
        lexicon.senses.sort("weight", "concept").unique("form", keep="last").sort("form")
        for lexicon in (load_lexicon("de"), english_lexicon())
    ]
    pairs = main_senses[0].join(main_senses[1], on="concept").sort("spelling", "spelling_right")
    rows = {
        word: translation
        for word, translation in pairs["spelling", "spelling_right"].rows()
        if translation in english
    }
    return Vectors(rows, english[rows.values()], "german")


def test_detect_lexicon_detects_language_and_accepts_override(english, german):
    assert detect_lexicon(english, None).language == "en"
    assert detect_lexicon(german, None).language == "de"
    assert detect_lexicon(german, "nl").language == "nl"


def test_detect_lexicon_reads_whole_alphabetical_file(english, monkeypatch):
    monkeypatch.setattr(lexical, "HEAD_ROWS", 1000)
    sizes = []
    monkeypatch.setattr(
        lexical, "detect_language", lambda source, quiet: sizes.append(len(source)) or "en"
    )
    detect_lexicon(english, None)
    detect_lexicon(english.take(sorted(english.keys)), None)
    assert sizes == [1000, len(english)]


def test_lexical_functions_use_requested_language():
    birds = analysis.category_words("bird", "de")
    assert {"Amsel", "Adler", "Ente"} <= set(birds) and not {"amazon", "martin"} & set(birds)
    assert analysis.category_words("Vogel", "de") == birds
    assert analysis.abstractness("Säugetier", "de") == pytest.approx(
        analysis.abstractness("mammal")
    )
    assert analysis.abstractness("Säugetiere", "de") == analysis.abstractness("Säugetier", "de")
    assert analysis.abstractness("Hut", "de") != analysis.abstractness("hut")
    assert ("heiß", "kalt") in analysis.antonym_pairs("a", "de")
    assert ("Auto", "Wagen") in analysis.synonym_pairs("n", "de")


def test_analyses_use_detected_language(german):
    result = analysis.segment(german, "animal", "wheeled vehicle")
    assert "Hund" in result.words["word"] and result.accuracy > 0.8
    gains = analysis.pair_gains(german, german, Benchmark("b", [("Hund", "Auto")], [1]))
    expected = np.mean([analysis.abstractness(word, "de") for word in ("Hund", "Auto")])
    assert gains["abstractness"][0] == pytest.approx(expected)


def test_analyses_do_not_fall_back_to_english_lexicon():
    vectors = Vectors(["hut", "boot", "ndege", "samaki"], np.eye(4))
    with pytest.warns(WordgraftWarning, match="language="):
        gains = analysis.pair_gains(vectors, vectors, Benchmark("b", [("hut", "boot")], [1]))
    assert gains["abstractness"].to_list() == [None]
    with pytest.raises(InputError, match="language="):
        analysis.segment(vectors)
