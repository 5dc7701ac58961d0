"""Holds a searcher's training rows: it checks them, groups duplicates and has them indexed."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from nearkin._jit.blas import limit_blas
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.search.duplicates import DuplicateGroups, duplicates_are_common
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.segmented import SEGMENT_RATIO
from nearkin.search.mapped import (
    COMPACT_TYPES,
    Rows,
    UnverifiedMmap,
    as_floats,
    is_compact,
    is_on_disk,
    lazy_subset,
    mapping_of,
)
from nearkin.search.planner import (
    Algorithm,
    algorithm_on_disk,
    build_index,
    can_stay_on_disk,
    check_algorithm,
    extend_index,
)
from nearkin.search.validation import MAX_ROWS, check_in_place, checked_points, rows_in_place


class IndexStore:
    """The training rows and their index. It is immutable: `with_rows` returns a new store."""

    algorithm: str
    _pending: tuple[Any, int]  # the rows and threads for an index that is still to be built

    def __init__(
        self,
        given: Any,
        metric: Metric,
        algorithm: Algorithm,
        n_jobs: int | None,
        must_copy: bool,
        sample_weight: Floats | None,
    ) -> None:
        check_algorithm(algorithm)
        _check_count(given.shape[0])
        threads = metric.thread_count(n_jobs)
        stays_on_disk = not must_copy and can_stay_on_disk(metric) and mapping_of(given)
        self._mapped = given if stays_on_disk else None
        self._unverified: UnverifiedMmap | None = None
        rows: Any
        if self._mapped is None:
            rows = checked_points(given, "training rows", metric, threads, must_copy, compact=True)
        else:
            rows, algorithm = self._open_mapped(metric, algorithm, threads)

        self.n_rows, self.n_columns = rows.shape
        self._dtype = getattr(rows, "dtype", np.float64)  # one that holds every row exactly
        self.size, self.is_sparse = rows.size, isinstance(rows, SparseRows)
        self.metric = _fit_metric(metric, as_floats(rows), sample_weight, n_jobs)
        self.duplicates, rows = (
            self._group_duplicates(rows) if isinstance(algorithm, str) else (None, rows)
        )

        if self._unverified:
            self.algorithm, self._pending = str(algorithm), (rows, threads)
        else:
            self.index = build_index(rows, self.metric, algorithm, threads)
            self.algorithm = self.index.name

    def _open_mapped(
        self, metric: Metric, algorithm: Algorithm, threads: int
    ) -> tuple[Rows, Algorithm]:
        """Return the memory-mapped rows and the algorithm that suits them.

        The rows are checked now, unless they are a model file's, which are checked on first use.
        """
        rows, mapping = rows_in_place(np.asarray(self._mapped)), mapping_of(self._mapped)
        if isinstance(algorithm, str):
            algorithm = algorithm_on_disk(rows.shape, metric, algorithm)
        if (
            isinstance(mapping, UnverifiedMmap)
            and mapping.can_defer_check
            and isinstance(algorithm, str)
        ):
            self._unverified, mapping.is_check_deferred = mapping, True
        else:
            check_in_place(rows, metric, threads)
        return rows, algorithm

    def _group_duplicates(self, rows: Any) -> tuple[DuplicateGroups | None, Any]:
        """Return the groups of duplicates, if they are common, and the rows to index."""
        if (
            self.is_sparse
            or self.metric.input_kind is InputKind.DISTANCES
            or not duplicates_are_common(rows)
        ):
            return None, rows
        if self._mapped is None:
            duplicates = DuplicateGroups(rows)
            return duplicates, rows[duplicates.first_rows()]
        if not self._mapped.flags.c_contiguous:
            return None, rows
        duplicates = DuplicateGroups(self._mapped)
        return duplicates, lazy_subset(rows, duplicates.first_rows())

    @cached_property
    def index(self) -> BaseIndex:
        """The index. That of a memory-mapped model file is built on first use."""
        assert self._unverified is not None
        rows, threads = self._pending
        self._unverified.verify()
        check_in_place(rows, self.metric, threads)
        return build_index(rows, self.metric, self.algorithm, threads)

    def take(self, positions: slice | Positions) -> Points:
        rows = self._stored(positions)
        return rows.astype(np.float32) if is_compact(rows) else rows

    def _stored(self, positions: slice | Positions) -> Points:
        return self.index.take(
            self.duplicates.group_of[positions] if self.duplicates else positions
        )

    def all_rows(self) -> Points:
        """Return all the rows. Compact ones keep their type, and mapped ones stay on disk."""
        _ = self.index  # checks them, if that is still to do
        if self._mapped is not None and len(self._mapped) == self.n_rows:
            return self._mapped
        rows = self._stored(slice(None))
        return np.asarray(rows, self._dtype) if self._dtype in COMPACT_TYPES else rows

    def checked_rows(self, rows: Any, n_jobs: int | None) -> Points:
        """Check new rows, and return a copy that is dense or sparse like the others."""
        _check_count(self.n_rows + rows.shape[0])
        threads = self.metric.thread_count(n_jobs)
        rows = checked_points(rows, "new rows", self.metric, threads, copy=True, compact=True)
        return SparseRows.of(rows) if self.is_sparse else dense(rows)

    def is_outgrown_by(self, count: int) -> bool:
        """Whether `count` more rows make it worth building the index again."""
        if self._mapped is not None:
            return False
        n_appended = self.index.n_appended
        return (n_appended + count) * SEGMENT_RATIO > self.n_rows - n_appended

    def with_rows(self, rows: Points, algorithm: Algorithm, n_jobs: int | None) -> "IndexStore":
        more = copy.copy(self)
        threads = self.metric.thread_count(n_jobs)
        more.index = extend_index(self.index, rows, self.metric, algorithm, threads)
        more.duplicates = self.duplicates and self.duplicates.with_new_rows(len(rows))
        more._dtype = np.result_type(self._dtype, getattr(rows, "dtype", np.float64))
        more.n_rows, more.size = self.n_rows + len(rows), self.size + rows.size
        return more


def _fit_metric(metric: Metric, rows: Any, weights: Floats | None, n_jobs: int | None) -> Metric:
    """Fit the distance. Rows of weight 0 do not count for its scales."""
    if metric.learns_scales:
        weighted = rows
        if weights is not None and not weights.all():
            positions = np.flatnonzero(weights)
            weighted = lazy_subset(rows, positions) if is_on_disk(rows) else rows[positions]
        with limit_blas(n_jobs):
            metric = metric.fitted(weighted)
    return metric.fitted(rows)


def _check_count(count: int) -> None:
    if not 0 < count <= MAX_ROWS:
        raise ValueError(f"Search needs 1 to {MAX_ROWS:,} training rows, not {count:,}.")
