"""Hart's condensing: visit the rows in turn, and keep each that the kept rows would misclassify.

A row is classified correctly while the nearest kept row of its own class is nearer than every kept
row of another class. A tie counts as misclassified, so the result holds under any rule for ties and
any order of the rows.

Each decision depends on all before it, but the searches need not go one at a time. Every row
carries those two distances, and a *run* of rows is visited by halves. The first half is visited,
and one search updates the second half's distances with the rows that it kept. Then the same is done
the other way round. So a row has seen all the kept rows when its turn comes, as in the plain loop,
and a run with no misclassified row costs no search.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Points, SparseRows
from nearkin.search import Searcher
from nearkin.search.ties import tie_ceiling

_MAX_ROWS_IN_TURN = 512  # a run this short is decided row by row, from its distances
_VALUES_PER_BATCH = 1 << 21

# Takes an index into a run and its misclassified rows. Returns the run's distances to that row.
_Column = Callable[[int, Array], Floats]


def condense(
    rows: Points, labels: Array, metric: Metric, order: Positions, n_jobs: int | None
) -> Array:
    """Return whether each checked row is kept, if they are visited in `order`.

    The metric must be fitted.
    """
    state = _Condensing(rows, labels, metric, n_jobs)
    # These distances cannot be measured among some rows alone, so all rows form one run.
    to_row = None
    if metric.input_kind is InputKind.DISTANCES:
        to_row = _given_distances(rows)
    elif isinstance(metric, GeodesicMetric):
        to_row = _path_lengths(rows, metric, n_jobs)
    while state.any_misclassified(order):
        if to_row is None:
            state.visit(order)
        else:
            state.visit_in_turn(order, _within(order, to_row))
        order = order[~state.is_kept[order]]
    return state.is_kept


def _are_misclassified(to_same: Floats, to_other: Floats) -> Array:
    return to_other <= tie_ceiling(to_same)


class _Condensing:
    """The kept rows, and each row's distance to the nearest of its own and of another class."""

    def __init__(self, rows: Points, labels: Array, metric: Metric, n_jobs: int | None) -> None:
        self._rows, self._labels, self._metric, self._n_jobs = rows, labels, metric, n_jobs
        self.is_kept = np.zeros(len(rows), bool)
        # The farther of a row's two distances decides nothing, and may be left too large.
        self._to_same, self._to_other = np.full((2, len(rows)), np.inf)

    def any_misclassified(self, run: Positions) -> bool:
        return bool(_are_misclassified(self._to_same[run], self._to_other[run]).any())

    def visit(self, run: Positions) -> None:
        """Make one pass over rows that are not kept, whose distances are and stay up to date."""
        if not self.any_misclassified(run):
            return
        if len(run) <= _MAX_ROWS_IN_TURN:
            self.visit_in_turn(run, self._measured_on_demand(run))
            return
        first, second = np.array_split(run, 2)
        for half, other in ((first, second), (second, first)):
            self.visit(half)
            self._update_distances(half[self.is_kept[half]], other[~self.is_kept[other]])

    def visit_in_turn(self, run: Positions, column: _Column) -> None:
        """Do what `visit` does, by the plain loop over the rows."""
        labels, to_same, to_other = self._labels[run], self._to_same[run], self._to_other[run]
        at = 0
        while (is_misclassified := _are_misclassified(to_same, to_other))[at:].any():
            at += int(is_misclassified[at:].argmax())
            self.is_kept[run[at]] = True
            distances, is_same_class = column(at, is_misclassified), labels == labels[at]
            to_same = np.minimum(to_same, np.where(is_same_class, distances, np.inf))
            to_other = np.minimum(to_other, np.where(is_same_class, np.inf, distances))
            at += 1
        self._to_same[run], self._to_other[run] = to_same, to_other

    def _measured_on_demand(self, run: Positions) -> _Column:
        """Return a `_Column` that computes distances within the run when they are first needed."""
        points, columns = self._rows[run], dict[int, Floats]()
        algorithm = "auto" if isinstance(points, SparseRows) else "brute"

        def column(at: int, is_misclassified: Array) -> Floats:
            if at not in columns:
                # Most of these will still be misclassified in their turn, so measure them together.
                later = (at + np.flatnonzero(is_misclassified[at:])).tolist()
                wanted = [index for index in later if index not in columns]
                table = self._searcher(run[wanted], algorithm).distances(points, self._n_jobs)
                columns.update(zip(wanted, np.ascontiguousarray(table.T), strict=True))
            return columns[at]

        return column

    def _searcher(self, chosen: Positions, algorithm: str = "auto") -> Searcher:
        return Searcher(self._rows[chosen], self._metric, algorithm, self._n_jobs, copy=False)

    def _update_distances(self, kept: Positions, others: Positions) -> None:
        """Bring the distances of `others` up to date with rows that were just kept."""
        if not len(kept) or not len(others):
            return
        searcher, labels = self._searcher(kept), self._labels[kept]
        group_labels = _labels_of_groups(searcher, labels)
        for chunk in chunk_slices(len(others), _VALUES_PER_BATCH // (8 + searcher.row_size)):
            batch = others[chunk]
            queries, own = self._rows[batch], self._labels[batch]
            distances, found = searcher.nearest(queries, min(2, len(kept)), n_jobs=self._n_jobs)
            is_same_class = labels[found] == own[:, None]
            for known, counts in ((self._to_same, is_same_class), (self._to_other, ~is_same_class)):
                nearest = np.where(counts, distances, np.inf).min(axis=1)
                known[batch] = np.minimum(known[batch], nearest)

            # If the two nearest rows tie and are of the same class, one of another may tie too.
            to_same = self._to_same[batch]
            may_tie = _are_misclassified(to_same, distances[:, -1])
            may_tie &= ~_are_misclassified(to_same, self._to_other[batch])
            if len(kept) <= 2 or not may_tie.any():
                continue
            batch, own = batch[may_tie], own[may_tie]
            for task, tied in searcher.tied(queries[may_tie], to_same[may_tie], self._n_jobs):
                wrong = tied.filter(group_labels[tied.rows] != own[task][tied.query_ids()])
                np.minimum.at(self._to_other, batch[task][wrong.query_ids()], wrong.distances)


def _labels_of_groups(searcher: Searcher, labels: Array) -> Array:
    """Return the class of each group of identical rows, or -1, unlike any, if it has several."""
    if (group_of := searcher.group_of) is None:
        return labels
    of_group = np.empty(searcher.n_groups, labels.dtype)
    of_group[group_of] = labels
    of_group[group_of[of_group[group_of] != labels]] = -1
    return of_group


def _within(run: Positions, to_row: Callable[[int], Floats]) -> _Column:
    return lambda at, _: to_row(run[at])[run]


def _given_distances(rows: Points) -> Callable[[int], Floats]:
    """Return a function from a row to its column of precomputed distances."""
    if not isinstance(rows, SparseRows):
        return lambda row: rows[:, row].astype(np.float64)
    by_column = sparse.csc_array(rows.matrix)

    def to_row(row: int) -> Floats:
        distances, stored = np.full(len(rows), np.inf), slice(*by_column.indptr[row : row + 2])
        distances[by_column.indices[stored]] = by_column.data[stored]
        return distances

    return to_row


def _path_lengths(rows: Points, metric: Metric, n_jobs: int | None) -> Callable[[int], Floats]:
    """Return a function from a row to the geodesic distances of all rows to it.

    Between training rows, a path is as long in both directions, so one search serves all.
    """
    graph = Searcher(rows, metric, n_jobs=n_jobs, copy=False)
    return lambda row: graph.distances(rows[row : row + 1], n_jobs)[0]
