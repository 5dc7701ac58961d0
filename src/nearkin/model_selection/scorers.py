"""Runs any scikit-learn scorer on predictions that are already computed.

A scorer wants an estimator to call, so it gets a stand-in that returns one setting's predictions.
Where there is only one validation set, the standard error comes from a jackknife: the rows are
divided into a few parts, and the score is computed again without each part in turn.
"""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from nearkin._exceptions import warn
from nearkin._typing import Array, Floats, Positions
from nearkin.model_selection.cached_estimator import make_cached_estimator
from nearkin.model_selection.vectorized_scores import Scores
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.targets import TrainingTargets

_JACKKNIFE_PARTS = 5


class ValidationData(NamedTuple):
    """The rows on which a score is computed, as the user gave them."""

    X: Any
    y: Array
    sample_weight: Floats | None

    def take(self, rows: Positions) -> "ValidationData":
        """Return the data of these rows only."""
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        return ValidationData(_safe_indexing(self.X, rows), self.y[rows], weights)


class Scorer:
    """Applies `scoring`, a name or a function ``(estimator, X, y)``, to computed predictions.

    `classes` holds the labels of each output, and is empty for regression.
    """

    def __init__(
        self, scoring: str | Callable[..., float], classes: list[Array], is_weighted: bool
    ) -> None:
        self.scoring, self.classes = scoring, classes
        self._score = get_scorer(scoring)
        wants_labels_only = getattr(self._score, "_response_method", None) == "predict"
        self.wants_probabilities = bool(classes) and not wants_labels_only
        metric = getattr(self._score, "_score_func", self._score)
        self._takes_weights = "sample_weight" in inspect.signature(metric).parameters
        if is_weighted and not self._takes_weights:
            warn(
                f"scoring={scoring!r} takes no sample_weight, so the weights apply to the votes "
                "but not to the score."
            )

    def bytes_per_setting(self, truth: list[TrainingTargets]) -> int:
        """Return the memory that `score_batches` needs for the predictions of one setting."""
        probas = sum(targets.n_classes for targets in truth) if self.wants_probabilities else 0
        return 8 * truth[0].n_rows * (probas + sum(targets.width for targets in truth))

    def score_batches(
        self,
        batches: Iterable[PredictionBatch],
        shape: tuple[int, int],
        truth: list[TrainingTargets],
        data: ValidationData,
        wants_errors: bool,
    ) -> Scores:
        """Score the predictions for the rows of `data`. `shape` is (ks, weightings).

        The standard errors are 0 unless `wants_errors` is set.
        """
        size = (*shape, truth[0].n_rows)  # each output's arrays are (ks, weightings, rows, ...)
        predictions: list[Array] = [
            np.empty(size, np.int32) if self.classes else np.empty((*size, targets.width - 1))
            for targets in truth
        ]
        with_probabilities = truth if self.wants_probabilities else []
        probabilities = [np.empty((*size, targets.n_classes)) for targets in with_probabilities]
        for batch in batches:
            where = (slice(None), batch.weighting, batch.queries)
            predictions[batch.output][where] = batch.predictions
            if batch.probabilities is not None:
                probabilities[batch.output][where] = batch.probabilities

        def scores(part: ValidationData, rows: Positions | slice) -> Floats:
            values = np.empty(shape)
            for setting in np.ndindex(shape):
                codes = [each[setting][rows] for each in predictions]
                probas = [each[setting][rows] for each in probabilities]
                values[setting] = self.score(part, codes, probas)
            return values

        values = scores(data, slice(None))
        kept = _jackknife_rows(truth[0]) if wants_errors else []
        if not kept:
            return Scores(values, np.zeros(shape))
        partial = np.array([scores(data.take(rows), rows) for rows in kept])
        return Scores(values, np.sqrt(len(kept) - 1) * partial.std(axis=0))

    def _cached_estimator(
        self, part: ValidationData, predictions: list[Array], probas: list[Floats]
    ) -> Any:
        """Return a stand-in that gives these outputs for `part`, in scikit-learn's shapes."""
        classes, joined = None, predictions[0]
        if self.classes:
            labels = [names[codes] for names, codes in zip(self.classes, predictions, strict=True)]
            classes, joined = _unwrap(self.classes), np.column_stack(labels)
        outputs = {"predict": joined.reshape(part.y.shape)}
        if probas:
            outputs["predict_proba"] = _unwrap(probas)
        return make_cached_estimator(part.X, outputs, classes)

    def score(self, part: ValidationData, predictions: list[Array], probas: list[Floats]) -> float:
        """Return the score of one setting, from each output's predictions and probabilities.

        A predicted class is given as its position in `classes`.
        """
        if part.sample_weight is not None and not part.sample_weight.all():
            # A scorer that takes no weights, or that lists the classes, would count these rows.
            kept = np.flatnonzero(part.sample_weight)
            part = part.take(kept)
            predictions, probas = ([one[kept] for one in each] for each in (predictions, probas))
        estimator = self._cached_estimator(part, predictions, probas)
        if part.sample_weight is None or not self._takes_weights:
            return float(self._score(estimator, part.X, part.y))
        return float(self._score(estimator, part.X, part.y, sample_weight=part.sample_weight))


def _unwrap(by_output: list[Array]) -> Any:
    """Return the array of a single output by itself, and those of several as a list."""
    return by_output if len(by_output) > 1 else by_output[0]


def _jackknife_rows(truth: TrainingTargets) -> list[Positions]:
    """Return the rows that remain as each part is left out in turn. Every class keeps a row."""
    rows = np.random.default_rng(0).permutation(truth.n_rows)
    if truth.sample_weight is not None:
        rows = rows[truth.sample_weight[rows] > 0]
    if truth.labels is not None:
        rows = rows[np.argsort(truth.labels[rows], kind="stable")]
        rows = rows[np.bincount(truth.labels[rows])[truth.labels[rows]] > 1]
    if len(rows) < 3:  # some scores need two rows
        return []
    parts = min(_JACKKNIFE_PARTS, len(rows))
    return [np.delete(np.arange(truth.n_rows), rows[part::parts]) for part in range(parts)]
