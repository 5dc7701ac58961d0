"""The one door to search: checks input, shares queries among threads, and orders the answers."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin._base import Array, Floats, Positions
from nearkin._jit.compile import read_only
from nearkin._jit.threads import run, spans, thread_count
from nearkin.metrics import Metric
from nearkin.search.brute import row_blocks
from nearkin.search.checks import MOST_ROWS, checked_points
from nearkin.search.collector import (
    Collector,
    nearest_collector,
    radius_collector,
    sorted_hits,
    sorted_nearest,
)
from nearkin.search.copies import Copies, copies_are_common
from nearkin.search.planner import build_index
from nearkin.search.ragged import Ragged, join, offsets_of

TIE_TOLERANCE = 1e-12

# These bound what a thread holds beside the answer.
_PLACES_A_TASK = 1 << 17
_QUERY_VALUES_A_TASK = 1 << 20
_HITS_A_TASK = 1 << 19
_QUERIES_SORTED_TOGETHER = 1 << 20

_SMALLEST_SHARED_SEARCH = 1 << 18  # queries x rows x columns; below it, a thread costs more


class Searcher:
    """Exact search among fixed rows.

    Answers are ordered by (distance, row position), and are the same for every algorithm, thread
    count and batch size. Where a method takes `skip`, query i leaves out row ``skip[i]``.
    """

    def __init__(
        self,
        rows: Array,
        metric: Metric,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        threads = thread_count(n_jobs)
        if not 0 < len(rows) <= MOST_ROWS:
            raise ValueError(f"Search needs 1 to {MOST_ROWS:,} training rows, not {len(rows):,}.")
        rows = checked_points(rows, "training rows", threads, copy)
        self.n_rows, self.n_columns = rows.shape
        self.metric = metric.fitted(rows)
        self._copies = Copies(rows) if copies_are_common(rows) else None
        if self._copies:
            rows = rows[self._copies.first_rows()]
        self.n_groups = len(rows)
        self._index = build_index(rows, self.metric, algorithm, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        # An index suits one CPU, and is quickly built again.
        return Searcher, (self.take(slice(None)), self.metric, self.algorithm, None, False)

    @property
    def algorithm(self) -> str:
        return self._index.name

    @property
    def group_of(self) -> Array | None:
        """The group of identical rows that each row is in, or None if each row is its own."""
        return self._copies.group_of if self._copies else None

    def take(self, positions: slice | Positions) -> Array:
        """The training rows at these positions."""
        return self._index.take(self._copies.group_of[positions] if self._copies else positions)

    def nearest(
        self, queries: Array, k: int, skip: Positions | None = None, n_jobs: int | None = None
    ) -> tuple[Floats, Positions]:
        """The distances and positions of each query's k nearest rows."""
        places = k + (skip is not None)
        if k < 1 or places > self.n_rows:
            available = self.n_rows - (skip is not None)
            raise ValueError(f"Cannot find k = {k} neighbours among n = {available} rows.")
        queries, threads = self._checked(queries, n_jobs)
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(task: Positions) -> None:
            points = _for_kernels(queries.take(task, axis=0))
            found = nearest_collector(len(points), min(places, self.n_groups))
            self._index.collect(points, found)
            best = sorted_nearest(found)
            if self._copies:
                best = self._copies.nearest_rows(*best, places)
            if skip is not None:
                best = _without(*best, skip[task])
            for answers, part in zip((distances, rows), best, strict=True):
                _as_records(answers)[task] = _as_records(part)

        longest = min(self._queries_a_task(), _PLACES_A_TASK // places)
        for batch in spans(len(queries), _QUERIES_SORTED_TOGETHER):
            order = self._index.query_order(queries[batch], threads)
            if order is None:
                order = np.arange(batch.stop - batch.start)
            order += batch.start
            run(answer, [order[task] for task in spans(len(order), longest, threads)], threads)
        return distances, rows

    def within(
        self,
        queries: Array,
        radius: float | Floats,
        skip: Positions | None = None,
        n_jobs: int | None = None,
    ) -> Ragged:
        """The rows at most `radius` from each query."""
        parts = []
        for task, hits in self._groups_within(queries, radius, n_jobs):
            if self._copies:
                hits = self._copies.all_rows(hits)
            parts.append(
                hits if skip is None else hits.only(hits.rows != skip[task][hits.owners()])
            )
        return join(parts)

    def tied(
        self, queries: Array, distances: Floats, n_jobs: int | None = None
    ) -> Iterator[tuple[slice, Ragged]]:
        """The groups that tie with each query's distance, a bounded batch of queries at a time."""
        for task, hits in self._groups_within(queries, distances * (1 + TIE_TOLERANCE), n_jobs):
            floors = distances[task] * (1 - TIE_TOLERANCE)
            yield task, hits.only(hits.distances >= floors[hits.owners()])

    def distances(self, queries: Array, n_jobs: int | None = None) -> Floats:
        """The distance from each query to every row."""
        queries, threads = self._checked(queries, n_jobs)
        out = np.empty((len(queries), self.n_groups))

        def fill(task: tuple[slice, slice]) -> None:
            batch, block = task
            tile = np.empty(out[task].shape)
            self.metric.fill(_for_kernels(queries[batch]), read_only(self._index.take(block)), tile)
            out[task] = tile

        tasks = [
            (batch, block)
            for batch in spans(len(queries), 256)
            for block in row_blocks(self.n_groups, queries[batch])
        ]
        run(fill, tasks, threads)
        return out.take(self._copies.group_of, axis=1) if self._copies else out

    def _checked(self, queries: Array, n_jobs: int | None) -> tuple[Array, int]:
        threads = thread_count(n_jobs)
        queries = checked_points(queries, "queries", threads)
        if queries.shape[1] != self.n_columns:
            raise ValueError(
                f"The queries have {queries.shape[1]} columns, but the training rows have "
                f"{self.n_columns}."
            )
        return queries, threads if queries.size * self.n_groups >= _SMALLEST_SHARED_SEARCH else 1

    def _queries_a_task(self) -> int:
        return min(self._index.queries_a_task, _QUERY_VALUES_A_TASK // self.n_columns)

    def _groups_within(
        self, queries: Array, radius: float | Floats, n_jobs: int | None
    ) -> Iterator[tuple[slice, Ragged]]:
        queries, threads = self._checked(queries, n_jobs)
        radii = np.broadcast_to(np.asarray(radius, np.float64), len(queries))
        if not np.all(radii >= 0):
            raise ValueError(f"A radius must be 0 or more, not {radii.min()}.")
        capacity = max(_HITS_A_TASK, self.n_groups)  # one query always fits

        def search(task: slice) -> Ragged | Collector:
            room = min(capacity, (task.stop - task.start) * self.n_groups)
            found = radius_collector(radii[task], room)
            self._index.collect(_for_kernels(queries[task]), found)
            return sorted_hits(found) if found.hit_counts[-1] <= room else found

        def in_order(tasks: list[slice]) -> Iterator[tuple[slice, Ragged]]:
            waiting = deque(tasks)
            while waiting:
                now = [waiting.popleft() for _ in range(min(threads, len(waiting)))]
                for task, hits in zip(now, run(search, now, threads), strict=True):
                    if isinstance(hits, Ragged):
                        yield task, hits
                    else:
                        yield from in_order(_cut_to_fit(task, hits.hit_counts[:-1], capacity))

        return in_order(spans(len(queries), self._queries_a_task(), threads))


def _for_kernels(queries: Array) -> Floats:
    return read_only(queries.astype(np.float64, copy=False))


def _as_records(table: Array) -> Array:
    """Each row as one item, which NumPy scatters several times faster."""
    return table.view(f"V{table.shape[1] * table.itemsize}")[:, 0]


def _without(distances: Floats, rows: Positions, skip: Positions) -> tuple[Floats, Positions]:
    """Drop each query's skipped row, or its last one if that row is not among them."""
    is_past = np.logical_or.accumulate(rows[:, :-1] == skip[:, None], axis=1)
    return (
        np.where(is_past, distances[:, 1:], distances[:, :-1]),
        np.where(is_past, rows[:, 1:], rows[:, :-1]),
    )


def _cut_to_fit(task: slice, counts: Positions, capacity: int) -> list[slice]:
    """Cut a task into runs of queries that have at most `capacity` hits together."""
    offsets, pieces, start = offsets_of(counts), [], 0
    while start < len(counts):
        stop = int(np.searchsorted(offsets, offsets[start] + capacity, side="right")) - 1
        pieces.append(slice(task.start + start, task.start + stop))
        start = stop
    return pieces
