"""The graph proposes rows, which are then measured as in every index.

So a neighbour may be missed, but each distance is the true one, and the order is the usual one.
What a graph cannot answer goes to an exact scan, which is built when it is first needed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import kernel
from nearkin._jit.simd import GATHERED_ROWS
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Norm, measure_listed
from nearkin.search.collector import Collector, nearest_collector, offer_pairs, sorted_nearest
from nearkin.search.indexes.base import Index
from nearkin.search.indexes.hnsw.faiss_graph import FaissGraph, Links
from nearkin.search.indexes.scan.index import Scan
from nearkin.search.mapped import LazyRows, Rows, unwritable

ROWS_PER_PLACE = 20  # with fewer, a graph search would read most of the table
_VALUES_PER_TASK = 1 << 22


class HnswParams(NamedTuple):
    """What a trial found."""

    k: int
    breadth: int  # how many candidates a search keeps: faiss's efSearch
    recall: float
    order: Array  # (nodes,) int32: the row of each node


@dataclass(frozen=True)
class HnswSpec:
    """In place of an algorithm's name: the recall to reach among k, or a graph that reached it."""

    k: int
    recall: float
    built: tuple[HnswParams, Links] | None = None


class Hnsw(Index):
    name = "hnsw"

    def __init__(self, rows: Rows, norm: Norm, graph: FaissGraph, setting: HnswParams) -> None:
        self.shape, self._rows, self._norm = rows.shape, unwritable(rows), norm
        self.graph, self.setting = graph, setting
        self.queries_a_task = min(
            512, max(1, _VALUES_PER_TASK // (setting.breadth * rows.shape[1]))
        )

    @property
    def approximate(self) -> "Hnsw":
        return self

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def collect(self, queries: Floats, found: Collector) -> int:
        k, setting = found.k, self.setting
        if k == 0 or k * ROWS_PER_PLACE > len(setting.order):
            return self._exact.collect(queries, found)
        count = -(-k // GATHERED_ROWS) * GATHERED_ROWS
        # A few more places than were tried, as ties and charts ask for, need no broader search.
        breadth = setting.breadth * max(setting.k, k - 3) // setting.k
        nodes = self.graph.search(queries, count, breadth)
        picks = setting.order[nodes].astype(np.int64)
        distances = self._measure(queries, picks)
        is_short = nodes[:, k - 1] < 0
        owners, places = np.nonzero((nodes >= 0) & ~is_short[:, None])
        _offer(found, owners, distances[owners, places], picks[owners, places])
        if is_short.any():
            exact = nearest_collector(int(is_short.sum()), k)
            self._exact.collect(self.prepare_queries(queries[is_short]), exact)
            _offer(found, np.flatnonzero(is_short).repeat(k), *sorted_nearest(exact))
        return picks.size

    def _measure(self, queries: Floats, picks: Positions) -> Floats:
        rows, distances = self._rows, np.empty(picks.shape)
        if isinstance(rows, LazyRows):
            rows, picks = rows[picks.ravel()], np.arange(picks.size).reshape(picks.shape)
        _measure_lists(self._norm, queries, rows, picks, distances)
        return distances

    @cached_property
    def _exact(self) -> Scan:
        return Scan(self._rows, self._norm, threads=1)


def _offer(found: Collector, owners: Positions, distances: Floats, rows: Positions) -> None:
    offer_pairs(found, owners.flatten(), distances.flatten(), rows.flatten())


@kernel
def _measure_lists(norm: Norm, queries: Floats, rows: Array, picks: Positions, out: Floats) -> None:
    for query in range(len(queries)):
        measure_listed(norm, queries[query], rows, picks[query], picks.shape[1], out[query])
