import numpy as np
import pytest

from wordgraft.vectors import open_vectors

pytestmark = [pytest.mark.usefixtures("any_block_size"), pytest.mark.filterwarnings("error")]

KEYS = [b"cat", b"caf\xc3", b"\xc2\xa0", b"", b"a\tb"]
# Floats whose bytes are spaces, newlines and digits must not be taken for text.
MATRIX = np.frombuffer(b"1\n\n?    \n\n\n\n" + np.arange(12, dtype="<f4").tobytes(), "<f4")
MATRIX = MATRIX.reshape(5, 3)


def make_binary(keys=KEYS, matrix=MATRIX, end=b"\n", width=3):
    rows = (key + b" " + row.tobytes() + end for key, row in zip(keys, matrix, strict=True))
    return b"%d %d\n" % (len(keys), width) + b"".join(rows)


@pytest.mark.parametrize("end", [b"\n", b""])
def test_load_accepts_optional_newline(read, end):
    vectors = read(make_binary(end=end))
    assert vectors.keys == ["cat", "caf\udcc3", "\xa0", "", "a\tb"]
    np.testing.assert_array_equal(vectors.matrix, MATRIX)


def test_save_writes_reference_layout(read, tmp_path):
    read(make_binary(end=b"")).save(tmp_path / "out.bin")
    assert (tmp_path / "out.bin").read_bytes() == make_binary()


@pytest.mark.parametrize("missing", [2, 12, 14])
def test_truncation_error_names_row_and_key(read_error, missing):
    assert 'row 5: the file ends in the middle of "a\\tb"' in read_error(make_binary()[:-missing])


def test_nan_error_names_row_and_key(read_error):
    matrix = np.float32([[1, 2, 3], [1, np.nan, 3]])
    assert 'row 2: "dog" holds NaN' in read_error(make_binary([b"cat", b"dog"], matrix))


@pytest.mark.parametrize("end", [b"\n", b""])
@pytest.mark.parametrize("width", [49, 51, 100])
def test_load_rejects_wrong_width(read_error, end, width):
    matrix = np.random.default_rng(0).normal(size=(40, 50)).astype("<f4")
    assert "row" in read_error(make_binary([b"w%d" % row for row in range(40)], matrix, end, width))


@pytest.mark.parametrize("end", [b"\n", b""])
@pytest.mark.parametrize("key", [b"ice cream", b"vitamin C", b"hot dog", b"in the end"])
def test_load_rejects_key_with_space(read_error, end, key):
    matrix = np.random.default_rng(0).normal(size=(3, 50)).astype("<f4")
    assert f'"{key.decode()}" holds a space' in read_error(
        make_binary([b"a", key, b"b"], matrix, end, 50)
    )


@pytest.mark.parametrize("end", [b"\n", b""])
def test_later_passes_return_same_rows(tmp_path, end):
    (tmp_path / "v").write_bytes(make_binary(end=end))
    source = open_vectors(tmp_path / "v")
    first = source.load()
    assert source.load().keys == first.keys
    np.testing.assert_array_equal(source.load().matrix, MATRIX)
    np.testing.assert_array_equal(source.select_rows([4, 1, 2]).matrix, MATRIX[[4, 1, 2]])
