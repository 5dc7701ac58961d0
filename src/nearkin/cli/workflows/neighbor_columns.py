"""The columns that `neighbors` uses besides the distance: those of conditions, and those shown."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin._typing import Positions
from nearkin.cli.inputs.column_roles import column_spec
from nearkin.cli.inputs.conditions import Conditions
from nearkin.io.parsing.convert import ParseOptions, has_long_integers, parse_columns
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, free_names, unnamed_columns
from nearkin.search.filters.row_filter import RowFilter


class ConditionColumns:
    """The table's values in the columns of --same and --before, in the order of their names."""

    def __init__(self, conditions: Conditions, specs: list[ColumnSpec], rows: pl.DataFrame) -> None:
        self.conditions, self.rows = conditions, rows
        # A query's category is matched with all the table's, of which the encoder knows only some.
        self.specs = [
            replace(spec, known=values.drop_nulls().unique().to_list())
            if spec.kind == "category"
            else spec
            for spec, values in zip(specs, unnamed_columns(rows), strict=True)
        ]

    def row_filter(self, queries: pl.DataFrame) -> RowFilter:
        """Return which rows each query may be given."""
        n_rows, groups, dates = len(self.rows), None, None
        pairs = zip(unnamed_columns(self.rows), unnamed_columns(queries), strict=True)
        ranks = [pl.concat(pair).rank("dense").cast(pl.Float64).to_numpy() for pair in pairs]
        if self.conditions.before:
            dates = ranks[-1][:n_rows], ranks.pop()[n_rows:]
        if ranks:
            codes = np.zeros(len(ranks[0]), np.int64)
            for each in ranks:
                pair_codes = codes * (len(each) + 1) + np.nan_to_num(each).astype(np.int64)
                codes = np.unique(pair_codes, return_inverse=True)[1]
            codes[np.isnan(ranks).any(axis=0)] = -1
            groups = codes[:n_rows], codes[n_rows:]
        return RowFilter.of_conditions(n_rows, len(queries), groups=groups, dates=dates)


class ShownColumns:
    """The columns of --show: as they were written for CSV, and with their types for the rest."""

    def __init__(
        self,
        table: RawTable,
        positions: list[int],
        features: Mapping[int, ColumnSpec],
        parsing: ParseOptions,
    ) -> None:
        self.names = [table.names[position] for position in positions]
        self.texts = [table.column(position) for position in positions]
        self.values = [
            _typed(table, at, features.get(at) or column_spec(table, at, None, parsing), parsing)
            for at in positions
        ]

    def add_to(self, lines: RawTable, rows: Positions) -> RawTable:
        """Return the output lines with the values of their rows, which are at these positions."""
        names = free_names(self.names, lines.headings)
        added = [
            each.gather(rows).alias(name) for each, name in zip(self.values, names, strict=True)
        ]
        return lines.with_columns(added, [each.gather(rows) for each in self.texts])


def _typed(table: RawTable, position: int, spec: ColumnSpec, parsing: ParseOptions) -> pl.Series:
    """Return a column's values, or its text if a type would lose or guess anything."""
    text = table.column(position).replace("", None)
    if spec.kind in ("category", "vector") or spec.unit:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            (values,) = unnamed_columns(parse_columns(table, {position: spec}, parsing).frame)
    except ValueError:
        return text
    if spec.kind == "date" and (values.dt.truncate("1d") == values).all():
        return values.dt.date()
    if spec.kind == "number" and has_long_integers(values):
        return text
    if spec.kind == "number" and (values.round() == values).all():
        return values.cast(pl.Int64)
    return values
