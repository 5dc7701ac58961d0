import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix

import nearkin


@pytest.fixture
def classifier(run, write):
    rows = [f"{x},{'low' if x < 6 else 'high'}" for x in range(10)]
    assert run("fit", write("t.csv", "x,y", *rows), "--target", "y", "-k", 1, "-o", "m").status == 0
    return "m"


def test_classes_are_counted(run, write, classifier):
    rows = ["LOW,0.9", "low,2.1", "low,8.9", ",3", "high,8.1", "[b]odd,7.1"]
    outcome = run("evaluate", classifier, write("v.csv", "Y,x", *rows), "--json")
    report, error = outcome.json, outcome.json["error"]
    assert (error["test_rows"], report["rows_without_target"]) == (5, 1)
    assert (error["value"], error["constant_guess"]) == (0.4, 0.4)
    assert error["low"] < 0.4 < error["high"]
    assert report["confusion"] == {
        "[b]odd": {"high": 1},
        "high": {"high": 1},
        "low": {"high": 1, "low": 2},
    }
    assert "never seen the class '[b]odd'" in outcome.err
    assert "match a training row" not in outcome.err
    text = " ".join(run("evaluate", classifier, "v.csv").out.split())
    assert "40.0% wrong (2 of 5 rows)" in text
    assert "[b]odd 1 1 high (1) low 3 1 high (1) high 1 0" in text


def test_the_training_table_gets_a_warning(run, classifier):
    assert "100% of the rows of t.csv match a training row" in run("evaluate", "m", "t.csv").err


def test_amounts_are_read_with_their_unit(run, write):
    table = write("t.csv", "x,y", *(f"{x},${x}.50" for x in range(10)))
    run("fit", table, "--target", "y", "-k", 1, "-o", "m")
    other = write("v.csv", "x,paid", "1.1,$4.50", "5.1,$1.50")
    report = run("evaluate", "m", other, "--target", "paid", "--json").json
    assert report["error"]["value"] == pytest.approx(np.sqrt((9 + 16) / 2))
    assert (report["mean_absolute_error"], report["error"]["constant_guess"]) == (3.5, 1.5)


def test_a_model_from_python_without_names(run):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = (X[:, 0] > 0) + 2 * (X[:, 1] > 0)
    model = nearkin.KNeighborsClassifier().fit(X[:30], y[:30])
    nearkin.save(model, "m")
    pl.DataFrame({"a": X[30:, 0], "label": y[30:], "b": X[30:, 1]}).write_csv("v.csv")
    assert "Give it with --target" in run("evaluate", "m", "v.csv").refusal
    assert "Did you mean 'label'" in run("evaluate", "m", "v.csv", "--target", "labl").refusal
    counts = run("evaluate", "m", "v.csv", "--target", "label", "--json").json["confusion"]
    found = [[counts[true].get(other, 0) for other in "0123"] for true in "0123"]
    assert found == confusion_matrix(y[30:], model.predict(X[30:])).tolist()


def test_groups_widen_the_interval(run, write, classifier):
    rows = [f"{site}.1,{'low' if site else 'high'},s{site}" for site in range(5)] * 20
    table = write("v.csv", "x,y,site", *rows)
    alone, grouped = (
        run("evaluate", classifier, table, "--json", *flags).json["error"]
        for flags in ([], ["--groups", "site"])
    )
    assert alone["value"] == grouped["value"] == 0.2
    assert grouped["high"] - grouped["low"] > 2 * (alone["high"] - alone["low"])


def test_the_coverage_of_intervals(run, auto_regressor):
    path, X, y = auto_regressor
    X.with_columns(y=y).write_csv("v.csv")
    low, high = nearkin.load(path).predict_interval(X).T
    report = run("evaluate", path, "v.csv", "--target", "y", "--json").json
    assert report["intervals"] == {"level": 0.9, "coverage": np.mean((low <= y) & (y <= high))}


def test_training_rows_are_noticed_where_text_stands_for_mean_targets(run):
    generator = np.random.default_rng(0)
    shops = [None, *(f"shop {number % 40}" for number in range(119))]
    X = pl.DataFrame({"x": generator.normal(size=120).round(4), "shop": shops})
    y = np.arange(120) % 40 + generator.normal(size=120)
    nearkin.save(nearkin.AutoRegressor(["knn"], cv=2).fit(X, y), "m")
    X.with_columns(y=y)[:25].reverse().write_csv("t.csv")
    assert "100% of the rows" in run("evaluate", "m", "t.csv", "--target", "y").err


def test_new_rows_that_match_by_chance_get_no_warning(run, write):
    common = [f"{x % 4},{x}.5" for x in range(40)]
    table = write("t.csv", "x,y", *common, *(f"{x},1.5" for x in range(10, 20)))
    run("fit", table, "--target", "y", "-k", 1, "-o", "m")
    new = write("v.csv", "x,y", *common[:8], "30,1.5", "31,2.5")
    assert run("evaluate", "m", new).err == ""
    assert "100% of the rows" in run("evaluate", "m", table).err
