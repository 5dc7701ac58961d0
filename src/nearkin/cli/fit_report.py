"""What `fit` says: one summary of plain values, printed as JSON or as text."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table

from nearkin.cli.distances import takes_order
from nearkin.cli.learning import HeldOutError
from nearkin.cli.model_notes import fitted_metric
from nearkin.cli.terminal import printable
from nearkin.cli.training import Training
from nearkin.files.kinds import Column
from nearkin.files.table import counted, some
from nearkin.metrics.registry import params_taken_by

Summary = dict[str, Any]

_MOST_COLUMNS_SHOWN = 30
_FEW_ROWS = 50
_WEIGHTS = {"uniform": "equal weights", "distance": "weights of 1/distance"}
_GAPS = {
    "skipped": "left empty: two rows are compared on the columns that both have",
    "filled": "marked as missing, and in numbers filled with the column's typical value",
}


def summarise(training: Training, model: Any, error: HeldOutError, output: Path | None) -> Summary:
    chosen = dict(model.best_params_)
    chosen["scaling"] = chosen["scaling"] or "none"
    params = params_taken_by(chosen["metric"], model.metric_params or {})
    if takes_order(chosen["metric"], params):
        chosen["p"] = model.p if math.isfinite(model.p) else "inf"
    if params:
        chosen["metric_params"] = params
    return {
        "table": training.table.source,
        "rows": len(training.y),
        "rows_without_target": training.n_unlabelled,
        "target": training.target.name,
        "task": training.task,
        "task_guessed_because": training.task_clue,
        "classes": model.classes_.tolist() if training.task == "classification" else None,
        "columns": [_describe(training, column) for column in training.features],
        "left_out": training.left_out,
        "gaps": _fate_of_gaps(training, model),
        "chosen": chosen,
        "settings_tried": len(model.cv_results_["params"]),
        "error": asdict(error),
        "model_file": output and str(output),
    }


def _fate_of_gaps(training: Training, model: Any) -> str | None:
    if not any(values.has_nulls() for values in training.X):
        return None
    return "skipped" if fitted_metric(model).allows_gaps else "filled"


def _describe(training: Training, column: Column) -> dict[str, Any]:
    values = training.values.frame[column.name]
    way = training.values.ways.get(column.name)
    details = []
    if column.kind == "category":
        details.append(counted(values.drop_nulls().n_unique(), "value"))
    if column.unit:
        details.append(f"in {column.unit}")
    if way not in (None, "point"):
        details.append("decimal comma" if way == "comma" else way)
    return {
        "name": column.name,
        "kind": column.kind,
        "missing": values.null_count(),
        "details": ", ".join(details),
    }


def render(summary: Summary) -> Iterator[RenderableType]:
    yield printable(f"Read {counted(summary['rows'], 'row')} of {summary['table']}.")
    yield ""
    yield _column_table(summary["columns"], summary["left_out"])
    yield ""
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold")
    facts.add_column(overflow="fold")
    for label, text in _facts(summary):
        facts.add_row(label, printable(text))
    yield facts


def _column_table(columns: list[dict[str, Any]], left_out: dict[str, str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Column", overflow="fold")
    table.add_column("Read as", overflow="fold")
    table.add_column("Missing", justify="right")
    plain = [column for column in columns if column["kind"] == "number" and not column["details"]]
    if len(plain) > _MOST_COLUMNS_SHOWN:
        gaps = sum(column["missing"] for column in plain)
        table.add_row(counted(len(plain), "column"), "number", f"{gaps:,}")
        columns = [column for column in columns if column not in plain]
    for column in columns:
        reading = ", ".join(filter(None, [column["kind"], column["details"]]))
        table.add_row(printable(column["name"]), printable(reading), f"{column['missing']:,}")
    for name, reason in left_out.items():
        table.add_row(printable(name), f"left out: {reason}", "")
    return table


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    classes, chosen, error = summary["classes"], summary["chosen"], summary["error"]
    yield "Target", summary["target"] + (f": {some(classes)}" if classes else "")
    clue = summary["task_guessed_because"]
    yield "Task", summary["task"] + (f", since {clue} (--task changes it)" if clue else "")

    params = ({"p": chosen["p"]} if "p" in chosen else {}) | chosen.get("metric_params", {})
    listed = ", ".join(f"{name} = {value}" for name, value in params.items())
    settings = [
        f"K = {chosen['n_neighbors']}",
        _WEIGHTS.get(chosen["weights"], f"{chosen['weights']} weights"),
        f"{chosen['metric']} distance" + (f" ({listed})" if listed else ""),
        "no scaling" if chosen["scaling"] == "none" else f"{chosen['scaling']} scaling",
    ]
    yield "Chosen", f"{', '.join(settings)} (best of {summary['settings_tried']})"
    if summary["gaps"]:
        yield "Gaps", _GAPS[summary["gaps"]]

    if classes:
        wrong = round(error["model"] * error["rows"])
        yield "Error", f"{error['model']:.1%} wrong ({wrong:,} of {error['rows']:,} held-out rows)"
        yield "Baseline", f"{error['constant_guess']:.1%} wrong, guessing the commonest class"
    else:
        measure = f"root mean square, on {error['rows']:,} held-out rows"
        yield "Error", f"{_amount(error['model'])} ({measure})"
        yield "Baseline", f"{_amount(error['constant_guess'])}, guessing the mean"
    if error["model"] >= error["constant_guess"]:
        yield "Caution", "The model does no better than that constant guess."
    if error["rows"] < _FEW_ROWS:
        yield "Caution", "With so few rows, the error is a rough figure."
    saved = summary["model_file"]
    yield "Model", f"saved to {saved}" if saved else "not saved (-o FILE saves it)"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e15 else f"{value:.4g}"
