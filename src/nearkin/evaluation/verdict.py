"""What a held-out error says about a model. The terminal and the HTML report put it into words."""

from typing import Any, Literal, NamedTuple

import numpy as np

from nearkin._typing import Array
from nearkin.evaluation.measures import HeldOutError

_FEW_ROWS = 50
_MIN_ROWS_PER_CLASS = 5


class Verdict(NamedTuple):
    """How a model compares with the baselines, given the confidence interval of its error."""

    beats_constant: Literal["clearly", "perhaps", "no"]
    linear_model_is: Literal["better", "similar", "worse"] | None  # None if there is none
    has_few_rows: bool  # too few were tested for the error to be precise

    @classmethod
    def of(cls, error: HeldOutError) -> "Verdict":
        constant, linear = error.constant_guess, error.linear_model
        verdict = cls(
            "no" if error.value >= constant else "perhaps" if error.high >= constant else "clearly",
            None,
            error.test_rows < _FEW_ROWS,
        )
        if linear is None:
            return verdict
        if error.low <= linear <= error.high:
            return verdict._replace(linear_model_is="similar")
        return verdict._replace(linear_model_is="better" if linear < error.low else "worse")


def most_missed_class(y: Array, predictions: Array) -> tuple[Any, int, int] | None:
    """Return the class with the lowest recall, if that is below one half.

    With it come the number of its rows that were predicted right, and the number that it has.
    Classes with very few rows are passed over.
    """
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    n_right = np.bincount(codes, predictions == y)
    recalls = np.where(counts >= _MIN_ROWS_PER_CLASS, n_right / counts, 1)
    worst = recalls.argmin()
    if recalls[worst] >= 0.5:
        return None
    return classes[worst], int(n_right[worst]), int(counts[worst])
