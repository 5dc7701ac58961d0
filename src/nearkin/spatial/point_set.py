"""A kd-tree's points, with the indexes that search them under each p.

One tree serves every p. On many columns, nearest neighbours come from a scan where the planner
expects that to be faster. Where duplicates are common, they come from an index of the distinct
points. The tree holds its own copy of all points.
"""

import copy
import math
from functools import cached_property
from typing import Any

import numpy as np

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.minkowski import MinkowskiMetric
from nearkin.metrics.norms import Euclidean, norm_of_order
from nearkin.search.collector import MAX_SORTED_K
from nearkin.search.duplicates import DuplicateGroups, duplicates_are_common
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.kd_balls import count_in_balls, list_in_balls, pairs_in_balls
from nearkin.search.indexes.kd_boxes import node_number
from nearkin.search.indexes.kd_histogram import pairs_in_bins
from nearkin.search.indexes.kd_periodic import PeriodicKdTree
from nearkin.search.indexes.kd_tree import KdTree
from nearkin.search.mapped import LazyRows
from nearkin.search.nearest import find_nearest
from nearkin.search.planner import build_index, tree_wins
from nearkin.search.ragged import Ragged
from nearkin.spatial.few_queries import MAX_FEW, FewBalls, FewNearest, mark_missing

_MIN_SHARED_POINTS = 2048  # below it, a thread costs more than it saves
_MIN_VALUES_TO_SCAN_FOR_FEW = 1 << 19  # below it, the tree's short path is faster
_MANY_DUPLICATES = 1000  # of one point; the short path reads fewer sooner than it could group them
_NEIGHBORS_PER_BATCH, _PAIRS_PER_TASK = 1 << 22, 1 << 16
_MAX_PLANNED, _MAX_IDLE = 4, 128


def threads_for(n_points: int, threads: int | None = None) -> int:
    """The threads worth using on so many points, of these or of all usable ones."""
    return 1 if n_points < _MIN_SHARED_POINTS else threads or thread_count(None)


def _keep(kept: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    if len(kept) >= most:
        kept.clear()
    kept[key] = value


class PointSet:
    """Checked points, perhaps none, in a box whose open axes have a length of 0 or infinity."""

    def __init__(self, rows: Floats, boxsize: Floats | None) -> None:
        self.n_rows, self.n_columns = rows.shape
        self._periods: Any = None  # or one for each axis, infinite for an open one
        if boxsize is not None and (is_periodic := (boxsize > 0) & (boxsize < math.inf)).any():
            self._periods, self._is_periodic = np.where(is_periodic, boxsize, math.inf), is_periodic
        self._planned: dict[float, BaseIndex] = {}
        # A thread takes one of these out while it uses it.
        self._idle: dict[tuple[Any, ...], Any] = {}
        if not self.n_rows:
            return
        threads = threads_for(self.n_rows)
        if self._periods is None:
            self._tree = KdTree(rows, Euclidean(), threads)
        else:
            self._tree = PeriodicKdTree(rows, Euclidean(), threads, self._periods)
        _ = self._tree.box_tree  # now, so that the copies for each p share it

    def rows(self) -> Floats:
        return self._tree.take(slice(None)) if self.n_rows else np.empty((0, self.n_columns))

    def corners(self) -> Floats:
        """The least and the greatest value on each axis."""
        if not self.n_rows:
            return np.zeros((2, self.n_columns))
        return self._tree.box_tree.boxes[node_number(0, len(self._tree.tree.leaves))].copy()

    def in_box_of(self, other: "PointSet") -> "PointSet":
        """These points, in the other set's box."""
        if np.array_equal(self._periods, other._periods):
            return self
        return PointSet(other._wrapped(self.rows()), other._periods)

    def _wrapped(self, queries: Floats) -> Floats:
        """The queries, moved into the box by whole periods."""
        if self._periods is None:
            return queries
        moves = self._is_periodic
        if len(queries) > MAX_FEW:  # a remainder is slow, and most need none
            moves = moves & ((queries < 0) | (queries >= self._periods))
        return np.mod(queries, self._periods, out=queries.copy(), where=moves)

    def _index(self, p: float) -> KdTree:
        index = copy.copy(self._tree)
        index.norm = norm_of_order(p)
        return index

    @cached_property
    def _distinct(self) -> tuple["PointSet", DuplicateGroups] | None:
        """One point of each group of duplicates, and the groups, if duplicates are common."""
        if not duplicates_are_common(LazyRows(self.n_rows, self._tree.take)):
            return None
        rows = self.rows()
        groups = DuplicateGroups(rows)
        return PointSet(rows[groups.first_rows()], self._periods), groups

    @cached_property
    def _has_many_duplicates(self) -> bool:
        if self.n_rows < _MANY_DUPLICATES or not self._distinct:
            return False
        group_of = self._distinct[1].group_of
        return bool(np.bincount(group_of)[group_of].mean() >= _MANY_DUPLICATES)

    def _nearest_index(self, p: float, threads: int) -> BaseIndex:
        index = self._planned.get(p)
        if index is None:
            rows = LazyRows(self.n_rows, self._tree.take)
            if self._periods is not None or tree_wins(rows, norm_of_order(p)):
                index = self._index(p)
            else:
                index = build_index(self.rows(), MinkowskiMetric(p), "flat", threads)
            _keep(self._planned, p, index, _MAX_PLANNED)
        return index

    def nearest(
        self, queries: Floats, k: int | Positions, p: float, bound: float, threads: int
    ) -> tuple[Floats, Positions]:
        """Each query's k nearest rows, or its rows of these ranks."""
        queries = self._wrapped(queries)
        if isinstance(k, int):
            if k <= MAX_SORTED_K and (few := self._few_nearest(queries, k, p, bound, threads)):
                return few
            if k <= self.n_rows and len(queries):
                return self._nearest(queries, k, p, bound, threads)
        ranks = np.arange(1, k + 1) if isinstance(k, int) else k
        deepest = min(int(ranks.max()), self.n_rows)
        shape, known = (len(queries), len(ranks)), np.flatnonzero(ranks <= deepest)
        distances, rows = np.full(shape, math.inf), np.full(shape, self.n_rows)
        if len(known):
            for batch in chunk_slices(len(queries), _NEIGHBORS_PER_BATCH // deepest):
                found = self._nearest(queries[batch], deepest, p, bound, threads)
                for whole, part in zip((distances, rows), found, strict=True):
                    whole[batch, known] = part[:, ranks[known] - 1]
        return distances, rows

    def _nearest(
        self, queries: Floats, k: int, p: float, bound: float, threads: int
    ) -> tuple[Floats, Positions]:
        points, duplicates = self._distinct or (self, None)
        index, radius = points._nearest_index(p, threads), math.inf
        if isinstance(index, KdTree):
            radius, threads = bound, threads_for(len(queries) * max(1, self.n_columns - 2), threads)
        distances, rows = find_nearest(index, queries, k, threads, None, duplicates, radius=radius)
        if bound < math.inf:
            mark_missing(distances, rows, bound, self.n_rows)
        return distances, rows

    def _few_nearest(
        self, queries: Floats, k: int, p: float, bound: float, threads: int
    ) -> tuple[Floats, Positions] | None:
        """The answer by the short path, if that suits these queries."""
        key = p, len(queries), k
        search = self._idle.pop(key, None)
        if search is None:
            if not (self.n_rows and 0 < len(queries) <= MAX_FEW) or self._has_many_duplicates:
                return None
            is_large = self.n_rows * self.n_columns >= _MIN_VALUES_TO_SCAN_FOR_FEW
            if is_large and not isinstance(self._nearest_index(p, threads), KdTree):
                return None
            search = FewNearest(self._index(p), len(queries), k)
        found: tuple[Floats, Positions] = search(queries, bound)
        _keep(self._idle, key, search, _MAX_IDLE)
        return found

    def few_within(
        self, queries: Floats, radius: float, p: float, counts: bool, sorts: bool
    ) -> Any:
        """Each query's count or list of rows by the short path, or None if that does not suit."""
        if not (self.n_rows and 0 < len(queries) <= MAX_FEW):
            return None
        key, queries = (p, len(queries), "counts" if counts else "lists"), self._wrapped(queries)
        balls = self._idle.pop(key, None) or FewBalls(self._index(p), len(queries), not counts)
        found = balls.counts(queries, radius) if counts else balls.lists(queries, radius, sorts)
        _keep(self._idle, key, balls, _MAX_IDLE)
        return found

    def count_within(self, queries: Floats, radii: Floats, p: float, threads: int) -> Positions:
        if not self.n_rows:
            return np.zeros(len(queries), np.int64)
        return count_in_balls(self._index(p), self._wrapped(queries), radii, threads)

    def within(self, queries: Floats, radii: Floats | float, p: float, threads: int) -> Ragged:
        """The rows within each query's radius, in no set order and without distances."""
        if not self.n_rows:
            return Ragged(np.zeros(len(queries) + 1, np.int64), np.empty(0), np.empty(0, np.int64))
        return list_in_balls(
            self._index(p), self._wrapped(queries), radii, threads, with_distances=False
        )

    def in_tree_order(self) -> tuple[Positions, Floats]:
        """The positions and the rows, in the order that makes them the fastest queries."""
        if not self.n_rows:
            return np.empty(0, np.int64), self.rows()
        return self._tree.tree.positions.astype(np.int64), self._tree.rows_by_slot()

    def pairs(self, radius: float, p: float) -> Positions:
        """Each pair of rows within the radius once, as (lower position, higher position)."""
        if not self.n_rows:
            return np.empty((0, 2), np.int64)
        threads = threads_for(self.n_rows)
        slots, others, _ = pairs_in_balls(self._index(p), None, radius, threads, False)
        pairs = np.empty((len(slots), 2), np.int64)

        def fill(batch: slice) -> None:
            ones = self._tree.tree.positions.take(slots[batch])
            np.minimum(ones, others[batch], out=pairs[batch, 0])
            np.maximum(ones, others[batch], out=pairs[batch, 1])

        run(fill, chunk_slices(len(pairs), _PAIRS_PER_TASK), threads)
        return pairs

    def measured_pairs(
        self, other: "PointSet", radius: float, p: float
    ) -> tuple[Array, Array, Floats]:
        """The pairs within the radius, as this set's rows, the other's rows and the distances."""
        if not (self.n_rows and other.n_rows):
            return np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
        index, threads = other.in_box_of(self)._index(p), threads_for(self.n_rows)
        slots, *found = pairs_in_balls(index, self._tree.rows_by_slot(), radius, threads, True)
        return self._tree.tree.positions.take(slots), found[0], found[1]

    def pairs_in_bins(
        self, other: "PointSet", radii: Floats, p: float, weights: tuple[Floats, Floats] | None
    ) -> Array:
        """The ordered pairs of one of these rows and one of the other's, in each radius's bin."""
        if not (self.n_rows and other.n_rows):
            return np.zeros(len(radii), np.int64 if weights is None else np.float64)
        index, threads = other.in_box_of(self)._index(p), threads_for(self.n_rows)
        if other is not self or (weights and not np.array_equal(*weights)):
            positions, rows = self.in_tree_order()
            weights = weights and (weights[0][positions], weights[1])
            return pairs_in_bins(index, rows, radii, threads, weights)
        counts = 2 * pairs_in_bins(index, None, radii, threads, weights)
        if len(radii) and radii[-1] >= 0:  # each row pairs with itself
            counts[radii.searchsorted(0)] += np.sum(weights[0] ** 2) if weights else self.n_rows
        return counts
