import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import pearsonr
from sklearn.linear_model import LinearRegression

from wordgraft._math.linalg import normalize_rows
from wordgraft.recipes.published.both2017 import Mask, score_features
from wordgraft.vectors import Vectors


def score_pair_matrix(text, target, estimator):
    """Compute the feature scores as the paper does, with one row per pair."""
    text = text.astype(np.float64)
    target = target.astype(np.float64)
    first, second = np.triu_indices(len(text), 1)
    products = text[first] * text[second]
    cosines = np.vecdot(target[first], target[second])
    if estimator == "pearson":
        return np.array([pearsonr(column, cosines).statistic for column in products.T])
    return LinearRegression().fit(products, cosines).coef_


def make_unit_rows(count, width, seed):
    return normalize_rows(
        np.random.default_rng(seed).standard_normal((count, width), np.float32) + 0.3
    )


@pytest.mark.parametrize("estimator", ["pearson", "regression"])
@pytest.mark.parametrize(("count", "width"), [(80, 12), (21, 40)])
def test_score_features_matches_explicit_pair_matrix(estimator, count, width):
    text = make_unit_rows(count, width, 0)
    target = make_unit_rows(count, 7, 1)
    scores = score_pair_matrix(text, target, estimator)
    np.testing.assert_allclose(score_features(text, target, estimator), scores, atol=1e-6)

    words = [f"w{number}" for number in range(count)]
    graft = Mask(estimator).fit(Vectors(words, 5 * text), Vectors(words, 3 * target))
    mask = expit(2 * (scores - np.median(scores)) / (scores.max() - scores.min()))
    np.testing.assert_allclose(graft.transform(5 * text), 5 * text * mask, atol=1e-4)


def test_score_features_splits_duplicate_columns_and_zeroes_empty_ones():
    text = make_unit_rows(60, 5, 0)
    target = make_unit_rows(60, 4, 1)
    original = score_features(text, target, "regression")
    padded = np.hstack([text, text[:, :1], np.zeros((60, 1), np.float32)])
    expected = [original[0] / 2, *original[1:], original[0] / 2, 0]
    np.testing.assert_allclose(score_features(padded, target, "regression"), expected, atol=1e-6)


@pytest.mark.parametrize("estimator", ["pearson", "regression"])
def test_mask_is_uniform_for_constant_target_cosines(estimator):
    words = [f"w{number}" for number in range(30)]
    graft = Mask(estimator).fit(
        Vectors(words, make_unit_rows(30, 6, 0)), Vectors(words, np.eye(30))
    )
    np.testing.assert_allclose(graft.transform(np.ones(6)), 0.5)
