"""The file of --held-out: each held-out row, with its true value and its prediction."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin._atomic import atomic_write
from nearkin.cli.inputs.labeled_table import LabeledTable
from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.evaluation.assess import Assessment
from nearkin.io.raw_table import RawTable, free_names
from nearkin.io.write import encoder_for
from nearkin.model_selection.folds import Fold


def write_held_out(
    path: Path,
    model: Any,
    training: TrainingTable,
    validation: LabeledTable | None,
    assessment: Assessment,
    folds: list[Fold],
) -> None:
    """Write the held-out rows in the order of their table."""
    tested, order = validation or training, np.argsort(assessment.rows)
    rows = assessment.rows[order]
    added = {"prediction": assessment.predictions[order]}
    if assessment.probabilities is not None:
        names = [f"probability_{label}" for label in model.classes_.tolist()]
        added |= dict(zip(names, assessment.probabilities[order].T, strict=True))
    if folds:
        numbers = np.zeros(len(training.targets), dtype=np.int64)
        # Folds by time come latest first.
        for number, fold in enumerate(folds[::-1] if training.roles.time else folds, 1):
            numbers[fold.test] = number
        added["fold"] = numbers[rows]

    own = [values.gather(rows) for values in _own_columns(training, tested)]
    taken = [values.name for values in own]
    row, *names = free_names(["row", *added], taken)
    columns = [pl.Series(row, tested.table.rows.gather(rows).cast(pl.Int64)), *own]
    columns += map(pl.Series, names, added.values())
    table = RawTable.empty(tested.table.source, len(rows)).with_columns(columns)
    with atomic_write(path) as file:
        file.writelines(encoder_for(path)([table]))


def _own_columns(training: TrainingTable, tested: TrainingTable | LabeledTable) -> list[pl.Series]:
    """Return the id and the kept columns as written, and then the weight and the target."""
    roles, table = training.roles, tested.table
    columns = {}
    for name in filter(None, [roles.id, *roles.keep, roles.groups, roles.time]):
        if (position := table.position_of(name)) is not None:
            columns[name] = table.column(position).str.strip_chars().alias(name)
    if roles.weights and tested.weights is not None:
        columns[roles.weights] = pl.Series(roles.weights, tested.weights)
    return [*columns.values(), pl.Series(training.target.name, tested.targets)]
