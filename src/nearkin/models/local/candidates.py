"""Finds candidate rows that include all neighbours of some queries, with their distances.

A span can hold thousands of rows, and sorting them by distance would cost more than the fit. So
candidates stay in row order, and a selection algorithm finds each query's radius. The searcher,
which sorts, is used only for a small number of neighbours.

Where the triangle inequality holds, queries that lie close together can share a short list of
candidates. Let all of them be within r of one query, the pivot, whose k-th nearest row is at the
distance d. Then each has k rows within d + r, and those are within d + 2r of the pivot. The queries
are halved again and again, and the list is *narrowed* by this bound each time. On data with one or
two columns, that leaves few candidates besides the neighbours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin._jit.compile import kernel, read_only
from nearkin._jit.simd import lane, load, not_above, store, zeros
from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import Metric, norms
from nearkin.metrics.points import Points
from nearkin.models.local.kth_smallest import kth_smallest
from nearkin.models.local.window import Window
from nearkin.search import Searcher

PAIRS_PER_TILE = 1 << 18
_MIN_QUERIES_TO_NARROW = 8  # for fewer, the pivot's distances cost more than they save
_VALUES_PER_FILL = 1 << 22
_LANES = 16
_MARGIN = 1 + 1e-9  # for rounding and ties


class Tile(NamedTuple):
    """The distances from a group of queries to their candidate rows."""

    queries: Positions
    rows: Positions  # (queries, candidates), or (1, candidates) if the queries share them
    distances: Floats


def full_tiles(searcher: Searcher, points: Points, queries: Positions) -> Iterator[Tile]:
    """Yield tiles in which every row is a candidate. This works for any metric."""
    rows = np.arange(searcher.n_rows)[None]
    for chunk in chunk_slices(len(queries), 4 * PAIRS_PER_TILE // searcher.n_rows):
        yield Tile(queries[chunk], rows, searcher.distances(points[queries[chunk]], n_jobs=1))


def nearest_tiles(searcher: Searcher, points: Points, queries: Positions, k: int) -> Iterator[Tile]:
    """Yield tiles in which each query's candidates are its `k` nearest rows."""
    for chunk in chunk_slices(len(queries), PAIRS_PER_TILE // k):
        distances, rows = searcher.nearest(points[queries[chunk]], k, n_jobs=1)
        order = np.argsort(rows)  # in row order, sums round exactly as in any other tile
        rows = np.take_along_axis(rows, order, axis=1)
        yield Tile(queries[chunk], rows, np.take_along_axis(distances, order, axis=1))


def can_narrow(searcher: Searcher) -> bool:
    """Return whether `narrowed_tiles` can be used with the searcher's metric and rows."""
    return searcher.metric.has_triangle_inequality and not searcher.is_sparse


def split_queries(points: Array, queries: Positions) -> list[Positions]:
    """Split the queries into two halves, at the median of the column with the widest range."""
    columns = np.ascontiguousarray(points[queries].T)
    widest, middle = columns[np.ptp(columns, axis=1).argmax()], len(queries) // 2
    order = queries[np.argpartition(widest, middle)]
    return [order[:middle], order[middle:]]


def narrowed_tiles(
    metric: Metric,
    window: Window,
    n_excluded: int,
    points: Floats,
    queries: Positions,
    rows: Positions,
    values: Array,
) -> Iterator[Tile]:
    """Yield tiles that hold only those of `rows` which may lie in a query's window.

    `values` are the coordinates of `rows`. The candidates still cover the window if each query then
    excludes `n_excluded` of them.
    """
    checkpoint()
    query_points, k = points[queries], window.n_neighbors + n_excluded
    is_small = len(queries) * len(rows) <= PAIRS_PER_TILE
    if len(queries) >= _MIN_QUERIES_TO_NARROW and k < len(rows):
        central = np.abs(query_points - query_points.mean(axis=0)).max(axis=1).argmin()
        pivot = query_points[[central]]
        radius = float(_distances(metric, pivot, query_points).max())
        from_pivot = _distances(metric, pivot, values)[0]
        kth_distance = float(kth_smallest(from_pivot[None], k)[0])
        limit = window.max_radius(kth_distance + radius) + radius
        kept = np.flatnonzero(from_pivot <= limit * _MARGIN)
        if len(kept) < len(rows):
            rows, values = rows[kept], values.take(kept, axis=0)
            is_small = len(queries) * len(rows) <= PAIRS_PER_TILE
    if is_small or len(queries) < _MIN_QUERIES_TO_NARROW:
        yield Tile(queries, rows[None], _distances(metric, query_points, values))
        return
    for half in split_queries(points, queries):
        yield from narrowed_tiles(metric, window, n_excluded, points, half, rows, values)


def _distances(metric: Metric, queries: Floats, values: Array) -> Floats:
    """Return the distance from each query to each row of `values`."""
    is_quick = queries.size * len(values) <= 64 * _VALUES_PER_FILL
    if metric.norm is not None and is_quick and len(values) >= _LANES:
        out, rows = np.empty((len(queries), len(values))), values.astype(np.float64, copy=False)
        columns = read_only(np.ascontiguousarray(rows.T))
        _fill_by_columns(metric.norm, read_only(queries), read_only(rows), columns, out)
        return out
    parts = []
    for block in chunk_slices(len(values), _VALUES_PER_FILL // queries.size):
        checkpoint()
        parts.append(np.empty((len(queries), block.stop - block.start)))
        metric.pairwise_into(read_only(queries), read_only(metric.pack(values[block])), parts[-1])
    return parts[0] if len(parts) == 1 else np.hstack(parts)


@kernel
def _fill_by_columns(
    norm: norms.Norm, queries: Floats, rows: Floats, columns: Floats, out: Floats
) -> None:
    """Compute exactly what `norms.fill_distances` does, but much faster on few columns."""
    for query in range(len(queries)):
        point, to_rows = queries[query], out[query]
        for start in range(0, len(rows), _LANES):
            first, totals = min(start, len(rows) - _LANES), zeros(np.float64, _LANES)
            for column in range(len(point)):
                diffs = load(columns, column * len(rows) + first, _LANES) - point[column]
                totals = norms.combine(norm, totals, norms.term(norm, diffs))
            store(to_rows, first, norms.finish(norm, totals))
            if not_above(totals, norms.MIN_SAFE_TOTAL) | not_above(np.inf, totals):
                for at in range(_LANES):
                    if not norms.is_safe(lane(totals, at)):
                        to_rows[first + at] = norms.rescaled_distance(norm, point, rows[first + at])
