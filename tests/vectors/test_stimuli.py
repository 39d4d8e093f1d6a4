import numpy as np
import pandas as pd
import polars as pl
import pytest

import wordgraft as wg

VECTORS = wg.Vectors(["cat", "ice_cream", 'a,"b', "word"], [[3, 4], [0, 2], [1, 0], [-1, 0]])


def test_cosine_matrix_keeps_order_and_missing_words(tmp_path):
    words = ["word", "Ice cream", "yeti", 'a,"b', "cat"]
    with pytest.warns(wg.WordgraftWarning, match="yeti"):
        matrix = wg.cosine_matrix(VECTORS, words, tmp_path / "m.csv")
    np.testing.assert_allclose(matrix[4], [-0.6, 0.8, np.nan, 0.6, 1])
    written = pd.read_csv(tmp_path / "m.csv", index_col=0)
    assert list(written.index) == list(written.columns) == words
    np.testing.assert_allclose(written, matrix, atol=1e-6)


def test_cosines_command_takes_list_or_every_key(run_cli, tmp_path):
    VECTORS.save(tmp_path / "v.bin")
    (tmp_path / "list.csv").write_text("id,word\n1,ice cream\n2,cat\n")
    run_cli("cosines", tmp_path / "v.bin", "--words", tmp_path / "list.csv", "-o", tmp_path / "m")
    assert pd.read_csv(tmp_path / "m", index_col=0)["cat"].to_dict() == {"ice cream": 0.8, "cat": 1}
    assert wg.cosine_matrix(tmp_path / "v.bin").shape == (4, 4)


def test_cosine_matrix_never_overwrites_word_list(tmp_path):
    (tmp_path / "list.csv").write_text("cat\n")
    with pytest.raises(wg.OutputError):
        wg.cosine_matrix(VECTORS, tmp_path / "list.csv", tmp_path / "list.csv")


@pytest.mark.parametrize("words", [[], ["yeti"], [1], ["cat", "cat"], ["cat"] * 10_001])
def test_cosine_matrix_refuses_invalid_words(words, tmp_path):
    with pytest.raises(wg.WordgraftError):
        wg.cosine_matrix(VECTORS, words, tmp_path / "m.csv")


@pytest.mark.parametrize("name", ["m.csv.gz", "m.tsv", "m.parquet"])
def test_cosine_matrix_writes_format_of_extension(tmp_path, name):
    path = tmp_path / name
    matrix = wg.cosine_matrix(VECTORS, ["cat", "word"], path)
    if name.endswith("parquet"):
        table = pl.read_parquet(path).to_numpy()
    else:
        table = pd.read_csv(path, sep="\t" if name.endswith("tsv") else ",").to_numpy()
    assert table[:, 0].tolist() == ["cat", "word"]
    np.testing.assert_allclose(table[:, 1:].astype(float), matrix, atol=1e-6)


def test_cosine_matrix_refuses_to_merge_senses(tmp_path):
    path = tmp_path / "senses.csv"
    path.write_text("id,word\ncat_pet,cat\ncat_jazz,cat\n")
    senses = wg.Vectors(["cat", "cat_pet", "cat_jazz"], np.eye(3))
    with pytest.raises(wg.InputError, match=r"line 2.*another id.*columns="):
        wg.cosine_matrix(senses, path)
    assert wg.cosine_matrix(senses, path, columns="id").tolist() == [[1, 0], [0, 1]]
    path.write_text("id,word,sense\n1,cat,1\n2,cat,2\n")
    with pytest.raises(wg.InputError, match="another sense"):
        wg.cosine_matrix(senses, path)
