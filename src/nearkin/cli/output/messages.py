"""Rewords the library's messages in the user's terms: flags, column names and rows of the file.

Rows and columns arrive as data, in a `RowError` or a `RowWarning`. Settings are recognised by how
they are written, never by the sentence around them. The library writes ``metric='lp'`` for an
argument and ``w in metric_params`` for a distance's parameter, in sentences that stay true when a
flag is put in their place.
"""

import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from nearkin._exceptions import ExtremeValueWarning, NoNeighborsWarning, RowError, RowWarning, warn
from nearkin.io.raw_table import RawTable

FLAGS = {
    "metric": "--metric",
    "scaling": "--scaling",
    "p": "-p",
    "n_neighbors": "-k",
    "scoring": "--scoring",
    "level": "--interval",
}
# Whole words only: a folder may well be called level=3/.
_ARGUMENT = re.compile(rf"(?<!\S)({'|'.join(FLAGS)})=('[^']*'|\d[\d.e+-]*)(?=[.,;:]?(?:\s|$))")
_PARAMETER = re.compile(r"(\w+)(=\S+)? in metric_params")
# scikit-learn's openings, which the library keeps because callers match on them.
_SKLEARN_OPENINGS = {
    "Input X contains": "The table has",
    "Negative values in data passed to precomputed distance matrix: ": "",
}


def in_flags(message: str) -> str:
    """Replace the Python arguments in a message with the flags that set them."""
    for opening, plain in _SKLEARN_OPENINGS.items():
        if message.startswith(opening):
            message = plain + message.removeprefix(opening)
    message = _PARAMETER.sub(lambda at: f"--metric-param {at[1]}{(at[2] or '').lower()}", message)
    return _ARGUMENT.sub(lambda at: FLAGS[at[1]] + " " + shlex.quote(at[2].strip("'")), message)


def with_location(problem: RowError | RowWarning | ExtremeValueWarning, location: str) -> str:
    """Return the message of an error or warning about a row, naming the row as `location`."""
    # The comma sets off the library's own way of naming a row, which is longer.
    message = problem.template.replace(", in {row}", " in {row}")
    return in_flags(message).replace("{row}", location)


@contextmanager
def in_terms_of(
    table: RawTable, positions: list[int], is_fitting: bool, target_position: int | None = None
) -> Iterator[None]:
    """Reword the errors and warnings of a model, whose X is the columns of `table` at `positions`.

    If `target_position` is given, warnings about a cell of y name that column.
    """
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except RowError as error:
        location = _row_of(table, error.row)
        if error.column is not None:
            location = table.locate(positions[error.column], int(error.row))
        raise ValueError(with_location(error, location)) from None
    except ValueError as error:
        raise ValueError(in_flags(str(error))) from None
    for warning in (each.message for each in caught):
        if isinstance(warning, ExtremeValueWarning):
            position = target_position if warning.column is None else positions[warning.column]
            if position is not None:
                warn(with_location(warning, table.locate(position, warning.row)))
                continue
        warn(_reworded(warning, table, is_fitting))


def _reworded(warning: Warning | str, table: RawTable, is_fitting: bool) -> str:
    if not isinstance(warning, RowWarning):
        return in_flags(str(warning))
    # During fitting, the row's number is one within a fold, which would mislead.
    location = "a row held out in tuning" if is_fitting else _row_of(table, warning.row)
    if not isinstance(warning, NoNeighborsWarning):
        return with_location(warning, location)
    if is_fitting:
        return "In tuning, some rows had no other in reach, and got the average of all rows."
    return (
        f"{location}: no training row is in reach. This row, and any like it, gets the average of "
        "all training rows."
    )


def _row_of(table: RawTable, index: int) -> str:
    return f"{table.source}, row {table.rows[int(index)]}"
