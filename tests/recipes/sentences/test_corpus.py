import gzip
import json

import numpy as np
import pytest

import wordgraft as wg
from wordgraft.sources import corpus as module
from wordgraft.sources.corpus import find_missing_words, read_corpus, split_passages
from wordgraft.vectors.texts import TextEncoder

WORDS = ["the", "wing", "lifts", "café", "text", "label"]
TEXTS = ["The wing lifts, the wing.", "the café"] * 30
ENCODER = TextEncoder(wg.Vectors(WORDS, np.eye(len(WORDS))))
COUNTS = [90, 60, 30, 30, 0, 0]
FILES = {
    "plain.txt": "\n".join(TEXTS).encode(),
    "windows.txt": ("\r\n\r\n".join(TEXTS) + "\r\n").encode("utf-8-sig"),
    "packed.txt.gz": gzip.compress("\n".join(TEXTS).encode()),
    "one-line.txt": " ".join(TEXTS).encode(),
    "beir.jsonl": "".join(json.dumps({"_id": "label", "text": t}) + "\n" for t in TEXTS).encode(),
    "python.jsonl": "".join(
        json.dumps({"text": f"{text} \ud83d", "score": float("nan")}) + "\r\n" for text in TEXTS
    ).encode("utf-8-sig"),
    "shard_00": "".join(json.dumps({"id": "label", "text": t}) + "\n" for t in TEXTS).encode(),
    "mac.jsonl": "\r".join(json.dumps({"text": text}) for text in TEXTS).encode(),
    "table.tsv": ("label\ttext\n" + "".join(f"wing\t{text}\n" for text in TEXTS)).encode(),
    "table.csv": ("text,label\n" + "".join(f'"{text}",wing\n' for text in TEXTS)).encode(),
}


def read_test_corpus(corpus):
    return read_corpus(corpus, seed=0)


@pytest.mark.parametrize("name", FILES)
def test_read_corpus_reads_every_format(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    counts = ENCODER.count_tokens(read_test_corpus(tmp_path / name)).sum(axis=0)
    assert counts.tolist() == COUNTS


@pytest.mark.parametrize(("limit", "value"), [("MAX_DOCUMENTS", 200), ("MAX_SAMPLE_BYTES", 1800)])
def test_read_corpus_keeps_bounded_uniform_sample(limit, value, monkeypatch):
    monkeypatch.setattr(module, limit, value)
    monkeypatch.setattr("wordgraft.vectors.texts.BATCH_CHARACTERS", 50_000)
    sample = read_test_corpus(f"wing {number:04}" for number in range(3000))
    numbers = [int(document.split()[1]) for document in sample]
    assert len(numbers) == 200
    assert 1250 < np.mean(numbers) < 1750
    assert 1000 < np.mean(numbers[:50]) < 2000


@pytest.mark.parametrize("unit", ["The wing lifts. ", "wing ", "猫"])
def test_read_corpus_splits_long_text_without_losing_any(unit):
    documents = read_test_corpus([unit * 10_000])
    assert max(map(len, documents)) <= 3000
    assert sum(document.count(unit.strip()) for document in documents) == 10_000


def test_split_passages_returns_sentences_up_to_max_count():
    sentences = [f"The wing lifts the wing that lifts wing number {n}." for n in range(20)]
    assert split_passages([" ".join(sentences)], 15) == sentences[:15]


def test_find_missing_words_merges_cases_and_skips_rare_words_and_numbers():
    documents = ["Flap flap the wing 747 x"] * 3 + ["flap rudder Aileron 747 x"] * 4 + ["aileron"]
    assert find_missing_words(documents, ENCODER).to_list() == ["flap", "Aileron"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("latin.txt", "\n".join(TEXTS).encode("latin-1"), "UTF-8"),
        ("wide.txt", "\n".join(TEXTS).encode("utf-16"), "UTF-8"),
        ("keys.jsonl", b'{"text": "wing"}\n{"body": "wing"}\n', "line 2"),
        ("latin.jsonl", b'{"text": "wing"}\n{"text": "caf\xe9"}\n', "line 2"),
        ("array", b'[\n {\n  "text": "wing"\n }\n]', "JSON"),
        ("columns.tsv", b"wing\tthe wing\n" * 200, "column"),
    ],
)
def test_read_corpus_refuses_unusable_file(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(wg.InputError, match=f"{name}.*{message}"):
        read_test_corpus(tmp_path / name)


def test_read_corpus_refuses_token_lists():
    with pytest.raises(wg.InputError, match="list"):
        read_test_corpus([["the", "wing"]])


def test_read_corpus_limits_json_line_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("wordgraft.evaluation.search.MAX_DOCUMENT_BYTES", 100)
    (tmp_path / "long.jsonl").write_text('{"text": "' + "猫" * 40 + '"}\n', "utf-8")
    with pytest.raises(wg.InputError, match=r"line 1 .*limit"):
        read_test_corpus(tmp_path / "long.jsonl")


def test_read_texts_uses_selected_column(tmp_path):
    (tmp_path / "posts.txt").write_text("title\tabstract\nwing\tthe wing lifts\n")
    assert list(module.read_texts(tmp_path / "posts.txt", "abstract")) == ["the wing lifts"]
