"""One column of any library's making, as floats with NaN in the gaps.

Dates and durations become seconds, booleans 0 and 1, and categories codes into a sorted list of
texts. The result depends on the values alone, not on the library, time unit or row order.
"""

import datetime as dt
from collections.abc import Hashable
from decimal import Decimal
from enum import StrEnum
from functools import cache
from itertools import repeat
from numbers import Complex, Integral, Real
from types import NoneType
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from nearkin._typing import Array, Floats

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12}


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
    if dtype in (nw.String, nw.Decimal) or dtype.is_nested():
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
    value_type: type = type(value)
    if _kind_of_type(value_type) is not Kind.NUMBER:
        return str(value)
    if isinstance(value, Integral) or float(value).is_integer():
        return str(int(value))
    return repr(float(value))


def _seconds(times: Array) -> Floats:
    """Seconds from datetime64 or timedelta64: the same float for an instant in any unit."""
    unit = np.datetime_data(times.dtype)[0]
    if unit not in _TICKS_PER_SECOND:
        unit = "s"
    # In integers, because NumPy's own change of unit wraps around at pandas.Timestamp.min.
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]").view(np.int64)
    whole, rest = np.divmod(ticks, _TICKS_PER_SECOND[unit])
    seconds = whole + rest / _TICKS_PER_SECOND[unit]
    seconds[np.isnat(times)] = np.nan
    return seconds


def _read_objects(cells: list[Any], title: str, as_category: bool = False) -> Column:
    types = set(map(type, cells))
    _refuse_unusable(cells, types, title)
    if str in types:  # plain text, the usual case, is told from its distinct values alone
        distinct = {cell for cell in set(cells) if not _is_gap(cell)}
        if set(map(type, distinct)) == {str}:
            return _as_codes(cells, distinct, text_only=True)

    cells = [None if _is_gap(cell) else cell for cell in cells]
    kinds = set(map(_kind_of_type, set(map(type, cells)) - {NoneType}))
    if kinds == {Kind.NUMBER, Kind.BOOLEAN}:
        kinds = {Kind.NUMBER}
    if not kinds:
        return Column(Kind.EMPTY, np.full(len(cells), np.nan))
    if len(kinds) == 1 and Kind.CATEGORY not in kinds and not as_category:
        kind = kinds.pop()
        convert = _time_in_seconds if kind in (Kind.DATE, Kind.DURATION) else _number_as_float
        return Column(kind, np.array([np.nan if cell is None else convert(cell) for cell in cells]))

    texts = [None if cell is None else label_text(cell) for cell in cells]
    column = _as_codes(texts, set(texts) - {None}, text_only=kinds == {Kind.CATEGORY})
    return column._replace(mixed=len(kinds) > 1 and not as_category)


def _as_codes(cells: list[Any], texts: set[Any], text_only: bool) -> Column:
    """Each cell's position among the sorted `texts`; any other cell is a gap."""
    code_of = {text: float(code) for code, text in enumerate(sorted(texts))}
    codes = np.fromiter(map(code_of.get, cells, repeat(np.nan)), np.float64, len(cells))
    return Column(Kind.CATEGORY, codes, Labels(tuple(code_of), text_only))


def _refuse_unusable(cells: list[Any], types: set[type], title: str) -> None:
    unusable = {
        cell_type
        for cell_type in types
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


@cache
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
