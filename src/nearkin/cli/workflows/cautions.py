"""Warns of a table that will flatter its model, and names the flag that mends it."""

import shlex

import numpy as np
import polars as pl

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.cli.inputs.column_roles import Roles
from nearkin.cli.inputs.labeled_table import Labeled
from nearkin.cli.inputs.training_table import Training
from nearkin.evaluation.leakage import LeakageFindings, find_leakage
from nearkin.io.messages import format_list
from nearkin.model_selection.folds import Fold
from nearkin.preprocessing import read_table

_MAX_NAMED = 5
_NOTABLE_OVERLAP = 0.1
_IDENTIFIER = (
    "{columns} looks like an identifier: nearly every row has a value of its own, which says "
    "nothing about a new row. Leave it out with --ignore {names}{or_id}."
)
_COUNTER = (
    "{columns} looks like an identifier: it numbers the rows. Unless it is a measurement or a "
    "time, leave it out with --ignore {names}{or_id}."
)
_GIVEAWAY = (
    "{columns} gives away the target: by itself it predicts it almost perfectly. Unless it will be "
    "known at the time of a prediction, leave it out with --ignore {names}."
)


def warn_of_identifiers(X: pl.DataFrame, roles: Roles) -> None:
    """For a table without a target."""
    found = find_leakage(read_table(X), np.zeros(len(X)), True, None, [])
    _warn_of_columns(found._replace(target_leaks=()), X.columns, roles)


def warn_of_flattery(training: Training, folds: list[Fold]) -> None:
    table = read_table(training.X)
    found = find_leakage(
        table, training.targets, training.is_classification, training.groups, folds
    )
    _warn_of_columns(found, training.X.columns, training.roles)
    if found.copied_rows:
        warn(
            f"{found.copied_rows:,} of {len(table):,} rows have a duplicate in another fold, so "
            "the error will look lower than it is on new rows. Drop the duplicates, or use "
            "--groups with a column in which the copies of a row agree."
        )


def warn_of_overlap(training: Training, validation: Labeled) -> None:
    """Tables with few distinct rows share some by chance, so only unique rows are evidence."""
    known, judged = (
        _fingerprints(training.X, training.targets),
        _fingerprints(validation.X, validation.targets),
    )
    copies = judged.is_in(known.filter(known.is_unique()).implode()).sum()
    by_chance = known.is_duplicated().sum() / len(known)
    if copies / len(judged) > max(_NOTABLE_OVERLAP, by_chance):
        warn(
            f"{copies:,} of the {len(judged):,} rows of {validation.table.source} are also in "
            f"{training.table.source}, so the error will look lower than it is on new rows. Take "
            "them out of one table, or leave out --validation."
        )


def _fingerprints(X: pl.DataFrame, targets: Array) -> pl.Series:
    return X.hash_rows() ^ pl.Series(targets).hash()


def _warn_of_columns(found: LeakageFindings, all_names: list[str], roles: Roles) -> None:
    counters = [at for at in found.counters if all_names[at] != roles.time]
    findings = (
        (found.identifiers, _IDENTIFIER),
        (counters, _COUNTER),
        (found.target_leaks, _GIVEAWAY),
    )
    for positions, text in findings:
        if names := [all_names[at] for at in positions]:
            can_name_rows = len(names) == 1 and not roles.id
            warn(
                text.format(
                    columns=("Each of the columns " if names[1:] else "Column ")
                    + format_list(names),
                    names=" --ignore ".join(map(shlex.quote, names[:_MAX_NAMED])),
                    or_id=", or name the rows by it with --id" if can_name_rows else "",
                )
            )
