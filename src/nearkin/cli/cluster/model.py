"""The kNN model of a folder: its rows and targets on a cluster, at fit and again to predict."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nearkin._exceptions import warn
from nearkin.cli.cluster.folder_listing import describe_log, parquet_files
from nearkin.cli.cluster.parquet_folder import Folder, changed_file
from nearkin.cli.inputs.model_metadata import fitted_columns
from nearkin.cli.workflows.prediction_columns import PredictOptions
from nearkin.distributed import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.targets import ShardedTargets, scatter_targets
from nearkin.io.messages import format_list, pluralize
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.storage.folder_model import FolderModel

TUNED = {"classification": KNeighborsClassifierCV, "regression": KNeighborsRegressorCV}


def labeled_rows(table: Blocks, target: ColumnSpec) -> tuple[Blocks, Blocks]:
    """The other columns and the target, of the rows that have one."""
    table = table.keeping(table.map(_with_a_value, [target.name] * len(table.futures)))
    names = [target.name] * len(table.futures)
    return table.holding(table.map(_without, names)), table.holding(table.map(_only, names))


def voters_of(rows: Blocks, targets: Blocks, task: str) -> tuple[ShardedTargets, Blocks]:
    return scatter_targets(rows, targets, None, task == "classification")


def check_offer(model: FolderModel, wanted: PredictOptions) -> None:
    if wanted.explain or wanted.interval:
        flag = "--explain" if wanted.explain else "--interval"
        raise ValueError(f"{flag} does not apply to a model that was fitted on a folder.")
    if wanted.probabilities and model.task == "regression":
        raise ValueError("--probabilities is for classes, but this model predicts numbers.")


def open_folder(model: FolderModel) -> Folder:
    path, names = Path(model.folder), [part.name for part in model.parts_]
    if not path.is_dir():
        raise changed_file(path, "has gone")
    for name in names:
        if not (path / name).is_file():
            raise changed_file(path / name, "has gone")
    if added := sorted(set(parquet_files(path)) - set(names)):
        warn(
            f"{path} has {pluralize(len(added), 'file')} that the model was not fitted on and does "
            f"not use ({format_list(added)}). Fit again to use them."
        )
    if fault := describe_log(path, names):
        warn(fault)
    with _as_a_change():
        return Folder(path, names)


def indexed(client: Any, folder: Folder, model: FolderModel, notes: dict[str, Any]) -> Any:
    """The tuned estimator, as fit left it."""
    features = fitted_columns(model, notes)
    is_verbatim = model.target in notes.get("verbatim", ())
    is_classification = model.task == "classification"
    target = ColumnSpec(
        model.target, "category" if is_classification else "number", verbatim=is_verbatim
    )
    # Categories are read as they were at fit, when none were known yet.
    columns = [
        target,
        *(ColumnSpec(each.name, each.kind, verbatim=each.verbatim) for each in features),
    ]
    with _as_a_change():
        positions = folder.header.find([each.name for each in columns], "that the model needs")
    with folder.naming_cells(features):
        digests = [part.sha256 for part in model.parts_]
        table = folder.read(client, dict(zip(positions, columns, strict=True)), digests)
        rows, targets = labeled_rows(table, target)
        metric = model.best_params_["metric"]
        tuned = TUNED[model.task](metric=metric, p=model.p, metric_params=model.metric_params)
        tuned.best_params_ = model.best_params_
        tuned._refit(model.encoder_, rows, *voters_of(rows, targets, model.task))
    return tuned


@contextmanager
def _as_a_change() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        fault = str(error).split(". ")[0].rstrip(".")
        raise ValueError(
            f"The model's folder has changed since it was fitted: {fault}. Put it back, or fit "
            "again."
        ) from None


def _with_a_value(frame: Any, name: str) -> Any:
    return np.flatnonzero(frame[name].notna())


def _without(frame: Any, name: str) -> Any:
    return frame.drop(columns=name)


def _only(frame: Any, name: str) -> Any:
    return frame[name].copy()
