import numpy as np
import pytest

from wordgraft.errors import InputError, OutputError
from wordgraft.vectors import Vectors, load

KEYS = ["cat", "# ice cream ", "007"]
MATRIX = np.arange(6, dtype=np.float32).reshape(3, 2)


def test_numpy_reads_written_array(tmp_path, any_block_size):
    Vectors(KEYS, MATRIX).save(tmp_path / "v.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy"), MATRIX, strict=True)
    assert (tmp_path / "v.words.txt").read_text().splitlines() == KEYS
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("matrix", [MATRIX.astype(">f8"), np.asfortranarray(MATRIX, np.int16)])
@pytest.mark.parametrize("name", ["v.words.txt", "v.vocab"])
@pytest.mark.parametrize("end", ["", "\r\n", "\r\n\r\n"])
def test_load_reads_array_from_other_programs(tmp_path, matrix, name, end):
    np.save(tmp_path / "v.npy", matrix)
    (tmp_path / name).write_bytes(("\ufeff" + "\r\n".join(KEYS) + end).encode())
    vectors = load(tmp_path / "v.npy")
    assert (vectors.keys, vectors.matrix.tolist()) == (KEYS, MATRIX.tolist())


@pytest.mark.parametrize(
    ("matrix", "words", "problem"),
    [
        (MATRIX, "a\nb\n", "3 rows, but v.words.txt has 2 lines"),
        (MATRIX, "word\na\nb\nc\n", "3 rows, but v.words.txt has more"),
        (MATRIX, None, "v.words.txt"),
        (MATRIX[0], "a\nb\n", r"shape \(2,\)"),
        (MATRIX.astype(object), "a\nb\nc\n", "pickled"),
    ],
)
def test_load_rejects_invalid_array_or_keys(tmp_path, matrix, words, problem):
    np.save(tmp_path / "v.npy", matrix)
    if words:
        (tmp_path / "v.words.txt").write_text(words)
    with pytest.raises(InputError, match=problem):
        load(tmp_path / "v.npy")


@pytest.mark.parametrize(
    "corruption", [(b"), }", b"( (("), (b"'<f4'", b"'''f4"), (b"'<f4'", b"[[1]]")]
)
def test_load_rejects_corrupt_header(tmp_path, corruption):
    path = tmp_path / "v.npy"
    Vectors(KEYS, MATRIX).save(path)
    path.write_bytes(path.read_bytes().replace(*corruption))
    with pytest.raises(InputError, match="cut short or damaged"):
        load(path)


@pytest.mark.parametrize("names", [("v.npy", "v.npy.gz"), ("v.npy.xz", "v.npy"), ("v", "v.npy")])
def test_two_arrays_cannot_share_key_file(tmp_path, names):
    Vectors(KEYS, MATRIX).save(tmp_path / names[0], "npy")
    with pytest.raises(OutputError, match="share the key file"):
        Vectors("abc", MATRIX).save(tmp_path / names[1], "npy")
    assert load(tmp_path / names[0]).keys == KEYS


def test_save_replaces_key_file_in_use(tmp_path):
    np.save(tmp_path / "v.npy", MATRIX)
    (tmp_path / "v.vocab").write_text("a\nb\nc\n")
    Vectors(KEYS, MATRIX).save(tmp_path / "v.npy")
    assert (tmp_path / "v.vocab").read_text().splitlines() == load(tmp_path / "v.npy").keys == KEYS


def test_save_rejects_link_to_array_with_own_key_file(tmp_path):
    Vectors(KEYS, MATRIX).save(tmp_path / "v.npy")
    (tmp_path / "link.npy").symlink_to("v.npy")
    with pytest.raises(OutputError, match="its own key file"):
        Vectors("abc", MATRIX).save(tmp_path / "link.npy")
