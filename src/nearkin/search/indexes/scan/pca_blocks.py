"""Orders the rows so that the Euclidean scan can skip whole panels.

Real tables vary mostly in a few directions. Each row is projected on the leading sixteen, and the
leaves of a kd-tree over these coordinates become the panels. Projecting on orthonormal directions
lengthens no difference, so the distance from a query's coordinates to a panel's bounding box is a
lower bound for all its rows. How well the directions are chosen affects only the speed.

Coordinates are float32, in the quantizer's unit. Each is off by at most `rounding_error` times the
point's distance from the centre. A row within r of a query is at most r farther from the centre
than the query. So a query can allow for both errors, and an outlier does not slow other queries.

The rounded directions are not quite orthonormal, and lengthen a difference by at most `stretch`.
With b = rounding_error * sqrt(directions), a row within r of a query that lies s from the centre
therefore has coordinates within (stretch + b) r + 2 b s of the query's. A further 1e-15 covers
values that underflow in float32, and `FLOAT32_SLACK` covers the float32 sum of sixteen squares.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only
from nearkin._jit.int8_tiles import TILE_ROWS
from nearkin._jit.simd import lane, load, lowest_bit, multiply_add, not_above, zeros
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Euclidean, fill_distances
from nearkin.search.indexes.kd_build import build_tree, order_by_leaf
from nearkin.search.indexes.scan.projection import DIRECTIONS, PcaProjection
from nearkin.search.indexes.scan.quantizers.base import FLOAT32_SLACK, rounded_up
from nearkin.search.mapped import Rows
from nearkin.search.sampling import sample_of

QUERIES_PER_TEST = 32

MIN_ROWS_FOR_BLOCKS = 64 * TILE_ROWS
_MAX_COLUMNS = 1 << 14
_TRIAL_QUERIES = 48
_MAX_SHARE_IN_RANGE = 0.4  # of a sample; with more, boxes rule out too little


class Boxes(NamedTuple):
    """The panels' bounding boxes, and a task's queries in their coordinates. Empty if unused."""

    corners: Array  # (panels, 2, directions) float32: the low and the high one
    query_coordinates: Array  # (directions, queries filled up to whole tests) float32
    margins: Floats  # (queries,): what rounding adds to a query's reach
    stretch: float  # and the factor by which it widens it
    limits: Array  # (queries, filled up) float32: a box whose squared distance is above it is out


_NOTHING = np.empty(0, np.float32)
NO_BOXES = Boxes(_NOTHING.reshape(0, 2, 1), _NOTHING.reshape(1, 0), np.empty(0), 1.0, _NOTHING)


class PcaBlocks:
    """An order of the rows that puts near ones in one panel, and each panel's bounding box."""

    def __init__(self, rows: Rows, projection: PcaProjection, threads: int) -> None:
        self._projection = projection
        tree = build_tree(projection.coordinates(rows, threads), threads, TILE_ROWS)
        self.positions, self._splits = tree.positions, tree.splits
        # In their own order, each row might be nearer to a query than all before it.
        self.shuffled_panels = np.random.default_rng(0).permutation(len(tree.leaves))
        last = (len(rows) - 1) % TILE_ROWS
        tree.leaves[-1, :, last + 1 :] = tree.leaves[-1, :, last, None]
        self._corners = np.empty((len(tree.leaves), 2, projection.count), np.float32)
        _find_corners(tree.leaves, self._corners)

    def query_order(self, queries: Rows, threads: int) -> Positions:
        return order_by_leaf(self._splits, self._projection.coordinates(queries, threads), threads)

    def boxes_and_panel_order(self, queries: Floats) -> tuple[Boxes, Positions]:
        """Return the boxes, and the panels with the nearest first.

        In that order, the queries' bounds are soon tight.
        """
        count, projection = len(queries), self._projection
        coordinates, sizes = projection.project(queries)
        query_coordinates = aligned_zeros(
            (projection.count, count + -count % QUERIES_PER_TEST), np.float32
        )
        query_coordinates[:, :count] = coordinates.T
        limits = np.full(query_coordinates.shape[1], -1, np.float32)
        rounding_error = projection.rounding_error * math.sqrt(projection.count)
        boxes = Boxes(
            self._corners,
            query_coordinates,
            2 * rounding_error * sizes + 1e-15,
            projection.stretch + rounding_error,
            limits,
        )

        anchors = query_coordinates.take(np.arange(DIRECTIONS) * count // DIRECTIONS, axis=1)
        anchor_distances = np.empty(len(self._corners), np.float32)
        _measure_from_anchors(self._corners, anchors, anchor_distances)
        return boxes, np.argsort(anchor_distances)


def fit_pca_blocks(rows: Rows, center: Floats, unit: float, threads: int) -> PcaBlocks | None:
    """Order the rows, or return None if a trial shows that boxes would rule out too little."""
    if len(rows) < MIN_ROWS_FOR_BLOCKS or rows.shape[1] > _MAX_COLUMNS:
        return None
    sample = sample_of(rows)
    is_trial = np.arange(len(sample)) % max(4, len(sample) // _TRIAL_QUERIES) == 0
    projection = PcaProjection(sample[~is_trial], center, unit)

    def distances(points: Floats) -> Floats:
        table = np.empty((is_trial.sum(), len(points) - is_trial.sum()))
        fill_distances(
            Euclidean(), read_only(points[is_trial]), read_only(points[~is_trial]), table
        )
        return table

    nearest = distances(projection.centered(sample)).min(axis=1, keepdims=True)
    in_range = distances(projection.project(sample)[0].astype(np.float64)) <= nearest
    return PcaBlocks(rows, projection, threads) if in_range.mean() <= _MAX_SHARE_IN_RANGE else None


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
def _measure_from_anchors(corners: Array, anchors: Array, anchor_distances: Array) -> None:
    """The squared distance from each box's middle to the nearest of a few queries."""
    for panel in range(len(corners)):
        squares = zeros(np.float32, DIRECTIONS)
        for direction in range(len(anchors)):
            middle = (corners[panel, 0, direction] + corners[panel, 1, direction]) * np.float32(0.5)
            diffs = load(anchors, direction * DIRECTIONS, DIRECTIONS) - middle
            squares = multiply_add(diffs, diffs, squares)
        least = lane(squares, 0)
        for position in range(1, DIRECTIONS):
            least = min(least, lane(squares, position))
        anchor_distances[panel] = least


@inlined
def set_limit(boxes: Boxes, query: int, bound: float) -> None:
    """Turn a query's bound into its limit on the squared distance to a box."""
    reach = (bound * boxes.stretch + boxes.margins[query]) * (1 + 2 * FLOAT32_SLACK)
    boxes.limits[query] = rounded_up(reach * reach)


@inlined
def queries_in_range(boxes: Boxes, panel: int, members: Positions) -> int:
    """List in `members` the queries whose bounds reach this panel, and return how many."""
    (n_directions, n_padded), corners, count = (
        boxes.query_coordinates.shape,
        boxes.corners[panel],
        0,
    )
    for first in range(0, n_padded, QUERIES_PER_TEST):
        squares = zeros(np.float32, QUERIES_PER_TEST)
        for direction in range(n_directions):
            query_coordinates = load(
                boxes.query_coordinates, direction * n_padded + first, QUERIES_PER_TEST
            )
            diffs = query_coordinates - min(
                max(query_coordinates, corners[0, direction]), corners[1, direction]
            )
            squares = multiply_add(diffs, diffs, squares)
        in_range = not_above(squares, load(boxes.limits, first, QUERIES_PER_TEST))
        while in_range:
            members[np.uint64(count)] = first + lowest_bit(in_range)
            in_range &= in_range - 1
            count += 1
    return count
