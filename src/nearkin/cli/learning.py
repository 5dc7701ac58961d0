"""Fits a model that tunes itself, and measures its error on rows that the tuning never saw."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ShuffleSplit
from sklearn.utils import get_tags

from nearkin._base import Array, Positions
from nearkin.cli.rewording import in_terms_of
from nearkin.cli.training import Training
from nearkin.tuning.inputs import placed_in_table
from nearkin.tuning.knn_cv import KNeighborsClassifierCV, KNeighborsRegressorCV

_FOLDS = 5
# This many rows fix an error rate to within one point in a hundred, 19 times out of 20.
_ENOUGH_ROWS = 10_000


@dataclass(frozen=True)
class HeldOutError:
    measure: str  # "misclassification_rate" or "rmse"
    model: float
    constant_guess: float  # always the commonest class, or the mean, of the other folds
    rows: int
    folds: int


def learn(training: Training, settings: dict[str, Any], seed: int) -> tuple[Any, HeldOutError]:
    """`settings` are the model's arguments; None leaves one at its default."""
    X, y = training.X, training.y.to_numpy()
    settings = {name: value for name, value in settings.items() if value is not None}
    largest_k = len(y) - math.ceil(len(y) / _FOLDS) - 1
    if (k := max(settings.get("n_neighbors", [1]))) > largest_k:
        raise ValueError(
            f"-k {k} is too large for {len(y):,} rows, as some are held out to choose and to "
            f"measure the error. Use {largest_k:,} at most."
        )
    if len(y) > _FOLDS * _ENOUGH_ROWS:  # leave-one-out would be slower and no surer
        settings["cv"] = ShuffleSplit(1, test_size=_ENOUGH_ROWS, random_state=seed % 2**32)

    model: Any
    if training.task == "classification":
        model, y = KNeighborsClassifierCV(**settings), y.astype(str)
    else:
        model = KNeighborsRegressorCV(**settings)
    with in_terms_of(training.table, training.positions, is_fitting=True):
        return model.fit(X, y), held_out_error(model, X, y, seed)


def deal_folds(y: Array, by_class: bool, seed: int) -> Positions:
    """Each row's fold. Rows are dealt out class by class, so that a rare class is spread too."""
    order = np.random.default_rng(seed).permutation(len(y))
    if by_class:
        order = order[np.argsort(y[order], kind="stable")]
    folds = np.empty(len(y), np.int64)
    folds[order] = np.arange(len(y)) % _FOLDS
    return folds


def _predict_held(model: Any, X: pl.DataFrame, y: Array, held: Array) -> Array:
    train, test = np.flatnonzero(~held), np.flatnonzero(held)
    if get_tags(model).input_tags.pairwise:
        X = X[:, train]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit on all rows gives those that matter
        with placed_in_table(X.columns, train):
            fitted = clone(model).fit(X[train], y[train])
        with placed_in_table(X.columns, test):
            return fitted.predict(X[test])


def held_out_error(model: Any, X: pl.DataFrame, y: Array, seed: int) -> HeldOutError:
    """Hold out one fold after another, and fit and tune a fresh copy of `model` on the rest."""
    by_class = is_classifier(model)
    if by_class:
        y = np.unique(y, return_inverse=True)[1]
    folds = deal_folds(y, by_class, seed)
    truths, predictions, guesses = [], [], []
    for fold in np.unique(folds):
        held = folds == fold
        predictions.append(_predict_held(model, X, y, held))
        guess = np.bincount(y[~held]).argmax() if by_class else y[~held].mean()
        guesses.append(np.full(held.sum(), guess))
        truths.append(y[held])
        if sum(map(len, truths)) >= _ENOUGH_ROWS:
            break

    truth = np.concatenate(truths)

    def error(parts: list[Array]) -> float:
        answers = np.concatenate(parts)
        if by_class:
            return float(np.mean(answers != truth))
        return float(np.hypot.reduce(answers - truth) / np.sqrt(len(truth)))

    measure = "misclassification_rate" if by_class else "rmse"
    return HeldOutError(measure, error(predictions), error(guesses), len(truth), len(truths))
