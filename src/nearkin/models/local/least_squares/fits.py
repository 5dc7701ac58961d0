"""The weighted least squares fits of a tile of queries."""

from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Floats, Positions
from nearkin.models.local.least_squares import sweep
from nearkin.models.local.least_squares.design_matrix import LANES, Layout, Terms, padded
from nearkin.models.local.least_squares.moments import (
    BLOCK,
    ROW_LANES,
    Neighbors,
    add_products,
    fill_block,
    find_center,
    keep_weighted,
    sum_moments,
)
from nearkin.models.local.least_squares.moments_small import sum_few_moments
from nearkin.models.local.least_squares.sweep import System, dot

_STEPS_BETWEEN_CHECKPOINTS = 1 << 30


class Fits(NamedTuple):
    """In the units of the table of terms. The last two are for the last penalty."""

    values: Floats  # (queries, penalties, targets)
    slopes: Floats  # (queries, targets, columns)
    hat: Floats  # (queries, candidates): each row's share in the value, if that was asked for


class _Scratch(NamedTuple):
    kept: Neighbors
    system: System
    moments: Floats
    block: Floats
    center: Floats
    query: Floats  # one line of terms, as a table
    coefficients: Floats


def fit_tile(
    terms: Terms, places: Floats, rows: Positions, weights: Floats, alphas: Floats, wants_hat: bool
) -> Fits:
    """Fit at each of `places`, with a line of `weights` that has a positive entry.

    `rows` has a line of candidates for each query, or one line for all.
    """
    (n_queries, n_candidates), width = weights.shape, padded(terms.layout.end)
    n_targets, units = len(terms.target_units), terms.column_units
    out = Fits(
        np.empty((n_queries, len(alphas), n_targets)),
        np.empty((n_queries, n_targets, len(units))),
        np.zeros((n_queries, n_candidates if wants_hat else 0)),
    )
    matrix, free, duals, moments = aligned_zeros((4, width, width), np.float64)
    room = padded(n_candidates + ROW_LANES)
    positions = np.empty((2, room), np.int64)
    lines = aligned_zeros((LANES, room), np.float64) if width == LANES else None
    scratch = _Scratch(
        Neighbors(positions[0], positions[1], aligned_zeros((room,), np.float64)),
        System(matrix, np.zeros(width), np.zeros(width, np.int64), free, duals),
        moments,
        aligned_zeros((BLOCK, width), np.float64),
        np.zeros(width),
        np.zeros((1, width)),
        np.zeros(width),
    )
    sizes = (units / units.max(initial=0)) ** 2
    given = (read_only(np.ascontiguousarray(each)) for each in (places, rows, weights, alphas))
    outputs = out.values, out.slopes, out.hat if wants_hat else None
    arguments = terms.layout, terms.table, sizes, *given, scratch, lines, *outputs
    steps = width * width * (n_candidates + width * len(alphas))
    for span in chunk_slices(n_queries, _STEPS_BETWEEN_CHECKPOINTS // steps):
        checkpoint()
        _fit(span.start, span.stop, *arguments)  # type: ignore[arg-type]
    return out


@kernel
def _fit(
    start: int,
    stop: int,
    layout: Layout,
    table: Floats,
    sizes: Floats,
    places: Floats,
    rows: Positions,
    weights: Floats,
    alphas: Floats,
    scratch: _Scratch,
    lines: Floats | None,
    values: Floats,
    slopes: Floats,
    hat: Floats | None,
) -> None:
    """`lines` is scratch for few terms. Numba does not compile the branches that None rules out."""
    kept, system, moments, block, center, _, coefficients = scratch
    line = scratch.query[0]
    for query in range(start, stop):
        count, heaviest = keep_weighted(weights[query], rows[min(query, len(rows) - 1)], kept)
        if lines is not None:
            sum_few_moments(layout, table, kept, count, heaviest, center, lines, moments)
        else:
            find_center(table, kept, count, heaviest, center)
            sum_moments(layout, table, kept, count, center, block, moments)
        line[0] = 1
        for column in range(1, layout.targets):
            line[column] = places[query, column - 1] - center[column]
        add_products(layout, scratch.query, 1)

        n_free = 0
        for penalty in range(len(alphas)):
            sweep.pose(layout, moments, center, sizes, alphas[penalty], system)
            n_free = sweep.solve(layout, system)
            for output in range(values.shape[2]):
                target = layout.targets + output
                sweep.find_coefficients(system, n_free, target, coefficients)
                values[query, penalty, output] = center[target] + _value(coefficients, line)
                _differentiate(layout, coefficients, line, slopes[query, output])

        if hat is not None:
            sweep.find_response(system, n_free, line, coefficients)
            for first in range(0, count, BLOCK):
                last = min(count, first + BLOCK)
                fill_block(layout, table, kept.rows[first:last], center, block)
                for at in range(first, last):
                    share = kept.weights[at] * dot(coefficients, block[at - first])
                    hat[query, kept.places[at]] = share


@inlined
def _value(coefficients: Floats, line: Floats) -> float:
    total = 0.0
    for term in range(len(line)):
        if coefficients[term] != 0:  # a term that plays no part may have overflowed
            total += coefficients[term] * line[term]
    return total


@inlined
def _differentiate(layout: Layout, coefficients: Floats, line: Floats, slopes: Floats) -> None:
    for column in range(1, layout.targets):
        slopes[column - 1] = coefficients[column]
    term = layout.products
    for first in range(1, layout.targets if layout.end > layout.products else 0):
        for second in range(first, layout.targets):
            slopes[first - 1] += coefficients[term] * line[second]
            slopes[second - 1] += coefficients[term] * line[first]
            term += 1
