"""The loops of a `ScaledKernel`, in float32.

A *point* holds a row's scaled numbers, then a code for each category column, and then the weight of
each of those categories. The distance between two points is the sum of |difference| ** power over
the numbers, plus both categories' weights for each column in which the codes differ. Points are
laid out in panels of 32, so that one vector load reads a value of a whole panel.

The kernel is a weighted mean of exp(-rate * distance) over four rates. They are 1/16, 1/4, 1 and 4,
so each term is the fourth power of the one before.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.simd import bit_count, convert, lane, load, multiply_add, not_above, store, zeros
from nearkin._jit.simd_exp import exponential32
from nearkin._typing import Array, Floats, Positions

LANES, N_PIECES, N_RATES = 32, 16, 4
_MAX_NUMBER = 1e15  # so that no distance overflows
_MIN_TERM = 1e-7  # its fourth power is no subnormal number, which would be slow
_PANELS_IN_CACHE = 8


class Form(NamedTuple):
    """What the loops know of a kernel."""

    n_numbers: int
    n_codes: int
    is_squared: bool
    shares: Array  # of the four rates


class Scales(NamedTuple):
    """The map from coordinates to points. A number is scaled by a line in each of its pieces."""

    numbers: Positions  # the coordinate of each number
    starts: Array  # (numbers, `N_PIECES`): where each piece starts; infinite for those not in use
    values: Array  # of the scaled number, at those starts
    slopes: Array
    runs: Positions  # (category columns, 2): the first one-hot coordinate, and the one after them
    # Each column has a weight for each of its one-hot coordinates, and one for an unseen category.
    category_weights: Array


@inlined
def _piece(scales: Scales, number: int, value: float) -> int:
    n_started = bit_count(not_above(load(scales.starts, number * N_PIECES, N_PIECES), value))
    return max(n_started - 1, 0)


@kernel
def fill_points(scales: Scales, coordinates: Array, points: Array) -> None:
    n_numbers, n_codes = len(scales.numbers), len(scales.runs)
    for row in range(len(points)):
        given, point = coordinates[row], points[row]
        for number in range(n_numbers):
            value = min(max(given[scales.numbers[number]], -_MAX_NUMBER), _MAX_NUMBER)
            at = number, _piece(scales, number, value)
            point[number] = scales.values[at] + scales.slopes[at] * (value - scales.starts[at])
        first_code = 0
        for column in range(n_codes):
            start, stop = scales.runs[column, 0], scales.runs[column, 1]
            code = first_code + stop - start
            for coordinate in range(start, stop):
                code = first_code + coordinate - start if given[coordinate] > 0 else code
            point[n_numbers + column] = code
            point[n_numbers + n_codes + column] = scales.category_weights[code]
            first_code += stop - start + 1


@inlined
def _distances(form: Form, point: Array, panel: Array) -> Any:
    totals = zeros(np.float32, LANES)
    if form.is_squared:
        for at in range(np.uint64(form.n_numbers)):
            diffs = load(panel, at * LANES, LANES) - point[at]
            totals = multiply_add(diffs, diffs, totals)
    else:
        for at in range(np.uint64(form.n_numbers)):
            totals += abs(load(panel, at * LANES, LANES) - point[at])
    for code in range(form.n_numbers, form.n_numbers + form.n_codes):
        weight = code + form.n_codes
        differs = min(abs(load(panel, code * LANES, LANES) - point[np.uint64(code)]), 1.0)
        weights = load(panel, weight * LANES, LANES) + point[np.uint64(weight)]
        totals = multiply_add(differs, weights, totals)
    return totals


@inlined
def _fourth_power(terms: Any) -> Any:
    squares = max(terms, _MIN_TERM) * max(terms, _MIN_TERM)
    return squares * squares


@inlined
def _terms(distances: Any) -> tuple[Any, Any, Any, Any]:
    widest = exponential32(max(distances * (-1 / 16), -16.0))
    wide = _fourth_power(widest)
    narrow = _fourth_power(wide)
    return widest, wide, narrow, _fourth_power(narrow)


@inlined
def _mixed(terms: Any, first: float, second: float, third: float, fourth: float) -> Any:
    total = multiply_add(terms[2], third, terms[3] * fourth)
    return multiply_add(terms[0], first, multiply_add(terms[1], second, total))


@inlined
def _values(form: Form, distances: Any) -> Any:
    shares = form.shares
    return _mixed(_terms(distances), shares[0], shares[1], shares[2], shares[3])


@kernel
def fill_matrix(form: Form, points: Array, panels: Array, as_values: bool, out: Array) -> None:
    """Write the distance, or the kernel's value, between each point and each slot of the panels."""
    for first in range(0, len(panels), _PANELS_IN_CACHE):
        for row in range(len(points)):
            for panel in range(first, min(len(panels), first + _PANELS_IN_CACHE)):
                distances = _distances(form, points[row], panels[panel])
                store(out[row], panel * LANES, _values(form, distances) if as_values else distances)


@kernel
def add_weighted_sums(values: Array, weights: Array, sums: Floats) -> None:
    """Add ``values @ weights.T`` to `sums`. Unlike BLAS, it rounds a row alike in any batch."""
    for row in range(len(values)):
        for output in range(len(weights)):
            totals = zeros(np.float64, 16)
            for at in range(0, values.shape[1], 16):
                widened = convert(load(values[row], at, 16), np.float64)
                totals = multiply_add(widened, load(weights[output], at, 16), totals)
            for slot in range(16):
                sums[row, output] += lane(totals, slot)


@kernel
def fill_values(form: Form, distances: Array, values: Array) -> None:
    for at in range(0, distances.size, LANES):
        store(values, at, _values(form, load(distances, at, LANES)))


@kernel
def to_distance_gradient(form: Form, distances: Array, gradient: Array, d_shares: Array) -> None:
    """Turn a gradient in the kernel's values into one in the distances.

    That in the shares is written to `d_shares`, as eight partial sums for each.
    """
    first = second = third = fourth = zeros(np.float32, 8)
    shares = form.shares
    for at in range(0, distances.size, 8):
        terms, factors = _terms(load(distances, at, 8)), load(gradient, at, 8)
        first = multiply_add(factors, terms[0], first)
        second = multiply_add(factors, terms[1], second)
        third = multiply_add(factors, terms[2], third)
        fourth = multiply_add(factors, terms[3], fourth)
        slopes = _mixed(terms, shares[0] / -16, shares[1] / -4, -shares[2], shares[3] * -4)
        store(gradient, at, factors * slopes)
    store(d_shares, 0, first)
    store(d_shares, 8, second)
    store(d_shares, 16, third)
    store(d_shares, 24, fourth)


@kernel
def fill_point_gradient(
    form: Form, points: Array, panels: Array, d_distances: Array, out: Array
) -> None:
    """Write, as panels, the gradient in each point's numbers and in its categories' weights.

    `d_distances` is symmetric, and the panels hold the same points.
    """
    for panel in range(len(panels)):
        for at in range(np.uint64(form.n_numbers + form.n_codes)):
            own, totals = load(panels[panel], at * LANES, LANES), zeros(np.float32, LANES)
            for row in range(np.uint64(len(points))):
                slopes = own - points[row, at]
                if at >= np.uint64(form.n_numbers):
                    slopes = min(abs(slopes), 1.0)
                elif form.is_squared:
                    slopes += slopes
                else:
                    slopes = min(max(slopes * 1e12, -1.0), 1.0)  # the sign
                totals = multiply_add(slopes, load(d_distances[row], panel * LANES, LANES), totals)
            store(out[panel], at * LANES, totals + totals)  # a point is at both ends of its pairs


@kernel
def add_scale_gradient(
    scales: Scales,
    coordinates: Array,
    points: Array,
    d_points: Array,
    d_values: Floats,
    d_slopes: Floats,
    d_category_weights: Floats,
) -> None:
    """Carry the result of `fill_point_gradient` back through `fill_points`."""
    n_numbers = len(scales.numbers)
    for row in range(len(points)):
        gradient = d_points[row // LANES, :, row % LANES]
        for number in range(n_numbers):
            value = coordinates[row, scales.numbers[number]]
            at = number, _piece(scales, number, value)
            d_values[at] += gradient[number]
            d_slopes[at] += gradient[number] * (value - scales.starts[at])
        for code in range(n_numbers, len(gradient)):
            d_category_weights[int(points[row, code])] += gradient[code]
