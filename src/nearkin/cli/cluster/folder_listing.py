"""Lists the Parquet files of a folder, and detects table formats that cannot be read as files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

_SUFFIXES = (".parquet", ".parq", ".pq")
_PARQUET_MAGIC = b"PAR1"

_SPARK_EXPORT = 'spark.read.format("{}").load(TABLE).write.parquet(NEW)'
# Table formats whose log, and not their list of files, says which rows are current. Each has a
# pattern that matches something in the table's top folder, and a way to export its rows.
_LOGGED_FORMATS = {
    "a Delta Lake table": ("_delta_log", "polars.read_delta(TABLE).write_parquet(NEW)"),
    "an Apache Iceberg table": ("metadata/[v0-9]*.metadata.json*", _SPARK_EXPORT.format("iceberg")),
    "an Apache Hudi table": (".hoodie", _SPARK_EXPORT.format("hudi")),
    "an Apache Paimon table": ("snapshot/snapshot-[0-9]*", _SPARK_EXPORT.format("paimon")),
    "the output of a Spark stream": ("_spark_metadata", _SPARK_EXPORT.format("parquet")),
    "a DuckLake table": ("ducklake-*-*-*.parquet", "DuckDB's COPY ... TO"),
}


def parquet_files(folder: Path) -> list[str]:
    """Return the relative names of the folder's Parquet files, with part.2 before part.10.

    The hidden and temporary files that writers leave behind are skipped.
    """
    names = sorted(path.as_posix() for path in _files(folder) if path.suffix.lower() in _SUFFIXES)
    return sorted(names, key=lambda name: re.sub("[0-9]+", lambda run: run[0].zfill(20), name))


def misnamed_parquet_files(folder: Path) -> list[str]:
    """Return the Parquet files without a Parquet suffix, such as the 000000_0 of Hive."""
    others = (path for path in _files(folder) if path.suffix.lower() not in _SUFFIXES)
    return sorted(path.as_posix() for path in others if _is_parquet(folder / path))


def partition_keys(names: Sequence[str]) -> list[str]:
    """Return the columns whose values are in the names of subfolders, like year in year=2024."""
    parts = (part.partition("=") for name in names for part in name.split("/")[:-1])
    return list(dict.fromkeys(key for key, equals, _ in parts if key and equals))


def describe_log(folder: Path, names: Sequence[str]) -> str | None:
    """Return a message if the files belong to a table with a transaction log, or else None."""
    top = folder.resolve()
    above_files = {parent for name in names for parent in (top / name).parents}
    for directory in sorted({top, *top.parents, *above_files}):
        for kind, (marker, export) in _LOGGED_FORMATS.items():
            if any(directory.glob(marker)):
                return (
                    f"{_subject(folder, directory)} {kind}. Its Parquet files may hold "
                    "deleted, replaced or unfinished rows, which only its log tells apart. Export "
                    f"the current rows as plain Parquet, for example with {export}, and use that."
                )
    return None


def _subject(folder: Path, table: Path) -> str:
    """Return the start of a sentence that says how `folder` is related to the folder `table`."""
    top = folder.resolve()
    if table == top:
        return f"{folder} is"
    if top in table.parents:
        return f"{folder} holds {folder / table.relative_to(top)}, which is"
    return f"{folder} is a part of {table}, which is"


def _files(folder: Path) -> Iterator[Path]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return (path for path in paths if not any(part[0] in "._" for part in path.parts))


def _is_parquet(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
    except PermissionError:
        return False
