"""The interface that every index implements."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._jit.threads import chunk_slices
from nearkin._state.fields import State
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, dense
from nearkin.search.collector import Collector, radius_collector
from nearkin.search.mapped import as_floats

PAIRS_PER_TILE = 1 << 16
_VALUES_PER_TILE = 1 << 23  # pairs x columns: a fraction of a second for the slowest distances
_QUERY_VALUES_PER_TASK = 1 << 20


class BaseIndex(ABC):
    """Training rows, arranged for search. Nothing else holds a copy of the rows."""

    name: str
    shape: tuple[int, ...]
    queries_per_task: int
    reorders_queries = False  # whether `query_order` can return an order
    n_appended = 0  # rows that were added after it was built

    @property
    def approximate(self) -> Any:
        """The HNSW index inside this one, or None if it is exact."""
        return None

    def lists_rows(self, k: int, n_queries: int) -> bool:
        """Whether this search would read only the rows that a narrow filter lists."""
        return False

    def can_self_join(self, k: int) -> bool:
        """Whether `self_join` would be faster than a search for each row."""
        return False

    def self_join(self, k: int, threads: int) -> tuple[Floats, Positions, Positions]:
        """Return each row's k nearest distances and rows, and the rows that it left unanswered."""
        raise NotImplementedError

    def get_codes(self) -> State | None:
        """What a file can keep of this index, so that `build_index` need not compute it again."""
        return None

    @abstractmethod
    def take(self, positions: slice | Positions) -> Points:
        """The rows at these positions. Those of a compact type may come back as float32."""

    def prepare_queries(self, queries: Points) -> Any:
        """Convert a task's queries to the form that `collect` and `distance_tile` read."""
        return read_only(dense(queries).astype(np.float64, copy=False))

    def max_task_size(self, queries: Points) -> int:
        """The most queries that one thread should take at a time."""
        return min(self.queries_per_task, _QUERY_VALUES_PER_TASK // self.shape[1])

    @abstractmethod
    def collect(self, queries: Any, found: Collector) -> int:
        """Offer every row that may be in an answer, and return the number of pairs measured.

        It runs on the calling thread alone.
        """

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        """An order in which these queries are answered faster, if there is one."""
        return None

    def tiles(self, queries: Points) -> list[tuple[slice, slice]]:
        """Cut the matrix of all distances into tiles, as (queries, rows)."""
        return [
            (batch, block)
            for batch in chunk_slices(len(queries), min(256, self.max_task_size(queries)))
            for block in self.row_blocks(batch.stop - batch.start)
        ]

    def row_blocks(self, n_queries: int) -> list[slice]:
        """Cut the rows into blocks whose distances to the queries fit in the CPU's cache."""
        pairs = min(PAIRS_PER_TILE, _VALUES_PER_TILE // self.shape[1])
        return chunk_slices(self.shape[0], min(pairs // n_queries, pairs // 8), multiple=16)

    def distance_tile(self, metric: Metric, queries: Any, block: slice) -> Floats:
        """The distance from each query to each row of a block."""
        tile, rows = np.empty((len(queries), block.stop - block.start)), dense(self.take(block))
        metric.pairwise_into(queries, read_only(metric.pack(as_floats(rows)[:])), tile)
        return tile


class TraversalIndex(BaseIndex):
    """An index that visits rows in its own order, so that a tile must span all rows."""

    def tiles(self, queries: Points) -> list[tuple[slice, slice]]:
        longest = min(self.max_task_size(queries), 4 * PAIRS_PER_TILE // self.shape[0])
        return [(batch, slice(0, self.shape[0])) for batch in chunk_slices(len(queries), longest)]

    def distance_tile(self, metric: Metric, queries: Any, block: slice) -> Floats:
        tile = np.full((len(queries), self.shape[0]), np.inf)
        found = radius_collector(np.full(len(queries), np.inf), tile.size)
        self.collect(queries, found)
        query_ids, rows, distances = found.log[: found.hit_counts[-1]].T
        tile[query_ids.astype(np.intp), rows.astype(np.intp)] = distances
        return tile
