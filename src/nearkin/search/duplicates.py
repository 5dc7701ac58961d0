"""Groups identical rows, so that an index holds each of them once.

No bound can tell duplicates apart, so a search would otherwise visit every duplicate of its last
neighbour. Groups are numbered in the order of their first rows. The k nearest groups by (distance,
number) then hold the k nearest rows by (distance, position).
"""

import copy

import numpy as np

from nearkin._jit.compile import kernel, read_only, routine
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.search.collector import (
    NO_ROW,
    Collector,
    nearest_collector,
    offer_tied,
    radius_collector,
    sort_parts,
    sorted_hits,
    sorted_nearest,
)
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter
from nearkin.search.mapped import Rows
from nearkin.search.ragged import Ragged, join_ranges, offsets_of
from nearkin.search.sampling import repeatable_sample

_SAMPLE = 2048
_MIN_MEAN_DUPLICATES = 8  # of a row drawn at random, on average
_VALUES_BETWEEN_CHECKPOINTS = 1 << 22


class DuplicateGroups:
    """The groups of identical rows in a table."""

    def __init__(self, rows: Array) -> None:
        self.group_of = _number_groups(rows)
        self._starts = offsets_of(np.bincount(self.group_of)).astype(np.int32)
        self._members = np.argsort(self.group_of, kind="stable").astype(np.int32)
        self.n_groups = len(self._starts) - 1

    def with_new_rows(self, count: int) -> "DuplicateGroups":
        """These groups, followed by one for each of `count` new rows."""
        more, new = copy.copy(self), np.arange(count, dtype=np.int32)
        more.group_of = np.concatenate([self.group_of, self.n_groups + new])
        more._starts = np.concatenate([self._starts, len(self.group_of) + 1 + new])
        more._members = np.concatenate([self._members, len(self.group_of) + new])
        more.n_groups += count
        return more

    def first_rows(self) -> Array:
        return self._members[self._starts[:-1]]

    def members(self, groups: slice) -> Array:
        return self._members[self._starts[groups.start] : self._starts[groups.stop]]

    def nearest_rows(
        self, distances: Floats, groups: Positions, k: int, row_filter: RowFilter = ALL_ROWS
    ) -> tuple[Floats, Positions]:
        """Turn the nearest groups into the k nearest of their rows that are allowed."""
        found = nearest_collector(len(groups), k, row_filter)
        nearest = np.ascontiguousarray(distances), np.ascontiguousarray(groups)
        _offer_members(*nearest, self._starts, self._members, found)
        return sorted_nearest(found)

    def group_filter(self, row_filter: RowFilter) -> RowFilter:
        """The filter that allows every query each group in which any query may return a row."""
        has_row = np.zeros(self.n_groups, bool)
        has_row[self.group_of[row_filter.rows_in_reach()]] = True
        return RowFilter.of_conditions(self.n_groups, len(row_filter.ranges), has_row)

    def allowed_rows(self, groups: Ragged, row_filter: RowFilter) -> Ragged:
        """Turn groups into their allowed rows. The others never take up memory."""
        radii = np.full(len(groups.offsets) - 1, np.inf)

        def logged(capacity: int) -> Collector:
            found = radius_collector(radii, capacity, row_filter)
            _offer_all_members(groups, self._starts, self._members, found)
            return found

        return sorted_hits(logged(logged(0).hit_counts[-1]))

    def unsorted_rows(self, groups: Ragged) -> Ragged:
        """Turn groups into all their rows, group by group. Distances that were left out stay so."""
        starts = self._starts[groups.rows]
        sizes = self._starts[groups.rows + 1] - starts
        places, offsets = join_ranges(starts, sizes)
        distances = groups.distances.repeat(sizes) if len(groups.distances) else groups.distances
        return Ragged(offsets[groups.offsets], distances, self._members[places].astype(np.int64))

    def all_rows(self, groups: Ragged) -> Ragged:
        """Turn groups into all their rows, nearest first."""
        rows = self.unsorted_rows(groups)
        sort_parts(*rows)
        return rows


def duplicates_are_common(rows: Rows) -> bool:
    """Whether grouping duplicates is worth it, judged from a sample of the rows."""
    if len(rows) <= 4 * _MIN_MEAN_DUPLICATES:
        return False
    size = min(len(rows), _SAMPLE)
    sample = rows[repeatable_sample(len(rows), size)]
    whole_rows = sample.view(np.dtype((np.void, sample.strides[0]))).ravel()
    counts = np.unique(whole_rows, return_counts=True)[1]
    share_of_pairs = np.sum(counts * (counts - 1)) / (size * (size - 1))
    return bool(share_of_pairs * len(rows) >= _MIN_MEAN_DUPLICATES)


def _number_groups(rows: Array) -> Array:
    bits = read_only(rows.view(np.uint32 if rows.itemsize >= 4 else np.uint8))
    first_rows = np.full(1 << (2 * len(rows)).bit_length(), -1, np.int32)
    group_of, n_groups = np.empty(len(rows), np.int32), 0
    for block in chunk_slices(len(rows), _VALUES_BETWEEN_CHECKPOINTS // bits.shape[1]):
        checkpoint()
        n_groups = _look_up_rows(bits, block.start, block.stop, first_rows, group_of, n_groups)
    return group_of


@kernel
def _look_up_rows(
    bits: Array, start: int, stop: int, first_rows: Array, group_of: Array, n_groups: int
) -> int:
    """Give each row its group, through an open-addressing hash table of first rows."""
    mask = len(first_rows) - 1
    for row in range(start, stop):
        mixed = np.uint64(0)
        for word in bits[row]:
            mixed = (mixed ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed) & mask
        while first_rows[slot] >= 0 and not _are_equal(bits[first_rows[slot]], bits[row]):
            slot = (slot + 1) & mask
        if first_rows[slot] < 0:
            first_rows[slot], group_of[row] = row, n_groups
            n_groups += 1
        else:
            group_of[row] = group_of[first_rows[slot]]
    return n_groups


@routine
def _are_equal(one: Array, other: Array) -> bool:
    differences = 0
    for column in range(len(one)):
        differences += one[column] != other[column]
    return differences == 0


@kernel
def _offer_members(
    distances: Floats, groups: Positions, starts: Array, members: Array, found: Collector
) -> None:
    for query in range(len(groups)):
        for slot in range(groups.shape[1]):
            group = groups[query, slot]
            if group != NO_ROW:
                rows = members[starts[group] : starts[group + 1]]
                offer_tied(found, query, distances[query, slot], rows)


@kernel
def _offer_all_members(groups: Ragged, starts: Array, members: Array, found: Collector) -> None:
    for query in range(len(groups.offsets) - 1):
        for hit in range(groups.offsets[query], groups.offsets[query + 1]):
            group = groups.rows[hit]
            offer_tied(
                found, query, groups.distances[hit], members[starts[group] : starts[group + 1]]
            )
