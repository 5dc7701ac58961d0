"""k-nearest search of an index, with the queries shared among threads."""

from typing import cast

import numpy as np

from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points
from nearkin.search.collector import nearest_collector, sorted_nearest
from nearkin.search.duplicates import DuplicateGroups
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.indexes.base import BaseIndex

# These limit the memory that a thread needs beside the answer.
_NEIGHBORS_PER_TASK = 1 << 17
_QUERIES_SORTED_TOGETHER = 1 << 20
_VALUES_COMPARED_AT_ONCE = 1 << 16


def find_nearest(
    index: BaseIndex,
    queries: Points,
    k: int,
    threads: int,
    exclude: Positions | None = None,
    duplicates: DuplicateGroups | None = None,
    row_filter: RowFilter = ALL_ROWS,
    radius: float = np.inf,
) -> tuple[Floats, Positions]:
    """Return the distances and positions of each query's k nearest rows.

    Query i leaves out row ``exclude[i]``. With `duplicates`, the index holds one row of each group.
    A query whose filter allows fewer than k rows ends in `NO_ROW`, at an infinite distance.
    `narrowing.nearest_allowed` is faster under a narrow filter, and takes one with `duplicates`.
    Only a kd-tree takes a `radius`. A query with too few rows within it ends in `NO_ROW` as well.
    """
    n_wanted = k + (exclude is not None)

    def search(
        points: Points, excluded: Positions | None, allowed: RowFilter
    ) -> tuple[Floats, Positions]:
        found = nearest_collector(len(points), min(n_wanted, index.shape[0]), allowed, radius)
        index.collect(index.prepare_queries(points), found)
        best = sorted_nearest(found)
        if duplicates:
            best = duplicates.nearest_rows(*best, n_wanted)
        return best if excluded is None else without_excluded(*best, excluded)

    if len(queries) == 1:
        return search(queries, exclude, row_filter)
    if row_filter is ALL_ROWS and not duplicates and _is_self_join(index, queries, n_wanted):
        distances, rows, rest = index.self_join(n_wanted, threads)
        # In halves, since all rows at once would be taken for a self-join again.
        for half in filter(len, np.array_split(rest, 2)):
            distances[half], rows[half] = find_nearest(index, queries[half], n_wanted, threads)
        return (distances, rows) if exclude is None else without_excluded(distances, rows, exclude)
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

    def answer(task: Positions) -> None:
        excluded = None if exclude is None else exclude[task]
        best = search(queries.take(task, axis=0), excluded, row_filter.for_queries(task))
        for answers, part in zip((distances, rows), best, strict=True):
            _as_records(answers)[task] = _as_records(part)

    longest = min(index.max_task_size(queries), _NEIGHBORS_PER_TASK // n_wanted)
    for batch in chunk_slices(len(queries), _QUERIES_SORTED_TOGETHER):
        order = index.query_order(queries[batch], threads)
        if order is None:
            order = np.arange(batch.stop - batch.start)
        order += batch.start
        run(answer, [order[task] for task in chunk_slices(len(order), longest, threads)], threads)
    return distances, rows


def _is_self_join(index: BaseIndex, queries: Points, k: int) -> bool:
    """Whether the queries are the index's own rows, and it has a faster way for those."""
    if queries.shape != index.shape or not isinstance(queries, np.ndarray):
        return False
    blocks = chunk_slices(len(queries), _VALUES_COMPARED_AT_ONCE // index.shape[1])
    return index.can_self_join(k) and all(
        np.array_equal(queries[block], cast(Array, index.take(block))) for block in blocks
    )


def _as_records(table: Array) -> Array:
    """View each row as one item, which NumPy scatters several times faster."""
    return table.view(f"V{table.shape[1] * table.itemsize}")[:, 0]


def without_excluded(
    distances: Floats, rows: Positions, exclude: Positions
) -> tuple[Floats, Positions]:
    """Drop each query's excluded row, or its last one if that row is not among them."""
    is_past = np.logical_or.accumulate(rows[:, :-1] == exclude[:, None], axis=1)
    return (
        np.where(is_past, distances[:, 1:], distances[:, :-1]),
        np.where(is_past, rows[:, 1:], rows[:, :-1]),
    )
