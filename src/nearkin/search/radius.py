"""Radius search in bounded memory, without knowing beforehand how many rows will be found."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.search.collector import Collector, radius_collector, sorted_hits, unsorted_hits
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.ragged import Ragged, offsets_of
from nearkin.search.ties import tie_ceiling, tie_floor

_HITS_PER_TASK = 1 << 19


def hits_within(
    index: BaseIndex,
    queries: Points,
    radii: Floats,
    threads: int,
    row_filter: RowFilter = ALL_ROWS,
    sort: bool = True,
) -> Iterator[tuple[slice, Ragged]]:
    """Yield batches of queries in order, each with its hits, nearest first if `sort`.

    A batch with more hits than its log holds is cut into smaller ones, and searched again.
    """
    n_rows = index.shape[0]
    capacity = max(_HITS_PER_TASK, n_rows)  # one query always fits

    def search(task: slice) -> Ragged | Collector:
        room = min(capacity, (task.stop - task.start) * n_rows)
        found = radius_collector(radii[task], room, row_filter.for_queries(task))
        index.collect(index.prepare_queries(queries[task]), found)
        if found.hit_counts[-1] > room:
            return found
        return sorted_hits(found) if sort else unsorted_hits(found)

    def in_order(tasks: list[slice]) -> Iterator[tuple[slice, Ragged]]:
        pending = deque(tasks)
        while pending:
            now = [pending.popleft() for _ in range(min(threads, len(pending)))]
            for task, hits in zip(now, run(search, now, threads), strict=True):
                if isinstance(hits, Ragged):
                    yield task, hits
                else:
                    yield from in_order(_cut_to_fit(task, hits.hit_counts[:-1], capacity))

    return in_order(chunk_slices(len(queries), index.max_task_size(queries), threads))


def ties_with(
    index: BaseIndex, queries: Points, distances: Floats, threads: int
) -> Iterator[tuple[slice, Ragged]]:
    """Yield batches of queries, each with the rows that tie with that query's distance."""
    for task, hits in hits_within(index, queries, tie_ceiling(distances), threads):
        lowest = tie_floor(distances[task])
        yield task, hits.filter(hits.distances >= lowest[hits.query_ids()])


def _cut_to_fit(task: slice, counts: Positions, capacity: int) -> list[slice]:
    """Cut a task into runs of queries that have at most `capacity` hits together."""
    offsets, pieces, start = offsets_of(counts), [], 0
    while start < len(counts):
        stop = int(np.searchsorted(offsets, offsets[start] + capacity, side="right")) - 1
        pieces.append(slice(task.start + start, task.start + stop))
        start = stop
    return pieces
