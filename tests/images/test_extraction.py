import json
import shutil
import signal
import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest

pytest.importorskip("timm")

from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from wordgraft.cli.app import build_app
from wordgraft.errors import InputError, OutputError, WordgraftWarning
from wordgraft.images import embed_photos, extraction, loading, pooling
from wordgraft.images.photos import Photo
from wordgraft.images.pooling import Job, Pools
from wordgraft.vectors import load

pytestmark = pytest.mark.filterwarnings("ignore::wordgraft.errors.WordgraftWarning")
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.fixture
def photos_read(monkeypatch):
    """The paths of the photos that were opened."""
    paths, read_photo = [], loading.read_photo
    monkeypatch.setattr(loading, "read_photo", lambda path: paths.append(path) or read_photo(path))
    return paths


@pytest.mark.parametrize("pool", ["mean", "max"])
def test_embed_photos_pools_reference_features(
    tmp_path, write_photos, reference_features, tiny_model, pool
):
    paths = write_photos(tmp_path, [*(f"cat/{n}.png" for n in range(5)), "n02084071/0.png"])
    vectors = embed_photos(tmp_path, pool=pool, **tiny_model)
    rows = reference_features(paths)
    assert vectors.keys == ["cat", "n02084071"]
    np.testing.assert_allclose(vectors.matrix, [getattr(rows[:5], pool)(0), rows[5]], **CLOSE)


def test_command_applies_tags_and_photo_limits(
    tmp_path, write_photos, reference_features, tiny_model
):
    rows = reference_features(write_photos(tmp_path, ["a.png", "b.png", "c.png"]))
    (tmp_path / "tags.csv").write_text("image,tags\na.png,sky\nb.png,sky sea\nc.png,sky sea sun\n")
    options = {"tags": tmp_path / "tags.csv", "min-photos": 2, "max-photos": 2, "pool": "max"}
    flags = [f"--{name}={value}" for name, value in (options | tiny_model).items()]
    with pytest.warns(WordgraftWarning, match="1 concept with under 2 photos: sun"):
        command = ["images", str(tmp_path), "-o", str(tmp_path / "out.bin"), *flags]
        assert CliRunner().invoke(build_app(), command).exit_code == 0
    vectors = load(tmp_path / "out.bin")
    assert vectors.keys == ["sea", "sky"]
    np.testing.assert_allclose(vectors.matrix, [rows[1:].max(0), rows[:2].max(0)], **CLOSE)


def test_embed_photos_reports_skipped_photos_and_empty_classes(
    tmp_path, write_photos, reference_features, tiny_model
):
    paths = write_photos(tmp_path, ["cat/0.png", "cat/1.png", "dog/0.png"])
    (tmp_path / "eel").mkdir()
    for path in paths[1:]:
        path.write_bytes(b"")
    with pytest.warns(WordgraftWarning) as caught:
        vectors = embed_photos(tmp_path, **tiny_model)
    empty, skipped, emptied = (str(warning.message) for warning in caught)
    assert empty.endswith("no photo: eel")
    assert all(str(path) in skipped for path in paths[1:])
    assert emptied.endswith("no readable photo: dog")
    np.testing.assert_allclose(vectors.matrix, reference_features(paths[:1]), **CLOSE)


def test_embed_photos_writes_long_skipped_list_to_file(tmp_path, write_photos, tiny_model):
    for path in write_photos(tmp_path / "in", [f"cat/{n}.png" for n in range(13)])[1:]:
        path.write_bytes(b"")
    with pytest.warns(WordgraftWarning, match=r"12 unreadable photos.*out\.bin\.skipped\.txt"):
        embed_photos(tmp_path / "in", tmp_path / "out.bin", **tiny_model)
    assert len((tmp_path / "out.bin.skipped.txt").read_text().splitlines()) == 12


@given(
    photos=st.lists(st.tuples(st.sets(st.sampled_from("abc"), min_size=1), st.booleans())),
    max_photos=st.none() | st.integers(1, 4),
    stop=st.integers(0, 8),
)
def test_job_selects_first_readable_photos_after_any_interruption(photos, max_photos, stop):
    listed = [Photo(str(index), tuple(concepts)) for index, (concepts, _) in enumerate(photos)]
    job = Job(listed, Counter(name for photo in listed for name in photo.concepts), max_photos)

    def pool_photos(remaining):
        for path, concepts in remaining:
            part = Pools("mean")
            if photos[int(path)][1]:
                part.add_photo(concepts, np.eye(len(photos))[int(path)])
            else:
                part.skip_photo(concepts, path, "damaged")
            yield part

    pools = Pools("mean")
    for part in list(pool_photos(job.iter_remaining(pools)))[:stop]:
        pools.merge_pools(part)
    extraction._fill_pools(pools, job, pool_photos, None)
    for concept in "abc":
        readable = [index for index, (tags, good) in enumerate(photos) if good and concept in tags]
        expected = np.isin(range(len(photos)), readable[:max_photos])
        np.testing.assert_array_equal(pools.totals.get(concept, 0), expected)


KILLED_RUN = """
import json, os, signal, sys
from wordgraft.images import embed_photos, pooling

save_if_due = pooling.PoolCheckpoint.save_if_due

def save_and_kill(self, pools):
    if pools.photo_count > 40:
        save_if_due(self, pools)
        os.kill(os.getpid(), signal.SIGKILL)

pooling.SAVE_INTERVAL_SECONDS = 0
pooling.PoolCheckpoint.save_if_due = save_and_kill
embed_photos(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))
"""


def test_killed_run_resumes_to_same_result(tmp_path, many_photos, tiny_model, photos_read):
    output, settings = tmp_path / "out.safetensors", tiny_model | {"max_photos": 22}
    arguments = [many_photos, output, json.dumps(settings, default=str)]
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, *arguments], check=False)
    assert killed.returncode == -signal.SIGKILL
    embed_photos(many_photos, output, **settings)
    resumed = len(photos_read)
    expected = embed_photos(many_photos, **settings)
    assert len(photos_read) - 2 * resumed > 40
    np.testing.assert_array_equal(load(output).matrix, expected.matrix)
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("change", ["photo", "pooling", "damage"])
def test_stale_checkpoint_is_ignored(tmp_path, write_photos, tiny_model, monkeypatch, change):
    directory, output = tmp_path / "photos", tmp_path / "out.bin"
    paths = write_photos(directory, ["cat/0.png", "cat/1.png", "dog/0.png"])
    with monkeypatch.context() as patch:
        patch.setattr(pooling, "SAVE_INTERVAL_SECONDS", 0)
        patch.setattr(pooling.PoolCheckpoint, "remove_files", lambda self: None)
        embed_photos(directory, output, **tiny_model)
    (saved,) = tmp_path.glob("*.resume")
    settings = tiny_model | {"pool": "max" if change == "pooling" else "mean"}
    if change == "photo":
        paths[0].write_bytes(paths[2].read_bytes())
    if change == "damage":
        saved.write_bytes(saved.read_bytes()[:200])
    with pytest.warns(WordgraftWarning, match="starts from the first photo"):
        vectors = embed_photos(directory, output, **settings)
    np.testing.assert_array_equal(vectors.matrix, embed_photos(directory, **settings).matrix)


def test_checkpoint_loads_npz_file_of_earlier_release(tmp_path):
    checkpoint = pooling.PoolCheckpoint(tmp_path / "out.bin", "0" * 64, "mean")
    progress = json.dumps([["cat"], {"cat": 2}, {"cat": 1}, {"a.png": "truncated"}, 2]).encode()
    with checkpoint.path.open("wb") as file:
        np.savez(file, progress=np.frombuffer(progress, np.uint8), totals=[[2.0, 6.0]])
    pools = checkpoint.load_pools()
    assert (pools.compute_vector("cat").tolist(), pools.skipped) == ([1, 3], {"a.png": "truncated"})


def test_memory_is_constant_in_photo_count():
    class Collection:
        def __iter__(self):
            return (Photo(f"/photos/{n}.jpg", ("cat",)) for n in range(5000))

    def pool_photos(photos):
        for _, concepts in photos:
            part = Pools("mean")
            part.add_photo(concepts, np.ones(2048, np.float32))
            yield part

    pools = Pools("mean")
    tracemalloc.start()
    job = extraction._create_job(Collection(), "photos", 1, None)
    job.sample_paths()
    job.compute_fingerprint()
    extraction._fill_pools(pools, job, pool_photos, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pools.counts["cat"] == 5000
    assert peak < 200_000


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"output": "absent/out.bin"}, OutputError, "no directory"),
        ({"output": "out.jpg"}, OutputError, "format"),
        ({"pool": "median"}, InputError, "median"),
        ({"min_photos": 5, "max_photos": 2}, InputError, "min_photos="),
        ({"min_photos": 50}, InputError, "The maximum is 23"),
        ({"abstract": True}, InputError, "synset id"),
    ],
)
def test_embed_photos_validates_before_loading_model(many_photos, options, error, message):
    with pytest.raises(error, match=message):
        embed_photos(many_photos, model="never loaded", **options)


def test_embed_photos_checks_keys_before_loading_model(tmp_path, write_photos):
    write_photos(tmp_path, ["ice cream/0.png", "cat/0.png"])
    with pytest.raises(OutputError, match=f'{tmp_path}/out.bin: .* "ice cream"'):
        embed_photos(tmp_path, tmp_path / "out.bin", model="never loaded")


@pytest.mark.parametrize("output", ["tags.txt", "labels/a.txt", "link.bin", "weights.safetensors"])
def test_output_never_replaces_input(tmp_path, write_photos, tiny_model, output):
    (photo,) = write_photos(tmp_path, ["photos/a.png"])
    (tmp_path / "link.bin").symlink_to(photo)
    (tmp_path / "tags.txt").write_text("a.png,cat\n")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.txt").write_text("cat\n")
    weights = shutil.copy(tiny_model["weights"], tmp_path)
    tags = tmp_path / ("labels" if "labels" in output else "tags.txt")
    before = (tmp_path / output).read_bytes()
    with pytest.raises(OutputError, match="replace"):
        embed_photos(
            photo.parent, tmp_path / output, tags=tags, **tiny_model | {"weights": weights}
        )
    assert (tmp_path / output).read_bytes() == before


def test_output_in_photo_directory_is_replaceable_and_has_provenance(
    tmp_path, write_photos, tiny_model
):
    write_photos(tmp_path, ["n02129165/0.png", "n02129604/0.png"])
    output = tmp_path / "out.safetensors"
    for pool in ("mean", "max"):
        embed_photos(tmp_path, output, pool=pool, abstract=True, **tiny_model)
    provenance = load(output).provenance
    assert (provenance["model"], provenance["weights"]) == ("test_resnet", "weights.safetensors")
    assert provenance["settings"]["pool"] == "max"
    assert provenance["photos"] == {"folder": tmp_path.name, "read": 2, "skipped": 0}
    assert provenance["abstract"]["added"] == 1
    assert str(tmp_path.parent) not in json.dumps(provenance)


def test_command_requires_directory_or_classifier(run_cli, tmp_path):
    for arguments in ([], [tmp_path, "--classifier"]):
        result = run_cli("images", *arguments, "-o", tmp_path / "out.bin", fails=True)
        assert "either DIR" in result.stderr


def test_importing_does_not_load_pytorch():
    code = "import sys, wordgraft.images; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
