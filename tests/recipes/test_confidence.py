import numpy as np
import pytest

from wordgraft._math.linalg import normalize_rows
from wordgraft.recipes.confidence import (
    estimate_confidences,
    find_neighbors_to_restore,
    restore_neighbors,
)


def draw_unit_rows(row_count, seed=0, scales=1.0):
    rows = np.random.default_rng(seed).standard_normal((row_count, 32)) * scales
    return normalize_rows(rows.astype(np.float32))


@pytest.fixture
def rows():
    """500 well-trained rows, and 1,500 undertrained ones that lie near three directions."""
    undertrained = draw_unit_rows(1500, 1, np.arange(32) < 3) + 0.1 * draw_unit_rows(1500, 2)
    return np.vstack([draw_unit_rows(500), normalize_rows(undertrained)])


def test_confidence_is_low_only_for_well_trained_rows_that_disagree(rows):
    assert (estimate_confidences(rows, np.full(2000, 0.9)) == 1).all()
    confidences = estimate_confidences(rows, np.zeros(2000))
    assert confidences[:500].max() < 0.1
    assert confidences[500:].min() > 0.9


def test_keys_that_share_a_row_have_full_confidence(rows):
    rows[1] = rows[0]
    assert estimate_confidences(rows, np.zeros(2000))[:3].round(1).tolist() == [1, 1, 0]


@pytest.mark.parametrize("row_count", [12, 2000])
def test_restore_neighbors_moves_only_low_confidence_rows(row_count):
    inputs, before = draw_unit_rows(row_count), draw_unit_rows(row_count, seed=1)
    inputs[-10:] = normalize_rows(inputs[0] + 0.05 * inputs[-10:])
    outputs = before.copy()
    confidences = np.array([0.0, 1.0])
    restore_neighbors(
        outputs, outputs, confidences, *find_neighbors_to_restore(inputs, confidences)
    )
    np.testing.assert_array_equal(outputs[1:], before[1:])
    neighbor_mean = normalize_rows(before[-10:].sum(axis=0, keepdims=True))
    expected = normalize_rows(before[:1] + 0.9 * neighbor_mean)
    np.testing.assert_allclose(outputs[:1], expected, atol=1e-6)
