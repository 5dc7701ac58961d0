"""How large the held-out residuals are among a query's neighbours, which widens its interval.

The model's own distance is not enough to find those neighbours. A column that names a noisy site
may say nothing about the target's mean, and then has no weight in it. So each column is cut into
bins, and a bin whose residuals are clearly larger or smaller than the rest gets an *effect*. The
neighbours are the held-out rows with like effects, and among those the nearest under the model's
distance.

A residual's *size* is the square root of its absolute value, which one outlier sways little,
divided by the mean of those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.conformal import calibration_folds
from nearkin.auto.knn_distance import manhattan_searcher
from nearkin.preprocessing.state import finite_float
from nearkin.search import Searcher

NEIGHBOR_COUNTS = (12, 50)  # the first finds a small group, and the second is steadier
_PRIOR_ROWS = 2  # each mean is shrunk as if it had so many more rows of size 1
_N_QUANTILE_BINS, _MAX_VALUES_AS_BINS = 8, 32
_FALSE_EFFECTS = 0.3  # about how many bins of a table without any effect are given one
_TYPICAL_STEP = 0.03  # the distance between neighbouring rows counts as an effect of this size


class NoiseInputs(NamedTuple):
    """Rows, in the two forms by which their neighbours are found."""

    codes: Floats  # from `Codebook.codes`
    points: Array  # the coordinates of the model's distance

    def take(self, rows: Array) -> "NoiseInputs":
        return NoiseInputs(self.codes[rows], self.points[rows])


class _Effects(NamedTuple):
    """The effect of each bin of a column."""

    column: int
    edges: Floats  # each bin but the first begins at an edge
    effects: Floats  # the last is that of a missing value

    def of(self, codes: Floats) -> Floats:
        return self.effects[_bins(self.edges, codes[:, self.column])]


@dataclass(frozen=True, eq=False)
class LocalNoise:
    """The held-out rows, with the sizes of their residuals."""

    rows: NoiseInputs
    sizes: Floats
    effects: list[_Effects]
    point_weight: float

    @classmethod
    def fit(
        cls, rows: NoiseInputs, abs_residuals: Floats, categories: list[int], typical_step: float
    ) -> Self:
        """`categories` lists the category columns. Near rows lie about `typical_step` apart."""
        sizes = np.sqrt(abs_residuals)
        sizes = sizes / sizes.mean() if sizes.any() else np.ones(len(sizes))
        edges = [_edges(values, at in categories) for at, values in enumerate(rows.codes.T)]
        all_bins = list(map(_bins, edges, rows.codes.T))
        # The largest of m independent z-scores is about sqrt(2 ln m).
        min_z_squared = 2 * np.log(sum(len(np.unique(each)) for each in all_bins) / _FALSE_EFFECTS)
        effects = []
        for column, (own_edges, bins) in enumerate(zip(edges, all_bins, strict=True)):
            n_bins = len(own_edges) + 2
            counts = np.bincount(bins, minlength=n_bins).clip(1)
            means = np.bincount(bins, sizes - 1, n_bins) / counts
            is_clear = counts * means**2 > min_z_squared * sizes.var()
            if is_clear.any():
                effects.append(_Effects(column, own_edges, means * is_clear))
        return cls(rows, sizes, effects, _TYPICAL_STEP / typical_step)

    @cached_property
    def _searcher(self) -> Searcher:
        return manhattan_searcher(self._coordinates(self.rows), None)

    def _coordinates(self, rows: NoiseInputs) -> Array:
        effects = (each.of(rows.codes) for each in self.effects)
        return np.column_stack([*effects, rows.points * np.float64(self.point_weight)])

    def log_sizes(self, queries: NoiseInputs, n_jobs: int | None) -> Floats:
        """Return the logarithm of the neighbours' mean size, for each of `NEIGHBOR_COUNTS`."""
        k = min(max(NEIGHBOR_COUNTS), len(self.sizes))
        sizes = self.sizes[self._searcher.nearest(self._coordinates(queries), k, n_jobs=n_jobs)[1]]
        means = [
            (sizes[:, :count].sum(axis=1) + _PRIOR_ROWS) / (min(count, k) + _PRIOR_ROWS)
            for count in NEIGHBOR_COUNTS
        ]
        return np.log(np.column_stack(means))

    def store(self) -> State:
        """The rows are left out, since they are among the model's own."""
        effects = [each._asdict() for each in self.effects]
        return {"sizes": self.sizes, "effects": effects, "point_weight": self.point_weight}

    @classmethod
    def restore(cls, state: Fields, rows: NoiseInputs) -> Self:
        effects = []
        for part in map(Fields, state.items("effects", dict)):
            column, edges = (
                part.get("column", int),
                part.array("edges", "f", None, may_be_empty=True),
            )
            require(0 <= column < rows.codes.shape[1], "an effect belongs to no column")
            effects.append(_Effects(column, edges, part.array("effects", "f", len(edges) + 2)))
        sizes = state.array("sizes", "f", len(rows.codes))
        require(len(sizes) > 0 and sizes.min() >= 0, "'sizes' is empty or negative")
        return cls(rows, sizes, effects, finite_float(state, "point_weight", above=0))


def cross_fit_log_sizes(
    rows: NoiseInputs,
    abs_residuals: Floats,
    groups: Positions,
    categories: list[int],
    typical_step: float,
    n_jobs: int | None,
) -> Floats:
    """Return `LocalNoise.log_sizes` for each held-out row, from a fit without its group."""
    log_sizes = np.zeros((len(groups), len(NEIGHBOR_COUNTS)))
    for test in calibration_folds(groups):
        noise = LocalNoise.fit(rows.take(~test), abs_residuals[~test], categories, typical_step)
        log_sizes[test] = noise.log_sizes(rows.take(test), n_jobs)
    return log_sizes


def _edges(values: Floats, is_category: bool) -> Floats:
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    if is_category:  # an unseen category has the code -1, and so falls in the first bin
        return np.arange(distinct.max(initial=-1) + 2)
    if len(distinct) <= _MAX_VALUES_AS_BINS:
        return distinct[1:]
    levels = np.arange(1, _N_QUANTILE_BINS) / _N_QUANTILE_BINS
    return np.unique(np.quantile(present, levels, method="higher"))


def _bins(edges: Floats, values: Floats) -> Positions:
    return np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, side="right"))
