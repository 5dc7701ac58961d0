"""Finds the queries with a number or a date far outside those of the training rows.

The models answer from nearby rows, and such a query has none. A value is far if it lies further
outside its column's range than that range is wide. In a long-tailed column a new record is often
that far out, so the margin widens with the tail. Dates get a narrower margin, since drift over time
misleads a model before the dates look odd. A longitude goes round, if it does for the model.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from nearkin._amounts import cell_text, pluralize
from nearkin._typing import Array, Floats
from nearkin.io.messages import RowCounter, quote
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable
from nearkin.metrics import InputKind
from nearkin.metrics.points import SparseRows, dense
from nearkin.preprocessing import Table
from nearkin.preprocessing.extreme_detection import find_extremes
from nearkin.preprocessing.value_ranges import ValueRanges, fit_ranges, meridians_of, with_unwrapped

_USUAL_WIDTH = 6.0  # of a range without a long tail, in standard deviations
_MAX_MARGIN = 3.0  # in widths of the range
# A date is far beyond half the range. It is too beyond two years, if that is a tenth of the range.
_MAX_DATE_MARGIN, _MIN_DATE_MARGIN, _TWO_YEARS = 0.5, 0.1, 2 * 365.25 * 86_400
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 1 << 18, 100
_COLUMNS_NAMED = 3


def summary_rows(values: Any, n_parts: int = 1) -> Floats:
    """Return rows that have the ranges and about the spreads of a matrix, one of `n_parts`."""
    n_wanted = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // values.shape[1] // n_parts)
    if len(values) <= n_wanted:
        return dense(values).astype(np.float64)
    if isinstance(values, SparseRows):
        ends = [end(axis=0).toarray().ravel() for end in (values.matrix.min, values.matrix.max)]
    else:
        ends = [end.reduce(values) for end in (np.fmin, np.fmax)]
    sample = dense(values[np.linspace(0, len(values) - 1, n_wanted).astype(np.int64)])
    return np.vstack([*ends, sample], dtype=np.float64)


def training_summary(model: Any) -> Floats | None:
    """Return `summary_rows` of a model's training table, or None if it has no such columns."""
    reference = model._reference_set()
    if reference.searcher is None or reference.searcher.metric.input_kind is InputKind.DISTANCES:
        return None
    rows = reference.searcher.all_rows() if reference.shown is None else reference.shown
    parts = [rows.values if isinstance(rows, Table) else rows]
    if reference.typical:  # an SVM keeps only its support vectors, and these
        parts.append(reference.typical.all_rows())
    return np.vstack([summary_rows(part) for part in parts])


def longitude_units(model: Any) -> dict[int, float]:
    """Return the columns that a model takes as longitudes, with the degrees in each one's unit."""
    searcher = model._reference_set().searcher
    if searcher is not None and searcher.metric.name == "haversine":
        return {1: 1.0 if searcher.metric.params.get("degrees") else 180 / np.pi}
    return dict.fromkeys(getattr(getattr(model, "_ranges", None), "longitudes", ()), 1.0)


@dataclass
class _FarColumn:
    first_value: str
    rows: RowCounter = field(default_factory=RowCounter)


class FarValueCounter:
    """Counts the far values in each column over all batches of a table."""

    def __init__(
        self,
        columns: list[ColumnSpec],
        training: Floats | None,
        skips_fill_values: bool,
        longitudes: Mapping[int, float] | None = None,
    ) -> None:
        """`skips_fill_values` says that the model reads those as missing, and warns of them.

        `longitudes` is from `longitude_units`.
        """
        self.columns, self.skips_fill_values = columns, skips_fill_values
        self.source, self.n_rows = "", 0
        self.found: dict[int, _FarColumn] = {}
        self.checked: list[int] = []
        if training is None:
            return
        self.longitudes = dict(longitudes or {})
        degrees = training[:, list(self.longitudes)] * list(self.longitudes.values())
        meridians = meridians_of(degrees, list(range(len(self.longitudes))))
        self.meridians = dict(zip(self.longitudes, meridians, strict=True))
        written, training = training, self._unwrapped(training, range(len(columns)))
        others = [at for at, column in enumerate(columns) if column.kind not in ("number", "date")]
        ranges = fit_ranges(training, find_extremes(training, others), others)
        self.checked = np.flatnonzero(ranges.high > ranges.low).tolist()
        self.ranges = ValueRanges(*(end[self.checked] for end in ranges))
        # The ends of an arc are shown as the training rows have them, from west to east.
        for at in self.longitudes.keys() & set(self.checked):
            for end in ranges:
                end[at] = written[np.nanargmin(np.abs(training[:, at] - end[at])), at]
        self.shown_ranges = [end[self.checked] for end in ranges]
        is_date = np.array([columns[at].kind == "date" for at in self.checked], bool)
        self.lowest, self.highest = _limits(training[:, self.checked], self.ranges, is_date)

    def without_far_values(self, X: pl.DataFrame) -> pl.DataFrame | None:
        """Return the queries with their far cells emptied, or None if they have none."""
        if not self.checked or not (is_far := self._find(X)[1]).any():
            return None
        return X.with_columns(
            X.to_series(at).clone().scatter(np.flatnonzero(rows), None)
            for at, rows in zip(self.checked, is_far.T, strict=True)
            if rows.any()
        )

    def add(self, table: RawTable, X: pl.DataFrame) -> None:
        if not self.checked:
            return
        values, is_far = self._find(X)
        self.source, self.n_rows = table.source, self.n_rows + int(is_far.any(axis=1).sum())
        for at in np.flatnonzero(is_far.any(axis=0)).tolist():
            rows = np.flatnonzero(is_far[:, at])
            column = self.found.setdefault(at, _FarColumn(self._text(at, values[rows[0], at])))
            column.rows.add(table.rows.gather(rows))

    def cautions(self, X: pl.DataFrame) -> list[list[str]]:
        """Return for each query a sentence on each of its first few far values."""
        if not self.checked:
            return [[] for _ in range(len(X))]
        return [
            [
                f"Its {self._name(at)} of {self._text(at, values[at])} is far outside the training "
                f"data ({self._range(at)}), so this prediction is unreliable."
                for at in np.flatnonzero(is_far)[:_COLUMNS_NAMED]
            ]
            for values, is_far in zip(*self._find(X), strict=True)
        ]

    def messages(self) -> Iterator[str]:
        """Yield one warning for all far values so far, if there are any."""
        worst = sorted(self.found.items(), key=lambda each: -each[1].rows.count)
        parts = [
            f"column {quote(self._name(at))} has {'values such as ' * (far.rows.count > 1)}"
            f"{far.first_value} in {far.rows} (training: {self._range(at)})"
            for at, far in worst[:_COLUMNS_NAMED]
        ]
        if n_more := len(worst) - len(parts):
            parts.append(f"and likewise {pluralize(n_more, 'more column')}")
        if parts:
            yield (
                f"{self.source} has {pluralize(self.n_rows, 'row')} far outside the training data, "
                f"where predictions are unreliable: {'; '.join(parts)}."
            )

    def _find(self, X: pl.DataFrame) -> tuple[Floats, Array]:
        """Return the values of the checked columns, and a mask of the far ones."""
        values = np.array([_as_floats(X.to_series(at)) for at in self.checked]).T
        compared = self._unwrapped(values, self.checked)
        is_far = (compared < self.lowest) | (compared > self.highest)
        if self.skips_fill_values and is_far.any():
            is_far &= ~self.ranges.is_fill_value(compared)
        return values, is_far

    def _unwrapped(self, values: Floats, columns: Sequence[int]) -> Floats:
        """Return the values of these columns, with each longitude near its meridian."""
        for at, column in enumerate(columns):
            if unit := self.longitudes.get(column):
                degrees = with_unwrapped(values[:, [at]] * unit, [0], self.meridians[column])
                values = values.astype(np.float64)
                values[:, [at]] = degrees / unit
        return values

    def _name(self, at: int) -> str:
        return self.columns[self.checked[at]].name

    def _range(self, at: int) -> str:
        return " to ".join(self._text(at, end[at]) for end in self.shown_ranges)

    def _text(self, at: int, value: float) -> str:
        column = self.columns[self.checked[at]]
        if column.kind == "date":
            return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00").replace("T", " ")
        return cell_text(float(value), column.unit)


def _limits(training: Floats, ranges: ValueRanges, is_date: Array) -> tuple[Floats, Floats]:
    """Return the lowest and the highest value of each column that is not far."""
    with np.errstate(all="ignore"):  # the range of huge values may overflow
        widths = ranges.high - ranges.low
        shares = np.ma.masked_invalid((training - ranges.low) / widths)
        deviations = np.ma.masked_outside(shares, 0, 1).std(axis=0).filled(1)
        margins = widths * np.clip(1 / deviations / _USUAL_WIDTH, 1, _MAX_MARGIN)
        for_dates = np.clip(_TWO_YEARS, _MIN_DATE_MARGIN * widths, _MAX_DATE_MARGIN * widths)
        margins = np.where(is_date, for_dates, margins)
        return ranges.low - margins, ranges.high + margins


def _as_floats(values: pl.Series) -> Floats:
    """Return a parsed column as a model holds it, with dates as seconds since 1970."""
    return (
        values.alias("").dt.epoch("us") / 1e6 if values.dtype.is_temporal() else values
    ).to_numpy()
