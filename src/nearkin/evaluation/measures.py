"""Measures of held-out predictions: their error, their confusion counts and their coverage."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from nearkin._typing import Array, Positions
from nearkin.evaluation.estimate import ErrorEstimate, score_out_of_fold
from nearkin.evaluation.out_of_fold import OutOfFold

LEVEL = 0.95


@dataclass(frozen=True)
class HeldOutError:
    """A model's error on held-out rows, its confidence interval, and the errors of baselines.

    The fields are the keys of `error` in the commands' JSON and in a model file's notes, so they
    keep their names for good.
    """

    measure: str  # "misclassification_rate" or "rmse"
    value: float
    low: float
    high: float
    level: float
    test_rows: int
    constant_guess: float  # the error of always predicting the commonest class, or the mean
    # The rest are known only if the training data was at hand.
    training: float | None = None  # the error of the final model on its own training rows
    linear_model: float | None = None  # None for a folder of files, or a table of distances
    held_out_by: str | None = None  # "random", "groups", "time" or "validation"
    folds: int | None = None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Read the error from a model file's notes. Keys from a later release are ignored."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})

    @property
    def is_classification(self) -> bool:
        return self.measure != "rmse"


def measure_name(is_classification: bool) -> str:
    return "misclassification_rate" if is_classification else "rmse"


def as_one_fold(predictions: Array) -> OutOfFold:
    """Wrap the predictions for all rows of a test set, in their order."""
    rows = np.arange(len(predictions))
    return OutOfFold(rows, np.zeros_like(rows), {"predict": predictions})


def held_out_error(
    held_out: OutOfFold, y: Array, is_classification: bool, groups: Positions | None
) -> ErrorEstimate:
    """Return the misclassification rate or RMSE. Rows are independent unless they share a group."""
    # Without groups, rows that come in order would be taken for a time series.
    groups = np.arange(len(y)) if groups is None else groups
    return score_out_of_fold(held_out, None, y, is_classification, groups, level=LEVEL)


def error_on_test_set(
    predictions: Array, y: Array, is_classification: bool, groups: Positions | None
) -> HeldOutError:
    """Return the error of predictions for a test set, beside that of its best constant guess."""
    constant = Counter(y.tolist()).most_common(1)[0][0] if is_classification else y.mean()
    model, baseline = (
        held_out_error(as_one_fold(each), y, is_classification, groups)
        for each in (predictions, np.full(len(y), constant))
    )
    return HeldOutError(measure_name(is_classification), *model, LEVEL, len(y), baseline.error)


def confusion_counts(y: Array, predictions: Array) -> dict[str, dict[str, int]]:
    """Count the rows by true class, and then by predicted class. Counts of 0 are left out."""
    counts: dict[str, dict[str, int]] = {}
    pairs = Counter(zip(y.tolist(), predictions.tolist(), strict=True))
    for (actual, predicted), count in sorted(pairs.items()):
        counts.setdefault(actual, {})[predicted] = count
    return counts


def coverage(model: Any, X: Any, y: Array, level: float) -> float:
    """Return the share of rows whose prediction interval, or set of classes, holds the truth."""
    if is_classifier(model):
        is_true = y.astype(str)[:, None] == model.classes_.astype(str)
        return float((model.predict_set(X, level) & is_true).any(axis=1).mean())
    low, high = model.predict_interval(X, level).T
    return float(np.mean((low <= y) & (y <= high)))
