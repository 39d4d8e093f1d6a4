import numpy as np
import pytest

from wordgraft._math.linalg import normalize_rows
from wordgraft.sources.self_check import check_source


@pytest.mark.parametrize("row_count", [40, 300, 3000])
def test_self_check_passes_signal_and_fails_noise(row_count):
    def draw_normal(*shape, seed=0):
        return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)

    indices = np.arange(row_count)
    for seed in range(10):
        inputs = normalize_rows(draw_normal(row_count, 12, seed=seed))
        signal, noise = inputs @ draw_normal(12, 5), draw_normal(row_count, 5, seed=seed)
        assert check_source("signal", row_count, inputs, indices, signal, seed).passed
        assert not check_source("noise", row_count, inputs, indices, noise, seed).passed
