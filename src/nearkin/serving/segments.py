"""One segment of an `Index`: a run of rows, with the search index and the id table for them."""

from typing import NamedTuple

import numpy as np

from nearkin._state.fields import Fields
from nearkin._typing import Array, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import dense
from nearkin.search.indexes.hamming_bits import HammingBitsIndex
from nearkin.search.indexes.kd_tree import KdTree
from nearkin.search.indexes.segmented import Segment
from nearkin.search.mapped import as_floats
from nearkin.search.planner import build_index
from nearkin.serving.id_table import IdTable, id_table


class ServedSegment(NamedTuple):
    """A segment, which can give back its vectors exactly as they were added."""

    searched: Segment
    vectors: Array | None  # None if the search index has a copy, which holds the same values
    dtype: np.dtype
    id_table: IdTable
    n_rows: int
    n_removed: int

    def take(self, rows: slice | Positions) -> Array:
        if self.vectors is not None:
            return self.vectors[rows]
        return dense(self.searched.search_index.take(rows)).astype(self.dtype, copy=False)


def build_segment(
    vectors: Array, ids: Array, metric: Metric, threads: int, codes: Fields | None = None
) -> ServedSegment:
    """Index checked vectors, which nothing else may change."""
    metric = metric.fitted(as_floats(vectors))
    searched = Segment(build_index(vectors, metric, "served", threads, codes), metric)
    kept = None if isinstance(searched.search_index, KdTree | HammingBitsIndex) else vectors
    return ServedSegment(searched, kept, vectors.dtype, id_table(ids), len(ids), 0)
