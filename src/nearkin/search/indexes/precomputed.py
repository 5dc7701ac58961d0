"""Reads neighbours from a matrix of distances that the user computed."""

from typing import Any

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, SparseRows
from nearkin.search.collector import Collector, offer_pairs, offer_tile
from nearkin.search.indexes.base import TraversalIndex


class PrecomputedIndex(TraversalIndex):
    """Holds the distances among the training rows, for leave-one-out queries."""

    name = "brute"
    queries_per_task = 4096

    def __init__(self, rows: Points) -> None:
        self.shape, self._rows = rows.shape, rows

    def take(self, positions: slice | Positions) -> Points:
        return self._rows[positions]

    def prepare_queries(self, queries: Points) -> Any:
        return queries if isinstance(queries, SparseRows) else super().prepare_queries(queries)

    def max_task_size(self, queries: Points) -> int:
        is_sparse = isinstance(queries, SparseRows)
        return self.queries_per_task if is_sparse else super().max_task_size(queries)

    def distance_tile(self, metric: Metric, queries: Any, block: slice) -> Floats:
        return (
            super().distance_tile(metric, queries, block)
            if isinstance(queries, SparseRows)
            else queries
        )

    def collect(self, queries: Any, found: Collector) -> int:
        if not isinstance(queries, SparseRows):
            offer_tile(found, read_only(queries), 0)
            return 0
        graph = queries.matrix
        counts = np.diff(graph.indptr)
        query_ids = np.repeat(np.arange(len(queries)), counts)
        offer_pairs(found, query_ids, graph.data.copy(), graph.indices.astype(np.int64))
        row_filter = found.row_filter.from_row(found.first_row)
        # A query with fewer than k entries gets the first rows that are not stored, at infinity.
        for query in np.flatnonzero(found.bounds == np.inf) if found.k else ():
            stored = graph.indices[graph.indptr[query] : graph.indptr[query + 1]]
            if row_filter.is_active:
                rows = np.flatnonzero(row_filter.allowed(int(query), np.arange(self.shape[0])))
            else:
                rows = np.arange(min(self.shape[0], found.k + len(stored)))
            others = np.setdiff1d(rows[: found.k + len(stored)], stored, assume_unique=True)
            offer_pairs(found, np.full(len(others), query), np.full(len(others), np.inf), others)
        return 0
