"""A sheet of an Excel workbook to records."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
from openpyxl.utils.escape import unescape

from nearkin.files import limits, records
from nearkin.files.messages import quote, some, warn

_BATCH_ROWS = 4096
_TOP_ROWS = 100
_SCHEMA = pl.Schema({"cells": records.CELLS, "types": pl.String()})
# What a number format prints as it stands: a quoted % does not multiply by 100.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')


def read_sheet(path: Path, wanted: str | None, source: str) -> tuple[pl.DataFrame, str]:
    """The `cells` and `types` of each row, blank rows included, and a name for messages."""
    with _explaining_damage(source), zipfile.ZipFile(path) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
    limits.check_bytes(unpacked, source, limits.MOST_WORKBOOK_BYTES)

    with path.open("rb") as file:
        with _explaining_damage(source):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            with _explaining_damage(source):
                fills = {sheet: _fill(sheet) for sheet in book.worksheets}
            sheet = _named(book.worksheets, wanted, source) if wanted else _choose(fills, source)
            if sum(fill > 0 for fill in fills.values()) > 1:
                source = f"{source} (--sheet {quote(sheet.title)})"
            return _read_rows(sheet, source), source


def _read_rows(sheet: Any, source: str) -> pl.DataFrame:
    rows = map(_record, sheet.iter_rows())
    batches, height, width = [pl.DataFrame(schema=_SCHEMA)], 0, 1
    while True:
        with _explaining_damage(source):
            batch = list(islice(rows, _BATCH_ROWS))
        if not batch:
            break
        height += sum(bool(cells) for cells, _ in batch)
        width = max(width, *(len(cells) for cells, _ in batch))
        limits.check_cells(height * width, source)
        batches.append(pl.DataFrame(batch, schema=_SCHEMA, orient="row"))
    # A sheet does not store the empty cells at the end of a row.
    cells, is_filled = pl.col("cells"), pl.col("types") != ""
    padding = pl.lit("").repeat_by(is_filled * (width - cells.list.len()))
    return pl.concat(batches).select(
        cells.list.concat(padding),
        pl.when(is_filled).then("types").str.pad_end(width, records.TEXT),
    )


@contextmanager
def _explaining_damage(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that openpyxl skips
            yield
    except MemoryError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise ValueError(
            f"{source} is damaged, or is no Excel workbook. Unpack it if it is a zip archive, or "
            "else save it again as .xlsx or CSV."
        ) from error


def _fill(sheet: Any) -> int:
    """0 for an empty sheet, 1 for a cover page or notes, and 2 for what may be a table."""
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the sheet short
    counts = (sum(value is not None for value in row) for row in sheet.values)
    top = list(islice(filter(None, counts), _TOP_ROWS))
    return 2 if sum(count > 1 for count in top) > 1 else min(len(top), 1)


def _named(sheets: list[Any], wanted: str, source: str) -> Any:
    for sheet in sheets:
        if sheet.title.strip().casefold() == wanted.strip().casefold():
            return sheet
    titles = some([sheet.title for sheet in sheets], 12)
    raise ValueError(f"--sheet {quote(wanted)}: the sheets of {source} are {titles}.")


def _choose(fills: dict[Any, int], source: str) -> Any:
    filled = [sheet for sheet, fill in fills.items() if fill]
    if not filled:
        raise ValueError(f"{source} is empty.")
    shown = [sheet for sheet in filled if sheet.sheet_state == "visible"] or filled
    chosen = max(shown, key=fills.__getitem__)
    if others := [sheet.title for sheet in shown if sheet is not chosen]:
        warn(
            f"{source}: the sheet {quote(chosen.title)} is read, and not {some(others)}. Choose "
            "one with --sheet."
        )
    return chosen


def _record(row: tuple[Any, ...]) -> tuple[list[str], str]:
    spelled = [_spell(cell) for cell in row]
    while spelled and not spelled[-1][0]:
        spelled.pop()
    return [text for text, _ in spelled], "".join(letter for _, letter in spelled)


def _spell(cell: Any) -> tuple[str, str]:
    """Percentages and codes are read as the sheet shows them, and as its CSV would hold them."""
    value = cell.value
    if type(value) in (int, float) and (form := cell.number_format) != "General":
        if "%" in _LITERALS.sub("", form):
            return f"{100 * value:.15g}%", records.PERCENT
        if re.fullmatch("00+", form) and isinstance(value, int) and len(str(value)) < len(form):
            return str(value).zfill(len(form)), records.TEXT
    if isinstance(value, str):  # Excel stores a carriage return as _x000D_
        value = re.sub(r"_x00[01][0-9A-F]_", lambda found: unescape(found[0]), value)
    return records.spell(value)
