"""A validation or test table: one with known targets, read as the training table was."""

from dataclasses import dataclass, replace

import polars as pl

from nearkin._typing import Array, Floats, Positions
from nearkin.cli.inputs.query_table import query_names
from nearkin.cli.inputs.training_table import (
    TrainingTable,
    read_groups,
    read_weights,
    rows_with_target,
    rows_with_weight,
)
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
    target_position: int
    groups: Positions | None
    weights: Floats | None
    row_names: Array  # the ids if the table has them, or else the rows' numbers in the file


def read_validation(
    table: RawTable, training: TrainingTable, parsing: ParseOptions
) -> LabeledTable:
    """Read the training table's columns from the table given to --validation."""
    target, *features = map(
        _with_known_categories,
        [training.target, *training.features],
        unnamed_columns(training.values.frame),  # the kept columns at its end are not needed
    )
    fit_time_options = training.values.options
    table, target_at, targets = read_targets(table, target, parsing, fit_time_options)
    if training.roles.weights:
        weighted = rows_with_weight(table, training.roles.weights, parsing, 2)
        table, targets = weighted, targets[table.rows.is_in(weighted.rows.to_list()).to_numpy()]
    positions = table.find([column.name for column in features], "that the model needs")
    column_at = dict(zip(positions, features, strict=True))
    X = parse_columns(table, column_at, parsing, fit_time_options).frame
    groups = read_groups(table, training.roles.groups, parsing)
    weights = read_weights(table, training.roles.weights, parsing, fit_time_options)
    names = query_names(table, training.roles.id)
    return LabeledTable(table, positions, X, targets, target_at, groups, weights, names)


def read_targets(
    table: RawTable, target: ColumnSpec, parsing: ParseOptions, fit_time_options: ParseOptions
) -> tuple[RawTable, int, Array]:
    """Return the rows that have a target, the position of its column, and those targets."""
    (position,) = table.find([target.name], "to check the predictions against")
    missing = [*parsing.missing, *fit_time_options.missing]
    table = rows_with_target(table, target.name, target.text(table.column(position), missing), 2)
    values = parse_columns(table, {position: target}, parsing, fit_time_options).frame.to_series()
    return table, position, values.to_numpy().astype(str if target.kind == "category" else float)


def _with_known_categories(column: ColumnSpec, values: pl.Series) -> ColumnSpec:
    """Add the categories seen in training, so that the new table is matched to them."""
    if column.kind != "category":
        return column
    return replace(column, known=values.drop_nulls().unique().sort().to_list())
