"""From a network's scores for one-hot targets to probabilities, in the same order.

Least squares makes the scores estimates of the probabilities, which stray below 0 and are often too
timid. So they are bent softly away from 0, raised to a power and scaled to sum 1. Unlike a softmax
with a bias for each class, that can leave good estimates as they are, and never changes the winner.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nearkin._typing import Array, Floats

_LOG_BOUNDS = np.log([(1e-2, 1e3), (1e-3, 10)])
_LOG_START = np.log([1.5, 0.1])


class Link(NamedTuple):
    power: float
    softness: float  # scores this near 0 are bent
    absent: tuple[int, ...] = ()  # the classes with no row of any weight, whose probability is 0

    def probabilities(self, scores: Floats) -> Floats:
        """Scores and the result are (m, classes)."""
        # The log of (u + sqrt(1 + u²)), which is 2u far above 0 and -1 / 2u far below.
        logits = self.power * np.arcsinh(scores / self.softness)
        logits[:, list(self.absent)] = -np.inf
        return softmax(logits, axis=1)


def fit_link(
    scores: Floats, labels: Array, weights: Floats, is_present: Array | None = None
) -> Link:
    """From held-out `scores` (n, classes), and each row's class as a position.

    `is_present` marks the classes that have a training row with weight; by default, all have.
    """
    is_present = np.ones(scores.shape[1], bool) if is_present is None else is_present
    scores, labels = scores[:, is_present], (np.cumsum(is_present) - 1)[labels]
    count, n_classes = scores.shape
    shares = (weights / weights.sum())[:, None]
    # As in Platt's method, rows that the scores separate perfectly do not claim certainty.
    doubt = 1 / (count + 2) if n_classes > 1 else 0.0
    targets = np.full(scores.shape, doubt / max(1, n_classes - 1))
    targets[np.arange(count), labels] = 1 - doubt

    def loss(logs: Floats) -> tuple[float, Floats]:
        power, softness = np.exp(logs)
        scaled = scores / softness
        logits = power * np.arcsinh(scaled)
        log_shares = log_softmax(logits, axis=1)
        misses = (np.exp(log_shares) - targets) * shares
        bends = -power * scaled / np.sqrt(1 + scaled * scaled)
        gradient = np.array([(misses * logits).sum(), (misses * bends).sum()])
        return -float((shares * targets * log_shares).sum()), gradient

    best = minimize(loss, _LOG_START, jac=True, method="L-BFGS-B", bounds=_LOG_BOUNDS).x
    power, softness = np.exp(best).tolist()
    return Link(power, softness, tuple(np.flatnonzero(~is_present).tolist()))
