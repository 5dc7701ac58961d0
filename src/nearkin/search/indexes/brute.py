"""Brute force: the metric computes a tile of distances, and the collector reads it."""

import math
from typing import Any

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.callable import PythonFunction
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.search.collector import Collector, offer_tile
from nearkin.search.indexes.base import PAIRS_PER_TILE, BaseIndex
from nearkin.search.mapped import Rows, unwritable

_VALUES_PER_BLOCK = 1 << 20


class _TiledIndex(BaseIndex):
    """An index that offers every row, one tile at a time."""

    name = "brute"
    _metric: Metric

    def collect(self, queries: Any, found: Collector) -> int:
        for block in self.row_blocks(len(queries)):
            checkpoint()
            offer_tile(
                found, read_only(self.distance_tile(self._metric, queries, block)), block.start
            )
        return len(queries) * self.shape[0]


class BruteForceIndex(_TiledIndex):
    """Measures every pair of a query and a dense row."""

    def __init__(self, rows: Rows, metric: Metric, threads: int = 1) -> None:
        self.shape, self._metric = rows.shape, metric
        self.queries_per_task = max(128, PAIRS_PER_TILE // len(rows))
        first, blocks = rows[:1], chunk_slices(len(rows), _VALUES_PER_BLOCK // rows.shape[1])
        if metric.pack(first) is not first:
            rows = np.concatenate(run(lambda block: metric.pack(rows[block]), blocks, threads))
        self._packed = unwritable(rows)

    def take(self, positions: slice | Positions) -> Array:
        return self._metric.unpack(self._packed[positions])

    def row_blocks(self, n_queries: int) -> list[slice]:
        if self._packed.shape[1] < self.shape[1]:  # packed rows are small, and soon measured
            return chunk_slices(self.shape[0], 2 * PAIRS_PER_TILE // max(8, n_queries), multiple=16)
        return super().row_blocks(n_queries)

    def distance_tile(self, metric: Metric, queries: Floats, block: slice) -> Floats:
        tile = np.empty((len(queries), block.stop - block.start))
        metric.pairwise_into(queries, self._packed[block], tile)
        return tile


class SparseBruteForceIndex(_TiledIndex):
    """Measures every pair of a query and a sparse row.

    It makes each tile dense. Where the distance allows, only the columns in use take part.
    """

    def __init__(self, rows: SparseRows, metric: Metric) -> None:
        self.shape, self._rows, self._metric = rows.shape, rows, metric
        side = _VALUES_PER_BLOCK // rows.shape[1]
        if metric.on_columns(np.arange(1)) is not None:
            # The columns in use, and with them the cost of a pair, grow with the tile's side.
            side = max(side, math.isqrt(_VALUES_PER_BLOCK * len(rows) // (4 * max(1, rows.size))))
        self.queries_per_task = min(max(1, side), 256)

    def take(self, positions: slice | Positions) -> SparseRows:
        return self._rows[positions]

    def prepare_queries(self, queries: Points) -> SparseRows:
        return SparseRows.of(queries)

    def max_task_size(self, queries: Points) -> int:
        return self.queries_per_task

    def row_blocks(self, n_queries: int) -> list[slice]:
        return chunk_slices(self.shape[0], self.queries_per_task, multiple=16)

    def distance_tile(self, metric: Metric, queries: SparseRows, block: slice) -> Floats:
        rows = self._rows[block]
        tile = np.empty((len(queries), len(rows)))
        if isinstance(metric, PythonFunction):
            metric.sparse_pairwise_into(queries, rows, tile)
            return tile
        used = np.unique(np.concatenate([[0], queries.matrix.indices, rows.matrix.indices]))
        if (narrowed := metric.on_columns(used)) is None:
            left, right = dense(queries), dense(rows)
        else:
            metric, left, right = narrowed, queries.on_columns(used), rows.on_columns(used)
        metric.pairwise_into(read_only(left), read_only(metric.pack(right)), tile)
        return tile
