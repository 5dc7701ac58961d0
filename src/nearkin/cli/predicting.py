"""From a saved model and a user's table to that table with predictions."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from nearkin._base import Array
from nearkin.cli.distance_tables import refuse_gaps
from nearkin.cli.model_notes import fitted_codebook, fitted_columns, fitted_metric, fitted_spelling
from nearkin.cli.rewording import in_flags, in_terms_of
from nearkin.files.kinds import Column
from nearkin.files.table import Table, counted, quote, some, warn
from nearkin.files.values import Spelling, read_values
from nearkin.storage import read_model


def load_predictor(path: Path, threads: int | None) -> tuple[Any, dict[str, Any]]:
    with warnings.catch_warnings(record=True) as caught:  # loading builds the index again
        model, notes = read_model(path)
    for warning in caught:
        warn(in_flags(str(warning.message)))
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which makes no predictions.")
    getattr(model, "model_", model).set_params(n_jobs=threads)
    return model, notes


def with_predictions(table: Table, given: Spelling, model: Any, notes: dict[str, Any]) -> Table:
    columns = fitted_columns(model, notes)
    has_names = hasattr(model, "feature_names_in_")
    positions = _by_name(table, columns) if has_names else _in_order(table, columns)
    column_at = dict(zip(positions, columns, strict=True))
    X = read_values(table, column_at, given, fitted_spelling(notes)).frame
    codebook = fitted_codebook(model)
    if codebook is None and not fitted_metric(model).allows_gaps:
        refuse_gaps(table, positions, X)
    _point_out_blind_spots(table, column_at, X, codebook.categories if codebook else {})
    if codebook:
        X = _with_durations(X, codebook.kinds)

    queries = X if has_names else X.rows() if codebook else X.to_numpy()
    with in_terms_of(table, positions, is_fitting=False):
        answers = model.predict(queries).reshape(X.height, -1).T
    headings = _new_headings(table, len(answers))
    added = [_as_text(values).alias(name) for name, values in zip(headings, answers, strict=True)]
    return replace(table, headings=table.headings + headings, cells=table.cells.hstack(added))


def _by_name(table: Table, columns: list[Column]) -> list[int]:
    return table.find([column.name for column in columns], "that the model needs")


def _in_order(table: Table, columns: list[Column]) -> list[int]:
    if len(table.names) != len(columns):
        raise ValueError(
            f"The model was fitted without column names, so {table.source} must have exactly its "
            f"{counted(len(columns), 'column')}, in order; it has {len(table.names)}."
        )
    warn("The model was fitted without column names, so columns are taken in the order given.")
    return list(range(len(columns)))


def _point_out_blind_spots(
    table: Table, column_at: dict[int, Column], X: pl.DataFrame, categories: dict[int, Any]
) -> None:
    """Warn of values that the model takes without complaint but can learn nothing from."""
    for at, ((position, column), values) in enumerate(zip(column_at.items(), X, strict=True)):
        if at in categories and not categories[at].pooled:
            unseen = (~values.is_in(list(column.known or ()))).arg_true()
            if len(unseen):
                warn(
                    f"{table.place(position, unseen[0])}: the model has never seen "
                    f"{quote(values[unseen[0]])}, so it matches no training row in this column "
                    f"({counted(len(unseen), 'such cell')})."
                )
    is_blank = X.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if rows := table.rows.filter(is_blank).to_list():
        warn(
            f"{table.source}, row {some(rows)}: every column that the model uses is empty, so the "
            "prediction is a mere guess."
        )


def _with_durations(X: pl.DataFrame, kinds: Sequence[str]) -> pl.DataFrame:
    """A model fitted in Python may have durations, which a table gives in seconds."""
    return X.with_columns(
        (values * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
        for values, kind in zip(X, kinds, strict=True)
        if kind == "duration"
    )


def _new_headings(table: Table, n_outputs: int) -> list[str]:
    if n_outputs == 1 and "prediction" not in table.names:
        return ["prediction"]
    numbered = (f"prediction_{number}" for number in count(2 if n_outputs == 1 else 1))
    free = (name for name in numbered if name not in table.names)
    headings = [next(free) for _ in range(n_outputs)]
    if n_outputs == 1:
        warn(f"{table.source} has a column 'prediction' already; the new one is '{headings[0]}'.")
    return headings


def _as_text(values: Array) -> pl.Series:
    # Fifteen digits are what a spreadsheet keeps, and they hide the rounding of an average.
    form = "{:.15g}" if values.dtype.kind == "f" else "{}"
    return pl.Series(list(map(form.format, values.tolist())), dtype=pl.String)
