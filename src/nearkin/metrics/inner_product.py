"""The inner product, negated so that a smaller value is nearer, as for a distance.

It can be negative, which votes and weights do not allow. So it is not registered for the
estimators, and only `nearkin.Index` offers it.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.gather import (
    GATHERED_COLUMNS,
    GATHERED_ROWS,
    gather_column,
    gather_columns,
    prefetch_next_rows,
)
from nearkin._jit.simd import store, zeros
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.base import InputKind, InvalidRow
from nearkin.metrics.panels import PanelMetric, lanes, zero_lanes
from nearkin.metrics.points import Points, first_flagged, flat

MAX_VALUE = 1e150  # so that no sum of products overflows


class _NegatedProduct(NamedTuple):
    """The formula."""

    def measure(self, queries: Floats, rows: Floats) -> Any:
        dots = zero_lanes()
        for column in range(len(rows)):
            dots += lanes(queries, column) * lanes(rows, column)
        return 0.0 - dots


class ProductReranker(NamedTuple):
    """The same formula, for picked rows."""

    def prepare_query(self, query: Floats) -> float:
        return 0.0

    def measure_eight(
        self, query: Floats, rows: Array, picks: Positions, positions: Positions, out: Floats
    ) -> None:
        dots = zeros(np.float64, GATHERED_ROWS)
        in_blocks = len(query) - len(query) % GATHERED_COLUMNS
        for column in range(0, in_blocks, GATHERED_COLUMNS):
            prefetch_next_rows(rows, picks, column)
            first, second, third, fourth = gather_columns(rows, picks, column)
            dots += first * query[column]
            dots += second * query[column + 1]
            dots += third * query[column + 2]
            dots += fourth * query[column + 3]
        for column in range(in_blocks, len(query)):
            dots += gather_column(rows, picks, column) * query[column]
        store(out, 0, 0.0 - dots)

    def drop_beyond(
        self, query: Floats, rows: Array, picks: Positions, count: int, limit: float
    ) -> int:
        return count

    def scanned_distance(self, distance: float) -> float:
        return distance


class InnerProductMetric(PanelMetric):
    """Minus the sum of the products of two rows' values."""

    name = "inner_product"
    input_kind = InputKind.UNSCALED
    allows_sparse = False
    formula = _NegatedProduct()

    def reranker(self, rows: Any, threads: int) -> Any:
        return ProductReranker()

    def invalid_row(self, points: Points) -> InvalidRow | None:
        values = flat(points)[1]
        if values.itemsize < 8 or not (is_large := np.abs(values) > MAX_VALUE).any():
            return None
        row, column, value = first_flagged(points, is_large)
        advice = f"Rescale the vectors to values of at most {MAX_VALUE:g}."
        return InvalidRow(row, f"{value:g} in {{row}}, is too large to multiply. {advice}", column)
