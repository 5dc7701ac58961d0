"""Finds rows of totals, which sum up other rows and so are not data.

A row is left out only if it is labelled as a total and also adds up. A row that does only one of
the two gets a warning.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.io.messages import format_list, quote
from nearkin.io.parsing.cells import normalize
from nearkin.io.parsing.numbers import ParsedNumbers
from nearkin.io.raw_table import RawTable

_TOTAL = r"(grand |sub-?)?totals?|sum|gesamt|summe|somme|suma|totale|totaal|итого|合计|合計"
# Excel calls the subtotal of a group "North Total". Averages count only at a table's foot,
# because "average" is a common category.
_SUM_LABEL = rf"(?i)^\s*({_TOTAL}|.+ total|total .+)[\s:]*$"
_FOOT_LABEL = rf"(?i)^\s*({_TOTAL}|average|mean)[\s:]*$"
_MAX_FOOTNOTES = 10
_TOLERANCE = 1e-3  # the parts are rounded, and the total may be the sum of their full values


def without_total(table: RawTable) -> RawTable:
    """Return the table without its row of totals, which may be its first row or its last."""
    if len(table.rows) < 3:
        return table
    foot = _last_full_row(table)
    for index in (foot, 0):
        label = _label_position(table, index, _FOOT_LABEL if index == foot else _SUM_LABEL)
        is_suspect = label is not None or (index == foot and "" in table.cells.row(index))
        sums = _summed_columns(table, index, foot + 1) if is_suspect else []
        row = table.rows[index]
        if label is not None and sums:
            warn(
                f"{table.source}: row {row} is left out, since it is called a total and holds the "
                f"sum of {format_list(sums)}. Confirm that with --skip-row {row}."
            )
            table = table.filter(table.rows != row)
            break
        if len(sums) > 1:
            _warn_of_possible_total(table, index, f"it holds the sums of {format_list(sums)}")
        elif index == foot:
            warn_of_total(table)
    _warn_of_subtotals(table)
    return table


def warn_of_total(table: RawTable) -> None:
    """Warn if the table's last row is labelled as a total."""
    foot = _last_full_row(table)
    if (position := _label_position(table, foot, _FOOT_LABEL)) is not None:
        label = table.column(position)[foot]
        _warn_of_possible_total(
            table, foot, f"it says {quote(label)} in column {quote(table.names[position])}"
        )


def _warn_of_subtotals(table: RawTable) -> None:
    """Warn if the first row that is labelled as a subtotal sums the rows above it."""
    has_label: list[int] = []
    for stack in table.stacks(range(table.cells.width)):
        is_label = stack.cells.str.contains(_SUM_LABEL)
        has_label += compress(stack.positions, stack.any_by_column(is_label))
    for position in has_label:
        cells = table.column(position)
        labeled = cells.str.contains(_SUM_LABEL).arg_true()
        # The first group's rows are those above its subtotal.
        if sums := _summed_columns(table, labeled[0], labeled[0] + 1):
            rows = table.rows.gather(labeled).to_list()
            warn(
                f"{table.locate(position, labeled[0])}: {quote(cells[labeled[0]])} holds the sum "
                f"of {format_list(sums)} above it, but is read as data. Leave out each such row "
                f"(row {format_list(rows)}) with --skip-row."
            )
            return


def _warn_of_possible_total(table: RawTable, index: int, reason: str) -> None:
    row = table.rows[index]
    warn(
        f"{table.source}: row {row} is read as data, but may be a total: {reason}. Leave it out "
        f"with --skip-row {row}."
    )


def _last_full_row(table: RawTable) -> int:
    """Return the index of the last row, not counting footnotes of a single cell below it."""
    last = len(table.rows) - 1
    for index in range(last, max(last - _MAX_FOOTNOTES, 0), -1):
        if sum(bool(cell.strip()) for cell in table.cells.row(index)) > 1:
            return index
    return last


def _label_position(table: RawTable, index: int, label: str) -> int | None:
    """Return the column in which this row matches `label`, with text that no other row has."""
    cells = pl.Series(table.cells.row(index))
    for position in cells.str.contains(label).arg_true():
        if (table.column(position) == cells[position]).sum() == 1:
            return int(position)
    return None


def _summed_columns(table: RawTable, index: int, stop: int) -> list[str]:
    """Return the names of the columns in which this row is the sum of the others before `stop`."""
    cells = table.cells.row(index)
    with_digits = [at for at, cell in enumerate(cells) if any(map(str.isdigit, cell))]
    top = replace(table, cells=table.cells[:stop])
    found: list[int] = []
    for stack in top.stacks(with_digits):
        readings = ParsedNumbers(normalize(stack.cells)).readings.values()
        adds_up = np.any([_adds_up(stack.by_column(values), index) for values in readings], axis=0)
        found += compress(stack.positions, adds_up)
    return [table.names[position] for position in found]


def _adds_up(columns: Array, index: int) -> Array:
    """Return for each column whether its value at `index` is the sum of two or more others."""
    values = np.nan_to_num(columns)
    total = values[:, index]
    has_parts = (total != 0) & (np.count_nonzero(values, axis=1) > 2)
    with np.errstate(over="ignore", invalid="ignore"):
        return has_parts & np.isclose(values.sum(axis=1) - total, total, _TOLERANCE, atol=0)
