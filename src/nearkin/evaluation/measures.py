"""Measures of held-out predictions: their error, their confusion counts and their coverage."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation.confidence import mean_interval
from nearkin.evaluation.estimate import RMSE, ErrorEstimate, error_rate, mean_loss

LEVEL = 0.95


@dataclass(frozen=True)
class Record:
    """Measures that are saved in a model file's notes, under the names of their fields."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Read the record from a model file's notes. Keys from a later release are ignored."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})


@dataclass(frozen=True)
class Truth:
    """The true targets of test rows. Rows are independent unless they share a cluster."""

    y: Array
    clusters: Array | None = None
    weights: Floats | None = None  # above 0

    @cached_property
    def ids(self) -> Positions:
        """The cluster of each row, numbered from 0."""
        keys = np.arange(len(self.y)) if self.clusters is None else self.clusters
        if not (ids := np.unique(keys, return_inverse=True)[1]).any():
            raise ValueError(
                f"Only one {'row' if self.clusters is None else 'group'} is tested, which gives no "
                "confidence interval. Test more."
            )
        return ids

    @cached_property
    def row_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def take(self, rows: Positions) -> "Truth":
        parts = (self.clusters, self.weights)
        return Truth(self.y[rows], *(None if part is None else part[rows] for part in parts))


@dataclass(frozen=True)
class HeldOutError(Record):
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
    weighted: bool = False  # whether rows count by their weights, in this and the other measures
    # The interval of `constant_guess` less `value`. None for classes, and in files from 0.1.0.
    gain_low: float | None = None
    gain_high: float | None = None

    @property
    def is_classification(self) -> bool:
        return self.measure != "rmse"


def measure_name(is_classification: bool) -> str:
    return "misclassification_rate" if is_classification else "rmse"


def held_out_error(predictions: Array, truth: Truth, is_classification: bool) -> ErrorEstimate:
    """Return the misclassification rate or the RMSE."""
    if is_classification:
        return error_rate(predictions != truth.y, truth.ids, LEVEL, truth.weights)
    return mean_loss(np.abs(predictions - truth.y)[:, None], RMSE, truth.ids, LEVEL, truth.weights)


def rmse_gain_interval(predictions: Array, baseline: Array, truth: Truth) -> tuple[float, float]:
    """Return the interval of the baseline's RMSE less the model's, from their paired misses.

    The interval of one RMSE would not do: a few outliers stretch its upper end past any baseline.
    """
    misses = np.abs([predictions - truth.y, baseline - truth.y])
    if not (unit := float(misses.max())):
        return 0.0, 0.0
    squares = (misses / unit) ** 2  # so that no square overflows
    low, high = mean_interval(squares[1] - squares[0], truth.ids, LEVEL, truth.weights)
    # The difference of two roots is that of their squares, over their sum.
    scale = unit / float(np.sqrt(np.average(squares, axis=1, weights=truth.weights)).sum())
    return low * scale, high * scale


def class_indicators(y: Array, classes: Array) -> Array:
    """Return whether each row is of each class. Labels are compared as text."""
    labels, codes = np.unique(y, return_inverse=True)
    return (labels.astype(str)[:, None] == classes.astype(str))[codes]


def confusion_counts(y: Array, predictions: Array) -> dict[str, dict[str, int]]:
    """Count the rows by true class, and then by predicted class. Counts of 0 are left out."""
    counts: dict[str, dict[str, int]] = {}
    pairs = Counter(zip(y.tolist(), predictions.tolist(), strict=True))
    for (actual, predicted), count in sorted(pairs.items()):
        counts.setdefault(actual, {})[predicted] = count
    return counts


def coverage(model: Any, X: Any, y: Array, level: float, per_class: bool = False) -> dict[str, Any]:
    """Return the share of rows whose interval, or set, holds the truth: `intervals` in JSON."""
    if not hasattr(model, "predict_set"):
        low, high = model.predict_interval(X, level).T
        return {"level": level, "coverage": float(np.mean((low <= y) & (y <= high)))}
    sets = model.predict_set(X, level, per_class=per_class)
    is_covered = (sets & class_indicators(y, model.classes_)).any(axis=1)
    labels, codes, counts = np.unique(y.astype(str), return_inverse=True, return_counts=True)
    shares = np.bincount(codes, is_covered) / counts
    return {
        "level": level,
        "coverage": float(is_covered.mean()),
        "by_class": dict(zip(labels.tolist(), shares.tolist(), strict=True)),
        "per_class": per_class,
        "mean_set_size": float(sets.sum(axis=1).mean()),
    }
