"""Progress bars. They appear on stderr, only if that is a terminal, and vanish when they end.

Without a terminal, a plain line now and then can show that a long run goes on, and one can say why
a first run is slow.
"""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from nearkin._amounts import pluralize
from nearkin.cli.output.terminal import print_message
from nearkin.io.raw_table import RawTable

COMPILING = "Compiling, on first use only"
# Seconds before the first line in a log, and the most between two. The waits grow, so that a run
# of hours leaves a short log.
_FIRST_WAIT, _LONGEST_WAIT = 10.0, 120.0


class ProgressBar:
    """A bar that sweeps to and fro until it is told how much is done."""

    def __init__(self, activity: str) -> None:
        self.activity = activity
        self.share: float | None = None
        self.display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=5,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.task = self.display.add_task(activity, total=None)

    def show_share(self, done: float) -> None:
        self.share = done
        self.display.update(self.task, total=1.0, completed=done)

    def counting(self, batches: Iterable[RawTable]) -> Iterator[RawTable]:
        """Pass the batches through, and show how many rows have gone by."""
        n_rows = 0
        for batch in batches:
            yield batch
            n_rows += len(batch.rows)
            done = pluralize(n_rows, "row")
            self.display.update(self.task, description=f"{self.activity}: {done}")

    def close(self) -> None:
        self.display.live.stop()


@contextmanager
def progress_bar(
    activity: str, may_compile: bool = True, logs: bool = False
) -> Iterator[ProgressBar]:
    """Show a bar during an activity. `may_compile` adds one for Numba, which it must import.

    With `logs`, a long activity writes lines where there is no terminal.
    """
    bar = ProgressBar(activity)
    if not sys.stderr.isatty():
        with _writing_lines(bar) if logs else nullcontext():
            yield bar
        return
    with bar.display.live, _showing_compiles(bar.display) if may_compile else nullcontext():
        yield bar


@contextmanager
def _writing_lines(bar: ProgressBar) -> Iterator[None]:
    """Write a line now and then. A thread does so, since one step of a fit may take minutes."""
    start, has_ended = time.monotonic(), threading.Event()

    def write() -> None:
        wait = _FIRST_WAIT
        while not has_ended.wait(wait):
            seconds = time.monotonic() - start
            share = "" if bar.share is None else f", {bar.share:.0%} done"
            print_message("progress", f"{bar.activity} for {seconds:,.0f} s{share}.")
            wait = min(max(wait, seconds / 4), _LONGEST_WAIT)

    thread = threading.Thread(target=write, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


@contextmanager
def noting_compiles() -> Iterator[None]:
    """Where there are no bars, write one line when the first compile starts."""
    from numba.core import event

    class FirstCompile(event.Listener):
        is_done = sys.stderr.isatty()

        def on_start(self, _: Any) -> None:
            if not self.is_done:
                self.is_done = True
                print_message("note", f"{COMPILING}. Later runs are quicker.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", FirstCompile()):
        yield


@contextmanager
def _showing_compiles(display: Progress) -> Iterator[None]:
    from numba.core import event

    task = display.add_task("", total=None, visible=False, start=False)

    class Compiles(event.Listener):
        """Counts the functions that Numba compiles. Events for their callees are nested."""

        depth = finished = 0

        def on_start(self, _: Any) -> None:
            self.depth += 1
            text = f"{COMPILING} ({self.finished} done)"
            display.start_task(task)
            display.update(task, description=text, visible=True)

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            if not self.depth:
                self.finished += 1
                display.update(task, visible=False)

    with event.install_listener("numba:compile", Compiles()):
        yield
