"""Search under a `RowFilter`, in the runs that `plan` chooses.

A temporary index holds its rows in ascending order, so ties rank as they do in the whole index. It
measures them by the same formula, so the distances have the same bits.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.search.collector import NO_ROW
from nearkin.search.duplicates import DuplicateGroups
from nearkin.search.filters.plan import Run, needs_plan, plan_runs
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.mapped import as_floats
from nearkin.search.nearest import find_nearest, without_excluded
from nearkin.search.planner import build_index
from nearkin.search.radius import hits_within
from nearkin.search.ragged import Ragged, join, join_ranges, offsets_of

_MAX_COST_ON_ONE_THREAD = 2e7
_GROUPS_PER_BATCH = 1 << 19

Answer = TypeVar("Answer")


class _Scope(NamedTuple):
    """What a run of queries searches."""

    searched: BaseIndex
    row_filter: RowFilter
    duplicates: DuplicateGroups | None
    positions: Positions | None  # of a temporary index's rows
    threads: int


def nearest_allowed(
    index: BaseIndex,
    metric: Metric,
    queries: Points,
    k: int,
    threads: int,
    row_filter: RowFilter,
    exclude: Positions | None = None,
    duplicates: DuplicateGroups | None = None,
) -> tuple[Floats, Positions]:
    """Return each query's k nearest allowed rows, as `find_nearest` does but sooner.

    `metric` is the fitted distance of the index. With `duplicates`, the filter is over their rows.
    """
    if not row_filter.is_active or not (
        duplicates or needs_plan(index, metric, row_filter, k, len(queries))
    ):
        return find_nearest(index, queries, k, threads, exclude, duplicates, row_filter)
    k += exclude is not None
    distances, rows = np.full((len(queries), k), np.inf), np.full((len(queries), k), NO_ROW)

    def answer(chosen: Positions, scope: _Scope) -> None:
        points = queries.take(chosen, axis=0)
        if scope.duplicates:
            distances[chosen], rows[chosen] = _nearest_duplicates(scope, points, k)
            return
        n_found = min(k, scope.searched.shape[0])
        distances[chosen, :n_found], found = find_nearest(
            scope.searched, points, n_found, scope.threads, row_filter=scope.row_filter
        )
        if scope.positions is not None:
            found = np.append(scope.positions, NO_ROW).take(found, mode="clip")
        rows[chosen, :n_found] = found

    _answer_runs(answer, _Scope(index, row_filter, duplicates, None, threads), metric, k)
    return (distances, rows) if exclude is None else without_excluded(distances, rows, exclude)


def within_allowed(
    index: BaseIndex,
    metric: Metric,
    queries: Points,
    radii: Floats,
    threads: int,
    row_filter: RowFilter,
    exclude: Positions | None = None,
    duplicates: DuplicateGroups | None = None,
) -> Ragged:
    """Return the allowed rows within each query's radius. See `nearest_allowed`."""
    whole = _Scope(index, row_filter, duplicates, None, threads)
    if not row_filter.is_active or not needs_plan(index, metric, row_filter, 0, len(queries)):
        return _within(whole, queries, radii, exclude)

    def answer(chosen: Positions, scope: _Scope) -> tuple[Positions, Ragged]:
        excluded = None if exclude is None else exclude[chosen]
        return chosen, _within(scope, queries.take(chosen, axis=0), radii[chosen], excluded)

    parts = _answer_runs(answer, whole, metric, 0)
    counts = np.zeros(len(queries), np.int64)
    for chosen, part in parts:
        counts[chosen] = np.diff(part.offsets)
    hits = Ragged.empty(offsets_of(counts))
    for chosen, part in parts:
        places = join_ranges(hits.offsets[chosen], counts[chosen])[0]
        hits.distances[places], hits.rows[places] = part.distances, part.rows
    return hits


def _answer_runs(
    answer: Callable[[Positions, _Scope], Answer], whole: _Scope, metric: Metric, k: int
) -> list[Answer]:
    """Small runs take a thread each, and large ones share them all."""

    def search(each: Run, threads: int = 1) -> Answer:
        scope = whole._replace(
            row_filter=whole.row_filter.for_queries(each.queries), threads=threads
        )
        if each.algorithm:
            scope = _narrowed(scope, metric, each.algorithm)
        return answer(each.queries, scope)

    runs = plan_runs(whole.searched, metric, whole.row_filter, k, whole.duplicates is not None)
    small = [each for each in runs if each.cost <= _MAX_COST_ON_ONE_THREAD]
    return run(search, small, whole.threads) + [
        search(each, whole.threads) for each in runs if each.cost > _MAX_COST_ON_ONE_THREAD
    ]


def _narrowed(scope: _Scope, metric: Metric, algorithm: str) -> _Scope:
    """Index only the rows that some query may return."""
    keys, ranges, _ = scope.row_filter
    positions = scope.row_filter.rows_in_reach()
    rows = scope.searched.take(
        scope.duplicates.group_of[positions] if scope.duplicates else positions
    )
    # Fitting again keeps the scales, and settles how these rows are packed. A few tiny rows may be
    # refused by a distance that took them as part of the table.
    with suppress(ValueError):
        metric = metric.fitted(as_floats(rows))
    row_filter = ALL_ROWS if (ranges == ranges[0]).all() else RowFilter(keys[positions], ranges)
    index = build_index(rows, metric, algorithm, scope.threads)
    return _Scope(index, row_filter, None, positions, scope.threads)


def _nearest_duplicates(scope: _Scope, queries: Points, k: int) -> tuple[Floats, Positions]:
    """Find the nearest allowed rows in an index that holds one row of each group.

    The k nearest groups may not suffice. A group may hold no row that this query may return, and
    tied groups no longer rank as their first allowed rows do. So a query takes ever more groups,
    until the last lies beyond its k-th row.
    """
    index, row_filter, duplicates, _, threads = scope
    assert duplicates is not None
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    group_filter = duplicates.group_filter(row_filter)
    unproven, n_groups = np.arange(len(queries)), k + 1
    while len(unproven):
        n_groups, is_proven = min(n_groups, index.shape[0]), np.empty(len(unproven), bool)
        for span in chunk_slices(len(unproven), _GROUPS_PER_BATCH // n_groups):
            batch = unproven[span]
            points, allowed = queries.take(batch, axis=0), group_filter.for_queries(batch)
            near, groups = find_nearest(index, points, n_groups, threads, row_filter=allowed)
            best = duplicates.nearest_rows(near, groups, k, row_filter.for_queries(batch))
            distances[batch], rows[batch] = best
            is_proven[span] = (best[0][:, -1] < near[:, -1]) | (groups[:, -1] == NO_ROW)
        if n_groups == index.shape[0]:
            break
        unproven, n_groups = unproven[~is_proven], 4 * n_groups
    return distances, rows


def _within(scope: _Scope, queries: Points, radii: Floats, exclude: Positions | None) -> Ragged:
    index, row_filter, duplicates, positions, threads = scope
    is_grouped = duplicates is not None and row_filter.is_active and len(queries) > 0
    allowed = duplicates.group_filter(row_filter) if duplicates and is_grouped else row_filter
    parts = []
    for task, hits in hits_within(index, queries, radii, threads, allowed):
        if duplicates and is_grouped:
            hits = duplicates.allowed_rows(hits, row_filter.for_queries(task))
        elif duplicates:
            hits = duplicates.all_rows(hits)
        elif positions is not None:
            hits = hits._replace(rows=positions[hits.rows])
        parts.append(
            hits if exclude is None else hits.filter(hits.rows != exclude[task][hits.query_ids()])
        )
    return join(parts)
