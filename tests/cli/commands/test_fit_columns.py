"""Kept columns, and the warnings about a table's time and its target."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.cli.inputs.model_metadata import kept_columns
from nearkin.storage import read_model

KNN = ("-k", 2, "--metric", "euclidean")


@pytest.fixture
def sales(write):
    rows = [
        f"h{x},{x} Elm St,{x + 1}/03/2024,{'NS'[x % 2]}{x % 3},${x},{50 + x * x % 17},{x}.5"
        for x in range(18)
    ]
    return write("t.csv", "house,address,sold,street,fee,area,price", *rows)


def test_a_kept_column_is_shown_and_changes_no_prediction(run, sales):
    fit = ("fit", sales, "--target", "price", "--id", "house", "--json", *KNN)
    kept = run(*fit, "--keep", "Address,sold", "--keep", "fee", "-o", "kept").json
    ignored = run(*fit, "--ignore", "address,sold,fee").json
    assert (kept["error"], kept["columns"]) == (ignored["error"], ignored["columns"])
    assert kept["kept"] == ["address", "sold", "fee"]

    model, notes = read_model("kept")
    found = [(each.kind, each.unit) for each in kept_columns(model, notes)]
    assert found == [("category", ""), ("date", ""), ("number", "$")]
    assert notes["date_order"] == "day-first"
    (line,) = model.comparables(pl.DataFrame({"street": ["S1"], "area": [51]}), 1).to_dicts()
    assert (line["row"], line["address"], line["sold"].day) == ("h1", "1 Elm St", 2)


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--groups street", ["street"]),
        ("--time sold", []),  # it is a feature
        ("--time sold --ignore sold", ["sold"]),
        ("--time sold --keep sold,fee --verbatim fee", ["sold", "fee"]),
    ],
)
def test_the_columns_of_groups_and_time_are_kept(run, sales, flags, kept):
    fit = ("fit", sales, "--target", "price", "--ignore", "house,address", "-o", "m", *KNN)
    assert run(*fit, *flags.split()).status == 0
    assert [column.name for column in kept_columns(*read_model("m"))] == kept
    assert not set(kept) & set(nearkin.load("m").feature_names_in_)


def test_a_long_number_that_is_kept_has_all_its_digits(run, write):
    table = write("t.csv", "parcel,area,price", *(f"{10**18 + x},{x},{x}.5" for x in range(9)))
    assert run("fit", table, "--target", "price", "--keep", "parcel", "-o", "m", *KNN).err == ""
    found = nearkin.load("m").comparables(pl.DataFrame({"area": [3]}), 1)
    assert str(found["parcel"][0]) == str(10**18 + 3)


def test_the_target_cannot_be_kept(run, sales):
    assert "is the target" in run("fit", sales, "--target", "price", "--keep", "price").refusal


@pytest.mark.parametrize("flags", [(), ("--keep", "month")])
def test_a_series_is_told_of_the_flag_for_time(run, flags):
    steps = np.random.default_rng(0).permutation(120)
    months = (np.datetime64("2010-01") + steps).astype("datetime64[D]")
    sales = 100 + 2 * steps + 30 * np.sin(steps * np.pi / 6)
    pl.DataFrame({"month": months, "price": steps**1.5, "sales": sales}).write_csv("t.csv")
    fit = ("fit", "t.csv", "--target", "sales", *KNN, *flags)
    assert "add --time month." in run(*fit).err
    assert "--time" not in run(*fit, "--time", "month", "--held-out", "h.csv").err
    held_out = pl.read_csv("h.csv").sort("month")
    assert held_out["fold"].to_list() == np.repeat([1, 2, 3, 4, 5], 12).tolist()


def test_counts_are_told_how_to_be_numbers(run, write):
    table = write("t.csv", "age,visits", *(f"{x * 7 % 50}.5,{x % 9}" for x in range(50)))
    fit = ("fit", table, "--target", "visits", "--json", *KNN)
    assert "from 0 to 8, so each is taken as a class" in run(*fit).err
    assert "--task regression" in run(*fit).err
    assert run(*fit, "--task", "classification").err == ""


def test_the_report_names_validation_rows_by_their_ids(run, sales, write):
    other = write("v.csv", "house,area,price", *(f"new-{x},{50 + x},{x * 9}" for x in range(4)))
    flags = ("--id", "house", "--ignore", "address,sold,street,fee", "--report", "r.html")
    assert run("fit", sales, "--target", "price", "--validation", other, *flags, *KNN).status == 0
    assert "new-3" in Path("r.html").read_text(encoding="utf-8")
