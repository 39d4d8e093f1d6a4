import numpy as np
import pytest

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.formats.stream import SeekableFile
from wordgraft.vectors import Vectors, load, open_vectors

pytestmark = [pytest.mark.usefixtures("any_block_size"), pytest.mark.filterwarnings("error")]


@pytest.fixture(params=["text", "binary"])
def write(request, tmp_path):
    """Write a file whose row i holds i, with any header count and any keys."""

    def write(keys, count=None):
        rows = np.arange(len(keys), dtype="<f4").repeat(2).reshape(-1, 2)
        body = [
            row.tobytes() if request.param == "binary" else b"%d %d" % tuple(row) for row in rows
        ]
        lines = [b"%s %s\n" % (key.encode(), row) for key, row in zip(keys, body, strict=True)]
        (tmp_path / "v").write_bytes(b"%d 2\n" % (count or len(keys)) + b"".join(lines))
        return tmp_path / "v"

    return write


def test_duplicate_keys_keep_first_row_and_warn_once(write):
    source = open_vectors(write("abacbbd"))
    with pytest.warns(WordgraftWarning, match='3 rows with a repeated key, such as "a"') as caught:
        assert source.take(["b", "d"]).matrix[:, 0].tolist() == [1, 6]
    assert len(caught) == 1
    vectors = Vectors.from_blocks(source.blocks(), 2)
    assert (vectors.keys, source.count) == (list("abcd"), 4)
    assert vectors.matrix[:, 0].tolist() == [0, 1, 3, 6]


@pytest.mark.parametrize("count", [1, 9])
def test_wrong_row_count_reads_all_rows_and_warns_once(write, count):
    source = open_vectors(write("abc", count))
    with pytest.warns(WordgraftWarning, match=f"says {count} row.*has 3") as caught:
        assert source.load().matrix[:, 0].tolist() == [0, 1, 2]
    assert len(caught) == 1
    assert len(source.load()) == 3


def test_limit_counts_unique_keys(write):
    path = write("abacbbd")
    assert load(path, limit=2).keys == ["a", "b"]
    with pytest.warns(WordgraftWarning, match="skipped 1 row "):
        assert load(path, limit=3).keys == ["a", "b", "c"]
    with pytest.raises(InputError, match="one or more"):
        load(path, limit=0)


def test_empty_selection_keeps_width(write):
    assert open_vectors(write("abc")).select(str.isdigit).matrix.shape == (0, 2)


def test_read_ranges_fills_near_and_distant_ranges(tmp_path):
    content = np.random.default_rng(0).bytes(500_000)
    (tmp_path / "f").write_bytes(content)
    starts = np.array([5, 20, 200_000, 200_010, 499_000])
    data = SeekableFile("f", tmp_path / "f").read_ranges(7, starts, starts + 10)
    for start in starts:
        assert data[start : start + 10].tobytes() == content[7 + start : 17 + start]


def test_seekable_file_rejects_truncation_after_opening(tmp_path):
    (tmp_path / "f").write_bytes(bytes(100))
    file = SeekableFile("f", tmp_path / "f")
    (tmp_path / "f").write_bytes(bytes(10))
    with pytest.raises(InputError, match="changed"):
        file.read_ranges(0, np.array([50]), np.array([60]))
    with pytest.raises(InputError, match="changed"):
        file.map_array("u1", 50, (10,))
