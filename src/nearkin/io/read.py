"""Reads a path as a `RawTable`. This is the one place that chooses among file formats.

The format is told by the first bytes, not by the name, so pipes and misnamed files need no flag.
"""

import gzip
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearkin._atomic import naming_a_full_disk
from nearkin.io import limits
from nearkin.io.formats import csv, unsupported
from nearkin.io.formats.excel.read import read_workbook
from nearkin.io.formats.json_lines import read_json_lines
from nearkin.io.formats.text import prepend, read_blocks
from nearkin.io.parsing.table_layout import extract_tables, without_blank_columns
from nearkin.io.parsing.totals import warn_of_total, without_total
from nearkin.io.raw_table import RawTable, join

TABLE_SUFFIXES = frozenset(
    {".csv", ".tab", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".jsonl", ".ndjson", ".gz"}
    | {".bz2", ".feather", ".json", ".ods", ".xls", ".xlsb", ".xz", ".zip", ".zst"}
)
STANDARD_STREAM = Path("-")

_HEAD_BYTES = 1024
_COPY_BYTES = 1 << 20
_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # .xls, and any workbook with a password
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x10-\x1f]")
# An object or a list of them, after any byte-order mark. Zero bytes are dropped first, for UTF-16.
_JSON = re.compile(rb'[\x80-\xff]{0,3}\s*(?P<list>\[\s*)?\{\s*["}]')


@dataclass(frozen=True)
class _ReadRequest:
    """The user's options for reading a file, and whether all its rows will be held in memory."""

    path: Path
    is_held_whole: bool
    keeps_types: bool
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    sheet: str | None = None

    @property
    def source(self) -> str:
        return "stdin" if self.path == STANDARD_STREAM else str(self.path)


def read_raw_table(path: Path, keeps_types: bool = False, **options: Any) -> RawTable:
    """Read a whole table as text; `-` is stdin.

    The `options` are `encoding`, `separator`, `header_row`, `skip_rows` and `sheet`. Those that are
    absent or None are inferred. A table that will be written back needs `keeps_types`, which holds
    on to a Parquet file's typed columns.
    """
    request = _ReadRequest(path, is_held_whole=True, keeps_types=keeps_types, **options)
    batches, n_cells, n_bytes = [], 0, 0
    for batch in _batches(request):
        n_cells += batch.cells.height * batch.cells.width
        n_bytes += int(batch.cells.estimated_size())
        limits.check_cells(n_cells, request.source)
        limits.check_bytes(n_bytes, request.source, limits.MAX_BYTES)
        batches.append(batch)
    return without_total(without_blank_columns(join(batches)))


def stream_raw_table(path: Path, **options: Any) -> Iterator[RawTable]:
    """Read as `read_raw_table` does, in batches of rows that all have the same columns.

    A table of several batches keeps its blank columns and its row of totals, since it is never seen
    whole.
    """
    request = _ReadRequest(path, is_held_whole=False, keeps_types=True, **options)
    for index, (batch, following) in enumerate(pairwise(chain(_batches(request), [None]))):
        assert batch is not None
        if following is None and index == 0:
            batch = without_total(without_blank_columns(batch))
        elif following is None:
            warn_of_total(batch)
        yield batch


def _batches(request: _ReadRequest) -> Iterator[RawTable]:
    """Yield the batches that have rows. Raise ValueError if there are none."""
    source, has_rows = request.source, False
    try:
        with ExitStack() as stack:
            for batch in _read_any_format(request, stack):
                if len(batch.rows):
                    has_rows = True
                    yield batch
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ValueError(f"{source} is a damaged or cut-off gzip file. Copy it again.") from None
    if not has_rows:
        raise ValueError(f"{source} has a header but no rows of data.")


def _read_any_format(request: _ReadRequest, stack: ExitStack) -> Iterator[RawTable]:
    """Yield batches from the reader of the file's format. `stack` closes what is opened."""
    path, source, skip_rows = request.path, request.source, request.skip_rows
    is_stdin = path == STANDARD_STREAM
    if is_stdin and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("- stands for a table that is piped in, but none is. Name a file.")
    head, stream = _peek(sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb")))
    is_plain_file = not is_stdin and path.is_file()
    if head.startswith(_GZIP):
        head, stream = _peek(stack.enter_context(gzip.GzipFile(fileobj=stream)))
        is_plain_file = False
    unsupported.check_bytes(head, source)

    def on_disk(is_limited: bool) -> Path:
        return path if is_plain_file else _spool(stream, stack, source if is_limited else None)

    if _PARQUET.match(head):
        from nearkin.io.formats.parquet import read_parquet  # PyArrow is slow to import

        is_whole = request.is_held_whole
        for batch in read_parquet(on_disk(is_whole), source, is_whole, request.keeps_types):
            yield batch.filter(~batch.rows.is_in(list(skip_rows))) if skip_rows else batch
        return
    if head.startswith((_ZIP, _OLD_OFFICE)):
        sheet, source = read_workbook(on_disk(is_limited=True), request.sheet, source)
        yield from extract_tables([sheet], source, request.header_row, skip_rows)
        return

    if is_plain_file and request.is_held_whole:
        limits.check_bytes(path.stat().st_size, source, limits.MAX_BYTES)
    as_json = _JSON.match(head.replace(b"\x00", b""))
    if as_json and as_json["list"]:
        raise ValueError(
            f"{source} is one JSON list. Write it as JSON Lines: an object on each line, with no "
            "brackets around them and no commas between."
        )
    if as_json or path.suffix.lower() in (".jsonl", ".ndjson"):
        file = stack.enter_context(on_disk(request.is_held_whole).open("rb"))

        def read_from_start() -> Iterator[str]:
            file.seek(0)
            return read_blocks(file, request.encoding, source)

        yield from read_json_lines(read_from_start, source, skip_rows)
        return

    blocks = read_blocks(stream, request.encoding, source)
    first = next(blocks, "\n")
    unsupported.check_text(first, source)
    separator = request.separator or csv.find_separator(first)
    if not request.separator:
        csv.warn_of_spaces(first, separator, source)
    cells = csv.split(chain([first], blocks), separator, source)
    records = (pl.DataFrame({"cells": batch}) for batch in cells)
    for batch in extract_tables(records, source, request.header_row, skip_rows):
        yield replace(batch, favors_point=separator == ",")


def _peek(stream: Any) -> tuple[bytes, IO[bytes]]:
    """Return a stream's first bytes, and the whole stream. A pipe's `peek` may give one byte."""
    head = stream.read(_HEAD_BYTES)
    return head, prepend(head, stream)


def _spool(stream: IO[bytes], stack: ExitStack, limited_source: str | None) -> Path:
    """Copy a pipe or a gzip file's content to disk, for a format that is not read in one pass.

    If `limited_source` names the input, its size is checked against the limit.
    """
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nearkin-")), "table")
    with naming_a_full_disk(tempfile.gettempdir()), path.open("wb") as file:
        while block := stream.read(_COPY_BYTES):
            file.write(block)
            if limited_source:
                limits.check_bytes(file.tell(), limited_source, limits.MAX_BYTES)
    return path
