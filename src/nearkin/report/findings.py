"""All that a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
from sklearn.base import is_classifier

from nearkin._typing import Array, Positions


class ColumnReading(NamedTuple):
    name: str
    reading: str  # such as "category, 3 values"
    missing: int | None  # None if the column was left out


class Errors(NamedTuple):
    """Shares of wrong answers, or root mean square errors."""

    model: float
    low: float
    high: float
    level: float
    training: float
    constant_guess: float
    linear_model: float | None


class Rows(NamedTuple):
    source: str
    X: pl.DataFrame
    y: Array
    names: Sequence[Any] | Array  # by which the reader finds each row


@dataclass(frozen=True)
class Findings:
    model: Any  # fitted on `training`
    target: str
    training: Rows
    validation: Rows | None
    held_out_by: str  # "random", "groups", "time" or "validation"
    held: Positions  # among the `judged` rows
    predictions: Array  # for those, by models that had not seen them
    errors: Errors
    columns: Sequence[ColumnReading]
    facts: Sequence[tuple[str, str]] = ()  # labelled lines on what the model chose
    warnings: Sequence[str] = ()
    unit: str = ""  # of the target: $, %, kg

    @property
    def judged(self) -> Rows:
        return self.validation or self.training

    @property
    def truth(self) -> Array:
        return self.judged.y[self.held]

    @property
    def is_classification(self) -> bool:
        return bool(is_classifier(self.model))
