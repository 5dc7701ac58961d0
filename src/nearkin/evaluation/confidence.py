"""Confidence intervals for an error that was measured by cross-validation.

The losses of two rows are independent only if the rows are, so variances are taken between
*clusters*. A cluster is one of the user's groups; or a run of consecutive rows, where the folds
follow the row order as in a time series; or else a single row, with all the predictions for it.

The folds also share their rows: one row helps to predict another, which then helps to predict it.
Where those two losses are the same, as for mutual neighbours under 1-NN, the plain variance counts
one observation twice, and should be doubled. For a stable model it is right as it is.
`_VARIANCE_INFLATION` lies between the two, and tests/evaluation/test_estimate.py checks the
coverage in simulations of both.
"""

from numbers import Real

import numpy as np
from scipy import stats

from nearkin._typing import Array, Floats, Positions

_VARIANCE_INFLATION = 1.6


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")


def cluster_ids(rows: Positions, folds: Positions, groups: Array | None) -> Positions:
    """Return the cluster of each prediction, numbered from 0, given its row and its fold."""
    keys = rows if groups is None else groups[rows]
    steps = np.diff(rows)[np.diff(folds) == 0]
    if groups is None and len(steps) and (steps == 1).all():
        keys = time_blocks(rows, slice(None))
    return np.unique(keys, return_inverse=True)[1]


def time_blocks(times: Positions, tested: Positions | slice) -> Positions:
    """Cluster rows into runs of consecutive times, since errors at nearby times are correlated.

    If the `tested` rows span n times, each run covers about the square root of n.
    """
    return times // int(np.sqrt(len(np.unique(times[tested]))))


def _variance_factor(level: float, n_clusters: int) -> float:
    """Return the factor on a variance that allows for shared rows and for Student's t."""
    tail = (1 - level) / 2
    return float(
        _VARIANCE_INFLATION * (stats.t.isf(tail, n_clusters - 1) / stats.norm.isf(tail)) ** 2
    )


def rate_interval(
    losses: Floats, clusters: Positions, level: float, weights: Floats | None = None
) -> tuple[float, float]:
    """Return Wilson's interval for a mean of zeros and ones, at the effective sample size."""
    rate, n_clusters = float(np.average(losses, weights=weights)), int(clusters.max()) + 1
    variance = variance_of_mean(losses, clusters, weights)
    n_rows = len(losses) if weights is None else effective_size(weights)
    # With no variance to go by, assume that the rows of a cluster are perfectly correlated.
    n_effective = min(rate * (1 - rate) / variance if variance else n_clusters, n_rows)
    return wilson_interval(rate, n_effective, n_clusters, level)


def wilson_interval(
    rate: float, n_effective: float, n_clusters: int, level: float
) -> tuple[float, float]:
    """Return the interval of a rate that is as precise as one from `n_effective` coin tosses."""
    z2_over_n = (
        stats.norm.isf((1 - level) / 2) ** 2 * _variance_factor(level, n_clusters) / n_effective
    )
    half_width = np.sqrt(z2_over_n * rate * (1 - rate) + z2_over_n**2 / 4)
    low, high = (rate + z2_over_n / 2 + np.array([-half_width, half_width])) / (1 + z2_over_n)
    return float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1))


def loss_interval(
    losses: Floats, clusters: Positions, level: float, weights: Floats | None = None
) -> tuple[float, float]:
    """Return an interval for a mean of losses of 0 or more, from a scaled chi-square."""
    mean = float(np.average(losses, weights=weights))
    if not (variance := variance_of_mean(losses, clusters, weights)):
        return mean, mean
    shape = max(mean**2 / (variance * _variance_factor(level, int(clusters.max()) + 1)), 0.5)
    low, high = mean * shape / stats.gamma.ppf([(1 + level) / 2, (1 - level) / 2], shape)
    return min(float(low), mean), max(float(high), mean)


def mean_interval(
    values: Floats, clusters: Positions, level: float, weights: Floats | None = None
) -> tuple[float, float]:
    """Return an interval for a mean of either sign, such as that of two models' differences."""
    mean, factor = np.average(values, weights=weights), _variance_factor(level, clusters.max() + 1)
    spread = standard_error(values, clusters, weights) * np.sqrt(factor)
    half_width = stats.norm.isf((1 - level) / 2) * spread
    return float(mean - half_width), float(mean + half_width)


def jackknife_half_width(without_each_part: Floats, level: float) -> float:
    """Return half an interval's width, from the estimates with each part of the data deleted."""
    count = len(without_each_part)
    variance = (count - 1) * without_each_part.var() * _variance_factor(level, count)
    return float(stats.norm.isf((1 - level) / 2) * np.sqrt(variance))


def variance_of_mean(values: Floats, clusters: Positions, weights: Floats | None = None) -> float:
    """Return the jackknife's variance, which allows for clusters of uneven size and weight."""
    weights = np.ones(len(values)) if weights is None else weights
    sums = np.bincount(clusters, weights * (values - np.average(values, weights=weights)))
    rest = weights.sum() - np.bincount(clusters, weights)
    # The rest is 0 only by rounding, where one cluster has nearly all the weight.
    return float((len(sums) - 1) * np.var(sums / np.where(rest > 0, rest, np.inf)))


def standard_error(values: Floats, clusters: Positions, weights: Floats | None = None) -> float:
    unit = float(np.abs(values).max()) or 1.0  # so that no square overflows
    return unit * variance_of_mean(values / unit, clusters, weights) ** 0.5


def effective_size(weights: Floats) -> float:
    """Return the number of rows of equal weight whose mean would be as precise (Kish's)."""
    return float(1 / np.square(weights / weights.sum()).sum())
