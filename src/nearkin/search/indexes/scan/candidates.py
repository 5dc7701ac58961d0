"""The rows that a screen could not rule out, until they are measured.

Each has a lower and an upper bound on its distance. The k-th smallest upper bound is the query's
*bound*, and a row whose lower bound is above that can go. For a small k the k smallest are kept in
order. For a large one that costs too much, and the bound is found by bisection when a list is full.
Rows are measured at the end, or earlier if a list stays crowded; so nothing can overflow, and a
query that the codes describe badly degrades to measuring every row.

The lists hold float32, so lower bounds are rounded down and upper bounds up. A measured distance
becomes a bound after it is widened by `ROUNDING_MARGIN`. A row goes only if its lower bound is
strictly above the bound, so a row that ties with the k-th, or lies exactly on a radius, stays.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from nearkin._jit.compile import inlined, kernel, routine
from nearkin._jit.int8_tiles import TILE_ROWS
from nearkin._jit.simd import GATHERED_ROWS, bit_count, load, not_above, store
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import Norm, measure_listed
from nearkin.search.collector import Collector, offer
from nearkin.search.indexes.scan.quantizers.base import FLOAT32_SLACK, rounded_up

_MAX_K_IN_ORDER = 128
_LANES = 16
_FIRST_STRIDE = 1 << 17  # a hundredth of a float32: the new bound is seldom far below the old
_FIRST_ROOM = 4 * TILE_ROWS  # and k more: what a list takes in between two thinnings


class CandidateLists(NamedTuple):
    """Distances are in the screen's unit."""

    k: int
    crowded: int  # a list that stays longer than this is measured
    bounds: Floats  # (queries,)
    counts: Positions  # (queries,)
    counts_to_thin: Positions
    rows: Array  # (queries, capacity) int32
    lowers: Array  # (queries, capacity) float32
    uppers: Array
    least: Array  # (queries, a lane's width of zeros, then the smallest uppers); or no columns


class RerankBatch(NamedTuple):
    """A range of queries whose lists are to be measured, and where their rows are."""

    first: int
    stop: int
    rows: Array
    places: Array  # like `CandidateLists.rows`, but counted within `rows`


def empty_lists(k: int, limits: Floats, to_screen_unit: float) -> CandidateLists:
    n_queries = len(limits)
    shape = n_queries, TILE_ROWS * (5 + -(-8 * k // TILE_ROWS))
    width = _LANES + k + -k % _LANES if 0 < k <= _MAX_K_IN_ORDER else 0
    least, bounds = np.zeros((n_queries, width), np.float32), np.empty(n_queries)
    counts, counts_to_thin = np.zeros(n_queries, np.int64), np.empty(n_queries, np.int64)
    counts_to_thin.fill(_FIRST_ROOM + k)
    _start(limits, to_screen_unit, bounds, least)
    lists = np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(shape, np.float32)
    return CandidateLists(
        k, shape[1] - 2 * TILE_ROWS - k, bounds, counts, counts_to_thin, *lists, least
    )


@kernel
def _start(known_bounds: Floats, to_screen_unit: float, bounds: Floats, least: Array) -> None:
    for query in range(len(bounds)):
        bounds[query] = known_bounds[query] * to_screen_unit
        for place in range(_LANES, least.shape[1]):
            least[query, place] = np.inf


@inlined
def add(waiting: CandidateLists, query: int, row: int, lower: float, upper: float) -> None:
    owner, ceiling = np.uint64(query), rounded_up(upper)  # unsigned spares checks for negatives
    place = np.uint64(waiting.counts[owner])
    waiting.rows[owner, place], waiting.uppers[owner, place] = row, ceiling
    waiting.lowers[owner, place] = lower * (1 - FLOAT32_SLACK)
    waiting.counts[owner] += 1
    least = waiting.least[owner]
    if len(least) > 0:
        # Each place takes the middle one of its own value, its predecessor's and the new one.
        for at in range(len(least) - _LANES, 0, -_LANES):
            store(
                least, at, min(max(load(least, at - 1, _LANES), ceiling), load(least, at, _LANES))
            )
        waiting.bounds[owner] = min(waiting.bounds[owner], least[np.uint64(_LANES + waiting.k - 1)])


@inlined
def is_full(waiting: CandidateLists, query: int) -> bool:
    return waiting.counts[query] > waiting.counts_to_thin[query]


@routine
def thin(waiting: CandidateLists, query: int) -> None:
    """Tighten a query's bound, and drop the rows that lie beyond it."""
    rows, lowers, uppers = waiting.rows[query], waiting.lowers[query], waiting.uppers[query]
    count, kept = waiting.counts[query], 0
    if waiting.k > _MAX_K_IN_ORDER:
        waiting.bounds[query] = _tightened(waiting.bounds[query], uppers, count, waiting.k)
    bound = waiting.bounds[query]
    for place in range(np.uint64(count)):
        free, lower = np.uint64(kept), lowers[place]
        rows[free], lowers[free], uppers[free] = rows[place], lower, uppers[place]
        kept += not lower > bound
    waiting.counts[query] = kept
    waiting.counts_to_thin[query] = min(kept + _FIRST_ROOM + waiting.k, len(rows) - TILE_ROWS)


@inlined
def _tightened(bound: float, uppers: Array, count: int, k: int) -> float:
    """The bound, or less if k uppers are less. Positive floats rank as their bits do."""
    for place in range(count, count + -count % TILE_ROWS):
        uppers[place] = np.inf
    low, high, stride = 0, int64(np.float32(rounded_up(bound)).view(np.int32)), _FIRST_STRIDE
    while low < high:
        middle, below = max((low + high) >> 1, high - stride), 0
        stride = min(4 * stride, 1 << 31)
        for at in range(0, count, TILE_ROWS):
            below += bit_count(
                not_above(load(uppers, at, TILE_ROWS), np.int32(middle).view(np.float32))
            )
        low, high = (low, middle) if below >= k else (middle + 1, high)
        if k <= below <= k + k // 64:
            break
    return min(bound, float(np.int32(high).view(np.float32)))


@kernel
def settle(
    norm: Norm,
    due: RerankBatch,
    queries: Floats,
    waiting: CandidateLists,
    fewest: int,
    found: Collector,
    to_screen_unit: float,
    scratch: tuple[Positions, Floats],
) -> int:
    """Empty the lists longer than `fewest`. Returns the number of rows measured."""
    lists, distances = scratch
    picks, positions, measured = lists[0], lists[1], 0
    for query in range(due.first, due.stop):
        count = waiting.counts[query]
        if count <= fewest:
            continue
        limit, kth_upper = waiting.bounds[query], _kth_upper(waiting, query)
        lowers, uppers = waiting.lowers[query], waiting.uppers[query]
        # The likeliest rows go first, since their true distances rule out most of the others.
        for is_likely in (True, False):
            bound, n_picked = min(limit, found.bounds[query] * to_screen_unit), 0
            for place in range(np.uint64(count)):
                free = np.uint64(n_picked)
                picks[free], positions[free] = due.places[query, place], waiting.rows[query, place]
                n_picked += (not lowers[place] > bound) & (
                    (uppers[place] <= kth_upper) == is_likely
                )
            for spare in range(n_picked, n_picked + GATHERED_ROWS):
                picks[spare] = picks[0]
            measure_listed(norm, queries[query], due.rows, picks, n_picked, distances)
            for pick in range(n_picked):
                offer(found, query, distances[pick], positions[pick])
            measured += n_picked
        waiting.counts[query], waiting.counts_to_thin[query] = 0, _FIRST_ROOM + waiting.k
        waiting.bounds[query] = min(limit, found.bounds[query] * to_screen_unit)
    return measured


@inlined
def _kth_upper(waiting: CandidateLists, query: int) -> float:
    """The k-th smallest upper bound. The query's bound is less where it came from a guess."""
    if waiting.k > _MAX_K_IN_ORDER:
        return _tightened(np.inf, waiting.uppers[query], waiting.counts[query], waiting.k)
    return waiting.least[query, _LANES + waiting.k - 1] if waiting.k else np.inf


def scratch_to_settle(waiting: CandidateLists) -> tuple[Positions, Floats]:
    length = waiting.rows.shape[1] + GATHERED_ROWS
    return np.empty((2, length), np.int64), np.empty(length)
