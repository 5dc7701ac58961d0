"""Puts the library's messages in the user's terms: flags, column names and rows of the file.

Rows and columns come as data, in a `RowError` or a `RowWarning`. Settings are known by their
spelling, never by the sentence around them: the library writes ``metric='lp'`` for an argument and
``w in metric_params`` for a distance's parameter, in words that are as true of the flag.
"""

import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from nearkin._exceptions import NoNeighborsWarning, RowError, RowWarning, warn
from nearkin.io.raw_table import RawTable
from nearkin.preprocessing.extremes import ExtremeValueWarning

FLAGS = {
    "metric": "--metric",
    "scaling": "--scaling",
    "p": "-p",
    "n_neighbors": "-k",
    "level": "--interval",
}
# Whole words only: a folder may well be called level=3/.
_ARGUMENT = re.compile(rf"(?<!\S)({'|'.join(FLAGS)})=('[^']*'|\d[\d.e+-]*)(?=[.,;:]?(?:\s|$))")
_PARAMETER = re.compile(r"(\w+)(=\S+)? in metric_params")
# scikit-learn's openings, which the library keeps because callers match on them.
_BORROWED = {
    "Input X contains": "The table has",
    "Negative values in data passed to precomputed distance matrix: ": "",
}


def in_flags(message: str) -> str:
    for opening, plain in _BORROWED.items():
        if message.startswith(opening):
            message = plain + message.removeprefix(opening)
    message = _PARAMETER.sub(lambda at: f"--metric-param {at[1]}{(at[2] or '').lower()}", message)
    return _ARGUMENT.sub(lambda at: f"{FLAGS[at[1]]} {_as_typed(at[2])}", message)


def _as_typed(value: str) -> str:
    return shlex.quote(value.strip("'"))


def placed(fault: RowError | RowWarning | ExtremeValueWarning, place: str) -> str:
    # The commas are there to set off the library's own, longer way of naming a place.
    complaint = fault.complaint.replace(", in {row}", " in {row}")
    return in_flags(complaint).replace("{row}", place)


@contextmanager
def in_terms_of(table: RawTable, positions: list[int], is_fitting: bool) -> Iterator[None]:
    """Reword what a model says of X, whose columns are those of `table` at these positions."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except RowError as error:
        place = _row_of(table, error.row)
        if error.column is not None:
            place = table.place(positions[error.column], int(error.row))
        raise ValueError(placed(error, place)) from None
    except ValueError as error:
        raise ValueError(in_flags(str(error))) from None
    for warning in caught:
        warn(_reworded(warning.message, table, positions, is_fitting))


def _reworded(
    warning: Warning | str, table: RawTable, positions: list[int], is_fitting: bool
) -> str:
    if isinstance(warning, ExtremeValueWarning) and warning.column is not None:
        return placed(warning, table.place(positions[warning.column], warning.row))
    if not isinstance(warning, RowWarning):
        return in_flags(str(warning))
    # In fitting, the row is counted within a fold.
    place = "a row held out in tuning" if is_fitting else _row_of(table, warning.row)
    if not isinstance(warning, NoNeighborsWarning):
        return placed(warning, place)
    if is_fitting:
        return "In tuning, some rows had no other in reach, and got the average of all rows."
    return (
        f"{place}: no training row is in reach. This row, and any like it, gets the average of "
        "all training rows."
    )


def _row_of(table: RawTable, index: int) -> str:
    return f"{table.source}, row {table.rows[int(index)]}"
