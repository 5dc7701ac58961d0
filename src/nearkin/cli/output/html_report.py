"""``nearkin fit --report``"""

from collections.abc import Iterable
from pathlib import Path

from nearkin._atomic import atomic_write
from nearkin.cli.inputs.training_table import Training
from nearkin.cli.output.fit_summary import choices, reading_of
from nearkin.cli.output.terminal import Summary
from nearkin.cli.workflows.fit import FitResult
from nearkin.report import ColumnReading, Errors, Findings, Rows, render_page


def write_report(
    path: Path, training: Training, learned: FitResult, summary: Summary, warnings: Iterable[str]
) -> None:
    error, judged, validation = summary["error"], learned.judged, None
    if error["held_out_by"] == "validation":
        validation = Rows(
            Path(judged.table.source).name, judged.X, judged.targets, judged.table.rows.to_numpy()
        )
    findings = Findings(
        model=learned.model,
        target=summary["target"],
        training=Rows(
            Path(summary["table"]).name, training.X, training.targets, training.row_names
        ),
        validation=validation,
        held_out_by=error["held_out_by"],
        held=learned.held.rows,
        predictions=learned.held.predictions,
        errors=Errors(error["value"], *(error[name] for name in Errors._fields[1:])),
        columns=_columns(summary),
        facts=list(choices(summary)),
        warnings=list(warnings),
        unit=training.target.unit,
    )
    page = render_page(findings)
    with atomic_write(path) as file:
        file.write(page.encode())


def _columns(summary: Summary) -> list[ColumnReading]:
    missing = summary["missing_counts"]
    used = [
        ColumnReading(each["name"], reading_of(each, summary), missing[each["name"]])
        for each in summary["columns"]
    ]
    unused = summary["left_out"].items()
    return used + [ColumnReading(name, f"left out: {reason}", None) for name, reason in unused]
