"""A validation or test table: one with known targets, read as the training table was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin._typing import Array, Positions
from nearkin.cli.inputs.training_table import TrainingTable, read_groups, rows_with_target
from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, unnamed_columns


@dataclass(frozen=True)
class LabeledTable:
    """The rows of a validation table that have a target, as text and as values."""

    table: RawTable
    positions: list[int]  # where the columns of X are in the table
    X: pl.DataFrame
    targets: Array
    groups: Positions | None


def read_validation(
    table: RawTable, training: TrainingTable, parsing: ParseOptions
) -> LabeledTable:
    """Read the training table's columns from the table given to --validation."""
    target, *features = map(
        _with_known_categories,
        [training.target, *training.features],
        unnamed_columns(training.values.frame),
    )
    fit_time_options = training.values.options
    table, targets = read_targets(table, target, parsing, fit_time_options)
    positions = table.find([column.name for column in features], "that the model needs")
    X = parse_columns(
        table, dict(zip(positions, features, strict=True)), parsing, fit_time_options
    ).frame
    groups = training.roles.groups
    return LabeledTable(table, positions, X, targets, read_groups(table, groups, parsing))


def read_targets(
    table: RawTable, target: ColumnSpec, parsing: ParseOptions, fit_time_options: ParseOptions
) -> tuple[RawTable, Array]:
    """Return the rows that have a target, and those targets."""
    (position,) = table.find([target.name], "to check the predictions against")
    missing: Sequence[str] = [*parsing.missing, *fit_time_options.missing]
    table = rows_with_target(table, target.name, target.text(table.column(position), missing), 2)
    values = (
        parse_columns(table, {position: target}, parsing, fit_time_options)
        .frame.to_series()
        .to_numpy()
    )
    return table, values.astype(str if target.kind == "category" else np.float64)


def _with_known_categories(column: ColumnSpec, values: pl.Series) -> ColumnSpec:
    """Add the categories seen in training, so that the new table is matched to them."""
    if column.kind != "category":
        return column
    return replace(column, known=values.drop_nulls().unique().sort().to_list())
