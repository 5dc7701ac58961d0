"""Reads one column of a data frame or array as floats, with NaN for missing values.

Dates and durations become seconds, booleans 0 and 1, and categories codes into a sorted list of
texts. For vectors see `vectors`. The result depends on the values alone, not on the library,
time unit or row order.
"""

import datetime as dt
from collections.abc import Hashable, Iterable
from decimal import Decimal
from enum import StrEnum
from functools import cache
from itertools import repeat
from numbers import Complex, Integral, Real
from types import NoneType
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.vectors import Vectors, read_vectors

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12}
MAX_SECONDS = 9e12  # as far as microseconds reach


class Kind(StrEnum):
    """What a column holds."""

    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    DURATION = "duration"
    CATEGORY = "category"
    VECTOR = "vector"
    EMPTY = "empty"


NUMERIC_KINDS = (Kind.NUMBER, Kind.DATE, Kind.DURATION)


class Labels(NamedTuple):
    """The texts that the codes of a category column stand for, in sorted order."""

    texts: tuple[str, ...]
    text_only: bool  # False if some values were given as numbers, dates or booleans
    is_declared: bool = False  # whether the column has a categorical type, and not that of text
    order: tuple[str, ...] = ()  # all levels of an ordered type, present or not, the lowest first


class Clock(NamedTuple):
    """The local time of a column of dates, whose values are in UTC."""

    offsets: Floats  # for each row, the seconds by which it is ahead of UTC; NaN if unknown
    zone: str | None = None

    @classmethod
    def of(cls, offsets: Floats, zone: str | None = None) -> "Clock | None":
        """Return the clock, or None if no row has a zone."""
        return None if np.isnan(offsets).all() else cls(offsets, zone)


class Column(NamedTuple):
    """One column, read as floats."""

    kind: Kind
    values: Floats
    labels: Labels | None = None
    mixed: bool = False  # made a category only because its values are of several kinds
    vectors: Vectors | None = None
    clock: Clock | None = None


def read_series(series: nw.Series, title: str) -> Column:
    """Read a column of a data frame. `title` names it in errors."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        column = _read_objects(series.to_list(), title, as_category=True)
        labels = column.labels and column.labels._replace(is_declared=True, order=_order(series))
        return column._replace(labels=labels)
    if isinstance(dtype, nw.List | nw.Array) and dtype.inner.is_float():
        return _read_objects(_as_arrays(series), title)
    if dtype in (nw.String, nw.Decimal) or dtype.is_nested():
        return _read_objects(series.to_list(), title)
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        series = series.cast(nw.Float64)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        column = read_values(utc.to_numpy(), title)
        local = read_values(series.dt.replace_time_zone(None).to_numpy(), title)
        offsets = np.round(local.values - column.values)
        return column._replace(clock=Clock.of(offsets, dtype.time_zone))
    return read_values(series.to_numpy(), title)


def _order(series: nw.Series) -> tuple[str, ...]:
    """Return the levels of a categorical column in their order, if its type gives one."""
    levels: Iterable[Any] = ()
    if isinstance(dtype := series.dtype, nw.Enum):  # as an ordered Categorical of pandas is too
        levels = dtype.categories
    elif series.implementation.is_pyarrow() and series.to_native().type.ordered:
        levels = series.to_native().combine_chunks().dictionary.to_pylist()
    return tuple(dict.fromkeys(map(label_text, levels)))


def _as_arrays(series: nw.Series) -> list[Any]:
    """Return cells of floats as arrays, which is far quicker than a Python float for each part."""
    cells = list(series.to_numpy())
    for row in np.flatnonzero(series.is_null().to_numpy()):
        cells[row] = None
    return cells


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
    """Return the text that identifies a category.

    3 and 3.0 get the same text, because pandas turns integers into floats when a value is missing.
    """
    if isinstance(value, str):
        return str.__str__(value)
    value_type: type = type(value)
    if _kind_of_type(value_type) is not Kind.NUMBER:
        return str(value)
    if isinstance(value, Integral) or float(value).is_integer():
        return str(int(value))
    return repr(float(value))


def code_indices(codes: Floats) -> Positions:
    """Return category codes as indices. A missing one gets -1, which finds an entry at the end."""
    return np.nan_to_num(codes, nan=-1).astype(np.int64)


def as_times(seconds: Floats, kind: Kind) -> Array:
    """Return seconds as datetime64 or timedelta64, to the microsecond."""
    is_known = np.abs(seconds) < MAX_SECONDS
    whole, rest = np.divmod(np.where(is_known, seconds, 0), 1)
    ticks = whole.astype(np.int64) * 10**6 + np.rint(rest * 1e6).astype(np.int64)
    times = ticks.view("M8[us]" if kind is Kind.DATE else "m8[us]")
    times[~is_known] = "NaT"
    return times


def _seconds(times: Array) -> Floats:
    """Convert datetime64 or timedelta64 to seconds. An instant gives one float in any unit."""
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
    """Read a list of Python objects, and infer the column's kind from their types."""
    types = set(map(type, cells))
    if any(issubclass(each, list | np.ndarray) for each in types):
        given = [
            c if isinstance(c, list | np.ndarray) or not _is_missing(c) else None for c in cells
        ]
        if found := read_vectors(given, title):
            keys, vectors = found
            return Column(Kind.VECTOR if vectors else Kind.EMPTY, keys, vectors=vectors)
    _check_cell_types(cells, types, title)
    if str in types:  # plain text, the usual case, is recognised from its distinct values
        distinct = {cell for cell in set(cells) if not _is_missing(cell)}
        if set(map(type, distinct)) == {str}:
            return _as_codes(cells, distinct, text_only=True)

    cells = [None if _is_missing(cell) else cell for cell in cells]
    kinds = set(map(_kind_of_type, set(map(type, cells)) - {NoneType}))
    if kinds == {Kind.NUMBER, Kind.BOOLEAN}:
        kinds = {Kind.NUMBER}
    if not kinds:
        return Column(Kind.EMPTY, np.full(len(cells), np.nan))
    if len(kinds) == 1 and Kind.CATEGORY not in kinds and not as_category:
        kind = kinds.pop()
        convert = time_in_seconds if kind in (Kind.DATE, Kind.DURATION) else _number_as_float
        values = np.array([np.nan if cell is None else convert(cell) for cell in cells])
        clock = Clock.of(np.array(list(map(utc_offset, cells)))) if kind is Kind.DATE else None
        return Column(kind, values, clock=clock)

    texts = [None if cell is None else label_text(cell) for cell in cells]
    column = _as_codes(texts, set(texts) - {None}, text_only=kinds == {Kind.CATEGORY})
    return column._replace(mixed=len(kinds) > 1 and not as_category)


def _as_codes(cells: list[Any], texts: set[Any], text_only: bool) -> Column:
    """Encode each cell as its position among the sorted `texts`. Any other cell is missing."""
    code_of = {text: float(code) for code, text in enumerate(sorted(texts))}
    codes = np.fromiter(map(code_of.get, cells, repeat(np.nan)), np.float64, len(cells))
    return Column(Kind.CATEGORY, codes, Labels(tuple(code_of), text_only))


def _check_cell_types(cells: list[Any], types: set[type], title: str) -> None:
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
            "the X argument must be a string, a real number, a boolean, a date or a duration. "
            "The automatic models also take a column whose cells are all lists of numbers."
        )


def _is_missing(cell: Any) -> bool:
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
    except OverflowError:  # rejected later, with the other infinities
        return np.inf


def time_in_seconds(time: Any) -> float:
    """Return a duration in seconds, a time of day since midnight, or a date since 1970."""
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


def utc_offset(time: Any) -> float:
    """Return the seconds by which a time's clock is ahead of UTC, or NaN if it has no zone."""
    offset = time.utcoffset() if isinstance(time, dt.datetime) else None
    return np.nan if offset is None else offset.total_seconds()
