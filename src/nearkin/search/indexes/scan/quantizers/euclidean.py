"""The Euclidean quantizer: dot products of 8-bit codes.

Each point x is centred on the column medians and rounded to x' = scale * codes, with a scale of its
own, so that an outlier coarsens no other point. With e = |x - x'|, the triangle inequality gives
|d(q, x) - d(q', x')| <= e_q + e_x, and d(q', x') follows from one exact integer dot product. A row
can lie within the bound b only if d(q', x') <= reach + e_x, where reach = b + e_q. Squared and
rearranged, that is the threshold:

    (|q'|^2 - reach^2) / 2  <=  s_q s_x dot + reach e_x + (e_x^2 - |x'|^2) / 2

The threshold is computed in float32. Each of its roundings is relative to one of the terms above,
and s_q s_x |dot| <= (|q'|^2 + |x'|^2) / 2. So it is enough to shrink both squared norms, and to
enlarge reach and e_x, by `FLOAT32_SLACK`. Centring and scaling move a coordinate by a relative
4e-16, which is under 1e-13 of a code; e includes that. The limits on the scale rule out underflow
and overflow.

The instructions want one side unsigned, so query codes carry an offset of 128, and each row's sum
starts from -128 times the sum of its codes.

Without VNNI, products are summed in 16 bits over blocks of 64 columns, which saves a fifth of the
instructions. The scale keeps the norm of the 32 codes that feed one such sum within 181, so by
Cauchy-Schwarz the sum ends within 181^2 < 2^15. Row codes stay within 64, so that two neighbouring
products stay within 2 * 255 * 64 < 2^15.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel
from nearkin._jit.cpu_dispatch import best_backend, dot_tile_is_right
from nearkin._jit.int8_tiles import INSTRUCTIONS, TILE_ROWS, SimdBackend, dot_tile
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

SCALE, ERROR, SQUARED_NORM, ROW_TERM, _N_TERMS = range(5)

_QUERY_OFFSET = 128
_NARROW_BLOCK_WORDS = 16
_NARROW_NORM = 181 - math.sqrt(2 * _NARROW_BLOCK_WORDS) / 2  # rounding can add the rest
_LANES = 8

# Scales stay in this range, so that no product in the threshold overflows or underflows. Smaller
# points round to zero; larger ones get an infinite error, and are always measured.
_MIN_SCALE, _MAX_SCALE = 2.0**-40, 2.0**36


class DotCodes(NamedTuple):
    """The rows' codes for the Euclidean distance. The methods are described in `base`."""

    backend: SimdBackend
    rows: Packed
    block_words: int

    def fill_tile(self, queries: Packed, members: Array, panel: int, totals: Array) -> None:
        n_words = queries.words.shape[1]
        rows_at = panel * self.rows.words.shape[1] * TILE_ROWS
        word = 0
        while word < n_words:
            words = min(self.block_words, n_words - word)
            dot_tile(
                self.backend,
                self.rows.words,
                rows_at,
                queries.words,
                members,
                word,
                words,
                totals,
                word > 0,
            )
            rows_at += (words + 1) * TILE_ROWS
            word += words

    def set_threshold(self, query: Array, bound: float, threshold: Array) -> None:
        reach = (bound + query[ERROR]) * (1 + FLOAT32_SLACK)
        threshold[0], threshold[1] = query[SCALE], reach
        threshold[2] = (query[SQUARED_NORM] * (1 - FLOAT32_SLACK) - reach * reach) / 2

    def passing_rows(self, threshold: Array, panel: int, totals: Array) -> int:
        bound_terms = self.rows.bound_terms[panel]
        dots = convert(load(totals, 0, TILE_ROWS), np.float32)
        errors = load(bound_terms, ERROR * TILE_ROWS, TILE_ROWS)
        rest = multiply_add(
            errors, threshold[1], load(bound_terms, ROW_TERM * TILE_ROWS, TILE_ROWS)
        )
        scaled = dots * load(bound_terms, SCALE * TILE_ROWS, TILE_ROWS)
        return not_above(threshold[2], multiply_add(scaled, threshold[0], rest))

    def distance_range(self, query: Array, row: Array, total: Any) -> tuple[float, float]:
        norms = np.float64(query[SQUARED_NORM]) + row[SQUARED_NORM]
        squared = norms - 2.0 * query[SCALE] * row[SCALE] * total
        slack, error = norms * FLOAT32_SLACK, np.float64(query[ERROR]) + row[ERROR]
        return math.sqrt(max(0.0, squared - slack)) - error, math.sqrt(squared + slack) + error


class _Format(NamedTuple):
    """How to encode a row or a query for one SIMD backend."""

    center: Floats
    inverse_unit: float
    is_narrow: bool
    block_words: int
    largest_code: float
    is_query: bool


class EuclideanQuantizer(Quantizer):
    """Encodes each point as 8-bit integers, with a scale of its own."""

    def __init__(
        self,
        rows: Rows,
        center: Floats,
        unit: float,
        threads: int,
        backend: SimdBackend | None = None,
    ) -> None:
        backend = best_backend(dot_tile_is_right) if backend is None else backend
        self.unit, width = unit, rows.shape[1]
        self._n_words = -(-width // _LANES) * 2

        is_narrow = INSTRUCTIONS[type(backend)].dot_of_four is None
        block_words = _NARROW_BLOCK_WORDS if is_narrow else self._n_words
        largest = float(min(127, math.isqrt((2**31 - 1) // width)))  # the sum must fit in int32
        self._query_format = _Format(center, 1 / self.unit, is_narrow, block_words, largest, True)
        row_format = self._query_format._replace(
            is_query=False, largest_code=min(largest, 64.0) if is_narrow else largest
        )
        n_blocks = -(-self._n_words // block_words)
        packed = empty_row_codes(len(rows), self._n_words + n_blocks, np.int32, _N_TERMS)
        encode_rows(rows, partial(self._encode, row_format, packed), threads)
        self.codes = DotCodes(backend, packed, block_words)

    def encode_queries(self, queries: Floats) -> Packed:
        packed = empty_query_codes(len(queries), self._n_words, np.int32, _N_TERMS)
        self._encode(self._query_format, packed, queries, 0)
        return packed

    def _encode(self, form: _Format, packed: Packed, points: Array, start: int) -> None:
        centered, codes = np.zeros(4 * self._n_words), np.empty(self._n_words, np.int32)
        _encode(points, start, form, packed, centered, codes.view(np.int8), codes)


@kernel
def _encode(
    points: Array,
    start: int,
    form: _Format,
    packed: Packed,
    centered: Floats,
    codes: Array,
    code_words: Array,
) -> None:
    group_size = packed.words.shape[2]
    for point in range(start, start + len(points)):
        words = packed.words[point // group_size, :, point % group_size]
        bound_terms = packed.bound_terms[point // group_size, :, point % group_size]
        values = points[point - start]
        for column in range(len(values)):
            centered[column] = (values[column] - form.center[column]) * form.inverse_unit
        scale = _scale_for(centered, form)
        if not scale <= _MAX_SCALE:
            bound_terms[ERROR] = bound_terms[ROW_TERM] = np.inf
            continue

        errors, norms = zeros(np.float64, _LANES), zeros(np.float64, _LANES)
        written = 0
        for first in range(0, len(code_words), form.block_words):
            last = min(len(code_words), first + form.block_words)
            sums = zeros(np.float64, _LANES)
            for column in range(4 * first, 4 * last, _LANES):
                exact = load(centered, column, _LANES) * (1 / scale)
                code = rounded(exact)
                errors = multiply_add(exact - code, exact - code, errors)
                norms = multiply_add(code, code, norms)
                sums += code
                store(codes, column, convert(code + _QUERY_OFFSET * form.is_query, np.int32))
            if not form.is_query:
                words[written] = _start_word(sums, form.is_narrow)
                written += 1
            for word in range(first, last):
                words[written] = code_words[word]
                written += 1

        # Centring and scaling round too, by far less than a millionth of a code in each column.
        error = scale * (math.sqrt(sum(_halves(errors))) + 1e-6 * math.sqrt(len(centered)))
        squared_norm = scale * scale * sum(_halves(norms))
        bound_terms[SCALE], bound_terms[ERROR], bound_terms[SQUARED_NORM] = (
            scale,
            rounded_up(error),
            squared_norm,
        )
        bound_terms[ROW_TERM] = (rounded_up(error * error) - squared_norm * (1 - FLOAT32_SLACK)) / 2


@inlined
def _scale_for(centered: Floats, form: _Format) -> float:
    """The finest scale at which no sum overflows, as a float32 so that it is stored exactly."""
    sizes, largest_squares = zeros(np.float64, _LANES), 0.0
    for first in range(0, len(centered), 4 * form.block_words):
        squares = zeros(np.float64, _LANES)
        for column in range(first, min(len(centered), first + 4 * form.block_words), _LANES):
            values = load(centered, column, _LANES)
            sizes = max(sizes, abs(values))
            squares = multiply_add(values, values, squares)
        low, high = _halves(squares)
        largest_squares = max(largest_squares, max(low, high))
    scale = _MIN_SCALE
    for position in range(_LANES):
        scale = max(scale, lane(sizes, position) / form.largest_code)
    if form.is_narrow:
        scale = max(scale, math.sqrt(largest_squares) / _NARROW_NORM)
    return np.float64(rounded_up(scale))


@inlined
def _halves(lanes: Any) -> tuple[float, float]:
    """The sums over columns 0, 1 and over columns 2, 3 of each word."""
    return (
        lane(lanes, 0) + lane(lanes, 1) + lane(lanes, 4) + lane(lanes, 5),
        lane(lanes, 2) + lane(lanes, 3) + lane(lanes, 6) + lane(lanes, 7),
    )


@inlined
def _start_word(sums: Any, is_narrow: bool) -> int:
    low, high = _halves(sums * -_QUERY_OFFSET)
    return (int(low) & 0xFFFF) | (int(high) << 16) if is_narrow else int(low + high)
