"""A last row that sums up the others, and so is no data."""

import math
import re

import polars as pl

from nearkin.files.cells import tidy
from nearkin.files.numbers import Numbers
from nearkin.files.table import Table, quote, some, warn

_TOTAL = re.compile(
    r"(grand |sub)?totals?|sum|average|mean|gesamt|summe|somme|suma|totale|totaal|итого|合计|合計",
    re.IGNORECASE,
)


def without_total(table: Table) -> Table:
    """Leave out a last row that is called a total and adds up; point to one that does either."""
    row, label = table.rows[-1], _label_position(table)
    if table.cells.height < 3 or (label is None and all(map(str.strip, table.cells.row(-1)))):
        return table
    sums = [name for position, name in enumerate(table.names) if _adds_up(table.column(position))]
    if label is not None and sums:
        warn(
            f"{table.source}: row {row} is left out, since it is called a total and holds the sum "
            f"of {some(sums)}. Confirm that with --skip-row {row}."
        )
        return table.filter(table.rows != row)
    if len(sums) > 1:
        _doubt(table, f"it holds the sums of {some(sums)}")
    else:
        point_out_total(table)
    return table


def point_out_total(table: Table) -> None:
    """Warn of a last row that is called a total."""
    if (position := _label_position(table)) is not None:
        label = table.column(position)[-1]
        _doubt(table, f"it says {quote(label)} in column {quote(table.names[position])}")


def _doubt(table: Table, clue: str) -> None:
    row = table.rows[-1]
    warn(
        f"{table.source}: row {row} is read as data, but may be a total: {clue}. Leave it out "
        f"with --skip-row {row}."
    )


def _label_position(table: Table) -> int | None:
    for position, cell in enumerate(table.cells.row(-1)):
        if _TOTAL.fullmatch(cell.strip(" :")) and (table.column(position) == cell).sum() == 1:
            return position
    return None


def _adds_up(cells: pl.Series) -> bool:
    if not any(map(str.isdigit, cells[-1])):
        return False
    for values in Numbers(tidy(cells)).readings.values():
        total, parts = values[-1], values[:-1]
        if total and (parts != 0).sum() > 1 and math.isclose(total, parts.sum(), rel_tol=1e-3):
            return True
    return False
