"""Local fits at many queries: finds each neighbourhood, weighs it and solves it, on threads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points, dense
from nearkin.models.local import candidates
from nearkin.models.local.candidates import Tile
from nearkin.models.local.least_squares.design_matrix import Terms
from nearkin.models.local.least_squares.fits import Fits, fit_tile
from nearkin.models.local.window import Window
from nearkin.search import TIE_TOLERANCE, Searcher
from nearkin.search.duplicates import DuplicateGroups, copies_are_common

# The searcher sorts, so it is the faster way only to a few rows among many.
_MAX_SORTED, _MIN_ROWS_FOR_EACH_SORTED = 256, 32
_TASKS_PER_THREAD = 4
_STEPS_PER_TASK = 1 << 20  # queries x rows x terms; below it, a thread costs more


class LocalBatch(NamedTuple):
    """The fits at some of the queries."""

    queries: Positions
    rows: Positions  # the candidates: a line for each query, or one for all
    fits: Fits


class Smoothed(NamedTuple):
    """As in `Fits`, for all queries."""

    values: Floats
    slopes: Floats
    has_lost: bool  # whether some query has no row at a finite distance


@dataclass(frozen=True, eq=False)
class Smoother:
    """The training rows, and how they are weighed."""

    searcher: Searcher
    rows: Points
    terms: Terms
    window: Window
    alphas: tuple[float, ...]
    row_weights: Floats | None  # at most 1
    n_jobs: int | None

    @property
    def n_weighted(self) -> int:
        weights = self.row_weights
        return len(self.rows) if weights is None else int(np.count_nonzero(weights))

    def at(
        self, points: Points, skip: Positions | None = None, wants_slopes: bool = False
    ) -> Smoothed:
        """The fits at checked queries, of which query i leaves out the row ``skip[i]``."""
        group_of = None
        if skip is None and isinstance(points, np.ndarray) and copies_are_common(points):
            copies = DuplicateGroups(points)
            points, group_of = points[copies.first_rows()], copies.group_of
        n_targets = len(self.terms.target_units)
        values = np.empty((len(points), len(self.alphas), n_targets))
        slopes = np.empty((len(points) if wants_slopes else 0, n_targets, len(self.terms.columns)))

        def keep(batch: LocalBatch) -> None:
            values[batch.queries] = batch.fits.values
            if wants_slopes:
                slopes[batch.queries] = batch.fits.slopes

        has_lost = self.visit(points, keep, skip, wants_hat=False)
        if group_of is None:
            return Smoothed(values, slopes, has_lost)
        return Smoothed(values[group_of], slopes[group_of] if wants_slopes else slopes, has_lost)

    def visit(
        self,
        points: Points,
        read: Callable[[LocalBatch], None],
        skip: Positions | None = None,
        wants_hat: bool = True,
    ) -> bool:
        """Hand each batch of fits to `read`, from any thread. Returns whether a query was lost."""
        may_narrow = candidates.can_narrow(self.searcher)
        if may_narrow:
            points = dense(points).astype(np.float64, copy=False)
        job = _Job(self, points, skip, read, wants_hat)
        is_safe = self.searcher.metric.is_thread_safe and not callable(self.window.kernel)
        threads = thread_count(self.n_jobs) if is_safe else 1
        steps = len(points) * len(self.rows) * self.terms.count
        n_tasks = min(threads * _TASKS_PER_THREAD, len(points) // 2, steps // _STEPS_PER_TASK)
        tasks = [np.arange(len(points))]
        if may_narrow:
            while threads > 1 and 2 * len(tasks) <= n_tasks:
                tasks = [half for task in tasks for half in candidates.halves(dense(points), task)]
        elif n_tasks:
            tasks = [tasks[0][span] for span in chunk_slices(len(points), len(points) // n_tasks)]
        return any(run(job.answer, tasks, threads))


@dataclass(frozen=True, eq=False)
class _Job:
    """One pass. Each way to find candidates leaves what it cannot settle to a slower one."""

    smoother: Smoother
    points: Points
    skip: Positions | None
    read: Callable[[LocalBatch], None]
    wants_hat: bool

    def answer(self, queries: Positions) -> bool:
        searcher, window = self.smoother.searcher, self.smoother.window
        spare = int(self.skip is not None)
        count = window.count + spare + 1  # one more shows whether the edge is tied
        is_few = count <= min(_MAX_SORTED, searcher.n_rows // _MIN_ROWS_FOR_EACH_SORTED)
        if is_few and window.bandwidth is None and window.stretch == 1:
            tiles = candidates.nearest_tiles(searcher, self.points, queries, count)
            queries = self._settle(tiles, has_all_ties=False)
        if len(queries) and candidates.can_narrow(searcher):
            rows = np.arange(searcher.n_rows), dense(self.smoother.rows)
            tiles = candidates.narrowed_tiles(
                searcher.metric, window, spare, dense(self.points), queries, *rows
            )
        else:
            tiles = candidates.whole_tiles(searcher, self.points, queries)
        queries = self._settle(tiles, has_all_ties=True)
        are_lost = list(map(self._widen, candidates.whole_tiles(searcher, self.points, queries)))
        return any(are_lost)

    def _settle(self, tiles: Iterator[Tile], has_all_ties: bool) -> Positions:
        """Fit where the tiles show the whole neighbourhood. Returns the other queries."""
        window, left = self.smoother.window, [np.empty(0, np.int64)]
        for tile in tiles:
            farthest = None if has_all_ties else tile.distances.max(axis=1)
            tile = self._without_skipped(tile)
            edges = window.edges(tile.distances)
            weights = self._weighed(tile, window.weights(tile.distances, edges))
            is_settled = weights.max(axis=1) > 0
            is_whole = np.full(len(edges), True)
            if farthest is not None:
                is_whole = farthest > edges[:, 0] * (1 + TIE_TOLERANCE)
                is_settled &= is_whole | window.ends_at_zero
            if (is_empty := is_whole & ~is_settled).any():
                # The width is 0, or the nearest rows lie on or beyond the edge.
                is_nearest = tile.distances <= edges * (1 + TIE_TOLERANCE)
                weights[is_empty] = self._weighed(tile, is_nearest.astype(np.float64))[is_empty]
                is_settled[is_empty] = weights[is_empty].max(axis=1) > 0
            if not is_settled.all():
                left.append(tile.queries[~is_settled])
                rows = tile.rows[is_settled] if len(tile.rows) > 1 else tile.rows
                tile = tile._replace(queries=tile.queries[is_settled], rows=rows)
                weights = weights[is_settled]
            self._fit(tile, weights)
        return np.concatenate(left)

    def _widen(self, tile: Tile) -> bool:
        """Where no neighbour has any weight, lay the window over the rows that have."""
        window = self.smoother.window
        is_usable = np.ones(tile.distances.shape, bool)
        if self.skip is not None:
            is_usable[np.arange(len(is_usable)), self.skip[tile.queries]] = False
        is_usable &= self._weighed(tile, np.ones(tile.rows.shape)) > 0
        distances = np.where(is_usable, tile.distances, np.inf)
        edges = window.edges(distances)
        weights = self._weighed(tile, window.weights(distances, edges))
        is_lost = distances.min(axis=1) == np.inf
        is_nearest = (distances <= edges * (1 + TIE_TOLERANCE)) | (is_lost[:, None] & is_usable)
        is_empty = weights.max(axis=1) == 0
        weights[is_empty] = self._weighed(tile, is_nearest.astype(np.float64))[is_empty]
        self._fit(tile, weights)
        return bool(is_lost.any())

    def _without_skipped(self, tile: Tile) -> Tile:
        if self.skip is None:
            return tile
        is_skipped = tile.rows == self.skip[tile.queries, None]
        return tile._replace(distances=np.where(is_skipped, np.inf, tile.distances))

    def _weighed(self, tile: Tile, weights: Floats) -> Array:
        if self.smoother.row_weights is not None:
            weights *= self.smoother.row_weights[tile.rows]
        return weights

    def _fit(self, tile: Tile, weights: Floats) -> None:
        if len(tile.queries):
            terms, alphas = self.smoother.terms, np.array(self.smoother.alphas, np.float64)
            places = terms.places(self.points[tile.queries])
            fits = fit_tile(terms, places, tile.rows, weights, alphas, self.wants_hat)
            self.read(LocalBatch(tile.queries, tile.rows, fits))
