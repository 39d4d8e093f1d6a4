import json

import pytest

pytest.importorskip("pyoxigraph")

from wordgraft.errors import InputError, OutputError
from wordgraft.graph import TransE, embed_graph, read_graph
from wordgraft.vectors import load


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"output": "missing/out.bin"}, OutputError),
        ({"test": "absent.tsv"}, InputError),
        ({"ids": True}, OutputError),
        ({"output": "train.txt"}, OutputError),
        ({"output": "same.txt"}, OutputError),
        ({"output": "other.txt", "labels": ["other.txt"]}, OutputError),
        ({"output": "other.txt", "valid": "other.txt"}, OutputError),
        ({"checkpoint": "out.bin"}, OutputError),
        ({"checkpoint": "train.txt"}, OutputError),
        ({"triples": "other.txt", "language": "de"}, InputError),
        ({"triples": ["wordnet", "train.txt"]}, InputError),
    ],
    ids=str,
)
def test_embed_graph_validates_before_training(
    write_triples, towns, tmp_path, monkeypatch, options, error
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(TransE, "hyperparameters")
    train = write_triples("train.txt", [*towns[0], ("town0", "part_of", "New Zealand")])
    (tmp_path / "same.txt").hardlink_to(train)
    write_triples("other.txt", [("/c/en/oak", "/r/IsA", "/c/en/tree")])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(error):
        embed_graph(**{"triples": "train.txt", "output": "out.bin", **options})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_save_rejects_graph_input_as_output(write_triples, towns):
    train = write_triples("train.txt", towns[0])
    with pytest.raises(OutputError):
        TransE(epochs=1).fit(read_graph(train)).save(train)


def test_provenance_records_settings_without_directory(write_triples, towns, tmp_path):
    output = tmp_path / "out.safetensors"
    model = TransE(dim=8, epochs=2, seed=7)
    result = embed_graph(write_triples("train.tsv", towns[0]), output, model=model)
    provenance = load(output).provenance
    assert provenance == result.embedding.vectors().provenance
    assert (provenance["model"], provenance["seed"], provenance["files"]) == (
        "TransE",
        7,
        ["train.tsv"],
    )
    assert (provenance["settings"]["dim"], provenance["settings"]["loss"]) == (8, "softmax")
    assert tmp_path.name not in json.dumps(provenance)
