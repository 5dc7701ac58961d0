"""Fills each missing cell with the mean of its nearest donors.

A *receiver* is a row with missing cells, and a cell's *donors* are the training rows that have a
value in its column. A receiver's distances are the same for all its cells, so they are computed
once, a tile at a time. Each cell is a query of its own in the collector, and is offered only its
donors. A row at an infinite or undefined distance is never offered, and so has no say.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import kernel, read_only
from nearkin._jit.simd import load, lowest_bit, not_above
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.models.neighbors.voting.weights import Weighting, rank_weights
from nearkin.search.collector import NO_ROW, Collector, nearest_collector, offer, sorted_nearest

_RUN = 32  # distances that are held against the bound at once
_MAX_RECEIVERS = 128  # of one task
_NEIGHBORS_PER_TASK = 1 << 19
# Larger than a search's tiles, so that threads seldom wait for each other's steps in Python.
_PAIRS_PER_TILE, _VALUES_PER_TILE = 1 << 18, 1 << 25


class Donors(NamedTuple):
    """The training rows, and how to choose among them."""

    rows: Array  # with NaN for a missing value
    means: Floats  # by column, for a cell that has no donor in reach
    k: int
    weighting: Weighting
    distance_tile: Callable[[Floats, slice], Floats]  # from receivers to a block of the rows

    def fill(self, X: Array, is_wanted: Array, threads: int) -> None:
        """Fill these cells of X in place. They and all other missing cells hold NaN."""
        counts = is_wanted.sum(axis=1)
        receivers = np.flatnonzero(counts)
        longest = min(_MAX_RECEIVERS, _NEIGHBORS_PER_TASK // (self.k * max(1, counts.max())))

        def fill_some(span: slice) -> None:
            own = receivers[span]
            lines, columns = np.divmod(np.flatnonzero(is_wanted[own]), X.shape[1])
            queries = read_only(X[own].astype(np.float64, order="C"))
            X[own[lines], columns] = self._values(columns, *self._nearest(queries, lines, columns))

        run(fill_some, chunk_slices(len(receivers), longest, threads), threads)

    def _nearest(
        self, queries: Floats, lines: Positions, columns: Positions
    ) -> tuple[Floats, Positions]:
        found = nearest_collector(len(lines), self.k)
        pairs = min(_PAIRS_PER_TILE, _VALUES_PER_TILE // queries.shape[1])
        for block in chunk_slices(len(self.rows), pairs // max(len(queries), 16), multiple=_RUN):
            checkpoint()
            tile, is_missing = self.distance_tile(queries, block), np.isnan(self.rows[block])
            _offer_to_cells(found, tile, lines, columns, is_missing, block.start)
        return sorted_nearest(found)

    def _values(self, columns: Positions, distances: Floats, rows: Positions) -> Floats:
        is_found = rows != NO_ROW
        has_donor, values = is_found[:, 0], self.means[columns]
        if has_donor.any():
            distances, is_found = distances[has_donor], is_found[has_donor]
            weights = rank_weights(self.weighting, distances, is_found, self.k, share=False)
            given = self.rows[np.where(is_found, rows[has_donor], 0), columns[has_donor, None]]
            values[has_donor] = weighted_means(np.where(is_found, given, 0), weights)
        return values


def weighted_means(values: Array, weights: Floats) -> Floats:
    """Return the means along the last axis, for weights of at most 1."""
    # A power of two keeps the sums from overflowing, and changes no digit.
    weights = weights * 0.5 ** values.shape[-1].bit_length()
    return (values * weights).sum(axis=-1) / weights.sum(axis=-1)


@kernel
def _offer_to_cells(
    found: Collector,
    tile: Floats,
    lines: Positions,
    columns: Positions,
    is_missing: Array,
    first_row: int,
) -> None:
    """Offer line ``lines[i]`` of the tile to cell i, but only the rows that have its column."""
    width = tile.shape[1]
    for cell in range(len(lines)):
        distances, column = tile[lines[cell]], columns[cell]
        for start in range(0, width, _RUN):
            if start + _RUN <= width:
                near = not_above(load(distances, start, _RUN), found.bounds[cell])
            else:
                near = (1 << (width - start)) - 1
            while near:
                row = start + lowest_bit(near)
                near &= near - 1
                # Rows come in order, so one that only ties with the bound has lost.
                if distances[row] < found.bounds[cell] and not is_missing[row, column]:
                    offer(found, cell, distances[row], first_row + row)
