"""Reads cells for a model that `nearkin fit` 0.1.0 saved, as that version read its table.

It took a two-digit year to lie from 1970 to 2069, read bytes in Parquet as hexadecimal text, and
read dates in Excel's East Asian formats as day numbers. Queries must match the training data.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from nearkin._exceptions import warn
from nearkin.io.formats import typed_cells
from nearkin.io.messages import quote
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable

FIRST_YEAR = 1970
_EXCEL_EPOCH = datetime(1899, 12, 30)


def as_at_fit_time(table: RawTable, columns: Mapping[int, ColumnSpec]) -> RawTable:
    """Return the table with these columns in the form in which the model was fitted on them."""
    cells = table.cells.get_columns()
    is_affected = table.has_type(list(columns), typed_cells.BINARY + typed_cells.LOCAL_DATE)
    for position, column_mask in zip(columns, is_affected, strict=True):
        if column_mask.any():
            former = _former_cells(table, position, columns[position])
            cells[position] = former.alias(cells[position].name)
    return replace(table, cells=pl.DataFrame(cells))


def _former_cells(table: RawTable, position: int, column: ColumnSpec) -> pl.Series:
    """Return a column as version 0.1.0 read it, where the model shows that it expects that."""
    cells, type_codes = table.column(position), table.type_codes(position)
    if type_codes[0] != typed_cells.BINARY:
        is_number = column.kind == "number"
        return pl.Series(map(_day_number, cells, type_codes)) if is_number else cells
    as_hex = cells.cast(pl.Binary).bin.encode("hex")
    if column.kind == "number" and cells.str.contains(r"^\D*$").all() and (cells != "").any():
        warn(
            f"{table.source}: column {quote(column.name)} holds text as bytes, but the model takes "
            "numbers. It gets the bytes in hexadecimal, as version 0.1.0 read them. Fit it again."
        )
        return as_hex
    return as_hex.zip_with(as_hex.is_in(list(column.known or ())), cells)


def _day_number(text: str, type_code: str) -> str:
    """Return an East Asian date as Excel's day number. Other cells are unchanged."""
    if type_code != typed_cells.LOCAL_DATE:
        return text
    return repr((datetime.fromisoformat(text) - _EXCEL_EPOCH) / timedelta(days=1))
