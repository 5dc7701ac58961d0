"""Decides which filtered queries search the whole index, and which a temporary one.

A filter alone saves little: a scan still reads every row, and a tree reads more of them, since it
must go farther for k allowed ones. So the queries are sorted by their ranges and cut into runs, and
a run may copy just the rows that it can return. A copy pays if many queries share it, or if it is
small. Each run is halved for as long as that lowers the estimated cost.

Costs are rough nanoseconds on one core. They decide only the speed, and never the answer.
"""

from typing import NamedTuple

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import dense
from nearkin.search.filters.row_filter import RowFilter
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.brute import SparseBruteForceIndex
from nearkin.search.indexes.hnsw.index import MIN_ALLOWED_SHARE
from nearkin.search.indexes.inverted import InvertedIndex
from nearkin.search.indexes.scan.by_row import LISTING_COST
from nearkin.search.indexes.segmented import SegmentedIndex
from nearkin.search.ragged import offsets_of

_RUN_COST, _BUILD_COST = 100_000, 1_500_000  # whatever the number of rows
_MAX_COPIED_VALUES = 1 << 24
_MAX_SHARE_FOR_ONE = 0.1  # of the rows; a single query gains nothing from a larger copy
_READING_COST = 5  # one pass over all rows takes as long as this many more queries in it
_MAX_QUERIES_ALWAYS_LISTED = 16  # with fewer, a copy costs more than a scan's own list of rows


class Run(NamedTuple):
    """Queries that are searched together."""

    queries: Positions
    algorithm: str | None  # of their temporary index, or None if they search the whole one
    cost: float


def needs_plan(
    index: BaseIndex, metric: Metric, row_filter: RowFilter, k: int, n_queries: int
) -> bool:
    """Whether a temporary index is possible, and might gain. For a radius search k is 0."""
    # These two distances depend on rows other than the pair that is measured.
    if index.name == "geodesic" or metric.input_kind is InputKind.DISTANCES:
        return False
    if not len(row_filter.rows_by_key):
        return False
    if n_queries <= _MAX_QUERIES_ALWAYS_LISTED and _lists_rows(index, k, n_queries):
        return False
    return n_queries != 1 or row_filter.counts().max() < _MAX_SHARE_FOR_ONE * len(row_filter.keys)


def plan_runs(
    index: BaseIndex, metric: Metric, row_filter: RowFilter, k: int, has_duplicates: bool
) -> list[Run]:
    """Cut the queries into runs. One that may return no row is in none of them."""
    starts, stops = row_filter.ranges.T
    order = np.flatnonzero(starts < stops)
    if not len(order):
        return []
    if not needs_plan(index, metric, row_filter, k, len(order)):
        return [Run(order, None, np.inf)]
    order = order[np.lexsort((stops[order], starts[order]))]
    starts, stops = starts[order], stops[order]
    counts, n_rows = stops - starts, index.shape[0]

    costs = _Costs(index, metric, k, has_duplicates)
    shares = counts / len(row_filter.keys)
    in_whole = _totals(costs.in_whole(n_rows, shares, _lists_rows(index, k, len(order))))
    inverse_counts = _totals(1 / counts)
    # The rows that each query adds to those of the queries before it.
    reached = np.maximum.accumulate(stops)
    added = offsets_of(reached - np.maximum(starts, np.append(0, reached[:-1])))

    def cheapest(first: int, stop: int) -> tuple[float, list[Run]]:
        n_queries = stop - first
        size = int(reached[first] - starts[first] + added[stop] - added[first + 1])
        share = n_queries / (inverse_counts[stop] - inverse_counts[first]) / size
        cost, algorithm = min(
            [(in_whole[stop] - in_whole[first], None), *costs.copies(size, n_queries, share)],
            key=lambda option: option[0],
        )
        are_alike = starts[first] == starts[stop - 1] and stops[first] == stops[stop - 1]
        if cost > 2 * _RUN_COST and not are_alike:
            middle = (first + stop) // 2
            # A cut between two groups of queries shares no rows.
            boundary = int(starts.searchsorted(starts[middle]))
            middle = boundary if boundary > first + n_queries // 4 else middle
            left, right = cheapest(first, middle), cheapest(middle, stop)
            if left[0] + right[0] < cost:
                return left[0] + right[0], left[1] + right[1]
        return cost, [Run(order[first:stop], algorithm, cost)]

    runs = cheapest(0, len(order))[1]
    rest = [run.queries for run in runs if run.algorithm is None]
    runs = [run for run in runs if run.algorithm]
    return [*runs, Run(np.concatenate(rest), None, np.inf)] if rest else runs


def _totals(values: Floats) -> Floats:
    return np.append(0, np.cumsum(values))


def _first_segment(index: BaseIndex) -> BaseIndex:
    return index.segments[0].search_index if isinstance(index, SegmentedIndex) else index


def _lists_rows(index: BaseIndex, k: int, n_queries: int) -> bool:
    """Whether the index reads only the rows that a narrow filter lists."""
    return _first_segment(index).lists_rows(k, n_queries)


class _Costs:
    """Estimates for an index, and for temporary ones over some of its rows."""

    def __init__(self, index: BaseIndex, metric: Metric, k: int, has_duplicates: bool) -> None:
        self._name, self._k, (n_rows, n_columns) = index.name, k, index.shape
        first = _first_segment(index)
        self._is_sparse = isinstance(first, InvertedIndex | SparseBruteForceIndex)
        self._width: float = n_columns  # the values that a row stores
        self._pair = 1 + 0.25 * n_columns
        self._scanned_row = 0.5 + 0.02 * n_columns
        self._build = float(_BUILD_COST)
        if self._is_sparse:
            sample = index.take(np.arange(0, n_rows, -(-n_rows // 64)))
            self._width = 1 + sample.size / len(sample)
            self._pair = 20 * self._width
            self._build += 10 * min(n_columns, 1 << 20)  # an inverted list for each column
        elif self._name == "brute":
            self._pair = 1 + 0.25 * metric.pack(dense(first.take(slice(0, 1)))).shape[1]
        if not metric.is_thread_safe:  # a Python function
            self._pair += 2000
        # A temporary index would hold every duplicate, and no bound tells those apart.
        self._may_build = self._name != "brute" and not has_duplicates

    def in_whole(self, n_rows: int, shares: Floats, lists_rows: bool) -> Floats:
        """The cost in the whole index of queries that may each return a share of its rows."""
        if lists_rows:
            return n_rows * self._scanned_row * np.minimum(1, LISTING_COST * shares)
        exact = self._in_exact(n_rows, shares)
        if self._name in ("scan", "brute"):
            return exact * (1 + _READING_COST / len(shares))
        if self._name == "hnsw" and self._k:
            in_graph = np.minimum(exact, 5000 * self._k / shares)
            return np.where(shares < MIN_ALLOWED_SHARE, exact, in_graph)
        return exact

    def _in_exact(self, n_rows: int, shares: Floats) -> Floats:
        if self._name == "kd_tree":
            n_read = 4 * 1.5 ** min(self._width, 7) * (self._k + 3)
            # A filter moves the k-th row away, but not a radius.
            shares = shares if self._k else np.ones_like(shares)
            return self._pair * np.minimum(n_rows, n_read / shares)
        if self._name in ("scan", "hnsw"):
            # An excluded row within the bound is looked up, and then passed over.
            return n_rows * self._scanned_row + 2 * np.minimum(n_rows, 10 * self._k / shares)
        per_row = 0.5 + 0.05 * self._width if self._name == "inverted" else self._pair
        return np.full_like(shares, n_rows * per_row)

    def copies(self, size: int, n_queries: int, share: Floats) -> list[tuple[float, str | None]]:
        """The cost of each way to answer queries from a copy of `size` rows, with its algorithm."""
        if size * self._width > _MAX_COPIED_VALUES:
            return []
        copy = _RUN_COST + size * (20 + self._width)
        options: list[tuple[float, str | None]] = [(copy + n_queries * size * self._pair, "brute")]
        build = self._build + size * (100 + 15 * self._width)
        if self._may_build and build < options[0][0]:
            options.append((copy + build + n_queries * float(self._in_exact(size, share)), "auto"))
        return options
