"""What `fit` says: one summary of plain values, printed as JSON or as text."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table

from nearkin.cli.error_summary import error_facts
from nearkin.cli.learning import Learned
from nearkin.cli.model_notes import fitted_metric
from nearkin.cli.model_summary import describe_model, model_facts
from nearkin.cli.terminal import Summary, facts, printable
from nearkin.cli.training import Training
from nearkin.files.kinds import Column
from nearkin.files.messages import counted, some

_MOST_COLUMNS_SHOWN = 30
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
        reading = reading_of(column)
        table.add_row(printable(column["name"]), printable(reading), f"{column['missing']:,}")
    for name, reason in left_out.items():
        table.add_row(printable(name), f"left out: {reason}", "")
    return table


def reading_of(column: dict[str, Any]) -> str:
    return ", ".join(filter(None, [column["kind"], column["details"]]))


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
