"""Sums the moments of one query's neighbourhood: the weighted products of each pair of terms.

The terms are centred on the weighted mean of the neighbourhood. For a query among the rows, that
mean is close to the query. For a distant query, centring there keeps a column and its square from
becoming collinear. A column that is constant in the neighbourhood becomes exactly 0.

SIMD vectors run across the terms, so every sum runs in row order and is identical on any CPU.
"""

from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, routine
from nearkin._jit.simd import lane, load, lowest_bit, not_above, store, zeros
from nearkin._typing import Floats, Positions
from nearkin.models.local.least_squares.design_matrix import LANES, Layout

BLOCK = 64  # rows whose terms stay in the first-level cache
ROW_LANES = 16
_MASK_BITS = 32


class Neighbors(NamedTuple):
    """Scratch arrays that start with the candidates of positive weight.

    One SIMD vector of zeros follows the weights.
    """

    candidates: Positions  # each neighbour's position among the tile's candidates
    rows: Positions
    weights: Floats


@routine
def gather_neighbors(weights: Floats, rows: Positions, neighbors: Neighbors) -> tuple[int, int]:
    """Copy the candidates of positive weight to `neighbors`, and scale the largest weight to 1.

    Returns their number, and the row with the largest weight.
    """
    count, in_masks = 0, len(weights) - len(weights) % _MASK_BITS
    # A bit mask is used, since a branch on each weight would be mispredicted or stall the loads.
    for start in range(0, in_masks, _MASK_BITS):
        are_positive = not_above(load(weights, start, _MASK_BITS), 0.0) ^ ((1 << _MASK_BITS) - 1)
        while are_positive:
            _append(weights, rows, start + lowest_bit(are_positive), neighbors, count)
            count, are_positive = count + 1, are_positive & (are_positive - 1)
    for candidate in range(in_masks, len(weights)):
        if weights[candidate] > 0:
            _append(weights, rows, candidate, neighbors, count)
            count += 1
    maxima = zeros(np.float64, ROW_LANES)
    store(neighbors.weights, count, maxima)
    for at in range(0, count, ROW_LANES):
        maxima = max(maxima, load(neighbors.weights, at, ROW_LANES))
    largest, heaviest = 0.0, 0
    for at in range(ROW_LANES):
        largest = max(largest, lane(maxima, at))
    for at in range(0, count, ROW_LANES):
        chunk = load(neighbors.weights, at, ROW_LANES)
        are_largest = not_above(largest, chunk)
        if are_largest:
            heaviest = neighbors.rows[at + lowest_bit(are_largest)]
        store(neighbors.weights, at, chunk / largest)
    return count, heaviest


@inlined
def _append(weights: Floats, rows: Positions, candidate: int, out: Neighbors, count: int) -> None:
    at, slot = np.uint64(candidate), np.uint64(count)  # unsigned indices need no sign check
    out.candidates[slot], out.rows[slot], out.weights[slot] = candidate, rows[at], weights[at]


@routine
def find_center(
    table: Floats, neighbors: Neighbors, count: int, origin: int, center: Floats
) -> None:
    """Compute the weighted mean of each column and target, as an offset from the row `origin`."""
    width = table.shape[1]
    for offset in range(0, width, LANES):
        start = load(table, origin * width + offset, LANES)
        sums, total = zeros(np.float64, LANES), 0.0
        for at in range(count):
            row, weight = neighbors.rows[at], neighbors.weights[at]
            sums += (load(table, row * width + offset, LANES) - start) * weight
            total += weight
        store(center, offset, start + sums / total)
    center[0] = 0  # so that the constant term stays 1


@inlined
def add_products(layout: Layout, terms: Floats, count: int) -> None:
    """Fill in the products of columns, for the first `count` rows of `terms`."""
    if layout.end > layout.products:
        term = layout.products
        for first in range(1, layout.targets):
            for second in range(first, layout.targets):
                # Unsigned indices need no sign check.
                product, left, right = np.uint64(term), np.uint64(first), np.uint64(second)
                for row in range(count):
                    terms[row, product] = terms[row, left] * terms[row, right]
                term += 1


@routine
def fill_block(
    layout: Layout, table: Floats, rows: Positions, center: Floats, block: Floats
) -> None:
    """Write the centred terms of up to `BLOCK` rows to `block`."""
    for offset in range(0, table.shape[1], LANES):
        middle = load(center, offset, LANES)
        for row in range(len(rows)):
            values = load(table, rows[row] * table.shape[1] + offset, LANES)
            store(block, row * block.shape[1] + offset, values - middle)
    add_products(layout, block, len(rows))


@routine
def sum_moments(
    layout: Layout,
    table: Floats,
    neighbors: Neighbors,
    count: int,
    center: Floats,
    block: Floats,
    moments: Floats,
) -> None:
    """Set ``moments[a, b]`` to the sum of weight * term a * term b over the neighbours."""
    for offset in range(0, moments.size, LANES):
        store(moments, offset, zeros(np.float64, LANES))
    for start in range(0, count, BLOCK):
        stop = min(count, start + BLOCK)
        fill_block(layout, table, neighbors.rows[start:stop], center, block)
        for term in range(0, layout.end, 4):
            for offset in range(term - term % LANES, layout.end, LANES):
                _add_tile(block, neighbors.weights[start:stop], term, offset, moments)
    for first in range(layout.end):
        for second in range(first):
            moments[first, second] = moments[second, first]


@inlined
def _add_tile(block: Floats, weights: Floats, term: int, offset: int, moments: Floats) -> None:
    """Add the products of four terms with one SIMD vector of terms, summing in registers."""
    width = moments.shape[1]
    corner = term * width + offset
    first, second = load(moments, corner, LANES), load(moments, corner + width, LANES)
    third = load(moments, corner + 2 * width, LANES)
    fourth = load(moments, corner + 3 * width, LANES)
    t0, t1, t2, t3 = np.uint64(term), np.uint64(term + 1), np.uint64(term + 2), np.uint64(term + 3)
    for row in range(len(weights)):
        weighted = load(block, row * width + offset, LANES) * weights[row]
        first += weighted * block[row, t0]
        second += weighted * block[row, t1]
        third += weighted * block[row, t2]
        fourth += weighted * block[row, t3]
    store(moments, corner, first)
    store(moments, corner + width, second)
    store(moments, corner + 2 * width, third)
    store(moments, corner + 3 * width, fourth)
