import json

import numpy as np
import pytest

from wordgraft import Vectors, evaluate
from wordgraft.errors import InputError
from wordgraft.evaluation import Benchmark
from wordgraft.evaluation.classes import LabeledTexts
from wordgraft.evaluation.related import RelatedPairs
from wordgraft.evaluation.tasks import open_task, score_task, split_task

WORDS = [f"w{number}" for number in range(60)]
RANDOM = np.random.default_rng(0)
VECTORS = Vectors(WORDS, RANDOM.normal(size=(60, 8)))
PAIRS = [tuple(RANDOM.choice(WORDS, 2, replace=False).tolist()) for _ in range(100)]
PAIRS += [pair[::-1] for pair in PAIRS]


def write_rows(path, header, rows):
    path.write_text("\n".join([header, *map(",".join, rows)]))
    return path


@pytest.fixture
def paths(tmp_path):
    (directory := tmp_path / "collection").mkdir()
    for name in ("corpus", "queries"):
        records = ({"_id": f"{name}-{word}", "text": word} for word in WORDS)
        (directory / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    qrels = [(f"queries-{query}", f"corpus-{target}", "1") for query, target in PAIRS]
    write_rows(directory / "qrels.tsv", "query-id,corpus-id,score", qrels)
    rated = [(*pair, str(index % 7)) for index, pair in enumerate(PAIRS)]
    texts = [(" ".join(pair), "ab"[pair[0] < "w3"]) for pair in PAIRS * 2]
    return {
        "on": write_rows(tmp_path / "rated.csv", "word1,word2,score", rated),
        "classes": write_rows(tmp_path / "texts.csv", "text,label", texts),
        "related": write_rows(tmp_path / "related.csv", "query,target", PAIRS),
        "search": directory,
    }


def list_scored_items(task):
    if isinstance(task, Benchmark):
        return list(map(frozenset, task.pairs))
    if isinstance(task, RelatedPairs):
        return [*task.pairs[:, 0].tolist(), *map(frozenset, task.pairs.tolist())]
    if isinstance(task, LabeledTexts):
        return task.texts.filter(task.assign_folds(0) >= 0).to_list()
    return list(task.queries)


@pytest.mark.parametrize("kind", ["on", "classes", "search", "related"])
def test_score_task_agrees_with_evaluate(paths, kind):
    assert (
        score_task(open_task(paths[kind]), VECTORS) == evaluate(VECTORS, **{kind: paths[kind]})[0]
    )


@pytest.mark.parametrize("kind", ["on", "classes", "search", "related"])
def test_split_task_is_seeded_and_shares_no_item(paths, kind):
    task = open_task(paths[kind])
    tuning, held_out = split_task(task, 0)
    assert set(list_scored_items(tuning)).isdisjoint(list_scored_items(held_out))
    assert list_scored_items(split_task(task, 0)[1]) == list_scored_items(held_out)
    assert list_scored_items(split_task(task, 1)[1]) != list_scored_items(held_out)
    assert [score_task(part, VECTORS).items for part in (tuning, held_out)] == [
        len(tuning),
        len(held_out),
    ]


def test_split_task_holds_out_the_test_rows(tmp_path):
    rows = [(word, "ab"[index % 2], "train") for index, word in enumerate(WORDS[:41])]
    rows += [(word, "a", "test") for word in WORDS[40:]]
    tuning, held_out = split_task(open_task(write_rows(tmp_path / "t.csv", "", rows)), 0)
    assert (tuning.texts.to_list(), list_scored_items(held_out)) == (WORDS[:40], WORDS[40:])


def test_split_task_refuses_a_small_task():
    with pytest.raises(InputError, match="too small to split"):
        split_task(Benchmark("small", PAIRS[:12], range(12)), 0)


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("a b 1\nc d 2\n", None, Benchmark),
        (",a,b,c\na,1,.2,.3\nb,.2,1,.1\nc,.3,.1,1\n", None, Benchmark),
        ("sentence1,sentence2,label\na b,c d,1\ne f,g h,0\n", None, Benchmark),
        ("id,text,label\n" + "1,a b,0\n2,c d,1\n" * 2, None, LabeledTexts),
        ("query,intent\n" + "a b,x\nc d,y\n" * 2, None, LabeledTexts),
        ("query,target\n" + "a b,x\nc d,y\n" * 2, "text=1,label=2", LabeledTexts),
        ("user,query,target\n1,2,3\n4,5,6\n", None, RelatedPairs),
        ("cue,response\na,b\nc,d\n", None, RelatedPairs),
        ("a,b\nc,d\n", "query=1,target=2", RelatedPairs),
    ],
)
def test_open_task_infers_the_kind(tmp_path, text, columns, expected):
    (path := tmp_path / "task.csv").write_text(text)
    assert isinstance(open_task(path, columns), expected)


@pytest.mark.parametrize(
    "text", ["a,b\nc,d\n", "query,target,score\na,b,1\n", "query,target,split\na,b,test\n"]
)
def test_open_task_refuses_an_ambiguous_table(tmp_path, text):
    (path := tmp_path / "task.csv").write_text(text)
    with pytest.raises(InputError, match="cannot tell which kind of task"):
        open_task(path)


def test_open_task_names_a_missing_file():
    with pytest.raises(InputError, match="neither a file nor a named rating set"):
        open_task("missing.tsv")
