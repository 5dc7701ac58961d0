"""Intervals and sets from held-out results, by conformal prediction.

Each held-out row gets a score for how wrong its answer was. A new row's score is as likely to take
any rank among those, so the ceil(level (n + 1))-th of them covers it with that probability.

For numbers the score is the miss over a fitted *spread*, which grows with the row's remoteness from
the training rows. For classes it is minus the calibrated probability of the true one. A spread or a
calibration flatters the rows that it was fitted on, so each row is scored by a fit without it.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from nearkin._exceptions import warn
from nearkin._typing import Array, Floats, Positions

_MIN_GROWTH = 0.1  # of the spread, as a power of the remoteness
_PENALTY = 10.0  # in rows
N_TERMS = 4
_PARTS = 10
_ENOUGH_ROWS_PER_PARAMETER = 100  # with more, a fit hardly flatters its own rows


class Spread(NamedTuple):
    """How far predictions typically miss: the exponential of a sum of terms."""

    typical_remoteness: float
    known_remoteness: float  # beyond it no row vouches for a fit, and the spread grows in step
    lowest: float  # the range of predictions over which the spread is known
    highest: float
    factors: Floats

    def at(self, remoteness: Floats, predictions: Floats) -> Floats:
        logs = np.einsum("ij,j->i", self._terms(remoteness, predictions), self.factors)
        return np.exp(logs) * np.maximum(remoteness / self.known_remoteness, 1)

    def _terms(self, remoteness: Floats, predictions: Floats) -> Floats:
        far = np.log((1 + 2 * remoteness / self.typical_remoteness) / 3)
        place = np.interp(predictions, [self.lowest, self.highest], [-1, 1])
        return np.column_stack([np.ones(len(far)), far, place, place * place])


def fit_spread(remoteness: Floats, predictions: Floats, misses: Floats) -> Spread:
    """By the likelihood of Laplace errors, which one wild miss sways less than the Gaussian's."""
    typical = float(np.median(remoteness[remoteness > 0])) if remoteness.any() else 1.0
    lowest, highest = np.quantile(predictions, [0.02, 0.98]).tolist()
    known = max(typical, float(np.quantile(remoteness, 0.99)))
    spread, unit = Spread(typical, known, lowest, highest, np.zeros(N_TERMS)), misses.mean() or 1.0
    terms, sizes = spread._terms(remoteness, predictions), misses / unit + 0.01
    penalties = np.array([0, 0.2, 1, 1]) * _PENALTY

    def loss(factors: Floats) -> tuple[float, Floats]:
        logs = terms @ factors
        ratios = sizes * np.exp(-logs)
        value = (logs + ratios).sum() + penalties @ factors**2 / 2
        return value / len(logs), ((1 - ratios) @ terms + penalties * factors) / len(logs)

    bounds = [(-20, 20), (_MIN_GROWTH, 2), (-5, 5), (-5, 5)]
    factors = minimize(loss, spread.factors, jac=True, method="L-BFGS-B", bounds=bounds).x
    factors[0] += math.log(unit)
    return spread._replace(factors=factors)


def cross_fitted(
    score: Callable[[Array, Array], Floats],
    n_parameters: int,
    rows: Positions,
    groups: Positions | None,
) -> Floats:
    """The ascending scores of these held-out rows, each from a fit without it and its group.

    `score` takes masks of the rows to fit on and of the rows to score.
    """
    owners = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    if not 0 < owners.max() < _ENOUGH_ROWS_PER_PARAMETER * n_parameters:
        every_row = np.ones(len(rows), bool)
        return np.sort(score(every_row, every_row))
    parts = owners % _PARTS
    return np.sort(np.concatenate([score(parts != at, parts == at) for at in np.unique(parts)]))


def threshold(ascending_scores: Floats, level: float) -> float:
    """The score that a new row stays within with the probability `level`."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
    count = len(ascending_scores)
    rank = math.ceil(level * (count + 1) - 1e-9)
    if rank <= count:
        return float(ascending_scores[max(rank, 1) - 1])
    warn(
        f"{count} held-out rows cannot vouch for level={level:g}, so nothing is ruled out. Ask for "
        f"at most {math.floor(1000 * count / (count + 1)) / 1000:g}, or fit on more rows."
    )
    return math.inf
