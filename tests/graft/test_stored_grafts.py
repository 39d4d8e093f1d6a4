"""Grafts that release 0.2.0 wrote give the rows that it computed. The files never change."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from safetensors import safe_open

import wordgraft as wg
from wordgraft.graft.steps import Step

DATA_DIRECTORY = Path(__file__).parent / "data"
GRAFT_NAMES = ["steps", "default", "sentences", "mask"]


def get_path(name):
    return DATA_DIRECTORY / f"version-2-{name}.graft"


def read_description(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["graft"])


def collect_kinds(steps):
    nested = [value for step in steps for value in step.values() if isinstance(value, list)]
    return {step["kind"] for step in steps}.union(*map(collect_kinds, nested))


@pytest.mark.parametrize("name", GRAFT_NAMES)
def test_version_2_graft_gives_stored_rows(name):
    stored = np.load(DATA_DIRECTORY / "version-2-rows.npz")
    vectors = wg.Vectors(stored[f"{name}.input_keys"].tolist(), stored[f"{name}.input"])
    result = wg.Graft.load(get_path(name)).apply(vectors)
    assert list(result.keys) == stored[f"{name}.output_keys"].tolist()
    np.testing.assert_allclose(result.matrix, stored[f"{name}.output"], atol=1e-4)


@pytest.mark.parametrize("name", GRAFT_NAMES)
def test_version_2_graft_is_saved_again_under_the_same_names(name, tmp_path):
    wg.Graft.load(get_path(name)).save(tmp_path / "copy.graft")
    assert read_description(tmp_path / "copy.graft") == read_description(get_path(name))


def test_stored_graft_covers_every_step_kind():
    kinds = collect_kinds(read_description(get_path("steps"))["steps"])
    assert len(kinds) == len(get_args(Step))
