import json
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("sentence_transformers")

import torch
from model2vec import StaticModel
from safetensors.numpy import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, StaticEmbedding
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import GPT2Config, GPT2LMHeadModel

from wordgraft import encode_texts
from wordgraft._math.linalg import normalize_rows
from wordgraft.bundled import sample
from wordgraft.errors import InputError, OutputError
from wordgraft.formats import check_output, write_vectors
from wordgraft.formats.tokens import add_words, list_token_keys
from wordgraft.vectors import Vectors, load, open_vectors

TOKENS = ["[UNK]", "[PAD]", "cat", "dog", "##s", "the"]
MATRIX = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
TEXTS = ["The cats", "dog"]


def make_static_model(matrix=MATRIX, **options):
    tokenizer = Tokenizer(models.WordPiece({token: index for index, token in enumerate(TOKENS)}))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return StaticModel(matrix, tokenizer, **options)


def encode_with_libraries(directory, texts):
    """Yield the vectors that model2vec and sentence-transformers compute for `texts`."""
    yield StaticModel.from_pretrained(directory).encode(texts)
    yield SentenceTransformer(str(directory), device="cpu").encode(texts)


@pytest.mark.parametrize("saved_by", ["model2vec", "sentence-transformers"])
@pytest.mark.parametrize("normalize", [False, True])
def test_write_keeps_tokenizer_and_settings(tmp_path, saved_by, normalize):
    directory = tmp_path / "model2vec"
    make_static_model(normalize=normalize).save_pretrained(directory)
    if saved_by != directory.name:
        SentenceTransformer(str(directory), device="cpu").save(
            str(tmp_path / saved_by), create_model_card=False
        )
    source = open_vectors(tmp_path / saved_by)
    assert source.load().keys == TOKENS
    shifted = ((keys, rows + 1) for keys, rows in source.blocks())
    write_vectors(tmp_path / "out", shifted, 4, "model2vec", like=source)
    for actual in encode_with_libraries(tmp_path / "out", TEXTS):
        np.testing.assert_allclose(
            actual, make_static_model(MATRIX + 1, normalize=normalize).encode(TEXTS), atol=1e-6
        )


def test_load_applies_mapping_and_weights(tmp_path):
    table, weights = MATRIX[:2].astype(np.float16), np.arange(1.0, 7.0)
    model = make_static_model(table, weights=weights, token_mapping=np.array([0, 1, 1, 0, 1, 0]))
    model.save_pretrained(tmp_path)
    np.testing.assert_allclose(
        load(tmp_path)["cat", "dog"], model.encode(["cat", "dog"]), rtol=1e-3
    )


def test_save_refuses_subset_of_tokens(tmp_path):
    make_static_model().save_pretrained(tmp_path / "in")
    with pytest.raises(OutputError, match="needs all of its 6 tokens"):
        load(tmp_path / "in", limit=3).save(tmp_path / "out", "model2vec")


def test_load_reads_sharded_bfloat16_token_table(tmp_path):
    vocab = ["Ġcat", "cat", "ĠcafÃ©", "Ġ", "Ċ", "Ã", "Ġ##cat"]
    model = GPT2LMHeadModel(GPT2Config(vocab_size=10, n_embd=4, n_layer=1, n_head=1)).to(
        torch.bfloat16
    )
    model.save_pretrained(tmp_path, max_shard_size=200)
    with pytest.raises(InputError, match=r"no tokenizer\.json"):
        load(tmp_path)
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(vocab)}, []))
    tokenizer.add_special_tokens(["<|end|>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    vectors = load(tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    assert vectors.keys == ["cat", "##cat", "café", "Ġ", "Ċ", "Ã", "Ġ##cat#6", "<|end|>"]
    assert vectors.matrix.tolist() == model.get_input_embeddings().weight[:8].tolist()


def test_token_keys_strips_sentencepiece_prefix():
    pieces = [[piece, -1.0] for piece in ["▁", "▁cat", "s", "▁猫"]]
    assert list_token_keys({"model": {"vocab": pieces}}) == ["▁", "cat", "##s", "猫"]


@pytest.mark.parametrize("content", ["", "[]", '{"model": {"vocab": {"a": 5}}}'])
def test_load_refuses_corrupt_tokenizer(tmp_path, content):
    make_static_model().save_pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_text(content)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path)


def test_enrich_writes_a_static_model_that_both_libraries_load(run_cli, tmp_path):
    words = sample().take(sample().keys[:3000])
    vocab = {token: index for index, token in enumerate(["[UNK]", "##zz", *words.keys])}
    tokenizer = Tokenizer(models.WordPiece(vocab))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    matrix = np.vstack([np.ones((2, words.width), np.float32), words.matrix])
    StaticModel(matrix, tokenizer).save_pretrained(tmp_path / "in")
    run_cli(
        "enrich",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--format",
        "model2vec",
        "--recipe",
        "whiten",
    )
    word = words.keys[-1]
    pieces = load(tmp_path / "out")[word, "##zz"]
    assert not np.allclose(pieces[0], words[word])
    for actual in encode_with_libraries(tmp_path / "out", [f"{word}zz"]):
        np.testing.assert_allclose(actual[0], pieces.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("description", "vocab", "keys"),
    [
        ({"end_of_word_suffix": "</w>"}, ["elk", "elk</w>"], ["##elk", "elk"]),
        ({"continuing_subword_prefix": "@@"}, ["elk", "@@elk"], ["elk", "##elk"]),
        ({"continuing_subword_prefix": "##"}, ["elk", "##elk", "▁"], ["elk", "##elk", "▁"]),
        ({"pre": pre_tokenizers.Metaspace("_")}, ["elk", "_elk"], ["##elk", "elk"]),
        ({"pre": pre_tokenizers.Whitespace()}, ["elk", "Ġelk"], ["elk", "Ġelk"]),
        ({"pre": pre_tokenizers.ByteLevel(), "end_of_word_suffix": "</w>"}, ["Ã©</w>"], ["é"]),
    ],
)
def test_token_keys_follows_tokenizer_affixes(description, vocab, keys):
    options = {name: value for name, value in description.items() if name != "pre"}
    tokenizer = Tokenizer(
        models.BPE({token: index for index, token in enumerate(vocab)}, [], **options)
    )
    tokenizer.pre_tokenizer = description.get("pre")
    assert list_token_keys(json.loads(tokenizer.to_str())) == keys


def rewrite_model(tmp_path, change, added=()):
    """Write the model in "in" to "out" with changed rows. Return those and the stored tensors."""
    source = load(tmp_path / "in")
    new = np.arange(1, 4 * len(added) + 1, dtype=np.float32).reshape(-1, 4)
    rows = np.vstack([change(source.matrix), new])
    write_vectors(tmp_path / "out", [([*source.keys, *added], rows)], 4, like=source)
    return rows, load_file(tmp_path / "out" / "model.safetensors")


STORED = {
    "float16": {"matrix": MATRIX.astype(np.float16)},
    "int8": {"matrix": np.rint(MATRIX * 40).astype(np.int8)},
    "shared": {
        "matrix": MATRIX[:2].astype(np.float16),
        "weights": np.arange(1.0, 7.0),
        "token_mapping": np.array([0, 1, 1, 0, 1, 0]),
    },
}


@pytest.mark.parametrize("kind", STORED)
def test_save_keeps_unchanged_rows_exactly(tmp_path, kind):
    make_static_model(**STORED[kind]).save_pretrained(tmp_path / "in")
    rows, stored = rewrite_model(tmp_path, np.copy)
    assert stored["embeddings"].dtype == ("float32" if kind == "shared" else kind)
    np.testing.assert_array_equal(load(tmp_path / "out").matrix, rows)


@pytest.mark.parametrize("scale", [1, 1e6, 1e-7])
@pytest.mark.parametrize("kind", STORED)
def test_save_writes_new_rows_as_plain_table_with_their_precision(tmp_path, kind, scale):
    make_static_model(**STORED[kind]).save_pretrained(tmp_path / "in")
    norms = np.float32([0, 1, 1e-3, 1, 1, 1])[:, None] * scale
    rows, stored = rewrite_model(tmp_path, lambda rows: rows @ MATRIX[:4] * norms)
    # sentence-transformers before 6.2 ignores these two tensors.
    assert not {"weights", "mapping"} & set(stored)
    is_half = scale == 1 and kind == "float16"
    assert stored["embeddings"].dtype == (np.float16 if is_half else np.float32)
    for actual in encode_with_libraries(tmp_path / "out", ["cat", "dog"]):
        errors = np.linalg.norm(actual - rows[2:4], axis=1) / np.linalg.norm(rows[2:4], axis=1)
        assert errors.max() < 0.01


@pytest.mark.parametrize("kind", [*STORED, "plain words"])
def test_write_adds_tokens_for_new_words_and_phrases(tmp_path, kind):
    if kind in STORED:
        make_static_model(**STORED[kind]).save_pretrained(tmp_path / "in")
    else:
        Vectors(["cat", "dog", "the"], MATRIX[:3]).save(tmp_path / "in", "model2vec")
    added = ["k8s", "hot dog", "c++", "ca"]
    rows, _ = rewrite_model(tmp_path, np.copy, added)
    back = load(tmp_path / "out")
    assert back.keys[-4:] == added
    expected = [rows[-4], (back["the"] + rows[-3]) / 2, rows[-2], back["cat"], back["dog"]]
    for actual in encode_with_libraries(
        tmp_path / "out", ["K8s", "the Hot dog", "c++", "cat", "dog"]
    ):
        np.testing.assert_allclose(
            actual, expected, rtol=0.02, atol=0.3 if kind == "int8" else 0.01
        )


@pytest.mark.parametrize("pre_tokenizer", [pre_tokenizers.ByteLevel(), pre_tokenizers.Metaspace()])
def test_add_words_keeps_adjacent_tokens(pre_tokenizer):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(["the cat sat"], trainers.BpeTrainer(show_progress=False))
    extended = Tokenizer.from_str(add_words(tokenizer.to_str(), ["tac"]))
    before, after = tokenizer.encode("the").ids, tokenizer.encode("sat").ids
    assert extended.encode("the tac sat").ids == [*before, tokenizer.get_vocab_size(), *after]
    assert extended.encode("tact").ids == tokenizer.encode("tact").ids


def test_check_output_refuses_dense_module(tmp_path):
    make_static_model().save_pretrained(tmp_path / "in")
    modules = json.loads((tmp_path / "in" / "modules.json").read_text())
    modules.append({"idx": 1, "path": "1_Dense", "type": "sentence_transformers.models.Dense"})
    (tmp_path / "in" / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(OutputError, match="Dense"):
        check_output(tmp_path / "out", like=open_vectors(tmp_path / "in"))


def test_write_keeps_prompts(tmp_path):
    make_static_model().save_pretrained(tmp_path / "plain")
    model = SentenceTransformer(str(tmp_path / "plain"), device="cpu", prompts={"query": "the "})
    model.save(str(tmp_path / "in"), create_model_card=False)
    rewrite_model(tmp_path, np.copy)
    assert SentenceTransformer(str(tmp_path / "out"), device="cpu").prompts["query"] == "the "
    np.testing.assert_allclose(next(encode_with_libraries(tmp_path / "out", ["dog"]))[0], MATRIX[3])


LONG_TEXTS = ["The cats", "zebra dog", "", "cat " * 600 + "dog " * 600]


@pytest.mark.parametrize("activation", [torch.nn.Tanh(), torch.nn.Identity(), torch.nn.ReLU()])
def test_encode_texts_matches_sentence_transformer_with_dense_module(tmp_path, activation):
    torch.manual_seed(0)
    embedding = StaticEmbedding(make_static_model().tokenizer, MATRIX)
    dense = Dense(4, 3, activation_function=activation, use_residual=True)
    model = SentenceTransformer(
        modules=[embedding, Normalize(), dense],
        device="cpu",
        prompts={"query": "the "},
        default_prompt_name="query",
    )
    model.save(str(tmp_path), create_model_card=False)
    actual = encode_texts(tmp_path, LONG_TEXTS)
    np.testing.assert_allclose(actual, model.encode(LONG_TEXTS), atol=1e-4)


def test_encode_texts_refuses_unsupported_module(tmp_path):
    make_static_model().save_pretrained(tmp_path)
    (tmp_path / "modules.json").write_text('[{"path": "1", "type": "custom.LayerNorm"}]')
    with pytest.raises(InputError, match="LayerNorm module cannot be applied"):
        encode_texts(tmp_path, ["cat"])


@pytest.mark.parametrize("max_length", [None, 512])
def test_both_libraries_truncate_and_skip_unknown_tokens_alike(tmp_path, max_length):
    make_static_model(max_length=max_length).save_pretrained(tmp_path / "in")
    rewrite_model(tmp_path, np.copy)
    texts = [*LONG_TEXTS[:-1], "cat" + "s" * 40 + " " + ("dog" + "s" * 40 + " ") * 20]
    expected = normalize_rows(encode_texts(tmp_path / "in", texts))
    for actual in (
        *encode_with_libraries(tmp_path / "out", texts),
        encode_texts(tmp_path / "out", texts),
    ):
        np.testing.assert_allclose(normalize_rows(actual), expected, atol=1e-4)


@pytest.mark.parametrize("max_length", ["512", -1, 1.5, True])
def test_load_refuses_invalid_max_length(tmp_path, max_length):
    make_static_model().save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"max_length": max_length}))
    with pytest.raises(InputError, match="max_length must be a positive integer"):
        load(tmp_path)


def test_added_unspaced_term_is_found_inside_text(tmp_path):
    pieces = [(piece, -5.0) for piece in ["[UNK]", "▁", "我", "买", "土", "豆"]]
    tokenizer = Tokenizer(models.Unigram(pieces, 0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    StaticModel(MATRIX, tokenizer).save_pretrained(tmp_path / "in")
    rows, _ = rewrite_model(tmp_path, np.copy, ["k8s", "土豆"])
    assert load(tmp_path / "out").keys[-2:] == ["k8s", "土豆"]
    texts = ["买土豆我", "土豆", "k8s"]
    expected = [rows[indices].mean(axis=0) for indices in ([1, 3, 7, 2], [1, 7], [6])]
    for actual in (
        *encode_with_libraries(tmp_path / "out", texts),
        encode_texts(tmp_path / "out", texts),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("has_split_step", [False, True])
def test_taught_word_is_found_at_start_of_byte_level_text(tmp_path, has_split_step):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if has_split_step:
        steps = [pre_tokenizers.Digits(), tokenizer.pre_tokenizer]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.train_from_iterator(["bug a bug a"], trainers.BpeTrainer(show_progress=False))
    matrix = np.eye(tokenizer.get_vocab_size(), dtype=np.float32)
    StaticModel(matrix, tokenizer).save_pretrained(tmp_path / "in")
    vectors = load(tmp_path / "in")
    vectors.origin = replace(vectors.origin, provenance={"sources": [{"kind": "synonyms"}]})
    vectors.save(tmp_path / "out", "model2vec")
    expected = [vectors["bug", "a"].mean(axis=0)]
    for actual in (
        *encode_with_libraries(tmp_path / "out", ["bug a"]),
        encode_texts(vectors, ["bug a"]),
    ):
        np.testing.assert_allclose(actual, expected)
    assert load(tmp_path / "out").provenance == vectors.provenance


@pytest.mark.parametrize("library", [StaticModel.from_pretrained, SentenceTransformer])
def test_export_saved_again_by_library_has_no_unknown_key(tmp_path, library):
    keys = ["cat", "Paris", "hot dog", "c++", "."]
    Vectors(keys, MATRIX[:5]).save(tmp_path / "in", "model2vec")
    library(str(tmp_path / "in")).save_pretrained(str(tmp_path / "out"))
    # The library drops the stored keys, so the phrase's title-case token becomes one.
    assert load(tmp_path / "out").keys == [*keys, "Hot Dog"]
    np.testing.assert_array_equal(encode_texts(tmp_path / "out", ["Paris zebra."])[0], MATRIX[1])


def test_load_reads_word_tokenizer_of_release_0_2(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"cat": 0, "手机": 1, "[UNK]": 2}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    config = {"wordgraft_added_unknown": True}
    StaticModel(MATRIX[:3], tokenizer, config).save_pretrained(tmp_path / "in")
    vectors = load(tmp_path / "in")
    assert vectors.keys == ["cat", "手机"]
    assert not encode_texts(tmp_path / "in", ["买手机"]).any()
    vectors.save(tmp_path / "out", "model2vec")
    np.testing.assert_array_equal(encode_texts(tmp_path / "out", ["买手机"])[0], MATRIX[1])


def test_spacy_export_refuses_subword_model(tmp_path):
    make_static_model().save_pretrained(tmp_path / "in")
    with pytest.raises(OutputError, match="subword model"):
        load(tmp_path / "in").save(tmp_path / "out", "spacy")
