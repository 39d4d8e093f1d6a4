import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from wordgraft import Vectors, predict_norms
from wordgraft.errors import FitError, InputError, WordgraftWarning
from wordgraft.prediction import regression
from wordgraft.prediction.norms import read_norms

RANDOM = np.random.default_rng(0)
WORDS = [f"w{number}" for number in range(220)]
ROWS = RANDOM.normal(size=(220, 6)).astype(np.float32)
VECTORS = Vectors(WORDS, ROWS)
TRUTH = {
    "Size (cm)": 500 + 40 * ROWS[:, 0].astype(float),
    "curved": np.abs(ROWS[:, 1]).astype(float),
}
NOISY = {name: values + RANDOM.normal(0, values.std() / 4, 220) for name, values in TRUTH.items()}
NORMS = pl.DataFrame({"word": WORDS, **NOISY}).head(200)


def test_predict_norms_keeps_units_and_column_names():
    table = predict_norms(VECTORS, NORMS, WORDS[:199:-1]).table
    assert (table.columns, table["word"].to_list()) == (NORMS.columns, WORDS[:199:-1])
    np.testing.assert_allclose(table["Size (cm)"], TRUTH["Size (cm)"][:199:-1], atol=8)


def test_predict_norms_matches_ridgecv_and_reports_accuracy():
    result = predict_norms(VECTORS, NORMS, WORDS[:200])
    folds = PredefinedSplit(result.folds["fold"])
    gains = {}
    for column, words, r, r2 in result.accuracy.iter_rows():
        expected_ratings = NORMS[column].to_numpy()
        assert (words, r2) == (200, pytest.approx(r2_score(expected_ratings, result.table[column])))
        assert r == pytest.approx(np.corrcoef(expected_ratings, result.table[column])[0, 1])
        gains[column] = r2 - r2_score(
            expected_ratings, cross_val_predict(RidgeCV(), ROWS[:200], expected_ratings, cv=folds)
        )
    assert gains["Size (cm)"] > -0.002
    assert gains["curved"] > 0.3


@pytest.mark.parametrize("count", [5, 40])
def test_ridge_matches_scikit_learn(count):
    rows = ROWS[:count].astype(float)
    expected_ratings = NOISY["Size (cm)"][:count, None]
    products = regression.compute_gram(rows, expected_ratings, np.arange(count))
    ridge = regression.fit_ridge(products, rows, expected_ratings)
    peer = RidgeCV(regression.PENALTIES * count * rows.var(axis=0).mean()).fit(
        rows, expected_ratings[:, 0]
    )
    np.testing.assert_allclose(ridge(ROWS)[:, 0], peer.predict(ROWS), rtol=1e-5)


def test_predict_norms_holds_out_every_spelling_of_word():
    def predict_sizes(rating):
        again = pl.DataFrame({"word": ["W0"], "Size (cm)": [rating], "curved": [rating]})
        return predict_norms(VECTORS, pl.concat([NORMS, again]), ["w0", "W0", "w210"]).table[:, 1]

    low, high = predict_sizes(0.0), predict_sizes(5000.0)
    assert low[:2].to_list() == pytest.approx(high[:2].to_list())
    assert low[2] != pytest.approx(high[2])


def test_predict_norms_uses_rows_with_missing_ratings(tmp_path):
    gaps = NORMS.with_columns(curved=pl.when(pl.int_range(200) % 4 > 0).then("curved"))
    gaps.write_csv(tmp_path / "norms.csv", null_value="NA")
    with pytest.warns(WordgraftWarning, match="absent"):
        result = predict_norms(VECTORS, tmp_path / "norms.csv", [*WORDS, "absent"])
    assert result.accuracy["words"].to_list() == [200, 150]
    assert np.isfinite(result.table[:, 1:].to_numpy()).all()
    whole = predict_norms(VECTORS, NORMS, WORDS)
    np.testing.assert_allclose(result.table["Size (cm)"], whole.table["Size (cm)"])


@pytest.mark.parametrize(
    "text",
    [
        "Word\tsize\tV.Mean\nnull\t1.5\tNA\nice cream\t\t2\nsun\t3\t4\n",
        '"","term","size","V.Mean"\n"1","null",1.5,NA\n"2","ice cream",NA,2\n"3","sun",3,4\n',
        "Norms of 2020\nsize;Wort;V.Mean\n1,5;null;#N/A\n;ice cream;2\n3;sun;4\n",
    ],
)
def test_read_norms_reads_every_layout(tmp_path, text):
    (tmp_path / "norms.csv").write_text(text)
    table = read_norms(tmp_path / "norms.csv")
    assert table.columns == ["word", "size", "V.Mean"]
    assert table.rows() == [("null", 1.5, None), ("ice cream", None, 2), ("sun", 3, 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,size\ncat,dog,1\nsun,moon,2\n", "which column"),
        ("word,size\ncat,1\ndog,big\nsun,2\nink,3\n", "line 3"),
        ("word,size,size\ncat,1,2\n", "own name"),
        ('word,count\ncat,"1,250"\ndog,950\n', "line 2"),
    ],
)
def test_reader_refuses_ambiguous_or_malformed_table(tmp_path, text, message):
    (tmp_path / "norms.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_norms(tmp_path / "norms.csv")


def test_predict_norms_refuses_too_few_ratings():
    with pytest.raises(FitError, match="10 words"):
        predict_norms(VECTORS, NORMS.head(10), WORDS)


def test_command_matches_api(tmp_path, run_cli):
    VECTORS.save(tmp_path / "v.bin")
    NORMS.write_csv(tmp_path / "norms.csv")
    (tmp_path / "words.csv").write_text("word\nw210\nw3\n")
    command = ["predict", "v.bin", "--norms", "norms.csv", "--words", "words.csv", "-o"]
    printed = run_cli(*command, "out.csv", cwd=tmp_path).stdout
    expected = predict_norms(VECTORS, NORMS, ["w210", "w3"])
    np.testing.assert_allclose(pl.read_csv(tmp_path / "out.csv")[:, 1:], expected.table[:, 1:])
    assert f"{expected.accuracy['r2'][1]:.3f}" in printed
    run_cli(*command, "./norms.csv", cwd=tmp_path, fails=True)
    assert pl.read_csv(tmp_path / "norms.csv").equals(NORMS)


def test_read_norms_refuses_row_per_word_and_feature(tmp_path):
    path = tmp_path / "features.csv"
    path.write_text("concept,feature,n\nelk,horns,9\nelk,legs,4\nowl,wings,8\nowl,eyes,3\n")
    with pytest.raises(InputError, match=r"repeats most words.*elk.*feature.*columns="):
        read_norms(path)
    with pytest.warns(WordgraftWarning, match="repeats 2 words.*averaged.*elk"):
        assert read_norms(path, "concept,n").columns == ["word", "n"]


def test_read_norms_takes_every_numeric_column(tmp_path):
    (tmp_path / "n.csv").write_text("item,stimulus,rating,x\n1,elk,2.5,7\n2,owl,1.5,3\n")
    table = read_norms(tmp_path / "n.csv")
    assert (table.columns, table.row(0)) == (["word", "rating", "x"], ("elk", 2.5, 7))


def test_predict_command_applies_columns_to_both_tables(tmp_path, run_cli):
    VECTORS.save(tmp_path / "v.bin")
    NORMS.write_csv(tmp_path / "n.csv")
    (tmp_path / "w.csv").write_text("prime,probe\nw1,w210\nw2,w211\n")
    command = ["predict", "v.bin", "--norms", "n.csv", "--words", "w.csv", "-o", "out.csv"]
    command += ["--columns", "word,curved", "--columns", "words:probe"]
    notices = run_cli(*command, cwd=tmp_path).stderr
    table = pl.read_csv(tmp_path / "out.csv")
    assert (table.columns, table["word"].to_list()) == (["word", "curved"], ["w210", "w211"])
    assert "rating = curved; unused: Size (cm)" in notices


def test_predict_norms_refuses_sentinel_in_frame():
    coded = NORMS.with_columns(curved=pl.when(pl.int_range(200) > 2).then("curved").otherwise(-99))
    with pytest.raises(InputError, match='-99 in "curved"'):
        predict_norms(VECTORS, coded, WORDS)


def make_incomplete_norms():
    """Return six columns with 40 missing ratings each. The last column is constant."""
    random = np.random.default_rng(1)
    ratings = np.column_stack([*NOISY.values(), *NOISY.values(), ROWS[:, 2], np.ones(220)])[:200]
    for column in ratings.T:
        column[1 + random.choice(199, 40, replace=False)] = np.nan
    return pl.DataFrame(ratings).insert_column(0, pl.Series("word", WORDS[:200]))


def test_shared_decomposition_agrees_with_one_for_each_column(monkeypatch):
    shared = predict_norms(VECTORS, make_incomplete_norms(), WORDS)
    monkeypatch.setattr(regression, "MAX_WORD_SETS", 6)
    separate = predict_norms(VECTORS, make_incomplete_norms(), WORDS)
    assert shared.accuracy["words"].to_list() == [160] * 6
    assert (shared.accuracy["r"] - separate.accuracy["r"]).min() > -0.002
    actual, expected = shared.table[:, 1:].to_numpy(), separate.table[:, 1:].to_numpy()
    assert ((actual - expected).std(axis=0) <= 0.1 * expected.std(axis=0)).all()
    np.testing.assert_allclose(actual.mean(axis=0), expected.mean(axis=0), atol=0.02, rtol=0.001)


def test_shared_decomposition_hides_a_word_from_its_own_prediction():
    norms = make_incomplete_norms()
    before = predict_norms(VECTORS, norms, ["w0", "w210"]).table[:, 1]
    norms[0, 1] += 100
    after = predict_norms(VECTORS, norms, ["w0", "w210"]).table[:, 1]
    assert before[0] == after[0]
    assert before[1] != after[1]
