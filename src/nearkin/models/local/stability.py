"""Warns of local fits that cannot be trusted: a rejected peak, or an overshoot from noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearkin._exceptions import RowWarning, warn
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.local.least_squares.design_matrix import DesignMatrix
from nearkin.models.local.smoother import Smoother
from nearkin.search.sampling import repeatable_sample

_MIN_ERROR = 0.01  # in ranges of the targets that were not rejected
_MIN_ERROR_RATIO = 1.5  # of a robust residual to the plain one
_MIN_REJECTED_SHARE = 0.6  # of a neighbourhood's weight
_MAX_CHECKED_ROWS = 500

_MIN_OVERSHOOT = 0.25  # in ranges of the target
_MIN_VARIANCE_FACTOR = 4.0  # a fit that averages its rows has less than 1
_MAX_STANDARD_ERRORS = 4.0
_MIN_WIDE_ROWS = 100


def warn_of_rejected_peaks(smoother: Smoother, positions: Positions) -> None:
    """Warn if the robustness weights have rejected a real peak or step of the curve.

    With little noise, the bias at a peak is many times the median residual. So all its rows are
    rejected, and the fit there comes from elsewhere. Unlike outliers, such rows fill most of a
    neighbourhood, and the non-robust fit follows them. `positions` gives the index of each of the
    smoother's rows in the user's table.
    """
    rows, targets, robustness = smoother.rows, smoother.design.targets[:, 0], smoother.robustness
    if robustness is None or len(suspects := np.flatnonzero(robustness < 0.5)) == 0:
        return
    non_robust = replace(smoother, robustness=None)
    plain = non_robust.evaluate(rows[suspects]).values[:, 0, 0]
    robust = smoother.evaluate(rows[suspects]).values[:, 0, 0]
    robust_errors = np.abs(robust - targets[suspects])
    is_worse = robust_errors > _MIN_ERROR_RATIO * np.abs(plain - targets[suspects])
    is_worse &= robust_errors > _MIN_ERROR * np.ptp(targets[robustness > 0])
    if len(worse := suspects[is_worse]) == 0:
        return
    worse = worse[repeatable_sample(len(worse), _MAX_CHECKED_ROWS)]
    is_rejected = np.zeros((len(rows), 2))  # rejected rows above the fit, and below it
    is_rejected[suspects, (robust > targets[suspects]).astype(int)] = 1
    indicators = DesignMatrix.of(rows, is_rejected, 0, smoother.searcher.metric)
    averager = replace(non_robust, design=indicators)
    shares = averager.evaluate(rows[worse]).values[:, 0].max(axis=1)
    if shares.max() > _MIN_REJECTED_SHARE:
        message = (
            "The robust iterations rejected most of the neighbourhood of {row} as outliers, so the "
            "fit there may be far off. With little noise, a real peak or step looks like outliers. "
            "Unless those rows are faulty, use robust_iterations=0, degree=2 or a smaller span."
        )
        warn(RowWarning(message, int(positions[worse[shares.argmax()]])))


def warn_of_overshoot(
    smoother: Smoother, points: Points, fits: Floats, noise_variances: Callable[[], Floats]
) -> None:
    """Warn of fits, inside the range of the rows, that noise has pushed far beyond all targets.

    That happens where a query's neighbours are bunched far to one side of it, which magnifies their
    noise. The cheap tests come first, so ordinary queries cost nothing more. `fits` are in the
    units of the design matrix.
    """
    design = smoother.design
    is_wide = smoother.window.n_neighbors >= min(len(smoother.rows), _MIN_WIDE_ROWS)
    if is_wide and smoother.alphas[0] > 0:  # both remedies are in use already
        return
    low, high = design.bounds
    columns, targets = slice(1, design.layout.targets), slice(design.layout.targets, None)
    overshoots = np.maximum(low[targets] - fits, fits - high[targets])
    is_beyond = (overshoots > _MIN_OVERSHOOT * (high - low)[targets]) & (high > low)[targets]
    if len(suspects := np.flatnonzero(is_beyond.any(axis=1))) == 0:
        return
    coordinates = design.query_columns(points[suspects])
    is_inside = (coordinates >= low[columns]) & (coordinates <= high[columns])
    suspects = suspects[is_inside.all(axis=1)]
    if len(suspects) == 0:
        return
    factors = smoother.exact_variance_factors(points[suspects])
    if not (is_magnified := factors > _MIN_VARIANCE_FACTOR).any():
        return
    errors = np.sqrt(factors[:, None] * noise_variances())  # NaN if the noise is unknown
    is_noise = is_beyond[suspects] & ~(overshoots[suspects] > _MAX_STANDARD_ERRORS * errors)
    if len(unstable := suspects[is_magnified & is_noise.any(axis=1)]):
        message = (
            f"The local fit is unstable at {len(unstable):,} of the queries, first at {{row}}: it "
            "lies far beyond all targets, because the neighbours are too few, nearly the same, or "
            "all on one side of it. Raise the span, n_neighbors, bandwidth or alpha, or lower the "
            "degree."
        )
        warn(RowWarning(message, int(unstable[0])))
