"""What `fit` says: one summary of plain values, printed as JSON or as text."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table

from nearkin.cli.learning import HeldOutError
from nearkin.cli.terminal import printable
from nearkin.cli.training import Training
from nearkin.files.kinds import Column
from nearkin.files.table import counted, some

Summary = dict[str, Any]

_MOST_COLUMNS_SHOWN = 30
_FEW_ROWS = 50
_WEIGHTS = {"uniform": "equal weights", "distance": "weights of 1/distance"}


def summarise(training: Training, model: Any, error: HeldOutError, output: Path | None) -> Summary:
    chosen = dict(model.best_params_)
    if chosen["metric"] == "minkowski":
        chosen["p"] = model.p if math.isfinite(model.p) else "inf"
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
        "chosen": chosen,
        "settings_tried": len(model.cv_results_["params"]),
        "error": asdict(error),
        "model_file": output and str(output),
    }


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

    order = f" (p = {chosen['p']})" if "p" in chosen else ""
    settings = [
        f"K = {chosen['n_neighbors']}",
        _WEIGHTS.get(chosen["weights"], f"{chosen['weights']} weights"),
        f"{chosen['metric']} distance{order}",
        "no scaling" if chosen["scaling"] == "none" else f"{chosen['scaling']} scaling",
    ]
    yield "Chosen", f"{', '.join(settings)} (best of {summary['settings_tried']})"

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
