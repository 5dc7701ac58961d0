"""How a message about a user's file quotes its text, lists its rows and counts them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from nearkin._exceptions import NearkinWarning, warn

_LONGEST_QUOTE = 40
_MAX_SHOWN = 5


def quote(text: str) -> str:
    """A user's text as it stands in a message."""
    return f"'{text[:_LONGEST_QUOTE]}...'" if len(text) > _LONGEST_QUOTE else f"'{text}'"


def format_list(items: Sequence[object], most: int = _MAX_SHOWN) -> str:
    """List the first few items, and count the rest."""
    shown = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class CauseWarning(NearkinWarning):
    """A fault in a file that may be the true cause of a later error, and is shown with it."""


def warn_of_cause(message: str) -> None:
    warn(message, CauseWarning)


@dataclass
class Tally:
    """The first few of any number of rows, so that a long file gets one warning of a kind."""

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
