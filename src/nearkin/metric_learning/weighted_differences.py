"""Weighted sums of gaps between rows, and their gradient, in float32: all that learning needs.

A gap is min(|difference|, cap), so one column of codes stands for all the columns of a category.
Rows lie in panels, column by column, so that one load brings a column of 64 of them.
"""

from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, kernel
from nearkin._jit.simd import load, multiply_add, store, zeros
from nearkin._typing import Array

_LANES = 64


class Gaps(NamedTuple):
    panels: Array  # (panels, columns, _LANES)
    caps: Array
    n_rows: int

    @classmethod
    def to(cls, rows: Array, caps: Array) -> "Gaps":
        count, width = -(-len(rows) // _LANES), rows.shape[1]
        panels = aligned_zeros((count, width, _LANES), np.float32)
        padded = np.pad(rows, ((0, -len(rows) % _LANES), (0, 0)))
        panels[:] = padded.reshape(count, _LANES, width).transpose(0, 2, 1)
        return cls(panels, caps.astype(np.float32), len(rows))

    def distances(self, points: Array, weights: Array, power: int) -> Array:
        """The sum over columns of weight * gap ** power, from each point to each row."""
        out = np.empty((len(points), len(self.panels) * _LANES), np.float32)
        _sum_gaps(self.panels, self.caps, points, weights.astype(np.float32), power == 2, out)
        return out[:, : self.n_rows]

    def gradient(self, points: Array, slopes: Array, power: int) -> Array:
        """From the slopes of a loss in those distances to its slopes in the weights."""
        padded = np.zeros((len(points), len(self.panels) * _LANES), np.float32)
        padded[:, : self.n_rows] = slopes
        sums = np.zeros(self.panels.shape[1:], np.float32)
        _sum_slopes(self.panels, self.caps, points, padded, power == 2, sums)
        return sums.sum(axis=1, dtype=np.float64)


@kernel
def _sum_gaps(
    panels: Array, caps: Array, points: Array, weights: Array, squares: bool, out: Array
) -> None:
    for panel in range(len(panels)):
        rows = panels[panel]
        for point in range(len(points)):
            values, totals = points[point], zeros(np.float32, _LANES)
            for column in range(len(caps)):
                gaps = min(abs(load(rows, column * _LANES, _LANES) - values[column]), caps[column])
                totals = multiply_add(gaps * gaps if squares else gaps, weights[column], totals)
            store(out[point], panel * _LANES, totals)


@kernel
def _sum_slopes(
    panels: Array, caps: Array, points: Array, slopes: Array, squares: bool, sums: Array
) -> None:
    for panel in range(len(panels)):
        for column in range(len(caps)):
            rows = load(panels[panel], column * _LANES, _LANES)
            totals, cap = load(sums, column * _LANES, _LANES), caps[column]
            for point in range(len(points)):
                gaps = min(abs(rows - points[point, column]), cap)
                slope = load(slopes[point], panel * _LANES, _LANES)
                totals = multiply_add(gaps * gaps if squares else gaps, slope, totals)
            store(sums, column * _LANES, totals)
