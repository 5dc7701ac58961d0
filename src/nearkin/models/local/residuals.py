"""Computes robustness weights and standard errors from a smoother's residuals.

The formulas are those of Cleveland's loess. A fitted value is linear in the targets, l . y, so its
variance is that of the noise times the sum of l² / weight. The vectors l of the training rows make
up the hat matrix L. The variance of the noise is the weighted sum of squared residuals over the sum
of the squared entries of I - L, which R calls ``one.delta``. That sum is taken a tile at a time, so
L is never held in memory.

Rows with a prior weight of 0 count in none of these.
"""

import math
from dataclasses import replace

import numpy as np

from nearkin._typing import Floats
from nearkin.models.local.smoother import Smoother

_ROUNDING = 1e-13  # the rounding error of a residual, when the largest target is about 1
_MIN_DEGREES_OF_FREEDOM = 1e-8


def robustness_weights(smoother: Smoother) -> Floats:
    """Return the robustness weights after one more iteration on the smoother's single target.

    A row's weight is Tukey's biweight of its residual over six times the median absolute residual.
    """
    sizes = np.abs(_residuals(smoother))
    scaled = sizes / _outlier_limit(smoother, sizes)
    robustness = np.square(1 - np.square(np.minimum(scaled, 1)))
    robustness[scaled <= 0.001], robustness[scaled > 0.999] = 1, 0
    return robustness


def noise_variances(smoother: Smoother) -> Floats:
    """Return the variance of each target's noise, for a row of weight 1.

    It is NaN if the fit passes through every row.
    """
    if smoother.robustness is not None:
        design = smoother.design.with_targets(_pseudovalues(smoother, smoother.robustness))
        smoother = replace(smoother, design=design, robustness=None)
    residuals, degrees = smoother.residual_degrees()
    squares = (smoother.prior_weights[:, None] * np.square(residuals)).sum(axis=0)
    return squares / (degrees if degrees > _MIN_DEGREES_OF_FREEDOM else math.nan)


def equivalent_parameters(smoother: Smoother) -> float:
    """Return the sum of the squared entries of L, R's ``enp``, for rows without sample weights."""
    if smoother.robustness is not None:
        smoother = replace(smoother, robustness=None)
    return float(smoother.variance_factors(smoother.rows).sum())


def _outlier_limit(smoother: Smoother, sizes: Floats) -> float:
    """Return six times the median of the absolute residuals `sizes`.

    Where most rows are fitted exactly, as in a long run of zeros, that would make an outlier of
    every row with any noise. The median is then taken over the other rows, without those that have
    already been rejected.
    """
    rounding, robustness = _ROUNDING * smoother.design.target_size, smoother.robustness
    has_weight = smoother.prior_weights > 0
    if (median := float(np.median(sizes[has_weight]))) > rounding:
        return 6 * median
    noisy = sizes[has_weight & (sizes > rounding) & (robustness is None or robustness > 0)]
    return 6 * (float(np.median(noisy)) if len(noisy) else rounding)


def _residuals(smoother: Smoother) -> Floats:
    """Return the residual of the first target at each training row."""
    return smoother.design.targets[:, 0] - smoother.evaluate(smoother.rows).values[:, 0, 0]


def _pseudovalues(smoother: Smoother, robustness: Floats) -> Floats:
    """Return loess's pseudovalues: targets whose plain fit has the variance of the robust fit."""
    weights, residuals = smoother.prior_weights, _residuals(smoother)
    has_weight, sizes = weights > 0, np.abs(residuals) * np.sqrt(weights)
    scaled = sizes[has_weight] / _outlier_limit(smoother, sizes)
    # These are the derivatives of the biweight's influence function at the residuals.
    slopes = (1 - 5 * np.square(scaled)) * np.sqrt(robustness[has_weight])
    return smoother.design.targets + (residuals * (robustness / slopes.mean() - 1))[:, None]
