"""A user's table as typed, and the finding of its columns by name."""

import difflib
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from nearkin._base import NearkinWarning

_LONGEST_QUOTE = 40


def quote(text: str) -> str:
    """A user's text as it stands in a message."""
    return f"'{text[:_LONGEST_QUOTE]}...'" if len(text) > _LONGEST_QUOTE else f"'{text}'"


def some(items: Sequence[object], most: int = 5) -> str:
    """List the first few items, and count the rest."""
    shown = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(message: str) -> None:
    warnings.warn(message, NearkinWarning, stacklevel=3)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. Headings may be empty or repeat, so columns go by position."""

    source: str
    headings: list[str]
    cells: pl.DataFrame  # all text, and never null
    rows: pl.Series  # the number of each row in the file
    favours_point: bool = False  # the format itself suggests that 1.234 is a little over one

    @cached_property
    def names(self) -> list[str]:
        return [unicodedata.normalize("NFC", " ".join(text.split())) for text in self.headings]

    def column(self, position: int) -> pl.Series:
        return self.cells.to_series(position)

    def filter(self, keep: pl.Series) -> "Table":
        return replace(self, cells=self.cells.filter(keep), rows=self.rows.filter(keep))

    def place(self, position: int, index: int) -> str:
        """Name a cell for a message."""
        return f"{self.source}, row {self.rows[index]}, column {quote(self.names[position])}"

    def find(self, wanted: Sequence[str], purpose: str) -> list[int]:
        """The position of each wanted column. Case and word separators count only if they must."""
        taken = set(wanted)
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            exact.setdefault(name, []).append(position)
            if name and name not in taken:
                loose.setdefault(_loosely(name), []).append(position)

        matches = [exact.get(name) or loose.pop(_loosely(name), []) for name in wanted]
        absent = [name for name, found in zip(wanted, matches, strict=True) if not found]
        if absent:
            spare = {key: self.names[positions[0]] for key, positions in loose.items()}
            raise ValueError(self._describe_absence(absent, spare, purpose))
        for name, found in zip(wanted, matches, strict=True):
            if len(found) > 1:
                raise ValueError(
                    f"{self.source}: columns {some([position + 1 for position in found])} all have "
                    f"the name {quote(name)}. Give each a name of its own."
                )
        return [found[0] for found in matches]

    def _describe_absence(self, absent: list[str], spare: dict[str, str], purpose: str) -> str:
        noun = "column" if len(absent) == 1 else "columns"
        problem = f"{self.source} has no {noun} {some(absent)} {purpose}."
        key = _loosely(absent[0])
        close = difflib.get_close_matches(key, spare, n=1)
        close = close or [other for other in spare if key and key in other]
        if close:
            return f"{problem} Did you mean {quote(spare[close[0]])}?"
        if len(self.names) == 1:
            return (
                f"{problem} Its only column is {quote(self.names[0])}; if that should be several, "
                "name the character between them with --separator."
            )
        return (
            f"{problem} Its columns are {some(self.names, 12)}. If that row is not the header, "
            "use --header-row."
        )
