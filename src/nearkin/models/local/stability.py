"""Warnings for the two ways in which a local fit goes wild."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearkin._exceptions import RowWarning, warn
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.local import residuals
from nearkin.models.local.least_squares.design_matrix import Terms
from nearkin.models.local.smoother import Smoother
from nearkin.search.sampling import fair_sample

_MIN_LOSS = 0.01  # in ranges of the targets that were not rejected
_MIN_LOSS_RATIO = 1.5  # of a robust residual to the plain one
_MIN_REJECTED_SHARE = 0.6  # of a neighborhood's weight
_MAX_CHECKED_ROWS = 500

_MIN_OVERSHOOT = 0.25  # in ranges of the target
_MIN_VARIANCE_FACTOR = 4.0  # a fit that averages its rows has less than 1
_MAX_STANDARD_ERRORS = 4.0
_MIN_WIDE_ROWS = 100


def warn_of_rejected_features(smoother: Smoother, robustness: Floats, positions: Positions) -> None:
    """Warn where the robust weights have rejected a feature of the curve.

    With little noise, the bias at a peak is many median residuals, so all its rows are rejected and
    the fit there comes from elsewhere. Unlike outliers, such rows fill most of a neighborhood, and
    the plain fit follows them. `positions` are the smoother's rows among the user's.
    """
    rows, targets = smoother.rows, smoother.terms.targets[:, 0]
    if len(suspects := np.flatnonzero(robustness < 0.5)) == 0:
        return
    plain, robust = (
        each.at(rows[suspects]).values[:, 0, 0]
        for each in (smoother, residuals.with_robustness(smoother, robustness))
    )
    losses = np.abs(robust - targets[suspects])
    is_lost = losses > _MIN_LOSS_RATIO * np.abs(plain - targets[suspects])
    is_lost &= losses > _MIN_LOSS * np.ptp(targets[robustness > 0])
    if len(lost := suspects[is_lost]) == 0:
        return
    lost = lost[fair_sample(len(lost), _MAX_CHECKED_ROWS)]
    marks = np.zeros((len(rows), 2))  # rejected rows above the fit, and below it
    marks[suspects, (robust > targets[suspects]).astype(int)] = 1
    averager = replace(smoother, terms=Terms.of(rows, marks, 0, smoother.searcher.metric))
    shares = averager.at(rows[lost]).values[:, 0].max(axis=1)
    if shares.max() > _MIN_REJECTED_SHARE:
        complaint = (
            "The robust iterations rejected most of the neighbourhood of {row} as outliers, so the "
            "fit there may be far off. With little noise, a real peak or step looks like outliers. "
            "Unless those rows are faulty, use robust_iterations=0, degree=2 or a smaller span."
        )
        warn(RowWarning(complaint, int(positions[lost[shares.argmax()]])))


def warn_of_swings(
    smoother: Smoother,
    robustness: Floats | None,
    points: Points,
    fits: Floats,
    noise_variances: Callable[[], Floats],
) -> None:
    """Warn of fits within the rows' range that magnified noise has thrown beyond all targets.

    That happens where a query's neighbors are bunched far to one side of it. The cheap tests come
    first, so ordinary queries cost nothing more. `fits` are in the units of the table of terms.
    """
    terms, is_wide = (
        smoother.terms,
        smoother.window.count >= min(len(smoother.rows), _MIN_WIDE_ROWS),
    )
    if is_wide and smoother.alphas[0] > 0:  # both remedies are in use already
        return
    low, high = terms.bounds
    columns, targets = slice(1, terms.layout.targets), slice(terms.layout.targets, None)
    overshoots = np.maximum(low[targets] - fits, fits - high[targets])
    is_beyond = (overshoots > _MIN_OVERSHOOT * (high - low)[targets]) & (high > low)[targets]
    if len(suspects := np.flatnonzero(is_beyond.any(axis=1))) == 0:
        return
    places = terms.places(points[suspects])
    suspects = suspects[((places >= low[columns]) & (places <= high[columns])).all(axis=1)]
    if len(suspects) == 0:
        return
    factors = residuals.variance_factors(smoother, robustness, points[suspects], None)
    if not (is_magnified := factors > _MIN_VARIANCE_FACTOR).any():
        return
    errors = np.sqrt(factors[:, None] * noise_variances())  # NaN if the noise is unknown
    is_noise = is_beyond[suspects] & ~(overshoots[suspects] > _MAX_STANDARD_ERRORS * errors)
    if len(wild := suspects[is_magnified & is_noise.any(axis=1)]):
        complaint = (
            f"The local fit is unstable at {len(wild):,} of the queries, first at {{row}}: it lies "
            "far beyond all targets, because the neighbours are too few, nearly the same, or all "
            "across a gap. Raise the span, n_neighbors, bandwidth or alpha, or lower the degree."
        )
        warn(RowWarning(complaint, int(wild[0])))
