"""Other languages' vectors are planted: each word lies at the mean of its English translations."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft._math.sparse import build_sparse, normalize_row_sums, sum_rows
from wordgraft.errors import WordgraftWarning
from wordgraft.lexicon.detection import detect_language, load_common_pairs
from wordgraft.lexicon.languages import load_lexicon


@cache
def load_english():
    sample = wg.sample()
    return wg.Vectors(sample.keys, sample.matrix[:, :100].copy())


@cache
def plant_language(language):
    words = pl.Series("form", load_english().keys).to_frame().with_row_index("english")
    translations = load_lexicon("en").senses.join(words, on="form").select("concept", "english")
    senses = load_lexicon(language).senses.join(translations, on="concept")
    senses = senses.with_columns(word=pl.col("spelling").rank("dense") - 1)
    keys = senses["spelling"].unique().sort().to_list()
    weights = build_sparse(
        senses["word"], senses["english"], senses["weight"], (len(keys), len(words))
    )
    assert sum_rows(weights).all()
    return wg.Vectors(keys, normalize_row_sums(weights) @ load_english().matrix)


def concatenate_vectors(first, second):
    new = second.select_rows([row for row, key in enumerate(second.keys) if key not in first])
    return wg.Vectors(first.keys + new.keys, np.vstack([first.matrix, new.matrix]))


def rename_keys(vectors, format_key):
    return wg.Vectors([format_key(key) for key in vectors.keys], vectors.matrix)


def add_unknown_words(vectors, count, pattern):
    rows = np.random.default_rng(0).normal(size=(count, vectors.matrix.shape[1]))
    return concatenate_vectors(
        vectors, wg.Vectors([pattern.format(row) for row in range(count)], rows)
    )


@pytest.mark.parametrize("language", ["es", "ca", "pt", "gl", "de", "ru", "bg", "zh", "ja"])
def test_detection_separates_related_languages(language):
    assert detect_language(plant_language(language)) == language


@pytest.mark.parametrize("count", [1000, 20_000])
@pytest.mark.parametrize("format_key", [str, str.upper, "/c/en/{}".format, "{}_NOUN".format])
def test_detection_finds_english_in_any_notation(count, format_key):
    assert (
        detect_language(rename_keys(load_english().select_rows(range(count)), format_key)) == "en"
    )


def test_detection_needs_no_common_words():
    common = pl.concat(load_common_pairs().select("first", "second").iter_columns())
    assert (
        detect_language(load_english().filter_rows(~pl.col("form").is_in(common.implode()))) == "en"
    )


def drop_common_words(vectors, language, kept_pair_count):
    pairs = load_common_pairs().filter(language=language)[kept_pair_count:]
    forms = pl.concat([pairs["first"], pairs["second"]])
    table = load_lexicon(language).get_word_table(vectors)
    return vectors.select_rows(table.filter(~pl.col("form").is_in(forms.implode()))["row"])


@pytest.mark.parametrize("kept_pair_count", [0, 200])
@pytest.mark.parametrize(("primary", "quoted"), [("en", "es"), ("de", "ru")])
def test_quoted_common_words_do_not_outrank_broader_language(primary, quoted, kept_pair_count):
    vectors = load_english() if primary == "en" else plant_language(primary)
    vectors = drop_common_words(vectors, primary, kept_pair_count)
    pairs = load_common_pairs().filter(language=quoted)
    forms = pl.concat([pairs["first"], pairs["second"]])
    common = plant_language(quoted).filter_rows(pl.col("form").is_in(forms.implode()))
    # Quoted words are rare in a corpus, so their vectors are noisy.
    noise = np.random.default_rng(0).normal(0, 0.9 * common.matrix.std(), common.matrix.shape)
    vectors = concatenate_vectors(vectors, wg.Vectors(common.keys, common.matrix + noise))
    assert detect_language(add_unknown_words(vectors, 50_000, "id{}")) == primary


def test_detection_rejects_shuffled_vectors():
    spanish = plant_language("es")
    shuffled = np.random.default_rng(0).permutation(spanish.matrix)
    assert detect_language(wg.Vectors(spanish.keys, shuffled)) is None
    assert detect_language(wg.Vectors(spanish.keys, 0 * shuffled)) is None


def test_english_keys_with_random_vectors_are_not_secondary():
    noise = wg.Vectors(
        load_english().keys, np.random.default_rng(0).permutation(load_english().matrix)
    )
    assert detect_language(concatenate_vectors(plant_language("ru"), noise)) == "ru"


def test_loanwords_are_not_secondary():
    assert (
        detect_language(
            concatenate_vectors(plant_language("ru"), load_english().select_rows(range(400)))
        )
        == "ru"
    )


@pytest.mark.parametrize("second", ["ru", "pt"])
def test_detection_reports_both_languages_of_mixture(second):
    detected = detect_language(concatenate_vectors(plant_language("es"), plant_language(second)))
    assert set(detected.split("+")) == {"es", second}


@pytest.mark.parametrize("count", [0, 5, 5000])
def test_product_ids_have_no_language(count):
    vectors = load_english().select_rows(range(count))
    assert (
        detect_language(wg.Vectors([f"B{row:05}" for row in range(count)], vectors.matrix)) is None
    )


def test_quoted_language_does_not_replace_primary_without_lexicon():
    assert detect_language(add_unknown_words(plant_language("ru"), 60_000, "слів{}")) is None


def test_detection_warns_of_secondary_language_without_lexicon():
    mixed = add_unknown_words(plant_language("es"), 10_000, "ა{}")
    with pytest.warns(WordgraftWarning, match="ა"):
        assert detect_language(mixed) == "es"


def test_detection_warns_of_other_language_prefix():
    mixed = concatenate_vectors(
        rename_keys(plant_language("es"), "/c/es/{}".format),
        rename_keys(plant_language("de"), "/c/de/{}".format),
    )
    with pytest.warns(WordgraftWarning):
        assert detect_language(mixed) == "es"
