import re
import subprocess
import sys
import warnings

import pytest

import nearkin
from tests.storage.cases import FIXTURES

COMMANDS = ["fit", "predict", "evaluate", "neighbors", "info", "compile"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"Example: nearkin {command} " in run(command, "-h").out


@pytest.mark.parametrize("arguments", ["--version", "", *(f"{name} --help" for name in COMMANDS)])
def test_help_and_version_load_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", *arguments.split()]
    done = subprocess.run(command, capture_output=True, check=True, encoding="utf-8")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "sklearn", "polars", "scipy", "dask"}
    assert (nearkin.__version__ if arguments == "--version" else "Usage") in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fitt", "Did you mean 'fit'"),
        ("fit t.csv", "--target"),
        ("fit t.csv --target y --ignor x", "--ignore"),
        ("fit t.csv --target y -k 0", "-k"),
        ("fit t.csv --target y --scaling big", "minmax"),
        ("fit t.csv --target y --separator ab", "one character"),
        ("fit t.csv --target y", "t.csv: No such file"),
        ("fit . --target y", "folder with no .parquet file"),
    ],
)
def test_a_slip_on_the_command_line_is_one_line(run, arguments, message):
    assert message in run(*arguments.split()).refusal


def test_a_failure_is_one_line_even_after_warnings(run, write):
    table = write("t.csv", "A title", "x,y", '"\x1b[2J\nz",1', "1,1", "2,2", "3,3")
    line = run("fit", table, "--target", "y").refusal
    assert r"\x1b[2J" in line


def test_a_library_warning_is_one_plain_line(run, examples, penguin_model, monkeypatch):
    original = nearkin.KNeighborsClassifierCV.predict

    def predict(self, X):
        for _ in range(2):
            warnings.warn("two\n  lines [red]", UserWarning, stacklevel=1)
        return original(self, X)

    monkeypatch.setattr(nearkin.KNeighborsClassifierCV, "predict", predict)
    outcome = run("predict", penguin_model, examples / "new-penguins.csv")
    assert (outcome.status, outcome.err) == (0, "nearkin: warning: two lines [red]\n")


INTERRUPTED_WHILE_LOADING = """
import runpy, sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "typer":
        raise KeyboardInterrupt
sys.addaudithook(interrupt)
runpy.run_module("nearkin", run_name="__main__")
"""


def test_ctrl_c_while_the_program_loads_leaves_no_traceback():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_WHILE_LOADING], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_model_that_needs_an_extra_gives_its_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert 'pip install "nearkin[hnsw]"' in run("info", FIXTURES / "graph.nearkin").refusal


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_no_value_after_a_switch(run, command):
    shown = run(*command.split(), "--help").out
    assert set(re.findall(r"(--[\w-]+) +(?:-\w +)?<bool>", shown)) <= {"--help"}  # Typer's own


def test_a_model_in_the_place_of_a_table_is_not_called_damaged(run, penguin_model):
    assert "is a nearkin model, where a table should be" in run("neighbors", penguin_model).refusal
