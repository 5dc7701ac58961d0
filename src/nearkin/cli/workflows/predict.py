"""From a saved model and a user's table to that table with predictions."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin._exceptions import warn
from nearkin.cli.inputs.model_metadata import (
    fitted_columns,
    fitted_spelling,
)
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows.prediction_columns import PredictOptions, new_columns
from nearkin.io.messages import Tally, format_list, pluralize, quote
from nearkin.io.parsing.convert import (
    ParseOptions,
    check_no_missing_cells,
    has_long_integers,
    parse_columns,
)
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, unnamed_columns
from nearkin.preprocessing.codebook import Codebook

# In fewer rows, a column may be all gaps by chance.
_ROWS_TO_MISS_A_COLUMN = 5


def with_predictions(
    batches: Iterable[RawTable],
    given: ParseOptions,
    model: Any,
    notes: dict[str, Any],
    wanted: PredictOptions,
) -> Iterator[RawTable]:
    """Each batch of a table's rows, with the new columns."""
    reader = QueryReader(model, notes, given)

    def answer(table: RawTable) -> RawTable:
        column_at, X = reader.read(table)
        with in_terms_of(table, list(column_at), is_fitting=False):
            added = new_columns(model, reader.queries(X), wanted, table)
        # Formats with types then get these columns as numbers, however the file spelled them.
        numbers = {
            position: values
            for (position, column), values in zip(
                column_at.items(), unnamed_columns(X), strict=True
            )
            if column.kind == "number" and not column.unit and not has_long_integers(values)
        }
        return replace(table, stored={**numbers, **table.stored}).with_columns(added)

    return warning_once(answer, batches, reader)


def warning_once(
    answer: Callable[[RawTable], RawTable], batches: Iterable[RawTable], reader: "QueryReader"
) -> Iterator[RawTable]:
    """Every batch may repeat a warning with another row's number. The first stands for them all."""
    messages: dict[str, str] = {}
    for batch in batches:
        with warnings.catch_warnings(record=True) as caught:
            answered = answer(batch)
        for message in (str(warning.message) for warning in caught):
            messages.setdefault(re.sub(r"\d[\d,]*", "", message), message)
        yield answered
    for message in [*reader.blind_spots.messages(), *messages.values()]:
        warn(message)


class QueryReader:
    """Reads a model's columns from the batches of one table, each as it read those before."""

    def __init__(
        self,
        model: Any,
        notes: dict[str, Any],
        given: ParseOptions,
        purpose: str = "that the model needs",
    ) -> None:
        self.model, self.given, self.purpose = model, given, purpose
        self.columns = fitted_columns(model, notes)
        self.codebook = model._describe().codebook
        self.has_names = hasattr(model, "feature_names_in_")
        self.habit = fitted_spelling(notes)
        self.ways: dict[str, str] = {}
        self.blind_spots = _BlindSpots(self.codebook)

    def read(
        self, table: RawTable, unused: Sequence[int] = ()
    ) -> tuple[dict[int, ColumnSpec], pl.DataFrame]:
        """The columns by position, and their values. `unused` matters if the model has no names."""
        if self.has_names:
            positions = table.find([each.name for each in self.columns], self.purpose)
        else:
            positions = _in_order(table, self.columns, unused)
        column_at = dict(zip(positions, self.columns, strict=True))
        values = parse_columns(table, column_at, self.given, self.habit, self.ways)
        self.ways = values.ways
        self.habit = replace(
            self.habit,
            decimal=values.spelling.decimal or self.habit.decimal,
            date_order=values.spelling.date_order or self.habit.date_order,
        )
        if self.codebook is None and not self.model._describe().skips_missing:
            check_no_missing_cells(table, list(column_at), values.frame, "this model")
        self.blind_spots.add(table, column_at, values.frame)
        return column_at, values.frame

    def queries(self, X: pl.DataFrame) -> Any:
        if self.codebook:
            X = _with_durations(X, self.codebook.kinds)
        return X if self.has_names else X.rows() if self.codebook else X.to_numpy()


def _in_order(table: RawTable, columns: list[ColumnSpec], unused: Sequence[int]) -> list[int]:
    positions = [position for position in range(len(table.names)) if position not in unused]
    if len(positions) > len(columns):
        positions = [position for position in positions if table.names[position]]
    if len(positions) != len(columns):
        raise ValueError(
            f"The model was fitted without column names, so {table.source} must have exactly its "
            f"{pluralize(len(columns), 'column')}, in order; it has {len(positions)}."
        )
    warn("The model was fitted without column names, so columns are taken in the order given.")
    return positions


class _BlindSpots:
    """Counts the values that the model takes without complaint but can learn nothing from."""

    def __init__(self, codebook: Codebook | None) -> None:
        self.categories = codebook.categories if codebook else {}
        kinds = codebook.kinds if codebook else ()
        self.empty_at_fit = {at for at, kind in enumerate(kinds) if kind == "empty"}
        self.source = ""
        self.first_unseen: dict[int, str] = {}
        self.n_unseen: Counter[int] = Counter()
        self.blank = Tally()
        self.n_rows = 0
        self.n_filled: Counter[str] = Counter()

    def add(self, table: RawTable, column_at: dict[int, ColumnSpec], X: pl.DataFrame) -> None:
        self.source = table.source
        self.n_rows += len(X)
        columns = zip(column_at.items(), unnamed_columns(X), strict=True)
        is_blank = np.ones(len(X), dtype=bool)
        for at, ((position, column), values) in enumerate(columns):
            if is_blank.any():
                is_blank &= values.is_null().to_numpy()
            if at not in self.empty_at_fit:
                self.n_filled[table.names[position]] += len(values) - values.null_count()
            if at in self.categories and not self.categories[at].pooled:
                unseen = (~values.is_in(list(column.known or ()))).arg_true()
                self.n_unseen[at] += len(unseen)
                if len(unseen) and at not in self.first_unseen:
                    place, value = table.place(position, unseen[0]), quote(values[unseen[0]])
                    self.first_unseen[at] = f"{place}: the model has never seen {value}"
        self.blank.add(table.rows.filter(is_blank))

    def messages(self) -> Iterator[str]:
        for at, first in self.first_unseen.items():
            cells = pluralize(self.n_unseen[at], "such cell")
            yield f"{first}, so it matches no training row in this column ({cells})."
        empty = [name for name, count in self.n_filled.items() if not count]
        if empty and self.n_rows >= _ROWS_TO_MISS_A_COLUMN and self.blank.count < self.n_rows:
            yield (
                f"{self.source} has no values in column {format_list(empty)}, which the model "
                "uses. Without them, predictions may be worse than fit reported."
            )
        if self.blank:
            yield (
                f"{self.source}, {self.blank}: every column that the model uses is empty, so the "
                "prediction is a mere guess."
            )


def _with_durations(X: pl.DataFrame, kinds: Sequence[str]) -> pl.DataFrame:
    """A model fitted in Python may have durations, which a table gives in seconds."""
    if "duration" not in kinds:
        return X
    columns = {
        name: (values * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
        if kind == "duration"
        else values
        for name, values, kind in zip(X.columns, unnamed_columns(X), kinds, strict=True)
    }
    return pl.DataFrame(columns)
