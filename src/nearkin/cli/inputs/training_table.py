"""Turns a user's table into the features and the target that a model is fitted on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin._typing import Array, Floats, Positions
from nearkin.cli.inputs.column_roles import ColumnRoles, column_spec
from nearkin.cli.inputs.metric_columns import check_distances, drop_unlabeled, latitude_first
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.evaluation.leakage import MIN_TIMES
from nearkin.io.messages import format_list, quote
from nearkin.io.parsing.cells import clean_numeric
from nearkin.io.parsing.convert import (
    ParsedColumns,
    ParseOptions,
    check_no_missing_cells,
    parse_columns,
)
from nearkin.io.parsing.infer import (
    ColumnSpec,
    first_code,
    holds_free_text,
    infer_plain_columns,
    number_column,
)
from nearkin.io.parsing.misread_warnings import warn_of_misread_categories
from nearkin.io.parsing.numbers import ParsedNumbers
from nearkin.io.parsing.vectors import first_fault, vector_lengths
from nearkin.io.raw_table import RawTable, unnamed_columns
from nearkin.models.common.target_type import holds_classes

# One row is held out to measure the error, and tuning needs two more.
MIN_ROWS = 3
# The same goes for groups. Of times, the later half is held out.
_MIN_GROUPS = 3
_LONG_CODE = r"^\s*[0-9]{16,}\s*$"  # as a number, it would lose its last digits


@dataclass(frozen=True)
class TrainingTable:
    """A table that is ready for `fit`: its parsed values, and how they were chosen and read."""

    table: RawTable  # the rows that have a target, and no weight of 0
    target: ColumnSpec
    target_position: int
    features: list[ColumnSpec]
    positions: list[int]  # where the features are in the table
    kept: list[ColumnSpec]  # no features, but saved with the model
    values: ParsedColumns  # the target, the features, and then the kept columns
    task: str
    task_reason: str | None  # why this task was guessed; None if the user gave it
    left_out: dict[str, str]  # the reason for each unused column
    n_unlabeled: int
    roles: ColumnRoles  # with the columns spelled as the table does
    row_names: Array  # the ids, or else the rows' numbers in the file
    groups: Positions | None
    times: Positions | None  # ranks, which rows at the same time share
    weights: Floats | None

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    @cached_property
    def targets(self) -> Array:
        return self.y.to_numpy().astype(str if self.is_classification else np.float64)

    @cached_property
    def classes(self) -> Array:
        """The classes, in the model's order. There are none in regression."""
        return np.unique(self.targets if self.is_classification else self.targets[:0])

    @property
    def X(self) -> pl.DataFrame:
        return self.values.frame[:, 1 : 1 + len(self.features)]

    @property
    def text_columns(self) -> list[int]:
        """Where the columns of free text are in X."""
        return [at for at, column in enumerate(self.features) if column.is_text]

    @property
    def kept_values(self) -> pl.DataFrame:
        return self.values.frame[:, 1 + len(self.features) :]

    @property
    def y(self) -> pl.Series:
        return self.values.frame.to_series(0)


def read_training(
    table: RawTable,
    target: str,
    task: str | None,
    roles: ColumnRoles,
    parsing: ParseOptions,
    distances: MetricFlags,
    finds_text: bool = False,
) -> TrainingTable:
    """Choose and parse the target and the features. A `task` of None is guessed.

    `finds_text` is for the models that use free text and vectors. Others take both as categories.
    """
    (target_at,) = table.find([target], "for --target")
    roles = roles.with_header_names(table)
    role_at = roles.by_position(table, target_at)

    target_spec = column_spec(table, target_at, role_at.get(target_at), parsing)
    text = target_spec.text(table.column(target_at), parsing.missing)
    labeled = rows_with_target(table, target_spec.name, text, MIN_ROWS)
    n_unlabeled = len(table.rows) - len(labeled.rows)
    labeled = rows_with_weight(labeled, roles.weights, parsing, MIN_ROWS)

    task_reason = None
    if task is None:
        task, task_reason = guess_task(target_spec, text.drop_nulls(), role_at.get(target_at))
        if target_spec.kind == "category" and target_at not in role_at:
            warn_of_misread_categories(table, target_at, text, parsing.missing)
    if task == "regression":
        target_spec = number_column(target_spec.name, labeled.column(target_at), parsing.missing)
    else:
        target_spec = ColumnSpec(target_spec.name, "category", verbatim=target_spec.verbatim)

    if distances.are_precomputed:
        features, left_out = choose_features(table, target_at, role_at, parsing)
        is_used = table.rows.is_in(labeled.rows.to_list())
        features = drop_unlabeled(table, features, is_used, left_out, bool(roles.weights))
    else:
        features, left_out = choose_features(
            labeled, target_at, role_at, parsing, finds_text, takes_vectors=finds_text
        )
    if distances.use_haversine:
        features = latitude_first(table, features)
    kept = _kept_columns(labeled, roles, features, parsing)
    values = parse_columns(labeled, {target_at: target_spec, **features, **kept}, parsing)
    training = TrainingTable(
        labeled,
        target_spec,
        target_at,
        list(features.values()),
        list(features),
        list(kept.values()),
        values,
        task,
        task_reason,
        left_out,
        n_unlabeled,
        roles,
        row_names(labeled, roles.id),
        read_groups(labeled, roles.groups, parsing, _MIN_GROUPS),
        _read_times(labeled, roles.time, parsing),
        read_weights(labeled, roles.weights, parsing, values.options),
    )
    _check_target(training)
    if distances.are_precomputed:
        check_distances(labeled, training.positions, training.X)
    return training


def rows_with_target(table: RawTable, name: str, text: pl.Series, min_count: int) -> RawTable:
    """Drop, with a warning, the rows in which `text`, the target, is missing."""
    labeled = table.filter(text.is_not_null())
    check_target_count(table.source, name, len(labeled.rows), min_count)
    if dropped := table.rows.filter(text.is_null()).to_list():
        warn(
            f"{table.source}: dropped {pluralize(len(dropped), 'row')} with no value of "
            f"{quote(name)} (row {format_list(dropped)})."
        )
    return labeled


def check_target_count(source: str, name: str, n_labeled: int, min_count: int) -> None:
    if n_labeled < min_count:
        raise ValueError(
            f"{source} has {pluralize(n_labeled, 'row')} with a value of {quote(name)}; at least "
            f"{min_count} are needed."
        )


def row_names(table: RawTable, id_column: str | None) -> Array:
    """Return each row's id, or without --id its number in the file."""
    if id_column is None:
        return table.rows.to_numpy().astype(np.int64)
    (position,) = table.find([id_column], "for --id")
    ids = table.column(position).str.strip_chars()
    if len(unclear := ((ids == "") | ~ids.is_first_distinct()).arg_true()):
        warn(
            f"{table.locate(position, unclear[0])} is empty or repeats an earlier id, so --id does "
            f"not tell all rows apart ({pluralize(len(unclear), 'such row')}). If several rows "
            "come from one source, give the column to --groups."
        )
    return ids.to_numpy()


def _read_ranks(
    table: RawTable,
    position: int,
    column: ColumnSpec,
    parsing: ParseOptions,
    flag: str,
    min_count: int,
) -> Positions:
    """Return the dense rank, from 0, of each row's value in the column that `flag` names."""
    frame = parse_columns(table, {position: column}, parsing).frame
    check_no_missing_cells(table, [position], frame, flag)
    (values,) = unnamed_columns(frame)
    if values.n_unique() < min_count:
        raise ValueError(
            f"{flag} needs at least {min_count} different values, but {table.source} has "
            f"{values.n_unique()} in column {quote(column.name)}."
        )
    return values.rank("dense").to_numpy().astype(np.int64) - 1


def read_groups(
    table: RawTable, name: str | None, parsing: ParseOptions, min_count: int = 2
) -> Positions | None:
    """Return each row's group, numbered from 0, or None without --groups."""
    if name is None:
        return None
    (position,) = table.find([name], "for --groups")
    return _read_ranks(
        table, position, ColumnSpec(name, "category"), parsing, "--groups", min_count
    )


def rows_with_weight(
    table: RawTable, name: str | None, parsing: ParseOptions, min_count: int
) -> RawTable:
    """Drop the rows whose weight is 0. In kNN they would still take a neighbour's place."""
    if name is None:
        return table
    (position,) = table.find([name], "for --weights")
    readings = ParsedNumbers(clean_numeric(table.column(position), parsing.missing)).readings
    kept = table.filter(readings["point"].ne_missing(0) & readings["comma"].ne_missing(0))
    if len(kept.rows) < min_count:
        raise ValueError(
            f"{table.source} has {pluralize(len(kept.rows), 'row')} with a weight above 0 in "
            f"column {quote(name)}; at least {min_count} are needed."
        )
    return kept


def read_weights(
    table: RawTable,
    name: str | None,
    parsing: ParseOptions,
    fit_time_options: ParseOptions,
) -> Floats | None:
    """Return each row's weight, or None without --weights."""
    if name is None:
        return None
    (position,) = table.find([name], "for --weights")
    column = number_column(name, table.column(position), parsing.missing)
    if column_spec(table, position, None, parsing).kind != "number":
        raise ValueError(f"--weights needs numbers, but column {quote(name)} does not hold them.")
    frame = parse_columns(table, {position: column}, parsing, fit_time_options).frame
    check_no_missing_cells(table, [position], frame, "--weights")
    weights = frame.to_series().to_numpy().astype(np.float64)
    if len(negative := np.flatnonzero(weights < 0)):
        raise ValueError(
            f"{table.locate(position, int(negative[0]))} is negative, which no weight can be."
        )
    return weights


def _read_times(table: RawTable, name: str | None, parsing: ParseOptions) -> Positions | None:
    if name is None:
        return None
    column = _time_column(table, name, parsing)
    return _read_ranks(table, table.names.index(name), column, parsing, "--time", MIN_TIMES)


def _time_column(table: RawTable, name: str, parsing: ParseOptions) -> ColumnSpec:
    position = table.names.index(name)
    column = column_spec(table, position, None, parsing)
    if first_code(column.text(table.column(position), parsing.missing)) is not None:
        column = replace(column, kind="number")  # such as months 01 to 12
    if column.kind not in ("number", "date"):
        raise ValueError(
            f"--time needs dates or numbers, but column {quote(name)} is read as a {column.kind}."
        )
    return column


def _kept_columns(
    table: RawTable, roles: ColumnRoles, features: dict[int, ColumnSpec], parsing: ParseOptions
) -> dict[int, ColumnSpec]:
    """Return the columns of --keep, --groups and --time that are no features, by position."""
    kind_at, kept = roles.kinds_by_position(table), {}
    for name in filter(None, [*roles.keep, roles.groups, roles.time]):
        position = table.names.index(name)
        if name == roles.time:
            kept[position] = _time_column(table, name, parsing)
        elif name == roles.groups:
            kept[position] = ColumnSpec(
                name, "category", verbatim=kind_at.get(position) == "verbatim"
            )
        else:
            role = kind_at.get(position)
            if role in (None, "ignore") and table.column(position).str.contains(_LONG_CODE).any():
                role = "categorical"
            kept[position] = column_spec(table, position, role, parsing)
    return {position: column for position, column in kept.items() if position not in features}


def choose_features(
    table: RawTable,
    target_at: int | None,
    role_at: dict[int, str],
    parsing: ParseOptions,
    finds_text: bool = False,
    takes_vectors: bool = True,
) -> tuple[dict[int, ColumnSpec], dict[str, str]]:
    """Return the features by position, and for each unused column the reason."""
    features, left_out = {}, {}
    undeclared = [at for at in range(len(table.names)) if at != target_at and at not in role_at]
    lists = _list_columns(table, undeclared, parsing, takes_vectors)
    others = [at for at in undeclared if at not in lists]
    evident = infer_plain_columns(table, others, parsing.missing)
    for position, name in enumerate(table.names):
        if position == target_at:
            continue
        if not name:  # usually the row numbers that pandas and R write
            left_out[f"(column {position + 1})"] = "it has no name"
        elif role_at.get(position) in ("ignore", "keep", "id", "groups", "weights"):
            left_out[name] = f"--{role_at[position]}"
        elif position in lists:
            features[position] = lists[position]
        else:
            column = evident.get(position) or column_spec(
                table, position, role_at.get(position), parsing
            )
            is_guessed_category = position not in role_at and column.kind == "category"
            if (
                is_guessed_category
                and finds_text
                and holds_free_text(table.column(position), parsing.missing)
            ):
                column = replace(column, is_text=True)
            elif position not in evident:
                text = column.text(table.column(position), parsing.missing)
                if text.null_count() == len(text):
                    left_out[name] = "it has no values"
                    continue
                if is_guessed_category:
                    warn_of_misread_categories(table, position, text, parsing.missing)
            features[position] = column
    if not features:
        purpose = "compare rows by" if target_at is None else "predict from, beside the target"
        raise ValueError(f"{table.source} has no column to {purpose}.")
    table.find([column.name for column in features.values()], "")  # raises if a name is repeated
    return features, left_out


def _list_columns(
    table: RawTable, positions: list[int], parsing: ParseOptions, takes_vectors: bool
) -> dict[int, ColumnSpec]:
    """Return how to read those of these columns that hold lists of numbers, by position."""
    found = {}
    for position, length in vector_lengths(table, positions).items():
        name = table.names[position]
        found[position] = ColumnSpec(name, "category")
        if fault := first_fault(table, position, length, parsing.missing):
            warn(
                f"{fault}. So each list is read as a category, and not as a vector. Correct it, or "
                f"use --categorical {quote(name)} or --ignore {quote(name)}."
            )
        elif takes_vectors:
            found[position] = ColumnSpec(name, "vector", length=length)
        else:
            warn(
                f"Column {quote(name)} holds vectors, which --model knn and --metric gower take as "
                f"categories. Leave out that flag, or use --ignore {quote(name)}."
            )
    return found


def guess_task(target_spec: ColumnSpec, text: pl.Series, role: str | None) -> tuple[str, str]:
    """Return the task that the cells of the target suggest, and the reason in words."""
    if target_spec.kind == "date":
        raise ValueError(
            f"The target {quote(target_spec.name)} holds dates. Predict a number, such as a "
            "count of days, or use --task classification to take each date as a class."
        )
    if target_spec.kind != "number":
        return "classification", "the target holds categories"
    # A unit, a thousands separator or a third decimal marks an amount, whatever its value.
    digits = text.str.extract(r"^(-?[0-9]+)(?:[.,]0{1,2})?$")
    if role != "numeric" and not digits.has_nulls():
        numbers = digits.cast(pl.Float64)
        if holds_classes(values := numbers.to_numpy()):
            count = pluralize(numbers.n_unique(), "whole number")
            if numbers.n_unique() > 2:
                warn(
                    f"The target {quote(target_spec.name)} holds only {count}, from "
                    f"{values.min():.0f} to {values.max():.0f}, so each is taken as a class. If "
                    "they are counts or amounts, use --task regression. If they are classes, "
                    "--task classification says so."
                )
            return "classification", f"the target holds only {count}"
    return "regression", "the target holds numbers"


def check_target_varies(name: str, n_values: int) -> None:
    if n_values == 1:
        raise ValueError(
            f"The target {quote(name)} has one value in every row: there is nothing to learn."
        )


def check_classes_repeat(name: str, n_classes: int, n_rows: int) -> None:
    if n_classes == n_rows:
        raise ValueError(
            f"The target {quote(name)} differs in every row, so it has no classes to learn. Choose "
            "another --target, or --task regression if it holds amounts."
        )


def _check_target(training: TrainingTable) -> None:
    name, y = training.target.name, training.y.alias("")
    if training.roles.weights and y.n_unique() == 1:
        raise ValueError(
            f"The target {quote(name)} has one value in every row with a weight above 0: there is "
            "nothing to learn."
        )
    check_target_varies(name, y.n_unique())
    if training.is_classification:
        check_classes_repeat(name, y.n_unique(), len(y))
        if lone := y.filter(y.is_unique()).to_list():
            warn(
                f"Only one row has the class {format_list(lone)}, which is too few to "
                "learn it well."
            )
