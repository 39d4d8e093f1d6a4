import os
import stat

import pytest

from wordgraft._io.outputs import (
    OutputDirectory,
    check_run,
    check_writable,
    write_atomically,
    write_directory,
)
from wordgraft.errors import OutputError


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A file, a directory of photos, and other names for them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "photos" / "cat").mkdir(parents=True)
    for name in ["a.txt", "b.txt", "blob", "photos/cat/tags.csv"]:
        (tmp_path / name).write_text(name)
    (tmp_path / "soft.txt").symlink_to("a.txt")
    (tmp_path / "hard.txt").hardlink_to("a.txt")
    (tmp_path / "here").symlink_to(".")
    (tmp_path / "photos" / "linked").symlink_to("../blob")
    (tmp_path / "photos" / "cat" / "up").symlink_to("..")
    return tmp_path


NAMES = ["a.txt", "./a.txt", "~/a.txt", "soft.txt", "hard.txt", "here/a.txt", "photos/../a.txt"]


@pytest.mark.parametrize("name", NAMES)
def test_check_run_detects_input_under_any_name(home, name):
    for reads, writes in [([name], ["a.txt"]), ([{"side": ("a.txt",)}], [None, name])]:
        with pytest.raises(OutputError, match="this run reads"):
            check_run(reads, writes)
    with pytest.raises(OutputError, match="one file"):
        check_run([], ["a.txt", name])
    check_run([name, None, "bundled", "", "a\0", 7], ["b.txt", "new.txt"])


@pytest.mark.parametrize(
    ("read", "written"),
    [
        ("a.txt/member.txt", "a.txt"),
        ("photos", "photos/cat/tags.csv"),
        ("photos", "blob"),
        ("a.txt", OutputDirectory("here", ["new.txt", "a.txt"])),
    ],
)
def test_check_run_protects_files_of_input_archive_and_directory(home, read, written):
    with pytest.raises(OutputError, match="this run reads"):
        check_run([read], [written])


def test_check_run_allows_new_file_in_input_directory(home):
    check_run(["photos"], ["photos/new.bin", "b.txt"])


@pytest.mark.parametrize(
    "second", ["here/new", OutputDirectory(".", ["new"]), OutputDirectory("new", [])]
)
def test_check_run_rejects_duplicate_new_outputs(home, second):
    with pytest.raises(OutputError, match="one file"):
        check_run([], ["new", second])


def test_check_run_does_not_consume_generator(home):
    words = iter(["cat"])
    check_run([words], ["a.txt"])
    assert list(words) == ["cat"]


@pytest.mark.parametrize(
    ("target", "cause"), [("out", "loop of links"), ("gone/v.bin", "link into .*gone")]
)
@pytest.mark.parametrize("name", ["out", "~/out"])
def test_check_run_rejects_broken_link(home, name, target, cause):
    (home / "out").symlink_to(target)
    with pytest.raises(OutputError, match=cause):
        check_run([], [name])


def test_check_writable_rejects_invalid_targets(tmp_path):
    for path, problem in [
        (tmp_path, "is a directory"),
        (tmp_path / "a/b", "no directory"),
        (tmp_path / ("x" * 300), "too long"),
    ]:
        with pytest.raises(OutputError, match=problem):
            check_writable(path)
    check_writable(tmp_path / "fine")
    assert not list(tmp_path.iterdir())


def test_check_writable_rejects_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OutputError, match="device or pipe"):
        check_writable(tmp_path / "pipe")


def test_write_atomically_keeps_permissions_and_link(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with write_atomically(tmp_path / "link") as temporary_path:
        temporary_path.write_text("new")
        assert (tmp_path / "real").read_text() == "old"
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600


def test_concurrent_writers_each_commit_complete_file(tmp_path):
    with write_atomically(tmp_path / "out") as slow:
        slow.write_text("slow")
        with write_atomically(tmp_path / "out") as quick:
            quick.write_text("quick")
        assert (tmp_path / "out").read_text() == "quick"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_write_directory_replaces_listed_files_and_keeps_others(tmp_path):
    for name in "page.md", "stale.png", "notes.txt":
        (tmp_path / name).write_text("old")
    (tmp_path / "page.md").chmod(0o600)
    with write_directory(tmp_path, ["page.md", "stale.png"]) as directory:
        (directory / "data").mkdir(parents=True)
        for name in "page.md", "data/table.csv":
            (directory / name).write_text("new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "notes.txt", "page.md"]
    contents = [
        (tmp_path / name).read_text() for name in ("page.md", "data/table.csv", "notes.txt")
    ]
    assert contents == ["new", "new", "old"]
    assert stat.S_IMODE((tmp_path / "page.md").stat().st_mode) == 0o600


def test_check_run_rejects_read_only_file_in_output_directory(tmp_path):
    (tmp_path / "page.md").touch(0o444)
    with pytest.raises(OutputError, match=r"page\.md is read-only"):
        check_run([], [OutputDirectory(tmp_path, ["page.md"])])
