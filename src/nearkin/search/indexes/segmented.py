"""An index that grows: new rows go into a small index of their own, called a segment.

Each segment is kept several times smaller than the one before it, by merging the last two. So there
are few segments, and each row is indexed only a logarithmic number of times. This is the
logarithmic method of Bentley and Saxe (1980).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, stacked
from nearkin.search.collector import Collector
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.small import MAX_SMALL_ROWS
from nearkin.search.ragged import offsets_of

SEGMENT_RATIO = 4


class Segment(NamedTuple):
    """The index of a run of consecutive rows."""

    search_index: BaseIndex
    metric: Metric  # fitted to these rows, which it may have packed


def first_to_merge(sizes: Sequence[int], n_new: int) -> int:
    """The first of the segments of these sizes that new rows should be merged with."""
    first = len(sizes)
    while first and sizes[first - 1] < max(SEGMENT_RATIO * n_new, MAX_SMALL_ROWS):
        first -= 1
        n_new += sizes[first]
    return first


class SegmentedIndex(BaseIndex):
    """Several segments, searched as one index."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments, self._first = tuple(segments), segments[0].search_index
        self._starts = offsets_of(np.array([index.shape[0] for index, _ in segments])).tolist()
        self.name, self.shape = self._first.name, (self._starts[-1], self._first.shape[1])
        self.n_appended = self.shape[0] - self._first.shape[0]

    @property
    def approximate(self) -> Any:
        return self._first.approximate

    def with_rows(self, rows: Points, build: Callable[[Points], Segment]) -> "SegmentedIndex":
        """Return an index with more rows. The first segment is never rebuilt."""
        first = max(1, first_to_merge([index.shape[0] for index, _ in self.segments], len(rows)))
        parts = [index.take(slice(None)) for index, _ in self.segments[first:]]
        return SegmentedIndex([*self.segments[:first], build(stacked([*parts, rows]))])

    def take(self, positions: slice | Positions) -> Points:
        if isinstance(positions, slice):
            positions = np.arange(*positions.indices(self.shape[0]))
        segment_ids = np.searchsorted(self._starts[1:], positions, side="right")
        parts = [
            index.take(positions[segment_ids == segment_id] - self._starts[segment_id])
            for segment_id, (index, _) in enumerate(self.segments)
        ]
        if np.all(np.diff(segment_ids) >= 0):
            return stacked(parts)
        return stacked(parts)[np.argsort(np.argsort(segment_ids, kind="stable"))]

    def prepare_queries(self, queries: Points) -> Any:
        return self._first.prepare_queries(queries)

    def max_task_size(self, queries: Points) -> int:
        return min(index.max_task_size(queries) for index, _ in self.segments)

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        return self._first.query_order(queries, threads)

    def collect(self, queries: Any, found: Collector) -> int:
        """Search each segment in turn. Each numbers its own rows from 0.

        The segments share the collector, and so its bounds. Those are measured distances, to which
        each index adds its own allowance for rounding.
        """
        measured = 0
        for (index, _), start in zip(self.segments, self._starts, strict=False):
            measured += index.collect(queries, found._replace(first_row=start))
        return measured

    def tiles(self, queries: Points) -> list[tuple[slice, slice]]:
        return [
            (batch, slice(start + block.start, start + block.stop))
            for (index, _), start in zip(self.segments, self._starts, strict=False)
            for batch, block in index.tiles(queries)
        ]

    def distance_tile(self, metric: Metric, queries: Any, block: slice) -> Floats:
        segment_id = int(np.searchsorted(self._starts[1:], block.start, side="right"))
        (index, metric), start = self.segments[segment_id], self._starts[segment_id]
        return index.distance_tile(metric, queries, slice(block.start - start, block.stop - start))
