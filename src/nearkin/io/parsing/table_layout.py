"""Finds the table among a file's records: the header, and the rows that are data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin.io import limits
from nearkin.io.messages import RowCounter
from nearkin.io.parsing.header import find_header
from nearkin.io.raw_table import ColumnStack, RawTable

NO_HEADER = 0  # as a value of --header-row
_NOT_BLANK = r"[^\s\x00\x1a\x1c-\x1f]"
_MARKDOWN_RULE = r"^\|?( *:?-{3,}:? *\|)+( *:?-{3,}:? *)?$"


def extract_tables(
    batches: Iterable[pl.DataFrame], source: str, header_row: int | None, skip_rows: Sequence[int]
) -> Iterator[RawTable]:
    """Yield a table for each batch of records, from the header on.

    A batch has the column `cells`, with a list for each row, and `types` if the format has them.
    """
    body = None
    for records in _filled_rows(batches, source, skip_rows):
        if body is None and header_row == NO_HEADER:
            body = _Body(source, _numbered_headings(records))
        elif body is None:
            header_row = header_row or find_header(records, source)
            header = records.filter(pl.col("row") == header_row)
            if header.is_empty():
                continue
            body = _Body(source, header["cells"][0].to_list())
        yield body.table(records.filter(pl.col("row") > header_row))
    if body is None:
        raise ValueError(f"{source} has no header in row {header_row or 1}. Use --header-row.")
    body.warn()


def without_blank_columns(table: RawTable) -> RawTable:
    """Leave out columns with neither a heading nor a value, as after trailing separators."""
    used = [
        position
        for position, heading in enumerate(table.headings)
        if heading.strip() or table.column(position).str.contains(r"\S").any()
    ]
    if len(used) == len(table.headings):
        return table
    return replace(
        table,
        headings=[table.headings[position] for position in used],
        cells=table.cells[:, used],
        types=None
        if table.types is None
        else pl.select(pl.concat_str(pl.lit(table.type_codes(at)) for at in used)).to_series(),
        stored={new: table.stored[old] for new, old in enumerate(used) if old in table.stored},
    )


def _filled_rows(
    batches: Iterable[pl.DataFrame], source: str, skip_rows: Sequence[int]
) -> Iterator[pl.DataFrame]:
    """Yield the records that are neither blank nor skipped, with their numbers in `row`."""
    n_rows = last_filled = 0
    for batch in batches:
        records = batch.with_columns(row=pl.int_range(pl.len()) + n_rows + 1)
        n_rows += batch.height
        if not records["cells"].list.first().str.contains(_NOT_BLANK).all(ignore_nulls=False):
            records = records.filter(pl.col("cells").list.join("").str.contains(_NOT_BLANK))
        last_filled = records["row"][-1] if records.height else last_filled
        records = records.filter(~pl.col("row").is_in(list(skip_rows)))
        if records.height:
            yield records
    if not last_filled:
        raise ValueError(f"{source} is empty.")
    if max(skip_rows, default=0) > last_filled:
        raise ValueError(f"--skip-row {max(skip_rows)}: {source} ends at row {last_filled}.")


def _numbered_headings(records: pl.DataFrame) -> list[str]:
    """Return column_1, column_2 and so on, as many as most rows have cells."""
    widths = records["cells"].list.len()
    return [f"column_{number}" for number in range(1, widths.mode().sort()[-1] + 1)]


def _as_columns(rows: pl.Series, width: int) -> pl.DataFrame:
    """Turn lists of cells into columns, with "" where a row is short, by a single gather."""
    lengths = rows.list.len().to_numpy().astype(np.int64)
    cells = pl.concat([rows, pl.Series([[""]])]).explode(empty_as_null=False)
    columns = np.arange(width)[:, np.newaxis]
    indices = np.where(columns < lengths, np.cumsum(lengths) - lengths + columns, len(cells) - 1)
    stack = ColumnStack(range(width), cells.gather(indices.ravel()))
    return pl.DataFrame({str(at): column for at, column in enumerate(stack.split(stack.cells))})


class _Body:
    """Builds tables from the rows below a header, and counts irregular rows for one warning."""

    def __init__(self, source: str, headings: list[str]) -> None:
        limits.check_columns(len(headings), source)
        self.source, self.headings = source, headings
        self.n_named = max(at for at, heading in enumerate(headings) if heading.strip()) + 1
        self.n_rows = 0
        self.left_out = {"comments": RowCounter(), "repeats of the header": RowCounter()}
        self.short, self.ragged = RowCounter(), RowCounter()

    def table(self, records: pl.DataFrame) -> RawTable:
        records = self._without_comments(records)
        self._check_widths(records)
        self.n_rows += records.height
        columns = _as_columns(records["cells"], len(self.headings))
        types = records.get_column("types", default=None)
        return RawTable(self.source, self.headings, columns, records["row"], types=types)

    def _without_comments(self, records: pl.DataFrame) -> pl.DataFrame:
        """Leave out comments, code fences, and the headers of files that were joined."""
        cells, first = pl.col("cells"), pl.col("cells").list.first()
        is_comment = (cells.list.len() == 1) & first.str.contains(r"^(#\s|```)")
        is_comment |= cells.list.join("|").str.contains(_MARKDOWN_RULE)
        is_header = cells.list.join("\n").str.strip_prefix("\ufeff") == "\n".join(self.headings)
        # Joining cells is slow, and the first cell alone clears most rows.
        suspects = records.filter(
            first.str.contains(r"^([#`\ufeff]|[-:| ]*$)") | (first == self.headings[0])
        )
        for unwanted, tally in zip((is_comment, is_header), self.left_out.values(), strict=True):
            if len(rows := suspects.filter(unwanted)["row"]):
                tally.add(rows)
                records, suspects = records.filter(~unwanted), suspects.filter(~unwanted)
        return records

    def _check_widths(self, records: pl.DataFrame) -> None:
        """Raise ValueError for a row with more values than headings, and count ragged rows.

        A row with a cell too many or too few may have its values under the wrong headings.
        """
        width, expected = pl.col("cells").list.len(), len(self.headings)
        too_long = records.filter(width > expected).filter(
            pl.col("cells").list.slice(expected).list.join("").str.contains(r"\S")
        )
        if not too_long.is_empty():
            row, cells = too_long.select("row", "cells").row(0)
            raise ValueError(
                f"{self.source}, row {row}, has {len(cells)} cells, but the header has {expected}. "
                + self._advice_on_extra_cells(records, row, cells)
            )
        self.short.add(records.filter(width < self.n_named)["row"])
        self.ragged.add(records.filter((width < self.n_named) | (width > expected))["row"])

    def _advice_on_extra_cells(self, records: pl.DataFrame, row: int, cells: list[str]) -> str:
        quoting = "Put quotation marks around a cell that holds the separator"
        if any(cell.endswith(("\\", '\\"')) for cell in cells[:-1]):
            return f"A backslash does not escape a separator or a quotation mark in CSV. {quoting}."
        all_have_one_more = (records["cells"].list.len() == len(self.headings) + 1).all()
        if all_have_one_more and not self.n_rows and records.height > 1:
            return (
                "So has every row. If the first cells are row names, as R writes them, put a "
                "separator at the start of the header (col.names = NA in R). Otherwise add the "
                "absent name, or put quotation marks around cells that hold the separator."
            )
        return f"{quoting}, or use --skip-row {row}, --header-row or --separator."

    def warn(self) -> None:
        for description, rows in self.left_out.items():
            if rows:
                warn(f"{self.source}: {description} are left out ({rows}).")
        all_are_long = not self.short and self.ragged.count == self.n_rows  # trailing separators
        if self.ragged and not all_are_long:
            warn(
                f"{self.source}: the header has {self.n_named} cells, and "
                f"{pluralize(self.ragged.count, 'row')} another number ({self.ragged}). Cells are "
                "read from the left, and absent ones as missing. Use --skip-row "
                f"{self.ragged.first[0]} if the row is damaged."
            )
