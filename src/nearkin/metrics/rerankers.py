"""Exact distances from one query to rows that an index has picked, inside a kernel.

A *reranker* is a NamedTuple with the four methods below. It gives the same bits as its metric's
`pairwise_into`. A metric that has one can be searched by the scan with no second copy of the rows.
"""

from typing import Any, NamedTuple

from nearkin._jit.compile import dispatch_on_first_arg, inlined
from nearkin._jit.gather import GATHERED_ROWS, LEADING_BYTES, ROW_BYTES_PREFETCHED, prefetch_row
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Norm, measure_picked

Reranker = Any


class NormReranker(NamedTuple):
    """The reranker of a Minkowski distance."""

    norm: Norm

    def prepare_query(self, query: Floats) -> float:
        return 0.0

    def measure_eight(
        self, query: Floats, rows: Array, picks: Positions, positions: Positions, out: Floats
    ) -> None:
        measure_picked(self.norm, query, rows, picks, out)

    def drop_beyond(
        self, query: Floats, rows: Array, picks: Positions, count: int, limit: float
    ) -> int:
        return count

    def scanned_distance(self, distance: float) -> float:
        return distance


@dispatch_on_first_arg
def prepare_query(reranker: Reranker, query: Floats) -> float:
    """Turn a query, in place, into the point that is encoded and measured.

    Returns a Euclidean error, which the bounds of this query must allow for.
    """
    return reranker.prepare_query(query)


@dispatch_on_first_arg
def measure_eight(
    reranker: Reranker,
    query: Floats,
    rows: Array,
    picks: Positions,
    positions: Positions,
    out: Floats,
) -> None:
    """Write the distances to ``rows[picks[:8]]``, which are the training rows at `positions`."""
    reranker.measure_eight(query, rows, picks, positions, out)


@dispatch_on_first_arg
def drop_beyond(
    reranker: Reranker, query: Floats, rows: Array, picks: Positions, count: int, limit: float
) -> int:
    """Drop picked rows that are beyond `limit`, if that is quicker to prove than to measure them.

    `picks` has a line of places in `rows` and a line of positions. Returns how many are left.
    """
    return reranker.drop_beyond(query, rows, picks, count, limit)


@dispatch_on_first_arg
def scanned_distance(reranker: Reranker, distance: float) -> float:
    """The most that the quantizer's own distance can be, for a pair at this distance."""
    return reranker.scanned_distance(distance)


@inlined
def measure_listed(
    reranker: Reranker,
    query: Floats,
    rows: Array,
    picks: Positions,
    positions: Positions,
    count: int,
    out: Floats,
) -> None:
    """Write the distances to `count` picked rows. The lists are padded to a multiple of eight.

    The rows lie anywhere in memory, so some are prefetched while others are measured.
    """
    for pick in range(min(count, GATHERED_ROWS)):
        prefetch_row(rows, picks[pick], ROW_BYTES_PREFETCHED)
    padded = picks[: count + -count % GATHERED_ROWS]
    for first in range(0, count, GATHERED_ROWS):
        for pick in range(first + GATHERED_ROWS, min(count, first + 2 * GATHERED_ROWS)):
            prefetch_row(rows, picks[pick], LEADING_BYTES)
        measure_eight(reranker, query, rows, padded[first:], positions[first:], out[first:])
