"""A category column with many values, as the mean target of each value (see `target_encoding`)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Floats
from nearkin.metric_learning.features.base import ColumnFeatures, FittedColumn
from nearkin.metric_learning.target_encoding import MAX_TARGET_MEANS, fit_target_means
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing import Table
from nearkin.preprocessing.categories import Categories
from nearkin.preprocessing.codebook import Codebook

_MAX_ONE_HOT_CATEGORIES = 32
_MAX_VALUES = 1 << 24  # rows x coordinates; beyond it, smaller columns are target encoded too


@dataclass(frozen=True, eq=False)
class TargetMeans(ColumnFeatures):
    """The mean targets of each category."""

    kind = "target_means"

    categories: Categories
    means: Floats  # a row for each category, and a last for a missing or unseen one

    @classmethod
    def fit(cls, training: TrainingSet, column: int, random: np.random.RandomState) -> FittedColumn:
        means, rows = fit_target_means(training, column, random)
        return FittedColumn(cls(Codebook.of(training.table).categories[column], means), rows)

    @property
    def suffixes(self) -> list[str]:
        return [f"mean{index}" for index in range(self.means.shape[1])]

    def apply(self, table: Table, column: int) -> Floats:
        return self.means[self.categories.codes(table, column)]

    def store(self) -> State:
        return {"means": self.means}

    @classmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        require(column in codebook.categories, "a column of numbers has means by category")
        categories = codebook.categories[column]
        return cls(categories, state.array("means", "f", len(categories.texts) + 1, None))


def high_cardinality_columns(table: Table, among: list[int]) -> list[int]:
    """Return those of these category columns that have too many values for one-hot encoding."""
    counts = {column: len(np.unique(table.values[:, column])) for column in among}
    width, columns = len(table.kinds), []
    for column in sorted(counts, key=lambda column: counts[column]):
        width += counts[column]
        is_too_wide = width * len(table) > _MAX_VALUES and counts[column] > MAX_TARGET_MEANS
        if counts[column] > _MAX_ONE_HOT_CATEGORIES or is_too_wide:
            columns.append(column)
    return sorted(columns)
