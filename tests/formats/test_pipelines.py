import numpy as np
import pytest

pytest.importorskip("spacy")

import spacy
from spacy.cli import app
from typer.testing import CliRunner

from wordgraft import encode_texts
from wordgraft.errors import InputError, OutputError, WordgraftWarning
from wordgraft.formats import write_vectors
from wordgraft.vectors import Vectors, load, open_vectors
from wordgraft.vectors.interop import from_spacy


def test_shared_rows_are_read_from_object_and_directory(tmp_path):
    nlp = spacy.blank("xx")
    nlp.vocab.set_vector("cat", np.float32([1, 2]))
    nlp.vocab.set_vector("dog", np.float32([3, 4]))
    nlp.vocab.vectors.add(nlp.vocab.strings.add("Kitty"), row=0)
    nlp.to_disk(tmp_path)
    for vectors in from_spacy(nlp), load(tmp_path):
        assert vectors.keys == ["cat", "dog", "Kitty"]
        assert vectors.matrix.tolist() == [[1, 2], [3, 4], [1, 2]]


def test_load_refuses_pipeline_without_vectors(tmp_path):
    spacy.blank("xx").to_disk(tmp_path)
    with pytest.raises(InputError, match="no table of word vectors"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["v.txt", "v.vec.gz"])
def test_spacy_init_vectors_reads_text_output(tmp_path, name):
    vectors = Vectors(["cat", "ice cream", "é"], np.random.default_rng(0).normal(size=(3, 4)))
    vectors.save(tmp_path / name)
    result = CliRunner().invoke(
        app, ["init", "vectors", "xx", str(tmp_path / name), str(tmp_path / "nlp")]
    )
    assert result.exit_code == 0, result.output
    vocab = spacy.load(tmp_path / "nlp").vocab
    np.testing.assert_array_equal([vocab[key].vector for key in vectors], vectors.matrix)


def make_pipeline(directory):
    nlp = spacy.blank("de")
    nlp.vocab.set_vector("Katze", np.float32([1, 2]))
    nlp.vocab.set_vector("Hund", np.float32([3, 4]))
    nlp.vocab.vectors.add(nlp.vocab.strings.add("Mieze"), row=0)
    nlp.add_pipe("sentencizer")
    nlp.to_disk(directory)
    return open_vectors(directory)


def test_write_keeps_language_and_shared_rows(tmp_path, any_block_size):
    source = make_pipeline(tmp_path / "in")
    blocks = [(["Katze", "Hund"], [[2, 4], [6, 8]]), (["Mieze", "neu"], [[0, 1], [5, 5]])]
    with pytest.warns(WordgraftWarning, match='1 key, such as "Mieze"'):
        write_vectors(tmp_path / "out", blocks, 2, like=source)
    nlp = spacy.load(tmp_path / "out")
    assert (nlp.lang, nlp.pipe_names, nlp.vocab.vectors.shape) == ("de", [], (3, 2))
    vectors = [token.vector.tolist() for token in nlp("Katze Hund Mieze neu fremd")]
    assert vectors == [[2, 4], [6, 8], [2, 4], [5, 5], [0, 0]]


def test_save_writes_any_keys_to_pipeline(tmp_path):
    # spaCy has ids of its own for names such as NOUN.
    vectors = Vectors(["NOUN", "ice cream", "猫", "punct"], np.arange(8).reshape(4, 2))
    vectors.save(tmp_path / "out", "spacy")
    vocab = spacy.load(tmp_path / "out").vocab
    np.testing.assert_array_equal([vocab[key].vector for key in vectors], vectors.matrix)
    assert load(tmp_path / "out").keys == vectors.keys


def test_save_refuses_to_replace_pipeline_with_components(tmp_path):
    source = make_pipeline(tmp_path)
    for vectors in source, Vectors(["a"], [[1]]):
        with pytest.raises(OutputError, match="components"):
            vectors.save(tmp_path, "spacy")


def test_save_in_place_keeps_custom_rules_and_metadata(tmp_path):
    nlp = spacy.blank("en")
    nlp.meta["author"] = "Ada"
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    nlp.vocab.set_vector("me", np.float32([1, 2]))
    nlp.vocab.set_vector("!", np.float32([3, 0]))
    nlp.to_disk(tmp_path)
    assert encode_texts(tmp_path, ["gimme Me!"]).tolist() == [[2, 1]]
    load(tmp_path).save(tmp_path, "spacy")
    nlp = spacy.load(tmp_path)
    assert [token.text for token in nlp("gimme don't")] == ["gim", "me", "do", "n't"]
    assert nlp.meta["author"] == "Ada"


def test_save_keeps_rule_added_to_generated_tokenizer(tmp_path):
    Vectors(["me"], [[1, 2]]).save(tmp_path, "spacy")
    nlp = spacy.load(tmp_path)
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    nlp.tokenizer.to_disk(tmp_path / "tokenizer")
    load(tmp_path).save(tmp_path, "spacy")
    assert [token.text for token in spacy.load(tmp_path)("gimme")] == ["gim", "me"]


def test_kept_tokenizer_finds_added_phrases(tmp_path):
    source = make_pipeline(tmp_path / "in")
    blocks = [(["Katze", "heisser_hund", "c++"], [[1, 0], [0, 2], [3, 3]])]
    write_vectors(tmp_path / "out", blocks, 2, like=source)
    vectors = [token.vector.tolist() for token in spacy.load(tmp_path / "out")("Heisser hund, c++")]
    assert vectors == [[0, 2], [0, 0], [3, 3]]


def test_pipeline_with_unloadable_tokenizer_is_read_but_not_replaced(tmp_path):
    Vectors(["cat"], [[1, 2]]).save(tmp_path, "spacy")
    config = tmp_path / "config.cfg"
    config.write_text(config.read_text().replace("spacy.Tokenizer.v1", "acme.Tokenizer.v1"))
    with pytest.raises(OutputError, match="its tokenizer"):
        load(tmp_path).save(tmp_path, "spacy")


@pytest.mark.parametrize("content", ["[]", "3", "null", '[{"a": 1}]'])
@pytest.mark.parametrize("file", ["meta.json", "vocab/vectors.cfg", "vocab/strings.json"])
def test_load_refuses_json_of_wrong_type(tmp_path, file, content):
    make_pipeline(tmp_path)
    (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match="cannot be read"):
        load(tmp_path)
