"""The trend by which neighbours are adjusted: ridge regression, tuned by leave-one-out.

A number may enter with its absolute value too, which lets its line bend at its mean.
"""

from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats

_PENALTIES = 10.0 ** np.arange(-5, 1.1, 0.5)  # for each row


class Trend(NamedTuple):
    """A function of the coordinates, with a column for each output."""

    bends: Array  # a mask of the coordinates whose absolute values count too
    slopes: Floats
    intercept: Floats

    def apply(self, points: Floats) -> Floats:
        return _features(points, self.bends) @ self.slopes + self.intercept


class TrendFit(NamedTuple):
    """A trend, and how it does on each row when it is fitted without that row."""

    trend: Trend
    left_out: Floats
    error: float


def fit_trend(points: Floats, targets: Floats, bends: Array) -> TrendFit:
    features = _features(points, bends)
    center, mean = features.mean(axis=0), targets.mean(axis=0)
    features -= center
    deviations = targets - mean
    variances, axes = np.linalg.eigh(features.T @ features)
    rotated = features @ axes
    moments = rotated.T @ deviations
    inverses = 1 / (variances[:, None] + len(points) * _PENALTIES)
    leverages = np.square(rotated) @ inverses + 1 / len(points)

    def residuals(at: int) -> Floats:
        fitted = rotated @ (inverses[:, [at]] * moments)
        return (deviations - fitted) / (1 - leverages[:, [at]])

    error, best = min((np.square(residuals(at)).sum(), at) for at in range(len(_PENALTIES)))
    slopes = axes @ (inverses[:, [best]] * moments)
    return TrendFit(Trend(bends, slopes, mean - center @ slopes), targets - residuals(best), error)


def _features(points: Floats, bends: Array) -> Floats:
    return np.hstack([points, np.abs(points[:, bends])])
