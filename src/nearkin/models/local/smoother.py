"""Computes local fits at many queries, on threads: finds, weighs and fits each neighbourhood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearkin._jit.threads import chunk_slices, run, thread_count
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points, dense
from nearkin.models.local import candidates
from nearkin.models.local.candidates import Tile, split_queries
from nearkin.models.local.interpolation.surface import Surface
from nearkin.models.local.least_squares.design_matrix import DesignMatrix
from nearkin.models.local.least_squares.fits import LocalFits, fit_tile
from nearkin.models.local.window import Window
from nearkin.search import Searcher
from nearkin.search.duplicates import DuplicateGroups, duplicates_are_common
from nearkin.search.sampling import repeatable_sample
from nearkin.search.ties import tie_ceiling

# The searcher sorts its results, so it is faster only for a few neighbours among many rows.
MAX_SORTED, _MIN_ROWS_PER_SORTED = 256, 32
_TASKS_PER_THREAD = 4
_STEPS_PER_TASK = 1 << 20  # queries x rows x terms; for fewer, a thread costs more than it saves


class LocalBatch(NamedTuple):
    """The fits at one tile of queries."""

    queries: Positions
    rows: Positions  # the candidates, as in `Tile`
    fits: LocalFits


class SmootherResult(NamedTuple):
    """The fitted values and slopes at all queries, with the shapes that `LocalFits` gives them."""

    values: Floats
    slopes: Floats
    has_unreachable: bool  # whether some query has no row at a finite distance


class HatRows(NamedTuple):
    """What the rows of the hat matrix L come to, for some training rows."""

    values: Floats  # (rows, targets): the fits
    leverages: Floats  # the entries on the diagonal
    degrees: Floats  # the sums of the squared entries of I - L


@dataclass(frozen=True, eq=False)
class Smoother:
    """A loess model: the training rows, their weights, the window and the ridge penalties.

    It is immutable. Variants, such as one without robustness weights, are made with `replace`.
    """

    searcher: Searcher
    rows: Points
    design: DesignMatrix
    window: Window
    alphas: tuple[float, ...]
    sample_weight: Floats | None  # scaled to at most 1
    n_jobs: int | None
    robustness: Floats | None = None  # the weights from robust iterations, between 0 and 1

    @property
    def prior_weights(self) -> Floats:
        """Each row's sample weight, which is 1 if none were given."""
        return np.ones(len(self.rows)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def row_weights(self) -> Floats | None:
        """The product of the prior and robustness weights, or None if there are neither."""
        if self.robustness is None:
            return self.sample_weight
        return self.prior_weights * self.robustness

    @property
    def n_weighted(self) -> int:
        """The number of rows with a weight above 0."""
        weights = self.row_weights
        return len(self.rows) if weights is None else int(np.count_nonzero(weights))

    @property
    def variance_divisors(self) -> Floats:
        """By how much each row's variance is below that of the noise."""
        return np.where(self.prior_weights > 0, self.prior_weights, 1)

    @property
    def surface(self) -> Surface | None:
        """The surface between whose vertices the fits are interpolated, if they are."""
        return None

    def sample_rows(self, size: int) -> Positions:
        """Return a repeatable sample of the rows with weight."""
        if self.row_weights is None:
            return repeatable_sample(len(self.rows), size)
        rows = np.flatnonzero(self.row_weights)
        return rows[repeatable_sample(len(rows), size)]

    def with_threads(self, n_jobs: int | None) -> Self:
        return replace(self, n_jobs=n_jobs)

    def evaluate(
        self, points: Points, exclude: Positions | None = None, with_slopes: bool = False
    ) -> SmootherResult:
        """Return the fits at checked queries. Query i leaves out the row ``exclude[i]``."""
        group_of: slice | Positions = slice(None)  # from distinct queries back to all of them
        if exclude is None and isinstance(points, np.ndarray) and duplicates_are_common(points):
            duplicates = DuplicateGroups(points)
            points, group_of = points[duplicates.first_rows()], duplicates.group_of
        n_targets = len(self.design.target_scales)
        values = np.empty((len(points), len(self.alphas), n_targets))
        slopes = np.empty((len(points), n_targets, len(self.design.columns) if with_slopes else 0))

        def keep(batch: LocalBatch) -> None:
            values[batch.queries] = batch.fits.values
            if with_slopes:
                slopes[batch.queries] = batch.fits.slopes

        has_unreachable = self.visit(points, keep, exclude, with_hat=False)
        return SmootherResult(values[group_of], slopes[group_of], has_unreachable)

    def left_out_values(self, rows: Positions) -> Floats:
        """Return the fits at some training rows, each from the others."""
        return self.evaluate(self.rows[rows], exclude=rows).values

    def variance_factors(self, points: Points, exclude: Positions | None = None) -> Floats:
        """Return the variance of the fit at each query, as a multiple of that of the noise."""
        divisors, factors = self.variance_divisors, np.empty(len(points))

        def read(batch: LocalBatch) -> None:
            with np.errstate(over="ignore"):
                squares = np.square(batch.fits.hat) / divisors[batch.rows]
                factors[batch.queries] = squares.sum(axis=1)

        self.visit(points, read, exclude)
        return factors

    def exact_variance_factors(self, points: Points) -> Floats:
        """Return `variance_factors` without interpolating, which is quicker for a few queries."""
        return self.variance_factors(points)

    def hat_rows(self, rows: Positions) -> HatRows:
        """Return the sums of these training rows' hat entries, which are made a tile at a time."""
        values = np.empty((len(rows), len(self.design.target_scales)))
        found = HatRows(values, np.empty(len(rows)), np.empty(len(rows)))

        def read(batch: LocalBatch) -> None:
            is_own, hat = batch.rows == rows[batch.queries, None], batch.fits.hat
            is_absent = ~is_own.any(axis=1)
            found.values[batch.queries] = batch.fits.values[:, 0]
            found.leverages[batch.queries] = hat.sum(axis=1, where=is_own)
            found.degrees[batch.queries] = np.square(is_own - hat).sum(axis=1) + is_absent

        self.visit(self.rows if len(rows) == len(self.rows) else self.rows[rows], read)
        return found

    def residual_degrees(self) -> tuple[Floats, float]:
        """Return each row's residuals, and the degrees of freedom of the rows with weight."""
        found = self.hat_rows(np.arange(len(self.rows)))
        degrees = float(found.degrees[self.prior_weights > 0].sum())
        return self.design.targets - found.values, degrees

    def visit(
        self,
        points: Points,
        callback: Callable[[LocalBatch], None],
        exclude: Positions | None = None,
        with_hat: bool = True,
    ) -> bool:
        """Pass each batch of fits to `callback`, which may be called from any thread.

        Returns whether some query had no row at a finite distance.
        """
        may_narrow = candidates.can_narrow(self.searcher)
        if may_narrow:
            points = dense(points).astype(np.float64, copy=False)
        one_pass = _Pass(self, points, exclude, callback, with_hat)
        is_thread_safe = self.searcher.metric.is_thread_safe and not callable(self.window.kernel)
        threads = thread_count(self.n_jobs) if is_thread_safe else 1
        steps = len(points) * len(self.rows) * self.design.n_coefficients
        n_tasks = min(threads * _TASKS_PER_THREAD, len(points) // 2, steps // _STEPS_PER_TASK)
        tasks = [np.arange(len(points))]
        if may_narrow:
            while threads > 1 and 2 * len(tasks) <= n_tasks:
                tasks = [half for task in tasks for half in split_queries(dense(points), task)]
        elif n_tasks:
            tasks = [tasks[0][chunk] for chunk in chunk_slices(len(points), len(points) // n_tasks)]
        return any(run(one_pass.fit_queries, tasks, threads))


@dataclass(frozen=True, eq=False)
class _Pass:
    """One pass of a smoother over some queries.

    The fastest way to find candidates is tried first. Queries for which its candidates do not
    suffice are handed on to a slower way.
    """

    smoother: Smoother
    points: Points
    exclude: Positions | None
    callback: Callable[[LocalBatch], None]
    with_hat: bool

    def fit_queries(self, queries: Positions) -> bool:
        """Fit at these queries, and return whether one had no row at a finite distance."""
        searcher, window = self.smoother.searcher, self.smoother.window
        n_excluded = int(self.exclude is not None)
        count = window.n_neighbors + n_excluded + 1  # one more shows whether the last is tied
        is_few = count <= min(MAX_SORTED, searcher.n_rows // _MIN_ROWS_PER_SORTED)
        if is_few and window.bandwidth is None and window.inflation == 1:
            tiles = candidates.nearest_tiles(searcher, self.points, queries, count)
            queries = self._fit_complete(tiles, has_all_ties=False)
        if len(queries) and candidates.can_narrow(searcher):
            rows = np.arange(searcher.n_rows), dense(self.smoother.rows)
            tiles = candidates.narrowed_tiles(
                searcher.metric, window, n_excluded, dense(self.points), queries, *rows
            )
        else:
            tiles = candidates.full_tiles(searcher, self.points, queries)
        queries = self._fit_complete(tiles, has_all_ties=True)
        tiles = candidates.full_tiles(searcher, self.points, queries)
        return any(list(map(self._fit_among_weighted, tiles)))  # every tile must be fitted

    def _fit_complete(self, tiles: Iterator[Tile], has_all_ties: bool) -> Positions:
        """Fit at the queries whose whole neighbourhood is in a tile, and return the others.

        Unless a tile `has_all_ties`, it may lack rows that are as far away as its farthest.
        """
        window, remaining = self.smoother.window, [np.empty(0, np.int64)]
        for tile in tiles:
            farthest = None if has_all_ties else tile.distances.max(axis=1)
            tile = self._without_excluded(tile)
            radii = window.radii(tile.distances)
            weights = self._weighted(tile, window.weights(tile.distances, radii))
            is_done = weights.max(axis=1) > 0
            is_complete = np.full(len(radii), True)
            if farthest is not None:
                is_complete = farthest > tie_ceiling(radii[:, 0])
                is_done &= is_complete | window.is_zero_at_radius
            if (is_empty := is_complete & ~is_done).any():
                # The width is 0, or the nearest rows lie on or beyond it, so they weigh alike.
                is_nearest = tile.distances <= tie_ceiling(radii)
                weights[is_empty] = self._weighted(tile, is_nearest.astype(np.float64))[is_empty]
                is_done[is_empty] = weights[is_empty].max(axis=1) > 0
            if not is_done.all():
                remaining.append(tile.queries[~is_done])
                rows = tile.rows[is_done] if len(tile.rows) > 1 else tile.rows
                tile = tile._replace(queries=tile.queries[is_done], rows=rows)
                weights = weights[is_done]
            self._fit(tile, weights)
        return np.concatenate(remaining)

    def _fit_among_weighted(self, tile: Tile) -> bool:
        """Fit at queries whose neighbours all have weight 0, from the nearest rows with weight.

        Returns whether some query had no such row at a finite distance.
        """
        window = self.smoother.window
        is_usable = np.ones(tile.distances.shape, bool)
        if self.exclude is not None:
            is_usable[np.arange(len(is_usable)), self.exclude[tile.queries]] = False
        is_usable &= self._weighted(tile, np.ones(tile.rows.shape)) > 0
        distances = np.where(is_usable, tile.distances, np.inf)
        radii = window.radii(distances)
        weights = self._weighted(tile, window.weights(distances, radii))
        is_unreachable = distances.min(axis=1) == np.inf
        is_nearest = distances <= tie_ceiling(radii)
        is_nearest |= is_unreachable[:, None] & is_usable
        is_empty = weights.max(axis=1) == 0
        weights[is_empty] = self._weighted(tile, is_nearest.astype(np.float64))[is_empty]
        self._fit(tile, weights)
        return bool(is_unreachable.any())

    def _without_excluded(self, tile: Tile) -> Tile:
        if self.exclude is None:
            return tile
        is_excluded = tile.rows == self.exclude[tile.queries, None]
        return tile._replace(distances=np.where(is_excluded, np.inf, tile.distances))

    def _weighted(self, tile: Tile, weights: Floats) -> Array:
        """Multiply a tile's kernel weights, in place, by the weights of its rows."""
        if self.smoother.row_weights is not None:
            weights *= self.smoother.row_weights[tile.rows]
        return weights

    def _fit(self, tile: Tile, weights: Floats) -> None:
        if len(tile.queries):
            design, alphas = self.smoother.design, np.array(self.smoother.alphas, np.float64)
            query_columns = design.query_columns(self.points[tile.queries])
            fits = fit_tile(design, query_columns, tile.rows, weights, alphas, self.with_hat)
            self.callback(LocalBatch(tile.queries, tile.rows, fits))
