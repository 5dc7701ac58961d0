"""Measures a packet of 32 queries against the kd-tree's boxes, and one query against a leaf.

Queries that lie close together visit much the same nodes. So they go down the tree together, one in
each lane of a vector, with a bit mask of those that are still undecided. At a node, each gets the
totals of the nearest and the farthest point of the box. Rounding keeps order, so the total of every
row in the box lies between the two.

A radius has two limits on a total. A pair is proven beyond the radius above the outer one, and
within it at or below the inner one. Only the few pairs between them need their final distance.

In a periodic column of length L, all values lie from 0 to L, and a difference of size d counts as
min(d, L - d). The subtraction is exact whenever it is the smaller. An open column has L = inf.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, routine
from nearkin._jit.simd import convert, load, zeros
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import (
    MIN_SAFE_TOTAL,
    ROUNDING_MARGIN,
    Norm,
    combine,
    finish,
    is_safe,
    rescaled_distance,
    term,
    total_limit,
)
from nearkin.search.indexes.kd_build import LEAF_ROWS, MAX_DEPTH

PACKET = 32
NO_PERIODS = np.empty(0)
_MAX_INNER_LIMIT = 1e300  # an infinite total proves nothing


class BoxTree(NamedTuple):
    """The arrays of a kd-tree, with boxes in place of splits."""

    leaves: Array
    positions: Array
    boxes: Floats  # (nodes, 2, columns)
    periods: Floats  # (columns,), or empty if every column is open


class Scratch(NamedTuple):
    """What one thread needs for a traversal."""

    packet: Floats  # (columns + 2, 32): the queries, then their inner and outer limits
    totals: Floats  # (32,): of one leaf
    diffs: Floats  # (2, columns): zeros, then one pair's differences
    stack: Positions  # (depth, 5): the nodes that wait
    depth: Positions  # (1,): how many wait, if a checkpoint has cut a packet short


def new_scratch(n_columns: int) -> Scratch:
    return Scratch(
        np.zeros((n_columns + 2, PACKET)),
        np.empty(LEAF_ROWS),
        np.zeros((2, n_columns)),
        np.empty((MAX_DEPTH + 1, 5), np.int64),
        np.zeros(1, np.int64),
    )


@inlined
def limits(norm: Norm, radius: float) -> tuple[float, float]:
    """The inner and the outer limit of a radius. No pair is within a negative one."""
    if radius < 0:
        return -1.0, -1.0
    inner = min(term(norm, radius / ROUNDING_MARGIN) / ROUNDING_MARGIN, _MAX_INNER_LIMIT)
    return inner if inner >= MIN_SAFE_TOTAL else -1.0, total_limit(norm, radius)


@inlined
def pack(queries: Floats, members: Positions, packet: Floats) -> int:
    """Put these queries in a packet, and return the mask of their lanes."""
    for lane in range(len(members)):
        point = queries[members[lane]]
        for column in range(len(point)):
            packet[column, lane] = point[column]
    return (1 << len(members)) - 1


@inlined
def gap_and_reach(tree: BoxTree, node: int, column: int, values: Any) -> tuple[Any, Any]:
    """The least and the greatest difference in one column between values and a node's box."""
    box, at = tree.boxes[np.uint64(node)], np.uint64(column)
    low, high = box[0, at], box[1, at]
    gap, reach = max(max(low - values, values - high), 0.0), max(high - values, values - low)
    if len(tree.periods):
        return min(gap, tree.periods[at] - reach), min(reach, tree.periods[at] - gap)
    return gap, reach


@inlined
def nearest_totals(tree: BoxTree, norm: Norm, node: int, packet: Floats) -> Any:
    """Each query's total to the nearest point of a node's box."""
    totals = zeros(np.float64, PACKET)
    for column in range(tree.leaves.shape[1]):
        gap = gap_and_reach(tree, node, column, load(packet, column * PACKET, PACKET))[0]
        totals = combine(norm, totals, term(norm, gap))
    return totals


@inlined
def farthest_totals(tree: BoxTree, norm: Norm, node: int, packet: Floats) -> Any:
    """Each query's total to the farthest point of a node's box."""
    totals = zeros(np.float64, PACKET)
    for column in range(tree.leaves.shape[1]):
        reach = gap_and_reach(tree, node, column, load(packet, column * PACKET, PACKET))[1]
        totals = combine(norm, totals, term(norm, reach))
    return totals


@inlined
def may_fit(tree: BoxTree, norm: Norm, node: int, limit: float) -> bool:
    """Whether `farthest_totals` is worth trying: the box's own centre has it within the limit."""
    box, total = tree.boxes[np.uint64(node)], 0.0
    for column in range(tree.leaves.shape[1]):
        total = combine(norm, total, term(norm, (box[1, column] - box[0, column]) / 2))
    return total <= limit


@inlined
def _wrapped(tree: BoxTree, column: int, diff: Any) -> Any:
    if len(tree.periods):
        return min(abs(diff), tree.periods[np.uint64(column)] - abs(diff))
    return diff


@inlined
def leaf_totals(tree: BoxTree, norm: Norm, leaf: int, point: Floats) -> Any:
    """The totals between a query and the rows of a leaf."""
    totals = zeros(np.float64, LEAF_ROWS)
    for column in range(len(point)):
        values = load(tree.leaves, (leaf * len(point) + column) * LEAF_ROWS, LEAF_ROWS)
        diffs = _wrapped(tree, column, convert(values, np.float64) - point[column])
        totals = combine(norm, totals, term(norm, diffs))
    return totals


@inlined
def filled_slots(tree: BoxTree, leaf: int) -> int:
    """The mask of a leaf's slots that hold a row."""
    return (1 << min(LEAF_ROWS, len(tree.positions) - leaf * LEAF_ROWS)) - 1


@inlined
def final_distance(
    tree: BoxTree, norm: Norm, leaf: int, slot: int, point: Floats, scratch: Scratch
) -> float:
    """The distance to a row of the leaf whose totals are in the scratch."""
    total = scratch.totals[np.uint64(slot)]
    if is_safe(total):
        return finish(norm, total)
    return _rescaled(tree, norm, leaf, slot, point, scratch.diffs)


@routine
def _rescaled(
    tree: BoxTree, norm: Norm, leaf: int, slot: int, point: Floats, diffs: Floats
) -> float:
    for column in range(len(point)):
        diffs[1, column] = _wrapped(tree, column, tree.leaves[leaf, column, slot] - point[column])
    return rescaled_distance(norm, diffs[0], diffs[1])
