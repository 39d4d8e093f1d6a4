"""A table's attributes of its keys (categories, tags and numbers), and their encoding as rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array, hstack

from wordgraft._math.linalg import Matrix, compute_principal_axes, invert_nonzero
from wordgraft._math.sparse import (
    SparseMatrix,
    build_sparse,
    multiply_dense,
    scale_sparse_columns,
    scale_sparse_rows,
    sum_rows,
)
from wordgraft.errors import format_count

MAX_ENCODED_WIDTH = 64
_POWER_ITERATIONS = 3
_OVERSAMPLING = 16
_SEPARATORS = "|", ";", ",", ">"
_TAG_PADDING = " \"'[]{}"
"""Spaces, and the syntax of a list that was written as JSON or by pandas."""
_CONSTANT = "unused, since it has no two different values"
_MIN_SHARED_FRACTION = 0.5
"""If fewer keys share a value with another key, the column holds names, ids or free text."""


@dataclass(frozen=True, eq=False)
class Attribute:
    """One attribute, as a frame of `row` (the index of a key), `value` and for text `weight`."""

    values: pl.DataFrame
    description: str
    """How it was read, or why it has no values."""

    @classmethod
    def from_numbers(cls, cells: pl.DataFrame) -> Self:
        """Give each key the mean of its numbers. `cells` has `row` and `value`."""
        values = cells.group_by("row").agg(pl.col("value").mean()).sort("row")
        if values["value"].n_unique() < 2:
            return cls(values.clear(), _CONSTANT)
        verb = "number" if len(values) == len(cells) else "mean of numbers"
        return cls(values, f"{verb}, for {format_count(len(values), 'key')}")

    @classmethod
    def from_indicator(cls, cells: pl.DataFrame, key_count: int) -> Self:
        """Read a column with one value, such as "x", in which a blank cell means absence."""
        values = pl.DataFrame({"row": np.arange(key_count)})
        values = values.with_columns(value=pl.col("row").is_in(cells["row"].implode()).cast(float))
        if (count := int(values["value"].sum())) == key_count:
            return cls(values.clear(), _CONSTANT)
        return cls(values, f"indicator, set for {format_count(count, 'key')}")

    @classmethod
    def from_text(cls, cells: pl.DataFrame, may_split: bool, is_required: bool) -> Self:
        """Read categories or tags from `cells`, which has `row`, `value` and `weight`.

        With `may_split`, cells are split at the separator that makes most keys share a value.
        Unless the column `is_required`, it is unused if few keys do.
        """
        separators = [
            separator
            for separator in (_SEPARATORS if may_split else ())
            if cells["value"].str.contains(separator, literal=True).any()
        ]
        readings = {separator: _split_values(cells, separator) for separator in [*separators, ""]}
        separator = max(readings, key=lambda separator: _rank_reading(readings[separator]))
        values = _drop_unshared(readings[separator])
        key_count, value_count = values["row"].n_unique(), values["value"].n_unique()
        min_count = 1 if is_required else max(_MIN_SHARED_FRACTION * cells["row"].n_unique(), 1)
        if key_count < min_count:
            return cls(values.clear(), "unused, since it is text that few keys share")
        if value_count < 2:
            return cls(values.clear(), _CONSTANT)
        kind = "category" if len(values) == key_count else "tags"
        kind += f' split at "{separator}"' if separator else ""
        counts = f"{format_count(value_count, 'value')} for {format_count(key_count, 'key')}"
        if dropped_count := len(readings[separator]) - len(values):
            counts += f", without {dropped_count:,} that only one key has"
        return cls(values, f"{kind}, {counts}")

    def encode(self, key_mask: NDArray[np.bool]) -> SparseMatrix:
        """Return `(key_count, feature_count)` rows: unit for keys in `key_mask` with a value."""
        values = self.values.filter(key_mask[self.values["row"].to_numpy()])
        if values["value"].dtype.is_numeric():
            return _encode_numbers(values, len(key_mask))
        return _encode_tags(_drop_unshared(values), len(key_mask))


def encode_attributes(attributes: Sequence[Attribute], key_mask: NDArray[np.bool]) -> Matrix:
    """Return a dense row for each key, of at most `MAX_ENCODED_WIDTH` columns.

    Each attribute is centered on the keys that have it, so that a blank cell adds nothing. A key
    that is not in `key_mask`, or has only blank cells, gets a zero row and affects no other.
    """
    blocks = [attribute.encode(key_mask) for attribute in attributes]
    has_value = np.column_stack([np.diff(block.indptr) > 0 for block in blocks])
    sums = [block.sum(axis=0, dtype=np.float64)[None] for block in blocks]
    means = [
        total / max(count, 1) for total, count in zip(sums, has_value.sum(axis=0), strict=True)
    ]
    # The centered matrix would be dense, so it stays the product of two sparse ones.
    key_indices, block_indices = np.nonzero(has_value)
    indicators = build_sparse(key_indices, block_indices, 1, (len(key_mask), len(blocks)))
    features: SparseMatrix = hstack([*blocks, indicators], format="csr")
    negative_means = -csr_array(block_diag(means), dtype=np.float32)  # (attribute_count, width)
    width = negative_means.shape[1]
    if not width:
        return np.zeros((len(key_mask), 1), np.float32)

    def project_rows(axes: Matrix) -> Matrix:
        return multiply_dense(features, np.vstack([axes, negative_means @ axes]))

    if width <= MAX_ENCODED_WIDTH:
        return project_rows(np.eye(width, dtype=np.float32))
    # Randomized PCA (Halko et al. 2011), whose cost is linear in the number of table cells.
    transposed = features.T.tocsr()
    shape = width, MAX_ENCODED_WIDTH + _OVERSAMPLING
    axes = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_POWER_ITERATIONS):
        products = multiply_dense(transposed, project_rows(axes))
        axes = np.linalg.qr(products[:width] + negative_means.T @ products[width:]).Q
    rows = project_rows(axes)
    return rows @ compute_principal_axes(rows, MAX_ENCODED_WIDTH)


def _split_values(cells: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Return each key's distinct values in lower case, with their summed weights."""
    value = pl.col("value")
    if separator:
        cells = cells.with_columns(value.str.split(separator)).explode("value", empty_as_null=False)
    normalized = value.str.normalize("NFKC").str.replace_all(r"\s+", " ").str.to_lowercase()
    cells = cells.with_columns(normalized.str.strip_chars(_TAG_PADDING))
    return cells.filter(value != "").group_by("row", "value").agg(pl.col("weight").sum())


def _drop_unshared(values: pl.DataFrame) -> pl.DataFrame:
    """A value that only one key has relates it to no other."""
    return values.filter(pl.col("value").is_duplicated())


def _rank_reading(values: pl.DataFrame) -> tuple[int, int]:
    return _drop_unshared(values)["row"].n_unique(), -values["value"].n_unique()


def _encode_numbers(values: pl.DataFrame, key_count: int) -> SparseMatrix:
    """Map quantiles onto a half circle, so that the cosine falls with their difference."""
    angles = np.pi * (values["value"].rank().to_numpy() - 0.5) / len(values)
    rows, columns = np.tile(values["row"], 2), np.repeat([0, 1], len(values))
    return build_sparse(rows, columns, np.r_[np.cos(angles), np.sin(angles)], (key_count, 2))


def _encode_tags(values: pl.DataFrame, key_count: int) -> SparseMatrix:
    """Return unit tf-idf rows, with the square root of a tag's weight as its term frequency."""
    columns = values["value"].rank("dense").to_numpy().astype(np.intp) - 1
    frequencies = np.bincount(columns)
    shape = key_count, len(frequencies)
    matrix = build_sparse(values["row"], columns, values["weight"].sqrt(), shape)
    matrix = scale_sparse_columns(matrix, np.log1p(values["row"].n_unique() / frequencies))
    return scale_sparse_rows(matrix, invert_nonzero(np.sqrt(sum_rows(matrix.power(2)))))
