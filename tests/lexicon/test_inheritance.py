import numpy as np

from wordgraft._math.linalg import normalize_rows
from wordgraft.formats.keys import build_word_table
from wordgraft.lexicon.inheritance import compute_inheritance
from wordgraft.lexicon.vocabulary import Vocabulary
from wordgraft.lexicon.wordnet import load_english_lexicon


def test_variant_inherits_only_if_its_vector_agrees_with_the_lemma():
    keys = ["see", "sees", "seed", "Coffee", "coffee", "Apple", "apple"]
    rows = np.eye(7, dtype=np.float32)
    rows[1] += rows[0]
    rows[3] += rows[4]
    rows[5] += 0.3 * rows[6]
    vocabulary = Vocabulary.from_words(build_word_table(keys), load_english_lexicon())
    expected = np.zeros((7, 7))
    expected[[1, 3], [0, 4]] = 1
    weights = compute_inheritance(vocabulary, normalize_rows(rows))
    np.testing.assert_allclose(weights.toarray(), expected)
