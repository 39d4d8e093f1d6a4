"""Users' tables. This module exports only what needs no Polars."""

from wordgraft._tables.specs import Columns, ColumnSpec, get_selection, parse_columns

__all__ = ["ColumnSpec", "Columns", "get_selection", "parse_columns"]
