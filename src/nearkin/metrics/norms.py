"""The Lp norms, as kernels see them.

A norm turns the difference in each column into a `term`, folds the terms with `combine`, first
column to last, and turns that total into the distance with `finish`. Every index follows this
recipe in strict float64, on one pair or on a vector of pairs, so all give the same bits as a plain
loop.

Where a total overflows or underflows, the pair is measured again with its differences divided by
the largest of them. So values near 1e200 or 1e-200, and large p, are as exact as any others.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, dispatch_on_first_arg, inlined, kernel, routine
from nearkin._jit.gather import (
    GATHERED_COLUMNS,
    GATHERED_ROWS,
    gather_columns,
    prefetch_next_rows,
    stored_value,
)
from nearkin._jit.simd import load, lowest_bit, multiply_add, not_above, store, zeros
from nearkin._typing import Array, Floats, Positions

# Terms that underflowed cannot move a total above this.
MIN_SAFE_TOTAL = 1e-280

# A sum of n terms of one sign is off by a relative n * 2**-53 at most: 5e-10 for 2**22 columns.
ROUNDING_MARGIN = 1 + 1e-9

# A subnormal result is off by up to 2**-1075 whatever its size, which no relative margin covers.
# This covers 2**53 such roundings.
UNDERFLOW_MARGIN = 2.0**-1022

LANES = 16  # the rows of a panel
_MIN_QUERIES_FOR_PANELS = 6


@inlined
def is_multiplied_out(p: float) -> bool:
    """Whether a power is taken by multiplying, which is some fifty times faster than pow."""
    return p <= 16 and p == int(p)


class Euclidean(NamedTuple):
    """The root of the sum of squared differences."""

    def term(self, diff: Any) -> Any:
        return diff * diff

    def combine(self, total: Any, term: Any) -> Any:
        return total + term

    def finish(self, total: float) -> float:
        return math.sqrt(total)


class Manhattan(NamedTuple):
    """The sum of absolute differences."""

    def term(self, diff: Any) -> Any:
        return abs(diff)

    def combine(self, total: Any, term: Any) -> Any:
        return total + term

    def finish(self, total: float) -> float:
        return total


class Chebyshev(NamedTuple):
    """The largest absolute difference."""

    def term(self, diff: Any) -> Any:
        return abs(diff)

    def combine(self, total: Any, term: Any) -> Any:
        return max(total, term)

    def finish(self, total: float) -> float:
        return total


class Minkowski(NamedTuple):
    """The p-th root of the sum of absolute differences to the power p."""

    p: float

    def term(self, diff: Any) -> Any:
        size = abs(diff)
        if not is_multiplied_out(self.p):
            return size**self.p
        power = size
        for _ in range(int(self.p) - 1):
            power = power * size
        return power

    def combine(self, total: Any, term: Any) -> Any:
        return total + term

    def finish(self, total: float) -> float:
        return total ** (1 / self.p)


Norm = Euclidean | Manhattan | Chebyshev | Minkowski


def norm_of_order(p: float) -> Norm:
    special: dict[float, Norm] = {1: Manhattan(), 2: Euclidean(), math.inf: Chebyshev()}
    return special.get(p, Minkowski(float(p)))


@dispatch_on_first_arg
def term(norm: Norm, diff: Any) -> Any:
    return norm.term(diff)


@dispatch_on_first_arg
def combine(norm: Norm, total: Any, term: Any) -> Any:
    return norm.combine(total, term)


@dispatch_on_first_arg
def finish(norm: Norm, total: float) -> float:
    return norm.finish(total)


@inlined
def replace_term(norm: Norm, total: float, old: float, larger: float) -> float:
    """The total after one of its terms has grown. The outer max makes it right for a maximum."""
    return max(combine(norm, total - old, larger), total)


@inlined
def total_limit(norm: Norm, distance: float) -> float:
    """A total above this proves that a pair is farther apart than `distance`.

    The distance is widened for the rounding of `finish`, and its term for that of the sum. Below
    p = 1 even a subnormal distance has a safe total, so it needs the absolute margin too.
    """
    widened = distance * ROUNDING_MARGIN + UNDERFLOW_MARGIN
    return max(term(norm, widened) * ROUNDING_MARGIN, MIN_SAFE_TOTAL)


@inlined
def is_safe(total: float) -> bool:
    """Whether a total is free of overflow and underflow."""
    return MIN_SAFE_TOTAL <= total < math.inf


@inlined
def unsafe_lanes(totals: Any, n_lanes: int) -> int:
    """A bit for each of a vector's totals that is not `is_safe`."""
    return (~not_above(MIN_SAFE_TOTAL, totals) | not_above(math.inf, totals)) & (1 << n_lanes) - 1


@routine
def rescaled_distance(norm: Norm, query: Floats, row: Array) -> float:
    """The distance of a pair whose total overflowed or underflowed."""
    largest = 0.0
    for column in range(len(query)):
        largest = max(largest, abs(stored_value(row[column]) - query[column]))
    if largest == 0:
        return 0.0
    total = 0.0
    for column in range(len(query)):
        total = combine(
            norm, total, term(norm, (stored_value(row[column]) - query[column]) / largest)
        )
    return largest * finish(norm, total)


@routine
def measure_picked(norm: Norm, query: Floats, rows: Array, picks: Positions, out: Floats) -> None:
    """Write the distances from a query to eight picked rows.

    Each row has a lane, since the sum of one pair cannot be split without changing its rounding.
    """
    width = len(query)
    in_blocks = width - width % GATHERED_COLUMNS
    totals = zeros(np.float64, GATHERED_ROWS)
    for column in range(0, in_blocks, GATHERED_COLUMNS):
        prefetch_next_rows(rows, picks, column)
        first, second, third, fourth = gather_columns(rows, picks, column)
        totals = combine(norm, totals, term(norm, first - query[column]))
        totals = combine(norm, totals, term(norm, second - query[column + 1]))
        totals = combine(norm, totals, term(norm, third - query[column + 2]))
        totals = combine(norm, totals, term(norm, fourth - query[column + 3]))
    store(out, 0, totals)
    for pick in range(GATHERED_ROWS):
        row, total = rows[picks[pick]], out[pick]
        for column in range(in_blocks, width):
            total = combine(norm, total, term(norm, stored_value(row[column]) - query[column]))
        out[pick] = finish(norm, total) if is_safe(total) else rescaled_distance(norm, query, row)


def fill_distances(norm: Norm, queries: Floats, rows: Array, out: Floats) -> None:
    """Write the distance from each query to each row."""
    if is_worth_panels(queries, rows):
        _fill_by_panel(norm, queries, rows, out, new_panel(rows), -1.0)
    else:
        picks, measured = np.empty(GATHERED_ROWS, np.int64), np.empty(GATHERED_ROWS)
        _fill_distances(norm, queries, rows, out, picks, measured)


def is_worth_panels(queries: Floats, rows: Array) -> bool:
    return len(queries) >= _MIN_QUERIES_FOR_PANELS and len(rows) >= LANES


def new_panel(rows: Array) -> Floats:
    """Room for sixteen rows, column by column."""
    return aligned_zeros((rows.shape[1], LANES), np.float64)


@inlined
def fill_panel(panel: Floats, rows: Array, start: int) -> int:
    """Copy in the sixteen rows from `start`, or the last sixteen, and return the first one."""
    first = min(start, len(rows) - LANES)
    for slot in range(LANES):
        row = rows[first + slot]
        for column in range(len(row)):
            panel[column, slot] = row[column]
    return first


@inlined
def panel_totals(norm: Norm, query: Floats, other: Floats, panel: Floats, minus_one: float) -> Any:
    """The totals from two queries to a panel's rows. They share each load from the panel.

    AMD's CPUs have as many units that multiply as that add. So one of the subtractions is written
    as a product with -1, which rounds nothing. The compiler would undo that for a constant.
    """
    totals, other_totals = zeros(np.float64, LANES), zeros(np.float64, LANES)
    for column in range(len(query)):
        values = load(panel, column * LANES, LANES)
        totals = combine(norm, totals, term(norm, values - query[column]))
        diffs = multiply_add(values, minus_one, other[column])
        other_totals = combine(norm, other_totals, term(norm, diffs))
    return totals, other_totals


@kernel
def _fill_by_panel(
    norm: Norm, queries: Floats, rows: Array, out: Floats, panel: Floats, minus_one: float
) -> None:
    """Transpose sixteen rows at a time, once for all queries."""
    for start in range(0, len(rows), LANES):
        first = fill_panel(panel, rows, start)
        for query in range(0, len(queries), 2):
            other = min(query + 1, len(queries) - 1)
            totals, other_totals = panel_totals(
                norm, queries[query], queries[other], panel, minus_one
            )
            _finish_panel(norm, totals, queries[query], rows, first, out[query])
            _finish_panel(norm, other_totals, queries[other], rows, first, out[other])


@inlined
def _finish_panel(
    norm: Norm, totals: Any, query: Floats, rows: Array, first: int, out: Floats
) -> None:
    store(out, first, finish(norm, totals))
    unsafe = unsafe_lanes(totals, LANES)
    while unsafe:
        at = first + lowest_bit(unsafe)
        unsafe &= unsafe - 1
        out[at] = rescaled_distance(norm, query, rows[at])


@kernel
def _fill_distances(
    norm: Norm, queries: Floats, rows: Array, out: Floats, picks: Positions, measured: Floats
) -> None:
    for first in range(0, len(rows), GATHERED_ROWS):
        for pick in range(GATHERED_ROWS):
            picks[pick] = min(first + pick, len(rows) - 1)
        for query in range(len(queries)):
            measure_picked(norm, queries[query], rows, picks, measured)
            for pick in range(GATHERED_ROWS):
                out[query, picks[pick]] = measured[pick]
