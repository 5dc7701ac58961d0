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
    """The names given to the flags that say how a column is read, and what it is used for."""

    kinds: Mapping[str, Sequence[str] | None]  # by flag, such as ignore, numeric or text
    id: str | None = None
    groups: str | None = None
    time: str | None = None
    weights: str | None = None
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.groups and self.time:
            raise ValueError(
                "--groups measures the error on new groups, and --time on later rows. Give the "
                "one that fits the rows you will predict."
            )

    def with_header_names(self, table: RawTable) -> Self:
        """Return these roles with all but `kinds` named exactly as in the header."""

        def in_header(name: str, flag: str) -> str:
            return table.names[table.find([name], f"for {flag}")[0]]

        return replace(
            self,
            id=self.id and in_header(self.id, "--id"),
            groups=self.groups and in_header(self.groups, "--groups"),
            time=self.time and in_header(self.time, "--time"),
            weights=self.weights and in_header(self.weights, "--weights"),
            keep=[in_header(name, "--keep") for name in split_names(table, self.keep)],
        )

    def by_position(self, table: RawTable, target_at: int | None = None) -> dict[int, str]:
        """Return the role of each column that a flag names, by its position in the table.

        --time gives no role, since its column stays a feature unless it is ignored. A column of
        --text stays one even if it names the rows.
        """
        role_at = self.kinds_by_position(table)
        if target_at is not None and role_at.get(target_at) in ("ignore", "text"):
            what = "ignored" if role_at[target_at] == "ignore" else "--text"
            raise ValueError(
                f"{quote(table.names[target_at])} is the target, so it cannot be {what}."
            )
        uses = {"time": self.time, "weights": self.weights, "groups": self.groups, "id": self.id}
        for role, column in [*(("keep", name) for name in self.keep), *uses.items()]:
            if column is not None:
                position = table.names.index(column)
                if position == target_at:
                    raise ValueError(f"{quote(column)} is the target, so it cannot be --{role}.")
                is_text = role_at.get(position) == "text"
                if is_text and role != "id":
                    raise ValueError(f"{quote(column)} is given to --text and to --{role}.")
                if role != "time" and not is_text:
                    role_at[position] = role
        return role_at

    def kinds_by_position(self, table: RawTable) -> dict[int, str]:
        """Return the roles that `kinds` gives, which also say how a kept column is read."""
        role_at: dict[int, str] = {}
        for role, entries in self.kinds.items():
            for name in split_names(table, entries or ()):
                same_name = [at for at, other in enumerate(table.names) if other == name]
                for position in same_name or table.find([name], f"for --{role}"):
                    earlier = role_at.get(position, role)
                    if earlier != role and {earlier, role} != {"categorical", "verbatim"}:
                        raise ValueError(f"{quote(name)} is given to --{earlier} and to --{role}.")
                    role_at[position] = "verbatim" if earlier != role else role
        return role_at


def split_names(table: RawTable, entries: Sequence[str]) -> Iterator[str]:
    """Yield the names given to a flag. Commas part names, unless a column has them."""
    for entry in entries:
        is_one_name = "," not in entry or entry.casefold() in map(str.casefold, table.names)
        yield from [entry] if is_one_name else map(str.strip, entry.split(","))


def column_spec(
    table: RawTable, position: int, role: str | None, parsing: ParseOptions
) -> ColumnSpec:
    """Return how to read a column: as its role says, or else as its cells suggest."""
    name, cells = table.names[position], table.column(position)
    if role in (None, "ignore"):
        return infer_column(name, cells, parsing.missing)
    if role == "numeric":
        return number_column(name, cells, parsing.missing)
    return ColumnSpec(name, "category", verbatim=role == "verbatim", is_text=role == "text")
