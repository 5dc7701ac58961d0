"""Parses cells that are lists of numbers, as JSON or NumPy writes them: [1.5, 2] or [1.5 2. ]."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from nearkin.io.messages import quote
from nearkin.io.parsing.cells import clean_numeric
from nearkin.io.raw_table import RawTable

_PART = r"[^\s,\[\]]+"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|null|none|nan|-?inf(inity)?", re.I)
_MISSING_PART = r"^(?i:null|none|nan)$"
_SAMPLE_CELLS = 50
_MAX_PART = 1e100  # as the models require
_PLAIN_PART = r"-?[0-9]{1,20}(\.[0-9]+)?(e-[0-9]+)?"
_PLAIN_LIST = rf"^\[{_PLAIN_PART}(, ?{_PLAIN_PART})*\]$"


def vector_lengths(table: RawTable, positions: Sequence[int]) -> dict[int, int]:
    """Return the usual length in each of these columns that holds lists of numbers, by position."""
    found = {}
    for stack in table.stacks(positions):
        are_lists = stack.by_column(stack.cells.str.contains(r"^\s*\[\s*[^\s\]]"))
        for position, is_list in zip(stack.positions, are_lists, strict=True):
            if is_list.any() and (length := _usual_length(table, position, pl.Series(is_list))):
                found[position] = length
    return found


def _usual_length(table: RawTable, position: int, is_list: pl.Series) -> int:
    """Return the commonest length in a sample of a column's lists, or 0 if they hold no numbers."""
    cells = table.column(position)
    others = vector_text(cells.filter(~is_list), ())
    lists = cells.filter(is_list)
    sample = lists.gather_every(max(1, len(lists) // _SAMPLE_CELLS)).str.strip_chars()
    if others.count() >= len(lists) or not sample.str.contains(r"^\[[^\[\]]*\]$").all():
        return 0
    parts = sample.str.extract_all(_PART).to_list()
    if 2 * sum(all(map(_NUMBER.fullmatch, each)) for each in parts) <= len(parts):
        return 0
    return Counter(map(len, parts)).most_common(1)[0][0]


def vector_text(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Return the cells with null for missing values. The long ones need no cleaning."""
    others = (~cells.str.contains(r"^\s*\[\s*[^\s\]]")).arg_true()
    cleaned = clean_numeric(cells.gather(others), [*missing, "[]"])
    return cells.clone().scatter(others, cleaned) if len(others) else cells


def first_fault(table: RawTable, position: int, length: int, missing: Sequence[str]) -> str | None:
    """Describe a column's first cell that is no vector of this length, or return None."""
    text = vector_text(table.column(position), missing)
    # Most cells are seen to be right without being parsed.
    has_length = text.str.count_matches(",", literal=True) == length - 1
    unsure = (~(has_length & text.str.contains(_PLAIN_LIST))).arg_true()
    if fault := _parse(text.gather(unsure), length, "most in the column")[1]:
        return f"{table.locate(position, unsure[fault.at])}: {fault.problem}"
    return None


def read_vectors(table: RawTable, position: int, text: pl.Series, length: int) -> pl.Series:
    """Return a column of lists. Raise ValueError at a cell that is no vector of this length."""
    values, fault = _parse(text, length, "the rows that it is compared with")
    if fault:
        raise ValueError(
            f"{table.locate(position, fault.at)}: {fault.problem}. Correct it, or use --skip-row "
            f"{table.rows[fault.at]}. If the lists are categories, give --categorical "
            f"{quote(table.names[position])} to fit or neighbors."
        )
    return values


class _Fault(NamedTuple):
    at: int
    problem: str


def _parse(text: pl.Series, length: int, others: str) -> tuple[pl.Series, _Fault | None]:
    """Return the vectors, and the first cell that is none. `others` says who has this length."""
    text = text.alias("")
    parts = text.str.extract_all(_PART)
    values = parts.list.eval(pl.element().cast(pl.Float64, strict=False))
    is_whole = values.list.eval(pl.element().is_between(-_MAX_PART, _MAX_PART).fill_null(False))
    is_whole = is_whole.list.all()
    is_list = text.str.contains(r"^\s*\[[^\[\]]*\]\s*$")
    is_invalid = ~(is_list & is_whole & (parts.list.len() == length)).fill_null(True)

    # A list of only missing parts is a missing vector.
    rows = is_invalid.arg_true()
    is_missing = parts.gather(rows).list.eval(pl.element().str.contains(_MISSING_PART)).list.all()
    if not len(bad := rows.filter(~(is_missing & is_list.gather(rows)))):
        return pl.select(pl.when(~is_invalid).then(values)).to_series(), None

    at = bad[0]
    problem = f"{quote(text[at])} is not a list of numbers below {_MAX_PART:g} in size"
    if is_list[at] and is_whole[at]:
        problem = f"the vector has length {len(values[at]):,}, and not {length:,} like {others}"
    elif not (is_list[at] and values[at].is_finite().fill_null(False).all()):
        problem = f"{quote(text[at])} is not a list of finite numbers"
    return values, _Fault(at, problem)
