"""The screened scan, for many columns.

A screen gives every pair a lower and an upper bound on its distance, from 8-bit codes. Each query
keeps its k smallest upper bounds. A row whose lower bound is above the k-th of them is out; the
others wait in a short list. When a list fills, and at the end, the waiting rows are measured in
float64, and true distances replace the upper bounds. So nothing can overflow, and a query that the
codes describe badly degrades to measuring every row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin._base import Array, Floats, Positions
from nearkin._jit.compile import aligned_zeros, inlined, kernel, routine
from nearkin._jit.threads import checkpoint, spans
from nearkin._jit.tiles import TILE_QUERIES, TILE_ROWS, Path
from nearkin._jit.vectors import GATHERED_ROWS, lowest_bit
from nearkin.metrics.norms import ROUNDING_MARGIN, Euclidean, Norm, measure_picked
from nearkin.search.collector import Collector, nearest_collector, offer
from nearkin.search.index import Index
from nearkin.search.mapped import Fetched, Rows, unwritable
from nearkin.search.screens.base import (
    GATE_SIZE,
    Codes,
    Packed,
    Screen,
    distance_range,
    fill_tile,
    passing_rows,
    set_gate,
)
from nearkin.search.screens.euclidean import EuclideanScreen
from nearkin.search.screens.grid import GridScreen

MOST_COLUMNS = 1 << 22  # the screens sum codes in int32
_CODES_BETWEEN_CHECKPOINTS = 1 << 29
_QUERY_CODES_IN_CACHE = 1 << 18
_VALUES_A_FETCH = 1 << 20


class Waiting(NamedTuple):
    """For each query, the rows that the screen could not rule out and that are not yet measured."""

    counts: Positions  # (queries,)
    rows: Array  # (queries, capacity) int32
    ranges: Floats  # (queries, capacity, 2): lower and upper bound, in the screen's unit


class Due(NamedTuple):
    """A range of queries whose lists are to be settled, and where their waiting rows are."""

    first: int
    stop: int
    rows: Array
    places: Array  # like `Waiting.rows`, but counted within `rows`


class Scan(Index):
    name = "scan"

    def __init__(self, rows: Rows, norm: Norm, threads: int, path: Path | None = None) -> None:
        self.shape, self._rows, self._norm = rows.shape, unwritable(rows), norm
        self._screen: Screen = (
            EuclideanScreen(rows, threads, path)
            if isinstance(norm, Euclidean)
            else GridScreen(rows, norm, threads, path)
        )
        tiles = _QUERY_CODES_IN_CACHE // (rows.shape[1] * TILE_QUERIES)
        self.queries_a_task = TILE_QUERIES * min(max(tiles, 4), 42)

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def collect(self, queries: Floats, found: Collector) -> int:
        n_queries, k = len(queries), found.k
        n_panels = -(-len(self._rows) // TILE_ROWS)
        encoded = self._screen.encode_queries(queries)
        uppers = nearest_collector(n_queries, k)
        capacity = 4 * TILE_ROWS + 4 * k
        waiting = Waiting(
            np.zeros(n_queries, np.int64),
            np.empty((n_queries, capacity), np.int32),
            np.empty((n_queries, capacity, 2)),
        )
        gates = np.empty((n_queries, GATE_SIZE), np.float32)
        totals = aligned_zeros((TILE_QUERIES, TILE_ROWS), np.int32)
        batch = np.zeros((2, GATHERED_ROWS), np.int64), np.empty(GATHERED_ROWS)
        panels_a_call = max(1, _CODES_BETWEEN_CHECKPOINTS // (queries.size * TILE_ROWS))
        to_screen_unit = ROUNDING_MARGIN / self._screen.unit

        with np.errstate(over="ignore"):
            uppers.bounds[:] = found.bounds * to_screen_unit
            uppers.distances[:] = found.distances * to_screen_unit
        panel = measured = 0
        while panel < n_panels:
            checkpoint()
            panels = panel, min(n_panels, panel + panels_a_call)
            panel = _screen_panels(
                self._screen.codes, encoded, len(self._rows), panels, uppers, waiting, gates, totals
            )
            fewest = 0 if panel == n_panels else capacity // 2
            for due in self._due(waiting, fewest, uppers.bounds):
                measured += _settle(
                    self._norm, due, queries, waiting, fewest, uppers, found, to_screen_unit, batch
                )
        return measured

    def _due(self, waiting: Waiting, fewest: int, bounds: Floats) -> Iterator[Due]:
        n_queries, capacity = waiting.rows.shape
        if not isinstance(self._rows, Fetched):
            yield Due(0, n_queries, self._rows, waiting.rows)
            return
        is_wanted = np.arange(capacity) < (waiting.counts * (waiting.counts > fewest))[:, None]
        is_wanted &= ~(waiting.ranges[:, :, 0] > bounds[:, None])
        places, most = np.zeros_like(waiting.rows), max(1, is_wanted.sum(axis=1).max())
        for span in spans(n_queries, _VALUES_A_FETCH // (int(most) * self.shape[1])):
            positions = waiting.rows[span][is_wanted[span]]
            places[span][is_wanted[span]] = np.arange(len(positions))
            yield Due(span.start, span.stop, self._rows[positions], places)


@kernel
def _screen_panels(
    codes: Codes,
    queries: Packed,
    n_rows: int,
    panels: tuple[int, int],
    uppers: Collector,
    waiting: Waiting,
    gates: Array,
    totals: Array,
) -> int:
    """Screen a range of panels, until a waiting list is nearly full. Returns the next panel."""
    n_queries, capacity = waiting.rows.shape
    for query in range(n_queries):
        facts = queries.facts[query // TILE_QUERIES, :, query % TILE_QUERIES]
        set_gate(codes, facts, uppers.bounds[query], gates[query])

    for panel in range(panels[0], panels[1]):
        rows_here = n_rows - panel * TILE_ROWS
        real_rows = -1 if rows_here >= TILE_ROWS else (1 << rows_here) - 1
        longest = 0
        for tile in range(len(queries.words)):
            fill_tile(codes, queries, tile, panel, totals)
            for member in range(min(TILE_QUERIES, n_queries - tile * TILE_QUERIES)):
                query = tile * TILE_QUERIES + member
                passing = passing_rows(codes, gates[query], panel, totals[member]) & real_rows
                if passing == 0:
                    continue
                facts, bound = queries.facts[tile, :, member], uppers.bounds[query]
                while passing:
                    slot = lowest_bit(passing)
                    passing &= passing - 1
                    row_facts = codes.rows.facts[panel, :, slot]
                    lower, upper = distance_range(codes, facts, row_facts, totals[member, slot])
                    if not lower > uppers.bounds[query]:
                        _add_waiting(waiting, uppers, query, panel * TILE_ROWS + slot, lower, upper)
                if uppers.bounds[query] < bound:
                    set_gate(codes, facts, uppers.bounds[query], gates[query])
                longest = max(longest, waiting.counts[query])
        if longest > capacity - TILE_ROWS:
            return panel + 1
    return panels[1]


@inlined
def _add_waiting(
    waiting: Waiting, uppers: Collector, query: int, row: int, lower: float, upper: float
) -> None:
    place = waiting.counts[query]
    waiting.rows[query, place] = row
    waiting.ranges[query, place, 0], waiting.ranges[query, place, 1] = lower, upper
    waiting.counts[query] = place + 1
    if uppers.k > 0 and upper < uppers.bounds[query]:
        offer(uppers, query, upper, row)


@kernel
def _settle(
    norm: Norm,
    due: Due,
    queries: Floats,
    waiting: Waiting,
    fewest: int,
    uppers: Collector,
    found: Collector,
    to_screen_unit: float,
    batch: tuple[Positions, Floats],
) -> int:
    """Empty the waiting lists longer than `fewest`. Returns the number of rows measured."""
    picks, distances = batch
    picks[:] = 0  # spare lanes are measured too
    rows, measured = due.rows, 0
    for query in range(due.first, due.stop):
        count = waiting.counts[query]
        if count <= fewest:
            continue
        kth_upper = uppers.bounds[query]
        ranges, n_picked = waiting.ranges[query], 0
        # The likeliest rows go first, since their true distances rule out most of the others.
        for is_likely in (True, False):
            for place in range(count):
                bound = min(kth_upper, found.bounds[query] * to_screen_unit)
                if ranges[place, 0] > bound or (ranges[place, 1] <= kth_upper) != is_likely:
                    continue
                picks[0, n_picked] = due.places[query, place]
                picks[1, n_picked] = waiting.rows[query, place]
                n_picked += 1
                measured += 1
                if n_picked == GATHERED_ROWS:
                    _measure(norm, rows, queries, query, picks, n_picked, distances, found)
                    n_picked = 0
        if n_picked > 0:
            _measure(norm, rows, queries, query, picks, n_picked, distances, found)

        waiting.counts[query] = 0
        uppers.bounds[query] = found.bounds[query] * to_screen_unit
        for place in range(found.rows.shape[1]):
            uppers.distances[query, place] = found.distances[query, place] * to_screen_unit
    return measured


@routine
def _measure(
    norm: Norm,
    rows: Array,
    queries: Floats,
    query: int,
    picks: Positions,
    n_picked: int,
    distances: Floats,
    found: Collector,
) -> None:
    measure_picked(norm, queries[query], rows, picks[0], distances)
    for pick in range(n_picked):
        offer(found, query, distances[pick], picks[1, pick])
