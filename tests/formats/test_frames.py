import numpy as np
import pandas as pd
import polars as pl
import pytest

from wordgraft.errors import InputError
from wordgraft.vectors import Vectors, load

KEYS = ["cat", "null", "ice cream"]
MATRIX = np.float32([[1, 2], [3, 4], [0.5, 0]])
FRAMES = {
    "lists": pd.DataFrame({"id": [7, 8, 9], "text": KEYS, "tag": "n", "e": MATRIX.tolist()}),
    "index": pd.DataFrame(MATRIX, KEYS, ["a", "b"]),
    "filtered": pd.DataFrame({"w": KEYS, "a": MATRIX[:, 0], "b": MATRIX[:, 1]}, [5, 2, 9]),
    "float16": pd.DataFrame({"w": pd.Categorical(KEYS), "v": list(MATRIX.astype(np.float16))}),
    "odd names": pd.DataFrame({"^w.*$": KEYS, "*": MATRIX.tolist()}),
}


@pytest.mark.parametrize("shape", FRAMES)
def test_load_reads_pandas_output(tmp_path, any_block_size, shape):
    FRAMES[shape].to_parquet(tmp_path / "v")
    vectors = load(tmp_path / "v")
    assert vectors.keys == KEYS
    np.testing.assert_array_equal(vectors.matrix, MATRIX)


def test_save_writes_word_and_vector_columns(tmp_path):
    Vectors(KEYS, MATRIX).save(tmp_path / "v.parquet")
    frame = pd.read_parquet(tmp_path / "v.parquet")
    assert frame["word"].tolist() == KEYS
    np.testing.assert_array_equal(np.stack(frame["vector"]), MATRIX, strict=True)


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"word": ["a", "b"], "v": [[1, 2], [3]]}, 'row 2: "b" has 1 number'),
        ({"word": ["a", "b"], "v": [[1, 2], None]}, 'row 2: "b" has 0 numbers'),
        ({"word": ["a", "b"], "v": [[1, 2], [3, None]]}, 'row 2: "b" holds NaN'),
        ({"word": ["a", None], "v": [[1, 2], [3, 4]]}, "row 2: the key is missing"),
        ({"a": ["a"], "b": ["b"], "v": [[1, 2]]}, 'keys: "a" or "b". Name it "word"'),
        ({"word": ["a"], "u": [[1]], "v": [[2]]}, 'vectors: "u" or "v"'),
        ({"word": ["a"]}, "vectors: none fits"),
    ],
)
def test_load_rejects_invalid_frame(tmp_path, columns, problem):
    pl.DataFrame(columns).write_parquet(tmp_path / "v")
    with pytest.raises(InputError, match=problem):
        load(tmp_path / "v")


def test_load_rejects_truncated_file(read_error):
    assert "cut short" in read_error(FRAMES["lists"].to_parquet()[:-20])
