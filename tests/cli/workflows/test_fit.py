import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from nearkin import load
from nearkin.cli.workflows import estimator_from_flags
from nearkin.evaluation import assess
from nearkin.model_selection.folds import shuffled_folds


def save(name, X, y, **more):
    pl.DataFrame(X).with_columns(y=y, **more).write_csv(name)
    return name


def rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


def test_the_errors_are_those_of_nested_cross_validation_in_scikit_learn(run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(23, 2))
    y = X[:, 0] + rng.normal(size=23)
    flags = "--target y -k 1 -k 3 -k 8 --metric euclidean --scaling none --seed 4 --json"
    error = run("fit", save("t.csv", X, y), *flags.split()).json["error"]

    grid = {"n_neighbors": [1, 3, 8], "weights": ["uniform", "distance"]}
    knn = GridSearchCV(
        KNeighborsRegressor(), grid, cv=LeaveOneOut(), scoring="neg_mean_squared_error"
    )
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 4, 15)))
    folds = list(shuffled_folds(23, 5, None, None, seed=4))
    for key, model, within in (
        ("value", knn, 1e-9),
        ("constant_guess", DummyRegressor(), 1e-9),
        ("linear_model", ridge, 0.02),  # the two scale by n and by n - 1
    ):
        expected = rmse(cross_val_predict(model, X, y, cv=folds), y)
        assert error[key] == pytest.approx(expected, rel=within)
    assert error["training"] == pytest.approx(rmse(knn.fit(X, y).predict(X), y), abs=1e-9)
    assert error["low"] < error["value"] < error["high"]


def test_labels_by_coin_flip_get_an_error_near_one_half(run):
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = save("t.csv", rng.normal(size=(100, 4)), rng.integers(2, size=100))
        report = run("fit", table, "--target", "y", "--model", "knn", "--json").json
        errors.append(report["error"]["value"])
    assert np.mean(errors) == pytest.approx(0.5, abs=0.06)


def test_a_big_table_is_measured_on_one_fold_and_tuned_on_one_split(run, write, monkeypatch):
    monkeypatch.setattr(assess, "ENOUGH_ROWS", 20)
    monkeypatch.setattr(estimator_from_flags, "MAX_LEAVE_ONE_OUT_ROWS", 100)
    monkeypatch.setattr(estimator_from_flags, "SPLIT_ROWS", 20)
    table = write("t.csv", "x,y", *(f"{x},{x / 2}" for x in range(150)))
    error = run("fit", table, "--target", "y", "-k", 5, "--json", "-o", "m").json["error"]
    assert (error["folds"], error["test_rows"], load("m").n_splits_) == (1, 30, 1)


@pytest.mark.parametrize(("flag", "folds"), [("--groups", 5), ("--time", 3)])
def test_one_big_group_is_not_enough_to_test_on(run, write, monkeypatch, flag, folds):
    monkeypatch.setattr(assess, "ENOUGH_ROWS", 5)
    table = write("t.csv", "x,year,y", *(f"{x},{2000 + x % 6},{x % 6}.5" for x in range(60)))
    assert (
        run("fit", table, "--target", "y", flag, "year", "-k", 3, "--json").json["error"]["folds"]
        == folds
    )


@pytest.mark.parametrize("model", ["knn", "rbf"])
def test_groups_are_held_out_whole(run, model):
    """Each patient's rows lie together and share a label, which says nothing of other patients."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(30), 4)
    X = rng.normal(size=(30, 3))[patient] + rng.normal(size=(120, 3)) / 100
    table = save("t.csv", X, patient % 2, patient=patient)
    flags = ["fit", table, "--target", "y", "--model", model, "--json"]
    assert run(*flags, "--ignore", "patient").json["error"]["value"] < 0.05
    report = run(*flags, "--groups", "Patient").json
    assert report["error"]["value"] > 0.25
    assert (report["error"]["held_out_by"], report["left_out"]) == (
        "groups",
        {"patient": "--groups"},
    )


def test_later_rows_are_predicted_from_earlier_ones_whatever_their_order(run, write):
    days = np.random.default_rng(0).permutation(20) + 1
    table = write("t.csv", "day,y", *(f"2024-03-{day:02},{day}.5" for day in days))
    error = run("fit", table, "--target", "y", "--time", "day", "-k", 1, "--json").json["error"]
    # Days 11 to 20 go in pairs, each predicted by the day before the pair.
    assert (error["test_rows"], error["folds"], error["held_out_by"]) == (10, 5, "time")
    assert error["value"] == pytest.approx(np.sqrt((1 + 4) / 2))


def test_a_validation_table_tests_the_saved_model(run, write):
    table = write("t.csv", "x,y", *(f"{x},{'low' if x < 6 else 'high'}" for x in range(10)))
    other = write("v.csv", "Y;note;X", "low;;1", "LOW;;2", "low;;9", ";;3", "high;;8", "high;;7")
    outcome = run("fit", table, "--target", "y", "--validation", other, "-k", 1, "--json")
    error = outcome.json["error"]
    assert (error["test_rows"], error["value"], error["constant_guess"]) == (5, 0.2, 0.4)
    assert "v.csv: dropped 1 row" in outcome.err


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (None, "ab"),
        ("local", "ab"),
        ("svm", "ab"),
        ("rbf", ["0.5", "9.5"]),
        ("auto", ["0.5", "9.5"]),
    ],
)
def test_each_model_is_fitted_reported_and_saved(run, write, model, values):
    noise = np.random.default_rng(0).random(30)
    rows = [f"{noise[x]:.3f},{x + 20 * (x > 14)},{values[x > 14]}" for x in range(30)]
    flags = ["--model", model] if model else []
    table = write("t.csv", "noise,x,y", *rows)
    report = run("fit", table, "--target", "y", "--json", "-o", "m", *flags).json
    assert (report["model"], report["blend"]) == (model or "auto", load("m").blend_)
    assert model in (None, "auto") or all(name.startswith(model) for name in report["blend"])
    assert list(report["column_weights"]) == ["x", "noise"]
    assert report["error"]["value"] < report["error"]["constant_guess"] / 4
    assert len(run("predict", "m", table).predictions) == 30


def test_the_time_budget_is_shared_among_the_fits(run, write):
    table = write("t.csv", "x,y", *(f"{x},{x / 2}" for x in range(10)))
    flags = "--target y --model rbf --time-budget 0.06 --seed 3 --threads 1 -o m"
    assert run("fit", table, *flags.split()).status == 0
    model = load("m")
    assert (model.time_budget, model.random_state, model.n_jobs) == (pytest.approx(0.01), 3, 1)


@pytest.mark.parametrize("model", ["knn", "rbf"])
def test_warnings_of_leakage_come_once_and_name_flags(run, model):
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(30, 3)), (2, 1))
    y = np.tile(np.arange(30) % 2, 2)
    more = {"the name": pl.Series([f"n{at}" for at in range(60)]), "leak": y * 7}
    flags = ["--target", "y", "--model", model, *(["--time-budget", 0.1] * (model == "rbf"))]
    identifier, target_leak, copies = run(
        "fit", save("t.csv", X, y, **more), *flags
    ).err.splitlines()
    assert "--ignore 'the name', or name the rows by it with --id" in identifier
    assert "'leak' gives away the target" in target_leak
    assert "--ignore leak." in target_leak
    assert "duplicate in another fold" in copies
    assert "--groups" in copies


def test_the_logistic_baseline_runs_on_one_thread(run, monkeypatch):
    threads, fit = set(), LogisticRegression.fit

    def watched(*arguments):
        threads.update(pool["num_threads"] for pool in threadpool_info())
        return fit(*arguments)

    monkeypatch.setattr(LogisticRegression, "fit", watched)
    table = save("t.csv", np.arange(20.0)[:, None] ** 2, np.arange(20) % 2)
    with threadpool_limits(2):
        assert run("fit", table, "--target", "y", "-k", 1).status == 0
    assert threads == {1}


def test_a_validation_table_that_repeats_training_rows_gets_a_warning(run):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)

    def warnings(X, y, first_tested):
        tables = save("t.csv", X[:40], y[:40]), save("v.csv", X[first_tested:], y[first_tested:])
        outcome = run("fit", tables[0], "--target", "y", "-k", 1, "--validation", tables[1])
        assert outcome.status == 0
        return outcome.err

    assert "10 of the 30 rows of v.csv are also in t.csv" in warnings(X, y, 30)
    assert warnings(X, y, 40) == ""
    assert warnings(np.sign(X), np.sign(y), 40) == ""  # alike by chance


@pytest.mark.parametrize("model", ["knn", "rbf"])
def test_a_fill_value_is_named_once_as_the_file_has_it(run, write, model):
    cells = np.random.default_rng(0).normal(size=(60, 3)).round(3)
    cells[:, 1] = (cells[:, 0] + cells[:, 2]).round(3)
    cells[20, 2], cells[[30, 40], 1] = 1e20, -999
    lines = [",".join(map(str, row)) for row in cells]
    table = write("t.csv", "a,y,b", "0.5,,0.5", *lines)
    outcome = run("fit", table, "--target", "y", "--model", model, "--json")
    (column,) = [line for line in outcome.err.splitlines() if "1e+20" in line]
    (target,) = [line for line in outcome.err.splitlines() if "-999" in line]
    assert "t.csv, row 23, column 'b'" in column
    assert "t.csv, row 33, column 'y'" in target
    assert (outcome.json["error"]["value"] < 1) == (model == "rbf")


def write_prices(write, name, seed, changes=()):
    """Write a table whose price follows its size. `changes` maps (row, column) to a value."""
    random = np.random.default_rng(seed)
    cells = random.uniform(500, 5000, (60, 3)).round(1)
    cells[:, 2] = (100 * cells[:, 0] + cells[:, 2]).round(1)
    for cell, value in dict(changes).items():
        cells[cell] = value
    return write(name, "size,plot,price", *(",".join(map(str, row)) for row in cells))


@pytest.mark.parametrize("model", ["knn", "rbf"])
def test_codes_in_a_test_table_are_named(run, write, model):
    train = write_prices(write, "train.csv", 0)
    test = write_prices(write, "test.csv", 1, {(5, 2): 99999999, (8, 0): -9999})
    fit = run("fit", train, "--target", "price", "--model", model, "--validation", test, "-o", "m")
    for outcome in fit, run("evaluate", "m", test):
        assert "99999999 occurs once in test.csv, row 7, column 'price'" in outcome.err
        assert "-9999 in column 'size' of test.csv, row 10 " in outcome.err


@pytest.mark.parametrize("flags", [[], ["--validation", "test.csv"]])
def test_the_linear_baseline_sets_fill_values_aside_as_the_model_does(run, write, flags):
    train = write_prices(write, "train.csv", 0, {(3, 0): 1e20, (9, 2): 1e20})
    write_prices(write, "test.csv", 1, {(4, 1): 1e20})
    error = run("fit", train, "--target", "price", "--model", "rbf", "--json", *flags).json["error"]
    assert error["linear_model"] < error["constant_guess"] / 2
