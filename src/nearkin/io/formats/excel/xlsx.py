"""Reads the sheets of an .xlsx file, with each cell as the sheet shows it.

openpyxl's read-only sheets give either formulas or their values, and no merged cells. So this
module uses the parser behind them, which is internal to openpyxl 3.1.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, Any

import polars as pl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import WINDOWS_EPOCH
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from nearkin._exceptions import warn
from nearkin.io.formats import typed_cells
from nearkin.io.formats.excel.sheets import EMPTY, Cell, Range, Sheet
from nearkin.io.messages import RowCounter, format_list, warn_of_cause

# The built-in date formats for Chinese, Japanese, Korean and Thai, which openpyxl does not know.
_LOCAL_DATE_FORMATS = {*range(27, 37), *range(50, 59), *range(71, 82)}
# What a number format prints as it stands: a quoted % does not multiply by 100.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')
# The parts of a number format that show a currency or unit: [$€-2], "kg", \m, or a bare sign.
_UNIT = re.compile(r'\[\$([^]-]*)[^]]*]|"([^"]*)"|\\(.)|[_*].|\[[^]]*]|([$\x80-\uffff])')
# Excel escapes control characters, and an underscore that would start an escape. Other codes are
# left alone: they come from programs that escape nothing, and are the user's own text.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005[Ff])_")
_ZEROS = ("0", "0.0", "00:00:00")  # the value 0, as a number and as a date
_RECALCULATE_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


def open_sheets(file: IO[bytes]) -> list[Sheet]:
    reader = _BookReader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    settings = reader.archive.read(reader.parser.workbook_part_name)
    is_uncomputed = bool(_RECALCULATE_ON_LOAD.search(settings))
    return [_Sheet(sheet, is_uncomputed) for sheet in reader.wb.worksheets]


@lru_cache
def _unit_of(number_format: str) -> str:
    """Return the currency or unit that a number format shows beside a positive number, if any."""
    parts = _UNIT.findall(number_format.partition(";")[0])
    return "".join(map("".join, parts)).strip(" \xa0()+-.")


class _BookReader(ExcelReader):
    """A reader that keeps the escapes in shared strings.

    openpyxl's own drops x005F_, which changes the meaning of what follows it.
    """

    def read_strings(self) -> None:
        if part := self.package.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as stream:
                for _, node in iterparse(stream):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


class _SheetParser(WorkSheetParser):
    """A parser that gives each cell's saved value, and whether the cell is a formula."""

    def parse_cell(self, element: Any) -> tuple[dict[str, Any], bool]:
        return super().parse_cell(element), element.find(FORMULA_TAG) is not None


class _Sheet:
    """A sheet that openpyxl reads."""

    def __init__(self, sheet: Any, is_uncomputed: bool) -> None:
        self.title, self.is_visible = sheet.title, sheet.sheet_state == "visible"
        self._sheet, self._is_uncomputed = sheet, is_uncomputed
        styles = enumerate(sheet.parent._cell_styles)
        self._local_dates = {at for at, style in styles if style.numFmtId in _LOCAL_DATE_FORMATS}
        self._merged: Iterable[Any] = ()
        self._valueless: dict[int, list[int]] = {}  # by column, the rows of formulas with no value
        self._zeros: dict[int, list[int]] = {}  # and of those whose value is 0
        self._computed: set[int] = set()  # the columns in which a formula has another value
        self._units: dict[int, dict[str, int]] = defaultdict(dict)  # by column, their first rows

    def rows(self) -> Iterator[list[Cell]]:
        book = self._sheet.parent
        self._valueless, self._zeros = defaultdict(list), defaultdict(list)
        with self._sheet._get_source() as stream:
            parser = _SheetParser(
                stream,
                self._sheet._shared_strings,
                data_only=True,
                epoch=book.epoch,
                date_formats={*book._date_formats, *self._local_dates},
                timedelta_formats=book._timedelta_formats,
            )
            height = 0
            for number, cells in parser.parse():
                yield from ([] for _ in range(height + 1, number))
                height = number
                yield self._row(cells)
            self._merged = parser.merged_cells.mergeCell if parser.merged_cells else ()

    def merged_ranges(self) -> Iterable[Range]:
        return [
            (each.min_row - 1, each.min_col - 1, each.max_row - 1, each.max_col - 1)
            for each in self._merged
        ]

    def warn(self, source: str) -> None:
        for column, units in self._units.items():
            if len(units) > 1:
                shown = format_list([f"{unit} in row {row}" for unit, row in units.items()])
                warn(
                    f"{source}: column {get_column_letter(column)} shows different currencies or "
                    f"units ({shown}), but only the numbers are read. Convert them to one."
                )
        # XlsxWriter saves 0 for every formula, and asks the spreadsheet to compute them on opening.
        zeros = {
            column: rows
            for column, rows in self._zeros.items()
            if self._is_uncomputed and column not in self._computed
        }
        for found, value in ((self._valueless, "missing"), (zeros, "0")):
            if found:
                (rows := RowCounter()).add(pl.Series(found[min(found)]))
                letters = ", ".join(map(get_column_letter, sorted(found)))
                warn_of_cause(
                    f"{source}: formulas in column {letters} ({rows}) were never computed, and "
                    f"are read as {value}. Open the file in a spreadsheet, recalculate all "
                    "formulas and save it."
                )

    def _row(self, cells: list[tuple[dict[str, Any], bool]]) -> list[Cell]:
        row = [EMPTY] * max((cell["column"] for cell, _ in cells), default=0)
        for cell, is_formula in cells:
            if is_formula:
                self._note_formula(cell)
            row[cell["column"] - 1] = self._read_cell(cell)
        return row

    def _note_formula(self, cell: dict[str, Any]) -> None:
        """Record whether a formula's saved value is absent, 0 or something else."""
        if cell["value"] is None and cell["data_type"] != "str":  # None as "str" is empty text
            self._valueless[cell["column"]].append(cell["row"])
        elif typed_cells.to_cell(cell["value"])[0] in _ZEROS:
            self._zeros[cell["column"]].append(cell["row"])
        else:
            self._computed.add(cell["column"])

    def _read_cell(self, cell: dict[str, Any]) -> Cell:
        """Return a cell's text and type code. Percentages and codes are as in a CSV export."""
        value = cell["value"]
        if isinstance(value, str):
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value), typed_cells.TEXT
        if type(value) in (int, float):
            number_format = ReadOnlyCell(self._sheet, **cell).number_format
            if number_format != "General" and "%" in _LITERALS.sub("", number_format):
                return f"{100 * value:.15g}%", typed_cells.PERCENT
            if unit := _unit_of(number_format):
                self._units[cell["column"]].setdefault(unit, cell["row"])
            is_padded = re.fullmatch("00+", number_format)
            if is_padded and value % 1 == 0 and len(f"{value:.0f}") < len(number_format):
                return f"{value:0{len(number_format)}.0f}", typed_cells.TEXT
        text, type_code = typed_cells.to_cell(value)
        is_local_date = type_code == typed_cells.DATE and cell["style_id"] in self._local_dates
        if is_local_date and self._sheet.parent.epoch == WINDOWS_EPOCH:
            return text, typed_cells.LOCAL_DATE
        return text, type_code
