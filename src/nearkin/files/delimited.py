"""Delimited text (CSV, TSV) to records.

Polars' own CSV reader is defined only for strictly formed files. It stops at an inch mark, cuts a
quoted cell that follows a space, and cannot tell a short row from empty cells. So Polars splits
text that has no quotation marks, and the `csv` module splits the rest.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import charset_normalizer
import polars as pl

# A wider choice garbles short UTF-8 files.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Commas come last, because they also stand in numbers and in prose.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 20
_BATCH_ROWS = 4096
_RECORDS = pl.List(pl.String)


def decode(content: bytes, encoding: str | None, source: str) -> str:
    """The file's text, with plain line ends."""
    if encoding is None:
        # The library ranks encodings by how much a sample resembles prose, which garbles tables
        # in valid UTF-8. With next to no sample, the first encoding that fits every byte wins.
        match = charset_normalizer.from_bytes(
            content,
            steps=1,
            chunk_size=1,
            threshold=100,
            cp_isolation=_USUAL_ENCODINGS,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise ValueError(
                f"{source} is not text in UTF-8, UTF-16 or Windows-1252. If it is a CSV or TSV "
                "file, name its encoding with --encoding."
            )
        text = str(match)
    else:
        try:
            text = content.decode(encoding)
        except LookupError:
            raise ValueError(
                f"--encoding '{encoding}' is not known. Examples are utf-8, cp1251 and shift-jis."
            ) from None
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"{source}, line {line}, is not {encoding} text. Try another --encoding."
            ) from None
    return re.sub(r"\r\r?\n|\r", "\n", text.removeprefix("\ufeff"))


def find_separator(text: str) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    sample = text[:_SAMPLE_CHARACTERS]
    return max(_SEPARATORS, key=lambda separator: _regularity(sample, separator))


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
    first = next(record for record in records if len(record) == width)
    # One column of decimal commas is regular too, but no header is cut along with it.
    has_header = first is records[0] or any(map(str.isalpha, "".join(first)))
    is_common = 2 * widths.total() >= len(records) or first is records[0] or count > 2
    return count / len(records) if has_header and is_common else 0.0


def _reader(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    is_padded = separator == " " or f'{separator} "' in text
    return csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=is_padded, strict=strict
    )


def split(text: str, separator: str, source: str) -> pl.Series:
    """A list of cells for each row of the file, blank rows included."""
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() - 1 :]
    if '"' not in text and separator != " ":
        return pl.Series(text.split("\n"), dtype=pl.String).str.split(separator)

    batches: list[pl.Series] = []
    batch: list[list[str]] = []
    try:
        for record in _reader(text, separator, strict=True):
            batch.append(record or [""])
            if len(batch) == _BATCH_ROWS:
                batches.append(pl.Series(batch, dtype=_RECORDS))
                batch = []
    except csv.Error:
        raise ValueError(
            f"{source}, row {len(batches) * _BATCH_ROWS + len(batch) + 1}: a cell opens with a "
            f"quotation mark but does not end with one (within {csv.field_size_limit():,} "
            'characters). Close it, and write a quotation mark inside it as "".'
        ) from None
    return pl.concat([*batches, pl.Series(batch, dtype=_RECORDS)])
