"""A searcher's training rows: checked, freed of copies and indexed, at once or on first use."""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from nearkin._jit.blas import limit_blas
from nearkin._jit.threads import thread_count
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.geodesic import GeodesicMetric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.search.duplicates import DuplicateGroups, copies_are_common
from nearkin.search.indexes.base import Index
from nearkin.search.indexes.geodesic import Geodesic
from nearkin.search.indexes.hnsw import HnswSpec
from nearkin.search.indexes.segmented import SHRINKING, Segment, SegmentedIndex
from nearkin.search.mapped import Rows, UnverifiedMmap, is_on_disk, mapping_of, some_of
from nearkin.search.planner import ALGORITHMS, Algorithm, algorithm_on_disk, build_index
from nearkin.search.validation import MAX_ROWS, check_in_place, checked_points, rows_in_place


class IndexStore:
    """It never changes: `with_rows` returns another, which shares this one's index."""

    algorithm: str
    _pending: tuple[Any, int]  # the rows and threads for an index that is still to be built

    def __init__(
        self,
        given: Any,
        metric: Metric,
        algorithm: Algorithm,
        n_jobs: int | None,
        must_copy: bool,
        searcher: Callable[..., Any],
        sample_weight: Floats | None,
    ) -> None:
        """`searcher` is the class with which a geodesic finds its steps."""
        if not isinstance(algorithm, HnswSpec) and algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {ALGORITHMS}, not {algorithm!r}.")
        _check_count(given.shape[0])
        threads = _threads(metric, n_jobs)
        has_own_index = (
            isinstance(metric, GeodesicMetric) or metric.input_kind is InputKind.DISTANCES
        )
        self._mapped = given if not must_copy and not has_own_index and mapping_of(given) else None
        self._unread: UnverifiedMmap | None = None
        rows: Any
        if self._mapped is None:
            rows = checked_points(given, "training rows", metric, threads, must_copy)
        else:
            rows, algorithm = self._left_on_disk(metric, algorithm, threads)

        self.n_rows, self.n_columns = rows.shape
        self.size, self.is_sparse = rows.size, isinstance(rows, SparseRows)
        self.metric = _fit_metric(metric, rows, sample_weight, n_jobs)
        self._n_rows_built = self.n_rows
        self.copies, rows = self._collapsed(rows) if isinstance(algorithm, str) else (None, rows)

        if self._unread:
            self.algorithm, self._pending = str(algorithm), (rows, threads)
            return
        if isinstance(self.metric, GeodesicMetric) and isinstance(algorithm, str):
            steps = partial(
                searcher, metric=self.metric.step, algorithm=algorithm, n_jobs=n_jobs, copy=False
            )
            self.index = Geodesic(rows, self.metric, steps, threads)
        elif isinstance(algorithm, HnswSpec) and algorithm.built:
            self._n_rows_built = linked = len(algorithm.built[0].order)
            self.index = build_index(rows[:linked], self.metric, algorithm, threads)
            if linked < len(rows):
                self.index = self._layered(rows[linked:], "auto", threads)
        else:
            self.index = build_index(rows, self.metric, algorithm, threads)
        self.algorithm = self.index.name

    def _left_on_disk(
        self, metric: Metric, algorithm: Algorithm, threads: int
    ) -> tuple[Rows, Algorithm]:
        """The mapped rows and an index that suits them. They are checked, unless that may wait."""
        rows, mapping = rows_in_place(np.asarray(self._mapped)), mapping_of(self._mapped)
        if isinstance(algorithm, str):
            algorithm = algorithm_on_disk(rows.shape, metric, algorithm)
        if isinstance(mapping, UnverifiedMmap) and mapping.may_wait and isinstance(algorithm, str):
            self._unread, mapping.is_awaited = mapping, True
        else:
            check_in_place(rows, metric, threads)
        return rows, algorithm

    def _collapsed(self, rows: Any) -> tuple[DuplicateGroups | None, Any]:
        """The groups of identical rows, if those are common, and the rows to index."""
        if (
            self.is_sparse
            or self.metric.input_kind is InputKind.DISTANCES
            or not copies_are_common(rows)
        ):
            return None, rows
        if self._mapped is None:
            copies = DuplicateGroups(rows)
            return copies, rows[copies.first_rows()]
        if not self._mapped.flags.c_contiguous:
            return None, rows
        copies = DuplicateGroups(self._mapped)
        return copies, some_of(rows, copies.first_rows())

    @cached_property
    def index(self) -> Index:
        """Built here only for a model that was opened without being read."""
        assert self._unread is not None
        rows, threads = self._pending
        self._unread.verify()
        check_in_place(rows, self.metric, threads)
        return build_index(rows, self.metric, self.algorithm, threads)

    def take(self, positions: slice | Positions) -> Points:
        return self.index.take(self.copies.group_of[positions] if self.copies else positions)

    def all_rows(self) -> Points:
        """Rows that are all on disk stay there, in their own type."""
        _ = self.index  # checks them, if that is still to do
        if self._mapped is not None and len(self._mapped) == self.n_rows:
            return self._mapped
        return self.take(slice(None))

    def checked_rows(self, rows: Any, n_jobs: int | None) -> Points:
        """A copy of new rows, in the form of the others."""
        _check_count(self.n_rows + rows.shape[0])
        rows = checked_points(rows, "new rows", self.metric, _threads(self.metric, n_jobs), True)
        return SparseRows.of(rows) if self.is_sparse else dense(rows)

    def is_outgrown_by(self, count: int) -> bool:
        """Whether so many more rows make it worth indexing all anew."""
        added = self.n_rows + count - self._n_rows_built
        return self._mapped is None and added * SHRINKING > self._n_rows_built

    def with_rows(self, rows: Points, algorithm: Algorithm, n_jobs: int | None) -> "IndexStore":
        more = copy.copy(self)
        exact = algorithm if isinstance(algorithm, str) else "auto"
        more.index = self._layered(rows, exact, _threads(self.metric, n_jobs))
        more.copies = self.copies and self.copies.with_singles(len(rows))
        more.n_rows, more.size = self.n_rows + len(rows), self.size + rows.size
        return more

    def _layered(self, rows: Points, algorithm: str, threads: int) -> SegmentedIndex:
        def build(rows: Points) -> Segment:
            metric = self.metric.fitted(rows)
            return Segment(build_index(rows, metric, algorithm, threads), metric)

        index = self.index
        layers = (
            index
            if isinstance(index, SegmentedIndex)
            else SegmentedIndex([Segment(index, self.metric)])
        )
        return layers.with_rows(rows, build)


def _fit_metric(metric: Metric, rows: Any, weights: Floats | None, n_jobs: int | None) -> Metric:
    """Learn the distance's scales from the rows that have weight, and then suit it to all rows."""
    if metric.learns_scales:
        weighted = rows
        if weights is not None and not weights.all():
            positions = np.flatnonzero(weights)
            weighted = some_of(rows, positions) if is_on_disk(rows) else rows[positions]
        with limit_blas(n_jobs):
            metric = metric.fitted(weighted)
    return metric.fitted(rows)


def _threads(metric: Metric, n_jobs: int | None) -> int:
    return thread_count(n_jobs) if metric.is_thread_safe else 1


def _check_count(count: int) -> None:
    if not 0 < count <= MAX_ROWS:
        raise ValueError(f"Search needs 1 to {MAX_ROWS:,} training rows, not {count:,}.")
