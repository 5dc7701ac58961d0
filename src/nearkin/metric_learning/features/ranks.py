"""An ordered category's rank, beside the coordinates that it would have without an order.

Those stay, so an order that means nothing, as that of a Polars Enum often does, adds only one
useless coordinate.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Floats
from nearkin.metric_learning.features.base import ColumnFeatures, FittedColumn
from nearkin.metric_learning.features.target_means import TargetMeans, high_cardinality_columns
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing import Table
from nearkin.preprocessing.categories import NO_CODE, Categories
from nearkin.preprocessing.codebook import Codebook

_MIN_LEVELS = 3  # two are as far apart with an order as without


@dataclass(frozen=True, eq=False)
class Ranks(ColumnFeatures):
    """The standardised rank of each level, even of one that no training row has."""

    kind: ClassVar[str] = "ranks"
    replaces_encoding: ClassVar[bool] = False

    levels: Categories  # in their order
    ranks: Floats  # of each level, and last 0, the mean, for a missing or unknown one

    @property
    def suffixes(self) -> list[str]:
        return ["rank"]

    def apply(self, table: Table, column: int) -> Floats:
        return self.ranks[self.levels.codes(table, column), None]

    def store(self) -> State:
        return {"levels": list(self.levels.texts), "ranks": self.ranks}

    @classmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        require(column in codebook.categories, "a column of numbers has ranks by category")
        texts = tuple(state.items("levels", str))
        return cls(Categories(texts, False, True), state.array("ranks", "f", len(texts) + 1))


@dataclass(frozen=True, eq=False)
class RanksAndMeans(ColumnFeatures):
    """The rank and the target means, for a column with too many levels for one-hot encoding."""

    kind = "ranks_and_means"

    ranks: Ranks
    means: TargetMeans

    @property
    def suffixes(self) -> list[str]:
        return self.ranks.suffixes + self.means.suffixes

    def apply(self, table: Table, column: int) -> Floats:
        return np.hstack([self.ranks.apply(table, column), self.means.apply(table, column)])

    def store(self) -> State:
        return self.ranks.store() | self.means.store()

    @classmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        arguments = state, codebook, column
        return cls(Ranks.restore(*arguments), TargetMeans.restore(*arguments))


def fit_ranks(
    training: TrainingSet, column: int, random: np.random.RandomState
) -> FittedColumn | None:
    """Fit the ranks of a category column, if its type gives an order."""
    table = training.table
    if column not in table.labels or len(order := table.labels[column].order) < _MIN_LEVELS:
        return None
    levels = Categories(order, False, True)
    codes = levels.codes(table, column)
    if len(np.unique(seen := codes[codes != NO_CODE])) < 2:
        return None
    ranks = Ranks(levels, np.r_[(np.arange(len(order)) - seen.mean()) / seen.std(), 0])
    rows = ranks.ranks[codes, None]
    if not high_cardinality_columns(table, [column]):
        return FittedColumn(ranks, rows)
    means, row_means = TargetMeans.fit(training, column, random)
    assert isinstance(means, TargetMeans)
    return FittedColumn(RanksAndMeans(ranks, means), np.hstack([rows, row_means]))
