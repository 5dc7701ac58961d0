"""The sums of `moments` for a line of terms that fits in one vector, as for a curve or a surface.

A vector across so few terms would be half empty, and its cost paid for every row. Here each term
gets a line of its own, and vectors run across the rows: lane i sums every sixteenth row from i on.
"""

from typing import Any

import numpy as np

from nearkin._jit.compile import inlined, routine
from nearkin._jit.simd import (
    GATHERED_COLUMNS,
    GATHERED_ROWS,
    gather_columns,
    lane,
    load,
    store,
    zeros,
)
from nearkin._typing import Floats
from nearkin.models.local.least_squares.design_matrix import LANES, Layout
from nearkin.models.local.least_squares.moments import ROW_LANES, Neighbors


@routine
def sum_few_moments(
    layout: Layout,
    table: Floats,
    kept: Neighbors,
    count: int,
    origin: int,
    center: Floats,
    lines: Floats,
    moments: Floats,
) -> None:
    """Fill `center` and `moments`, but for the products of two targets. `lines` is scratch."""
    for at in range(count, count + ROW_LANES):
        kept.rows[at] = origin  # the last vector's spare lanes, whose weights are 0
    for term in range(LANES):
        center[term] = table[origin, term] if term else 0.0
    for term in range(0, layout.products, GATHERED_COLUMNS):
        for at in range(0, count + ROW_LANES - GATHERED_ROWS + 1, GATHERED_ROWS):
            gathered = gather_columns(table, kept.rows[at:], term)
            store(lines[term], at, gathered[0] - center[term])
            store(lines[term + 1], at, gathered[1] - center[term + 1])
            store(lines[term + 2], at, gathered[2] - center[term + 2])
            store(lines[term + 3], at, gathered[3] - center[term + 3])
    total = moments[0, 0] = _weighted_sum(kept.weights, lines[0], lines[0], count)
    for term in range(1, layout.products):
        line, start = lines[term], center[term]
        center[term] += _weighted_sum(kept.weights, line, lines[0], count) / total
        shift = center[term] - start
        for at in range(0, count, ROW_LANES):
            store(line, at, _lanes(line, at) - shift)
    term = layout.products
    for first in range(1, layout.targets if layout.end > layout.products else 0):
        for second in range(first, layout.targets):
            for at in range(0, count, ROW_LANES):
                store(lines[term], at, _lanes(lines[first], at) * _lanes(lines[second], at))
            term += 1
    for first in range(1, layout.end):
        is_target = layout.targets <= first < layout.products
        for second in range(layout.targets if is_target else first + 1):
            moment = _weighted_sum(kept.weights, lines[first], lines[second], count)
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
def _lanes(line: Floats, at: int) -> Any:
    return load(line, at, ROW_LANES)
