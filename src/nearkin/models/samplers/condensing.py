"""Hart's condensing: visit the rows in turn, and keep each that the kept rows would get wrong.

A row is *safe* while its nearest kept *friend*, a row of its class, is nearer than every kept
*rival*. A tie is not safe, so the answer holds under any rule for ties and any order of the rows.

Each decision depends on all before it, but the searches need not go one at a time. Every row
carries its two distances, and a run of rows is visited by halves: visit the first half, show what
it kept to the second in one search, visit the second, and show what that kept to the first. So a
row knows all the kept rows when its turn comes, as in the plain loop, and a run that is all safe
costs no search.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Points, SparseRows
from nearkin.search import TIE_TOLERANCE, Searcher

_LONGEST_WALK = 512  # rows that are decided one by one, from a table of their distances
_VALUES_PER_BATCH = 1 << 21

# From a place in a run, and which of its rows are unsafe, to all their distances to that place.
_Column = Callable[[int, Array], Floats]


def condense(
    rows: Points, labels: Array, metric: Metric, order: Positions, n_jobs: int | None
) -> Array:
    """Whether each checked row is kept under a fitted distance, if they are visited in `order`."""
    state = _Condensing(rows, labels, metric, n_jobs)
    # These distances cannot be measured among some rows alone, so one walk takes in all rows.
    to_row = None
    if metric.input_kind is InputKind.DISTANCES:
        to_row = _given_distances(rows)
    elif isinstance(metric, GeodesicMetric):
        to_row = _path_lengths(rows, metric, n_jobs)
    while state.any_unsafe(order):
        if to_row is None:
            state.visit(order)
        else:
            state.walk(order, _within(order, to_row))
        order = order[~state.is_kept[order]]
    return state.is_kept


def _are_unsafe(friends: Floats, rivals: Floats) -> Array:
    return rivals <= friends * (1 + TIE_TOLERANCE)


class _Condensing:
    def __init__(self, rows: Points, labels: Array, metric: Metric, n_jobs: int | None) -> None:
        self._rows, self._labels, self._metric, self._n_jobs = rows, labels, metric, n_jobs
        self.is_kept = np.zeros(len(rows), bool)
        # The farther of a row's two distances decides nothing, and may be left too large.
        self._friends, self._rivals = np.full((2, len(rows)), np.inf)

    def any_unsafe(self, run: Positions) -> bool:
        return bool(_are_unsafe(self._friends[run], self._rivals[run]).any())

    def visit(self, run: Positions) -> None:
        """One pass over rows that are not kept. They know all kept rows, before it and after."""
        if not self.any_unsafe(run):
            return
        if len(run) <= _LONGEST_WALK:
            self.walk(run, self._measured_on_demand(run))
            return
        first, second = np.array_split(run, 2)
        for half, other in ((first, second), (second, first)):
            self.visit(half)
            self._show(half[self.is_kept[half]], other[~self.is_kept[other]])

    def walk(self, run: Positions, column: _Column) -> None:
        """As `visit`, by the plain loop."""
        labels, friends, rivals = self._labels[run], self._friends[run], self._rivals[run]
        at = 0
        while (is_unsafe := _are_unsafe(friends, rivals))[at:].any():
            at += int(is_unsafe[at:].argmax())
            self.is_kept[run[at]] = True
            distances, is_friend = column(at, is_unsafe), labels == labels[at]
            friends = np.minimum(friends, np.where(is_friend, distances, np.inf))
            rivals = np.minimum(rivals, np.where(is_friend, np.inf, distances))
            at += 1
        self._friends[run], self._rivals[run] = friends, rivals

    def _measured_on_demand(self, run: Positions) -> _Column:
        points, columns = self._rows[run], dict[int, Floats]()
        algorithm = "auto" if isinstance(points, SparseRows) else "brute"

        def column(at: int, is_unsafe: Array) -> Floats:
            if at not in columns:
                # Most rows that are unsafe now will be so in their turn, so measure them together.
                later = (at + np.flatnonzero(is_unsafe[at:])).tolist()
                wanted = [place for place in later if place not in columns]
                table = self._searcher(run[wanted], algorithm).distances(points, self._n_jobs)
                columns.update(zip(wanted, np.ascontiguousarray(table.T), strict=True))
            return columns[at]

        return column

    def _searcher(self, chosen: Positions, algorithm: str = "auto") -> Searcher:
        return Searcher(self._rows[chosen], self._metric, algorithm, self._n_jobs, copy=False)

    def _show(self, kept: Positions, others: Positions) -> None:
        """Bring the distances of `others` up to date with rows that were just kept."""
        if not len(kept) or not len(others):
            return
        searcher, labels = self._searcher(kept), self._labels[kept]
        group_labels = _labels_of_groups(searcher, labels)
        for span in chunk_slices(len(others), _VALUES_PER_BATCH // (8 + searcher.row_size)):
            batch = others[span]
            queries, own = self._rows[batch], self._labels[batch]
            distances, found = searcher.nearest(queries, min(2, len(kept)), n_jobs=self._n_jobs)
            is_friend = labels[found] == own[:, None]
            for known, counts in ((self._friends, is_friend), (self._rivals, ~is_friend)):
                nearest = np.where(counts, distances, np.inf).min(axis=1)
                known[batch] = np.minimum(known[batch], nearest)

            # Behind two friends that tie, a rival may tie as well.
            friends = self._friends[batch]
            may_hide = _are_unsafe(friends, distances[:, -1])
            may_hide &= ~_are_unsafe(friends, self._rivals[batch])
            if len(kept) <= 2 or not may_hide.any():
                continue
            batch, own = batch[may_hide], own[may_hide]
            for task, tied in searcher.tied(queries[may_hide], friends[may_hide], self._n_jobs):
                rivals = tied.only(group_labels[tied.rows] != own[task][tied.query_ids()])
                np.minimum.at(self._rivals, batch[task][rivals.query_ids()], rivals.distances)


def _labels_of_groups(searcher: Searcher, labels: Array) -> Array:
    """The class of each group of identical rows; -1, a rival to all, where it holds several."""
    if (group_of := searcher.group_of) is None:
        return labels
    of_group = np.empty(searcher.n_groups, labels.dtype)
    of_group[group_of] = labels
    of_group[group_of[of_group[group_of] != labels]] = -1
    return of_group


def _within(run: Positions, to_row: Callable[[int], Floats]) -> _Column:
    return lambda at, _: to_row(run[at])[run]


def _given_distances(rows: Points) -> Callable[[int], Floats]:
    if not isinstance(rows, SparseRows):
        return lambda row: rows[:, row].astype(np.float64)
    by_column = sparse.csc_array(rows.matrix)

    def to_row(row: int) -> Floats:
        distances, stored = np.full(len(rows), np.inf), slice(*by_column.indptr[row : row + 2])
        distances[by_column.indices[stored]] = by_column.data[stored]
        return distances

    return to_row


def _path_lengths(rows: Points, metric: Metric, n_jobs: int | None) -> Callable[[int], Floats]:
    """Between training rows a path is as long in both directions, so one search serves all."""
    graph = Searcher(rows, metric, n_jobs=n_jobs, copy=False)
    return lambda row: graph.distances(rows[row : row + 1], n_jobs)[0]
