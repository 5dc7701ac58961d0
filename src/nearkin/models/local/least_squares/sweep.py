"""Solves the normal equations of one neighbourhood, whatever their rank.

Terms are *swept* in one at a time (Gauss-Jordan elimination in place): the constant, the columns,
then their products, and within each part the term that those before it explain least. A term that
they explain all but wholly stays out. So too few distinct rows lower the degree, and a column that
is constant here has no slope. Afterwards the matrix holds the inverse at [swept, swept], and at
[swept, other] the coefficients of any other term, the targets among them.

Each term that stays out marks a *free* direction, along which the coefficients can move without
changing the fit. Moving to the smallest coefficients, in units of each term's spread, makes
collinear columns share their slope, and the answer independent of the order of columns.
"""

import math
from typing import NamedTuple

from nearkin._jit.compile import inlined, routine
from nearkin._jit.simd import load, store
from nearkin._typing import Floats, Positions
from nearkin.models.local.least_squares.design_matrix import LANES, Layout

_MIN_UNEXPLAINED = 1e-10  # of a term's sum of squares; rounding leaves about 1e-15
_ROUNDING = 2e-15  # a spread below this share of a column's size is no spread
_MIN_SQUARES = 1e-200
_IGNORED, _WAITING, SWEPT = 0, 1, 2


class System(NamedTuple):
    """Scratch. Each array has an entry for each term, on each axis."""

    matrix: Floats
    squares: Floats  # the diagonal before sweeping
    states: Positions
    free: Floats  # a direction in each line
    duals: Floats  # a dot product with line i measures how far coefficients lie along free[i]


@inlined
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@inlined
def _subtract(target: Floats, factor: float, values: Floats) -> None:
    for lane in range(0, len(target), LANES):
        store(target, lane, load(target, lane, LANES) - load(values, lane, LANES) * factor)


@routine
def pose(
    layout: Layout, moments: Floats, center: Floats, sizes: Floats, alpha: float, system: System
) -> None:
    """Set up the equations with their ridge penalty. `sizes` are the columns' squared units."""
    matrix, states, total = system.matrix, system.states, moments[0, 0]
    for lane in range(0, moments.size, LANES):
        store(matrix, lane, load(moments, lane, LANES))
    variance = 0.0  # of the average column, in the units of the distance
    for column in range(1, layout.targets):
        variance += moments[column, column] / total * sizes[column - 1] / len(sizes)

    states[0], term = _WAITING, layout.products
    for column in range(1, layout.targets):
        noise = _ROUNDING * center[column]
        is_constant = moments[column, column] <= total * (noise * noise)
        states[column] = _IGNORED if is_constant else _WAITING
        if alpha > 0:
            matrix[column, column] += alpha * total * variance / sizes[column - 1]
    for first in range(1, layout.targets if layout.end > layout.products else 0):
        for second in range(first, layout.targets):
            states[term] = min(states[first], states[second])
            if alpha > 0:
                spreads = variance / sizes[first - 1] * variance / sizes[second - 1]
                matrix[term, term] += alpha * total * spreads
            term += 1
    for term in range(layout.end):
        system.squares[term] = matrix[term, term]
        is_target = layout.targets <= term < layout.products
        if is_target or not _MIN_SQUARES < matrix[term, term] < math.inf:
            states[term] = _IGNORED


@routine
def solve(layout: Layout, system: System) -> int:
    """Sweep the terms in, and find the free directions. Returns how many there are."""
    for start, stop in ((0, 1), (1, layout.targets), (layout.products, layout.end)):
        for _ in range(start, stop):
            pivot = _least_explained(system, start, stop)
            if pivot < 0:
                break
            _sweep(system.matrix, pivot, layout.end)
            system.states[pivot] = SWEPT
    # Products first, so that curvature is made small before slopes are.
    n_free = 0
    for start, stop in ((layout.products, layout.end), (1, layout.targets)):
        for term in range(start, stop):
            if system.states[term] == _WAITING:
                _add_free_direction(system, n_free, term, start, stop)
                n_free += 1
    return n_free


@inlined
def _least_explained(system: System, start: int, stop: int) -> int:
    best, best_share = -1, _MIN_UNEXPLAINED
    for term in range(start, stop):
        if system.states[term] == _WAITING:
            share = system.matrix[term, term] / system.squares[term]
            if share > best_share:
                best, best_share = term, share
    return best


@inlined
def _sweep(matrix: Floats, pivot: int, n_terms: int) -> None:
    line, inverse = matrix[pivot], 1 / matrix[pivot, pivot]
    line[pivot] = 1
    for lane in range(0, len(line), LANES):
        store(line, lane, load(line, lane, LANES) * inverse)
    for term in range(n_terms):
        factor = matrix[term, pivot]
        if term != pivot and factor != 0:
            _subtract(matrix[term], factor, line)
            matrix[term, pivot] = -factor * inverse


@inlined
def _add_free_direction(system: System, n_free: int, term: int, start: int, stop: int) -> None:
    """Make it orthogonal to those before it, counting only the terms from `start` to `stop`."""
    direction, dual = system.free[n_free], system.duals[n_free]
    for other in range(len(direction)):
        direction[other] = -system.matrix[other, term] if system.states[other] == SWEPT else 0.0
    direction[term] = 1
    make_smallest(system, n_free, direction)
    for other in range(len(direction)):
        dual[other] = direction[other] * system.squares[other] if start <= other < stop else 0.0
    length = dot(dual, direction)
    for other in range(start, stop):
        dual[other] /= length


@routine
def make_smallest(system: System, n_free: int, coefficients: Floats) -> None:
    for at in range(n_free):
        _subtract(coefficients, dot(system.duals[at], coefficients), system.free[at])


@inlined
def find_coefficients(system: System, n_free: int, target: int, out: Floats) -> None:
    for term in range(len(out)):
        out[term] = system.matrix[term, target] if system.states[term] == SWEPT else 0.0
    make_smallest(system, n_free, out)


@inlined
def find_response(system: System, n_free: int, line: Floats, out: Floats) -> None:
    """The fit at `line` is the sum of weight * target * dot(out, terms). Overwrites `line`."""
    for at in range(n_free - 1, -1, -1):  # `make_smallest`, transposed
        _subtract(line, dot(system.free[at], line), system.duals[at])
    for term in range(len(out)):
        out[term] = 0
        for other in range(len(out) if system.states[term] == SWEPT else 0):
            if system.states[other] == SWEPT:
                out[term] += system.matrix[term, other] * line[other]
