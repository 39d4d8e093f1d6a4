import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wordgraft.evaluation.scores import compute_influences, compute_spearman


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)), max_size=30))
def test_spearman_matches_scipy_with_ties(pairs):
    first, second = np.array(pairs, float).reshape(-1, 2).T
    if min(len(set(first)), len(set(second))) < 2:
        assert compute_spearman(first, second) is None
    else:
        assert compute_spearman(first, second) == pytest.approx(
            stats.spearmanr(first, second).statistic
        )


def test_influences_match_leaving_each_pair_out():
    random = np.random.default_rng(0)
    ratings = random.integers(8, size=300).astype(float)
    cosines = (ratings + random.normal(0, 3, 300)).round()
    without = [
        compute_spearman(np.delete(ratings, index), np.delete(cosines, index))
        for index in range(300)
    ]
    falls = compute_spearman(ratings, cosines) - np.array(without)
    np.testing.assert_allclose(
        compute_influences(ratings, cosines), falls, atol=0.03 * abs(falls).max()
    )
