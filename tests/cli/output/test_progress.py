import contextlib
import logging
import os
import re
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest

from nearkin import AutoRegressor
from nearkin.cli import main
from nearkin.cli.output import progress as bars
from nearkin.cli.workflows import fit
from nearkin.model_selection import progress

pty = pytest.importorskip("pty")

SCRIPT = """
import numba
from numba.core import event
from nearkin.cli.output.progress import progress_bar

class Redraw(event.Listener):
    on_start = on_end = lambda *_: bar.display.refresh()

with progress_bar("Fitting [x]") as bar, event.install_listener("numba:compile", Redraw()):
    bar.show_share(0.4)
    print(numba.njit(lambda: 7)())
"""


def test_bars_show_on_a_terminal_and_leave_stdout_alone():
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    command = [sys.executable, "-c", SCRIPT]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with (
        contextlib.suppress(OSError),
        os.fdopen(screen, "rb", buffering=0) as file,
    ):  # the far end closed
        while chunk := file.read(4096):
            shown += chunk
    assert child.communicate()[0] == b"7\n"
    for text in (b"Fitting [x]", b"40%", b"Compiling, on first use only"):
        assert text in shown


def test_without_a_terminal_a_fit_says_once_that_it_compiles(examples, monkeypatch, capsys):
    arguments = ["fit", str(examples / "penguins.csv"), "--target", "species", "-k", "3"]
    main(arguments)  # fills the cache
    capsys.readouterr()
    assert main(arguments) == 0
    assert "Compiling" not in capsys.readouterr().err

    fit_and_assess = fit.fit_and_assess

    def compiling_twice(*given):
        numba.njit(lambda: 1)(), numba.njit(lambda: 2)()
        return fit_and_assess(*given)

    monkeypatch.setattr(fit, "fit_and_assess", compiling_twice)
    assert main(arguments) == 0
    assert capsys.readouterr().err.count("nearkin: note: Compiling, on first use only") == 1


def test_without_a_terminal_only_a_long_fit_writes_its_progress(examples, monkeypatch, capsys):
    arguments = ["fit", str(examples / "penguins.csv"), "--target", "species", "-k", "3"]
    monkeypatch.setattr(bars, "_FIRST_WAIT", 3600)
    assert main(arguments) == 0
    assert "progress" not in capsys.readouterr().err

    fit_and_assess, print_message, is_written = (
        fit.fit_and_assess,
        bars.print_message,
        threading.Event(),
    )

    def noting(severity, message):
        print_message(severity, message)
        if "100%" in message:
            is_written.set()

    def slow(*given):
        result = fit_and_assess(*given)
        assert is_written.wait(60)
        return result

    monkeypatch.setattr(bars, "_FIRST_WAIT", 0.01)
    monkeypatch.setattr(bars, "print_message", noting)
    monkeypatch.setattr(fit, "fit_and_assess", slow)
    assert main(arguments) == 0
    out, err = capsys.readouterr()
    assert re.search(r"^nearkin: progress: Fitting for \d+ s, 100% done\.$", err, re.MULTILINE)
    assert "progress" not in out


def test_a_fit_logs_its_progress(caplog):
    X = np.arange(20.0)[:, None]
    with caplog.at_level(logging.INFO, "nearkin"):
        AutoRegressor(["knn"], cv=3).fit(X, X[:, 0])
    *steps, last = caplog.messages
    shares = [int(re.match(r"Fitting: (\d+)% done", step)[1]) for step in steps]
    assert shares
    assert shares == sorted(shares)
    assert last.startswith("Fitted in")


def test_a_fit_tells_of_steady_progress():
    heard = []
    X = np.arange(20.0)[:, None]
    with progress.callback(heard.append), progress.step(1, 2):
        AutoRegressor(["knn"], cv=3).fit(X, X[:, 0])
    assert heard == sorted(heard)
    assert sorted(set(heard)) == [0.625, 0.75, 0.875, 1]
