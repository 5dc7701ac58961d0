"""The weighted sums of products of terms, for one query.

Terms are centred on the weighted mean of the neighbourhood. Among the rows that is next to the
query, and for a far query it is what keeps a column and its square apart. A column that is constant
in the neighbourhood becomes exactly 0.

Vectors run across the terms, so every sum runs in row order and has the same bits on any CPU.
"""

from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, routine
from nearkin._jit.simd import lane, load, lowest_bit, not_above, store, zeros
from nearkin._typing import Floats, Positions
from nearkin.models.local.least_squares.design_matrix import LANES, Layout

BLOCK = 64  # rows whose terms stay in the first-level cache
ROW_LANES = 16
_WORD = 32


class Neighbors(NamedTuple):
    """Scratch: the candidates of positive weight, first in each array, and then a vector of 0."""

    places: Positions  # among the candidates
    rows: Positions
    weights: Floats


@routine
def keep_weighted(weights: Floats, rows: Positions, kept: Neighbors) -> tuple[int, int]:
    """Fill `kept`, with weights of at most 1. Returns the count and the heaviest row."""
    count, in_words = 0, len(weights) - len(weights) % _WORD
    # By the bits of a word: a test of each weight would be mispredicted, or hold up the next load.
    for start in range(0, in_words, _WORD):
        are_positive = not_above(load(weights, start, _WORD), 0.0) ^ ((1 << _WORD) - 1)
        while are_positive:
            _keep(weights, rows, start + lowest_bit(are_positive), kept, count)
            count, are_positive = count + 1, are_positive & (are_positive - 1)
    for place in range(in_words, len(weights)):
        if weights[place] > 0:
            _keep(weights, rows, place, kept, count)
            count += 1
    tops = zeros(np.float64, ROW_LANES)
    store(kept.weights, count, tops)
    for at in range(0, count, ROW_LANES):
        tops = max(tops, load(kept.weights, at, ROW_LANES))
    largest, heaviest = 0.0, 0
    for at in range(ROW_LANES):
        largest = max(largest, lane(tops, at))
    for at in range(0, count, ROW_LANES):
        some = load(kept.weights, at, ROW_LANES)
        are_largest = not_above(largest, some)
        if are_largest:
            heaviest = kept.rows[at + lowest_bit(are_largest)]
        store(kept.weights, at, some / largest)
    return count, heaviest


@inlined
def _keep(weights: Floats, rows: Positions, place: int, kept: Neighbors, count: int) -> None:
    source, free = np.uint64(place), np.uint64(count)  # unsigned, so not tested for a sign
    kept.places[free], kept.rows[free], kept.weights[free] = place, rows[source], weights[source]


@routine
def find_center(table: Floats, kept: Neighbors, count: int, origin: int, center: Floats) -> None:
    """The weighted mean of each column and target, summed as offsets from the row `origin`."""
    width = table.shape[1]
    for offset in range(0, width, LANES):
        start = load(table, origin * width + offset, LANES)
        sums, total = zeros(np.float64, LANES), 0.0
        for at in range(count):
            sums += (load(table, kept.rows[at] * width + offset, LANES) - start) * kept.weights[at]
            total += kept.weights[at]
        store(center, offset, start + sums / total)
    center[0] = 0  # so that the constant term stays 1


@inlined
def add_products(layout: Layout, lines: Floats, count: int) -> None:
    """Complete the first `count` lines of terms, from their columns."""
    if layout.end > layout.products:
        term = layout.products
        for first in range(1, layout.targets):
            for second in range(first, layout.targets):
                # Unsigned, so not tested for a sign.
                product, left, right = np.uint64(term), np.uint64(first), np.uint64(second)
                for line in range(count):
                    lines[line, product] = lines[line, left] * lines[line, right]
                term += 1


@routine
def fill_block(
    layout: Layout, table: Floats, rows: Positions, center: Floats, block: Floats
) -> None:
    """The centred terms of up to `BLOCK` rows."""
    for offset in range(0, table.shape[1], LANES):
        middle = load(center, offset, LANES)
        for line in range(len(rows)):
            values = load(table, rows[line] * table.shape[1] + offset, LANES)
            store(block, line * block.shape[1] + offset, values - middle)
    add_products(layout, block, len(rows))


@routine
def sum_moments(
    layout: Layout,
    table: Floats,
    kept: Neighbors,
    count: int,
    center: Floats,
    block: Floats,
    moments: Floats,
) -> None:
    """moments[a, b] is the sum of weight * term a * term b."""
    for offset in range(0, moments.size, LANES):
        store(moments, offset, zeros(np.float64, LANES))
    for start in range(0, count, BLOCK):
        stop = min(count, start + BLOCK)
        fill_block(layout, table, kept.rows[start:stop], center, block)
        for term in range(0, layout.end, 4):
            for offset in range(term - term % LANES, layout.end, LANES):
                _add_tile(block, kept.weights[start:stop], term, offset, moments)
    for first in range(layout.end):
        for second in range(first):
            moments[first, second] = moments[second, first]


@inlined
def _add_tile(block: Floats, weights: Floats, term: int, offset: int, moments: Floats) -> None:
    """Four terms against a vector of terms, with the sums in registers."""
    width = moments.shape[1]
    corner = term * width + offset
    first, second = load(moments, corner, LANES), load(moments, corner + width, LANES)
    third = load(moments, corner + 2 * width, LANES)
    fourth = load(moments, corner + 3 * width, LANES)
    t0, t1, t2, t3 = np.uint64(term), np.uint64(term + 1), np.uint64(term + 2), np.uint64(term + 3)
    for line in range(len(weights)):
        weighted = load(block, line * width + offset, LANES) * weights[line]
        first += weighted * block[line, t0]
        second += weighted * block[line, t1]
        third += weighted * block[line, t2]
        fourth += weighted * block[line, t3]
    store(moments, corner, first)
    store(moments, corner + width, second)
    store(moments, corner + 2 * width, third)
    store(moments, corner + 3 * width, fourth)
