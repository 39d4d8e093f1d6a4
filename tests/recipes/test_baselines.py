"""Each recipe gives the rows that are stored in `data/baselines.npz`.

After changing a recipe on purpose, run this file with the names of the cases to store again.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import wordgraft as wg

BASELINE_PATH = Path(__file__).parent / "data" / "baselines.npz"
NETWORK_RECIPES = {"rebuild-neural", "view"}
RECIPE_NAMES = [
    *("default", "sentences", "whiten", "retrofit"),
    *("mask-pearson", "mask-regression", "rebuild-linear", *sorted(NETWORK_RECIPES)),
]
OPTION_CASES = ["controls", "side", "user-lexicons", "user-lexicons-alone", "corpus"]


def load_input():
    sample = wg.sample()
    return wg.Vectors(sample.keys[:3000], sample.matrix[:3000, :40], "english")


def build_options(case, directory):
    if case in RECIPE_NAMES:
        return {"recipe": case}
    sample = wg.sample()
    side = wg.Vectors(sample.keys[:3000:2], sample.matrix[:3000:2, 100:130], "side")
    synonyms = directory / "synonyms.txt"
    synonyms.write_text("rma => money\ncar, bus\n")
    no_bundled_sources = {"wordnet": False, "teacher": False, "images": "none"}
    return {
        "controls": {
            "graph": "bundled",
            "weight": {"images": 2, "wordnet": 0.5},
            "hold_out": sample.keys[500:600],
            "hold_out_of": {"wordnet": sample.keys[600:700], "teacher": sample.keys[700:800]},
            "shuffle": "graph",
        },
        "side": {"side": side, **no_bundled_sources},
        "user-lexicons": {
            "side": side,
            "synonyms": synonyms,
            "add_words": True,
            "keep": sample.keys[500:600],
            "dim": 30,
        },
        "user-lexicons-alone": {"synonyms": synonyms, "add_words": True, **no_bundled_sources},
        "corpus": {
            "recipe": "sentences",
            "corpus": [" ".join(sample.keys[start:3000:97]) for start in range(200)],
        },
    }[case]


def compute_rows(case, directory):
    """Return every 40th output row, counted from the last so that added words are included."""
    return wg.enrich(load_input(), **build_options(case, directory)).matrix[::-40, :64]


@pytest.mark.parametrize("case", RECIPE_NAMES + OPTION_CASES)
def test_recipe_matches_stored_baseline(case, tmp_path):
    if case in NETWORK_RECIPES:
        pytest.importorskip("torch")
    expected = np.load(BASELINE_PATH)[case]
    errors = np.linalg.norm(compute_rows(case, tmp_path) - expected, axis=1)
    # BLAS builds round differently, and training a network amplifies the difference.
    tolerance = 0.02 if case in NETWORK_RECIPES else 0.001
    assert (errors <= tolerance * np.linalg.norm(expected, axis=1)).all()


if __name__ == "__main__":
    baselines = dict(np.load(BASELINE_PATH)) if BASELINE_PATH.exists() else {}
    with tempfile.TemporaryDirectory() as directory:
        baselines |= {case: compute_rows(case, Path(directory)) for case in sys.argv[1:]}
    np.savez_compressed(BASELINE_PATH, **baselines)
