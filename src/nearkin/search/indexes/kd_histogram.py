"""Counts the pairs of a query and a kd-tree's row in bins of distance, for all bins in one pass.

Bin i holds the distances above radius i - 1 and at most radius i, and a last bin holds the rest. A
packet of queries carries down the tree the range of bins that its pairs can still fall in. Once a
query has only one bin left, a node's rows are added as a whole (Gray and Moore's two-point count).

With weights, a pair counts as the product of the query's and the row's. The tasks do not depend on
the number of threads, so neither does the rounding of the sums.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.simd import bit_count, lowest_bit, not_above, store
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Norm
from nearkin.search.indexes.kd_balls import beyond, in_packets
from nearkin.search.indexes.kd_boxes import in_leaves, node_number, reduce_nodes
from nearkin.search.indexes.kd_build import LEAF_ROWS
from nearkin.search.indexes.kd_packets import (
    PACKET,
    BoxTree,
    Scratch,
    farthest_totals,
    filled_slots,
    final_distance,
    leaf_totals,
    limits,
    may_fit,
    nearest_totals,
    new_scratch,
    pack,
)
from nearkin.search.indexes.kd_tree import VALUES_BETWEEN_CHECKPOINTS, KdTree

_QUERIES_PER_TASK, _MAX_TASKS = 1024, 256
_MAX_BINS_TO_SWEEP = 32  # beyond it, a binary search for each row is faster


class _Bins(NamedTuple):
    """The ascending radii, and their inner and outer limits."""

    radii: Floats
    inner: Floats
    outer: Floats


class _Weights(NamedTuple):
    """What each query, node and slot counts for. All are empty if each pair counts as 1."""

    queries: Floats
    nodes: Floats
    slots: Floats


def pairs_in_bins(
    index: KdTree,
    queries: Array | None,
    radii: Floats,
    threads: int,
    weights: tuple[Floats, Floats] | None = None,
) -> Array:
    """The number of pairs in the bin of each ascending radius, or the sum of their weights.

    `weights` are the queries' and the rows'. If `queries` is None, each pair of two of the tree's
    own rows counts once.
    """
    points, order = in_packets(index, queries, threads)
    bins = _Bins(np.array(radii, np.float64), np.empty(len(radii)), np.empty(len(radii)))
    tree, laid_out = index.box_tree, _Weights(*np.empty((3, 0)))
    if weights is not None:
        slots = in_leaves(index.tree, weights[1])
        of_queries = weights[0][index.tree.positions] if queries is None else weights[0]
        laid_out = _Weights(
            np.array(of_queries, np.float64), reduce_nodes(np.add, slots.sum(axis=1)), slots.ravel()
        )
    _fill_limits(index.norm, bins)
    dtype = np.int64 if weights is None else np.float64

    def count(task: slice) -> Array:
        members, scratch = order[task], new_scratch(index.shape[1])
        whole = np.zeros(len(radii), dtype)
        while len(members):
            checkpoint()
            # Moved to `whole` after each call, long before a count outgrows float64's integers.
            sums, some = np.zeros(len(radii) + 1), members[:_QUERIES_PER_TASK]
            done = _count(
                tree, index.norm, points, some, queries is None, bins, laid_out, sums, scratch
            )
            whole += sums[:-1].astype(dtype)
            members = members[done:]
        return whole

    longest = max(_QUERIES_PER_TASK, len(order) // _MAX_TASKS)
    parts = run(count, chunk_slices(len(order), longest, multiple=PACKET), threads)
    return sum(parts, np.zeros(len(radii), dtype))


@kernel
def _fill_limits(norm: Norm, bins: _Bins) -> None:
    for at in range(len(bins.radii)):
        bins.inner[at], bins.outer[at] = limits(norm, bins.radii[at])


@kernel
def _count(
    tree: BoxTree,
    norm: Norm,
    queries: Floats,
    order: Positions,
    are_own_rows: bool,
    bins: _Bins,
    weights: _Weights,
    sums: Floats,
    scratch: Scratch,
) -> int:
    """Add the queries in `order` until a checkpoint is due, and return how many were done."""
    stack, width = scratch.stack, tree.leaves.shape[1]
    done, steps, max_steps = 0, 0, VALUES_BETWEEN_CHECKPOINTS // (LEAF_ROWS * width) + 1
    while done < len(order) and steps < max_steps:
        members = order[done : done + PACKET]
        own_leaf = members[0] // LEAF_ROWS if are_own_rows else -1
        lanes = pack(queries, members, scratch.packet)
        if not scratch.depth[0]:
            _push(stack[0], 0, len(tree.leaves), lanes, 0, len(sums) - 1)
        depth = max(scratch.depth[0], 1)
        while depth and steps < max_steps:
            depth -= 1
            waiting = stack[depth]
            first, stop, lanes, low, high = (
                waiting[0],
                waiting[1],
                waiting[2],
                waiting[3],
                waiting[4],
            )
            if stop <= own_leaf:
                continue
            steps += 1
            node = node_number(first, stop)
            nearest = nearest_totals(tree, norm, node, scratch.packet)
            low = _first_bin(nearest, lanes, bins, low, high)
            in_low, in_high = 0, lanes
            if low < high:
                in_high &= ~not_above(nearest, bins.outer[high - 1])
            if low < high and may_fit(tree, norm, node, bins.inner[high - 1]):
                farthest = farthest_totals(tree, norm, node, scratch.packet)
                high = _last_bin(farthest, lanes, bins, low, high)
                if low < high:
                    in_low = lanes & not_above(farthest, bins.inner[low])
                else:
                    in_high = lanes
            if first > own_leaf:
                sums[low] += _whole_node(tree, first, stop, members, in_low, weights)
                sums[high] += _whole_node(tree, first, stop, members, in_high, weights)
                lanes &= ~(in_low | in_high)
            if lanes and stop - first > 1:
                _push(stack[depth], (first + stop) >> 1, stop, lanes, low, high)
                _push(stack[depth + 1], first, (first + stop) >> 1, lanes, low, high)
                depth += 2
                continue
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                steps += 1 + min(high - low, _MAX_BINS_TO_SWEEP) // 2
                slots = filled_slots(tree, first) & (-2 << lane if first == own_leaf else -1)
                query = members[lane]
                if len(weights.nodes) or high - low > _MAX_BINS_TO_SWEEP:
                    _bin_each_row(
                        tree, norm, first, slots, queries, query, bins, low, high, weights, sums,
                        scratch,
                    )  # fmt: skip
                else:
                    point = queries[query]
                    _sweep_bins(tree, norm, first, slots, point, bins, low, high, sums, scratch)
        scratch.depth[0] = depth
        done += 0 if depth else len(members)
    return done


@inlined
def _push(entry: Positions, first: int, stop: int, lanes: int, low: int, high: int) -> None:
    entry[0], entry[1], entry[2], entry[3], entry[4] = first, stop, lanes, low, high


@inlined
def _first_bin(nearest: Any, lanes: int, bins: _Bins, low: int, high: int) -> int:
    """The first bin that a pair can fall in, by binary search."""
    while low < high:
        middle = (low + high) >> 1
        is_reached = lanes & not_above(nearest, bins.outer[middle])
        low, high = (low, middle) if is_reached else (middle + 1, high)
    return low


@inlined
def _last_bin(farthest: Any, lanes: int, bins: _Bins, low: int, high: int) -> int:
    """The last bin that a pair can fall in, by binary search."""
    while low < high:
        middle = (low + high) >> 1
        is_passed = lanes & ~not_above(farthest, bins.inner[middle])
        low, high = (middle + 1, high) if is_passed else (low, middle)
    return high


@inlined
def _whole_node(
    tree: BoxTree, first: int, stop: int, members: Positions, lanes: int, weights: _Weights
) -> float:
    """What the pairs of these queries and all of a node's rows count for."""
    if not len(weights.nodes):
        return bit_count(lanes) * (min(stop * LEAF_ROWS, len(tree.positions)) - first * LEAF_ROWS)
    of_queries = 0.0
    while lanes:
        of_queries += weights.queries[members[lowest_bit(lanes)]]
        lanes &= lanes - 1
    return of_queries * weights.nodes[node_number(first, stop)]


@inlined
def _sweep_bins(
    tree: BoxTree,
    norm: Norm,
    leaf: int,
    slots: int,
    point: Floats,
    bins: _Bins,
    low: int,
    high: int,
    sums: Floats,
    scratch: Scratch,
) -> None:
    """Count a leaf's rows by holding all of them against one radius after another."""
    totals = leaf_totals(tree, norm, leaf, point)
    store(scratch.totals, 0, totals)
    while high > low and slots:
        edge = np.uint64(high - 1)
        within = slots & not_above(totals, bins.outer[edge])
        unproven = within & ~not_above(totals, bins.inner[edge])
        within &= ~beyond(tree, norm, leaf, unproven, point, bins.radii[edge], scratch)
        sums[np.uint64(high)] += bit_count(slots & ~within)
        slots, high = within, high - 1
    sums[np.uint64(low)] += bit_count(slots)


@inlined
def _bin_each_row(
    tree: BoxTree,
    norm: Norm,
    leaf: int,
    slots: int,
    queries: Floats,
    query: int,
    bins: _Bins,
    low: int,
    high: int,
    weights: _Weights,
    sums: Floats,
    scratch: Scratch,
) -> None:
    """Add a leaf's rows one at a time, each to the bin that a binary search finds."""
    point, is_weighted = queries[query], len(weights.nodes) > 0
    totals = leaf_totals(tree, norm, leaf, point)
    store(scratch.totals, 0, totals)
    slots &= not_above(totals, bins.outer[-1])
    while slots:
        slot = lowest_bit(slots)
        slots &= slots - 1
        total, at, n_bins = scratch.totals[np.uint64(slot)], low, high - low + 1
        while n_bins > 1:
            half = n_bins >> 1
            at += half * (total > bins.outer[np.uint64(at + half - 1)])
            n_bins -= half
        while (
            at < high
            and total > bins.inner[np.uint64(at)]
            and final_distance(tree, norm, leaf, slot, point, scratch) > bins.radii[np.uint64(at)]
        ):
            at += 1
        sums[np.uint64(at)] += (
            weights.queries[query] * weights.slots[np.uint64(leaf * LEAF_ROWS + slot)]
            if is_weighted
            else 1.0
        )
