"""Delimited text (CSV, TSV) to records.

Polars' own CSV reader is defined only for strictly formed files. It stops at an inch mark, cuts a
quoted cell that follows a space, and cannot tell a short row from empty cells. So Polars splits
text that has no quotation marks, and the `csv` module splits the rest.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import polars as pl

from nearkin.io import limits
from nearkin.io.formats.typed_cells import CELLS
from nearkin.io.messages import warn_of_cause
from nearkin.io.parsing.numbers import NUMERAL

# Commas come last, because they also stand in numbers and in prose.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_COMMENT_LINES = re.compile(r"(#[#\s].*\n){2,}+(?=.)")
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 20
_BATCH_ROWS = 4096


def find_separator(text: str) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    sample = _sample(text)
    return max(_SEPARATORS, key=lambda separator: _regularity(sample, separator))


def warn_of_spaces(text: str, separator: str, source: str) -> None:
    """Warn where spaces seem to separate columns. They also stand within names and amounts."""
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
    start = comments.end() if (comments := _COMMENT_LINES.match(text)) else 0
    return text[start : start + _SAMPLE_CHARACTERS]


def _regularity(sample: str, separator: str) -> float:
    try:
        records = list(islice(_reader(sample, separator, strict=False), _SAMPLE_ROWS))
    except csv.Error:
        return 0.0
    records = [record for record in records if "".join(record).strip()]
    if not records:  # nothing but separators
        return 1.0
    widths = Counter(len(record) for record in records if len(record) > 1)
    if not widths:
        return 0.0
    width, count = widths.most_common(1)[0]
    at = list(map(len, records)).index(width)
    # One column of decimal commas is regular too, but no header is cut along with it.
    has_header = at == 0 or len(records[at - 1]) > 1 or any(map(str.isalpha, "".join(records[at])))
    is_common = 2 * widths.total() >= len(records) or at == 0 or count > 2
    return count / len(records) if has_header and is_common else 0.0


def _reader(text: str, separator: str, strict: bool) -> Any:
    is_padded = separator == " " or f'{separator} "' in text
    return csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=is_padded, strict=strict
    )


def split(blocks: Iterable[str], separator: str, source: str) -> Iterator[pl.Series]:
    """For each block of whole lines, a list of cells for each row, blank rows included."""
    n_rows, unfinished = 0, ""
    for block in blocks:
        text = unfinished + block
        if not n_rows and (hint := _EXCEL_HINT.match(text)):
            text = text[hint.end() - 1 :]
        if '"' not in text and separator != " ":
            records = pl.Series(text[:-1].split("\n"), dtype=pl.String).str.split(separator)
        else:
            records, unfinished = _split_quoted(text, separator, source, n_rows)
        n_rows += len(records)
        yield records
    if unfinished:
        raise _unclosed(source, n_rows + 1, unfinished)


def _split_quoted(text: str, separator: str, source: str, n_rows: int) -> tuple[pl.Series, str]:
    """The whole records of `text`, and the lines of a last one that goes on in the next block."""
    reader = _reader(text, separator, strict=True)
    batches: list[pl.Series] = []
    batch: list[list[str]] = []
    n_lines, unfinished = 0, ""
    try:
        for record in reader:
            batch.append(record or [""])
            n_lines = reader.line_num
            if len(batch) == _BATCH_ROWS:
                batches.append(pl.Series(batch, dtype=CELLS))
                batch = []
    except csv.Error as error:
        unfinished = text.split("\n", n_lines)[-1]
        if "end of data" not in str(error) or len(unfinished) > limits.MAX_ROW_CHARACTERS:
            row = n_rows + len(batches) * _BATCH_ROWS + len(batch) + 1
            lines = unfinished.split("\n", reader.line_num - n_lines)[:-1]
            raise _unclosed(source, row, "\n".join(lines)) from None
    return pl.concat([*batches, pl.Series(batch, dtype=CELLS)]), unfinished


def _unclosed(source: str, row: int, text: str) -> ValueError:
    if '\\"' in text:
        return ValueError(
            f'{source}, row {row}: a quotation mark is escaped by a backslash (\\"), but CSV '
            'doubles it (""). Replace each, or export it again with " as the escape character.'
        )
    return ValueError(
        f"{source}, row {row}: a cell opens with a quotation mark but does not end with one "
        f"(within {csv.field_size_limit():,} characters). Close it, and write a quotation mark "
        'inside it as "".'
    )
