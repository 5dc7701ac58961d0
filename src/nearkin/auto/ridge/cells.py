"""Splits points into cells of nearby ones, and finds the cell of a query.

As in a kd-tree, each split is along one value of the points. Rows that tie at a split may fall on
both sides, so the cells are always of equal size. A query that ties goes where most of those rows
went.
"""

from typing import NamedTuple, Self

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.scales.kernel import ScaledKernel

_PAIRS_PER_SPLIT = 256


class Cells(NamedTuple):
    """The cells [first, stop) are split in their middle, at entry (first + stop) // 2 - 1."""

    order: Positions  # the rows, one cell after another
    axes: Positions  # for each split, the value of a point that it looks at
    thresholds: Floats  # a query below it goes to the first half

    @classmethod
    def of(cls, kernel: ScaledKernel, points: Array, max_rows: int) -> Self:
        n_splits, random = -(-len(points) // max_rows) - 1, np.random.default_rng(0)
        cells = cls(random.permutation(len(points)), np.zeros(n_splits, int), np.zeros(n_splits))
        edges = cells._edges()

        def split(first: int, stop: int) -> None:
            if stop - first == 1:
                return
            middle, rows = (first + stop) // 2, cells.order[edges[first] : edges[stop]]
            pairs = points[random.choice(rows, (2, _PAIRS_PER_SPLIT))]
            axis, n_below = kernel.mean_terms(*pairs).argmax(), edges[middle] - edges[first]
            random.shuffle(rows)  # so that an earlier split does not decide the ties
            rows[:] = rows[points[rows, axis].argsort(kind="stable")]
            values = points[rows, axis].astype(np.float64)
            low, high = values[n_below - 1 : n_below + 1]
            goes_first = np.sum(values[:n_below] == low) > np.sum(values[n_below:] == low)
            threshold = max((low + high) / 2, np.nextafter(low, np.inf) if goes_first else low)
            cells.axes[middle - 1], cells.thresholds[middle - 1] = axis, threshold
            split(first, middle)
            split(middle, stop)

        if kernel.width:  # otherwise all points are alike, and any cell will do
            split(0, n_splits + 1)
        return cells

    def _edges(self) -> Positions:
        return np.arange(len(self.axes) + 2) * len(self.order) // (len(self.axes) + 1)

    def rows(self) -> list[Positions]:
        """Return the rows of each cell."""
        return np.split(self.order, self._edges()[1:-1])

    def route(self, points: Array) -> list[tuple[int, Positions]]:
        """Return each cell that holds some of these points, with their positions."""

        def descend(first: int, stop: int, queries: Positions) -> list[tuple[int, Positions]]:
            if not len(queries):
                return []
            if stop - first == 1 or not points.shape[1]:
                return [(first, queries)]
            middle = (first + stop) // 2
            is_below = points[queries, self.axes[middle - 1]] < self.thresholds[middle - 1]
            below, above = queries[is_below], queries[~is_below]
            return descend(first, middle, below) + descend(middle, stop, above)

        return descend(0, len(self.axes) + 1, np.arange(len(points)))

    def store(self) -> State:
        return self._asdict()

    @classmethod
    def restore(cls, state: Fields, n_rows: int, width: int) -> Self:
        order, axes = (
            state.array("order", "i", n_rows),
            state.array("axes", "i", None, may_be_empty=True),
        )
        are_valid = len(axes) < n_rows and ((axes >= 0) & (axes < max(1, width))).all()
        require(are_valid and (np.sort(order) == np.arange(n_rows)).all(), "the cells are invalid")
        return cls(order, axes, state.array("thresholds", "f", len(axes)))
