"""Puts the library's messages in the user's terms: flags, column names and rows of the file."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from nearkin._base import RowError
from nearkin.files.messages import warn
from nearkin.files.table import Table

_PHRASES = {
    r"convert with numpy\.radians or set the metric parameter degrees=True": (
        "use --metric-param degrees=true"
    ),
    r"the metric parameter (\w+)": r"--metric-param \1",
    r"(\w+) in metric_params": r"--metric-param \1",
    r"\b(metric|scaling)='([\w-]*)'": r"--\1 \2",
    r"\bmetric=": "--metric ",
    r"^n_neighbors holds (\d+), but validation leaves only (\d+) rows.*": (
        r"-k \1 is too large, as a fold leaves only \2 rows to train on."
    ),
    r"vouch for level=": "vouch for --interval ",
    r"^p must": "-p must",
    r"^(w|V|degrees) (?=cannot|is|holds|must)": r"--metric-param \1 ",
    r"^Input X contains (\S+), in": r"There is \1 in",
    r"^Negative values in data passed to precomputed distance matrix: ": "",
    r"sparse rows or to ": "",
    r" pyfunc,": "",
}
_NO_VOTE = re.compile(r"No neighbour of some queries has a vote \(the first is row (\d+)\)")


def in_flags(message: str) -> str:
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return message


@contextmanager
def in_terms_of(table: Table, positions: list[int], is_fitting: bool) -> Iterator[None]:
    """Reword what a model says of X, whose columns are those of `table` at these positions."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except RowError as error:
        row = int(error.row)
        place = f"{table.source}, row {table.rows[row]}"
        if error.column is not None:
            place = table.place(positions[error.column], row)
        raise ValueError(in_flags(error.complaint).replace("{row}", place)) from None
    except ValueError as error:
        raise ValueError(in_flags(str(error))) from None
    for message in (str(warning.message) for warning in caught):
        if not (found := _NO_VOTE.match(message)):
            warn(in_flags(message))
        elif is_fitting:  # the row is counted within a fold
            warn("In tuning, some rows had no other in reach, and got the average of all rows.")
        else:
            warn(
                f"{table.source}, row {table.rows[int(found[1])]}: no training row is in reach. "
                "This row, and any like it, gets the average of all training rows."
            )
