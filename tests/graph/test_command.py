import json

import pytest

pytest.importorskip("pyoxigraph")

from wordgraft.bundled import DATA, bundled_vectors
from wordgraft.vectors import load


def test_command_writes_word_keys_and_scores(run_cli, write_file, write_triples, towns, tmp_path):
    train, test = write_triples("train.tsv", towns[0]), write_triples("test.tsv", towns[1][24:])
    valid = write_triples("valid.tsv", towns[1][:24])
    labels = write_file("labels.tsv", "country0\tNew Zealand\ntown0\tNew Zealand\n")
    options = "--valid", valid, "--test", test, "--labels", labels, "--dim", 32, "--json"
    result = run_cli("graph", train, "-o", tmp_path / "out.bin", *options)
    summary, vectors = json.loads(result.stdout), load(tmp_path / "out.bin")
    assert summary["hits_at_10"] >= summary["mrr"] > 0.7
    assert (summary["test_triples"], summary["entities"], summary["vectors"]) == (24, 272, 271)
    assert (len(vectors), vectors.width, "New_Zealand" in vectors) == (271, 32, True)
    assert "Dropped 1 homonym" in result.stderr
    assert "train.tsv: head = column 1; relation = column 2; tail = column 3" in result.stderr
    assert "labels.tsv: entity = column 1; label = column 2" in result.stderr


def test_command_with_ids_keeps_entities_and_prints_scores(run_cli, write_triples, tmp_path):
    train = write_triples("train.tsv", [("Ox_(band)", "likes", "Ox"), ("Ox", "likes", "hay")])
    test = write_triples("test.tsv", [("hay", "likes", "rain")])
    result = run_cli("graph", train, "-o", tmp_path / "out.txt", "--ids", "--test", test)
    assert set(load(tmp_path / "out.txt")) == {"Ox_(band)", "Ox", "hay"}
    assert result.stdout.splitlines()[1].split() == ["1", "1", *["0.000"] * 4]


def test_command_errors_name_flags(run_cli, write_file, tmp_path):
    train = write_file("train.tsv", "a\tb\tc\td\ne\tf\tg\th\n")
    assert "--columns" in run_cli("graph", train, "-o", tmp_path / "out.bin", fails=True).stderr


def test_command_rejects_pipe(run_cli, tmp_path):
    result = run_cli("graph", "/dev/stdin", "-o", tmp_path / "out.bin", fails=True, input="")
    assert "pipe" in result.stderr


def test_command_names_dbpedia_entities(run_cli, shared_data, tmp_path):
    files = sorted((shared_data / "graphs" / "dbpedia").iterdir())
    run_cli("graph", *files, "-o", tmp_path / "out.safetensors", "--epochs", 2)
    keys = set(load(tmp_path / "out.safetensors"))
    assert {"3WAY_FM", "Berlin", "!!!", "basketball_league"} <= keys
    assert not {"Great_Ocean_Radio", "birth_place"} & keys
    assert not any(key.startswith("http") for key in keys)


def test_bundled_wordnet_vectors_cover_prototype_classes():
    vectors = bundled_vectors("wordnet-transe")
    dog, wolf, car = "n02084071", "n02114100", "n02958343"
    assert vectors.similarity(dog, wolf) > vectors.similarity(dog, car) + 0.2
    assert set(bundled_vectors("prototypes")) <= set(vectors)
    assert (DATA / "wordnet-transe.safetensors").stat().st_size <= 2_250_000
