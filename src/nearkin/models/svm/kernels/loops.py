"""Compiled loops that fill a block of kernel values, from dense or sparse rows.

A kernel value is an *outer function* of a sum of *terms*, one for each column of a pair of rows.

Dense rows are packed in *panels* of eight, column by column, and a panel meets six queries at once
in registers, as in a matrix product. Unlike a product from BLAS, this sums squared differences
directly, so a large offset cancels no digits. A value is identical in any block and on any thread.

The values of the query ``queries[query_ids[k]]`` go to ``out[slots[k]]``, so that neither the
queries nor the slots of a cache need be consecutive. Rows of `out` are padded to whole panels.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import dispatch_on_first_arg, inlined, kernel, routine
from nearkin._jit.gather import GATHERED_COLUMNS, gather_columns
from nearkin._jit.simd import load, multiply_add, prefetch, store, zeros
from nearkin._jit.simd_exp import exponential
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Compressed

LANES = 8
QUERIES_PER_TILE = 6

IDENTITY, EXP, POWER, TANH = range(4)


class OuterFunction(NamedTuple):
    """The function that turns a sum of terms s into a kernel value.

    By `shape`, it is s, exp(-gamma s), (gamma s + coef0) ** degree or tanh(gamma s + coef0).
    """

    shape: int = IDENTITY
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


class ProductTerms(NamedTuple):
    """The terms of a dot product."""

    def add_terms(self, totals: Any, rows: Any, query: float) -> Any:
        return multiply_add(rows, query, totals)

    def shared_term(self, row: float, query: float) -> float:
        return row * query


class SquaredDiffTerms(NamedTuple):
    """The terms of a squared Euclidean distance."""

    def add_terms(self, totals: Any, rows: Any, query: float) -> Any:
        diffs = rows - query
        return multiply_add(diffs, diffs, totals)

    def shared_term(self, row: float, query: float) -> float:
        return -2.0 * row * query


class AbsDiffTerms(NamedTuple):
    """The terms of a Manhattan distance."""

    def add_terms(self, totals: Any, rows: Any, query: float) -> Any:
        return totals + abs(rows - query)

    def shared_term(self, row: float, query: float) -> float:
        return abs(row - query) - abs(row) - abs(query)


Terms = ProductTerms | SquaredDiffTerms | AbsDiffTerms


@dispatch_on_first_arg
def add_terms(terms: Terms, totals: Any, rows: Any, query: float) -> Any:
    """Return `totals` plus one column's terms, between a panel of rows and one query."""
    return terms.add_terms(totals, rows, query)


@dispatch_on_first_arg
def shared_term(terms: Terms, row: float, query: float) -> float:
    """Return what a column adds if both sparse rows store it, beyond what each adds against 0."""
    return terms.shared_term(row, query)


@kernel
def pack(table: Floats, members: Positions, panels: Floats) -> None:
    """Copy the rows `members` to ``panels[panel, column, lane]``. The last fills spare lanes."""
    width = table.shape[1]
    for panel in range(len(panels)):
        rows = members[panel * LANES : (panel + 1) * LANES]
        gathered = width - width % GATHERED_COLUMNS if len(rows) == LANES else 0
        for start in range(0, gathered, GATHERED_COLUMNS):
            at = (panel * width + start) * LANES
            for lanes in gather_columns(table, rows, start):
                store(panels, at, lanes)
                at += LANES
        for column in range(gathered, width):
            for lane in range(LANES):
                panels[panel, column, lane] = table[rows[min(lane, len(rows) - 1)], column]


@kernel
def fill_dense(
    terms: Terms,
    outer: OuterFunction,
    panels: Floats,
    start: int,
    stop: int,
    queries: Floats,
    query_ids: Positions,
    out: Floats,
    slots: Positions,
) -> None:
    """Fill the part of a block that belongs to the panels from `start` to `stop`."""
    stride = out.shape[1]
    if len(query_ids) == 1:
        _sum_alone(terms, panels, start, stop, queries[query_ids[0]], out[slots[0]])
    else:
        _sum_in_tiles(terms, panels, start, stop, queries, query_ids, out, slots)
    for slot in slots:
        _apply_outer(outer, out, slot * stride + start * LANES, slot * stride + stop * LANES)


@inlined
def _sum_alone(
    terms: Terms, panels: Floats, start: int, stop: int, query: Floats, out: Floats
) -> None:
    width = panels.shape[1]
    for panel in range(start, stop):
        totals = zeros(np.float64, LANES)
        for column in range(width):
            rows = load(panels, (panel * width + column) * LANES, LANES)
            totals = add_terms(terms, totals, rows, query[column])
        store(out, panel * LANES, totals)


@inlined
def _sum_in_tiles(
    terms: Terms,
    panels: Floats,
    start: int,
    stop: int,
    queries: Floats,
    query_ids: Positions,
    out: Floats,
    slots: Positions,
) -> None:
    width, stride, last = panels.shape[1], out.shape[1], len(query_ids) - 1
    # The next panel arrives from memory at an even pace while the tiles work on this one.
    pace = 1 + (LANES - 1) // (1 + last // QUERIES_PER_TILE)
    for panel in range(start, stop):
        prefetch_at = (panel + 1) * width * LANES
        for k0 in range(0, len(query_ids), QUERIES_PER_TILE):
            # Written out, because only separate variables stay in registers. A short tile
            # repeats its last query.
            k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
            k4, k5 = min(k0 + 4, last), min(k0 + 5, last)
            q0, q1, q2 = queries[query_ids[k0]], queries[query_ids[k1]], queries[query_ids[k2]]
            q3, q4, q5 = queries[query_ids[k3]], queries[query_ids[k4]], queries[query_ids[k5]]
            t0 = t1 = t2 = t3 = t4 = t5 = zeros(np.float64, LANES)
            for column in range(width):
                prefetch(panels, prefetch_at)
                prefetch_at += pace
                rows = load(panels, (panel * width + column) * LANES, LANES)
                t0 = add_terms(terms, t0, rows, q0[column])
                t1 = add_terms(terms, t1, rows, q1[column])
                t2 = add_terms(terms, t2, rows, q2[column])
                t3 = add_terms(terms, t3, rows, q3[column])
                t4 = add_terms(terms, t4, rows, q4[column])
                t5 = add_terms(terms, t5, rows, q5[column])
            for k, totals in ((k0, t0), (k1, t1), (k2, t2), (k3, t3), (k4, t4), (k5, t5)):
                store(out, slots[k] * stride + panel * LANES, totals)


@kernel
def fill_sparse(
    terms: Terms,
    outer: OuterFunction,
    columns: Compressed,
    used_columns: Positions,
    row_totals: Floats,
    queries: Compressed,
    query_totals: Floats,
    query_ids: Positions,
    out: Floats,
    slots: Positions,
) -> None:
    """Fill a block from sparse rows, which are stored by column for their `used_columns`.

    `row_totals` and `query_totals` hold each one's sum of terms against a row of zeros.
    """
    for k in range(len(query_ids)):
        sums, query = out[slots[k]], query_ids[k]
        for row in range(len(row_totals)):
            sums[row] = row_totals[row] + query_totals[query]
        for entry in range(queries.offsets[query], queries.offsets[query + 1]):
            column = _first_not_below(used_columns, queries.indices[entry])
            if column < len(used_columns) and used_columns[column] == queries.indices[entry]:
                value = queries.values[entry]
                for at in range(columns.offsets[column], columns.offsets[column + 1]):
                    sums[columns.indices[at]] += shared_term(terms, columns.values[at], value)
        start = slots[k] * out.shape[1]
        _apply_outer(outer, out, start, start + len(row_totals))


@kernel
def apply_outer(outer: OuterFunction, sums: Floats) -> None:
    """Replace sums of terms, padded to whole panels, with their kernel values."""
    _apply_outer(outer, sums, 0, sums.size)


@inlined
def _first_not_below(ascending: Positions, value: int) -> int:
    """Return the first position whose entry is at least `value`, by binary search."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@routine
def _apply_outer(outer: OuterFunction, sums: Floats, start: int, stop: int) -> None:
    if outer.shape == EXP:
        for at in range(start, stop, LANES):
            # Rounding can leave a sparse sum of differences just below 0.
            store(sums, at, exponential(max(0.0, load(sums, at, LANES)) * -outer.gamma))
    elif outer.shape == TANH:
        for at in range(start, stop, LANES):
            growth = exponential(2.0 * (load(sums, at, LANES) * outer.gamma + outer.coef0))
            store(sums, at, (growth - 1.0) / (growth + 1.0))
    elif outer.shape == POWER:
        for at in range(start, stop, LANES):
            factor = load(sums, at, LANES) * outer.gamma + outer.coef0
            power, bits = zeros(np.float64, LANES) + 1.0, outer.degree
            while bits:
                if bits & 1:
                    power = power * factor
                factor, bits = factor * factor, bits >> 1
            store(sums, at, power)
