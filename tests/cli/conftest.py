import csv
import io
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from nearkin.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.reader(io.StringIO(self.out)))

    @property
    def predictions(self):
        return [row[-1] for row in self.rows[1:]]

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The one line of a failure."""
        assert self.status != 0
        assert self.out == ""
        (line,) = self.err.splitlines()
        assert line.startswith("nearkin: error: ")
        return line


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return name

    return write


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def penguin_model(examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "penguins.nearkin"
    arguments = ["fit", examples / "penguins.csv", "--target", "species", "-o", path]
    arguments += ["--model", "knn"]
    assert main(list(map(str, arguments))) == 0
    return path
