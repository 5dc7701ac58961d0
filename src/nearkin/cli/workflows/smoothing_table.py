"""Reads the target of `smooth`, and the one or two columns that give a row's position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin._amounts import pluralize
from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.cli.inputs.column_roles import ColumnRoles, column_spec, split_names
from nearkin.cli.workflows.whole_table import WholeTable, read_whole_table
from nearkin.io.messages import format_list, quote
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable
from nearkin.preprocessing import Table, read_table

_MAX_COLUMNS = 2
_CATEGORY_ADVICE = re.compile(r", (--skip-row \d+) or --categorical '.*'\.$")


@dataclass(frozen=True)
class SmoothingTable:
    """A table, with its positions and its target as numbers. Dates are in seconds."""

    whole: WholeTable
    along: list[int]  # where the columns of `X` are in the table
    target_at: int
    X: Table
    y: Array

    @property
    def table(self) -> RawTable:
        return self.whole.table

    @property
    def target(self) -> ColumnSpec:
        return self.whole.features[self.target_at]

    @property
    def names(self) -> str:
        """The columns of `X`, for a message."""
        return " and ".join(quote(self.table.names[at]) for at in self.along)

    @property
    def has_position(self) -> Array:
        return ~np.any(np.isnan(self.X.values), axis=1)

    @property
    def is_complete(self) -> Array:
        return self.has_position & ~np.isnan(self.y)

    def count_rows(self, mask: Array) -> str:
        """Return the number of these rows, and which they are."""
        rows = self.table.rows.filter(mask).to_list()
        return f"{pluralize(len(rows), 'row')} (row {format_list(rows)})"


def read_smoothing_table(
    table: RawTable, target: str, along: Sequence[str], roles: ColumnRoles, parsing: ParseOptions
) -> SmoothingTable:
    """Read the target and the columns of --along. Without those, find the only ones that serve."""
    (target_at,) = table.find([target], "for --target")
    role_at = roles.by_position(table, target_at)

    def check(at: int, flag: str, kinds: tuple[str, ...]) -> None:
        name, column = quote(table.names[at]), column_spec(table, at, role_at.get(at), parsing)
        if column.text(table.column(at), parsing.missing).count() == 0:
            raise ValueError(f"{table.source} has no values in column {name}, for {flag}.")
        if column.kind not in kinds:
            advice = f" If it holds numbers, add --numeric {name}." * (column.kind == "category")
            raise ValueError(
                f"{flag} needs {' or '.join(f'{kind}s' for kind in kinds)}, but column {name} is "
                f"read as a {column.kind}.{advice}"
            )

    check(target_at, "--target", ("number",))
    if along:
        positions = _named_columns(table, along, target_at, role_at)
    else:
        positions = _only_columns(table, target_at, role_at, parsing)
    for at in positions:
        check(at, "--along", ("number", "date"))

    try:
        whole = read_whole_table(table, roles, parsing, only=[*positions, target_at])
    except ValueError as error:  # a category would be of no use here
        raise ValueError(_CATEGORY_ADVICE.sub(r" or \1.", str(error))) from None
    X = read_table(whole.X[:, [whole.positions.index(at) for at in positions]])
    y = whole.X.to_series(whole.positions.index(target_at)).to_numpy().astype(np.float64)
    data = SmoothingTable(whole, positions, target_at, X, y)
    if not data.has_position.all():
        either = " or ".join(quote(table.names[at]) for at in positions)
        warn(
            f"{table.source} has no value of {either} in "
            f"{data.count_rows(~data.has_position)}, so the new cells are empty there."
        )
    return data


def _named_columns(
    table: RawTable, along: Sequence[str], target_at: int, role_at: dict[int, str]
) -> list[int]:
    positions = [table.find([name], "for --along")[0] for name in split_names(table, along)]
    for at in positions:
        name = quote(table.names[at])
        if at == target_at:
            raise ValueError(f"{name} is the target, so it cannot be --along.")
        if role_at.get(at) == "ignore":
            raise ValueError(f"{name} is given to --along and to --ignore.")
        if positions.count(at) > 1:
            raise ValueError(f"{name} is given to --along twice.")
    if len(positions) > _MAX_COLUMNS:
        raise ValueError(
            f"--along takes one or two columns, not {len(positions)}. For more, use nearkin fit "
            "--model local."
        )
    return positions


def _only_columns(
    table: RawTable, target_at: int, role_at: dict[int, str], parsing: ParseOptions
) -> list[int]:
    """Return the other columns of numbers or dates that vary, if there are one or two."""
    positions = []
    for at, name in enumerate(table.names):
        if name and at != target_at and role_at.get(at) != "ignore":
            column = column_spec(table, at, role_at.get(at), parsing)
            varies = column.text(table.column(at), parsing.missing).drop_nulls().n_unique() > 1
            if varies and column.kind in ("number", "date"):
                positions.append(at)
    if not positions:
        raise ValueError(
            f"{table.source} has no column to smooth along: none beside the target holds numbers "
            "or dates that vary. If one should, name it with --along."
        )
    if len(positions) > _MAX_COLUMNS:
        raise ValueError(
            f"{table.source} has {len(positions)} columns to smooth along: "
            f"{format_list([table.names[at] for at in positions])}. Name one or two with --along."
        )
    return positions
