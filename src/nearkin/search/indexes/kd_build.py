"""Builds the kd-tree, and sorts queries by the leaf that they fall in.

All leaves are full but the last. A node is a range of leaves and splits in the middle of it, so the
tree needs no pointers: the split of leaves [first, stop) is stored at (first + stop) // 2. A leaf
is stored column by column, so that one load brings a column of all its rows.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only, routine
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats, Positions

LEAF_ROWS = 32
MAX_DEPTH = 32  # enough for 2 ** 31 rows
_LEAVES_PER_TASK = 1024
_SPREAD_SAMPLE = 32

SPLIT = np.dtype([("column", np.int64), ("left_max", np.float64), ("right_min", np.float64)])


class Tree(NamedTuple):
    """The arrays of a kd-tree."""

    leaves: Array  # (leaves, columns, rows a leaf)
    positions: Array  # (rows,) int32: the row in each slot of the leaves
    splits: Array  # (leaves,) SPLIT


def build_tree(rows: Array, threads: int, leaf_rows: int = LEAF_ROWS) -> Tree:
    rows = read_only(rows)
    n_leaves = -(-len(rows) // leaf_rows)
    tree = Tree(
        aligned_zeros((n_leaves, rows.shape[1], leaf_rows), rows.dtype.type),
        np.arange(len(rows), dtype=np.int32),
        np.zeros(n_leaves, SPLIT),
    )
    keys = np.empty(len(rows))

    def grow(node: tuple[int, int]) -> list[tuple[int, int]]:
        """Finish a small node; only split a large one, so that its halves become tasks."""
        first, stop = node
        is_small = stop - first <= _LEAVES_PER_TASK
        _grow(rows, tree, keys, first, stop, is_small, np.empty((MAX_DEPTH, 2), np.int64))
        return [] if is_small else [(first, (first + stop) // 2), ((first + stop) // 2, stop)]

    nodes = [(0, n_leaves)]
    while nodes:
        nodes = [half for halves in run(grow, nodes, threads) for half in halves]
    return tree


@kernel
def _grow(
    rows: Array, tree: Tree, keys: Floats, first: int, stop: int, to_leaves: bool, stack: Array
) -> None:
    """Split the node of leaves [first, stop) once, or with `to_leaves` all the way down."""
    depth, leaf_rows = 0, tree.leaves.shape[2]
    while True:
        start_slot, stop_slot = first * leaf_rows, min(len(rows), stop * leaf_rows)
        positions = tree.positions[start_slot:stop_slot]
        if stop - first > 1:
            middle = (first + stop) // 2
            left_count = (middle - first) * leaf_rows
            _split(rows, positions, keys[start_slot:stop_slot], left_count, tree.splits[middle])
            if not to_leaves:
                return
            stack[depth, 0], stack[depth, 1] = middle, stop
            depth += 1
            stop = middle
            continue
        for slot in range(len(positions)):
            for column in range(rows.shape[1]):
                tree.leaves[first, column, slot] = rows[positions[slot], column]
        if depth == 0:
            return
        depth -= 1
        first, stop = stack[depth, 0], stack[depth, 1]


@routine
def _split(rows: Array, positions: Array, keys: Floats, left_count: int, split: Array) -> None:
    column = _widest_column(rows, positions)
    for slot in range(len(positions)):
        keys[slot] = rows[np.uint32(positions[slot]), column]
    _select(keys, positions, left_count)
    left_max = -np.inf
    for slot in range(left_count):
        left_max = max(left_max, keys[slot])
    split["column"], split["left_max"], split["right_min"] = column, left_max, keys[left_count]


@inlined
def _widest_column(rows: Array, positions: Array) -> int:
    widest, widest_spread = 0, -1.0
    stride = (len(positions) // _SPREAD_SAMPLE) | 1  # odd, so not in step with a grid of 2 ** n
    for column in range(rows.shape[1]):
        low = high = rows[positions[0], column]
        for slot in range(0, len(positions), stride):
            value = rows[np.uint32(positions[np.uint32(slot)]), column]
            low, high = min(low, value), max(high, value)
        if np.float64(high) - low > widest_spread:
            widest, widest_spread = column, np.float64(high) - low
    return widest


@inlined
def _select(keys: Floats, positions: Array, rank: int) -> None:
    """Quickselect: put the key of this rank in its place, no larger before it, no smaller after."""
    start, stop, draw = 0, len(keys), 1
    while stop - start > 1:
        # Drawn pivots, since tables often come sorted or in patterns.
        draw = (draw * 48271 + 12345) & 0x7FFFFFFF
        third = (stop - start) // 3
        first = start + ((draw * (stop - start - 2 * third)) >> 31)
        a, b, c = keys[first], keys[first + third], keys[first + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        boundary = _move_smaller_first(keys, positions, start, stop, pivot)
        if rank < boundary:
            stop = boundary
            continue
        if boundary == start:  # the pivot is the least key: step over all its copies
            boundary = _move_smaller_first(
                keys, positions, start, stop, np.nextafter(pivot, np.inf)
            )
            if rank < boundary:
                return
        start = boundary


@inlined
def _move_smaller_first(keys: Floats, positions: Array, start: int, stop: int, pivot: float) -> int:
    # Swaps every time, since a branch would be mispredicted for half of the keys. Unsigned
    # indices spare the check for negative ones.
    boundary = np.uint64(start)
    for slot in range(np.uint64(start), np.uint64(stop)):
        key, position = keys[slot], positions[slot]
        keys[slot], positions[slot] = keys[boundary], positions[boundary]
        keys[boundary], positions[boundary] = key, position
        boundary += np.uint64(key < pivot)
    return int64(boundary)


def order_by_leaf(splits: Array, queries: Array, threads: int) -> Positions:
    """The queries, sorted by the leaves in which they lie."""
    queries = read_only(queries)
    leaves, order = np.empty(len(queries), np.int32), np.empty(len(queries), np.int64)
    tasks = chunk_slices(len(queries), 1 << 16)
    run(lambda task: _find_leaves(splits, queries[task], leaves[task]), tasks, threads)
    _counting_sort(leaves, np.zeros(len(splits) + 1, np.int64), order)
    return order


@kernel
def _find_leaves(splits: Array, queries: Array, leaves: Array) -> None:
    for query in range(len(queries)):
        first, stop = 0, len(splits)
        while stop - first > 1:
            middle = (first + stop) >> 1
            goes_left = queries[query, splits[middle].column] < splits[middle].right_min
            first, stop = (first, middle) if goes_left else (middle, stop)
        leaves[query] = first


@kernel
def _counting_sort(leaves: Array, starts: Positions, order: Positions) -> None:
    for leaf_of_query in leaves:
        starts[leaf_of_query + 1] += 1
    for leaf in range(1, len(starts)):
        starts[leaf] += starts[leaf - 1]
    for query in range(len(leaves)):
        order[starts[leaves[query]]] = query
        starts[leaves[query]] += 1
