"""What format version 2 holds, on grafts that are built by hand."""

import json
from dataclasses import fields, replace
from typing import get_args

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.formats import blocks
from wordgraft.graft.builder import append_linear_map, build_graft, set_directions, set_norms
from wordgraft.graft.data import Check
from wordgraft.graft.serialization import STORED_STEPS
from wordgraft.graft.steps import Affine, Scale, Step, Unit
from wordgraft.vectors.provenance import create_record, describe_input

TEXT = wg.Vectors(["cat", "dog", "caf\udcc3", "pad"], [[3, 4], [0, 2], [5, -12], [0, 0]])
SWAP = Affine(np.float32([[0, 1], [1, 0]]), np.zeros(2, np.float32))


def build_full_graft():
    graft = build_graft([Unit(), SWAP], TEXT, ["cat"])
    graft = set_directions(graft, TEXT.take("cat"), np.float32([[1, 0]]))
    return replace(
        set_norms(graft, ["cat", "dog", "pad"], [7, 0, 1], default=2),
        steps=(*graft.steps, Scale(np.float32([1, -1]))),
        added=wg.Vectors(["covid", "dog"], [[0, 5], [1, 1]]),
        taught_by={"/data/a/s.bin": {"cat"}, "/data/b/s.bin": set()},
        checks=(Check("/data/a/s.bin", 1, None, None, "few", 3, 1, ("x",)),),
        provenance=create_record(recipe="custom", settings={"side": ["/data/a/s.bin"]}),
    )


def test_each_part_does_its_job_before_and_after_saving(tmp_path):
    build_full_graft().save(tmp_path / "g")
    expected = [[7, 0], [0, 0], [-24 / 13, -10 / 13], [0, 0], [0, 2]]
    for graft in (build_full_graft(), wg.Graft.load(tmp_path / "g")):
        result = graft.apply(TEXT)
        assert result.keys == [*TEXT.keys, "covid"]
        np.testing.assert_allclose(result.matrix, expected, atol=5e-3)
        np.testing.assert_array_equal(graft.transform(TEXT.matrix, TEXT.keys), result.matrix[:4])
        np.testing.assert_allclose(graft.transform([3, 4]), [1.6, -1.2], 1e-6)
        assert graft.taught_by == {"s.bin": {"cat"}, "s.bin (2)": set()}
        assert graft.checks == (Check("s.bin", 1, None, None, "few", 3, 1, ("x",)),)
        assert result.provenance["settings"] == {"side": ["s.bin"]}
    assert b"/data" not in (tmp_path / "g").read_bytes()


def test_a_file_gets_the_added_words_too(tmp_path):
    assert build_full_graft().apply_file(TEXT, tmp_path / "out.bin") == 5
    assert wg.load(tmp_path / "out.bin").keys[-1] == "covid"


def test_a_linear_map_turns_every_part_and_keeps_the_lengths():
    rotation = np.float32([[0.6, 0.8], [-0.8, 0.6]])
    expected = build_full_graft().apply(TEXT).matrix @ rotation
    np.testing.assert_allclose(
        append_linear_map(build_full_graft(), rotation, TEXT).apply(TEXT).matrix,
        expected,
        atol=1e-2,
    )


def test_directions_replace_and_extend_the_table():
    target = np.float32([[1, 1], [0, -3]])
    graft = set_directions(build_full_graft(), TEXT.select_rows([2, 0]), target)
    np.testing.assert_allclose(
        normalize_rows(graft.apply(TEXT).matrix[[2, 0]]), normalize_rows(target), atol=1e-3
    )
    assert graft.taught == {"cat"}


def test_every_step_field_has_a_stored_name():
    attributes = {step_type: set(names.values()) for step_type, names in STORED_STEPS.values()}
    assert attributes == {step: {field.name for field in fields(step)} for step in get_args(Step)}


def test_a_graft_with_no_steps_is_an_error():
    with pytest.raises(wg.InputError):
        build_graft([], TEXT, [])


@pytest.mark.parametrize("changed", [slice(0, 200), slice(-200, None)])
def test_a_few_changed_rows_are_accepted_wherever_they_are(changed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500 * 4 * 16)
    rows = np.random.default_rng(0).standard_normal((20_000, 16))
    text = wg.Vectors(map(str, range(len(rows))), rows)
    graft = build_graft([Unit()], text, [])
    text.matrix[changed] *= -1
    assert len(graft.apply(text)) == len(text)
    text.matrix[9000:10_000] *= -1
    with pytest.raises(wg.InputError, match="another space"):
        graft.apply(text)


def test_neither_a_graft_nor_its_input_is_replaced(tmp_path):
    TEXT.save(tmp_path / "v.bin")
    graft = build_graft([Unit()], wg.load(tmp_path / "v.bin"), [])
    with pytest.raises(wg.OutputError):
        graft.save(tmp_path / "v.bin")
    graft.save(tmp_path / "g.safetensors")
    with pytest.raises(wg.OutputError):
        wg.Graft.load(tmp_path / "g.safetensors").apply_file(TEXT, tmp_path / "g.safetensors")


@pytest.mark.parametrize(
    "changes",
    [
        {"steps": []},
        {"steps": [{"kind": "exec"}]},
        {"steps": [{"kind": "affine", "weight": 1, "bias": None}]},
        {"steps": [{"kind": "scale", "factors": "missing"}]},
        {"steps": [{"kind": "shift", "bias": []}]},
        {"steps": [{"kind": "scale", "factors": 2}]},
        {"steps": [{"kind": "append", "steps": "map.1.bias"}]},
        {"steps": [{"kind": "nudge", "weight": "map.1.bias", "bias": [], "steps": []}]},
        {"lengths": {"words": "lengths", "values": "lengths.values", "others": "longest"}},
        {"lengths": {"words": "taught", "values": "lengths.values", "others": 1}},
        {"added": {"words": "added", "rows": "lengths.values"}},
        {"taught_by": []},
        {"checks": [{"source": "s", "words": "many", "score": None, "control": None}]},
        {"provenance": 3},
    ],
)
def test_damage_is_refused(tmp_path, changes):
    build_full_graft().save(tmp_path / "g")
    with safe_open(tmp_path / "g", "numpy") as file:
        metadata = file.metadata()
    metadata["graft"] = json.dumps(json.loads(metadata["graft"]) | changes)
    save_file(load_file(tmp_path / "g"), tmp_path / "bad", metadata)
    with pytest.raises(wg.InputError, match="damaged"):
        wg.Graft.load(tmp_path / "bad")


def test_an_inputs_fingerprint_follows_its_content_and_not_its_format(tmp_path):
    TEXT.save(tmp_path / "v.bin")
    described = describe_input(wg.open_vectors(tmp_path / "v.bin"))
    assert described == {
        "name": "v.bin",
        "rows": 4,
        "width": 2,
        "fingerprint": TEXT.compute_digest(),
    }
    assert (
        wg.Vectors(TEXT.keys, TEXT.matrix + np.eye(4, 2)).compute_digest() != TEXT.compute_digest()
    )
    assert wg.Vectors(TEXT.keys[::-1], TEXT.matrix).compute_digest() != TEXT.compute_digest()
