"""Blend the bundled teacher table into English vectors of any width."""

import numpy as np
import polars as pl
from scipy.sparse import vstack

from wordgraft._math.linalg import (
    Float64Array,
    Matrix,
    compute_eigenpairs,
    compute_norms,
    find_nonzero_rows,
    normalize_rows,
    scale_rows,
    scale_to_norms,
)
from wordgraft._math.linear_maps import fit_ridge, fit_rotation, fit_whitening, project_unit_rows
from wordgraft._math.sparse import SparseMatrix, multiply_dense
from wordgraft.bundled import bundled_vectors
from wordgraft.graft.builder import build_graft, set_directions, update_norms
from wordgraft.graft.graft import Graft
from wordgraft.graft.steps import Affine, Unit
from wordgraft.recipes.confidence import CONFIDENCE, estimate_confidences
from wordgraft.recipes.sentences.weights import (
    RARE_WORD_WEIGHT,
    compute_sif_weights,
    estimate_zipf_frequencies,
    find_punctuation,
    set_rows,
    set_weights,
)
from wordgraft.sources.context import WHITENING_STRENGTH, FitContext
from wordgraft.vectors import Vectors
from wordgraft.vectors.texts import TextEncoder

_MIN_TOPIC_FRACTION = 1 / 8
"""Columns for the input's principal axes, which hold topics that the teacher does not separate."""
_TOPIC_NORM = 0.1
"""Too small to change a cosine much, but a classifier can scale these columns up."""
_SHARED_COMPONENT = 0.2
"""Added to one column of every row. It improves sentence similarity, and hardly affects search."""
_ROTATED_INPUT_WEIGHT = 0.5
"""A ridge prediction alone makes the words outside the table too similar to each other."""
_TABLE_WEIGHT = 1 / 1.2
"""A word that is too rare for the table is more informative than most words in it."""
_NUMBER_WEIGHT = 1.4
"""The table was trained on texts with few numbers, and underweights them."""
_TEACHER_WEIGHT_EXPONENT = 0.3
_MAX_FITTED_WORDS = 20_000
_PIECE_WEIGHT = 0.6
"""A word has two or three pieces, so each starts with a lower weight than a word."""
_PIECE_PENALTY = 1.0
# Tokenizers such as spaCy's split off these clitics. The table has their full forms.
_CLITICS = {
    "n't": "not",
    "'s": "is",
    "'m": "am",
    "'re": "are",
    "'ve": "have",
    "'ll": "will",
    "'d": "would",
}


def fit_teacher_table(context: FitContext) -> Graft:
    """Move the keys that the teacher has toward its rows, and map all others into its space.

    For very wide input, the output is only as wide as `context.whitened.subspace`.
    """
    table = load_teacher_table(context.vectors.width)
    inputs, pairs = _match_table(context, table)
    subspace = context.whitened.subspace
    unit_rows = project_unit_rows(inputs.matrix, subspace)
    teacher_rows = table.matrix[pairs["rank"]]
    targets = normalize_rows(teacher_rows)

    fitted = pairs["rank"].is_first_distinct().arg_true().head(_MAX_FITTED_WORDS).to_numpy()
    prediction, rotation = _fit_teacher_maps(unit_rows[fitted], targets[fitted])
    weight = prediction.weight + _ROTATED_INPUT_WEIGHT * rotation.weight
    bias = prediction.bias + _ROTATED_INPUT_WEIGHT * rotation.bias
    mapping = _scale_mean_norm(Affine(weight, bias), unit_rows[fitted])
    agreements = np.vecdot(normalize_rows(prediction(unit_rows)), targets)
    input_weights = CONFIDENCE.input_weight * (1 - estimate_confidences(unit_rows, agreements))
    targets = normalize_rows(targets + scale_to_norms(rotation(unit_rows), input_weights))
    topics = _fit_topic_axes(unit_rows[fitted], unit_rows.shape[1] - table.width)
    topics.bias[:1] += _SHARED_COMPONENT
    weight = np.hstack([mapping.weight, topics.weight])
    step = Affine(
        weight if subspace is None else subspace @ weight, np.r_[mapping.bias, topics.bias]
    )

    graft = build_graft([Unit(), step], inputs, inputs.keys)
    graft = set_directions(graft, inputs, np.hstack([targets, topics(unit_rows)]))
    weights = np.full(len(context.word_table), RARE_WORD_WEIGHT)
    weights[pairs["row"]] = compute_norms(teacher_rows)
    graft = set_weights(graft, context.word_table, weights)
    return _fit_pieces(graft, context, table) if context.vectors.tokenizer else graft


def blend_teacher_weights(context: FitContext) -> Graft:
    """Keep a trained model's directions, and move its norms toward the teacher's weights."""
    table = bundled_vectors("teacher")
    inputs, pairs = _match_table(context, table)
    norms = compute_norms(inputs.matrix)
    ratios = _compute_table_weights(table)[pairs["rank"]] / norms
    norms *= (ratios / np.median(ratios)) ** _TEACHER_WEIGHT_EXPONENT
    graft = build_graft([Unit()], inputs, inputs.keys, keep_norms=True)
    return update_norms(graft, inputs.keys, norms)


def load_teacher_table(width: int) -> Vectors:
    """Return weighted, half-whitened rows, most frequent first, for an output of this `width`."""
    table = bundled_vectors("teacher")
    ensemble = bundled_vectors("concepts/teacher-ensemble")
    # The ensemble has better directions, but no weights, and lacks words such as "isn't".
    indices = np.array([table.index[key] for key in ensemble.keys])
    missing = np.setdiff1d(np.arange(len(table)), indices)
    rows = normalize_rows(table.matrix)
    rows[missing] = fit_ridge(rows[indices[::8]], ensemble.matrix[::8])(rows[missing])
    rows[indices] = ensemble.matrix
    column_count = min(table.width, width - int(width * _MIN_TOPIC_FRACTION))
    variances, axes = _compute_text_eigenpairs(rows[:_MAX_FITTED_WORDS])
    axes = axes[:, :column_count] * variances[:column_count] ** (-WHITENING_STRENGTH / 2)
    rows = rows @ axes.astype(np.float32)
    return Vectors(table.keys, scale_to_norms(rows, _compute_table_weights(table)))


def solve_sparse_ridge(
    design: SparseMatrix, target: Matrix, penalty: float, step_count: int = 6
) -> Matrix:
    """Minimize |design X - target|² + penalty |X|² over X by conjugate gradients."""
    transposed = design.T.tocsr()
    # The Jacobi preconditioner lets rare and frequent tokens converge at the same rate.
    diagonal = (transposed.power(2).sum(axis=1) + np.float32(penalty))[:, None]
    residual = multiply_dense(transposed, target)
    solution = np.zeros_like(residual)
    direction = residual / diagonal
    error = np.vdot(residual, direction)
    for _ in range(step_count):
        if not error > 0:
            break
        product = multiply_dense(transposed, multiply_dense(design, direction))
        product += penalty * direction
        step_size = error / np.vdot(direction, product)
        solution += step_size * direction
        residual -= step_size * product
        preconditioned = residual / diagonal
        previous_error, error = error, np.vdot(residual, preconditioned)
        direction = preconditioned + (error / previous_error) * direction
    return solution


def _compute_table_weights(table: Vectors) -> Float64Array:
    factors = np.where([key.isdigit() for key in table.keys], _NUMBER_WEIGHT, 1)
    return np.asarray(_TABLE_WEIGHT * compute_norms(table.matrix) * factors)


def _match_table(context: FitContext, table: Vectors) -> tuple[Vectors, pl.DataFrame]:
    """Return the nonzero input rows that `table` has, with their `row` and the table's `rank`."""
    ranks = pl.DataFrame({"form": table.keys}).with_row_index("rank")
    forms = pl.col("form").str.replace("’", "'", literal=True).replace(_CLITICS)
    pairs = (
        context.word_table.filter(~context.hold_out_mask).with_columns(forms).join(ranks, "form")
    )
    # The table is lowercase, so "apple" is fitted in preference to "Apple".
    pairs = pairs.sort("rank", pl.col("word") != pl.col("form"), "key").select("row", "rank")
    inputs = context.vectors.select_rows(pairs["row"])
    is_nonzero = find_nonzero_rows(inputs.matrix)
    if not is_nonzero.all():
        inputs = inputs.select_rows(np.flatnonzero(is_nonzero))
    return inputs, pairs.filter(is_nonzero)


def _fit_teacher_maps(unit_rows: Matrix, targets: Matrix) -> tuple[Affine, Affine]:
    """Return the ridge map and the rotation from the half-whitened `unit_rows` to `targets`."""
    whitening = _scale_mean_norm(fit_whitening(unit_rows, WHITENING_STRENGTH), unit_rows)
    whitened = whitening(unit_rows)
    prediction = fit_ridge(whitened, targets).weight
    rotation = fit_rotation(whitened, targets)
    return whitening.compose_with(prediction), whitening.compose_with(rotation)


def _fit_topic_axes(unit_rows: Matrix, axis_count: int) -> Affine:
    """Project `unit_rows`, most frequent first, on their first `axis_count` principal axes."""
    mean = unit_rows.mean(axis=0)
    axes = _compute_text_eigenpairs(unit_rows - mean)[1][:, :axis_count].astype(np.float32)
    return _scale_mean_norm(Affine(axes, -mean @ axes), unit_rows, _TOPIC_NORM)


def _scale_mean_norm(step: Affine, rows: Matrix, mean_norm: float = 1.0) -> Affine:
    """Scale `step` so that its outputs for `rows` have this `mean_norm`."""
    factor = mean_norm / (float(compute_norms(step(rows)).mean()) or 1)
    return Affine(factor * step.weight, factor * step.bias)


def _compute_text_eigenpairs(rows: Matrix) -> tuple[Float64Array, Float64Array]:
    """Decompose the second moment that `rows`, most frequent first, have in running text."""
    frequencies = estimate_zipf_frequencies(np.arange(len(rows)))
    weighted = scale_rows(rows, compute_sif_weights(frequencies) * np.sqrt(frequencies))
    return compute_eigenpairs(weighted.T @ weighted)


def _fit_pieces(graft: Graft, context: FitContext, table: Vectors) -> Graft:
    """Change the tokens that are not words, so that a split word's tokens sum to its table row."""
    encoder = TextEncoder(context.vectors, context.language)
    # Each word at the start of a text and inside it, in each case that the tokenizer distinguishes.
    cases = table.keys, [word.capitalize() for word in table.keys]
    variants = [[space + word for word in case] for case in cases for space in ("", " ")]
    distinct = {
        encoder.count_tokens(variant[:100]).indices.tobytes(): variant for variant in variants
    }
    counts = vstack([encoder.count_tokens(variant) for variant in distinct.values()], format="csr")
    row_indices = np.unique(counts.indices).astype(np.intp)
    counts = counts[:, row_indices]
    inputs = context.vectors.select_rows(row_indices)
    is_fixed = context.hold_out_mask.to_numpy() | find_punctuation(context.word_table)
    is_piece = ~is_fixed[row_indices] & [key not in graft.taught for key in inputs.keys]
    pieces = np.flatnonzero(is_piece)
    split_words = np.flatnonzero(counts[:, pieces].sum(axis=1))
    if not len(split_words):
        return graft

    counts = counts[split_words]
    rows = graft.transform(inputs.matrix, inputs.keys)
    rows[pieces] *= _PIECE_WEIGHT
    sums = multiply_dense(counts, np.ascontiguousarray(rows[:, : table.width]))
    errors = table.matrix[split_words % len(table)] - sums
    rows[pieces, : table.width] += solve_sparse_ridge(counts[:, pieces], errors, _PIECE_PENALTY)
    return set_rows(graft, inputs.select_rows(pieces), rows[pieces])
