"""From a user's table to the features and the target that a model is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from nearkin.cli.distance_tables import check_distances, drop_unlabelled, latitude_first
from nearkin.cli.distances import Distances
from nearkin.files.kinds import Column, first_code, guess_column, number_column
from nearkin.files.table import Table, counted, quote, some, warn
from nearkin.files.values import Spelling, Values, read_values

# One row to hold out, and two to choose on.
_FEWEST_ROWS = 3
# Whole numbers are taken for the codes of classes if they are few, and each repeats.
_MOST_CODES = 12
_ROWS_PER_CODE = 5

Roles = Mapping[str, Sequence[str] | None]


@dataclass(frozen=True)
class Training:
    table: Table  # the rows that have a target
    target: Column
    features: list[Column]
    positions: list[int]  # where the features are in the table
    values: Values
    task: str
    task_clue: str | None  # why the task was guessed; None if the user gave it
    left_out: dict[str, str]  # the reason for each unused column
    n_unlabelled: int

    @property
    def X(self) -> pl.DataFrame:
        return self.values.frame[:, 1:]

    @property
    def y(self) -> pl.Series:
        return self.values.frame.to_series(0)


def prepare(
    table: Table, target: str, task: str | None, roles: Roles, given: Spelling, distances: Distances
) -> Training:
    """`roles` lists the columns named after --ignore, --categorical, --numeric and --verbatim."""
    (target_at,) = table.find([target], "for --target")
    role_at = _roles_by_position(table, roles)
    if role_at.get(target_at) == "ignore":
        raise ValueError(f"{quote(table.names[target_at])} is the target, so it cannot be ignored.")

    label = _column(table, target_at, role_at.get(target_at), given)
    text = label.text(table.column(target_at), given.missing)
    labelled = table.filter(text.is_not_null())
    if len(labelled.rows) < _FEWEST_ROWS:
        raise ValueError(
            f"{table.source} has {counted(len(labelled.rows), 'row')} with a value of "
            f"{quote(label.name)}; at least {_FEWEST_ROWS} are needed."
        )
    if dropped := table.rows.filter(text.is_null()).to_list():
        warn(
            f"{table.source}: dropped {counted(len(dropped), 'row')} with no value of "
            f"{quote(label.name)} (row {some(dropped)})."
        )

    clue = None
    if task is None:
        task, clue = _guess_task(label, text.drop_nulls(), role_at.get(target_at))
    if task == "regression":
        label = number_column(label.name, labelled.column(target_at), given.missing)
    else:
        label = Column(label.name, "category", verbatim=label.verbatim)

    if distances.are_precomputed:
        features, left_out = _features(table, target_at, role_at, given)
        features = drop_unlabelled(table, features, text.is_not_null(), left_out)
    else:
        features, left_out = _features(labelled, target_at, role_at, given)
    if distances.are_on_the_globe:
        features = latitude_first(table, features)
    values = read_values(labelled, {target_at: label, **features}, given)
    training = Training(
        labelled,
        label,
        list(features.values()),
        list(features),
        values,
        task,
        clue,
        left_out,
        len(dropped),
    )
    _check_target(training)
    if distances.are_precomputed:
        check_distances(labelled, training.positions, training.X)
    return training


def _roles_by_position(table: Table, roles: Roles) -> dict[int, str]:
    role_at: dict[int, str] = {}
    for role, entries in roles.items():
        for entry in entries or ():
            is_one_name = "," not in entry or entry.casefold() in map(str.casefold, table.names)
            for name in [entry] if is_one_name else map(str.strip, entry.split(",")):
                namesakes = [at for at, other in enumerate(table.names) if other == name]
                for position in namesakes or table.find([name], f"for --{role}"):
                    earlier = role_at.get(position, role)
                    if earlier != role and {earlier, role} != {"categorical", "verbatim"}:
                        raise ValueError(f"{quote(name)} is given to --{earlier} and to --{role}.")
                    role_at[position] = "verbatim" if earlier != role else role
    return role_at


def _column(table: Table, position: int, role: str | None, given: Spelling) -> Column:
    name, cells = table.names[position], table.column(position)
    if role is None:
        return guess_column(name, cells, given.missing)
    if role == "numeric":
        return number_column(name, cells, given.missing)
    return Column(name, "category", verbatim=role == "verbatim")


def _features(
    table: Table, target_at: int, role_at: dict[int, str], given: Spelling
) -> tuple[dict[int, Column], dict[str, str]]:
    features, left_out = {}, {}
    for position, name in enumerate(table.names):
        if position == target_at:
            continue
        if not name:  # usually the row numbers that pandas and R write
            left_out[f"(column {position + 1})"] = "it has no name"
        elif role_at.get(position) == "ignore":
            left_out[name] = "--ignore"
        else:
            column = _column(table, position, role_at.get(position), given)
            text = column.text(table.column(position), given.missing)
            if text.null_count() == len(text):
                left_out[name] = "it has no values"
            else:
                features[position] = column
                if position not in role_at and column.kind == "category":
                    _point_out_codes(table, position, text)
    if not features:
        raise ValueError(f"{table.source} has no column to predict from, beside the target.")
    table.find([column.name for column in features.values()], "")  # refuses repeated names
    return features, left_out


def _point_out_codes(table: Table, position: int, text: pl.Series) -> None:
    if (index := first_code(text)) is not None:
        name = quote(table.names[position])
        warn(
            f"{table.place(position, index)}: {quote(text[index])} has a leading zero, so the "
            f"column is read as codes. Settle it with --numeric {name} or --categorical {name}."
        )


def _guess_task(label: Column, text: pl.Series, role: str | None) -> tuple[str, str]:
    if label.kind == "date":
        raise ValueError(
            f"The target {quote(label.name)} holds dates. Predict a number, such as a count of "
            "days, or use --task classification to take each date as a class."
        )
    if label.kind != "number":
        return "classification", "the target holds categories"
    if role != "numeric":
        count = text.str.replace(r"[.,]0+$", "").n_unique()
        is_whole = text.str.contains(r"^-?[0-9]{1,3}([.,]0{1,2})?$").all()
        if is_whole and count <= max(2, min(_MOST_CODES, len(text) // _ROWS_PER_CODE)):
            return "classification", f"the target holds only {counted(count, 'whole number')}"
    return "regression", "the target holds numbers"


def _check_target(training: Training) -> None:
    name, y = quote(training.target.name), training.y
    if y.n_unique() == 1:
        raise ValueError(
            f"The target {name} has one value in every row: there is nothing to learn."
        )
    if training.task == "classification":
        lone = y.filter(y.is_unique()).to_list()
        if len(lone) == len(y):
            raise ValueError(
                f"The target {name} differs in every row, so it has no classes to learn. Choose "
                "another --target, or --task regression if it holds amounts."
            )
        if lone:
            warn(f"Only one row has the class {some(lone)}, which is too few to learn it well.")
