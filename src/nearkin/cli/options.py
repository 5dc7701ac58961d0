"""Flags that several commands share, and checks on the files that they name."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from enum import StrEnum
from functools import partial, wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from nearkin.io.parsing.convert import ParseOptions
    from nearkin.io.raw_table import RawTable


Scaling = StrEnum("Scaling", ["auto", "standard", "minmax", "robust", "none"])

P_HELP = "The order of --metric lp or minkowski. Alone, it implies minkowski."
METRIC_PARAM_HELP = "A parameter of the distance, such as degrees=true or w=1,2,3. Repeatable."
SCALING_HELP = "How to scale the columns: auto (default), standard, minmax, robust or none."


def _one_character(text: str | None) -> str | None:
    if text in ("tab", r"\t"):
        return "\t"
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise typer.BadParameter("give one character, such as ';', or the word tab.")
    return text


def not_empty(given: Any) -> Any:
    """Reject an empty name, which is most likely a shell variable that was not set."""
    texts = given if isinstance(given, list | tuple) else [given]
    if any(text is not None and not text.strip() for text in texts):
        raise typer.BadParameter("it is empty. Give a name.")
    return given


def column(help: str, *flags: str, **more: Any) -> Any:
    """Declare a flag that names a column."""
    return typer.Option(*flags, metavar="COL", help=help, callback=not_empty, **more)


def check_level(level: float | None) -> float | None:
    if level is not None and not 0 < level < 1:
        raise typer.BadParameter("give a level between 0 and 1, such as 0.9 for 90%.")
    return level


def switch(name: str, help: str, **more: Any) -> Any:
    """Declare a flag without a value. By default the help would show ``--json <bool>``."""
    return typer.Option(name, metavar="", help=help, **more)


def flag(metavar: str, help: str, *flags: str, **more: Any) -> Any:
    """Declare a flag with a value. Without `flags`, it is named after its parameter."""
    return typer.Option(*flags, metavar=metavar, help=help, **more)


_reading = partial(flag, rich_help_panel="Reading the table (detected from the file unless given)")
columns = partial(column, rich_help_panel="Columns (repeat a flag, or put commas between names)")


def _none_for_stdout(path: Path | None) -> Path | None:
    return None if path == Path("-") else path


def not_a_pipe(path: Path | None) -> Path | None:
    if path == Path("-"):
        raise typer.BadParameter("a model is a file, and cannot go through a pipe.")
    return path


ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A file written by nearkin fit or nearkin.save.", callback=not_a_pipe
    ),
]
_OUTPUT_HELP = "Write a .csv, .tsv, .xlsx, .parquet or .jsonl file instead of CSV on stdout."
OutputTable = Annotated[
    Path | None, flag("FILE", _OUTPUT_HELP, "-o", "--output", callback=_none_for_stdout)
]
JsonLines = Annotated[bool, switch("--json", "Write JSON Lines.")]
JsonReport = Annotated[bool, switch("--json", "Print the report as JSON.")]
Ignore = Annotated[list[str] | None, columns("Do not use these columns.")]
Categorical = Annotated[list[str] | None, columns("Read as categories.")]
Numeric = Annotated[list[str] | None, columns("Read as numbers, even with leading zeros.")]
Verbatim = Annotated[
    list[str] | None,
    columns("Read as categories, exactly as written: case matters, and NA is not missing."),
]
TablePath = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE", help="A CSV, TSV, Excel, ODS, Parquet or JSON Lines file, or - for stdin."
    ),
]
Threads = Annotated[int | None, flag("N", "The number of threads. Default: all cores.", min=1)]
_SCHEDULER_HELP = "The Dask scheduler for a folder of Parquet files. Default: this machine."
Scheduler = Annotated[str | None, flag("ADDRESS", _SCHEDULER_HELP, callback=not_empty)]


@dataclass(frozen=True)
class ReadFlags:
    """The flags on how to read a table. The methods import `io` late, since Polars is slow to load.

    A second table, of queries or for validation, shares the encoding, the separator and the way
    of writing values, but not the sheet or the rows to skip.
    """

    encoding: Annotated[
        str | None, _reading("NAME", "The text encoding, if not UTF-8, UTF-16 or Windows-1252.")
    ] = None
    separator: Annotated[
        str | None,
        _reading("CHAR", "The character between cells, or the word tab.", callback=_one_character),
    ] = None
    sheet: Annotated[
        str | None, _reading("NAME", "The sheet of a workbook. Default: the first with a table.")
    ] = None
    header_row: Annotated[
        int | None, _reading("ROW", "The row of column names, counted from 1; 0 for none.", min=0)
    ] = None
    skip_row: Annotated[
        list[int] | None, _reading("ROW", "Leave out a row, such as a total. Repeatable.", min=1)
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, _reading("MARK", "point (1,234.5) or comma (1.234,5).")
    ] = None
    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        _reading("ORDER", "day-first or month-first, for 01/02/2024."),
    ] = None
    missing: Annotated[
        list[str] | None, _reading("TEXT", "Also read this text as a missing value. Repeatable.")
    ] = None

    @property
    def parsing(self) -> "ParseOptions":
        from nearkin.io.parsing.convert import ParseOptions

        return ParseOptions(self.decimal, self.date_order, self.missing or ())

    def read(self, path: Path, is_second: bool = False, keeps_types: bool = False) -> "RawTable":
        from nearkin.io.read import read_raw_table

        return read_raw_table(path, keeps_types, **self._layout(is_second))

    def stream(self, path: Path, is_second: bool = False) -> "Iterator[RawTable]":
        from nearkin.io.read import stream_raw_table

        return stream_raw_table(path, **self._layout(is_second))

    def _layout(self, is_second: bool) -> dict[str, Any]:
        rows = {
            "header_row": self.header_row,
            "skip_rows": self.skip_row or (),
            "sheet": self.sheet,
        }
        return {"encoding": self.encoding, "separator": self.separator} | (
            {} if is_second else rows
        )


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's keyword-only arguments, dataclasses such as `ReadFlags`, into flags."""
    arguments = signature(command).parameters.values()
    groups = {each.name: each.annotation for each in arguments if each.kind is each.KEYWORD_ONLY}
    flags_of = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**values: Any) -> None:
        filled = {
            name: group(**{flag: values.pop(flag) for flag in flags_of[name]})
            for name, group in groups.items()
        }
        command(**values, **filled)

    own = [each for each in arguments if each.name not in groups]
    grouped = [each for flags in flags_of.values() for each in flags.values()]
    run.__signature__ = Signature([*own, *grouped])  # type: ignore[attr-defined]
    return run


def check_one_pipe(table: Path, other: Path | None) -> None:
    if table == other == Path("-"):
        raise ValueError("Only one of the two tables can be - (stdin). Name a file for the other.")


def check_output(
    output: Path, inputs: list[Path], wrong_suffixes: Set[str], flag: str = "-o"
) -> None:
    """Reject, before any long work, a path that cannot be written or looks like a mistake."""
    if output.is_dir():
        raise ValueError(f"{flag} {output} is a folder. Name a file.")
    if not output.parent.is_dir():
        raise ValueError(f"{flag} {output}: there is no folder {output.parent}.")
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{flag} {output} would overwrite an input. Name another file.")
    if output.suffix.lower() in wrong_suffixes:
        raise ValueError(
            f"{flag} {output}: this command does not write {output.suffix} files. "
            "Name another file."
        )


def check_report(
    report: Path, model: Path | None, inputs: list[Path], table_suffixes: Set[str]
) -> None:
    """Apply `check_output` to --report, which also must not be a pipe or the model file."""
    if report == Path("-"):
        raise ValueError("--report writes a file, not to a pipe. Name one, such as report.html.")
    check_output(report, inputs, {*table_suffixes, ".nearkin", ".pdf", ".docx"}, "--report")
    if model and report.resolve() == model.resolve():
        raise ValueError(f"--report {report} would overwrite the model. Name another file.")
