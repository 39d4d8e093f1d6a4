import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from wordgraft._math.linalg import normalize_rows
from wordgraft.bundled import bundled_vectors, sample
from wordgraft.recipes.published import training
from wordgraft.recipes.published.both2017 import Rebuild
from wordgraft.vectors import Vectors

WORDS = [f"w{number}" for number in range(900)]
TEXT = Vectors(WORDS, np.random.default_rng(0).standard_normal((900, 6)) + 0.5)


def test_linear_rebuild_matches_linear_regression():
    inputs = normalize_rows(TEXT.matrix)
    target = inputs[:, :3] + np.random.default_rng(1).standard_normal((900, 3), np.float32)
    predicted = LinearRegression().fit(inputs, target).predict(inputs)
    enriched = Rebuild().fit(TEXT, Vectors(WORDS, target)).apply(TEXT)
    np.testing.assert_allclose(
        enriched.matrix, np.hstack([inputs, normalize_rows(predicted)]), atol=1e-3
    )


def test_neural_rebuild_learns_nonlinear_target(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(training, "MAX_ROUNDS", 25)
    magnitudes = np.abs(normalize_rows(TEXT.matrix - 0.5)[:, :4])
    target = magnitudes - magnitudes.mean(axis=0)
    text = Vectors(WORDS, TEXT.matrix - 0.5)

    def measure_held_out_cosine(method):
        graft = method.fit(text, Vectors(WORDS[:700], target[:700]))
        return np.vecdot(
            graft.transform(text.matrix[700:])[:, 6:], normalize_rows(target[700:])
        ).mean()

    assert measure_held_out_cosine(Rebuild()) < 0.2
    assert measure_held_out_cosine(Rebuild(hidden=10)) > 0.8


def test_rebuild_accepts_target_keyed_by_synsets():
    graft = Rebuild().fit(sample(), bundled_vectors("prototypes"))
    assert {"dog", "bicycle"} <= graft.taught
    assert graft.taught.isdisjoint({"the", "because", "n02084071"})
