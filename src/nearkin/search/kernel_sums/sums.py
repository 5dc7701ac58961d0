"""Picks the way to sum a kernel, and shares the queries among threads.

The kd-tree serves a norm, and a distance that becomes one after a change of coordinates. That
change rounds. A query for which this could matter, beside the bandwidth, is measured instead.
"""

import math
from functools import cached_property

import numpy as np

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.haversine import HaversineMetric
from nearkin.metrics.mahalanobis import MahalanobisMetric
from nearkin.metrics.norms import Minkowski, Norm
from nearkin.metrics.transformed import TransformedMetric
from nearkin.search.indexes.kd_tree import KdTree
from nearkin.search.kernel_sums.kernels import is_compact
from nearkin.search.kernel_sums.measured import group_weights, measured_log_sums
from nearkin.search.kernel_sums.moments import Moments, node_moments
from nearkin.search.kernel_sums.traversal import make_window, tree_log_sums
from nearkin.search.sampling import sample_of
from nearkin.search.searcher import Searcher

_MAX_POWER = 16  # of a Minkowski norm. Beyond it, the totals of rows that count could underflow
_MAX_COORDINATE_ERROR = 1e-9  # in bandwidths
_COORDINATE_ROUNDING = 1e-15  # relative, and beside what a transform reports
_MAX_SPHERE_BANDWIDTH = 1e100  # so that its square is finite
_QUERIES_PER_TASK = 2048
_MIN_SHARED_VALUES = 1 << 20  # queries x rows x columns; below it, a thread costs more


class KernelSums:
    """Sums of weight * kernel(distance / bandwidth) over the dense float64 rows of a searcher."""

    def __init__(self, searcher: Searcher, weights: Floats | None) -> None:
        weights = np.ones(searcher.n_rows) if weights is None else weights
        self._searcher, self._weights = searcher, weights / weights.max()
        self._log_largest_weight = math.log(weights.max())

    def log_sums(
        self, queries: Floats, kind: int, bandwidth: float, log_atol: float, rtol: float
    ) -> Floats:
        """The logarithm of each checked query's sum, which is within atol + rtol * sum."""
        out, is_left = np.empty(len(queries)), np.ones(len(queries), bool)
        is_spherical = isinstance(self._searcher.metric, HaversineMetric)
        if self._tree is not None and not (is_spherical and bandwidth > _MAX_SPHERE_BANDWIDTH):
            points, errors = self._coordinates(queries)
            served = np.flatnonzero(errors <= _MAX_COORDINATE_ERROR * bandwidth)
            tolerances = log_atol - self._log_largest_weight, rtol
            if len(served):
                out[served] = self._from_tree(
                    points[served], kind, bandwidth, is_spherical, *tolerances
                )
                # A kernel that is nowhere 0 sums to 0 only if the totals overflowed.
                is_left[served] = not is_compact(kind) and out[served] == -np.inf
        if is_left.any():
            out[is_left] = measured_log_sums(
                self._searcher, self._weights, kind, bandwidth, queries[is_left]
            )
        return out + self._log_largest_weight

    def _from_tree(
        self,
        points: Floats,
        kind: int,
        bandwidth: float,
        is_spherical: bool,
        log_atol: float,
        rtol: float,
    ) -> Floats:
        index, moments, out = self._tree, self._moments, np.empty(len(points))
        assert index is not None
        window = make_window(kind, bandwidth, index.norm, is_spherical, moments, log_atol, rtol)
        is_large = len(points) * math.prod(index.shape) >= _MIN_SHARED_VALUES
        threads = thread_count(None) if is_large and len(points) > 1 else 1
        order = index.query_order(points, threads)
        order = np.arange(len(points)) if order is None else order

        def answer(task: Positions) -> None:
            out[task] = tree_log_sums(
                index.tree, index.box_tree.boxes, moments, index.norm, window, points[task]
            )[0]

        # Several tasks for each thread, since queries among dense rows cost far more than others.
        longest = _QUERIES_PER_TASK if threads == 1 else len(points) // (8 * threads)
        tasks = chunk_slices(len(points), min(longest, _QUERIES_PER_TASK), threads)
        run(answer, [order[task] for task in tasks], threads)
        return out

    @cached_property
    def _tree(self) -> KdTree | None:
        """The searcher's own tree if it has one, and None if no tree serves the distance."""
        searcher, metric = self._searcher, self._searcher.metric
        norm: Norm | None = (
            metric.transformed_norm if isinstance(metric, TransformedMetric) else metric.norm
        )
        if norm is None or (isinstance(norm, Minkowski) and not 1 <= norm.p <= _MAX_POWER):
            return None
        if isinstance(searcher.index, KdTree):
            return searcher.index
        points, errors = self._coordinates(self._distinct_rows())
        return KdTree(points, norm, thread_count(None)) if np.isfinite(errors).all() else None

    @cached_property
    def _moments(self) -> Moments:
        assert self._tree is not None
        weights = group_weights(self._searcher, self._weights)
        return node_moments(self._tree.tree, self._tree.box_tree.boxes, weights)

    @cached_property
    def _origin(self) -> Floats:
        return np.median(sample_of(self._distinct_rows()), axis=0)

    def _distinct_rows(self) -> Array:
        return np.asarray(self._searcher.index.take(slice(None)))

    @np.errstate(over="ignore", invalid="ignore")
    def _coordinates(self, points: Floats) -> tuple[Floats, Floats]:
        """The points as the tree holds them, and how far each coordinate may be off."""
        metric = self._searcher.metric
        if not isinstance(metric, TransformedMetric):
            return points, np.zeros(len(points))
        coordinates, errors = metric.transform(points, self._origin)
        if isinstance(metric, MahalanobisMetric):  # BLAS rounds a row by its place in the batch
            coordinates = np.zeros(coordinates.shape)
            for values, factors in zip((points - self._origin).T, metric.whitening.T, strict=True):
                coordinates += values[:, None] * factors
        return coordinates, errors + _COORDINATE_ROUNDING * np.abs(coordinates).max(axis=1)
