"""From a path to a `Table`: the one place that chooses among file formats."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nearkin.files import delimited
from nearkin.files.layout import arrange
from nearkin.files.table import Table

OTHER_FORMATS = frozenset(
    {".bz2", ".feather", ".gz", ".json", ".jsonl", ".ndjson", ".ods", ".parquet", ".xls", ".xlsm"}
    | {".xlsx", ".xz", ".zip"}
)
TABLE_SUFFIXES = OTHER_FORMATS | {".csv", ".tab", ".tsv", ".txt"}


def read_table(
    path: Path,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    skip_rows: Sequence[int] = (),
) -> Table:
    """Read a table as typed. Whatever is not given is worked out from the file."""
    source = str(path)
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"{source}: {path.suffix} files cannot be read. Save it as CSV or TSV.")
    text = delimited.decode(path.read_bytes(), encoding, source)
    separator = separator or delimited.find_separator(text)
    table = arrange(delimited.split(text, separator, source), source, header_row, skip_rows)
    return replace(table, favours_point=separator == ",")
