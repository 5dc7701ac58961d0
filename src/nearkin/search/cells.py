"""Rows in an order that lets the Euclidean scan skip whole panels.

Real tables vary mostly in a few directions. Each row is projected on the leading sixteen, and a
kd-tree over these coordinates deals the rows into panels. Projecting on orthonormal directions
lengthens no gap, so the distance from a query's coordinates to the box around a panel's is a lower
bound for all its rows. How well the directions are chosen affects only the speed.

Coordinates are float32. Each is off by at most `blur` times the point's distance from the centre,
and a row within r of a query is at most r farther from the centre than it. So a query can allow for
both errors by itself, and an outlier widens nobody else's reach. The unit is the screen's.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._base import Array, Floats, Positions
from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only
from nearkin._jit.threads import run, spans
from nearkin._jit.tiles import TILE_ROWS
from nearkin._jit.vectors import lane, load, lowest_bit, multiply_add, not_above, store, zeros
from nearkin.metrics.norms import Euclidean, fill_distances
from nearkin.search.kd_build import build_tree, order_by_home
from nearkin.search.screens.base import FLOAT32_SLACK, VALUES_A_TASK, rounded_up, sample_of

DIRECTIONS = 16
QUERIES_A_TEST = 32

FEWEST_ROWS_FOR_CELLS = 64 * TILE_ROWS
_WIDEST = 1 << 14
_LARGEST_COORDINATE = 1e15  # clipping brings no two points farther apart
_POWER_STEPS = 4
_TRIAL_QUERIES = 48
_MOST_IN_REACH = 0.4  # of a sample; with more, boxes rule out too little


class Boxes(NamedTuple):
    """What a scan's kernel knows of the cells, for one task. Without cells, all are empty."""

    corners: Array  # (panels, 2, directions) float32: the low and the high one
    places: Array  # (directions, queries filled up to whole tests) float32
    margins: Floats  # (queries,): what rounding adds to a query's reach
    stretch: float  # and the factor by which it widens it
    limits: Array  # (queries, filled up) float32: a box whose squared distance is above it is out


_NOTHING = np.empty(0, np.float32)
NO_BOXES = Boxes(_NOTHING.reshape(0, 2, 1), _NOTHING.reshape(1, 0), np.empty(0), 1.0, _NOTHING)


class Cells:
    def __init__(self, rows: Array, frame: "Frame", threads: int) -> None:
        self._frame = frame
        tree = build_tree(frame.coordinates(rows, threads), threads, TILE_ROWS)
        self.positions, self._splits = tree.positions, tree.splits
        last = (len(rows) - 1) % TILE_ROWS
        tree.leaves[-1, :, last + 1 :] = tree.leaves[-1, :, last, None]
        self._corners = np.empty((len(tree.leaves), 2, frame.count), np.float32)
        _find_corners(tree.leaves, self._corners)

    def query_order(self, queries: Array, threads: int) -> Positions:
        return order_by_home(self._splits, self._frame.coordinates(queries, threads), threads)

    def boxes_and_visits(self, queries: Floats) -> tuple[Boxes, Positions]:
        """Also the panels, those near the queries first, so that bounds are soon tight."""
        count, frame = len(queries), self._frame
        coordinates, sizes = frame.place(queries)
        places = aligned_zeros((frame.count, count + -count % QUERIES_A_TEST), np.float32)
        places[:, :count] = coordinates.T
        limits = np.full(places.shape[1], -1, np.float32)
        blur = frame.blur * math.sqrt(frame.count)
        boxes = Boxes(self._corners, places, 2 * blur * sizes + 1e-15, frame.stretch + blur, limits)

        anchors = places.take(np.arange(DIRECTIONS) * count // DIRECTIONS, axis=1)
        remoteness = np.empty(len(self._corners), np.float32)
        _measure_from_anchors(self._corners, anchors, remoteness)
        return boxes, np.argsort(remoteness)


class Frame:
    """A centre, a unit, and the directions in which a sample varies most."""

    def __init__(self, sample: Floats, centre: Floats, unit: float) -> None:
        self.centre, self.unit, self.count = centre, unit, min(DIRECTIONS, len(centre))
        self._directions = _leading_directions(self.centred(sample))
        exact = self._directions.astype(np.float64)
        # The largest row sum bounds the largest eigenvalue.
        self.stretch = math.sqrt(np.abs(np.einsum("ca,cb->ab", exact, exact)).sum(axis=1).max())
        self.blur = (len(centre) / 4 + 8) * 2.0**-23

    def centred(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((points - self.centre) / self.unit).clip(
                -_LARGEST_COORDINATE, _LARGEST_COORDINATE
            )

    def place(self, points: Array) -> tuple[Array, Floats]:
        """The coordinates of some points, and their distances from the centre."""
        coordinates, sizes = _projected(points, self.centre, self.unit, self._directions)
        return coordinates[:, : self.count], sizes

    def coordinates(self, points: Array, threads: int) -> Array:
        out = np.empty((len(points), self.count), np.float32)

        def place(task: slice) -> None:
            out[task] = self.place(points[task])[0]

        run(place, spans(len(points), VALUES_A_TASK // max(points.shape[1], DIRECTIONS)), threads)
        return out


def cells_for(rows: Array, centre: Floats, unit: float, threads: int) -> Cells | None:
    """None where they would not pay, as rows that the directions never saw show."""
    if len(rows) < FEWEST_ROWS_FOR_CELLS or rows.shape[1] > _WIDEST:
        return None
    sample = sample_of(rows)
    is_trial = np.arange(len(sample)) % max(4, len(sample) // _TRIAL_QUERIES) == 0
    frame = Frame(sample[~is_trial], centre, unit)

    def distances(points: Floats) -> Floats:
        table = np.empty((is_trial.sum(), len(points) - is_trial.sum()))
        fill_distances(
            Euclidean(), read_only(points[is_trial]), read_only(points[~is_trial]), table
        )
        return table

    nearest = distances(frame.centred(sample)).min(axis=1, keepdims=True)
    in_reach = distances(frame.place(sample)[0].astype(np.float64)) <= nearest
    return Cells(rows, frame, threads) if in_reach.mean() <= _MOST_IN_REACH else None


def _leading_directions(centred: Floats) -> Array:
    """(columns, DIRECTIONS), by subspace iteration from the widest columns.

    Where no direction stands out, they stay those columns, along which boxes fit uniform data best.
    BLAS is avoided, since its threads would go on spinning while ours need the cores.
    """
    lengths = np.sqrt(np.square(centred).sum(axis=1, keepdims=True))
    usual = np.quantile(lengths, 0.9) + 1e-300
    points = centred / np.maximum(lengths, usual)  # so that outliers do not choose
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
    points: Array, centre: Floats, unit: float, directions: Array
) -> tuple[Array, Floats]:
    out, sizes = np.empty((len(points), DIRECTIONS), np.float32), np.empty(len(points))
    centred = np.zeros(len(centre) + -len(centre) % DIRECTIONS, np.float32)
    _project(read_only(points), centre, 1 / unit, directions, centred, out, sizes)
    return out, sizes


@kernel
def _project(
    points: Array,
    centre: Floats,
    inverse_unit: float,
    directions: Array,
    centred: Array,
    out: Array,
    sizes: Floats,
) -> None:
    width = len(centre)
    for point in range(len(points)):
        values = points[point]
        for column in range(width):
            value = (values[column] - centre[column]) * inverse_unit
            centred[column] = min(max(value, -_LARGEST_COORDINATE), _LARGEST_COORDINATE)
        # Four sums, so that no addition waits for the one before.
        first = second = third = fourth = squares = zeros(np.float32, DIRECTIONS)
        for column in range(0, width - 3, 4):
            first = _add_column(first, centred, directions, column)
            second = _add_column(second, centred, directions, column + 1)
            third = _add_column(third, centred, directions, column + 2)
            fourth = _add_column(fourth, centred, directions, column + 3)
        for column in range(width - width % 4, width):
            first = _add_column(first, centred, directions, column)
        store(out, point * DIRECTIONS, (first + second) + (third + fourth))
        for column in range(0, width, DIRECTIONS):
            some = load(centred, column, DIRECTIONS)
            squares = multiply_add(some, some, squares)
        total = 0.0
        for position in range(DIRECTIONS):
            total += lane(squares, position)
        sizes[point] = math.sqrt(total)


@inlined
def _add_column(sums: Array, centred: Array, directions: Array, column: int) -> Array:
    return multiply_add(
        load(directions, column * DIRECTIONS, DIRECTIONS), centred[np.uint64(column)], sums
    )


@kernel
def _find_corners(leaves: Array, corners: Array) -> None:
    for panel in range(len(leaves)):
        for direction in range(leaves.shape[1]):
            values = leaves[panel, direction]
            low = high = values[0]
            for value in values:
                low, high = min(low, value), max(high, value)
            corners[panel, 0, direction], corners[panel, 1, direction] = low, high


@kernel
def _measure_from_anchors(corners: Array, anchors: Array, remoteness: Array) -> None:
    """The squared distance from each box's middle to the nearest of a few queries."""
    for panel in range(len(corners)):
        squares = zeros(np.float32, DIRECTIONS)
        for direction in range(len(anchors)):
            middle = (corners[panel, 0, direction] + corners[panel, 1, direction]) * np.float32(0.5)
            gaps = load(anchors, direction * DIRECTIONS, DIRECTIONS) - middle
            squares = multiply_add(gaps, gaps, squares)
        least = lane(squares, 0)
        for position in range(1, DIRECTIONS):
            least = min(least, lane(squares, position))
        remoteness[panel] = least


@inlined
def set_limit(boxes: Boxes, query: int, bound: float) -> None:
    reach = (bound * boxes.stretch + boxes.margins[query]) * (1 + 2 * FLOAT32_SLACK)
    boxes.limits[query] = rounded_up(reach * reach)


@inlined
def list_reaching(boxes: Boxes, panel: int, members: Positions) -> int:
    """Write down the queries that may have a row of this panel within their bounds."""
    (n_directions, n_places), corners, count = boxes.places.shape, boxes.corners[panel], 0
    for first in range(0, n_places, QUERIES_A_TEST):
        squares = zeros(np.float32, QUERIES_A_TEST)
        for direction in range(n_directions):
            places = load(boxes.places, direction * n_places + first, QUERIES_A_TEST)
            gaps = places - min(max(places, corners[0, direction]), corners[1, direction])
            squares = multiply_add(gaps, gaps, squares)
        reaching = not_above(squares, load(boxes.limits, first, QUERIES_A_TEST))
        while reaching:
            members[np.uint64(count)] = first + lowest_bit(reaching)
            reaching &= reaching - 1
            count += 1
    return count
