"""Finds the table among a file's records: the header, and the rows that are data."""

import math
import re
from collections.abc import Sequence

import polars as pl

from nearkin.files.cells import tidy
from nearkin.files.numbers import Numbers
from nearkin.files.table import Table, counted, quote, some, warn

_TOP_ROWS = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*")
_TOTAL = re.compile(
    r"(grand |sub)?totals?|sum|average|mean|gesamt|summe|somme|suma|totale|totaal|итого|合计|合計",
    re.IGNORECASE,
)


def arrange(
    records: pl.Series, source: str, header_row: int | None, skip_rows: Sequence[int]
) -> Table:
    """Make a table of `records`, which hold a list of cells for each row of a file."""
    frame = records.alias("cells").to_frame().with_row_index("row", offset=1)
    frame = frame.filter(pl.col("cells").list.join("").str.contains(r"[^\s\x00\x1a]"))
    if frame.is_empty():
        raise ValueError(f"{source} is empty.")
    for row in skip_rows:
        if row > frame["row"][-1]:
            raise ValueError(f"--skip-row {row}: {source} ends at row {frame['row'][-1]}.")
    frame = frame.filter(~pl.col("row").is_in(list(skip_rows)))

    if header_row is None and not frame.is_empty():
        top = _header_index(frame["cells"].head(_TOP_ROWS).to_list())
        header_row = frame["row"][top]
        if top:
            warn(
                f"{source}: row {header_row} is taken as the header, and what stands above it is "
                "left out. Name another row with --header-row."
            )
    if header_row not in frame["row"].to_list():
        raise ValueError(f"{source} has no header in row {header_row or 1}. Use --header-row.")
    headings = frame.filter(pl.col("row") == header_row)["cells"][0].to_list()
    body = _without_remarks(frame.filter(pl.col("row") > header_row), headings, source)
    if body.is_empty():
        raise ValueError(f"{source} has a header but no rows of data.")
    _check_widths(body, headings, source)

    columns = body.select(
        pl.col("cells").list.get(position, null_on_oob=True).fill_null("").alias(str(position))
        for position in range(len(headings))
    )
    used = [
        position
        for position, heading in enumerate(headings)
        if heading.strip() or columns.to_series(position).str.contains(r"\S").any()
    ]
    table = Table(source, [headings[position] for position in used], columns[:, used], body["row"])
    return _without_total(table)


def _header_index(records: list[list[str]]) -> int:
    """Titles and notes above a header fill few of the table's columns."""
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


def _without_remarks(body: pl.DataFrame, headings: list[str], source: str) -> pl.DataFrame:
    """Leave out comments, code fences, and the headers of files that were joined."""
    cells = pl.col("cells")
    is_remark = (cells.list.len() == 1) & cells.list.first().str.contains(r"^(#\s|```)")
    is_header = cells.list.join("\n") == "\n".join(headings)
    for unwanted, what in ((is_remark, "comments"), (is_header, "repeats of the header")):
        if rows := body.filter(unwanted)["row"].to_list():
            warn(f"{source}: {what} are left out (row {some(rows)}).")
            body = body.filter(~unwanted)
    return body


def _check_widths(body: pl.DataFrame, headings: list[str], source: str) -> None:
    """A row with a cell too many or too few has values under the wrong headings."""
    width = pl.col("cells").list.len()
    longer = body.filter(width > len(headings))
    spilt = longer.filter(
        pl.col("cells").list.slice(len(headings)).list.join("").str.contains(r"\S")
    )
    if not spilt.is_empty():
        row, cells = spilt.row(0)
        raise ValueError(
            f"{source}, row {row}, has {len(cells)} cells, but the header has {len(headings)}. Put "
            f"quotation marks around a cell that holds the separator, or use --skip-row {row}, "
            "--header-row or --separator."
        )
    named = max(position for position, heading in enumerate(headings) if heading.strip()) + 1
    uneven = body.filter((width < named) | (width > len(headings)) & (longer.height < body.height))
    if not uneven.is_empty():
        rows = uneven["row"].to_list()
        warn(
            f"{source}: the header has {named} cells, and {counted(len(rows), 'row')} another "
            f"number (row {some(rows)}). Cells are read from the left, and absent ones as "
            f"missing. Use --skip-row {rows[0]} if the row is damaged."
        )


def _without_total(table: Table) -> Table:
    """Leave out a last row that is called a total and adds up; point to one that does either."""
    last, row = table.cells.row(-1), table.rows[-1]
    labels = [
        cell
        for position, cell in enumerate(last)
        if _TOTAL.fullmatch(cell.strip(" :")) and (table.column(position) == cell).sum() == 1
    ]
    if table.cells.height < 3 or (not labels and all(cell.strip() for cell in last)):
        return table
    sums = [name for position, name in enumerate(table.names) if _adds_up(table.column(position))]
    if labels and sums:
        warn(f"{table.source}: row {row} is left out, since it holds the sum of {some(sums)}.")
        return table.filter(table.rows != row)
    if labels or len(sums) > 1:
        clue = f"it says {quote(labels[0])}" if labels else f"it holds the sums of {some(sums)}"
        warn(
            f"{table.source}: row {row} is read as data, but may be a total: {clue}. Leave it out "
            f"with --skip-row {row}."
        )
    return table


def _adds_up(cells: pl.Series) -> bool:
    if not any(map(str.isdigit, cells[-1])):
        return False
    for values in Numbers(tidy(cells)).readings.values():
        total, parts = values[-1], values[:-1]
        if total and (parts != 0).sum() > 1 and math.isclose(total, parts.sum(), rel_tol=1e-3):
            return True
    return False
