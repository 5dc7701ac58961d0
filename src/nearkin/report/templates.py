"""Fills the HTML templates, with the user's text escaped."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearkin.plot.style import escape_controls

_BETWEEN_WORDS = re.compile(r"(?<=[_./])(?=[^\W\d_])|(?<=[a-z])(?=[A-Z][a-z])")


def render(template: str, **values: Any) -> str:
    """Return the template of this name, filled with the values."""
    environment = Environment(
        loader=PackageLoader("nearkin.report", "."),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["words"] = _words
    return environment.get_template(template).render(**values)


def _words(name: str) -> list[str]:
    """Split a name such as lot_area or LotArea where a narrow column may wrap it."""
    return _BETWEEN_WORDS.split(_printable(str(name)))


def _printable(value: Any) -> Any:
    """Make control characters visible in any text that the template inserts."""
    is_plain_text = isinstance(value, str) and not hasattr(value, "__html__")
    return escape_controls(value) if is_plain_text and not value.isprintable() else value
