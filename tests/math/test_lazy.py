import numpy as np
import pytest

from wordgraft._math.lazy import map_lazily, select_lazily, stack_lazily, store_rows
from wordgraft._math.linear_maps import subsample_rows


@pytest.mark.parametrize(("first_count", "second_count"), [(3000, 500), (0, 5), (5, 0)])
def test_lazy_operations_match_numpy(first_count, second_count):
    random = np.random.default_rng(0)
    first = random.standard_normal((first_count, 300), np.float32)
    second = random.standard_normal((second_count, 300), np.float32)
    order = random.permutation(first_count + second_count)
    expected = 2 * np.vstack([first, second])[order, :7]

    lazy = map_lazily(
        select_lazily(stack_lazily(first, second), order), lambda rows: 2 * rows[:, :7]
    )

    assert lazy.shape == expected.shape
    np.testing.assert_array_equal(store_rows(lazy), expected)
    np.testing.assert_array_equal(subsample_rows(lazy, 100), subsample_rows(expected, 100))
    for indexer in slice(2, 10**6), slice(0), np.array([4, 0, 4]):
        np.testing.assert_array_equal(lazy[indexer], expected[indexer])


def test_editing_rows_that_were_read_leaves_their_source_unchanged():
    rows = np.ones((4, 2), np.float32)
    select_lazily(rows, np.arange(4))[:][0] = 0
    assert rows.all()
