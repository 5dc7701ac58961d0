"""What all spreadsheet formats share: choosing a sheet, and turning its rows into records."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Protocol

import polars as pl

from nearkin._exceptions import warn
from nearkin.io import limits
from nearkin.io.formats import typed_cells
from nearkin.io.messages import format_list, quote

Cell = tuple[str, str]  # its text and its type code
Range = tuple[int, int, int, int]  # top, left, bottom and right: inclusive, and counted from 0

EMPTY: Cell = ("", typed_cells.TEXT)
_BATCH_ROWS = 4096
_TOP_ROWS = 100
_DAMAGED = (
    "damaged, or is no workbook. Unpack it if it is a zip archive, or else save it again as .xlsx "
    "or CSV"
)
_SCHEMA = pl.Schema({"cells": pl.List(pl.String), "types": pl.String()})


class Sheet(Protocol):
    """One sheet of a spreadsheet file."""

    title: str
    is_visible: bool

    def rows(self) -> Iterator[list[Cell]]:
        """Yield every row from the first, blank ones included."""

    def merged_ranges(self) -> Iterable[Range]:
        """Return the ranges of merged cells, which are known once all rows have been read."""

    def warn(self, source: str) -> None:
        """Warn of any problems that reading the rows has found."""


def read_sheet(
    sheets: Sequence[Sheet], wanted: str | None, source: str
) -> tuple[pl.DataFrame, str]:
    """Return the `cells` and `types` of one sheet's rows, and its name for messages.

    Blank rows are kept. If no title is `wanted`, the first visible sheet that looks like a table is
    read.
    """
    with translate_errors(source):
        levels = {sheet: _content_level(sheet) for sheet in sheets}
    sheet = _find_sheet(sheets, wanted, source) if wanted else _choose_sheet(levels, source)
    if sum(level > 0 for level in levels.values()) > 1:
        source = f"{source} (--sheet {quote(sheet.title)})"
    frame = _read_rows(sheet, source)
    sheet.warn(source)
    return _with_merged_cells(frame, sheet.merged_ranges()), source


@contextmanager
def translate_errors(source: str, description: str = _DAMAGED) -> Iterator[None]:
    """Turn any error of a workbook reader into a ValueError, and silence its warnings."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that openpyxl skips
            yield
    except (MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the readers let through any error, and Rust's panics
        raise ValueError(f"{source} is {description}.") from error


def _read_rows(sheet: Sheet, source: str) -> pl.DataFrame:
    rows = map(_record, sheet.rows())
    batches, height, width = [pl.DataFrame(schema=_SCHEMA)], 0, 1
    while True:
        with translate_errors(source):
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
        pl.when(is_filled).then("types").str.pad_end(width, typed_cells.TEXT),
    )


def _record(row: list[Cell]) -> tuple[list[str], str]:
    """Return a row's texts and type codes, without the empty cells at its end."""
    while row and not row[-1][0]:
        row.pop()
    return [text for text, _ in row], "".join(type_code for _, type_code in row)


def _with_merged_cells(frame: pl.DataFrame, ranges: Iterable[Range]) -> pl.DataFrame:
    """Copy the value of each cell that is merged down a column into all of its rows.

    The file stores that value once. Cells merged across columns are titles or notes, and stay in
    their first cell.
    """
    copies: dict[int, dict[int, Cell]] = defaultdict(dict)
    for top, left, bottom, right in ranges:
        if left == right and top < frame.height:
            cells, types = frame.row(top)
            if left < len(cells):
                for row in range(top + 1, min(bottom + 1, frame.height)):
                    copies[row][left] = cells[left], types[left]
    if not copies:
        return frame

    def filled(row: int, cells: list[str], types: str) -> tuple[list[str], str]:
        if not cells or row not in copies:  # a blank row is the lower half of a tall one
            return cells, types
        type_codes = list(types)
        for column, cell in copies[row].items():
            cells[column], type_codes[column] = cell
        return cells, "".join(type_codes)

    rows = (filled(row, *record) for row, record in enumerate(frame.iter_rows()))
    batches = iter(lambda: list(islice(rows, _BATCH_ROWS)), [])
    return pl.concat(pl.DataFrame(batch, schema=_SCHEMA, orient="row") for batch in batches)


def _content_level(sheet: Sheet) -> int:
    """Return 0 for an empty sheet, 1 for a cover page or notes, and 2 for a possible table."""
    counts = (sum(bool(text) for text, _ in row) for row in sheet.rows())
    top = list(islice(filter(None, counts), _TOP_ROWS))
    return 2 if sum(count > 1 for count in top) > 1 else min(len(top), 1)


def _find_sheet(sheets: Sequence[Sheet], wanted: str, source: str) -> Sheet:
    for sheet in sheets:
        if sheet.title.strip().casefold() == wanted.strip().casefold():
            return sheet
    titles = format_list([sheet.title for sheet in sheets], 12)
    raise ValueError(f"--sheet {quote(wanted)}: the sheets of {source} are {titles}.")


def _choose_sheet(levels: dict[Sheet, int], source: str) -> Sheet:
    """Return the first sheet of the highest content level, and warn of the others."""
    filled = [sheet for sheet, level in levels.items() if level]
    if not filled:
        raise ValueError(f"{source} is empty.")
    shown = [sheet for sheet in filled if sheet.is_visible] or filled
    chosen = max(shown, key=levels.__getitem__)
    if others := [sheet.title for sheet in shown if sheet is not chosen]:
        warn(
            f"{source}: the sheet {quote(chosen.title)} is read, and not "
            f"{format_list(others)}. Choose one with --sheet."
        )
    return chosen
