"""A user's table as coordinates on axes, and synthetic rows in its form for a model to predict."""

from collections.abc import Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from nearkin._amounts import SECONDS_PER_DAY
from nearkin._typing import Floats, Positions
from nearkin.plot.style import AmountFormatter, as_label
from nearkin.plot.ticks import space_out
from nearkin.preprocessing import Kind, Table, read_table
from nearkin.preprocessing.columns import as_times
from nearkin.preprocessing.table import name_text
from nearkin.search.sampling import repeatable_sample

_MAX_TICKS = 12
_MARGIN = 0.05
_JITTER = 0.3
# For ticks years, months, days, hours, minutes and seconds apart. Each label is whole, since the
# one beside it may be skipped.
_DATE_FORMATS = ["%Y", "%b\n%Y", "%d %b\n%Y", "%H:%M\n%d %b", "%H:%M\n%d %b", "%H:%M:%S.%f"]


class AxisData(NamedTuple):
    """One column of a table, with what is needed to draw it along an axis."""

    name: str
    kind: Kind
    values: Floats  # as in a Table, with NaN for missing values
    levels: Sequence[str] | None  # the names of the codes 0, 1, 2..., or None if it is numeric

    @classmethod
    def of(cls, table: Table, at: int) -> "AxisData":
        """Return the column of `table` at this position."""
        kind = table.kinds[at]
        levels = ("False", "True") if kind is Kind.BOOLEAN else None
        name = name_text(table.names[at]) if table.names else f"x{at}"
        labels = table.labels.get(at)
        return cls(name, kind, table.values[:, at], labels.texts if labels else levels)

    def to_axis(self, values: Floats) -> Floats:
        """Convert values of this column to axis coordinates."""
        if self.kind is Kind.DATE:
            return values / SECONDS_PER_DAY + dates.date2num(np.datetime64("1970-01-01"))
        return values

    def jittered(self, seed: int) -> Floats:
        """Return the rows' coordinates. Categories are jittered so that rows do not overlap."""
        if self.levels is None:
            return self.to_axis(self.values)
        return self.values + np.random.default_rng(seed).uniform(-1, 1, len(self.values)) * _JITTER

    def extent(self, margin: float = _MARGIN) -> Floats:
        """Return the lowest and highest value to show, with this share of the range as a margin."""
        if self.levels is not None:
            return np.array([-0.5, len(self.levels) - 0.5])
        low, high = np.nanmin(self.values), np.nanmax(self.values)
        padding = (high - low) * margin if high > low else max(abs(low) * _MARGIN, 0.5)
        return np.array([low - padding, high + padding])

    def steps(self, count: int) -> Floats:
        """Return up to `count` values across the column. Whole days stay whole."""
        low, high = self.extent(margin=0)
        steps = np.linspace(low, high, count)
        if self.kind is Kind.DATE and not np.any(self.values % SECONDS_PER_DAY > 0):
            return np.unique(np.round(steps / SECONDS_PER_DAY)) * SECONDS_PER_DAY
        return steps

    def label(self, axis: Axis, max_length: int = 32, n_ticks: int = 6) -> None:
        """Set an axis's label and ticks to suit this column."""
        axis.set_label_text(as_label(self.name, max_length) + " (s)" * (self.kind is Kind.DURATION))
        if self.levels is not None:
            step = -(-len(self.levels) // min(_MAX_TICKS, 2 * n_ticks))
            texts = [as_label(level, 14) for level in self.levels[::step]]
            axis.set_ticks(np.arange(0, len(self.levels), step), texts)
            if axis.axis_name == "x" and sum(map(len, texts)) > 4 * n_ticks:  # type: ignore[attr-defined]
                axis.set_tick_params(labelrotation=90)
        elif self.kind is Kind.DATE:
            locator = dates.AutoDateLocator(minticks=2, maxticks=n_ticks + 1)
            axis.set_major_locator(locator)
            formats: Any = {"formats": _DATE_FORMATS, "zero_formats": _DATE_FORMATS}
            formatter = dates.ConciseDateFormatter(locator, show_offset=False, **formats)
            axis.set_major_formatter(formatter)
        else:
            is_whole = not np.any(self.values % 1 > 0)
            axis.set_major_locator(MaxNLocator(n_ticks + 1, steps=[1, 2, 5, 10], integer=is_whole))
            axis.set_major_formatter(AmountFormatter())
        space_out(axis)


class PlotData:
    """A frame or array, kept both as the user gave it and as a numeric `Table`."""

    def __init__(self, X: Any) -> None:
        self.table = read_table(X)
        self._rows = nw.from_native(X, pass_through=True)
        if isinstance(X, np.ndarray) and X.dtype.kind in "mM":  # as objects, they may be integers
            self._rows = np.ma.filled(X, X.dtype.type("NaT"))
        elif not isinstance(self._rows, nw.DataFrame):
            is_numeric = set(self.table.kinds) == {Kind.NUMBER}
            self._rows = self.table.values if is_numeric else np.array(X, dtype=object)
        elif self._rows.implementation.is_pyarrow():  # it cannot pick rows of a string view
            texts = [name for name, dtype in self._rows.schema.items() if dtype == nw.String]
            self._rows = self._rows.with_columns(self._rows[name].cast(nw.String) for name in texts)

    def __len__(self) -> int:
        return len(self.table)

    def column(self, at: int) -> AxisData:
        return AxisData.of(self.table, at)

    def find(self, wanted: Any, argument: str) -> int:
        """Return the position of a column given by name or position. Errors name `argument`."""
        names = [self.column(at).name for at in range(self.table.shape[1])]
        if name_text(wanted) in names:
            at = names.index(name_text(wanted))
        elif isinstance(wanted, Integral) and 0 <= int(wanted) < len(names):
            at = int(wanted)
        else:
            similar = get_close_matches(name_text(wanted), names, n=1)
            advice = f"Did you mean {similar[0]!r}?" if similar else "Give a name or a position."
            raise ValueError(f"{argument}: X has no column {wanted!r}. {advice}")
        if np.isnan(self.table.values[:, at]).all():
            raise ValueError(f"{argument}: {self.table.describe_column(at)} has no values to draw.")
        if at in self.table.vectors:
            column = self.table.describe_column(at)
            raise ValueError(f"{argument}: {column} holds vectors, which no axis can show.")
        return at

    def subset(self, columns: Sequence[int], rows: Positions) -> Any:
        """Return some columns and rows, in the user's type of table."""
        if isinstance(self._rows, np.ndarray):
            return self._rows[np.ix_(rows, np.array(columns))]
        return self._rows[rows, list(columns)].to_native()

    def synthetic_rows(self, columns: Sequence[int], given: dict[int, Floats]) -> Any:
        """Return rows of `columns` in the user's type of table.

        `given` maps some positions to their values. The other columns hold a typical value.
        """
        n_rows = len(next(iter(given.values())))
        cells = [self._cells(at, given.get(at), n_rows) for at in columns]
        if isinstance(self._rows, np.ndarray):
            return np.column_stack([each.astype(self._rows.dtype) for each in cells])
        names, backend = self._rows.columns, self._rows.implementation
        types = self._rows.schema.dtypes()
        series = {
            names[at]: _in_unit(nw.new_series("", each, backend=backend), types[at])
            if isinstance(each, np.ndarray)
            else nw.maybe_reset_index(each)
            for at, each in zip(columns, cells, strict=True)
        }
        # Polars would read a wrapped series through PyArrow, which may not be installed.
        natives = {name: each.to_native() for name, each in series.items()}
        return nw.from_dict(natives, backend=backend).to_native()

    def _cells(self, at: int, values: Floats | None, n_rows: int) -> Any:
        column = self.column(at)
        if values is None:
            rows = np.full(n_rows, _typical_row(column))
        elif column.levels is not None:  # copied from real rows, which keeps any type of category
            codes, first_rows = np.unique(np.nan_to_num(column.values, nan=np.inf), True)
            last = np.isfinite(codes).sum() - 1
            rows = first_rows[np.minimum(np.searchsorted(codes, values - 0.5), last)]
        elif column.kind in (Kind.DATE, Kind.DURATION):
            return as_times(values, column.kind)
        else:
            return values
        if isinstance(self._rows, np.ndarray):
            return self._rows[rows, at]
        return self._rows.get_column(self._rows.columns[at])[rows]


def _typical_row(column: AxisData) -> int:
    """Return the index of a row that holds the median, or the commonest category."""
    rows = np.flatnonzero(~np.isnan(column.values))
    if not len(rows):
        return 0
    values = column.values[rows]
    if column.levels is None:
        return int(rows[np.argsort(values, kind="stable")[len(rows) // 2]])
    return int(rows[np.argmax(values == np.bincount(values.astype(np.intp)).argmax())])


def _in_unit(cells: nw.Series, dtype: Any) -> nw.Series:
    """Give dates or durations their column's own unit and time zone. Other cells are unchanged.

    A model that takes only numbers reads a date as a count of that unit.
    """
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        cells = cells.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.time_zone)
    return cells.cast(dtype) if dtype in (nw.Date, nw.Datetime, nw.Duration) else cells


def subsample(rows: Positions, count: int) -> Positions:
    """Return all the rows, or a random sample of `count` that is the same on every call."""
    return rows[repeatable_sample(len(rows), count)]
