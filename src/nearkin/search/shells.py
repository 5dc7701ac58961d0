"""Counts and lists the rows within a radius, with a kd-tree behind a change of coordinates.

That change rounds, so a radius becomes a thin shell. Rows inside it are surely within the radius,
and rows outside it surely are not. The tree counts up to both sides, taking whole nodes at a time.
Nearly always the two counts agree, and no row needs the distance's own formula.
"""

from typing import Any, TypeGuard

import numpy as np

from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.haversine import HaversineMetric
from nearkin.metrics.mahalanobis import MahalanobisMetric
from nearkin.metrics.weighted import WeightedMinkowskiMetric
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.kd_balls import count_in_balls, list_in_balls
from nearkin.search.indexes.kd_histogram import pairs_in_bins
from nearkin.search.indexes.kd_tree import KdTree
from nearkin.search.indexes.transformed import TransformedIndex
from nearkin.search.ragged import Ragged

# For these, `radius_bound` is the transformed distance itself, and not only a bound on it.
_TIGHT_METRICS = HaversineMetric, MahalanobisMetric, WeightedMinkowskiMetric
_PAIRS_PER_TASK = 1 << 16
_FEW_PAIRS = 256  # these are measured sooner than the tree is walked again


def has_shells(index: BaseIndex) -> TypeGuard[TransformedIndex]:
    return (
        isinstance(index, TransformedIndex)
        and isinstance(index.inner, KdTree)
        and isinstance(index.metric, _TIGHT_METRICS)
    )


def count_inside_shells(
    index: TransformedIndex, queries: Array, radii: Floats, threads: int
) -> tuple[Positions, Array]:
    """Return the number of rows within each query's radius, and which counts are unproven."""
    tree: Any = index.inner
    points, inner, outer = index.shells(index.prepare_queries(queries), radii)
    counts = count_in_balls(tree, points, outer, threads)
    return counts, counts != _count_inner(tree, points, inner, threads)


def pairs_inside_shells(
    index: TransformedIndex, queries: Array, radii: Floats, threads: int
) -> tuple[Positions, Array]:
    """Return the number of pairs within each radius, and which counts are unproven."""
    tree: Any = index.inner
    points, inner, outer = index.common_shells(index.prepare_queries(queries), radii)
    edges, edge_of = np.unique(np.maximum([inner, outer], 0).ravel(), return_inverse=True)
    in_bins = pairs_in_bins(tree, points, edges, threads, None).astype(np.int64)
    sure, possible = in_bins.cumsum()[edge_of].reshape(2, -1)
    return possible, possible != np.where(inner >= 0, sure, 0)


def list_inside_shells(
    index: TransformedIndex, queries: Array, radii: Floats, threads: int, with_distances: bool
) -> Ragged:
    """The rows within each query's radius. The distances are empty unless they are asked for."""
    tree: Any = index.inner
    queries = index.prepare_queries(queries)
    points, inner, outer = index.shells(queries, radii)
    hits = list_in_balls(tree, points, outer, threads, False)
    counts, is_unproven = np.diff(hits.offsets), np.ones(len(queries), bool)
    if not with_distances and len(hits.rows) > _FEW_PAIRS:
        is_unproven = counts != _count_inner(tree, points, inner, threads)
        if not is_unproven.any():
            return hits
    unproven = np.flatnonzero(is_unproven)
    is_measured, query_ids = is_unproven.repeat(counts), unproven.repeat(counts[unproven])
    picks, distances = hits.rows[is_measured], np.empty(len(query_ids))

    def measure(task: slice) -> None:
        distances[task] = index.measure(queries, query_ids[task], picks[task])

    run(measure, chunk_slices(len(picks), _PAIRS_PER_TASK), threads)
    is_kept = ~is_measured
    is_kept[is_measured] = distances <= radii[query_ids]
    if with_distances:
        hits = hits._replace(distances=distances)
    return hits if is_kept.all() else hits.filter(is_kept)


def _count_inner(tree: KdTree, points: Floats, inner: Floats, threads: int) -> Positions:
    return np.where(inner >= 0, count_in_balls(tree, points, np.maximum(inner, 0), threads), 0)
