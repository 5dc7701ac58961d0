"""Reads .xls, .xlsb, .ods and Strict Open XML files by calamine, which gives no number formats."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

from python_calamine import (
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetMetadata,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from nearkin._amounts import MAX_EXACT_INTEGER
from nearkin.io.formats import typed_cells
from nearkin.io.formats.excel.sheets import Cell, Range, Sheet


def open_sheets(file: IO[bytes]) -> list[Sheet]:
    book = CalamineWorkbook.from_filelike(file)
    listed = book.sheets_metadata
    return [_Sheet(book, each) for each in listed if each.typ == SheetTypeEnum.WorkSheet]


class _Sheet:
    """A sheet that calamine reads."""

    def __init__(self, book: CalamineWorkbook, metadata: SheetMetadata) -> None:
        self.title = metadata.name
        self.is_visible = metadata.visible == SheetVisibleEnum.Visible
        try:
            self._sheet = book.get_sheet_by_name(self.title, load_merged_cells=True)
            self._merged = self._sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # calamine cannot list those of an .ods file
            self._sheet = book.get_sheet_by_name(self.title, load_merged_cells=False)
            self._merged = []

    def rows(self) -> Iterator[list[Cell]]:
        return (list(map(_read_cell, row)) for row in self._sheet.to_python(skip_empty_area=False))

    def merged_ranges(self) -> Iterable[Range]:
        return [(*first, *last) for first, last in self._merged]

    def warn(self, source: str) -> None:
        """calamine does not tell formulas from values, so there is nothing to warn of."""


def _read_cell(value: Any) -> Cell:
    """Return a value's text and type code. calamine gives whole numbers as floats."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < MAX_EXACT_INTEGER
    return typed_cells.to_cell(int(value) if is_whole else value)
