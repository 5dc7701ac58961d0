"""The weight, centre and spread of the rows in each node of the kd-tree.

A centre is kept as an offset from the lowest corner of its node's box, so its rounding is relative
to the box and not to where the box lies. The spread is the root of the mean squared distance from
the centre. It is summed in units of the box's longest side, so that no square overflows.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel
from nearkin._typing import Array, Floats
from nearkin.search.indexes.kd_boxes import in_leaves, node_number
from nearkin.search.indexes.kd_build import LEAF_ROWS, Tree


class Moments(NamedTuple):
    """What a kernel sum needs to know of a tree, beside its boxes."""

    row_weights: Floats  # (leaves, rows a leaf); 0 in the spare slots of the last leaf
    row_log_weights: Floats
    weights: Floats  # (nodes,)
    log_weights: Floats
    centers: Floats  # (nodes, columns)
    spreads: Floats  # (nodes,)


def node_moments(tree: Tree, boxes: Floats, weights: Floats) -> Moments:
    n_leaves, n_columns, _ = tree.leaves.shape
    row_weights = in_leaves(tree, weights)
    moments = Moments(
        row_weights,
        np.zeros(row_weights.shape),
        np.zeros(len(boxes)),
        np.zeros(len(boxes)),
        np.zeros((len(boxes), n_columns)),
        np.zeros(len(boxes)),
    )
    _fill(tree, boxes, moments, np.empty((2 * n_leaves, 2), np.int64))
    with np.errstate(divide="ignore"):
        np.log(row_weights, out=moments.row_log_weights)
        np.log(moments.weights, out=moments.log_weights)
    return moments


@kernel
def _fill(tree: Tree, boxes: Floats, moments: Moments, ranges: Array) -> None:
    """List the nodes level by level, and fill them in reverse, so that children come first."""
    n_leaves, listed = len(tree.leaves), 1
    ranges[0, 0], ranges[0, 1] = 0, n_leaves
    for at in range(2 * n_leaves - 1):
        first, stop = ranges[at, 0], ranges[at, 1]
        if stop - first > 1:
            ranges[listed, 0], ranges[listed + 1, 1] = first, stop
            ranges[listed, 1] = ranges[listed + 1, 0] = (first + stop) >> 1
            listed += 2
    for at in range(listed - 1, -1, -1):
        first, stop = ranges[at, 0], ranges[at, 1]
        node, middle = node_number(first, stop), (first + stop) >> 1
        side = 1e-300
        for column in range(boxes.shape[2]):
            side = max(side, boxes[node, 1, column] - boxes[node, 0, column])
        if stop - first == 1:
            n_rows = min(LEAF_ROWS, len(tree.positions) - first * LEAF_ROWS)
            weights = moments.row_weights[first, :n_rows]
            _from_rows(tree.leaves[first], weights, boxes, moments, node, side)
        else:
            left, right = node_number(first, middle), node_number(middle, stop)
            _from_children(left, right, boxes, moments, node, side)


@inlined
def _from_rows(
    leaf: Floats, weights: Floats, boxes: Floats, moments: Moments, node: int, side: float
) -> None:
    weight = squares = 0.0
    for slot in range(len(weights)):
        weight += weights[slot]
    if weight == 0:
        return
    for column in range(len(leaf)):
        low, center = boxes[node, 0, column], 0.0
        for slot in range(len(weights)):
            center += weights[slot] / weight * (leaf[column, slot] - low)
        for slot in range(len(weights)):
            squares += weights[slot] * ((leaf[column, slot] - low - center) / side) ** 2
        moments.centers[node, column] = center
    moments.weights[node], moments.spreads[node] = weight, side * math.sqrt(squares / weight)


@inlined
def _from_children(
    left: int, right: int, boxes: Floats, moments: Moments, node: int, side: float
) -> None:
    weight = moments.weights[left] + moments.weights[right]
    if weight == 0:
        return
    left_share, right_share = moments.weights[left] / weight, moments.weights[right] / weight
    squares = left_share * (moments.spreads[left] / side) ** 2
    squares += right_share * (moments.spreads[right] / side) ** 2
    for column in range(boxes.shape[2]):
        low = boxes[node, 0, column]
        left_center = boxes[left, 0, column] - low + moments.centers[left, column]
        right_center = boxes[right, 0, column] - low + moments.centers[right, column]
        moments.centers[node, column] = left_share * left_center + right_share * right_center
        squares += left_share * right_share * ((left_center - right_center) / side) ** 2
    moments.weights[node], moments.spreads[node] = weight, side * math.sqrt(squares)
