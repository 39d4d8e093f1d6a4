import os
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "before").write_text("cat 1 0\n[red] 3 4\ndog 0 1\nelk -1 0\n")
    (tmp_path / "after").write_text("dog 4 3\ncat 2 0\n")


def test_similar_prints_one_column_pair_per_file(run_cli):
    lines = run_cli("similar", "cat", "before", "after", "--top", 2).stdout.splitlines()
    assert [line.split() for line in lines] == [
        ["before", "cosine", "after", "cosine"],
        ["[red]", "0.600", "dog", "0.800"],
        ["dog", "0.000", "-", "-"],
    ]


def test_similar_warns_if_one_file_lacks_word(run_cli):
    result = run_cli("similar", "elk", "before", "after")
    assert 'warning: after has no vector for "elk"' in result.stderr and "dog" in result.stdout


def test_similar_fails_if_every_file_lacks_word(run_cli):
    assert '"cta"' in run_cli("similar", "cta", "before", fails=True).stderr


def test_similar_ignores_case_and_tags(run_cli, tmp_path):
    (tmp_path / "tagged").write_text("cat_NOUN 1 0\ndog_NOUN 4 3\n")
    result = run_cli("similar", "Cat", "tagged")
    assert result.stdout.split()[2:] == ["dog_NOUN", "0.800"]
    assert '"cat_NOUN"' in result.stderr


def test_similar_averages_known_tokens_of_text(run_cli):
    result = run_cli("similar", "A dog, a cat and a dog.", "before", "--top", 1)
    assert result.stdout.split()[2:] == ["[red]", f"{11 / 5 / 5**0.5:.3f}"]


def test_similar_exits_silently_on_closed_pipe():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "wordgraft", "similar", "cat", "before"]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    result = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, env=environment)
    os.close(write_end)
    assert result.stderr == b""
