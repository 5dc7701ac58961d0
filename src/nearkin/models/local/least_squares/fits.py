"""Fits the local polynomial at each query of a tile, by weighted least squares."""

from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, inlined, kernel, padded, read_only
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Floats, Positions
from nearkin.models.local.least_squares import sweep
from nearkin.models.local.least_squares.design_matrix import LANES, DesignMatrix, Layout
from nearkin.models.local.least_squares.moments import (
    BLOCK,
    ROW_LANES,
    Neighbors,
    add_products,
    fill_block,
    find_center,
    gather_neighbors,
    sum_moments,
)
from nearkin.models.local.least_squares.moments_small import sum_small_moments
from nearkin.models.local.least_squares.sweep import System, dot

_STEPS_BETWEEN_CHECKPOINTS = 1 << 30


class LocalFits(NamedTuple):
    """The results for a tile, in the units of the design matrix.

    `slopes` and `hat` are those under the last penalty.
    """

    values: Floats  # (queries, penalties, targets)
    slopes: Floats  # (queries, targets, columns)
    hat: Floats  # (queries, candidates): the entries of the hat matrix, if they were asked for


class _Scratch(NamedTuple):
    """The work arrays of `_fit`, which does not allocate."""

    neighbors: Neighbors
    system: System
    moments: Floats
    block: Floats
    center: Floats
    query: Floats  # the query's terms, of shape (1, terms)
    coefficients: Floats


def fit_tile(
    design: DesignMatrix,
    query_columns: Floats,
    rows: Positions,
    weights: Floats,
    alphas: Floats,
    with_hat: bool,
) -> LocalFits:
    """Return the fits at some queries, each of which has a positive entry in `weights`.

    `rows` holds the candidates, of shape (queries, candidates), or (1, candidates) if they are
    shared.
    """
    (n_queries, n_candidates), width = weights.shape, padded(design.layout.end, LANES)
    n_targets, scales = len(design.target_scales), design.column_scales
    out = LocalFits(
        np.empty((n_queries, len(alphas), n_targets)),
        np.empty((n_queries, n_targets, len(scales))),
        np.zeros((n_queries, n_candidates if with_hat else 0)),
    )
    matrix, null_space, duals, moments = aligned_zeros((4, width, width), np.float64)
    capacity = padded(n_candidates + ROW_LANES, LANES)
    positions = np.empty((2, capacity), np.int64)
    by_term = aligned_zeros((LANES, capacity), np.float64) if width == LANES else None
    scratch = _Scratch(
        Neighbors(positions[0], positions[1], aligned_zeros((capacity,), np.float64)),
        System(matrix, np.zeros(width), np.zeros(width, np.int64), null_space, duals),
        moments,
        aligned_zeros((BLOCK, width), np.float64),
        np.zeros(width),
        np.zeros((1, width)),
        np.zeros(width),
    )
    sq_scales = (scales / scales.max(initial=0)) ** 2
    inputs = query_columns, rows, weights, alphas
    given = (read_only(np.ascontiguousarray(each)) for each in inputs)
    outputs = out.values, out.slopes, out.hat if with_hat else None
    arguments = design.layout, design.table, sq_scales, *given, scratch, by_term, *outputs
    steps = width * width * (n_candidates + width * len(alphas))
    for chunk in chunk_slices(n_queries, _STEPS_BETWEEN_CHECKPOINTS // steps):
        checkpoint()
        _fit(chunk.start, chunk.stop, *arguments)  # type: ignore[arg-type]
    return out


@kernel
def _fit(
    start: int,
    stop: int,
    layout: Layout,
    table: Floats,
    sq_scales: Floats,
    query_columns: Floats,
    rows: Positions,
    weights: Floats,
    alphas: Floats,
    scratch: _Scratch,
    by_term: Floats | None,
    values: Floats,
    slopes: Floats,
    hat: Floats | None,
) -> None:
    """Fit at the queries from `start` to `stop`.

    `by_term` is the scratch of `sum_small_moments`, or None if there are too many terms for that.
    Numba does not compile a branch that an argument of None rules out.
    """
    neighbors, system, moments, block, center, _, coefficients = scratch
    terms = scratch.query[0]
    for query in range(start, stop):
        candidates = rows[min(query, len(rows) - 1)]
        count, heaviest = gather_neighbors(weights[query], candidates, neighbors)
        if by_term is not None:
            sum_small_moments(layout, table, neighbors, count, heaviest, center, by_term, moments)
        else:
            find_center(table, neighbors, count, heaviest, center)
            sum_moments(layout, table, neighbors, count, center, block, moments)
        terms[0] = 1
        for column in range(1, layout.targets):
            terms[column] = query_columns[query, column - 1] - center[column]
        add_products(layout, scratch.query, 1)

        nullity = 0
        for penalty in range(len(alphas)):
            sweep.set_up(layout, moments, center, sq_scales, alphas[penalty], system)
            nullity = sweep.solve(layout, system)
            for output in range(values.shape[2]):
                target = layout.targets + output
                sweep.find_coefficients(system, nullity, target, coefficients)
                values[query, penalty, output] = center[target] + _evaluate(coefficients, terms)
                _differentiate(layout, coefficients, terms, slopes[query, output])

        if hat is not None:
            sweep.find_hat_coefficients(system, nullity, terms, coefficients)
            for first in range(0, count, BLOCK):
                last = min(count, first + BLOCK)
                fill_block(layout, table, neighbors.rows[first:last], center, block)
                for at in range(first, last):
                    share = neighbors.weights[at] * dot(coefficients, block[at - first])
                    hat[query, neighbors.candidates[at]] = share


@inlined
def _evaluate(coefficients: Floats, terms: Floats) -> float:
    """Return the polynomial's value at a query with these terms."""
    total = 0.0
    for term in range(len(terms)):
        if coefficients[term] != 0:  # a term that plays no part may have overflowed
            total += coefficients[term] * terms[term]
    return total


@inlined
def _differentiate(layout: Layout, coefficients: Floats, terms: Floats, slopes: Floats) -> None:
    """Write the polynomial's gradient at a query with these terms to `slopes`."""
    for column in range(1, layout.targets):
        slopes[column - 1] = coefficients[column]
    term = layout.products
    for first in range(1, layout.targets if layout.end > layout.products else 0):
        for second in range(first, layout.targets):
            slopes[first - 1] += coefficients[term] * terms[second]
            slopes[second - 1] += coefficients[term] * terms[first]
            term += 1
