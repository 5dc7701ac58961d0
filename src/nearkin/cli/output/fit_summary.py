"""The summary of `fit`, as plain values for its JSON, and as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rich.console import RenderableType
from rich.table import Table

from nearkin._amounts import pluralize
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.cli.output.error_summary import error_facts
from nearkin.cli.output.model_summary import describe_model, describe_target, model_facts
from nearkin.cli.output.terminal import Summary, facts, plain_table, printable
from nearkin.report.choices import MISSING_VALUES, missing_value_handling

_MAX_COLUMNS_SHOWN = 30
_RARE = 0.4  # of the share that a class would have if all were equally common


@dataclass(frozen=True)
class TableFacts:
    """What `fit` knows about its table that the model file does not hold."""

    source: str
    n_unlabeled: int
    task_reason: str | None
    left_out: dict[str, str]
    missing_counts: dict[str, int]
    detected_formats: dict[str, str]  # the decimal mark or date order, by column
    roles: ColumnRoles

    @classmethod
    def of(cls, training: TrainingTable) -> Self:
        return cls(
            training.table.source,
            training.n_unlabeled,
            training.task_reason,
            training.left_out,
            {values.name: values.null_count() for values in training.X},
            training.values.detected_formats,
            training.roles,
        )


def summarize(
    table: TableFacts, name: str, model: Any, notes: dict[str, Any], output: Path | None
) -> Summary:
    """Return the JSON of `fit`. `name` is the value of --model."""
    handling = missing_value_handling(model)
    return {
        "table": table.source,
        "model": name,
        "model_file": output and str(output),
        **describe_model(model, notes),
        "task_guessed_because": table.task_reason,
        "rows_without_target": table.n_unlabeled,
        "groups": table.roles.groups,
        "time": table.roles.time,
        "left_out": table.left_out,
        "spellings": table.detected_formats,
        "missing_counts": table.missing_counts,
        "gaps": handling if any(table.missing_counts.values()) else None,
    }


def render(summary: Summary) -> Iterator[RenderableType]:
    yield printable(f"Read {pluralize(summary['training_rows'], 'row')} of {summary['table']}.")
    yield ""
    yield _column_table(summary)
    yield ""
    yield facts(_facts(summary))


def _column_table(summary: Summary) -> Table:
    table = plain_table("Column", "Read as", "Missing", numeric=("Missing",))
    lines = column_lines(summary)
    plain = [n_missing or 0 for _, reading, n_missing in lines if reading == "number"]
    if len(plain) > _MAX_COLUMNS_SHOWN:
        others = [line for line in lines if line[1] != "number"]
        lines = [(pluralize(len(plain), "column"), "number", sum(plain)), *others]
    for name, reading, count in lines:
        table.add_row(printable(name), printable(reading), "" if count is None else f"{count:,}")
    return table


def column_lines(summary: Summary) -> list[tuple[str, str, int | None]]:
    """Return each column's name, how it was read, and its count of missing values if it is used."""
    missing = summary["missing_counts"]
    used = [
        (each["name"], _describe_column(each, summary), missing[each["name"]])
        for each in summary["columns"]
    ]
    return used + [(name, f"left out: {why}", None) for name, why in summary["left_out"].items()]


def _describe_column(column: dict[str, Any], summary: Summary) -> str:
    """Return how a column was read, such as "number, in kg, decimal comma"."""
    words = [column["kind"]]
    if (categories := column["categories"]) == [] and column["pooled"]:
        words.append("all values as one")
    elif categories is not None:
        words.append(
            pluralize(len(categories), "value") + " and the rest as one" * column["pooled"]
        )
    if column["unit"]:
        words.append(f"in {column['unit']}")
    if (detected := summary["spellings"].get(column["name"], "point")) != "point":
        words.append("decimal comma" if detected == "comma" else detected)
    return ", ".join(words)


def task_remark(summary: Summary) -> str:
    """Return the words that follow the task's name, if it was guessed."""
    reason = summary["task_guessed_because"]
    return f", since {reason} (--task changes it)" if reason else ""


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "Target", describe_target(summary)
    yield "Task", summary["task"] + task_remark(summary)
    yield from model_facts(summary)
    if summary["gaps"]:
        yield "Missing", MISSING_VALUES[summary["gaps"]]
    yield from error_facts(summary)
    is_tuned_for_accuracy = (
        summary["estimator"] == "KNeighborsClassifierCV" and not summary["scoring"]
    )
    if is_tuned_for_accuracy and (rare := _rare_class(summary)) is not None:
        yield (
            "Tuning",
            (
                f"The model was tuned for accuracy, which hardly counts the rare class {rare}. "
                "To rank rows by their chance of it, fit with --scoring log_loss."
            ),
        )
    saved = summary["model_file"]
    yield "File", f"saved to {saved}" if saved else "not saved (-o FILE saves it)"


def _rare_class(summary: Summary) -> str | None:
    """Return the class that is ranked, or the one that is mostly missed, if it is rare."""
    shares = {}
    if (ranking := summary["ranking"]) and ranking["positive"] and ranking["base_rate"]:
        shares[ranking["positive"]] = ranking["base_rate"]
    if missed := summary["missed_class"]:
        shares.setdefault(missed["label"], missed["rows"] / summary["error"]["test_rows"])
    limit = _RARE / len(summary["classes"])
    return next((label for label, share in shares.items() if share < limit), None)
