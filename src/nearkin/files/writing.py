"""Writes delimited text in which every cell stays text, in a terminal or a spreadsheet."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from nearkin.files.numbers import NUMBER
from nearkin.files.reading import OTHER_FORMATS
from nearkin.files.table import counted, warn

_BATCH_ROWS = 50_000
_FORMULA = r"^\s*[=+@-]"
# Tabs and line breaks are data, and do nothing to a terminal.
_CONTROLS = {
    chr(code): f"\\x{code:02x}"
    for code in (*range(0x20), *range(0x7F, 0xA0))
    if chr(code) not in "\t\n"
}


def separator_for(path: Path | None) -> str:
    """The separator that a file's name asks for."""
    suffix = path.suffix.lower() if path else ""
    if suffix in OTHER_FORMATS:
        raise ValueError(f"{path}: {suffix} files cannot be written. Name a .csv or .tsv file.")
    return "\t" if suffix in {".tsv", ".tab"} else ","


def encode_table(headings: Sequence[str], cells: pl.DataFrame, separator: str) -> Iterator[bytes]:
    """The header and the rows of a table of text as UTF-8, a batch of rows at a time."""
    header = pl.DataFrame([list(headings)], schema=cells.schema, orient="row")
    typed = pl.concat([header, cells])
    safe = typed.select(_harmless(pl.all()))
    changed = sum((safe != typed).sum().row(0))
    if changed:
        warn(
            f"{counted(changed, 'cell')} could act as a formula or control a terminal. In the "
            r"output a formula starts with ' and a control character is spelled like \x1b."
        )
    for batch in safe.select(pl.all().replace("", None)).iter_slices(_BATCH_ROWS):
        yield batch.write_csv(include_header=False, separator=separator).encode()


def _harmless(cell: pl.Expr) -> pl.Expr:
    bare = cell.str.strip_chars()
    is_inert = bare.str.contains(NUMBER) | bare.str.contains(r"^[+-]+$")
    marked = pl.when(cell.str.contains(_FORMULA) & ~is_inert).then("'" + cell).otherwise(cell)
    return marked.str.replace_many(_CONTROLS).name.keep()
