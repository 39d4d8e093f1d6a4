"""How far a fit moves the rows: scaling that distance, and measuring its effect on neighbors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wordgraft._math.batches import subsample_indices
from wordgraft._math.linalg import (
    Matrix,
    compute_norms,
    invert_nonzero,
    normalize_rows,
    scale_to_norms,
)
from wordgraft._math.linear_maps import fit_rotation
from wordgraft.formats.keys import make_key_column
from wordgraft.graft.builder import set_directions, update_norms
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Affine, Gate, Scale, Step, Unit, run_steps
from wordgraft.sources.context import FitContext
from wordgraft.vectors import Vectors

_NEIGHBOR_COUNT = 10
_MAX_QUERY_COUNT = 200
_MAX_SAMPLE_VALUES = 1_000_000
"""Bounds the time of the neighbor search: about 3,000 rows of width 300."""
_MIN_SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Interpolation:
    """The rows between those of `start_steps`, at strength 0, and those of `graft`, at strength 1.

    Directions are interpolated linearly, and a strength above 1 extrapolates them. If the graft
    keeps the input's norms by default, any other norms are interpolated geometrically.
    """

    graft: Graft
    start_steps: Sequence[Step]
    """From input rows to unit rows in the space of the graft's output."""

    @classmethod
    def from_input(cls, graft: Graft, context: FitContext, keeps_axes: bool) -> Self:
        """Start at the input, rotated onto the output of `graft` unless that `keeps_axes`."""
        if keeps_axes:
            return cls(graft, [Unit()])
        sample = context.background
        outputs = normalize_rows(graft.transform(sample.matrix, sample.keys))
        rotation = fit_rotation(normalize_rows(sample.matrix), outputs)
        return cls(graft, [Unit(), Affine(rotation, np.zeros(graft.width, np.float32))])

    def mix_rows(self, inputs: Matrix, outputs: Matrix, strength: float) -> Matrix:
        """Return the rows at `strength`, given `inputs` and the graft's `outputs` for them."""
        directions = np.float32(1 - strength) * run_steps(self.start_steps, inputs)
        directions += scale_to_norms(outputs, strength)
        norms = compute_norms(outputs)
        if self.graft.norms.default == "input":
            input_norms = compute_norms(inputs)
            norms = input_norms * (norms * invert_nonzero(input_norms)) ** strength
        return scale_to_norms(directions, norms)

    def build_graft(self, context: FitContext, strength: float) -> Graft:
        """Return the graft that gives the result of `mix_rows` for every key."""
        graft = self.graft
        if strength == 1:
            return graft

        def compute_rows(keys: Sequence[str]) -> tuple[Vectors, Matrix]:
            inputs = _select_input_rows(context, keys)
            outputs = graft.transform(inputs.matrix, inputs.keys)
            return inputs, self.mix_rows(inputs.matrix, outputs, strength)

        def scale_branch(steps: Sequence[Step], factor: float) -> list[Step]:
            return [*steps, Scale(np.full(graft.width, factor, np.float32))]

        result = set_directions(graft, *compute_rows(graft.table.words))
        if graft.norms.default == "input" and graft.norms.words:
            inputs, rows = compute_rows(graft.norms.words)
            result = update_norms(result, inputs.keys, compute_norms(rows))
        # A gate with the constant value 0.5 returns the mean of its two branches.
        start = scale_branch(self.start_steps, 1 - strength)
        end = scale_branch([*graft.steps, Unit()], strength)
        gate = Gate(np.zeros(graft.input_width, np.float32), 0.5, start, end)
        return replace(result, steps=(gate,))


def measure_neighbor_change(graft: Graft, context: FitContext) -> dict[str, float] | None:
    """Return the provenance entry for the fraction of nearest neighbors that `graft` replaces.

    Queries and neighbors come from a sample of the keys, whose rows are already in memory.
    """
    background = context.background
    max_count = max(_MAX_SAMPLE_VALUES // background.width, _MIN_SAMPLE_ROWS)
    sample = background.select_rows(subsample_indices(np.arange(len(background)), max_count))
    if len(sample) < 2:
        return None
    neighbor_count = min(_NEIGHBOR_COUNT, len(sample) - 1)
    queries = subsample_indices(np.arange(len(sample)), _MAX_QUERY_COUNT)
    neighbors = []  # Two arrays of shape (query_count, neighbor_count).
    for rows in map(normalize_rows, (sample.matrix, graft.transform(sample.matrix, sample.keys))):
        cosines = rows[queries] @ rows.T
        cosines[np.arange(len(queries)), queries] = -np.inf
        neighbors.append(np.argpartition(cosines, -neighbor_count)[:, -neighbor_count:])
    is_retained = (neighbors[0][:, :, None] == neighbors[1][:, None]).any(axis=2)
    return {
        "fraction": round(1 - float(is_retained.mean()), 2),
        "neighbors": neighbor_count,
        "queries": len(queries),
        "keys": len(sample),
    }


def _select_input_rows(context: FitContext, keys: Sequence[str]) -> Vectors:
    """Return the rows of those `keys` that the input has, from memory if they are all there."""
    loaded = context.rows.vectors
    if all(key in loaded for key in keys):
        return loaded.select_rows([loaded.index[key] for key in keys])
    words = context.word_table
    return context.vectors.select_rows(
        words["row"].filter(words["key"].is_in(make_key_column(keys).implode()))
    )
