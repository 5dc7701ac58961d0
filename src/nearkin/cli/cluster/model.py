"""Reads the rows of a saved `FolderModel` onto a cluster again, in order to predict."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin._typing import Floats
from nearkin.cli.cluster.folder_listing import describe_log, parquet_files
from nearkin.cli.cluster.parquet_folder import Folder, changed_file_error
from nearkin.cli.inputs.far_values import summary_rows
from nearkin.cli.inputs.model_metadata import fitted_columns
from nearkin.cli.workflows.prediction_columns import PredictOptions
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.from_blocks import restore_tuned_model
from nearkin.io.messages import format_list
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.preprocessing import read_table
from nearkin.storage.folder_model import FolderModel


def labeled_rows(table: Blocks, target: ColumnSpec) -> tuple[Blocks, Blocks]:
    """Return the features and the target of the rows whose target is not missing."""
    table = table.take_per_block(table.map(_rows_with_value, name=target.name))
    rows = table.map(pd.DataFrame.drop, columns=target.name)
    return table.with_futures(rows), table.with_futures(table.map(_get_column, name=target.name))


def check_predict_options(model: FolderModel, wanted: PredictOptions) -> None:
    """Raise an error if the user asked for an output that this model cannot give."""
    given = {
        "--explain": wanted.explain,
        "--interval": wanted.interval,
        "--per-class": wanted.per_class,
    }
    if flag := next(filter(given.get, given), wanted.comparing_flag):
        raise ValueError(f"{flag} does not apply to a model that was fitted on a folder.")
    if wanted.probabilities and model.task == "regression":
        raise ValueError("--probabilities is for classes, but this model predicts numbers.")


def open_folder(model: FolderModel) -> Folder:
    """Return the model's folder, after checking that its files are still there."""
    path, names = Path(model.folder), [file.name for file in model.files_]
    if not path.is_dir():
        raise changed_file_error(path, "has gone")
    for name in names:
        if not (path / name).is_file():
            raise changed_file_error(path / name, "has gone")
    if added := sorted(set(parquet_files(path)) - set(names)):
        warn(
            f"{path} has {pluralize(len(added), 'file')} that the model was not fitted on and does "
            f"not use ({format_list(added)}). Fit again to use them."
        )
    if message := describe_log(path, names):
        warn(message)
    with _errors_as_changes():
        return Folder(path, names)


def load_tuned_model(
    client: Any, folder: Folder, model: FolderModel, notes: dict[str, Any]
) -> tuple[Any, Floats]:
    """Index the folder. Return the tuned estimator as `fit` left it, and `summary_rows`."""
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
    with _errors_as_changes():
        positions = folder.header.find([each.name for each in columns], "that the model needs")
    with folder.errors_by_file(features):
        digests = [file.sha256 for file in model.files_]
        table = folder.read(client, dict(zip(positions, columns, strict=True)), digests)
        rows, y = labeled_rows(table, target)
        summaries = rows.map(_block_summary, columns=features, n_blocks=len(rows.lengths))
        return restore_tuned_model(model, rows, y), np.vstack(client.gather(summaries))


@contextmanager
def _errors_as_changes() -> Iterator[None]:
    """Report an error in reading the folder as a change to it, since it could be read at fit."""
    try:
        yield
    except ValueError as error:
        message = str(error).split(". ")[0].rstrip(".")
        raise ValueError(
            f"The model's folder has changed since it was fitted: {message}. Put it back, or fit "
            "again."
        ) from None


def _block_summary(frame: Any, columns: list[ColumnSpec], n_blocks: int) -> Floats:
    """Return `summary_rows` of a block. Only numbers and dates matter, and the rest are NaN."""
    ordered = [at for at, column in enumerate(columns) if column.kind in ("number", "date")]
    values = np.full((len(frame), len(columns)), np.nan)
    if ordered and len(frame):
        values[:, ordered] = read_table(frame, [columns[at].name for at in ordered]).values
    return summary_rows(values, n_blocks)


def _rows_with_value(frame: Any, name: str) -> Any:
    return np.flatnonzero(frame[name].notna())


def _get_column(frame: Any, name: str) -> Any:
    return frame[name].copy()
