import numpy as np
import pytest

from wordgraft.recipes.published.training import MAX_ROUNDS, NetworkTrainer, compute_mse

torch = pytest.importorskip("torch")


def compute_loss(weights, inputs, targets):
    return compute_mse(inputs @ weights[0], targets)


def test_train_weights_stops_on_validation_rows_and_returns_best_round():
    rng = np.random.default_rng(0)
    inputs, noise = rng.standard_normal((2, 100, 80), np.float32)
    trained_on = set()
    validated_on = set()
    errors = []

    def record_training(weights, rows, targets):
        trained_on.update(rows[:, 0].tolist())
        return compute_loss(weights, rows, targets)

    def record_validation(weights, rows, targets):
        validated_on.update(rows[:, 0].tolist())
        errors.append(compute_loss(weights, rows, targets))
        return errors[-1]

    trainer = NetworkTrainer(record_training, record_validation, 1e-3, 0, rng, "cpu")
    with torch.no_grad():
        [weight] = trainer.train_weights([np.zeros((80, 80), np.float32)], inputs, noise)

    assert (len(trained_on), len(validated_on), len(trained_on | validated_on)) == (90, 10, 100)
    assert len(errors) < MAX_ROUNDS / 10
    held_out = np.isin(inputs[:, 0], list(validated_on))
    error = np.mean((inputs[held_out] @ weight - noise[held_out]) ** 2)
    assert abs(error - min(errors)) < 1e-5 < errors[-1] - error
