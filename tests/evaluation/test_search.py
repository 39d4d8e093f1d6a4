import json

import numpy as np
import pytest

from wordgraft import Vectors, evaluate
from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.vectors import texts

RANDOM = np.random.default_rng(0)
WORDS = [f"w{number}" for number in range(200)]
VECTORS = Vectors(WORDS, RANDOM.normal(size=(200, 16)))
DOCUMENTS = {f"{number:03}": RANDOM.choice(WORDS, 6).tolist() for number in range(150)}
QUERIES = {f"{number:03}": DOCUMENTS[f"{number:03}"][:3] for number in range(30)}
GRADES = {
    query: {str(key): int(RANDOM.integers(3)) for key in RANDOM.choice([*DOCUMENTS], 20)}
    | {query: 3}
    for query in list(QUERIES)[:25]
}


@pytest.fixture
def directory(tmp_path):
    for name, records in [("corpus", DOCUMENTS), ("queries", QUERIES)]:
        lines = [
            json.dumps({"_id": key, "title": words[0], "text": " ".join(words[1:])}) + "\n"
            for key, words in records.items()
        ]
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    rows = [
        f"{query}\t{key}\t{grade}\n" for query in GRADES for key, grade in GRADES[query].items()
    ]
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows))
    return tmp_path


def append_text(path, text):
    path.write_text(path.read_text() + text)


def test_ndcg_agrees_with_trec_eval(directory, monkeypatch):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    monkeypatch.setattr(texts, "BATCH_CHARACTERS", 700)

    def compute_unit_vector(words):
        return VECTORS[words].mean(axis=0) / np.linalg.norm(VECTORS[words].mean(axis=0))

    run = {
        query: {
            key: float(compute_unit_vector(words) @ compute_unit_vector(DOCUMENTS[key]))
            for key in DOCUMENTS
        }
        for query, words in QUERIES.items()
    }
    results = pytrec_eval.RelevanceEvaluator(GRADES, {"ndcg_cut.10"}).evaluate(run)
    [row] = evaluate(VECTORS, search=directory)
    assert (row.measure, row.items, row.covered) == ("ndcg@10", 25, 25)
    assert row.score == pytest.approx(np.mean([entry["ndcg_cut_10"] for entry in results.values()]))


def test_evaluate_counts_unknown_queries_as_zero(directory):
    whole = evaluate(VECTORS, search=directory)[0].score
    append_text(directory / "queries.jsonl", '\n{"_id": 77, "text": "unknown words"}\n')
    append_text(directory / "qrels/test.tsv", "77\t000\t1\n77\tabsent\t1\n")
    with pytest.warns(WordgraftWarning, match="lacks judged documents"):
        [row] = evaluate(VECTORS, search=directory)
    assert (row.items, row.covered, row.score) == (26, 25, pytest.approx(whole * 25 / 26))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"_id": "x", "text": "cut', "line 151"),
        ('{"_id": "x"}', "line 151"),
        ("[1]", "line 151"),
        ('{"_id": "000", "text": "again"}', '"000" twice'),
    ],
)
def test_evaluate_names_line_of_invalid_document(directory, line, message):
    append_text(directory / "corpus.jsonl", line)
    with pytest.raises(InputError, match=message):
        evaluate(VECTORS, search=directory)


def test_evaluate_refuses_directory_without_corpus(directory):
    with pytest.raises(InputError, match=r"corpus\.jsonl"):
        evaluate(VECTORS, search=directory / "qrels")


def test_eval_command_prints_change_and_interval(directory, run_cli):
    Vectors(WORDS, VECTORS.matrix[:, :2]).save(directory / "before.bin")
    VECTORS.save(directory / "after.bin")
    (directory / "t.tsv").write_text("".join(f"w{n % 2} w{n}\tc{n % 2}\n" for n in range(40)))
    command = ["eval", "before.bin", "after.bin", "--search", ".", "--classes", "t.tsv", "--json"]
    rows = json.loads(run_cli(*command, cwd=directory).stdout)
    assert [row["measure"] for row in rows] == ["accuracy"] * 2 + ["ndcg@10"] * 2
    assert 0 < rows[3]["low"] < rows[3]["score"] - rows[2]["score"] < rows[3]["high"]
    scores = evaluate([directory / "before.bin", directory / "after.bin"], search=directory)
    assert f"| ndcg@10 | 25 | 25 | {rows[2]['score']:.3f} |" in scores.to_markdown()


def write_collection(directory, documents, queries, qrels):
    for name, records in [("corpus", documents), ("queries", queries)]:
        lines = [json.dumps({"_id": key, "text": text}) for key, text in records.items()]
        (directory / f"{name}.jsonl").write_text("\n".join(lines))
    (directory / "qrels.tsv").write_text(qrels)


@pytest.mark.parametrize("qrels", ["q\treply\t1\n", "q 0 q 0\nq 0 reply 1\n", "q\tq\t1\n"])
def test_evaluate_omits_document_with_query_id_unless_relevant(tmp_path, qrels):
    vectors = Vectors(["a", "b", "c"], [[1, 0], [1, 1], [0, 1]])
    write_collection(tmp_path, {"q": "a", "reply": "b", "other": "c"}, {"q": "a"}, qrels)
    assert evaluate(vectors, search=tmp_path)[0].score == 1


@pytest.mark.parametrize(("relevant_id", "expected"), [("empty", 0), ("opposite", 1)])
def test_evaluate_never_retrieves_zero_vector(tmp_path, relevant_id, expected):
    vectors = Vectors(["a", "b"], [[1, 0], [-1, 0]])
    documents = {"empty": "unknown", "blank": "", "opposite": "b"}
    write_collection(tmp_path, documents, {"q": "a"}, f"q\t{relevant_id}\t1\n")
    with pytest.warns(WordgraftWarning, match="2 documents with no word"):
        assert evaluate(vectors, search=tmp_path)[0].score == expected


def test_evaluate_scores_zero_if_no_document_has_known_word(tmp_path):
    write_collection(tmp_path, {"d": "unknown"}, {"q": "w1"}, "q\td\t1\n")
    with pytest.warns(WordgraftWarning, match="no word|No query"):
        assert evaluate(VECTORS, search=tmp_path)[0].score == 0
