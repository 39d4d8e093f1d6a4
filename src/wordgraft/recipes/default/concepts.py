"""The transfer of the bundled concept space: rows for its keys, and a map for the others."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from wordgraft._math.batches import subsample_indices
from wordgraft._math.lazy import (
    LazyMatrix,
    Rows,
    map_lazily,
    select_lazily,
    stack_lazily,
    store_rows,
)
from wordgraft._math.linalg import Indices, Matrix, normalize_rows
from wordgraft._math.sparse import SparseMatrix, sum_rows
from wordgraft._runtime.parallel import run_in_background
from wordgraft.graft.steps import Affine, Step, Unit, run_steps
from wordgraft.lexicon.inheritance import compute_inheritance
from wordgraft.recipes.confidence import find_neighbors_to_restore, restore_neighbors
from wordgraft.recipes.default.known_keys import compute_known_rows, mix_gender_pair_rows
from wordgraft.recipes.default.unknown_keys import fit_linear_map, fit_neighbor_step
from wordgraft.sources.context import FitContext
from wordgraft.sources.lexicon import AlignedLexicon
from wordgraft.sources.source import AlignedSource


def transfer_concepts(
    context: FitContext, sources: Sequence[AlignedSource], whitening: Affine
) -> tuple[Indices, Rows, list[Step]]:
    """Return the indices of the keys that `sources` know, their unit rows, and the others' map."""
    known = compute_known_rows(context, sources)
    indices, rows = known.row_indices, known.outputs
    lexicon = next((source for source in sources if isinstance(source, AlignedLexicon)), None)
    # A domain's terms are unknown keys, and often the nearest neighbors of its known ones.
    unknown = _sample_unknown_rows(context, indices)

    def find_neighbors() -> tuple[Indices, SparseMatrix]:
        whitened_unknown = store_rows(map_lazily(unknown, partial(run_steps, [whitening, Unit()])))
        whitened = stack_lazily(known.whitened, whitened_unknown)
        return find_neighbors_to_restore(whitened, known.confidences)

    with run_in_background(find_neighbors) as neighbors:
        is_lemma = np.ones(len(indices), np.bool)
        if lexicon:
            mix_gender_pair_rows(rows, known.whitened, lexicon.vocabulary, indices)
            is_lemma = sum_rows(lexicon.vocabulary.senses)[indices] > 0
        linear_map = fit_linear_map(known, whitening)
        neighbor_step = fit_neighbor_step(known, is_lemma, linear_map, unknown)
    steps: list[Step] = [linear_map, neighbor_step]
    linear_steps: list[Step] = [linear_map, Unit()]
    outputs = stack_lazily(rows, map_lazily(unknown, partial(run_steps, linear_steps)))
    restore_neighbors(rows, outputs, known.confidences, *neighbors.result())
    if lexicon:
        return *_add_spellings(context, lexicon, indices, rows, linear_steps), steps
    return indices, rows, steps


def add_function_words(context: FitContext, indices: Indices, rows: Rows) -> tuple[Indices, Rows]:
    """Only center the unknown function words. The map would mix them with content words."""
    is_known = pl.col("form").is_in(context.rows.words["form"].gather(indices).implode())
    new_indices = context.rows.find_indices(pl.col("is_function_word") & ~is_known)
    mean = context.unit_rows[subsample_indices(indices)].mean(axis=0)
    new_rows = normalize_rows(context.unit_rows[new_indices] - mean)
    return merge_rows(indices, rows, new_indices, new_rows)


def map_rows(context: FitContext, indices: Indices, steps: Sequence[Step]) -> Matrix:
    """Return the outputs of `steps` for the unit input rows at `indices`."""
    return store_rows(
        map_lazily(select_lazily(context.unit_rows, indices), partial(run_steps, steps))
    )


def merge_rows(
    indices: Indices, rows: Rows, new_indices: Indices, new_rows: Matrix
) -> tuple[Indices, LazyMatrix]:
    """Return both sets of indices in ascending order, with their rows."""
    merged = np.concatenate([indices, new_indices])
    order = np.argsort(merged, kind="stable")
    return merged[order], select_lazily(stack_lazily(rows, new_rows), order)


def _add_spellings(
    context: FitContext, lexicon: AlignedLexicon, indices: Indices, rows: Matrix, steps: list[Step]
) -> tuple[Indices, Rows]:
    """Add keys such as "Coffee", which take the offset of "coffee" from the linear map `steps`."""
    weights = compute_inheritance(lexicon.vocabulary, context.whitened.matrix)[:, indices]
    new_indices = np.setdiff1d(np.flatnonzero(sum_rows(weights)), indices, assume_unique=True)
    owners = np.unique(weights[new_indices].indices)
    offsets = rows[owners] - map_rows(context, indices[owners], steps)
    new_rows = map_rows(context, new_indices, steps) + weights[new_indices][:, owners] @ offsets
    return merge_rows(indices, rows, new_indices, normalize_rows(new_rows))


def _sample_unknown_rows(context: FitContext, known_indices: Indices) -> Rows:
    """Return the unit rows of the background keys that are not at `known_indices`."""
    background = context.extended_background
    known_rows = context.rows.words["row"].gather(known_indices)
    indices = background.find_indices(~pl.col("row").is_in(known_rows.implode()))
    inputs = select_lazily(background.vectors.matrix, indices)
    return map_lazily(inputs, context.project_unit_rows)
