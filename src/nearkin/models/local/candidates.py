"""Tiles of distances from some queries to rows that include all their neighbours.

A span holds thousands of rows, and sorting them would cost more than the fit. So a tile is in row
order, and a selection finds each query's width. Only a small count is asked of the searcher.

Where the triangle inequality holds, queries that lie close together share a short list of rows. Let
all of them be within r of one, the pivot, whose k-th row is at the distance d. Then each has k rows
within d + r, and those are within d + 2r of the pivot. Halving the queries again and again, and
narrowing the list each time, leaves little more than the neighbours in one or two columns.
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
_MIN_TO_NARROW = 8  # queries; for fewer, the pivot's distances cost more than they save
_VALUES_PER_FILL = 1 << 22
_LANES = 16
_MARGIN = 1 + 1e-9  # for rounding and ties


class Tile(NamedTuple):
    queries: Positions
    rows: Positions  # a line for each query, or one for all
    distances: Floats


def whole_tiles(searcher: Searcher, points: Points, queries: Positions) -> Iterator[Tile]:
    """All rows, for any distance."""
    rows = np.arange(searcher.n_rows)[None]
    for span in chunk_slices(len(queries), 4 * PAIRS_PER_TILE // searcher.n_rows):
        yield Tile(queries[span], rows, searcher.distances(points[queries[span]], n_jobs=1))


def nearest_tiles(
    searcher: Searcher, points: Points, queries: Positions, count: int
) -> Iterator[Tile]:
    """The `count` nearest rows."""
    for span in chunk_slices(len(queries), PAIRS_PER_TILE // count):
        distances, rows = searcher.nearest(points[queries[span]], count, n_jobs=1)
        order = np.argsort(rows)  # sums then run as in any other tile, and give the same bits
        rows = np.take_along_axis(rows, order, axis=1)
        yield Tile(queries[span], rows, np.take_along_axis(distances, order, axis=1))


def can_narrow(searcher: Searcher) -> bool:
    return searcher.metric.has_triangle_inequality and not searcher.is_sparse


def halves(points: Array, queries: Positions) -> list[Positions]:
    """Two groups of queries, split across the widest column."""
    columns = np.ascontiguousarray(points[queries].T)
    widest, middle = columns[np.ptp(columns, axis=1).argmax()], len(queries) // 2
    order = queries[np.argpartition(widest, middle)]
    return [order[:middle], order[middle:]]


def narrowed_tiles(
    metric: Metric,
    window: Window,
    spare: int,
    points: Floats,
    queries: Positions,
    rows: Positions,
    values: Array,
) -> Iterator[Tile]:
    """Those of `rows`, which hold `values`, that may be in a query's window.

    That holds even if each query leaves out `spare` of them.
    """
    checkpoint()
    own, count = points[queries], window.count + spare
    is_small = len(queries) * len(rows) <= PAIRS_PER_TILE
    if len(queries) >= _MIN_TO_NARROW and count < len(rows):
        pivot = own[[np.abs(own - own.mean(axis=0)).max(axis=1).argmin()]]
        radius = float(_distances(metric, pivot, own).max())
        from_pivot = _distances(metric, pivot, values)[0]
        last = float(kth_smallest(from_pivot[None], count)[0])
        kept = np.flatnonzero(from_pivot <= (window.reach(last + radius) + radius) * _MARGIN)
        if len(kept) < len(rows):
            rows, values = rows[kept], values.take(kept, axis=0)
            is_small = len(queries) * len(rows) <= PAIRS_PER_TILE
    if is_small or len(queries) < _MIN_TO_NARROW:
        yield Tile(queries, rows[None], _distances(metric, own, values))
        return
    for half in halves(points, queries):
        yield from narrowed_tiles(metric, window, spare, points, half, rows, values)


def _distances(metric: Metric, queries: Floats, values: Array) -> Floats:
    is_brief = queries.size * len(values) <= 64 * _VALUES_PER_FILL
    if metric.norm is not None and is_brief and len(values) >= _LANES:
        out, rows = np.empty((len(queries), len(values))), values.astype(np.float64, copy=False)
        columns = read_only(np.ascontiguousarray(rows.T))
        _fill_by_columns(metric.norm, read_only(queries), read_only(rows), columns, out)
        return out
    parts = []
    for block in chunk_slices(len(values), _VALUES_PER_FILL // queries.size):
        checkpoint()
        parts.append(np.empty((len(queries), block.stop - block.start)))
        metric.fill(read_only(queries), read_only(metric.pack(values[block])), parts[-1])
    return parts[0] if len(parts) == 1 else np.hstack(parts)


@kernel
def _fill_by_columns(
    norm: norms.Norm, queries: Floats, rows: Floats, columns: Floats, out: Floats
) -> None:
    """The same bits as `norms.fill_distances`, and much faster on few columns."""
    for query in range(len(queries)):
        point, line = queries[query], out[query]
        for start in range(0, len(rows), _LANES):
            first, totals = min(start, len(rows) - _LANES), zeros(np.float64, _LANES)
            for column in range(len(point)):
                gaps = load(columns, column * len(rows) + first, _LANES) - point[column]
                totals = norms.combine(norm, totals, norms.term(norm, gaps))
            store(line, first, norms.finish(norm, totals))
            if not_above(totals, norms.MIN_SAFE_TOTAL) | not_above(np.inf, totals):
                for at in range(_LANES):
                    if not norms.is_safe(lane(totals, at)):
                        line[first + at] = norms.rescaled_distance(norm, point, rows[first + at])
