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
from numbers import Real

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Array, Floats, Positions

_N_FOLDS = 10
_ENOUGH_ROWS_PER_PARAMETER = 100  # with more, a fit hardly overfits, and needs no cross-fitting


def cross_fit_conformity_scores(
    fit_and_score: Callable[[Array, Array], Floats], n_parameters: int, groups: Positions
) -> Floats:
    """Return the sorted conformity scores of the held-out rows, each from a fit without its group.

    `fit_and_score` takes a mask of the rows to fit its `n_parameters` on, and a mask of the rows to
    score. `groups` has a label for each held-out row.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    if not 0 < groups.max() < _ENOUGH_ROWS_PER_PARAMETER * n_parameters:
        every_row = np.ones(len(groups), bool)
        return np.sort(fit_and_score(every_row, every_row))
    fold_of = groups % _N_FOLDS
    scores = [fit_and_score(fold_of != fold, fold_of == fold) for fold in np.unique(fold_of)]
    return np.sort(np.concatenate(scores))


def conformal_quantile(sorted_scores: Floats, level: float) -> float:
    """Return the conformity score that a new row stays within, with the probability `level`."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
    n = len(sorted_scores)
    rank = math.ceil(level * (n + 1) - 1e-9)
    if rank <= n:
        return float(sorted_scores[max(rank, 1) - 1])
    warn(
        f"{n} held-out rows are too few for level={level:g}, so intervals are infinite and sets "
        f"hold every class. Ask for at most {math.floor(1000 * n / (n + 1)) / 1000:g}, or fit on "
        "more rows."
    )
    return math.inf
