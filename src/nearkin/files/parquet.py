"""A Parquet file to tables, a batch of rows at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from nearkin.files import limits, records
from nearkin.files.table import Table

BATCH_CELLS = 1 << 20
# pandas stores row labels under this name, and under an empty heading in a CSV file.
ROW_LABELS = re.compile(r"^__index_level_\d+__$")


def read_parquet(path: Path, source: str, is_held_whole: bool) -> Iterator[Table]:
    scan, schema, height = open_parquet(path, source)
    limits.check_columns(len(schema), source)
    if is_held_whole:
        limits.check_cells(height * len(schema), source)

    headings = [ROW_LABELS.sub("", name) for name in schema]
    letters = "".join(map(_letter, schema.values()))
    step = max(1, BATCH_CELLS // max(1, len(schema)))
    for start in range(0, height, step):
        with explaining_damage(source):
            stored = scan.slice(start, step).collect()
        yield Table(
            source,
            headings,
            pl.DataFrame({str(at): spell_column(values) for at, values in enumerate(stored)}),
            pl.int_range(start + 1, start + 1 + stored.height, eager=True),
            types=pl.repeat(letters, stored.height, eager=True),
            stored={} if is_held_whole else dict(enumerate(stored)),
        )


def open_parquet(path: Path, source: str) -> tuple[pl.LazyFrame, pl.Schema, int]:
    """The file's rows, still unread; its columns' types; and its number of rows."""
    with explaining_damage(source):
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        return scan, scan.collect_schema(), scan.select(pl.len()).collect().item()


@contextmanager
def explaining_damage(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(
            f"{source} is a damaged or cut-off Parquet file. Copy or export it again."
        ) from error


def _letter(dtype: pl.DataType) -> str:
    if dtype.is_numeric() or dtype == pl.Duration:
        return records.NUMBER
    if dtype in (pl.Date, pl.Datetime):
        return records.DATE
    if dtype.is_nested():
        return records.NESTED
    return records.BOOLEAN if dtype == pl.Boolean else records.TEXT


def spell_column(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype.is_nested():
        values = pl.Series([records.spell(value)[0] for value in values.to_list()])
    elif dtype == pl.Binary:
        values = values.bin.encode("hex")
    elif dtype == pl.Duration:
        values = values.dt.total_microseconds() / 1e6
    elif isinstance(dtype, pl.Datetime):
        values = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    return values.cast(pl.String).fill_null("")
