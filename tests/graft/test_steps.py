"""The steps and the approximate search, beside plain references."""

import numpy as np
import pytest

from wordgraft._math.linalg import normalize_rows
from wordgraft.graft.inverted_index import InvertedIndex
from wordgraft.graft.steps import (
    Affine,
    Gate,
    GatedOffset,
    InSubspace,
    KnnOffset,
    Relu,
    Scale,
    Shift,
    Unit,
    run_steps,
)

KNN_FIELDS = {
    "centroids": np.float32([[1, 0]]),
    "cell_starts": np.int64([0, 3]),
    "neighbor_vectors": np.int8([[3, 0], [2, 0], [1, 0]]),
    "neighbor_offsets": np.int8([[10, 0], [0, 10], [99, 99]]),
    "offset_scale": 0.1,
    "inverse_temperature": float(np.log(2)),
    "probe_count": 1,
    "neighbor_count": 3,
}


def draw_normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def draw_clusters(count, seed=0):
    centers = draw_normal(20, 16)[np.arange(count) % 20]
    return normalize_rows(centers + 0.4 * draw_normal(count, 16, seed=seed))


def compute_gate(rows, weight, bias):
    return (rows @ weight + bias).clip(0, 1)[:, None]


@pytest.mark.parametrize(("probe_count", "min_recall"), [(1000, 1.0), (4, 0.95)])
def test_inverted_index_finds_the_nearest_points(probe_count, min_recall):
    points, queries = draw_clusters(2000), draw_clusters(100, seed=1)
    index, order = InvertedIndex.from_points(points, 100)
    matches = index.search(queries, probe_count, 5)
    point_indices = order[matches.point_indices]
    pairs = set(zip(matches.query_indices, point_indices, strict=True))
    exact = np.argsort(-queries @ points.T)[:, :5]
    hits = [(query, point) in pairs for query, row in enumerate(exact) for point in row]
    assert np.mean(hits) >= min_recall
    dots = np.vecdot(queries[matches.query_indices], points[point_indices])
    np.testing.assert_allclose(matches.scores, dots, atol=1e-5)


def test_knn_offset_weights_neighbors_by_their_margin_over_the_threshold():
    # The scores are 3, 2 and 1, so the weights are 2**2 - 1, 2**1 - 1 and 0.
    result = KnnOffset(**KNN_FIELDS)(np.float32([[1, 0]]))
    np.testing.assert_allclose(result, [[1.75, 0.25]], atol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"probe_count": 0},
        {"neighbor_count": 1.5},
        {"cell_starts": np.int64([0, 7])},
        {"inverse_temperature": -1},
    ],
)
def test_knn_offset_rejects_invalid_fields(changes):
    with pytest.raises(ValueError, match=r"positive|partition"):
        KnnOffset(**KNN_FIELDS | changes)


def test_gates_match_their_formulas():
    rows, weight, offset = draw_normal(50, 3), draw_normal(3), draw_normal(3, seed=1)
    values = compute_gate(rows, weight, 0.5)
    gate = Gate(weight, 0.5, [Shift(offset)], [Scale(offset)])
    expected = (1 - values) * (rows + offset) + values * rows * offset
    np.testing.assert_allclose(gate(rows), expected, atol=1e-6)
    gated_offset = GatedOffset(weight, 0.5, [], offset)
    np.testing.assert_allclose(gated_offset(rows), rows + values * offset, 1e-5)
    assert gate(rows[:0]).shape == (0, 3)


def test_nested_gates_match_their_parts_computed_one_by_one():
    rows = draw_normal(80, 3)
    first, second, offset = draw_normal(3, 3)
    inner = Gate(second, 0.5, [Scale(offset), Unit()], [Shift(offset)])
    gated_offset = GatedOffset(offset, 0.2, [Unit(), inner], first)
    outer = Gate(first, 0.5, [gated_offset], [gated_offset, Scale(second)])

    unit_rows = normalize_rows(rows)
    inner_values = compute_gate(unit_rows, second, 0.5)
    branch = (1 - inner_values) * normalize_rows(unit_rows * offset)
    branch += inner_values * (unit_rows + offset) + compute_gate(rows, offset, 0.2) * first
    outer_values = compute_gate(rows, first, 0.5)
    expected = (1 - outer_values) * branch + outer_values * branch * second
    np.testing.assert_allclose(outer(rows), expected, atol=1e-5)


def test_run_steps_matches_calling_each_step_on_all_rows():
    rows, weight = draw_normal(5000, 300), draw_normal(300, 300) / 17
    gate = Gate(weight[0], 0.5, [Scale(weight[1]), Unit()], [])
    steps = [Unit(), Affine(weight, weight[2]), gate, Relu()]
    expected = original = rows.copy()
    for step in steps:
        expected = step(expected)
    np.testing.assert_allclose(run_steps(steps, rows), expected, atol=1e-6)
    np.testing.assert_array_equal(rows, original)


def test_in_subspace_keeps_the_norm_and_the_residual():
    step = InSubspace(np.eye(3, 2, dtype=np.float32), [Scale(np.float32([0, 1]))])
    np.testing.assert_allclose(step(np.float32([[3, 4, 7]])), [[0, 5, 7]], atol=1e-6)
