"""Finds the table among a file's records: the header, and the rows that are data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from nearkin.files import limits
from nearkin.files.messages import Tally, counted, warn
from nearkin.files.table import Table

_TOP_ROWS = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*")


def arrange(
    batches: Iterable[pl.DataFrame], source: str, header_row: int | None, skip_rows: Sequence[int]
) -> Iterator[Table]:
    """Make tables of batches of a file's rows, each with a list of `cells` and perhaps `types`."""
    body = None
    for records in _filled_rows(batches, source, skip_rows):
        if body is None:
            header_row = header_row or _find_header(records, source)
            header = records.filter(pl.col("row") == header_row)
            if header.is_empty():
                continue
            body = _Body(source, header["cells"][0].to_list())
        yield body.table(records.filter(pl.col("row") > header_row))
    if body is None:
        raise ValueError(f"{source} has no header in row {header_row or 1}. Use --header-row.")
    body.report()


def without_blank_columns(table: Table) -> Table:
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
        else pl.select(pl.concat_str(pl.lit(table.letters(at)) for at in used)).to_series(),
        stored={new: table.stored[old] for new, old in enumerate(used) if old in table.stored},
    )


def _filled_rows(
    batches: Iterable[pl.DataFrame], source: str, skip_rows: Sequence[int]
) -> Iterator[pl.DataFrame]:
    n_rows = last_filled = 0
    for batch in batches:
        records = batch.with_columns(row=pl.int_range(pl.len()) + n_rows + 1)
        n_rows += batch.height
        records = records.filter(
            pl.col("cells").list.join("").str.contains(r"[^\s\x00\x1a\x1c-\x1f]")
        )
        last_filled = records["row"][-1] if records.height else last_filled
        records = records.filter(~pl.col("row").is_in(list(skip_rows)))
        if records.height:
            yield records
    if not last_filled:
        raise ValueError(f"{source} is empty.")
    if max(skip_rows, default=0) > last_filled:
        raise ValueError(f"--skip-row {max(skip_rows)}: {source} ends at row {last_filled}.")


def _find_header(records: pl.DataFrame, source: str) -> int:
    top = _header_index(records["cells"].head(_TOP_ROWS).to_list())
    row: int = records["row"][top]
    if top:
        warn(
            f"{source}: row {row} is taken as the header, and what stands above it is left out. "
            "Name another row with --header-row."
        )
    return row


def _header_index(records: list[list[str]]) -> int:
    """Titles and notes above a header fill few of the table's columns."""
    margin = min(next(at for at, cell in enumerate(record) if cell.strip()) for record in records)
    records = [record[margin:] for record in records]
    filled = [sum(bool(cell.strip()) for cell in record) for record in records]
    has_number = [any(_NUMBER.fullmatch(cell.strip()) for cell in record) for record in records]
    widest = max(filled)
    usual = sorted(filled)[len(filled) // 2]
    # pandas and R leave the heading over their row labels empty.
    is_full = [
        count + (not record[0].strip()) >= widest
        for count, record in zip(filled, records, strict=True)
    ]
    fullest = is_full.index(True)
    has_spilt = len(records[fullest]) > len(records[-1]) and filled[fullest] > usual
    if not has_number[fullest] and any(has_number[fullest:]) and not has_spilt:
        return fullest
    return next(index for index, count in enumerate(filled) if is_full[index] or 2 * count > usual)


class _Body:
    """The rows below a header. What is odd in them is counted, and reported at the end."""

    def __init__(self, source: str, headings: list[str]) -> None:
        limits.check_columns(len(headings), source)
        self.source, self.headings = source, headings
        self.n_named = max(at for at, heading in enumerate(headings) if heading.strip()) + 1
        self.n_rows = 0
        self.remarks = {"comments": Tally(), "repeats of the header": Tally()}
        self.short, self.uneven = Tally(), Tally()

    def table(self, records: pl.DataFrame) -> Table:
        records = self._without_remarks(records)
        self._check_widths(records)
        self.n_rows += records.height
        columns = records.select(
            pl.col("cells").list.get(position, null_on_oob=True).fill_null("").alias(str(position))
            for position in range(len(self.headings))
        )
        types = records.get_column("types", default=None)
        return Table(self.source, self.headings, columns, records["row"], types=types)

    def _without_remarks(self, records: pl.DataFrame) -> pl.DataFrame:
        """Leave out comments, code fences, and the headers of files that were joined."""
        cells = pl.col("cells")
        is_remark = (cells.list.len() == 1) & cells.list.first().str.contains(r"^(#\s|```)")
        is_header = cells.list.join("\n").str.strip_prefix("\ufeff") == "\n".join(self.headings)
        for unwanted, tally in zip((is_remark, is_header), self.remarks.values(), strict=True):
            if len(rows := records.filter(unwanted)["row"]):
                tally.add(rows)
                records = records.filter(~unwanted)
        return records

    def _check_widths(self, records: pl.DataFrame) -> None:
        """A row with a cell too many or too few has values under the wrong headings."""
        width, expected = pl.col("cells").list.len(), len(self.headings)
        spilt = records.filter(width > expected).filter(
            pl.col("cells").list.slice(expected).list.join("").str.contains(r"\S")
        )
        if not spilt.is_empty():
            row, cells = spilt.select("row", "cells").row(0)
            raise ValueError(
                f"{self.source}, row {row}, has {len(cells)} cells, but the header has {expected}. "
                "Put quotation marks around a cell that holds the separator, or use --skip-row "
                f"{row}, --header-row or --separator."
            )
        self.short.add(records.filter(width < self.n_named)["row"])
        self.uneven.add(records.filter((width < self.n_named) | (width > expected))["row"])

    def report(self) -> None:
        for what, rows in self.remarks.items():
            if rows:
                warn(f"{self.source}: {what} are left out ({rows}).")
        all_are_long = not self.short and self.uneven.count == self.n_rows  # trailing separators
        if self.uneven and not all_are_long:
            warn(
                f"{self.source}: the header has {self.n_named} cells, and "
                f"{counted(self.uneven.count, 'row')} another number ({self.uneven}). Cells are "
                "read from the left, and absent ones as missing. Use --skip-row "
                f"{self.uneven.first[0]} if the row is damaged."
            )
