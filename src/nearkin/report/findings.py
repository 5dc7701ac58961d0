"""The input of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation.assess import Assessment
from nearkin.evaluation.decision import DecisionRule
from nearkin.evaluation.measures import class_indicators


class Rows(NamedTuple):
    """A table with known targets."""

    source: str | None  # the name of its file
    X: pl.DataFrame
    y: Array
    names: Sequence[Any] | Array  # by which the reader finds each row
    kept: pl.DataFrame | None = None  # columns that are shown, but are no features
    groups: Positions | None = None  # these two as in a `Dataset`
    times: Positions | None = None

    def cells(self, row: int) -> dict[str, Any]:
        """Return the values of a row, by column."""
        frames = [each for each in (self.kept, self.X) if each is not None and each.width]
        return {name: cell for each in frames for name, cell in each.row(row, named=True).items()}


@dataclass(frozen=True)
class Findings:
    """A fitted model, its data and its held-out predictions: all that a report is made from."""

    model: Any  # an automatic or tuned model, fitted on `training`
    target: str
    training: Rows
    validation: Rows | None
    assessment: Assessment
    # Each column's name, how it was read, and its count of missing values (None if left out).
    columns: Sequence[tuple[str, str, int | None]]
    rule: DecisionRule | None = None  # the one that was assessed
    warnings: Sequence[str] = ()
    units: Mapping[str, str] = field(default_factory=dict)  # of columns and the target: $, %, kg
    task_remark: str = ""  # why it is classification or regression, if that was guessed

    @property
    def tested(self) -> Rows:
        """The table from which the held-out rows come."""
        return self.validation or self.training

    @property
    def truth(self) -> Array:
        """The true targets of the held-out rows."""
        return self.tested.y[self.assessment.rows]

    @property
    def is_class(self) -> Array:
        """Whether each held-out row is of each of the model's classes."""
        return class_indicators(self.truth, self.model.classes_)

    @property
    def weights(self) -> Floats:
        """The weights of the held-out rows, which are 1 if none were given."""
        found = self.assessment
        return np.ones(len(found.rows)) if found.weights is None else found.weights

    @property
    def unit(self) -> str:
        return self.units.get(self.target, "")

    @property
    def is_classification(self) -> bool:
        return self.assessment.error.is_classification
