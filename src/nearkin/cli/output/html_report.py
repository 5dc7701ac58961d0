"""Hands the results of `fit` to the HTML report, for --report."""

from pathlib import Path
from typing import Any

from nearkin._atomic import atomic_write
from nearkin.cli.inputs.labeled_table import LabeledTable
from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.cli.output.fit_summary import choice_facts, column_lines
from nearkin.cli.output.terminal import Summary
from nearkin.evaluation.assess import Assessment
from nearkin.report import Findings, Rows, render_page


def write_report(
    path: Path,
    model: Any,
    training: TrainingTable,
    validation: LabeledTable | None,
    assessment: Assessment,
    summary: Summary,
    warnings: list[str],
) -> None:
    def rows_of(labeled: TrainingTable | LabeledTable) -> Rows:
        return Rows(Path(labeled.table.source).name, labeled.X, labeled.targets, labeled.row_names)

    findings = Findings(
        model,
        summary["target"],
        rows_of(training),
        rows_of(validation) if validation else None,
        *assessment[:3],
        columns=column_lines(summary),
        facts=list(choice_facts(summary)),
        warnings=warnings,
        unit=training.target.unit,
    )
    page = render_page(findings)
    with atomic_write(path) as file:
        file.write(page.encode())
