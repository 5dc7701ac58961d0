"""Counts and unsorted lists of the rows within a radius, for any index.

The kd-tree takes whole nodes at a time, also behind a change of coordinates: see `shells`. Every
other index answers through its radius search.
"""

import numpy as np

from nearkin._jit.threads import chunk_slices, run
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.search.collector import radius_collector
from nearkin.search.duplicates import DuplicateGroups
from nearkin.search.indexes.base import BaseIndex
from nearkin.search.indexes.kd_balls import count_in_balls, list_in_balls
from nearkin.search.indexes.kd_histogram import pairs_in_bins
from nearkin.search.indexes.kd_tree import KdTree
from nearkin.search.radius import hits_within
from nearkin.search.ragged import Ragged, join, offsets_of
from nearkin.search.shells import (
    count_inside_shells,
    has_shells,
    list_inside_shells,
    pairs_inside_shells,
)


def count_within(
    index: BaseIndex,
    queries: Points,
    radii: Floats,
    threads: int,
    duplicates: DuplicateGroups | None,
) -> Positions:
    """The number of rows within each query's radius."""
    if isinstance(index, KdTree) and isinstance(queries, np.ndarray) and not duplicates:
        return count_in_balls(index, queries, radii, threads)
    counts = np.empty(len(queries), np.int64)
    if duplicates:
        sizes = np.bincount(duplicates.group_of)
        for task, hits in hits_within(index, queries, radii, threads, sort=False):
            counts[task] = np.diff(offsets_of(sizes[hits.rows])[hits.offsets])
        return counts
    is_left = np.ones(len(queries), bool)
    if has_shells(index) and isinstance(queries, np.ndarray):
        counts, is_left = count_inside_shells(index, queries, radii, threads)

    def count(task: Positions) -> None:
        found = radius_collector(radii[task], 0)
        index.collect(index.prepare_queries(queries[task]), found)
        counts[task] = found.hit_counts[:-1]

    left = np.flatnonzero(is_left)
    tasks = chunk_slices(len(left), index.max_task_size(queries), threads)
    run(count, [left[task] for task in tasks], threads)
    return counts


def count_pairs(
    index: BaseIndex,
    queries: Points,
    radii: Floats,
    threads: int,
    duplicates: DuplicateGroups | None,
) -> Positions:
    """For each radius, the number of pairs of a query and a row that are within it."""
    if has_shells(index) and isinstance(queries, np.ndarray) and len(radii) and not duplicates:
        pairs, is_unproven = pairs_inside_shells(index, queries, radii, threads)
        for at in np.flatnonzero(is_unproven):
            same = np.full(len(queries), radii[at])
            pairs[at] = count_within(index, queries, same, threads, None).sum()
        return pairs
    edges, edge_of = np.unique(radii, return_inverse=True)
    in_bins = np.zeros(len(edges), np.int64)
    sizes = np.bincount(duplicates.group_of).astype(np.float64) if duplicates else None
    if isinstance(index, KdTree) and isinstance(queries, np.ndarray):
        weights = None if sizes is None else (np.ones(len(queries)), sizes)
        in_bins += pairs_in_bins(index, queries, edges, threads, weights).astype(np.int64)
    elif len(edges):
        widest = np.full(len(queries), edges[-1])
        for _, hits in hits_within(index, queries, widest, threads, sort=False):
            bins = edges.searchsorted(hits.distances)
            counts = None if sizes is None else sizes[hits.rows]
            in_bins += np.bincount(bins, counts, len(edges)).astype(np.int64)
    return in_bins.cumsum()[edge_of]


def list_within(
    index: BaseIndex,
    queries: Points,
    radii: Floats,
    threads: int,
    duplicates: DuplicateGroups | None,
    with_distances: bool,
) -> Ragged:
    """The rows within each query's radius, in no set order. Unwanted distances may be empty."""
    if isinstance(index, KdTree) and isinstance(queries, np.ndarray):
        hits = list_in_balls(index, queries, radii, threads, with_distances)
    elif has_shells(index) and isinstance(queries, np.ndarray):
        hits = list_inside_shells(index, queries, radii, threads, with_distances)
    else:
        hits = join([part for _, part in hits_within(index, queries, radii, threads, sort=False)])
    return duplicates.unsorted_rows(hits) if duplicates else hits
