"""Finds the columns of a table that hold free text, by the rule or as the user names them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from nearkin._free_text import is_free_text, seldom_repeats
from nearkin._typing import Positions
from nearkin.preprocessing.columns import Kind, label_text
from nearkin.preprocessing.table import Table, name_text


def find_text_columns(table: Table, text: str | Iterable[Any] = "auto") -> list[int]:
    """Return the positions of the text columns. `text` is "auto", or their names or positions."""
    if isinstance(text, str):
        return [column for column in table.labels if _holds_free_text(table, column)]
    columns = sorted({_position(table, name) for name in text})
    for column in columns:
        if table.kinds[column] not in (Kind.CATEGORY, Kind.EMPTY):
            raise ValueError(
                f"The {table.describe_column(column)} holds {table.kinds[column]}s, so it cannot "
                "be read as free text. Leave it out of the columns of text."
            )
    return [column for column in columns if column in table.labels]


def text_columns_of(model: Any, table: Table) -> list[int]:
    """Return the columns of its training table that a model, fitted or not, reads as free text."""
    return find_text_columns(table, getattr(model, "text", ()))


def distinct_texts(table: Table, column: int) -> tuple[list[str], Positions]:
    """Return the texts in a column, and each row's position among them: -1 if it is missing."""
    values = table.values[:, column]
    is_present, indices = ~np.isnan(values), np.full(len(values), -1)
    distinct, indices[is_present] = np.unique(values[is_present], return_inverse=True)
    if column not in table.labels:  # a column of text and numbers may come back as numbers alone
        return list(map(label_text, distinct)), indices
    return [table.labels[column].texts[int(code)] for code in distinct], indices


def _holds_free_text(table: Table, column: int) -> bool:
    texts, values = table.labels[column].texts, table.values[:, column]
    if table.labels[column].is_declared or not seldom_repeats(len(texts), 0):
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
