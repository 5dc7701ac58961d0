"""Writes an Excel workbook in which no cell is a formula."""

import math
import re
from collections.abc import Iterable
from contextlib import ExitStack, closing
from datetime import date, datetime
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from nearkin._amounts import AmountStyle, pluralize
from nearkin._exceptions import warn
from nearkin.io.formats import typed_cells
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

# Column widths, in characters. They must be written before any row, so the first rows set them.
_MIN_WIDTH, _MAX_WIDTH, _MAX_ADDED_WIDTH, _ROWS_MEASURED = 8, 60, 200, 1000
_HEADING_FONT = Font(name="Calibri", size=11, bold=True)
_HEADING_FILL = PatternFill("solid", fgColor="FFDDEBF7")
_HIGHLIGHT = PatternFill("solid", fgColor="FFFFF2CC")
_TO_THE_RIGHT = Alignment(horizontal="right")


def write_workbook(batches: Iterable[RawTable], path: Path) -> None:
    """Write the batches as a sheet of an .xlsx file, and their details as a second one."""
    book, sheets = openpyxl.Workbook(write_only=True), {}
    with ExitStack() as stack:
        for batch in batches:
            for part in filter(None, (batch, batch.details)):
                if (title := part.sheet.title) not in sheets:
                    writer = _SheetWriter(book.create_sheet(title))
                    sheets[title] = stack.enter_context(closing(writer))
                sheets[title].add(part)
    book.save(path)
    if n_changed := sum(sheet.n_changed for sheet in sheets.values()):
        warn(
            "A workbook cannot hold the control characters of "
            f"{pluralize(n_changed, 'cell')}, "
            r"so they are written like \x1b."
        )


class _SheetWriter:
    """Appends batches of rows to a sheet, and counts the cells that had to be escaped."""

    def __init__(self, sheet: Any) -> None:
        self.sheet = sheet
        self.height = 0
        self.n_changed = 0
        self.order: list[int] = []  # the table's columns, from left to right

    def close(self) -> None:
        self.sheet.close()

    def add(self, batch: RawTable) -> None:
        if max(self.height, 1) + len(batch.rows) > MAX_ROWS or batch.cells.width > _MAX_COLUMNS:
            raise ValueError(
                f"A workbook holds {MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns, and "
                f"{batch.source} has more. {_ADVICE}"
            )
        if not self.height:
            self._start(batch)
        columns = [self._cells(batch, position) for position in self.order]
        for position, mask in batch.highlighted.items():
            at = self.order.index(position)
            columns[at] = map(self._highlighted, columns[at], mask)
        for row in zip(*columns, strict=True):
            self.sheet.append(row)
        self.height += len(batch.rows)

    def _start(self, batch: RawTable) -> None:
        """Lay out the sheet for the screen and for print, and write its header."""
        sheet = self.sheet
        sheet.freeze_panes = f"{get_column_letter(batch.sheet.n_frozen + 1)}2"
        sheet.print_title_rows = "1:1"
        sheet.page_setup.orientation = "landscape"
        self.order = list(dict.fromkeys([*batch.sheet.leading, *range(batch.cells.width)]))
        for number, position in enumerate(self.order, 1):
            sheet.column_dimensions[get_column_letter(number)].width = _width(batch, position)
        sheet.append([self._heading(batch, position) for position in self.order])
        self.height = 1

    def _heading(self, batch: RawTable, position: int) -> Any:
        cell = self._text(batch.headings[position])
        if cell is None or isinstance(cell, str):
            cell = WriteOnlyCell(self.sheet, cell)
        cell.font, cell.fill = _HEADING_FONT, _HEADING_FILL
        if position in batch.stored and _is_right_aligned(batch.stored[position]):
            cell.alignment = _TO_THE_RIGHT
        return cell

    def _cells(self, batch: RawTable, position: int) -> Iterable[Any]:
        """Yield a column's cells, each as a number or a date where that loses nothing."""
        column = zip(
            batch.values(position), batch.column(position), batch.type_codes(position), strict=True
        )
        number_format = position in batch.styles and _number_format(batch.styles[position])
        for index, (value, text, type_code) in enumerate(column):
            if len(_escaped(text)) > _MAX_CHARACTERS:
                raise ValueError(
                    f"{batch.locate(position, index)} has more than the {_MAX_CHARACTERS:,} "
                    f"characters that a workbook's cell holds. {_ADVICE}"
                )
            if type_code == typed_cells.PERCENT:
                yield self._formatted(value, "0.00%" if "." in text else "0%")
            elif _has_a_cell_type(value):
                yield self._formatted(value, number_format) if number_format else value
            elif type_code == typed_cells.UNTYPED and _is_surely_a_number(text, batch.favors_point):
                yield float(text)
            else:
                yield self._text(text)

    def _highlighted(self, cell: Any, is_highlighted: bool) -> Any:
        if is_highlighted:
            cell = cell if isinstance(cell, Cell) else WriteOnlyCell(self.sheet, cell)
            cell.fill = _HIGHLIGHT
        return cell

    def _formatted(self, value: Any, number_format: str) -> Any:
        cell = WriteOnlyCell(self.sheet, value)
        cell.number_format = number_format
        return cell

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


def _number_format(style: AmountStyle) -> str:
    """Return the format in which a spreadsheet shows an amount as `style` writes it."""
    digits = "General"
    if style.decimals is not None:
        digits = "#,##0." + "0" * style.decimals if style.decimals else "#,##0"
    # In quotation marks, a unit is plain text. Otherwise % would multiply by a hundred.
    units = (re.sub(r'["\\]', "", _UNWRITABLE.sub("", text)) for text in style.affixes)
    before, after = (f'"{unit}"' if unit else "" for unit in units)
    amount = before + digits + after + "_W"  # a letter's width keeps it from the text beside it
    return f"+{amount};-{amount};{amount}" if style.is_signed else amount


def _is_right_aligned(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype.is_temporal()


def _width(batch: RawTable, position: int) -> int:
    """Return a width that holds a column's heading and cells. A number too wide shows as ###."""
    texts = batch.column(position).head(_ROWS_MEASURED).to_list()
    if style := batch.styles.get(position):
        ends = batch.stored[position].min(), batch.stored[position].max()
        texts = [style.text(end) + "00" for end in ends if isinstance(end, int | float)]
    longest = max(map(len, [batch.headings[position] + " ", *texts]))
    is_added = position >= batch.cells.width - batch.n_added  # such as a grid in words
    return min(max(longest + 2, _MIN_WIDTH), _MAX_ADDED_WIDTH if is_added else _MAX_WIDTH)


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
