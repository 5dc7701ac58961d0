"""Reads a table for `fill` and `outliers`, and says which columns tell nothing about its rows."""

import re
from typing import NamedTuple

from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.workflows.whole_table import WholeTable, read_whole_table
from nearkin.evaluation.leakage import is_identifier
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.raw_table import RawTable
from nearkin.preprocessing import read_table

ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")
HOLDS_IDENTIFIERS = "it holds identifiers"
SEPARATOR = "; "  # between the names or the reasons in a cell that these commands add

_ADDED_NAME = re.compile(r"(?:(?P<fill>filled)|outlier_(?:score|column|reason|neighbors))(?:_\d+)?")
_MIN_IDENTIFIERS = 3


class ComparedTable(NamedTuple):
    """A table, and why rows are not compared in some of its columns."""

    whole: WholeTable
    reasons: dict[int, str]  # by position in the table
    declared: set[int]  # the columns whose kind a flag gives


def read_compared_table(
    table: RawTable, roles: ColumnRoles, parsing: ParseOptions
) -> ComparedTable:
    declared, everywhere = set(roles.kinds_by_position(table)), range(len(table.names))
    reasons = {
        at: f"nearkin {command} added it"
        for at in everywhere
        if at not in declared and (command := _added_by(table, at))
    }
    others = [at for at in everywhere if at not in reasons]
    whole = read_whole_table(table, roles, parsing, only=others, finds_text=True)
    reasons |= {at: why for at in others if (why := _reason(whole, at, at in declared))}
    return ComparedTable(whole, reasons, declared)


def column_title(table: RawTable, position: int) -> str:
    return table.names[position] or f"(column {position + 1})"


def _added_by(table: RawTable, position: int) -> str | None:
    """Return the command that wrote a column, since its output is often corrected and run again."""
    if not (found := _ADDED_NAME.fullmatch(table.names[position])):
        return None
    if not found["fill"]:
        return "outliers"
    # A user's own column may have so plain a name. Ours lists other columns.
    parts = table.column(position).drop_nulls().unique().str.split(SEPARATOR).to_list()
    names = {"", *SEPARATOR.join(table.names).split(SEPARATOR)}
    return "fill" if all(names.issuperset(each) for each in parts) else None


def _reason(whole: WholeTable, position: int, is_declared: bool) -> str | None:
    spec = whole.features.get(position)
    if spec is None:
        reason = whole.left_out[column_title(whole.table, position)]
        return f"it is given to {reason}" if reason.startswith("--") else reason
    known = whole.column(position).drop_nulls()
    if known.is_empty():
        return "it has no values"
    if spec.is_text or spec.kind == "vector":
        return "it holds free text" if spec.is_text else "it holds vectors"
    if is_declared:
        return None
    # Even if such numbers repeat, their differences mean nothing.
    is_label = spec.kind == "number" and ID_NAME.search(spec.name)
    if is_label or (
        len(known) >= _MIN_IDENTIFIERS and is_identifier(read_table(known.to_frame(spec.name)), 0)
    ):
        return HOLDS_IDENTIFIERS
    return None
