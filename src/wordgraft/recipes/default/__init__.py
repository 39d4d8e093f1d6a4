"""The default recipe: transfer the bundled concept space, and then the user's own sources.

docs/methods.md explains the stages, which are one module each.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wordgraft._math.lazy import Rows, store_rows
from wordgraft._math.linalg import Indices, Matrix, compute_norms, scale_to_norms
from wordgraft._runtime.parallel import limit_blas_threads, run_in_background
from wordgraft.formats.blocks import MAX_WIDTH, take_items
from wordgraft.graft.builder import build_graft
from wordgraft.graft.data import OffsetTable
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Affine, InSubspace, Step, Unit
from wordgraft.recipes.default.concepts import (
    add_function_words,
    map_rows,
    merge_rows,
    transfer_concepts,
)
from wordgraft.recipes.default.known_keys import select_concept_sources
from wordgraft.recipes.default.user_sources import (
    add_user_sources,
    fit_centering,
    select_offset_norm,
)
from wordgraft.recipes.recipe import KEYED_KINDS, Recipe
from wordgraft.sources.context import FitContext
from wordgraft.sources.keyed import AlignedVectors
from wordgraft.sources.source import AlignedSource


@limit_blas_threads()
def fit_default(context: FitContext, sources: Sequence[AlignedSource]) -> Graft:
    """Fit a table for the keys that a source knows, and a map for all other rows."""
    subspace = context.whitened.subspace
    whitening = context.whitened.transform
    if context.language is None:
        # Whitening helps words, but it amplifies the noise in other keys, such as items.
        whitening = fit_centering(context.project_unit_rows(context.background.matrix))
    elif subspace is not None:
        whitening = Affine(subspace.T @ whitening.weight, whitening.bias)
    concept_sources = select_concept_sources(sources)
    user_sources = [
        source
        for source in sources
        if isinstance(source, AlignedVectors) and source not in concept_sources
    ]
    indices = np.empty(0, np.intp)
    rows: Rows = context.whitened.matrix[:0]
    steps: list[Step] = [whitening]
    if concept_sources:
        indices, rows, steps = transfer_concepts(context, concept_sources, whitening)
    if user_sources:
        source_indices = np.concatenate([source.row_indices for source in user_sources])
        added = np.setdiff1d(source_indices, indices)
        steps.append(Unit())
        indices, rows = merge_rows(indices, rows, added, map_rows(context, added, steps))
        rows = store_rows(rows)
        offset_norm = select_offset_norm(context, bool(concept_sources))
        steps += [add_user_sources(rows, indices, user_sources, offset_norm), Unit()]
    if subspace is not None:
        steps = [InSubspace(subspace, steps)]

    inputs = context.rows.vectors
    taught = take_items(inputs.keys, indices)
    if concept_sources:
        indices, rows = add_function_words(context, indices, rows)
    with run_in_background(lambda: _build_table(context, indices, rows)) as table:
        graft = build_graft([Unit(), *steps], inputs, taught, keep_norms=True)
    return replace(graft, table=table.result())


def _build_table(context: FitContext, indices: Indices, rows: Rows) -> OffsetTable:
    """Store `rows` as offsets from the input's own directions, so that they need no map."""
    inputs = context.rows.vectors
    subspace = context.whitened.subspace

    def compute_offsets(batch: slice) -> Matrix:
        unit_rows = context.unit_rows[indices[batch]]
        if subspace is None:
            return rows[batch] - unit_rows
        return (scale_to_norms(rows[batch], compute_norms(unit_rows)) - unit_rows) @ subspace.T

    keys = take_items(inputs.keys, indices)
    return OffsetTable.from_batches(keys, (), inputs.width, compute_offsets)


# Very wide vectors are fitted in a subspace, so the default takes any width.
DEFAULT = Recipe(
    "default",
    fit_default,
    ("wordnet", "images", "teacher"),
    KEYED_KINDS,
    MAX_WIDTH,
    has_strength=True,
    keeps_axes=True,
)
