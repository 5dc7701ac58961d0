"""Picks the reader of a spreadsheet file.

openpyxl reads .xlsx, because it gives each cell's number format. calamine reads the formats that
openpyxl cannot: .xls, .xlsb, .ods and Strict Open XML.
"""

import zipfile
from pathlib import Path

import polars as pl

from nearkin.io import limits
from nearkin.io.formats.excel.sheets import read_sheet, translate_errors

_STRICT = b"purl.oclc.org/ooxml/"
_PARTS_OF_OTHER_FORMATS = {"xl/workbook.bin", "content.xml"}  # .xlsb and .ods
_LOCKED = (
    "an old (.xls) or password-protected workbook that cannot be opened. Save it as .xlsx or CSV, "
    "without a password"
)
_UNREADABLE = {
    "Index/Document.iwa": "an Apple Numbers document. Export it as .xlsx or CSV",
    "word/document.xml": "a Word document. Copy its table to a spreadsheet",
}


def read_workbook(path: Path, wanted: str | None, source: str) -> tuple[pl.DataFrame, str]:
    """Return the records of one sheet, and its name for messages. `wanted` is its title."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        limits.check_bytes(path.stat().st_size, source, limits.MAX_WORKBOOK_BYTES)
        if is_zip and _is_xlsx(path, source):
            from nearkin.io.formats.excel.xlsx import open_sheets  # openpyxl is slow to import
        else:
            from nearkin.io.formats.excel.calamine import open_sheets
        with translate_errors(source) if is_zip else translate_errors(source, _LOCKED):
            sheets = open_sheets(file)
        return read_sheet(sheets, wanted, source)


def _is_xlsx(path: Path, source: str) -> bool:
    """Return whether a zip file is one for openpyxl. Raise ValueError if it is no workbook."""
    with translate_errors(source), zipfile.ZipFile(path) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    limits.check_bytes(sum(sizes.values()), source, limits.MAX_WORKBOOK_BYTES)
    for part, description in _UNREADABLE.items():
        if part in sizes:
            raise ValueError(f"{source} is {description}.")
    if sizes.keys() & _PARTS_OF_OTHER_FORMATS:
        return False
    with translate_errors(source), zipfile.ZipFile(path) as archive:
        return "_rels/.rels" not in sizes or _STRICT not in archive.read("_rels/.rels")
