import struct
from pathlib import Path

import numpy as np
import pytest
from gensim.models.fasttext import load_facebook_vectors
from gensim.test.utils import datapath

from wordgraft.graft.builder import build_graft
from wordgraft.graft.steps import Affine
from wordgraft.vectors import load, open_vectors


@pytest.mark.parametrize(
    "name", ["crime-and-punishment.bin", "lee_fasttext_new.bin", "toy-model.bin"]
)
def test_vectors_match_fasttext(name):
    model = pytest.importorskip("fasttext").load_model(datapath(name))
    vectors = load(datapath(name))
    assert vectors.keys == model.get_words()
    np.testing.assert_allclose(vectors.matrix, [model[word] for word in vectors], atol=1e-6)


@pytest.mark.parametrize("name", ["lee_fasttext.bin", "non_ascii_fasttext.bin"])
def test_models_before_2017_match_gensim(name):
    model = load_facebook_vectors(datapath(name))
    vectors = open_vectors(datapath(name)).select(str.isalpha)
    assert len(vectors) > 100
    np.testing.assert_allclose(vectors.matrix, model[vectors.keys], atol=1e-6)


def test_graft_transforms_out_of_vocabulary_vectors():
    model = pytest.importorskip("fasttext").load_model(datapath("lee_fasttext_new.bin"))
    vectors = load(datapath("lee_fasttext_new.bin"))
    weight = np.random.default_rng(0).normal(size=(vectors.width, 3)).astype(np.float32)
    graft = build_graft([Affine(weight, np.zeros(3, np.float32))], vectors, [])
    assert "governmentish" not in vectors
    unseen, seen = graft.transform([model["governmentish"], model["government"]])
    np.testing.assert_allclose(unseen, model["governmentish"] @ weight, atol=1e-5)
    np.testing.assert_allclose(seen, graft.apply(vectors)["government"], atol=1e-5)


def test_invalid_utf8_keys_keep_their_bytes():
    assert "který".encode("cp852").decode(errors="surrogateescape") in load(
        datapath("cp852_fasttext.bin")
    )


@pytest.mark.parametrize("size", [6, 95, 9000])
def test_load_rejects_truncated_model(read_error, size):
    assert "cut short" in read_error(Path(datapath("crime-and-punishment.bin")).read_bytes()[:size])


def test_classifier_error_names_vec_file(read_error):
    assert ".vec" in read_error(Path(datapath("pang_lee_polarity_fasttext.bin")).read_bytes())


def make_model_bytes(words, labels, table, buckets=0, min_ngram=0, max_ngram=0):
    """A skip-gram model as fastText saves one."""
    settings = (table.shape[1], 5, 5, 5, 5, 1, 2, 2, buckets, min_ngram, max_ngram, 100, 1e-4)
    data = struct.pack("<2i12id", 793712314, 12, *settings)
    data += struct.pack("<3i2q", len(words) + len(labels), len(words), len(labels), 99, -1)
    for kind, entries in enumerate([words, labels]):
        data += b"".join(entry.encode() + struct.pack("<xqb", 9, kind) for entry in entries)
    for matrix in table, table[: len(words)]:
        data += struct.pack("<?2q", False, *matrix.shape) + matrix.tobytes()
    return data


def test_label_entry_does_not_imply_classifier(read):
    vectors = read(make_model_bytes(["un", "deux"], ["__label__x"], np.float32([[1, 2], [3, 5]])))
    assert (vectors.keys, vectors.matrix.tolist()) == (["un", "deux"], [[1, 2], [3, 5]])


@pytest.mark.parametrize(("min_ngram", "max_ngram"), [(1, 1), (1, 3), (3, 6), (5, 5), (0, 0)])
def test_ngrams_match_fasttext_for_any_script(read, tmp_path, min_ngram, max_ngram):
    words = ["</s>", "a", "猫", "naïve", "😀ok", "государство", "<>"]
    table = np.random.default_rng(0).normal(size=(len(words) + 97, 3)).astype(np.float32)
    vectors = read(
        make_model_bytes(words, ["__label__x"], table, 97, min_ngram, max_ngram), "m.bin"
    )
    model = pytest.importorskip("fasttext").load_model(str(tmp_path / "m.bin"))
    np.testing.assert_allclose(vectors.matrix, [model[word] for word in words], atol=1e-6)
