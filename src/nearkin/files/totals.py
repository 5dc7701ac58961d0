"""Rows that sum up other rows, and so are no data.

A row is left out only if it is called a total and also adds up. One that does either is pointed to.
"""

import math

import polars as pl

from nearkin.files.cells import tidy
from nearkin.files.messages import quote, some, warn
from nearkin.files.numbers import Numbers
from nearkin.files.table import Table

_TOTAL = r"(grand |sub-?)?totals?|sum|gesamt|summe|somme|suma|totale|totaal|итого|合计|合計"
# Excel calls the subtotal of a group "North Total". Averages count only at a table's foot,
# because "average" is a common category.
_SUM_LABEL = rf"(?i)^\s*({_TOTAL}|.+ total|total .+)[\s:]*$"
_FOOT_LABEL = rf"(?i)^\s*({_TOTAL}|average|mean)[\s:]*$"
_MOST_FOOTNOTES = 10
_TOLERANCE = 1e-3  # the parts are rounded, and the total may be the sum of their full values


def without_total(table: Table) -> Table:
    """Leave out a table's total, whether it stands below the rows or above them."""
    if len(table.rows) < 3:
        return table
    foot = _foot(table)
    for index in (foot, 0):
        label = _label_position(table, index, _FOOT_LABEL if index == foot else _SUM_LABEL)
        is_suspect = label is not None or (index == foot and "" in table.cells.row(index))
        sums = _sums(table, index, foot + 1) if is_suspect else []
        row = table.rows[index]
        if label is not None and sums:
            warn(
                f"{table.source}: row {row} is left out, since it is called a total and holds the "
                f"sum of {some(sums)}. Confirm that with --skip-row {row}."
            )
            table = table.filter(table.rows != row)
            break
        if len(sums) > 1:
            _doubt(table, index, f"it holds the sums of {some(sums)}")
        elif index == foot:
            point_out_total(table)
    _point_out_subtotals(table)
    return table


def point_out_total(table: Table) -> None:
    """Warn of a row at the table's foot that is called a total."""
    foot = _foot(table)
    if (position := _label_position(table, foot, _FOOT_LABEL)) is not None:
        label = table.column(position)[foot]
        _doubt(table, foot, f"it says {quote(label)} in column {quote(table.names[position])}")


def _point_out_subtotals(table: Table) -> None:
    for position, cells in enumerate(table.cells):
        marked = cells.str.contains(_SUM_LABEL).arg_true()
        # The first group's rows are those above its subtotal.
        if len(marked) and (sums := _sums(table, marked[0], marked[0] + 1)):
            rows = table.rows.gather(marked).to_list()
            warn(
                f"{table.place(position, marked[0])}: {quote(cells[marked[0]])} holds the sum of "
                f"{some(sums)} above it, but is read as data. Leave out each such row (row "
                f"{some(rows)}) with --skip-row."
            )
            return


def _doubt(table: Table, index: int, clue: str) -> None:
    row = table.rows[index]
    warn(
        f"{table.source}: row {row} is read as data, but may be a total: {clue}. Leave it out "
        f"with --skip-row {row}."
    )


def _foot(table: Table) -> int:
    """The index of the last row, not counting notes of a single cell below it."""
    last = len(table.rows) - 1
    for index in range(last, max(last - _MOST_FOOTNOTES, 0), -1):
        if sum(bool(cell.strip()) for cell in table.cells.row(index)) > 1:
            return index
    return last


def _label_position(table: Table, index: int, label: str) -> int | None:
    cells = pl.Series(table.cells.row(index))
    for position in cells.str.contains(label).arg_true():
        if (table.column(position) == cells[position]).sum() == 1:
            return int(position)
    return None


def _sums(table: Table, index: int, stop: int) -> list[str]:
    """The columns in which this row is the sum of the others before `stop`."""
    columns = zip(table.names, table.cells[:stop], strict=True)
    return [name for name, cells in columns if _adds_up(cells, index)]


def _adds_up(cells: pl.Series, index: int) -> bool:
    if not any(map(str.isdigit, cells[index])):
        return False
    for values in Numbers(tidy(cells)).readings.values():
        total = values[index]
        has_parts = total and (values != 0).sum() > 2
        if has_parts and math.isclose(total, values.sum() - total, rel_tol=_TOLERANCE):
            return True
    return False
