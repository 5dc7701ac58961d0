"""Rows that are not numbers, such as strings or graphs, for a user's kernel function."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from nearkin._typing import Positions


@dataclass(frozen=True, eq=False)
class ObjectRows:
    """A list, array or data frame of any objects, with an array's length, shape and indexing."""

    items: Any

    def __len__(self) -> int:
        return len(self.items)

    @property
    def size(self) -> int:
        return len(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self),)

    def __getitem__(self, rows: slice | Positions) -> "ObjectRows":
        positions = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return ObjectRows(_safe_indexing(self.items, positions))


def holds_objects(X: Any) -> bool:
    """Return whether X is a sequence of anything but equally long rows of numbers."""
    if sparse.issparse(X) or isinstance(X, str) or not hasattr(X, "__len__"):
        return False
    try:
        values = np.asarray(X)
    except ValueError:  # rows of unequal lengths
        return True
    if values.ndim != 2:
        return True
    if values.dtype == object:
        return not all(isinstance(value, Real | np.bool_) for value in values.flat)
    return values.dtype.kind not in "biuf"
