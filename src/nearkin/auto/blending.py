"""The blend: a weighted average of members, with weights fitted on their out-of-fold scores."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from nearkin._state.errors import NewerFileError
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.members import MEMBER_SPECS, Dimensions, Member
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing.state import finite_float

Shares = dict[str, float]  # each member's weight in a blend, by name; they sum to 1

_PRIOR_PRECISION = 10.0  # how strongly each share is pulled towards its member's prior
# The refitted members are not the very ones that were scored, however many rows were held out.
_PRIOR_PRECISION_PER_OBSERVATION = 0.03
_MIN_SHARE = 0.03  # a member with less is not worth its time in every prediction
_CONSTRAINT_WEIGHT = 1e4  # of the equation that makes the shares sum to 1


class Blend(NamedTuple):
    """The fitted members and their shares, by name. Queries are unweighted coordinates."""

    members: dict[str, Member]
    shares: Shares

    def scores(self, queries: Array) -> Floats:
        """Return the blended scores, of shape (queries, outputs)."""
        return _average({name: m.scores(queries) for name, m in self.members.items()}, self.shares)

    def contributions(self, queries: Array, outputs: Positions) -> tuple[Floats, Floats]:
        """Split query i's score ``outputs[i]`` into each training row's part and a constant."""
        total, total_base = np.zeros(()), np.zeros(len(queries))
        for name, member in self.members.items():
            contributions, base = member.contributions(queries, outputs)
            total = total + self.shares[name] * contributions
            total_base += self.shares[name] * base
        return total, total_base

    def store(self) -> list[State]:
        return [
            {"name": name, "share": self.shares[name], **member.store()}
            for name, member in self.members.items()
        ]

    @classmethod
    def restore(cls, stored: list[State], dimensions: Dimensions, n_outputs: int) -> Self:
        members, shares = {}, {}
        for state in map(Fields, stored):
            if (name := state.get("name", str)) not in MEMBER_SPECS:
                raise NewerFileError(f"a blend with the model {name!r}")
            members[name] = MEMBER_SPECS[name].member_class.restore(state, dimensions)
            shares[name] = finite_float(state, "share", above=0)
            scores = members[name].scores(np.zeros((1, len(dimensions.sources)), np.float32))
            require(scores.shape == (1, n_outputs), "a model has other outputs")
        require(0 < len(members) == len(stored), "the blend is empty, or holds a model twice")
        return cls(members, shares)


class Candidate(NamedTuple):
    """A blend that may be chosen, before its members are refitted."""

    transform_index: int  # of the target transform; 0 for classes
    shares: Shares
    scores: Floats  # out-of-fold, of shape (held-out rows, outputs)
    targets: Floats  # which those scores estimate

    @property
    def residuals(self) -> Floats:
        """The out-of-fold residuals of a numeric target, after its transform."""
        return self.targets[:, 0] - self.scores[:, 0]


def candidate_blends(
    member_scores: dict[str, Floats], held_out: TrainingSet, with_single_members: bool
) -> Iterator[Candidate]:
    """Yield the fitted blend for each target transform, and optionally each member by itself."""
    for index in range(1 if held_out.is_classification else held_out.targets.shape[1]):
        outputs = slice(None) if held_out.is_classification else slice(index, index + 1)
        scores = {name: each[:, outputs] for name, each in member_scores.items()}
        targets = held_out.targets[:, outputs]
        singles = [{name: 1.0} for name in scores] if with_single_members else []
        for shares in [_fit_shares(scores, targets, held_out.weights), *singles]:
            yield Candidate(index, shares, _average(scores, shares), targets)


def _fit_shares(scores: dict[str, Floats], targets: Floats, weights: Floats) -> Shares:
    """Return the shares by non-negative least squares, as in stacked regression.

    They are shrunk towards the members' priors, the more so the fewer or noisier the rows are.
    """
    prior = np.array([MEMBER_SPECS[name].prior for name in scores])
    prior /= prior.sum()
    roots = np.sqrt(weights)[:, None]
    residuals = np.column_stack([((each - targets) * roots).ravel() for each in scores.values()])
    # The scores of a row's classes sum to 1, so one of them adds no information.
    n_observations = len(targets) * max(1, targets.shape[1] - 1)
    noise = float(np.linalg.norm(residuals @ prior)) / np.sqrt(n_observations) or 1.0
    ridge = np.sqrt(_PRIOR_PRECISION + _PRIOR_PRECISION_PER_OBSERVATION * n_observations)
    constraint = np.full(len(prior), _CONSTRAINT_WEIGHT)
    system = np.vstack([residuals / noise, ridge * np.eye(len(prior)), constraint])
    shares = nnls(system, np.r_[np.zeros(len(residuals)), ridge * prior, _CONSTRAINT_WEIGHT])[0]
    shares[shares < _MIN_SHARE * shares.sum()] = 0
    shares /= shares.sum()
    return {name: float(share) for name, share in zip(scores, shares, strict=True) if share}


def _average(scores: dict[str, Floats], shares: Shares) -> Floats:
    return np.sum([share * scores[name] for name, share in shares.items()], axis=0)
