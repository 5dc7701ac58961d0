"""Counts the values in a table of queries that a model accepts but cannot use."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from nearkin._amounts import pluralize
from nearkin.io.messages import RowCounter, format_list, quote
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, unnamed_columns
from nearkin.preprocessing.codebook import Codebook

# With fewer rows, a column may be entirely missing by chance.
_MIN_ROWS_FOR_EMPTY_COLUMN = 5
# A wide table has rare categories in many columns, and a line for each would bury other warnings.
_MAX_UNSEEN_WARNINGS = 5


class UnseenValueCounter:
    """Counts unseen categories, empty columns and empty rows over all batches of a table."""

    def __init__(self, codebook: Codebook | None) -> None:
        self.categories = codebook.categories if codebook else {}
        kinds = codebook.kinds if codebook else ()
        self.empty_at_fit = {at for at, kind in enumerate(kinds) if kind == "empty"}
        self.source = ""
        self.first_unseen: dict[int, str] = {}
        self.names: dict[int, str] = {}  # of the columns with unseen categories
        self.n_unseen: Counter[int] = Counter()
        self.blank = RowCounter()
        self.n_rows = 0
        self.n_present: Counter[str] = Counter()

    def add(self, table: RawTable, column_at: dict[int, ColumnSpec], X: pl.DataFrame) -> None:
        self.source = table.source
        self.n_rows += len(X)
        columns = zip(column_at.items(), unnamed_columns(X), strict=True)
        is_blank = np.ones(len(X), dtype=bool)
        for at, ((position, column), values) in enumerate(columns):
            if is_blank.any():
                is_blank &= values.is_null().to_numpy()
            if at not in self.empty_at_fit:
                self.n_present[table.names[position]] += len(values) - values.null_count()
            if at in self.categories and not self.categories[at].pooled and not column.is_text:
                unseen = (~values.is_in(list(column.known or ()))).arg_true()
                self.n_unseen[at] += len(unseen)
                if len(unseen) and at not in self.first_unseen:
                    cell, value = table.locate(position, unseen[0]), quote(values[unseen[0]])
                    self.first_unseen[at] = f"{cell}: the model has never seen {value}"
                    self.names[at] = table.names[position]
        self.blank.add(table.rows.filter(is_blank))

    def messages(self) -> Iterator[str]:
        """Yield a warning for each kind of finding so far."""
        columns, others = list(self.first_unseen), []
        if len(columns) > _MAX_UNSEEN_WARNINGS:
            columns.sort(key=lambda at: -self.n_unseen[at])
            columns, others = (
                columns[: _MAX_UNSEEN_WARNINGS - 1],
                columns[_MAX_UNSEEN_WARNINGS - 1 :],
            )
        for at in columns:
            first, cells = self.first_unseen[at], pluralize(self.n_unseen[at], "such cell")
            yield f"{first}, so it matches no training row in this column ({cells})."
        if others:
            cells = pluralize(sum(self.n_unseen[at] for at in others), "more cell")
            names = format_list([self.names[at] for at in others])
            yield f"{self.source} has {cells} that the model has never seen, in column {names}."
        empty = [name for name, count in self.n_present.items() if not count]
        if empty and self.n_rows >= _MIN_ROWS_FOR_EMPTY_COLUMN and self.blank.count < self.n_rows:
            yield (
                f"{self.source} has no values in column {format_list(empty)}, which the model "
                "uses. Without them, predictions may be worse than fit reported."
            )
        if self.blank:
            yield (
                f"{self.source}, {self.blank}: every column that the model uses is empty, so the "
                "prediction is a mere guess."
            )
