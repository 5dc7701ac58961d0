"""Finds the columns of a table that hold free text, by the rule or as the user names them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from nearkin._free_text import is_free_text, seldom_repeats
from nearkin.preprocessing.columns import Kind
from nearkin.preprocessing.table import Table, name_text


def find_text_columns(table: Table, text: str | Iterable[Any] = "auto") -> list[int]:
    """Return the positions of the text columns. `text` is "auto", or their names or positions."""
    if isinstance(text, str):
        return [column for column in table.labels if _holds_free_text(table, column)]
    columns = sorted({_position(table, name) for name in text})
    for column in columns:
        if table.kinds[column] not in (Kind.CATEGORY, Kind.EMPTY):
            raise ValueError(
                f"text names {table.describe_column(column)}, which holds {table.kinds[column]}s. "
                "Convert it to strings, or leave it out of text."
            )
    return [column for column in columns if column in table.labels]


def _holds_free_text(table: Table, column: int) -> bool:
    texts, values = table.labels[column].texts, table.values[:, column]
    if not seldom_repeats(len(texts), 0):
        return False
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp))
    return is_free_text([texts[code] for code in np.flatnonzero(counts)], int(counts.sum()))


def _position(table: Table, name: Any) -> int:
    names = table.text_names or ()
    if name_text(name) in names:
        return names.index(name_text(name))
    if (
        isinstance(name, Integral)
        and not isinstance(name, bool)
        and 0 <= int(name) < table.shape[1]
    ):
        return int(name)
    raise ValueError(
        f"text names the column {name!r}, which X does not have. Give "
        f"{'names of columns, or ' if names else ''}positions from 0 to {table.shape[1] - 1}."
    )
