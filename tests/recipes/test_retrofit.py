import numpy as np

from wordgraft._math.sparse import build_sparse
from wordgraft.recipes.baselines import retrofit_rows


def test_retrofit_reaches_the_fixed_point_of_the_papers_loop():
    rows = np.random.default_rng([0, 5, 3]).standard_normal((5, 3), np.float32)
    edges = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4)]
    adjacency = [[b if a == node else a for a, b in edges if node in (a, b)] for node in range(5)]
    expected = rows.copy()
    for _ in range(10):
        for node, neighbors in enumerate(adjacency):
            expected[node] = (rows[node] + expected[neighbors].mean(axis=0)) / 2
    directed = build_sparse(*np.transpose(edges), 1, (5, 5))
    np.testing.assert_allclose(retrofit_rows(rows, directed + directed.T), expected, atol=2e-3)
