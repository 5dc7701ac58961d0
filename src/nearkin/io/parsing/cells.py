"""What holds for cells of any kind: stray spaces, and the words for a missing value."""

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
# Among text, only these exact spellings: "Na", "None" and "-" are real categories.
GAPS = [
    *("NA", "N/A", "N/a", "n/a", "N.A.", "n.a.", "NaN", "nan", "NULL", "null", "<NA>", r"\N"),
    *_SPREADSHEET_ERRORS,
]
_GAPS_AMONG_NUMBERS = [
    *(word.lower() for word in GAPS),
    *("nat", "none", "missing", "?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
]
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
_PLAIN_FORMS = {**_FULL_WIDTH, "\N{MINUS SIGN}": "-"}
# How control characters are written. Tabs and line breaks are data, and do nothing to a terminal.
CONTROLS = {
    chr(code): f"\\x{code:02x}"
    for code in (*range(0x20), *range(0x7F, 0xA0))
    if chr(code) not in "\t\n"
}
_PLAIN_OR_EMPTY = r"^([+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)?$"


def are_plain_numbers(cells: pl.Series) -> bool:
    """Whether all cells are empty or as a program writes numbers, which spares most of the work."""
    return cells.str.contains(_PLAIN_OR_EMPTY).all()


def trim(cells: pl.Series) -> pl.Series:
    """Drop padding, and write each accent and run of spaces in one way."""
    if not cells.str.contains(r"[^!-~]").any():
        return cells
    spaced = cells.str.replace_all(r"[\x00\u200b\ufeff]", "").str.replace_all(r"\s+", " ")
    return spaced.str.strip_chars().str.normalize("NFC")


def tidy(cells: pl.Series) -> pl.Series:
    """Trim cells that should hold numbers or dates, and make full-width characters plain."""
    cells = trim(cells)
    return cells.str.replace_many(_PLAIN_FORMS) if cells.str.contains(r"[^ -~]").any() else cells


def _blank(cells: pl.Series, gaps: pl.Series) -> pl.Series:
    return cells.set(gaps, None) if gaps.any() else cells


def as_text(cells: pl.Series, missing: Sequence[str], real: Collection[str] = ()) -> pl.Series:
    """Trimmed cells of a text column, null where the value is missing and not a `real` one."""
    text = trim(cells)
    gaps = (text == "") | text.str.to_lowercase().is_in(_lower(missing))
    return _blank(text, gaps | text.is_in([word for word in GAPS if word not in real]))


def as_figures(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Tidy cells of a column of numbers, dates or booleans, null where the value is missing."""
    if not missing and are_plain_numbers(cells):
        return _blank(cells, cells == "")
    text = tidy(cells)
    return _blank(text, text.str.to_lowercase().is_in(["", *_GAPS_AMONG_NUMBERS, *_lower(missing)]))


def _lower(words: Sequence[str]) -> list[str]:
    return [word.strip().lower() for word in words]
