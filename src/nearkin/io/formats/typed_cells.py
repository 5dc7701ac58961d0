"""Converts cells that a file stores with a type to text, and back.

Every format is read as text, so that one set of rules holds for all. A format that knows its cells'
types also gives a one-letter type code for each. A stored number is then never read with a decimal
comma, and each cell can be written out with its original type.
"""

import json
from datetime import date, datetime, time, timedelta
from typing import Any

TEXT, NUMBER, PERCENT, BOOLEAN, DATE, NESTED = "tn%bdj"
# Text that Parquet stores as bytes, and a date in one of Excel's East Asian formats. They have
# codes of their own because older models know them in another form: see `older_models`.
BINARY, LOCAL_DATE = "xl"
UNTYPED = "?"


def to_cell(value: Any) -> tuple[str, str]:
    """Return a value's text and its type code."""
    match value:
        case str():
            return value, TEXT
        case bool():
            return ("true" if value else "false"), BOOLEAN
        case float() | int():
            return repr(value), NUMBER
        case None:
            return "", TEXT
        case datetime() if value.time() != time():
            return value.isoformat(" "), DATE
        case date():
            return value.isoformat()[:10], DATE
        case timedelta():
            return repr(value.total_seconds()), NUMBER
        case list() | dict():
            return json.dumps(_with_text_keys(value), ensure_ascii=False, default=str), NESTED
    return str(value), TEXT


def _with_text_keys(value: Any) -> Any:
    """Return nested data with all keys as text. A Parquet map may have dates as keys."""
    if isinstance(value, list):
        return [_with_text_keys(item) if isinstance(item, list | dict) else item for item in value]
    if isinstance(value, dict):
        return {to_cell(key)[0]: _with_text_keys(item) for key, item in value.items()}
    return value


def from_cell(text: str, type_code: str) -> Any:
    """Return the value that `to_cell` turned into this text and type code."""
    if not text:
        return None
    if type_code == NUMBER:
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    if type_code == PERCENT:
        return float(f"{float(text[:-1]) / 100:.15g}")
    if type_code == BOOLEAN:
        return text == "true"
    if type_code == NESTED:
        return json.loads(text)
    if type_code in (DATE, LOCAL_DATE):
        try:
            return (datetime if ":" in text else date).fromisoformat(text)
        except ValueError:  # Parquet's years go beyond Python's
            return text
    return text
