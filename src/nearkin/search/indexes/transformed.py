"""Searches a distance through its chart, with a tree or a scan over the coordinates.

The chart only rules rows out. A query takes a few more than its k nearest in the chart, and the
distance measures those from their own values. If the last of them lies beyond the *reach* of the
k-th true distance, so do all other rows, and the answer stands. Otherwise a radius search in the
chart brings the rest.

The reach allows for rounded coordinates. A point's coordinates are each off by at most its error
e, and for every row e <= blur * (size + 1), where its size is its largest coordinate. A row within
r of a query has a size of at most size_q + r + e_q + e, which bounds its e by what the query knows:

    e <= blur * (size_q + r + e_q + 1) / (1 - blur).

So an outlier widens nobody else's reach, and wide charts can be kept in float32. The coordinates of
rows that stay on disk are not kept at all, but worked out again for the few that a scan asks for.

The error e has four parts: what the metric's `place` reports; a relative 1e-15 of the coordinate
before it is centred; the rounding of centring, scaling and storing it; and an absolute allowance
for products that underflow, in the chart or in the formula. `ROUNDING_MARGIN` covers the relative
rounding of the formula's distance and of the distance in the chart.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearkin._jit.compile import kernel, read_only
from nearkin._jit.simd import lane, load, zeros
from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.norms import ROUNDING_MARGIN, UNDERFLOW_MARGIN
from nearkin.metrics.points import Points, dense
from nearkin.metrics.transformed import TransformedMetric
from nearkin.search.collector import Collector, nearest_collector, offer_pairs, sorted_nearest
from nearkin.search.indexes.base import Index
from nearkin.search.mapped import LazyRows, Rows, is_on_disk, unwritable
from nearkin.search.radius import hits_within
from nearkin.search.sampling import center_and_unit, sample_of

_SPARE_PLACES = 2
_WIDEST_IN_FLOAT64 = 12
_MAX_COORDINATE = 1e30  # clipping brings no two points farther apart
_VALUES_IN_CACHE = 1 << 16
_MAX_VALUES_TO_ORDER = 1 << 24
_ROUNDING = 1e-15


class _Placed(NamedTuple):
    coordinates: Array
    sizes: Floats
    errors: Floats


class TransformedIndex(Index):
    def __init__(
        self, rows: Rows, metric: TransformedMetric, build: Callable[[Rows], Index], threads: int
    ) -> None:
        self.shape, self._rows, self._metric = rows.shape, unwritable(rows), metric
        sample = sample_of(rows)
        self._row_labels = np.median(sample, axis=0)
        sample = self._chart(sample)[0]
        self._center, self._unit = center_and_unit(sample)

        width = sample.shape[1]
        self._dtype = np.float64 if width <= _WIDEST_IN_FLOAT64 else np.float32
        kept = None if is_on_disk(rows) else np.empty((len(rows), width), self._dtype)

        def place(block: slice) -> float:
            points = rows[block]
            _, sizes, errors = self._place(
                points, self._room(points) if kept is None else kept[block]
            )
            return float(np.max(errors / (sizes + 1)))

        self._blur = max(run(place, chunk_slices(len(rows), _VALUES_IN_CACHE // width), threads))
        norm = metric.transformed_norm
        # The length of a gap of 1 in every coordinate.
        self._diagonal = norm.finish(reduce(norm.combine, [1.0] * width))
        self._inner = build(LazyRows(len(rows), self._coordinates_of) if kept is None else kept)
        self.name, self.queries_a_task = self._inner.name, self._inner.queries_a_task

    @property
    def approximate(self) -> Any:
        return self._inner.approximate

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        most = _MAX_VALUES_TO_ORDER // len(self._center)
        if not self._inner.likes_order or not 1024 <= len(queries) <= most:
            return None
        coordinates = self._room(queries)
        blocks = chunk_slices(len(queries), _VALUES_IN_CACHE // self.shape[1])
        run(lambda block: self._place(dense(queries[block]), coordinates[block]), blocks, threads)
        return self._inner.query_order(coordinates, threads)

    def collect(self, queries: Floats, found: Collector) -> int:
        placed = self._place(queries, np.empty((len(queries), len(self._center))))
        coordinates, doubtful = read_only(placed.coordinates), np.arange(len(queries))
        places = min(found.k + _SPARE_PLACES, self.shape[0]) if found.k else 0
        measured, offered = 0, np.empty(0, np.int64)
        if places:
            near = nearest_collector(len(queries), places)
            self._inner.collect(coordinates, near)
            floors, picks = sorted_nearest(near)
            measured += self._offer(queries, np.repeat(doubtful, places), picks.ravel(), found)
            if places == self.shape[0]:
                return measured
            doubtful = np.flatnonzero(floors[:, -1] <= self._reach(placed, found.bounds))
            offered = doubtful[:, None] * self.shape[0] + picks[doubtful]

        radii = self._reach(placed, found.bounds)[doubtful]
        for task, hits in hits_within(self._inner, coordinates[doubtful], radii, threads=1):
            owners = doubtful[task][hits.query_ids()]
            is_new = ~np.isin(owners * self.shape[0] + hits.rows, offered[task])
            measured += self._offer(queries, owners[is_new], hits.rows[is_new], found)
        return measured

    def _offer(self, queries: Floats, owners: Positions, picks: Positions, found: Collector) -> int:
        rows: Any = self._rows  # read only through `take`
        distances = self._metric.measure_pairs(queries, owners, rows, picks)
        offer_pairs(found, owners, distances, picks)
        return len(picks)

    def _reach(self, placed: _Placed, distances: Floats) -> Floats:
        if self._blur >= 0.5:
            return np.full(len(distances), np.inf)
        with np.errstate(over="ignore"):
            exact = self._metric.reach(distances) * (ROUNDING_MARGIN / self._unit)
            row_errors = (placed.sizes + exact + placed.errors + 1) * (2 * self._blur)
            return (exact + self._diagonal * (placed.errors + row_errors)) * ROUNDING_MARGIN

    def _room(self, points: Points) -> Array:
        return np.empty((len(points), len(self._center)), self._dtype)

    def _coordinates_of(self, positions: slice | Positions) -> Array:
        points = self._rows[positions]
        return self._place(points, self._room(points)).coordinates

    def _chart(self, points: Array) -> tuple[Floats, Floats | float]:
        with np.errstate(over="ignore", invalid="ignore"):
            coordinates, errors = self._metric.place(points, self._row_labels)
            if not math.isfinite(coordinates.sum() + np.sum(errors)):
                raise self._metric.overflow()
        return coordinates, errors

    def _place(self, points: Array, out: Array) -> _Placed:
        coordinates, errors = self._chart(points)
        sizes = np.empty(len(points))
        _center_and_scale(coordinates, self._center, 1 / self._unit, out, sizes)
        with np.errstate(over="ignore"):
            common = _ROUNDING * np.abs(self._center).max() + UNDERFLOW_MARGIN
            errors = (errors + common) / self._unit
            errors = errors + (sizes + 1e-20) * (float(np.finfo(out.dtype).eps) + 2 * _ROUNDING)
        return _Placed(out, sizes, errors)


@kernel
def _center_and_scale(
    points: Floats, center: Floats, inverse_unit: float, out: Array, sizes: Floats
) -> None:
    width = len(center)
    for point in range(len(points)):
        values, placed = points[point], out[point]
        for column in range(width):
            value = (values[column] - center[column]) * inverse_unit
            placed[column] = min(max(value, -_MAX_COORDINATE), _MAX_COORDINATE)
        lanes, size = zeros(np.float64, 8), 0.0
        for column in range(0, width - 7, 8):
            lanes = max(lanes, abs(zeros(np.float64, 8) + load(placed, column, 8)))
        for position in range(8):
            size = max(size, lane(lanes, position))
        for column in range(width - width % 8, width):
            size = max(size, abs(placed[column]))
        sizes[point] = size
