import json
from dataclasses import replace

import numpy as np
import pytest
from gensim.models import KeyedVectors
from scipy import stats

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.evaluation import Benchmark, evaluate
from wordgraft.vectors import Vectors
from wordgraft.vectors.lookup import look_up_words

WORDS = [f"w{n}" for n in range(40)]


def make_random_vectors(keys, seed=0):
    return Vectors(keys, np.random.default_rng(seed).normal(size=(len(keys), 8)).astype("f4"))


@pytest.fixture
def truth():
    return make_random_vectors(WORDS)


@pytest.fixture
def rated(truth):
    pairs = [(a, b) for n, a in enumerate(WORDS) for b in WORDS[n + 1 : n + 4]]
    return Benchmark("planted", pairs, [round(truth.similarity(*pair), 1) for pair in pairs])


def test_evaluate_matches_gensim(truth, rated, tmp_path):
    vectors = make_random_vectors(WORDS[:30], seed=1)
    path = tmp_path / "ratings.tsv"
    rows = zip(rated.pairs, rated.ratings, strict=True)
    path.write_text("".join(f"{a}\t{b.upper()}\t{rating}\n" for (a, b), rating in rows))
    peer = KeyedVectors(8)
    peer.add_vectors(vectors.keys, vectors.matrix)
    _, expected, missing_percent = peer.evaluate_word_pairs(str(path))
    [row] = evaluate(vectors, path)
    assert row.spearman == pytest.approx(expected.statistic)
    assert 100 * (1 - row.covered / row.pairs) == pytest.approx(missing_percent)


def test_evaluate_scores_all_vectors_on_same_pairs(truth, rated):
    before, after = evaluate(truth, rated, baseline=make_random_vectors(WORDS[:30], seed=1))
    shared = rated.subset(int(b[1:]) < 30 for _, b in rated.pairs)
    cosines = [truth.similarity(*pair) for pair in shared.pairs]
    assert (before.vectors, after.vectors, before.change) == ("baseline", "vectors", None)
    assert before.covered == after.covered == len(shared) < after.pairs
    assert after.spearman == pytest.approx(stats.spearmanr(cosines, shared.ratings).statistic)
    assert 0 < after.low < after.change == after.spearman - before.spearman < after.high


def test_evaluate_seeds_intervals(truth, rated):
    both = {"noise": make_random_vectors(WORDS, seed=1), "truth": truth}
    lows = [evaluate(both, rated, seed=seed).get("planted", "truth").low for seed in (1, 1, 2)]
    assert lows[0] == lows[1] != lows[2]


def test_splits_count_taught_words(truth):
    pairs = [("W0", "w1"), ("w0", "w5"), ("w5", "w1"), ("w5", "w6"), ("w6", "absent")]
    scores = evaluate(truth, Benchmark("b", pairs, range(5)), taught={"w0", "w1"})
    counts = {row.split: (row.pairs, row.covered) for row in scores}
    assert counts == {"all": (5, 4), "in": (1, 1), "out": (4, 3), "none": (2, 1)}
    assert scores.get("b", split="in").spearman is None


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["Apple", "apple", "US", "ice_cream"], ["Apple", "apple", None, "ice_cream"]),
        (["apple", "us", "ice-cream"], ["apple", "apple", "us", "ice-cream"]),
        (["APPLE", "US", "ICE CREAM", "</s>"], ["APPLE", "APPLE", "US", "ICE CREAM"]),
    ],
)
def test_look_up_adapts_to_vocabulary(keys, expected):
    words = ["Apple", "apple", "us", "Ice cream"]
    lookup = look_up_words(make_random_vectors(keys), words)
    assert [lookup.keys.get(word) for word in words] == expected


def test_evaluate_tolerates_zero_huge_and_tiny_rows(truth, rated):
    scales = np.resize([1e-30, 1, 1e30], 40).astype("f4")[:, None]
    scaled = Vectors(WORDS, truth.matrix * scales)
    assert evaluate([truth, scaled], rated)[1].change == pytest.approx(0, abs=1e-9)
    scales[0] = 0
    assert 0.9 < evaluate(Vectors(WORDS, truth.matrix * scales), rated)[0].spearman < 1


def test_evaluate_warns_if_no_pair_is_covered(truth):
    with pytest.warns(WordgraftWarning, match="No pair of foreign"):
        scores = evaluate([truth, truth], Benchmark("foreign", [("chat", "chien")], [1]))
    assert [(row["covered"], row["spearman"]) for row in json.loads(scores.to_json())] == [
        (0, None)
    ] * 2
    assert "nan" not in str(scores).lower()


def test_scores_escape_names_in_every_format(truth, rated):
    scores = evaluate({"<b>|x": truth}, rated)
    assert "<b>|x" in str(scores)
    assert r"\<b\>\|x" in scores.to_markdown()
    assert "&lt;b&gt;|x" in scores._repr_html_()


def test_evaluate_refuses_empty_vector_list(rated):
    with pytest.raises(InputError, match="no vectors"):
        evaluate([], rated)


def test_evaluate_splits_by_graft_source(english, english_graft):
    a, b, c, d = english.keys[100:104]
    sources = {"photos": {a, b}, "graph": {a, b, c}}
    graft = replace(english_graft, taught_words=[a, b, c], taught_by=sources)
    rated = Benchmark("b", [(a, b), (a, c), (b, c), (c, d)], range(4))
    counts = {row.split: row.pairs for row in evaluate(english, rated, taught=graft)}
    assert counts == {"all": 4, "in": 3, "out": 1, "none": 0, "in photos": 1, "in graph": 3}


def test_evaluate_loads_taught_string_as_graft(english, english_graft, tmp_path, run_cli):
    replace(english_graft, taught_words=["cat", "dog"]).save(tmp_path / "g.graft")
    english.save(tmp_path / "v.bin")
    (tmp_path / "r.txt").write_text("cat dog 3\ncat the 4\n")
    scores = evaluate(english, tmp_path / "r.txt", taught=str(tmp_path / "g.graft"))
    assert scores.get("r.txt", split="in").pairs == 1
    result = run_cli("eval", "v.bin", "--on", "r.txt", "--graft", "g.graft", "--json", cwd=tmp_path)
    assert [row["pairs"] for row in json.loads(result.stdout)] == [row.pairs for row in scores]
    with pytest.raises(InputError, match="absent"):
        evaluate(english, tmp_path / "r.txt", taught="absent.graft")


@pytest.mark.parametrize("notation", ["/c/en/{}", "{}_NOUN"])
def test_evaluate_matches_prefixed_and_tagged_keys(truth, rated, notation):
    marked = Vectors(map(notation.format, WORDS), truth.matrix)
    assert evaluate([truth, marked], rated)[1].covered == len(rated)


def test_evaluate_encodes_sentences_as_mean_rows(truth, tmp_path):
    random = np.random.default_rng(0)
    pairs = random.choice(WORDS, (30, 2, 4)).tolist()
    ratings = random.random(30)
    lines = [
        f'# {" ".join(a)}, "so"\t"{" ".join(b).upper()}," I said.\t{rating}\n'
        for (a, b), rating in zip(pairs, ratings, strict=True)
    ]
    lines = [line[2 * (index % 3 > 0) :] for index, line in enumerate(lines)]
    (tmp_path / "s.tsv").write_text("".join(lines) + "w1 w2\tnothing known\t1\n")
    means = np.array([[truth[text].mean(axis=0) for text in pair] for pair in pairs])
    means /= np.linalg.norm(means, axis=2, keepdims=True)
    expected = stats.spearmanr(np.vecdot(means[:, 0], means[:, 1]), ratings).statistic
    [row] = evaluate(truth, tmp_path / "s.tsv")
    assert (row.pairs, row.covered, row.spearman) == (31, 30, pytest.approx(expected))


def test_evaluate_prefers_phrase_key_to_mean():
    vectors = Vectors(["hot", "dog", "hot_dog", "fast", "food"], np.eye(3)[[0, 0, 1, 1, 1]])
    rated = Benchmark("b", [("hot dog", "fast food"), ("hot dog", "dog hot")], [9, 1])
    assert evaluate(vectors, rated)[0].spearman == pytest.approx(1)


def test_command_matches_api(truth, rated, tmp_path, run_cli):
    truth.save(tmp_path / "after.bin")
    make_random_vectors(WORDS, seed=1).save(tmp_path / "before.txt")
    rows = zip(rated.pairs, rated.ratings, strict=True)
    (tmp_path / "r.csv").write_text("".join(f"{a},{b},{-r},{r}\n" for (a, b), r in rows))
    command = ["eval", "before.txt", "after.bin", "--on", "r.csv"]
    assert "--columns" in run_cli(*command, cwd=tmp_path, fails=True).stderr
    command += ["--columns", "1,2,4"]
    _, after = json.loads(run_cli(*command, "--json", cwd=tmp_path).stdout)
    assert (after["vectors"], after["benchmark"], after["split"]) == ("after.bin", "r.csv", "all")
    assert after["spearman"] == pytest.approx(evaluate(truth, rated)[0].spearman)
    assert f"{after['change']:+.3f}" in run_cli(*command, cwd=tmp_path).stdout
