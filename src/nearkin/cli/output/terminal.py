"""All printing. Text from a user's file is never markup, and cannot steer the terminal."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table

Summary = dict[str, Any]  # all that a command says, as plain values: its JSON

# Control characters, line breaks, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_UNWRAPPED = 10_000


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def complain(severity: str, message: str) -> None:
    """Write one line on stderr."""
    line = " ".join(part.strip() for part in message.strip().split("\n"))
    sys.stderr.write(f"nearkin: {severity}: {printable(line)}\n")


def facts(lines: Iterable[tuple[str, str]]) -> Table:
    """Labels and their texts, in two columns."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in lines:
        grid.add_row(label, printable(text))
    return grid


def show(parts: Iterable[RenderableType]) -> None:
    """Print a report on stdout."""
    width = None if sys.stdout.isatty() else _UNWRAPPED
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    send([text.encode(sys.stdout.encoding, "backslashreplace")])


def send_json(summary: Summary) -> None:
    send([json.dumps(_finite(summary), indent=2, default=str).encode(), b"\n"])


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, and strict parsers refuse Python's spelling of them."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def send(chunks: Iterable[bytes]) -> None:
    """Write to stdout. A reader that has seen enough, such as `head`, is no error."""
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes stdout once more at exit, and would fail again, with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
