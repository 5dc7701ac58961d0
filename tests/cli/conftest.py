import csv
import io
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.cli import main

# What only a caller in Python could act on. A class may be named as what a file holds.
PYTHON = re.compile(
    r"metric_params|\b(metric|scaling|level|p)=|Input X|(?<!holds a )(TableEncoder|KNeighbors)"
)
# These depend on what the cache holds and on the machine's speed, and have tests of their own.
COMPILE_NOTE = re.compile(r"nearkin: (?:note: Compiling|progress: ).*\n")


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
        out, err = capsys.readouterr()
        outcome = Outcome(status, out, COMPILE_NOTE.sub("", err))
        assert not PYTHON.search(outcome.err), outcome.err
        return outcome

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


def saved_auto(estimator, targets, folder):
    """A model's file, and 20 further rows with their targets."""
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"x": rng.normal(size=60).round(3), "kind": rng.choice(["u", "v"], 60)})
    y = targets(X["x"].to_numpy() + rng.normal(size=60) / 2)
    nearkin.save(estimator(["knn"], cv=2).fit(X[:40], y[:40]), folder / "m")
    return folder / "m", X[40:], y[40:]


@pytest.fixture(scope="session")
def auto_regressor(tmp_path_factory):
    return saved_auto(nearkin.AutoRegressor, np.array, tmp_path_factory.mktemp("auto"))


@pytest.fixture(scope="session")
def auto_classifier(tmp_path_factory):
    def signs(values):
        return np.where(values > 0, "up", "down")

    return saved_auto(nearkin.AutoClassifier, signs, tmp_path_factory.mktemp("auto"))
