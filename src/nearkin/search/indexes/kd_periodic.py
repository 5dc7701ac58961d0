"""Searches a kd-tree whose columns may wrap around, as in a periodic box.

A split cannot bound a child here, since its far end may be near the other way round. So the search
measures the boxes of both children, and takes the nearer one first. `kd_packets` states the
periodic distance.
"""

from functools import partial

import numpy as np
from numba import int64

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.simd import lowest_bit, not_above, store
from nearkin._typing import Array, Floats
from nearkin.metrics.norms import Norm, combine, term, total_limit
from nearkin.search.collector import Collector, offer
from nearkin.search.indexes.kd_boxes import node_number
from nearkin.search.indexes.kd_build import LEAF_ROWS, MAX_DEPTH
from nearkin.search.indexes.kd_packets import (
    BoxTree,
    Scratch,
    filled_slots,
    final_distance,
    gap_and_reach,
    leaf_totals,
    new_scratch,
)
from nearkin.search.indexes.kd_tree import VALUES_BETWEEN_CHECKPOINTS, KdTree, still_near

_DEFERRED = np.dtype([("first", np.int64), ("stop", np.int64), ("total", np.float64)])


class PeriodicKdTree(KdTree):
    """A kd-tree with a period for each column, which is infinite for an open one.

    In a periodic column, the values of rows and queries must lie from 0 to the period.
    """

    def __init__(self, rows: Array, norm: Norm, threads: int, periods: Floats) -> None:
        super().__init__(rows, norm, threads)
        self.periods = periods

    def search_call(self, queries: Floats, found: Collector) -> partial[tuple[int, int]]:
        scratch = new_scratch(self.shape[1]), np.empty(MAX_DEPTH, _DEFERRED)
        return partial(_search, self.box_tree, self.norm, queries, found, *scratch)


@kernel
def _search(
    tree: BoxTree,
    norm: Norm,
    queries: Floats,
    found: Collector,
    scratch: Scratch,
    deferred: Array,
    query: int,
) -> tuple[int, int]:
    leaves_read = 0
    while query < len(queries) and leaves_read * LEAF_ROWS * queries.shape[1] < (
        VALUES_BETWEEN_CHECKPOINTS
    ):
        point = queries[query]
        limit = total_limit(norm, found.bounds[query])
        first, stop, total, n_deferred = 0, len(tree.leaves), 0.0, 0
        while True:
            while stop - first > 1 and not total > limit:
                middle = (first + stop) >> 1
                left = _nearest_total(tree, norm, node_number(first, middle), point)
                right = _nearest_total(tree, norm, node_number(middle, stop), point)
                far = deferred[np.uint64(n_deferred)]
                far.first, far.stop = (middle, stop) if left <= right else (first, middle)
                total, far.total = min(left, right), max(left, right)
                n_deferred += not far.total > limit
                first, stop = (first, middle) if left <= right else (middle, stop)

            if not total > limit:
                totals = leaf_totals(tree, norm, first, point)
                store(scratch.totals, 0, totals)
                near = not_above(totals, limit) & filled_slots(tree, first)
                while near:
                    slot = lowest_bit(near)
                    near &= near - 1
                    distance = final_distance(tree, norm, first, slot, point, scratch)
                    row = tree.positions[np.uint64(first * LEAF_ROWS + slot)]
                    offer(found, query, distance, int64(row))
                    near = still_near(norm, found, query, scratch.totals, near)
                limit = total_limit(norm, found.bounds[query])
                leaves_read += 1

            if n_deferred == 0:
                break
            n_deferred -= 1
            far = deferred[np.uint64(n_deferred)]
            first, stop, total = far.first, far.stop, far.total
        query += 1
    return query, leaves_read


@inlined
def _nearest_total(tree: BoxTree, norm: Norm, node: int, point: Floats) -> float:
    total = 0.0
    for column in range(len(point)):
        gap = gap_and_reach(tree, node, column, point[column])[0]
        total = combine(norm, total, term(norm, gap))
    return total
