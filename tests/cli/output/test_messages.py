"""The library's own errors and warnings, provoked through the commands.

tests/cli/inputs/test_metric_flags.py has those of --metric, --scaling, -p and --metric-param.
"""

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.cli.output.messages import in_flags

X = pl.DataFrame({"x": np.arange(40.0)})


def test_k_beyond_a_fold_names_the_flag(run, write):
    table = write("t.csv", "x,site,y", *(f"{x},s{x % 3},{x}.5" for x in range(12)))
    refusal = run("fit", table, "--target", "y", "--groups", "site", "-k", 9).refusal
    assert "-k 9 is too large, as validation leaves only 8 rows" in refusal


def test_a_level_beyond_the_held_out_rows_names_the_flag(run, auto_regressor):
    model, queries, _ = auto_regressor
    queries.write_csv("new.csv")
    assert (
        "too few for --interval 0.999," in run("predict", model, "new.csv", "--interval", 0.999).err
    )


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (nearkin.RadiusNeighborsRegressor(), [], "(the first is new.csv, row 4)"),
        (nearkin.RadiusNeighborsClassifier(), [], "No neighbors found for new.csv, row 4:"),
        (
            nearkin.RadiusNeighborsClassifier(outlier_label=-1),
            ["--probabilities"],
            "(the first is new.csv, row 4)",
        ),
    ],
)
def test_a_query_out_of_reach_goes_by_its_row_in_the_file(run, write, model, flags, message):
    nearkin.save(model.fit(X, np.arange(40) % 2), "m")
    assert message in run("predict", "m", write("new.csv", "x,n", "1,a", "", "99,b"), *flags).err


def test_an_infinite_interval_goes_by_its_row_in_the_file(run, write):
    nearkin.save(nearkin.AutoRegressor(["local"], cv=2).fit(X, np.exp(X["x"].to_numpy() * 18)), "m")
    outcome = run("predict", "m", write("new.csv", "x", "1", "1e200"), "--interval", 0.9)
    assert "1 of 2 queries, first for new.csv, row 3, which" in outcome.err


def test_rows_out_of_reach_in_tuning_are_not_numbered(run, write):
    rows = [f"{x},,{x}.5" for x in range(9)]
    table = write("t.csv", "a,b,y", *rows, ",1,0.5")
    outcome = run("fit", table, "--target", "y", "--metric", "gower", "-k", 1)
    assert "In tuning, some rows had no other in reach" in outcome.err


@pytest.mark.parametrize("text", ["level=3/a.parquet has", "sales/p=1 has", "column 'p=1' has"])
def test_the_names_of_files_and_columns_are_no_settings(text):
    assert in_flags(text) == text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("city block", "--metric 'city block' is not known. Did you mean 'cityblock'?"),
        ("euclidean,manhattan", "repeat --metric"),
    ],
)
def test_an_unknown_distance_of_any_spelling_names_the_flag(run, write, name, message):
    table = write("t.csv", "x,y", *(f"{x},{x}.5" for x in range(9)))
    assert message in run("fit", table, "--target", "y", "--metric", name).refusal
