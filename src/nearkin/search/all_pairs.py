"""The whole matrix of distances, for the distances that cost only a few operations a column.

The rows are cut into blocks, and each block is indexed alone, so that it stays in the CPU's cache.
Each pair is measured as in a search. These distances have the same bits in both directions, so the
matrix of a table against itself is computed on one side of the diagonal, and mirrored.
"""

import math

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Floats
from nearkin.metrics import Metric
from nearkin.metrics.cosine import CosineMetric
from nearkin.metrics.norms import LANES, Minkowski
from nearkin.metrics.points import Points, SparseRows
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.brute import BruteForceIndex
from nearkin.search.indexes.inverted import InvertedIndex
from nearkin.search.validation import checked_points

# The most queries and rows of a tile. An inverted index needs long lists to be fast.
_DENSE_TILE, _SPARSE_TILE = (512, 512), (64, 2048)
_VALUES_PER_TILE = 1 << 30  # pairs x columns: a fraction of a second
_QUERIES_PER_TASK = 4096  # enough to repay the indexing of a block


def is_filled_by_blocks(metric: Metric, rows: Points) -> bool:
    if isinstance(rows, SparseRows) and metric.overlap is None:
        return False
    return isinstance(metric, CosineMetric) or not isinstance(metric.norm, Minkowski | None)


def _index_of(rows: Points, metric: Metric) -> BaseIndex:
    if isinstance(rows, SparseRows):
        return InvertedIndex(rows, metric)
    return BruteForceIndex(rows, metric)


def all_distances(queries: Points, rows: Points, metric: Metric, threads: int) -> Floats:
    """The distance from each query to each row, under a metric that `is_filled_by_blocks`."""
    is_mirrored = queries is rows
    rows = checked_points(rows, "training rows", metric, threads)
    queries = rows if is_mirrored else checked_points(queries, "queries", metric, threads)
    row_size = max(rows.size // len(rows), queries.size // len(queries), 1)
    side = math.isqrt(_VALUES_PER_TILE // row_size) + 1
    is_sparse = isinstance(rows, SparseRows)
    height, width = (min(side, most) for most in (_SPARSE_TILE if is_sparse else _DENSE_TILE))
    out = np.empty((len(queries), len(rows)))

    def fill(task: tuple[slice, slice]) -> None:
        span, block = task
        some = rows[block]
        index = _index_of(some, metric)
        for first in range(span.start, span.stop, height):
            checkpoint()
            batch = slice(first, min(first + height, span.stop))
            prepared = index.prepare_queries(queries[batch])
            out[batch, block] = tile = index.distance_tile(metric, prepared, slice(0, len(some)))
            if is_mirrored and batch.stop > block.stop:
                out[block, batch] = tile.T

    tasks = []
    for block in chunk_slices(len(rows), width, multiple=LANES):
        first = block.start if is_mirrored else 0
        spans = chunk_slices(len(queries) - first, _QUERIES_PER_TASK, threads)
        tasks += [(slice(first + span.start, first + span.stop), block) for span in spans]
    run(fill, tasks, threads)
    return out
