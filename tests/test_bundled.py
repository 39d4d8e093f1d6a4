import numpy as np
import pytest

import wordgraft as wg
from wordgraft import bundled
from wordgraft._math.linalg import normalize_rows
from wordgraft._math.sparse import build_sparse, combine_rows


@pytest.mark.parametrize("max_code", [5, 127])
def test_saved_table_loads_within_half_a_quantization_step(tmp_path, monkeypatch, max_code):
    matrix = np.random.default_rng(0).standard_normal((4, 8), np.float32)
    matrix[2] = 0
    bundled.save_table(wg.Vectors(list("abcé"), matrix), tmp_path / "small.safetensors", max_code)
    monkeypatch.setattr(bundled, "DATA", tmp_path)
    table = bundled.load_table("small")
    assert table.keys == list("abcé")
    errors = abs(table.rows[:] - matrix).max(axis=1)
    assert (errors <= 0.501 * abs(matrix).max(axis=1) / max_code).all()


def test_combine_rows_equals_the_dense_product():
    table = bundled.load_table("sample")
    weights = build_sparse([0, 0, 2], [900, 5, 5], [2, -1, 0.5], (3, len(table.keys)))
    assert np.allclose(combine_rows(weights, table.rows), weights @ wg.sample().matrix, atol=1e-5)


def test_synset_table_has_wordnet_order_and_the_word_table_axes():
    wordnet = wg.WordNet.bundled()
    synsets = bundled.load_table("concepts/synsets")
    assert synsets.keys == wordnet.ids
    words = bundled.load_table("concepts/words")
    lemmas = ["giraffe", "violin", "whisper", "angry"]
    word_rows = words.take(lemmas).matrix
    synset_rows = synsets.rows[np.array([wordnet.synsets_of(lemma)[0] for lemma in lemmas])]
    cosines = normalize_rows(word_rows)[:, : synset_rows.shape[1]] @ synset_rows.T
    assert (cosines > 0.5).tolist() == np.eye(len(lemmas), dtype=bool).tolist()
