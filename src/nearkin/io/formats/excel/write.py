"""Writes an Excel workbook in which no cell is a formula."""

import math
import re
from collections.abc import Iterable
from contextlib import closing
from datetime import date, datetime
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from nearkin._exceptions import warn
from nearkin.io.formats import typed_cells
from nearkin.io.messages import pluralize
from nearkin.io.parsing.cells import CONTROL_ESCAPES
from nearkin.io.raw_table import RawTable

# Excel's own limits.
MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CHARACTERS = 32_767
_DIGITS = 15
_FIRST_YEAR = 1900

_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A spreadsheet shows _x0041_ as A, unless the first underscore is itself escaped.
_ESCAPE_START = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_ADVICE = "Name a .csv or .parquet file."


def write_workbook(batches: Iterable[RawTable], path: Path) -> None:
    """Write the batches as the one sheet of an .xlsx file."""
    book = openpyxl.Workbook(write_only=True)
    with closing(_SheetWriter(book.create_sheet("Sheet1"))) as sheet:
        for batch in batches:
            sheet.add(batch)
    book.save(path)
    if sheet.n_changed:
        warn(
            "A workbook cannot hold the control characters of "
            f"{pluralize(sheet.n_changed, 'cell')}, "
            r"so they are written like \x1b."
        )


class _SheetWriter:
    """Appends batches of rows to a sheet, and counts the cells that had to be escaped."""

    def __init__(self, sheet: Any) -> None:
        self.sheet = sheet
        self.sheet.freeze_panes = "A2"
        self.height = 0
        self.n_changed = 0

    def close(self) -> None:
        self.sheet.close()

    def add(self, batch: RawTable) -> None:
        if max(self.height, 1) + len(batch.rows) > MAX_ROWS or batch.cells.width > _MAX_COLUMNS:
            raise ValueError(
                f"A workbook holds {MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns, and "
                f"{batch.source} has more. {_ADVICE}"
            )
        if not self.height:
            self.sheet.append([self._text(heading) for heading in batch.headings])
            self.height = 1
        columns = [self._cells(batch, position) for position in range(batch.cells.width)]
        for row in zip(*columns, strict=True):
            self.sheet.append(row)
        self.height += len(batch.rows)

    def _cells(self, batch: RawTable, position: int) -> Iterable[Any]:
        """Yield a column's cells, each as a number or a date where that loses nothing."""
        column = zip(
            batch.values(position), batch.column(position), batch.type_codes(position), strict=True
        )
        for index, (value, text, type_code) in enumerate(column):
            if len(_escaped(text)) > _MAX_CHARACTERS:
                raise ValueError(
                    f"{batch.locate(position, index)} has more than the {_MAX_CHARACTERS:,} "
                    f"characters that a workbook's cell holds. {_ADVICE}"
                )
            if type_code == typed_cells.PERCENT:
                cell = WriteOnlyCell(self.sheet, value)
                cell.number_format = "0.00%" if "." in text else "0%"
                yield cell
            elif _has_a_cell_type(value):
                yield value
            elif type_code == typed_cells.UNTYPED and _is_surely_a_number(text, batch.favors_point):
                yield float(text)
            else:
                yield self._text(text)

    def _text(self, text: str) -> Any:
        """Return a cell that a spreadsheet shows as this text, and never runs as a formula."""
        if not text:
            return None
        self.n_changed += bool(_UNWRITABLE.search(text))
        text = _escaped(text)
        if text[0] not in "=#+-@":
            return text
        cell = WriteOnlyCell(self.sheet, text)
        cell.data_type = "s"  # openpyxl took it for a formula or an error
        cell.quotePrefix = True  # and so would Excel, once the cell is edited
        return cell


def _escaped(text: str) -> str:
    text = _UNWRITABLE.sub(lambda found: CONTROL_ESCAPES.get(found[0], "\ufffd"), text)
    return _ESCAPE_START.sub("_x005F_", text)


def _has_a_cell_type(value: Any) -> bool:
    """Return whether a workbook can hold this value as a number, a boolean or a date."""
    if isinstance(value, date):
        has_zone = isinstance(value, datetime) and value.tzinfo is not None
        return value.year >= _FIRST_YEAR and not has_zone
    if isinstance(value, int):
        return abs(value) < 10**_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _is_surely_a_number(text: str, favors_point: bool) -> bool:
    """Return whether text can become a number. Codes such as 007 and long ids lose digits."""
    is_fraction = favors_point and len(text) <= _DIGITS + 1 and _FRACTION.fullmatch(text)
    return bool(is_fraction or _INTEGER.fullmatch(text))
