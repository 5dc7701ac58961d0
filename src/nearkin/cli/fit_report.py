"""What `fit` says: one summary of plain values, printed as JSON or as text."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table

from nearkin.cli.learning import Learned
from nearkin.cli.model_notes import fitted_metric
from nearkin.cli.model_summary import describe_model, model_facts
from nearkin.cli.terminal import facts, printable
from nearkin.cli.training import Training
from nearkin.files.kinds import Column
from nearkin.files.messages import counted, some

Summary = dict[str, Any]

_MOST_COLUMNS_SHOWN = 30
_FEW_ROWS = 50
_HELD_OUT = {
    "random": "held-out rows",
    "groups": "rows of held-out groups",
    "time": "later rows",
    "validation": "rows of the validation table",
}
_GAPS = {
    "skipped": "left empty: two rows are compared on the columns that both have",
    "filled": "marked as missing, and in numbers filled with the column's typical value",
}


def summarise(training: Training, name: str, learned: Learned, output: Path | None) -> Summary:
    model = learned.model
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
        "id": training.roles.id,
        "groups": training.roles.groups,
        "time": training.roles.time,
        "model": name,
        **describe_model(model),
        "error": asdict(learned.error),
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
    yield facts(_facts(summary))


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


def choices(summary: Summary) -> Iterator[tuple[str, str]]:
    classes = summary["classes"]
    yield "Target", summary["target"] + (f": {some(classes)}" if classes else "")
    clue = summary["task_guessed_because"]
    yield "Task", summary["task"] + (f", since {clue} (--task changes it)" if clue else "")
    yield from model_facts(summary)
    if summary["gaps"]:
        yield "Gaps", _GAPS[summary["gaps"]]


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    yield from choices(summary)
    yield from error_facts(summary["error"])
    saved = summary["model_file"]
    yield "File", f"saved to {saved}" if saved else "not saved (-o FILE saves it)"


def error_facts(error: dict[str, Any]) -> Iterator[tuple[str, str]]:
    by_class = error["measure"] != "rmse"
    yield "Error", error_in_words(error, _HELD_OUT[error["held_out_by"]])
    yield "Training", f"{amount(error, 'training')} on the model's own rows, which flatters it"
    guess = "the commonest class" if by_class else "the mean"
    yield "Baseline", f"{amount(error, 'constant_guess')}, guessing {guess}"
    if error["linear_model"] is not None:
        linear = "logistic regression" if by_class else "ridge regression"
        yield "Linear", f"{amount(error, 'linear_model')}, by {linear}"
    if error["model"] >= error["constant_guess"]:
        yield "Caution", "The model does no better than that constant guess."
    elif error["linear_model"] is not None and error["linear_model"] < error["low"]:
        yield "Caution", "The linear model does clearly better on this table."
    if error["rows"] < _FEW_ROWS:
        yield "Caution", "With so few rows, the error is a rough figure."


def error_in_words(error: dict[str, Any], rows: str) -> str:
    ends = " to ".join(amount(error, end).removesuffix(" wrong") for end in ("low", "high"))
    interval = f"{error['level']:.0%} confidence interval {ends}"
    if error["measure"] == "rmse":
        basis = f"root mean square, on {error['rows']:,} {rows}"
    else:
        basis = f"{round(error['model'] * error['rows']):,} of {error['rows']:,} {rows}"
    return f"{amount(error, 'model')} ({basis}); {interval}"


def amount(error: dict[str, Any], key: str) -> str:
    value = error[key]
    if error["measure"] != "rmse":
        return f"{value:.1%} wrong"
    return f"{value:,.0f}" if 1e3 <= value < 1e15 else f"{value:.4g}"
