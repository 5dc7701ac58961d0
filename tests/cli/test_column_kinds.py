"""Vectors, ordered categories and time zones in the files that the commands read."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin.cli.inputs.column_roles import ColumnRoles
from nearkin.cli.inputs.declared_types import with_declared_types
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.cli.inputs.training_table import read_training
from nearkin.io.parsing.convert import ParseOptions
from nearkin.io.read import read_raw_table

SIZES = ["small", "medium", "large"]


def write_vectors(name, vectors):
    frame = pl.DataFrame({"id": range(len(vectors)), "v": vectors})
    if name.endswith(".csv"):
        pd.DataFrame({"id": frame["id"], "v": vectors.tolist()}).to_csv(name, index=False)
    else:
        (frame.write_parquet if name.endswith(".parquet") else frame.write_ndjson)(name)
    return name


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.csv"])
def test_neighbors_compares_vectors_as_a_whole(run, name):
    vectors = 1 + np.random.default_rng(0).normal(size=(30, 40)) * 0.7 ** np.arange(40)
    vectors[:, -1] *= 1e-7
    write_vectors(name, vectors)
    for metric, queries in (("cosine", []), ("euclidean", [name])):
        outcome = run("neighbors", name, *queries, "-k", 3, "--id", "id", "--metric", metric)
        assert outcome.err == ""
        _, _, rows, distances = np.array(outcome.rows[1:], float).T.reshape(4, 30, 3)
        expected = cdist(vectors, vectors, metric)
        if queries:
            expected /= np.sqrt(vectors.var(axis=0).sum())
        else:
            np.fill_diagonal(expected, np.inf)
        np.testing.assert_array_equal(rows, expected.argsort()[:, :3])
        np.testing.assert_allclose(distances, np.sort(expected)[:, :3], atol=1e-9)


def test_missing_and_bad_vectors(run, write):
    lines = [json.dumps({"v": each}) for each in ([1, 2], None, [], [None, None], [3, 4], [1, 3])]
    found = run("neighbors", write("t.jsonl", *lines), "-k", 1, "--show", "v").rows[1:]
    assert [line[2] for line in found[:4]] == ["6", "3", "2", "2"]
    assert found[0][-1] == "[1, 3]"

    write("long.jsonl", *lines, '{"v": [1, 2, 3]}')
    refusal = run("neighbors", "t.jsonl", "long.jsonl", "-k", 1).refusal
    assert "long.jsonl, row 7, column 'v': the vector has length 3, and not 2" in refusal
    assert run("neighbors", "t.jsonl", "long.jsonl", "-k", 1, "--categorical", "v").status == 0
    write("gap.jsonl", *lines, '{"v": [1, null]}')
    refusal = run("neighbors", "t.jsonl", "gap.jsonl", "-k", 1).refusal
    assert "row 7, column 'v': '[1, null]' is not a list of finite numbers" in refusal
    assert "--same cannot take" in run("neighbors", "t.jsonl", "--same", "v").refusal
    assert "holds vectors" in run("neighbors", "t.jsonl", "-k", 1, "--metric", "gower").err


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        ([1.0, 2.0, 3.0], "has length 3, and not 2"),
        ([1.0, None], "not a list of finite numbers"),
        ([1.0, 1e200], "not a list of numbers below 1e+100"),
        ("other", "not a list of finite numbers"),
    ],
)
def test_lists_that_are_no_vectors_are_categories(run, name, odd, problem):
    cells = [[1.0, at % 3.0] for at in range(120)]
    cells = list(map(str, cells)) if isinstance(odd, str) else cells
    cells[7] = odd  # between the cells that are sampled
    write_vectors(name, cells)
    flags = "neighbors", name, "-k", 1, "--id", "id"
    outcome, declared = run(*flags), run(*flags, "--categorical", "v")
    assert (outcome.status, outcome.out, declared.err) == (0, declared.out, "")
    (warning,) = outcome.err.splitlines()
    assert f"{name}, row 8, column 'v'" in warning
    assert problem in warning


def test_fit_takes_ragged_lists_as_categories_and_not_as_text(run):
    lists = [list(range(at, at + 5 + at % 3)) for at in range(40)]
    pl.DataFrame({"v": lists, "x": range(40), "y": np.arange(40) / 2}).write_parquet("t.parquet")
    outcome = run("fit", "t.parquet", "--target", "y", "--validation", "t.parquet", "--json")
    assert [column["kind"] for column in outcome.json["columns"]] == ["category", "number"]
    assert "each list is read as a category" in outcome.err


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_long_lists_are_spelled_as_a_saved_model_knows_them(tmp_path, dtype):
    parts = [sign * 10.0**power for power in range(-30, 30) for sign in (1, -1, 1.5, -9.87)]
    parts += [10.00001, 0.0, -0.0, None, float("nan"), float("-inf")]
    frame = pl.DataFrame({"v": pl.Series([parts, [1e-5], [1e-7], []], dtype=pl.List(dtype))})
    frame.write_parquet(tmp_path / "t.parquet")
    cells = read_raw_table(tmp_path / "t.parquet").column(0)
    assert cells.to_list() == list(map(json.dumps, frame["v"].to_list()))


def test_fit_and_predict_with_vectors(run):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(70, 5))
    table = pl.DataFrame({"v": vectors, "x": random.normal(size=70), "y": vectors.sum(axis=1)})
    table[:60].write_parquet("t.parquet")
    table[60:].write_ndjson("q.jsonl")
    flags = "--target", "y", "--validation", "q.jsonl"
    summary = run("fit", "t.parquet", *flags, "-o", "m.nearkin", "--json").json
    assert [column["kind"] for column in summary["columns"]] == ["vector", "number"]
    assert "Vector columns" in run("info", "m.nearkin").out

    for name in ("p.jsonl", "p.csv", "p.xlsx", "p.parquet"):
        outcome = run("predict", "m.nearkin", "q.jsonl", "--comparables", 2, "-o", name)
        assert (outcome.status, outcome.err) == (0, "")
    lines = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    predictions = [line["prediction"] for line in lines]
    np.testing.assert_allclose(predictions, nearkin.load("m.nearkin").predict(table[60:]))
    np.testing.assert_allclose(predictions, table["y"][60:], atol=1)
    first = lines[0]["comparables"][0]
    assert first["columns"]["v"] == vectors[first["row"] - 1].tolist()
    assert pl.read_csv("p.csv")["comparable_1_v"].str.ends_with(", ...]").all()
    assert "holds vectors" in run("fit", "t.parquet", *flags, "-k", 1).err


def declared(path, **kinds):
    table, distances = read_raw_table(path), MetricFlags.from_flags([], None, [])
    training = read_training(
        table, "y", "regression", ColumnRoles(kinds), ParseOptions(), distances
    )
    return with_declared_types(training)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_parquet_keeps_orders_and_zones(tmp_path, library):
    cells, path = ["large", None, "small", "large"], tmp_path / "t.parquet"
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(cells, SIZES, ordered=True),
            "plain": pd.Categorical(cells),
            "t": pd.date_range("2024-01-01", periods=4, tz="America/Denver"),
            "y": range(4),
        }
    )
    if library == "pandas":
        frame.to_parquet(path, row_group_size=2)
    else:
        pl.from_pandas(frame).cast({"size": pl.Enum(SIZES)}).write_parquet(path, row_group_size=2)
    X = declared(path)
    assert X.dtypes == [pl.Enum(SIZES), pl.String, pl.Datetime("us", "America/Denver")]
    assert X["t"].dt.hour().to_list() == [0] * 4


@pytest.mark.parametrize("zone", ["America/Denver", "Asia/Kolkata", "Etc/GMT-9"])
def test_offsets_in_text_give_the_local_clock(tmp_path, zone):
    times = pd.date_range("2024-01-01", periods=50, freq="177h", tz=zone)
    frame = pd.DataFrame({"t": times, "batch": times.date, "y": range(50)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    X = declared(tmp_path / "t.csv", categorical=["batch"])
    assert X["t"].dt.replace_time_zone(None).to_list() == list(times.tz_localize(None))
    assert X["batch"].dtype == pl.Categorical
