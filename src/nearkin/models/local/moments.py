"""The weighted sums of products of terms, for one query.

Terms are centred on the weighted mean of the neighbourhood. Among the rows that is next to the
query, and for a far query it is what keeps a column and its square apart. A column that is constant
in the neighbourhood becomes exactly 0.

Vectors run across the terms and never across rows, so every sum runs in row order and has the same
bits on any CPU.
"""

from typing import NamedTuple

import numpy as np

from nearkin._base import Floats, Positions
from nearkin._jit.compile import inlined, routine
from nearkin._jit.vectors import load, store, zeros
from nearkin.models.local.terms import LANES, Layout

BLOCK = 64  # rows whose terms stay in the first-level cache


class Neighbours(NamedTuple):
    """Scratch: the candidates of positive weight, first in each array."""

    places: Positions  # among the candidates
    rows: Positions
    weights: Floats


@routine
def keep_weighted(weights: Floats, rows: Positions, kept: Neighbours) -> tuple[int, int]:
    """Fill `kept`, with weights of at most 1. Returns the count and the heaviest row."""
    count = 0
    for place in range(len(weights)):
        kept.places[np.uint64(count)] = place  # no branch: it would be mispredicted
        count += weights[place] > 0
    largest, heaviest = 0.0, 0
    for at in range(count):
        source = np.uint64(kept.places[at])  # unsigned, to skip the test for a negative index
        kept.rows[at], kept.weights[at] = rows[source], weights[source]
        if weights[source] > largest:
            largest, heaviest = weights[source], rows[source]
    for at in range(count):
        kept.weights[at] /= largest
    return count, heaviest


@routine
def find_centre(table: Floats, kept: Neighbours, count: int, origin: int, centre: Floats) -> None:
    """The weighted mean of each column and target, summed as offsets from the row `origin`."""
    width, total = table.shape[1], 0.0
    for lane in range(0, width, LANES):
        start, sums, total = (
            load(table, origin * width + lane, LANES),
            zeros(np.float64, LANES),
            0.0,
        )
        for at in range(count):
            sums += (load(table, kept.rows[at] * width + lane, LANES) - start) * kept.weights[at]
            total += kept.weights[at]
        store(centre, lane, start + sums / total)
    centre[0] = 0  # so that the constant term stays 1


@inlined
def add_products(layout: Layout, lines: Floats, count: int) -> None:
    """Complete the first `count` lines of terms, from their columns."""
    if layout.end > layout.products:
        term = layout.products
        for first in range(1, layout.targets):
            for second in range(first, layout.targets):
                for line in range(count):
                    lines[line, term] = lines[line, first] * lines[line, second]
                term += 1


@routine
def fill_block(
    layout: Layout, table: Floats, rows: Positions, centre: Floats, block: Floats
) -> None:
    """The centred terms of up to `BLOCK` rows."""
    for lane in range(0, table.shape[1], LANES):
        middle = load(centre, lane, LANES)
        for line in range(len(rows)):
            values = load(table, rows[line] * table.shape[1] + lane, LANES)
            store(block, line * block.shape[1] + lane, values - middle)
    add_products(layout, block, len(rows))


@routine
def sum_moments(
    layout: Layout,
    table: Floats,
    kept: Neighbours,
    count: int,
    centre: Floats,
    block: Floats,
    moments: Floats,
) -> None:
    """moments[a, b] is the sum of weight * term a * term b."""
    for lane in range(0, moments.size, LANES):
        store(moments, lane, zeros(np.float64, LANES))
    for start in range(0, count, BLOCK):
        stop = min(count, start + BLOCK)
        fill_block(layout, table, kept.rows[start:stop], centre, block)
        for term in range(0, layout.end, 4):
            for lane in range(term - term % LANES, layout.end, LANES):
                _add_tile(block, kept.weights[start:stop], term, lane, moments)
    for first in range(layout.end):
        for second in range(first):
            moments[first, second] = moments[second, first]


@inlined
def _add_tile(block: Floats, weights: Floats, term: int, lane: int, moments: Floats) -> None:
    """Four terms against a vector of terms, with the sums in registers."""
    width = moments.shape[1]
    corner = term * width + lane
    first, second = load(moments, corner, LANES), load(moments, corner + width, LANES)
    third = load(moments, corner + 2 * width, LANES)
    fourth = load(moments, corner + 3 * width, LANES)
    for line in range(len(weights)):
        weighted = load(block, line * width + lane, LANES) * weights[line]
        factors = block[line, term:]
        first += weighted * factors[0]
        second += weighted * factors[1]
        third += weighted * factors[2]
        fourth += weighted * factors[3]
    store(moments, corner, first)
    store(moments, corner + width, second)
    store(moments, corner + 2 * width, third)
    store(moments, corner + 3 * width, fourth)
