"""Rows in an order that lets the Euclidean scan skip whole panels.

Real tables vary mostly in a few directions. Each row is projected on the leading sixteen, and a
kd-tree over these coordinates deals the rows into panels. Projecting on orthonormal directions
lengthens no gap, so the distance from a query's coordinates to the box around a panel's is a lower
bound for all its rows. How well the directions are chosen affects only the speed.

Coordinates are float32. Each is off by at most `blur` times the point's distance from the centre,
and a row within r of a query is at most r farther from the centre than it. So a query can allow for
both errors by itself, and an outlier widens nobody else's reach. The unit is the screen's.

The rounded directions are not quite orthonormal, and lengthen a gap by at most `stretch`. With
b = blur * sqrt(directions), a row within r of a query that lies s from the centre therefore has
coordinates within (stretch + b) r + 2 b s of the query's. A further 1e-15 covers values that
underflow in float32, and `FLOAT32_SLACK` covers the float32 sum of sixteen squares.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only
from nearkin._jit.int8_tiles import TILE_ROWS
from nearkin._jit.simd import lane, load, lowest_bit, multiply_add, not_above, zeros
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Euclidean, fill_distances
from nearkin.search.indexes.kd_build import build_tree, order_by_home
from nearkin.search.indexes.scan.projection import DIRECTIONS, PcaProjection
from nearkin.search.indexes.scan.quantizers.base import FLOAT32_SLACK, rounded_up
from nearkin.search.sampling import sample_of

QUERIES_PER_TEST = 32

MIN_ROWS_FOR_CELLS = 64 * TILE_ROWS
_WIDEST = 1 << 14
_TRIAL_QUERIES = 48
_MAX_IN_REACH = 0.4  # of a sample; with more, boxes rule out too little


class Boxes(NamedTuple):
    """What a scan's kernel knows of the cells, for one task. Without cells, all are empty."""

    corners: Array  # (panels, 2, directions) float32: the low and the high one
    places: Array  # (directions, queries filled up to whole tests) float32
    margins: Floats  # (queries,): what rounding adds to a query's reach
    stretch: float  # and the factor by which it widens it
    limits: Array  # (queries, filled up) float32: a box whose squared distance is above it is out


_NOTHING = np.empty(0, np.float32)
NO_BOXES = Boxes(_NOTHING.reshape(0, 2, 1), _NOTHING.reshape(1, 0), np.empty(0), 1.0, _NOTHING)


class PcaBlocks:
    def __init__(self, rows: Array, frame: PcaProjection, threads: int) -> None:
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
        places = aligned_zeros((frame.count, count + -count % QUERIES_PER_TEST), np.float32)
        places[:, :count] = coordinates.T
        limits = np.full(places.shape[1], -1, np.float32)
        blur = frame.blur * math.sqrt(frame.count)
        boxes = Boxes(self._corners, places, 2 * blur * sizes + 1e-15, frame.stretch + blur, limits)

        anchors = places.take(np.arange(DIRECTIONS) * count // DIRECTIONS, axis=1)
        remoteness = np.empty(len(self._corners), np.float32)
        _measure_from_anchors(self._corners, anchors, remoteness)
        return boxes, np.argsort(remoteness)


def cells_for(rows: Array, center: Floats, unit: float, threads: int) -> PcaBlocks | None:
    """None where they would not pay, as rows that the directions never saw show."""
    if len(rows) < MIN_ROWS_FOR_CELLS or rows.shape[1] > _WIDEST:
        return None
    sample = sample_of(rows)
    is_trial = np.arange(len(sample)) % max(4, len(sample) // _TRIAL_QUERIES) == 0
    frame = PcaProjection(sample[~is_trial], center, unit)

    def distances(points: Floats) -> Floats:
        table = np.empty((is_trial.sum(), len(points) - is_trial.sum()))
        fill_distances(
            Euclidean(), read_only(points[is_trial]), read_only(points[~is_trial]), table
        )
        return table

    nearest = distances(frame.centered(sample)).min(axis=1, keepdims=True)
    in_reach = distances(frame.place(sample)[0].astype(np.float64)) <= nearest
    return PcaBlocks(rows, frame, threads) if in_reach.mean() <= _MAX_IN_REACH else None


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
    for first in range(0, n_places, QUERIES_PER_TEST):
        squares = zeros(np.float32, QUERIES_PER_TEST)
        for direction in range(n_directions):
            places = load(boxes.places, direction * n_places + first, QUERIES_PER_TEST)
            gaps = places - min(max(places, corners[0, direction]), corners[1, direction])
            squares = multiply_add(gaps, gaps, squares)
        reaching = not_above(squares, load(boxes.limits, first, QUERIES_PER_TEST))
        while reaching:
            members[np.uint64(count)] = first + lowest_bit(reaching)
            reaching &= reaching - 1
            count += 1
    return count
