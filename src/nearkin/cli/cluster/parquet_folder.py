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
import pandas as pd
import polars as pl

from nearkin._amounts import pluralize
from nearkin._exceptions import RowError, warn
from nearkin.cli.cluster.folder_listing import misnamed_parquet_files, parquet_files, partition_keys
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.inputs.metric_columns import latitude_first
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.cli.output.messages import in_flags, with_location
from nearkin.distributed.cluster import gather_in_order, submit
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.checksums import Checksummed, with_checksum
from nearkin.distributed.worker_warnings import forward_warnings
from nearkin.io.formats.parquet import (
    ROW_LABELS,
    column_to_text,
    in_seconds,
    open_parquet,
    read_columns,
)
from nearkin.io.messages import format_list, quote, warn_of_cause
from nearkin.io.parsing.infer import ColumnSpec, Kind
from nearkin.io.raw_table import RawTable
from nearkin.preprocessing.precision import warn_of_rounded_integers

_MAX_YEARS_FROM_1970 = 200_000  # within what microseconds in 64 bits can count


class Folder:
    """The files of a folder, or those that `names` lists, and the types of their columns."""

    def __init__(self, path: Path, names: list[str] | None = None) -> None:
        self.path, self.names = path, names or parquet_files(path)
        self._types, height = self._schema_and_height(self.names[0])
        self._starts = np.cumsum([0, height, *map(self._checked_height, self.names[1:])])
        if not self._starts[-1]:
            raise ValueError(f"The files of {path} have no rows.")
        headings = [ROW_LABELS.sub("", name) for name in self._types]
        self.header = RawTable(str(path), headings, pl.DataFrame(), pl.Series(dtype=pl.Int64))
        if names is None:
            self._warn_of_unread()

    def column(self, position: int, role: str | None = None) -> ColumnSpec:
        """Return how to read a column. A column with a `role` is read as categories."""
        name = self.header.names[position]
        kind = _kind_of(self._types[self.header.headings[position]])
        if kind is None:
            raise ValueError(
                f"{self.path}: column {quote(name)} holds lists or records. Leave it out "
                f"with --ignore {quote(name)}, or store each value in a column of its own."
            )
        return ColumnSpec(name, "category" if role else kind, verbatim=role == "verbatim")

    def features(
        self, roles: ColumnRoles, target_at: int | None, distances: MetricFlags
    ) -> tuple[dict[int, ColumnSpec], dict[str, str]]:
        """Return the feature columns by position, and the reason for leaving out each other one."""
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
        if distances.use_haversine:
            features = latitude_first(self.header, features)
        return features, left_out

    def digests(self, client: Any) -> list[str]:
        """Return the SHA-256 digest of each file, computed on the workers."""
        return gather_in_order(client, [submit(client, _digest, path) for path in self._paths()])

    def read(
        self, client: Any, columns: dict[int, ColumnSpec], digests: Sequence[str] | None = None
    ) -> Blocks:
        """Read `columns` on the workers, with one block for each file.

        A file is checked against its digest each time that it is read, also after a worker is lost.
        """
        expected: Sequence[str | None] = digests if digests else [None] * len(self.names)
        wanted = {self.header.headings[position]: column for position, column in columns.items()}
        futures = [
            submit(client, _read, path, wanted, digest)
            for path, digest in zip(self._paths(), expected, strict=True)
        ]
        return Blocks.from_checksummed(client, futures)

    @contextmanager
    def errors_by_file(self, columns: Sequence[ColumnSpec]) -> Iterator[None]:
        """Reword a model's errors in terms of files, `columns` and the command's flags."""
        try:
            yield
        except RowError as error:
            at = int(np.searchsorted(self._starts, error.row, side="right")) - 1
            location = f"{self.path / self.names[at]}, row {error.row - self._starts[at] + 1}"
            if error.column is not None:
                location += f", column {quote(columns[error.column].name)}"
            raise ValueError(with_location(error, location)) from None
        except ValueError as error:
            raise ValueError(in_flags(str(error))) from None

    def _warn_of_unread(self) -> None:
        if keys := [key for key in partition_keys(self.names) if key not in self._types]:
            warn_of_cause(
                f"{self.path} is partitioned by {format_list(keys)}, whose values are only in "
                "the names of its subfolders and are not read. To use such a column, write it into "
                "the files."
            )
        if skipped := misnamed_parquet_files(self.path):
            warn(
                f"{self.path}: skipped {pluralize(len(skipped), 'Parquet file')} "
                f"({format_list(skipped)}). "
                "Only names that end in .parquet, .parq or .pq are read."
            )

    def _paths(self) -> list[Path]:
        return [self.path.absolute() / name for name in self.names]

    def _schema_and_height(self, name: str) -> tuple[dict[str, pl.DataType], int]:
        _, schema, height = open_parquet(self.path / name, str(self.path / name))
        return dict(schema), height

    def _checked_height(self, name: str) -> int:
        """Check a file's columns against the earlier files, and return its number of rows."""
        types, height = self._schema_and_height(name)
        first, source = self.path / self.names[0], self.path / name
        if unshared := sorted(types.keys() ^ self._types.keys()):
            raise ValueError(
                f"Only one of {first} and {source} has the column {quote(unshared[0])}. Give "
                "all files the same columns."
            )
        for column, found in types.items():
            if self._types[column] == pl.Null:  # the column was all missing, and had no type
                self._types[column] = found
            elif found != pl.Null and _kind_of(found) != _kind_of(self._types[column]):
                raise ValueError(
                    f"{source}: column {quote(column)} is {found}, but {self._types[column]} in an "
                    "earlier file. Give it one type in all files."
                )
        return height


def changed_file_error(path: Path, what: str = "has changed") -> ValueError:
    """Return the error for a file or folder that is not what it was when the model was fitted."""
    return ValueError(
        f"{path} {what} since the model was fitted, and the model's rows are in it. Put it back, "
        "or fit again."
    )


def _kind_of(dtype: pl.DataType) -> Kind | None:
    if dtype.is_nested():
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


def _read(path: Path, columns: dict[str, ColumnSpec], digest: str | None) -> Checksummed:
    contents = _contents(path)
    if digest is not None and hashlib.sha256(contents).hexdigest() != digest:
        raise changed_file_error(path)
    forward_warnings()
    stored = read_columns(io.BytesIO(contents), list(columns), str(path))
    values = {each.name: _values(stored[name], each, path) for name, each in columns.items()}
    return with_checksum(pd.DataFrame({name: each.to_pandas() for name, each in values.items()}))


def _values(stored: pl.Series, column: ColumnSpec, path: Path) -> pl.Series:
    """Convert a stored column just as a table of queries is converted.

    A row is then at distance 0 from its own copy among the queries.
    """
    if column.kind == "category":
        return column.text(column_to_text(stored), ())
    if column.kind == "boolean":
        return stored.cast(pl.Boolean)
    values = stored if column.kind == "date" else _numbers(stored, f"column {quote(column.name)}")
    if len(infinite := _is_infinite(values).arg_true()):
        raise ValueError(
            f"{path}, row {infinite[0] + 1}, column {quote(column.name)}: "
            f"{column_to_text(stored[infinite[:1]]).item()} is not a finite {column.kind}. "
            "Correct it, or store a missing value."
        )
    # Dates with a time zone are converted to UTC.
    return values.cast(pl.Datetime("us")) if column.kind == "date" else values


def _is_infinite(values: pl.Series) -> pl.Series:
    """Return which values are infinite. Databases store such a date as its type's largest value."""
    if not values.dtype.is_temporal():
        return values.cast(pl.Float64).is_infinite()
    unit: Any = getattr(values.dtype, "time_unit", "D")
    days = values.to_physical() / (np.timedelta64(1, "D") / np.timedelta64(1, unit))
    return days.abs() > 365 * _MAX_YEARS_FROM_1970


def _numbers(stored: pl.Series, name: str) -> pl.Series:
    if stored.dtype == pl.Duration:
        return in_seconds(stored)
    warn_of_rounded_integers(stored, name)
    # The float32 nearest to 0.1 stands for 0.1.
    return (stored.cast(pl.String) if stored.dtype == pl.Float32 else stored).cast(pl.Float64)
