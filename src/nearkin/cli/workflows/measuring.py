"""The error of some predictions, as `fit` and `evaluate` both measure it."""

from dataclasses import dataclass

import numpy as np

from nearkin._typing import Array, Positions
from nearkin.evaluation.estimate import ErrorEstimate, judge
from nearkin.evaluation.out_of_fold import HeldOut

LEVEL = 0.95


@dataclass(frozen=True)
class HeldOutError:
    """Its fields are the keys of `error`, in the commands' JSON and in a model file's notes."""

    measure: str  # "misclassification_rate" or "rmse"
    value: float
    low: float
    high: float
    level: float
    test_rows: int
    constant_guess: float  # always the commonest class, or the mean
    # Only `fit` has these.
    training: float | None = None  # of the final model, on its own rows
    linear_model: float | None = None  # None for a folder, or a table of distances
    held_out_by: str | None = None  # "random", "groups", "time" or "validation"
    folds: int | None = None


def measure_of(is_classification: bool) -> str:
    return "misclassification_rate" if is_classification else "rmse"


def error_of(
    held: HeldOut, y: Array, is_classification: bool, groups: Positions | None
) -> ErrorEstimate:
    # Without groups, rows that come in order would be taken for a time series.
    groups = np.arange(len(y)) if groups is None else groups
    return judge(held, None, y, is_classification, groups, level=LEVEL)


def as_one_fold(predictions: Array) -> HeldOut:
    rows = np.arange(len(predictions))
    return HeldOut(rows, np.zeros_like(rows), {"predict": predictions})
