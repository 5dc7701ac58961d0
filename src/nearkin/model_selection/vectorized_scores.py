"""The common scores, for every setting at once.

Each is a function of a weighted mean of one term for each row. So batches of answers are added up
and dropped, and the spread of the terms gives the standard error. The values are scikit-learn's,
whose functions spend a millisecond a call on checks and would take longer than the search.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from nearkin._typing import Array, Floats
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.targets import TrainingTargets


class Scores(NamedTuple):
    """Both of shape (ks, weightings)."""

    values: Floats
    errors: Floats  # the standard error that comes from the choice of rows to judge on


class RowScore(NamedTuple):
    terms: Callable[[PredictionBatch], Array]  # (ks, m)
    weights: Floats | None
    finish: Callable[[Scores], Scores] = lambda means: means
    wants_probabilities: bool = False

    def over(
        self, batches: Iterable[PredictionBatch], shape: tuple[int, int], n_rows: int
    ) -> Scores:
        """Score the answers for `n_rows` rows."""
        weights = self._scaled_weights(n_rows)
        sums, cross, squares = np.zeros((3, *shape))
        for answers in batches:
            weight = weights[answers.queries]
            weighted = self.terms(answers) * weight
            sums[:, answers.weighting] += weighted.sum(axis=1)
            cross[:, answers.weighting] += np.einsum("km,m->k", weighted, weight)
            squares[:, answers.weighting] += np.einsum("km,km->k", weighted, weighted)
        return self.from_sums(sums, cross, squares, n_rows)

    def from_sums(self, sums: Floats, cross: Floats, squares: Floats, n_rows: int) -> Scores:
        """From the sums of w t, w² t and w² t², for the terms t and weights w of at most 1."""
        weights = self._scaled_weights(n_rows)
        total = weights.sum()
        means = sums / total
        scatter = squares - 2 * means * cross + means * means * np.square(weights).sum()
        return self.finish(Scores(means, np.sqrt(np.maximum(scatter, 0)) / total))

    def _scaled_weights(self, n_rows: int) -> Floats:
        return np.ones(n_rows) if self.weights is None else self.weights / self.weights.max()


def row_score(name: object, truth: list[TrainingTargets]) -> RowScore | None:
    """The scorer `name` against the rows `truth`, or None where scikit-learn must do the work."""
    if not isinstance(name, str) or len(truth) > 1:
        return None
    (rows,) = truth
    if rows.labels is not None:
        return _class_score(name, rows.labels, rows.n_classes, rows.sample_weight)
    assert rows.targets is not None
    return _number_score(name, rows.targets, rows.sample_weight)


def _class_score(
    name: str, labels: Array, n_classes: int, weights: Floats | None
) -> RowScore | None:
    def is_right(answers: PredictionBatch) -> Array:
        return answers.predictions == labels[answers.queries]

    def chance_of_truth(answers: PredictionBatch) -> Floats:
        assert answers.probabilities is not None
        return answers.probabilities[:, np.arange(len(answers.queries)), labels[answers.queries]]

    def log_loss(answers: PredictionBatch) -> Floats:
        tiny = np.finfo(np.float64).eps
        return -np.log(np.clip(chance_of_truth(answers), tiny, 1 - tiny))

    def brier(answers: PredictionBatch) -> Floats:
        assert answers.probabilities is not None
        misses = answers.probabilities - (labels[answers.queries, None] == np.arange(n_classes))
        return np.square(misses).sum(axis=2) / (2 if n_classes == 2 else 1)

    if name == "accuracy":
        return RowScore(is_right, weights)
    if name == "balanced_accuracy":
        totals = np.bincount(labels, weights)[labels]
        own = np.ones(len(labels)) if weights is None else weights.copy()
        return RowScore(is_right, np.divide(own, totals, out=own, where=totals > 0))
    if name == "neg_log_loss":
        return RowScore(log_loss, weights, _negated, wants_probabilities=True)
    if name == "neg_brier_score":
        return RowScore(brier, weights, _negated, wants_probabilities=True)
    return None


def _number_score(name: str, targets: Floats, weights: Floats | None) -> RowScore | None:
    def misses(answers: PredictionBatch) -> Floats:
        return answers.predictions - targets[answers.queries]

    def squared(answers: PredictionBatch, unit: Floats | float = 1.0) -> Floats:
        return np.square(misses(answers) / unit).mean(axis=2)

    if name == "neg_mean_absolute_error":
        return RowScore(lambda answers: np.abs(misses(answers)).mean(axis=2), weights, _negated)
    if name == "neg_mean_squared_error":
        return RowScore(squared, weights, _negated)
    if name == "neg_root_mean_squared_error" and targets.shape[1] == 1:
        return RowScore(squared, weights, _negated_root)
    if name == "r2" and len(targets) > 1:
        centered = targets - np.average(targets, axis=0, weights=weights)
        units = np.maximum(np.abs(centered).max(axis=0), 1e-300)  # so that no square leaves float64
        deviations = units * np.sqrt(np.average((centered / units) ** 2, axis=0, weights=weights))
        if deviations.all():
            return RowScore(lambda answers: squared(answers, deviations), weights, _one_minus)
    return None


def _negated(means: Scores) -> Scores:
    return Scores(-means.values, means.errors)


def _one_minus(means: Scores) -> Scores:
    return Scores(1 - means.values, means.errors)


def _negated_root(means: Scores) -> Scores:
    roots = np.sqrt(means.values)
    errors = np.divide(means.errors, 2 * roots, out=np.zeros_like(roots), where=roots > 0)
    return Scores(-roots, errors)
