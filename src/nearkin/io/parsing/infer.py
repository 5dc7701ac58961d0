"""Infers the kind of a column: number, category, boolean or date.

A column has the kind of most of its cells. The other cells are then an error when the column is
parsed, so that one stray word cannot turn measurements into categories. Where most cells are words,
the numbers or dates among them get a warning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from nearkin._free_text import is_free_text, seldom_repeats
from nearkin.io.parsing.cells import (
    MISSING_WORDS,
    are_plain_numbers,
    clean_numeric,
    clean_text,
    normalize,
    trim,
)
from nearkin.io.parsing.dates import NEARLY_A_DATE, is_date
from nearkin.io.parsing.numbers import ParsedNumbers
from nearkin.io.parsing.vectors import vector_text
from nearkin.io.raw_table import RawTable

Kind = Literal["number", "category", "boolean", "date", "vector"]

_SAMPLE_CELLS = 2000
_BARE_NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
_BOOLEAN = "^(?i:true|false)$"
_CODE = r"^0[0-9]+$"
# With fewer values, "2WD" and "4WD" are more likely names than amounts of a unit.
_MIN_AMOUNTS = 5
# Below this share of cells, and of distinct values, numbers are names too: the film "1917".
_NOTABLE_SHARE = 0.1


@dataclass(frozen=True)
class ColumnSpec:
    """The name and kind of a column, and how to parse its cells."""

    name: str
    kind: Kind
    unit: str = ""  # the text beside each number: $, %, kg
    verbatim: bool = False  # categories are taken exactly as typed
    known: Sequence[str] | None = None  # the categories that a fitted model has seen
    is_text: bool = False  # its categories are free text, so no variants of them are merged
    length: int = 0  # of its vectors

    def text(self, cells: pl.Series, missing: Sequence[str]) -> pl.Series:
        """Return the cells without padding, with null for missing values."""
        if self.kind == "category":
            return clean_text(cells, missing, MISSING_WORDS if self.verbatim else self.known or ())
        return (vector_text if self.kind == "vector" else clean_numeric)(cells, missing)


def infer_plain_columns(
    table: RawTable, positions: Sequence[int], missing: Sequence[str]
) -> dict[int, ColumnSpec]:
    """Return the specs of the columns that hold only bare numbers or only words, by position.

    This is a fast path for wide tables. Each spec is what `infer_column` would give, and its column
    has values and needs no warning.
    """
    found = {}
    for stack in table.stacks(positions):
        text = clean_numeric(stack.cells, missing)
        n_filled, n_numbers, n_codes, n_unlike_words = (
            stack.by_column(mask).sum(axis=1)
            for mask in (
                text.is_not_null(),
                text.str.contains(_BARE_NUMBER),
                text.str.contains(_CODE),
                text.str.contains(rf"\d|{_BOOLEAN}"),
            )
        )
        for at, position in enumerate(stack.positions):
            if n_filled[at] and n_numbers[at] == n_filled[at] and not n_codes[at]:
                found[position] = ColumnSpec(table.names[position], "number")
            elif n_filled[at] and not n_unlike_words[at]:
                found[position] = ColumnSpec(table.names[position], "category")
    return found


def infer_column(name: str, cells: pl.Series, missing: Sequence[str]) -> ColumnSpec:
    """Infer a column's kind, and the unit of its numbers, from a sample of its cells."""
    filled = clean_numeric(cells, missing).drop_nulls()
    if filled.is_empty() or first_code(filled) is not None:
        return ColumnSpec(name, "category")
    if are_plain_numbers(filled):
        return ColumnSpec(name, "number")
    if filled.str.contains(_BOOLEAN).all():
        return ColumnSpec(name, "boolean")

    sample = _sample(filled)
    numbers = ParsedNumbers(sample)
    unit = _usual_unit(numbers)
    amounts = sample.filter(numbers.is_number & (numbers.units == unit)).n_unique()
    if _is_majority(numbers.is_amount) or amounts >= max(_MIN_AMOUNTS, sample.n_unique() / 2):
        return ColumnSpec(name, "number", unit)
    if _is_majority(is_date(sample)):
        return ColumnSpec(name, "date")
    return ColumnSpec(name, "category")


def holds_free_text(cells: pl.Series, missing: Sequence[str]) -> bool:
    """Return whether a column that is no number or date holds free text."""
    if not seldom_repeats(cells.n_unique(), 0):
        return False
    filled = clean_text(cells, missing).drop_nulls()
    return is_free_text(filled.unique().sort().to_list(), len(filled))


def number_column(name: str, cells: pl.Series, missing: Sequence[str]) -> ColumnSpec:
    """Return the spec of a column that the user has declared numeric."""
    filled = clean_numeric(cells, missing).drop_nulls()
    return ColumnSpec(name, "number", _usual_unit(ParsedNumbers(_sample(filled))))


def first_code(text: pl.Series) -> int | None:
    """Return the index of the first code, such as 007, unless the column also has fractions."""
    codes = text.str.contains(_CODE).arg_true()
    if codes.is_empty() or text.str.contains(r"^[+-]?[0-9]*[.,][0-9]+$").any():
        return None
    return int(codes[0])


def first_unparsed_date(text: pl.Series) -> int | None:
    """Return the index of the first partial date, such as 9:30 or Jan-24, if most cells are so."""
    fits = text.str.contains(NEARLY_A_DATE)
    return int(fits.arg_true()[0]) if _is_majority(fits.drop_nulls()) else None


def numbers_among_words(cells: pl.Series, missing: Sequence[str]) -> tuple[Kind, int, str] | None:
    """Look for a notable share of numbers or dates in a column of categories.

    Return their kind, the index of the first, and the commonest cell of another kind; or None.
    """
    text = trim(cells)
    filled = _sample(text.filter(clean_numeric(cells, missing).is_not_null()))
    if not filled.str.contains(r"\d").any():
        return None
    sample = normalize(filled)
    numbers = ParsedNumbers(sample)
    is_number = numbers.is_amount
    in_one_unit = numbers.is_number & (numbers.units == _usual_unit(numbers))
    if sample.filter(in_one_unit).n_unique() >= _MIN_AMOUNTS:
        is_number = is_number | in_one_unit
    tests: dict[Kind, pl.Series] = {"number": is_number, "date": is_date(sample)}
    for kind, fits in tests.items():
        share = max(fits.sum() / len(fits), sample.filter(fits).n_unique() / sample.n_unique())
        if share >= _NOTABLE_SHARE and not fits.all():
            index = text.is_in(filled.filter(fits).to_list()).arg_true()[0]
            return kind, index, str(filled.filter(~fits).mode().min())
    return None


def _sample(filled: pl.Series) -> pl.Series:
    return filled.sample(_SAMPLE_CELLS, seed=0) if len(filled) > _SAMPLE_CELLS else filled


def _is_majority(mask: pl.Series) -> bool:
    return 2 * mask.sum() > len(mask)


def _usual_unit(numbers: ParsedNumbers) -> str:
    """Return the commonest unit, or the commonest currency if there is any."""
    # A currency sign is often typed in some cells only.
    has_money = (numbers.is_number & numbers.is_money).any()
    units = numbers.units.filter(numbers.is_number & (numbers.is_money if has_money else True))
    return "" if units.is_empty() else str(units.mode().min())
