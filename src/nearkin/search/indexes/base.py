"""What the searcher asks of an index."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, dense
from nearkin.search.collector import Collector, radius_collector

TIE_TOLERANCE = 1e-12  # relative: distances or votes this close count as equal
PAIRS_PER_TILE = 1 << 16
_VALUES_PER_TILE = 1 << 23  # pairs x columns: a fraction of a second for the slowest distances
_QUERY_VALUES_PER_TASK = 1 << 20


class Index(ABC):
    """Training rows, arranged for search. An index is the only holder of its rows."""

    name: str
    shape: tuple[int, ...]
    queries_a_task: int
    likes_order = False  # whether `query_order` can give one

    @property
    def approximate(self) -> Any:
        """The HNSW index that answers for this one, if one does."""
        return None

    @abstractmethod
    def take(self, positions: slice | Positions) -> Points:
        """The rows at these positions."""

    def prepare_queries(self, queries: Points) -> Any:
        """A task's queries in the form that `collect` and `fill` read."""
        return read_only(dense(queries).astype(np.float64, copy=False))

    def task_length(self, queries: Points) -> int:
        """How many of these queries one task should take at most."""
        return min(self.queries_a_task, _QUERY_VALUES_PER_TASK // self.shape[1])

    @abstractmethod
    def collect(self, queries: Any, found: Collector) -> int:
        """Offer every row that may matter, on one thread. Returns how many pairs were measured."""

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        """An order in which these queries are answered faster, if there is one."""
        return None

    def tiles(self, queries: Points) -> list[tuple[slice, slice]]:
        """The batches of queries and blocks of rows in which all distances are filled."""
        return [
            (batch, block)
            for batch in chunk_slices(len(queries), min(256, self.task_length(queries)))
            for block in self.row_blocks(batch.stop - batch.start)
        ]

    def row_blocks(self, n_queries: int) -> list[slice]:
        """Blocks of rows whose distances to the queries stay in cache and are soon computed."""
        pairs = min(PAIRS_PER_TILE, _VALUES_PER_TILE // self.shape[1])
        return chunk_slices(self.shape[0], min(pairs // n_queries, pairs // 8), multiple=16)

    def fill(self, metric: Metric, queries: Any, block: slice) -> Floats:
        """The distance from each query to each row of a block."""
        tile = np.empty((len(queries), block.stop - block.start))
        metric.fill(queries, read_only(metric.pack(dense(self.take(block)))), tile)
        return tile


class WalkedIndex(Index):
    """An index that meets the rows in an order of its own, and so fills whole lines at once."""

    def tiles(self, queries: Points) -> list[tuple[slice, slice]]:
        longest = min(self.task_length(queries), 4 * PAIRS_PER_TILE // self.shape[0])
        return [(batch, slice(0, self.shape[0])) for batch in chunk_slices(len(queries), longest)]

    def fill(self, metric: Metric, queries: Any, block: slice) -> Floats:
        tile = np.full((len(queries), self.shape[0]), np.inf)
        found = radius_collector(np.full(len(queries), np.inf), tile.size)
        self.collect(queries, found)
        owners, rows, distances = found.log[: found.hit_counts[-1]].T
        tile[owners.astype(np.intp), rows.astype(np.intp)] = distances
        return tile
