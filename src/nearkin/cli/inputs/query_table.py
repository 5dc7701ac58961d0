"""A table of queries, whose columns are read as the model's training table was."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.cli.inputs.model_metadata import fitted_columns, fitted_parse_options
from nearkin.cli.inputs.unseen_values import UnseenValueCounter
from nearkin.io.parsing.convert import ParseOptions, check_no_missing_cells, parse_columns
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, unnamed_columns


class QueryReader:
    """Reads a model's columns from the batches of one table.

    A decimal mark or date order that one batch settles also holds for those after it.
    """

    def __init__(
        self,
        model: Any,
        notes: dict[str, Any],
        parsing: ParseOptions,
        purpose: str = "that the model needs",
    ) -> None:
        self.parsing, self.purpose = parsing, purpose
        self.columns = fitted_columns(model, notes)
        info = model._describe()
        self.codebook = info.codebook
        self.allows_missing = info.codebook is not None or info.skips_missing
        self.has_names = hasattr(model, "feature_names_in_")
        self.fit_time_options = fitted_parse_options(notes)
        self.detected_formats: dict[str, str] = {}
        self.unseen = UnseenValueCounter(self.codebook)

    def read(
        self, table: RawTable, unused: Sequence[int] = ()
    ) -> tuple[dict[int, ColumnSpec], pl.DataFrame]:
        """Return the model's columns by position, and their values.

        A model without column names takes all columns in order, except those in `unused`.
        """
        if self.has_names:
            positions = table.find([each.name for each in self.columns], self.purpose)
        else:
            positions = _in_order(table, self.columns, unused)
        column_at = dict(zip(positions, self.columns, strict=True))
        X = self._parse(table, column_at)
        if not self.allows_missing:
            check_no_missing_cells(table, list(column_at), X, "this model")
        self.unseen.add(table, column_at, X)
        return column_at, X

    def read_others(
        self, table: RawTable, columns: Sequence[ColumnSpec], purpose: str
    ) -> pl.DataFrame:
        """Return the values of further columns. `purpose` says in errors why they are wanted."""
        positions = table.find([each.name for each in columns], purpose)
        return self._parse(table, dict(zip(positions, columns, strict=True)))

    def _parse(self, table: RawTable, column_at: dict[int, ColumnSpec]) -> pl.DataFrame:
        values = parse_columns(
            table, column_at, self.parsing, self.fit_time_options, self.detected_formats
        )
        self.detected_formats = values.detected_formats
        self.fit_time_options = replace(
            self.fit_time_options,
            decimal=values.options.decimal or self.fit_time_options.decimal,
            date_order=values.options.date_order or self.fit_time_options.date_order,
        )
        return values.frame

    def queries(self, X: pl.DataFrame) -> Any:
        """Convert the values from `read` to the form that the model was fitted on."""
        if self.codebook:
            X = _with_durations(X, self.codebook.kinds)
        return X if self.has_names else X.rows() if self.codebook else X.to_numpy()


def query_names(table: RawTable, id_column: str | None) -> Array:
    """Return each query's id, or else its number in the file. New rows need not have ids."""
    if id_column and (position := table.position_of(id_column)) is not None:
        return table.column(position).str.strip_chars().to_numpy()
    return table.rows.to_numpy().astype(np.int64)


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


def _with_durations(X: pl.DataFrame, kinds: Sequence[str]) -> pl.DataFrame:
    """Convert seconds to durations, in the columns where a model from Python had durations."""
    if "duration" not in kinds:
        return X
    columns = {
        name: (values * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
        if kind == "duration"
        else values
        for name, values, kind in zip(X.columns, unnamed_columns(X), kinds, strict=True)
    }
    return pl.DataFrame(columns)
