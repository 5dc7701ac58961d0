"""A user's table as text, before any cell is parsed, and the lookup of its columns by name."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin._amounts import AmountStyle
from nearkin._typing import Array
from nearkin.io.formats import typed_cells
from nearkin.io.messages import format_list, quote

_CELLS_PER_STACK = 1 << 15
_INTEGER = re.compile(r"-?[0-9]{1,100}")


def _loose_key(name: str) -> str:
    """Return a name without its differences of case and of word separators."""
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


@dataclass(frozen=True)
class ColumnStack:
    """Several columns of one height, end to end in one series.

    A call to Polars costs as much as the work on thousands of cells. A wide table is therefore
    processed a stack at a time, not a column at a time.
    """

    positions: Sequence[int]
    cells: pl.Series

    def split(self, values: pl.Series) -> list[pl.Series]:
        """Cut a series with a value for each cell back into columns."""
        height = len(values) // len(self.positions)
        return [values.slice(at * height, height) for at in range(len(self.positions))]

    def by_column(self, values: pl.Series) -> Array:
        """Return a value for each cell as a 2-D array, by column. A null is False or NaN."""
        plain = values.fill_null(False) if values.dtype == pl.Boolean else values
        return plain.to_numpy().reshape(len(self.positions), -1)

    def any_by_column(self, mask: pl.Series) -> list[bool]:
        """Return for each column whether the mask is true in any of its cells."""
        return [count > 0 for count in self.by_column(mask).sum(axis=1).tolist()]


class Sheet(NamedTuple):
    """Where a table goes in a workbook."""

    title: str = "Sheet1"
    n_frozen: int = 0  # the first columns, which stay in view
    leading: Sequence[int] = ()  # the positions of the columns that are moved to the left


@dataclass(frozen=True)
class RawTable:
    """Rows of text under a header. Headings may be empty or repeat, so columns go by position."""

    source: str  # the file's name, for messages
    headings: list[str]
    cells: pl.DataFrame  # all text, and never null
    rows: pl.Series  # the number of each row in the file
    favors_point: bool = False  # whether the format suggests that 1.234 has a decimal point
    types: pl.Series | None = None  # for each row, a string of its cells' type codes, if known
    stored: Mapping[int, pl.Series] = field(default_factory=dict)  # typed values, by position
    # What a Parquet file says beyond its cells, by heading: an ordered type, or a time zone.
    declared: Mapping[str, pl.DataType] = field(default_factory=dict)
    n_added: int = 0  # how many of the last columns come from `with_columns`
    # Only a workbook uses these four.
    styles: Mapping[int, AmountStyle] = field(default_factory=dict)  # number formats, by position
    highlighted: Mapping[int, pl.Series] = field(default_factory=dict)  # masks, by position
    sheet: Sheet = field(default_factory=Sheet)
    details: "RawTable | None" = None  # lines for a second sheet

    @classmethod
    def empty(cls, source: str, height: int) -> "RawTable":
        """Return a table without columns, to which `with_columns` can add some."""
        return cls(source, [], pl.DataFrame(), pl.int_range(1, height + 1, eager=True))

    @cached_property
    def names(self) -> list[str]:
        """The headings, with spaces and accents normalised."""
        return [unicodedata.normalize("NFC", " ".join(text.split())) for text in self.headings]

    def column(self, position: int) -> pl.Series:
        return self.cells.to_series(position)

    def type_codes(self, position: int) -> pl.Series:
        """Return the type code of each cell of a column. `typed_cells` defines the codes."""
        if self.types is None:
            return pl.repeat(typed_cells.UNTYPED, len(self.rows), eager=True)
        return pl.Series(self._type_codes[:, position].copy()).cast(pl.String)

    def has_type(self, positions: Sequence[int], type_codes: str) -> Array:
        """Return a mask of the cells that have one of these types, with a row for each column."""
        if self.types is None:
            return np.zeros((len(positions), len(self.rows)), dtype=bool)
        return np.isin(self._type_codes[:, positions].T, np.array(list(type_codes), "S1"))

    @cached_property
    def _type_codes(self) -> Array:
        assert self.types is not None
        type_codes = np.frombuffer("".join(self.types.to_list()).encode(), dtype="S1")
        return type_codes.reshape(len(self.rows), self.cells.width)

    def stacks(self, positions: Sequence[int]) -> Iterator[ColumnStack]:
        """Yield these columns in stacks, which hold more columns the shorter the table is."""
        step = max(1, _CELLS_PER_STACK // max(1, self.cells.height))
        for start in range(0, len(positions), step):
            group = positions[start : start + step]
            yield ColumnStack(group, pl.concat(map(self.column, group), rechunk=len(group) > 1))

    def values(self, position: int) -> list[Any]:
        """Return a column as Python values where their type is known, and otherwise as text."""
        texts = self.column(position).to_list()
        stored = self.stored.get(position)
        is_added = position >= self.cells.width - self.n_added
        if is_added and stored is not None and stored.dtype != pl.String:
            return stored.to_list()
        values = map(typed_cells.from_cell, texts, self.type_codes(position).to_list())
        if stored is None or not (
            stored.dtype in (pl.Float64, pl.Boolean) or stored.dtype.is_integer()
        ):
            return list(values)
        return [
            read if known is None or not isinstance(read, str) else _exact_number(known, read)
            for read, known in zip(values, stored.to_list(), strict=True)
        ]

    def filter(self, keep: pl.Series) -> "RawTable":
        """Return the table with only the rows where `keep` is true."""
        return replace(
            self,
            cells=self.cells.filter(keep),
            rows=self.rows.filter(keep),
            types=None if self.types is None else self.types.filter(keep),
            stored={at: values.filter(keep) for at, values in self.stored.items()},
            highlighted={at: mask.filter(keep) for at, mask in self.highlighted.items()},
        )

    def part(self, span: slice) -> "RawTable":
        """Return the table with only these consecutive rows."""
        positions = pl.int_range(len(self.rows), eager=True)
        return self.filter(positions.is_between(span.start, span.stop, closed="left"))

    def with_columns(
        self, added: Sequence[pl.Series], texts: Sequence[pl.Series] | None = None
    ) -> "RawTable":
        """Return the table with these named columns appended. `texts` spells their values."""
        width = self.cells.width
        spelled = map(_as_text, added) if texts is None else texts
        texts = [cells.alias(f"+{at}") for at, cells in enumerate(spelled, width)]
        return replace(
            self,
            headings=self.headings + [values.name for values in added],
            cells=pl.DataFrame([*self.cells.get_columns(), *texts]),
            types=None if self.types is None else self.types + typed_cells.UNTYPED * len(added),
            stored={**self.stored, **dict(enumerate(added, width))},
            n_added=self.n_added + len(added),
        )

    def locate(self, position: int, index: int) -> str:
        """Return a cell's file, row and column, for a message."""
        return f"{self.source}, row {self.rows[index]}, column {quote(self.names[position])}"

    def find(self, wanted: Sequence[str], purpose: str) -> list[int]:
        """Return the position of each wanted column. `purpose` says in errors why it is wanted.

        A name without an exact match may differ in case and in word separators.
        """
        exact_names = set(wanted)
        exact_matches: dict[str, list[int]] = {}
        loose_matches: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            exact_matches.setdefault(name, []).append(position)
            if name and name not in exact_names:
                loose_matches.setdefault(_loose_key(name), []).append(position)

        matches = [
            exact_matches.get(name) or loose_matches.pop(_loose_key(name), []) for name in wanted
        ]
        absent = [name for name, found in zip(wanted, matches, strict=True) if not found]
        if absent:
            unmatched = {key: self.names[positions[0]] for key, positions in loose_matches.items()}
            raise ValueError(
                self._missing_columns_message(absent, unmatched, purpose, any(matches))
            )
        for name, found in zip(wanted, matches, strict=True):
            if len(found) > 1:
                raise ValueError(
                    f"{self.source}: columns {format_list([position + 1 for position in found])} "
                    f"all have the name {quote(name)}. Give each a name of its own."
                )
        return [found[0] for found in matches]

    def position_of(self, name: str) -> int | None:
        """Return the position of the one column of this name, or None."""
        try:
            return self.find([name], "")[0]
        except ValueError:
            return None

    def _missing_columns_message(
        self, absent: list[str], unmatched: dict[str, str], purpose: str, found_others: bool
    ) -> str:
        noun = "column" if len(absent) == 1 else "columns"
        problem = f"{self.source} has no {noun} {format_list(absent)} {purpose}."
        key = _loose_key(absent[0])
        close = difflib.get_close_matches(key, unmatched, n=1)
        if any("\x00" in name for name in self.names):
            return f"{problem} If the file is UTF-16, use --encoding utf-16-le or utf-16-be."
        if len(self.names) > 1:  # a header that was not split holds every name
            close = close or [other for other in unmatched if key and key in other]
        if close:
            return f"{problem} Did you mean {quote(unmatched[close[0]])}?"
        if found_others:  # so the header was found, and split as it should be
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


def free_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Return the wanted names, with a number added to each that is taken or repeats."""
    used, reserved, names = set(taken), set(wanted), []
    for name in wanted:
        if name in used:
            others = (f"{name}_{number}" for number in count(2))
            name = next(other for other in others if other not in used and other not in reserved)
        used.add(name)
        names.append(name)
    return names


def unnamed_columns(frame: pl.DataFrame) -> list[pl.Series]:
    """Return a frame's columns without names, since Polars takes ^x$ and * for patterns."""
    return [values.alias("") for values in frame.get_columns()]


def join(batches: Sequence[RawTable]) -> RawTable:
    """Concatenate batches that have the same columns."""
    # A row group's dictionary may hold only some of the levels. Then their order is not known.
    declared = {
        name: dtype
        for name, dtype in batches[0].declared.items()
        if all(batch.declared.get(name) == dtype for batch in batches)
    }
    types = [batch.types for batch in batches if batch.types is not None]
    return replace(
        batches[0],
        cells=pl.concat([batch.cells for batch in batches]),
        rows=pl.concat([batch.rows for batch in batches]),
        types=pl.concat(types) if types else None,
        stored={at: pl.concat([batch.stored[at] for batch in batches]) for at in batches[0].stored},
        declared=declared,
    )


def _exact_number(value: Any, text: str) -> Any:
    """Return the parsed value, or an int with all its digits if the text is an integer."""
    return int(text) if _INTEGER.fullmatch(text) else value


def _as_text(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested():  # only formats that take the values themselves can hold these
        return pl.repeat("", len(values), eager=True)
    # Fifteen digits are what a spreadsheet keeps, and they hide the rounding of an average.
    template = "{:.15g}" if values.dtype.is_float() else "{}"
    texts = ["" if value is None else template.format(value) for value in values.to_list()]
    return pl.Series(texts, dtype=pl.String)
