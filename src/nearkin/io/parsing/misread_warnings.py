"""Warns when cells that look like numbers or dates are read as categories without a flag."""

from collections.abc import Sequence

import polars as pl

from nearkin._exceptions import warn
from nearkin.io.messages import quote
from nearkin.io.parsing.infer import first_code, first_unparsed_date, numbers_among_words
from nearkin.io.raw_table import RawTable


def warn_of_misread_categories(
    table: RawTable, position: int, text: pl.Series, missing: Sequence[str]
) -> None:
    """Warn if a column of categories may hold numbers or dates. `text` is its cleaned cells."""
    name, cells = quote(table.names[position]), table.column(position)

    def cell(index: int) -> str:
        return f"{table.locate(position, index)}: {quote(cells[index].strip())}"

    if (index := first_code(text)) is not None:
        warn(
            f"{cell(index)} has a leading zero, so the column is read as codes. Settle it with "
            f"--numeric {name} or --categorical {name}."
        )
    elif (index := first_unparsed_date(text)) is not None:
        warn(
            f"{cell(index)} is no whole date in a known format, so the column is read as "
            f"categories, which have no order. Confirm that with --categorical {name}, or write "
            "numbers or dates such as 2024-01-31 09:30."
        )
    elif found := numbers_among_words(cells, missing):
        kind, index, word = found
        warn(
            f"{cell(index)} is a {kind}, but the column is read as categories, since half or more "
            f"of its cells are unlike it, such as {quote(word)}. Confirm that with --categorical "
            f"{name}. To have {kind}s, correct those cells or use --missing {quote(word)}."
        )
