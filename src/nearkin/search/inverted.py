"""Searches sparse rows through lists of the rows that use each column.

A query walks only the lists of its own columns, and adds what each pair shares into one sum a row.
The distance's overlap (see `nearkin.metrics.overlaps`) turns the sums into lower bounds, and
measures the few rows that those leave.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin._base import Floats, Positions
from nearkin._jit.compile import kernel, read_only
from nearkin._jit.threads import checkpoint
from nearkin._jit.vectors import load, lowest_bit, not_above, store, zeros
from nearkin.metrics import Metric, overlaps
from nearkin.metrics.points import Compressed, Points, SparseRows
from nearkin.search.collector import Collector, offer
from nearkin.search.index import WalkedIndex

_LANES = 32
_STEPS_BETWEEN_CHECKPOINTS = 1 << 25


class Inverted(WalkedIndex):
    name = "inverted"
    queries_a_task = 256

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

    def accept(self, queries: Points) -> SparseRows:
        return SparseRows.of(queries)

    def task_length(self, queries: Points) -> int:
        return self.queries_a_task

    def collect(self, queries: SparseRows, found: Collector) -> int:
        prepared, sizes = self._prepared(queries)
        asked = prepared, self._lists_of(prepared), sizes
        scratch = np.zeros(len(self._sizes)), np.empty((2, _LANES))
        done = measured = 0
        while done < len(queries):
            checkpoint()
            done, count = _search(
                self._overlap, self._by_row, self._lists, self._sizes, *asked, done, found, *scratch
            )
            measured += count
        return measured

    def _prepared(self, points: SparseRows) -> tuple[Compressed, Floats]:
        given, sizes = Compressed.of(points.matrix), np.empty(len(points))
        values = given.values.copy()
        _prepare(self._overlap, given.offsets, values, sizes)
        return given._replace(values=read_only(values)), sizes

    def _lists_of(self, points: Compressed) -> Any:
        """Each entry's list. The last list is empty, for columns that no row uses."""
        if len(self._used) == self.shape[1]:
            return points.places
        lists = np.searchsorted(self._used, points.places).astype(np.int32)
        lists[np.append(self._used, -1)[lists] != points.places] = len(self._used)
        return read_only(lists)


def _columns_in_use(rows: SparseRows) -> Any:
    is_narrow = rows.shape[1] <= max(1 << 20, rows.size)
    return np.arange(rows.shape[1], dtype=np.int32) if is_narrow else np.unique(rows.matrix.indices)


@kernel
def _prepare(overlap: Any, offsets: Positions, values: Floats, sizes: Floats) -> None:
    for row in range(len(sizes)):
        sizes[row] = overlaps.prepare(overlap, values[offsets[row] : offsets[row + 1]])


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
    passing: Floats,
) -> tuple[int, int]:
    """Answer queries from `query` on, for a while. Returns the next one, and the rows measured."""
    steps = measured = 0
    while query < len(query_sizes) and steps < _STEPS_BETWEEN_CHECKPOINTS:
        start, stop = queries.offsets[query], queries.offsets[query + 1]
        own = queries.places[start:stop], queries.values[start:stop]
        for entry in range(start, stop):
            value, column = queries.values[entry], lists_of_entries[entry]
            # Unsigned indices spare the check for negative ones.
            first, last = np.uint64(lists.offsets[column]), np.uint64(lists.offsets[column + 1])
            for listed in range(first, last):
                row = np.uint32(lists.places[listed])
                sums[row] += overlaps.shared(overlap, value, lists.values[listed])
            steps += lists.offsets[column + 1] - lists.offsets[column]

        limit = overlaps.limit(overlap, found.bounds[query])
        for first_row in range(0, len(sums), _LANES):
            totals, sizes = load(sums, first_row, _LANES), load(row_sizes, first_row, _LANES)
            floors = overlaps.floors(overlap, query_sizes[query], sizes, totals)
            store(sums, first_row, zeros(np.float64, _LANES))
            near = not_above(floors, limit)
            if near == 0:
                continue
            store(passing, 0, totals)
            store(passing, _LANES, floors)
            near &= (1 << min(_LANES, len(rows.offsets) - 1 - first_row)) - 1
            while near:
                slot = lowest_bit(near)
                near &= near - 1
                if passing[1, slot] > limit:
                    continue
                start, stop = rows.offsets[first_row + slot], rows.offsets[first_row + slot + 1]
                other = rows.places[start:stop], rows.values[start:stop]
                distance = overlaps.measure(overlap, own, other, passing[0, slot], passing[1, slot])
                offer(found, query, distance, first_row + slot)
                limit = overlaps.limit(overlap, found.bounds[query])
                measured += 1
                steps += stop - start
        steps += len(sums) // 4
        query += 1
    return query, measured
