"""The warnings and errors that all packages share."""

import sys
import warnings

_LIBRARIES = ("nearkin", "sklearn", "contextlib")


class NearkinWarning(UserWarning):
    """The base of every warning that nearkin gives."""


class LeakageWarning(NearkinWarning):
    """A table will flatter its model."""


class RowWarning(NearkinWarning):
    """Of some queries, the first being `row`. `complaint` holds "{row}" where it is to be named."""

    def __init__(self, complaint: str, row: int) -> None:
        super().__init__(complaint, row)
        self.complaint, self.row = complaint, row

    def __str__(self) -> str:
        return self.complaint.replace("{row}", f"row {self.row}")


class NoNeighborsWarning(RowWarning):
    """Some queries have no neighbour that votes."""


class RowError(ValueError):
    """A fault in one row or cell, which a caller that knows where the rows came from can rename.

    `complaint` holds "{row}" where `place` is to stand.
    """

    def __init__(self, complaint: str, place: str, row: int, column: int | None = None) -> None:
        super().__init__(complaint, place, row, column)
        self.complaint, self.place, self.row, self.column = complaint, place, row, column

    def __str__(self) -> str:
        return self.complaint.replace("{row}", self.place)


def warn(message: str | Warning, category: type[Warning] = NearkinWarning) -> None:
    """Give a warning that points at the user's own line, however deep the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
