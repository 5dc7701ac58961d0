"""The flags --same and --before, which say which rows a query may be compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

from nearkin._amounts import pluralize
from nearkin.cli.inputs.column_roles import split_names
from nearkin.io.messages import RowCounter, format_list, quote
from nearkin.io.parsing.infer import ColumnSpec
from nearkin.io.raw_table import RawTable


@dataclass(frozen=True)
class Conditions:
    """The columns in which a row must equal the query, and the one in which it must be lower."""

    same: Sequence[str] = ()
    before: str | None = None

    @property
    def names(self) -> list[str]:
        return [*self.same, *([self.before] if self.before else [])]

    @property
    def flags(self) -> str:
        """The flags that were given, for a message. It is empty if there are no conditions."""
        return " and ".join(["--same"] * bool(self.same) + ["--before"] * bool(self.before))

    def with_header_names(self, table: RawTable) -> Self:
        """Return these conditions with each column named once, and exactly as in the header."""
        same = find_listed(table, self.same, "--same")
        before = table.find([self.before], "for --before")[0] if self.before else None
        if before in same:
            raise ValueError(
                f"{quote(table.names[before])} is given to --same and to --before, and no row can "
                "meet both."
            )
        return type(self)(
            [table.names[position] for position in same],
            None if before is None else table.names[before],
        )

    def among(self, columns: Sequence[ColumnSpec]) -> Self:
        """Return these conditions with each column named as one of a model's `columns`."""
        header = replace(RawTable.empty("The model", 0), headings=[each.name for each in columns])
        for name in [*split_names(header, self.same), *self.names[len(self.same) :]]:
            if header.position_of(name) is None:
                close = get_close_matches(name, header.names, n=1)
                raise ValueError(
                    f"The model has no column {quote(name)} for {self.flags}. "
                    + (f"Did you mean {quote(close[0])}?" if close else "")
                    + (f"Fit it again with --keep {quote(name)}." if not close else "")
                )
        named = self.with_header_names(header)
        named.check_kinds(columns)
        return named

    def check_kinds(self, columns: Sequence[ColumnSpec]) -> None:
        for column in columns:
            if column.name in self.same and column.kind == "vector":
                raise ValueError(f"--same cannot take column {quote(column.name)}, of vectors.")
            if column.name == self.before and column.kind not in ("number", "date"):
                raise ValueError(
                    f"--before needs dates or numbers, but column {quote(column.name)} is read as "
                    f"a {column.kind}."
                )

    def describe_short_lists(self, source: str, rows: RowCounter, count: int, noun: str) -> str:
        """Return the warning about the queries at `rows`, which got fewer than `count` lines."""
        if not self.names:
            return f"{source}, {rows}: there are fewer than {pluralize(count, noun)}."
        outcome = f"no row, so there is no {noun}"
        if count > 1:
            outcome = f"fewer than {pluralize(count, 'row')}, so there are fewer {noun}s or none"
        return (
            f"{source}, {rows}: {self.flags} on {format_list(self.names)} can be met by {outcome}. "
            "An empty cell matches nothing."
        )


def find_listed(table: RawTable, entries: Sequence[str], flag: str) -> list[int]:
    """Return the positions of the columns that a flag names, once each."""
    found = (table.find([name], f"for {flag}")[0] for name in split_names(table, entries))
    return list(dict.fromkeys(found))
