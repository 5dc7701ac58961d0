"""Coordinates along the directions in which a table varies most, with a bound on their rounding."""

import math

import numpy as np

from nearkin._jit.compile import inlined, kernel, read_only
from nearkin._jit.simd import lane, load, multiply_add, store, zeros
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats
from nearkin.search.indexes.scan.quantizers.base import VALUES_PER_TASK
from nearkin.search.mapped import Rows

DIRECTIONS = 16

_MAX_COORDINATE = 1e15  # clipping brings no two points farther apart
_POWER_STEPS = 4


class PcaProjection:
    """A centre, a unit, and the directions in which a sample varies most."""

    def __init__(self, sample: Floats, center: Floats, unit: float) -> None:
        self.center, self.unit, self.count = center, unit, min(DIRECTIONS, len(center))
        self._directions = _leading_directions(self.centered(sample))
        exact = self._directions.astype(np.float64)
        # The largest row sum bounds the largest eigenvalue.
        self.stretch = math.sqrt(np.abs(np.einsum("ca,cb->ab", exact, exact)).sum(axis=1).max())
        # A term of a coordinate is rounded at most columns / 4 + 7 times, by 2**-24 each. By
        # Cauchy-Schwarz the terms' sizes add up to at most the point's distance from the centre.
        # Twice that leaves room for the rounding of that distance itself.
        self.rounding_error = (len(center) / 4 + 8) * 2.0**-23

    def centered(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((points - self.center) / self.unit).clip(-_MAX_COORDINATE, _MAX_COORDINATE)

    def project(self, points: Array) -> tuple[Array, Floats]:
        """The coordinates of some points, and their distances from the centre."""
        coordinates, sizes = _projected(points, self.center, self.unit, self._directions)
        return coordinates[:, : self.count], sizes

    def coordinates(self, points: Rows, threads: int) -> Array:
        out = np.empty((len(points), self.count), np.float32)

        def project(task: slice) -> None:
            out[task] = self.project(points[task])[0]

        run(
            project,
            chunk_slices(len(points), VALUES_PER_TASK // max(points.shape[1], DIRECTIONS)),
            threads,
        )
        return out


def _leading_directions(centered: Floats) -> Array:
    """(columns, DIRECTIONS), by subspace iteration from the widest columns.

    Where no direction stands out, they stay those columns, along which boxes fit uniform data best.
    BLAS is avoided, since its threads would go on spinning while ours need the cores.
    """
    lengths = np.sqrt(np.square(centered).sum(axis=1, keepdims=True))
    usual = np.quantile(lengths, 0.9) + 1e-300
    points = centered / np.maximum(lengths, usual)  # so that outliers do not choose
    spreads = np.square(points).sum(axis=0)
    widest = np.argsort(-spreads, kind="stable")[:DIRECTIONS]
    along_columns = np.zeros((points.shape[1], DIRECTIONS), np.float32)
    along_columns[widest, np.arange(len(widest))] = 1

    directions, by_column = along_columns, np.ascontiguousarray(points.T)
    for _ in range(_POWER_STEPS):
        coordinates = _projected(points, np.zeros(points.shape[1]), 1.0, directions)[0]
        pulled = _projected(by_column, np.zeros(len(points)), 1.0, coordinates)[0]
        directions = _orthonormal(pulled)
    leading = np.square(coordinates).sum(axis=0).max()
    return directions if leading > 1.5 * spreads.max() else along_columns


def _orthonormal(vectors: Array) -> Array:
    """Gram-Schmidt. A vector that adds no direction becomes 0."""
    rest = np.array(vectors.T, np.float64, order="C")
    lengths = np.sqrt(np.square(rest).sum(axis=1))
    for number, vector in enumerate(rest):
        length = math.sqrt(np.square(vector).sum())
        vector *= 1 / length if length > 1e-9 * lengths[number] else 0
        later = rest[number + 1 :]
        later -= np.einsum("lc,c->l", later, vector)[:, None] * vector
    return np.array(rest.T, np.float32, order="C")


def _projected(
    points: Array, center: Floats, unit: float, directions: Array
) -> tuple[Array, Floats]:
    out, sizes = np.empty((len(points), DIRECTIONS), np.float32), np.empty(len(points))
    centered = np.zeros(len(center) + -len(center) % DIRECTIONS, np.float32)
    _project(read_only(points), center, 1 / unit, directions, centered, out, sizes)
    return out, sizes


@kernel
def _project(
    points: Array,
    center: Floats,
    inverse_unit: float,
    directions: Array,
    centered: Array,
    out: Array,
    sizes: Floats,
) -> None:
    width = len(center)
    for point in range(len(points)):
        values = points[point]
        for column in range(width):
            value = (values[column] - center[column]) * inverse_unit
            centered[column] = min(max(value, -_MAX_COORDINATE), _MAX_COORDINATE)
        # Four sums, so that no addition waits for the one before.
        first = second = third = fourth = squares = zeros(np.float32, DIRECTIONS)
        for column in range(0, width - 3, 4):
            first = _add_column(first, centered, directions, column)
            second = _add_column(second, centered, directions, column + 1)
            third = _add_column(third, centered, directions, column + 2)
            fourth = _add_column(fourth, centered, directions, column + 3)
        for column in range(width - width % 4, width):
            first = _add_column(first, centered, directions, column)
        store(out, point * DIRECTIONS, (first + second) + (third + fourth))
        for column in range(0, width, DIRECTIONS):
            some = load(centered, column, DIRECTIONS)
            squares = multiply_add(some, some, squares)
        total = 0.0
        for position in range(DIRECTIONS):
            total += lane(squares, position)
        sizes[point] = math.sqrt(total)


@inlined
def _add_column(sums: Array, centered: Array, directions: Array, column: int) -> Array:
    return multiply_add(
        load(directions, column * DIRECTIONS, DIRECTIONS), centered[np.uint64(column)], sums
    )
