"""How the dot product of two points' codes bounds their distance.

`dot` centres a point x, scales it to the quantizer's unit, and rounds it to x' = scale * codes. Its
error is e = |x - x'|. The product q' . x' = s_q s_x dot is then exact but for rounding to float32.
A *bound* is a NamedTuple with the methods at the end of this module. There is one for the Euclidean
distance, which also serves cosine, and one for the inner product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import dispatch_on_first_arg, inlined
from nearkin._jit.simd import convert, lane, load, multiply_add, not_above, zeros
from nearkin._typing import Array, Floats
from nearkin.metrics.norms import ROUNDING_MARGIN
from nearkin.search.indexes.scan.quantizers.base import FLOAT32_SLACK, rounded_down, rounded_up
from nearkin.search.mapped import Rows
from nearkin.search.sampling import center_and_unit, sample_of

# A point's bound terms. What the last two hold depends on the bound.
SCALE, ERROR, SIZE, OFFSET, N_TERMS = range(5)

DotBound = Any

_MIN_LENGTH = 1e-140  # of a query or a unit, so that the quotient of two stays finite


class EuclideanBound(NamedTuple):
    """Bounds on the Euclidean distance. SIZE is |x'|^2, and OFFSET is (e^2 - |x'|^2) / 2.

    By the triangle inequality, |d(q, x) - d(q', x')| <= e_q + e_x. So a row can lie within the
    bound b only if d(q', x') <= r + e_x, where r = b + e_q. Squared and rearranged, that is

        (|q'|^2 - r^2) / 2  <=  s_q s_x dot + r e_x + (e_x^2 - |x'|^2) / 2.

    This is computed in float32. Each of its roundings is relative to one of the terms, and
    s_q s_x |dot| <= (|q'|^2 + |x'|^2) / 2. So it is enough to shrink both squared norms, and to
    enlarge r and e_x, by `FLOAT32_SLACK`.
    """

    center: Floats
    inverse_unit: float

    @classmethod
    def of(cls, rows: Rows) -> "EuclideanBound":
        center, unit = center_and_unit(rows)
        return cls(center, 1 / unit)

    def offsets(self, centered: Floats, norms: Floats) -> Floats:
        """For the first pass: what each row adds to its product with a query, at most."""
        return norms * norms * (-0.5 + FLOAT32_SLACK)

    def center_query(self, query: Floats, centered: Floats, scaling: Floats) -> None:
        center_point(self, query, 1.0, centered)
        scaling[0], scaling[1] = ROUNDING_MARGIN * self.inverse_unit, 0.0

    def write_terms(self, terms: Array, centered: Floats, error: float, squares: float) -> None:
        terms[SIZE] = squares
        terms[OFFSET] = (rounded_up(error * error) - squares * (1 - FLOAT32_SLACK)) / 2

    def write_threshold(self, query: Array, bound: float, threshold: Array) -> None:
        radius = (bound + query[ERROR]) * (1 + FLOAT32_SLACK)
        threshold[0], threshold[1] = query[SCALE], radius
        threshold[2] = (query[SIZE] * (1 - FLOAT32_SLACK) - radius * radius) / 2

    def passing_lanes(self, threshold: Array, dots: Any, terms: Any) -> int:
        rest = multiply_add(terms[ERROR], threshold[1], terms[OFFSET])
        return not_above(threshold[2], multiply_add(dots * terms[SCALE], threshold[0], rest))

    def bound_pair(self, query: Array, row: Array, dot: Any) -> tuple[float, float]:
        norms = np.float64(query[SIZE]) + row[SIZE]
        squared = norms - 2.0 * query[SCALE] * row[SCALE] * dot
        slack, error = norms * FLOAT32_SLACK, np.float64(query[ERROR]) + row[ERROR]
        return math.sqrt(max(0.0, squared - slack)) - error, math.sqrt(squared + slack) + error

    def min_score(self, query_norm: float, bound: float) -> float:
        return (query_norm**2 * (1 - FLOAT32_SLACK) - bound**2 * (1 + FLOAT32_SLACK)) / 2


@inlined
def passing_each_bound(query: Array, bounds: Any, dots: Any, terms: Any) -> int:
    """As `EuclideanBound.passing_lanes`, with a bound for each lane in place of one threshold."""
    radii = (bounds + query[ERROR]) * (1 + FLOAT32_SLACK)
    least = (query[SIZE] * (1 - FLOAT32_SLACK) - radii * radii) * 0.5
    rest = multiply_add(terms[ERROR], radii, terms[OFFSET])
    return not_above(least, multiply_add(dots * terms[SCALE], query[SCALE], rest))


class ProductBound(NamedTuple):
    """Bounds on the negated inner product. SIZE is n = |x'| + e, and OFFSET is c . x.

    A query is first scaled to the rows' typical length, which changes no ranking. With q and x
    centred on c, the product of the uncentred points is q . x + c . x + a constant of the query.
    The quantizer's distance is -(q . x + c . x), and

        |q . x - q' . x'|  <=  n_q e_x + e_q n_x.

    All rounding, in float32 here and in float64 in the exact product, is at most `slack_per_size`
    times n_x plus `slack`.
    """

    center: Floats
    inverse_unit: float
    query_length: float  # in the rows' own unit
    slack_per_size: float
    slack: float

    @classmethod
    def of(cls, rows: Rows) -> "ProductBound":
        sample = sample_of(rows)
        center, lengths = np.median(sample, axis=0), np.linalg.norm(sample, axis=1)
        # Short rows have the largest products where all are negative. Centring would blur them.
        if np.mean(np.linalg.norm(sample - center, axis=1) > 2 * lengths) > 0.02:
            center[:] = 0
        unit = max(float(np.median(np.abs(sample - center).max(axis=1))), _MIN_LENGTH)
        length = max(float(np.median(lengths)), _MIN_LENGTH)
        unit = max(unit, 1e-12 * length)
        extent = (length + 2 * float(np.linalg.norm(center))) / unit
        return cls(center, 1 / unit, length, FLOAT32_SLACK * extent, 1e-8 * extent**2 + 1e-20)

    def offsets(self, centered: Floats, norms: Floats) -> Floats:
        """For the first pass: what each row adds to its product with a query, at most."""
        return centered @ (self.center * self.inverse_unit) + self.slack_per_size * norms

    def center_query(self, query: Floats, centered: Floats, scaling: Floats) -> None:
        factor = self.query_length / max(math.sqrt(sum_of_products(query, query)), _MIN_LENGTH)
        center_point(self, query, factor, centered)
        scaling[0] = factor * self.inverse_unit * self.inverse_unit
        scaling[1] = sum_of_products(query, self.center) * scaling[0]

    def write_terms(self, terms: Array, centered: Floats, error: float, squares: float) -> None:
        terms[SIZE] = rounded_up(math.sqrt(squares) + error)
        if error < np.inf:
            terms[OFFSET] = sum_of_products(self.center, centered) * self.inverse_unit

    def write_threshold(self, query: Array, bound: float, threshold: Array) -> None:
        threshold[0], threshold[1] = query[SCALE], query[SIZE]
        threshold[2] = rounded_down(-bound - self.slack)
        threshold[3] = query[ERROR] + self.slack_per_size

    def passing_lanes(self, threshold: Array, dots: Any, terms: Any) -> int:
        rest = multiply_add(terms[ERROR], threshold[1], terms[OFFSET])
        rest = multiply_add(terms[SIZE], threshold[3], rest)
        return not_above(threshold[2], multiply_add(dots * terms[SCALE], threshold[0], rest))

    def bound_pair(self, query: Array, row: Array, dot: Any) -> tuple[float, float]:
        estimate = -(np.float64(query[SCALE]) * row[SCALE] * dot + row[OFFSET])
        error = np.float64(query[SIZE]) * row[ERROR] + self.slack
        error += (query[ERROR] + self.slack_per_size) * row[SIZE]
        return estimate - error, estimate + error

    def min_score(self, query_norm: float, bound: float) -> float:
        return -bound - self.slack


@inlined
def sum_of_lanes(lanes: Any) -> float:
    total = 0.0
    for position in range(8):
        total += lane(lanes, position)
    return total


@inlined
def sum_of_products(first: Floats, second: Floats) -> float:
    """The dot product over the length of `first`, in any order, and so only for bounds."""
    lanes, in_vectors = zeros(np.float64, 8), len(first) - len(first) % 8
    for column in range(0, in_vectors, 8):
        values = convert(load(first, column, 8), np.float64)
        lanes = multiply_add(values, load(second, column, 8), lanes)
    total = sum_of_lanes(lanes)
    for column in range(in_vectors, len(first)):
        total += first[column] * second[column]
    return total


@inlined
def center_point(bound: DotBound, values: Array, factor: float, centered: Floats) -> None:
    for column in range(len(values)):
        centered[column] = (values[column] * factor - bound.center[column]) * bound.inverse_unit


@dispatch_on_first_arg
def center_query(bound: DotBound, query: Floats, centered: Floats, scaling: Floats) -> None:
    """Centre a query, and write the factor and shift from its distances to the quantizer's."""
    bound.center_query(query, centered, scaling)


@dispatch_on_first_arg
def write_terms(
    bound: DotBound, terms: Array, centered: Floats, error: float, squares: float
) -> None:
    """Write a point's SIZE and OFFSET. `squares` is the squared norm of the rounded point."""
    bound.write_terms(terms, centered, error, squares)


@dispatch_on_first_arg
def write_threshold(bound: DotBound, query: Array, distance: float, threshold: Array) -> None:
    """Write what `passing_lanes` needs to know of a query and its current bound."""
    bound.write_threshold(query, distance, threshold)


@dispatch_on_first_arg
def passing_lanes(bound: DotBound, threshold: Array, dots: Any, terms: Any) -> int:
    """A bit for each row that may be within the bound. `terms` has a vector for each term."""
    return bound.passing_lanes(threshold, dots, terms)


@dispatch_on_first_arg
def bound_pair(bound: DotBound, query: Array, row: Array, dot: Any) -> tuple[float, float]:
    """A lower and an upper bound on a pair's distance."""
    return bound.bound_pair(query, row, dot)


@dispatch_on_first_arg
def min_score(bound: DotBound, query_norm: float, distance: float) -> float:
    """For the first pass: the least product plus offset that a row within `distance` can have."""
    return bound.min_score(query_norm, distance)
