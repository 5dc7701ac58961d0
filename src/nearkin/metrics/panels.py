"""Distances that are a formula over the columns of a pair, computed sixteen pairs at a time.

A *panel* holds sixteen points column by column, so that `lanes` loads one column of them all. A
*formula* is a NamedTuple whose method ``measure(queries, rows)`` takes two panels and returns the
distances of the sixteen pairs. Each pair has a SIMD lane of its own, so its sums run from the first
column to the last. Its distance has the same bits on every CPU, whatever the other pairs are.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from nearkin._jit.compile import aligned_zeros, dispatch_on_first_arg, inlined, kernel, read_only
from nearkin._jit.simd import load, not_above, store, where, zeros
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.base import Metric
from nearkin.metrics.norms import LANES, MIN_SAFE_TOTAL, Norm, combine, finish, term

_VALUES_IN_CACHE = 1 << 15
_ALL_QUERIES = np.empty(0, np.int64)


@inlined
def lanes(panel: Floats, column: int) -> Any:
    return load(panel, column * LANES, LANES)


@inlined
def zero_lanes() -> Any:
    return zeros(np.float64, LANES)


@dispatch_on_first_arg
def measure(formula: Any, queries: Floats, rows: Floats) -> Any:
    return formula.measure(queries, rows)


@dispatch_on_first_arg
def diff(formula: Any, queries: Floats, rows: Floats, direction: int) -> Any:
    return formula.diff(queries, rows, direction)


@inlined
def norm_of_diffs(norm: Norm, formula: Any, count: int, queries: Floats, rows: Floats) -> Any:
    """The norm of a formula's `count` differences. Extreme totals are rescaled, as in `norms`."""
    totals, largest = zero_lanes(), zero_lanes()
    for direction in range(count):
        size = abs(diff(formula, queries, rows, direction))
        totals, largest = combine(norm, totals, term(norm, size)), max(largest, size)
    is_extreme = where(totals < MIN_SAFE_TOTAL, 1.0, where(totals == np.inf, 1.0, 0.0))
    if not_above(is_extreme * largest, 0.0) == (1 << LANES) - 1:
        return finish(norm, totals)
    units = where(is_extreme * largest > 0.0, largest, 1.0)
    totals = zero_lanes()
    for direction in range(count):
        totals = combine(norm, totals, term(norm, diff(formula, queries, rows, direction) / units))
    return units * finish(norm, totals)


class PanelMetric(Metric):
    """A distance that is computed by a formula over panels."""

    @property
    @abstractmethod
    def formula(self) -> Any: ...

    def prepare(self, points: Array) -> Floats:
        """Convert points to what the formula reads. Each must depend on itself alone."""
        return points.astype(np.float64, copy=False)

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        self._measure(self.prepare(queries), _ALL_QUERIES, rows, out)

    def measure_pairs(
        self, queries: Floats, query_ids: Positions, rows: Array, picks: Positions
    ) -> Floats:
        """The distance from ``queries[query_ids[i]]`` to ``rows[picks[i]]``, for each i."""
        queries, out = self.prepare(queries), np.empty((1, len(picks)))
        for span in chunk_slices(len(picks), _VALUES_IN_CACHE // rows.shape[1], multiple=LANES):
            checkpoint()
            self._measure(queries, query_ids[span], rows.take(picks[span], axis=0), out[:, span])
        return out[0]

    def _measure(self, queries: Floats, query_ids: Positions, rows: Array, out: Floats) -> None:
        panels = to_panels(self.prepare(rows))
        scratch = aligned_zeros(panels.shape[1:], np.float64), np.empty(LANES)
        _measure_panels(self.formula, read_only(queries), query_ids, panels, out, *scratch)
        if np.isnan(out.max()):
            raise self.overflow()

    def overflow(self) -> ValueError:
        return ValueError(
            f"Some distances under metric={self.name!r} are too large for float64. Rescale the "
            "columns, or correct the extreme values."
        )


def to_panels(points: Floats) -> Floats:
    panels = aligned_zeros((-(-len(points) // LANES), points.shape[1], LANES), np.float64)
    _transpose_to_panels(read_only(points), panels)
    return panels


@kernel
def _transpose_to_panels(points: Floats, panels: Floats) -> None:
    """Copy points into panels. The last point also fills the spare lanes."""
    for panel in range(len(panels)):
        for lane in range(LANES):
            point = points[min(panel * LANES + lane, len(points) - 1)]
            for column in range(len(point)):
                panels[panel, column, lane] = point[column]


@kernel
def _measure_panels(
    formula: Any,
    queries: Floats,
    query_ids: Positions,
    panels: Floats,
    out: Floats,
    query_panel: Floats,
    measured: Floats,
) -> None:
    """Measure row i against query ``query_ids[i]``, or against all if those are empty."""
    for line in range(len(out)):
        if len(query_ids) == 0:
            for column in range(len(query_panel)):
                store(query_panel, column * LANES, zero_lanes() + queries[line, column])
        for panel in range(len(panels)):
            first = panel * LANES
            if len(query_ids):
                for lane in range(LANES):
                    query = queries[query_ids[min(first + lane, len(query_ids) - 1)]]
                    for column in range(len(query)):
                        query_panel[column, lane] = query[column]
            distances = measure(formula, query_panel, panels[panel])
            if first + LANES <= out.shape[1]:
                store(out[line], first, distances)
            else:
                store(measured, 0, distances)
                for lane in range(out.shape[1] - first):
                    out[line, first + lane] = measured[lane]
