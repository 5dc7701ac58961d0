"""Appends a command's columns to a user's table, whose own cells stay as they were typed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from nearkin._amounts import AmountStyle
from nearkin._exceptions import warn
from nearkin.io.messages import quote
from nearkin.io.parsing.convert import has_long_integers
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, free_names, unnamed_columns


def with_added_columns(
    table: RawTable, added: Sequence[pl.Series], styles: Mapping[str, AmountStyle] | None = None
) -> RawTable:
    """Append the columns, under other names where the table has theirs already.

    `styles` holds the number formats for a workbook, by the names that the columns came with.
    """
    wanted, styles = [column.name for column in added], styles or {}
    names = free_names(wanted, table.names)
    if clashes := [pair for pair in zip(wanted, names, strict=True) if pair[0] != pair[1]]:
        old, new = map(quote, clashes[0])
        others = f", and likewise for {len(clashes) - 1} more" if clashes[1:] else ""
        warn(f"{table.source} has a column {old} already; the new one is {new}{others}.")
    style_at = {
        at: styles[name] for at, name in enumerate(wanted, table.cells.width) if name in styles
    }
    renamed = list(map(pl.Series.alias, added, names))
    return replace(table.with_columns(renamed), styles=style_at)


def with_plain_numbers(
    table: RawTable, column_at: Mapping[int, ColumnSpec], X: pl.DataFrame
) -> RawTable:
    """Let a typed format get the plain numbers of X as numbers, however they were written."""
    columns = zip(column_at.items(), unnamed_columns(X), strict=True)
    numbers = {
        position: values
        for (position, column), values in columns
        if column.kind == "number" and not column.unit and not has_long_integers(values)
    }
    return replace(table, stored={**numbers, **table.stored})
