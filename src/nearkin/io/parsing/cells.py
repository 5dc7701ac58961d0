"""Cleans cells of any kind: removes stray spaces, and recognises the words for a missing value."""

from collections.abc import Collection, Sequence

import polars as pl

# fmt: off
_SPREADSHEET_ERRORS = [
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
    "#ERROR!", "#NV", "#WERT!", "#ZAHL!", "#BEZUG!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#N/D",
    "#¡DIV/0!", "#¡VALOR!", "#¡REF!", "#¡NUM!", "#¿NOMBRE?", "#VALOR!", "#VALORE!", "#RIF!",
    "#NOME?", "#N/B", "#WAARDE!", "#DEEL/0!", "#FIELD!", "#BLOCKED!", "#BUSY!", "#CONNECT!",
    "#UNKNOWN!", "#PYTHON!", "#GETTING_DATA", *(f"Err:{code}" for code in range(501, 541)),
]
# fmt: on
# Among text, only these exact words mean a missing value. "Na", "None" and "-" are categories.
MISSING_WORDS = [
    *("NA", "N/A", "N/a", "n/a", "N.A.", "n.a.", "NaN", "nan", "NULL", "null", "<NA>", r"\N"),
    *_SPREADSHEET_ERRORS,
]
_MISSING_AMONG_NUMBERS = [
    *(word.lower() for word in MISSING_WORDS),
    *("nat", "none", "missing", "?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
]
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
_PLAIN_FORMS = {**_FULL_WIDTH, "\N{MINUS SIGN}": "-"}
# How control characters are written. Tabs and line breaks are data, and do nothing to a terminal.
CONTROL_ESCAPES = {
    chr(code): f"\\x{code:02x}"
    for code in (*range(0x20), *range(0x7F, 0xA0))
    if chr(code) not in "\t\n"
}
_PLAIN_OR_EMPTY = r"^([+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)?$"


def are_plain_numbers(cells: pl.Series) -> bool:
    """Return whether all cells are empty or numbers as programs write them. That is quick."""
    return cells.str.contains(_PLAIN_OR_EMPTY).all()


def trim(cells: pl.Series) -> pl.Series:
    """Strip padding, collapse runs of spaces and compose accents."""
    if not cells.str.contains(r"[^!-~]").any():
        return cells
    spaced = cells.str.replace_all(r"[\x00\u200b\ufeff]", "").str.replace_all(r"\s+", " ")
    return spaced.str.strip_chars().str.normalize("NFC")


def normalize(cells: pl.Series) -> pl.Series:
    """Trim cells that should hold numbers or dates, and turn full-width characters to ASCII."""
    cells = trim(cells)
    return cells.str.replace_many(_PLAIN_FORMS) if cells.str.contains(r"[^ -~]").any() else cells


def _with_nulls(cells: pl.Series, is_missing: pl.Series) -> pl.Series:
    return cells.set(is_missing, None) if is_missing.any() else cells


def clean_text(
    cells: pl.Series, missing: Sequence[str], categories: Collection[str] = ()
) -> pl.Series:
    """Return a text column's trimmed cells, with null for missing values.

    `missing` holds the user's words for a missing value. A usual such word, like NA, is kept if it
    is among `categories`.
    """
    text = trim(cells)
    is_missing = (text == "") | text.str.to_lowercase().is_in(_lower(missing))
    return _with_nulls(
        text, is_missing | text.is_in([word for word in MISSING_WORDS if word not in categories])
    )


def clean_numeric(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Return normalised cells of numbers, dates or booleans, with null for missing values."""
    if not missing and are_plain_numbers(cells):
        return _with_nulls(cells, cells == "")
    text = normalize(cells)
    return _with_nulls(
        text, text.str.to_lowercase().is_in(["", *_MISSING_AMONG_NUMBERS, *_lower(missing)])
    )


def _lower(words: Sequence[str]) -> list[str]:
    return [word.strip().lower() for word in words]
