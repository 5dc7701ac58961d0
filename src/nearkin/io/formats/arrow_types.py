"""Converts Arrow columns to types that Polars can hold.

Parquet has types that Polars lacks or panics on. Each becomes the nearest plain type: a pandas
period becomes its first instant, a UUID its usual text, and a fixed time offset becomes UTC.
"""

import json
import re
import uuid
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from nearkin._amounts import SECONDS_PER_DAY

_MAX_DECIMAL_DIGITS = 38
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_MONTHS_PER_PERIOD = {"Y": 12, "A": 12, "Q": 3, "M": 1}
# NumPy's units for the frequencies that pandas spells differently, or did before version 2.2.
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_DAYS_PER_MONTH = 30  # as DuckDB and PostgreSQL count an interval


def to_series(field: pa.Field, array: pa.Array) -> pl.Series:
    """Return an Arrow column as a Polars series without a name."""
    extension, settings = _extension_of(field)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if (plain := _plain_type(array.type)) != array.type:
        array = array.cast(plain)
    # Through a frame, since pl.Series misreads large lists of text in Polars 1.43. The metadata
    # tells an Enum from a Categorical.
    metadata = field.metadata if pa.types.is_dictionary(plain) else None
    table = pa.Table.from_arrays([array], schema=pa.schema([pa.field("v", plain, True, metadata)]))
    values = pl.DataFrame(table).to_series().alias("")
    if pa.types.is_map(plain):  # Polars 1.43 takes a missing map for an empty one
        values = pl.select(pl.when(pl.Series(array.is_valid())).then(values)).to_series()
    match extension:
        case "pandas.period":
            return _period_starts(values, json.loads(settings)["freq"])
        case "pandas.interval":
            return _interval_texts(values, json.loads(settings)["closed"])
        case "arrow.uuid":
            return pl.Series(
                [each and str(uuid.UUID(bytes=each)) for each in values], dtype=pl.String
            )
        case "arrow.bool8":
            return values != 0
    return values


def interval_durations(packed: pl.Series) -> pl.Series:
    """Convert Parquet's INTERVAL, which Arrow leaves as bytes: months, days and milliseconds."""
    content = b"".join(each or bytes(12) for each in packed)
    months, days, milliseconds = np.frombuffer(content, "<i4").reshape(-1, 3).astype(np.int64).T
    total = (months * _DAYS_PER_MONTH + days) * SECONDS_PER_DAY * 1000 + milliseconds
    return _with_nulls_of(packed, pl.Series(total).cast(pl.Duration("ms")))


def _extension_of(field: pa.Field) -> tuple[str, bytes]:
    """Return an extension type's name and settings. An unregistered one is in the metadata."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    if isinstance(field.type, pa.BaseExtensionType):
        return field.type.extension_name, b""
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _plain_type(dtype: pa.DataType) -> pa.DataType:
    """Return the nearest Arrow type that Polars can hold."""
    types = pa.types
    if isinstance(dtype, pa.BaseExtensionType):
        return _plain_type(dtype.storage_type)
    if types.is_timestamp(dtype) and dtype.tz and not _is_known_zone(dtype.tz):
        return pa.timestamp(dtype.unit, "UTC")
    if types.is_decimal(dtype):
        if dtype.precision <= _MAX_DECIMAL_DIGITS:
            return pa.decimal128(dtype.precision, dtype.scale)
        return pa.float64() if dtype.scale else pa.string()  # a whole number may be an id
    if types.is_dictionary(dtype) and dtype.value_type not in (pa.string(), pa.large_string()):
        return _plain_type(dtype.value_type)
    if types.is_struct(dtype):
        return pa.struct([(field.name, _plain_type(field.type)) for field in dtype])
    if types.is_map(dtype):
        return pa.map_(_plain_type(dtype.key_type), _plain_type(dtype.item_type))
    if types.is_fixed_size_list(dtype):
        return pa.list_(_plain_type(dtype.value_type), dtype.list_size)
    if types.is_nested(dtype):
        return pa.large_list(_plain_type(dtype.value_type))
    return dtype


@cache
def _is_known_zone(zone: str) -> bool:
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
    except pl.exceptions.ComputeError:
        return False
    return True


def _period_starts(ordinals: pl.Series, frequency: str) -> pl.Series:
    """Return the first instant of each pandas period.

    pandas counts periods from 1970. A suffix, as in Q-NOV or W-SUN, says where one ends.
    """
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    counts = ordinals.fill_null(0).to_numpy()
    starts: Any
    if unit in _MONTHS_PER_PERIOD:
        months = counts * _MONTHS_PER_PERIOD[unit] + _MONTHS.index(end or "DEC") - 11
        starts = months.astype("M8[M]").astype("M8[D]")
    elif unit == "W":
        starts = (7 * counts + (_WEEKDAYS.index(end or "SUN") + 1) % 7 - 10).astype("M8[D]")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    else:
        starts = counts.astype(f"M8[{_NUMPY_UNITS.get(unit, unit)}]")
        starts = starts if unit == "D" else starts.astype("M8[us]")
    return _with_nulls_of(ordinals, pl.Series(starts))


def _interval_texts(bounds: pl.Series, closed: str) -> pl.Series:
    """Return intervals as pandas writes them in a CSV file, such as (0, 5]."""
    opening = "[" if closed in ("left", "both") else "("
    closing = "]" if closed in ("right", "both") else ")"
    texts = [each and f"{opening}{each['left']}, {each['right']}{closing}" for each in bounds]
    return pl.Series(texts, dtype=pl.String)


def _with_nulls_of(original: pl.Series, values: pl.Series) -> pl.Series:
    return pl.select(pl.when(original.is_not_null()).then(values)).to_series().alias("")
