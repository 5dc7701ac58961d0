"""The common scores, computed for every setting at once.

Each is a function of a weighted mean of one term for each row. So a batch of predictions can be
summed and then dropped, and the spread of the terms gives the standard error. The values are those
of scikit-learn, whose functions spend a millisecond a call on checks and would take longer than the
search.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.targets import TrainingTargets


class Scores(NamedTuple):
    """The scores of some settings and their standard errors, in two arrays of one shape."""

    values: Floats
    errors: Floats  # the standard errors that come from the choice of validation rows


class MeanScore(NamedTuple):
    """A score that is a function, `finish`, of the weighted mean of one term for each row."""

    terms: Callable[[PredictionBatch], Array]  # returns (ks, queries)
    weights: Floats  # (rows,)
    finish: Callable[[Scores], Scores] = lambda means: means
    wants_probabilities: bool = False

    def sums(self, batches: Iterable[PredictionBatch], shape: tuple[int, int]) -> Floats:
        """Return the sums of w t, w² t and w² t², for the terms t and their weights w.

        They have the shape (3, ks, weightings). Those of different batches can be added.
        """
        sums = np.zeros((3, *shape))
        for batch in batches:
            weights = self.weights[batch.queries]
            weighted = self.terms(batch) * weights
            sums[0, :, batch.weighting] += weighted.sum(axis=1)
            sums[1, :, batch.weighting] += np.einsum("km,m->k", weighted, weights)
            sums[2, :, batch.weighting] += np.einsum("km,km->k", weighted, weighted)
        return sums

    def from_sums(self, sums: Floats) -> Scores:
        """Return the scores and their standard errors, from the sums over all rows."""
        total = self.weights.sum()
        means, cross, squares = sums[0] / total, sums[1], sums[2]
        scatter = squares - 2 * means * cross + means * means * np.square(self.weights).sum()
        return self.finish(Scores(means, np.sqrt(np.maximum(scatter, 0)) / total))


def vectorized_score(name: object, truth: list[TrainingTargets]) -> MeanScore | None:
    """Return the score `name` against the targets `truth`, or None if it has no fast form."""
    if not isinstance(name, str) or len(truth) > 1:
        return None
    (rows,) = truth
    weights = np.ones(rows.n_rows) if rows.sample_weight is None else rows.sample_weight
    if rows.labels is not None:
        score = _classification_score(name, rows.labels, rows.n_classes, weights)
    else:
        assert rows.targets is not None
        score = _regression_score(name, rows.targets, weights)
    # Weights of at most 1 cannot overflow when they are squared.
    return score and score._replace(weights=score.weights / score.weights.max())


def _classification_score(
    name: str, labels: Array, n_classes: int, weights: Floats
) -> MeanScore | None:
    def is_correct(batch: PredictionBatch) -> Array:
        return batch.predictions == labels[batch.queries]

    def true_class_probability(batch: PredictionBatch) -> Floats:
        assert batch.probabilities is not None
        return batch.probabilities[:, np.arange(len(batch.queries)), labels[batch.queries]]

    def log_loss(batch: PredictionBatch) -> Floats:
        tiny = np.finfo(np.float64).eps
        return -np.log(np.clip(true_class_probability(batch), tiny, 1 - tiny))

    def brier(batch: PredictionBatch) -> Floats:
        assert batch.probabilities is not None
        residuals = batch.probabilities - (labels[batch.queries, None] == np.arange(n_classes))
        return np.square(residuals).sum(axis=2) / (2 if n_classes == 2 else 1)

    if name == "accuracy":
        return MeanScore(is_correct, weights)
    if name == "balanced_accuracy":
        totals = np.bincount(labels, weights)[labels]
        balanced = np.divide(weights, totals, out=weights.copy(), where=totals > 0)
        return MeanScore(is_correct, balanced)
    if name == "neg_log_loss":
        return MeanScore(log_loss, weights, _negated, wants_probabilities=True)
    if name == "neg_brier_score":
        return MeanScore(brier, weights, _negated, wants_probabilities=True)
    return None


def _regression_score(name: str, targets: Floats, weights: Floats) -> MeanScore | None:
    def residuals(batch: PredictionBatch) -> Floats:
        return batch.predictions - targets[batch.queries]

    def squared(batch: PredictionBatch, unit: Floats | float = 1.0) -> Floats:
        return np.square(residuals(batch) / unit).mean(axis=2)

    if name == "neg_mean_absolute_error":
        return MeanScore(lambda batch: np.abs(residuals(batch)).mean(axis=2), weights, _negated)
    if name == "neg_mean_squared_error":
        return MeanScore(squared, weights, _negated)
    if name == "neg_root_mean_squared_error" and targets.shape[1] == 1:
        return MeanScore(squared, weights, _negated_root)
    if name == "r2" and len(targets) > 1:
        centered = targets - np.average(targets, axis=0, weights=weights)
        units = np.maximum(np.abs(centered).max(axis=0), 1e-300)  # so that no square leaves float64
        deviations = units * np.sqrt(np.average((centered / units) ** 2, axis=0, weights=weights))
        if deviations.all():
            return MeanScore(lambda batch: squared(batch, deviations), weights, _one_minus)
    return None


def _negated(means: Scores) -> Scores:
    return Scores(-means.values, means.errors)


def _one_minus(means: Scores) -> Scores:
    return Scores(1 - means.values, means.errors)


def _negated_root(means: Scores) -> Scores:
    roots = np.sqrt(means.values)
    errors = np.divide(means.errors, 2 * roots, out=np.zeros_like(roots), where=roots > 0)
    return Scores(-roots, errors)
