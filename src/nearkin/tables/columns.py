"""One column of any library's making, as floats with NaN in the gaps.

Dates and durations become seconds, booleans 0 and 1, and categories codes into a sorted list of
texts. The result depends on the values alone, not on the library, time unit or row order.
"""

import datetime as dt
from collections.abc import Hashable
from decimal import Decimal
from enum import StrEnum
from numbers import Complex, Integral, Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from nearkin._base import Array, Floats

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Kind(StrEnum):
    """What a column holds."""

    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    DURATION = "duration"
    CATEGORY = "category"
    EMPTY = "empty"


class Labels(NamedTuple):
    """What the codes of a category column stand for."""

    texts: tuple[str, ...]
    text_only: bool  # False where some values were numbers, dates or booleans before


class Column(NamedTuple):
    kind: Kind
    values: Floats
    labels: Labels | None = None
    mixed: bool = False  # made a category only because its values are of several kinds


def read_series(series: nw.Series, title: str) -> Column:
    """Read a column of a data frame. `title` names it in errors."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return _read_objects(series.to_list(), title, as_category=True)
    if dtype == nw.Decimal or dtype.is_nested():
        return _read_objects(series.to_list(), title)
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        series = series.cast(nw.Float64)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return read_values(series.to_numpy(), title)


def read_values(values: Array, title: str) -> Column:
    """Read a one-dimensional array of any dtype. `title` names it in errors."""
    match values.dtype.kind:
        case "f" | "i" | "u":
            return Column(Kind.NUMBER, values.astype(np.float64, copy=False))
        case "b":
            return Column(Kind.BOOLEAN, values.astype(np.float64))
        case "M":
            return Column(Kind.DATE, _seconds(values))
        case "m":
            return Column(Kind.DURATION, _seconds(values))
    return _read_objects(values.tolist(), title)


def label_text(value: Any) -> str:
    """The text by which a category is known.

    3 and 3.0 get the same, because pandas turns integers into floats when a gap appears.
    """
    if isinstance(value, str):
        return str.__str__(value)
    if _kind_of_type(type(value)) is not Kind.NUMBER:
        return str(value)
    if isinstance(value, Integral) or float(value).is_integer():
        return str(int(value))
    return repr(float(value))


def _seconds(times: Array) -> Floats:
    """Seconds from datetime64 or timedelta64: the same float for an instant in any unit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    seconds = whole.astype(np.int64).astype(np.float64)
    if np.result_type(times.dtype, whole.dtype) != whole.dtype:
        seconds += (times - whole) / np.timedelta64(1, "s")
    seconds[np.isnat(times)] = np.nan
    return seconds


def _read_objects(cells: list[Any], title: str, as_category: bool = False) -> Column:
    _refuse_unusable(cells, title)
    rows = [row for row, cell in enumerate(cells) if type(cell) is str or not _is_gap(cell)]
    present = cells if len(rows) == len(cells) else [cells[row] for row in rows]
    types = set(map(type, present))
    kinds = {_kind_of_type(cell_type) for cell_type in types}
    if kinds == {Kind.NUMBER, Kind.BOOLEAN}:
        kinds = {Kind.NUMBER}

    values = np.full(len(cells), np.nan)
    if not kinds:
        return Column(Kind.EMPTY, values)
    if len(kinds) == 1 and Kind.CATEGORY not in kinds and not as_category:
        kind = kinds.pop()
        convert = _time_in_seconds if kind in (Kind.DATE, Kind.DURATION) else _number_as_float
        values[rows] = list(map(convert, present))
        return Column(kind, values)

    texts = present if types == {str} else list(map(label_text, present))
    code_of = {text: code for code, text in enumerate(sorted(set(texts)))}
    values[rows] = list(map(code_of.__getitem__, texts))
    labels = Labels(tuple(code_of), text_only=kinds == {Kind.CATEGORY})
    return Column(Kind.CATEGORY, values, labels, mixed=len(kinds) > 1 and not as_category)


def _refuse_unusable(cells: list[Any], title: str) -> None:
    unusable = {
        cell_type
        for cell_type in set(map(type, cells))
        if not issubclass(cell_type, Hashable)
        or (issubclass(cell_type, Complex) and not issubclass(cell_type, Real))
    }
    if unusable:
        row, cell = next((row, cell) for row, cell in enumerate(cells) if type(cell) in unusable)
        raise TypeError(
            f"{title} holds a {type(cell).__name__} in row {row} (counting from 0): each value of "
            "the X argument must be a string, a real number, a boolean, a date or a duration"
        )


def _is_gap(cell: Any) -> bool:
    try:
        return cell is None or bool(cell != cell)  # true of every NaN and NaT
    except TypeError:  # pandas.NA is neither true nor false
        return True


def _kind_of_type(cell_type: type) -> Kind:
    if issubclass(cell_type, bool | np.bool_):
        return Kind.BOOLEAN
    # Before numbers, since NumPy counts timedelta64 among its integers.
    if issubclass(cell_type, dt.timedelta | dt.time | np.timedelta64):
        return Kind.DURATION
    if issubclass(cell_type, Real | Decimal):
        return Kind.NUMBER
    if issubclass(cell_type, dt.date | np.datetime64) or hasattr(cell_type, "to_timestamp"):
        return Kind.DATE
    return Kind.CATEGORY


def _number_as_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:  # refused later, with the other infinities
        return np.inf


def _time_in_seconds(time: Any) -> float:
    """Seconds of a duration, since midnight for a time of day, or since 1970 for a date."""
    if isinstance(time, np.datetime64 | np.timedelta64):
        return _seconds(np.array([time]))[0]
    if hasattr(time, "to_timestamp"):  # a pandas.Period counts from its start
        time = time.to_timestamp()
    if isinstance(time, dt.time):
        time = dt.datetime.combine(_EPOCH, time)
    elif isinstance(time, dt.date) and not isinstance(time, dt.datetime):
        time = dt.datetime.combine(time, dt.time())
    if isinstance(time, dt.datetime):
        time = (time if time.tzinfo else time.replace(tzinfo=dt.UTC)) - _EPOCH
    nanoseconds = time.microseconds * 1000 + getattr(time, "nanoseconds", 0)
    return time.days * 86400 + time.seconds + nanoseconds / 1e9
