"""Gathers what an index finds, so that one traversal serves k-nearest and radius search.

An index reads ``bounds[query]``, the distance beyond which no row matters, and calls `offer` for
the rows that it could not rule out. Rows rank by (distance, position), whatever order they come in.

For k-nearest search the bound is the k-th distance so far. A small k is kept as a sorted list, and
a large one as a max-heap. For radius search k is 0 and the bound is fixed. Hits then go to a log of
fixed size. They are still counted when it is full, so that the caller can try again with the right
size.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from nearkin._jit.compile import inlined, kernel, routine
from nearkin._jit.simd import SORTED_LANES, insert_in_order, load, not_above
from nearkin._typing import Array, Floats, Positions
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter, allows
from nearkin.search.ragged import Ragged, offsets_of

MAX_SORTED_K = 64
_RUN = 32  # distances that are held against the bound at once
_MAX_TO_INSERT, _MAX_BUCKETS = 24, 1 << 16
NO_ROW = np.iinfo(np.int64).max
_NO_LOG = np.empty((0, 3))


class Collector(NamedTuple):
    """The results so far for a batch of queries. faiss calls this a result handler."""

    k: int
    bounds: Floats  # (queries,)
    distances: Floats  # (queries, k), a sorted list being padded to whole vectors
    rows: Positions  # (queries, k)
    hit_counts: Positions  # (queries + 1,): rows taken into a heap or the log; last, all logged
    log: Floats  # (capacity, 3): query, row, distance
    row_filter: RowFilter
    first_row: int  # the position of the index's row 0, if the index is one segment of several


def nearest_collector(
    n_queries: int, k: int, row_filter: RowFilter = ALL_ROWS, radius: float = np.inf
) -> Collector:
    """Places that no row within `radius` takes keep `NO_ROW`, at that distance."""
    width = -(-k // SORTED_LANES) * SORTED_LANES if k <= MAX_SORTED_K else k
    return Collector(
        k,
        _filled(n_queries, radius, np.float64),
        _filled((n_queries, width), radius, np.float64),
        _filled((n_queries, width), NO_ROW, np.int64),
        np.zeros(n_queries + 1, np.int64),
        _NO_LOG,
        row_filter,
        0,
    )


def _filled(shape: int | tuple[int, int], value: float, dtype: type) -> Array:
    """As `np.full`, in a third of its time, which counts for a single query."""
    array: Array = np.empty(shape, dtype)
    array.fill(value)
    return array


def radius_collector(radii: Floats, capacity: int, row_filter: RowFilter = ALL_ROWS) -> Collector:
    empty = nearest_collector(len(radii), 0, row_filter)
    return empty._replace(bounds=np.array(radii, np.float64), log=np.empty((capacity, 3)))


def copy_of(found: Collector, queries: Positions) -> Collector:
    """Copy the results so far for some queries of a k-nearest search."""
    lists = found.bounds[queries], found.distances[queries], found.rows[queries]
    counts, row_filter = (
        np.append(found.hit_counts[queries], 0),
        found.row_filter.for_queries(queries),
    )
    return Collector(found.k, *lists, counts, found.log, row_filter, found.first_row)


def part_of(found: Collector, queries: slice) -> Collector:
    """A view of a k-nearest search, for a range of its queries."""
    lists = found.bounds[queries], found.distances[queries], found.rows[queries]
    counts = found.hit_counts[queries.start : queries.stop + 1]
    row_filter = found.row_filter.for_queries(queries)
    return Collector(found.k, *lists, counts, found.log, row_filter, found.first_row)


def write_back(found: Collector, queries: Positions, part: Collector) -> None:
    """Replace the results for some queries by those of a `copy_of` them."""
    found.bounds[queries], found.hit_counts[queries] = part.bounds, part.hit_counts[:-1]
    found.distances[queries], found.rows[queries] = part.distances, part.rows


def sorted_nearest(found: Collector) -> tuple[Floats, Positions]:
    """Return the distances and rows that a k-nearest search found, nearest first."""
    if found.k <= MAX_SORTED_K:
        return found.distances[:, : found.k], found.rows[:, : found.k]
    # NumPy's sort is vectorised, but leaves equal distances in any order.
    order = found.distances.argsort(axis=1) + np.arange(0, found.rows.size, found.k)[:, None]
    distances, rows = found.distances.take(order), found.rows.take(order)
    starts_run = np.ones(distances.shape, bool)
    np.not_equal(distances[:, 1:], distances[:, :-1], out=starts_run[:, 1:])
    if not starts_run.all():
        offsets = np.append(np.flatnonzero(starts_run), rows.size)
        sort_parts(offsets, distances.reshape(-1), rows.reshape(-1))
    return distances, rows


def unsorted_hits(found: Collector) -> Ragged:
    """Return the hits of a radius search, whose log must not have overflowed."""
    hits = Ragged.empty(offsets_of(found.hit_counts[:-1]))
    _group_log_by_query(found.log[: len(hits.rows)], hits.offsets.copy(), hits.distances, hits.rows)
    return hits


def sorted_hits(found: Collector) -> Ragged:
    """As `unsorted_hits`, but nearest first."""
    hits = unsorted_hits(found)
    sort_parts(*hits)
    return hits


@inlined
def is_allowed(found: Collector, query: int, row: int) -> bool:
    """Whether the query may return this row. One that it may not must never tighten a bound."""
    return allows(found.row_filter, query, found.first_row + row)


@inlined
def offer(found: Collector, query: int, distance: float, row: int) -> bool:
    """Keep the row if it is allowed and belongs in the answer so far, and return whether so."""
    if not is_allowed(found, query, row):
        return False
    row += found.first_row
    slot = np.uint64(query)  # spares the checks for a negative index
    distances, rows = found.distances[slot], found.rows[slot]
    if found.k == 0:
        belongs = distance <= found.bounds[slot]
        if belongs:
            _log_hit(found.log, found.hit_counts, query, distance, row)
    elif found.k <= MAX_SORTED_K:
        last = np.uint64(found.k - 1)
        belongs = _ranks_before(distance, row, distances[last], rows[last])
        insert_in_order(distances, rows, distance, row)
        found.bounds[slot] = distances[last]
    else:
        belongs = _ranks_before(distance, row, distances[0], rows[0])
        if belongs:
            # Filled from its end, a heap takes its first k entries in constant time each.
            found.hit_counts[slot] += 1
            sift_down(
                distances, rows, max(0, found.k - found.hit_counts[slot]), found.k, distance, row
            )
            found.bounds[slot] = distances[0]
    return belongs


@inlined
def offer_tied(found: Collector, query: int, distance: float, rows: Array) -> None:
    """Offer ascending rows that share a distance, until one is allowed but ranks too low."""
    for row in rows:
        if is_allowed(found, query, row) and not offer(found, query, distance, int64(row)):
            break


@kernel
def offer_tile(found: Collector, tile: Floats, first_row: int) -> None:
    """Offer the distances from each query to a block of rows."""
    width = tile.shape[1]
    for query in range(len(tile)):
        distances = tile[query]
        for start in range(0, width, _RUN):
            if start + _RUN <= width and not not_above(
                load(distances, start, _RUN), found.bounds[query]
            ):
                continue
            for row in range(start, min(width, start + _RUN)):
                if distances[row] <= found.bounds[query]:
                    offer(found, query, distances[row], first_row + row)


@kernel
def offer_pairs(found: Collector, queries: Positions, distances: Floats, rows: Positions) -> None:
    """Offer ``rows[i]`` at ``distances[i]`` to ``queries[i]``, for each i."""
    for pair in range(len(rows)):
        offer(found, queries[pair], distances[pair], rows[pair])


@inlined
def _ranks_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    # Bitwise, since branches here cannot be predicted.
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inlined
def _log_hit(log: Floats, counts: Positions, query: int, distance: float, row: int) -> None:
    entry = counts[-1]
    if entry < len(log):
        log[entry, 0], log[entry, 1], log[entry, 2] = query, row, distance
    counts[query] += 1
    counts[-1] += 1


@routine
def sift_down(
    distances: Floats, rows: Positions, slot: int, size: int, distance: float, row: int
) -> None:
    """Put an entry in a heap, at or below the free `slot`."""
    child = 2 * slot + 1
    while child < size:
        sibling = min(child + 1, size - 1)
        child += _ranks_before(distances[child], rows[child], distances[sibling], rows[sibling])
        if not _ranks_before(distance, row, distances[child], rows[child]):
            break
        distances[slot], rows[slot] = distances[child], rows[child]
        slot, child = child, 2 * child + 1
    distances[slot], rows[slot] = distance, row


def sort_parts(offsets: Positions, all_distances: Floats, all_rows: Positions) -> None:
    """Sort each query's part by (distance, row), in place."""
    room = min(len(all_rows), _MAX_BUCKETS)
    scratch = np.empty(room), np.empty(room, np.int64), np.empty(room + 1, np.int64)
    _sort_parts(offsets, all_distances, all_rows, *scratch)


@kernel
def _sort_parts(
    offsets: Positions,
    all_distances: Floats,
    all_rows: Positions,
    spare_distances: Floats,
    spare_rows: Positions,
    ends: Positions,
) -> None:
    """Deal a part into as many buckets of distance as it has rows, and sort each bucket.

    Distances in a ball are spread evenly enough that most buckets hold a row or two.
    """
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        distances, rows, size = all_distances[start:stop], all_rows[start:stop], stop - start
        lowest, highest = np.inf, -np.inf
        for distance in distances:
            lowest, highest = min(lowest, distance), max(highest, distance)
        scale = (size - 1) / (highest - lowest)
        if not (_MAX_TO_INSERT < size <= len(spare_rows) and 0 < scale < np.inf):
            _sort(distances, rows)
            continue
        for bucket in range(size + 1):
            ends[bucket] = 0
        for slot in range(size):
            spare_distances[slot], spare_rows[slot] = distances[slot], rows[slot]
            ends[np.uint64(int((distances[slot] - lowest) * scale) + 1)] += 1
        for bucket in range(size):
            ends[bucket + 1] += ends[bucket]
        for slot in range(size):
            bucket = int((spare_distances[slot] - lowest) * scale)
            distances[ends[bucket]], rows[ends[bucket]] = spare_distances[slot], spare_rows[slot]
            ends[bucket] += 1
        first = 0
        for last in ends[:size]:
            if last - first > _MAX_TO_INSERT:
                _sort(distances[first:last], rows[first:last])
            first = last
        _insertion_sort(distances, rows)  # the small buckets, all in one pass


@routine
def _sort(distances: Floats, rows: Positions) -> None:
    """Heapsort, unless the rows are few."""
    if len(rows) <= _MAX_TO_INSERT:
        _insertion_sort(distances, rows)
        return
    for slot in range(len(rows) // 2 - 1, -1, -1):
        sift_down(distances, rows, slot, len(rows), distances[slot], rows[slot])
    for size in range(len(rows) - 1, 0, -1):
        distance, row = distances[size], rows[size]
        distances[size], rows[size] = distances[0], rows[0]
        sift_down(distances, rows, 0, size, distance, row)


@inlined
def _insertion_sort(distances: Floats, rows: Positions) -> None:
    for slot in range(1, len(rows)):
        distance, row, free = distances[slot], rows[slot], slot
        while free and _ranks_before(distance, row, distances[free - 1], rows[free - 1]):
            distances[free], rows[free] = distances[free - 1], rows[free - 1]
            free -= 1
        distances[free], rows[free] = distance, row


@kernel
def _group_log_by_query(
    log: Floats, next_free: Positions, distances: Floats, rows: Positions
) -> None:
    for entry in range(len(log)):
        query = int(log[entry, 0])
        rows[next_free[query]], distances[next_free[query]] = log[entry, 1], log[entry, 2]
        next_free[query] += 1
