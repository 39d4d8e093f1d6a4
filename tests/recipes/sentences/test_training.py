import numpy as np
import pytest
from scipy.sparse import random_array

from wordgraft._math.linalg import normalize_rows
from wordgraft.recipes.sentences import training
from wordgraft.recipes.sentences.teacher import solve_sparse_ridge
from wordgraft.recipes.sentences.training import SpanLoss, TeacherLoss, train_rows
from wordgraft.vectors.texts import Tokens

TOPIC_COUNT = 60
TOPIC_SIZE = 50
TOKEN_COUNT = TOPIC_COUNT * TOPIC_SIZE


def sample_normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def sample_counts(text_count, token_count):
    return (
        random_array((text_count, token_count), density=0.2, dtype=np.float32, rng=0).tocsr().ceil()
    )


def sample_documents(document_count, has_topics=True):
    """Return documents of 30 distinct tokens, from one block of TOPIC_SIZE tokens or from all."""
    random = np.random.default_rng(0)
    topics = random.integers(TOPIC_COUNT, size=(document_count, 1 if has_topics else 30))
    permutations = random.random((document_count, TOPIC_SIZE)).argsort(axis=1)
    tokens = TOPIC_SIZE * topics + permutations[:, :30]
    return Tokens.from_lists(tokens.tolist())


def test_span_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(training, "KEPT_SPAN_FRACTION", 0)
    loss = SpanLoss(sample_documents(12), 2, TOKEN_COUNT, seed=0)
    rows = sample_normal(1, TOKEN_COUNT, 8)
    counts, by_sum = loss.compute_gradient(rows, np.random.default_rng(0))
    labels = np.repeat(np.arange(10), training.SPANS_PER_DOCUMENT)

    def compute_loss(rows):
        spans, documents = np.split(counts @ rows, [len(labels)])
        candidates = np.tile(documents, (len(labels), 1, 1))
        candidates[np.arange(len(labels)), labels] -= spans
        candidates /= np.linalg.norm(candidates, axis=2, keepdims=True)
        logits = np.vecdot(candidates, normalize_rows(spans)[:, None]) / training.TEMPERATURE
        return np.sum(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels])

    step = 1e-2 * sample_normal(2, TOKEN_COUNT, 8)
    expected = (compute_loss(rows + step) - compute_loss(rows - step)) * training.TEMPERATURE / 2
    assert np.vdot(counts.T @ by_sum, step) == pytest.approx(expected, rel=0.02)


def test_train_rows_finds_planted_topics_and_keeps_unused_row():
    rows = normalize_rows(sample_normal(1, TOKEN_COUNT + 1, 32))
    result = train_rows(rows, [SpanLoss(sample_documents(600), 60, len(rows), seed=0)], seed=0)
    assert result.scores[0] > result.initial_scores[0] + 0.2
    topics = normalize_rows(result.rows[:-1]).reshape(TOPIC_COUNT, TOPIC_SIZE, -1)
    nearest_topics = (topics[:, 0] @ topics[:, 1:].mean(axis=1).T).argmax(axis=1)
    assert np.mean(nearest_topics == np.arange(TOPIC_COUNT)) > 0.5
    np.testing.assert_array_equal(result.rows[-1], rows[-1])


def test_train_rows_keeps_rows_if_documents_have_no_structure():
    rows = normalize_rows(sample_normal(1, TOKEN_COUNT, 32))
    loss = SpanLoss(sample_documents(1500, has_topics=False), 150, len(rows), seed=0)
    result = train_rows(rows, [loss], seed=0)
    assert result.step_count == 0
    assert result.rows is rows


def test_span_loss_never_trains_on_held_out_documents():
    documents = Tokens.from_lists([[index] * 30 for index in range(40)])
    loss = SpanLoss(documents, 10, 40, seed=0)
    counts, _ = loss.compute_gradient(sample_normal(1, 40, 4), np.random.default_rng(0))
    assert set(counts.indices) == set(range(10, 40))


def test_teacher_loss_recovers_planted_rows_from_rotated_teacher():
    counts = sample_counts(2000, 40)
    planted = normalize_rows(sample_normal(1, 40, 16))
    planted -= planted.mean(axis=0)
    rotation = np.linalg.qr(sample_normal(3, 24, 16))[0].T
    rows = normalize_rows(planted + 0.2 * sample_normal(2, 40, 16))
    result = train_rows(rows, [TeacherLoss(counts, counts @ planted @ rotation, 200, rows)], seed=0)
    assert result.initial_scores[0] < 0.9
    assert result.scores[0] > 0.98


def test_solve_sparse_ridge_matches_dense_solution():
    design = sample_counts(60, 12)
    target = sample_normal(1, 60, 3)
    dense = design.toarray()
    expected = np.linalg.solve(dense.T @ dense + 0.5 * np.eye(12), dense.T @ target)
    np.testing.assert_allclose(solve_sparse_ridge(design, target, 0.5, 20), expected, atol=1e-4)
    assert not solve_sparse_ridge(design, 0 * target, 0.5).any()
