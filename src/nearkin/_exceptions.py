"""The warnings and errors that all packages share."""

import sys
import warnings

_LIBRARIES = ("nearkin", "sklearn", "contextlib")


class NearkinWarning(UserWarning):
    """The base class of every warning that nearkin gives.

    Examples
    --------
    This turns them into errors.

    >>> import warnings
    >>> import nearkin
    >>> with warnings.catch_warnings(action="error", category=nearkin.NearkinWarning):
    ...     encoder = nearkin.TableEncoder().fit([[1.0], [2.0]])
    """


class LeakageWarning(NearkinWarning):
    """The data may leak the target, so the measured error is too low."""


class RowProblem(Exception):
    """An error or warning about a row or cell. A caller that knows the source can name it better.

    The message is `template`, with "{row}" replaced by `place`.
    """

    def __init__(self, template: str, place: str, row: int, column: int | None = None) -> None:
        self.template, self.place, self.row, self.column = template, place, row, column

    def __str__(self) -> str:
        return self.template.replace("{row}", self.place)


class RowError(RowProblem, ValueError):
    """An error in one row or cell."""


class ExtremeValueWarning(RowProblem, NearkinWarning):
    """A warning about one cell, whose `column` is None if it is in the target."""


class RowWarning(RowProblem, NearkinWarning):
    """A warning about query rows, of which `row` is the first."""

    def __init__(self, template: str, row: int) -> None:
        super().__init__(template, f"row {row}", row)


class NoNeighborsWarning(RowWarning):
    """Some queries have no neighbour that votes."""


def warn(message: str | Warning, category: type[Warning] = NearkinWarning) -> None:
    """Give a warning that points at the user's own line, however deep the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
