"""Fills the HTML template."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearkin.plot.style import escape_controls
from nearkin.report import mistakes, pictures, verdict
from nearkin.report.findings import Findings

_COLUMNS_UNFOLDED = 15


def render_page(findings: Findings) -> str:
    """Return the report as HTML.

    The page has no script, and refers to no other file. The same findings give the same page.
    """
    environment = Environment(
        loader=PackageLoader("nearkin.report", "."),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    is_classification, truth = findings.is_classification, findings.truth
    return environment.get_template("page.html").render(
        findings=findings,
        verdict=verdict.verdict_text(findings),
        bars=verdict.error_bars(findings),
        confusion=mistakes.confusion(truth, findings.predictions) if is_classification else None,
        residuals=[] if is_classification else pictures.residual_pictures(findings),
        pictures=list(pictures.model_pictures(findings)),
        worst=mistakes.worst_rows(findings),
        unfolded=_COLUMNS_UNFOLDED,
    )


def _printable(value: Any) -> Any:
    """Make control characters visible in any text that the template inserts."""
    is_plain_text = isinstance(value, str) and not hasattr(value, "__html__")
    return escape_controls(value) if is_plain_text and not value.isprintable() else value
