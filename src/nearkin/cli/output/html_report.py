"""Hands the results of `fit` to the HTML report, for --report."""

from pathlib import Path
from typing import Any

from nearkin.cli.inputs.labeled_table import LabeledTable
from nearkin.cli.inputs.model_metadata import fitted_rule
from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.cli.output.fit_summary import column_lines, task_remark
from nearkin.cli.output.terminal import Summary
from nearkin.evaluation.assess import Assessment
from nearkin.report.findings import Findings, Rows
from nearkin.report.page import write_page


def write_report(
    path: Path,
    model: Any,
    training: TrainingTable,
    validation: LabeledTable | None,
    assessment: Assessment,
    notes: dict[str, Any],
    summary: Summary,
    warnings: list[str],
) -> None:
    def rows_of(labeled: TrainingTable | LabeledTable) -> Rows:
        return Rows(Path(labeled.table.source).name, labeled.X, labeled.targets, labeled.row_names)

    findings = Findings(
        model,
        summary["target"],
        rows_of(training)._replace(
            kept=training.kept_values, groups=training.groups, times=training.times
        ),
        rows_of(validation) if validation else None,
        assessment,
        column_lines(summary),
        fitted_rule(notes),
        warnings,
        notes.get("units", {}),
        task_remark(summary),
    )
    write_page(findings, path)
