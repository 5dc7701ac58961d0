"""A user's table as positions on axes, and made-up rows of the same form to ask a model about."""

from collections.abc import Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from nearkin._typing import Array, Floats, Positions
from nearkin.plot.style import Amounts, plain
from nearkin.preprocessing import Kind, Table, read_table
from nearkin.preprocessing.table import name_text

_SECONDS_PER_DAY = 86_400
_MAX_TICKS = 12
_MARGIN = 0.05
_JITTER = 0.3


class AxisData(NamedTuple):
    name: str
    kind: Kind
    values: Floats  # as in a Table, with NaN in the gaps
    levels: Sequence[str] | None  # what 0, 1, 2... stand for, if they are no amounts

    @classmethod
    def of(cls, table: Table, at: int) -> "AxisData":
        kind = table.kinds[at]
        levels = ("False", "True") if kind is Kind.BOOLEAN else None
        name = name_text(table.names[at]) if table.names else f"x{at}"
        labels = table.labels.get(at)
        return cls(name, kind, table.values[:, at], labels.texts if labels else levels)

    def placed(self, values: Floats) -> Floats:
        """Where these values lie on an axis."""
        if self.kind is Kind.DATE:
            return values / _SECONDS_PER_DAY + dates.date2num(np.datetime64("1970-01-01"))
        return values

    def spots(self, seed: int) -> Floats:
        """Where the rows are drawn. Those of one category are spread out, to be seen at all."""
        if self.levels is None:
            return self.placed(self.values)
        return self.values + np.random.default_rng(seed).uniform(-1, 1, len(self.values)) * _JITTER

    def extent(self, margin: float = _MARGIN) -> Floats:
        if self.levels is not None:
            return np.array([-0.5, len(self.levels) - 0.5])
        low, high = np.nanmin(self.values), np.nanmax(self.values)
        room = (high - low) * margin if high > low else max(abs(low) * _MARGIN, 0.5)
        return np.array([low - room, high + room])

    def label(self, axis: Axis, longest: int = 32, n_ticks: int = 6) -> None:
        axis.set_label_text(plain(self.name, longest) + " (s)" * (self.kind is Kind.DURATION))
        if self.levels is not None:
            step = -(-len(self.levels) // min(_MAX_TICKS, 2 * n_ticks))
            texts = [plain(level, 14) for level in self.levels[::step]]
            axis.set_ticks(np.arange(0, len(self.levels), step), texts)
            if axis.axis_name == "x" and sum(map(len, texts)) > 4 * n_ticks:  # type: ignore[attr-defined]
                axis.set_tick_params(labelrotation=90)
        elif self.kind is Kind.DATE:
            locator = dates.AutoDateLocator(minticks=2, maxticks=n_ticks + 1)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            is_whole = not np.any(self.values % 1 > 0)
            axis.set_major_locator(MaxNLocator(n_ticks + 1, steps=[1, 2, 5, 10], integer=is_whole))
            axis.set_major_formatter(Amounts())


class Data:
    """A frame or array, as the user gave it and as a `Table`."""

    def __init__(self, X: Any) -> None:
        self.table = read_table(X)
        self._rows = nw.from_native(X, pass_through=True)
        if not isinstance(self._rows, nw.DataFrame):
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
        """The position of a column that is given by name or position."""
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
            raise ValueError(f"{argument}: {self.table.title(at)} has no values to draw.")
        return at

    def only(self, columns: Sequence[int], rows: Positions) -> Any:
        """Part of the table, in the user's form."""
        if isinstance(self._rows, np.ndarray):
            return self._rows[np.ix_(rows, np.array(columns))]
        return self._rows[rows, list(columns)].to_native()

    def made_up(self, columns: Sequence[int], given: dict[int, Floats]) -> Any:
        """Rows of `columns` in the user's form, with the `given` values and else typical ones."""
        n_rows = len(next(iter(given.values())))
        cells = [self._cells(at, given.get(at), n_rows) for at in columns]
        if isinstance(self._rows, np.ndarray):
            return np.column_stack([each.astype(self._rows.dtype) for each in cells])
        names, backend = self._rows.columns, self._rows.implementation
        series = {
            names[at]: nw.new_series("", each, backend=backend)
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
        else:
            return _as_kind(values, column.kind)
        if isinstance(self._rows, np.ndarray):
            return self._rows[rows, at]
        return self._rows.get_column(self._rows.columns[at])[rows]


def _typical_row(column: AxisData) -> int:
    """A row with the median, or with the commonest category."""
    rows = np.flatnonzero(~np.isnan(column.values))
    if not len(rows):
        return 0
    values = column.values[rows]
    if column.levels is None:
        return int(rows[np.argsort(values, kind="stable")[len(rows) // 2]])
    return int(rows[np.argmax(values == np.bincount(values.astype(np.intp)).argmax())])


def _as_kind(values: Floats, kind: Kind) -> Array:
    if kind not in (Kind.DATE, Kind.DURATION):
        return values
    ticks = np.round(values * 1e6).astype(np.int64)
    return ticks.astype("datetime64[us]" if kind is Kind.DATE else "timedelta64[us]")


def at_most(rows: Positions, count: int) -> Positions:
    """All the rows, or the same random sample on every call."""
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
