"""The steps that `fill`, `outliers` and `smooth` share: read a table whole, and give it back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nearkin._amounts import AmountStyle
from nearkin._typing import Array
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.inputs.training_table import choose_features, row_names
from nearkin.cli.output.added_columns import with_added_columns, with_plain_numbers
from nearkin.io.parsing.convert import ParsedColumns, ParseOptions, parse_columns
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable
from nearkin.preprocessing import Table, read_table


@dataclass(frozen=True)
class WholeTable:
    """A table in memory, with the parsed values of the columns in use."""

    table: RawTable
    roles: ColumnRoles  # with the columns spelled as the table does
    features: dict[int, ColumnSpec]  # by position in the table
    left_out: dict[str, str]  # the reason for each unused column
    values: ParsedColumns

    @property
    def X(self) -> pl.DataFrame:
        return self.values.frame

    @property
    def positions(self) -> list[int]:
        """Where the columns of X are in the table."""
        return list(self.features)

    def column(self, position: int) -> pl.Series:
        """Return the values at a position in the table. Polars would take ^x$ for a pattern."""
        return self.X.to_series(self.positions.index(position)).alias("")

    def read(self, positions: Sequence[int]) -> Table:
        """Return the columns at these positions in the table, as the models take them."""
        columns = [self.X.to_series(self.positions.index(at)) for at in positions]
        return read_table(pl.DataFrame(columns))

    @cached_property
    def row_names(self) -> Array:
        """The ids, or else the rows' numbers in the file."""
        return row_names(self.table, self.roles.id)

    def with_columns(
        self, added: Sequence[pl.Series], styles: Mapping[str, AmountStyle] | None = None
    ) -> RawTable:
        """Return the table to write: its own cells as they were typed, and then these columns."""
        table = with_plain_numbers(self.table, self.features, self.X)
        return with_added_columns(table, added, styles)


def read_whole_table(
    table: RawTable,
    roles: ColumnRoles,
    parsing: ParseOptions,
    *,
    only: Collection[int] | None = None,
    finds_text: bool = False,
    takes_vectors: bool = True,
) -> WholeTable:
    """Choose and parse the columns of a table that was read with ``keeps_types=True``.

    `only` limits the choice to these positions. With `finds_text`, free text is told from
    categories, and without `takes_vectors`, a list of numbers is a category.
    """
    roles = roles.with_header_names(table)
    role_at = roles.by_position(table)
    if only is not None:
        role_at |= {at: "ignore" for at in range(len(table.names)) if at not in only}
    features, left_out = choose_features(table, None, role_at, parsing, finds_text, takes_vectors)
    return WholeTable(table, roles, features, left_out, parse_columns(table, features, parsing))
