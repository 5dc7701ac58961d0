"""Fills the HTML template of the report."""

from collections.abc import Iterator

from nearkin._atomic import AnyPath, atomic_write
from nearkin.evaluation.wording import format_amount
from nearkin.report import choices, classes, examples, pictures, verdict
from nearkin.report.findings import Findings
from nearkin.report.templates import render

_COLUMNS_UNFOLDED = 15
_ROWS_IN_REACH: dict[str | None, str] = {
    "random": "other rows",
    "groups": "rows of other groups",
    "time": "earlier rows",
    "validation": "training rows",
}


def write_page(findings: Findings, path: AnyPath) -> None:
    page = render_page(findings)
    with atomic_write(path) as file:
        file.write(page.encode())


def render_page(findings: Findings) -> str:
    """Return the report as HTML.

    The page has no script, and refers to no other file. The same findings give the same page.
    """
    found, has_classes = findings.assessment, findings.is_classification
    return render(
        "page.html",
        findings=findings,
        assessment=found,
        verdict=verdict.verdict_text(findings),
        typical=examples.typical_rows(findings),
        reach=_ROWS_IN_REACH[found.error.held_out_by],
        measures=classes.ranking_measures(found.ranking) if found.ranking else [],
        curves=pictures.ranking_pictures(findings) if has_classes else [],
        amount=format_amount,
        confusion=classes.confusion(findings.truth, found.predictions) if has_classes else None,
        residuals=[] if has_classes else pictures.residual_pictures(findings),
        importance=pictures.importance_picture(findings),
        bars=verdict.error_bars(findings),
        worst=examples.worst_rows(findings),
        unfolded=_COLUMNS_UNFOLDED,
        facts=list(_facts(findings)),
        pictures=list(pictures.model_pictures(findings)),
    )


def _facts(findings: Findings) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on the task, on what the model chose, and on missing values."""
    model = findings.model
    yield "Target", findings.target
    yield "Task", model._describe().task + findings.task_remark
    yield from choices.choices_in_words(choices.model_choices(model))
    if any(n_missing for *_, n_missing in findings.columns):
        yield "Missing", choices.MISSING_VALUES[choices.missing_value_handling(model)]
