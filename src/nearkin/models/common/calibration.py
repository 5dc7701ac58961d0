"""From scores to probabilities: a softmax with one slope, and a bias for each class.

It is fitted on scores of rows that the model had not seen. As in Platt's method, the targets stop
short of 0 and 1, so that rows which the scores separate perfectly do not claim certainty.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nearkin._typing import Array, Floats

_BIAS_PENALTY = 1.0  # in rows: a rare class's bias needs evidence to leave 0


class Calibration(NamedTuple):
    slope: float  # never negative, so a higher score is never less probable
    biases: Floats

    def probabilities(self, scores: Floats) -> Floats:
        """Scores and the result are (m, classes)."""
        return softmax(self.slope * scores + self.biases, axis=1)


def fit_calibration(scores: Floats, labels: Array, weights: Floats | None = None) -> Calibration:
    """From held-out `scores` (n, classes), and each row's class as a position."""
    count, n_classes = scores.shape
    weights = np.ones(count) if weights is None else weights / weights[weights > 0].mean()
    centered = scores - scores.mean(axis=1, keepdims=True)
    unit = float(np.abs(centered).mean()) or 1.0
    centered /= unit

    doubt = 1 / (weights.sum() + 2)
    targets = np.full(scores.shape, doubt / max(1, n_classes - 1))
    targets[np.arange(count), labels] = 1 - doubt if n_classes > 1 else 1

    def loss(parameters: Floats) -> tuple[float, Floats]:
        slope, biases = parameters[0], parameters[1:]
        logs = log_softmax(slope * centered + biases, axis=1)
        misses = (np.exp(logs) - targets) * weights[:, None]
        value = _BIAS_PENALTY * (biases @ biases) / 2 - weights @ (targets * logs).sum(axis=1)
        gradient = np.r_[np.vdot(misses, centered), misses.sum(axis=0) + _BIAS_PENALTY * biases]
        return value / count, gradient / count

    bounds = [(0, None)] + [(None, None)] * n_classes
    best = minimize(loss, np.eye(1 + n_classes)[0], jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(float(best[0] / unit), best[1:])
