"""A multi-file output is the old one, the new one or unloadable at every step of its commit."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from wordgraft.errors import InputError, OutputError
from wordgraft.formats import write_vectors
from wordgraft.formats.registry import OUTPUT_FORMATS
from wordgraft.vectors import Vectors, load, open_vectors

OLD = Vectors(["cat", "dog"], [[1, 2], [3, 4]])
NEW = Vectors(["elk", "fox"], [[5, 6], [7, 8]])
FORMATS = [format for format in OUTPUT_FORMATS if format != "spacy" or find_spec("spacy")]


@pytest.fixture(
    params=[name for name in FORMATS if name in ("npy", "model2vec", "spacy", "tensorboard")]
)
def format(request):
    return request.param


@pytest.fixture
def output(tmp_path, format):
    (tmp_path / "work").mkdir()
    OLD.save(tmp_path / "work" / "v", format)
    return tmp_path / "work" / "v"


@pytest.fixture
def before_rename(monkeypatch):
    """Install a callback that runs before each rename, but not before those that it causes."""
    callbacks = []

    def wrap_rename(rename):
        def call_and_rename(source, destination):
            if callbacks:
                callback = callbacks.pop()
                try:
                    callback()
                finally:
                    callbacks.append(callback)
            rename(source, destination)

        return call_and_rename

    for name in "rename", "replace":
        monkeypatch.setattr(os, name, wrap_rename(getattr(os, name)))

    def set_callback(callback):
        callbacks[:] = [callback] if callback else []

    return set_callback


def get_state(path):
    try:
        vectors = load(path)
    except InputError as error:
        assert "is incomplete" in str(error)
        return "incomplete"
    name, expected = ("old", OLD) if vectors.keys == OLD.keys else ("new", NEW)
    assert (vectors.keys, vectors.matrix.tolist()) == (expected.keys, expected.matrix.tolist())
    return name


def read_files(directory):
    files = filter(Path.is_file, directory.rglob("*"))
    return {file.relative_to(directory): file.read_bytes() for file in files}


def test_kill_at_any_rename_leaves_no_mixture(tmp_path, output, format, before_rename):
    old_files = read_files(output.parent)
    snapshots = []
    before_rename(
        lambda: snapshots.append(shutil.copytree(output.parent, tmp_path / str(len(snapshots))))
    )
    NEW.save(output, format)
    before_rename(None)
    new_files = read_files(output.parent)
    assert len(snapshots) >= 4
    required_file = Path("v", *OUTPUT_FORMATS[format].load().files[:1])
    for snapshot in snapshots:
        assert get_state(snapshot / "v") == "incomplete"
        files = read_files(snapshot)
        assert set(old_files.values()) <= set(files.values())
        # Other libraries know nothing of the marker, but cannot load without the required file.
        visible = {name: files[name] for name in files if ".wordgraft" not in str(name)}
        assert required_file not in visible or visible in (old_files, new_files)
    NEW.save(snapshots[2] / "v", format)
    assert read_files(snapshots[2]) == new_files


def test_failed_rename_rolls_back(output, format, before_rename):
    old_files = read_files(output.parent)
    for failing_rename in range(2 * len(old_files)):
        renames = count()

        def fail_once(renames=renames, failing_rename=failing_rename):
            if next(renames) == failing_rename:
                raise OSError(errno.ENOSPC, "No space left on device")

        before_rename(fail_once)
        with pytest.raises(OutputError, match="No space left"):
            NEW.save(output, format)
        assert read_files(output.parent) == old_files
        assert get_state(output) == "old"


def test_second_writer_cannot_interleave(output, format, before_rename, monkeypatch):
    monkeypatch.setattr("wordgraft._io.outputs._LOCK_TIMEOUT_SECONDS", 0.05)

    def write_old():
        with pytest.raises(OutputError, match="another process"):
            OLD.save(output, format)

    before_rename(write_old)
    NEW.save(output, format)
    assert get_state(output) == "new"


@pytest.mark.parametrize("format", ["npy", "model2vec"])
def test_concurrent_writers_leave_one_complete_output(output, format):
    def save_vectors(vectors):
        with suppress(OutputError):
            vectors.save(output, format)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save_vectors, [OLD, NEW] * 8))
    assert get_state(output) in ("old", "new")
    assert not list(output.parent.rglob(".*"))


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")
@pytest.mark.parametrize("format", FORMATS)
def test_no_file_is_open_or_mapped_at_rename(output, format, before_rename):
    """Windows cannot rename a file, or replace one, that is open or mapped."""
    open_files = []

    def record_open_files():
        paths = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
        paths += map(os.path.realpath, Path("/proc/self/fd").iterdir())
        open_files.append(
            [path for path in paths if str(output.parent) in path and not Path(path).is_dir()]
        )

    source = open_vectors(output)
    source.get_word_table()
    subsets = [source.take(["dog"]), source.load()]
    before_rename(record_open_files)
    doubled = ((keys, 2 * rows) for keys, rows in source.blocks())
    write_vectors(output, doubled, 2, format, like=source)
    assert open_files and not any(open_files)
    np.testing.assert_array_equal(load(output).matrix, 2 * subsets[1].matrix)
