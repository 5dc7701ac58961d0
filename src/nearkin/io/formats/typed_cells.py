"""Cells that a file stores with a type, as text and back.

Every format is read as text, so that one set of rules holds for all. Formats that know their cells'
types also give a letter for each. A stored number is then never read with a decimal comma, and
each cell can be written out as what it was.
"""

import json
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

TEXT, NUMBER, PERCENT, BOOLEAN, DATE, NESTED = "tn%bdj"
# Text that Parquet stores as bytes, and a date in one of Excel's East Asian formats. They have
# letters of their own because older models know them in another form: see `older_models`.
BINARY, LOCAL_DATE = "xl"
UNTYPED = "?"
CELLS = pl.List(pl.String)


def spell(value: Any) -> tuple[str, str]:
    """A value's text, and the letter of its type."""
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
    """The keys of a Parquet map may be of types that JSON does not allow, such as dates."""
    if isinstance(value, list):
        return [_with_text_keys(item) if isinstance(item, list | dict) else item for item in value]
    if isinstance(value, dict):
        return {spell(key)[0]: _with_text_keys(item) for key, item in value.items()}
    return value


def restore(text: str, letter: str) -> Any:
    """The value that was spelled so."""
    if not text:
        return None
    if letter == NUMBER:
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    if letter == PERCENT:
        return float(f"{float(text[:-1]) / 100:.15g}")
    if letter == BOOLEAN:
        return text == "true"
    if letter == NESTED:
        return json.loads(text)
    if letter in (DATE, LOCAL_DATE):
        try:
            return (datetime if ":" in text else date).fromisoformat(text)
        except ValueError:  # Parquet's years go beyond Python's
            return text
    return text
