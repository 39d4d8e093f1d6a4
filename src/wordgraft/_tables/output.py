"""Writing a table of results as CSV, TSV or Parquet, optionally compressed."""

import re
from typing import TYPE_CHECKING, Literal

from wordgraft._io.inputs import COMPRESSED_SUFFIXES, AnyPath, split_suffixes
from wordgraft._io.outputs import compress_file, write_atomically
from wordgraft.errors import OutputError

if TYPE_CHECKING:
    import polars as pl

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ",", ".parquet": None}
# A lone sign or a plain number is no formula. Leading apostrophes match, so `'=x` round-trips.
_FORMULA = re.compile(r"'*(?![-+][0-9]+(?:\.[0-9]+)?\Z)[-+=@\t\r].", re.DOTALL)


def check_table_name(path: AnyPath) -> None:
    """Raise `OutputError` unless the extension of `path` selects a table format."""
    _parse_table_name(path)


def _parse_table_name(path: AnyPath) -> tuple[str | None, str]:
    """Return the separator, which is None for Parquet, and the compression suffix or ""."""
    extension, compression = split_suffixes(path)
    if extension not in _SEPARATORS:
        raise OutputError(
            f"{path}: cannot tell the format. End it in .csv, .tsv or .parquet "
            f"(then {', '.join(COMPRESSED_SUFFIXES)} to compress)."
        )
    return _SEPARATORS[extension], compression


def write_table(
    table: "pl.DataFrame",
    path: AnyPath,
    *,
    float_precision: int | None = None,
    null_value: str = "",
    quote_style: Literal["necessary", "non_numeric"] = "necessary",
) -> None:
    """Write `table` atomically, in the format and compression that `path` ends in.

    The keywords are those of Polars' `write_csv`. CSV and TSV get formulas escaped.
    """
    import polars as pl

    separator, compression = _parse_table_name(path)
    with write_atomically(path) as temporary_path:
        if separator is None:
            try:
                table.write_parquet(temporary_path)
            except pl.exceptions.PolarsError as error:  # Polars wraps Parquet's I/O errors.
                raise OSError(str(error).partition("\n")[0]) from error
        else:
            escaped = table.with_columns(pl.col(pl.String).map_elements(escape_formula, pl.String))
            escaped.rename(escape_formula).write_csv(
                temporary_path,
                separator=separator,
                float_precision=float_precision,
                null_value=null_value,
                quote_style=quote_style,
                check_extension=False,
            )
        if compression:
            compress_file(temporary_path, compression)


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
