"""Counts or lists the kd-tree's rows within a radius of each query, without sorting them.

A node that lies wholly inside a ball is taken without measuring its rows. Lists take two passes:
one counts, and the other writes each row straight to its place. A query's rows come in the order of
the tree's slots, whatever the other queries and the threads. Pairs need no grouping by query, so
they take one pass, which logs them as they are found.

Where the queries of pairs are None, they are the tree's own rows in the order of its slots, and
each meets only the rows in later slots. So each pair is found once.
"""

from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.simd import bit_count, load, lowest_bit, not_above, store
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Norm
from nearkin.search.indexes.kd_boxes import node_number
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
from nearkin.search.ragged import Ragged, offsets_of

_NO_DISTANCES, _NO_ROWS = np.empty(0), np.empty(0, np.int64)
_FIRST_LOG = 1 << 17


class Balls(NamedTuple):
    """Queries with their radii, and where their rows go."""

    queries: Floats
    radii: Floats
    are_own_rows: bool
    ends: Positions  # where each query's next row goes; it advances even if `rows` has no room
    rows: Positions = _NO_ROWS
    distances: Floats = _NO_DISTANCES  # as long as `rows`, or empty
    # As long as `rows` if that is a log, which all queries share, with its end in ends[0].
    owners: Positions = _NO_ROWS


def count_in_balls(index: KdTree, queries: Array, radii: Floats | float, threads: int) -> Positions:
    """The number of rows within each query's radius."""
    return _counted(index, queries, radii, threads)[0].ends


def list_in_balls(
    index: KdTree, queries: Array, radii: Floats | float, threads: int, with_distances: bool
) -> Ragged:
    """The rows within each query's radius. The distances are empty unless they are asked for."""
    balls, order = _counted(index, queries, radii, threads)
    offsets = offsets_of(balls.ends)
    rows, distances = np.empty(offsets[-1], np.int64), np.empty(offsets[-1] * with_distances)
    order = order[balls.ends[order] > 0]
    balls = balls._replace(ends=offsets[:-1].copy(), rows=rows, distances=distances)
    _visit_all(index, balls, order, threads)
    return Ragged(offsets, distances, rows)


def pairs_in_balls(
    index: KdTree, queries: Array | None, radius: float, threads: int, with_distances: bool
) -> tuple[Array, Array, Floats]:
    """The query, the row and, if asked for, the distance of each pair within the radius."""
    points, order = in_packets(index, queries, threads)
    balls = Balls(points, np.full(len(points), radius), queries is None, _NO_ROWS)
    spare_logs: SimpleQueue[Balls] = SimpleQueue()

    def with_log(room: int) -> Balls:
        rows, owners = np.empty((2, room), np.int64)
        distances, ends = np.empty(room * with_distances), np.zeros(1, np.int64)
        return balls._replace(ends=ends, rows=rows, distances=distances, owners=owners)

    def find(task: slice) -> tuple[Array, Array, Floats]:
        log = spare_logs.get()
        try:
            log.ends[0] = 0
            _visit(index, log, order[task])
            count = int(log.ends[0])
            if count > len(log.rows):
                log = with_log(2 * count)
                _visit(index, log, order[task])
            owners, rows = log.owners[:count].astype(np.int32), log.rows[:count].astype(np.int32)
            return owners, rows, log.distances[:count].copy()
        finally:
            spare_logs.put(log)

    for _ in range(threads):
        spare_logs.put(with_log(_FIRST_LOG))
    parts = run(find, _tasks(index, order, threads), threads)
    owners, rows, distances = map(np.concatenate, zip(*parts, strict=True))
    return owners, rows, distances


def in_packets(index: KdTree, queries: Array | None, threads: int) -> tuple[Floats, Positions]:
    """The queries as kernels read them, and an order that puts near ones in the same packet."""
    points = index.prepare_queries(index.rows_by_slot() if queries is None else queries)
    order = None if queries is None else index.query_order(points, threads)
    return points, np.arange(len(points)) if order is None else order


def _counted(
    index: KdTree, queries: Array, radii: Floats | float, threads: int
) -> tuple[Balls, Positions]:
    points, order = in_packets(index, queries, threads)
    radii, ends = np.full(len(points), radii, np.float64), np.zeros(len(points), np.int64)
    balls = Balls(points, radii, False, ends)
    _visit_all(index, balls, order, threads)
    return balls, order


def _tasks(index: KdTree, order: Positions, threads: int) -> list[slice]:
    return chunk_slices(len(order), index.queries_per_task, threads, multiple=PACKET)


def _visit_all(index: KdTree, balls: Balls, order: Positions, threads: int) -> None:
    run(lambda task: _visit(index, balls, order[task]), _tasks(index, order, threads), threads)


def _visit(index: KdTree, balls: Balls, order: Positions) -> None:
    scratch = new_scratch(index.shape[1])
    while len(order):
        checkpoint()
        order = order[visit_balls(index.box_tree, index.norm, balls, order, scratch) :]


@kernel
def visit_balls(tree: BoxTree, norm: Norm, balls: Balls, order: Positions, scratch: Scratch) -> int:
    """Answer the queries in `order` until a checkpoint is due, and return how many were done."""
    packet, stack, width = scratch.packet, scratch.stack, tree.leaves.shape[1]
    done, steps, max_steps = 0, 0, VALUES_BETWEEN_CHECKPOINTS // (LEAF_ROWS * width) + 1
    while done < len(order) and steps < max_steps:
        members = order[done : done + PACKET]
        own_leaf = members[0] // LEAF_ROWS if balls.are_own_rows else -1
        widest = -1.0
        for lane in range(len(members)):
            packet[width, lane], packet[width + 1, lane] = limits(norm, balls.radii[members[lane]])
            widest = max(widest, packet[width, lane])
        lanes = pack(balls.queries, members, packet)
        if not scratch.depth[0]:
            stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(tree.leaves), lanes
        depth = max(scratch.depth[0], 1)
        while depth and steps < max_steps:
            depth -= 1
            first, stop, lanes = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            if stop <= own_leaf:
                continue
            steps += 1
            node = node_number(first, stop)
            nearest = nearest_totals(tree, norm, node, packet)
            lanes &= not_above(nearest, load(packet, (width + 1) * PACKET, PACKET))
            takes_nodes = lanes != 0 and first > own_leaf and not len(balls.distances)
            if takes_nodes and may_fit(tree, norm, node, widest):
                farthest = farthest_totals(tree, norm, node, packet)
                inside = lanes & not_above(farthest, load(packet, width * PACKET, PACKET))
                lanes &= ~inside
                while inside:
                    _take_node(tree, first, stop, balls, members[lowest_bit(inside)])
                    inside &= inside - 1
                    steps += (stop - first) * (len(balls.rows) > 0)
            if lanes and stop - first > 1:
                middle = (first + stop) >> 1
                stack[depth, 0], stack[depth, 2] = middle, lanes
                stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = first, middle, lanes
                depth += 2
                continue
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                steps += 1
                slots = filled_slots(tree, first) & (-2 << lane if first == own_leaf else -1)
                inner, outer = packet[width, lane], packet[width + 1, lane]
                _take_from_leaf(
                    tree, norm, first, slots, balls, members[lane], inner, outer, scratch
                )
        scratch.depth[0] = depth
        done += 0 if depth else len(members)
    return done


@inlined
def _reserve(balls: Balls, query: int, count: int) -> int:
    """Where the query's next `count` rows go, or -1 if there is no room."""
    end = np.uint64(0 if len(balls.owners) else query)
    at = balls.ends[end]
    balls.ends[end] += count
    return at if at + count <= len(balls.rows) else -1


@inlined
def _write(balls: Balls, at: int, query: int, row: int) -> None:
    balls.rows[np.uint64(at)] = row
    if len(balls.owners):
        balls.owners[np.uint64(at)] = query


@inlined
def _take_node(tree: BoxTree, first: int, stop: int, balls: Balls, query: int) -> None:
    positions = tree.positions[first * LEAF_ROWS : stop * LEAF_ROWS]
    at = _reserve(balls, query, len(positions))
    if at >= 0:
        for slot in range(len(positions)):
            _write(balls, at + slot, query, positions[slot])


@inlined
def _take_from_leaf(
    tree: BoxTree,
    norm: Norm,
    leaf: int,
    slots: int,
    balls: Balls,
    query: int,
    inner: float,
    outer: float,
    scratch: Scratch,
) -> None:
    own = np.uint64(query)
    point = balls.queries[own]
    totals = leaf_totals(tree, norm, leaf, point)
    store(scratch.totals, 0, totals)
    slots &= not_above(totals, outer)
    slots &= ~beyond(
        tree, norm, leaf, slots & ~not_above(totals, inner), point, balls.radii[own], scratch
    )
    at = _reserve(balls, query, bit_count(slots))
    if at < 0:
        return
    while slots:
        slot = lowest_bit(slots)
        slots &= slots - 1
        _write(balls, at, query, tree.positions[np.uint64(leaf * LEAF_ROWS + slot)])
        if len(balls.distances):
            balls.distances[np.uint64(at)] = final_distance(tree, norm, leaf, slot, point, scratch)
        at += 1


@inlined
def beyond(
    tree: BoxTree, norm: Norm, leaf: int, slots: int, point: Floats, radius: float, scratch: Scratch
) -> int:
    """Those of these slots whose final distance is above the radius."""
    far = 0
    while slots:
        slot = lowest_bit(slots)
        slots &= slots - 1
        far |= (final_distance(tree, norm, leaf, slot, point, scratch) > radius) << slot
    return far
