"""A tensor product of cubic splines through the nodes of a grid.

SciPy finds the coefficients. The kernels here take a tenth of the time of its evaluation, which
would otherwise cost more than all the fits at the vertices.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from nearkin._jit.compile import inlined, kernel, read_only
from nearkin._typing import Floats, Positions

DEGREE = 3
OUTSIDE = -1


class Spline(NamedTuple):
    """The B-spline coefficients, with the ends that SciPy calls "not-a-knot"."""

    lines: Floats  # each column's grid lines in a row, padded with infinity
    counts: Positions  # of each column's lines
    knots: Floats  # each column's B-spline knots in a row, padded
    coefficients: Floats  # (nodes, outputs)

    @classmethod
    def through(cls, lines: list[Floats], values: Floats) -> Self:
        """Return the spline with these values at the nodes. Their last axis is the outputs."""
        knots = []
        for axis, each in enumerate(lines):
            spline = along(each, values, axis)
            values = np.moveaxis(spline.c, 0, axis)
            knots.append(spline.t)
        coefficients = np.array(values, order="C").reshape(-1, values.shape[-1])
        return cls(*_packed(lines), _packed(knots)[0], coefficients)

    def evaluate(self, points: Floats) -> tuple[Floats, Positions]:
        """Return the values at the points, and their cells as `locate` does. Outside: NaN."""
        points, n_terms = _for_kernel(points), (DEGREE + 1) ** len(self.counts)
        out = np.full((len(points), self.coefficients.shape[1]), np.nan)
        cells, intervals = _locate(self.lines, self.counts, points)
        corners = np.indices((DEGREE + 1,) * len(self.counts)).reshape(-1, n_terms)
        offsets = np.ravel_multi_index(tuple(corners[::-1]), tuple(self.counts))
        arrays = map(read_only, (self.counts, self.knots, self.coefficients))
        _evaluate(*arrays, points, cells, intervals, offsets, np.empty(n_terms), out)  # type: ignore[call-arg]
        return out, cells


def along(lines: Floats, values: Floats, axis: int) -> BSpline:
    """Return the spline along one axis of a grid's values."""
    return make_interp_spline(lines, values, DEGREE, axis=axis, check_finite=False)


def locate(lines: list[Floats], points: Floats) -> Positions:
    """Return each point's cell, numbered in C order, or `OUTSIDE`."""
    return _locate(*_packed(lines), _for_kernel(points))[0]


def _packed(rows: list[Floats]) -> tuple[Floats, Positions]:
    counts = np.array(list(map(len, rows)))
    packed = np.full((len(rows), 1 << int(counts.max()).bit_length()), np.inf)
    for into, row in zip(packed, rows, strict=True):
        into[: len(row)] = row
    return packed, counts


def _for_kernel(points: Floats) -> Floats:
    return read_only(np.ascontiguousarray(points, np.float64))


def _locate(lines: Floats, counts: Positions, points: Floats) -> tuple[Positions, Positions]:
    cells, intervals = np.empty(len(points), np.int64), np.empty(points.shape, np.int64)
    _find_cells(read_only(lines), read_only(counts), points, cells, intervals)
    return cells, intervals


@kernel
def _find_cells(
    lines: Floats, counts: Positions, points: Floats, cells: Positions, intervals: Positions
) -> None:
    """Search for all points in step, so that no branch is guessed and no load waits for another."""
    for point in range(len(points)):
        cells[point] = 0
    for column in range(len(counts)):
        row, last, step = lines[column], counts[column] - 1, lines.shape[1] // 2
        for point in range(len(points)):
            intervals[point, column] = 0
        while step:
            for point in range(len(points)):
                line = row[np.uint64(intervals[point, column] + step)]
                intervals[point, column] += step * (line <= points[point, column])
            step //= 2
        for point in range(len(points)):
            intervals[point, column] = interval = min(intervals[point, column], last - 1)
            is_inside = cells[point] != OUTSIDE and row[0] <= points[point, column] <= row[last]
            cells[point] = cells[point] * last + interval if is_inside else OUTSIDE


@kernel
def _evaluate(
    counts: Positions,
    knots: Floats,
    coefficients: Floats,
    points: Floats,
    cells: Positions,
    intervals: Positions,
    offsets: Positions,
    weights: Floats,
    out: Floats,
) -> None:
    """`offsets` lead from a point's first coefficient to the others. `weights` is scratch."""
    for point in range(len(points)):
        if cells[point] == OUTSIDE:
            continue
        corner, size, weights[0] = 0, 1, 1.0
        for column in range(len(counts)):
            # The second line and the last but one are no knots.
            first = min(max(intervals[point, column] - 1, 0), counts[column] - 1 - DEGREE)
            corner = corner * counts[column] + first
            b0, b1, b2, b3 = _basis(knots[column, first + 1 :], points[point, column])
            for at in range(size):
                weight = weights[at]
                weights[at], weights[size + at] = weight * b0, weight * b1
                weights[2 * size + at], weights[3 * size + at] = weight * b2, weight * b3
            size *= DEGREE + 1
        for output in range(out.shape[1]):
            total = 0.0
            for at in range(size):
                total += weights[at] * coefficients[np.uint64(corner + offsets[at]), output]
            out[point, output] = total


@inlined
def _basis(t: Floats, x: float) -> tuple[float, float, float, float]:
    """Return the four cubic B-splines at an x between t[2] and t[3], by de Boor's recurrence."""
    linear = (x - t[2]) / (t[3] - t[2])
    left, right = (x - t[1]) / (t[3] - t[1]), (x - t[2]) / (t[4] - t[2])
    q0, q2 = (1 - linear) * (1 - left), linear * right
    q1 = 1 - q0 - q2
    s0, s1, s2 = (x - t[0]) / (t[3] - t[0]), (x - t[1]) / (t[4] - t[1]), (x - t[2]) / (t[5] - t[2])
    return q0 * (1 - s0), q0 * s0 + q1 * (1 - s1), q1 * s1 + q2 * (1 - s2), q2 * s2
