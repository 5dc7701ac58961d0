"""What every layer shares: the classes of warnings and errors, and the names of array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Positions = NDArray[np.int64]


class NearkinWarning(UserWarning):
    """The base of every warning that nearkin gives."""


class RowError(ValueError):
    """A fault in one row or cell, which a caller that knows where the rows came from can rename.

    `complaint` holds "{row}" where `place` is to stand.
    """

    def __init__(self, complaint: str, place: str, row: int, column: int | None = None) -> None:
        super().__init__(complaint, place, row, column)
        self.complaint, self.place, self.row, self.column = complaint, place, row, column

    def __str__(self) -> str:
        return self.complaint.replace("{row}", self.place)
