import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from nearkin.cli.workflows import neighbors

ROWS, QUERIES = np.split(np.random.default_rng(0).normal(size=(37, 3)) * [1, 10, 100], [30])


@pytest.mark.parametrize("has_queries", [False, True])
@pytest.mark.parametrize(
    ("flags", "oracle"),
    [
        ("", {"metric": "seuclidean", "V": ROWS.var(axis=0, ddof=1)}),
        ("--metric manhattan --scaling none", {"metric": "cityblock"}),
        ("--metric mahalanobis", {"metric": "mahalanobis", "VI": np.linalg.inv(np.cov(ROWS.T))}),
    ],
)
def test_the_neighbours_are_scipys(run, monkeypatch, flags, oracle, has_queries):
    monkeypatch.setattr(neighbors, "LINES_PER_BATCH", 9)
    pl.DataFrame(ROWS, list("abc")).write_csv("t.csv")
    pl.DataFrame(QUERIES[:, ::-1], list("cba")).write_csv("q.csv")
    outcome = run("neighbors", "t.csv", *["q.csv"] * has_queries, "-k", 3, *flags.split())
    assert (outcome.status, outcome.err) == (0, "")
    distances = cdist(QUERIES if has_queries else ROWS, ROWS, **oracle)
    if not has_queries:
        np.fill_diagonal(distances, np.inf)
    out = pl.read_csv(io.StringIO(outcome.out))
    assert out["query"].to_list() == np.repeat(np.arange(len(distances)) + 2, 3).tolist()
    assert out["rank"].to_list() == [1, 2, 3] * len(distances)
    assert out["row"].to_list() == (distances.argsort()[:, :3].ravel() + 2).tolist()
    assert_allclose(out["distance"], np.sort(distances)[:, :3].ravel())


@pytest.fixture
def people(write):
    return write("t.csv", "name,age,town", "Ann,20,x", "=Bo,30,y", "Cy,60,x")


def test_ids_mixed_columns_and_a_pipe(run, people, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Town,Age,Name\nX,28,Di\n")))
    outcome = run("neighbors", people, "-", "--id", "name", "-k", 3, "--metric", "gower", "--json")
    lines = list(map(json.loads, outcome.out.splitlines()))
    assert [(line["query"], line["row"]) for line in lines] == [
        ("Di", name) for name in ("Ann", "Cy", "=Bo")
    ]
    assert [line["distance"] for line in lines] == pytest.approx([0.1, 0.4, 0.525])


def test_queries_need_no_ids_and_formulas_stay_text(run, write, people):
    outcome = run("neighbors", people, write("q.csv", "age,town", "30,y"), "--id", "name", "-k", 1)
    assert outcome.rows[1] == ["2", "1", "'=Bo", "0"]


def test_an_identifier_is_pointed_out(run, write):
    table = write("t.csv", "name,x", *(f"n{x},{x / 2}" for x in range(20)))
    assert "--ignore name, or name the rows by it with --id" in run("neighbors", table).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("t.csv -k 3", "has only 2 other rows"),
        ("t.csv t.csv -k 4", "has only 3 rows"),
        ("t.csv --id nam", "Did you mean 'name'"),
        ("t.csv q.csv -k 1 --id name", "Did you mean 'ages'"),
        ("t.csv --ignore name,age,town", "no column to compare rows by"),
        ("t.csv --metric nearby", "--metric nearby is not known"),
        ("t.csv -o t.csv", "overwrite an input"),
        ("- -", "Only one of the two"),
    ],
)
def test_refusals(run, write, people, arguments, message):
    write("q.csv", "ages,town", "1,x")
    assert message in run("neighbors", *arguments.split()).refusal


def test_a_column_that_the_queries_lack_points_to_ignore(run, examples):
    refusal = run("neighbors", examples / "penguins.csv", examples / "new-penguins.csv").refusal
    assert "no column 'species' to compare rows by (--ignore " in refusal
    assert "--header-row" not in refusal
