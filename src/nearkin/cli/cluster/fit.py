"""``nearkin fit`` on a folder of Parquet files: chooses K on some rows, and judges it on others."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import ShuffleSplit

from nearkin._exceptions import warn
from nearkin._typing import Array, Positions
from nearkin.cli.cluster.model import TUNED, labeled_rows, voters_of
from nearkin.cli.cluster.parquet_folder import Folder
from nearkin.cli.inputs.column_roles import Roles
from nearkin.cli.inputs.model_metadata import notes_of
from nearkin.cli.inputs.training_table import (
    MIN_ROWS,
    guess_task,
    refuse_a_class_a_row,
    refuse_one_value,
    require_targets,
)
from nearkin.cli.output.fit_summary import TableFacts, summarize
from nearkin.cli.output.terminal import Summary
from nearkin.cli.workflows.estimator_from_flags import (
    MAX_LEFT_OUT_IN_TURN,
    SPLIT_ROWS,
    ModelOptions,
)
from nearkin.distributed.cluster import in_order, submit
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.targets import ShardedTargets
from nearkin.distributed.knn_path import Encoders, warn_of_extreme_targets
from nearkin.evaluation.assess import ENOUGH_ROWS, FOLDS
from nearkin.evaluation.measures import LEVEL, HeldOutError, as_one_fold, error_of, measure_of
from nearkin.io.messages import pluralize, quote
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.models.common.target_type import MAX_CODES, ROWS_PER_CODE
from nearkin.storage import write_model
from nearkin.storage.folder_model import FolderModel, Part


@dataclass(frozen=True)
class FitRequest:
    """What the user asked for."""

    target: str
    task: str | None
    roles: Roles
    recipe: ModelOptions
    output: Path | None


def fit_folder(client: Any, folder: Folder, order: FitRequest) -> Summary:
    header, recipe = folder.header, order.recipe
    (target_at,) = header.find([order.target], "for --target")
    roles = order.roles.spelled_as_in(header)
    features, left_out = folder.features(roles, target_at, recipe.distances)
    target = folder.column(target_at, roles.by_position(header, target_at).get(target_at))
    with folder.naming_cells(list(features.values())):
        tuned = TUNED["regression"](**recipe.knn_arguments())
        tuned._begin_fit()  # so that a faulty flag is named before any row is read
        task, clue = _task(client, folder, target_at, target, order.task)
        target = replace(target, kind="category") if task == "classification" else target
        digests = folder.digests(client) if order.output else None
        table = folder.read(client, {target_at: target, **features}, digests)
        rows, targets = labeled_rows(table, target)
        _check_count(folder, target, rows.n_rows, table.n_rows)
        tuned = TUNED[task](**recipe.knn_arguments())
        error = _learn(tuned, rows, targets, target.name, task, len(features), recipe.seed)

    model = FolderModel(
        str(folder.path.absolute()), target.name, task, tuned.p, tuned.metric_params
    )
    model.n_samples_fit_ = rows.n_rows
    for name in ("encoder_", "best_params_", "best_index_", "cv_results_", "classes_"):
        if hasattr(tuned, name):
            setattr(model, name, getattr(tuned, name))
    notes = notes_of([target, *features.values()], ParseOptions(), roles.id, error)
    if order.output and digests:
        model.parts_ = list(map(Part, folder.names, digests))
        write_model(model, order.output, notes)

    names = [column.name for column in features.values()]
    _warn_of_rare_values(names, tuned.encoder_._encoding.categories)
    gaps = np.sum(in_order(client, rows.map(_count_gaps)), axis=0).tolist()
    missing, n_unlabeled = dict(zip(names, gaps, strict=True)), table.n_rows - rows.n_rows
    read = TableFacts(header.source, n_unlabeled, clue, left_out, missing, {}, roles)
    return summarize(read, "knn", model, notes, order.output)


def _task(
    client: Any, folder: Folder, position: int, target: ColumnSpec, given: str | None
) -> tuple[str, str | None]:
    """The task, and why it was guessed. A few distinct values of each file tell as much as all."""
    if given == "regression" and target.kind != "number":
        raise ValueError(
            f"--task regression needs numbers, but {quote(target.name)} is stored as a "
            f"{target.kind}."
        )
    column = folder.read(client, {position: replace(target, kind="category")})
    found = in_order(client, column.map(_some_values))
    values = sorted({value for some, _ in found for value in some})
    refuse_one_value(target.name, len(values))
    if given or not values:
        return given or "regression", None
    length = max(len(values), min(sum(count for _, count in found), MAX_CODES * ROWS_PER_CODE))
    return guess_task(target, pl.Series(np.resize(values, length)), None)


def _check_count(folder: Folder, target: ColumnSpec, n_labeled: int, n_rows: int) -> None:
    name = quote(target.name)
    require_targets(str(folder.path), target.name, n_labeled, MIN_ROWS)
    if n_labeled < n_rows:
        warn(
            f"{folder.path}: dropped {pluralize(n_rows - n_labeled, 'row')} "
            f"with no value of {name}."
        )


def _learn(
    tuned: Any, rows: Blocks, targets: Blocks, name: str, task: str, width: int, seed: int
) -> HeldOutError:
    """Leaves `tuned` fitted on all rows, with the setting that it chose without those held out."""
    client, is_classification = rows.client, task == "classification"
    size = min(ENOUGH_ROWS, -(-rows.n_rows // FOLDS))
    held = np.sort(np.random.default_rng(seed).choice(rows.n_rows, size, replace=False))
    others = submit(client, _all_but, held, rows.n_rows)
    queries, truth = rows.among(submit(client, np.copy, held)), targets.fetch(held).to_numpy()

    def error_from(predictions: Array) -> Any:
        kind = str if is_classification else np.float64
        return error_of(
            as_one_fold(predictions.astype(kind)), truth.astype(kind), is_classification, None
        )

    everyone, marks = voters_of(rows, targets, task)
    warn_of_extreme_targets(everyone, marks)
    if is_classification:
        refuse_a_class_a_row(name, len(everyone.classes[0]), rows.n_rows)
    encoders, known_marks = Encoders(rows.among(others), width, is_fold=True), marks.among(others)
    known = everyone.of(known_marks)
    if known_marks.n_rows > MAX_LEFT_OUT_IN_TURN:
        tuned.set_params(cv=ShuffleSplit(1, test_size=SPLIT_ROWS, random_state=seed))
    tuned._choose(encoders, known, known_marks, None)
    tuned._refit(tuned._best_encoder(encoders), encoders.rows, known, known_marks)
    error, low, high = error_from(tuned.predict(queries))
    del tuned.model_, encoders  # frees the workers' memory
    tuned._refit(tuned._best_encoder(Encoders(rows, width)), rows, everyone, marks)
    training = error_from(tuned.predict(queries)).error
    guess = error_from(np.full(size, _constant_guess(known))).error
    return HeldOutError(
        measure_of(is_classification),
        error,
        low,
        high,
        LEVEL,
        size,
        guess,
        training,
        None,
        "random",
        1,
    )


def _constant_guess(electorate: ShardedTargets) -> Any:
    totals = electorate.votes[0].totals.of(np.arange(electorate.votes[0].n_classes))
    if electorate.classes:
        return electorate.classes[0][totals[:, 0].argmax()]
    return totals[0, 1] / totals[0, 0]


def _warn_of_rare_values(names: list[str], categories: dict[int, Any]) -> None:
    for position, known in categories.items():
        if not known.texts:
            warn(
                f"No value of column {quote(names[position])} is common enough to tell rows apart. "
                "If it names the rows, give it to --id."
            )


def _some_values(frame: Any) -> tuple[list[str], int]:
    present = frame.iloc[:, 0].dropna()
    return present.drop_duplicates().iloc[: 4 * MAX_CODES].tolist(), len(present)


def _count_gaps(frame: Any) -> Array:
    return frame.isna().sum().to_numpy()


def _all_but(positions: Positions, count: int) -> Positions:
    return np.delete(np.arange(count), positions)
