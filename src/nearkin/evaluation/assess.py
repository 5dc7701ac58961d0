"""The error of a fitted model on held-out rows, beside the errors of simple baselines.

Rows are held out at random, by group or by time, or they come as a validation set. In
cross-validation, each fold fits a fresh copy of the model, which tunes itself again without the
fold's test rows. So the score that chose a model's settings is never reported as its error.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from nearkin._typing import Array, Positions
from nearkin.evaluation import baselines, confidence
from nearkin.evaluation.measures import (
    LEVEL,
    HeldOutError,
    as_one_fold,
    held_out_error,
    measure_name,
)
from nearkin.evaluation.out_of_fold import OutOfFold, predict_out_of_fold, take_rows
from nearkin.model_selection import progress
from nearkin.model_selection.folds import Fold, shuffled_folds
from nearkin.model_selection.forward_folds import ForwardFolds, until_enough

FOLDS = 5
# This many test rows fix an error rate to within one percentage point, with 95% confidence.
ENOUGH_ROWS = 10_000


class Dataset(NamedTuple):
    """Rows with known targets. At most one of `groups` and `times` is given."""

    X: Any  # a data frame or an array
    y: Array  # of shape (n,)
    groups: Positions | None = None  # numbered from 0
    times: Positions | None = None  # dense ranks from 0, so rows at one time share a rank

    @property
    def held_out_by(self) -> str:
        return "time" if self.times is not None else "random" if self.groups is None else "groups"

    @property
    def fit_groups(self) -> Positions | None:
        """The `groups` argument of the model's `fit`: rows that its tuning must keep together."""
        return self.groups if self.times is None else self.times


class Assessment(NamedTuple):
    """A held-out error, and the predictions from which it was measured."""

    error: HeldOutError
    rows: Positions  # the held-out rows, in the validation set or else in the training set
    predictions: Array


def outer_folds(data: Dataset, is_classification: bool, seed: int = 0) -> list[Fold]:
    """Return the folds on which the error is measured. A large table needs only the first few."""
    if data.times is not None:
        return list(ForwardFolds(ENOUGH_ROWS).split(None, None, data.times))
    labels = data.y if is_classification else None
    folds = shuffled_folds(len(data.y), FOLDS, labels, data.groups, seed)
    return list(until_enough(folds, ENOUGH_ROWS, data.groups))


def assess(
    model: Any, training: Dataset, validation: Dataset | None = None, seed: int = 0
) -> Assessment:
    """Measure a model's error on `validation`, or without it by cross-validation on `training`.

    `model` is a nearkin classifier or regressor that was fitted on `training`. It is not changed.
    """
    is_classification, used = is_classifier(model), _rows_used_by(model, len(training.y))
    others = {"constant_guess": baselines.constant_guess(is_classification)}
    if not get_tags(model).input_tags.pairwise:
        others["linear_model"] = baselines.linear_model(is_classification)

    if validation:
        y, clusters, n_folds = validation.y, validation.groups, 1
        held_out = {"model": as_one_fold(model.predict(validation.X))}
        with warnings.catch_warnings(action="ignore"):
            for name, baseline in others.items():
                baseline.fit(take_rows(training.X, used), training.y[used])
                held_out[name] = as_one_fold(baseline.predict(validation.X))
    else:
        folds = outer_folds(training, is_classification, seed)
        folds = [Fold(*(side[np.isin(side, used)] for side in fold)) for fold in folds]
        folds = [fold for fold in folds if len(fold.train) and len(fold.test)]
        held_out = _cross_predict({"model": model, **others}, training, folds)
        y, clusters, n_folds = training.y, training.groups, len(folds)
        if training.times is not None:
            clusters = confidence.time_blocks(training.times, held_out["model"].rows)

    tested = held_out["model"]
    error = HeldOutError(
        measure_name(is_classification),
        *held_out_error(tested, y, is_classification, clusters),
        level=LEVEL,
        test_rows=len(tested.rows),
        training=_training_error(model, training, used, seed),
        held_out_by="validation" if validation else training.held_out_by,
        folds=n_folds,
        **{
            name: held_out_error(held_out[name], y, is_classification, clusters).error
            for name in others
        },
    )
    return Assessment(error, tested.rows, tested.predictions)


def _rows_used_by(model: Any, n_rows: int) -> Positions:
    """Return the training rows that the model kept, since only those should be tested.

    An automatic model drops the rows whose target is a code for a missing value, such as -999.
    """
    if model._describe().n_rows == n_rows:
        return np.arange(n_rows)
    return model._reference_set().positions


def _training_error(model: Any, training: Dataset, used: Positions, seed: int) -> float:
    rows = np.random.default_rng(seed).permutation(used)[:ENOUGH_ROWS]
    with warnings.catch_warnings(action="ignore"):
        predictions = as_one_fold(model.predict(take_rows(training.X, rows)))
    return held_out_error(predictions, training.y[rows], is_classifier(model), None).error


def _cross_predict(
    estimators: dict[str, Any], data: Dataset, folds: list[Fold]
) -> dict[str, OutOfFold]:
    """Return each estimator's out-of-fold predictions."""
    X, y = data.X, data.y
    parts: dict[str, list[Array]] = {name: [] for name in estimators}
    # The fit on all rows gave the warnings that matter, and was step 0 of the progress.
    with warnings.catch_warnings(action="ignore"):
        for number, fold in enumerate(folds, 1):
            has_one_value = (y[fold.train] == y[fold.train[0]]).all()  # as with a very rare class
            with progress.step(number, 1 + len(folds)):
                for name, estimator in estimators.items():
                    if has_one_value:
                        estimator = baselines.constant_guess(is_classifier(estimator))
                    part = predict_out_of_fold(estimator, X, y, [fold], data.fit_groups)
                    parts[name].append(part.predictions)
    rows = np.concatenate([fold.test for fold in folds])
    numbers = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    return {
        name: OutOfFold(rows, numbers, {"predict": np.concatenate(predictions)})
        for name, predictions in parts.items()
    }
