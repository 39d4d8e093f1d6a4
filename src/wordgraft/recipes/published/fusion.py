"""The words that several sources share, and their fusion as in Both, Thoma and Rettinger (2017)."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Literal, get_args

import numpy as np
import polars as pl

from wordgraft._math.linalg import (
    Matrix,
    compute_principal_axes,
    find_nonzero_rows,
    normalize_features,
)
from wordgraft._runtime.validation import check_at_least, check_choice
from wordgraft.errors import FitError, InputError
from wordgraft.lexicon import Lexicon
from wordgraft.lexicon.alignment import align_vectors
from wordgraft.lexicon.languages import load_lexicon
from wordgraft.vectors import Vectors, VectorSource, open_vectors
from wordgraft.vectors.lookup import VectorsLike

Fusion = Literal["concat", "svd", "pca"]

FUSED_DIMENSION = 100


def shared_space(sources: Iterable[VectorsLike], *, language: str = "en") -> list[Vectors]:
    """Restrict several sources to the keys that all of them have. A zero row counts as missing.

    Only rows that may match the smallest source are read, so the others can be of any size.

    Args:
        sources: Vectors, or their files.
        language: The code of the words' language, which is used only to align synset ids.

    Returns:
        Each source's rows for the same sorted keys, spelled as in the first source of words.

    Raises:
        InputError: A file cannot be read, or `language` is unknown.
    """
    opened = [open_vectors(source) for source in sources]
    smallest = min(opened, key=lambda source: source.count or float("inf"))
    keys = smallest.get_word_table()["key"]
    parts = [source.filter_rows(pl.col("key").is_in(keys.implode())) for source in opened]
    if any(len(part) < len(keys) for part in parts):
        parts = _align_by_lexicon(opened, smallest, load_lexicon(language))
    key_sets = [set(compress(part.keys, find_nonzero_rows(part.matrix))) for part in parts]
    shared = sorted(set.intersection(*key_sets))
    return [Vectors(shared, part[shared], part.name) for part in parts]


def fuse(
    sources: Sequence[tuple[VectorsLike, float]],
    method: Fusion = "pca",
    dim: int = FUSED_DIMENSION,
    *,
    language: str = "en",
) -> Vectors:
    """Concatenate weighted sources on their shared words, and optionally reduce the result.

    Each row is normalized and multiplied by its source's fraction of the total weight. A source
    with one column is scaled to a root mean square of one instead.

    Args:
        sources: Pairs of vectors (or their file) and a non-negative weight.
        method: "concat", "svd" or "pca".
        dim: The maximum dimension after "svd" or "pca".
        language: The code of the words' language, which is used only to align synset ids.

    Returns:
        The fused vectors.

    Raises:
        InputError: A source, a weight, `method` or `dim` is invalid.
        FitError: The sources have no word in common.
    """
    check_choice("fusion method", method, get_args(Fusion))
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in sources):
        raise InputError("sources must be (vectors, weight) pairs: [(photos, 0.9), (graph, 0.1)].")
    weights = [weight for _, weight in sources]
    if not (all(0 <= weight < np.inf for weight in weights) and any(weights)):
        raise InputError(f"weights must be non-negative with one or more positive, got {weights}.")
    parts = shared_space([source for source, weight in sources if weight], language=language)
    if not len(parts[0]):
        names = " and ".join(part.name for part in parts)
        raise FitError(f"{names} have no word in common. Key them by words or synset ids.")
    rows = concatenate_weighted([part.matrix for part in parts], list(filter(None, weights)))
    return Vectors(parts[0].keys, reduce_rows(rows, method, dim), "fused")


def concatenate_weighted(parts: Sequence[Matrix], weights: Sequence[float]) -> Matrix:
    """Normalize each of `parts`, scale it by its fraction of `weights`, and stack the columns."""
    pairs = zip(parts, np.divide(weights, sum(weights)).tolist(), strict=True)
    return np.hstack([normalize_features(part) * fraction for part, fraction in pairs])


def reduce_rows(rows: Matrix, method: Fusion, dim: int = FUSED_DIMENSION) -> Matrix:
    """Project `rows` onto at most `dim` axes, or return them unchanged for "concat"."""
    if method == "concat":
        return rows
    center, axes = fit_projection(rows, method, dim)
    return (rows - center) @ axes


def fit_projection(rows: Matrix, method: Fusion, dim: int) -> tuple[Matrix, Matrix]:
    """Return the center (width,), which is zero for SVD, and the principal axes (width, dim)."""
    check_at_least(1, dim=dim)
    center = np.zeros(rows.shape[1], np.float32)
    if method == "pca":
        center = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = rows - center
    if len(rows) >= rows.shape[1]:
        return center, compute_principal_axes(centered, dim)
    # With fewer rows than columns, it is cheaper to work in the span of the rows.
    basis = np.linalg.qr(centered.T).Q.astype(np.float32)
    return center, basis @ compute_principal_axes(centered @ basis, dim)


def _align_by_lexicon(
    sources: Sequence[VectorSource], smallest: VectorSource, lexicon: Lexicon
) -> list[Vectors]:
    def is_keyed_by_words(source: VectorSource) -> bool:
        concepts = lexicon.concepts.find_indices(source.get_word_table()["key"])
        return concepts.null_count() > len(concepts) / 2

    keys = lexicon.get_word_table(smallest)
    concepts = lexicon.concepts.find_indices(keys["key"]).to_frame()
    lemmas = lexicon.senses.join(concepts, on="concept", how="semi")["form"].to_list()
    reference = next(filter(is_keyed_by_words, sources), sources[0])
    words = lexicon.get_word_table(reference)
    is_key = words["form"].is_in(keys["form"].implode()).fill_null(False)
    text = reference.select_rows(words.filter(is_key | lexicon.match_words(words, lemmas))["row"])
    return [
        text if source is reference else align_vectors(source, text, lexicon) for source in sources
    ]
