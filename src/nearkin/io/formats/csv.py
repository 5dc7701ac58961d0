"""Splits delimited text (CSV, TSV) into records, with the parser of Python's `csv` module.

The readers of Polars and PyArrow cannot serve. Both cut a quoted cell that follows a space, as in
``1, "x,y"``. Polars also stops at an inch mark (``5" pipe``), and cannot tell a short row from
empty cells. PyArrow rejects a short row, and lets an unclosed quotation mark swallow the rest of
the file.
"""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.messages import warn_of_cause
from nearkin.io.parsing.numbers import NUMERAL

# Commas come last, because they also occur in numbers and in prose.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_COMMENT_LINES = re.compile(r"(#[#\s].*\n){2,}+(?=.)")
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 20


def _load_parser() -> Any:
    """Return a private instance of `_csv`, the extension module behind `csv`.

    The limit on a cell's length is a setting of the module, 131,072 characters by default. Each
    instance has its own, so raising this one's changes nothing for the rest of the process.
    """
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(limits.MAX_ROW_CHARACTERS)
    return parser


_csv = _load_parser()


def find_separator(text: str) -> str:
    """Return the separator that cuts the most rows into the same number of cells."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    sample = _sample(text)
    return max(_SEPARATORS, key=lambda separator: _regularity(sample, separator))


def warn_of_spaces(text: str, separator: str, source: str) -> None:
    """Warn if spaces seem to separate the columns.

    A space is never chosen as the separator, since spaces also occur within names and amounts.
    """
    lines = _sample(text).split("\n", _SAMPLE_ROWS)[:-1]
    rows = [words for line in lines if len(words := line.split()) > 1][1:]
    if not rows or 2 * len(rows) < len(lines) - 1 or any(separator in line for line in lines):
        return
    is_regular = len({len(words) for words in rows}) == 1
    has_numbers = all(any(map(NUMERAL.fullmatch, words)) for words in rows)
    if lines[0].count('" "') or (is_regular and has_numbers and len(lines[0].split()) > 1):
        warn_of_cause(
            f"{source} is read as a single column. If spaces separate its columns, use "
            "--separator ' '."
        )


def _sample(text: str) -> str:
    """Return the start of the text, after any block of comments."""
    start = comments.end() if (comments := _COMMENT_LINES.match(text)) else 0
    return text[start : start + _SAMPLE_CHARACTERS]


def _regularity(sample: str, separator: str) -> float:
    """Return the share of rows that this separator cuts to the usual width, or 0 if unfit."""
    try:
        records = list(islice(_reader(sample, separator, strict=False), _SAMPLE_ROWS))
    except _csv.Error:
        return 0.0
    records = [record for record in records if "".join(record).strip()]
    if not records:  # nothing but separators
        return 1.0
    widths = Counter(len(record) for record in records if len(record) > 1)
    if not widths:
        return 0.0
    width, count = widths.most_common(1)[0]
    first_row = list(map(len, records)).index(width)
    # One column of decimal commas is regular too, but no header is cut along with it.
    has_header = (
        first_row == 0
        or len(records[first_row - 1]) > 1
        or any(map(str.isalpha, "".join(records[first_row])))
    )
    is_common = 2 * widths.total() >= len(records) or first_row == 0 or count > 2
    return count / len(records) if has_header and is_common else 0.0


def _reader(text: str, separator: str, strict: bool) -> Any:
    is_padded = separator == " " or f'{separator} "' in text
    return _csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=is_padded, strict=strict
    )


def split(blocks: Iterable[str], separator: str, source: str) -> Iterator[pl.Series]:
    """Yield the records of each block of whole lines, as lists of cells. Blank rows are kept."""
    n_rows, unfinished = 0, ""  # `unfinished` is a record that goes on in the next block.
    for block in blocks:
        text, unfinished = unfinished + block, ""
        if not n_rows and (hint := _EXCEL_HINT.match(text)):
            text = text[hint.end() - 1 :]
        reader, n_lines = _reader(text, separator, strict=True), 0
        cells: list[str] = []
        widths: list[int] = []
        try:
            for record in reader:
                cells += record or [""]
                widths.append(len(record) or 1)
                n_lines = reader.line_num
        except _csv.Error as error:
            unfinished = text.split("\n", n_lines)[-1]
            if "end of data" not in str(error) or len(unfinished) > limits.MAX_ROW_CHARACTERS:
                lines = unfinished.split("\n", reader.line_num - n_lines)[:-1]
                raise _quoting_error(source, n_rows + len(widths) + 1, "\n".join(lines)) from None
        n_rows += len(widths)
        yield _as_lists(cells, widths)
    if unfinished:
        raise _quoting_error(source, n_rows + 1, unfinished)


def _as_lists(cells: list[str], widths: list[int]) -> pl.Series:
    """Group cells into a list for each row. Polars is several times slower given Python's lists."""
    rows = pl.Series(np.repeat(np.arange(len(widths), dtype=np.uint32), widths)).set_sorted()
    frame = pl.DataFrame({"row": rows, "cells": pl.Series(cells, dtype=pl.String)})
    return frame.group_by("row", maintain_order=True).agg("cells")["cells"]


def _quoting_error(source: str, row: int, text: str) -> ValueError:
    """Return the error for a record, given as `text`, whose quoted cell is not closed."""
    if '\\"' in text:
        return ValueError(
            f'{source}, row {row}: a quotation mark is escaped by a backslash (\\"), but CSV '
            'doubles it (""). Replace each, or export it again with " as the escape character.'
        )
    return ValueError(
        f"{source}, row {row}: a cell opens with a quotation mark but does not end with one "
        f"(within {limits.MAX_ROW_CHARACTERS:,} characters). Close it, and write a quotation mark "
        'inside it as "".'
    )
