"""The interface by which one column gives coordinates of its own."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nearkin._state.fields import Fields, State
from nearkin._typing import Array
from nearkin.preprocessing import Table
from nearkin.preprocessing.codebook import Codebook


class ColumnFeatures(ABC):
    """The fitted map from the cells of one column to coordinates that spread by about 1.

    A row's coordinates depend on its cell in that column alone, and not on the other rows.
    """

    kind: ClassVar[str]  # its name in the model file, which is kept for good
    replaces_encoding: ClassVar[bool] = True  # otherwise the standard coordinates stay as well

    @property
    @abstractmethod
    def suffixes(self) -> list[str]:
        """A word for each coordinate, which follows the column's name in the coordinate's."""

    @property
    def width(self) -> int:
        return len(self.suffixes)

    @property
    def is_embedded(self) -> Array:
        """A mask of the coordinates that are parts of a vector, which is compared as a whole."""
        return np.zeros(self.width, bool)

    def embedding(self, column: int) -> int:
        """Return the first column of that vector. It is this one, unless the vector has several."""
        return column

    @abstractmethod
    def apply(self, table: Table, column: int) -> Array:
        """Return the finite coordinates of a column's cells, of shape (rows, width).

        The codebook has accepted the column's kind, which may be any if all cells are missing.
        """

    @abstractmethod
    def store(self) -> State:
        """Return the fields for the model file, other than ``kind`` and ``column``."""

    @classmethod
    @abstractmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        """Return the features that `store` gave these fields for, after checking them."""


class FittedColumn(NamedTuple):
    """A column's features, and their coordinates for the rows that they were fitted on."""

    features: ColumnFeatures
    rows: Array  # cross-fitted where they depend on the target, so not always what `apply` gives


class ProjectedFeatures(ColumnFeatures):
    """Predictions of the target, then components that form one vector, then a missing flag."""

    component_name: ClassVar[str]
    n_predictions: int
    marks_missing: bool

    @property
    @abstractmethod
    def n_projections(self) -> int:
        """The number of predictions and components."""

    @property
    def suffixes(self) -> list[str]:
        n_components = self.n_projections - self.n_predictions
        return [
            *(f"prediction{index}" for index in range(self.n_predictions)),
            *(f"{self.component_name}{index}" for index in range(n_components)),
            *["missing"] * self.marks_missing,
        ]

    @property
    def is_embedded(self) -> Array:
        positions = np.arange(self.width)
        return (positions >= self.n_predictions) & (positions < self.n_projections)
