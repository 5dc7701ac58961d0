"""Reads columns of text as values of their kind.

A cell such as 1,234 or 01/02/2024 has two readings. Each column is therefore read both ways, and
the cells that can be read in only one way vote. A column's own votes decide if they outnumber its
doubtful cells, and otherwise the whole table's do, if they agree. Failing that, the habit of the
table that the model was fitted on decides, or else the user must.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from nearkin.files import records
from nearkin.files.categories import known_spellings, usual_spellings
from nearkin.files.dates import read_dates
from nearkin.files.kinds import Column
from nearkin.files.messages import counted, quote, warn
from nearkin.files.numbers import Numbers
from nearkin.files.table import Table

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_FLAGS = {"number": "--decimal", "date": "--date-order"}
_NOUNS = {"number": "a number", "date": "a date", "boolean": "true or false"}


@dataclass(frozen=True)
class Spelling:
    """How a table writes its values; None where that is not known."""

    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "day-first" or "month-first"
    missing: Sequence[str] = ()

    def way(self, kind: str) -> str | None:
        return self.decimal if kind == "number" else self.date_order


@dataclass(frozen=True)
class Values:
    frame: pl.DataFrame
    ways: dict[str, str]  # for each column in which it mattered, the decimal mark or date order
    spelling: Spelling  # what all columns agree on


@dataclass
class _Readings:
    """A column of numbers or dates, read both ways."""

    text: pl.Series
    values: dict[str, pl.Series]
    votes: dict[str, int] = field(init=False)
    doubtful: pl.Series = field(init=False)

    def __post_init__(self) -> None:
        (one_way, one), (other_way, other) = self.values.items()
        self.votes = {
            one_way: int((one.is_not_null() & other.is_null()).sum()),
            other_way: int((other.is_not_null() & one.is_null()).sum()),
        }
        self.doubtful = (one != other).fill_null(False).arg_true()

    @property
    def fit_nowhere(self) -> bool:
        return not any(values.count() for values in self.values.values())

    @property
    def winner(self) -> str | None:
        way = max(self.votes, key=self.votes.__getitem__)
        return way if self.votes[way] else None


def read_values(
    table: Table,
    columns: Mapping[int, Column],
    given: Spelling,
    fitted: Spelling | None = None,
    earlier: Mapping[str, str] | None = None,
) -> Values:
    """Read the columns at these positions.

    `given` is what the user said of this table. `fitted` is the spelling of the table that the
    model was fitted on, and None while fitting, when the user can still change a column's kind.
    `earlier` holds the `ways` of the same table's earlier batches, which are binding.
    """
    missing = [*given.missing, *(fitted.missing if fitted else ())]
    reader = _Reader(table, given, fitted)
    values: dict[int, pl.Series] = {}
    readings: dict[int, _Readings] = {}
    for position, column in columns.items():
        text = column.text(table.column(position), missing)
        if column.kind == "category":
            values[position] = reader.categories(position, column, text)
        elif column.kind == "boolean":
            values[position] = reader.booleans(position, column, text)
        elif column.kind == "date":
            readings[position] = _Readings(text, read_dates(text))
        else:
            readings[position] = reader.numbers(position, column, text)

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


def refuse_gaps(table: Table, positions: list[int], X: pl.DataFrame, needed_by: str) -> None:
    for position, values in zip(positions, X, strict=True):
        if values.has_nulls():
            row = values.is_null().arg_true()[0]
            raise ValueError(
                f"{table.place(position, row)} has no value, and {needed_by} needs one. Fill it "
                f"in, or use --skip-row {table.rows[row]}."
            )


@dataclass(frozen=True)
class _Reader:
    table: Table
    given: Spelling
    fitted: Spelling | None

    def categories(self, position: int, column: Column, text: pl.Series) -> pl.Series:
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
                + (f", and likewise {counted(others, 'other spelling')}" if others else "")
                + f". Keep them apart with --verbatim {quote(column.name)}."
            )
        return text.replace(renames) if renames else text

    def booleans(self, position: int, column: Column, text: pl.Series) -> pl.Series:
        lower = text.str.to_lowercase()
        values = lower.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
        self._refuse(position, column, text.is_not_null() & values.is_null(), "true or false")
        return values

    def numbers(self, position: int, column: Column, text: pl.Series) -> _Readings:
        numbers = Numbers(text)
        units, unit = numbers.units.filter(numbers.is_number), column.unit
        # A bare 12 among percentages could be 12% or 1200%, and beside 12k it could be 12k.
        if unit == "%" or (units != "").any():
            money = numbers.units.filter(numbers.is_number & numbers.is_money)
            if self.fitted and not unit:  # 37 mm is fine for length_mm
                named = units.filter(units.is_in(re.findall(r"[^\W_]+", column.name)))
                unit = "" if named.is_empty() else named[0]
            unit = unit or ("" if money.is_empty() else money[0])
            allowed = [unit, ""] if unit in money else [unit]
            misfits = numbers.is_number & ~numbers.units.is_in(allowed)
            self._refuse(position, column, misfits, f"in {unit}" if unit else "a bare number")
        readings = numbers.readings
        if self.table.types is not None:  # a stored number has one reading, and casts no vote
            is_stored = self.table.letters(position).is_in([records.NUMBER, records.PERCENT])
            readings["comma"] = readings["point"].zip_with(is_stored, readings["comma"])
        return _Readings(text, readings)

    def choose(self, position: int, kind: str, both: _Readings, voted: set[str]) -> str:
        """The decimal mark or the date order of one column."""
        if way := self.given.way(kind):
            return way
        if both.winner and both.votes[both.winner] > len(both.doubtful):
            return both.winner
        if both.doubtful.is_empty():
            return next(iter(both.values))

        index = both.doubtful[0]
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

    def settle(self, position: int, column: Column, both: _Readings, way: str) -> pl.Series:
        values = both.values[way]
        misfits = both.text.is_not_null() & values.is_null()
        if misfits.any():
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
        return values

    def _refuse(self, position: int, column: Column, misfits: pl.Series, expected: str) -> None:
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
            + (f" ({counted(others, 'more cell')} like it)" if others else "")
            + f". Correct it, or use {', '.join(remedies[:-1])} or {remedies[-1]}."
        )


def _show(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else f"{value:%d %B %Y}".lstrip("0")
