import json

import numpy as np
import pytest
from gensim.models import KeyedVectors

from wordgraft import Vectors, evaluate
from wordgraft._tables import rows
from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.evaluation import related

KEYS = [f"{number:03}" for number in range(150)]
RANDOM = np.random.default_rng(0)
VECTORS = Vectors(KEYS, RANDOM.normal(size=(150, 8)), "first")
OTHER = Vectors(KEYS, VECTORS.matrix + RANDOM.normal(size=(150, 8)), "second")
PAIRS = [tuple(RANDOM.choice(KEYS, 2, replace=False).tolist()) for _ in range(600)]
PAIRS += PAIRS[:50]


def write_pairs(directory, pairs, header="query\ttarget\n"):
    path = directory / "pairs.tsv"
    path.write_text(header + "".join(f"{query}\t{target}\n" for query, target in pairs))
    return path


def compute_gensim_recall(vectors, pairs):
    model = KeyedVectors(vectors.width)
    model.add_vectors(vectors.keys, vectors.matrix)
    return np.mean([target in dict(model.most_similar(query, topn=20)) for query, target in pairs])


def test_recall_agrees_with_gensim_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(related, "_QUERIES_PER_PASS", 40)
    monkeypatch.setattr(rows, "BLOCK_CHARACTERS", 500)
    OTHER.save(tmp_path / "second.bin")
    before, after = evaluate(
        [VECTORS, tmp_path / "second.bin"], related=write_pairs(tmp_path, PAIRS)
    )
    assert (before.measure, before.items, before.covered) == ("recall@20", 650, 650)
    assert before.score == pytest.approx(compute_gensim_recall(VECTORS, PAIRS))
    assert after.score == pytest.approx(compute_gensim_recall(OTHER, PAIRS))
    assert after.change == pytest.approx(after.score - before.score)
    assert after.low < after.change < after.high
    assert before.score_low < before.score < before.score_high


def test_repeating_every_pair_does_not_narrow_the_interval(tmp_path):
    once, repeated = (
        evaluate([VECTORS, OTHER], related=write_pairs(tmp_path, PAIRS * count))[1]
        for count in (1, 9)
    )
    assert (repeated.low, repeated.score_low) == pytest.approx((once.low, once.score_low))


def test_taught_and_untaught_keys_are_scored_apart(tmp_path):
    taught = set(KEYS[:70])
    scores = evaluate(VECTORS, related=write_pairs(tmp_path, PAIRS), taught=taught)
    for split, counts in [("in", [2]), ("out", [0, 1]), ("none", [0])]:
        pairs = [pair for pair in PAIRS if len(taught.intersection(pair)) in counts]
        row = scores.get("pairs.tsv", split=split)
        assert row.items == len(pairs)
        assert row.score == pytest.approx(compute_gensim_recall(VECTORS, pairs))


def test_pairs_with_a_missing_key_are_left_out_for_all_vectors(tmp_path):
    covered = [pair for pair in PAIRS if max(pair) < "100"]
    row = evaluate([VECTORS, OTHER.take(KEYS[:100])], related=write_pairs(tmp_path, PAIRS))[0]
    assert (row.items, row.covered) == (650, len(covered))
    assert row.score == pytest.approx(compute_gensim_recall(VECTORS, covered))


def test_zero_query_retrieves_nothing(tmp_path):
    vectors = Vectors("abc", [[0, 0], [1, 0], [0, 1]])
    assert evaluate(vectors, related=write_pairs(tmp_path, ["ab", "bc"]))[0].score == 0.5


def test_score_is_none_without_covered_pairs(tmp_path):
    with pytest.warns(WordgraftWarning, match="No pair of pairs.tsv"):
        assert evaluate(VECTORS, related=write_pairs(tmp_path, ["ab"]))[0].score is None


def test_self_pairs_are_skipped(tmp_path):
    with pytest.warns(WordgraftWarning, match="skipped 1 pair whose target is the query"):
        assert len(related.read_related(write_pairs(tmp_path, ["ab", "aa"]))) == 1
    with pytest.raises(InputError, match="every target is its own query"):
        related.read_related(write_pairs(tmp_path, ["aa"]))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("007 NA\n1 2\n", None),
        ("Target;Query\r\nNA;007\r\n2;1\r\n", None),
        ("user,query,target\n5,007,NA\n9,1,2\n", None),
        ("next,user,previous\nNA,u,007\n2,v,1\n", "previous,next"),
    ],
)
def test_read_related_finds_columns(tmp_path, text, columns):
    (path := tmp_path / "pairs.csv").write_text(text)
    task = related.read_related(path, columns)
    assert np.array(task.keys)[task.pairs].tolist() == [["007", "NA"], ["1", "2"]]


def test_command_prints_recall(tmp_path, run_cli):
    VECTORS.save(path := tmp_path / "first.bin")
    result = run_cli("eval", path, "--related", write_pairs(tmp_path, PAIRS), "--json")
    (row,) = json.loads(result.stdout)
    assert row["score"] == pytest.approx(compute_gensim_recall(VECTORS, PAIRS))


def test_evaluate_refuses_pairs_that_are_not_a_path():
    with pytest.raises(InputError, match="take paths, but got a tuple"):
        evaluate(VECTORS, related=PAIRS)
