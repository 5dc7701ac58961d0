"""Brute force in one kernel, for the few rows that were last added to a served index.

It is built in a moment, and costs a single query far less time in Python than tiles do.
"""

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._jit.gather import GATHERED_ROWS, kernel_rows
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.rerankers import Reranker, measure_listed, prepare_query
from nearkin.search.collector import Collector, is_allowed, offer
from nearkin.search.indexes.base import BaseIndex

MAX_SMALL_ROWS = 256


class SmallIndex(BaseIndex):
    """Measures every allowed row, with a reranker."""

    name = "brute"
    queries_per_task = 1024

    def __init__(self, rows: Array, reranker: Reranker) -> None:
        self.shape, self._rows, self._reranker = rows.shape, rows, reranker

    def lists_rows(self, k: int, n_queries: int) -> bool:
        return True

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def collect(self, queries: Floats, found: Collector) -> int:
        length = len(self._rows) + GATHERED_ROWS
        scratch = np.zeros(length, np.int64), np.empty(length)
        return _measure_all(
            self._reranker, kernel_rows(self._rows), queries.copy(), found, *scratch
        )


@kernel
def _measure_all(
    reranker: Reranker,
    rows: Array,
    queries: Floats,
    found: Collector,
    picks: Positions,
    distances: Floats,
) -> int:
    measured = 0
    for query in range(len(queries)):
        count = 0
        for row in range(len(rows)):
            picks[count] = row
            count += is_allowed(found, query, row)
        prepare_query(reranker, queries[query])
        measure_listed(reranker, queries[query], rows, picks, picks, count, distances)
        for pick in range(count):
            offer(found, query, distances[pick], picks[pick])
        measured += count
    return measured
