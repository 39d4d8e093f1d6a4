"""One suite over all of the papers' methods, on a planted signal."""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest

from wordgraft._math.linalg import normalize_rows
from wordgraft.errors import FitError, InputError
from wordgraft.graft.graft import Graft
from wordgraft.recipes.published import training
from wordgraft.recipes.published.both2017 import Mask, Rebuild
from wordgraft.recipes.published.view import View
from wordgraft.vectors import Vectors

needs_pytorch = pytest.mark.skipif(find_spec("torch") is None, reason="needs PyTorch")
NETWORKS = [
    pytest.param(Rebuild(hidden=10), id="rebuild-neural", marks=needs_pytorch),
    pytest.param(View(), id="view", marks=needs_pytorch),
]
METHODS = [
    pytest.param(Mask("pearson"), id="mask-pearson"),
    pytest.param(Mask("regression"), id="mask-regression"),
    pytest.param(Rebuild(), id="rebuild-linear"),
    *NETWORKS,
]
every_method = pytest.mark.parametrize("method", METHODS)
every_network = pytest.mark.parametrize("method", NETWORKS)

TAUGHT = 400
WIDTH = 16
SIGNAL = 4
rng = np.random.default_rng(0)
WORDS = [f"w{number:03}" for number in range(TAUGHT + 150)]
TEXT = Vectors(WORDS, rng.standard_normal((len(WORDS), WIDTH)))
# TRUTH is a rotation of four of the text's features, and independent of the other twelve.
TRUTH = TEXT.matrix[:, :SIGNAL] @ np.linalg.qr(rng.standard_normal((WIDTH, SIGNAL))).Q.T
TARGET = Vectors(WORDS[:TAUGHT], TRUTH[:TAUGHT] + 0.1 * rng.standard_normal((TAUGHT, WIDTH)))


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(training, "MAX_ROUNDS", 15)


def measure_agreement(matrix):
    """Return the correlation of the untaught words' cosines with those in TRUTH."""
    actual, expected = (
        normalize_rows(rows[TAUGHT:].astype(np.float32)) for rows in (matrix, TRUTH)
    )
    pairs = np.triu_indices(len(actual), 1)
    return np.corrcoef((actual @ actual.T)[pairs], (expected @ expected.T)[pairs])[0, 1]


@cache
def fit_cached(method):
    return method.fit(TEXT, TARGET)


def measure_gain(method, text=TEXT, target=TARGET):
    graft = fit_cached(method) if text is TEXT and target is TARGET else method.fit(text, target)
    return measure_agreement(graft.apply(text).matrix) - measure_agreement(TEXT.matrix)


@every_method
def test_method_recovers_planted_signal_on_untaught_words(method):
    assert measure_gain(method) > 0.1


@every_method
def test_method_gains_nothing_from_shuffled_target(method):
    shuffles = (np.random.default_rng(seed).permutation(TARGET.matrix) for seed in range(3))
    assert (
        np.mean([measure_gain(method, target=Vectors(TARGET.keys, item)) for item in shuffles])
        < 0.03
    )


@every_method
def test_fit_is_deterministic_for_any_row_order(method, tmp_path):
    reversed_target = Vectors(TARGET.keys[::-1], TARGET.matrix[::-1])
    fit_cached(method).save(tmp_path / "a")
    method.fit(TEXT, reversed_target).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@needs_pytorch
def test_saved_grafts_apply_without_pytorch(tmp_path):
    TEXT.save(tmp_path / "text.bin")
    grafts = {case.id: fit_cached(*case.values) for case in METHODS}
    for name, graft in grafts.items():
        graft.save(tmp_path / name)
    code = """
import sys
sys.modules["torch"] = None
import numpy, wordgraft
for name in sys.argv[1:]:
    numpy.save(name, wordgraft.Graft.load(name).apply("text.bin").matrix)
"""
    subprocess.run([sys.executable, "-c", code, *grafts], cwd=tmp_path, check=True)
    for name, graft in grafts.items():
        assert Graft.load(tmp_path / name).taught == set(TARGET.keys)
        expected = graft.apply(TEXT).matrix
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), expected, atol=1e-6)


@every_method
def test_fit_is_invariant_to_input_scale(method):
    expected = measure_gain(method)
    for scale in 1e-30, 1e30:
        text, target = (Vectors(item.keys, item.matrix * scale) for item in (TEXT, TARGET))
        assert measure_gain(method, text, target) == pytest.approx(expected, abs=0.01)


@every_method
def test_fit_handles_constant_and_duplicate_float16_columns(method):
    def add_degenerate_columns(vectors):
        rows = vectors.matrix
        ones = np.ones((len(vectors), 1))
        columns = np.hstack([rows, rows[:, -1:], rows[:, :1], ones, 0 * ones])
        return Vectors(vectors.keys, columns.astype(np.float16))

    assert measure_gain(method, add_degenerate_columns(TEXT), add_degenerate_columns(TARGET)) > 0.1


@every_method
def test_fit_preserves_text_with_fewer_words_than_dimensions(method):
    text = Vectors(WORDS, np.random.default_rng(1).standard_normal((len(WORDS), 64)))
    before = text.matrix
    after = method.fit(text, TARGET.take(WORDS[:25])).apply(text).matrix
    cosines = [
        (normalize_rows(rows[25:]) @ normalize_rows(rows[-1:]).T)[:-1, 0]
        for rows in (before, after)
    ]
    assert np.corrcoef(*cosines)[0, 1] > 0.4


@every_method
def test_fit_rejects_few_words_and_constant_target(method):
    with pytest.raises(FitError, match="have 5 words in common"):
        method.fit(TEXT, TARGET.take(WORDS[:5]))
    with pytest.raises(FitError, match="flat gives all shared words the same direction"):
        method.fit(TEXT, Vectors(WORDS, np.abs(TEXT.matrix[:, :1]), "flat"))


@every_network
def test_network_depends_on_seed(method):
    first, second = (fit_cached(replace(method, seed=seed)).apply(TEXT) for seed in (0, 1))
    assert not np.allclose(first.matrix, second.matrix, atol=1e-3)


@every_network
def test_fit_rejects_unavailable_device(method):
    for device in "abacus", "cuda:99":
        with pytest.raises(InputError, match=device):
            replace(method, device=device).fit(TEXT, TARGET)


@every_network
def test_fit_trains_on_requested_gpu(method):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    torch.cuda.reset_peak_memory_stats()
    assert measure_gain(replace(method, device="cuda")) > 0.1
    assert torch.cuda.max_memory_allocated() > 0


@pytest.mark.parametrize(
    ("create_method", "message"),
    [
        (lambda: Mask("spearman"), 'no estimator "spearman"'),
        (lambda: Rebuild(hidden=-1), "hidden must be .* at least 0, got -1"),
        (lambda: View(layer="h1"), 'no layer "h1"'),
        (lambda: View(reduction="ica"), 'no reduction "ica"'),
        (lambda: View(visual_weight=float("nan")), "visual_weight must be .* got nan"),
        (lambda: View(text_weight=0, visual_weight=0), "both 0"),
    ],
)
def test_method_rejects_invalid_settings(create_method, message):
    with pytest.raises(InputError, match=message):
        create_method()


@needs_pytorch
def test_view_output_width_follows_layer():
    wide = Vectors(TARGET.keys, np.tile(TARGET.matrix, 3))
    assert View("h2", "raw").fit(TEXT, wide).width == 3 * WIDTH
    assert View("h3", "raw").fit(TEXT, wide).width == WIDTH
    for reduction in "pca", "autoencoder":
        rows = View("h2", reduction, visual_dim=20).fit(TEXT, wide).apply(TEXT).matrix
        assert rows.shape[1] == 20
        assert measure_agreement(rows) > measure_agreement(TEXT.matrix) + 0.1


@needs_pytorch
def test_view_gain_increases_with_visual_weight():
    gains = [measure_gain(View("h2", visual_weight=weight)) for weight in (0, 0.3, 3)]
    assert gains[0] < 0.03 < gains[1] < gains[2]
