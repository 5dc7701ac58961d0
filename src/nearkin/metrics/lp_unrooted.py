"""Sums of powers of the differences with no root taken: `lp` below p = 1, and `sqeuclidean`."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.simd import where
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats
from nearkin.metrics.base import Metric
from nearkin.metrics.minkowski import minkowski
from nearkin.metrics.norms import UNDERFLOW_MARGIN
from nearkin.metrics.panels import PanelMetric, lanes, zero_lanes
from nearkin.metrics.points import Points, flat
from nearkin.metrics.registry import register_metric
from nearkin.metrics.transformed import TransformedMetric


@register_metric("lp")
def _lp(p: Any) -> Metric:
    if not isinstance(p, numbers.Real) or not float(p) >= 0:
        raise ValueError(f"p must be a number of 0 or more for lp, not {p!r}.")
    return minkowski(p) if float(p) >= 1 else UnrootedLpMetric(float(p))


class Powers(NamedTuple):
    """The formula: the sum of |difference| ** p, divided by a constant. Here 0 ** 0 is 0."""

    p: float
    divisor: float = 1.0

    def measure(self, queries: Floats, rows: Floats) -> Any:
        totals = zero_lanes()
        for column in range(len(rows)):
            sizes = abs(lanes(rows, column) - lanes(queries, column))
            if self.p == 0:
                totals += where(sizes > 0.0, 1.0, 0.0)
            else:
                totals += math.sqrt(sizes) if self.p == 0.5 else sizes**self.p
        return totals / self.divisor


@dataclass(frozen=True)
class UnrootedLpMetric(PanelMetric):
    """The `lp` distance below p = 1, where a root would break the triangle inequality."""

    p: float

    name = "lp"
    has_triangle_inequality = True
    roundness = 1.0

    @property
    def params(self) -> dict[str, Any]:
        return {"p": self.p}

    @property
    def formula(self) -> Powers:
        return Powers(self.p)

    def on_columns(self, columns: Array) -> Metric:
        return self


class _Squares(NamedTuple):
    """The formula of `sqeuclidean`. NaN stands for an overflow."""

    def measure(self, queries: Floats, rows: Floats) -> Any:
        totals = zero_lanes()
        for column in range(len(rows)):
            diffs = lanes(rows, column) - lanes(queries, column)
            totals += diffs * diffs
        return where(totals == np.inf, np.nan, totals)


@register_metric("sqeuclidean")
class SquaredEuclideanMetric(TransformedMetric):
    """The sum of squared differences."""

    name = "sqeuclidean"
    roundness = 1.0
    formula = _Squares()

    def on_columns(self, columns: Array) -> Metric:
        return self

    def fitted(self, rows: Points) -> Metric:
        blocks = chunk_slices(len(rows), (1 << 20) * len(rows) // max(1, rows.size))
        largest = max(float(np.abs(flat(rows[block])[1]).max(initial=0)) for block in blocks)
        if largest > 1e150 or 0 < largest < 1e-140:
            raise ValueError(
                f"The squares of values near {largest:.0e} do not fit in float64. Rescale the "
                "columns, or use metric='euclidean', which gives the same neighbours."
            )
        return self

    def transform(self, points: Array, origin: Floats) -> tuple[Floats, float]:
        return points - origin, 0.0

    def radius_bound(self, distances: Floats) -> Floats:
        return np.sqrt(distances + UNDERFLOW_MARGIN)  # the formula's squares may have underflowed
