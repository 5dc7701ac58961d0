"""Reads columns of text as values of their kind.

A cell such as 1,234 or 01/02/2024 has two readings. Each column is therefore read both ways, and
the cells that can be read in only one way vote. A column's own votes decide if they outnumber its
doubtful cells, and otherwise the whole table's do, if they agree. Failing that, the habit of the
table that the model was fitted on decides, or else the user must.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.io.formats import typed_cells
from nearkin.io.messages import pluralize, quote
from nearkin.io.parsing import older_models
from nearkin.io.parsing.categories import known_spellings, usual_spellings
from nearkin.io.parsing.cells import GAPS, as_figures, as_text
from nearkin.io.parsing.dates import FIRST_YEAR, first_short_year, read_dates
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.parsing.numbers import Numbers
from nearkin.io.raw_table import RawTable, Stack, unnamed_columns

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_MAX_EXACT_INTEGER = 2**53
_FLAGS = {"number": "--decimal", "date": "--date-order"}
_NOUNS = {"number": "a number", "date": "a date", "boolean": "true or false"}


@dataclass(frozen=True)
class ParseOptions:
    """How a table writes its values; None where that is not known."""

    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "day-first" or "month-first"
    missing: Sequence[str] = ()
    first_year: int = FIRST_YEAR  # the earliest that a year of two digits may mean

    def way(self, kind: str) -> str | None:
        return self.decimal if kind == "number" else self.date_order


@dataclass(frozen=True)
class Values:
    frame: pl.DataFrame
    ways: dict[str, str]  # for each column in which it mattered, the decimal mark or date order
    spelling: ParseOptions  # what all columns agree on


@dataclass
class _Readings:
    """A column of numbers or dates, read both ways."""

    text: pl.Series
    values: dict[str, pl.Series]
    votes: dict[str, int]  # for each way, the number of cells that can be read only so
    doubtful: Array  # the indices of the cells whose two readings differ

    @classmethod
    def of(
        cls, stack: Stack, text: pl.Series, values: dict[str, pl.Series]
    ) -> Iterator[tuple[int, "_Readings"]]:
        """The readings of each column of a stack, with its position."""
        (one_way, one), (other_way, other) = values.items()
        for_one = stack.by_column(one.is_not_null() & other.is_null()).sum(axis=1).tolist()
        for_other = stack.by_column(other.is_not_null() & one.is_null()).sum(axis=1).tolist()
        differs = stack.by_column(one != other)
        texts, ones, others = map(stack.split, (text, one, other))
        for at, position in enumerate(stack.positions):
            both = {one_way: ones[at], other_way: others[at]}
            votes = {one_way: for_one[at], other_way: for_other[at]}
            yield position, cls(texts[at], both, votes, np.flatnonzero(differs[at]))

    @property
    def fit_nowhere(self) -> bool:
        return not any(values.count() for values in self.values.values())

    @property
    def winner(self) -> str | None:
        way = max(self.votes, key=self.votes.__getitem__)
        return way if self.votes[way] else None


def parse_columns(
    table: RawTable,
    columns: Mapping[int, ColumnSpec],
    given: ParseOptions,
    fitted: ParseOptions | None = None,
    earlier: Mapping[str, str] | None = None,
) -> Values:
    """Read the columns at these positions.

    `given` is what the user said of this table. `fitted` is the spelling of the table that the
    model was fitted on, and None while fitting, when the user can still change a column's kind.
    `earlier` holds the `ways` of the same table's earlier batches, which are binding.
    """
    missing = [*given.missing, *(fitted.missing if fitted else ())]
    if fitted is not None and table.types is not None:
        table = older_models.as_learned(table, columns)
    first_year = (fitted or given).first_year
    reader = _Reader(table, given, fitted, first_year)
    values: dict[int, pl.Series] = {}
    readings: dict[int, _Readings] = {}
    texts = _category_texts(table, columns, missing)
    for stack in table.stacks([at for at, column in columns.items() if column.kind == "number"]):
        readings.update(reader.numbers(stack, columns, as_figures(stack.cells, missing)))
    for position, column in columns.items():
        if column.kind == "number":
            continue
        cells = table.column(position)
        text = texts[position] if position in texts else column.text(cells, missing)
        if column.kind == "category":
            values[position] = reader.categories(position, column, text)
        elif column.kind == "boolean":
            values[position] = reader.booleans(position, column, text)
        else:
            dates = read_dates(text, first_year)
            readings.update(_Readings.of(Stack([position], cells), text, dates))

    ways = dict(earlier or {})
    agreed = {}
    for kind in _FLAGS:
        of_kind = {at: both for at, both in readings.items() if columns[at].kind == kind}
        voted = {both.winner for both in of_kind.values() if both.winner}
        for position, both in of_kind.items():
            way = ways.get(columns[position].name) or reader.choose(position, kind, both, voted)
            values[position] = reader.settle(position, columns[position], both, way)
            if both.winner or len(both.doubtful):
                ways[columns[position].name] = way
        agreed[kind] = given.way(kind) or (voted.pop() if len(voted) == 1 else None)

    frame = pl.DataFrame({column.name: values[at] for at, column in columns.items()})
    return Values(frame, ways, replace(given, decimal=agreed["number"], date_order=agreed["date"]))


def _category_texts(
    table: RawTable, columns: Mapping[int, ColumnSpec], missing: Sequence[str]
) -> dict[int, pl.Series]:
    """`ColumnSpec.text` for the category columns in which no word such as NA is a real value."""
    words = set(GAPS)
    usual = [
        position
        for position, column in columns.items()
        if column.kind == "category"
        and not column.verbatim
        and words.isdisjoint(column.known or ())
    ]
    texts: dict[int, pl.Series] = {}
    for stack in table.stacks(usual):
        texts.update(zip(stack.positions, stack.split(as_text(stack.cells, missing)), strict=True))
    return texts


def has_long_integers(values: pl.Series) -> bool:
    """Whether a column of floats has values that may have lost their last digits."""
    ends = values.min(), values.max()
    return any(isinstance(end, float) and abs(end) >= _MAX_EXACT_INTEGER for end in ends)


def check_no_missing_cells(
    table: RawTable, positions: list[int], X: pl.DataFrame, needed_by: str
) -> None:
    for position, values in zip(positions, unnamed_columns(X), strict=True):
        if values.has_nulls():
            row = values.is_null().arg_true()[0]
            raise ValueError(
                f"{table.place(position, row)} has no value, and {needed_by} needs one. Fill it "
                f"in, or use --skip-row {table.rows[row]}."
            )


@dataclass(frozen=True)
class _Reader:
    """Turns the text of one table's columns into values, and names the cells that do not fit."""

    table: RawTable
    given: ParseOptions
    fitted: ParseOptions | None
    first_year: int

    def categories(self, position: int, column: ColumnSpec, text: pl.Series) -> pl.Series:
        if column.verbatim:
            return text
        if column.known is not None:
            renames = known_spellings(text, column.known)
        elif renames := usual_spellings(text):
            index = text.is_in(list(renames)).arg_true()[0]
            others = len(renames) - 1
            warn(
                f"{self.table.place(position, index)}: {quote(text[index])} is read as "
                f"{quote(renames[text[index]])}"
                + (f", and likewise {pluralize(others, 'other spelling')}" if others else "")
                + f". Keep them apart with --verbatim {quote(column.name)}."
            )
        return text.replace(renames) if renames else text

    def booleans(self, position: int, column: ColumnSpec, text: pl.Series) -> pl.Series:
        lower = text.str.to_lowercase()
        values = lower.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
        self._refuse(position, column, text.is_not_null() & values.is_null(), "true or false")
        return values

    def numbers(
        self, stack: Stack, columns: Mapping[int, ColumnSpec], text: pl.Series
    ) -> Iterator[tuple[int, _Readings]]:
        numbers = Numbers(text)
        has_units = stack.any_by_column(numbers.is_number & (numbers.units != ""))
        for at, position in enumerate(stack.positions):
            # A bare 12 among percentages could be 12% or 1200%, and beside 12k it could be 12k.
            if has_units[at] or columns[position].unit == "%":
                height = len(self.table.rows)
                self._check_units(position, columns[position], numbers.slice(at * height, height))
        readings = numbers.readings
        # A stored number has one reading, and casts no vote.
        is_stored = self.table.has_letter(stack.positions, typed_cells.NUMBER + typed_cells.PERCENT)
        if is_stored.any():
            mask = pl.Series(is_stored.ravel())
            readings["comma"] = readings["point"].zip_with(mask, readings["comma"])
        return _Readings.of(stack, text, readings)

    def _check_units(self, position: int, column: ColumnSpec, numbers: Numbers) -> None:
        units, unit = numbers.units.filter(numbers.is_number), column.unit
        money = numbers.units.filter(numbers.is_number & numbers.is_money)
        if self.fitted and not unit:  # 37 mm is fine for length_mm
            named = units.filter(units.is_in(re.findall(r"[^\W_]+", column.name)))
            unit = "" if named.is_empty() else named[0]
        unit = unit or ("" if money.is_empty() else money[0])
        allowed = [unit, ""] if unit in money else [unit]
        misfits = numbers.is_number & ~numbers.units.is_in(allowed)
        self._refuse(position, column, misfits, f"in {unit}" if unit else "a bare number")

    def choose(self, position: int, kind: str, both: _Readings, voted: set[str]) -> str:
        """The decimal mark or the date order of one column."""
        if way := self.given.way(kind):
            return way
        if both.winner and both.votes[both.winner] > len(both.doubtful):
            return both.winner
        if not len(both.doubtful):
            return next(iter(both.values))

        index = int(both.doubtful[0])
        if not voted:
            voted = {way} if self.fitted and (way := self.fitted.way(kind)) else set()
            if kind == "number" and self.table.favours_point and "." in both.text[index]:
                voted.add("point")
        if len(voted) == 1:
            return next(iter(voted))
        options = [
            f"{_show(values[index])} ({_FLAGS[kind]} {way})" for way, values in both.values.items()
        ]
        raise ValueError(
            f"{self.table.place(position, index)}: {quote(both.text[index])} may mean "
            f"{' or '.join(options)}. Say which."
        )

    def settle(self, position: int, column: ColumnSpec, both: _Readings, way: str) -> pl.Series:
        values = both.values[way]
        if values.null_count() > both.text.null_count():
            misfits = both.text.is_not_null() & values.is_null()
            index = misfits.arg_true()[0]
            if self.fitted is None and column.kind == "number" and both.fit_nowhere:
                raise ValueError(
                    f"{self.table.place(position, index)}: {quote(both.text[index])} is not a "
                    "number, nor is any other value in the column. --numeric and --task "
                    "regression are for columns of numbers."
                )
            expected = _NOUNS[column.kind]
            if any(other[index] is not None for other in both.values.values()):
                expected += f" under {_FLAGS[column.kind]} {way}"
            elif column.kind == "date" and both.text[index].replace(".", "", 1).isdecimal():
                expected += " (perhaps a spreadsheet's day number, not formatted as a date)"
            elif "inf" in both.text[index].lower():
                expected = expected.replace("a number", "a finite number")
            self._refuse(position, column, misfits, expected)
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
                f"{self.table.place(position, index)}: {quote(text[index])} is read as "
                f"{_show(dates[index])}. A year of two digits lies from {self.first_year} to "
                f"{self.first_year + 99}, {rule}. Write four digits for any other year."
            )

    def _warn_of_merged_integers(
        self, position: int, column: ColumnSpec, text: pl.Series, values: pl.Series
    ) -> None:
        seen: dict[float, str] = {}
        for index in text.str.contains(r"^-?[1-9][0-9]{15,}$").arg_true():
            if (other := seen.setdefault(values[index], text[index])) != text[index]:
                name = quote(column.name)
                warn(
                    f"{self.table.place(position, index)}: {text[index]} and {other} are read as "
                    "the same number, since integers beyond 2^53 are rounded. If they are codes or "
                    f"identifiers, read the table with --categorical {name} or --ignore {name}."
                )
                return

    def _refuse(self, position: int, column: ColumnSpec, misfits: pl.Series, expected: str) -> None:
        if not misfits.any():
            return
        index, others = misfits.arg_true()[0], int(misfits.sum()) - 1
        cell = quote(self.table.column(position)[index].strip())
        remedies = [f"--missing {cell}", f"--skip-row {self.table.rows[index]}"]
        if self.fitted is None:
            remedies.append(f"--categorical {quote(column.name)}")
        rest = "most of the column" if 2 * misfits.sum() < len(misfits) else "others in the column"
        raise ValueError(
            f"{self.table.place(position, index)}: {cell} is not {expected}, unlike "
            + ("the values that the model was fitted on" if self.fitted else rest)
            + (f" ({pluralize(others, 'more cell')} like it)" if others else "")
            + f". Correct it, or use {', '.join(remedies[:-1])} or {remedies[-1]}."
        )


def _show(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else f"{value:%d %B %Y}".lstrip("0")
