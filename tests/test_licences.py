"""The switches in docs/licences.md keep restricted tables out of a fit and out of its credits."""

import numpy as np
import pytest

import wordgraft as wg
from wordgraft import bundled

# The data set whose terms are non-commercial, by the table that descends from it.
RESTRICTED_TABLES = {
    "prototypes": "ImageNet",
    "teacher": "MS MARCO",
    "teacher-ensemble": "MS MARCO",
}


@pytest.fixture
def loaded_tables(monkeypatch):
    """The names of the bundled tables that have been read."""
    names = set()
    load_file = bundled.load_file

    def record_and_load(path):
        names.add(path.stem)
        return load_file(path)

    monkeypatch.setattr(bundled, "load_file", record_and_load)
    return names


def list_credited_data_sets(provenance):
    terms = " ".join(source["terms"] for source in provenance["sources"])
    return {name for name in RESTRICTED_TABLES.values() if name in terms}


@pytest.mark.parametrize(
    ("recipe", "options", "expected"),
    [
        ("default", {}, {"ImageNet", "MS MARCO"}),
        ("default", {"images": "none"}, {"MS MARCO"}),
        ("default", {"teacher": False}, {"ImageNet"}),
        ("default", {"images": "none", "teacher": False}, set()),
        ("sentences", {}, {"MS MARCO"}),
        ("sentences", {"teacher": False}, {"ImageNet"}),
        ("sentences", {"images": "none", "teacher": False}, set()),
    ],
)
def test_output_credits_the_restricted_data_that_the_fit_used(
    english, loaded_tables, tmp_path, recipe, options, expected
):
    output = tmp_path / "output.safetensors"
    wg.enrich_file(english, output, recipe, **options)
    assert list_credited_data_sets(wg.open_vectors(output).provenance) == expected
    assert ("teacher" in loaded_tables) == ("MS MARCO" in expected)
    if not expected:
        assert not loaded_tables & RESTRICTED_TABLES.keys()


def test_corpus_training_with_both_switches_reads_no_restricted_table(english, loaded_tables):
    words = np.random.default_rng(0).choice(english.keys, (20, 30))
    with pytest.warns(wg.WordgraftWarning, match="reweighted"):
        graft = wg.fit(
            english, "sentences", corpus=list(map(" ".join, words)), images="none", teacher=False
        )
    assert loaded_tables and not loaded_tables & RESTRICTED_TABLES.keys()
    assert not list_credited_data_sets(graft.provenance)


def test_composing_senses_reads_no_restricted_table(english, loaded_tables):
    wg.compose(english, ["bank.n.01", "red wine"])
    assert loaded_tables == {"synsets"}
