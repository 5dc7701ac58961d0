"""8-bit codes whose dot products bound the Euclidean distance or the inner product.

Each point is centred and rounded to scale * codes, with a scale of its own, so that an outlier
coarsens no other point. `dot_bounds` has the bounds. Centring and scaling move a coordinate by a
relative 4e-16, which is under 1e-13 of a code, and a point's error includes that. The limits on the
scale rule out underflow and overflow.

The instructions want one side unsigned, so query codes carry an offset of 128, and each row's sum
starts from -128 times the sum of its codes.

Without VNNI, products are summed in 16 bits over blocks of 64 columns, which saves a fifth of the
instructions. The scale keeps the norm of the 32 codes that feed one such sum within 181, so by
Cauchy-Schwarz the sum ends within 181^2 < 2^15. Row codes stay within 64, so that two neighbouring
products stay within 2 * 255 * 64 < 2^15.

Rows' codes are stored in panels, or else row by row, so that a single query can read any row by
itself. A batch of queries then transposes each panel as it comes to it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import aligned_zeros, inlined, kernel, read_only, routine
from nearkin._jit.cpu_dispatch import best_backend, dot_tile_is_right
from nearkin._jit.gather import GATHERED_COLUMNS, GATHERED_ROWS, MAX_DOT_BYTES, gather_words
from nearkin._jit.int8_tiles import INSTRUCTIONS, TILE_ROWS, SimdBackend, dot_tile
from nearkin._jit.simd import convert, lane, load, multiply_add, rounded, store, zeros
from nearkin._typing import Array, Floats
from nearkin.search.indexes.scan.quantizers.base import (
    Codes,
    Packed,
    Quantizer,
    empty_query_codes,
    empty_row_codes,
    encode_rows,
    rounded_up,
)
from nearkin.search.indexes.scan.quantizers.dot_bounds import (
    ERROR,
    N_TERMS,
    OFFSET,
    SCALE,
    SIZE,
    DotBound,
    bound_pair,
    center_point,
    center_query,
    passing_lanes,
    write_terms,
    write_threshold,
)
from nearkin.search.mapped import Rows

_QUERY_OFFSET = 128
_NARROW_BLOCK_WORDS = 16
_NARROW_NORM = 181 - math.sqrt(2 * _NARROW_BLOCK_WORDS) / 2  # rounding can add the rest
_LANES = 8

# Scales stay in this range, so that no product in a threshold overflows or underflows. Smaller
# points round to zero; larger ones get an infinite error, and are always measured.
_MIN_SCALE, _MAX_SCALE = 2.0**-40, 2.0**36

_NO_ROWS = Packed(
    read_only(np.empty((0, 0, 1), np.int32)), read_only(np.empty((0, 0, 1), np.float32))
)
_PANEL_SLOTS = np.arange(TILE_ROWS)


class DotCodes(NamedTuple):
    """The rows' codes. The methods are described in `base`."""

    backend: SimdBackend
    bound: DotBound
    block_words: int
    rows: Packed  # all panels; or room for one, if the codes are stored `by_row`
    by_row: Packed = _NO_ROWS

    def load_panel(self, panel: int) -> int:
        if len(self.by_row.words) == 0:
            return panel
        _transpose(self.by_row.words[panel * TILE_ROWS :], self.rows.words)
        _transpose(self.by_row.bound_terms[panel * TILE_ROWS :], self.rows.bound_terms)
        return 0

    def fill_tile(self, queries: Packed, members: Array, panel: int, totals: Array) -> None:
        backend, rows, n_words = self.backend, self.rows.words, queries.words.shape[1]
        at, word = panel * rows.shape[1] * TILE_ROWS, 0
        while word < n_words:
            words = min(self.block_words, n_words - word)
            dot_tile(backend, rows, at, queries.words, members, word, words, totals, word > 0)
            at += (words + 1) * TILE_ROWS
            word += words

    def set_threshold(self, query: Array, bound: float, threshold: Array) -> None:
        write_threshold(self.bound, query, bound, threshold)

    def passing_rows(self, threshold: Array, panel: int, totals: Array) -> int:
        dots = convert(load(totals, 0, TILE_ROWS), np.float32)
        return passing_lanes(self.bound, threshold, dots, panel_terms(self, panel))

    def distance_range(self, query: Array, row: Array, total: Any) -> tuple[float, float]:
        return bound_pair(self.bound, query, row, total)


@inlined
def panel_terms(codes: DotCodes, panel: int) -> tuple[Any, Any, Any, Any]:
    """A vector for each bound term of a loaded panel's rows."""
    stored = codes.rows.bound_terms[panel]
    return (
        load(stored, SCALE * TILE_ROWS, TILE_ROWS),
        load(stored, ERROR * TILE_ROWS, TILE_ROWS),
        load(stored, SIZE * TILE_ROWS, TILE_ROWS),
        load(stored, OFFSET * TILE_ROWS, TILE_ROWS),
    )


@inlined
def _transpose(rows: Array, panel: Array) -> None:
    width = rows.shape[1]
    for first in range(0, TILE_ROWS, GATHERED_ROWS):
        for start in range(0, width, GATHERED_COLUMNS):
            word = min(start, width - GATHERED_COLUMNS)
            for words in gather_words(rows[first:], _PANEL_SLOTS, word):
                store(panel, word * TILE_ROWS + first, words)
                word += 1


class _Format(NamedTuple):
    """How to encode a row or a query for one SIMD backend."""

    is_narrow: bool  # whether sums have 16 bits
    block_words: int
    largest_code: float
    is_query: bool


class DotQuantizer(Quantizer):
    """Encodes each point as 8-bit integers, with a scale of its own."""

    codes: DotCodes

    def __init__(self, bound: DotBound, backend: SimdBackend | None = None) -> None:
        """It has no rows until `encode` or `adopt` gives it some."""
        backend = best_backend(dot_tile_is_right) if backend is None else backend
        width = len(bound.center)
        self._n_words = -(-width // _LANES) * 2
        self.is_narrow = is_narrow = INSTRUCTIONS[type(backend)].dot_of_four is None
        block_words = _NARROW_BLOCK_WORDS if is_narrow else self._n_words
        largest = float(min(127, math.isqrt((2**31 - 1) // width)))  # the sum must fit in int32
        self._query_format = _Format(is_narrow, block_words, largest, True)
        self._row_format = _Format(
            is_narrow, block_words, min(largest, 64.0) if is_narrow else largest, False
        )
        self._row_words = self._n_words + -(-self._n_words // block_words)
        self.codes = DotCodes(backend, bound, block_words, self._empty_panels(TILE_ROWS))

    @property
    def is_by_row(self) -> bool:
        return len(self.codes.by_row.words) > 0

    def encode(self, rows: Rows, errors: Floats, by_row: bool, threads: int) -> None:
        """Encode the rows. Their bounds allow for further Euclidean `errors`, if there are any."""
        if by_row:
            words, terms = self.shapes_by_row(len(rows))
            packed = Packed(aligned_zeros(words, np.int32), aligned_zeros(terms, np.float32))
        else:
            packed = self._empty_panels(len(rows))

        def encode(points: Array, start: int) -> None:
            self._encode(self._row_format, points, start, errors, packed, np.empty((0, 2)))

        encode_rows(rows, encode, threads)
        if by_row:
            self.adopt(packed)
        else:
            self.codes = self.codes._replace(rows=packed)

    def shapes_by_row(self, n_rows: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of the words and terms: whole panels, and a spare row for `dot_picked`."""
        n_padded = n_rows + -n_rows % TILE_ROWS + 1
        return (n_padded, self._row_words, 1), (n_padded, N_TERMS, 1)

    def adopt(self, by_row: Packed) -> None:
        self.codes = self.codes._replace(by_row=Packed(*map(read_only, by_row)))

    def codes_for_task(self) -> Codes:
        if not self.is_by_row:
            return self.codes
        return self.codes._replace(rows=self._empty_panels(TILE_ROWS))

    def encode_queries(self, queries: Floats, errors: Floats, scalings: Floats) -> Packed:
        packed = empty_query_codes(len(queries), self._n_words, np.int32, N_TERMS)
        self._encode(self._query_format, queries, 0, errors, packed, scalings)
        return packed

    def empty_wide_codes(self, n_queries: int) -> Array:
        """Room for `encode_wide_query`."""
        length = 4 * self._row_words
        return aligned_zeros((n_queries, length + -length % MAX_DOT_BYTES), np.int16)

    def empty_centered(self) -> Floats:
        return aligned_zeros((4 * self._n_words,), np.float64)

    def _empty_panels(self, n_rows: int) -> Packed:
        return empty_row_codes(n_rows, self._row_words, np.int32, N_TERMS)

    def _encode(
        self,
        form: _Format,
        points: Array,
        start: int,
        errors: Floats,
        packed: Packed,
        scalings: Floats,
    ) -> None:
        centered, codes = np.zeros(4 * self._n_words), np.empty(self._n_words, np.int32)
        scratch = centered, codes.view(np.int8), codes
        _encode(self.codes.bound, form, points, start, errors, packed, scalings, scratch)


@kernel
def _encode(
    bound: DotBound,
    form: _Format,
    points: Array,
    start: int,
    extra_errors: Floats,
    packed: Packed,
    scalings: Floats,
    scratch: tuple[Floats, Array, Array],
) -> None:
    (centered, codes, code_words), group_size = scratch, packed.words.shape[2]
    for point in range(start, start + len(points)):
        words = packed.words[point // group_size, :, point % group_size]
        terms = packed.bound_terms[point // group_size, :, point % group_size]
        if form.is_query:
            center_query(bound, points[point], centered, scalings[point])
        else:
            center_point(bound, points[point - start], 1.0, centered)
        scale = _scale_for(centered, form)
        if not scale <= _MAX_SCALE:
            _write_all_terms(bound, terms, centered, 0.0, np.inf, 0.0)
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
        error = _error_of(errors, scale, centered)
        if len(extra_errors):
            error += extra_errors[point] * bound.inverse_unit
        _write_all_terms(bound, terms, centered, scale, error, sum(_halves(norms)))


@routine
def encode_wide_query(
    codes: DotCodes, centered: Floats, extra_error: float, wide: Array, terms: Array
) -> None:
    """Round a centred query to int16, laid out like a row's codes with start words of 0."""
    largest_code = min(32767.0, (2**31 - 1) // (127 * len(centered)))  # the sum must fit in int32
    scale = _scale_for(centered, _Format(False, len(centered), largest_code, True))
    if not scale <= _MAX_SCALE:
        _write_all_terms(codes.bound, terms, centered, 0.0, np.inf, 0.0)
        return
    errors, norms, at = zeros(np.float64, _LANES), zeros(np.float64, _LANES), 0
    for first in range(0, len(centered), 4 * codes.block_words):
        at += 4
        for column in range(first, min(len(centered), first + 4 * codes.block_words), _LANES):
            exact = load(centered, column, _LANES) * (1 / scale)
            code = rounded(exact)
            errors = multiply_add(exact - code, exact - code, errors)
            norms = multiply_add(code, code, norms)
            store(wide, at, convert(code, np.int32))
            at += _LANES
    error = _error_of(errors, scale, centered) + extra_error * codes.bound.inverse_unit
    _write_all_terms(codes.bound, terms, centered, scale, error, sum(_halves(norms)))


@inlined
def _error_of(squared_errors: Any, scale: float, centered: Floats) -> float:
    # Centring and scaling round too, by far less than a millionth of a code in each column.
    return scale * (math.sqrt(sum(_halves(squared_errors))) + 1e-6 * math.sqrt(len(centered)))


@inlined
def _write_all_terms(
    bound: DotBound,
    terms: Array,
    centered: Floats,
    scale: float,
    error: float,
    squared_codes: float,
) -> None:
    terms[SCALE], terms[ERROR] = scale, rounded_up(error)
    write_terms(bound, terms, centered, error, scale * scale * squared_codes)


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
