"""The Euclidean distance over the columns that both rows have, scaled up to all columns.

A tile of all pairs has a kernel of its own, which gives the formula's bits with a fraction of its
work. A missing difference is NaN, which `max` turns into 0, and the columns in common are counted
from bit masks. A tile in which a total overflows or underflows is left to the formula.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel, read_only
from nearkin._jit.simd import bit_count, not_above, store, where
from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind
from nearkin.metrics.norms import MIN_SAFE_TOTAL, Euclidean
from nearkin.metrics.panels import LANES, PanelMetric, lanes, norm_of_diffs, to_panels, zero_lanes
from nearkin.metrics.registry import register_metric


class _NanEuclidean(NamedTuple):
    """The formula, in which a missing difference counts as 0."""

    norm: Euclidean

    def diff(self, queries: Floats, rows: Floats, column: int) -> Any:
        diffs = lanes(rows, column) - lanes(queries, column)
        return where(diffs == diffs, diffs, 0.0)

    def measure(self, queries: Floats, rows: Floats) -> Any:
        present = zero_lanes()
        for column in range(len(rows)):
            diffs = lanes(rows, column) - lanes(queries, column)
            present += where(diffs == diffs, 1.0, 0.0)
        lengths = norm_of_diffs(self.norm, self, len(rows), queries, rows)
        return where(present > 0.0, lengths * math.sqrt(len(rows) / present), np.inf)


@register_metric("nan_euclidean")
class NanEuclideanMetric(PanelMetric):
    """The distance of scikit-learn's name. With no column in common, it is infinite."""

    name = "nan_euclidean"
    input_kind = InputKind.SCALED_WITH_NAN
    formula = _NanEuclidean(Euclidean())

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        width, queries = rows.shape[1], read_only(self.prepare(queries))
        factors = np.sqrt(width / np.maximum(np.arange(width + 1), 1))
        panels, masks = to_panels(self.prepare(rows)), (_present_bits(queries), _present_bits(rows))
        if not _measure_tile(queries, panels, *masks, factors, out, np.empty(LANES)):
            super().pairwise_into(queries, rows, out)


def _present_bits(points: Array) -> Array:
    """Return each point's mask of the columns that have a value, as words of 64 bits."""
    words = np.zeros((len(points), -(-points.shape[1] // 64)), np.int64)
    packed = np.packbits(points == points, axis=1)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


@kernel
def _measure_tile(
    queries: Floats,
    panels: Floats,
    query_masks: Array,
    row_masks: Array,
    factors: Floats,
    out: Floats,
    lengths: Floats,
) -> bool:
    """Measure all pairs, or give up with False. `factors` goes by the columns in common."""
    for at in range(len(panels)):
        panel, first = panels[at], at * LANES
        for line in range(len(queries)):
            query, totals = queries[line], zero_lanes()
            for column in range(len(query)):
                diffs = lanes(panel, column) - query[column]
                totals += max(diffs * diffs, 0.0)
            if _is_extreme(totals, query, panel):
                return False
            store(lengths, 0, math.sqrt(totals))
            mask, distances = query_masks[line], out[line]
            for lane in range(min(LANES, len(distances) - first)):
                row = np.uint64(first + lane)
                common = bit_count(mask[0] & row_masks[row, 0])  # most tables need no loop
                for word in range(1, len(mask)):
                    common += bit_count(mask[word] & row_masks[row, word])
                distances[row] = lengths[lane] * factors[np.uint64(common)] if common else np.inf
    return True


@inlined
def _is_extreme(totals: Any, query: Floats, panel: Floats) -> bool:
    """Whether a total overflowed, or is tiny although its two points differ."""
    if not_above(zero_lanes() + np.inf, totals):
        return True
    tiny = not_above(totals, MIN_SAFE_TOTAL)
    if not tiny:
        return False
    largest = zero_lanes()
    for column in range(len(query)):
        largest = max(abs(lanes(panel, column) - query[column]), largest)
    return tiny & ~not_above(largest, 0.0) != 0
