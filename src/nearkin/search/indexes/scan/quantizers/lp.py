"""The quantizer for Manhattan, Chebyshev and Minkowski: differences between codes on a common grid.

Every column is cut into 255 steps of one size, in a window laid over the bulk of its values. A
point x is clipped to the windows, giving c, and rounded, giving x'. It keeps two norms: its error e
= |c - x'| and its excess E = |x - c|. Clipping keeps order, so in each column the difference
between two points is the difference between their clipped values plus the difference between their
excesses. Therefore

    d(q, x) >= d(q', x') - e_q - e_x       d(q, x) >= |E_q - E_x|
    d(q, x) <= d(q', x') + e_q + e_x + E_q + E_x

and for Manhattan the two lower bounds add up. An outlier thus costs the grid no precision, and is
itself ruled out by its excess. The unit is the width of a window.

Rounding enters in two ways. Shifting and scaling move a coordinate by up to 4e-16 of its distance
from the start of the window. At the window's far end that is 4e-16 of a whole window, however small
the excess is. So all three bounds need an absolute allowance, `_SCALING_ERROR`: it is part of e,
and is taken off |E_q - E_x| too. All other rounding is relative to the codes' distance, to e or to
E, and `FLOAT32_SLACK` covers it.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.cpu_dispatch import abs_diff_tiles_are_right, best_backend
from nearkin._jit.int8_tiles import (
    TILE_QUERIES,
    TILE_ROWS,
    SimdBackend,
    abs_diff_max_tile,
    abs_diff_sum_tile,
)
from nearkin._jit.simd import (
    convert,
    lane,
    load,
    multiply_add,
    not_above,
    rounded,
    store,
    zeros,
)
from nearkin._typing import Array, Floats
from nearkin.metrics.norms import (
    ROUNDING_MARGIN,
    Manhattan,
    Minkowski,
    Norm,
    combine,
    finish,
    is_safe,
    rescaled_distance,
    term,
)
from nearkin.search.indexes.scan.quantizers.base import (
    FLOAT32_SLACK,
    Packed,
    Quantizer,
    empty_query_codes,
    empty_row_codes,
    encode_rows,
    rounded_up,
)
from nearkin.search.mapped import Rows
from nearkin.search.sampling import sample_of

ERROR, EXCESS, _N_TERMS = range(3)

STEPS = 255
STEP = 1 / STEPS
_WORD_COLUMNS = 8
_MAX_EXCESS = 1e30  # larger ones are stored as this, which keeps the lower bounds true
_MIN_POWER = 1e-30  # smaller terms count as 0
# In windows. Two points with the most columns that a scan takes need 2 * 2**22 * 6e-16 = 5e-9.
_SCALING_ERROR = 1e-8


class AbsDiffSums(NamedTuple):
    """The rows' codes for the Manhattan distance. The methods are described in `base`."""

    backend: SimdBackend
    rows: Packed

    def load_panel(self, panel: int) -> int:
        return panel

    def fill_tile(self, queries: Packed, members: Array, panel: int, totals: Array) -> None:
        words = queries.words.shape[1]
        abs_diff_sum_tile(
            self.backend, self.rows.words[panel], 0, queries.words, members, 0, words, totals, False
        )

    def set_threshold(self, query: Array, bound: float, threshold: Array) -> None:
        _set_linear_threshold(query, bound, threshold)

    def passing_rows(self, threshold: Array, panel: int, totals: Array) -> int:
        inside, outside = _linear_bounds(self.rows.bound_terms[panel], threshold, totals)
        return not_above(inside + outside, threshold[0])

    def distance_range(self, query: Array, row: Array, total: Any) -> tuple[float, float]:
        inside, outside, upper = _bounds(query, row, total * STEP, total * STEP)
        return inside + outside, upper


class AbsDiffMaxima(NamedTuple):
    """The rows' codes for the Chebyshev distance."""

    backend: SimdBackend
    rows: Packed

    def load_panel(self, panel: int) -> int:
        return panel

    def fill_tile(self, queries: Packed, members: Array, panel: int, totals: Array) -> None:
        words = queries.words.shape[1]
        abs_diff_max_tile(
            self.backend, self.rows.words[panel], 0, queries.words, members, 0, words, totals, False
        )

    def set_threshold(self, query: Array, bound: float, threshold: Array) -> None:
        _set_linear_threshold(query, bound, threshold)

    def passing_rows(self, threshold: Array, panel: int, totals: Array) -> int:
        inside, outside = _linear_bounds(self.rows.bound_terms[panel], threshold, totals)
        return not_above(max(inside, outside), threshold[0])

    def distance_range(self, query: Array, row: Array, total: Any) -> tuple[float, float]:
        inside, outside, upper = _bounds(query, row, total * STEP, total * STEP)
        return max(inside, outside), upper


class AbsDiffPowers(NamedTuple):
    """The rows' codes for any other Minkowski distance.

    A table gives the term of each difference. The totals are float32, stored in an int32 array.
    """

    norm: Minkowski
    rows: Packed
    powers: Array  # float32, for each difference from -255 to 255
    largest_error: float
    slack: float  # of a float32 sum over all columns, relative

    def load_panel(self, panel: int) -> int:
        return panel

    def fill_tile(self, queries: Packed, members: Array, panel: int, totals: Array) -> None:
        row_codes = self.rows.words[panel].view(np.uint8)
        sums = totals.view(np.float32)
        sums[:] = 0
        for query in range(TILE_QUERIES):
            query_codes = queries.words[members[query]].view(np.uint8)
            for word in range(len(row_codes)):
                for row in range(TILE_ROWS):
                    total = np.float32(0)
                    for byte in range(_WORD_COLUMNS):
                        shift = STEPS - np.int64(query_codes[word, byte])
                        code = row_codes[word, row * _WORD_COLUMNS + byte]
                        total += self.powers[np.uint64(shift + code)]
                    sums[query, row] += total

    def set_threshold(self, query: Array, bound: float, threshold: Array) -> None:
        reach = bound + query[ERROR] + self.largest_error
        threshold[0] = rounded_up(term(self.norm, reach) * (1 + self.slack))
        threshold[1], threshold[2] = query[EXCESS], rounded_up(bound + _excess_slack(query))

    def passing_rows(self, threshold: Array, panel: int, totals: Array) -> int:
        excesses = load(self.rows.bound_terms[panel], EXCESS * TILE_ROWS, TILE_ROWS)
        inside = not_above(load(totals.view(np.float32), 0, TILE_ROWS), threshold[0])
        return inside & not_above(abs(excesses - threshold[1]), threshold[2])

    def distance_range(self, query: Array, row: Array, total: Any) -> tuple[float, float]:
        power = np.float64(np.int32(total).view(np.float32))
        lost = _MIN_POWER * _WORD_COLUMNS * self.rows.words.shape[1]
        least = finish(self.norm, power / (1 + self.slack))
        most = finish(self.norm, power * (1 + self.slack) + lost)
        inside, outside, upper = _bounds(query, row, least, most)
        return max(inside, outside), upper


@inlined
def _excess_slack(query: Array) -> float:
    """How far rounding can raise |E_q - E_x| for a row within the query's bound.

    Such a row has E_x <= E_q + bound, and `rounded_up` covers the part that is due to the bound.
    """
    return query[EXCESS] * 2 * FLOAT32_SLACK + _SCALING_ERROR


@inlined
def _set_linear_threshold(query: Array, bound: float, threshold: Array) -> None:
    threshold[0] = rounded_up(bound + query[ERROR] + _excess_slack(query))
    threshold[1] = query[EXCESS]


@inlined
def _linear_bounds(bound_terms: Array, threshold: Array, totals: Array) -> tuple[Any, Any]:
    diffs = convert(load(totals, 0, TILE_ROWS), np.float32) * (STEP * (1 - FLOAT32_SLACK))
    excesses = load(bound_terms, EXCESS * TILE_ROWS, TILE_ROWS)
    return diffs - load(bound_terms, ERROR * TILE_ROWS, TILE_ROWS), abs(excesses - threshold[1])


@inlined
def _bounds(query: Array, row: Array, least: float, most: float) -> tuple[float, float, float]:
    """The lower bounds inside and outside the windows, and the upper bound."""
    errors = np.float64(query[ERROR]) + row[ERROR]
    excesses = np.float64(query[EXCESS]) + row[EXCESS]
    inside = max(0.0, least * (1 - FLOAT32_SLACK) - errors)
    slack = excesses * FLOAT32_SLACK + _SCALING_ERROR
    outside = max(0.0, abs(np.float64(query[EXCESS]) - row[EXCESS]) - slack)
    upper = (most + errors + excesses) * (1 + FLOAT32_SLACK)
    return inside, outside, upper if excesses < _MAX_EXCESS / 2 else math.inf


class LpQuantizer(Quantizer):
    """Encodes points as 8-bit steps on a grid that all of them share."""

    def __init__(
        self, rows: Rows, norm: Norm, threads: int, backend: SimdBackend | None = None
    ) -> None:
        self._norm = norm
        self._lows, self._unit = _fit_windows(sample_of(rows), norm)
        self._n_words = -(-rows.shape[1] // _WORD_COLUMNS)
        packed = empty_row_codes(len(rows), self._n_words, np.int64, _N_TERMS)
        encode_rows(rows, partial(self._encode, packed), threads)
        if isinstance(norm, Minkowski):
            powers = np.abs(np.arange(-STEPS, STEPS + 1) / STEPS) ** norm.p
            powers = np.where(powers < _MIN_POWER, 0, powers).astype(np.float32)
            largest_error = float(packed.bound_terms[:, ERROR].max())
            slack = FLOAT32_SLACK * packed.words.shape[1]
            self.codes = AbsDiffPowers(norm, packed, powers, largest_error, slack)
        else:
            backend = best_backend(abs_diff_tiles_are_right) if backend is None else backend
            self.codes = (AbsDiffSums if isinstance(norm, Manhattan) else AbsDiffMaxima)(
                backend, packed
            )

    def encode_queries(self, queries: Floats, errors: Floats, scalings: Floats) -> Packed:
        scalings[:] = ROUNDING_MARGIN / self._unit, 0
        packed = empty_query_codes(len(queries), self._n_words, np.int64, _N_TERMS)
        self._encode(packed, queries, 0)
        return packed

    def _encode(self, packed: Packed, points: Array, start: int) -> None:
        scratch = np.zeros((3, self._n_words * _WORD_COLUMNS))
        codes, window = np.empty(self._n_words, np.int64), (self._lows, 1 / self._unit)
        _encode(self._norm, points, start, window, packed, scratch, codes.view(np.uint8), codes)


def _fit_windows(sample: Floats, norm: Norm) -> tuple[Floats, float]:
    """The start of each column's window, and the width at which most rows lose least."""
    least, middle, most = np.quantile(sample, [0, 0.5, 1], axis=0, method="lower")
    sizes = 2 * np.abs(sample - middle).max(axis=1)
    widths = np.r_[np.quantile(sizes, [0.1, 0.25, 0.5, 0.75, 0.9, 0.99]), (most - least).max()]
    trial = sample[:: -(-len(sample) // 64)]

    def windows(width: float) -> tuple[Floats, float]:
        lowest, highest = np.minimum(least, most - width), np.maximum(least, most - width)
        lows = np.clip(middle - width / 2, lowest, highest)
        # The median, often the commonest value, falls on a step and so rounds exactly.
        return middle - np.rint((middle - lows) / width * STEPS) * (width * STEP), width

    def loss(width: float) -> float:
        scaled = np.clip(trial - windows(width)[0], -1e6 * width, 1e6 * width) / width
        errors = np.abs(scaled - np.rint(np.clip(scaled, 0, 1) * STEPS) * STEP)
        if isinstance(norm, Manhattan):
            return float(np.quantile(errors.sum(axis=1), 0.75)) * width
        # The widest differences decide these norms, so clipping costs them more.
        return float(np.quantile(errors.max(axis=1), 0.9)) * width

    with np.errstate(over="ignore"):
        return windows(min(map(float, widths[widths > 1e-300]), key=loss, default=1.0))


@kernel
def _encode(
    norm: Norm,
    points: Array,
    start: int,
    window: tuple[Floats, float],
    packed: Packed,
    scratch: Floats,
    codes: Array,
    code_words: Array,
) -> None:
    lows, inverse_width = window
    scaled, errors, origin = scratch[0], scratch[1], scratch[2]
    group_size = packed.words.shape[2]
    for point in range(start, start + len(points)):
        values = points[point - start]
        for column in range(len(values)):
            value = (values[column] - lows[column]) * inverse_width
            scaled[column] = min(max(value, -2 * _MAX_EXCESS), 2 * _MAX_EXCESS)
        for column in range(0, len(scaled), _WORD_COLUMNS):
            exact = load(scaled, column, _WORD_COLUMNS)
            clipped = min(max(exact, 0.0), 1.0)
            code = rounded(clipped * STEPS)
            store(codes, column, convert(code, np.int32))
            store(errors, column, multiply_add(code, -STEP, clipped))
            store(scaled, column, exact - clipped)
        group, member = point // group_size, point % group_size
        for word in range(len(code_words)):
            packed.words[group, word, member] = code_words[word]
        error = _length(norm, errors, origin) + _SCALING_ERROR
        packed.bound_terms[group, ERROR, member] = rounded_up(error)
        packed.bound_terms[group, EXCESS, member] = min(_length(norm, scaled, origin), _MAX_EXCESS)


@inlined
def _length(norm: Norm, diffs: Floats, origin: Floats) -> float:
    lanes, sizes = zeros(np.float64, _WORD_COLUMNS), zeros(np.float64, _WORD_COLUMNS)
    for column in range(0, len(diffs), _WORD_COLUMNS):
        some = load(diffs, column, _WORD_COLUMNS)
        lanes, sizes = combine(norm, lanes, term(norm, some)), max(sizes, abs(some))
    if not_above(sizes, 0.0) == (1 << _WORD_COLUMNS) - 1:
        return 0.0
    total = 0.0
    for position in range(_WORD_COLUMNS):
        total = combine(norm, total, lane(lanes, position))
    return finish(norm, total) if is_safe(total) else rescaled_distance(norm, origin, diffs)
