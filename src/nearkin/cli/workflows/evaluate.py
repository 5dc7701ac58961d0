"""The steps of `evaluate`: read a test table, predict it, and measure the predictions."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nearkin._exceptions import warn
from nearkin.cli.inputs.labeled_table import read_targets
from nearkin.cli.inputs.model_metadata import fitted_parse_options, fitted_target, has_intervals
from nearkin.cli.inputs.query_table import QueryReader
from nearkin.cli.inputs.training_table import read_groups
from nearkin.cli.output.leakage_warnings import warn_of_training_rows
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.output.terminal import Summary
from nearkin.evaluation.assess import assess_predictions
from nearkin.evaluation.measures import Truth, confusion_counts, coverage
from nearkin.evaluation.overlap import share_of_training_rows
from nearkin.evaluation.predictions import Predictions
from nearkin.io.messages import format_list
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.raw_table import RawTable
from nearkin.preprocessing.extreme_warnings import warn_of_extremes

_INTERVAL_LEVEL = 0.9
_ROWS_TO_COMPARE = 500  # with the training rows


def evaluate_model(
    model: Any,
    notes: dict[str, Any],
    raw: RawTable,
    target_name: str | None,
    groups_name: str | None,
    parsing: ParseOptions,
) -> Summary:
    """Return the model's error on a table, as the JSON of `evaluate`."""
    info = model._describe()
    if info.n_outputs > 1:
        raise ValueError("evaluate needs a model with one output. Score this one from Python.")
    is_classification = info.task == "classification"
    target = fitted_target(model, notes, target_name)
    table, target_at, y = read_targets(raw, target, parsing, fitted_parse_options(notes))
    groups = read_groups(table, groups_name, parsing)
    reader = QueryReader(model, notes, parsing)
    unused = table.find([name for name in (target.name, groups_name) if name], "")
    column_at, X = reader.read(table, unused)
    queries, sample = reader.queries(X), X.gather_every(max(1, len(X) // _ROWS_TO_COMPARE))

    intervals = None
    with in_terms_of(table, list(column_at), is_fitting=False, target_position=target_at):
        if not is_classification:
            warn_of_extremes(y)
        predictions = np.ravel(model.predict(queries)).astype(str if is_classification else float)
        if has_intervals(model):
            intervals = coverage(model, queries, y, _INTERVAL_LEVEL)
        warn_of_training_rows(share_of_training_rows(model, reader.queries(sample)), table)
    for message in reader.unseen.messages():
        warn(message)
    if is_classification and (unseen := np.setdiff1d(y, target.known or []).tolist()):
        warn(f"{table.source}: the model has never seen the class {format_list(unseen)}.")

    classes = model.classes_ if is_classification else None
    found = assess_predictions(Predictions(predictions), Truth(y, groups), classes)
    return {
        "table": table.source,
        "rows_without_target": len(raw.rows) - len(y),
        "target": target.name,
        "task": info.task,
        "error": asdict(found.error),
        "mean_absolute_error": None if is_classification else float(np.abs(predictions - y).mean()),
        "confusion": confusion_counts(y, predictions) if is_classification else None,
        "intervals": intervals,
    }
