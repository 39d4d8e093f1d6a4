import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows

RELEASED = Path(__file__).parent / "data" / "version-1.graft"


def test_a_saved_graft_is_the_same_graft(english, english_graft, tmp_path):
    english_graft.save(tmp_path / "g")
    loaded = wg.Graft.load(tmp_path / "g")
    np.testing.assert_array_equal(loaded.apply(english).matrix, english_graft.apply(english).matrix)
    assert (loaded.taught, loaded.checks) == (english_graft.taught, english_graft.checks)


def test_version_1_still_opens_with_every_kind_of_step():
    graft = wg.Graft.load(RELEASED)
    vectors = wg.Vectors(["cat", "größe", "new"], [[3, 4], [0, 2], [5, -12]])
    rows = normalize_rows(vectors.matrix) * [2, 1]
    hidden = np.maximum(rows @ [[1, -1], [1, 1]] + [0, 0.5], 0)
    mapped = normalize_rows(np.float32(np.c_[rows, np.tanh(hidden @ [1, -2] + 0.25)]))
    mapped[0] += [0.5, 0, -0.25]
    np.testing.assert_allclose(
        graft.apply(vectors).matrix, normalize_rows(mapped) * [[5], [2], [13]], 1e-5
    )
    assert (graft.taught, graft.recipe, graft.checks[0].score) == ({"cat"}, "custom", 0.5)


def test_transform_is_the_map_without_the_table(english, english_graft):
    same = np.isclose(
        english_graft.transform(english.matrix), english_graft.apply(english).matrix, atol=1e-4
    ).all(axis=1)
    changed = {key for key, kept in zip(english, same, strict=True) if not kept}
    assert changed == set(english_graft.table.words) >= english_graft.taught
    assert english_graft.transform(english["dog"]).shape == (48,)


def test_any_part_of_the_space_gets_the_same_rows(english, english_graft):
    keys = english.keys[4000:3990:-1]
    rounded = wg.Vectors(keys, english[keys].round(3))
    expected = english_graft.apply(english)[keys]
    np.testing.assert_allclose(english_graft.apply(rounded).matrix, expected, atol=5e-3)


def test_another_space_is_refused(english, english_graft):
    turned = wg.Vectors(english.keys[500:510], english.matrix[500:510, ::-1])
    for other in (turned, english_graft.apply(english)):
        with pytest.raises(wg.InputError, match="another space"):
            english_graft.apply(other)
    with pytest.raises(wg.InputError, match="width 3"):
        english_graft.apply(wg.Vectors(["dog"], [[1, 2, 3]]))


def test_no_word_in_common_is_said(english, english_graft):
    with pytest.warns(wg.WordgraftWarning, match="only its width"):
        result = english_graft.apply(wg.Vectors(["x1"], english[["dog"]]))
    np.testing.assert_allclose(result["x1"], english_graft.transform(english["dog"]), atol=1e-6)


def test_input_is_not_replaced_when_its_space_cannot_be_checked(english, english_graft, tmp_path):
    path = tmp_path / "other.bin"
    wg.Vectors(["x1", "x2"], english[["dog", "cat"]]).save(path)
    original = path.read_bytes()
    with pytest.raises(wg.OutputError, match="no word in common"):
        english_graft.apply_file(path, path)
    assert path.read_bytes() == original


def write_modified_graft(path, arrays=(), **changes):
    with safe_open(RELEASED, "numpy") as file:
        metadata = file.metadata()
    version = changes.pop("version", "1")
    graft = json.dumps(json.loads(metadata["graft"]) | changes)
    save_file(
        load_file(RELEASED) | dict(arrays), path, metadata | {"version": version, "graft": graft}
    )
    return path


def test_a_newer_version_says_to_upgrade(tmp_path):
    with pytest.raises(wg.InputError, match="newer release"):
        wg.Graft.load(write_modified_graft(tmp_path / "g", version="3"))


@pytest.mark.parametrize(
    "changes",
    [
        {"steps": ["unit", "exec"]},
        {"steps": ["unit"]},
        {"steps": 3},
        {"steps": []},
        {"taught_count": 99},
        {"checks": [{}]},
        {"arrays": {"map.1.factors": np.float32([1, np.nan])}},
        {"arrays": {"readings": np.float16([[1]])}},
    ],
)
def test_a_damaged_graft_is_refused(tmp_path, changes):
    with pytest.raises(wg.InputError, match="damaged"):
        wg.Graft.load(write_modified_graft(tmp_path / "g", **changes))


def test_other_files_are_not_grafts(english, tmp_path):
    for name in ("v.safetensors", "v.bin"):
        english.save(tmp_path / name)
        with pytest.raises(wg.InputError, match="not a graft"):
            wg.Graft.load(tmp_path / name)


def test_a_compressed_graft_is_not_called_damaged(tmp_path):
    (tmp_path / "g.gz").write_bytes(gzip.compress(RELEASED.read_bytes()))
    with pytest.raises(wg.InputError, match="Unpack it"):
        wg.Graft.load(tmp_path / "g.gz")
