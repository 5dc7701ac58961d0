"""The ways to turn a row's neighbours into a value, and the choice among them by leave-one-out.

With f the trend, and weighted means taken over the neighbours, a row x gets

    f(x) + (1 - adjustment) * (mean f - f(x)) + trust * mean (y - f)

At a trust of 1, that is the neighbours' mean, with each of them moved along the trend towards x by
a share `adjustment` of the way. A lower trust shrinks what the neighbours add to the trend. The
error is quadratic in the two, so one search, and a few sums for each k, score all the rules.

Close neighbours deserve more trust than distant ones. So the rows are also split into *bands*, by
how far their neighbours are, and each band chooses a rule. A band has few rows to choose by, so a
row gets the mean of its band's rule and the overall one.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from nearkin._typing import Floats, Positions

MAX_K = 40
_KS = (2, 4, 7, 12, 22, MAX_K)
_POWERS = (0, 1, 3)
_ADJUSTMENTS, _TRUSTS = (0.0, 0.25, 0.5, 0.75, 1.0), (1.0, 0.75, 0.5, 0.25)
_DISTANCE_FLOOR = 0.02  # as a share of the k-th distance, so that a match has a finite weight
_N_BANDS, _MIN_BAND_ROWS = 3, 30
_BAND_RANK = 4  # the neighbour whose distance sets a row's band


class Rule(NamedTuple):
    """How a value is made from the nearest rows."""

    k: int
    power: int  # a neighbour weighs as its distance to the minus this power
    adjustment: float = 0.0
    trust: float = 1.0

    def weights(self, distances: Floats) -> Floats:
        """Return the weights of the first k neighbours, which sum to 1."""
        near = distances[:, : self.k]
        nearness = 1 / (near / (near[:, -1:] + 1e-30) + _DISTANCE_FLOOR)
        weights = nearness**self.power
        return weights / weights.sum(axis=1, keepdims=True)

    def shift(self, trend: Floats, mean_trend: Floats) -> Floats:
        """Return what is added to `trust` times the neighbours' mean."""
        return self.adjustment * trend + (1 - self.adjustment - self.trust) * mean_trend


class Bands(NamedTuple):
    """The rules for rows whose neighbours are near, and for those whose neighbours are far."""

    edges: Floats  # the largest distance in each band but the last
    rules: list[Rule]

    @property
    def k(self) -> int:
        """How many neighbours it takes to place a row in a band, and to apply its rule."""
        return max(_BAND_RANK, *(rule.k for rule in self.rules)) if self.rules else 0

    def split(self, distances: Floats) -> list[tuple[Rule, Positions]]:
        """Return each rule with the rows of its band."""
        bands = self.edges.searchsorted(distances[:, :_BAND_RANK][:, -1])
        return [(rule, np.flatnonzero(bands == at)) for at, rule in enumerate(self.rules)]


def best_bands(overall: Rule, distances: Floats, *others: Floats) -> Bands:
    """Choose a rule for each band. The arguments after the first are those of `best_rule`."""
    if len(distances) < _N_BANDS * _MIN_BAND_ROWS:
        return Bands(np.empty(0), [])
    edges = np.quantile(distances[:, _BAND_RANK - 1], np.arange(1, _N_BANDS) / _N_BANDS)
    rules = [
        best_rule(*(each[rows] for each in (distances, *others)))[1]
        if len(rows) >= _MIN_BAND_ROWS  # ties can leave a band with few
        else overall
        for _, rows in Bands(edges, [overall] * _N_BANDS).split(distances)
    ]
    return Bands(edges, rules)


def best_rule(
    distances: Floats, their_targets: Floats, their_trends: Floats, targets: Floats, trends: Floats
) -> tuple[float, Rule]:
    """Return the least mean squared error, and its rule.

    The first three arguments have a line for each row, and a column for each of its neighbours.
    Targets and trends have a last axis for their outputs.
    """
    (n_rows, width), distances = distances.shape, distances.astype(np.float32)
    rules = [Rule(*each) for each in product(sorted({min(k, width) for k in _KS}), _POWERS)]
    weights = np.zeros((n_rows, len(rules), width), np.float32)
    for at, rule in enumerate(rules):
        weights[:, at, : rule.k] = rule.weights(distances)
    means, mean_trends = (
        np.swapaxes(weights @ theirs, 0, 1) for theirs in (their_targets, their_trends)
    )
    terms = np.empty((len(rules), 3, *targets.shape))
    terms[:, 0], terms[:, 1], terms[:, 2] = (
        trends - targets,
        mean_trends - trends,
        means - mean_trends,
    )
    terms = terms.reshape(len(rules), 3, -1)
    shares = list(product(_ADJUSTMENTS, _TRUSTS))
    factors = np.array([(1, 1 - adjustment, trust) for adjustment, trust in shares])
    errors = np.einsum("si,rij,sj->rs", factors, terms @ np.swapaxes(terms, 1, 2), factors)
    best, share = divmod(int(errors.argmin()), len(shares))
    return max(0.0, errors.min() / n_rows), Rule(rules[best].k, rules[best].power, *shares[share])
