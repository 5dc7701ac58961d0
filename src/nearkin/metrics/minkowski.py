"""Euclidean, Manhattan, Chebyshev and Minkowski distances."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

from nearkin._jit.compile import routine
from nearkin._typing import Array, Floats
from nearkin.metrics.base import Metric
from nearkin.metrics.norms import (
    ROUNDING_MARGIN,
    Norm,
    combine,
    fill_distances,
    finish,
    is_safe,
    norm_of_order,
    term,
    total_limit,
)
from nearkin.metrics.points import Points
from nearkin.metrics.registry import register_metric
from nearkin.metrics.sparse_overlap import Entries, has_more, next_column
from nearkin.metrics.weighted import weighted_minkowski

_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


@register_metric("minkowski", "p")
def minkowski(p: Any, w: Any = None) -> Metric:
    if not isinstance(p, numbers.Real) or not float(p) > 0:
        raise ValueError(
            f"p={p!r} is not valid: p must be a number above 0 for minkowski. metric='lp' allows 0."
        )
    return MinkowskiMetric(float(p)) if w is None else weighted_minkowski(float(p), w)


register_metric("euclidean", "l2")(lambda: minkowski(2))
register_metric("manhattan", "cityblock", "l1")(lambda: minkowski(1))
register_metric("chebyshev", "infinity")(lambda: minkowski(math.inf))


@dataclass(frozen=True)
class MinkowskiMetric(Metric):
    """The Minkowski distance, (sum of |difference| ** p) ** (1 / p)."""

    p: float

    @property
    def name(self) -> str:
        return _NAMES.get(self.p, "minkowski")

    @property
    def params(self) -> dict[str, Any]:
        return {} if self.p in _NAMES else {"p": self.p}

    @property
    def has_triangle_inequality(self) -> bool:
        return self.p >= 1

    @property
    def roundness(self) -> float:
        return self.p if self.p <= 2 else 0.0

    @property
    def norm(self) -> Norm:
        return norm_of_order(self.p)

    @property
    def overlap(self) -> Any:
        return _MinkowskiOverlap(self.norm) if self.p < math.inf else None

    def on_columns(self, columns: Array) -> Metric:
        return self

    def fitted(self, rows: Points) -> Metric:
        if math.log10(rows.shape[1]) / self.p > 250:
            raise ValueError(
                f"At p = {self.p:g} the root of {rows.shape[1]} columns is too large for float64. "
                "metric='lp' takes no root, and gives the same neighbours."
            )
        return self

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        fill_distances(self.norm, queries, rows, out)


class _MinkowskiOverlap(NamedTuple):
    """A pair's total is that of each row against zero, less what their common columns save.

    That subtraction can cancel, so its rounding is relative to the two rows' totals against zero.
    `lower_bounds` shrinks those by the margin. Any other rounding is relative to the pair's own
    total, and `total_limit` covers it.
    """

    norm: Norm

    def prepare(self, values: Floats) -> float:
        total = 0.0
        for value in values:
            total += term(self.norm, value)
        return total if total < 1e300 else math.nan  # such a row is always measured

    def shared(self, query_value: float, row_value: float) -> float:
        apart = term(self.norm, query_value) + term(self.norm, row_value)
        return apart - term(self.norm, row_value - query_value)

    def lower_bounds(self, query_size: float, row_sizes: Any, sums: Any) -> Any:
        return (row_sizes + query_size) * (1 / ROUNDING_MARGIN) - sums

    def limit(self, distance: float) -> float:
        return total_limit(self.norm, distance)

    def measure(self, query: Entries, row: Entries, total: float, lower_bound: float) -> float:
        total, largest = _total_in_units(self.norm, query, row, 1.0)
        if is_safe(total) or largest == 0:
            return finish(self.norm, total)
        return largest * finish(self.norm, _total_in_units(self.norm, query, row, largest)[0])


@routine
def _total_in_units(norm: Norm, query: Entries, row: Entries, unit: float) -> tuple[float, float]:
    """The total of the differences divided by `unit`, and the largest difference."""
    total, largest, at = 0.0, 0.0, (0, 0)
    while has_more(query, row, at):
        query_value, row_value, at = next_column(query, row, at)
        diff = row_value - query_value
        total, largest = combine(norm, total, term(norm, diff / unit)), max(largest, abs(diff))
    return total, largest
