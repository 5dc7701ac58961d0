"""Gower's distance, for mixed columns with missing values.

It is a weighted mean over the columns that both rows have. A number adds |difference| / range, and
a category adds 1 if it differs. Ranges are those of the training rows, so a query beyond them can
be more than 1 away. Rows with no column in common are infinitely far apart.
"""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin._jit.simd import where
from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, Metric, check_width, checked_weights
from nearkin.metrics.panels import PanelMetric, lanes, zero_lanes
from nearkin.metrics.points import Points, dense
from nearkin.metrics.registry import register_metric

if TYPE_CHECKING:
    from nearkin.preprocessing import Table
    from nearkin.preprocessing.codebook import Codebook


class _Gower(NamedTuple):
    """The formula, with the fitted ranges."""

    is_category: Array
    ranges: Floats  # infinite for a constant column, which then adds 0
    weights: Floats

    def measure(self, queries: Floats, rows: Floats) -> Any:
        totals, present = zero_lanes(), zero_lanes()
        for column in range(len(rows)):
            diffs = abs(lanes(rows, column) - lanes(queries, column))
            if self.is_category[column]:
                parts = where(diffs > 0.0, 1.0, 0.0)
            else:
                parts = diffs / self.ranges[column]
            totals += where(diffs == diffs, parts * self.weights[column], 0.0)
            present += where(diffs == diffs, self.weights[column], 0.0)
        return where(present > 0.0, totals / present, np.inf)


@dataclass(frozen=True, eq=False)
class GowerMetric(PanelMetric):
    """Gower's distance. Its rows are a table's values, with categories as `codebook`'s codes."""

    categorical: tuple[Any, ...]
    weights: Floats | None
    mask_length: int | None = None  # if `categorical` was given as a flag for each column
    codebook: "Codebook | None" = None
    fitted_formula: _Gower | None = field(default=None, repr=False)

    name = "gower"
    input_kind = InputKind.TABLE
    roundness = 1.0  # missing values can take it a little below

    @property
    def params(self) -> dict[str, Any]:
        given = {"categorical": list(self.categorical) or None, "w": self.weights}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def formula(self) -> Any:
        return self.fitted_formula

    @property
    def learns_scales(self) -> bool:
        return self.fitted_formula is None

    def weighted_diffs(self, diffs: Floats, columns: Array) -> Floats:
        is_category, ranges, weights = (each[columns] for each in self.formula)
        return np.where(is_category, diffs > 0, diffs / ranges) * weights

    def for_table(self, table: "Table") -> Metric:
        from nearkin.preprocessing.codebook import Codebook

        return replace(self, codebook=Codebook.of(table), fitted_formula=None)

    def fitted(self, rows: Points) -> Metric:
        from nearkin.preprocessing import Kind

        if self.fitted_formula is not None:
            return self
        width = rows.shape[1]
        weights = np.ones(width) if self.weights is None else self.weights
        check_width("w", len(weights), rows.shape[1])
        if self.mask_length is not None:
            check_width("categorical", self.mask_length, rows.shape[1])
        kinds = self.codebook.kinds if self.codebook else (Kind.NUMBER,) * width
        is_category = np.array([kind in (Kind.CATEGORY, Kind.BOOLEAN) for kind in kinds])
        is_category[[self._position(column, width) for column in self.categorical]] = True
        ranges = np.fmax.reduce(dense(rows)).astype(np.float64) - np.fmin.reduce(dense(rows))
        ranges[~(ranges > 0)] = np.inf
        return replace(self, fitted_formula=_Gower(is_category, ranges, weights / weights.max()))

    def _position(self, column: Any, width: int) -> int:
        from nearkin.preprocessing.table import name_text

        names = self.codebook.names if self.codebook else None
        if names and name_text(column) in names:
            return names.index(name_text(column))
        if isinstance(column, Integral) and -width <= int(column) < width:
            return int(column)
        raise ValueError(f"categorical holds {column!r}, which is no column's name or position.")


@register_metric("gower")
def _gower(categorical: Any = None, w: Any = None) -> Metric:
    weights = None if w is None else checked_weights("w", w)
    if weights is not None and not weights.any():
        raise ValueError("w in metric_params is zero for all columns. Give some a weight above 0.")
    columns = np.atleast_1d(np.array([] if categorical is None else categorical, object)).tolist()
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        return GowerMetric(tuple(np.flatnonzero(columns).tolist()), weights, len(columns))
    return GowerMetric(tuple(columns), weights)
