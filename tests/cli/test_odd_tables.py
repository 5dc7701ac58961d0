"""Tables with odd names, many columns, or faults that a later error must name."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.cli.inputs.training_table import choose_features
from nearkin.io.parsing.convert import ParseOptions, parse_columns
from nearkin.io.read import read_raw_table
from nearkin.io.write import encode_delimited

# Fitted by 0.1.0 with -k 1, each on the table of the same name, whose target is y.
OLD_MODELS = Path(__file__).with_name("version1")


@pytest.mark.parametrize("shift", [0, 4])
def test_names_that_polars_takes_for_patterns(run, write, shift):
    rows = [
        f"{'abc'[i % 3]},{i * 7 % 11}.5,2024-01-{i + 1:02},g{i % 5},{'uv'[i % 2]}"
        for i in range(20)
    ]

    def answers(names):
        write("t.csv", ",".join(names), *rows)
        target, groups = names[-1], names[-2]
        fit = ["fit", "t.csv", "--target", target, "-k", 3, "--json"]
        errors = [
            run(*fit, *flags).json["error"]
            for flags in (["--groups", groups], ["--time", names[2]], ["--validation", "t.csv"])
        ]
        assert run(*fit, "-o", "m").status == 0
        assert run("predict", "m", "t.csv", "--explain", 1, "-o", "out.parquet").status == 0
        assert read_raw_table(Path("out.parquet")).names[:5] == names
        return (
            errors,
            run("predict", "m", "out.parquet").predictions,
            run("evaluate", "m", "t.csv", "--json").json["error"],
            run("neighbors", "t.csv", "t.csv", "--id", groups).rows,
        )

    assert answers(np.roll(["*", "^x$", "^.*$", "^($", "^y$"], shift).tolist()) == answers(
        list("abcde")
    )


def test_an_error_names_the_fault_in_the_file_that_led_to_it(run, write):
    pd.DataFrame({"x": range(6), "y": "=1+1"}).to_excel("t.xlsx", engine="openpyxl")
    assert "never computed" in run("fit", "t.xlsx", "--target", "y").refusal
    write("t.csv", "1.5,2.5", "2.5,1.5", "3.5,0.5")
    assert "--header-row 0" in run("fit", "t.csv", "--target", "y").refusal
    assert len(run("neighbors", "t.csv", "-k", 1, "--header-row", 0).rows) == 4


def test_long_integers_keep_their_digits_in_the_output(run, write):
    numbers = [2**60 + 1 + 10**6 * i for i in range(9)]
    write("t.csv", "n,y", *(f"{n},{i}.5" for i, n in enumerate(numbers)))
    assert run("fit", "t.csv", "--target", "y", "-k", 1, "-o", "m").status == 0
    assert run("predict", "m", "t.csv", "-o", "out.parquet").status == 0
    assert list(map(int, pl.read_parquet("out.parquet")["n"])) == numbers


@pytest.mark.parametrize("name", ["short_years.csv", "bytes.parquet", "japanese_dates.xlsx"])
def test_a_model_of_the_first_release_reads_a_table_as_it_learned_it(run, name):
    table = OLD_MODELS / name
    rows = run("predict", table.with_suffix(".nearkin"), table).rows[1:]
    assert [float(row[-1]) for row in rows] == [float(row[-2]) for row in rows]


def test_a_new_model_reads_short_years_and_bytes_by_todays_rules(run, write):
    born = [dt.date(year, 6, 25) for year in (1945, 1999, 2020, 2045)]
    columns = {"born": born, "kind": [b"a", b"a", b"b", b"a"], "y": [0.5, 1.5, 2.5, 3.5]}
    pq.write_table(pa.table(columns), "t.parquet")
    assert run("fit", "t.parquet", "--target", "y", "-k", 1, "-o", "m").status == 0
    done = run("predict", "m", write("new.csv", "born,kind", "25/06/45,a"))
    assert done.predictions == ["0.5"]
    assert "never seen" not in done.err


def test_calls_to_polars_do_not_grow_with_the_width_of_a_table(tmp_path, monkeypatch):
    calls = []
    for owner, name in (pl.LazyFrame, "collect"), (pl.DataFrame, "select_seq"):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, f=original, **k: calls.append(1) or f(*a, **k))

    def count(width):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10, width))).add_prefix("c")
        frame.iloc[-1, 0] = np.nan  # which makes the last row a possible total
        frame.to_csv(tmp_path / "t.csv", index=False)
        calls.clear()
        table = read_raw_table(tmp_path / "t.csv")
        parse_columns(table, choose_features(table, None, {}, ParseOptions())[0], ParseOptions())
        list(encode_delimited([table], ","))
        return len(calls)

    assert 0 < count(500) <= count(5) + 10


def test_bytes_where_a_model_takes_numbers_are_pointed_out(run, write):
    write("t.csv", "kind,y", "61,0.5", "62,1.5", "63,2.5", "64,3.5")  # as 0.1.0 read a, b, c, d
    assert run("fit", "t.csv", "--target", "y", "-k", 1, "-o", "m").status == 0
    pq.write_table(pa.table({"kind": [b"c", b"a"]}), "new.parquet")
    done = run("predict", "m", "new.parquet")
    assert done.predictions == ["2.5", "0.5"]
    assert "holds text as bytes" in done.err
