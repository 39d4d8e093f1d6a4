import base64
import json
import re
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest

from wordgraft.analysis import category_words, lexical
from wordgraft.cli.commands.report import command
from wordgraft.errors import InputError, OutputError, WordgraftWarning
from wordgraft.evaluation import Benchmark, evaluate
from wordgraft.formats.stream import Stream
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.report import word_search, write_report
from wordgraft.report.axis import Axis
from wordgraft.vectors import Vectors


def make_random_vectors(keys, seed=0, width=8):
    return Vectors(keys, np.random.default_rng(seed).normal(size=(len(keys), width)))


def make_benchmark(vectors, pairs, name="rated"):
    return Benchmark(name, pairs, [vectors.similarity(*pair) for pair in pairs])


def test_report_scores_match_evaluate(report, planted):
    before, after, sets = planted
    page = report(before, after, sets)
    assert re.findall(r"\d+", page.headline) == ["1", "1", "2"]
    assert page.find_texts(".//dd[@class='name']") == [before.name, after.name]
    scores = evaluate(after, sets, baseline=before)
    for cells, old, new in zip(page.get_rows("scores"), scores[::2], scores[1::2], strict=True):
        assert cells[1] == new.benchmark and f"{new.covered:,}" in cells[2]
        assert cells[3:6] == [f"{old.score:.3f}", f"{new.score:.3f}", f"{new.change:+.3f}"]
        assert f"{new.low:+.3f}" in cells[6] and f"{new.high:+.3f}" in cells[6]
    assert [row[0] for row in page.get_rows("scores")] == ["better", "worse"]


def test_headline_excludes_small_and_uncovered_sets(report, planted):
    before, after, (good, bad) = planted
    three = Benchmark("three", bad.pairs[:3], bad.ratings[:3])
    none = Benchmark("none", [("un", "deux")], [1])
    with pytest.warns(WordgraftWarning, match="none"):
        page = report(before, after, [good, three, none])
    single_set_page = report(before, after, good)
    assert page.headline == single_set_page.headline
    assert page.find_texts(".//*[@class='mean']") == single_set_page.find_texts(
        ".//*[@class='mean']"
    )
    assert page.get_text("worse") == single_set_page.get_text("worse")
    assert page.find_texts(".//*[@id='left-out']/bdi") == ["three", "none"]
    assert [row[0] for row in page.get_rows("scores")] == ["better", "uncounted", "uncounted"]


def test_report_counts_duplicate_pairs_once(report):
    words = [f"w{n}" for n in range(40)]

    def make_arc_vectors(angles):
        return Vectors(
            ["hub", *words], [[1, 0], *np.column_stack([np.cos(angles), np.sin(angles)])]
        )

    angles = np.linspace(0.1, 3, 40)
    swapped = angles.copy()
    swapped[[0, 1, 10, 30]] = angles[[1, 0, 30, 10]]
    rated = make_benchmark(make_arc_vectors(angles), [("hub", word) for word in words])
    symmetric = make_benchmark(
        make_arc_vectors(angles), [*rated.pairs, *(pair[::-1] for pair in rated.pairs)]
    )
    page = report(make_arc_vectors(angles), make_arc_vectors(swapped), symmetric)
    worse, pairs, percent, much_worse, _, better, unchanged, scored, duplicate_count = (
        page.get_numbers("worse")
    )
    assert (worse, pairs, percent, much_worse, better) == (4, 40, 10, 2, 0)
    assert (unchanged, scored, duplicate_count) == (36, 80, 40)
    percentiles = {row[1]: row[2:] for row in page.get_rows("pairs")}
    assert percentiles["hub · w10"] == ["74", "74", "23", "-50.6"]


@pytest.mark.parametrize(
    ("untaught", "swap", "verdict"),
    [(5, False, "too-few"), (40, False, "better"), (40, True, "worse")],
)
def test_untaught_verdict_needs_enough_distinct_words(report, untaught, swap, verdict):
    words = [f"w{n}" for n in range(80)]
    spaces = [make_random_vectors(words), make_random_vectors(words, seed=1)]
    rated = make_benchmark(spaces[1], list(combinations(words, 2)))
    page = report(*(spaces[::-1] if swap else spaces), rated, taught=words[untaught:])
    assert page.get_element("untaught").get("data-verdict") == verdict
    assert untaught in page.get_numbers("untaught")
    assert len(page.get_rows("scores")) == (1 if verdict == "too-few" else 4)


def test_untaught_verdict_ignores_function_words(report):
    function_words = sorted(load_lexicon("en").function_words)[:40]
    words = [*function_words, *category_words("bird")[:20]]
    after = make_random_vectors(words, seed=1)
    rated = make_benchmark(after, list(combinations(words, 2)))
    page = report(make_random_vectors(words), after, rated, taught=words[40:])
    assert page.get_element("untaught").get("data-verdict") == "too-few"


def test_changed_words_list_moved_word_first(report, english):
    before = english.select_rows(range(1500))
    after = Vectors(before.keys, before.matrix.copy())
    after.matrix[after.index["water"]] = before["money"] + 0.1 * before["music"]
    with pytest.warns(WordgraftWarning):
        page = report(before, after)
    _, word, kept, old, new = page.get_rows("changed")[0]
    assert (word, kept) == ("water", "0")
    assert old.split(", ") == [key for key, _ in before.most_similar("water", 4)]
    assert new.startswith("money")
    assert 9.9 <= page.get_numbers("kept")[1] <= 10


def test_report_scores_text_tasks_like_evaluate(tmp_path, run_cli, read_page, english):
    before = english.select_rows(range(300, 900))
    after = Vectors(before.keys, before.matrix + make_random_vectors(before.keys, width=48).matrix)
    files = [tmp_path / "old.bin", tmp_path / "new.bin"]
    before.save(files[0])
    after.save(files[1])
    texts = [f"{a} {b}" for a, b in pairwise(key for key in before.keys[:120] if key.isalpha())]
    labels = "".join(f"{text}\t{'ab'[n // 10 % 2]}\n" for n, text in enumerate(texts))
    (tmp_path / "labels.tsv").write_text(f"text\tlabel\n{labels}")
    pairs = [f"{a}\t{b}\t{n % 7}\n" for n, (a, b) in enumerate(pairwise(texts))]
    (tmp_path / "sentences.tsv").write_text("".join(pairs))
    directory = tmp_path / "collection"
    (directory / "qrels").mkdir(parents=True)
    for name, contents in (("corpus", texts), ("queries", [text.split()[0] for text in texts])):
        lines = [json.dumps({"_id": f"i{n}", "text": text}) for n, text in enumerate(contents)]
        (directory / f"{name}.jsonl").write_text("\n".join(lines))
    grades = "".join(f"i{n}\ti{n}\t1\n" for n in range(len(texts)))
    (directory / "qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{grades}")
    tasks = {
        "on": tmp_path / "sentences.tsv",
        "classes": tmp_path / "labels.tsv",
        "search": directory,
    }
    flags = [part for name, path in tasks.items() for part in (f"--{name}", path)]
    run_cli("report", *files, "-o", tmp_path / "page.html", *flags)
    page = read_page(tmp_path / "page.html")
    scores = evaluate(files, **tasks)
    assert [float(cell) for row in page.get_rows("scores") for cell in row[3:5]] == [
        round(row.score, 3) for row in scores
    ]
    assert page.find_texts(".//*[@class='mean']") == [
        f"{row.score:.3f}" for row in (*scores[::2], *scores[1::2])
    ]
    assert page.get_numbers("worse")[1] == len(pairs)


@pytest.mark.parametrize("ratings_prefix", ["", "on:", "ratings.csv:"])
def test_report_routes_columns_to_each_table(tmp_path, read_page, english, ratings_prefix):
    words = [key for key in english.keys[300:400] if key.isalpha()]
    english.take(words).save(path := tmp_path / "v.bin")
    rows = [
        f"{n % 7},{a},{b},{english.similarity(a, b)}" for n, (a, b) in enumerate(pairwise(words))
    ]
    (ratings := tmp_path / "ratings.csv").write_text("\n".join(["noise,p,q,cosine", *rows]))
    rows = [f"{'xy'[n % 2]},{word},{word} {word}" for n, word in enumerate(words)]
    (classes := tmp_path / "classes.csv").write_text("\n".join(["r,s,t", *rows]))
    columns = [f"{ratings_prefix}p,q,cosine", "classes:t,r"]
    output = tmp_path / "page.html"
    command(str(path), str(path), str(output), [str(ratings)], [classes], columns=columns)
    pair_row, class_row = read_page(output).get_rows("scores")
    assert pair_row[3] == "1.000"
    assert class_row[3] == f"{evaluate(path, classes=classes, columns='t,r')[0].score:.3f}"


GERMAN_BIRDS = ["Amsel", "Adler", "Ente", "Eule", "Spatz"]
GERMAN_VEHICLES = ["Fahrrad", "Auto", "Lastwagen", "Traktor"]
LOANWORDS = ["amazon", "chat", "martin"]


def test_report_uses_categories_and_examples_of_language(report):
    vectors = make_random_vectors([*LOANWORDS, *GERMAN_BIRDS, *GERMAN_VEHICLES, "piano", "Apfel"])
    with pytest.warns(WordgraftWarning, match="de-simlex"):
        page = report(vectors, vectors, language="de")
    assert page.get_text("language") == "German"
    assert set(page.find_texts(".//optgroup[1]/option")) == set(GERMAN_BIRDS)
    assert set(page.find_texts(".//optgroup[2]/option")) == set(GERMAN_VEHICLES)
    assert "Apfel" in page.search["examples"]
    assert page.find_texts(".//*[@id='not-scored']/bdi") == ["de-simlex", "de-ws353"]


def test_sections_show_note_without_lexicon(report):
    vectors = make_random_vectors(
        [*LOANWORDS, "ndege", "samaki", "mbwa", "paka", "gari", "baiskeli"]
    )
    page = report(vectors, vectors, make_benchmark(vectors, list(combinations(vectors, 2))))
    assert page.get_element("language") is None
    assert "--language" in page.get_text("map") and "--language" in page.get_text("abstractness")
    assert page.search["words"] == vectors.keys


def test_unavailable_sets_give_one_warning_and_note(report, planted):
    with pytest.warns(WordgraftWarning, match="simverb") as warnings:
        page = report(*planted[:2])
    assert len(warnings) == 1 and "simverb" in page.get_text("not-scored")
    assert all(map(page.has_note, ["scores", "pairs", "abstractness"]))


def test_word_search_prefers_words_to_numbers_in_unsorted_file(report, monkeypatch):
    monkeypatch.setattr(word_search, "MAX_WORDS", 4)
    vectors = make_random_vectors([*(f"86.{n}" for n in range(50)), "zymurgy", "house", "t-shirt"])
    with pytest.warns(WordgraftWarning):
        words = report(vectors, vectors).search["words"]
    assert words[0] == "house" and set(words[1:]) == {"t-shirt", "zymurgy", "86.0"}


def test_word_search_strips_key_prefixes(report):
    keys = [f"/c/{code}/{word}" for code in ("en", "de") for word in ("hut", "boot", "tiger")]
    with pytest.warns(WordgraftWarning):
        search = report(make_random_vectors(keys), make_random_vectors(keys), language="de").search
    assert dict(zip(search["plainWords"], search["words"], strict=True)) == {
        word: f"/c/de/{word}" for word in ("hut", "boot", "tiger")
    }


def test_word_search_stores_exact_neighbors(report, planted):
    before, after, sets = planted
    search = report(before, after, sets).search
    row = search["words"].index("difficult")
    for vectors, space in zip((before, after), search["spaces"], strict=True):
        indices = np.frombuffer(base64.b64decode(space["rows"]), "<u2").reshape(-1, 10)[row]
        expected = [key for key, _ in vectors.most_similar("difficult")]
        assert [search["words"][index][0] for index in indices] == [key[0] for key in expected]


def test_report_scans_each_file_once(report, english, tmp_path, monkeypatch):
    monkeypatch.setattr(lexical, "HEAD_ROWS", 2000)
    english.save(tmp_path / "v.bin")
    finished = []

    def scan(stream, limit, original=Stream.scan_chunks):
        yield from original(stream, limit)
        finished.append(stream)

    monkeypatch.setattr(Stream, "scan_chunks", scan)
    rated = make_benchmark(english, list(pairwise(english.keys[5000:5050])))
    page = report(tmp_path / "v.bin", tmp_path / "v.bin", rated)
    assert page.get_text("language") == "English" and len(finished) == 2


def test_report_looks_up_second_file_with_different_keys(report, planted, tmp_path):
    before, after, sets = planted
    files = [tmp_path / "old.safetensors", tmp_path / "new.safetensors"]
    before.save(files[0])
    for changed in (after, after.take(before.keys)):
        changed.save(files[1])
        assert report(*files, sets).get_rows("scores") == report(before, after, sets).get_rows(
            "scores"
        )


def test_bloom_filter_bounds_size_and_reports_error_rate(monkeypatch):
    forms = pl.Series([f"word_{n}" for n in range(20_000)])
    assert word_search.BloomFilter.from_forms(forms).error_rate < 0.001
    monkeypatch.setattr(word_search, "MAX_FILTER_BYTES", 10_000)
    saturated = word_search.BloomFilter.from_forms(forms)
    assert len(saturated.bits) == 10_000
    assert saturated.error_rate == pytest.approx(0.6185**4, rel=0.1)


def test_write_report_keeps_existing_page_on_error(planted, tmp_path):
    before, after, sets = planted
    page = tmp_path / "page.html"
    page.write_text("earlier")
    with pytest.raises(OutputError, match=r"\.html"):
        write_report(before, after, tmp_path / "vectors.bin", sets)
    with pytest.raises(OutputError):
        write_report(before, after, page, classes=page)
    with pytest.raises(InputError, match="others"), pytest.warns(WordgraftWarning):
        write_report(before, Vectors(["un", "deux"], np.eye(2), "others"), page, sets)
    for keyword, value in ("language", "xx"), ("categories", ("bird", "bird")), ("seed", -1):
        with pytest.raises(InputError, match=keyword):
            write_report(before, after, page, sets, **{keyword: value})
    assert page.read_text() == "earlier"


@pytest.mark.parametrize(
    "values", [[], [0.0, None], [0.31, -0.02], [-47.0], [1e-9], [-0.004, 0.067]]
)
def test_axis_covers_zero_and_all_values(values):
    axis = Axis.from_values(values)
    assert 0 in axis.ticks and 2 <= len(axis.ticks) <= 5
    assert all(0 <= axis.get_position(value) <= 100 for value in values if value is not None)
