"""What a smoother's residuals say: which rows are outliers, and how large the noise is.

The formulas are those of Cleveland's loess. A fit is linear in the targets, value = l . y, so its
variance is the noise's times the sum of l² / weight. With the l of the training rows as the lines
of L, the noise's variance is the weighted sum of squared residuals over the sum of (I - L)². That
sum is taken a tile at a time, and L is never held.

Rows whose own weight is 0 count in none of these.
"""

import math
from dataclasses import replace

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.local.smoother import LocalBatch, Smoother

_ROUNDING = 1e-13  # a residual, where the largest target is about 1
_MIN_DEGREES_OF_FREEDOM = 1e-8


def with_robustness(smoother: Smoother, robustness: Floats | None) -> Smoother:
    if robustness is None:
        return smoother
    return replace(smoother, row_weights=_own_weights(smoother) * robustness)


def robustness_weights(smoother: Smoother, iterations: int) -> Floats:
    """Tukey's biweight of each residual over six median residuals, refitted so many times."""
    robustness, counts = None, _own_weights(smoother) > 0
    for _ in range(iterations):
        sizes = np.abs(_residuals(with_robustness(smoother, robustness))[:, 0])
        scaled = sizes / _outlier_limit(
            smoother, sizes[counts], None if robustness is None else robustness[counts]
        )
        robustness = np.square(1 - np.square(np.minimum(scaled, 1)))
        robustness[scaled <= 0.001], robustness[scaled > 0.999] = 1, 0
    assert robustness is not None
    return robustness


def noise_variances(smoother: Smoother, robustness: Floats | None) -> Floats:
    """For each target, at a row of weight 1. NaN if the fit passes through all rows."""
    if robustness is not None:
        terms = smoother.terms.with_targets(_pseudovalues(smoother, robustness))
        smoother = replace(smoother, terms=terms)
    weights, residuals = _own_weights(smoother), np.array(smoother.terms.targets)
    freedom = np.empty(len(weights))

    def read(batch: LocalBatch) -> None:
        residuals[batch.queries] -= batch.fits.values[:, 0]
        is_own = batch.rows == batch.queries[:, None]
        is_absent = ~is_own.any(axis=1)
        freedom[batch.queries] = np.square(is_own - batch.fits.hat).sum(axis=1) + is_absent

    smoother.visit(smoother.rows, read)
    degrees = float(freedom[weights > 0].sum())
    squares = (weights[:, None] * np.square(residuals)).sum(axis=0)
    return squares / (degrees if degrees > _MIN_DEGREES_OF_FREEDOM else math.nan)


def variance_factors(
    smoother: Smoother, robustness: Floats | None, points: Points, skip: Positions | None
) -> Floats:
    """The variance of the fit at each query, over that of the noise."""
    weights, factors = _own_weights(smoother), np.empty(len(points))
    divisors = np.where(weights > 0, weights, 1)

    def read(batch: LocalBatch) -> None:
        with np.errstate(over="ignore"):
            factors[batch.queries] = (np.square(batch.fits.hat) / divisors[batch.rows]).sum(axis=1)

    with_robustness(smoother, robustness).visit(points, read, skip)
    return factors


def _outlier_limit(smoother: Smoother, sizes: Floats, robustness: Floats | None) -> float:
    """Six median residuals.

    Where most rows are fitted exactly, as in a long run of zeros, that would make an outlier of
    every row with any noise. The median is then of the other rows, less those already rejected.
    """
    rounding = _ROUNDING * smoother.terms.target_size
    if (median := float(np.median(sizes))) > rounding:
        return 6 * median
    noisy = sizes[(sizes > rounding) & (robustness is None or robustness > 0)]
    return 6 * (float(np.median(noisy)) if len(noisy) else rounding)


def _own_weights(smoother: Smoother) -> Floats:
    return np.ones(len(smoother.rows)) if smoother.row_weights is None else smoother.row_weights


def _residuals(smoother: Smoother) -> Floats:
    return smoother.terms.targets - smoother.at(smoother.rows).values[:, 0]


def _pseudovalues(smoother: Smoother, robustness: Floats) -> Floats:
    """Targets on which a plain fit varies as the robust one does on the real targets."""
    weights = _own_weights(smoother)
    residuals = _residuals(with_robustness(smoother, robustness))[:, 0]
    counts = weights > 0
    sizes = (np.abs(residuals) * np.sqrt(weights))[counts]
    limit = _outlier_limit(smoother, sizes, robustness[counts])
    # The biweight's influence function has this slope at each residual.
    slopes = (1 - 5 * np.square(sizes / limit)) * np.sqrt(robustness[counts])
    return smoother.terms.targets + (residuals * (robustness / slopes.mean() - 1))[:, None]
