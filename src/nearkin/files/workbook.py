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

from nearkin.files import limits, records
from nearkin.files.table import quote, some, warn

_BATCH_ROWS = 4096
_SCHEMA = pl.Schema({"cells": records.CELLS, "types": pl.String()})
# What a number format prints as it stands: a quoted % does not multiply by 100.
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')


def read_sheet(path: Path, wanted: str | None, source: str) -> pl.DataFrame:
    """The `cells` and `types` of each row, blank rows included. All rows are equally long."""
    with _explaining_damage(source), zipfile.ZipFile(path) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
    limits.check_bytes(unpacked, source)

    with path.open("rb") as file:
        with _explaining_damage(source):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            with _explaining_damage(source):
                filled = [sheet for sheet in book.worksheets if _has_values(sheet)]
            rows = map(_record, _choose(book.worksheets, filled, wanted, source).iter_rows())
            batches, height, width = [pl.DataFrame(schema=_SCHEMA)], 0, 1
            while True:
                with _explaining_damage(source):
                    batch = list(islice(rows, _BATCH_ROWS))
                if not batch:
                    break
                height += len(batch)
                width = max(width, *(len(cells) for cells, _ in batch))
                limits.check_cells(height * width, source)
                batches.append(pl.DataFrame(batch, schema=_SCHEMA, orient="row"))
    padding = pl.lit([""] * width, dtype=records.CELLS)
    return pl.concat(batches).select(
        pl.col("cells").list.concat(padding).list.head(width),
        pl.col("types").str.pad_end(width, records.TEXT),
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


def _has_values(sheet: Any) -> bool:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the sheet short
    return any(value is not None for row in sheet.values for value in row)


def _choose(sheets: list[Any], filled: list[Any], wanted: str | None, source: str) -> Any:
    if wanted is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == wanted.strip().casefold():
                return sheet
        titles = some([sheet.title for sheet in sheets], 12)
        raise ValueError(f"--sheet {quote(wanted)}: the sheets of {source} are {titles}.")
    if not filled:
        raise ValueError(f"{source} is empty.")
    first, *others = [sheet for sheet in filled if sheet.sheet_state == "visible"] or filled
    if others:
        warn(
            f"{source}: the sheet {quote(first.title)} is read, and not "
            f"{some([sheet.title for sheet in others])}. Choose one with --sheet."
        )
    return first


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
    return records.spell(value)
