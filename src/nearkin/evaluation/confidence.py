"""Confidence intervals for an error that was measured by cross-validation.

The losses of two rows are independent only if the rows are, so variances are taken between
*clusters*: the user's groups; runs of consecutive rows, where the folds follow the row order as in
a time series; or else single rows, each with all the answers that it got.

The folds also share their rows: one row helps to predict another, which then helps to predict it.
Where those two losses are the same, as for 1-NN's mutual neighbours, the plain variance counts one
piece of evidence twice. For a stable model it does not. `SHARED_ROWS` lies between the two, and
tests/evaluation/test_estimate.py holds it against simulations of both.
"""

import numpy as np
from scipy import stats

from nearkin._typing import Array, Floats, Positions

SHARED_ROWS = 1.6


def clusters_of(rows: Positions, folds: Positions, groups: Array | None) -> Positions:
    """Number the answers' clusters from 0. `rows` and `folds` say what each answer is for."""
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


def widening(level: float, n_clusters: int) -> float:
    """The factor on a variance after which the normal quantile serves."""
    tail = (1 - level) / 2
    return float(SHARED_ROWS * (stats.t.isf(tail, n_clusters - 1) / stats.norm.isf(tail)) ** 2)


def rate_interval(losses: Floats, clusters: Positions, level: float) -> tuple[float, float]:
    """Wilson's interval for a mean of zeros and ones, on as many rows as the clusters are worth."""
    rate, n_clusters = losses.mean(), int(clusters.max()) + 1
    variance = _variance_of_mean(losses, clusters)
    # With no spread to go by, the rows of a cluster may all stand or fall together.
    worth = min(rate * (1 - rate) / variance, len(losses)) if variance else n_clusters
    pull = stats.norm.isf((1 - level) / 2) ** 2 * widening(level, n_clusters) / worth
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (rate + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1))


def loss_interval(losses: Floats, clusters: Positions, level: float) -> tuple[float, float]:
    """For a mean of losses of 0 or more, as a scaled chi-square, which leans upwards."""
    mean, variance = float(losses.mean()), _variance_of_mean(losses, clusters)
    if not variance:
        return mean, mean
    shape = max(mean**2 / (variance * widening(level, int(clusters.max()) + 1)), 0.5)
    low, high = mean * shape / stats.gamma.ppf([(1 + level) / 2, (1 - level) / 2], shape)
    return min(float(low), mean), max(float(high), mean)


def jackknife_reach(without_each_part: Floats, level: float) -> float:
    """Half the width of an interval, from the values with each part of the clusters deleted."""
    count = len(without_each_part)
    variance = (count - 1) * without_each_part.var() * widening(level, count)
    return float(stats.norm.isf((1 - level) / 2) * np.sqrt(variance))


def _variance_of_mean(losses: Floats, clusters: Positions) -> float:
    """By the jackknife, which unlike the plug-in formula allows for clusters of uneven size."""
    sums, sizes = np.bincount(clusters, losses - losses.mean()), np.bincount(clusters)
    return float((len(sums) - 1) * np.var(sums / (len(losses) - sizes)))
