"""Parses cells that are lists of numbers, as JSON or NumPy writes them: [1.5, 2] or [1.5 2. ]."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from nearkin.io.formats import typed_cells
from nearkin.io.messages import quote
from nearkin.io.parsing.cells import clean_numeric
from nearkin.io.raw_table import RawTable

_PART = r"[^\s,\[\]]+"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|null|none|nan|-?inf(inity)?", re.I)
_MISSING_PART = r"^(?i:null|none|nan)$"
_SAMPLE_CELLS = 50
_MIN_SHARE = 0.9  # of the lists in a file without types that have one length, if they are vectors


def vector_lengths(table: RawTable, positions: Sequence[int]) -> dict[int, int]:
    """Return the usual length in each of these columns that holds vectors, by position."""
    found = {}
    for stack in table.stacks(positions):
        are_lists = stack.by_column(stack.cells.str.contains(r"^\s*\[\s*[^\s\]]"))
        for position, is_list in zip(stack.positions, are_lists, strict=True):
            if is_list.any() and (length := _usual_length(table, position, pl.Series(is_list))):
                found[position] = length
    return found


def _usual_length(table: RawTable, position: int, is_list: pl.Series) -> int:
    """Return the commonest length in a sample of a column's lists, or 0 if they are no vectors."""
    cells = table.column(position)
    others = vector_text(cells.filter(~is_list), ())
    lists = cells.filter(is_list)
    sample = lists.gather_every(max(1, len(lists) // _SAMPLE_CELLS)).str.strip_chars()
    if others.count() >= len(lists) or not sample.str.contains(r"^\[[^\[\]]*\]$").all():
        return 0
    parts = sample.str.extract_all(_PART).to_list()
    if 2 * sum(all(map(_NUMBER.fullmatch, each)) for each in parts) <= len(parts):
        return 0
    ((length, count),) = Counter(map(len, parts)).most_common(1)
    is_typed = table.has_type([position], typed_cells.NESTED).any()
    return length if is_typed or count >= _MIN_SHARE * len(parts) else 0


def vector_text(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Return the cells with null for missing values. The long ones need no cleaning."""
    others = (~cells.str.contains(r"^\s*\[\s*[^\s\]]")).arg_true()
    cleaned = clean_numeric(cells.gather(others), [*missing, "[]"])
    return cells.clone().scatter(others, cleaned) if len(others) else cells


def read_vectors(
    table: RawTable, position: int, text: pl.Series, length: int, is_fitting: bool
) -> pl.Series:
    """Return a column of lists. Raise ValueError at a cell that is no vector of this length."""
    text = text.alias("")
    parts = text.str.extract_all(_PART)
    values = parts.list.eval(pl.element().cast(pl.Float64, strict=False))
    is_whole = values.list.eval(pl.element().is_finite().fill_null(False)).list.all()
    is_list = text.str.contains(r"^\s*\[[^\[\]]*\]\s*$")
    is_invalid = ~(is_list & is_whole & (parts.list.len() == length)).fill_null(True)

    # A list of only missing parts is a missing vector.
    rows = is_invalid.arg_true()
    is_missing = parts.gather(rows).list.eval(pl.element().str.contains(_MISSING_PART)).list.all()
    if not len(bad := rows.filter(~(is_missing & is_list.gather(rows)))):
        return pl.select(pl.when(~is_invalid).then(values)).to_series()

    index, problem = bad[0], f"{quote(text[bad[0]])} is not a list of finite numbers"
    if is_list[index] and is_whole[index]:
        usual = "most in the column" if is_fitting else "the rows that it is compared with"
        problem = f"the vector has length {len(values[index]):,}, and not {length:,} like {usual}"
    name = quote(table.names[position])
    raise ValueError(
        f"{table.locate(position, index)}: {problem}. Correct it, or use --skip-row "
        f"{table.rows[index]}" + f", --ignore {name} or --categorical {name}" * is_fitting + "."
    )
