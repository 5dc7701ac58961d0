"""The HNSW index. The graph proposes candidates, which are reranked by their exact distances.

So a neighbour may be missed, but each distance is the true one, and the order is the usual one.
Radius queries and a large k go to an exact scan, which is built when it is first needed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._jit.gather import GATHERED_ROWS
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Norm
from nearkin.metrics.rerankers import NormReranker, measure_listed
from nearkin.search.collector import Collector, nearest_collector, offer_pairs, sorted_nearest
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.hnsw.faiss_graph import FaissGraph, Links
from nearkin.search.indexes.scan.index import ScanIndex
from nearkin.search.mapped import LazyRows, Rows, unwritable

MIN_ROWS_PER_NEIGHBOR = 20  # with fewer, a graph search would read most of the table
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
        if k == 0 or k * MIN_ROWS_PER_NEIGHBOR > len(params.order):
            return self._exact.collect(queries, found)
        count = -(-k // GATHERED_ROWS) * GATHERED_ROWS
        # Ties and transforms ask for a few more neighbours, which need no larger efSearch.
        ef_search = params.ef_search * max(params.k, k - 3) // params.k
        nodes = self.graph.search(queries, count, ef_search)
        picks = params.order[nodes].astype(np.int64)
        distances = self._measure(queries, picks)
        is_short = nodes[:, k - 1] < 0
        query_ids, places = np.nonzero((nodes >= 0) & ~is_short[:, None])
        _offer(found, query_ids, distances[query_ids, places], picks[query_ids, places])
        if is_short.any():
            exact = nearest_collector(int(is_short.sum()), k)
            self._exact.collect(self.prepare_queries(queries[is_short]), exact)
            _offer(found, np.flatnonzero(is_short).repeat(k), *sorted_nearest(exact))
        return picks.size

    def _measure(self, queries: Floats, picks: Positions) -> Floats:
        rows, distances = self._rows, np.empty(picks.shape)
        if isinstance(rows, LazyRows):
            rows, picks = rows[picks.ravel()], np.arange(picks.size).reshape(picks.shape)
        _measure_lists(NormReranker(self._norm), queries, rows, picks, distances)
        return distances

    @cached_property
    def _exact(self) -> ScanIndex:
        return ScanIndex(self._rows, self._norm, threads=1)


def _offer(found: Collector, query_ids: Positions, distances: Floats, rows: Positions) -> None:
    offer_pairs(found, query_ids.flatten(), distances.flatten(), rows.flatten())


@kernel
def _measure_lists(
    reranker: NormReranker, queries: Floats, rows: Array, picks: Positions, out: Floats
) -> None:
    for query in range(len(queries)):
        own = picks[query]
        measure_listed(reranker, queries[query], rows, own, own, len(own), out[query])
