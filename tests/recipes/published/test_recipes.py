import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.bundled import bundled_vectors
from wordgraft.recipes.published import training, view
from wordgraft.recipes.published.both2017 import Mask, Rebuild
from wordgraft.recipes.published.fusion import fuse, shared_space

needs_pytorch = pytest.mark.skipif(find_spec("torch") is None, reason="needs PyTorch")
RECIPES = [
    "mask-pearson",
    "mask-regression",
    "rebuild-linear",
    pytest.param("rebuild-neural", marks=needs_pytorch),
    pytest.param("view", marks=needs_pytorch),
]


@pytest.fixture(scope="module")
def text():
    sample = wg.sample()
    return wg.Vectors(sample.keys[:4000], sample.matrix[:4000, :40])


@pytest.fixture(scope="module")
def synthetic():
    words = [f"k{number}" for number in range(400)]
    return wg.Vectors(words, np.random.default_rng(0).standard_normal((400, 12)))


@pytest.mark.parametrize(
    ("recipe", "method", "weights"),
    [
        ("mask-regression", Mask(), (0.3, 0.05, 0.65)),
        ("rebuild-linear", Rebuild(), (0, 0.05, 0.95)),
    ],
)
def test_recipe_equals_method_on_published_fusion(text, recipe, method, weights):
    parts = shared_space([text, bundled_vectors("wordnet-transe"), bundled_vectors("prototypes")])
    reference = method.fit(text, fuse(list(zip(parts, weights, strict=True)), "pca", 100))
    graft = wg.fit(text, recipe)
    assert graft.taught == reference.taught
    actual, expected = (fitted.transform(text.matrix[:200]) for fitted in (graft, reference))
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe_learns_from_each_disjoint_source(recipe, synthetic, monkeypatch):
    monkeypatch.setattr(training, "MAX_ROUNDS", 20 if recipe == "view" else 5)
    # ViEW's h3 may weight its features in any way that preserves the input, so output h2.
    monkeypatch.setitem(view.LAYER_ENDS, "h3", view.LAYER_ENDS["h2"])
    text = synthetic
    words = text.keys
    first = wg.Vectors(words[:100], text.matrix[:100, :2])
    second = wg.Vectors(words[100:200], text.matrix[100:200, 2:4] + 100)
    graft = wg.fit(text, recipe, images=first, side=second, graph="none")
    assert graft.taught == set(words[:200])

    def measure_agreement(graft, features):
        """Return the correlation of untaught words' cosines with those in `features`."""
        untaught = text.matrix[200:]
        actual, expected = (
            normalize_rows(rows) for rows in (graft.transform(untaught), untaught[:, features])
        )
        pairs = np.triu_indices(len(untaught), 1)
        return np.corrcoef((actual @ actual.T)[pairs], (expected @ expected.T)[pairs])[0, 1]

    without_first = wg.fit(text, recipe, images="none", side=second, graph="none")
    without_second = wg.fit(text, recipe, images=first, graph="none")
    assert measure_agreement(graft, [0, 1]) > measure_agreement(without_first, [0, 1]) + 0.03
    assert measure_agreement(graft, [2, 3]) > measure_agreement(without_second, [2, 3]) + 0.03


def test_recipe_accepts_single_column_of_positive_ratings(text):
    ratings = wg.Vectors(text.keys[:300], text.matrix[:300, :1] + 100)
    graft = wg.fit(text, "rebuild-linear", side=ratings, images="none", graph="none")
    predicted = graft.transform(text.matrix[300:])[:, -1]
    assert abs(np.corrcoef(predicted, text.matrix[300:, 0])[0, 1]) > 0.6


def test_graph_adds_training_words_only_without_images(synthetic):
    graph = wg.Vectors(synthetic.keys[150:250], synthetic.matrix[150:250, :3])
    images = wg.Vectors(synthetic.keys[:200], synthetic.matrix[:200, 3:6])
    assert wg.fit(synthetic, "rebuild-linear", images="none", graph=graph).taught == set(graph.keys)
    assert wg.fit(synthetic, "rebuild-linear", images=images, graph=graph).taught == set(
        images.keys
    )


def test_only_network_recipes_need_pytorch(synthetic, tmp_path):
    synthetic.save(tmp_path / "text.bin")
    wg.Vectors(synthetic.keys, synthetic.matrix[:, :3]).save(tmp_path / "images.bin")
    code = """
import sys
sys.modules["torch"] = sys.modules["sklearn"] = None
import wordgraft
for recipe in "mask-pearson", "rebuild-linear", "view":
    try:
        print(wordgraft.fit("text.bin", recipe, images="images.bin", graph="none").width)
    except wordgraft.WordgraftError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    mask, rebuilt, error = run.stdout.splitlines()
    assert (mask, rebuilt) == ("12", "15")
    assert "[neural]" in error
