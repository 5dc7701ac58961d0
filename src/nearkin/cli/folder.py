"""A folder of Parquet files as one table, whose rows are read only by a cluster's workers.

Columns keep the types that the files give them. Each file is one block of rows.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin._base import RowError
from nearkin.cli.cluster import parquet_files
from nearkin.cli.distance_tables import latitude_first
from nearkin.cli.distances import Distances
from nearkin.cli.rewording import in_flags, placed
from nearkin.cli.roles import Roles
from nearkin.distributed.blocks import Blocks
from nearkin.distributed.cluster import in_order, submit
from nearkin.files.kinds import Column, Kind
from nearkin.files.messages import quote
from nearkin.files.parquet import ROW_LABELS, explaining_damage, open_parquet, spell_column
from nearkin.files.table import Table


class Folder:
    def __init__(self, path: Path, names: list[str] | None = None) -> None:
        self.path, self.names = path, names or parquet_files(path)
        self._types, height = self._outline(self.names[0])
        self._starts = np.cumsum([0, height, *map(self._checked_height, self.names[1:])])
        if not self._starts[-1]:
            raise ValueError(f"The files of {path} have no rows.")
        headings = [ROW_LABELS.sub("", name) for name in self._types]
        self.header = Table(str(path), headings, pl.DataFrame(), pl.Series(dtype=pl.Int64))

    def column(self, position: int, role: str | None = None) -> Column:
        name, kind = (
            self.header.names[position],
            _kind_of(self._types[self.header.headings[position]]),
        )
        if kind is None:
            raise ValueError(
                f"{self.path}: column {quote(name)} holds lists, records or bytes. Leave it out "
                f"with --ignore {quote(name)}, or store each value in a column of its own."
            )
        return Column(name, "category" if role else kind, verbatim=role == "verbatim")

    def features(
        self, roles: Roles, target_at: int | None, distances: Distances
    ) -> tuple[dict[int, Column], dict[str, str]]:
        """The columns to compare rows by, and why each other one is left out."""
        role_at = roles.by_position(self.header, target_at)
        features, left_out = {}, {}
        for position, name in enumerate(self.header.names):
            if role_at.get(position) in ("ignore", "id"):
                left_out[name] = f"--{role_at[position]}"
            elif not name:
                left_out[f"(column {position + 1})"] = "it has no name"
            elif position != target_at:
                features[position] = self.column(position, role_at.get(position))
        if not features:
            raise ValueError(f"{self.path} has no column to compare rows by.")
        if distances.are_on_the_globe:
            features = latitude_first(self.header, features)
        return features, left_out

    def digests(self, client: Any) -> list[str]:
        return in_order(client, [submit(client, _digest, path) for path in self._paths()])

    def read(
        self, client: Any, columns: dict[int, Column], digests: Sequence[str] | None = None
    ) -> Blocks:
        """A file is checked against its digest at every reading, even after a worker is lost."""
        expected: Sequence[str | None] = digests if digests else [None] * len(self.names)
        wanted = {self.header.headings[position]: column for position, column in columns.items()}
        futures = [
            submit(client, _read, path, wanted, digest)
            for path, digest in zip(self._paths(), expected, strict=True)
        ]
        return Blocks.counted(client, futures)

    @contextmanager
    def naming_cells(self, columns: Sequence[Column]) -> Iterator[None]:
        """Reword what a model says of the rows, whose columns are these."""
        try:
            yield
        except RowError as error:
            at = int(np.searchsorted(self._starts, error.row, side="right")) - 1
            place = f"{self.path / self.names[at]}, row {error.row - self._starts[at] + 1}"
            if error.column is not None:
                place += f", column {quote(columns[error.column].name)}"
            raise ValueError(placed(error, place)) from None
        except ValueError as error:
            raise ValueError(in_flags(str(error))) from None

    def _paths(self) -> list[Path]:
        return [self.path.absolute() / name for name in self.names]

    def _outline(self, name: str) -> tuple[dict[str, pl.DataType], int]:
        _, schema, height = open_parquet(self.path / name, str(self.path / name))
        return dict(schema), height

    def _checked_height(self, name: str) -> int:
        types, height = self._outline(name)
        first, source = self.path / self.names[0], self.path / name
        if odd := sorted(types.keys() ^ self._types.keys()):
            raise ValueError(
                f"Only one of {first} and {source} has the column {quote(odd[0])}. Give all files "
                "the same columns."
            )
        for column, found in types.items():
            if self._types[column] == pl.Null:  # a file with nothing but gaps there tells no type
                self._types[column] = found
            elif found != pl.Null and _kind_of(found) != _kind_of(self._types[column]):
                raise ValueError(
                    f"{source}: column {quote(column)} is {found}, but {self._types[column]} in an "
                    "earlier file. Give it one type in all files."
                )
        return height


def changed_file(path: Path, what: str = "has changed") -> ValueError:
    return ValueError(
        f"{path} {what} since the model was fitted, and the model's rows are in it. Put it back, "
        "or fit again."
    )


def _kind_of(dtype: pl.DataType) -> Kind | None:
    if dtype.is_nested() or dtype == pl.Binary:
        return None
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "boolean" if dtype == pl.Boolean else "category"


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise ValueError(
            f"A worker cannot find {path}. All workers need the folder under that same path."
        ) from None


def _digest(path: Path) -> str:
    return hashlib.sha256(_contents(path)).hexdigest()


def _read(path: Path, columns: dict[str, Column], digest: str | None) -> Any:
    contents = _contents(path)
    if digest is not None and hashlib.sha256(contents).hexdigest() != digest:
        raise changed_file(path)
    with explaining_damage(str(path)):
        stored = pl.read_parquet(io.BytesIO(contents), columns=list(columns))
    frame = pl.DataFrame({each.name: _values(stored[name], each) for name, each in columns.items()})
    for values in frame:
        if values.dtype.is_float() and len(infinite := values.is_infinite().arg_true()):
            raise ValueError(
                f"{path}, row {infinite[0] + 1}, column {quote(values.name)}: "
                f"{values[infinite[0]]} is not a finite number. Correct it, or leave a gap."
            )
    return frame.to_pandas()


def _values(stored: pl.Series, column: Column) -> pl.Series:
    """As a table of queries is read, so that a row is at distance 0 from its own copy there."""
    if column.kind == "category":
        return column.text(spell_column(stored), ())
    if column.kind == "boolean":
        return stored.cast(pl.Boolean)
    if column.kind == "date":
        return stored.cast(pl.Datetime("us"))  # a time zone gives way to UTC
    if stored.dtype == pl.Duration:
        return stored.dt.total_microseconds() / 1e6
    # The float32 nearest to 0.1 stands for 0.1.
    return (stored.cast(pl.String) if stored.dtype == pl.Float32 else stored).cast(pl.Float64)
