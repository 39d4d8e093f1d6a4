import numpy as np
import polars as pl
import pytest

from wordgraft import Vectors
from wordgraft.errors import InputError
from wordgraft.vectors import texts
from wordgraft.vectors.texts import TextEncoder, encode_texts


def make_one_hot(keys):
    return Vectors(keys, np.eye(len(keys)))


def count_tokens(keys, text):
    counts = TextEncoder(make_one_hot(keys)).count_tokens([text]).toarray()[0]
    return {key: count for key, count in zip(keys, counts, strict=True) if count}


@pytest.mark.parametrize(
    ("keys", "text", "expected"),
    [
        (["the", "cat", "."], 'The "cat", the END.', {"the": 2, "cat": 1}),
        (["e-mail", "well", "known"], "Well-known e-mail", {"e-mail": 1, "well": 1, "known": 1}),
        (["don't", "dog", "don"], "Don’t, dog's", {"don't": 1, "dog": 1}),
        (["café", "हिन्दी"], "cafe\u0301 हिन्दी।", {"café": 1, "हिन्दी": 1}),
        (
            ["北", "北京", "大学", "cat"],
            "北京的大学cat。北",
            {"北": 1, "北京": 1, "大学": 1, "cat": 1},
        ),
        (["air_fryer", "air", "c++"], "Air fryer, air c++", {"air_fryer": 1, "air": 1, "c++": 1}),
        (["us", "US", "Paris"], "US Us paris", {"US": 1, "us": 1}),
        ([*map(str, range(200)), "it", "IT"], "IT It it", {"IT": 1, "it": 2}),
        (["a.", "U.S.", "arms.", "arms"], "a U.S. arms.", {"U.S.": 1, "arms": 1}),
        (["/c/en/dog", "/c/en/cat"], "A dog", {"/c/en/dog": 1}),
    ],
)
def test_counts_splits_text_into_known_keys(keys, text, expected):
    assert count_tokens(keys, text) == expected


def test_encode_texts_returns_mean_for_any_batch_size(tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "BATCH_CHARACTERS", 200)
    monkeypatch.setattr(texts, "_SPOOL_BYTES", 300)
    Vectors(["unused", "cat", "dog"], [[9, 9], [3, 0], [0, 6]]).save(tmp_path / "v.bin")
    actual = encode_texts(
        tmp_path / "v.bin", iter(["cat dog cat", "", "zebra", "dog zebra", "cat"])
    )
    np.testing.assert_allclose(actual, [[2, 2], [0, 0], [0, 0], [0, 6], [3, 0]], rtol=1e-6)


@pytest.mark.parametrize("max_cached_words", [0, 8, 10_000])
def test_tokens_do_not_depend_on_cache_size(monkeypatch, max_cached_words):
    monkeypatch.setattr(texts, "_MAX_CACHED_WORDS", max_cached_words)
    keys = [f"w{number}" for number in range(30)]
    encoder = TextEncoder(make_one_hot(keys))
    random = np.random.default_rng(0)
    for _ in range(10):
        expected = [random.integers(40, size=random.integers(6)) for _ in range(random.integers(5))]
        joins = [" ", "  ", "-", ", ", "\t"]
        batch = ["".join(f"w{row}{random.choice(joins)}" for row in rows) for rows in expected]
        actual = encoder.tokenize_texts(batch)
        assert actual.lengths.tolist() == [(rows < 30).sum() for rows in expected]
        assert actual.rows.tolist() == [row for rows in expected for row in rows if row < 30]


def test_encode_texts_handles_unknown_words_and_empty_input():
    assert not encode_texts(make_one_hot(["cat"]), ["?!"]).any()
    assert encode_texts(make_one_hot(["cat"]), []).shape == (0, 1)
    with pytest.raises(InputError, match="list of texts"):
        encode_texts(make_one_hot(["cat"]), "cat")


@pytest.mark.parametrize("phrases", [[], ["zebra play"]])
def test_encode_texts_matches_model2vec_on_subword_model(tmp_path, monkeypatch, phrases):
    monkeypatch.setattr(texts, "BATCH_CHARACTERS", 200)
    model2vec = pytest.importorskip("model2vec")
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    pieces = ["[PAD]", "[UNK]", "cat", "##s", "play", "##ing", "."]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_tokens(phrases)
    rows = np.random.default_rng(0).normal(size=(len(pieces + phrases), 4)).astype(np.float32)
    model = model2vec.StaticModel(rows, tokenizer, max_length=6)
    model.save_pretrained(tmp_path)
    sentences = ["Cats playing.", "zebra cat", "zebra", "", "cat zebra play . cat play cats ."]
    sentences += ["  cat\tplay\u00a0cats ", "x.x.x.cats.", "Cats playing."]
    np.testing.assert_allclose(
        encode_texts(tmp_path, sentences), model.encode(sentences), atol=1e-6
    )


@pytest.mark.parametrize("lowercase", [True, False])
def test_bert_fast_path_agrees_with_tokenizers(lowercase):
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    pieces = ["[UNK]", *"abA1._[]é", "ab", "##a", "##b", "##A", "##1", "##ab"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, max_input_chars_per_word=4))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["[UNK]"])
    tokenizer.add_tokens(["b.b", "Á1"])
    random = np.random.default_rng(0)
    parts = [*"aabbAB1._[]éÁ猫\t\x01", "[UNK]"]
    words = ["".join(random.choice(parts, random.integers(7))) for _ in range(2000)]
    words += [f"a{chr(code)}b" for code in range(128)]
    for batch in (words, ["ab"], ["é"]):
        expected = texts.Tokens.from_lists([tokenizer.encode(word).ids for word in batch])
        actual = texts._encode_bert_words(tokenizer, pl.Series(batch))
        np.testing.assert_equal(tuple(actual), tuple(expected))


def test_compute_means_agrees_with_numpy():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(30, 4)).astype(np.float32)
    rows = [random.integers(30, size=random.integers(13)).tolist() for _ in range(80)]
    expected = [matrix[indices].sum(axis=0) / max(len(indices), 1) for indices in rows]
    actual = texts.Tokens.from_lists(rows).compute_means(matrix)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
