import polars as pl
import pytest
from language_sources import clean_entries

from wordgraft import Vectors
from wordgraft.errors import InputError
from wordgraft.lexicon import WordNet
from wordgraft.lexicon.languages import (
    LANGUAGES_DIRECTORY,
    get_language_name,
    load_language_index,
    load_lexicon,
    read_senses,
)
from wordgraft.lexicon.lemmatization import MIN_STEM_LENGTH, lemmatize_by_rules

DOG = "n02084071"


def get_synsets(language, word):
    lexicon = load_lexicon(language)
    senses = lexicon.senses.filter(pl.col("form").is_in(lexicon.normalize_words([word]).implode()))
    return set(lexicon.concepts.ids.gather(senses["concept"]))


def test_synset_ids_are_princetons():
    wordnet = WordNet.bundled()
    assert wordnet.lemmas_of(wordnet.index["v01926311"]) == ["run"]
    assert "v01926311" in get_synsets("es", "correr")


def test_every_lexicon_is_as_large_as_its_index_says_and_clean():
    for code, language in load_language_index().items():
        senses = read_senses(code)
        assert senses["synset"].n_unique() == language.synsets >= 5000
        assert not senses["spelling"].str.contains(r"[!+()|\[ ]|^GAP$").any(), code
        assert not any("GPL" in licence or "NC" in licence for licence in language.sources.values())


@pytest.mark.parametrize(
    ("language", "word"),
    [("es", "perro"), ("de", "Hund"), ("ru", "собака"), ("ja", "犬"), ("zh", "狗"), ("sq", "qen")],
)
def test_lexicon_maps_word_to_synset(language, word):
    assert DOG in get_synsets(language, word)
    lexicon = load_lexicon(language)
    assert pl.select(lexicon.is_content_word(pl.lit(lexicon.normalize_words([word])))).item()


def test_spanish_lexicon_excludes_albanian_words():
    assert not get_synsets("es", "qen")


@pytest.mark.parametrize(
    ("language", "plain", "marked"),
    [("ru", "елка", "ёлка"), ("he", "כלב", "כֶּלֶב"), ("ar", "كلب", "كَلْب"), ("ro", "peşte", "pește")],
)
def test_forms_ignore_optional_diacritics(language, plain, marked):
    assert get_synsets(language, plain) == get_synsets(language, marked) != set()


@pytest.mark.parametrize(
    ("language", "form", "lemma"),
    [
        ("es", "corrían", "correr"),
        ("ru", "собаками", "собака"),
        ("de", "gekauft", "kaufen"),
        ("de", "hunden", "hund"),
        ("pl", "kotami", "kot"),
        ("ar", "الكلب", "كلب"),
    ],
)
def test_inflections_lead_to_their_lemma(language, form, lemma):
    assert lemma in load_lexicon(language).find_inflections(pl.Series([form]))["lemma"]


def test_affix_rules_agree_with_trying_each_rule_on_each_lemma():
    rules = pl.read_parquet(LANGUAGES_DIRECTORY / "affixes.parquet").filter(
        pl.col("language") == "de"
    )
    lemmas = ["machen", "macht", "haus", "ei", "lauf", "laufen"]
    forms = ["gemacht", "macht", "mächte", "häuser", "hauses", "eis", "laufen", "laufs", "x", ""]
    expected = {
        (form, lemma)
        for rule in rules.iter_rows(named=True)
        for lemma in lemmas
        if lemma.endswith(rule["lemma_ending"])
        and len(stem := lemma.removesuffix(rule["lemma_ending"])) >= MIN_STEM_LENGTH
        and (form := rule["prefix"] + stem + rule["ending"]) in forms
        and rule["listed"] == (form in lemmas)
    }
    actual = lemmatize_by_rules(pl.Series(forms), pl.Series(lemmas), rules)
    assert sorted(actual.select("form", "lemma").rows()) == sorted(expected) != []


def test_a_language_without_rules_has_no_inflections():
    assert load_lexicon("zh").find_inflections(pl.Series(["狗们"])).is_empty()


def test_function_words_leave_out_the_content_words_of_a_stop_list():
    function_words = load_lexicon("es").function_words
    assert {"la", "sobre", "ellos", "son"} <= function_words
    assert not {"nuevo", "días", "verdad"} & function_words


def test_german_nouns_keep_their_capital():
    senses = load_lexicon("de").senses.filter(pl.col("form") == "essen")
    assert {("Essen", "n"), ("essen", "v")} <= set(senses.select("spelling", "pos").rows())


def test_a_joined_lexicon_has_the_words_and_terms_of_both():
    assert DOG in get_synsets("en+ru", "dog") & get_synsets("en+ru", "собака")
    joined = load_lexicon("en+ru")
    forms = joined.get_word_table(Vectors(["dogs", "Ёлками", "qqq"], [[1.0], [1.0], [1.0]]))["form"]
    assert joined.contains_forms(forms).to_list() == [True, True, False]
    assert "CC BY-SA" in joined.terms
    assert "SA" not in load_lexicon("en").terms
    assert get_language_name("EN+ru") == "English and Russian"


@pytest.mark.parametrize("language", ["xx", "", "es+", "../wordnet/senses", "probe"])
def test_an_unknown_code_is_refused_with_the_known_ones(language):
    with pytest.raises(InputError, match="de, el, en"):
        load_lexicon(language)


def test_build_script_cleans_source_entries():
    written = [
        "GAP!",
        "天然+的",
        "כֶּסֶת",
        "[se] întinde",
        "renta (economía)",
        "a|b",
        "de la de la",
        "42",
    ]
    actual = clean_entries(pl.DataFrame({"synset": "00001740-s", "spelling": written}))
    assert actual["spelling"].to_list() == ["天然", "כסת", "întinde", "renta", "a", "b"]
    assert set(actual["id"]) == {"a00001740"}
