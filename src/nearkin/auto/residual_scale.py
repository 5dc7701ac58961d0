"""A model of how large a prediction's error tends to be, which sets the width of its interval."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from nearkin._state.fields import Fields, State
from nearkin._typing import Array, Floats
from nearkin.auto.knn_distance import typical_distance
from nearkin.preprocessing.state import finite_float

_N_GLOBAL_FEATURES = 4
_MIN_DISTANCE_EXPONENT = 0.1  # so that the scale always grows with the distance
_PENALTY = 10.0  # a ridge penalty on the coefficients, as strong as this many rows


class Clues(NamedTuple):
    """What is known of each query's error."""

    distances: Floats  # the mean kNN distance
    scores: Floats  # the predicted score
    log_sizes: Floats  # (queries, any): from `LocalNoise`

    def take(self, rows: Array) -> "Clues":
        return Clues(*(each[rows] for each in self))


class ResidualScale(NamedTuple):
    """The expected absolute residual of a query.

    Its logarithm is linear in a constant, a logarithm of the distance, the score, the score's
    square, and the logarithms of the neighbours' residuals.
    """

    median_distance: float
    max_distance: float  # beyond it few rows were seen, so the scale grows with the distance
    min_score: float  # scores are clipped to the range that held-out rows cover
    max_score: float
    coefficients: Floats

    @classmethod
    def fit(cls, clues: Clues, abs_residuals: Floats) -> Self:
        """Fit by the Laplace likelihood, which one outlier sways less than the Gaussian."""
        (distances, scores, _), n_local = clues, clues.log_sizes.shape[1]
        median = typical_distance(distances)
        max_distance = max(median, float(np.quantile(distances, 0.99)))
        min_score, max_score = np.quantile(scores, [0.02, 0.98]).tolist()
        initial = cls(
            median, max_distance, min_score, max_score, np.zeros(_N_GLOBAL_FEATURES + n_local)
        )
        features, unit = initial._features(clues), abs_residuals.mean() or 1.0
        sizes = abs_residuals / unit + 0.01
        penalties = np.array([0, 0.2, 1, 1] + [0.1] * n_local) * _PENALTY

        def loss(coefficients: Floats) -> tuple[float, Floats]:
            log_scales = features @ coefficients
            ratios = sizes * np.exp(-log_scales)
            value = (log_scales + ratios).sum() + penalties @ coefficients**2 / 2
            gradient = (1 - ratios) @ features + penalties * coefficients
            return value / len(sizes), gradient / len(sizes)

        bounds = [(-20, 20), (_MIN_DISTANCE_EXPONENT, 2), (-5, 5), (-5, 5)] + [(0, 3)] * n_local
        best = minimize(loss, initial.coefficients, jac=True, method="L-BFGS-B", bounds=bounds).x
        best[0] += math.log(unit)
        return initial._replace(coefficients=best)

    def predict(self, clues: Clues) -> Floats:
        """Return the expected absolute residual of each query."""
        log_scales = np.einsum("ij,j->i", self._features(clues), self.coefficients)
        return np.exp(log_scales) * np.maximum(clues.distances / self.max_distance, 1)

    def _features(self, clues: Clues) -> Floats:
        distances, scores, log_sizes = clues
        log_distances = np.log((1 + 2 * distances / self.median_distance) / 3)
        clipped = np.interp(scores, [self.min_score, self.max_score], [-1, 1])
        return np.column_stack(
            [np.ones(len(scores)), log_distances, clipped, clipped * clipped, log_sizes]
        )

    def store(self) -> State:
        return {
            "typical_remoteness": self.median_distance,
            "known_remoteness": self.max_distance,
            "lowest": self.min_score,
            "highest": self.max_score,
            "factors": self.coefficients,
        }

    @classmethod
    def restore(cls, state: Fields, n_local: int) -> Self:
        return cls(
            finite_float(state, "typical_remoteness", above=0),
            finite_float(state, "known_remoteness", above=0),
            finite_float(state, "lowest"),
            finite_float(state, "highest"),
            state.array("factors", "f", _N_GLOBAL_FEATURES + n_local),
        )
