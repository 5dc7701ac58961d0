"""Parses columns of text into values of their kind.

A cell such as 1,234 or 01/02/2024 is ambiguous: its value depends on the format, which is the
decimal mark or the date order. So each column is parsed in both formats, and a cell that parses in
only one votes for it. Unless the user names the format, a column's own votes decide if they
outnumber its ambiguous cells. Otherwise the votes of all columns decide, if they agree. Without any
votes, the format of the model's training table decides. Failing that, an error asks the user.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin._amounts import MAX_EXACT_INTEGER, pluralize
from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.io.formats import typed_cells
from nearkin.io.messages import quote
from nearkin.io.parsing import older_models
from nearkin.io.parsing.categories import match_known, merge_variants
from nearkin.io.parsing.cells import MISSING_WORDS, clean_numeric, clean_text
from nearkin.io.parsing.dates import FIRST_YEAR, first_short_year, read_dates
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.parsing.numbers import ParsedNumbers
from nearkin.io.parsing.vectors import read_vectors
from nearkin.io.raw_table import ColumnStack, RawTable, unnamed_columns

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_FLAGS = {"number": "--decimal", "date": "--date-order"}
_EXPECTED = {"number": "a number", "date": "a date"}


@dataclass(frozen=True)
class ParseOptions:
    """The formats in which a table writes its values. None means unknown."""

    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "day-first" or "month-first"
    missing: Sequence[str] = ()
    first_year: int = FIRST_YEAR  # the earliest year that two digits may mean

    def format_of(self, kind: str) -> str | None:
        """Return the decimal mark for the kind "number", and the date order for "date"."""
        return self.decimal if kind == "number" else self.date_order


@dataclass(frozen=True)
class ParsedColumns:
    """Parsed columns, and the formats that were detected in them."""

    frame: pl.DataFrame
    detected_formats: dict[str, str]  # each column's decimal mark or date order, if it mattered
    options: ParseOptions  # the formats on which all columns agree


@dataclass
class _Readings:
    """A column of numbers or dates, parsed in both formats."""

    text: pl.Series
    values: dict[str, pl.Series]
    votes: dict[str, int]  # for each format, the number of cells that parse only in that one
    ambiguous: Array  # the indices of the cells whose two readings differ

    @classmethod
    def of(
        cls, stack: ColumnStack, text: pl.Series, values: dict[str, pl.Series]
    ) -> Iterator[tuple[int, "_Readings"]]:
        """Yield the position and the readings of each column of a stack."""
        (one_format, one), (other_format, other) = values.items()
        for_one = stack.by_column(one.is_not_null() & other.is_null()).sum(axis=1).tolist()
        for_other = stack.by_column(other.is_not_null() & one.is_null()).sum(axis=1).tolist()
        differs = stack.by_column(one != other)
        texts, ones, others = map(stack.split, (text, one, other))
        for at, position in enumerate(stack.positions):
            both = {one_format: ones[at], other_format: others[at]}
            votes = {one_format: for_one[at], other_format: for_other[at]}
            yield position, cls(texts[at], both, votes, np.flatnonzero(differs[at]))

    @property
    def has_no_values(self) -> bool:
        return not any(values.count() for values in self.values.values())

    @property
    def winner(self) -> str | None:
        """The format with the most votes, or None if there are no votes."""
        chosen = max(self.votes, key=self.votes.__getitem__)
        return chosen if self.votes[chosen] else None


def parse_columns(
    table: RawTable,
    columns: Mapping[int, ColumnSpec],
    options: ParseOptions,
    fit_options: ParseOptions | None = None,
    earlier_formats: Mapping[str, str] | None = None,
) -> ParsedColumns:
    """Parse the columns at these positions.

    `options` is what the user said of this table. `fit_options` holds the formats of the model's
    training table. It is None while fitting, when the user can still change a column's kind.
    `earlier_formats` holds the formats detected in earlier batches of this table, which are
    binding.
    """
    missing = [*options.missing, *(fit_options.missing if fit_options else ())]
    if fit_options is not None and table.types is not None:
        table = older_models.as_at_fit_time(table, columns)
    first_year = (fit_options or options).first_year
    parser = _ColumnParser(table, options, fit_options, first_year)
    values: dict[int, pl.Series] = {}
    readings: dict[int, _Readings] = {}
    texts = _category_texts(table, columns, missing)
    for stack in table.stacks([at for at, column in columns.items() if column.kind == "number"]):
        readings.update(parser.numbers(stack, columns, clean_numeric(stack.cells, missing)))
    for position, column in columns.items():
        if column.kind == "number":
            continue
        cells = table.column(position)
        text = texts[position] if position in texts else column.text(cells, missing)
        if column.kind == "category":
            values[position] = parser.categories(position, column, text)
        elif column.kind == "vector":
            values[position] = read_vectors(table, position, text, column.length)
        elif column.kind == "boolean":
            values[position] = parser.booleans(position, column, text)
        else:
            dates = read_dates(text, first_year)
            readings.update(_Readings.of(ColumnStack([position], cells), text, dates))

    formats = dict(earlier_formats or {})
    agreed = {}
    for kind in _FLAGS:
        of_kind = {at: both for at, both in readings.items() if columns[at].kind == kind}
        voted = {both.winner for both in of_kind.values() if both.winner}
        for position, both in of_kind.items():
            name = columns[position].name
            chosen = formats.get(name) or parser.choose_format(position, kind, both, voted)
            values[position] = parser.take_values(position, columns[position], both, chosen)
            if both.winner or len(both.ambiguous):
                formats[name] = chosen
        agreed[kind] = options.format_of(kind) or (voted.pop() if len(voted) == 1 else None)

    frame = pl.DataFrame({column.name: values[at] for at, column in columns.items()})
    shared = replace(options, decimal=agreed["number"], date_order=agreed["date"])
    return ParsedColumns(frame, formats, shared)


def _category_texts(
    table: RawTable, columns: Mapping[int, ColumnSpec], missing: Sequence[str]
) -> dict[int, pl.Series]:
    """Return `ColumnSpec.text` of the category columns in which no word like NA is a category.

    These columns all follow the same rule, so they can be cleaned a stack at a time.
    """
    words = set(MISSING_WORDS)
    usual = [
        position
        for position, column in columns.items()
        if column.kind == "category"
        and not column.verbatim
        and words.isdisjoint(column.known or ())
    ]
    texts: dict[int, pl.Series] = {}
    for stack in table.stacks(usual):
        cleaned = stack.split(clean_text(stack.cells, missing))
        texts.update(zip(stack.positions, cleaned, strict=True))
    return texts


def has_long_integers(values: pl.Series) -> bool:
    """Return whether a column of floats has values that may have lost their last digits."""
    ends = values.min(), values.max()
    return any(isinstance(end, float) and abs(end) >= MAX_EXACT_INTEGER for end in ends)


def check_no_missing_cells(
    table: RawTable, positions: list[int], X: pl.DataFrame, needed_by: str
) -> None:
    """Raise ValueError at the first missing value in `X`, the table's columns at `positions`."""
    for position, values in zip(positions, unnamed_columns(X), strict=True):
        if values.has_nulls():
            row = values.is_null().arg_true()[0]
            raise ValueError(
                f"{table.locate(position, row)} has no value, and {needed_by} needs one. Fill it "
                f"in, or use --skip-row {table.rows[row]}."
            )


@dataclass(frozen=True)
class _ColumnParser:
    """Parses the text of one table's columns, and names the cells that are invalid."""

    table: RawTable
    options: ParseOptions
    fit_options: ParseOptions | None
    first_year: int

    def categories(self, position: int, column: ColumnSpec, text: pl.Series) -> pl.Series:
        """Return the text with each variant of a category replaced by its usual or known form."""
        if column.verbatim or column.is_text:
            return text
        if column.known is not None:
            renames = match_known(text, column.known)
        elif renames := merge_variants(text):
            index = text.is_in(list(renames)).arg_true()[0]
            others = len(renames) - 1
            warn(
                f"{self.table.locate(position, index)}: {quote(text[index])} is read as "
                f"{quote(renames[text[index]])}"
                + (f", and likewise {pluralize(others, 'other spelling')}" if others else "")
                + f". Keep them apart with --verbatim {quote(column.name)}."
            )
        return text.replace(renames) if renames else text

    def booleans(self, position: int, column: ColumnSpec, text: pl.Series) -> pl.Series:
        lower = text.str.to_lowercase()
        values = lower.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
        self._check_cells(position, column, text.is_not_null() & values.is_null(), "true or false")
        return values

    def numbers(
        self, stack: ColumnStack, columns: Mapping[int, ColumnSpec], text: pl.Series
    ) -> Iterator[tuple[int, _Readings]]:
        """Check the units of a stack of number columns, and yield their readings."""
        numbers = ParsedNumbers(text)
        has_units = stack.any_by_column(numbers.is_number & (numbers.units != ""))
        for at, position in enumerate(stack.positions):
            # A bare 12 among percentages could be 12% or 1200%, and beside 12k it could be 12k.
            if has_units[at] or columns[position].unit == "%":
                height = len(self.table.rows)
                self._check_units(position, columns[position], numbers.slice(at * height, height))
        readings = numbers.readings
        # A number that the file stores as one has a single reading, and casts no vote.
        is_stored = self.table.has_type(stack.positions, typed_cells.NUMBER + typed_cells.PERCENT)
        if is_stored.any():
            mask = pl.Series(is_stored.ravel())
            readings["comma"] = readings["point"].zip_with(mask, readings["comma"])
        return _Readings.of(stack, text, readings)

    def _check_units(self, position: int, column: ColumnSpec, numbers: ParsedNumbers) -> None:
        units, unit = numbers.units.filter(numbers.is_number), column.unit
        money = numbers.units.filter(numbers.is_number & numbers.is_money)
        if self.fit_options and not unit:  # 37 mm is fine for length_mm
            named = units.filter(units.is_in(re.findall(r"[^\W_]+", column.name)))
            unit = "" if named.is_empty() else named[0]
        unit = unit or ("" if money.is_empty() else money[0])
        allowed = [unit, ""] if unit in money else [unit]
        invalid = numbers.is_number & ~numbers.units.is_in(allowed)
        self._check_cells(position, column, invalid, f"in {unit}" if unit else "a bare number")

    def choose_format(self, position: int, kind: str, both: _Readings, voted: set[str]) -> str:
        """Return a column's decimal mark or date order. `voted` holds all columns' winners."""
        if chosen := self.options.format_of(kind):
            return chosen
        if both.winner and both.votes[both.winner] > len(both.ambiguous):
            return both.winner
        if not len(both.ambiguous):
            return next(iter(both.values))

        index = int(both.ambiguous[0])
        if not voted:
            at_fit_time = self.fit_options and self.fit_options.format_of(kind)
            voted = {at_fit_time} if at_fit_time else set()
            if kind == "number" and self.table.favors_point and "." in both.text[index]:
                voted.add("point")
        if len(voted) == 1:
            return next(iter(voted))
        meanings = [
            f"{_format_value(values[index])} ({_FLAGS[kind]} {name})"
            for name, values in both.values.items()
        ]
        raise ValueError(
            f"{self.table.locate(position, index)}: {quote(both.text[index])} may mean "
            f"{' or '.join(meanings)}. Say which."
        )

    def take_values(
        self, position: int, column: ColumnSpec, both: _Readings, chosen: str
    ) -> pl.Series:
        """Return a column's values in the chosen format. Raise ValueError if a cell fails."""
        values = both.values[chosen]
        if values.null_count() > both.text.null_count():
            invalid = both.text.is_not_null() & values.is_null()
            index = invalid.arg_true()[0]
            if self.fit_options is None and column.kind == "number" and both.has_no_values:
                raise ValueError(
                    f"{self.table.locate(position, index)}: {quote(both.text[index])} is not a "
                    "number, nor is any other value in the column. --numeric and --task "
                    "regression are for columns of numbers."
                )
            expected = _EXPECTED[column.kind]
            if any(other[index] is not None for other in both.values.values()):
                expected += f" under {_FLAGS[column.kind]} {chosen}"
            elif column.kind == "date" and both.text[index].replace(".", "", 1).isdecimal():
                expected += " (perhaps a spreadsheet's day number, not formatted as a date)"
            elif "inf" in both.text[index].lower():
                expected = expected.replace("a number", "a finite number")
            self._check_cells(position, column, invalid, expected)
        if column.kind == "date":
            self._warn_of_short_years(position, both.text, values)
        elif has_long_integers(values):
            self._warn_of_merged_integers(position, column, both.text, values)
        return values

    def _warn_of_short_years(self, position: int, text: pl.Series, dates: pl.Series) -> None:
        if (index := first_short_year(text)) is not None:
            rule = (
                "as in Excel" if self.first_year == FIRST_YEAR else "as when the model was fitted"
            )
            warn(
                f"{self.table.locate(position, index)}: {quote(text[index])} is read as "
                f"{_format_value(dates[index])}. A year of two digits lies from "
                f"{self.first_year} to {self.first_year + 99}, {rule}. Write four digits for any "
                "other year."
            )

    def _warn_of_merged_integers(
        self, position: int, column: ColumnSpec, text: pl.Series, values: pl.Series
    ) -> None:
        seen: dict[float, str] = {}
        for index in text.str.contains(r"^-?[1-9][0-9]{15,}$").arg_true():
            if (other := seen.setdefault(values[index], text[index])) != text[index]:
                name = quote(column.name)
                warn(
                    f"{self.table.locate(position, index)}: {text[index]} and {other} are read as "
                    "the same number, since integers beyond 2^53 are rounded. If they are codes or "
                    f"identifiers, read the table with --categorical {name} or --ignore {name}."
                )
                return

    def _check_cells(
        self, position: int, column: ColumnSpec, invalid: pl.Series, expected: str
    ) -> None:
        """Raise ValueError if any cell is invalid, naming the first and the flags that help."""
        if not invalid.any():
            return
        index, others = invalid.arg_true()[0], int(invalid.sum()) - 1
        cell = quote(self.table.column(position)[index].strip())
        remedies = [f"--missing {cell}", f"--skip-row {self.table.rows[index]}"]
        if self.fit_options is None:
            remedies.append(f"--categorical {quote(column.name)}")
        rest = "most of the column" if 2 * invalid.sum() < len(invalid) else "others in the column"
        raise ValueError(
            f"{self.table.locate(position, index)}: {cell} is not {expected}, unlike "
            + ("the values that the model was fitted on" if self.fit_options else rest)
            + (f" ({pluralize(others, 'more cell')} like it)" if others else "")
            + f". Correct it, or use {', '.join(remedies[:-1])} or {remedies[-1]}."
        )


def _format_value(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else f"{value:%d %B %Y}".lstrip("0")
