"""Rebuild the teacher table: a row for each common English word, distilled from a sentence model.

    pip install ".[teacher]" spacy-lookups-data
    python scripts/build_teacher.py --glove glove-343k.bin --wordnet DIRECTORY --cache DIRECTORY

The sum of a text's rows points about where the model's vector for that text does. The texts are the
words on their own, and the examples and definitions in Princeton's WordNet 3.0 database files.
Encoding them takes about 20 minutes on one core, and the cache keeps the result.
"""

import argparse
from pathlib import Path

import numpy as np
from teacher_distillation import distill_rows
from teacher_texts import encode_with_teacher, read_wordnet_texts
from teacher_words import select_common_words

from wordgraft._math.linalg import (
    Matrix,
    center_and_normalize,
    compute_norms,
    compute_principal_axes,
    normalize_rows,
    scale_rows,
    scale_to_norms,
)
from wordgraft._math.linear_maps import fit_ridge, fit_whitening
from wordgraft.bundled import DATA, save_table
from wordgraft.recipes.sentences.weights import compute_sif_weights, estimate_zipf_frequencies
from wordgraft.vectors import Vectors, load
from wordgraft.vectors.texts import TextEncoder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORD_COUNT = 45_000
DIMENSION = 256
EPOCH_COUNT = 3
# The model reads a bare word as pieces, and takes "manger" for a kind of "man". GloVe does not.
GLOVE_WEIGHT = 0.45


def compute_glove_rows(glove: Vectors, word_vectors: Vectors) -> Matrix:
    """Return whitened GloVe rows. Missing rows are predicted from `word_vectors`."""
    known = [row for row, word in enumerate(word_vectors.keys) if word in glove]
    known_rows = normalize_rows(glove[[word_vectors.keys[row] for row in known]])
    known_rows = normalize_rows(fit_whitening(known_rows, 0.5)(known_rows))
    rows = fit_ridge(word_vectors.matrix[known], known_rows)(word_vectors.matrix)
    rows[known] = known_rows
    return rows


def build_table(glove: Vectors, words: list[str], texts: list[str], cache: Path) -> Vectors:
    word_vectors = Vectors(words, center_and_normalize(encode_with_teacher(MODEL, words, cache)))
    glove_rows = compute_glove_rows(glove, word_vectors)
    target = center_and_normalize(encode_with_teacher(MODEL, texts, cache))
    counts = TextEncoder(word_vectors).count_tokens(texts)
    weights = compute_sif_weights(estimate_zipf_frequencies(np.arange(len(words))))

    # One linear map initializes every row, even for a word that occurs in no text.
    features = scale_rows(np.hstack([word_vectors.matrix, glove_rows]), weights)
    initial_rows = scale_to_norms(
        features @ fit_ridge(normalize_rows(counts @ features), target).weight, weights
    )
    trained = distill_rows(counts, target, initial_rows, EPOCH_COUNT)

    directions = normalize_rows(trained)
    concatenated = np.hstack(
        [normalize_rows(fit_whitening(directions, 0.25)(directions)), GLOVE_WEIGHT * glove_rows]
    )
    return Vectors(
        words,
        scale_to_norms(
            concatenated @ compute_principal_axes(concatenated, DIMENSION), compute_norms(trained)
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--glove", type=Path, required=True)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--cache", type=Path, required=True)
    options = parser.parse_args()
    glove = load(options.glove)
    examples, definitions = read_wordnet_texts(options.wordnet)
    dictionary = examples + [definition for _, definition in definitions]
    words = select_common_words(WORD_COUNT, MODEL, dictionary, glove)
    selected = set(words)
    texts = examples + [
        f"{lemmas}: {definition}"
        for lemmas, definition in definitions
        if selected.intersection(lemmas.lower().split(", "))
    ]
    table = build_table(glove, words, texts, options.cache)
    save_table(table, DATA / "teacher.safetensors")


if __name__ == "__main__":
    main()
