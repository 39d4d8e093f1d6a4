import pickle

import numpy as np
import pytest

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.vectors import Vectors, load, open_vectors

VECTORS = Vectors(["cat", "New_York", "pad", "huge"], [[3, 4], [0, 1], [0, 0], [3e38, 3e38]])


def test_vectors_support_gensim_idioms():
    assert VECTORS["cat"].tolist() == [3, 4]
    assert VECTORS[["pad", "cat"]].tolist() == [[0, 0], [3, 4]]
    assert ("cat" in VECTORS, "dog" in VECTORS, len(VECTORS), VECTORS.width) == (True, False, 4, 2)
    assert VECTORS.similarity("cat", "New_York") == pytest.approx(0.8)
    assert VECTORS.similarity("huge", "New_York") == pytest.approx(0.5**0.5)
    assert VECTORS.similarity("cat", "pad") == 0


def test_missing_key_raises_key_error_with_suggestion(tmp_path):
    VECTORS.save(tmp_path / "v.bin")
    for source in VECTORS, open_vectors(tmp_path / "v.bin"):
        with pytest.raises(KeyError, match=r'no vector for "new york"\. Did you mean "New_York"'):
            source.most_similar("new york")


def test_most_similar_rejects_zero_row():
    with pytest.raises(InputError, match="all zeros"):
        VECTORS.most_similar("pad")


@pytest.mark.parametrize("name", ["v.bin", "v.safetensors"])
def test_take_preserves_order_and_warns_of_missing_keys(tmp_path, name):
    VECTORS.save(tmp_path / name)
    for source in VECTORS, open_vectors(tmp_path / name):
        with pytest.warns(WordgraftWarning, match='"dog"'):
            subset = source.take(["pad", "dog", "cat"])
        assert (subset.keys, subset.matrix.tolist()) == (["pad", "cat"], [[0, 0], [3, 4]])
        assert source.take("cat").keys == ["cat"]
        assert source.take({"huge", "pad", "cat"}).keys == ["cat", "pad", "huge"]
        with pytest.raises(InputError):
            source.take(tmp_path / "words.txt")


def test_constructor_decodes_bytes_keys():
    assert Vectors(np.array([b"cat", b"caf\xc3\xa9"]), np.eye(2)).keys == ["cat", "café"]


@pytest.mark.parametrize(
    ("keys", "matrix", "message"),
    [
        ("ab", [[1]], "do not match"),
        ("ab", [1, 2], "do not match"),
        ("ab", [[1, 2], [3]], "rows of numbers"),
        ("aa", [[1], [2]], '"a" is repeated'),
        ("ab", [[1], [np.nan]], '"b" holds NaN'),
        ("ab", [[1e39], [1]], '"a" holds NaN or infinity'),
    ],
)
def test_constructor_rejects_invalid_matrix(keys, matrix, message):
    with pytest.raises(InputError, match=message):
        Vectors(keys, matrix)


def test_load_names_converters_for_foreign_object():
    with pytest.raises(InputError, match="from_gensim"):
        load({"cat": [1, 2]})


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.safetensors", "v.npy", "v.parquet", "v.csv"])
def test_row_selection_from_file_preserves_order(tmp_path, monkeypatch, name):
    monkeypatch.setattr("wordgraft.formats.blocks.BLOCK_BYTES", 500)
    random = np.random.default_rng(0)
    vectors = Vectors([f"w{row}" for row in range(300)], random.standard_normal((300, 5)))
    vectors.save(tmp_path / name)
    source = open_vectors(tmp_path / name)
    for count in (100, 300, 100, 0):
        rows = random.permutation(300)[:count]
        assert source.select_rows(rows).keys == vectors.select_rows(rows).keys
        np.testing.assert_array_equal(source.select_rows(rows).matrix, vectors.matrix[rows])
        assert source.compute_digest() == vectors.compute_digest()
    with pytest.raises(IndexError):
        source.select_rows([0, 300])


@pytest.mark.parametrize("name", ["v.safetensors", "v.npy", "v.bin"])
def test_loaded_rows_survive_overwriting_the_file(tmp_path, name):
    path = tmp_path / name
    VECTORS.save(path)
    vectors = load(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    np.testing.assert_array_equal(vectors.matrix, VECTORS.matrix)


@pytest.mark.parametrize("name", ["v.safetensors", "v.npy.gz", "v.bin", "v.txt", "v.parquet"])
@pytest.mark.parametrize("is_read_first", [False, True])
def test_open_file_survives_pickling(tmp_path, monkeypatch, name, is_read_first):
    monkeypatch.chdir(tmp_path)
    VECTORS.save(name)
    source = open_vectors(name)
    if is_read_first:
        source.most_similar("cat")
        source.get_word_table()
    payload = pickle.dumps(source)
    del source
    monkeypatch.chdir(tmp_path.parent)
    restored = pickle.loads(payload)
    assert restored.name == name
    assert restored.most_similar("cat") == VECTORS.most_similar("cat")
