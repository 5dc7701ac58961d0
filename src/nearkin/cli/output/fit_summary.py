"""What `fit` says: one summary of plain values, printed as JSON or as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rich import box
from rich.console import RenderableType
from rich.table import Table

from nearkin.cli.inputs.column_roles import Roles
from nearkin.cli.inputs.training_table import Training
from nearkin.cli.output.error_summary import error_facts
from nearkin.cli.output.model_summary import describe_model, model_facts
from nearkin.cli.output.terminal import Summary, facts, printable
from nearkin.io.messages import format_list, pluralize

_MAX_COLUMNS_SHOWN = 30
_GAPS = {
    "skipped": "left empty: two rows are compared on the columns that both have",
    "filled": "marked as missing, and in numbers filled with the column's typical value",
}


@dataclass(frozen=True)
class TableFacts:
    """What `fit` knows of its table, and the model file does not."""

    source: str
    n_unlabeled: int
    task_clue: str | None
    left_out: dict[str, str]
    missing_counts: dict[str, int]
    spellings: dict[str, str]
    roles: Roles

    @classmethod
    def of(cls, training: Training) -> Self:
        return cls(
            training.table.source,
            training.n_unlabeled,
            training.task_clue,
            training.left_out,
            {values.name: values.null_count() for values in training.X},
            training.values.ways,
            training.roles,
        )


def summarize(
    table: TableFacts, name: str, model: Any, notes: dict[str, Any], output: Path | None
) -> Summary:
    return {
        "table": table.source,
        "model": name,
        "model_file": output and str(output),
        **describe_model(model, notes),
        "task_guessed_because": table.task_clue,
        "rows_without_target": table.n_unlabeled,
        "groups": table.roles.groups,
        "time": table.roles.time,
        "left_out": table.left_out,
        "spellings": table.spellings,
        "missing_counts": table.missing_counts,
        "gaps": _fate_of_gaps(model) if any(table.missing_counts.values()) else None,
    }


def _fate_of_gaps(model: Any) -> str:
    return "skipped" if model._describe().skips_missing else "filled"


def render(summary: Summary) -> Iterator[RenderableType]:
    yield printable(f"Read {pluralize(summary['training_rows'], 'row')} of {summary['table']}.")
    yield ""
    yield _column_table(summary)
    yield ""
    yield facts(_facts(summary))


def _column_table(summary: Summary) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Column", overflow="fold")
    table.add_column("Read as", overflow="fold")
    table.add_column("Missing", justify="right")
    missing = summary["missing_counts"]
    readings = {column["name"]: reading_of(column, summary) for column in summary["columns"]}
    plain = {name for name, reading in readings.items() if reading == "number"}
    if len(plain) > _MAX_COLUMNS_SHOWN:
        gaps = sum(missing[name] for name in plain)
        table.add_row(pluralize(len(plain), "column"), "number", f"{gaps:,}")
        readings = {name: reading for name, reading in readings.items() if name not in plain}
    for name, reading in readings.items():
        table.add_row(printable(name), printable(reading), f"{missing[name]:,}")
    for name, reason in summary["left_out"].items():
        table.add_row(printable(name), f"left out: {reason}", "")
    return table


def reading_of(column: dict[str, Any], summary: Summary) -> str:
    words = [column["kind"]]
    if (categories := column["categories"]) is not None:
        words.append(
            pluralize(len(categories), "value") + " and the rest as one" * column["pooled"]
        )
    if column["unit"]:
        words.append(f"in {column['unit']}")
    if (way := summary["spellings"].get(column["name"], "point")) != "point":
        words.append("decimal comma" if way == "comma" else way)
    return ", ".join(words)


def choices(summary: Summary) -> Iterator[tuple[str, str]]:
    classes = summary["classes"]
    yield "Target", summary["target"] + (f": {format_list(classes)}" if classes else "")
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
