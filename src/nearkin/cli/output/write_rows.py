"""Sends a command's rows to stdout or to a file, as they come."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from nearkin._atomic import atomic_write
from nearkin.cli.output.progress import ProgressBar
from nearkin.cli.output.terminal import send


def write_rows(chunks: Iterator[bytes], output: Path | None, bar: ProgressBar) -> None:
    """Write encoded rows to a file, atomically, or to stdout if `output` is None."""
    if output:
        with atomic_write(output) as file:
            file.writelines(chunks)
        return
    first = next(chunks)
    if sys.stdout.isatty() or not sys.stdout.seekable():  # a pipe may end on the terminal too
        bar.close()
    send(chain([first], chunks))
