"""Measures every pair: the metric fills a tile of distances, and the collector reads it."""

import numpy as np

from nearkin._base import Array, Floats, Positions
from nearkin._jit.compile import kernel, read_only
from nearkin._jit.threads import checkpoint, spans
from nearkin.metrics import Metric
from nearkin.search.collector import Collector, offer
from nearkin.search.index import Index

_PAIRS_A_TILE = 1 << 16
_VALUES_A_TILE = 1 << 23  # pairs x columns: a fraction of a second for the slowest distances


class Brute(Index):
    name = "brute"

    def __init__(self, rows: Array, metric: Metric) -> None:
        self._rows, self._metric = read_only(rows), metric
        self.queries_a_task = max(64, _PAIRS_A_TILE // len(rows))

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def collect(self, queries: Floats, found: Collector) -> int:
        for block in row_blocks(len(self._rows), queries):
            checkpoint()
            tile = np.empty((len(queries), block.stop - block.start))
            self._metric.fill(queries, self._rows[block], tile)
            _offer_tile(tile, block.start, found)
        return len(queries) * len(self._rows)


def row_blocks(n_rows: int, queries: Floats) -> list[slice]:
    """Blocks of rows whose distances to the queries stay in cache and are soon computed."""
    return spans(n_rows, min(_PAIRS_A_TILE // len(queries), _VALUES_A_TILE // queries.size), 1, 8)


@kernel
def _offer_tile(tile: Floats, first_row: int, found: Collector) -> None:
    for query in range(len(tile)):
        bound = found.bounds[query]
        for row in range(tile.shape[1]):
            if tile[query, row] <= bound:
                offer(found, query, tile[query, row], first_row + row)
                bound = found.bounds[query]
