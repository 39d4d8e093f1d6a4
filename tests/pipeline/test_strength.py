"""A fit changes only what was asked for, and reports how much that was."""

import warnings

import numpy as np
import pytest

import wordgraft as wg
from wordgraft._math.linalg import compute_norms, normalize_rows
from wordgraft.bundled import bundled_vectors

RANDOM = np.random.default_rng(0)
IDS = [f"item{number:04}" for number in range(600)]
ITEMS = wg.Vectors(IDS, 1 + RANDOM.standard_normal((600, 16)) * np.geomspace(4, 0.2, 16), "items")
SIDE = wg.Vectors(IDS[:300], ITEMS.matrix[:300, :6] + RANDOM.standard_normal((300, 6)), "side")
BUNDLED_KINDS = "wordnet", "teacher", "images"


def compute_distances(first, second):
    return compute_norms(first.matrix - second.matrix) / compute_norms(second.matrix)


@pytest.mark.parametrize("recipe", ["default", "sentences", "rebuild-linear"])
def test_zero_weights_return_the_input_words(english, recipe):
    kinds = ("images", "graph") if recipe == "rebuild-linear" else BUNDLED_KINDS
    graft = wg.fit(english, recipe, weight=dict.fromkeys(kinds, 0))
    np.testing.assert_array_equal(graft.apply(english).matrix, english.matrix)
    assert not graft.taught
    assert graft.provenance["sources"] == []
    assert graft.provenance["neighbors_changed"]["fraction"] == 0


def test_zero_weight_returns_the_input_items():
    result = wg.enrich(ITEMS, side=SIDE, weight={"side": 0})
    np.testing.assert_array_equal(result.matrix, ITEMS.matrix)


def test_source_with_zero_weight_is_switched_off(english):
    result = wg.enrich(english, weight={"teacher": 0})
    np.testing.assert_allclose(result.matrix, wg.enrich(english, teacher=False).matrix, atol=1e-3)


@pytest.mark.parametrize("weight", [0.01, 0.5])
def test_small_weights_interpolate_from_the_input(english, english_graft, weight, tmp_path):
    wg.fit(english, weight=dict.fromkeys(BUNDLED_KINDS, weight)).save(tmp_path / "graft")
    result = wg.Graft.load(tmp_path / "graft").apply(english)
    start, end = normalize_rows(english.matrix), normalize_rows(english_graft.apply(english).matrix)
    expected = normalize_rows((1 - weight) * start + weight * end)
    np.testing.assert_allclose(normalize_rows(result.matrix), expected, atol=2e-3)
    assert compute_distances(result, english).max() < 2.5 * weight


def test_change_of_items_grows_with_the_weight():
    distances = [
        compute_distances(wg.enrich(ITEMS, side=SIDE, weight={"side": weight}), ITEMS).mean()
        for weight in (0.01, 0.3, 0.99, 1, 4)
    ]
    assert distances == sorted(distances)
    assert distances[0] < 0.01
    assert distances[3] - distances[2] < 0.01


def test_items_are_centered_and_not_whitened():
    unit_rows = normalize_rows(ITEMS.matrix)
    centered = normalize_rows(unit_rows - unit_rows.mean(axis=0))
    cosines = np.vecdot(normalize_rows(wg.enrich(ITEMS, side=SIDE).matrix), centered)
    assert cosines.min() > 0.95


def test_wide_embedding_moves_items_further_than_as_many_tags():
    items = wg.Vectors(IDS, RANDOM.standard_normal((600, 64)))
    embedding, tags = (
        wg.Vectors(IDS, rows) for rows in (items.matrix[:, ::-1] ** 3, items.matrix > 0.8)
    )
    noisy = wg.Vectors(IDS, embedding.matrix + 4 * RANDOM.standard_normal((600, 64)))
    far, near = (
        compute_distances(wg.enrich(items, side=side), items).mean() for side in (noisy, tags)
    )
    assert far > 2 * near


def test_bundled_images_do_not_teach_themselves():
    prototypes = bundled_vectors("prototypes").select_rows(np.arange(0, 20_000, 5))
    labels = wg.Vectors(prototypes.keys, prototypes.matrix[:, :8], "labels")
    assert [check.source for check in wg.fit(prototypes, side=labels).checks] == ["labels"]


def test_bundled_sources_are_not_reported_for_items():
    with warnings.catch_warnings(action="error"):
        assert [check.source for check in wg.fit(ITEMS, side=SIDE).checks] == ["side"]
    with pytest.warns(wg.WordgraftWarning, match="Left out bundled graph"):
        wg.fit(ITEMS, side=SIDE, graph="bundled")


def test_neighbor_change_matches_exact_search():
    graft = wg.fit(ITEMS, side=SIDE)
    before, after = (vectors.neighbours(IDS) for vectors in (ITEMS, graft.apply(ITEMS)))
    retained = [len(dict(old).keys() & dict(new)) for old, new in zip(before, after, strict=True)]
    fraction = graft.provenance["neighbors_changed"]["fraction"]
    assert fraction == pytest.approx(1 - np.mean(retained) / 10, abs=0.03)
