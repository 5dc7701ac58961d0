"""A table that can give its rows back as the user gave them: integers, dates and time zones too."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from nearkin._amounts import MAX_EXACT_INTEGER
from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats, Positions
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import Kind, Labels, as_times, code_indices
from nearkin.preprocessing.state import restore_table, store_table
from nearkin.preprocessing.table import Table, name_text, read_table
from nearkin.preprocessing.text_dates import with_text_dates

# For each column, what its kind leaves open: "integer", "date", "zone:" and a time zone, or None.
ColumnTypes = tuple[str | None, ...]

_INTEGER, _DATE, _ZONE = "integer", "date", "zone:"


def column_types(X: Any) -> ColumnTypes | None:
    """Return the types of a data frame's columns, or None if X is no data frame."""
    frame = nw.from_native(X, pass_through=True)
    return tuple(map(_type, frame.schema.dtypes())) if isinstance(frame, nw.DataFrame) else None


def restore_column_types(state: Fields, width: int) -> ColumnTypes | None:
    if not state.has("column_types"):
        return None
    return tuple(state.items("column_types", str | None, width))


def _type(dtype: Any) -> str | None:
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return _ZONE + dtype.time_zone
    return _INTEGER if dtype.is_integer() else _DATE if dtype == nw.Date else None


class TypedTable(NamedTuple):
    """A table with the types of its columns. Without them, numbers are floats and times UTC."""

    table: Table
    types: ColumnTypes | None = None

    @classmethod
    def read(cls, X: Any) -> Self:
        """Read a data frame. Integers that a float would round, such as ids, become categories."""
        frame = nw.from_native(X, eager_only=True)
        long = [each.name for each in frame.iter_columns() if _has_long_integers(each)]
        table = read_table(_as_text(frame, long))
        numbers = {
            column: Labels(labels.texts, text_only=False)
            for column, labels in table.labels.items()
            if frame.columns[column] in long
        }
        return cls(replace(table, labels=table.labels | numbers), column_types(X))

    @property
    def names(self) -> tuple[str, ...]:
        """The column names as text. Those of an array are x0, x1 and so on."""
        return self.table.text_names or tuple(f"x{j}" for j in range(len(self.table.kinds)))

    def codes(self, frame: nw.DataFrame, column: int) -> Floats:
        """Read one of these columns from another frame, as `Codebook.codes` does."""
        name, labels = self.names[column], self.table.labels.get(column)
        if labels and not labels.text_only:
            named = (each for each in frame.iter_columns() if name_text(each.name) == name)
            frame = _as_text(frame, [each.name for each in named if _has_long_integers(each)])
        own, given = self.table.only(column), read_table(frame, [name])
        given = with_text_dates(given, [0] if own.kinds[0] is Kind.DATE else [])
        return Codebook.of(own).codes(given)[:, 0]

    def series(self, column: int, rows: Positions, backend: Any) -> Any:
        """Return a column's cells in these rows, as a series of a data frame library."""
        kind, values = self.table.kinds[column], self.table.values[:, column]
        given = (self.types and self.types[column]) or ""
        library = nw.Implementation.from_backend(backend)
        is_pandas = library.is_pandas_like()
        # The plain integers and booleans of pandas cannot be missing. The whole column decides, so
        # that every batch of rows has the same type.
        keeps_type = not is_pandas or not np.isnan(values).any()
        if kind is Kind.CATEGORY:
            cells, dtype = _categories(self.table.labels[column], values[rows])
            if is_pandas and dtype == nw.String:
                return library.to_native_namespace().Series(cells)
            if not keeps_type:
                return library.to_native_namespace().Series(cells, dtype=object)
            return nw.new_series("", cells.tolist(), dtype, backend=backend).to_native()
        if kind is Kind.VECTOR:
            of, keys = self.table.vectors[column].of, values[rows]
            lists = [None if np.isnan(key) else of(key).tolist() for key in keys]
            if is_pandas:
                return library.to_native_namespace().Series(lists, dtype=object)
            return nw.new_series("", lists, nw.List(nw.Float64), backend=backend).to_native()
        if kind is Kind.DATE or kind is Kind.DURATION:
            series = nw.new_series("", as_times(values[rows], kind), backend=backend)
            if kind is Kind.DATE and given.startswith(_ZONE):
                series = _in_zone(series, given.removeprefix(_ZONE))
            is_date = kind is Kind.DATE and given == _DATE and not is_pandas
            return (series.cast(nw.Date) if is_date else series).to_native()
        series = nw.new_series("", values[rows], backend=backend)
        if not is_pandas:
            series = series.scatter(np.flatnonzero(np.isnan(values[rows])).tolist(), None)
        if keeps_type and kind is Kind.BOOLEAN:
            series = series.cast(nw.Boolean)
        elif keeps_type and given == _INTEGER and not (np.abs(values) >= 2.0**63).any():
            series = series.cast(nw.Int64)
        return series.to_native()

    def store(self) -> State:
        return {**store_table(self.table), "column_types": self.types and list(self.types)}

    @classmethod
    def restore(cls, state: Fields, n_rows: int) -> Self:
        width = len(state.items("names", str))
        return cls(restore_table(state, n_rows, width), restore_column_types(state, width))


def _has_long_integers(series: nw.Series) -> bool:
    return series.dtype.is_integer() and (series.cast(nw.Float64).abs() >= MAX_EXACT_INTEGER).any()


def _as_text(frame: nw.DataFrame, names: list[Any]) -> nw.DataFrame:
    return (
        frame.with_columns(frame.get_column(name).cast(nw.String) for name in names)
        if names
        else frame
    )


def _categories(labels: Labels, codes: Floats) -> tuple[Array, Any]:
    """Return the categories with these codes, as objects, and their type.

    They are text, unless all were given as integers, as other numbers or as booleans.
    """
    known: list[Any] = list(labels.texts)
    dtype: Any = nw.String
    if not labels.text_only and set(known) <= {"False", "True"}:
        known, dtype = [text == "True" for text in known], nw.Boolean
    elif not labels.text_only:
        with suppress(ValueError):
            known, dtype = list(map(float, labels.texts)), nw.Float64
            known = list(map(int, labels.texts))
            fits = min(known) >= -(2**63) and max(known) < 2**63
            known, dtype = (known, nw.Int64) if fits else (list(labels.texts), nw.String)
    return np.array([*known, None], dtype=object)[code_indices(codes)], dtype


def _in_zone(series: nw.Series, zone: str) -> nw.Series:
    """Return UTC times in a zone, or in UTC if the library does not know it by that name."""
    series = series.dt.replace_time_zone("UTC")
    with suppress(Exception):  # each library has its own kind of error for that
        return series.dt.convert_time_zone(zone)
    return series
