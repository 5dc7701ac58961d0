"""Reads a Parquet file, a batch of rows at a time.

PyArrow reads the file. Polars' own reader panics on some valid types, and wraps Spark's timestamps
around outside the years 1677 to 2262.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.io import limits
from nearkin.io.formats import typed_cells
from nearkin.io.formats.arrow_types import interval_durations, to_series
from nearkin.io.raw_table import RawTable, unnamed_columns

BATCH_CELLS = 1 << 20
# pandas stores row labels under this name, and under an empty heading in a CSV file.
ROW_LABELS = re.compile(r"^__index_level_\d+__$")

_MIN_LONG_VECTOR = 32
_BUFFER_BYTES = 1 << 16
# Polars panics when it formats a date much further from 1970 than this.
_MAX_DAYS = 90_000_000
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def read_parquet(
    path: Path, source: str, is_held_whole: bool, keeps_types: bool
) -> Iterator[RawTable]:
    """Yield the file in batches. With `keeps_types`, each also has its typed columns."""
    with path.open("rb") as stream, _translate_errors(source):
        file = _open(stream)
        headings = [ROW_LABELS.sub("", name) for name in file.names]
        limits.check_columns(len(headings), source)
        if is_held_whole:
            limits.check_cells(file.height * len(headings), source)

        start = 1
        for columns in file.batches(max(1, BATCH_CELLS // max(1, len(headings)))):
            height = len(columns[0]) if columns else 0
            type_codes = "".join(_type_code(values.dtype) for values in columns)
            texts = {str(at): column_to_text(values) for at, values in enumerate(columns)}
            named = zip(headings, columns, strict=True)
            declared = {name: each.dtype for name, each in named if _says_more(each.dtype)}
            yield RawTable(
                source,
                headings,
                pl.DataFrame(texts),
                pl.int_range(start, start + height, eager=True),
                types=pl.repeat(type_codes, height, eager=True),
                stored=dict(enumerate(columns)) if keeps_types else {},
                declared=declared | file.ordered_types,
            )
            start += height


def open_parquet(path: Path, source: str) -> tuple[list[str], dict[str, pl.DataType], int]:
    """Return the column names, the types that `read_columns` gives them, and the row count."""
    with _translate_errors(source), path.open("rb") as stream:
        file = _open(stream)
        types = dict(zip(file.names, file.types(), strict=True))
    if len(types) < len(file.names):
        raise ValueError(f"{source} has two columns of one name. Give each a name of its own.")
    return file.names, types, file.height


def read_columns(stream: IO[bytes], names: Sequence[str], source: str) -> dict[str, pl.Series]:
    """Return whole columns by name, as unnamed series: Polars takes some names for patterns."""
    with _translate_errors(source):
        return dict(zip(names, _open(stream).columns(list(names)), strict=True))


@contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    """Turn the errors of PyArrow and Polars into a ValueError with advice."""
    try:
        yield
    except (pa.ArrowNotImplementedError, pl.exceptions.PolarsError) as error:
        raise ValueError(
            f"{source} uses a Parquet feature that cannot be read ({error}). Export it again with "
            "plain numbers, dates and text."
        ) from error
    except MemoryError:
        raise
    except (pa.ArrowException, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(
            f"{source} is a damaged or cut-off Parquet file. Copy or export it again."
        ) from error


class _ArrowFile:
    """A Parquet file that is open in PyArrow."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = pq.ParquetFile(
            stream,
            coerce_int96_timestamp_unit="us",
            arrow_extensions_enabled=True,
            # Without these two, a whole row group is held in memory.
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
        )
        self.names: list[str] = self._file.schema_arrow.names
        self.height: int = self._file.metadata.num_rows
        self.ordered_types: dict[str, pl.DataType] = {}  # of the batch that was read last
        leaves = self._file.schema
        self._intervals = {leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"}

    def types(self) -> list[pl.DataType]:
        schema = self._file.schema_arrow
        empty = pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
        return [values.dtype for values in self._converted(empty)]

    def batches(self, height: int) -> Iterator[list[pl.Series]]:
        return map(self._converted, self._file.iter_batches(height))

    def columns(self, names: list[str]) -> list[pl.Series]:
        return self._converted(self._file.read(names).select(names))

    def _converted(self, batch: pa.RecordBatch | pa.Table) -> list[pl.Series]:
        columns = []
        for field, array in zip(batch.schema, batch.columns, strict=True):
            whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            values = to_series(field, whole)
            if values.dtype == pl.Categorical and getattr(field.type, "ordered", False):
                levels = dict.fromkeys(whole.dictionary.drop_null().to_pylist())
                self.ordered_types[field.name] = pl.Enum(list(levels))
            columns.append(interval_durations(values) if field.name in self._intervals else values)
        return columns


class _PolarsFile:
    """A Parquet file with 128-bit integers, a type that only Polars writes and reads."""

    def __init__(self, stream: IO[bytes]) -> None:
        stream.seek(0)
        self._scan = pl.scan_parquet(stream)
        self.ordered_types: dict[str, pl.DataType] = {}  # its columns are Enums already
        self.names = self._scan.collect_schema().names()
        self.height: int = self._scan.select(pl.len()).collect().item()

    def types(self) -> list[pl.DataType]:
        return self._scan.collect_schema().dtypes()

    def batches(self, height: int) -> Iterator[list[pl.Series]]:
        for start in range(0, self.height, height):
            yield unnamed_columns(self._scan.slice(start, height).collect())

    def columns(self, names: list[str]) -> list[pl.Series]:
        return unnamed_columns(self._scan.select(pl.nth(*map(self.names.index, names))).collect())


def _open(stream: IO[bytes]) -> _ArrowFile | _PolarsFile:
    try:
        return _ArrowFile(stream)
    except pa.ArrowNotImplementedError:
        return _PolarsFile(stream)


def _says_more(dtype: pl.DataType) -> bool:
    """Return whether a type holds what the text of its cells lacks: an order or a named zone."""
    return dtype == pl.Enum or (isinstance(dtype, pl.Datetime) and dtype.time_zone is not None)


def _type_code(dtype: pl.DataType) -> str:
    if dtype.is_numeric() or dtype == pl.Duration:
        return typed_cells.NUMBER
    if dtype in (pl.Date, pl.Datetime):
        return typed_cells.DATE
    if dtype.is_nested():
        return typed_cells.NESTED
    if dtype == pl.Binary:
        return typed_cells.BINARY
    return typed_cells.BOOLEAN if dtype == pl.Boolean else typed_cells.TEXT


def column_to_text(values: pl.Series) -> pl.Series:
    """Return the text of each cell, which is empty where the value is missing."""
    dtype, values = values.dtype, values.alias("")
    if _holds_long_vectors(values):
        values = _vectors_to_text(values)
    elif dtype.is_nested():
        values = pl.Series([typed_cells.to_cell(value)[0] for value in values.to_list()])
    elif dtype == pl.Binary:
        values = pl.Series([_bytes_to_text(each or b"") for each in values], dtype=pl.String)
    elif dtype == pl.Duration:
        values = in_seconds(values)
    elif dtype in (pl.Date, pl.Datetime):
        values = _dates_to_text(values)
    text = values.cast(pl.String)
    return text.fill_null("") if text.has_nulls() else text


def _holds_long_vectors(values: pl.Series) -> bool:
    if not (isinstance(dtype := values.dtype, pl.List | pl.Array) and dtype.inner.is_float()):
        return False
    lengths = values.list.len() if dtype == pl.List else values.arr.len()
    return (lengths >= _MIN_LONG_VECTOR).any()


def _vectors_to_text(values: pl.Series) -> pl.Series:
    """Return the JSON text that Python would write, far sooner. It may be a model's category."""
    parts = values.cast(pl.List(pl.Float64)).cast(pl.List(pl.String))
    text = parts.list.eval(pl.element().fill_null("null")).list.join(", ")
    # Polars writes 0.000015 and 1e-7 where Python writes 1.5e-05 and 1e-07.
    text = text.str.replace_all(r"(?-u)\b0\.0000([1-9])([0-9]*)", "${1}.${2}e-05")
    text = text.str.replace_all(r"(?-u)e-([0-9])\b", "e-0${1}")
    return "[" + text.str.replace_many([".e", "inf"], ["e", "Infinity"]) + "]"


def in_seconds(durations: pl.Series) -> pl.Series:
    """Return durations as numbers of seconds."""
    if durations.dtype == pl.Duration("ns"):
        return durations.dt.total_nanoseconds() / 1e9
    return durations.dt.total_microseconds() / 1e6


def _bytes_to_text(value: bytes) -> str:
    """Decode bytes that hold text, as Hive and Impala store it. Others become hexadecimal."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return value.hex()
    return value.hex() if _CONTROL_CHARACTER.search(text) else text


def _dates_to_text(values: pl.Series) -> pl.Series:
    """Format dates in ISO order. The extremes of the type are "infinity", as in databases."""
    date_format, ticks_per_day = "%Y-%m-%d", 1
    if isinstance(dtype := values.dtype, pl.Datetime):
        date_format += " %H:%M:%S%.f" + ("%:z" if dtype.time_zone else "")
        ticks_per_day = 86_400 * _TICKS_PER_SECOND[dtype.time_unit]
    days = values.to_physical() / ticks_per_day
    finite = pl.when(days.abs() <= _MAX_DAYS).then(values).dt.to_string(date_format)
    infinite = pl.when(days > 0).then(pl.lit("infinity")).when(days < 0).then(pl.lit("-infinity"))
    return pl.select(pl.coalesce(finite, infinite)).to_series()
