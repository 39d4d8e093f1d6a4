"""Parse columns of strings: missing values, numbers and booleans."""

import numpy as np
import polars as pl

MISSING_TEXT = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL")
MISSING = r"^(?i:|[-.–—]|n/?a|nan|null|none|#n/a)$"
NUMBER = (
    r"^[-+−–]?(?:[0-9]{1,3}(?:[.,'’\s][0-9]{3})+(?:[.,][0-9]*)?|[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)"
    r"(?:[eE][-+−]?[0-9]+)?$"
)

_ZEROS = r"(?:[.,]0+)?(?:e\+?0+)?"
_TRUE = rf"(?i)^(?:\+?1{_ZEROS}|\+|y|yes|t|true|present|pos|positive)$"
_FALSE = (
    rf"(?i)^(?:\(1{_ZEROS}\)|1{_ZEROS}-|(?:0|[-−]1){_ZEROS}|-|no?|f|false|absent|neg|negative)$"
)
# Numbers by their decimal mark. The other mark may group thousands, so 4,380 matches both.
_NUMBER_FORMATS = {
    mark: rf"^[-+−–]?(?:[1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE].+)?$"
    for mark, other in (".,", ",.")
}
_CODES = [int(digit * length) for digit in "789" for length in range(2, 7)] + [97, 98, 997, 998]
_SENTINELS = [float(code) for code in (-1, -9, *_CODES, *(-code for code in _CODES))]
# The labels of summary rows, by the Polars method that computes their statistic.
_SUMMARY_LABELS = {
    "sum": "|all|totals?|sum",
    "mean": "|all|overall|m|mean|average|avg",
    "median": "median",
    "std": "sd|st.?d(?:ev)?|standard deviation",
    "min": "min|minimum",
    "max": "max|maximum",
    "count": "n|count",
}
_MIN_ROWS_FOR_STATISTICS = 10


def infer_dtype(cells: pl.Series) -> str | None:
    """Return "number" if most `cells` are numbers, None if all are missing, and else "text"."""
    if 2 * cells.cast(pl.Float64, strict=False).is_finite().sum() > len(cells):
        return "number"
    if not (count := len(cells) - cells.str.contains(MISSING).sum()):
        return None
    return "number" if 2 * cells.str.contains(NUMBER).sum() >= count else "text"


def parse_booleans(cells: pl.Series) -> pl.Series:
    """Return `cells` such as 1, -1, yes or false as booleans, with nulls for the rest."""
    is_true = cells.str.contains(_TRUE)
    return is_true.set(~is_true & ~cells.str.contains(_FALSE), None)


def find_decimal_separators(cells: pl.Series) -> list[str]:
    """Return the decimal separators under which all `cells` are valid numbers."""
    return [mark for mark, pattern in _NUMBER_FORMATS.items() if cells.str.contains(pattern).all()]


def may_group_by_dots(cells: pl.Series) -> bool:
    """Return whether `cells` have dots, all of which may group thousands, as in 4.380."""
    is_valid = (part.str.contains(_NUMBER_FORMATS[","]).all() for part in (cells[:100], cells))
    return cells.str.contains(".", literal=True).any() and all(is_valid)


def has_stray_separators(cells: pl.Series, decimal_separator: str) -> bool:
    """Return whether `cells` have both fractions, as 1.5, and a lone other separator, as 1,500."""
    has_fractions = cells.str.contains(rf"^\D?\d*[{decimal_separator}]\d*[1-9]").any()
    return has_fractions and cells.str.contains(rf"^\D?\d+[[.,]--[{decimal_separator}]]\d+$").any()


def convert_numbers(cells: pl.Series, decimal_separator: str) -> pl.Series:
    """Return `cells` as floats, ignoring whatever groups their digits."""
    cells = cells.str.replace_all("[−–]", "-").str.replace_all(rf"[^-\deE{decimal_separator}]", "")
    return cells.str.replace(",", ".").cast(pl.Float64, strict=False)


def find_sentinels(numbers: pl.Series) -> pl.Series:
    """Return which `numbers` are codes such as -999, further from the rest than those spread."""
    mask = numbers.is_in(_SENTINELS).fill_null(False)
    others = numbers.filter(~mask).drop_nulls().to_numpy() if mask.any() else np.empty(0)
    if len(others) < _MIN_ROWS_FOR_STATISTICS or not np.ptp(others):
        return mask & False
    low, high = float(others.min()), float(others.max())
    is_outside = (numbers < 2 * low - high) | (numbers > 2 * high - low)
    # On a scale that starts at 1, any negative code is out of range.
    return mask & (is_outside | ((numbers < 0) & (low >= 1)))


def find_summary_rows(labels: pl.Series, columns: list[pl.Series]) -> pl.Series:
    """Return which rows, at either end of the numeric `columns`, hold a statistic of the others."""
    mask = np.zeros(len(labels), bool)
    if not columns or len(labels) <= _MIN_ROWS_FOR_STATISTICS:
        return pl.Series(mask)
    values = np.column_stack(columns)  # (row_count, column_count)
    # The last row may be a total under a label of any language.
    total = np.nansum(values[:-1], axis=0)
    if np.allclose(values[-1], total):
        mask[-1] = (np.abs(total) > np.abs(np.nan_to_num(values[:-1])).max(axis=0)).any()
    ends = np.r_[0, len(labels) - _MIN_ROWS_FOR_STATISTICS : len(labels)]
    labeled = {
        method: ends[labels[ends].str.contains(f"(?i)^(?:grand )?(?:{pattern})[.:]?$").to_numpy()]
        for method, pattern in _SUMMARY_LABELS.items()
    }
    for method, rows in labeled.items():
        if len(rows):
            data = np.delete(values, np.concatenate(list(labeled.values())), axis=0)
            frame = pl.DataFrame(data, orient="row", nan_to_null=True)
            statistic = getattr(frame, method)().to_numpy().astype(float)
            is_close = np.isclose(values[rows], statistic, rtol=0.002, atol=0.006)
            is_close |= values[rows] == statistic.round(1)
            mask[rows] |= 2 * is_close.sum(axis=1) > values.shape[1]
    return pl.Series(mask)
