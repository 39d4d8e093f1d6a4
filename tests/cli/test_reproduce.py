from pathlib import Path

import pytest

import wordgraft as wg
from wordgraft.cli.commands.reproduce import command
from wordgraft.recipes.published import training


def test_reproduce_replaces_own_files_and_prints_page_path(
    shared_data, tmp_path, monkeypatch, capsys
):
    for module in "torch", "matplotlib", "sklearn":
        pytest.importorskip(module)
    monkeypatch.setenv("WORDGRAFT_DATA", str(shared_data))
    monkeypatch.setattr(training, "MAX_ROUNDS", 1)
    monkeypatch.chdir(tmp_path)
    sample = wg.sample()
    image_words = sorted({*sample.keys[500:560], "dog", "cat", "horse", "car", "truck", "boat"})
    words = sorted({*sample.keys[:600], *image_words})
    wg.Vectors(words, sample[words][:, :12]).save("text.bin")
    wg.Vectors(image_words, sample[image_words][:, :4]).save("photos.bin")
    Path("out").mkdir()
    for name in "view.md", "view-notes.txt":
        Path("out", name).write_text("earlier")
    command("view", "text.bin", "out", images=["photos.bin"])
    page = Path(capsys.readouterr().out.strip()).read_text()
    assert "| ViEW raw | not run (0.76) | not run (0.75) |" in page
    assert "A second source: not run." in page
    assert Path("out/view-figure2.svg").exists()
    assert Path("out/view-notes.txt").read_text() == "earlier"


def test_reproduce_rejects_unknown_paper(run_cli, tmp_path):
    result = run_cli("reproduce", "bert", "text.bin", "-o", tmp_path / "out", fails=True)
    assert "Choose from: both2017, view" in result.stderr
