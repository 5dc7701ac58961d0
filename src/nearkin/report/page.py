"""Fills the HTML template."""

from nearkin.report import mistakes, pictures, verdict
from nearkin.report.findings import Findings
from nearkin.report.templates import render

_COLUMNS_UNFOLDED = 15


def render_page(findings: Findings) -> str:
    """Return the report as HTML.

    The page has no script, and refers to no other file. The same findings give the same page.
    """
    is_classification, truth = findings.is_classification, findings.truth
    return render(
        "page.html",
        findings=findings,
        verdict=verdict.verdict_text(findings),
        bars=verdict.error_bars(findings),
        confusion=mistakes.confusion(truth, findings.predictions) if is_classification else None,
        residuals=[] if is_classification else pictures.residual_pictures(findings),
        pictures=list(pictures.model_pictures(findings)),
        worst=mistakes.worst_rows(findings),
        unfolded=_COLUMNS_UNFOLDED,
    )
