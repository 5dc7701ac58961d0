"""Turns a network's scores for one-hot targets into probabilities, and keeps their order.

Least squares makes the scores estimates of the probabilities, but they stray below 0 and are often
underconfident. So a smooth function makes them positive, and they are then raised to a power and
scaled to sum to 1. Unlike a softmax with a bias for each class, this can leave good estimates as
they are, and it never changes which class comes first.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.models.common.calibration import smoothed_targets

_LOG_BOUNDS = np.log([(1e-2, 1e3), (1e-3, 10)])
_LOG_START = np.log([1.5, 0.1])


class Link(NamedTuple):
    """A link function: the probability is proportional to exp(power * asinh(score / softness))."""

    power: float
    softness: float  # the link is nearly linear for scores within this of 0
    absent: tuple[int, ...] = ()  # the classes with no row of any weight, whose probability is 0

    def probabilities(self, scores: Floats) -> Floats:
        """Return the probabilities for scores of shape (n_queries, n_classes)."""
        # The log of (u + sqrt(1 + u²)), which is 2u far above 0 and -1 / 2u far below.
        logits = self.power * np.arcsinh(scores / self.softness)
        logits[:, list(self.absent)] = -np.inf
        return softmax(logits, axis=1)

    def store(self) -> State:
        """Return the link for a model file."""
        absent = {"absent": list(self.absent)} if self.absent else {}
        return {"power": self.power, "softness": self.softness, **absent}

    @classmethod
    def restore(cls, state: Fields, n_classes: int) -> "Link":
        """Rebuild the link from what `store` returned."""
        power, softness = state.get("power", float), state.get("softness", float)
        absent = tuple(state.items("absent", int)) if state.has("absent") else ()
        require(1e-9 < power < 1e9 and 1e-9 < softness < 1e9, "a calibration is out of range")
        require(set(absent) < set(range(n_classes)), "the classes without weight are wrong")
        return cls(power, softness, absent)


def fit_link(
    scores: Floats, labels: Array, weights: Floats, is_present: Array | None = None
) -> Link:
    """Return the link with the least log loss on held-out `scores` of shape (rows, classes).

    `labels` are the positions of the rows' classes. `is_present` says which classes have a training
    row with weight. By default, all have.
    """
    is_present = np.ones(scores.shape[1], bool) if is_present is None else is_present
    scores, labels = scores[:, is_present], (np.cumsum(is_present) - 1)[labels]
    weight_shares = (weights / weights.sum())[:, None]
    targets = smoothed_targets(labels, scores.shape[1], len(scores))

    def loss(logs: Floats) -> tuple[float, Floats]:
        power, softness = np.exp(logs)
        scaled = scores / softness
        logits = power * np.arcsinh(scaled)
        log_probabilities = log_softmax(logits, axis=1)
        errors = (np.exp(log_probabilities) - targets) * weight_shares
        softness_slopes = -power * scaled / np.sqrt(1 + scaled * scaled)
        gradient = np.array([(errors * logits).sum(), (errors * softness_slopes).sum()])
        return -float((weight_shares * targets * log_probabilities).sum()), gradient

    best = minimize(loss, _LOG_START, jac=True, method="L-BFGS-B", bounds=_LOG_BOUNDS).x
    power, softness = np.exp(best).tolist()
    return Link(power, softness, tuple(np.flatnonzero(~is_present).tolist()))
