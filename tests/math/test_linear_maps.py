"""Fitted linear maps, each beside a plain reference or a planted answer."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from wordgraft._math.linalg import normalize_rows
from wordgraft._math.linear_maps import (
    find_main_subspace,
    fit_ridge,
    fit_whitening,
    predict_leave_one_out,
)


def draw_normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def test_ridge_matches_scikit_learn():
    inputs, target = draw_normal(60, 8) + 1, draw_normal(60, 3)
    expected = Ridge(alpha=1).fit(inputs, target).predict(inputs)
    np.testing.assert_allclose(fit_ridge(inputs, target)(inputs), expected, atol=1e-4)


def test_leave_one_out_matches_refitting_without_each_row():
    inputs, target = normalize_rows(draw_normal(25, 40)), draw_normal(25, 3)
    refits = [
        fit_ridge(np.delete(inputs, i, 0), np.delete(target, i, 0))(inputs[[i]]) for i in range(25)
    ]
    np.testing.assert_allclose(
        next(predict_leave_one_out(inputs, [target])), np.vstack(refits), atol=1e-4
    )


def test_full_whitening_evens_out_the_covariance():
    rows = draw_normal(50_000, 4) @ np.diag(np.float32([3, 2, 1, 1])) + 5
    whitened = fit_whitening(rows, 1)(rows)
    np.testing.assert_allclose(whitened.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(np.cov(whitened.T) / whitened.var(), np.eye(4), atol=0.01)


@pytest.mark.parametrize("row_count", [3, 400])
def test_main_subspace_is_orthonormal_and_spans_the_rows(row_count):
    noise = 0.01 * draw_normal(row_count, 40)
    rows = normalize_rows(draw_normal(row_count, 5) @ draw_normal(5, 40) + noise)
    axes = find_main_subspace(rows, np.arange(row_count), 8)
    np.testing.assert_allclose(axes.T @ axes, np.eye(8), atol=1e-3)
    assert np.linalg.norm(rows @ axes, axis=1).min() > 0.99
