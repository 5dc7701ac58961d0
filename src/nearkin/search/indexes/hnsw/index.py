"""The HNSW index. The graph proposes candidates, which are reranked by their exact distances.

So a neighbour may be missed, but each distance is the true one, and the order is the usual one.
Radius queries and a large k go to an exact scan, which is built when it is first needed.

Under a filter, the graph is asked for more neighbours, enough that k of them should be allowed. A
query that gets fewer goes to the scan, as all do if the filter is narrow. faiss's selector would
instead fill the list from the fringe of its search, and lose recall wherever the rows around a
query are excluded.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._jit.gather import GATHERED_ROWS
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Norm
from nearkin.metrics.rerankers import NormReranker, measure_listed
from nearkin.search.collector import Collector, copy_of, offer_pairs, write_back
from nearkin.search.filters.row_filter import RowFilter
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.hnsw.faiss_graph import FaissGraph, Links
from nearkin.search.indexes.scan.index import ScanIndex
from nearkin.search.mapped import LazyRows, Rows, unwritable

MIN_ROWS_PER_NEIGHBOR = 20  # with fewer, a graph search would read most of the table
MIN_ALLOWED_SHARE = 0.1  # of the rows; under a narrower filter, the scan is faster
_ROWS_SAMPLED = 512
_VALUES_PER_TASK = 1 << 22


class HnswParams(NamedTuple):
    """The efSearch that `tune_ef` chose, and the recall that it measured among k neighbours."""

    k: int
    ef_search: int  # how many candidates a search keeps: faiss's efSearch
    recall: float
    order: Array  # (nodes,) int32: the row of each node


@dataclass(frozen=True)
class HnswSpec:
    """A request for an HNSW index: the recall to reach among k, or a stored graph that did."""

    k: int
    recall: float
    built: tuple[HnswParams, Links] | None = None


class HnswIndex(BaseIndex):
    """An HNSW graph, with the rows for reranking."""

    name = "hnsw"

    def __init__(self, rows: Rows, norm: Norm, graph: FaissGraph, params: HnswParams) -> None:
        self.shape, self._rows, self._norm = rows.shape, unwritable(rows), norm
        self.graph, self.params = graph, params
        self.queries_per_task = min(
            512, max(1, _VALUES_PER_TASK // (params.ef_search * rows.shape[1]))
        )

    @property
    def approximate(self) -> "HnswIndex":
        return self

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def collect(self, queries: Floats, found: Collector) -> int:
        k, params = found.k, self.params
        row_filter = found.row_filter.from_row(found.first_row)
        n_asked = self._n_to_ask(k, row_filter) if row_filter.is_active else k
        if k == 0 or n_asked * MIN_ROWS_PER_NEIGHBOR > len(params.order):
            return self._exact.collect(queries, found)
        count = -(-k // GATHERED_ROWS) * GATHERED_ROWS
        # Ties and transforms ask for a few more neighbours, which need no larger efSearch.
        ef_search = params.ef_search * max(params.k, n_asked - 3) // params.k
        nodes = self.graph.search(queries, max(count, n_asked), ef_search)
        if row_filter.is_active:
            nodes[~row_filter.allowed(np.arange(len(nodes))[:, None], params.order[nodes])] = -1
            first = np.argsort(nodes < 0, axis=1, kind="stable")[:, :count]
            nodes = np.take_along_axis(nodes, first, axis=1)
        picks = params.order[nodes].astype(np.int64)
        distances = self._measure(queries, picks)
        is_short = nodes[:, k - 1] < 0
        query_ids, ranks = np.nonzero((nodes >= 0) & ~is_short[:, None])
        offer_pairs(found, query_ids.copy(), distances[query_ids, ranks], picks[query_ids, ranks])
        if len(short := np.flatnonzero(is_short)):
            exact = copy_of(found, short)
            self._exact.collect(self.prepare_queries(queries[short]), exact)
            write_back(found, short, exact)
        return picks.size

    def _n_to_ask(self, k: int, row_filter: RowFilter) -> int:
        """How many neighbours nearly always hold k allowed ones. It is all, for a narrow filter."""
        queries = np.arange(len(row_filter.ranges))[:, None]
        # The nodes are in random order.
        share = row_filter.allowed(queries, self.params.order[:_ROWS_SAMPLED]).mean()
        if share < MIN_ALLOWED_SHARE:
            return self.shape[0]
        return math.ceil((k + 3 * math.sqrt(k * (1 - share))) / share)

    def _measure(self, queries: Floats, picks: Positions) -> Floats:
        rows, distances = self._rows, np.empty(picks.shape)
        if isinstance(rows, LazyRows):
            rows, picks = rows[picks.ravel()], np.arange(picks.size).reshape(picks.shape)
        _measure_lists(NormReranker(self._norm), queries, rows, picks, distances)
        return distances

    @cached_property
    def _exact(self) -> ScanIndex:
        return ScanIndex(self._rows, self._norm, threads=1)


@kernel
def _measure_lists(
    reranker: NormReranker, queries: Floats, rows: Array, picks: Positions, out: Floats
) -> None:
    for query in range(len(queries)):
        own = picks[query]
        measure_listed(reranker, queries[query], rows, own, own, len(own), out[query])
