"""The input of the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from nearkin._typing import Array, Positions
from nearkin.evaluation.measures import HeldOutError


class Rows(NamedTuple):
    """A table with known targets."""

    source: str  # the table's name
    X: pl.DataFrame
    y: Array
    names: Sequence[Any] | Array  # by which the reader finds each row


@dataclass(frozen=True)
class Findings:
    """A fitted model, its data and its held-out predictions: all that a report is made from."""

    model: Any  # fitted on `training`
    target: str
    training: Rows
    validation: Rows | None
    # The next three are the fields of an `Assessment`.
    error: HeldOutError
    held_out: Positions  # among the `tested` rows
    predictions: Array  # for those rows, by models that had not seen them
    # Each column's name, how it was read, and its count of missing values (None if left out).
    columns: Sequence[tuple[str, str, int | None]]
    facts: Sequence[tuple[str, str]] = ()  # labelled lines on what the model chose
    warnings: Sequence[str] = ()
    unit: str = ""  # of the target: $, %, kg

    @property
    def tested(self) -> Rows:
        """The table from which the held-out rows come."""
        return self.validation or self.training

    @property
    def truth(self) -> Array:
        """The true targets of the held-out rows."""
        return self.tested.y[self.held_out]

    @property
    def is_classification(self) -> bool:
        return self.model._describe().task == "classification"
