"""Any scikit-learn scorer, run on answers that are already known.

A scorer wants an estimator to call, so it gets a stand-in that replays one setting's answers. Where
there is one set of rows to judge on, the standard error comes from a jackknife: the score is taken
again with each of a few parts of the rows deleted.
"""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from nearkin._exceptions import warn
from nearkin._typing import Array, Floats, Positions
from nearkin.model_selection.cached_estimator import replaying
from nearkin.model_selection.vectorized_scores import Scores
from nearkin.models.neighbors.voting.knn import PredictionBatch
from nearkin.models.neighbors.voting.targets import TrainingTargets

_JACKKNIFE_PARTS = 5


class ValidationData(NamedTuple):
    """Rows to judge on, as the user gave them."""

    X: Any
    y: Array
    sample_weight: Floats | None

    def among(self, rows: Positions) -> "ValidationData":
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        return ValidationData(_safe_indexing(self.X, rows), self.y[rows], weights)


class Scorer:
    """A name or a function ``(estimator, X, y)``. `classes` lists each output's, if it has any."""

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
        """The memory in which `over` holds one setting's answers."""
        shares = sum(voters.n_classes for voters in truth) if self.wants_probabilities else 0
        return 8 * truth[0].n_rows * (shares + sum(voters.width for voters in truth))

    def over(
        self,
        batches: Iterable[PredictionBatch],
        shape: tuple[int, int],
        truth: list[TrainingTargets],
        judged: ValidationData,
        wants_errors: bool,
    ) -> Scores:
        """Score the answers for the rows `judged`."""
        predictions, probabilities = self._collect(batches, shape, truth)

        def scores(part: ValidationData, rows: Positions | slice) -> Floats:
            values = np.empty(shape)
            for setting in np.ndindex(shape):
                codes = [each[setting][rows] for each in predictions]
                shares = [each[setting][rows] for each in probabilities]
                values[setting] = self.of(part, codes, shares)
            return values

        values = scores(judged, slice(None))
        kept = _jackknife_rows(truth[0]) if wants_errors else []
        if not kept:
            return Scores(values, np.zeros(shape))
        partial = np.array([scores(judged.among(rows), rows) for rows in kept])
        return Scores(values, np.sqrt(len(kept) - 1) * partial.std(axis=0))

    def _collect(
        self,
        batches: Iterable[PredictionBatch],
        shape: tuple[int, int],
        truth: list[TrainingTargets],
    ) -> tuple[list[Array], list[Floats]]:
        """Each output's answers, (ks, weightings, rows, ...)."""
        size = (*shape, truth[0].n_rows)
        predictions: list[Array] = [
            np.empty(size, np.int32) if self.classes else np.empty((*size, voters.width - 1))
            for voters in truth
        ]
        probabilities = [
            np.empty((*size, voters.n_classes)) for voters in truth if self.wants_probabilities
        ]
        for answers in batches:
            where = (slice(None), answers.weighting, answers.queries)
            predictions[answers.output][where] = answers.predictions
            if answers.probabilities is not None:
                probabilities[answers.output][where] = answers.probabilities
        return predictions, probabilities

    def _replay(self, part: ValidationData, predictions: list[Array], shares: list[Floats]) -> Any:
        if not self.classes:
            return replaying(part.X, {"predict": predictions[0].reshape(part.y.shape)}, None)
        labels = [names[codes] for names, codes in zip(self.classes, predictions, strict=True)]
        answers: dict[str, Any] = {"predict": np.column_stack(labels).reshape(part.y.shape)}
        if shares:
            answers["predict_proba"] = shares if len(shares) > 1 else shares[0]
        return replaying(part.X, answers, self.classes if len(labels) > 1 else self.classes[0])

    def of(self, part: ValidationData, predictions: list[Array], shares: list[Floats]) -> float:
        """The score of each output's probabilities and predictions, with classes as positions."""
        if part.sample_weight is not None and not part.sample_weight.all():
            # A scorer that takes no weights, or that lists the classes, would count these rows.
            kept = np.flatnonzero(part.sample_weight)
            part = part.among(kept)
            predictions, shares = ([one[kept] for one in each] for each in (predictions, shares))
        replay = self._replay(part, predictions, shares)
        if part.sample_weight is None or not self._takes_weights:
            return float(self._score(replay, part.X, part.y))
        return float(self._score(replay, part.X, part.y, sample_weight=part.sample_weight))


def _jackknife_rows(truth: TrainingTargets) -> list[Positions]:
    """The rows that remain as each part is deleted in turn. No class ever vanishes."""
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
