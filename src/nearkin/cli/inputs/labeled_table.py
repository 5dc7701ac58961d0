"""A second table whose targets are known, read as the training table was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin._typing import Array, Positions
from nearkin.cli.inputs.training_table import Training, codes_of, with_a_target
from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable, unnamed_columns


@dataclass(frozen=True)
class Labeled:
    table: RawTable  # the rows that have a target
    positions: list[int]  # where the columns of X are in the table
    X: pl.DataFrame
    targets: Array
    groups: Positions | None


def read_validation(table: RawTable, training: Training, given: ParseOptions) -> Labeled:
    target, *features = map(
        _as_fitted, [training.target, *training.features], unnamed_columns(training.values.frame)
    )
    habit = training.values.spelling
    table, targets = read_targets(table, target, given, habit)
    positions = table.find([column.name for column in features], "that the model needs")
    X = parse_columns(table, dict(zip(positions, features, strict=True)), given, habit).frame
    groups = training.roles.groups
    return Labeled(table, positions, X, targets, read_groups(table, groups, given))


def read_targets(
    table: RawTable, target: ColumnSpec, given: ParseOptions, habit: ParseOptions
) -> tuple[RawTable, Array]:
    """The rows that have a target, and those targets."""
    (position,) = table.find([target.name], "to check the predictions against")
    missing: Sequence[str] = [*given.missing, *habit.missing]
    table = with_a_target(table, target.name, target.text(table.column(position), missing), 2)
    values = parse_columns(table, {position: target}, given, habit).frame.to_series().to_numpy()
    return table, values.astype(str if target.kind == "category" else np.float64)


def read_groups(table: RawTable, name: str | None, given: ParseOptions) -> Positions | None:
    if name is None:
        return None
    (position,) = table.find([name], "for --groups")
    return codes_of(table, position, ColumnSpec(name, "category"), given, "--groups", fewest=2)


def _as_fitted(column: ColumnSpec, values: pl.Series) -> ColumnSpec:
    if column.kind != "category":
        return column
    return replace(column, known=values.drop_nulls().unique().sort().to_list())
