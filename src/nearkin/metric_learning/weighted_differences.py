"""Weighted distances between all pairs of rows, and their gradient in the weights, in float32.

The difference in a column is min(|a - b|, cap). With a cap, one column of category codes gives the
same distances as all the columns of its one-hot encoding. The rows are laid out in panels of 64,
column by column, so that one vector load reads a column of a whole panel.
"""

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._jit.simd import load, multiply_add, store, zeros
from nearkin._typing import Array
from nearkin.metric_learning.scales.kernel import as_panels

_LANES = 64


class PairwiseDiffs:
    """The capped differences between the rows of a float32 matrix, raised to `power`, 1 or 2."""

    def __init__(self, rows: Array, caps: Array, power: int) -> None:
        self._rows, self._caps, self._squared = rows, caps.astype(np.float32), power == 2
        self._panels = as_panels(rows, _LANES)

    def distances(self, weights: Array) -> Array:
        """Return the sum over columns of ``weight * diff ** power``, for each pair of rows."""
        out = np.empty((len(self._rows), len(self._panels) * _LANES), np.float32)
        weights = weights.astype(np.float32)
        _sum_over_columns(self._panels, self._caps, self._rows, weights, self._squared, out)
        return out[:, : len(self._rows)]

    def gradient(self, d_distances: Array) -> Array:
        """Return a loss's gradient in the weights, given its gradient in those distances."""
        padded = np.zeros((len(self._rows), len(self._panels) * _LANES), np.float32)
        padded[:, : len(self._rows)] = d_distances
        sums = np.zeros(self._panels.shape[1:], np.float32)
        _sum_over_pairs(self._panels, self._caps, self._rows, padded, self._squared, sums)
        return sums.sum(axis=1, dtype=np.float64)


@kernel
def _sum_over_columns(
    panels: Array, caps: Array, rows: Array, weights: Array, squared: bool, out: Array
) -> None:
    for panel in range(len(panels)):
        block = panels[panel]
        for row in range(len(rows)):
            values, totals = rows[row], zeros(np.float32, _LANES)
            for column in range(len(caps)):
                diff = min(abs(load(block, column * _LANES, _LANES) - values[column]), caps[column])
                totals = multiply_add(diff * diff if squared else diff, weights[column], totals)
            store(out[row], panel * _LANES, totals)


@kernel
def _sum_over_pairs(
    panels: Array, caps: Array, rows: Array, d_distances: Array, squared: bool, sums: Array
) -> None:
    for panel in range(len(panels)):
        for column in range(len(caps)):
            others = load(panels[panel], column * _LANES, _LANES)
            totals, cap = load(sums, column * _LANES, _LANES), caps[column]
            for row in range(len(rows)):
                diff = min(abs(others - rows[row, column]), cap)
                factor = load(d_distances[row], panel * _LANES, _LANES)
                totals = multiply_add(diff * diff if squared else diff, factor, totals)
            store(sums, column * _LANES, totals)
