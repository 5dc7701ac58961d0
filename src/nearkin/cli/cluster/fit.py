"""``nearkin fit`` on a folder of Parquet files, with its error measured on held-out rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier
from sklearn.model_selection import ShuffleSplit

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.cli.cluster.model import labeled_rows
from nearkin.cli.cluster.parquet_folder import Folder
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.inputs.model_metadata import model_notes
from nearkin.cli.inputs.training_table import (
    MIN_ROWS,
    check_classes_repeat,
    check_target_count,
    check_target_varies,
    guess_task,
)
from nearkin.cli.output.fit_summary import TableFacts, summarize
from nearkin.cli.output.terminal import Summary
from nearkin.cli.workflows.estimator_from_flags import (
    MAX_LEAVE_ONE_OUT_ROWS,
    SPLIT_ROWS,
    ModelOptions,
)
from nearkin.distributed.cluster import gather_in_order
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.targets import scatter_targets
from nearkin.distributed.from_blocks import new_tuned_model, tune_with_holdout
from nearkin.evaluation.assess import ENOUGH_ROWS, FOLDS, Assessment, assess_predictions
from nearkin.evaluation.measures import Truth, held_out_error
from nearkin.evaluation.ranking import positive_class
from nearkin.io.messages import quote
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.models.common.target_type import MAX_CODES, ROWS_PER_CODE
from nearkin.storage import write_model
from nearkin.storage.folder_model import FolderFile, FolderModel


def fit_folder(
    client: Any,
    folder: Folder,
    flags: dict[str, Any],
    output: Path | None,
    roles: ColumnRoles,
    options: ModelOptions,
) -> Summary:
    """Fit a tuned kNN model on `folder`, save it if asked to, and return the summary to print."""
    header = folder.header
    (target_at,) = header.find([flags["target"]], "for --target")
    roles = roles.with_header_names(header)
    features, left_out = folder.features(roles, target_at, options.distances)
    target = folder.column(target_at, roles.by_position(header, target_at).get(target_at))
    with folder.errors_by_file(list(features.values())):
        # The task is not known yet, but a bad flag should be reported before any row is read.
        new_tuned_model("regression", **options.knn_arguments())
        task, clue = _resolve_task(
            client, folder, target_at, target, flags["task"] and str(flags["task"])
        )
        target = replace(target, kind="category") if task == "classification" else target
        digests = folder.digests(client) if output else None
        table = folder.read(client, {target_at: target, **features}, digests)
        rows, y = labeled_rows(table, target)
        _check_labeled_count(folder, target, rows.n_rows, table.n_rows)
        tuned = new_tuned_model(task, **options.knn_arguments())
        found = _fit_and_measure(tuned, rows, y, target.name, len(features), options.seed)

    model = FolderModel.from_tuned(tuned, str(folder.path.absolute()), target.name)
    notes = model_notes([target, *features.values()], ParseOptions(), roles.id, found.error)
    notes |= found.notes()
    if output and digests:
        model.files_ = list(map(FolderFile, folder.names, digests))
        write_model(model, output, notes)

    names = [column.name for column in features.values()]
    _warn_of_rare_values(names, model._describe().codebook)
    n_missing = np.sum(gather_in_order(client, rows.map(_count_missing)), axis=0).tolist()
    missing, n_unlabeled = dict(zip(names, n_missing, strict=True)), table.n_rows - rows.n_rows
    read = TableFacts(header.source, n_unlabeled, clue, left_out, missing, {}, roles)
    return summarize(read, "knn", model, notes, output)


def _resolve_task(
    client: Any, folder: Folder, position: int, target: ColumnSpec, given: str | None
) -> tuple[str, str | None]:
    """Return the task and, if it was guessed, the reason.

    A few distinct values from each file are enough for the guess.
    """
    if given == "regression" and target.kind != "number":
        raise ValueError(
            f"--task regression needs numbers, but {quote(target.name)} is stored as a "
            f"{target.kind}."
        )
    column = folder.read(client, {position: replace(target, kind="category")})
    found = gather_in_order(client, column.map(_distinct_values))
    values = sorted({value for some, _ in found for value in some})
    check_target_varies(target.name, len(values))
    if given or not values:
        return given or "regression", None
    length = max(len(values), min(sum(count for _, count in found), MAX_CODES * ROWS_PER_CODE))
    return guess_task(target, pl.Series(np.resize(values, length)), None)


def _check_labeled_count(folder: Folder, target: ColumnSpec, n_labeled: int, n_rows: int) -> None:
    """Raise an error if too few rows have a target, and warn of the rows that have none."""
    name = quote(target.name)
    check_target_count(str(folder.path), target.name, n_labeled, MIN_ROWS)
    if n_labeled < n_rows:
        warn(
            f"{folder.path}: dropped {pluralize(n_rows - n_labeled, 'row')} "
            f"with no value of {name}."
        )


def _fit_and_measure(
    tuned: Any, rows: Blocks, y: Blocks, name: str, width: int, seed: int
) -> Assessment:
    """Fit `tuned` on all rows, and measure it on a random sample that tuning did not see."""
    is_classification = is_classifier(tuned)
    targets = scatter_targets(tuned, rows, y)
    targets.warn_of_extremes()
    if is_classification:
        check_classes_repeat(name, len(targets.summary.classes[0]), rows.n_rows)
    size = min(ENOUGH_ROWS, -(-rows.n_rows // FOLDS))
    test = np.sort(np.random.default_rng(seed).choice(rows.n_rows, size, replace=False))
    if rows.n_rows - size > MAX_LEAVE_ONE_OUT_ROWS:
        tuned.set_params(cv=ShuffleSplit(1, test_size=SPLIT_ROWS, random_state=seed))

    dtype = str if is_classification else np.float64
    truth = Truth(y.fetch(test).to_numpy().astype(dtype))
    held_out, training, constant = (
        each._replace(labels=each.labels.astype(dtype))
        for each in tune_with_holdout(tuned, rows, width, targets, test)
    )
    classes = tuned.classes_.astype(str) if is_classification else None
    positive = None if classes is None else positive_class(truth.y, classes)
    found = assess_predictions(held_out, truth, classes, positive, constant=constant)
    training_error = held_out_error(training.labels, truth, is_classification).error
    error = replace(found.error, training=training_error, held_out_by="random", folds=1)
    return found._replace(error=error)


def _warn_of_rare_values(names: list[str], codebook: Any) -> None:
    for position, known in codebook.categories.items():
        if not known.texts:
            warn(
                f"No value of column {quote(names[position])} is common enough to tell rows apart. "
                "If it names the rows, give it to --id."
            )


def _distinct_values(frame: Any) -> tuple[list[str], int]:
    """Return the first few distinct values of a block's column, and its number of values."""
    present = frame.iloc[:, 0].dropna()
    return present.drop_duplicates().iloc[: 4 * MAX_CODES].tolist(), len(present)


def _count_missing(frame: Any) -> Array:
    return frame.isna().sum().to_numpy()
