"""Sums the moments when all terms fit in one SIMD vector, as they do for a curve or a surface.

A vector across so few terms would be half empty, and would still be paid for at every row. So here
each term's values are stored together, and vectors run across the rows: lane i sums every sixteenth
row, starting at i.
"""

from typing import Any

import numpy as np

from nearkin._jit.compile import inlined, routine
from nearkin._jit.gather import GATHERED_COLUMNS, GATHERED_ROWS, gather_columns
from nearkin._jit.simd import lane, load, store, zeros
from nearkin._typing import Floats
from nearkin.models.local.least_squares.design_matrix import LANES, Layout
from nearkin.models.local.least_squares.moments import ROW_LANES, Neighbors


@routine
def sum_small_moments(
    layout: Layout,
    table: Floats,
    neighbors: Neighbors,
    count: int,
    origin: int,
    center: Floats,
    by_term: Floats,
    moments: Floats,
) -> None:
    """Fill `center` and `moments`, except for the products of two targets. `by_term` is scratch."""
    for at in range(count, count + ROW_LANES):
        neighbors.rows[at] = origin  # the last vector's spare lanes, whose weights are 0
    for term in range(LANES):
        center[term] = table[origin, term] if term else 0.0
    for term in range(0, layout.products, GATHERED_COLUMNS):
        for at in range(0, count + ROW_LANES - GATHERED_ROWS + 1, GATHERED_ROWS):
            gathered = gather_columns(table, neighbors.rows[at:], term)
            store(by_term[term], at, gathered[0] - center[term])
            store(by_term[term + 1], at, gathered[1] - center[term + 1])
            store(by_term[term + 2], at, gathered[2] - center[term + 2])
            store(by_term[term + 3], at, gathered[3] - center[term + 3])
    total = moments[0, 0] = _weighted_sum(neighbors.weights, by_term[0], by_term[0], count)
    for term in range(1, layout.products):
        values, start = by_term[term], center[term]
        center[term] += _weighted_sum(neighbors.weights, values, by_term[0], count) / total
        shift = center[term] - start
        for at in range(0, count, ROW_LANES):
            store(values, at, _lanes(values, at) - shift)
    term = layout.products
    for first in range(1, layout.targets if layout.end > layout.products else 0):
        for second in range(first, layout.targets):
            for at in range(0, count, ROW_LANES):
                store(by_term[term], at, _lanes(by_term[first], at) * _lanes(by_term[second], at))
            term += 1
    for first in range(1, layout.end):
        is_target = layout.targets <= first < layout.products
        for second in range(layout.targets if is_target else first + 1):
            moment = _weighted_sum(neighbors.weights, by_term[first], by_term[second], count)
            moments[first, second] = moments[second, first] = moment


@routine
def _weighted_sum(weights: Floats, first: Floats, second: Floats, count: int) -> float:
    sums = zeros(np.float64, ROW_LANES)
    for at in range(0, count, ROW_LANES):
        sums += _lanes(weights, at) * _lanes(first, at) * _lanes(second, at)
    total = 0.0
    for at in range(ROW_LANES):
        total += lane(sums, at)
    return total


@inlined
def _lanes(values: Floats, at: int) -> Any:
    return load(values, at, ROW_LANES)
