"""Writes a table, a batch of rows at a time, in the format that the file's name asks for.

Text is escaped where it could otherwise control a terminal or run as a spreadsheet formula.
"""

import io
import json
import math
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import polars as pl

from nearkin._amounts import pluralize
from nearkin._atomic import naming_a_full_disk
from nearkin._exceptions import warn
from nearkin.io.parsing.cells import CONTROL_ESCAPES
from nearkin.io.parsing.numbers import NUMBER
from nearkin.io.raw_table import RawTable
from nearkin.io.read import TABLE_SUFFIXES

Encoder = Callable[[Iterable[RawTable]], Iterator[bytes]]
Format = Literal["csv", "tsv", "jsonl", "parquet", "xlsx"]

_FORMULA = r"^\s*[=+@-]"
_COPY_BYTES = 1 << 20
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


def output_format(path: Path | None, as_json: bool = False) -> Format:
    """Return the format in which this file is written. None is stdout."""
    if path is None:
        return "jsonl" if as_json else "csv"
    suffix = path.suffix.lower()
    if suffix == ".gz":
        return output_format(path.with_suffix(""), as_json)
    if suffix in (".jsonl", ".ndjson") or (as_json and suffix not in TABLE_SUFFIXES - {".json"}):
        return "jsonl"
    if as_json:
        raise ValueError(f"--json writes JSON Lines, which {path} is not. Name a .jsonl file.")
    if suffix in (".parquet", ".xlsx"):
        return "parquet" if suffix == ".parquet" else "xlsx"
    if suffix in TABLE_SUFFIXES - {".csv", ".tab", ".tsv", ".txt"}:
        raise ValueError(
            f"{path}: {suffix} files cannot be written. Name a .csv, .tsv, .xlsx, .parquet or "
            ".jsonl file."
        )
    return "tsv" if suffix in (".tsv", ".tab") else "csv"


def encoder_for(path: Path | None, as_json: bool = False) -> Encoder:
    """Return the function that turns batches into this file's bytes. None is stdout."""
    if path and path.suffix.lower() == ".gz":
        return partial(_gzipped, encoder_for(path.with_suffix(""), as_json))
    match output_format(path, as_json):
        case "jsonl":
            return encode_json_lines
        case "parquet":
            return partial(_via_temporary_file, _write_parquet)
        case "xlsx":
            from nearkin.io.formats.excel.write import write_workbook  # openpyxl is slow to import

            return partial(_via_temporary_file, write_workbook)
        case delimited:
            return partial(encode_delimited, separator="\t" if delimited == "tsv" else ",")


def encode_delimited(batches: Iterable[RawTable], separator: str) -> Iterator[bytes]:
    """Yield the bytes of a CSV or TSV file, and warn of any cells that had to be escaped."""
    n_escaped = 0
    for index, batch in enumerate(batches):
        if index == 0:
            header = pl.DataFrame([batch.headings], schema=batch.cells.schema, orient="row")
            batch = replace(batch, cells=pl.concat([header, batch.cells]))
        columns = []
        for stack in batch.stacks(range(batch.cells.width)):
            safe = _escape_cells(stack.cells)
            n_escaped += int((safe != stack.cells).sum())
            columns += stack.split(safe.replace("", None))
        frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        yield frame.write_csv(include_header=False, separator=separator).encode()
    if n_escaped:
        warn(
            f"{pluralize(n_escaped, 'cell')} could act as a formula or control a terminal. In the "
            r"output a formula starts with ' and a control character is written like \x1b."
        )


def _escape_cells(cells: pl.Series) -> pl.Series:
    """Put ' before each formula, and escape control characters. Signed numbers are left alone."""
    suspects = cells.str.contains(_FORMULA).arg_true()
    is_harmless = cells.gather(suspects).str.strip_chars().str.contains(rf"{NUMBER}|^[+-]+$")
    if len(formulas := suspects.filter(~is_harmless)):
        cells = cells.clone().scatter(formulas, "'" + cells.gather(formulas))
    return cells.str.replace_many(CONTROL_ESCAPES)


def encode_json_lines(batches: Iterable[RawTable]) -> Iterator[bytes]:
    """Yield the bytes of a JSON Lines file, with an object for each row."""
    encode = json.JSONEncoder(default=str).encode  # in ASCII, so harmless to a terminal
    for batch in batches:
        keys = _unique_names(batch.headings)
        columns = (map(_json_value, batch.values(position)) for position in range(len(keys)))
        rows = (dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True))
        yield "".join(f"{encode(row)}\n" for row in rows).encode()


def _json_value(value: Any) -> Any:
    """Replace NaN by None and an infinity by text, since JSON has neither."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _write_parquet(batches: Iterable[RawTable], path: Path) -> None:
    # Polars cannot append to a file, but it can join files without holding them.
    parts = []
    for index, batch in enumerate(batches):
        columns = {
            name: batch.stored[at] if at in batch.stored else batch.column(at).replace("", None)
            for at, name in enumerate(_unique_names(batch.headings))
        }
        parts.append(path.with_name(f"part-{index}"))
        # Polars would hide a full disk behind an error of its own.
        pl.DataFrame(columns).write_parquet(buffer := io.BytesIO(), compression="lz4")
        parts[-1].write_bytes(buffer.getbuffer())
    try:
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)
    except pl.exceptions.PolarsError as error:
        raise OSError(
            f"The Parquet file could not be put together in {tempfile.gettempdir()} ({error}). "
            "If that disk is full, name another folder in the variable TMPDIR."
        ) from error


def _unique_names(headings: list[str]) -> list[str]:
    """Return the headings with empty and repeated ones renamed, for formats that need that."""
    names: dict[str, None] = {}
    reserved = set(headings)
    for position, heading in enumerate(headings, 1):
        name = heading
        if not heading or heading in names:
            others = (f"{heading or 'column'}_{n}" for n in count(2 if heading else position))
            name = next(other for other in others if other not in reserved and other not in names)
        names[name] = None
    return list(names)


def _via_temporary_file(
    write: Callable[[Iterable[RawTable], Path], None], batches: Iterable[RawTable]
) -> Iterator[bytes]:
    """Yield the bytes of a format that can only be written to a file."""
    with tempfile.TemporaryDirectory(prefix="nearkin-") as folder:
        path = Path(folder, "table")
        with naming_a_full_disk(tempfile.gettempdir()):
            write(batches, path)
        with path.open("rb") as file:
            yield from iter(partial(file.read, _COPY_BYTES), b"")


def _gzipped(encode: Encoder, batches: Iterable[RawTable]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=_GZIP_FORMAT)
    yield from map(compressor.compress, encode(batches))
    yield compressor.flush()
