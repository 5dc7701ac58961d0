"""Finds the row of column names, and notices when a file seems to have none."""

import re
from itertools import pairwise, takewhile

import polars as pl

from nearkin._exceptions import warn
from nearkin.io.messages import format_list, warn_of_cause
from nearkin.io.parsing.cells import MISSING_WORDS, normalize
from nearkin.io.parsing.dates import is_date
from nearkin.io.parsing.numbers import NUMERAL

_TOP_ROWS = 100
_MAX_COMPARED_COLUMNS = 100
_COMMENT = r"^#[#\s]"
_MISSING = {"", "?", "-", ".", *MISSING_WORDS}


def find_header(records: pl.DataFrame, source: str) -> int:
    """Return the number of the row that holds the column names, and warn if it is in doubt."""
    start = _preamble_length(records["cells"])
    top = records["cells"].slice(start, _TOP_ROWS).to_list()
    index = _header_index(top)
    row: int = records["row"][start + index]
    if _looks_like_data(top[index], top[index + 1 :]):
        above = ", and the rows above it, with too few names, are left out" if index else ""
        warn_of_cause(
            f"{source}: row {row} is taken as the header, but looks like data "
            f"({format_list(top[index], 3)}){above}. If the file has no header, use --header-row 0 "
            f"or add a row of names. Otherwise confirm it with --header-row {row}."
        )
    elif start + index:
        warn(
            f"{source}: row {row} is taken as the header, and what stands above it is left out. "
            "Name another row with --header-row."
        )
    return row


def _preamble_length(cells: pl.Series) -> int:
    """Count the comment lines at the top. A single one may be a header, such as "# of beds"."""
    is_comment = cells.list.first().str.contains(_COMMENT)
    count = len(list(takewhile(bool, is_comment)))
    if count < 2 or count == len(cells):
        return 0
    last_comment, following = cells[count - 1].to_list(), cells[count].to_list()
    is_header_commented = len(last_comment) == len(following) and _has_number(following)
    return count - is_header_commented


def _has_number(record: list[str]) -> bool:
    return any(map(NUMERAL.fullmatch, map(str.strip, set(record))))


def _header_index(records: list[list[str]]) -> int:
    """Return the index of the header. Titles and notes above it fill few of the columns."""
    margin = min(next(at for at, cell in enumerate(record) if cell.strip()) for record in records)
    records = [record[margin:] for record in records]
    filled = [sum(map(bool, map(str.strip, record))) for record in records]
    widest = max(filled)
    usual = sorted(filled)[len(filled) // 2]
    # pandas and R leave the heading over their row labels empty.
    is_full = [
        count + (not record[0].strip()) >= widest
        for count, record in zip(filled, records, strict=True)
    ]
    fullest = is_full.index(True)
    is_overlong = len(records[fullest]) > len(records[-1]) and filled[fullest] > usual
    if not (is_overlong or _has_number(records[fullest])) and any(
        map(_has_number, records[fullest:])
    ):
        return fullest
    return next(index for index, count in enumerate(filled) if is_full[index] or 2 * count > usual)


def _looks_like_data(header: list[str], rows: list[list[str]]) -> bool:
    """Return whether the supposed column names resemble the cells below them."""
    rows = [row for row in rows if row != header and len(row) >= len(header)]
    numbers: list[tuple[float, list[float]]] = []  # a heading, and the numbers below it
    words: list[bool] = []  # whether each other heading comes again in its column
    has_date, dates = False, _dates_among([header, *rows])
    for at, heading in enumerate(map(str.strip, header[:_MAX_COMPARED_COLUMNS])):
        cells = [cell for row in rows if (cell := row[at].strip()) not in _MISSING]
        if heading in _MISSING or not cells:
            continue
        values = [value for value in map(_rough_number, cells) if value is not None]
        if 2 * sum(cell in dates for cell in cells) > len(cells):
            if heading not in dates:
                return False
            has_date = True
        elif 2 * len(values) > len(cells):
            if (value := _rough_number(heading)) is None:
                return False
            numbers.append((value, values))
        else:  # a survey's checkbox column holds nothing but its own name
            words.append(heading in cells and len(set(cells)) > 1)
    if numbers and not has_date:
        has_name = not header[0].strip() or (bool(words) and not any(words))
        return not _are_labels(numbers, has_name)
    return has_date or 2 * sum(words) > len(words) > 1


def _dates_among(rows: list[list[str]]) -> set[str]:
    """Return the cells of the compared columns that are dates, without their padding."""
    distinct = {cell.strip() for row in rows for cell in row[:_MAX_COMPARED_COLUMNS]}
    cells = pl.Series(list(distinct), dtype=pl.String)
    cells = cells.filter(cells.str.contains(r"\d\D+\d+\D|\d{4}-|[\p{L}.,][ -]\d\d"))  # for speed
    return set(cells.filter(is_date(normalize(cells)))) if len(cells) else set()


def _rough_number(cell: str) -> float | None:
    """Return a cell's value, or None. It is rough, since the decimal mark is not known yet."""
    bare = re.sub(r"[\s'\u2019](?=\d{3})", "", cell).strip("$€£¥% \xa0")
    if not NUMERAL.fullmatch(bare):
        return None
    return float(re.sub(r"[.,](?=.*[.,])", "", bare).replace(",", "."))


def _are_labels(numbers: list[tuple[float, list[float]]], has_name: bool) -> bool:
    """Return whether numeric headings are names, as years, wavelengths and 0, 1, 2 are.

    `numbers` pairs each heading with the values below it. `has_name` says whether the row's other
    cells suggest a header.
    """
    headings = [heading for heading, _ in numbers]
    steps, steps_below = _steps(headings), _steps([values[0] for _, values in numbers])
    is_sequence = len(steps) == 1 and steps not in ({0}, steps_below)
    if is_sequence and len(headings) >= (3 if has_name else 5):
        return True
    if 2 * sum(_could_be_among(*column) for column in numbers) >= len(numbers):
        return False
    is_rising = all(step > 0 for step in steps)
    if len(headings) < 3:
        return is_rising and all(heading.is_integer() for heading in headings)
    return is_rising or all(step < 0 for step in steps) or all(map(float.is_integer, headings))


def _steps(values: list[float]) -> set[float]:
    return {round(after - before, 9) for before, after in pairwise(values)}


def _could_be_among(value: float, others: list[float]) -> bool:
    """Return whether a value is like the others in size, and in having a fraction."""
    if value.is_integer() and not any(other.is_integer() for other in others):
        return False
    low, high = min(others), max(others)
    margin = max(high - low, abs(high) / 2)
    return low - margin <= value <= high + margin
