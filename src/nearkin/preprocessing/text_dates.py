"""Dates that a table holds as ISO 8601 text, as `read_csv` leaves them.

No other spelling is read, since only the user knows whether 01/02/2024 is in January.
"""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Floats
from nearkin.preprocessing.columns import (
    Clock,
    Kind,
    Labels,
    code_indices,
    time_in_seconds,
    utc_offset,
)
from nearkin.preprocessing.extreme_warnings import is_checked
from nearkin.preprocessing.table import Table

_ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
    r"|(?P<month>(19|20)\d\d-\d\d)"
)
_BLANKS = {"", "NaT", "nan", "None", "<NA>"}  # what `astype(str)` makes of a missing date
_MIN_SHARE = 0.9  # of dates among the cells, at which the others look like mistakes


def with_text_dates(table: Table, columns: Iterable[int] | None = None) -> Table:
    """Return the table with its columns of ISO text as dates.

    With `columns`, those among them that hold text are converted, and any other text there is an
    error. Otherwise each column is converted if all its cells are dates.
    """
    for column in _candidates(table) if columns is None else table.labels.keys() & set(columns):
        seconds, offsets = _read(table, column)
        if not (is_bad := np.isinf(seconds)).any():
            table = _with_dates(table, column, seconds, offsets)
            continue
        row = int(is_bad.argmax())
        text = table.text(row, column)
        if columns is not None:
            raise ValueError(
                f"{table.describe_column(column)} held dates at fit but now holds text ({text!r} "
                f"is in row {row}, counting from 0); convert it to dates, or write them like "
                "2024-01-31"
            )
        if np.isfinite(seconds).sum() >= _MIN_SHARE * np.count_nonzero(~np.isnan(seconds)):
            warn(
                f"{table.describe_column(column)} holds dates as text, but {text!r} in row {row} "
                "(counting from 0) is none, so each value is read as a category; correct it or "
                "make it a missing value"
            )
    return table


def date_columns(kinds: Iterable[Kind]) -> list[int]:
    return [column for column, kind in enumerate(kinds) if kind is Kind.DATE]


def text_date_columns(table: Table) -> list[int]:
    """Return the columns of text whose cells are all ISO dates."""
    return [column for column in _candidates(table) if not np.isinf(_read(table, column)[0]).any()]


def warn_of_text_dates(table: Table) -> None:
    for column in () if is_checked() else text_date_columns(table):
        warn(
            f"{table.describe_column(column)} holds dates as text, so each is read as a category, "
            "and no nearer to the next day than to any other. Convert it to dates, or to a "
            "categorical type if that is meant."
        )


def _candidates(table: Table) -> list[int]:
    return [column for column, labels in table.labels.items() if _may_be_dates(labels)]


def _may_be_dates(labels: Labels) -> bool:
    """Look at a few texts only, so that other columns cost nothing."""
    sample = labels.texts[:: max(1, len(labels.texts) // 4)]
    return not labels.is_declared and any(_parse(text) for text in sample)


def _parse(text: str) -> dt.datetime | None:
    if not (match := _ISO_DATE.fullmatch(text.strip())):
        return None
    try:
        return dt.datetime.fromisoformat(match[0] + "-01" * bool(match["month"]))
    except ValueError:  # such as the 30th of February
        return None


def _read(table: Table, column: int) -> tuple[Floats, Floats]:
    """Return each cell's seconds, infinite where it is no date, and its offset from UTC."""
    texts = table.labels[column].texts
    readings = [
        (time_in_seconds(time), utc_offset(time))
        if (time := _parse(text))
        else (np.nan if text.strip() in _BLANKS else np.inf, np.nan)
        for text in texts
    ]
    codes = code_indices(table.values[:, column])
    seconds, offsets = np.array([*readings, (np.nan, np.nan)])[codes].T
    return seconds, offsets


def _with_dates(table: Table, column: int, seconds: Floats, offsets: Floats) -> Table:
    values = table.values.copy(order="F")
    values[:, column] = seconds
    clock = Clock.of(offsets)
    return replace(
        table,
        values=values,
        kinds=(*table.kinds[:column], Kind.DATE, *table.kinds[column + 1 :]),
        labels={at: labels for at, labels in table.labels.items() if at != column},
        clocks=table.clocks | ({column: clock} if clock else {}),
    )
