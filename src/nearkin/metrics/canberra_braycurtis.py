"""The Canberra and Bray-Curtis distances, which weigh differences against the values themselves."""

from typing import Any, NamedTuple

from nearkin._jit.simd import where
from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, Metric
from nearkin.metrics.panels import PanelMetric, lanes, zero_lanes
from nearkin.metrics.registry import register_metric


class _Canberra(NamedTuple):
    """The formula: the sum of |x - y| / (|x| + |y|), where 0 / 0 counts as 0."""

    def measure(self, queries: Floats, rows: Floats) -> Any:
        totals = zero_lanes()
        for column in range(len(rows)):
            query, row = lanes(queries, column), lanes(rows, column)
            sizes = abs(query) + abs(row)
            totals += abs(row - query) / where(sizes > 0.0, sizes, 1.0)
        return totals


@register_metric("canberra")
class CanberraMetric(PanelMetric):
    """The Canberra distance."""

    name = "canberra"
    input_kind = InputKind.UNSCALED
    has_triangle_inequality = True
    roundness = 1.0
    formula = _Canberra()

    def on_columns(self, columns: Array) -> Metric:
        return self


class _BrayCurtis(NamedTuple):
    """The formula: the sum of |x - y| over the sum of |x + y|."""

    def measure(self, queries: Floats, rows: Floats) -> Any:
        diffs, sums = zero_lanes(), zero_lanes()
        for column in range(len(rows)):
            query, row = lanes(queries, column), lanes(rows, column)
            diffs += abs(row - query)
            sums += abs(row + query)
        return where(diffs > 0.0, diffs / sums, 0.0)


@register_metric("braycurtis")
class BrayCurtisMetric(PanelMetric):
    """The Bray-Curtis distance."""

    name = "braycurtis"
    input_kind = InputKind.UNSCALED
    formula = _BrayCurtis()

    def on_columns(self, columns: Array) -> Metric:
        return self
