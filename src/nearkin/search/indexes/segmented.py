"""An index that grows: new rows get a small index of their own, laid over the older ones.

Each layer is kept several times smaller than the one below, by building the top two again as one.
So there are few layers, and each row is indexed only a logarithmic number of times.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, stacked
from nearkin.search.collector import Collector
from nearkin.search.indexes.base import Index
from nearkin.search.ragged import offsets_of

SHRINKING = 4
_MIN_ROWS_KEPT_APART = 256


class Segment(NamedTuple):
    rows: Index
    metric: Metric  # fitted to these rows, which it may have packed


class SegmentedIndex(Index):
    def __init__(self, layers: Sequence[Segment]) -> None:
        self.layers, self._base = tuple(layers), layers[0].rows
        self._starts = offsets_of(np.array([index.shape[0] for index, _ in layers])).tolist()
        self.name, self.shape = self._base.name, (self._starts[-1], self._base.shape[1])

    @property
    def approximate(self) -> Any:
        return self._base.approximate

    def with_rows(self, rows: Points, build: Callable[[Points], Segment]) -> "SegmentedIndex":
        """These layers, which do not change, and more rows. The lowest is never built again."""
        layers, parts = list(self.layers), [rows]
        while len(layers) > 1:
            top = layers[-1].rows
            if top.shape[0] >= max(SHRINKING * sum(map(len, parts)), _MIN_ROWS_KEPT_APART):
                break
            parts.insert(0, layers.pop().rows.take(slice(None)))
        return SegmentedIndex([*layers, build(stacked(parts))])

    def take(self, positions: slice | Positions) -> Points:
        if isinstance(positions, slice):
            positions = np.arange(*positions.indices(self.shape[0]))
        owners = np.searchsorted(self._starts[1:], positions, side="right")
        parts = [
            index.take(positions[owners == number] - self._starts[number])
            for number, (index, _) in enumerate(self.layers)
        ]
        if np.all(np.diff(owners) >= 0):
            return stacked(parts)
        return stacked(parts)[np.argsort(np.argsort(owners, kind="stable"))]

    def prepare_queries(self, queries: Points) -> Any:
        return self._base.prepare_queries(queries)

    def task_length(self, queries: Points) -> int:
        return min(index.task_length(queries) for index, _ in self.layers)

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        return self._base.query_order(queries, threads)

    def collect(self, queries: Any, found: Collector) -> int:
        """The layers share the collector, and so its bounds. Each sees its own first row as 0.

        Those bounds are measured distances, to which each index adds its own rounding allowance.
        """
        measured = 0
        for (index, _), start in zip(self.layers, self._starts, strict=False):
            logged = found.hit_counts[-1]
            found.rows[:] -= start
            measured += index.collect(queries, found)
            found.rows[:] += start
            found.log[logged : found.hit_counts[-1], 1] += start
        return measured

    def tiles(self, queries: Points) -> list[tuple[slice, slice]]:
        return [
            (batch, slice(start + block.start, start + block.stop))
            for (index, _), start in zip(self.layers, self._starts, strict=False)
            for batch, block in index.tiles(queries)
        ]

    def fill(self, metric: Metric, queries: Any, block: slice) -> Floats:
        number = int(np.searchsorted(self._starts[1:], block.start, side="right"))
        (index, metric), start = self.layers[number], self._starts[number]
        return index.fill(metric, queries, slice(block.start - start, block.stop - start))
