"""One self-contained HTML page about a fitted model, for a reader who knows no statistics."""

from nearkin.report.findings import Findings, Rows
from nearkin.report.page import render_page

__all__ = ["Findings", "Rows", "render_page"]
