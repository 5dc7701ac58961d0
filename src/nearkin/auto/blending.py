"""Averages members by their held-out answers."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin._typing import Array, Floats, Positions
from nearkin.auto.members import MEMBER_SPECS, Member
from nearkin.metric_learning.feature_transform import Coordinates
from nearkin.metric_learning.optimize import LearnedMetric

Shares = dict[str, float]  # by member; they sum to 1

_TRUST_IN_PRIOR = 10.0  # the precision of each share before any row is seen
_MIN_SHARE = 0.03  # a smaller one is not worth its time in every prediction
_SUM_TO_ONE = 1e4


def fit_shares(scores: dict[str, Floats], targets: Floats, weights: Floats) -> Shares:
    """Least squares, drawn towards the members' priors as far as the rows are few or noisy."""
    prior = np.array([MEMBER_SPECS[name].prior for name in scores])
    prior /= prior.sum()
    roots = np.sqrt(weights)[:, None]
    misses = np.column_stack([((each - targets) * roots).ravel() for each in scores.values()])
    # The scores of a row's classes sum to 1, so one of them says nothing new.
    count = len(targets) * max(1, targets.shape[1] - 1)
    noise = float(np.linalg.norm(misses @ prior)) / np.sqrt(count) or 1.0
    pull = np.sqrt(_TRUST_IN_PRIOR)
    system = np.vstack(
        [misses / noise, pull * np.eye(len(prior)), np.full(len(prior), _SUM_TO_ONE)]
    )
    shares = nnls(system, np.r_[np.zeros(len(misses)), pull * prior, _SUM_TO_ONE])[0]
    shares[shares < _MIN_SHARE * shares.sum()] = 0
    return {
        name: float(share)
        for name, share in zip(scores, shares / shares.sum(), strict=True)
        if share
    }


def mixed(shares: Shares, scores: dict[str, Floats]) -> Floats:
    return np.sum([share * scores[name] for name, share in shares.items()], axis=0)


class Blend(NamedTuple):
    """The fitted members. Queries are in `coordinates`."""

    coordinates: Coordinates
    members: list[Member]
    shares: Shares
    reference_metric: LearnedMetric  # the distance by which rows are shown and remoteness is judged

    def scores(self, queries: Array) -> Floats:
        sources = self.coordinates.sources
        return mixed(
            self.shares, {each.name: each.scores(queries, sources) for each in self.members}
        )

    def influence(self, queries: Array, columns: Positions) -> tuple[Floats, Floats]:
        """Each training row's part in query i's score ``columns[i]``, and the base."""
        contributions: Floats | float = 0.0
        bases = np.zeros(len(queries))
        for member in self.members:
            parts, base = member.influence(queries, self.coordinates.sources, columns)
            contributions = contributions + self.shares[member.name] * parts
            bases += self.shares[member.name] * base
        return np.asarray(contributions), bases

    def measured(self, queries: Array) -> Array:
        return self.reference_metric.stretch(queries, self.coordinates.sources)
