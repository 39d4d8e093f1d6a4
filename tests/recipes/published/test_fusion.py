import numpy as np
import pytest
from sklearn.decomposition import PCA, TruncatedSVD

from wordgraft._math.linalg import normalize_rows
from wordgraft.errors import FitError, InputError
from wordgraft.recipes.published.fusion import fuse
from wordgraft.vectors import Vectors


def make_source(count, width, seed):
    rows = np.random.default_rng(seed).standard_normal((count, width)) + 1
    return Vectors([f"w{number:02}" for number in range(count)], rows * 10**seed)


def test_concat_joins_weighted_unit_rows_by_key():
    first = Vectors(["b", "a", "only", "zero"], [[3, 4], [0, 2], [1, 1], [1, 0]])
    second = Vectors(["a", "zero", "b"], [[-5, 0], [0, 0], [1e-30, 0]])
    fused = fuse([(first, 3), (second, 1), (make_source(3, 2, 0), 0)], "concat")
    assert fused.keys == ["a", "b"]
    np.testing.assert_allclose(fused.matrix, [[0, 0.75, -0.25, 0], [0.45, 0.6, 0.25, 0]], atol=1e-6)


def test_concat_keeps_proportions_of_single_column():
    ratings = Vectors(["a", "b"], [[1], [7]])
    np.testing.assert_allclose(fuse([(ratings, 1)], "concat").matrix, [[0.2], [1.4]], atol=1e-6)


@pytest.mark.parametrize("count", [60, 12])
@pytest.mark.parametrize(
    ("method", "peer"), [("pca", PCA(5)), ("svd", TruncatedSVD(5, algorithm="arpack"))]
)
def test_fuse_reductions_match_scikit_learn(method, peer, count):
    weighted = [
        (make_source(count, 9, 0), 0.3),
        (make_source(count, 4, 1), 0.05),
        (make_source(count, 7, 2), 0.65),
    ]
    expected = peer.fit_transform(
        np.hstack([normalize_rows(vectors.matrix) * weight for vectors, weight in weighted])
    )
    fused = fuse(weighted, method, dim=5).matrix
    np.testing.assert_allclose(fused @ fused.T, expected @ expected.T, atol=1e-5)


def test_fuse_limits_dim_to_available_columns():
    assert fuse([(make_source(30, 3, 0), 1), (make_source(30, 2, 1), 1)], "pca", dim=100).width == 5


def test_fuse_aligns_synsets_with_words_from_file(tmp_path):
    photos = Vectors(["n02084071", "n02121620", "n02834778"], np.eye(3))
    Vectors(["Cat", "dogs", "fig"], [[1], [-1], [1]]).save(tmp_path / "words.bin")
    fused = fuse([(photos, 1), (tmp_path / "words.bin", 1)], "concat")
    assert fused.keys == ["Cat", "dogs"]
    np.testing.assert_allclose(fused.matrix, [[0, 0.5, 0, 0.5], [0.5, 0, 0, -0.5]])


def test_fuse_keeps_synset_keys_without_word_source():
    first = Vectors(["n02084071", "n02121620"], np.eye(2))
    second = Vectors(["n02834778", "n02121620"], np.eye(2))
    assert fuse([(first, 1), (second, 1)], "concat").keys == ["n02121620"]


def test_fuse_errors_name_cause():
    source = make_source(5, 2, 0)
    other = Vectors(["x"], [[1]], "other")
    with pytest.raises(FitError, match="vectors and other have no word in common"):
        fuse([(source, 1), (other, 1)])
    for arguments, message in [
        (([(source, 1)], "ica"), 'no fusion method "ica"'),
        (([(source, 1)], "pca", 0), "dim must be .* at least 1, got 0"),
        (([(source, -1), (source, 2)],), "weights must be non-negative"),
        (([],), "weights must be non-negative"),
        (([source, source],), "[(]vectors, weight[)] pairs"),
    ]:
        with pytest.raises(InputError, match=message):
            fuse(*arguments)
