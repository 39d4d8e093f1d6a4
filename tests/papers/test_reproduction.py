import json

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft.bundled import bundled_vectors
from wordgraft.errors import InputError, OutputError, WordgraftWarning
from wordgraft.papers import reproduce
from wordgraft.recipes.published import training
from wordgraft.recipes.published.fusion import fuse

for module in "torch", "matplotlib", "sklearn":
    pytest.importorskip(module)


@pytest.fixture(autouse=True)
def ratings_and_short_training(shared_data, monkeypatch):
    monkeypatch.setenv("WORDGRAFT_DATA", str(shared_data))
    monkeypatch.setattr(training, "MAX_ROUNDS", 1)


@pytest.fixture(scope="module")
def text():
    sample = wg.sample()
    return fuse([(sample.take(sample.keys[:5000]), 1)], "svd", dim=24)


@pytest.fixture(scope="module")
def images():
    return fuse([(bundled_vectors("prototypes"), 1)], "svd", dim=12)


def read_tables(page):
    return json.loads(page.with_suffix(".json").read_text())


def find_row(table, **labels):
    [match] = [row for row in table if labels.items() <= row.items()]
    return match


def test_both2017_tables_match_enrich_and_evaluate(text, images, tmp_path):
    sources = {"images": images, "graph": "none"}
    page = reproduce("both2017", text, tmp_path / "out", categories=("animal", "tool"), **sources)
    tables = read_tables(page)

    assert {f"table{number}" for number in range(1, 8)} < tables.keys()
    score = wg.evaluate(wg.enrich(text, "rebuild-linear", **sources), "men")[0].spearman
    men = find_row(tables["table3"], set="men", split="all")
    assert men["rebuild-linear"] == {"ours": pytest.approx(score, abs=1e-4), "published": 0.779}
    assert f"| {score:.3f} (0.779) |" in page.read_text()
    control = find_row(tables["controls"], method="rebuild-linear", set="men", split="all")
    assert control["change"] == pytest.approx(score - men["text"]["ours"], abs=1e-4)
    assert control["shuffled"] < control["change"]
    assert find_row(tables["table1"], fusion="pca")["graph"] == {
        "ours": "not run",
        "published": 0.05,
    }
    assert find_row(tables["side-findings"], vectors="rebuild-linear, no graph", split="in")[
        "men"
    ] == ("not run")
    assert "Tuned on human ratings" in page.read_text()
    assert {row["category"] for row in tables["homonyms"]} <= {"animal", "tool"}
    weights = tables["rebuilding-weights"]
    assert (
        find_row(weights, weights="tuned, text allowed")["in"]
        >= find_row(weights, weights="tuned")["in"]
    )

    points = pl.read_csv(page.parent / "both2017-figure3.csv")
    counts = find_row(tables["separation"], vectors="words")
    for panel in "acd":
        taught = points.filter(panel=panel)["taught"]
        assert (taught.sum(), (~taught).sum()) == (counts["taught"], counts["not taught"])
    assert points.filter(panel="b")["taught"].to_list() == [True] * counts["taught"]
    assert counts["not taught"] >= counts["taught"] > 0


def test_view_compares_two_sources_and_skips_raw_variants(text, images, tmp_path):
    words = sorted({*text.keys[::12], "dog", "cat", "horse", "car", "truck", "boat"})
    raw = wg.Vectors(words, text[words] @ np.random.default_rng(0).standard_normal((24, 301)))
    with pytest.warns(WordgraftWarning, match="bundled graph is left out"):
        page = reproduce("view", text, tmp_path, images=[images, raw], graph="bundled")
    tables = read_tables(page)

    assert {f"table{number}" for number in range(1, 7)} < tables.keys()
    encoded = find_row(tables["table1"], vectors="ViEW autoencoder")
    assert encoded["first images"] == {"ours": "not run", "published": 0.77}
    assert encoded["second images"]["ours"] != "not run"
    score = wg.evaluate(wg.enrich(text, "view", images=images), "men")[0].spearman
    assert find_row(tables["table3"], vectors="ViEW pca")["men"]["ours"] == pytest.approx(
        score, abs=1e-3
    )
    nearest = ", ".join(word for word, _ in text.most_similar("happy", 5))
    assert find_row(tables["table5"], word="happy")["text"]["ours"] == nearest
    assert (
        find_row(tables["controls"], set="men", split="all")["pairs"] == tables["table3"][0]["men"]
    )
    points = pl.read_csv(tmp_path / "view-figure2.csv")
    first, second = (points.filter(panel=panel) for panel in "ab")
    assert first["word"].equals(second["word"])
    assert first["category"].n_unique() > 1
    assert [row["words"] for row in tables["dispersion"]] == [len(first)] * 2


def test_reproduce_validates_arguments_before_reading_vectors(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="file"):
        reproduce("view", "missing.bin", tmp_path / "file")
    for settings, message in [
        ({"images": "none"}, "none"),
        ({"categories": ("bird", "xyzzy")}, "xyzzy"),
    ]:
        with pytest.raises(InputError, match=message):
            reproduce("both2017", "missing.bin", tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
