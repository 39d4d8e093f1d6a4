import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("pyoxigraph")

from wordgraft.graph import kernels
from wordgraft.graph.kernels import Batches, Parameters, UpdateRule

ENTITIES, WIDTH, NEGATIVES = 12, 19, 7


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 70), st.booleans())
def test_sum_differences_matches_numpy(height, count, width, l1):
    queries, rows = np.split(
        np.random.default_rng(0).random((height + count, width), "f"), [height]
    )
    out = np.full((height, count + 1), -1, "f")
    kernels.sum_differences(queries, rows, l1, out)
    expected = (np.abs(queries[:, None] - rows) ** (1 if l1 else 2)).sum(axis=2)
    np.testing.assert_allclose(out[:, :-1], expected, rtol=1e-5)
    assert (out[:, -1] == -1).all()


def make_example(direction):
    rng = np.random.default_rng(direction)
    vectors = (rng.normal(0, 0.4, (count, WIDTH)).astype("f") for count in (ENTITIES, 2))
    model = Parameters(*vectors, np.full(ENTITIES, 0.5, "f"), np.full(2, 0.5, "f"))
    # A repeated entity, a loop, and an answer among the negatives.
    pairs = np.int32([[0, 1], [2, 1], [3, 3], [4, 5], [1, 6]])
    negatives = np.int32([[1, 7, 8, 8, 9, 10, 4]])
    corrections = rng.normal(-0.5, 0.5, (1, NEGATIVES + 1)).astype("f")
    return model, pairs, Batches(np.int32([[direction, 0, len(pairs)]]), negatives, corrections)


def compute_reference_loss(rows, ids, corrections, rule):
    """Compute the loss of `rows`: negatives, answers, anchors and the translation."""

    def compute_distance(difference):
        return (
            np.abs(difference).sum(-1) / WIDTH**0.5
            if rule.l1
            else np.linalg.norm(difference, axis=-1)
        )

    size = (len(ids) - NEGATIVES) // 2
    loss = 0
    for answer in range(NEGATIVES, NEGATIVES + size):
        anchor = answer + size
        query = rows[anchor] + rows[-1]
        negatives = [*range(NEGATIVES), anchor]
        logits = (
            compute_distance(query - rows[answer])
            - compute_distance(query - rows[negatives])
            - corrections
        )
        logits = logits[ids[negatives] != ids[answer]]
        if rule.is_original:
            loss += np.maximum(logits, 0).sum() / NEGATIVES
        else:
            loss += np.log1p(np.exp(logits).sum())
    return loss


def compute_reference_gradients(model, pairs, batches, rule):
    """Compute central differences, for each use of an entity and for the translation."""
    direction = batches.slices[0, 0]
    ids = np.concatenate([batches.negatives[0], pairs[:, 1 - direction], pairs[:, direction]])
    rows = np.vstack([model.entities[ids], model.translations[direction]]).astype(float)
    gradients = np.zeros_like(rows)
    for cell in np.ndindex(rows.shape):
        step = np.zeros_like(rows)
        step[cell] = 1e-6
        above = compute_reference_loss(rows + step, ids, batches.corrections[0], rule)
        below = compute_reference_loss(rows - step, ids, batches.corrections[0], rule)
        gradients[cell] = (above - below) / 2e-6
    return ids, gradients[:-1], gradients[-1]


def apply_reference_step(model, pairs, batches, rule):
    def apply_adagrad(rows, history, row, gradient, decay):
        if gradient.any():
            history[row] += gradient @ gradient
            rows[row] -= rule.rate / history[row] ** 0.5 * (gradient + decay * rows[row])

    direction = batches.slices[0, 0]
    ids, gradients, shared = compute_reference_gradients(model, pairs, batches, rule)
    for k, (entity, gradient) in enumerate(zip(ids, gradients, strict=True)):
        apply_adagrad(
            model.entities, model.entity_history, entity, gradient, rule.decay * (k >= NEGATIVES)
        )
    apply_adagrad(model.translations, model.translation_history, direction, shared, 0)
    if rule.is_original:
        model.translations[1 - direction] = -model.translations[direction]
        model.entities[ids] /= np.linalg.norm(model.entities[ids], axis=1, keepdims=True)


@pytest.mark.parametrize("direction", [0, 1])
@pytest.mark.parametrize("is_original", [False, True])
@pytest.mark.parametrize("l1", [False, True])
def test_train_batches_matches_reference_step(l1, is_original, direction):
    rule = UpdateRule(l1, is_original, *np.float32([0.5, 0.1, 0]))
    fast, reference = make_example(direction), make_example(direction)
    kernels.train_batches(*fast, rule)
    apply_reference_step(*reference, rule)
    assert np.abs(fast[0].entities - make_example(direction)[0].entities).max() > 0.05
    for actual, expected in zip(fast[0], reference[0], strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-3, rtol=2e-3)


def test_min_gradient_preserves_step_direction():
    steps = []
    for min_gradient in (0, 0.1):
        model, *data = make_example(0)
        kernels.train_batches(
            model, *data, UpdateRule(False, False, *np.float32([0.5, 0, min_gradient]))
        )
        steps.append((model.entities - make_example(0)[0].entities).ravel())
    assert 0.9 < np.corrcoef(steps)[0, 1] < 1
