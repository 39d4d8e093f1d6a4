"""Score vectors by the accuracy of a text classifier on held-out texts.

The classifier is multinomial logistic regression on standardized features, as in scikit-learn.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from wordgraft._io.inputs import AnyPath
from wordgraft._math.batches import compute_in_batches, compute_scatter
from wordgraft._math.linalg import (
    Float64Array,
    Indices,
    Matrix,
    compute_eigenpairs,
    find_nonzero_rows,
    invert_nonzero,
    normalize_rows,
)
from wordgraft._runtime.parallel import map_in_threads
from wordgraft._tables import Columns, ColumnSpec
from wordgraft._tables.cells import MISSING_TEXT
from wordgraft._tables.reader import read_table
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_count, format_option, quote, warn
from wordgraft.evaluation.scores import Score, compute_mean_scores
from wordgraft.vectors import VectorSource
from wordgraft.vectors.texts import encode_texts

FOLD_COUNT = 5
MAX_LABELS = 2000
# scikit-learn's C. Features are standardized, so it means the same for any vectors.
INVERSE_PENALTY = 0.03
_TEXT_NAMES = "sentence", "document", "content", "review", "message", "utterance", "tweet"
TEXT = ColumnSpec("text", (*_TEXT_NAMES, "query", "question", "description"), nullable=True)

_LABEL = ColumnSpec("label", ("class", "category", "intent", "topic", "sentiment", "target", "tag"))
SPECS = [TEXT, _LABEL, ColumnSpec("split", required=False)]
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(["dev", "val", "valid", "validation"], "dev")
_MAX_ITERATIONS = 500
_TOLERANCE = 1e-5
# A typical p(1 - p), summed over the classes. It preconditions the solver, and leaves the optimum.
_TYPICAL_VARIANCE = 1 / 16
_MAX_BATCH_SIZE = 2048
_LOGITS_PER_BATCH = 1 << 20  # They stay in the CPU cache.


@dataclass(frozen=True, eq=False)
class LabeledTexts:
    """Texts with `labels` numbered from 0, and a `test_mask` if the file has a split."""

    name: str
    texts: pl.Series
    labels: Indices
    test_mask: NDArray[np.bool] | None

    def __len__(self) -> int:
        return len(self.labels) if self.test_mask is None else int(self.test_mask.sum())

    def assign_folds(self, seed: int, fold_count: int = FOLD_COUNT) -> Indices:
        """Return the fold in which each text is tested, or -1 if it is only trained on."""
        if self.test_mask is not None:
            return np.where(self.test_mask, 0, -1)
        # Duplicates of a text share a fold, and the folds are stratified by label.
        _, first, inverse = np.unique(
            self.texts.rank("dense").to_numpy(), return_index=True, return_inverse=True
        )
        order = np.lexsort((np.random.default_rng(seed).random(len(first)), self.labels[first]))
        return (order.argsort() % fold_count)[inverse]


def read_classes(path: AnyPath, columns: Columns = None, option: str = "classes") -> LabeledTexts:
    """Read a table with a text and a label in each row, and optionally its split."""
    table = read_table(path, SPECS, columns, option=option, prose=True)
    table = table.promote_header("text", "sentence", "label", *_LABEL.aliases, "split")
    if table.header:
        table = replace(table, width=len(table.header))  # Further cells are unquoted separators.
    indices = table.resolve(SPECS, _infer_columns(table))
    _check_columns(table, indices["text"][0], indices["label"][0])
    # Among numbered classes, NA is a missing label. Among named ones, it may be a class.
    is_unlabeled = table.get_column(indices["label"][0]).is_in(MISSING_TEXT)
    if is_unlabeled.any() and indices["label"][0] in table.find_numeric_columns():
        warn(f"{path}: skipped {format_count(int(is_unlabeled.sum()), 'row')} with no label.")
        table = table.filter(~is_unlabeled)
    test_mask = None
    if indices["split"]:
        table, test_mask = _split_rows(table, indices["split"][0])
    names = table.parse(SPECS, indices)["label"].str.normalize()
    if len({name.casefold() for name in names.unique()}) < names.n_unique():
        warn(f"{path} has labels that differ only in case. They count as different classes.")
    if not 2 <= names.n_unique() <= min(MAX_LABELS, len(table) // 2):
        raise InputError(
            f"{path} has {names.n_unique():,} labels for {len(table):,} texts. It needs 2 to "
            f"{MAX_LABELS:,}, with several texts each. Check the columns, or pick them with "
            f"{format_option('columns', 'TEXT,LABEL')}."
        )
    if test_mask is not None:
        _check_test_labels(table.name, names.filter(~test_mask), names.filter(test_mask))
    labels = names.rank("dense").to_numpy().astype(np.intp) - 1
    return LabeledTexts(Path(path).name, table.get_column(indices["text"][0]), labels, test_mask)


def score_classes(
    task: LabeledTexts, sources: Mapping[str, VectorSource], language: str | None, seed: int
) -> list[Score]:
    """Return each source's accuracy. A text with no known token is classified from zeros."""
    folds = task.assign_folds(seed)
    test_mask = folds >= 0
    covered_mask = test_mask.copy()
    results = {}
    for name, source in sources.items():
        rows = normalize_rows(encode_texts(source, task.texts, language))
        if not rows.any():
            warn(f"No text of {task.name} has a word of {name}.")
        covered_mask &= find_nonzero_rows(rows)
        predicted = np.empty_like(task.labels)
        for fold in np.unique(folds[test_mask]):
            classify = fit_classifier(rows[folds != fold], task.labels[folds != fold])
            predicted[folds == fold] = classify(rows[folds == fold])
        results[name] = (predicted == task.labels)[test_mask].astype(np.float64)
    return compute_mean_scores(task.name, "accuracy", int(covered_mask.sum()), results, seed)


def find_split_column(table: Table) -> int | None:
    """Return the first column of three or more whose cells are all names of splits."""
    for index in range(table.width if table.width > 2 else 0):
        if table.get_column(index).str.to_lowercase().is_in(list(_SPLITS)).all():
            return index
    return None


def _infer_columns(table: Table) -> dict[str, int]:
    """Find the split by its values. Of two other columns, the label has fewer distinct ones."""
    split_index = find_split_column(table)
    inferred = {} if split_index is None else {"split": split_index}
    others = [index for index in range(table.width) if index not in inferred.values()]
    others = [index for index in others if not table.is_row_index(index)]
    if len(others) == 2:
        others.sort(key=lambda index: table.get_column(index).n_unique())
        inferred |= {"label": others[0], "text": others[1]}
    elif not (table.selection or (table.find_columns(TEXT) and table.find_columns(_LABEL))):
        raise table.make_ambiguity_error(SPECS)  # Labels may be numbers, so types tell nothing.
    return inferred


def _check_columns(table: Table, text_index: int, label_index: int) -> None:
    """Refuse measurements, as in a table of norms, that the user did not pick or name."""
    fraction = r"^[-+]?\d*[.,]\d*[1-9]\d*$"
    for spec, index in [(TEXT, text_index), (_LABEL, label_index)]:
        is_named = table.selection or table.get_column_name(index).lower() == spec.name
        if not is_named and 4 * table.get_column(index).str.contains(fraction).sum() > len(table):
            raise table.make_ambiguity_error(SPECS)


def _split_rows(table: Table, split_index: int) -> tuple[Table, NDArray[np.bool] | None]:
    """Return the training and test rows, and the test mask. Without test rows, dev rows serve."""
    splits = table.get_column(split_index).str.to_lowercase().replace_strict(_SPLITS, default=None)
    problem = f"has neither train, dev nor test in column {split_index + 1}, the split."
    table.reject_rows(splits.is_null(), problem)
    if splits.n_unique() == 1:
        return table, None
    if "train" not in splits:
        raise InputError(f'{table.name} needs "train" and "test" rows, or no column for the split.')
    test_mask = splits == ("test" if "test" in splits else "dev")
    used_mask = test_mask | (splits == "train")
    return table.filter(used_mask), test_mask.filter(used_mask).to_numpy()


def _check_test_labels(name: str, training_labels: pl.Series, test_labels: pl.Series) -> None:
    unseen = test_labels.filter(~test_labels.is_in(training_labels.implode()))
    if len(unseen):
        labels = ", ".join(map(quote, unseen.unique(maintain_order=True)[:5]))
        problem = (
            f"{name}: no training row has the label of {format_count(len(unseen), 'test row')}"
        )
        if 2 * len(unseen) > len(test_labels):
            raise InputError(
                f"{problem}: {labels}. Give test rows their true labels, or remove them."
            )
        warn(f"{problem}: {labels}. They count as errors.")


def fit_classifier(rows: Matrix, labels: Indices) -> Callable[[Matrix], Indices]:
    """Fit on `rows`, (text_count, dimension), and return a function that predicts labels."""
    from scipy.optimize import minimize

    from wordgraft._math.sparse import build_sparse, normalize_row_sums

    classes, targets = np.unique(labels, return_inverse=True)
    mean = rows.mean(axis=0)
    scatter = compute_scatter(rows, mean)
    scale = invert_nonzero(np.sqrt(scatter.diagonal() / len(rows)))
    # On whitened axes, with the penalty scaled to match, the same optimum takes far fewer steps.
    eigenvalues, axes = compute_eigenpairs(scale[:, None] * scatter * scale)
    curvatures = eigenvalues * _TYPICAL_VARIANCE / len(classes) + 1 / INVERSE_PENALTY
    # L-BFGS-B's first step has length 1, so the unit is made about the distance to the optimum.
    curvatures /= len(rows)
    whitening = (scale[:, None] * axes / np.sqrt(curvatures)).astype(np.float32)
    intercept = np.sqrt(len(classes) / _TYPICAL_VARIANCE)
    penalties = np.append(1 / (INVERSE_PENALTY * curvatures), 0)

    def compute_features(inputs: Matrix) -> Matrix:
        def compute_batch(batch_slice: slice) -> Matrix:
            whitened = (inputs[batch_slice] - mean) @ whitening
            return np.pad(whitened, [(0, 0), (0, 1)], constant_values=intercept)

        return compute_in_batches(compute_batch, len(inputs), len(penalties))

    features = compute_features(rows)  # (text_count, dimension + 1)
    membership = build_sparse(targets, np.arange(len(rows)), 1, (len(classes), len(rows)))
    # A class's boundary lies about halfway to its mean. Measuring its intercept there decouples
    # the intercept from the weights, which saves a third of the steps.
    pivots = (normalize_row_sums(membership) @ features)[:, :-1] / (2 * intercept)
    count = 1 + len(rows) // min(_MAX_BATCH_SIZE, _LOGITS_PER_BATCH // len(classes))
    batches = zip(np.array_split(features, count), np.array_split(targets, count), strict=True)
    # SciPy has its own BLAS, whose idle threads would spin beside ours.
    with threadpool_limits(1):
        result = minimize(
            _compute_loss,
            np.zeros(len(classes) * len(penalties)),
            (list(batches), penalties, pivots),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE},
        )
    weights = _unpack_weights(result.x, pivots)
    return lambda inputs: classes[(compute_features(inputs) @ weights.T).argmax(axis=1)]


def _unpack_weights(parameters: Float64Array, pivots: Matrix) -> Matrix:
    """Return (class_count, dimension + 1) weights, with intercepts measured at the origin."""
    weights = parameters.reshape(len(pivots), -1).astype(np.float32)
    weights[:, -1] -= np.vecdot(weights[:, :-1], pivots)
    return weights


def _compute_loss(
    parameters: Float64Array,
    batches: list[tuple[Matrix, Indices]],
    penalties: Float64Array,
    pivots: Matrix,
) -> tuple[float, Float64Array]:
    """Return the penalized cross-entropy and its gradient."""
    weights = _unpack_weights(parameters, pivots)
    gradient = penalties * weights
    loss = float(np.sum(gradient * weights) / 2)
    compute_batch = partial(_compute_cross_entropy, weights)
    for batch_loss, batch_gradient in map_in_threads(compute_batch, batches):
        loss += batch_loss
        gradient += batch_gradient
    gradient[:, :-1] -= gradient[:, -1:] * pivots
    return loss, gradient.ravel()


def _compute_cross_entropy(weights: Matrix, batch: tuple[Matrix, Indices]) -> tuple[float, Matrix]:
    features, targets = batch
    logits = weights @ features.T  # (class_count, text_count)
    logits -= logits.max(axis=0)
    target_cells = (targets, np.arange(len(targets)))
    target_logits = logits[target_cells]
    errors = np.exp(logits, out=logits)
    totals = errors.sum(axis=0)
    errors[target_cells] -= totals
    loss = np.sum(np.log(totals) - target_logits, dtype=np.float64)
    return float(loss), errors @ (features / totals[:, None])
