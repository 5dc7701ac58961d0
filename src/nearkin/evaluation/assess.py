"""The error of a fitted model on held-out rows, beside the errors of simple baselines.

Rows are held out at random, by group or by time, or they come as a validation set. In
cross-validation, each fold fits a fresh copy of the model, which tunes itself again without the
fold's test rows. So the score that chose a model's settings is never reported as its error.
"""

import warnings
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation import baselines, confidence
from nearkin.evaluation.decision import DecisionOutcome, DecisionRule, measure_decisions
from nearkin.evaluation.importance import ColumnShuffler, Importance
from nearkin.evaluation.measures import (
    LEVEL,
    HeldOutError,
    Truth,
    held_out_error,
    measure_name,
    rmse_gain_interval,
)
from nearkin.evaluation.out_of_fold import fit_folds, held_out_queries, take_rows, weight_arguments
from nearkin.evaluation.predictions import Predictions, predict_once
from nearkin.evaluation.ranking import Ranking, measure_ranking, positive_class
from nearkin.evaluation.verdict import MissedClass, Verdict, most_missed_class
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold, held_out_rows, shuffled_folds
from nearkin.model_selection.forward_folds import ForwardFolds, until_enough
from nearkin.preprocessing.extreme_warnings import already_checked

FOLDS = 5
# This many test rows fix an error rate to within one percentage point, with 95% confidence.
ENOUGH_ROWS = 10_000


class Dataset(NamedTuple):
    """Rows with known targets. At most one of `groups` and `times` is given."""

    X: Any  # a data frame or an array
    y: Array  # of shape (n,)
    groups: Positions | None = None  # numbered from 0
    times: Positions | None = None  # dense ranks from 0, so rows at one time share a rank
    weights: Floats | None = None  # of the rows, in fitting and in every measure; 0 leaves one out

    @property
    def held_out_by(self) -> str:
        return "time" if self.times is not None else "random" if self.groups is None else "groups"

    @property
    def fit_groups(self) -> Positions | None:
        """The `groups` argument of the model's `fit`: rows that its tuning must keep together."""
        return self.groups if self.times is None else self.times


class Assessment(NamedTuple):
    """The measures of a model on held-out rows, and the predictions from which they came."""

    error: HeldOutError
    rows: Positions  # the held-out rows, in the validation set or else in the training set
    predictions: Array  # under a decision rule, its decisions
    probabilities: Floats | None = None  # with a column for each of the model's `classes_`
    ranking: Ranking | None = None
    outcome: DecisionOutcome | None = None  # of the decision rule
    missed_class: MissedClass | None = None
    importances: list[Importance] | None = None  # the largest first
    weights: Floats | None = None  # of the held-out rows

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(self.error, self.ranking, self.outcome)

    def notes(self) -> dict[str, Any]:
        """Return the measures as plain values, under their keys in JSON and in a model's notes."""
        records = {
            "error": self.error,
            "ranking": self.ranking,
            "decision_outcome": self.outcome,
            "missed_class": self.missed_class,
        }
        notes: dict[str, Any] = {key: asdict(each) for key, each in records.items() if each}
        if self.importances:
            notes["importances"] = list(map(asdict, self.importances))
        return notes


def outer_folds(data: Dataset, is_classification: bool, seed: int = 0) -> list[Fold]:
    """Return the folds on which the error is measured. A large table needs only the first few."""
    if data.times is not None:
        return list(ForwardFolds(ENOUGH_ROWS).split(None, None, data.times))
    labels = data.y if is_classification else None
    folds = shuffled_folds(len(data.y), FOLDS, labels, data.groups, seed)
    return list(until_enough(folds, ENOUGH_ROWS, data.groups))


def assess(
    model: Any,
    training: Dataset,
    validation: Dataset | None = None,
    seed: int = 0,
    *,
    rule: DecisionRule | None = None,
    positive: Any = None,
    importances: bool = False,
) -> Assessment:
    """Measure a model on `validation`, or without it by cross-validation on `training`.

    `model` is a nearkin classifier or regressor that was fitted on `training`. It is not changed.
    `positive` names the class whose ranking is measured: by default the rule's, or else the rarer
    of two. `importances` asks what each column is worth, if the model and the table allow that.
    """
    is_classification, classes = is_classifier(model), getattr(model, "classes_", None)
    used = _with_weight(_rows_used_by(model, len(training.y)), training)
    if (rule or positive is not None) and not hasattr(model, "predict_proba"):
        raise ValueError(
            f"A positive class or a threshold needs probabilities, which this "
            f"{type(model).__name__} does not give."
        )
    if classes is not None:
        positive = positive_class(training.y[used], classes, rule.positive if rule else positive)
    rule = rule and replace(rule, positive=positive)
    estimators = {"model": model, "constant_guess": baselines.constant_guess(is_classification)}
    if not get_tags(model).input_tags.pairwise:
        text = model._describe().text_columns if hasattr(model, "_describe") else ()
        estimators["linear_model"] = baselines.linear_model(is_classification, text)

    tested = validation or training
    folds = [Fold(used, _with_weight(np.arange(len(tested.y)), tested))]
    if not validation:
        folds = outer_folds(training, is_classification, seed)
        folds = [Fold(*(side[np.isin(side, used)] for side in fold)) for fold in folds]
        folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
    rows = held_out_rows(folds)
    clusters = tested.groups if tested.times is None else confidence.time_blocks(tested.times, rows)
    truth, shuffler = Truth(tested.y, clusters, tested.weights), None
    if importances and ColumnShuffler.suits(model, tested.X):
        shuffler = ColumnShuffler(tested.X, truth, len(rows), seed)
    if validation:
        held_out = _predict_validation(estimators, training, validation.X, folds[0], shuffler)
    else:
        held_out = _cross_predict(estimators, training, folds, shuffler)

    found = assess_predictions(
        held_out["model"],
        truth.take(rows),
        classes,
        positive,
        rule,
        constant=held_out["constant_guess"],
        linear=held_out.get("linear_model"),
    )
    error = replace(
        found.error,
        training=_training_error(model, training, used, rule, seed),
        held_out_by="validation" if validation else training.held_out_by,
        folds=len(folds),
    )
    return found._replace(
        error=error, rows=rows, importances=shuffler.importances() if shuffler else None
    )


def assess_predictions(
    predicted: Predictions,
    truth: Truth,
    classes: Array | None,
    positive: str | None = None,
    rule: DecisionRule | None = None,
    *,
    constant: Predictions | None = None,
    linear: Predictions | None = None,
) -> Assessment:
    """Measure the predictions for some test rows. `classes` is None if they are numbers.

    Without the `constant` baseline's predictions, it is the best constant guess for these rows.
    """
    is_classification = classes is not None
    constant = constant or Predictions(baselines.best_constant(truth, is_classification))
    labels = predicted.decided(rule, classes)

    def error_of(predictions: Array) -> float:
        return held_out_error(predictions, truth, is_classification).error

    error = HeldOutError(
        measure_name(is_classification),
        *held_out_error(labels, truth, is_classification),
        level=LEVEL,
        test_rows=len(labels),
        constant_guess=error_of(constant.labels),
        linear_model=error_of(linear.decided(rule, classes)) if linear else None,
        weighted=truth.weights is not None,
    )
    if not is_classification:
        low, high = rmse_gain_interval(labels, constant.labels, truth)
        error = replace(error, gain_low=low, gain_high=high)
    ranking = None
    if classes is not None and predicted.probabilities is not None:
        others = constant.probabilities, linear.probabilities if linear else None
        ranking = measure_ranking(truth, classes, predicted.probabilities, positive, *others)
    return Assessment(
        error,
        np.arange(len(labels)),
        labels,
        predicted.probabilities,
        ranking,
        measure_decisions(rule, truth, labels) if rule else None,
        # A rule gives up rows of one class for another on purpose, and its outcome says how many.
        most_missed_class(truth.y, labels) if is_classification and not rule else None,
        weights=truth.weights,
    )


def _with_weight(rows: Positions, data: Dataset) -> Positions:
    return rows if data.weights is None else rows[data.weights[rows] > 0]


def _rows_used_by(model: Any, n_rows: int) -> Positions:
    """Return the training rows that the model kept, since only those should be tested.

    An automatic model drops the rows whose target is a code for a missing value, such as -999.
    """
    if model._describe().n_rows == n_rows:
        return np.arange(n_rows)
    return model._reference_set().positions


def _training_error(
    model: Any, training: Dataset, used: Positions, rule: DecisionRule | None, seed: int
) -> float:
    rows = np.random.default_rng(seed).permutation(used)[:ENOUGH_ROWS]
    with warnings.catch_warnings(action="ignore"):
        queries = take_rows(training.X, rows)
        predictions = rule.apply(model, queries) if rule else np.ravel(model.predict(queries))
    truth = Truth(training.y, weights=training.weights).take(rows)
    return held_out_error(predictions, truth, is_classifier(model)).error


def _predict_validation(
    estimators: dict[str, Any], data: Dataset, X: Any, fold: Fold, shuffler: ColumnShuffler | None
) -> dict[str, Predictions]:
    """Return each estimator's predictions for the rows `fold.test` of X. The model is fitted."""
    model, (train, test) = estimators["model"], fold
    classes, queries = getattr(model, "classes_", None), take_rows(X, test)
    weights = None if data.weights is None else data.weights[train]
    held_out = {"model": predict_once(model, X, classes).take(test)}
    with warnings.catch_warnings(action="ignore"), already_checked():
        for name, baseline in estimators.items():
            if baseline is not model:
                extras = weight_arguments(baseline, weights)
                fitted = clone(baseline).fit(take_rows(data.X, train), data.y[train], **extras)
                held_out[name] = predict_once(fitted, queries, classes)
        if shuffler:
            shuffler.add(model, test)
    return held_out


def _cross_predict(
    estimators: dict[str, Any], data: Dataset, folds: list[Fold], shuffler: ColumnShuffler | None
) -> dict[str, Predictions]:
    """Return each estimator's predictions for the folds' test rows, one fold after another."""
    X, y, classes = data.X, data.y, getattr(estimators["model"], "classes_", None)
    parts: dict[str, list[Predictions]] = {name: [] for name in estimators}
    # The fit on all rows gave the warnings that matter, and was step 0 of the progress.
    with warnings.catch_warnings(action="ignore"):
        for number, fold in enumerate(folds, 1):
            with progress.step(number, 1 + len(folds)):
                for name, estimator in estimators.items():
                    estimator = _for_targets(estimator, y[fold.train])
                    ((fitted, queries, test),) = fit_folds(
                        estimator, X, y, [fold], data.fit_groups, data.weights
                    )
                    with held_out_queries(queries, test):
                        parts[name].append(predict_once(fitted, queries, classes))
                        if shuffler and name == "model":
                            shuffler.add(fitted, test)
    return {name: Predictions.joined(each) for name, each in parts.items()}


def _for_targets(estimator: Any, y: Array) -> Any:
    """Return an estimator that can be fitted on a fold's targets, which may lack a rare class."""
    if (y == y[0]).all():
        return baselines.constant_guess(is_classifier(estimator))
    if isinstance(given := getattr(estimator, "class_weight", None), dict):
        present = set(y.tolist())
        weights = {label: weight for label, weight in given.items() if label in present}
        return clone(estimator).set_params(class_weight=weights or None)
    return estimator
