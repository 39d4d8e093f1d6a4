from itertools import combinations

import numpy as np
import pytest

import wordgraft as wg
from wordgraft.errors import FitError
from wordgraft.papers import search_weights
from wordgraft.recipes.published.both2017 import Rebuild
from wordgraft.recipes.published.fusion import fuse

WORDS = [f"w{number}" for number in range(30)]
PAIRS = list(combinations(WORDS, 2))
SOURCES = [
    wg.Vectors(WORDS, np.random.default_rng(seed).standard_normal((30, 4 + seed)) + 0.5)
    for seed in range(3)
]


def make_benchmark(vectors):
    return wg.Benchmark("planted", PAIRS, [vectors.similarity(*pair) for pair in PAIRS])


@pytest.mark.parametrize("method", ["concat", "svd", "pca"])
@pytest.mark.parametrize("weights", [(0.25, 0.15, 0.6), (0.65, 0.35)])
def test_search_weights_recovers_planted_fusion_weights(method, weights):
    sources = SOURCES[: len(weights)]
    planted = make_benchmark(fuse(list(zip(sources, weights, strict=True)), method, dim=6))
    tuned = search_weights(sources, planted, method, dim=6)
    assert tuned == (weights, pytest.approx(1, abs=1e-5), ("planted",))


@pytest.mark.parametrize("method", ["concat", "svd", "pca"])
def test_search_weights_recovers_planted_rebuild_weights(method):
    text, *sources = SOURCES
    target = fuse([(sources[0], 0.35), (sources[1], 0.65)], method, dim=3)
    planted = make_benchmark(Rebuild().fit(text, target).apply(text))
    tuned = search_weights(sources, planted, method, dim=3, rebuild_from=text)
    assert tuned == ((0.35, 0.65), pytest.approx(1, abs=1e-5), ("planted",))


def test_search_weights_ignores_useless_source_and_tiny_set():
    tiny = wg.Benchmark("tiny", PAIRS[:3], [1, 2, 3])
    tuned = search_weights(SOURCES[:2], [make_benchmark(SOURCES[1]), tiny], "concat")
    assert (tuned.weights, tuned.tuned_on) == ((0, 1), ("planted",))
    with pytest.raises(FitError, match="30 words"):
        search_weights(SOURCES, tiny)
