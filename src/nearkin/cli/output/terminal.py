"""All printing. Text from a user's file is never read as markup or as terminal control codes."""

import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

Summary = dict[str, Any]  # all that a command says, as plain values: its JSON

# Control characters, line breaks, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_UNWRAPPED = 10_000


def printable(text: str) -> str:
    """Escape the characters that could control a terminal."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_message(severity: str, message: str) -> None:
    """Write one line on stderr."""
    line = " ".join(part.strip() for part in message.strip().split("\n"))
    sys.stderr.write(f"nearkin: {severity}: {printable(line)}\n")


def facts(lines: Iterable[tuple[str, str]]) -> Table:
    """Lay out labels and their texts in two columns."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in lines:
        grid.add_row(label, printable(text))
    return grid


def plain_table(*headers: str, numeric: tuple[str, ...]) -> Table:
    """Return an empty table without borders. The `numeric` columns are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(header, justify="right" if header in numeric else "left", overflow="fold")
    return table


def print_summary(
    summary: Summary, render: Callable[[Summary], Iterable[RenderableType]], as_json: bool
) -> None:
    if as_json:
        send_json(summary)
    else:
        show(render(summary))


def show(parts: Iterable[RenderableType], on_stderr: bool = False) -> None:
    """Print a report on stdout, or on stderr for a command whose table goes to stdout."""
    width = None if (sys.stderr if on_stderr else sys.stdout).isatty() else _UNWRAPPED
    console = Console(markup=False, emoji=False, highlight=False, width=width, stderr=on_stderr)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    if on_stderr:
        sys.stderr.write(text)
    else:
        send([text.encode(sys.stdout.encoding, "backslashreplace")])


def send_json(summary: Summary) -> None:
    send([json.dumps(_finite(summary), indent=2, default=str).encode(), b"\n"])


def _finite(value: Any) -> Any:
    """Replace infinity and NaN with None, since JSON has neither and strict parsers reject them."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def send(chunks: Iterable[bytes]) -> None:
    """Write to stdout. It is no error if the reader, such as `head`, closes the pipe early."""
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes stdout once more at exit, and would fail again, with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
