"""The flags that name columns, and the role that each gives to its columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from nearkin.io.messages import quote
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.parsing.infer import ColumnSpec, infer_column, number_column
from nearkin.io.raw_table import RawTable


@dataclass(frozen=True)
class ColumnRoles:
    """The names given to --ignore, --categorical, --numeric, --verbatim, --id, --groups, --time."""

    kinds: Mapping[str, Sequence[str] | None]  # by flag: ignore, categorical, numeric, verbatim
    id: str | None = None
    groups: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if self.groups and self.time:
            raise ValueError(
                "--groups measures the error on new groups, and --time on later rows. Give the "
                "one that fits the rows you will predict."
            )

    def with_header_names(self, table: RawTable) -> Self:
        """Return these roles with --id, --groups and --time named exactly as in the header."""

        def in_header(name: str | None, flag: str) -> str | None:
            return None if name is None else table.names[table.find([name], f"for {flag}")[0]]

        return replace(
            self,
            id=in_header(self.id, "--id"),
            groups=in_header(self.groups, "--groups"),
            time=in_header(self.time, "--time"),
        )

    def by_position(self, table: RawTable, target_at: int | None = None) -> dict[int, str]:
        """Return the role of each column that a flag names, by its position in the table.

        --time gives no role, since its column stays a feature unless it is ignored.
        """
        role_at: dict[int, str] = {}
        for role, name in self._named(table):
            same_name = [at for at, other in enumerate(table.names) if other == name]
            for position in same_name or table.find([name], f"for --{role}"):
                earlier = role_at.get(position, role)
                if earlier != role and {earlier, role} != {"categorical", "verbatim"}:
                    raise ValueError(f"{quote(name)} is given to --{earlier} and to --{role}.")
                role_at[position] = "verbatim" if earlier != role else role
        if target_at is not None and role_at.get(target_at) == "ignore":
            name = table.names[target_at]
            raise ValueError(f"{quote(name)} is the target, so it cannot be ignored.")
        for role, column in (("time", self.time), ("groups", self.groups), ("id", self.id)):
            if column is not None:
                position = table.names.index(column)
                if position == target_at:
                    raise ValueError(f"{quote(column)} is the target, so it cannot be --{role}.")
                if role != "time":
                    role_at[position] = role
        return role_at

    def _named(self, table: RawTable) -> Iterator[tuple[str, str]]:
        """Yield each role with a name given to it. Commas part names, unless a column has them."""
        for role, entries in self.kinds.items():
            for entry in entries or ():
                is_one_name = "," not in entry or entry.casefold() in map(str.casefold, table.names)
                for name in [entry] if is_one_name else map(str.strip, entry.split(",")):
                    yield role, name


def column_spec(
    table: RawTable, position: int, role: str | None, parsing: ParseOptions
) -> ColumnSpec:
    """Return how to read a column: as its role says, or else as its cells suggest."""
    name, cells = table.names[position], table.column(position)
    if role is None:
        return infer_column(name, cells, parsing.missing)
    if role == "numeric":
        return number_column(name, cells, parsing.missing)
    return ColumnSpec(name, "category", verbatim=role == "verbatim")
