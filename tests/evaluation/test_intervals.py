import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from wordgraft.evaluation.scores import compute_mean_margin, compute_word_margin

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "interval_coverage.py"))


@pytest.fixture(scope="module")
def truth():
    return SIMULATION["estimate_true_change"](np.random.default_rng(0), 100_000)


@pytest.mark.parametrize(
    ("design", "shared"), [("100 pairs, no word twice", False), ("all pairs of 30 words", True)]
)
def test_interval_has_95_percent_coverage(truth, design, shared):
    design = SIMULATION["DESIGNS"][design]
    words, pairs = SIMULATION["measure_coverage"](design, truth, 200, np.random.default_rng(1))
    assert 0.91 <= words <= 0.985
    assert (pairs < 0.85) == shared


@pytest.fixture
def differences():
    return np.random.default_rng(0).normal(size=200)


def test_mean_margin_approximates_t_interval(differences):
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert compute_mean_margin(differences, 0) == pytest.approx(np.ptp(expected) / 2, rel=0.08)


@pytest.mark.parametrize("first", [np.arange(200), np.zeros(200, int)], ids=["apart", "one cue"])
def test_word_margin_ignores_duplicate_pairs(differences, first):
    pairs = np.column_stack([first, np.arange(200, 400)])
    effects = (differences - differences.mean()) / 200
    once = compute_word_margin(effects, pairs, 0)
    twice = compute_word_margin(np.tile(effects / 2, 2), np.vstack([pairs, pairs[:, ::-1]]), 0)
    assert once == pytest.approx(twice)
    assert once == pytest.approx(compute_mean_margin(differences, 0), rel=0.1)


def test_margin_is_zero_without_change_and_none_for_few_items(differences):
    assert compute_word_margin(np.zeros(20), np.arange(40).reshape(20, 2), 0) == 0
    assert compute_word_margin(differences[:5], np.arange(10).reshape(5, 2), 0) is None
    assert compute_word_margin(differences[:10], np.column_stack(np.triu_indices(5, 1)), 0) is None
    assert compute_mean_margin(differences[:5], 0) is None
