"""Reads JSON Lines. A key may first appear on any line, so a first pass collects the keys."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import polars as pl

from nearkin.io import limits
from nearkin.io.formats import typed_cells
from nearkin.io.messages import quote
from nearkin.io.raw_table import RawTable

BATCH_CELLS = 1 << 18
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def read_json_lines(
    read_blocks: Callable[[], Iterable[str]], source: str, skip_rows: Iterable[int]
) -> Iterator[RawTable]:
    """Yield the file in batches. Each call of `read_blocks` must start at the top of the file."""
    skipped = set(skip_rows)
    keys: dict[str, None] = {}
    checking_decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    for _, record in _objects(read_blocks(), checking_decoder, skipped, source):
        keys.update(dict.fromkeys(record))
        limits.check_columns(len(keys), source)
    if not keys:
        raise ValueError(f"{source} is empty.")

    schema = {str(position): pl.String for position in range(len(keys))}
    objects = _objects(read_blocks(), json.JSONDecoder(strict=False), skipped, source)
    while batch := list(islice(objects, max(1, BATCH_CELLS // len(keys)))):
        cells = (map(typed_cells.to_cell, map(record.get, keys)) for _, record in batch)
        texts, type_codes = zip(*(zip(*row, strict=True) for row in cells), strict=True)
        yield RawTable(
            source,
            list(keys),
            pl.DataFrame(list(zip(*texts, strict=True)), schema=schema, orient="col"),
            pl.Series([row for row, _ in batch]),
            types=pl.Series(map("".join, type_codes)),
        )


def _objects(
    blocks: Iterable[str], decoder: json.JSONDecoder, skipped: set[int], source: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the row number and the object of each line that is neither blank nor skipped."""
    lines = (line for block in blocks for line in block[:-1].split("\n"))
    for row, line in enumerate(lines, 1):
        line = line.strip(" \t\ufeff\x00\x1a")
        if not line or row in skipped:
            continue
        try:
            record = decoder.decode(line)
            if not isinstance(record, dict):
                raise ValueError("it holds no object")
            if _SURROGATE_ESCAPE.search(line):
                json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{source}, row {row}, has \\u{ord(error.object[error.start]):x}, a lone "
                "surrogate: half of a character, such as an emoji that was cut off. Remove it, or "
                f"use --skip-row {row}."
            ) from None
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"{source}, row {row}, is not JSON Lines ({getattr(error, 'msg', error)}). Each "
                f'line must hold one whole object, such as {{"mass": 3.5}}. Correct it, or use '
                f"--skip-row {row}."
            ) from None
        yield row, record


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict. Raise ValueError if a key repeats."""
    record = dict(pairs)
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quote(key)} is given twice")
    return record
