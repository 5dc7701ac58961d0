"""The cosine and correlation distances.

Rows are scaled to length 1. One minus their dot product would lose the digits of a small distance.
So near pairs are measured as half their squared Euclidean distance, which is the same on paper and
is exactly 0 for duplicates. Far pairs keep the dot product, so rows with no column in common are
exactly 1 apart. A row of zeros has no direction, and is 1 from every row, as in scikit-learn.

The transform gives the very values that the formula reads, so it has no error of its own. The two
forms of the distance differ by a few times columns * 2**-53. The dot product is used only at
distances from 1/2 on, where that is a relative error. The inverted index bounds near pairs by the
dot product too, so its margin is absolute.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import inlined, kernel, read_only
from nearkin._jit.gather import (
    GATHERED_COLUMNS,
    GATHERED_ROWS,
    ROW_BYTES_PREFETCHED,
    gather_column,
    gather_columns,
    item_bytes,
    kernel_rows,
    load_values,
    prefetch_next_rows,
    prefetch_row,
    stored_value,
)
from nearkin._jit.simd import lane, load, multiply_add, not_above, store, where, zeros
from nearkin._jit.threads import checkpoint, chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.base import Metric
from nearkin.metrics.norms import (
    ROUNDING_MARGIN,
    UNDERFLOW_MARGIN,
    Euclidean,
    fill_panel,
    is_worth_panels,
    new_panel,
    panel_totals,
)
from nearkin.metrics.panels import LANES, lanes, zero_lanes
from nearkin.metrics.registry import register_metric
from nearkin.metrics.sparse_overlap import Entries, has_more, next_column
from nearkin.metrics.transformed import TransformedMetric

_NEAR = 0.5  # the dot product from which a pair counts as near
_ROUNDED_ZERO = 1e-28  # rounding leaves parallel rows up to this far apart, yet they must tie
# The scan bounds Euclidean distances between rows of length 1. The first error covers the rounding
# of that scaling, and the pairs that tie at 0. The second is for a point left at the origin.
_SCANNED_ERROR, _UNKNOWN_DIRECTION_ERROR = 3e-14, 1.5
_TILE_GAIN = 16  # a pair in a tile costs this many times less than one whose row is scaled for it
_VALUES_PER_BLOCK = 1 << 16


@inlined
def _add_column(sums: tuple[Any, Any], query: Any, row: Any) -> tuple[Any, Any]:
    """Add one column to the dot products and to the squared differences."""
    return sums[0] + query * row, sums[1] + (row - query) * (row - query)


@inlined
def _distances(sums: tuple[Any, Any]) -> Any:
    dots, squares = sums
    near = where(squares < 2 * _ROUNDED_ZERO, 0.0, squares * 0.5)
    return where(dots < _NEAR, min(1.0 - dots, 2.0), near)


class _Cosine(NamedTuple):
    """The formula, for rows of length 1."""

    def measure(self, queries: Floats, rows: Floats) -> Any:
        sums = zero_lanes(), zero_lanes()
        for column in range(len(rows)):
            sums = _add_column(sums, lanes(queries, column), lanes(rows, column))
        return _distances(sums)


class CosineReranker(NamedTuple):
    """Scales each picked row to length 1 as it is read, with the same steps as `prepare`."""

    # Each row's `_unit_scales`, or 1 and 0 for a row of zeros.
    largest: Array  # float32, unless the rows are float64
    shrink: Floats

    @classmethod
    def of(cls, rows: Any, threads: int) -> "CosineReranker":
        largest = np.empty(len(rows), np.result_type(rows.dtype, np.float32))
        shrink = np.empty(len(rows))

        def fill(block: slice) -> None:
            scratch = np.empty(GATHERED_ROWS, np.int64), np.empty((2, GATHERED_ROWS))
            _fill_unit_scales(kernel_rows(rows[block]), largest[block], shrink[block], *scratch)

        run(fill, chunk_slices(len(rows), 4 * _VALUES_PER_BLOCK // rows.shape[1]), threads)
        return cls(read_only(largest), read_only(shrink))

    def row_factors(self) -> tuple[Floats, Floats]:
        """Each row's factor to about length 1, and the error that its bounds allow for."""
        largest, shrink = self.largest.astype(np.float64), self.shrink
        is_usual = (shrink > 0) & (largest > 1e-300)
        factors = np.divide(shrink, largest, out=np.zeros(len(shrink)), where=is_usual)
        return factors, np.where(is_usual, _SCANNED_ERROR, _UNKNOWN_DIRECTION_ERROR)

    def prepare_query(self, query: Floats) -> float:
        return _SCANNED_ERROR if _scale_to_unit_length(query) else _UNKNOWN_DIRECTION_ERROR

    def measure_eight(
        self, query: Floats, rows: Array, picks: Positions, positions: Positions, out: Floats
    ) -> None:
        for pick in range(GATHERED_ROWS):
            out[pick] = self.largest[positions[pick]]
        largest = load(out, 0, GATHERED_ROWS)
        for pick in range(GATHERED_ROWS):
            out[pick] = self.shrink[positions[pick]]
        shrink = load(out, 0, GATHERED_ROWS)
        sums = zeros(np.float64, GATHERED_ROWS), zeros(np.float64, GATHERED_ROWS)
        in_blocks, divisors = len(query) - len(query) % GATHERED_COLUMNS, _divisors(largest)
        for start in range(0, in_blocks, GATHERED_COLUMNS):
            prefetch_next_rows(rows, picks, start)
            first, second, third, fourth = _divided_columns(rows, picks, start, divisors)
            sums = _add_column(sums, query[start], first * shrink)
            sums = _add_column(sums, query[start + 1], second * shrink)
            sums = _add_column(sums, query[start + 2], third * shrink)
            sums = _add_column(sums, query[start + 3], fourth * shrink)
        for column in range(in_blocks, len(query)):
            values = gather_column(rows, picks, column)
            sums = _add_column(sums, query[column], values / largest * shrink)
        store(out, 0, _distances(sums))

    def drop_beyond(
        self, query: Floats, rows: Array, picks: Positions, count: int, limit: float
    ) -> int:
        """A dot product that is summed in any order takes a quarter of the time."""
        width, kept = len(query), 0
        for pick in range(count):
            prefetch_row(rows, picks[0, min(pick + 3, count - 1)], ROW_BYTES_PREFETCHED)
            row, position, sums = picks[0, pick], picks[1, pick], zeros(np.float64, 16)
            for column in range(0, width - 15, 16):
                values = load_values(rows, row * width + column, 16)
                sums = multiply_add(values, load(query, column, 16), sums)
            dot, largest = 0.0, self.largest[position]
            for slot in range(16):
                dot += lane(sums, slot)
            for column in range(width - width % 16, width):
                dot += stored_value(rows[row, column]) * query[column]
            distance = 1 - dot / largest * self.shrink[position]
            picks[0, kept], picks[1, kept] = row, position
            # The margin covers both sums' rounding, and products that underflow in a tiny row.
            kept += not distance - 4 * (ROUNDING_MARGIN - 1) - UNDERFLOW_MARGIN / largest > limit
        return kept

    def scanned_distance(self, distance: float) -> float:
        return math.sqrt(2 * distance) + _SCANNED_ERROR


class _CosineOverlap(NamedTuple):
    """Sparse rows of length 1 are compared by their dot product."""

    def prepare(self, values: Floats) -> float:
        _scale_to_unit_length(values)
        return 0.0

    def shared(self, query_value: float, row_value: float) -> float:
        return query_value * row_value

    def lower_bounds(self, query_size: float, row_sizes: Any, sums: Any) -> Any:
        return 1.0 - sums

    def limit(self, distance: float) -> float:
        return distance + (ROUNDING_MARGIN - 1)

    def measure(self, query: Entries, row: Entries, total: float, lower_bound: float) -> float:
        if total < _NEAR:
            return min(lower_bound, 2.0)
        largest, shrink = _unit_scales(row[1])
        squares, at = 0.0, (0, 0)
        while has_more(query, row, at):
            query_value, row_value, at = next_column(query, row, at)
            diff = row_value / largest * shrink - query_value
            squares += diff * diff
        return 0.0 if squares < 2 * _ROUNDED_ZERO else squares * 0.5


@dataclass(frozen=True)
class CosineMetric(TransformedMetric):
    """The cosine distance, or with `centers_rows` the correlation distance."""

    centers_rows: bool

    formula = _Cosine()
    roundness = 1.0

    @property
    def name(self) -> str:
        return "correlation" if self.centers_rows else "cosine"

    @property
    def overlap(self) -> Any:
        return None if self.centers_rows else _CosineOverlap()

    def on_columns(self, columns: Array) -> Metric | None:
        return None if self.centers_rows else self

    def reranker(self, rows: Any, threads: int) -> Any:
        return None if self.centers_rows else CosineReranker.of(rows, threads)

    def prepare(self, points: Array) -> Floats:
        prepared = points.astype(np.float64)
        _prepare(prepared, points.shape[1], self.centers_rows)
        return prepared

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        if not is_worth_panels(queries, rows):
            super().pairwise_into(queries, rows, out)
            return
        queries, rows = read_only(self.prepare(queries)), read_only(self.prepare(rows))
        _fill_by_panel(Euclidean(), queries, rows, out, new_panel(rows), -1.0)

    def has_many_near_pairs(self, dots: Floats) -> bool:
        """Whether summing the squared differences of all sparse pairs beats measuring the near."""
        return int(np.count_nonzero(dots >= _NEAR)) * _TILE_GAIN > 2 * dots.size

    def from_sums(self, dots: Floats, squares: Floats) -> Floats:
        """The distances of pairs with these dot products and sums of squared differences."""
        near = np.where(squares < 2 * _ROUNDED_ZERO, 0.0, squares * 0.5)
        return np.where(dots < _NEAR, np.minimum(1.0 - dots, 2.0), near)

    def measure_pairs(
        self, queries: Floats, query_ids: Positions, rows: Array, picks: Positions
    ) -> Floats:
        """Scaling a row costs most, so where many queries want the same rows they share a tile."""
        if len(picks) * rows.shape[1] < _VALUES_PER_BLOCK * _TILE_GAIN:
            return super().measure_pairs(queries, query_ids, rows, picks)
        asking, lines = np.unique(query_ids, return_inverse=True)
        wanted, places = np.unique(picks, return_inverse=True)
        if len(wanted) * (1 + len(asking) / _TILE_GAIN) >= len(picks):
            return super().measure_pairs(queries, query_ids, rows, picks)
        prepared, tile = self.prepare(queries[asking]), np.empty((len(asking), len(wanted)))
        for block in chunk_slices(len(wanted), _VALUES_PER_BLOCK // rows.shape[1], multiple=LANES):
            checkpoint()
            part = np.empty((len(asking), block.stop - block.start))
            self._measure(prepared, query_ids[:0], rows[wanted[block]], part)
            tile[:, block] = part
        return tile[lines, places]

    def transform(self, points: Array, origin: Floats) -> tuple[Floats, float]:
        """A further axis gives rows of zeros a direction, at right angles to all others."""
        transformed = np.empty((len(points), points.shape[1] + 1))
        transformed[:, :-1] = points
        _prepare(transformed, points.shape[1], self.centers_rows)
        return transformed, 0.0

    def radius_bound(self, distances: Floats) -> Floats:
        return np.sqrt(2 * (distances + _ROUNDED_ZERO))


register_metric("cosine")(lambda: CosineMetric(centers_rows=False))
register_metric("correlation")(lambda: CosineMetric(centers_rows=True))


@kernel
def _fill_by_panel(
    norm: Euclidean, queries: Floats, rows: Floats, out: Floats, panel: Floats, minus_one: float
) -> None:
    """The formula for all pairs of rows of length 1, without the sum that a panel does not need.

    In most tables nearly all pairs are far, or nearly all are near. So each step starts with the
    sum that was enough for the step before.
    """
    were_near = False
    for start in range(0, len(rows), LANES):
        first = fill_panel(panel, rows, start)
        for query in range(0, len(queries), 2):
            other = min(query + 1, len(queries) - 1)
            dots = squares = (zero_lanes() + 1.0, zero_lanes() + 1.0)
            has_dots = not were_near
            if has_dots:
                dots = _panel_dots(queries[query], queries[other], panel)
            if not_above(_NEAR, max(dots[0], dots[1])):
                squares = panel_totals(norm, queries[query], queries[other], panel, minus_one)
                were_near = _are_surely_near(squares)
            if not (has_dots or were_near):
                dots = _panel_dots(queries[query], queries[other], panel)
            store(out[query], first, _distances((dots[0], squares[0])))
            store(out[other], first, _distances((dots[1], squares[1])))


@inlined
def _panel_dots(query: Floats, other: Floats, panel: Floats) -> tuple[Any, Any]:
    dots, other_dots = zero_lanes(), zero_lanes()
    for column in range(len(query)):
        values = lanes(panel, column)
        dots, other_dots = dots + query[column] * values, other_dots + other[column] * values
    return dots, other_dots


@inlined
def _are_surely_near(squares: tuple[Any, Any]) -> bool:
    """Whether all the dot products would be `_NEAR` or more. Two rows of zeros also sum to 0."""
    too_far = not_above(2 * (1 - _NEAR) - 1e-6, max(squares[0], squares[1]))
    return (too_far | not_above(min(squares[0], squares[1]), 0.0)) == 0


@kernel
def _prepare(points: Floats, width: int, centers_rows: bool) -> None:
    for point in range(len(points)):
        values = points[point, :width]
        if centers_rows:
            first, total = values[0], 0.0  # taking off a value first keeps an offset out of the sum
            spread = 0.0
            for value in values:
                total += value - first
                spread = max(spread, abs(value - first))
            # A subnormal mean would lose digits. Scaling by a power of two rounds nothing.
            gain = 2.0**200 if spread < 1e-280 else 1.0
            for column in range(width):
                values[column] = (values[column] - first) * gain - total * gain / width
        has_direction = _scale_to_unit_length(values)
        if width < points.shape[1]:
            points[point, width] = not has_direction


@inlined
def _divisors(largest: Any) -> tuple[Any, Any, Any]:
    """The divisors, and their reciprocals as a part of 29 bits plus the rest."""
    spread = 1 / largest * (2.0**24 + 1)
    high = spread - (spread - 1 / largest)
    return largest, high, (1.0 - largest * high) / largest


@inlined
def _divided_columns(rows: Array, picks: Positions, column: int, divisors: Any) -> Any:
    """`gather_columns`, with each row divided by one of its own values.

    Values of up to 24 bits need no division, which is slow. The product with `high` is exact, so
    the sum is within a relative 2**-80 of the quotient before it is rounded. No quotient of two
    such values is that near to halfway between two float64 numbers, so both round alike.
    """
    (largest, high, low), (a, b, c, d) = divisors, gather_columns(rows, picks, column)
    if item_bytes(rows) == 8:
        return a / largest, b / largest, c / largest, d / largest
    return (
        multiply_add(a, high, a * low),
        multiply_add(b, high, b * low),
        multiply_add(c, high, c * low),
        multiply_add(d, high, d * low),
    )


@kernel
def _fill_unit_scales(
    rows: Array, all_largest: Array, shrink: Floats, picks: Positions, results: Floats
) -> None:
    """Compute `_unit_scales` for eight rows at a time."""
    width = rows.shape[1]
    in_blocks = width - width % GATHERED_COLUMNS
    for start in range(0, len(rows), GATHERED_ROWS):
        for pick in range(GATHERED_ROWS):
            picks[pick] = min(start + pick, len(rows) - 1)
        largest = squares = zeros(np.float64, GATHERED_ROWS)
        for column in range(0, in_blocks, GATHERED_COLUMNS):
            first, second, third, fourth = gather_columns(rows, picks, column)
            largest = max(largest, max(max(abs(first), abs(second)), max(abs(third), abs(fourth))))
        for column in range(in_blocks, width):
            largest = max(largest, abs(gather_column(rows, picks, column)))
        largest = where(largest > 0.0, largest, 1.0)
        divisors = _divisors(largest)
        for column in range(0, in_blocks, GATHERED_COLUMNS):
            first, second, third, fourth = _divided_columns(rows, picks, column, divisors)
            squares = squares + first * first + second * second + third * third + fourth * fourth
        for column in range(in_blocks, width):
            values = gather_column(rows, picks, column)
            squares += (values / largest) * (values / largest)
        store(results, 0, largest)
        store(results, GATHERED_ROWS, where(squares > 0.0, 1 / math.sqrt(squares), 0.0))
        for pick in range(GATHERED_ROWS):
            all_largest[picks[pick]], shrink[picks[pick]] = results[0, pick], results[1, pick]


@inlined
def _scale_to_unit_length(values: Floats) -> bool:
    largest, shrink = _unit_scales(values)
    if largest > 0:
        for column in range(len(values)):
            values[column] = values[column] / largest * shrink
    return largest > 0


@inlined
def _unit_scales(values: Floats) -> tuple[float, float]:
    """Divided by its largest value first, a row cannot overflow and equals its exact multiples."""
    largest = squares = 0.0
    for value in values:
        largest = max(largest, abs(value))
    for value in values:
        squares += (value / largest) * (value / largest)
    return largest, 1 / math.sqrt(squares)
