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

Cell = tuple[str, str]  # its text, and the letter of its type
Range = tuple[int, int, int, int]  # top, left, bottom and right: inclusive, and counted from 0

EMPTY: Cell = ("", typed_cells.TEXT)
_BATCH_ROWS = 4096
_TOP_ROWS = 100
_DAMAGED = (
    "damaged, or is no workbook. Unpack it if it is a zip archive, or else save it again as .xlsx "
    "or CSV"
)
_SCHEMA = pl.Schema({"cells": typed_cells.CELLS, "types": pl.String()})


class Sheet(Protocol):
    """One sheet of a spreadsheet file."""

    title: str
    is_visible: bool

    def rows(self) -> Iterator[list[Cell]]:
        """Every row from the first, blank ones included."""

    def merged_ranges(self) -> Iterable[Range]:
        """Known once all rows have been read."""

    def warn(self, source: str) -> None:
        """Warn of what was found in the rows."""


def read_sheet(
    sheets: Sequence[Sheet], wanted: str | None, source: str
) -> tuple[pl.DataFrame, str]:
    """The `cells` and `types` of each row, blank rows included, and a name for messages."""
    with explaining_damage(source):
        fills = {sheet: _fill(sheet) for sheet in sheets}
    sheet = _named(sheets, wanted, source) if wanted else _choose(fills, source)
    if sum(fill > 0 for fill in fills.values()) > 1:
        source = f"{source} (--sheet {quote(sheet.title)})"
    frame = _read_rows(sheet, source)
    sheet.warn(source)
    return _with_merged_cells(frame, sheet.merged_ranges()), source


@contextmanager
def explaining_damage(source: str, what: str = _DAMAGED) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that openpyxl skips
            yield
    except (MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the readers let through any error, and Rust's panics
        raise ValueError(f"{source} is {what}.") from error


def _read_rows(sheet: Sheet, source: str) -> pl.DataFrame:
    rows = map(_record, sheet.rows())
    batches, height, width = [pl.DataFrame(schema=_SCHEMA)], 0, 1
    while True:
        with explaining_damage(source):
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
    while row and not row[-1][0]:
        row.pop()
    return [text for text, _ in row], "".join(letter for _, letter in row)


def _with_merged_cells(frame: pl.DataFrame, ranges: Iterable[Range]) -> pl.DataFrame:
    """A cell merged down a column is stored once, but shows its value for each of its rows.

    Cells merged across columns are titles or notes, and stay in their first cell.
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
        letters = list(types)
        for column, cell in copies[row].items():
            cells[column], letters[column] = cell
        return cells, "".join(letters)

    rows = (filled(row, *record) for row, record in enumerate(frame.iter_rows()))
    batches = iter(lambda: list(islice(rows, _BATCH_ROWS)), [])
    return pl.concat(pl.DataFrame(batch, schema=_SCHEMA, orient="row") for batch in batches)


def _fill(sheet: Sheet) -> int:
    """0 for an empty sheet, 1 for a cover page or notes, and 2 for what may be a table."""
    counts = (sum(bool(text) for text, _ in row) for row in sheet.rows())
    top = list(islice(filter(None, counts), _TOP_ROWS))
    return 2 if sum(count > 1 for count in top) > 1 else min(len(top), 1)


def _named(sheets: Sequence[Sheet], wanted: str, source: str) -> Sheet:
    for sheet in sheets:
        if sheet.title.strip().casefold() == wanted.strip().casefold():
            return sheet
    titles = format_list([sheet.title for sheet in sheets], 12)
    raise ValueError(f"--sheet {quote(wanted)}: the sheets of {source} are {titles}.")


def _choose(fills: dict[Sheet, int], source: str) -> Sheet:
    filled = [sheet for sheet, fill in fills.items() if fill]
    if not filled:
        raise ValueError(f"{source} is empty.")
    shown = [sheet for sheet in filled if sheet.is_visible] or filled
    chosen = max(shown, key=fills.__getitem__)
    if others := [sheet.title for sheet in shown if sheet is not chosen]:
        warn(
            f"{source}: the sheet {quote(chosen.title)} is read, and not "
            f"{format_list(others)}. Choose one with --sheet."
        )
    return chosen
