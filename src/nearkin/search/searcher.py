"""The one door to search: checks input, shares queries among threads, and orders the answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, stacked
from nearkin.search.collector import nearest_collector, sorted_nearest
from nearkin.search.index_store import IndexStore
from nearkin.search.indexes.base import PAIRS_PER_TILE, TIE_TOLERANCE, Index
from nearkin.search.indexes.hnsw import HnswSpec
from nearkin.search.planner import ALGORITHMS, Algorithm
from nearkin.search.radius import hits_within
from nearkin.search.ragged import Ragged, join
from nearkin.search.validation import checked_points

# These bound what a thread holds beside the answer.
_PLACES_PER_TASK = 1 << 17
_QUERIES_SORTED_TOGETHER = 1 << 20

_MIN_SHARED_SEARCH = 1 << 18  # queries x rows x columns; below it, a thread costs more


class Searcher:
    """Search among fixed rows, which is exact unless an `HnswSpec` is asked for.

    Answers are ordered by (distance, row position), and are the same for every algorithm, thread
    count and batch size. Where a method takes `skip`, query i leaves out row ``skip[i]``.
    """

    def __init__(
        self,
        rows: Any,
        metric: Metric,
        algorithm: Algorithm = "auto",
        n_jobs: int | None = None,
        copy: bool = True,
        sample_weight: Floats | None = None,
    ) -> None:
        """Rows of `sample_weight` 0 can be found, but the distance learns nothing from them."""
        self._adopt(IndexStore(rows, metric, algorithm, n_jobs, copy, Searcher, sample_weight))

    def _adopt(self, stock: IndexStore) -> None:
        self._stock, self.copies, self.metric = stock, stock.copies, stock.metric
        self.n_rows, self.n_columns, self.is_sparse = stock.n_rows, stock.n_columns, stock.is_sparse
        self.n_groups = stock.copies.n_groups if stock.copies else stock.n_rows
        self.row_size = -(-stock.size // stock.n_rows)  # the values that a row stores, on average
        self.algorithm = stock.algorithm

    def __reduce__(self) -> tuple[Any, ...]:
        # An exact index suits one CPU, and is quickly built again.
        same = self.algorithm if self.algorithm in ALGORITHMS else "auto"
        return Searcher, (self.all_rows(), self.metric, self.approximation() or same, None, False)

    @property
    def _index(self) -> Index:
        return self._stock.index

    @property
    def group_of(self) -> Array | None:
        """The group of identical rows that each row is in, or None if each row is its own."""
        return self.copies.group_of if self.copies else None

    @property
    def recall(self) -> float:
        return self._index.approximate.setting.recall if self.algorithm == "hnsw" else 1.0

    def approximation(self) -> HnswSpec | None:
        """What builds the same approximate index again, if this is one."""
        if self.algorithm != "hnsw":
            return None
        setting, graph = self._index.approximate.setting, self._index.approximate.graph
        return HnswSpec(setting.k, setting.recall, (setting, graph.links()))

    def take(self, positions: slice | Positions) -> Points:
        """The training rows at these positions."""
        return self._stock.take(positions)

    def all_rows(self) -> Points:
        return self._stock.all_rows()

    def with_rows(
        self,
        rows: Any,
        asked: Metric,
        algorithm: Algorithm,
        n_jobs: int | None = None,
        sample_weight: Floats | None = None,
    ) -> "Searcher":
        """A searcher over these rows too, whose distance was `asked` for. This one stays as is."""
        rows = self._stock.checked_rows(rows, n_jobs)
        if asked.depends_on_rows or self._stock.is_outgrown_by(len(rows)):
            metric = asked if asked.depends_on_rows else self.metric
            all_rows = stacked([self.all_rows(), rows])
            return Searcher(all_rows, metric, algorithm, n_jobs, False, sample_weight)
        more = object.__new__(Searcher)
        more._adopt(self._stock.with_rows(rows, algorithm, n_jobs))
        return more

    def nearest(
        self, queries: Any, k: int, skip: Positions | None = None, n_jobs: int | None = None
    ) -> tuple[Floats, Positions]:
        """The distances and positions of each query's k nearest rows."""
        places = k + (skip is not None)
        if k < 1 or places > self.n_rows:
            available = self.n_rows - (skip is not None)
            raise ValueError(f"Cannot find k = {k} neighbours among n = {available} rows.")
        queries, threads = self._checked(queries, n_jobs)
        if len(queries) == 1:
            return self._nearest_in_task(queries, k, skip)
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(task: Positions) -> None:
            skipped = None if skip is None else skip[task]
            best = self._nearest_in_task(queries.take(task, axis=0), k, skipped)
            for answers, part in zip((distances, rows), best, strict=True):
                _as_records(answers)[task] = _as_records(part)

        longest = min(self._index.task_length(queries), _PLACES_PER_TASK // places)
        for batch in chunk_slices(len(queries), _QUERIES_SORTED_TOGETHER):
            order = self._index.query_order(queries[batch], threads)
            if order is None:
                order = np.arange(batch.stop - batch.start)
            order += batch.start
            run(
                answer,
                [order[task] for task in chunk_slices(len(order), longest, threads)],
                threads,
            )
        return distances, rows

    def _nearest_in_task(
        self, queries: Points, k: int, skip: Positions | None
    ) -> tuple[Floats, Positions]:
        index, places = self._index, k + (skip is not None)
        found = nearest_collector(len(queries), min(places, self.n_groups))
        index.collect(index.prepare_queries(queries), found)
        best = sorted_nearest(found)
        if self.copies:
            best = self.copies.nearest_rows(*best, places)
        return best if skip is None else _without(*best, skip)

    def within(
        self,
        queries: Any,
        radius: float | Floats,
        skip: Positions | None = None,
        n_jobs: int | None = None,
    ) -> Ragged:
        """The rows at most `radius` from each query."""
        parts = []
        for task, hits in self.groups_within(queries, radius, n_jobs):
            if self.copies:
                hits = self.copies.all_rows(hits)
            parts.append(
                hits if skip is None else hits.only(hits.rows != skip[task][hits.query_ids()])
            )
        return join(parts)

    def tied(
        self, queries: Any, distances: Floats, n_jobs: int | None = None
    ) -> Iterator[tuple[slice, Ragged]]:
        """The groups that tie with each query's distance, a bounded batch of queries at a time."""
        for task, hits in self.groups_within(queries, distances * (1 + TIE_TOLERANCE), n_jobs):
            floors = distances[task] * (1 - TIE_TOLERANCE)
            yield task, hits.only(hits.distances >= floors[hits.query_ids()])

    def distances(self, queries: Any, n_jobs: int | None = None) -> Floats:
        """The distance from each query to every row."""
        queries, threads = self._checked(queries, n_jobs)
        out = np.empty((len(queries), self.n_groups))

        def fill(task: tuple[slice, slice]) -> None:
            batch, block = task
            out[task] = self._index.fill(
                self.metric, self._index.prepare_queries(queries[batch]), block
            )

        run(fill, self._index.tiles(queries), threads)
        return out.take(self.copies.group_of, axis=1) if self.copies else out

    def tiles(self, queries: Points, most_rows: int) -> Iterator[tuple[slice, Positions, Floats]]:
        """All distances of checked queries in tiles, on one thread: (queries, rows, distances).

        Each query meets the rows in the same order, whatever the index and the size of the tiles.
        """
        accepted, points = None, None
        for batch, block in self._index.tiles(queries):
            if batch != accepted:
                accepted, points = batch, self._index.prepare_queries(queries[batch])
            tile = self._index.fill(self.metric, points, block)
            longest = min(most_rows, PAIRS_PER_TILE // len(tile))
            if not (copies := self.copies):
                for span in chunk_slices(tile.shape[1], longest):
                    checkpoint()
                    yield batch, block.start + np.arange(span.start, span.stop), tile[:, span]
                continue
            members = copies.members(block)
            for span in chunk_slices(len(members), longest):
                checkpoint()
                rows = members[span].astype(np.int64)
                yield batch, rows, tile.take(copies.group_of[rows] - block.start, axis=1)

    def checked(self, queries: Any, threads: int = 1, first_row: int = 0) -> Points:
        """The queries as search reads them. Errors count their rows from `first_row`."""
        shape = queries.shape if isinstance(queries, np.ndarray) else np.shape(queries)
        if len(shape) == 2 and shape[1] != self.n_columns:
            raise ValueError(
                f"The queries have {shape[1]} columns, but the training rows have {self.n_columns}."
            )
        return checked_points(queries, "queries", self.metric, threads, first_row=first_row)

    def _checked(self, queries: Any, n_jobs: int | None) -> tuple[Points, int]:
        threads = thread_count(n_jobs)
        queries = self.checked(queries, threads)
        is_large = len(queries) * self.row_size * self.n_groups >= _MIN_SHARED_SEARCH
        return queries, threads if is_large and self.metric.is_thread_safe else 1

    def groups_within(
        self, queries: Any, radius: float | Floats, n_jobs: int | None
    ) -> Iterator[tuple[slice, Ragged]]:
        """As `within`, but groups of identical rows, and a bounded batch of queries at a time."""
        queries, threads = self._checked(queries, n_jobs)
        radii = np.broadcast_to(np.asarray(radius, np.float64), len(queries))
        if not np.all(radii >= 0):
            raise ValueError(f"A radius must be 0 or more, not {radii.min()}.")
        return hits_within(self._index, queries, radii, threads)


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
