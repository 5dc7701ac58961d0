"""The steps of `evaluate`: read a test table, predict it, and measure the predictions."""

from typing import Any

import numpy as np

from nearkin._exceptions import warn
from nearkin.cli.inputs.labeled_table import read_targets
from nearkin.cli.inputs.model_metadata import (
    fitted_parse_options,
    fitted_rule,
    fitted_target,
    has_intervals,
)
from nearkin.cli.inputs.query_table import QueryReader
from nearkin.cli.inputs.training_table import read_groups
from nearkin.cli.output.error_summary import measures_in
from nearkin.cli.output.leakage_warnings import warn_of_training_rows
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.output.terminal import Summary
from nearkin.evaluation.assess import assess_predictions
from nearkin.evaluation.measures import Truth, confusion_counts, coverage
from nearkin.evaluation.overlap import share_of_training_rows
from nearkin.evaluation.predictions import predict_once
from nearkin.evaluation.ranking import positive_class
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
    level: float | None = None,
    per_class: bool = False,
) -> Summary:
    """Return the model's measures on a table, as the JSON of `evaluate`.

    `level` and `per_class` are those of the intervals or sets whose coverage is measured.
    """
    info = model._describe()
    if info.n_outputs > 1:
        raise ValueError("evaluate needs a model with one output. Score this one from Python.")
    is_classification = info.task == "classification"
    classes = model.classes_ if is_classification else None
    rule = fitted_rule(notes)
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
        predicted = predict_once(model, queries, classes)
        if has_intervals(model):
            intervals = coverage(model, queries, y, level or _INTERVAL_LEVEL, per_class)
        warn_of_training_rows(share_of_training_rows(model, reader.queries(sample)), table)
    for message in reader.unseen.messages():
        warn(message)
    if is_classification and (unseen := np.setdiff1d(y, target.known or []).tolist()):
        warn(f"{table.source}: the model has never seen the class {format_list(unseen)}.")

    positive = None
    if is_classification:  # the table's classes were read as text
        classes = model.classes_.astype(str)
        named = rule.positive if rule else notes.get("ranking", {}).get("positive")
        positive = positive_class(y, classes, named)
    predicted = predicted._replace(
        labels=predicted.labels.astype(str if is_classification else float)
    )
    found = assess_predictions(predicted, Truth(y, groups), classes, positive, rule)
    labels = found.predictions
    return {
        "table": table.source,
        "rows_without_target": len(raw.rows) - len(y),
        "target": target.name,
        "task": info.task,
        **measures_in(found.notes() | {"decision": notes.get("decision")}),
        "mean_absolute_error": None if is_classification else float(np.abs(labels - y).mean()),
        "confusion": confusion_counts(y, labels) if is_classification else None,
        "intervals": intervals,
    }
