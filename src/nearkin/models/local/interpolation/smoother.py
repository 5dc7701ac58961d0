"""A smoother that interpolates between exact fits, and so takes time in step with its rows.

Fitted values, slopes and standard errors each have a surface of their own, made on first use.
Leave-one-out fits are never interpolated.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from nearkin._jit.threads import chunk_slices, thread_count
from nearkin._typing import Floats, Positions
from nearkin.metrics import Metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.models.local.interpolation.exact_fits import ExactFits, Solution, can_solve
from nearkin.models.local.interpolation.surface import Function, Limits, Surface, fit_surface
from nearkin.models.local.smoother import HatRows, Smoother, SmootherResult
from nearkin.search.duplicates import DuplicateGroups

MAX_COLUMNS = 4
# Under others, such as Hamming's, the fit between the rows says nothing of the fit at them.
METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "seuclidean", "mahalanobis")

# By the number of columns: a vertex more along each costs far more in a surface than in a curve.
_TOLERANCES = {1: 0.02, 2: 0.1, 3: 0.2, 4: 0.3}
_MIN_INTERVALS = {1: 16, 2: 8, 3: 4, 4: 3}
_CELLS_PER_NEIGHBORHOOD = 12
_MAX_SHARE_IN_CELL = 0.3  # of a neighbourhood's rows
_MIN_NOISE = 0.01  # in standard deviations of the fit
_ROUNDING, _SLOPE_ROUNDING = 1e-14, 1e-9  # of the size of a fit, and of a slope
_SCALE_ROWS = 512
_MAD_TO_DEVIATION = 1.4826
_MIN_HAT_ROWS, _MAX_HAT_ROWS, _HAT_ENTRIES = 128, 2048, 1 << 20
_MAX_LEVERAGE = 0.999
_POINTS_PER_SOLVE = 1 << 14


def can_interpolate(rows: Points, metric: Metric) -> bool:
    """Return whether the columns are few enough for a grid. Raise if one makes no sense."""
    if metric.name not in (*METRICS, "haversine"):
        raise ValueError(
            f"surface='interpolate' needs a distance that changes smoothly with the columns: "
            f"{', '.join(METRICS)} or haversine. With this metric, use surface='direct'."
        )
    if isinstance(rows, SparseRows):
        raise ValueError(
            "surface='interpolate' needs dense rows, and these are sparse. Use surface='direct', "
            "or give X.toarray()."
        )
    return rows.shape[1] <= MAX_COLUMNS


@dataclass(frozen=True, eq=False)
class InterpolatingSmoother(Smoother):
    """A smoother with surfaces. A variant that `replace` makes starts without any."""

    _cache: dict[str, Any] = field(init=False, default_factory=dict)

    @classmethod
    def of(cls, smoother: Smoother, surface: Surface | None) -> Self:
        """Return a smoother with the surface of its fitted values, which was made earlier."""
        restored = cls(*(getattr(smoother, each.name) for each in fields(Smoother)))
        restored._cache["values"] = surface
        return restored

    def with_threads(self, n_jobs: int | None) -> Self:
        same = copy.copy(self)
        object.__setattr__(same, "n_jobs", n_jobs)
        return same

    @property
    def surface(self) -> Surface | None:
        """The surface of the fitted values, or None if all of them are computed exactly."""
        return self._surface("values", self._exact_values, self._value_tolerance)

    @property
    def repeats(self) -> float:
        """The mean number of rows at one position, or 1 if duplicates are rare."""
        return self.searcher.n_rows / self.searcher.n_groups

    def evaluate(
        self, points: Points, exclude: Positions | None = None, with_slopes: bool = False
    ) -> SmootherResult:
        if exclude is not None or self.surface is None:
            return super().evaluate(points, exclude, with_slopes)
        values = self.surface.evaluate(dense(points), self._exact_values)
        slopes = np.empty((*values.shape, 0))
        if with_slopes:
            slopes = self._interpolated("slopes", self._exact_slopes, self._slope_tolerance, points)
        return SmootherResult(values[:, None], slopes.reshape(*values.shape, -1), False)

    def variance_factors(self, points: Points, exclude: Positions | None = None) -> Floats:
        if exclude is not None:
            return super().variance_factors(points, exclude)
        # An error in a logarithm is a relative one, and the spline cannot make a variance negative.
        tolerance = self._share / 4
        logs = self._interpolated("errors", self._exact_log_errors, lambda _: tolerance, points)
        return np.exp(2 * logs[:, 0])

    def residual_degrees(self) -> tuple[Floats, float]:
        residuals = self.design.targets - self.evaluate(self.rows).values[:, 0]
        return residuals, float(self.sampled_hat_rows().degrees.mean()) * self.n_weighted

    def sampled_hat_rows(self) -> HatRows:
        """Return the exact hat rows of a sample of the rows with weight.

        Their entries shrink as neighbourhoods grow, so a small sample serves where one is costly.
        """
        size = max(_MIN_HAT_ROWS, int(_HAT_ENTRIES / max(self._neighborhood_size, self.repeats)))
        rows = self.sample_rows(min(size, _MAX_HAT_ROWS))
        if (fits := self._exact_fits) is None:
            return self.hat_rows(rows)
        points, threads = dense(self.rows)[rows], thread_count(self.n_jobs)
        solution = fits.solve(points, threads)
        own = solution.hat_coefficients[:, 0] * fits.row_weights[rows]
        degrees = 1 - 2 * own + fits.hat_squares(points, solution, 1.0, threads)
        found = HatRows(solution.values, own, degrees)
        if len(unsolved := np.flatnonzero(~solution.is_solved)):
            for part, exact in zip(found, self.hat_rows(rows[unsolved]), strict=True):
                part[unsolved] = exact
        return found

    def left_out_values(self, rows: Positions) -> Floats:
        """Take each row out of a fit that has it as one more neighbour, by the usual identity."""
        window = replace(self.window, n_neighbors=self.window.n_neighbors + 1)
        is_few = len(rows) == self.n_weighted  # these get the very choices of the direct surface
        if is_few or (fits := replace(self, window=window)._exact_fits) is None:
            return super().left_out_values(rows)
        solution = fits.solve(dense(self.rows)[rows], thread_count(self.n_jobs))
        own = solution.hat_coefficients[:, :1] * fits.row_weights[rows, None]
        with np.errstate(all="ignore"):
            values = ((solution.values - own * self.design.targets[rows]) / (1 - own))[:, None]
        if not (is_solved := solution.is_solved & (own[:, 0] < _MAX_LEVERAGE)).all():
            values[~is_solved] = super().left_out_values(rows[~is_solved])
        return values

    def _interpolated(
        self, name: str, function: Function, tolerance: Callable[[Function], Any], points: Points
    ) -> Floats:
        surface = self._surface(name, function, tolerance)
        if surface is None:
            return function(dense(points))
        return surface.evaluate(dense(points), function)

    def _surface(
        self, name: str, function: Function, tolerance: Callable[[Function], Any]
    ) -> Surface | None:
        if name not in self._cache:
            rows, size = dense(self.rows).astype(np.float64, copy=False), self._neighborhood_size
            n_cells = _CELLS_PER_NEIGHBORHOOD * len(rows) / size
            n_intervals = max(_MIN_INTERVALS[rows.shape[1]], round(n_cells ** (1 / rows.shape[1])))
            max_rows = _MAX_SHARE_IN_CELL * size if self.window.bandwidth is None else math.inf
            max_width = (self.window.bandwidth or math.inf) / 2
            limits = Limits(max_rows, max_width, tolerance)
            self._cache[name] = fit_surface(
                function, rows, self.searcher.duplicates, n_intervals, limits
            )
        return self._cache[name]

    @property
    def _neighborhood_size(self) -> float:
        """The number of rows in a neighbourhood. For a bandwidth, it is that of even rows."""
        if self.window.bandwidth is None:
            return self.window.n_neighbors
        with np.errstate(over="ignore", divide="ignore"):
            lengths = np.ptp(dense(self.rows)[self._scale_rows].astype(np.float64), axis=0)
            shares = np.minimum(1, 2 * self.window.bandwidth / lengths)
        return max(1.0, len(self.rows) * float(shares.prod()))

    @cached_property
    def _scale_rows(self) -> Positions:
        return self.sample_rows(_SCALE_ROWS)

    @property
    def _share(self) -> float:
        return _TOLERANCES[self.rows.shape[1]]

    def _value_tolerance(self, spline: Function) -> Floats:
        """Return a share of the fit's spread, or of the noise if that is less.

        The noise counts since an error as large would spoil the residuals and the robust weights.
        """
        rows = self._scale_rows
        fits = spline(dense(self.rows)[rows])
        is_inside = ~np.isnan(fits[:, 0])
        fits, targets = fits[is_inside], self.design.targets[rows[is_inside]]
        spread = _spread(fits)
        noise = _MAD_TO_DEVIATION * np.median(np.abs(targets - fits), axis=0)
        rounding = _ROUNDING * np.median(np.abs(fits), axis=0)
        return self._share * np.clip(noise, _MIN_NOISE * spread, spread) + rounding

    def _slope_tolerance(self, spline: Function) -> Floats:
        slopes = spline(dense(self.rows)[self._scale_rows])
        slopes = slopes[~np.isnan(slopes[:, 0])]
        return self._share * _spread(slopes) + _SLOPE_ROUNDING * np.abs(slopes).max()

    @property
    def _exact_fits(self) -> ExactFits | None:
        if "fits" not in self._cache:
            self._cache["fits"] = ExactFits(self) if can_solve(self) else None
        return self._cache["fits"]

    def _exact_values(self, points: Floats) -> Floats:
        def general(points: Floats) -> Floats:
            return Smoother.evaluate(self, points).values[:, 0]

        return self._exact(points, lambda _, solution: solution.values, general)

    def _exact_slopes(self, points: Floats) -> Floats:
        def general(points: Floats) -> Floats:
            return Smoother.evaluate(self, points, with_slopes=True).slopes

        found = self._exact(points, lambda _, solution: solution.slopes, general)
        return found.reshape(len(points), -1)

    def _exact_log_errors(self, points: Floats) -> Floats:
        return np.log(self.exact_variance_factors(points)[:, None]) / 2

    def exact_variance_factors(self, points: Points) -> Floats:
        def quick(points: Floats, solution: Solution) -> Floats:
            assert self._exact_fits is not None
            divisors, threads = self.variance_divisors, thread_count(self.n_jobs)
            return self._exact_fits.hat_squares(points, solution, divisors, threads)

        return self._exact(dense(points), quick, partial(Smoother.variance_factors, self))

    def _exact(
        self, points: Floats, quick: Callable[[Floats, Solution], Floats], general: Function
    ) -> Floats:
        """Return what `quick` takes from each solution, and `general` at the unsolved points."""
        group_of: slice | Positions = slice(None)
        if self.searcher.duplicates:
            duplicates = DuplicateGroups(np.ascontiguousarray(points))
            points, group_of = points[duplicates.first_rows()], duplicates.group_of
        if (fits := self._exact_fits) is None:
            return general(points)[group_of]
        parts = []
        for chunk in chunk_slices(len(points), _POINTS_PER_SOLVE):
            solution = fits.solve(points[chunk], thread_count(self.n_jobs))
            parts.append(quick(points[chunk], solution))
            if not solution.is_solved.all():
                parts[-1][~solution.is_solved] = general(points[chunk][~solution.is_solved])
        return np.concatenate(parts)[group_of]


def _spread(values: Floats) -> Floats:
    """Return the standard deviation, without the few values that a fill value may have ruined."""
    ordered, n_trimmed = np.sort(values, axis=0), len(values) // 200
    return ordered[n_trimmed : len(values) - n_trimmed].std(axis=0)
