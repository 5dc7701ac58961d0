"""Conformal prediction: intervals and sets from the errors on held-out rows.

Each held-out row gets a conformity score, which is the higher the more wrong its prediction was. A
new row's score is equally likely to take any rank among n of those. It is therefore at most the
ceil(level (n + 1))-th smallest of them with a probability of at least `level`.

For a number, the conformity score is the absolute residual over a fitted `ResidualScale`. For a
class it is minus the calibrated probability of the true class. A scale or a calibration looks too
good on the rows that it was fitted on, so the scores are cross-fitted.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation.confidence import check_level

_N_FOLDS = 10
_ENOUGH_ROWS_PER_PARAMETER = 100  # with more, a fit hardly overfits, and needs no cross-fitting


def cross_fit_conformity_scores(
    fit_and_score: Callable[[Array, Array], Floats], n_parameters: int, groups: Positions
) -> Floats:
    """Return the conformity score of each held-out row, from a fit without its group.

    `fit_and_score` takes a mask of the rows to fit its `n_parameters` on, and a mask of the rows to
    score. `groups` has a label for each held-out row.
    """
    if not 1 < len(np.unique(groups)) <= _ENOUGH_ROWS_PER_PARAMETER * n_parameters:
        every_row = np.ones(len(groups), bool)
        return fit_and_score(every_row, every_row)
    scores = np.empty(len(groups))
    for is_test in calibration_folds(groups):
        scores[is_test] = fit_and_score(~is_test, is_test)
    return scores


def calibration_folds(groups: Positions) -> list[Array]:
    """Return masks that split the held-out rows by their groups; none if there is one group."""
    fold_of = np.unique(groups, return_inverse=True)[1] % _N_FOLDS
    return [fold_of == fold for fold in np.unique(fold_of)] if fold_of.any() else []


def conformal_quantile(scores: Floats, level: float) -> float:
    """Return the conformity score that a new row stays within, with the probability `level`."""
    quantile, n = _quantile(scores, level), len(scores)
    if quantile == math.inf:
        warn(
            f"{n} held-out rows are too few for level={level:g}, so intervals are infinite and "
            f"sets hold every class. {_advice(n)}"
        )
    return quantile


def quantiles_by_class(scores: Floats, codes: Positions, classes: Array, level: float) -> Floats:
    """Return the `conformal_quantile` of each class. `codes` has the class of each score."""
    quantiles = np.array([_quantile(scores[codes == code], level) for code in range(len(classes))])
    if n_rare := np.isinf(quantiles).sum():
        counts = np.bincount(codes, minlength=len(classes))
        rarest = classes.tolist()[counts.argmin()]
        others = f" So does each of {n_rare - 1} other rare classes." * bool(n_rare > 1)
        warn(
            f"The class {rarest!r} has {counts.min()} held-out rows, too few for level={level:g}, "
            f"so it stands in every set.{others} {_advice(int(counts.min()))}"
        )
    return quantiles


def _quantile(scores: Floats, level: float) -> float:
    check_level(level)
    rank = max(1, math.ceil(level * (len(scores) + 1) - 1e-9))
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank <= len(scores) else math.inf


def _advice(n_rows: int) -> str:
    highest = math.floor(1000 * n_rows / (n_rows + 1)) / 1000
    return f"Ask for at most {highest:g}, or fit on more rows." if n_rows else "Fit on more rows."
