"""Every kind of loss reaches the report's headline or the summary under it."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest

import wordgraft
from wordgraft.errors import WordgraftWarning
from wordgraft.evaluation import Benchmark, evaluate
from wordgraft.vectors import Vectors

ITEM_KEYS = [f"m{n}" for n in range(200)]


def rate_pairs(vectors, pairs, name="rated"):
    return Benchmark(name, pairs, [vectors.similarity(*pair) for pair in pairs])


def replace_rows(vectors, rows, values):
    matrix = vectors.matrix.copy()
    matrix[rows] = values
    return Vectors(vectors.keys, matrix)


@pytest.fixture(scope="module")
def items():
    """Item vectors, and unrelated vectors with the same keys."""
    random = np.random.default_rng(0)
    return [Vectors(ITEM_KEYS, random.normal(size=(200, 8))) for _ in range(2)]


@pytest.fixture
def related_path(items, tmp_path):
    """Each item with its three nearest neighbors in the first vectors."""
    rows = [f"{key}\t{other}\n" for key in ITEM_KEYS for other, _ in items[0].most_similar(key, 3)]
    (path := tmp_path / "pairs.tsv").write_text("query\ttarget\n" + "".join(rows))
    return path


def test_summary_says_when_on_replaces_public_sets(report, damaged):
    rated = rate_pairs(damaged.after, list(pairwise(damaged.after.keys[:40])))
    page = report(damaged.before, damaged.after, rated, language="en")
    assert "Without --on" in page.get_text("not-scored")


def test_headline_counts_clear_loss_on_few_pairs(report, items):
    before, after = items
    gaining = rate_pairs(after, list(pairwise(ITEM_KEYS)), "gaining")
    small = rate_pairs(before, list(zip(ITEM_KEYS[:18], ITEM_KEYS[100:], strict=False)), "small")
    page = report(before, after, [gaining, small])
    assert page.headline == "Better on 1 and worse on 1 of 2 rating sets"
    assert page.find_texts(".//*[@id='losses']/bdi") == ["small"]


def test_summary_lists_loss_that_could_be_chance(report, items):
    before, other = items
    rated = rate_pairs(before, list(pairwise(ITEM_KEYS[:40])))
    after = replace_rows(before, [5], other.matrix[5])
    page = report(before, after, rated)
    assert page.headline == "No clear change on 1 rating set"
    change = evaluate([before, after], rated)[1].change
    assert change < 0 and f"rated ({change:+.3f})" in page.get_text("unclear-losses")


def test_headline_counts_collapsed_vectors_as_loss(report, items):
    rated = rate_pairs(items[0], list(pairwise(ITEM_KEYS)))
    page = report(items[0], replace_rows(items[0], slice(None), 1), rated)
    assert page.headline == "Worse on 1 of 1 rating set"


def test_headline_counts_missing_and_zeroed_keys(report, items):
    before = replace_rows(items[0], [0], 0)
    after = replace_rows(before, [1, 2], 0).take(ITEM_KEYS[:150])
    assert report(before, after).headline.endswith("; 52 keys dropped")
    assert report(after, before).get_element("dropped") is None


def test_headline_states_loss_of_untaught_words_inside_overall_gain(report, items):
    truth, noise = items
    taught, untaught = ITEM_KEYS[:100], ITEM_KEYS[100:]
    rated = rate_pairs(truth, [*combinations(taught[:40], 2), *pairwise(untaught)])
    before = replace_rows(truth, slice(100), noise.matrix[:100])
    after = replace_rows(truth, slice(100, None), noise.matrix[100:])
    page = report(before, after, rated, taught=taught)
    assert page.headline == "Better on 1 of 1 rating set; worse on a subset of 1 task"
    assert "both untaught" in page.get_text("losses")


def test_report_scores_related_pairs_like_evaluate(report, items, related_path):
    options = {"related": related_path, "taught": ITEM_KEYS[:100]}
    page = report(*items, **options)
    assert page.headline == "Worse on 1 of 1 task"
    assert [cell for row in page.get_rows("scores") for cell in row[3:5]] == [
        f"{row.score:.3f}" for row in evaluate(items, **options)
    ]
    assert page.get_element("untaught").get("data-verdict") == "worse"


def test_queries_section_counts_retrieved_targets(report, items, related_path):
    page = report(*items, related=related_path)
    retrieved_counts = {
        key: len(dict(items[0].most_similar(key, 3)).keys() & dict(items[1].most_similar(key, 20)))
        for key in ITEM_KEYS
    }
    worse_count = sum(count < 3 for count in retrieved_counts.values())
    assert f"{worse_count} of 200 queries got worse" in page.get_text("queries")
    rows = [
        ["".join(cell.itertext()) for cell in row]
        for row in page.root.iterfind(".//table[@class='pairs worse']/tbody//tr")
    ]
    assert len(rows) == worse_count
    for key, *numbers in rows:
        count = retrieved_counts[key]
        assert numbers == ["3", "3", str(count), str(count - 3)]


def test_related_pairs_with_no_covered_key_are_not_counted(report, items, tmp_path):
    (path := tmp_path / "pairs.tsv").write_text("query\ttarget\nx1\tx2\n")
    with pytest.warns(WordgraftWarning, match="No pair"):
        page = report(*items, related=path, taught=ITEM_KEYS[:10])
    assert "0 of 1 pairs" in page.get_text("left-out")


def test_lists_state_their_limit(report, items, monkeypatch):
    monkeypatch.setattr("wordgraft.report.pairs.MAX_LISTED_ROWS", 15)
    page = report(*items, rate_pairs(items[0], list(pairwise(ITEM_KEYS))))
    assert "limited to the 15 largest" in page.get_text("pairs")
    assert "Show all 15 listed pairs that got worse" in page.get_text("pairs")


def test_report_on_identifiers_does_not_mention_words(
    items, related_path, tmp_path, run_cli, read_page
):
    files = [tmp_path / "old.bin", tmp_path / "new.bin"]
    for vectors, file in zip(items, files, strict=True):
        vectors.save(file)
    run_cli("report", *files, "-o", tmp_path / "page.html", "--related", related_path)
    page = read_page(tmp_path / "page.html")
    text = " ".join(page.find_texts(".//header") + page.find_texts(".//main")).lower()
    assert "recall@20" in text and "200 keys" in text
    for term in "word", "lexicon", "spearman":
        assert term not in text.replace("wordgraft", "")


def test_report_without_tasks_on_long_identifiers_names_related(report, items):
    keys = [f"https://example.org/{'catalog/' * 8}{key}" for key in ITEM_KEYS]
    page = report(*(Vectors(keys, vectors.matrix) for vectors in items))
    assert "--related" in page.get_text("not-scored") and page.search["words"] == keys


@pytest.mark.parametrize("taught_count", [None, 100, 200])
def test_taught_and_source_are_defined_at_first_use(report, items, related_path, taught_count):
    taught = taught_count and ITEM_KEYS[:taught_count]
    page = report(*items, related=related_path, taught=taught)
    blocks = [element for element in page.root.iter() if element.tag in ("h1", "li", "p", "tr")]
    for term in "taught", "source":
        first = next(block for block in blocks if term in "".join(block.itertext()))
        assert term in ["".join(element.itertext()) for element in first.iter("dfn")]


@pytest.mark.parametrize("recorded_in", ["vectors", "graft", "earlier input"])
def test_report_names_tuning_task(report, items, related_path, recorded_in):
    before = items[0]
    graft = wordgraft.fit(
        before, side=Vectors(ITEM_KEYS, np.tanh(before.matrix)), tune_on=related_path
    )
    after = graft.apply(before)
    provenances = {
        "vectors": after.provenance,
        "graft": {},
        "earlier input": {"input": {"made": after.provenance}},
    }
    after.origin = replace(after.origin, provenance=provenances[recorded_in])
    rated = rate_pairs(before, list(pairwise(ITEM_KEYS)))
    page = report(
        before, after, rated, related=related_path, taught=graft if recorded_in == "graft" else None
    )
    assert "tuned on pairs.tsv" in page.get_text("tuned")
    assert [
        "used for tuning" in row[1] for row in page.get_rows("scores") if "split" not in row[0]
    ] == [False, True]


def test_summary_names_unavailable_set_beside_scored_one(report, items):
    with pytest.warns(WordgraftWarning, match="simlex"):
        page = report(*items, [rate_pairs(items[1], list(pairwise(ITEM_KEYS))), "simlex"])
    assert "Not available: simlex" in page.get_text("not-scored")
