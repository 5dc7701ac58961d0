"""An inverted index for sparse rows: for each column, a list of the rows that use it.

A query walks only the lists of its own columns, and adds what it shares with each row into one sum
per row. The distance's overlap (see `nearkin.metrics.sparse_overlap`) turns the sums into lower
bounds, and measures the few rows that those do not rule out. Each overlap allows for its own
rounding.

Where every distance is wanted, bounds save nothing. Under a norm, a query then walks all the lists
in the order of their columns, which adds each pair's terms in the same order as a plain loop.
"""

from typing import Any

import numpy as np
from numba import int64

from nearkin import _sparse as sparse
from nearkin._jit.compile import inlined, kernel, read_only, routine
from nearkin._jit.simd import load, lowest_bit, not_above, store, zeros
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric, sparse_overlap
from nearkin.metrics.cosine import CosineMetric
from nearkin.metrics.norms import Euclidean, Norm, combine, finish, is_safe, term, unsafe_lanes
from nearkin.metrics.points import Compressed, Points, SparseRows
from nearkin.search.collector import Collector, is_allowed, offer
from nearkin.search.indexes.base import TraversalIndex

_LANES = 32
_STEPS_BETWEEN_CHECKPOINTS = 1 << 25
_TERMS_BETWEEN_CHECKPOINTS = 1 << 23  # each may be a call of pow


class InvertedIndex(TraversalIndex):
    """Sparse rows, held both by row and by column."""

    name = "inverted"
    queries_per_task = 256

    def __init__(self, rows: SparseRows, metric: Metric) -> None:
        self.shape, self._rows, self._overlap = rows.shape, rows, metric.overlap
        # Lists exist only for the columns in use, since hashed features can have billions.
        self._used = _columns_in_use(rows)
        prepared, sizes = self._prepared(rows)
        self._sizes = np.pad(sizes, (0, -len(sizes) % _LANES))
        parts = prepared.values, self._lists_of(prepared), rows.matrix.indptr
        by_row = sparse.csr_array(parts, shape=(len(rows), len(self._used) + 1))
        self._lists = Compressed.of(by_row.tocsc())
        self._by_row = Compressed.of(rows.matrix)

    def take(self, positions: slice | Positions) -> SparseRows:
        return self._rows[positions]

    def prepare_queries(self, queries: Points) -> SparseRows:
        return SparseRows.of(queries)

    def max_task_size(self, queries: Points) -> int:
        return self.queries_per_task

    def collect(self, queries: SparseRows, found: Collector) -> int:
        prepared, sizes = self._prepared(queries)
        compressed = prepared, self._lists_of(prepared), sizes
        scratch = np.zeros(len(self._sizes)), np.empty((2, _LANES))
        done = measured = 0
        while done < len(queries):
            checkpoint()
            done, count = _search(
                self._overlap,
                self._by_row,
                self._lists,
                self._sizes,
                *compressed,
                done,
                found,
                *scratch,
            )
            measured += count
        return measured

    def distance_tile(self, metric: Metric, queries: SparseRows, block: slice) -> Floats:
        prepared, sizes = self._prepared(queries)
        if metric.norm is not None:
            tile = self._totals(metric.norm, prepared)
            _finish_totals(metric.norm, self._overlap, self._by_row, prepared, tile)
            return tile
        tile = np.zeros((len(queries), len(self._sizes)))
        _sum_all_shared(self._overlap, self._lists, prepared, self._lists_of(prepared), tile)
        if isinstance(metric, CosineMetric) and metric.has_many_near_pairs(tile):
            squares = self._totals(Euclidean(), prepared)
            return metric.from_sums(tile[:, : self.shape[0]], squares)
        distances, rows = np.empty((len(queries), self.shape[0])), (self._by_row, self._sizes)
        _measure_all(self._overlap, *rows, prepared, sizes, tile, distances, np.empty(_LANES))
        return distances

    def _totals(self, norm: Norm, queries: Compressed) -> Floats:
        """The total of each pair's terms, from prepared queries."""
        tile = np.zeros((len(queries.offsets) - 1, self.shape[0]))
        starts, stops = (
            self._lists.offsets[np.searchsorted(self._used, queries.indices, side)]
            for side in ("left", "right")
        )
        with_value = np.empty(self.shape[0])
        most_terms = self._rows.size + self.shape[0] * (1 + int(np.diff(queries.offsets).max()))
        for span in chunk_slices(len(tile), _TERMS_BETWEEN_CHECKPOINTS // most_terms):
            checkpoint()
            some = queries._replace(offsets=queries.offsets[span.start : span.stop + 1])
            _sum_all_terms(norm, self._lists, some, starts, stops, tile[span], with_value)
        return tile

    def _prepared(self, points: SparseRows) -> tuple[Compressed, Floats]:
        given, sizes = Compressed.of(points.matrix), np.empty(len(points))
        values = given.values.copy()
        _prepare(self._overlap, given.offsets, values, sizes)
        return given._replace(values=read_only(values)), sizes

    def _lists_of(self, points: Compressed) -> Any:
        """Each entry's list. The last list is empty, for columns that no row uses."""
        if len(self._used) == self.shape[1]:
            return points.indices
        lists = np.searchsorted(self._used, points.indices).astype(np.int32)
        lists[np.append(self._used, -1)[lists] != points.indices] = len(self._used)
        return read_only(lists)


def _columns_in_use(rows: SparseRows) -> Any:
    is_narrow = rows.shape[1] <= max(1 << 20, rows.size)
    return np.arange(rows.shape[1], dtype=np.int32) if is_narrow else np.unique(rows.matrix.indices)


@kernel
def _prepare(overlap: Any, offsets: Positions, values: Floats, sizes: Floats) -> None:
    for row in range(len(sizes)):
        sizes[row] = sparse_overlap.prepare(overlap, values[offsets[row] : offsets[row + 1]])


@kernel
def _sum_all_terms(
    norm: Norm,
    lists: Compressed,
    queries: Compressed,
    starts: Positions,
    stops: Positions,
    tile: Floats,
    with_value: Floats,
) -> None:
    """Add up each pair's total. The list for a query's entry runs from its start to its stop."""
    for query in range(len(tile)):
        totals, done = tile[query], 0
        for entry in range(queries.offsets[query], queries.offsets[query + 1]):
            start, stop, value = starts[entry], stops[entry], queries.values[entry]
            _add_lone_terms(norm, lists.indices[done:start], lists.values[done:start], totals)
            # All rows get the term for a zero. Those with a value are then corrected.
            rows, values = lists.indices[start:stop], lists.values[start:stop]
            for at in range(len(rows)):
                with_value[at] = combine(norm, totals[rows[at]], term(norm, values[at] - value))
            against_zero = term(norm, value)
            for row in range(len(totals)):
                totals[row] = combine(norm, totals[row], against_zero)
            for at in range(len(rows)):
                totals[rows[at]] = with_value[at]
            done = stop
        _add_lone_terms(norm, lists.indices[done:], lists.values[done:], totals)


@inlined
def _add_lone_terms(norm: Norm, rows: Array, values: Floats, totals: Floats) -> None:
    for at in range(len(rows)):
        row = np.uint32(rows[at])
        totals[row] = combine(norm, totals[row], term(norm, values[at]))


@kernel
def _finish_totals(
    norm: Norm, overlap: Any, rows: Compressed, queries: Compressed, tile: Floats
) -> None:
    for query in range(len(tile)):
        own, totals, first = _entries(queries, query), tile[query], 0
        while first + _LANES <= len(totals):
            some = load(totals, first, _LANES)
            if unsafe_lanes(some, _LANES):
                _finish_each(norm, overlap, rows, own, totals, first, first + _LANES)
            else:
                store(totals, first, finish(norm, some))
            first += _LANES
        _finish_each(norm, overlap, rows, own, totals, first, len(totals))


@routine
def _finish_each(
    norm: Norm, overlap: Any, rows: Compressed, own: Any, totals: Floats, first: int, stop: int
) -> None:
    for row in range(first, stop):
        if is_safe(totals[row]):
            totals[row] = finish(norm, totals[row])
        else:
            totals[row] = sparse_overlap.measure(overlap, own, _entries(rows, row), 0.0, 0.0)


@inlined
def _sum_shared(
    overlap: Any,
    lists: Compressed,
    queries: Compressed,
    lists_of_entries: Any,
    query: int,
    sums: Floats,
) -> int:
    """Add what a query shares with each row to that row's sum, and return the entries read."""
    steps = 0
    for entry in range(queries.offsets[query], queries.offsets[query + 1]):
        value, column = queries.values[entry], lists_of_entries[entry]
        # Unsigned indices spare the check for negative ones.
        first, last = np.uint64(lists.offsets[column]), np.uint64(lists.offsets[column + 1])
        for listed in range(first, last):
            row = np.uint32(lists.indices[listed])
            sums[row] += sparse_overlap.shared(overlap, value, lists.values[listed])
        steps += lists.offsets[column + 1] - lists.offsets[column]
    return steps


@kernel
def _sum_all_shared(
    overlap: Any, lists: Compressed, queries: Compressed, lists_of_entries: Any, tile: Floats
) -> None:
    for query in range(len(tile)):
        _sum_shared(overlap, lists, queries, lists_of_entries, query, tile[query])


@kernel
def _measure_all(
    overlap: Any,
    rows: Compressed,
    row_sizes: Floats,
    queries: Compressed,
    query_sizes: Floats,
    sums: Floats,
    out: Floats,
    lower_bounds: Floats,
) -> None:
    for query in range(len(out)):
        own, size, totals = _entries(queries, query), query_sizes[query], sums[query]
        for first in range(0, len(totals), _LANES):
            sizes, some = load(row_sizes, first, _LANES), load(totals, first, _LANES)
            store(lower_bounds, 0, sparse_overlap.lower_bounds(overlap, size, sizes, some))
            for slot in range(np.uint64(min(_LANES, out.shape[1] - first))):
                row = np.uint64(first) + slot
                out[query, row] = sparse_overlap.measure(
                    overlap, own, _entries(rows, int64(row)), totals[row], lower_bounds[slot]
                )


@inlined
def _entries(table: Compressed, line: int) -> sparse_overlap.Entries:
    start, stop = table.offsets[line], table.offsets[line + 1]
    return table.indices[start:stop], table.values[start:stop]


@kernel
def _search(
    overlap: Any,
    rows: Compressed,
    lists: Compressed,
    row_sizes: Floats,
    queries: Compressed,
    lists_of_entries: Any,
    query_sizes: Floats,
    query: int,
    found: Collector,
    sums: Floats,
    lane_results: Floats,
) -> tuple[int, int]:
    """Answer queries from `query` on, until a checkpoint is due.

    Returns the next query, and the number of rows measured.
    """
    steps = measured = 0
    while query < len(query_sizes) and steps < _STEPS_BETWEEN_CHECKPOINTS:
        own = _entries(queries, query)
        steps += _sum_shared(overlap, lists, queries, lists_of_entries, query, sums)

        limit = sparse_overlap.limit(overlap, found.bounds[query])
        for first_row in range(0, len(sums), _LANES):
            totals, sizes = load(sums, first_row, _LANES), load(row_sizes, first_row, _LANES)
            lower_bounds = sparse_overlap.lower_bounds(overlap, query_sizes[query], sizes, totals)
            store(sums, first_row, zeros(np.float64, _LANES))
            near = not_above(lower_bounds, limit)
            if near == 0:
                continue
            store(lane_results, 0, totals)
            store(lane_results, _LANES, lower_bounds)
            near &= (1 << min(_LANES, len(rows.offsets) - 1 - first_row)) - 1
            while near:
                slot = lowest_bit(near)
                near &= near - 1
                if lane_results[1, slot] > limit or not is_allowed(found, query, first_row + slot):
                    continue
                other = _entries(rows, first_row + slot)
                distance = sparse_overlap.measure(
                    overlap, own, other, lane_results[0, slot], lane_results[1, slot]
                )
                offer(found, query, distance, first_row + slot)
                limit = sparse_overlap.limit(overlap, found.bounds[query])
                measured += 1
                steps += len(own[0]) + len(other[0])
        steps += len(sums) // 4
        query += 1
    return query, measured
