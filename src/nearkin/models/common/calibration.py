"""Calibration of scores into probabilities: a softmax with one slope, and a bias for each class.

It is fitted on scores of held-out rows. As in Platt scaling, the targets stop short of 0 and 1, so
that scores which separate the classes perfectly do not claim certainty.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nearkin._typing import Array, Floats

_BIAS_PENALTY = 1.0  # in rows: a rare class's bias needs evidence to leave 0


class Calibration(NamedTuple):
    """A fitted map from class scores to probabilities."""

    slope: float  # never negative, so a higher score is never less probable
    biases: Floats

    def probabilities(self, scores: Floats) -> Floats:
        """Return the probabilities for `scores`. Both have the shape (m, classes)."""
        return softmax(self.slope * scores + self.biases, axis=1)


def smoothed_targets(labels: Array, n_classes: int, n_rows: float) -> Floats:
    """Return one-hot targets that stop short of 0 and 1, by less the more rows there are."""
    smoothing = 1 / (n_rows + 2) if n_classes > 1 else 0.0
    is_own = labels[:, None] == np.arange(n_classes)
    return np.where(is_own, 1 - smoothing, smoothing / max(1, n_classes - 1))


def fit_calibration(scores: Floats, labels: Array, weights: Floats | None = None) -> Calibration:
    """Fit a calibration to held-out `scores` (n, classes) and each row's encoded class."""
    count, n_classes = scores.shape
    weights = np.ones(count) if weights is None else weights / weights[weights > 0].mean()
    centered = scores - scores.mean(axis=1, keepdims=True)
    scale = float(np.abs(centered).mean()) or 1.0
    centered /= scale
    targets = smoothed_targets(labels, n_classes, weights.sum())

    def loss(parameters: Floats) -> tuple[float, Floats]:
        slope, biases = parameters[0], parameters[1:]
        log_probabilities = log_softmax(slope * centered + biases, axis=1)
        residuals = (np.exp(log_probabilities) - targets) * weights[:, None]
        log_likelihood = weights @ (targets * log_probabilities).sum(axis=1)
        value = _BIAS_PENALTY * (biases @ biases) / 2 - log_likelihood
        bias_gradient = residuals.sum(axis=0) + _BIAS_PENALTY * biases
        return value / count, np.r_[np.vdot(residuals, centered), bias_gradient] / count

    bounds = [(0, None)] + [(None, None)] * n_classes
    best = minimize(loss, np.eye(1 + n_classes)[0], jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(float(best[0] / scale), best[1:])
