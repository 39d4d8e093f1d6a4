"""Simple recipes that any claim for a source has to beat."""

from collections.abc import Sequence

import numpy as np

from wordgraft._math.linalg import Matrix, normalize_rows
from wordgraft._math.linear_maps import fit_whitening
from wordgraft._math.sparse import (
    SparseMatrix,
    drop_diagonal,
    multiply_dense,
    normalize_row_sums,
    sum_rows,
)
from wordgraft.errors import FitError, InputError, format_option
from wordgraft.graft.builder import build_graft, set_directions
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Scale, Unit
from wordgraft.recipes.recipe import Recipe
from wordgraft.sources.context import FitContext
from wordgraft.sources.lexicon import AlignedLexicon
from wordgraft.sources.self_check import MIN_WORD_COUNT
from wordgraft.sources.source import AlignedSource

_RETROFIT_ITERATIONS = 10


def fit_identity(context: FitContext) -> Graft:
    """Leave every row as it is, for a run in which the recipe has no source to learn from."""
    step = Scale(np.ones(context.vectors.width, np.float32))
    return build_graft([step], context.rows.vectors, taught=[], keep_norms=True)


def fit_whiten(context: FitContext, sources: Sequence[AlignedSource] = ()) -> Graft:
    """Whiten fully, with no knowledge at all: not even of which keys are words."""
    sample = context.background
    if len(sample) < MIN_WORD_COUNT:
        raise FitError(
            f"{sample.name} has only {len(sample)} nonzero rows, which is too few to learn from. "
            "Fit a graft on a larger file from the same space, and apply that."
        )
    step = fit_whitening(normalize_rows(sample.matrix), strength=1)
    return build_graft([Unit(), step], context.rows.vectors, taught=[], keep_norms=True)


def fit_retrofit(context: FitContext, sources: Sequence[AlignedSource]) -> Graft:
    """Retrofit to synonyms, hypernyms and hyponyms. Other words stay as they are."""
    [lexicon] = sources
    assert isinstance(lexicon, AlignedLexicon)
    if lexicon.config.weight != 1:
        raise InputError(
            f"retrofit has the paper's fixed weights. Leave out {format_option('weight')}."
        )
    vocabulary = lexicon.vocabulary
    synonyms = drop_diagonal(vocabulary.senses @ vocabulary.senses.T)
    neighbors = (synonyms + vocabulary.link_words("hypernym")).sign()
    inputs = context.rows.vectors
    taught_indices = np.flatnonzero(sum_rows(neighbors))
    taught = inputs.select_rows(taught_indices)
    target = retrofit_rows(normalize_rows(inputs.matrix), neighbors)[taught_indices]
    return set_directions(
        build_graft([Unit()], inputs, taught.keys, keep_norms=True), taught, target
    )


def retrofit_rows(rows: Matrix, neighbors: SparseMatrix) -> Matrix:
    """Run the update of Faruqui et al. (2015), with α = 1 and β = 1 / degree, on all rows."""
    weights = normalize_row_sums(neighbors)
    result = rows
    for _ in range(_RETROFIT_ITERATIONS):
        result = (rows + multiply_dense(weights, result)) / 2
    return result


WHITEN = Recipe("whiten", fit_whiten)
RETROFIT = Recipe("retrofit", fit_retrofit, default_kinds=("wordnet",))
