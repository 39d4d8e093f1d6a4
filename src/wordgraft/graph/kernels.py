"""The compiled inner loops. They release the GIL, so threads run them in parallel.

They share one file because Numba's cache detects changes only in a function's own file.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numpy import float32 as f32

from wordgraft._math.linalg import Indices, Matrix
from wordgraft.graph.structure import Int32Array

Index = int | np.intp
Function = TypeVar("Function", bound=Callable[..., object])

# A distance at which a negative has no effect. `fastmath` rules out infinity.
MAX_DISTANCE = 1e9
# Prevents division by a norm of zero.
EPSILON = 1e-9
CACHE_LINE = 64


class Parameters(NamedTuple):
    """The vectors (row_count, dim), and their sums of squared gradients (row-wise Adagrad)."""

    entities: Matrix
    translations: Matrix
    entity_history: Matrix
    translation_history: Matrix


class UpdateRule(NamedTuple):
    """How a batch changes the parameters."""

    l1: bool
    is_original: bool
    """Bordes et al.'s model: a hinge loss, unit entities, and heads reached by -r."""
    rate: f32
    decay: f32
    min_gradient: f32
    """Gradients of negatives accumulate until their sum exceeds this value."""


class Batches(NamedTuple):
    """Slices of `pairs`, each with one direction and one set of negatives."""

    slices: Int32Array
    """(batch_count, 3): the direction, the index of the first pair, and the pair count."""
    negatives: Int32Array
    corrections: Matrix
    """(batch_count, negative_count + 1): -(log weight + margin), added to the distance of each
    negative and, in the last column, to that of the query's own entity (the anchor)."""


def _compile_kernel(function: Function, inline: str = "never") -> Function:
    options = {"nogil": True, "cache": True, "fastmath": True, "error_model": "numpy"}
    # Without forceinline, newly compiled code and cached code round differently, and a seed
    # would not reproduce the first run.
    return cast(Function, njit(inline=inline, forceinline=True, **options)(function))


def _compile_inline(function: Function) -> Function:
    return _compile_kernel(function, "always")


@extending.intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, address: Any) -> Any:
    """Start to fetch a cache line for writing. This never faults, whatever the address."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(1), flag(3), flag(1)])

    return types.void(types.intp), generate_code


@_compile_inline
def _prefetch_rows(entities: Matrix, ids: Int32Array, offset: int, step: Index) -> None:
    """Prefetch the rows `ids[offset::step]` of `entities`."""
    for k in range(offset, len(ids), step):
        start = np.intp(entities.ctypes.data) + ids[k] * entities.strides[0]
        for address in range(start, start + entities.strides[0] + CACHE_LINE - 1, CACHE_LINE):
            _prefetch_line(address)


@_compile_kernel
def _compute_norm_term(difference: f32, l1: bool) -> f32:
    return abs(difference) if l1 else difference * difference


@_compile_kernel
def sum_differences(queries: Matrix, rows: Matrix, l1: bool, out: Matrix) -> None:
    """Set out[i, k] to the sum of the absolute or squared differences of queries[i] and rows[k]."""
    # With a constant norm, the compiler takes the branch out of the inner loop.
    if l1:
        _sum_tiles(queries, rows, True, out)
    else:
        _sum_tiles(queries, rows, False, out)


@_compile_inline
def _sum_tiles(queries: Matrix, rows: Matrix, l1: bool, out: Matrix) -> None:
    # A tile of four queries by two rows keeps its sums in registers.
    last = len(queries) - 1
    for a in range(0, len(queries), 4):
        b = min(a + 1, last)
        c = min(a + 2, last)
        d = min(a + 3, last)
        for x in range(0, len(rows), 2):
            y = min(x + 1, len(rows) - 1)
            ax = bx = cx = dx = ay = by = cy = dy = f32(0)
            for j in range(queries.shape[1]):
                ax += _compute_norm_term(queries[a, j] - rows[x, j], l1)
                bx += _compute_norm_term(queries[b, j] - rows[x, j], l1)
                cx += _compute_norm_term(queries[c, j] - rows[x, j], l1)
                dx += _compute_norm_term(queries[d, j] - rows[x, j], l1)
                ay += _compute_norm_term(queries[a, j] - rows[y, j], l1)
                by += _compute_norm_term(queries[b, j] - rows[y, j], l1)
                cy += _compute_norm_term(queries[c, j] - rows[y, j], l1)
                dy += _compute_norm_term(queries[d, j] - rows[y, j], l1)
            out[a, x], out[b, x], out[c, x], out[d, x] = ax, bx, cx, dx
            out[a, y], out[b, y], out[c, y], out[d, y] = ay, by, cy, dy


@_compile_inline
def _sum_row_terms(queries: Matrix, i: int, rows: Matrix, k: Index, l1: bool) -> f32:
    total = f32(0)
    for j in range(queries.shape[1]):
        total += _compute_norm_term(queries[i, j] - rows[k, j], l1)
    return total


@_compile_kernel
def _compute_distance(total: f32, l1: bool, l1_scale: f32) -> f32:
    return total * l1_scale if l1 else f32(np.sqrt(total + f32(EPSILON)))


@_compile_kernel
def _approximate_exp(x: f32) -> f32:
    """Approximate e^x for x <= 0 as (1 + x/1024)^1024, which vectorizes, unlike libm's exp."""
    power = f32(1) + max(x, f32(-30)) * f32(1 / 1024)
    for _ in range(10):
        power *= power
    return power


@_compile_kernel
def _convert_logits(logits: Matrix, is_hinge: bool) -> f32:
    """Replace each logit by the loss's derivative with respect to it, and return their sum."""
    max_logit = f32(0)
    for k in range(len(logits)):
        max_logit = max(max_logit, logits[k])
    total = f32(0)
    for k in range(len(logits)):
        if is_hinge:
            logits[k] = f32(1) if logits[k] > 0 else f32(0)
        else:
            logits[k] = _approximate_exp(logits[k] - max_logit)
        total += logits[k]
    # The softmax's denominator includes the true answer, whose logit is zero.
    scale = f32(1) / (f32(len(logits) - 1) if is_hinge else total + _approximate_exp(-max_logit))
    for k in range(len(logits)):
        logits[k] *= scale
    return total * scale


@_compile_inline
def _add_distance_gradient(
    rows: Matrix, i: int, k: Index, weight: f32, l1: bool, gradients: Matrix
) -> None:
    """Add `weight` times the gradient of the distance between rows `i` and `k`."""
    for j in range(rows.shape[1]):
        difference = rows[i, j] - rows[k, j]
        slope = (weight if difference > 0 else -weight) if l1 else weight * difference
        gradients[i, j] += slope
        gradients[k, j] -= slope


@_compile_inline
def _sum_squares(rows: Matrix, k: Index) -> f32:
    total = f32(0)
    for j in range(rows.shape[1]):
        total += rows[k, j] * rows[k, j]
    return total


@_compile_inline
def _apply_adagrad(
    rows: Matrix, history: Matrix, row: Index, gradients: Matrix, k: Index, rate: f32, decay: f32
) -> None:
    """Update rows[row] by gradients[k], and set gradients[k] to zero."""
    squared = _sum_squares(gradients, k)
    if squared > 0:
        history[row] += squared
        rate /= np.sqrt(history[row])
        retention = max(f32(1) - rate * decay, f32(0))
        for j in range(rows.shape[1]):
            rows[row, j] = retention * rows[row, j] - rate * gradients[k, j]
            gradients[k, j] = 0


@_compile_kernel
def _gather_rows(
    model: Parameters, ids: Int32Array, direction: Index, pair_count: Index, rows: Matrix
) -> None:
    """Fill `rows` with the vectors of `ids`, followed by the queries: anchor + translation."""
    entities, translations = model.entities, model.translations
    for k, entity in enumerate(ids):
        for j in range(rows.shape[1]):
            rows[k, j] = entities[entity, j]
    for i in range(len(ids), len(ids) + pair_count):
        for j in range(rows.shape[1]):
            rows[i, j] = rows[i - pair_count, j] + translations[direction, j]


@_compile_kernel
def _add_gradients(
    rows: Matrix,
    ids: Int32Array,
    pair_count: Index,
    corrections: Matrix,
    rule: UpdateRule,
    pending: f32,
    gradients: Matrix,
    entities: Matrix,
    next_ids: Int32Array,
) -> f32:
    """Add the batch's gradient. Its rows are negatives, then answers, anchors and queries.

    Prefetch the rows `next_ids` of `entities`, and return the gradient that is still `pending`.
    """
    negative_count = len(ids) - 2 * pair_count
    l1 = rule.l1
    # With this scale the two norms have gradients of equal magnitude, and share hyperparameters.
    scale = f32(1 / np.sqrt(rows.shape[1]))
    distances = np.empty((pair_count, negative_count + 1), f32)
    derivatives = np.empty(negative_count + 1, f32)
    sum_differences(rows[len(ids) : len(ids) + pair_count], rows[:negative_count], l1, distances)
    for i in range(pair_count):
        _prefetch_rows(entities, next_ids, i, pair_count)
        answer = negative_count + i
        anchor = negative_count + pair_count + i
        query = len(ids) + i
        answer_distance = _compute_distance(
            _sum_row_terms(rows, query, rows, answer, l1), l1, scale
        )
        distances[i, negative_count] = _sum_row_terms(rows, query, rows, anchor, l1)
        for k in range(negative_count + 1):
            distances[i, k] = _compute_distance(distances[i, k], l1, scale)
            derivatives[k] = answer_distance - distances[i, k] - corrections[k]
        # Mask the true answer where it was sampled as a negative.
        answer_id = ids[answer]
        for k in range(negative_count):
            derivatives[k] = f32(-MAX_DISTANCE) if ids[k] == answer_id else derivatives[k]
        if ids[anchor] == answer_id:
            derivatives[negative_count] = -MAX_DISTANCE
        total = _convert_logits(derivatives, rule.is_original)
        _add_distance_gradient(
            rows, query, answer, total * scale if l1 else total / answer_distance, l1, gradients
        )
        # Most derivatives are tiny. They accumulate, and the last negative gets the sum.
        for k in range(negative_count + 1):
            pending += derivatives[k]
            if pending > rule.min_gradient:
                weight = pending * scale if l1 else pending / distances[i, k]
                _add_distance_gradient(
                    rows, query, k if k < negative_count else anchor, -weight, l1, gradients
                )
                pending = f32(0)
    return pending


@_compile_kernel
def _update_parameters(
    model: Parameters,
    ids: Int32Array,
    direction: Index,
    pair_count: Index,
    rule: UpdateRule,
    gradients: Matrix,
) -> None:
    entities, translations, entity_history, translation_history = model
    translation_row = len(ids) + pair_count
    # A query is its anchor plus the translation, so both receive its gradient.
    for query in range(len(ids), translation_row):
        for j in range(gradients.shape[1]):
            gradients[query - pair_count, j] += gradients[query, j]
            gradients[translation_row, j] += gradients[query, j]
            gradients[query, j] = 0
    for k in range(len(ids)):
        # Answers and anchors decay, and negatives do not.
        decay = rule.decay if k >= len(ids) - 2 * pair_count else f32(0)
        _apply_adagrad(entities, entity_history, np.intp(ids[k]), gradients, k, rule.rate, decay)
    _apply_adagrad(
        translations, translation_history, direction, gradients, translation_row, rule.rate, f32(0)
    )


@_compile_kernel
def _apply_constraints(model: Parameters, ids: Int32Array, direction: Index) -> None:
    """Apply the original model's constraints: unit entities, and opposite translations."""
    entities, translations = model.entities, model.translations
    for j in range(entities.shape[1]):
        translations[direction ^ 1, j] = -translations[direction, j]
    for entity in ids:
        scale = f32(1) / np.sqrt(_sum_squares(entities, np.intp(entity)) + f32(EPSILON))
        for j in range(entities.shape[1]):
            entities[entity, j] *= scale


@_compile_inline
def _get_batch_ids(pairs: Int32Array, batches: Batches, batch: int) -> Int32Array:
    """Return the negatives of `batch`, then its answers, then its anchors."""
    anchor_column = batches.slices[batch, 0] % 2
    start = batches.slices[batch, 1]
    pair_count = batches.slices[batch, 2]
    negative_count = batches.negatives.shape[1]
    ids = np.empty(negative_count + 2 * pair_count, np.int32)
    for k in range(negative_count):
        ids[k] = batches.negatives[batch, k]
    for i in range(pair_count):
        ids[negative_count + i] = pairs[start + i, 1 - anchor_column]
        ids[negative_count + pair_count + i] = pairs[start + i, anchor_column]
    return ids


@_compile_kernel
def train_batches(model: Parameters, pairs: Int32Array, batches: Batches, rule: UpdateRule) -> None:
    """Take one step for each batch. Threads may do so concurrently, without locks (Hogwild)."""
    negative_count = batches.negatives.shape[1]
    pending = f32(0)
    # Negatives, answers, anchors, queries, and one row for the translation's gradient.
    shape = (negative_count + 3 * batches.slices[:, 2].max() + 1, model.entities.shape[1])
    rows = np.empty(shape, f32)
    gradients = np.zeros(shape, f32)
    next_ids = _get_batch_ids(pairs, batches, 0)
    for batch in range(len(batches.slices)):
        direction = np.intp(batches.slices[batch, 0])
        pair_count = np.intp(batches.slices[batch, 2])
        ids = next_ids
        next_ids = _get_batch_ids(pairs, batches, (batch + 1) % len(batches.slices))
        _gather_rows(model, ids, direction, pair_count, rows)
        corrections = batches.corrections[batch]
        pending = _add_gradients(
            rows, ids, pair_count, corrections, rule, pending, gradients, model.entities, next_ids
        )
        _update_parameters(model, ids, direction, pair_count, rule, gradients)
        if rule.is_original:
            _apply_constraints(model, ids, direction)


@_compile_kernel
def correct_pool_members(
    batches: Batches, members: Int32Array, bounds: Indices, first_column: int
) -> None:
    """Give the pool's correction to the negatives from `first_column` on that are in the pool."""
    for b in range(len(batches.slices)):
        start = bounds[batches.slices[b, 0], 0]
        end = bounds[batches.slices[b, 0], 1]
        for k in range(first_column, batches.negatives.shape[1]):
            # A binary search of the sorted pool, without branches.
            low = start
            size = end - start
            while size > 1:
                half = size // 2
                low += half if members[low + half] <= batches.negatives[b, k] else 0
                size -= half
            if members[low] == batches.negatives[b, k]:
                batches.corrections[b, k] = batches.corrections[b, 0]
