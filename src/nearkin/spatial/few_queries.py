"""The short path for one query a call, or a few, where Python takes more time than the search.

The arrays that a kernel needs are made once and used again, and the kernel is looked up once, where
Numba would work out the types of its arguments on each call. An instance serves a fixed number of
queries, and one thread at a time.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

from nearkin._jit.compile import read_only
from nearkin._typing import Floats, Positions
from nearkin.search.collector import NO_ROW, nearest_collector
from nearkin.search.indexes.kd_balls import Balls, visit_balls
from nearkin.search.indexes.kd_packets import new_scratch
from nearkin.search.indexes.kd_tree import KdTree

MAX_FEW = 64
_KEPT_ROWS = 1 << 14


def _bound(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    return partial(kernel.compile(tuple(map(numba.typeof, arguments))), *arguments)


def mark_missing(distances: Floats, rows: Positions, bound: float, n_rows: int) -> None:
    """Put SciPy's fillers in place of the neighbours that are not nearer than the bound."""
    is_missing = distances >= bound
    distances[is_missing], rows[is_missing] = math.inf, n_rows


class FewNearest:
    """Finds the k nearest rows, where k is small enough for a sorted list."""

    def __init__(self, index: KdTree, n_queries: int, k: int) -> None:
        self._queries, self._n_rows = np.zeros((n_queries, index.shape[1])), index.shape[0]
        self._found = nearest_collector(n_queries, k)
        self._distances, self._rows = self._found.distances[:, :k], self._found.rows[:, :k]
        self._resume = index.search_call(read_only(self._queries), self._found)
        self._search = _bound(self._resume.func, *self._resume.args, 0)

    def __call__(self, queries: Floats, bound: float) -> tuple[Floats, Positions]:
        found = self._found
        self._queries[:] = queries
        found.bounds.fill(bound)
        found.distances.fill(bound)
        found.rows.fill(NO_ROW)
        done = self._search()[0]
        while done < len(queries):
            done = self._resume(done)[0]
        distances, rows = self._distances.copy(), self._rows.copy()
        if bound < math.inf or found.k > self._n_rows:
            mark_missing(distances, rows, bound, self._n_rows)
        return distances, rows


class FewBalls:
    """Counts the rows within a radius, or lists them in one pass. Each query has equal room."""

    def __init__(self, index: KdTree, n_queries: int, lists: bool) -> None:
        self._queries, self._order = np.zeros((n_queries, index.shape[1])), np.arange(n_queries)
        self._room = _KEPT_ROWS // n_queries * lists
        self._starts = self._order * self._room
        ends, rows = self._starts.copy(), np.empty(n_queries * self._room, np.int64)
        balls = Balls(read_only(self._queries), np.zeros(n_queries), False, ends, rows)
        self._balls, scratch = balls, new_scratch(index.shape[1])
        self._depth = scratch.depth
        self._visit = _bound(visit_balls, index.box_tree, index.norm, balls, self._order, scratch)

    def _search(self, queries: Floats, radius: float) -> bool:
        """Whether all queries were answered before a checkpoint was due."""
        self._queries[:], self._balls.ends[:] = queries, self._starts
        self._balls.radii.fill(radius)
        self._depth.fill(0)  # the last call may have stopped halfway
        return bool(self._visit() == len(queries))

    def counts(self, queries: Floats, radius: float) -> Positions | None:
        """The counts, or None if this is too much work for the short path."""
        return self._balls.ends.copy() if self._search(queries, radius) else None

    def lists(self, queries: Floats, radius: float, sorts: bool) -> list[list[int]] | None:
        """The lists, or None if this is too much work for the short path."""
        if not self._search(queries, radius):
            return None
        lists, start = [], 0
        for end in self._balls.ends.tolist():
            if end > start + self._room:
                return None
            rows = self._balls.rows[start:end]
            if sorts:
                rows.sort()
            lists.append(rows.tolist())
            start += self._room
        return lists
