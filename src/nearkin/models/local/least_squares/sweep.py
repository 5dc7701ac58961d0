"""Solves the normal equations of one neighbourhood with the sweep operator, whatever their rank.

Terms are *swept* in one at a time, which is Gauss-Jordan elimination in place. The constant comes
first, then the columns, then their products. Within each group, the next pivot is the term that the
swept terms explain least, and a term that they explain almost entirely is left out. So too few
distinct rows lower the degree, and a column that is constant here gets no slope. Afterwards the
matrix holds the inverse at [swept, swept]. At [swept, other] it holds the regression coefficients
of every other term, including the targets.

Each term that is left out gives a direction in the null space, along which the coefficients can
move without changing the fit. The solution of minimum norm is taken, in units of each term's
spread. Collinear columns then share their slope, and the order of the columns does not matter.
"""

import math
from typing import NamedTuple

from nearkin._jit.compile import inlined, routine
from nearkin._jit.simd import load, store
from nearkin._typing import Floats, Positions
from nearkin.models.local.least_squares.design_matrix import LANES, Layout

_MIN_UNEXPLAINED = 1e-10  # of a term's sum of squares; rounding leaves about 1e-15
_ROUNDING = 2e-15  # a column whose spread is below this share of its mean counts as constant
_MIN_SQUARES = 1e-200
_IGNORED, _UNSWEPT, SWEPT = 0, 1, 2


class System(NamedTuple):
    """Scratch arrays for the normal equations, with one entry for each term along each axis."""

    matrix: Floats
    squares: Floats  # the diagonal before sweeping
    states: Positions
    null_space: Floats  # a basis vector in each row
    duals: Floats  # the dot product with duals[i] is the coordinate along null_space[i]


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
def set_up(
    layout: Layout, moments: Floats, center: Floats, sq_scales: Floats, alpha: float, system: System
) -> None:
    """Copy the moments into `system`, add the ridge penalty, and mark the terms to ignore.

    `sq_scales` are the squares of the columns' scales, relative to the largest.
    """
    matrix, states, total = system.matrix, system.states, moments[0, 0]
    for lane in range(0, moments.size, LANES):
        store(matrix, lane, load(moments, lane, LANES))
    variance = 0.0  # of the average column, in the units of the distance
    for column in range(1, layout.targets):
        variance += moments[column, column] / total * sq_scales[column - 1] / len(sq_scales)

    states[0], term = _UNSWEPT, layout.products
    for column in range(1, layout.targets):
        noise = _ROUNDING * center[column]
        is_constant = moments[column, column] <= total * (noise * noise)
        states[column] = _IGNORED if is_constant else _UNSWEPT
        if alpha > 0:
            matrix[column, column] += alpha * total * variance / sq_scales[column - 1]
    for first in range(1, layout.targets if layout.end > layout.products else 0):
        for second in range(first, layout.targets):
            states[term] = min(states[first], states[second])
            if alpha > 0:
                spreads = variance / sq_scales[first - 1] * variance / sq_scales[second - 1]
                matrix[term, term] += alpha * total * spreads
            term += 1
    for term in range(layout.end):
        system.squares[term] = matrix[term, term]
        is_target = layout.targets <= term < layout.products
        if is_target or not _MIN_SQUARES < matrix[term, term] < math.inf:
            states[term] = _IGNORED


@routine
def solve(layout: Layout, system: System) -> int:
    """Sweep the terms in and find the null space. Returns its dimension."""
    for start, stop in ((0, 1), (1, layout.targets), (layout.products, layout.end)):
        for _ in range(start, stop):
            pivot = _least_explained(system, start, stop)
            if pivot < 0:
                break
            _sweep(system.matrix, pivot, layout.end)
            system.states[pivot] = SWEPT
    # Products first, so that curvature is made small before slopes are.
    nullity = 0
    for start, stop in ((layout.products, layout.end), (1, layout.targets)):
        for term in range(start, stop):
            if system.states[term] == _UNSWEPT:
                _add_null_direction(system, nullity, term, start, stop)
                nullity += 1
    return nullity


@inlined
def _least_explained(system: System, start: int, stop: int) -> int:
    """Return the unswept term that the swept ones explain least, or -1 if they explain all."""
    best, best_share = -1, _MIN_UNEXPLAINED
    for term in range(start, stop):
        if system.states[term] == _UNSWEPT:
            share = system.matrix[term, term] / system.squares[term]
            if share > best_share:
                best, best_share = term, share
    return best


@inlined
def _sweep(matrix: Floats, pivot: int, n_terms: int) -> None:
    row, inverse = matrix[pivot], 1 / matrix[pivot, pivot]
    row[pivot] = 1
    for lane in range(0, len(row), LANES):
        store(row, lane, load(row, lane, LANES) * inverse)
    for term in range(n_terms):
        factor = matrix[term, pivot]
        if term != pivot and factor != 0:
            _subtract(matrix[term], factor, row)
            matrix[term, pivot] = -factor * inverse


@inlined
def _add_null_direction(system: System, nullity: int, term: int, start: int, stop: int) -> None:
    """Add the null direction of an unswept term to the basis.

    It is made orthogonal to the earlier ones, counting only the terms from `start` to `stop`.
    """
    direction, dual = system.null_space[nullity], system.duals[nullity]
    for other in range(len(direction)):
        direction[other] = -system.matrix[other, term] if system.states[other] == SWEPT else 0.0
    direction[term] = 1
    minimize_norm(system, nullity, direction)
    for other in range(len(direction)):
        dual[other] = direction[other] * system.squares[other] if start <= other < stop else 0.0
    length = dot(dual, direction)
    for other in range(start, stop):
        dual[other] /= length


@routine
def minimize_norm(system: System, nullity: int, coefficients: Floats) -> None:
    """Remove the part of the coefficients that lies in the null space."""
    for at in range(nullity):
        _subtract(coefficients, dot(system.duals[at], coefficients), system.null_space[at])


@inlined
def find_coefficients(system: System, nullity: int, target: int, out: Floats) -> None:
    """Write the minimum-norm coefficients for one target to `out`."""
    for term in range(len(out)):
        out[term] = system.matrix[term, target] if system.states[term] == SWEPT else 0.0
    minimize_norm(system, nullity, out)


@inlined
def find_hat_coefficients(system: System, nullity: int, row: Floats, out: Floats) -> None:
    """Write to `out` the vector that gives the hat matrix's entries for a query with terms `row`.

    The fit is the sum of weight * target * dot(out, terms) over the neighbours. `row` is
    overwritten.
    """
    for at in range(nullity - 1, -1, -1):  # `minimize_norm`, transposed
        _subtract(row, dot(system.null_space[at], row), system.duals[at])
    for term in range(len(out)):
        out[term] = 0
        for other in range(len(out) if system.states[term] == SWEPT else 0):
            if system.states[other] == SWEPT:
                out[term] += system.matrix[term, other] * row[other]
