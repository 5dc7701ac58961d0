"""Searches the kd-tree, for few columns.

On the way down, the search keeps the term that each column adds to the distance between the query
and the current cell. Their total is a lower bound for every row in the cell, and a step to a far
child changes only one of them.

Rounding keeps order, so the computed difference to a cell is never above the computed difference to
a row in it. Only the sums differ. The total never shrinks on the way down, so each step rounds it
by a relative 2e-16 at most, which `total_limit` covers along with the rounding of the row's own
sum.
"""

from functools import cached_property, partial

import numpy as np
from numba import int64

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.simd import convert, load, lowest_bit, not_above, store, zeros
from nearkin._jit.threads import checkpoint
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import (
    Norm,
    combine,
    finish,
    is_safe,
    replace_term,
    rescaled_distance,
    term,
    total_limit,
)
from nearkin.metrics.points import Points, SparseRows
from nearkin.search.collector import Collector, offer
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.kd_boxes import bounding_boxes
from nearkin.search.indexes.kd_build import LEAF_ROWS, MAX_DEPTH, Tree, build_tree, order_by_leaf
from nearkin.search.indexes.kd_packets import NO_PERIODS, BoxTree

VALUES_BETWEEN_CHECKPOINTS = 1 << 24
_MIN_QUERIES_TO_SORT = 1024
_MAX_K_TO_NARROW = 2

# A far child that waits: its leaves, its lower bound, and the one term in which it differs from
# its parent. `depth` is the line of `terms` that holds its parent's.
_DEFERRED = np.dtype(
    [(name, np.int64) for name in ("first", "stop", "column", "depth")]
    + [(name, np.float64) for name in ("total", "term")]
)
_TERM_LANES = 4


class KdTree(BaseIndex):
    """A kd-tree whose leaves hold 32 rows, which are measured together as one vector."""

    name = "kd_tree"
    queries_per_task = 4096
    reorders_queries = True
    periods = NO_PERIODS

    def __init__(self, rows: Array, norm: Norm, threads: int) -> None:
        self.shape, self.tree, self.norm = rows.shape, build_tree(rows, threads), norm

    @cached_property
    def _slots(self) -> Array:
        slots = np.empty_like(self.tree.positions)
        slots[self.tree.positions] = np.arange(len(slots), dtype=slots.dtype)
        return slots

    @cached_property
    def box_tree(self) -> BoxTree:
        """The tree with the bounding boxes of its nodes, which only some searches need."""
        tree = self.tree
        return BoxTree(tree.leaves, tree.positions, bounding_boxes(tree), self.periods)

    def rows_by_slot(self) -> Array:
        """The rows in the order of the leaves, so that near rows mostly follow each other."""
        rows = np.ascontiguousarray(self.tree.leaves.transpose(0, 2, 1))
        return rows.reshape(-1, self.shape[1])[: self.shape[0]]

    def take(self, positions: slice | Positions) -> Array:
        leaf, slot = np.divmod(self._slots[positions], LEAF_ROWS)
        return np.ascontiguousarray(self.tree.leaves[leaf, :, slot])

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        """Sort the queries by leaf, so that each finds its leaves in the CPU's cache."""
        if len(queries) < _MIN_QUERIES_TO_SORT or isinstance(queries, SparseRows):
            return None
        return order_by_leaf(self.tree.splits, queries, threads)

    def search_call(self, queries: Floats, found: Collector) -> partial[tuple[int, int]]:
        """The kernel with all its arguments but the last, which is the query to start from."""
        scratch = (
            np.zeros((MAX_DEPTH + 1, -(-queries.shape[1] // _TERM_LANES) * _TERM_LANES)),
            np.empty(LEAF_ROWS),
            np.empty(MAX_DEPTH, _DEFERRED),
        )
        return partial(_search, self.tree, self.norm, queries, found, *scratch)

    def collect(self, queries: Floats, found: Collector) -> int:
        search, done, measured = self.search_call(queries, found), 0, 0
        while done < len(queries):
            checkpoint()
            done, leaves = search(done)
            measured += leaves * LEAF_ROWS
        return measured


@kernel
def _search(
    tree: Tree,
    norm: Norm,
    queries: Floats,
    found: Collector,
    terms: Floats,
    totals: Floats,
    deferred: Array,
    query: int,
) -> tuple[int, int]:
    """Answer queries from `query` on, until a checkpoint is due.

    Returns the next query, and the number of leaves read.
    """
    leaves_read = 0
    while query < len(queries) and leaves_read * LEAF_ROWS * terms.shape[1] < (
        VALUES_BETWEEN_CHECKPOINTS
    ):
        point = queries[query]
        limit = total_limit(norm, found.bounds[query])
        first, stop, total = 0, len(tree.splits), 0.0
        n_deferred = depth = 0
        while True:
            while stop - first > 1:
                middle = (first + stop) >> 1
                split = tree.splits[np.uint64(middle)]
                column = np.uint64(split.column)
                past_left, short_of_right = (
                    point[column] - split.left_max,
                    split.right_min - point[column],
                )
                goes_left = past_left < short_of_right
                far = deferred[np.uint64(n_deferred)]
                far.term = term(norm, max(past_left, short_of_right))
                far.total = replace_term(norm, total, terms[np.uint64(depth), column], far.term)
                far.first, far.stop = (middle, stop) if goes_left else (first, middle)
                far.column, far.depth = column, depth
                n_deferred += not far.total > limit  # kept or overwritten, without a branch
                first, stop = (first, middle) if goes_left else (middle, stop)

            limit = _read_leaf(tree, norm, first, point, query, found, limit, totals)
            leaves_read += 1

            while n_deferred > 0 and deferred[n_deferred - 1].total > limit:
                n_deferred -= 1
            if n_deferred == 0:
                break
            n_deferred -= 1
            far = deferred[np.uint64(n_deferred)]
            depth, width = far.depth + 1, terms.shape[1]
            for at in range(far.depth * width, depth * width, _TERM_LANES):
                store(terms, at + width, load(terms, at, _TERM_LANES))
            terms[np.uint64(depth), np.uint64(far.column)] = far.term
            first, stop, total = far.first, far.stop, far.total
        query += 1
    return query, leaves_read


@inlined
def _read_leaf(
    tree: Tree,
    norm: Norm,
    leaf: int,
    point: Floats,
    query: int,
    found: Collector,
    limit: float,
    totals: Floats,
) -> float:
    """Offer the rows of a leaf whose totals are within the limit, and return the new limit."""
    lanes = zeros(np.float64, LEAF_ROWS)
    for column in range(len(point)):
        values = load(tree.leaves, (leaf * len(point) + column) * LEAF_ROWS, LEAF_ROWS)
        lanes = combine(norm, lanes, term(norm, convert(values, np.float64) - point[column]))
    near = not_above(lanes, limit)
    if near == 0:
        return limit
    store(totals, 0, lanes)
    near &= (1 << min(LEAF_ROWS, len(tree.positions) - leaf * LEAF_ROWS)) - 1
    positions = tree.positions[leaf * LEAF_ROWS :]
    while near:
        slot = np.uint64(lowest_bit(near))
        near &= near - 1
        if is_safe(totals[slot]):
            distance = finish(norm, totals[slot])
        else:
            distance = rescaled_distance(norm, point, tree.leaves[leaf, :, slot])
        offer(found, query, distance, int64(positions[slot]))
        near = still_near(norm, found, query, totals, near)
    return total_limit(norm, found.bounds[query])


@inlined
def still_near(norm: Norm, found: Collector, query: int, totals: Floats, near: int) -> int:
    """The slots of a leaf that are still worth offering. A small k soon rules out most of them."""
    if 0 < found.k <= _MAX_K_TO_NARROW:
        near &= not_above(load(totals, 0, LEAF_ROWS), total_limit(norm, found.bounds[query]))
    return near
