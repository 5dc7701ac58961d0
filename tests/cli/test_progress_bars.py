import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from nearkin import AutoRegressor
from nearkin.tuning import progress

pty = pytest.importorskip("pty")

SCRIPT = """
import numba
from numba.core import event
from nearkin.cli.progress_bars import working

class Redraw(event.Listener):
    on_start = on_end = lambda *_: bar.display.refresh()

with working("Fitting [x]") as bar, event.install_listener("numba:compile", Redraw()):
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


def test_a_fit_tells_of_steady_progress():
    heard = []
    X = np.arange(20.0)[:, None]
    with progress.heard_by(heard.append), progress.step(1, 2):
        AutoRegressor(["knn"], cv=3).fit(X, X[:, 0])
    assert heard == sorted(heard)
    assert sorted(set(heard)) == [0.625, 0.75, 0.875, 1]
