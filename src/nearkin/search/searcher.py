"""The entry point to search, which checks the input and hands it to an index."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, stacked
from nearkin.search.counts import count_pairs, count_within, list_within
from nearkin.search.filters.narrowing import nearest_allowed, within_allowed
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.index_store import IndexStore
from nearkin.search.indexes.base import PAIRS_PER_TILE, BaseIndex
from nearkin.search.indexes.hnsw import HnswSpec
from nearkin.search.nearest import find_nearest
from nearkin.search.planner import ALGORITHMS, Algorithm
from nearkin.search.radius import hits_within, ties_with
from nearkin.search.ragged import Ragged
from nearkin.search.validation import checked_points

_MIN_SHARED_SEARCH = 1 << 18  # queries x rows x columns; below it, a thread costs more


class Searcher:
    """Search among a fixed set of rows. It is exact unless `algorithm` is an `HnswSpec`.

    Answers are ordered by (distance, row position), and are the same for every algorithm, thread
    count and batch size. Where a method takes `exclude`, query i leaves out row ``exclude[i]``.
    Where it takes a `row_filter`, each query gets only the rows that the filter allows it.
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
        self._set_store(IndexStore(rows, metric, algorithm, n_jobs, copy, sample_weight))

    def _set_store(self, store: IndexStore) -> None:
        self._store, self.duplicates, self.metric = store, store.duplicates, store.metric
        self.n_rows, self.n_columns, self.is_sparse = store.n_rows, store.n_columns, store.is_sparse
        self.n_groups = store.duplicates.n_groups if store.duplicates else store.n_rows
        self.row_size = -(-store.size // store.n_rows)  # the values that a row stores, on average
        self.algorithm = store.algorithm

    def __reduce__(self) -> tuple[Any, ...]:
        # An exact index suits one CPU, and is quickly built again.
        same = self.algorithm if self.algorithm in ALGORITHMS else "auto"
        return Searcher, (self.all_rows(), self.metric, self.hnsw_spec() or same, None, False)

    @property
    def index(self) -> BaseIndex:
        return self._store.index

    @property
    def group_of(self) -> Array | None:
        """The group of duplicates that each row is in, or None if they are not grouped."""
        return self.duplicates.group_of if self.duplicates else None

    @property
    def recall(self) -> float:
        return self.index.approximate.params.recall if self.algorithm == "hnsw" else 1.0

    def hnsw_spec(self) -> HnswSpec | None:
        """Return what rebuilds this HNSW index, or None if the index is exact."""
        if self.algorithm != "hnsw":
            return None
        params, graph = self.index.approximate.params, self.index.approximate.graph
        return HnswSpec(params.k, params.recall, (params, graph.links()))

    def take(self, positions: slice | Positions) -> Points:
        """The training rows at these positions."""
        return self._store.take(positions)

    def all_rows(self) -> Points:
        return self._store.all_rows()

    def with_rows(
        self,
        rows: Any,
        unfitted_metric: Metric,
        algorithm: Algorithm,
        n_jobs: int | None = None,
        sample_weight: Floats | None = None,
    ) -> "Searcher":
        """Return a new searcher that also has these rows.

        `unfitted_metric` is the distance before it was fitted. If it learns from the rows, it is
        fitted again.
        """
        rows = self._store.checked_rows(rows, n_jobs)
        if unfitted_metric.depends_on_rows or self._store.is_outgrown_by(len(rows)):
            metric = unfitted_metric if unfitted_metric.depends_on_rows else self.metric
            all_rows = stacked([self.all_rows(), rows])
            return Searcher(all_rows, metric, algorithm, n_jobs, False, sample_weight)
        more = object.__new__(Searcher)
        more._set_store(self._store.with_rows(rows, algorithm, n_jobs))
        return more

    def nearest(
        self,
        queries: Any,
        k: int,
        exclude: Positions | None = None,
        n_jobs: int | None = None,
        row_filter: RowFilter = ALL_ROWS,
    ) -> tuple[Floats, Positions]:
        """The distances and positions of each query's k nearest rows.

        If a query's filter allows fewer, its list ends in `NO_ROW`, at an infinite distance.
        """
        available = self.n_rows - (exclude is not None)
        if not 1 <= k <= available:
            raise ValueError(f"Cannot find k = {k} neighbours among n = {available} rows.")
        queries, threads = self._queries_and_threads(queries, n_jobs)
        if row_filter is ALL_ROWS:
            return find_nearest(self.index, queries, k, threads, exclude, self.duplicates)
        self._check_filter(row_filter, len(queries))
        return nearest_allowed(
            self.index, self.metric, queries, k, threads, row_filter, exclude, self.duplicates
        )

    def can_self_join(self, k: int) -> bool:
        """Whether `nearest` is faster if it gets all training rows as queries in one call."""
        return not self.duplicates and self.index.can_self_join(k)

    def within(
        self,
        queries: Any,
        radius: float | Floats,
        exclude: Positions | None = None,
        n_jobs: int | None = None,
        row_filter: RowFilter = ALL_ROWS,
    ) -> Ragged:
        """The rows at most `radius` from each query."""
        queries, threads = self._queries_and_threads(queries, n_jobs)
        radii = _checked_radii(radius, len(queries))
        self._check_filter(row_filter, len(queries))
        return within_allowed(
            self.index, self.metric, queries, radii, threads, row_filter, exclude, self.duplicates
        )

    def unsorted_within(
        self,
        queries: Any,
        radius: float | Floats,
        n_jobs: int | None = None,
        with_distances: bool = True,
    ) -> Ragged:
        """The rows of `within`, sooner, and in an order that depends on the index.

        Without `with_distances` it is faster still, and the distances may be empty.
        """
        queries, threads = self._queries_and_threads(queries, n_jobs)
        radii = _checked_radii(radius, len(queries))
        return list_within(self.index, queries, radii, threads, self.duplicates, with_distances)

    def count_within(
        self, queries: Any, radius: float | Floats, n_jobs: int | None = None
    ) -> Positions:
        """The number of rows at most `radius` from each query."""
        queries, threads = self._queries_and_threads(queries, n_jobs)
        radii = _checked_radii(radius, len(queries))
        return count_within(self.index, queries, radii, threads, self.duplicates)

    def count_pairs(self, queries: Any, radii: Floats, n_jobs: int | None = None) -> Positions:
        """For each radius, the number of pairs of a query and a row at most that far apart."""
        queries, threads = self._queries_and_threads(queries, n_jobs)
        radii = _checked_radii(radii, len(radii))
        return count_pairs(self.index, queries, radii, threads, self.duplicates)

    def tied(
        self, queries: Any, distances: Floats, n_jobs: int | None = None
    ) -> Iterator[tuple[slice, Ragged]]:
        """Yield batches of queries, with the groups that tie with each query's distance."""
        queries, threads = self._queries_and_threads(queries, n_jobs)
        return ties_with(self.index, queries, distances, threads)

    def distances(self, queries: Any, n_jobs: int | None = None) -> Floats:
        """The distance from each query to every row."""
        queries, threads = self._queries_and_threads(queries, n_jobs)
        out = np.empty((len(queries), self.n_groups))

        def fill(task: tuple[slice, slice]) -> None:
            batch, block = task
            out[task] = self.index.distance_tile(
                self.metric, self.index.prepare_queries(queries[batch]), block
            )

        run(fill, self.index.tiles(queries), threads)
        return out.take(self.duplicates.group_of, axis=1) if self.duplicates else out

    def tiles(self, queries: Points, max_rows: int) -> Iterator[tuple[slice, Positions, Floats]]:
        """Yield all distances of checked queries as (queries, rows, distances), on one thread.

        Each query meets the rows in the same order, whatever the index and the size of the tiles.
        """
        prepared_batch, points = None, None
        for batch, block in self.index.tiles(queries):
            if batch != prepared_batch:
                prepared_batch, points = batch, self.index.prepare_queries(queries[batch])
            tile = self.index.distance_tile(self.metric, points, block)
            longest = min(max_rows, PAIRS_PER_TILE // len(tile))
            if not (duplicates := self.duplicates):
                for span in chunk_slices(tile.shape[1], longest):
                    checkpoint()
                    yield batch, block.start + np.arange(span.start, span.stop), tile[:, span]
                continue
            members = duplicates.members(block)
            for span in chunk_slices(len(members), longest):
                checkpoint()
                rows = members[span].astype(np.int64)
                yield batch, rows, tile.take(duplicates.group_of[rows] - block.start, axis=1)

    def check_queries(self, queries: Any, threads: int = 1, first_row: int = 0) -> Points:
        """Check the queries and convert them. Errors number them from `first_row`."""
        shape = queries.shape if isinstance(queries, np.ndarray) else np.shape(queries)
        if len(shape) == 2 and shape[1] != self.n_columns:
            raise ValueError(
                f"The queries have {shape[1]} columns, but the training rows have {self.n_columns}."
            )
        return checked_points(queries, "queries", self.metric, threads, first_row=first_row)

    def _queries_and_threads(self, queries: Any, n_jobs: int | None) -> tuple[Points, int]:
        threads = thread_count(n_jobs)
        queries = self.check_queries(queries, threads)
        is_large = len(queries) * self.row_size * self.n_groups >= _MIN_SHARED_SEARCH
        return queries, threads if is_large and self.metric.is_thread_safe else 1

    def _check_filter(self, row_filter: RowFilter, n_queries: int) -> None:
        """Kernels read a filter without checking its bounds."""
        n_keys, n_ranges = len(row_filter.keys), len(row_filter.ranges)
        if n_keys and (n_keys, n_ranges) != (self.n_rows, n_queries):
            raise ValueError(
                f"The filter is for {n_keys} rows and {n_ranges} queries, but there are "
                f"{self.n_rows} and {n_queries}."
            )

    def groups_within(
        self, queries: Any, radius: float | Floats, n_jobs: int | None
    ) -> Iterator[tuple[slice, Ragged]]:
        """Yield batches of queries, with the groups of duplicates within the radius."""
        queries, threads = self._queries_and_threads(queries, n_jobs)
        return hits_within(self.index, queries, _checked_radii(radius, len(queries)), threads)


def _checked_radii(radius: float | Floats, n_queries: int) -> Floats:
    radii = np.broadcast_to(np.asarray(radius, np.float64), n_queries)
    if not np.all(radii >= 0):
        raise ValueError(f"A radius must be 0 or more, not {radii.min()}.")
    return radii
