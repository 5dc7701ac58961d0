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

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from nearkin._jit.compile import inlined, routine
from nearkin._jit.gather import GATHERED_ROWS
from nearkin._jit.int8_tiles import TILE_ROWS
from nearkin._jit.simd import bit_count, load, not_above, store
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.rerankers import Reranker, drop_beyond, measure_listed, scanned_distance
from nearkin.search.collector import Collector, offer
from nearkin.search.indexes.scan.quantizers.base import rounded_down, rounded_up

_PART_LENGTH = 256
_INFINITY_BITS = 0x7F800000
_MIN_BOUND = -1e37  # within float32
_MAX_K_IN_ORDER = 128
_LANES = 16
_FIRST_STRIDE = 1 << 17  # about 1% of a float32: the new bound is seldom far below the old
_PRUNE_INTERVAL = 4 * TILE_ROWS  # and k more: what a list takes in before it is pruned again


class CandidateLists(NamedTuple):
    """A list of candidates for each of some queries. Distances are in the quantizer's unit."""

    k: int
    flush_threshold: int  # a list that stays longer than this after pruning is reranked
    scalings: Floats  # (lists, 2): the factor and the shift from a distance to that unit
    bounds: Floats  # (lists,)
    counts: Positions  # (lists,)
    counts_to_prune: Positions
    rows: Array  # (lists, capacity) int32
    lowers: Array  # (lists, capacity) float32
    uppers: Array
    # For a small k, each list has one vector of -inf here, and then its smallest upper bounds.
    smallest_uppers: Array
    # Scratch for reranking.
    kth_uppers: Floats  # (lists,)
    picks: Positions  # (2, capacity and padding)
    distances: Floats

    def start_without_limits(self) -> None:
        """Do what `start_list` does, for all lists."""
        self.bounds[:], self.counts[:] = np.inf, 0
        self.smallest_uppers[:, :_LANES], self.smallest_uppers[:, _LANES:] = -np.inf, np.inf

    def part(self, span: slice) -> "CandidateLists":
        """A view of some of the lists, with scratch of its own."""
        views: list[Any] = [array[span] for array in self[2:-2]]
        views += self.picks.copy(), self.distances.copy()
        return CandidateLists(self.k, self.flush_threshold, *views)


def empty_lists(k: int, n_lists: int, capacity: int | None = None) -> CandidateLists:
    """Room for lists, each of which `start_list` makes ready."""
    capacity = capacity or TILE_ROWS * (5 + -(-8 * k // TILE_ROWS))
    width = _LANES + k + -k % _LANES if 0 < k <= _MAX_K_IN_ORDER else 0
    return CandidateLists(
        k,
        capacity - 2 * TILE_ROWS - k,
        np.empty((n_lists, 2)),
        np.empty(n_lists),
        np.empty(n_lists, np.int64),
        np.empty(n_lists, np.int64),
        np.empty((n_lists, capacity), np.int32),
        np.empty((n_lists, capacity), np.float32),
        np.empty((n_lists, capacity), np.float32),
        np.empty((n_lists, width), np.float32),
        np.empty(n_lists),
        np.empty((2, capacity + GATHERED_ROWS), np.int64),
        np.empty(capacity + GATHERED_ROWS),
    )


@inlined
def start_list(reranker: Reranker, lists: CandidateLists, at: int, limit: float) -> None:
    """Empty a list, for a query that wants no row beyond the distance `limit`."""
    lists.bounds[at] = _scaled(reranker, lists, at, limit)
    lists.counts[at], lists.counts_to_prune[at] = 0, _PRUNE_INTERVAL + lists.k
    for slot in range(lists.smallest_uppers.shape[1]):
        lists.smallest_uppers[at, slot] = -np.inf if slot < _LANES else np.inf


@inlined
def _scaled(reranker: Reranker, lists: CandidateLists, at: int, distance: float) -> float:
    factor, shift = lists.scalings[at, 0], lists.scalings[at, 1]
    return max(scanned_distance(reranker, distance) * factor + shift, _MIN_BOUND)


@inlined
def add(lists: CandidateLists, query: int, row: int, lower: float, upper: float) -> None:
    at, upper32 = np.uint64(query), rounded_up(upper)  # unsigned spares checks for negatives
    slot = np.uint64(lists.counts[at])
    lists.rows[at, slot], lists.uppers[at, slot] = row, upper32
    lists.lowers[at, slot] = rounded_down(lower)
    lists.counts[at] += 1
    smallest = lists.smallest_uppers[at]
    if len(smallest) > 0:
        # Each slot takes the middle one of its own value, its predecessor's and the new one.
        for first in range(len(smallest) - _LANES, 0, -_LANES):
            before, own = load(smallest, first - 1, _LANES), load(smallest, first, _LANES)
            store(smallest, first, min(max(before, upper32), own))
        lists.bounds[at] = min(lists.bounds[at], smallest[np.uint64(_LANES + lists.k - 1)])


@inlined
def needs_reranking(lists: CandidateLists, at: int) -> bool:
    """Prune a list if that is due, and return whether it is still too long."""
    if lists.counts[at] <= lists.counts_to_prune[at]:
        return False
    prune(lists, int64(at))
    return lists.counts[at] > lists.flush_threshold


@routine
def prune(lists: CandidateLists, at: int) -> None:
    """Tighten a list's bound, and drop the rows that lie beyond it."""
    rows, lowers, uppers = lists.rows[at], lists.lowers[at], lists.uppers[at]
    count, kept = lists.counts[at], 0
    if lists.k > _MAX_K_IN_ORDER:
        lists.bounds[at] = _tightened(lists.bounds[at], uppers, count, lists.k)
    bound = lists.bounds[at]
    for slot in range(np.uint64(count)):
        free, lower = np.uint64(kept), lowers[slot]
        rows[free], lowers[free], uppers[free] = rows[slot], lower, uppers[slot]
        kept += not lower > bound
    lists.counts[at] = kept
    lists.counts_to_prune[at] = min(kept + _PRUNE_INTERVAL + lists.k, len(rows) - TILE_ROWS)


@inlined
def _tightened(bound: float, uppers: Array, count: int, k: int) -> float:
    """Return `bound`, or about the k-th smallest of `uppers` if that is less.

    It bisects over the bits of a float32, since positive floats rank as their bits do.
    """
    for slot in range(count, count + -count % TILE_ROWS):
        uppers[slot] = np.inf
    start = np.float32(rounded_up(bound))
    bits = int64(np.float32(abs(start)).view(np.int32))
    low, high, stride = -_INFINITY_BITS, -bits if start < 0 else bits, _FIRST_STRIDE
    while low < high:
        middle, below = max((low + high) >> 1, high - stride), 0
        stride = min(4 * stride, 1 << 31)
        for at in range(0, count, TILE_ROWS):
            below += bit_count(not_above(load(uppers, at, TILE_ROWS), _float_of(middle)))
        low, high = (low, middle) if below >= k else (middle + 1, high)
        if k <= below <= k + k // 64:
            break
    return min(bound, float(_float_of(high)))


@inlined
def _float_of(signed_bits: int) -> np.float32:
    size = np.int32(abs(signed_bits)).view(np.float32)
    return -size if signed_bits < 0 else size


@routine
def rerank(
    reranker: Reranker,
    lists: CandidateLists,
    span: tuple[int, int],
    points: Floats,
    rows: Array,
    places: Array,
    found: Collector,
    first_query: int,
    min_length: int,
) -> int:
    """Measure and empty the lists in `span` that are longer than `min_length`.

    List i belongs to ``points[i]`` and to the query ``first_query + i``, and its j-th candidate is
    ``rows[places[i, j]]``. Returns the number of rows measured.
    """
    (first, stop), longest, measured = span, 0, 0
    for at in range(first, stop):
        lists.kth_uppers[at], longest = _kth_upper(lists, at), max(longest, lists.counts[at])
    # Long lists share many rows, and hold them in about the same order. So they take turns, a part
    # at a time, and most rows are still in the CPU's cache when the next list wants them.
    n_parts = 1 + longest // _PART_LENGTH if stop - first > 1 else 1
    # The likeliest rows go first, since their true distances rule out most of the others.
    for is_likely in (True, False):
        for part in range(n_parts):
            for at in range(first, stop):
                count, query = lists.counts[at], first_query + at
                if count <= min_length:
                    continue
                bound = min(lists.bounds[at], _scaled(reranker, lists, at, found.bounds[query]))
                slots = count * part // n_parts, count * (part + 1) // n_parts
                n_picked = _pick(lists, at, slots, places[at], bound, is_likely)
                if not is_likely:
                    limit = found.bounds[query]
                    n_picked = drop_beyond(reranker, points[at], rows, lists.picks, n_picked, limit)
                picks, positions, distances = lists.picks[0], lists.picks[1], lists.distances
                measure_listed(reranker, points[at], rows, picks, positions, n_picked, distances)
                for pick in range(n_picked):
                    offer(found, query, distances[pick], positions[pick])
                measured += n_picked
    for at in range(first, stop):
        if lists.counts[at] > min_length:
            lists.counts[at], lists.counts_to_prune[at] = 0, _PRUNE_INTERVAL + lists.k
            measured_bound = _scaled(reranker, lists, at, found.bounds[first_query + at])
            lists.bounds[at] = min(lists.bounds[at], measured_bound)
    return measured


@inlined
def _pick(
    lists: CandidateLists,
    at: int,
    slots: tuple[int, int],
    places: Array,
    bound: float,
    is_likely: bool,
) -> int:
    """Write the likely, or the unlikely, candidates within `bound` to `picks`. Returns how many."""
    picks, positions, count = lists.picks[0], lists.picks[1], 0
    lowers, uppers, kth_upper = lists.lowers[at], lists.uppers[at], lists.kth_uppers[at]
    for slot in range(np.uint64(slots[0]), np.uint64(slots[1])):
        free = np.uint64(count)
        picks[free], positions[free] = places[slot], lists.rows[at, slot]
        count += (not lowers[slot] > bound) & ((uppers[slot] <= kth_upper) == is_likely)
    for spare in range(count, count + GATHERED_ROWS):
        picks[spare], positions[spare] = picks[0], positions[0]
    return count


@inlined
def _kth_upper(lists: CandidateLists, at: int) -> float:
    """The k-th smallest upper bound. The list's bound may be less, if it was estimated."""
    if lists.k > _MAX_K_IN_ORDER:
        return _tightened(np.inf, lists.uppers[at], lists.counts[at], lists.k)
    return lists.smallest_uppers[at, _LANES + lists.k - 1] if lists.k else np.inf
