"""Writes a table, a batch of rows at a time, in the format that a file's name asks for.

A user's text stays text, in a terminal and in a spreadsheet.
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
from typing import Any

import polars as pl

from nearkin._atomic import naming_a_full_disk
from nearkin._exceptions import warn
from nearkin.io.messages import pluralize
from nearkin.io.parsing.cells import CONTROLS
from nearkin.io.parsing.numbers import NUMBER
from nearkin.io.raw_table import RawTable
from nearkin.io.read import STANDARD_STREAM, TABLE_SUFFIXES

Encoder = Callable[[Iterable[RawTable]], Iterator[bytes]]

_FORMULA = r"^\s*[=+@-]"
_COPY_BYTES = 1 << 20
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


def encoder_for(path: Path | None, as_json: bool = False) -> Encoder:
    """What turns batches of rows into the bytes of this file; None or `-` is stdout."""
    if path is None or path == STANDARD_STREAM:
        return encode_json_lines if as_json else partial(encode_delimited, separator=",")
    suffix = path.suffix.lower()
    if suffix == ".gz":
        return partial(_gzipped, encoder_for(path.with_suffix(""), as_json))
    if suffix in (".jsonl", ".ndjson") or (as_json and suffix not in TABLE_SUFFIXES - {".json"}):
        return encode_json_lines
    if as_json:
        raise ValueError(f"--json writes JSON Lines, which {path} is not. Name a .jsonl file.")
    if suffix == ".parquet":
        return partial(_by_way_of_disk, _write_parquet)
    if suffix == ".xlsx":
        from nearkin.io.formats.excel.write import write_workbook  # openpyxl is slow to import

        return partial(_by_way_of_disk, write_workbook)
    if suffix in TABLE_SUFFIXES - {".csv", ".tab", ".tsv", ".txt"}:
        raise ValueError(
            f"{path}: {suffix} files cannot be written. Name a .csv, .tsv, .xlsx, .parquet or "
            ".jsonl file."
        )
    return partial(encode_delimited, separator="\t" if suffix in (".tsv", ".tab") else ",")


def encode_delimited(batches: Iterable[RawTable], separator: str) -> Iterator[bytes]:
    changed = 0
    for index, batch in enumerate(batches):
        if index == 0:
            header = pl.DataFrame([batch.headings], schema=batch.cells.schema, orient="row")
            batch = replace(batch, cells=pl.concat([header, batch.cells]))
        columns = []
        for stack in batch.stacks(range(batch.cells.width)):
            safe = _harmless(stack.cells)
            changed += int((safe != stack.cells).sum())
            columns += stack.split(safe.replace("", None))
        frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        yield frame.write_csv(include_header=False, separator=separator).encode()
    if changed:
        warn(
            f"{pluralize(changed, 'cell')} could act as a formula or control a terminal. In the "
            r"output a formula starts with ' and a control character is spelled like \x1b."
        )


def _harmless(cells: pl.Series) -> pl.Series:
    suspects = cells.str.contains(_FORMULA).arg_true()
    is_inert = cells.gather(suspects).str.strip_chars().str.contains(rf"{NUMBER}|^[+-]+$")
    if len(formulas := suspects.filter(~is_inert)):
        cells = cells.clone().scatter(formulas, "'" + cells.gather(formulas))
    return cells.str.replace_many(CONTROLS)


def encode_json_lines(batches: Iterable[RawTable]) -> Iterator[bytes]:
    encode = json.JSONEncoder(default=str).encode  # in ASCII, so harmless to a terminal
    for batch in batches:
        keys = _distinct(batch.headings)
        columns = (map(_finite, batch.values(position)) for position in range(len(keys)))
        rows = (dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True))
        yield "".join(f"{encode(row)}\n" for row in rows).encode()


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _write_parquet(batches: Iterable[RawTable], path: Path) -> None:
    # Polars cannot append to a file, but it can join files without holding them.
    parts = []
    for index, batch in enumerate(batches):
        columns = {
            name: batch.stored[at] if at in batch.stored else batch.column(at).replace("", None)
            for at, name in enumerate(_distinct(batch.headings))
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


def _distinct(headings: list[str]) -> list[str]:
    """Names for formats in which each column needs one of its own."""
    names: dict[str, None] = {}
    reserved = set(headings)
    for position, heading in enumerate(headings, 1):
        name = heading
        if not heading or heading in names:
            others = (f"{heading or 'column'}_{n}" for n in count(2 if heading else position))
            name = next(other for other in others if other not in reserved and other not in names)
        names[name] = None
    return list(names)


def _by_way_of_disk(
    write: Callable[[Iterable[RawTable], Path], None], batches: Iterable[RawTable]
) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory(prefix="nearkin-") as folder:
        path = Path(folder, "table")
        with naming_a_full_disk(tempfile.gettempdir()):
            write(batches, path)
        with path.open("rb") as file:
            yield from iter(partial(file.read, _COPY_BYTES), b"")


def _gzipped(encode: Encoder, batches: Iterable[RawTable]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=_GZIP_FORMAT)
    yield from map(packer.compress, encode(batches))
    yield packer.flush()
