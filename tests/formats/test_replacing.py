import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from gensim.test.utils import datapath

from wordgraft.errors import OutputError
from wordgraft.formats import check_output, write_vectors
from wordgraft.graft.builder import build_graft
from wordgraft.graft.steps import Unit
from wordgraft.vectors import Vectors, load, open_vectors

SMALL = Vectors(["cat", "dog", "elk"], np.eye(3))


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_tagged_parquet(path):
    pl.DataFrame({"word": ["a"], "tag": ["n"], "vector": [[1.0]]}).write_parquet(path)


def write_with_provenance(path):
    write_vectors(path, SMALL.blocks(), 3, "safetensors", provenance={"seed": 0})


EXTRA_CONTENT_WRITERS = {
    "n-grams": lambda path: path.write_bytes(Path(datapath("toy-model.bin")).read_bytes()),
    '"tag"': write_tagged_parquet,
    "repeated keys": lambda path: path.write_text("cat 1 2\ndog 3 4\ncat 5 6\n"),
    "other columns": lambda path: path.write_text("word,n,v\ncat,1,[1 2]\ndog,2,[3 4]\n"),
    "title": lambda path: path.write_text("From Ann\nword,a,b\ncat,1,2\ndog,3,4\n"),
    "provenance": write_with_provenance,
}


@pytest.mark.parametrize("lost", EXTRA_CONTENT_WRITERS)
def test_input_with_extra_content_is_not_replaced(tmp_path, lost):
    EXTRA_CONTENT_WRITERS[lost](tmp_path / "v.bin")
    before = read_contents(tmp_path)
    (tmp_path / "link.bin").symlink_to("v.bin")
    with pytest.raises(OutputError, match=lost):
        open_vectors(tmp_path / "v.bin").save(tmp_path / "link.bin")
    assert (tmp_path / "v.bin").read_bytes() == before[tmp_path / "v.bin"]


@pytest.mark.parametrize("name", ["v.bin", "v.npy"])
def test_input_is_not_replaced_by_its_subset(tmp_path, name):
    path = tmp_path / name
    SMALL.save(path)
    before = read_contents(tmp_path)
    source = open_vectors(path)
    check_output(path, like=source, rows=3, width=3)
    with pytest.raises(OutputError, match="1 of its 3 rows"):
        check_output(path, like=source, rows=2)
    with pytest.raises(OutputError, match="2 of its 3 dimensions"):
        check_output(path, like=source, width=1)
    with pytest.raises(OutputError, match="2 of its 3 rows"):
        load(path, limit=1).save(path)
    with pytest.raises(OutputError, match="this run reads"):
        check_output(path, like=source, reads=[path])
    assert read_contents(tmp_path) == before


def test_other_files_of_input_are_not_replaced(tmp_path):
    SMALL.save(tmp_path / "model", "model2vec")
    SMALL.save(tmp_path / "v.npy")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.txt", "cat 1 2\n")
        archive.writestr("b.txt", "dog 1 2\n")
    before = read_contents(tmp_path)
    for source, output in [
        ("model", "model/model.safetensors"),
        ("v.npy", "v.words.txt"),
        ("all.zip/a.txt", "all.zip"),
    ]:
        with pytest.raises(OutputError, match="Choose another name"):
            open_vectors(tmp_path / source).save(tmp_path / output, "safetensors")
    with pytest.raises(OutputError, match="this run reads"):
        check_output(tmp_path / "v.npy", reads=[tmp_path / "v.words.txt"])
    assert read_contents(tmp_path) == before


def test_convert_rejects_limit_in_place(run_cli, tmp_path):
    SMALL.save(tmp_path / "v.bin")
    run_cli("convert", tmp_path / "v.bin", tmp_path / "v.bin", "--limit", "2", fails=True)
    assert len(load(tmp_path / "v.bin")) == 3


def test_output_does_not_replace_graft_input(tmp_path):
    for name in "fitted.bin", "other.bin":
        SMALL.save(tmp_path / name)
    graft = build_graft([Unit()], load(tmp_path / "fitted.bin"), [])
    with pytest.raises(OutputError, match="this run reads"):
        graft.apply(tmp_path / "other.bin").save(tmp_path / "fitted.bin")
    graft.apply(tmp_path / "fitted.bin").save(tmp_path / "fitted.bin")


@pytest.mark.parametrize("name", ["head.safetensors", "onnx/model.onnx", "centroids.txt"])
@pytest.mark.parametrize("format", ["model2vec", "tensorboard"])
def test_directory_with_unknown_file_is_not_replaced(tmp_path, format, name):
    SMALL.save(tmp_path, format)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("trained on the old rows")
    before = read_contents(tmp_path)
    for source in SMALL, open_vectors(tmp_path):
        with pytest.raises(OutputError, match=f"holds {name}"):
            source.save(tmp_path, format)
    assert read_contents(tmp_path) == before


def test_replaced_directory_keeps_documentation(tmp_path):
    SMALL.save(tmp_path, "model2vec")
    names = ["README.md", "LICENSE", "notes.txt", ".gitattributes", ".git/HEAD", "docs/plot.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    Vectors(["ant"], [[1, 2]]).save(tmp_path, "model2vec")
    assert load(tmp_path).keys == ["ant"]
    assert [(tmp_path / name).read_text() for name in names] == names


def test_replaced_model_loses_old_prompt(tmp_path):
    SMALL.save(tmp_path, "model2vec")
    settings = tmp_path / "config_sentence_transformers.json"
    settings.write_text('{"prompts": {"query": "stale"}, "default_prompt_name": "query"}')
    SMALL.save(tmp_path, "model2vec")
    assert not any(b"stale" in content for content in read_contents(tmp_path).values())


def test_directory_with_read_only_file_is_not_replaced(tmp_path):
    SMALL.save(tmp_path, "model2vec")
    (tmp_path / "tokenizer.json").chmod(0o444)
    with pytest.raises(OutputError, match="read-only"):
        check_output(tmp_path, "model2vec")


@pytest.mark.parametrize("formats", [("model2vec", "tensorboard"), ("tensorboard", "model2vec")])
def test_directory_does_not_get_second_format(tmp_path, formats):
    SMALL.save(tmp_path, formats[0])
    with pytest.raises(OutputError, match="Name another directory"):
        SMALL.save(tmp_path, formats[1])


def test_check_output_counts_planned_files_in_model_directory(tmp_path):
    SMALL.save(tmp_path, "model2vec")
    check_output(tmp_path, "model2vec", writes=[tmp_path / "fit.graft", None])
    with pytest.raises(OutputError, match=r"unmatched\.csv"):
        check_output(tmp_path, "model2vec", writes=[tmp_path / "unmatched.csv"])
