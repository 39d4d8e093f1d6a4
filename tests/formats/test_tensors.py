from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from wordgraft.formats import tensors
from wordgraft.vectors import Vectors, load, open_vectors

VERSION_1 = Path(__file__).parent / "data" / "version-1.safetensors"
KEYS = ["cat", "ice cream", "caf\udcc3", "", "a\0\n猫"]
MATRIX = np.arange(15, dtype=np.float32).reshape(5, 3) / 4


def make_file_bytes(metadata=None, **arrays):
    arrays = safetensors.numpy.load_file(VERSION_1) | arrays
    return safetensors.numpy.save(
        arrays, {"format": "wordgraft-vectors", "version": "1"} | (metadata or {})
    )


def test_load_reads_version_1(any_block_size):
    vectors = load(VERSION_1)
    assert vectors.keys == KEYS
    np.testing.assert_array_equal(vectors.matrix, MATRIX)


@pytest.mark.parametrize("library", ["safetensors.numpy", "safetensors.torch"])
def test_safetensors_library_reads_written_file(tmp_path, library):
    Vectors(KEYS, MATRIX).save(tmp_path / "v.safetensors")
    arrays = pytest.importorskip(library).load_file(tmp_path / "v.safetensors")
    assert arrays["vectors"].tolist() == MATRIX.tolist()
    assert bytes(arrays["key_bytes"][slice(*arrays["key_offsets"][1:3])].tolist()) == b"ice cream"


@pytest.mark.parametrize("words", [[], ["cat"], ["", "cat"], [KEYS[4]]])
def test_take_returns_requested_keys(any_block_size, words):
    taken = open_vectors(VERSION_1).take(words)
    assert taken.keys == words
    np.testing.assert_array_equal(taken.matrix, Vectors(KEYS, MATRIX)[taken.keys])


def test_load_accepts_library_tensor_order(read):
    assert read(make_file_bytes()).keys == KEYS


def test_editing_blocks_does_not_change_file(read, tmp_path):
    read(make_file_bytes(), "v")
    for block in open_vectors(tmp_path / "v").blocks():
        block.rows[:] = 0
    np.testing.assert_array_equal(load(tmp_path / "v").matrix, MATRIX)


@pytest.mark.parametrize("indices", [[], [3], [4, 1, 1]])
def test_read_rows_matches_indexing(indices):
    rows = tensors.TensorFile("v", VERSION_1).read_rows("vectors", np.array(indices, np.intp))
    np.testing.assert_array_equal(rows, MATRIX[indices], strict=True)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (make_file_bytes({"version": "2"}), "from a newer release of wordgraft"),
        (make_file_bytes({"version": "one"}), "no format version"),
        (make_file_bytes({"format": "wordgraft-graft"}), "is a graft, not a file of vectors"),
        (make_file_bytes({"format": "pt"}), "name its directory"),
        (make_file_bytes()[:-1], "cut short"),
        (make_file_bytes(vectors=MATRIX[:4]), "keys and rows do not match"),
        (make_file_bytes(vectors=MATRIX.astype(np.int32)), "not float32"),
        (
            make_file_bytes(vectors=np.where(MATRIX == 1, np.nan, MATRIX)),
            'row 2: "ice cream" holds NaN',
        ),
        (make_file_bytes(key_offsets=np.int64([0, 3, 2, 4, 5, 6])), "keys cannot be read"),
        (make_file_bytes(key_offsets=np.int64([0, 1, 2, 3, 4, 99])), "keys cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_rejects_invalid_file(read_error, content, problem):
    assert problem in read_error(content)


def test_write_tensors_is_deterministic_and_standard(tmp_path):
    arrays = {"a": np.uint8([1, 2, 3]), "b": MATRIX.T, "c": np.zeros((0, 2))}
    tensors.write_tensors(tmp_path / "one", arrays, {"x": "1", "y": "é"})
    tensors.write_tensors(tmp_path / "two", dict(reversed(arrays.items())), {"y": "é", "x": "1"})
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "one"), arrays)
