import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import TimeSeriesSplit

from nearkin import AutoRegressor, NearkinWarning
from nearkin.evaluation.leakage import find_drift, find_leakage
from nearkin.preprocessing import read_table

N = 120
STEPS = np.arange(N)
MONTHS = (np.datetime64("2010-01") + STEPS).astype("datetime64[D]")
SALES = 100 + 2 * STEPS + 30 * np.sin(STEPS * np.pi / 6)
NOISE = np.random.default_rng(0).normal(size=N)
SHUFFLED = np.random.default_rng(1).permutation(N)


def drifts_by(columns, y, rows=STEPS):
    table, y = read_table(pl.DataFrame(columns)[rows]), y[rows]
    is_classification = y.dtype.kind != "f"
    found = find_leakage(table, y, is_classification, None, None)
    column = find_drift(table, y, is_classification, None, found)
    return None if column is None else table.names[column]


@pytest.mark.parametrize("rows", [STEPS, SHUFFLED], ids=["sorted", "shuffled"])
@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"when": MONTHS}, "when"),
        ({"month": STEPS % 12 + 1, "Year": 2010 + STEPS // 12}, "Year"),
        ({"noise": NOISE, "week": STEPS}, "week"),
        ({"n": STEPS + 1}, "n"),
        ({"listed": MONTHS[SHUFFLED] - 5000, "sold": MONTHS}, "sold"),
        ({"year_built": 1900 + STEPS // 2}, None),
        ({"time": STEPS // 4 * 6.0, "noise": NOISE}, "time if sorted"),  # else it is a duration
        ({"area": STEPS * 3.5}, None),
        ({"depth": STEPS}, None),
    ],
)
def test_the_column_of_a_trend_is_found(columns, time, rows):
    if time == "time if sorted":
        time = "time" if rows is STEPS else None
    assert drifts_by(columns, SALES, rows) == time


def test_classes_can_drift_too():
    labels = np.where(NOISE + 6 * (STEPS > 84) > 3, "late", "on time")
    assert drifts_by({"when": MONTHS, "noise": NOISE}, labels) == "when"


@pytest.mark.parametrize("seed", range(8))
def test_a_date_that_does_not_matter_is_silent(seed):
    size, noise = np.random.default_rng(seed).normal(size=(2, N))
    y = size + noise / 3 if seed % 2 else size + noise > 1
    assert drifts_by({"when": MONTHS, "size": size}, y) is None


def test_missing_dates_are_passed_over():
    dates = np.where(STEPS % 9, MONTHS, np.datetime64("NaT"))
    assert drifts_by({"when": dates}, SALES) == "when"


def test_an_automatic_model_advises_folds_that_follow_time_and_then_is_silent():
    X = pl.DataFrame({"month": MONTHS})
    with pytest.warns(NearkinWarning, match=r"column 'month'.*cv=TimeSeriesSplit\(\)"):
        AutoRegressor("knn", cv=2).fit(X, SALES)
    AutoRegressor("knn", cv=TimeSeriesSplit(2)).fit(X, SALES)
