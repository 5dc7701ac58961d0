"""Helpers for messages about a user's file: quoting its text, and listing and counting its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from nearkin._exceptions import NearkinWarning, warn

_MAX_QUOTE_LENGTH = 40
_MAX_SHOWN = 5


def quote(text: str) -> str:
    """Return a user's text in quotation marks, shortened if it is long."""
    return f"'{text[:_MAX_QUOTE_LENGTH]}...'" if len(text) > _MAX_QUOTE_LENGTH else f"'{text}'"


def format_list(items: Sequence[object], limit: int = _MAX_SHOWN) -> str:
    """Return the first few items, separated by commas, and a count of the rest."""
    shown = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in items[:limit])
    return f"{shown} and {len(items) - limit:,} more" if len(items) > limit else shown


class CauseWarning(NearkinWarning):
    """A problem in a file that may be the real cause of a later error, and is shown with it."""


def warn_of_cause(message: str) -> None:
    warn(message, CauseWarning)


@dataclass
class RowCounter:
    """A count of rows, with the numbers of the first few.

    It lets a long file get one warning for each kind of problem, in bounded memory.
    """

    first: list[int] = field(default_factory=list)
    count: int = 0

    def add(self, rows: pl.Series) -> None:
        self.first = sorted(self.first + rows.head(_MAX_SHOWN).to_list())[:_MAX_SHOWN]
        self.count += len(rows)

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        others = self.count - len(self.first)
        return f"row {format_list(self.first)}" + (f" and {others:,} more" if others else "")
