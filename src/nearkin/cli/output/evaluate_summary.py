"""What `evaluate` says: one summary of plain values, printed as JSON or as text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from rich import box
from rich.console import RenderableType
from rich.table import Table as Grid
from sklearn.base import is_classifier

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.cli.inputs.labeled_table import read_groups, read_targets
from nearkin.cli.inputs.model_metadata import fitted_spelling, fitted_target
from nearkin.cli.output.error_summary import amount, error_in_words
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.output.terminal import Summary, facts, printable
from nearkin.cli.workflows.own_rows import point_out_training_rows
from nearkin.cli.workflows.predict import QueryReader
from nearkin.cli.workflows.prediction_columns import has_intervals, has_several_outputs
from nearkin.evaluation.measures import LEVEL, HeldOutError, as_one_fold, error_of, measure_of
from nearkin.io.messages import format_list, pluralize
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.raw_table import RawTable

_INTERVAL_LEVEL = 0.9
_MAX_CLASSES_SHOWN = 30
_ROWS_TO_COMPARE = 500


def summarize(
    model: Any,
    notes: dict[str, Any],
    whole: RawTable,
    target_name: str | None,
    groups_name: str | None,
    given: ParseOptions,
) -> Summary:
    if has_several_outputs(model):
        raise ValueError("evaluate needs a model with one output. Score this one from Python.")
    is_classification, target = is_classifier(model), fitted_target(model, notes, target_name)
    table, truth = read_targets(whole, target, given, fitted_spelling(notes))
    groups = read_groups(table, groups_name, given)
    reader = QueryReader(model, notes, given)
    unused = table.find([name for name in (target.name, groups_name) if name], "")
    column_at, X = reader.read(table, unused)
    queries, sample = reader.queries(X), X.gather_every(max(1, len(X) // _ROWS_TO_COMPARE))
    with in_terms_of(table, list(column_at), is_fitting=False):
        predictions = np.ravel(model.predict(queries)).astype(
            str if is_classification else np.float64
        )
        coverage = _coverage(model, queries, truth) if has_intervals(model) else None
        point_out_training_rows(model, reader.queries(sample), table.source)
    for message in reader.blind_spots.messages():
        warn(message)
    if is_classification and (unseen := np.setdiff1d(truth, target.known or []).tolist()):
        warn(f"{table.source}: the model has never seen the class {format_list(unseen)}.")

    guess = np.full(len(truth), _best_constant(truth, is_classification))
    error = HeldOutError(
        measure_of(is_classification),
        *error_of(as_one_fold(predictions), truth, is_classification, groups),
        LEVEL,
        test_rows=len(truth),
        constant_guess=error_of(as_one_fold(guess), truth, is_classification, groups).error,
    )
    return {
        "table": table.source,
        "rows_without_target": len(whole.rows) - len(truth),
        "target": target.name,
        "task": "classification" if is_classification else "regression",
        "error": asdict(error),
        "mean_absolute_error": None
        if is_classification
        else float(np.abs(predictions - truth).mean()),
        "confusion": _confusion(truth, predictions) if is_classification else None,
        "intervals": None if coverage is None else {"level": _INTERVAL_LEVEL, "coverage": coverage},
    }


def _best_constant(truth: Array, is_classification: bool) -> Any:
    return Counter(truth.tolist()).most_common(1)[0][0] if is_classification else truth.mean()


def _coverage(model: Any, queries: Any, truth: Array) -> float:
    if is_classifier(model):
        is_true = truth[:, None] == model.classes_.astype(str)
        return float((model.predict_set(queries, _INTERVAL_LEVEL) & is_true).any(axis=1).mean())
    low, high = model.predict_interval(queries, _INTERVAL_LEVEL).T
    return float(np.mean((low <= truth) & (truth <= high)))


def _confusion(truth: Array, predictions: Array) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    pairs = Counter(zip(truth.tolist(), predictions.tolist(), strict=True))
    for (actual, predicted), count in sorted(pairs.items()):
        counts.setdefault(actual, {})[predicted] = count
    return counts


def render(summary: Summary) -> Iterator[RenderableType]:
    yield printable(
        f"Read {pluralize(summary['error']['test_rows'], 'row')} of {summary['table']}."
    )
    yield ""
    yield facts(_facts(summary))
    if summary["confusion"]:
        yield ""
        yield _by_class(summary["confusion"])


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    error, is_classification = summary["error"], summary["task"] == "classification"
    yield "Target", summary["target"]
    yield "Error", error_in_words(error, "rows")
    if not is_classification:
        yield "Mean miss", amount({**summary, "measure": "rmse"}, "mean_absolute_error")
    guess = "commonest class" if is_classification else "mean"
    yield "Baseline", f"{amount(error, 'constant_guess')}, guessing this table's {guess}"
    if intervals := summary["intervals"]:
        kind = "sets" if is_classification else "intervals"
        held = f"hold the truth for {intervals['coverage']:.1%} of the rows"
        yield "Coverage", f"{intervals['level']:.0%} {kind} {held}"
    if error["value"] >= error["constant_guess"]:
        yield "Caution", "The model does no better than that constant guess."


def _by_class(confusion: dict[str, dict[str, int]]) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    grid.add_column("Class", overflow="fold")
    grid.add_column("Rows", justify="right")
    grid.add_column("Wrong", justify="right")
    grid.add_column("Most often taken for", overflow="fold")
    slips = {
        actual: Counter({other: count for other, count in counts.items() if other != actual})
        for actual, counts in confusion.items()
    }
    worst_first = sorted(confusion, key=lambda actual: -slips[actual].total())
    for actual in worst_first[:_MAX_CLASSES_SHOWN]:
        others = ", ".join(f"{other} ({count:,})" for other, count in slips[actual].most_common(3))
        counts = sum(confusion[actual].values()), slips[actual].total()
        grid.add_row(printable(actual), *(f"{count:,}" for count in counts), printable(others))
    if rest := worst_first[_MAX_CLASSES_SHOWN:]:
        grid.add_row(f"{len(rest):,} more", "", "", "--json lists them all")
    return grid
