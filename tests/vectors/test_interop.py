import numpy as np
import pandas as pd
import polars as pl
import pytest
from gensim.models import KeyedVectors, Word2Vec

from wordgraft.errors import InputError, OutputError, WordgraftWarning
from wordgraft.vectors import Vectors, load
from wordgraft.vectors.interop import from_frame, from_gensim, to_frame, to_gensim

KEYS = ["cat", "null", "ice cream"]
MATRIX = np.float32([[1, 2], [3, 4], [0.5, 0]])
WIDE = pd.DataFrame(MATRIX, KEYS)


def test_to_gensim_returns_independent_copy(tmp_path):
    vectors = Vectors(KEYS, MATRIX.copy())
    keyed = to_gensim(vectors)
    assert keyed.most_similar("cat", topn=1)[0][0] == "null"
    keyed.unit_normalize_all()
    keyed.add_vectors(["dog"], [[1, 1]])
    keyed.save(str(tmp_path / "saved"))
    assert from_gensim(KeyedVectors.load(str(tmp_path / "saved"))).keys == [*KEYS, "dog"]
    assert (vectors.keys, vectors.matrix.tolist()) == (KEYS, MATRIX.tolist())


def test_trained_gensim_model_round_trips(tmp_path):
    model = Word2Vec([["a", "b", "c", "a"]], vector_size=4, min_count=1, workers=1)
    vectors = from_gensim(model)
    assert vectors.keys == model.wv.index_to_key
    to_gensim(vectors).save_word2vec_format(str(tmp_path / "v.txt"))
    np.testing.assert_array_equal(load(tmp_path / "v.txt")[vectors.keys], model.wv.vectors)


def test_from_gensim_skips_unused_rows():
    keyed = KeyedVectors(2, count=5)
    keyed.add_vector("cat", [1, 2])
    assert from_gensim(keyed).matrix.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "frame",
    [
        WIDE,
        WIDE.rename_axis("lemma").reset_index(),
        WIDE.rename_axis("lemma").reset_index().set_axis([4, 2, 9]),
        pd.DataFrame({"word": KEYS, "count": 1, "vector": list(MATRIX)}),
        pd.DataFrame({"word": KEYS, "vector": MATRIX.tolist()}),
        pl.DataFrame({"w": KEYS, "a": MATRIX[:, 0], "b": MATRIX[:, 1]}),
        to_frame(Vectors(KEYS, MATRIX)),
        to_frame(Vectors(KEYS, MATRIX)).to_pandas(),
    ],
)
def test_from_frame_accepts_common_layouts(frame):
    vectors = from_frame(frame)
    assert (vectors.keys, vectors.matrix.tolist()) == (KEYS, MATRIX.tolist())


def test_from_frame_handles_numeric_and_duplicate_keys():
    frame = pd.DataFrame({"sku": [7, 8, 7], "x": [1.0, 2.0, 3.0]})
    with pytest.warns(WordgraftWarning, match="repeated key"):
        assert from_frame(frame, key="sku").index == {"7": 0, "8": 1}
    with pytest.raises(InputError, match="which column holds the keys"):
        from_frame(frame)
    with pytest.raises(InputError, match='no column "ean"'):
        from_frame(frame, key="ean")


def test_from_frame_rejects_null_key():
    with pytest.raises(InputError, match="row 2: the key is missing"):
        from_frame(pd.DataFrame(MATRIX, ["cat", np.nan, "dog"]))


def test_to_frame_rejects_invalid_utf8_key():
    with pytest.raises(OutputError, match="not valid UTF-8"):
        to_frame(Vectors(["caf\udcc3"], [[1]]))
