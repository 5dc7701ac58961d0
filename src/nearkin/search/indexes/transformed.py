"""Searches a `TransformedMetric` with a tree or a scan over its transformed coordinates.

The inner index only rules rows out. A query takes a few more than its k nearest rows from it, and
the metric measures those from their original values. The k-th of these true distances gives a
search radius in the transformed coordinates. If the last candidate lies beyond that radius, so do
all other rows, and the answer is proven. Otherwise a radius search brings the rest.

The radius allows for rounded coordinates. A point's coordinates are each off by at most its error
e. For every row, e <= c * (size + 1), where its size is its largest coordinate and c is
`_row_error`. A row within r of a query has a size of at most size_q + r + e_q + e, so

    e <= c * (size_q + r + e_q + 1) / (1 - c).

This depends on the query alone. So an outlier does not widen the radius of other queries, and wide
coordinates can be kept in float32. For rows that stay on disk they are not kept at all, but
computed again for the few rows that a scan asks for.

The error e has four parts: what the metric's `transform` reports; a relative 1e-15 of the
coordinate before it is centred; the rounding of centring, scaling and storing it; and an absolute
allowance for products that underflow, in the transform or in the formula. `ROUNDING_MARGIN` covers
the relative rounding of the true distance and of the transformed one.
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
from nearkin.search.collector import (
    NO_ROW,
    Collector,
    nearest_collector,
    offer_pairs,
    sorted_nearest,
)
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.mapped import LazyRows, Rows, is_on_disk, unwritable
from nearkin.search.radius import hits_within
from nearkin.search.sampling import center_and_unit, sample_of

_SPARE_NEIGHBORS = 2
_MAX_FLOAT64_COLUMNS = 12
_MAX_COORDINATE = 1e30  # clipping brings no two points farther apart
_VALUES_IN_CACHE = 1 << 16
_MAX_VALUES_TO_ORDER = 1 << 24
_ROUNDING = 1e-15


class _Transformed(NamedTuple):
    """Transformed points, each with its largest coordinate and a bound on its rounding."""

    coordinates: Array
    sizes: Floats
    errors: Floats


class TransformedIndex(BaseIndex):
    """An index behind a change of coordinates, like faiss's `IndexPreTransform`."""

    def __init__(
        self,
        rows: Rows,
        metric: TransformedMetric,
        build: Callable[[Rows], BaseIndex],
        threads: int,
    ) -> None:
        self.shape, self._rows, self.metric = rows.shape, unwritable(rows), metric
        sample = sample_of(rows)
        self._origin = np.median(sample, axis=0)
        sample = self._raw_coordinates(sample)[0]
        self._center, self._unit = center_and_unit(sample)

        width = sample.shape[1]
        self._dtype = np.float64 if width <= _MAX_FLOAT64_COLUMNS else np.float32
        kept = None if is_on_disk(rows) else np.empty((len(rows), width), self._dtype)

        def transform_block(block: slice) -> float:
            points = rows[block]
            _, sizes, errors = self._transform(
                points, self._empty_coordinates(points) if kept is None else kept[block]
            )
            return float(np.max(errors / (sizes + 1)))

        self._row_error = max(
            run(transform_block, chunk_slices(len(rows), _VALUES_IN_CACHE // width), threads)
        )
        norm = metric.transformed_norm
        # The length of a difference of 1 in every coordinate.
        self._diagonal = norm.finish(reduce(norm.combine, [1.0] * width))
        self.inner = build(LazyRows(len(rows), self._coordinates_of) if kept is None else kept)
        self.name, self.queries_per_task = self.inner.name, self.inner.queries_per_task

    @property
    def approximate(self) -> Any:
        return self.inner.approximate

    def take(self, positions: slice | Positions) -> Array:
        return self._rows[positions]

    def query_order(self, queries: Points, threads: int) -> Positions | None:
        max_queries = _MAX_VALUES_TO_ORDER // len(self._center)
        if not self.inner.reorders_queries or not 1024 <= len(queries) <= max_queries:
            return None
        coordinates = self._empty_coordinates(queries)
        blocks = chunk_slices(len(queries), _VALUES_IN_CACHE // self.shape[1])
        run(
            lambda block: self._transform(dense(queries[block]), coordinates[block]),
            blocks,
            threads,
        )
        return self.inner.query_order(coordinates, threads)

    def collect(self, queries: Floats, found: Collector) -> int:
        transformed = self._transform(queries, np.empty((len(queries), len(self._center))))
        coordinates, unproven = read_only(transformed.coordinates), np.arange(len(queries))
        n_wanted = min(found.k + _SPARE_NEIGHBORS, self.shape[0]) if found.k else 0
        measured, offered = 0, np.empty(0, np.int64)
        row_filter = found.row_filter.from_row(found.first_row)
        if n_wanted:
            near = nearest_collector(len(queries), n_wanted, row_filter)
            self.inner.collect(coordinates, near)
            inner_distances, picks = sorted_nearest(near)
            query_ids, rows = np.repeat(unproven, n_wanted), picks.ravel()
            if row_filter.is_active:
                query_ids, rows = query_ids[rows != NO_ROW], rows[rows != NO_ROW]
            measured += self._offer(queries, query_ids, rows, found)
            if n_wanted == self.shape[0]:
                return measured
            unproven = np.flatnonzero(
                inner_distances[:, -1] <= self._search_radius(transformed, found.bounds)
            )
            if row_filter.is_active:  # a short list holds every allowed row
                unproven = unproven[picks[unproven, -1] != NO_ROW]
            offered = unproven[:, None] * self.shape[0] + picks[unproven]

        radii = self._search_radius(transformed, found.bounds)[unproven]
        row_filter = row_filter.for_queries(unproven)
        points = coordinates[unproven]
        for task, hits in hits_within(self.inner, points, radii, 1, row_filter, sort=False):
            query_ids = unproven[task][hits.query_ids()]
            is_new = ~np.isin(query_ids * self.shape[0] + hits.rows, offered[task])
            measured += self._offer(queries, query_ids[is_new], hits.rows[is_new], found)
        return measured

    def _offer(
        self, queries: Floats, query_ids: Positions, picks: Positions, found: Collector
    ) -> int:
        offer_pairs(found, query_ids, self.measure(queries, query_ids, picks), picks)
        return len(picks)

    def measure(self, queries: Floats, query_ids: Positions, picks: Positions) -> Floats:
        """The true distance from ``queries[query_ids[i]]`` to row ``picks[i]``, for each i."""
        rows: Any = self._rows  # read only through `take`
        return self.metric.measure_pairs(queries, query_ids, rows, picks)

    def shells(self, queries: Floats, radii: Floats) -> tuple[Floats, Floats, Floats]:
        """The queries' coordinates, and an inner and an outer transformed radius for each.

        If the metric's `radius_bound` is tight, the rows within the inner one, which may be
        negative, are within the true radius. Those beyond the outer one are beyond it.
        """
        transformed = self._transform(queries, np.empty((len(queries), len(self._center))))
        return transformed.coordinates, *self._shell_radii(transformed, radii)

    def common_shells(self, queries: Floats, radii: Floats) -> tuple[Floats, Floats, Floats]:
        """As `shells`, but each radius is for all the queries."""
        points, sizes, errors = self._transform(
            queries, np.empty((len(queries), len(self._center)))
        )
        worst = _Transformed(points, sizes.max(initial=0), errors.max(initial=0))
        return points, *self._shell_radii(worst, radii)

    def _shell_radii(self, transformed: _Transformed, radii: Floats) -> tuple[Floats, Floats]:
        outer = self._search_radius(transformed, radii)
        with np.errstate(over="ignore", invalid="ignore"):
            # The same errors can as well make a pair seem nearer.
            inner = 2 * (self.metric.radius_bound(radii) / self._unit) - outer
            reaches_no_clipped_row = transformed.sizes + outer < _MAX_COORDINATE
        return np.where(reaches_no_clipped_row, inner, -1.0), outer

    def _search_radius(self, transformed: _Transformed, distances: Floats) -> Floats:
        """The transformed radius that holds every row within `distances`."""
        if self._row_error >= 0.5:
            return np.full(len(distances), np.inf)
        with np.errstate(over="ignore"):
            exact = self.metric.radius_bound(distances) * (ROUNDING_MARGIN / self._unit)
            row_errors = (transformed.sizes + exact + transformed.errors + 1) * (
                2 * self._row_error
            )
            return (exact + self._diagonal * (transformed.errors + row_errors)) * ROUNDING_MARGIN

    def _empty_coordinates(self, points: Points) -> Array:
        return np.empty((len(points), len(self._center)), self._dtype)

    def _coordinates_of(self, positions: slice | Positions) -> Array:
        points = self._rows[positions]
        return self._transform(points, self._empty_coordinates(points)).coordinates

    def _raw_coordinates(self, points: Array) -> tuple[Floats, Floats | float]:
        with np.errstate(over="ignore", invalid="ignore"):
            coordinates, errors = self.metric.transform(points, self._origin)
            if not math.isfinite(coordinates.sum() + np.sum(errors)):
                raise self.metric.overflow()
        return coordinates, errors

    def _transform(self, points: Array, out: Array) -> _Transformed:
        coordinates, errors = self._raw_coordinates(points)
        sizes = np.empty(len(points))
        _center_and_scale(coordinates, self._center, 1 / self._unit, out, sizes)
        with np.errstate(over="ignore"):
            common = _ROUNDING * np.abs(self._center).max() + UNDERFLOW_MARGIN
            errors = (errors + common) / self._unit
            errors = errors + (sizes + 1e-20) * (float(np.finfo(out.dtype).eps) + 2 * _ROUNDING)
        return _Transformed(out, sizes, errors)


@kernel
def _center_and_scale(
    points: Floats, center: Floats, inverse_unit: float, out: Array, sizes: Floats
) -> None:
    width = len(center)
    for point in range(len(points)):
        values, transformed = points[point], out[point]
        for column in range(width):
            value = (values[column] - center[column]) * inverse_unit
            transformed[column] = min(max(value, -_MAX_COORDINATE), _MAX_COORDINATE)
        lanes, size = zeros(np.float64, 8), 0.0
        for column in range(0, width - 7, 8):
            lanes = max(lanes, abs(zeros(np.float64, 8) + load(transformed, column, 8)))
        for position in range(8):
            size = max(size, lane(lanes, position))
        for column in range(width - width % 8, width):
            size = max(size, abs(transformed[column]))
        sizes[point] = size
