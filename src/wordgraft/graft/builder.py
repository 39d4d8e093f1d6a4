"""Build a graft in stages. Each function returns a new graft."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from wordgraft._math.linalg import (
    Float64Array,
    Matrix,
    compute_norms,
    convert_dtype,
    normalize_rows,
    scale_to_norms,
)
from wordgraft.graft.data import DefaultNorm, Fingerprint, OffsetTable, OutputNorms
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Affine, Step, run_steps
from wordgraft.vectors import Vectors


def build_graft(
    steps: Sequence[Step], inputs: Vectors, taught: Iterable[str], keep_norms: bool = False
) -> Graft:
    """Return a graft with an empty table, for a map that was fitted on `inputs`."""
    width = run_steps(steps, inputs.matrix[:0]).shape[1]
    return Graft(
        steps=tuple(steps),
        table=OffsetTable([], tuple(steps), np.zeros((0, width), np.float16)),
        norms=OutputNorms("input" if keep_norms else "mapped"),
        fingerprint=Fingerprint.from_vectors(inputs),
        taught_words=list(taught),
        input_paths=[inputs.origin.path] if inputs.origin.path else [],
    )


def set_directions(graft: Graft, inputs: Vectors, target: Matrix) -> Graft:
    """Make the table map each row of `inputs` to the direction of the same row of `target`."""
    table = graft.table
    unchanged = [index for index, word in enumerate(table.words) if word not in inputs]
    new_table = _build_table(inputs, table.steps, target)
    words = [table.words[index] for index in unchanged] + new_table.words
    offsets = np.vstack([table.offsets[unchanged], new_table.offsets])
    return replace(
        graft,
        table=OffsetTable(words, table.steps, offsets),
        fingerprint=graft.fingerprint.add_words(inputs),
    )


def set_norms(graft: Graft, words: Sequence[str], norms: ArrayLike, default: DefaultNorm) -> Graft:
    """Give the output rows of `words` these `norms`, and all other rows the `default`."""
    default = default if isinstance(default, str) else float(default)
    return replace(graft, norms=OutputNorms(default, list(words), np.asarray(norms, np.float32)))


def update_norms(graft: Graft, words: Sequence[str], norms: Float64Array) -> Graft:
    """Give the output rows of `words` these `norms`, and keep the norms of all other rows."""
    merged = dict(zip(graft.norms.words, graft.norms.values.tolist(), strict=True))
    merged.update(zip(words, norms.tolist(), strict=True))
    return set_norms(graft, list(merged), list(merged.values()), graft.norms.default)


def add_rows(graft: Graft, rows: Vectors) -> Graft:
    """Make the graft append the finished `rows`, which replace earlier ones with the same keys."""
    graft = update_norms(graft, rows.keys, compute_norms(rows.matrix))
    if earlier := graft.added:
        keys = [key for key in earlier.keys if key not in rows]
        rows = Vectors(keys + rows.keys, np.vstack([earlier[keys], rows.matrix]))
    return replace(graft, added=rows)


def append_linear_map(graft: Graft, weight: Matrix, inputs: Vectors) -> Graft:
    """Multiply the graft's output by `weight`. `inputs` must include the table's words."""
    step = Affine(np.asarray(weight, np.float32), np.zeros(weight.shape[1], np.float32))
    table = graft.table
    table_inputs = inputs.select_rows([inputs.index[word] for word in table.words])
    target = step(normalize_rows(run_steps(table.steps, table_inputs.matrix)) + table.offsets)
    table = _build_table(table_inputs, _append_step(table.steps, step), target)
    added = graft.added
    if added is not None:
        added = Vectors(added.keys, scale_to_norms(step(added.matrix), compute_norms(added.matrix)))
    return replace(graft, steps=_append_step(graft.steps, step), table=table, added=added)


def append_rotation(graft: Graft, rotation: Matrix) -> Graft:
    """Multiply the graft's output by the square orthogonal matrix `rotation`."""
    step = Affine(rotation, np.zeros(graft.width, np.float32))
    table = graft.table

    def rotate_offsets(batch: slice) -> Matrix:
        return step(convert_dtype(table.offsets[batch], np.float32))

    table_steps = _append_step(table.steps, step)
    return replace(
        graft,
        steps=_append_step(graft.steps, step),
        table=OffsetTable.from_batches(table.words, table_steps, graft.width, rotate_offsets),
        added=graft.added and Vectors(graft.added.keys, step(graft.added.matrix)),
    )


def _build_table(inputs: Vectors, steps: Sequence[Step], target: Matrix) -> OffsetTable:
    def compute_offsets(batch: slice) -> Matrix:
        mapped = run_steps(steps, inputs.matrix[batch])
        return normalize_rows(target[batch]) - normalize_rows(mapped)

    return OffsetTable.from_batches(list(inputs.keys), steps, target.shape[1], compute_offsets)


def _append_step(steps: Sequence[Step], linear: Affine) -> tuple[Step, ...]:
    """Two consecutive products are folded into one."""
    if steps and isinstance(last := steps[-1], Affine):
        return (*steps[:-1], last.compose_with(linear.weight))
    return (*steps, linear)
