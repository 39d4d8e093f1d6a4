"""The manual's examples run, its links resolve, and its site builds."""

import os
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest

import wordgraft as wg

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
REMOTE_RESOURCE = re.compile(r"""(src=|<link [^>]*href=|url\(|@import )["']?(https?:)?//""")
GROUPS = [("dog", "cat", "horse", "tiger"), ("car", "bus", "train"), ("happy", "glad")]


def build_ratings():
    words = [(word, group) for group in GROUPS for word in group]
    pairs = combinations(words, 2)
    return "".join(f"{a}\t{b}\t{8 if one is two else 1}\n" for (a, one), (b, two) in pairs)


def run_python(code, names):
    try:
        exec(code, names)
    except wg.MissingExtraError as error:
        pytest.skip(str(error))


def run_bash(code):
    command = ["bash", "-ec", code]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode and "which the core install leaves out" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr


def list_pages_with_examples():
    return [
        pytest.param(
            page,
            id=page.relative_to(ROOT).as_posix(),
            marks=() if page.name == "README.md" else pytest.mark.slow,
        )
        for page in PAGES
        if EXAMPLE.search(page.read_text("utf-8"))
    ]


@pytest.mark.parametrize("page", list_pages_with_examples())
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    wg.sample().save("vectors.bin")
    Path("ratings.txt").write_text(build_ratings())
    names = {}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            run_python(code, names)
        else:
            run_bash(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_and_anchors_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_reference_lists_every_export():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    for name in wg.__all__:
        assert getattr(wg, name).__name__ == name
        assert f"| `{name}` |" in reference
        assert f"::: wordgraft.{name}\n" in reference


def test_site_documents_every_export_and_loads_only_its_own_files(tmp_path):
    pytest.importorskip("mkdocstrings")
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reference = (tmp_path / "reference.html").read_text("utf-8")
    for name in [*wg.__all__, "Vectors.most_similar"]:
        assert f'id="wordgraft.{name}"' in reference
    for path in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert not REMOTE_RESOURCE.search(path.read_text("utf-8")), path
