"""A user's table as typed, and the finding of its columns by name."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nearkin._typing import Array
from nearkin.io.formats import typed_cells
from nearkin.io.messages import format_list, quote

_CELLS_PER_STACK = 1 << 15
_WHOLE = re.compile(r"-?[0-9]{1,100}")


def _loosely(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


@dataclass(frozen=True)
class Stack:
    """Columns end to end in one series.

    A call to Polars costs as much as the work on thousands of cells. A wide table is therefore
    worked on a stack at a time, not a column at a time.
    """

    positions: Sequence[int]
    cells: pl.Series

    def split(self, values: pl.Series) -> list[pl.Series]:
        """Cut a result with a value for each cell back into columns."""
        height = len(values) // len(self.positions)
        return [values.slice(at * height, height) for at in range(len(self.positions))]

    def by_column(self, values: pl.Series) -> Array:
        """The same as an array, with a row for each column. A null is False or NaN."""
        plain = values.fill_null(False) if values.dtype == pl.Boolean else values
        return plain.to_numpy().reshape(len(self.positions), -1)

    def any_by_column(self, holds: pl.Series) -> list[bool]:
        return [count > 0 for count in self.by_column(holds).sum(axis=1).tolist()]


@dataclass(frozen=True)
class RawTable:
    """Rows of text under a header. Headings may be empty or repeat, so columns go by position."""

    source: str
    headings: list[str]
    cells: pl.DataFrame  # all text, and never null
    rows: pl.Series  # the number of each row in the file
    favours_point: bool = False  # the format itself suggests that 1.234 is a little over one
    types: pl.Series | None = None  # for each row a letter a cell, if the format has types
    stored: Mapping[int, pl.Series] = field(default_factory=dict)  # columns known as values
    n_added: int = 0  # the last columns, which nobody typed

    @cached_property
    def names(self) -> list[str]:
        return [unicodedata.normalize("NFC", " ".join(text.split())) for text in self.headings]

    def column(self, position: int) -> pl.Series:
        return self.cells.to_series(position)

    def letters(self, position: int) -> pl.Series:
        """The type of each cell of a column, as `records` names them."""
        if self.types is None:
            return pl.repeat(typed_cells.UNTYPED, len(self.rows), eager=True)
        return pl.Series(self._letters[:, position].copy()).cast(pl.String)

    def has_letter(self, positions: Sequence[int], letters: str) -> Array:
        """For each of these columns and each row, whether the cell has one of these types."""
        if self.types is None:
            return np.zeros((len(positions), len(self.rows)), dtype=bool)
        return np.isin(self._letters[:, positions].T, [letter.encode() for letter in letters])

    @cached_property
    def _letters(self) -> Array:
        assert self.types is not None
        letters = np.frombuffer("".join(self.types.to_list()).encode(), dtype="S1")
        return letters.reshape(len(self.rows), self.cells.width)

    def stacks(self, positions: Sequence[int]) -> Iterator["Stack"]:
        """These columns, a few at a time if they are short."""
        step = max(1, _CELLS_PER_STACK // max(1, self.cells.height))
        for start in range(0, len(positions), step):
            group = positions[start : start + step]
            yield Stack(group, pl.concat(map(self.column, group), rechunk=len(group) > 1))

    def values(self, position: int) -> list[Any]:
        """A column as Python values where their type is known, and otherwise as text."""
        texts = self.column(position).to_list()
        values = map(typed_cells.restore, texts, self.letters(position).to_list())
        if position not in self.stored:
            return list(values)
        stored = self.stored[position]
        if not (stored.dtype in (pl.Float64, pl.Boolean) or stored.dtype.is_integer()):
            return list(values)
        if position >= self.cells.width - self.n_added:
            return stored.to_list()
        return [
            read if known is None or not isinstance(read, str) else _as_typed(known, read)
            for read, known in zip(values, stored.to_list(), strict=True)
        ]

    def filter(self, keep: pl.Series) -> "RawTable":
        return replace(
            self,
            cells=self.cells.filter(keep),
            rows=self.rows.filter(keep),
            types=None if self.types is None else self.types.filter(keep),
            stored={at: values.filter(keep) for at, values in self.stored.items()},
        )

    def with_columns(self, added: Sequence[pl.Series]) -> "RawTable":
        """The table with more columns, of numbers, booleans or text, each under its own name."""
        width = self.cells.width
        texts = [_as_text(values).alias(f"+{at}") for at, values in enumerate(added, width)]
        return replace(
            self,
            headings=self.headings + [values.name for values in added],
            cells=self.cells.hstack(texts),
            types=None if self.types is None else self.types + typed_cells.UNTYPED * len(added),
            stored={**self.stored, **dict(enumerate(added, width))},
            n_added=self.n_added + len(added),
        )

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
            raise ValueError(self._describe_absence(absent, spare, purpose, any(matches)))
        for name, found in zip(wanted, matches, strict=True):
            if len(found) > 1:
                raise ValueError(
                    f"{self.source}: columns {format_list([position + 1 for position in found])} "
                    f"all have the name {quote(name)}. Give each a name of its own."
                )
        return [found[0] for found in matches]

    def _describe_absence(
        self, absent: list[str], spare: dict[str, str], purpose: str, has_others: bool
    ) -> str:
        noun = "column" if len(absent) == 1 else "columns"
        problem = f"{self.source} has no {noun} {format_list(absent)} {purpose}."
        key = _loosely(absent[0])
        close = difflib.get_close_matches(key, spare, n=1)
        if any("\x00" in name for name in self.names):
            return f"{problem} If the file is UTF-16, use --encoding utf-16-le or utf-16-be."
        if len(self.names) > 1:  # a header that was not split holds every name
            close = close or [other for other in spare if key and key in other]
        if close:
            return f"{problem} Did you mean {quote(spare[close[0]])}?"
        if has_others:  # so the header was found, and split as it should be
            return f"{problem} Its columns are {format_list(self.names, 12)}."
        if len(self.names) == 1:
            return (
                f"{problem} Its only column is {quote(self.names[0])}; if that should be several, "
                "name the character between them with --separator."
            )
        return (
            f"{problem} Its columns are {format_list(self.names, 12)}. If that row is not the "
            "header, use --header-row."
        )


def unnamed_columns(frame: pl.DataFrame) -> list[pl.Series]:
    """A frame's columns, safe to compute with. Polars takes the names ^x$ and * for patterns."""
    return [values.alias("") for values in frame.get_columns()]


def join(batches: Sequence[RawTable]) -> RawTable:
    """One table of batches that have the same columns."""
    types = [batch.types for batch in batches if batch.types is not None]
    return replace(
        batches[0],
        cells=pl.concat([batch.cells for batch in batches]),
        rows=pl.concat([batch.rows for batch in batches]),
        types=pl.concat(types) if types else None,
        stored={},
    )


def _as_typed(value: Any, text: str) -> Any:
    """A number that was typed without a fraction stays whole, with all of its digits."""
    return int(text) if _WHOLE.fullmatch(text) else value


def _as_text(values: pl.Series) -> pl.Series:
    # Fifteen digits are what a spreadsheet keeps, and they hide the rounding of an average.
    form = "{:.15g}" if values.dtype.is_float() else "{}"
    texts = ["" if value is None else form.format(value) for value in values.to_list()]
    return pl.Series(texts, dtype=pl.String)
