"""The rows that the codes could not rule out, until they are reranked by their exact distances.

Each candidate has a lower and an upper bound on its distance. The k-th smallest upper bound is the
query's *bound*, and a row whose lower bound is above that is dropped. For a small k, the k smallest
upper bounds are kept in order. For a large k that costs too much, and the bound is found by
bisection when a list is full. Candidates are reranked at the end, or earlier if a list stays long
after pruning. So nothing can overflow, and at worst a query measures every row.

The lists hold float32, so lower bounds are rounded down and upper bounds up. A measured distance
becomes a bound after it is widened by `ROUNDING_MARGIN`. A row is dropped only if its lower bound
is strictly above the bound, so a row that ties with the k-th, or lies exactly on a radius, stays.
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
_FIRST_STRIDE = 1 << 17  # about 1% of a float32: the new bound is seldom far below the old
_PRUNE_INTERVAL = 4 * TILE_ROWS  # and k more: what a list takes in before it is pruned again


class CandidateLists(NamedTuple):
    """A list of candidates for each query. Distances are in the quantizer's unit."""

    k: int
    flush_threshold: int  # a list that stays longer than this after pruning is reranked
    bounds: Floats  # (queries,)
    counts: Positions  # (queries,)
    counts_to_prune: Positions
    rows: Array  # (queries, capacity) int32
    lowers: Array  # (queries, capacity) float32
    uppers: Array
    smallest_uppers: (
        Array  # (queries, a lane's width of zeros, then the smallest uppers); or no columns
    )


class RerankBatch(NamedTuple):
    """A range of queries whose candidates are to be reranked, and the rows to measure."""

    first: int
    stop: int
    rows: Array
    fetched_rows: Array  # like `CandidateLists.rows`, but counted within `rows`


def empty_lists(k: int, limits: Floats, to_code_unit: float) -> CandidateLists:
    n_queries = len(limits)
    shape = n_queries, TILE_ROWS * (5 + -(-8 * k // TILE_ROWS))
    width = _LANES + k + -k % _LANES if 0 < k <= _MAX_K_IN_ORDER else 0
    smallest_uppers, bounds = np.zeros((n_queries, width), np.float32), np.empty(n_queries)
    counts, counts_to_prune = np.zeros(n_queries, np.int64), np.empty(n_queries, np.int64)
    counts_to_prune.fill(_PRUNE_INTERVAL + k)
    _initialize(limits, to_code_unit, bounds, smallest_uppers)
    lists = np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(shape, np.float32)
    return CandidateLists(
        k, shape[1] - 2 * TILE_ROWS - k, bounds, counts, counts_to_prune, *lists, smallest_uppers
    )


@kernel
def _initialize(
    known_bounds: Floats, to_code_unit: float, bounds: Floats, smallest_uppers: Array
) -> None:
    for query in range(len(bounds)):
        bounds[query] = known_bounds[query] * to_code_unit
        for slot in range(_LANES, smallest_uppers.shape[1]):
            smallest_uppers[query, slot] = np.inf


@inlined
def add(candidates: CandidateLists, query: int, row: int, lower: float, upper: float) -> None:
    at_query, upper32 = np.uint64(query), rounded_up(upper)  # unsigned spares checks for negatives
    slot = np.uint64(candidates.counts[at_query])
    candidates.rows[at_query, slot], candidates.uppers[at_query, slot] = row, upper32
    candidates.lowers[at_query, slot] = lower * (1 - FLOAT32_SLACK)
    candidates.counts[at_query] += 1
    smallest_uppers = candidates.smallest_uppers[at_query]
    if len(smallest_uppers) > 0:
        # Each slot takes the middle one of its own value, its predecessor's and the new one.
        for at in range(len(smallest_uppers) - _LANES, 0, -_LANES):
            store(
                smallest_uppers,
                at,
                min(
                    max(load(smallest_uppers, at - 1, _LANES), upper32),
                    load(smallest_uppers, at, _LANES),
                ),
            )
        candidates.bounds[at_query] = min(
            candidates.bounds[at_query], smallest_uppers[np.uint64(_LANES + candidates.k - 1)]
        )


@inlined
def is_full(candidates: CandidateLists, query: int) -> bool:
    return candidates.counts[query] > candidates.counts_to_prune[query]


@routine
def prune(candidates: CandidateLists, query: int) -> None:
    """Tighten a query's bound, and drop the rows that lie beyond it."""
    rows, lowers, uppers = (
        candidates.rows[query],
        candidates.lowers[query],
        candidates.uppers[query],
    )
    count, kept = candidates.counts[query], 0
    if candidates.k > _MAX_K_IN_ORDER:
        candidates.bounds[query] = _tightened(candidates.bounds[query], uppers, count, candidates.k)
    bound = candidates.bounds[query]
    for slot in range(np.uint64(count)):
        free, lower = np.uint64(kept), lowers[slot]
        rows[free], lowers[free], uppers[free] = rows[slot], lower, uppers[slot]
        kept += not lower > bound
    candidates.counts[query] = kept
    candidates.counts_to_prune[query] = min(
        kept + _PRUNE_INTERVAL + candidates.k, len(rows) - TILE_ROWS
    )


@inlined
def _tightened(bound: float, uppers: Array, count: int, k: int) -> float:
    """Return `bound`, or about the k-th smallest of `uppers` if that is less.

    It bisects over the bits of a float32, since positive floats rank as their bits do.
    """
    for slot in range(count, count + -count % TILE_ROWS):
        uppers[slot] = np.inf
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
def rerank(
    norm: Norm,
    batch: RerankBatch,
    queries: Floats,
    candidates: CandidateLists,
    min_length: int,
    found: Collector,
    to_code_unit: float,
    scratch: tuple[Positions, Floats],
) -> int:
    """Measure and empty the lists longer than `min_length`. Returns the number of rows measured."""
    lists, distances = scratch
    picks, positions, measured = lists[0], lists[1], 0
    for query in range(batch.first, batch.stop):
        count = candidates.counts[query]
        if count <= min_length:
            continue
        limit, kth_upper = candidates.bounds[query], _kth_upper(candidates, query)
        lowers, uppers = candidates.lowers[query], candidates.uppers[query]
        # The likeliest rows go first, since their true distances rule out most of the others.
        for is_likely in (True, False):
            bound, n_picked = min(limit, found.bounds[query] * to_code_unit), 0
            for slot in range(np.uint64(count)):
                free = np.uint64(n_picked)
                picks[free], positions[free] = (
                    batch.fetched_rows[query, slot],
                    candidates.rows[query, slot],
                )
                n_picked += (not lowers[slot] > bound) & ((uppers[slot] <= kth_upper) == is_likely)
            for spare in range(n_picked, n_picked + GATHERED_ROWS):
                picks[spare] = picks[0]
            measure_listed(norm, queries[query], batch.rows, picks, n_picked, distances)
            for pick in range(n_picked):
                offer(found, query, distances[pick], positions[pick])
            measured += n_picked
        candidates.counts[query], candidates.counts_to_prune[query] = (
            0,
            _PRUNE_INTERVAL + candidates.k,
        )
        candidates.bounds[query] = min(limit, found.bounds[query] * to_code_unit)
    return measured


@inlined
def _kth_upper(candidates: CandidateLists, query: int) -> float:
    """The k-th smallest upper bound. The query's bound may be less, if it was estimated."""
    if candidates.k > _MAX_K_IN_ORDER:
        return _tightened(np.inf, candidates.uppers[query], candidates.counts[query], candidates.k)
    return candidates.smallest_uppers[query, _LANES + candidates.k - 1] if candidates.k else np.inf


def rerank_scratch(candidates: CandidateLists) -> tuple[Positions, Floats]:
    length = candidates.rows.shape[1] + GATHERED_ROWS
    return np.empty((2, length), np.int64), np.empty(length)
