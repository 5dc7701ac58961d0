import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV, LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV, load
from nearkin.cli import learning
from nearkin.cli.learning import deal_folds, held_out_error


def test_the_error_is_that_of_nested_cross_validation_in_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(23, 2))
    y = X[:, 0] + rng.normal(size=23)
    ks = [1, 3, 8]
    ours = KNeighborsRegressorCV(ks, weights="uniform", metric="euclidean", scaling="none")
    error = held_out_error(ours, pl.DataFrame(X), y, seed=4)

    theirs = GridSearchCV(
        KNeighborsRegressor(),
        {"n_neighbors": ks},
        cv=LeaveOneOut(),
        scoring="neg_mean_squared_error",
    )
    folds = PredefinedSplit(deal_folds(y, False, seed=4))
    for model, measured in ((theirs, error.model), (DummyRegressor(), error.constant_guess)):
        residuals = cross_val_predict(model, X, y, cv=folds) - y
        assert measured == pytest.approx(np.sqrt(np.mean(residuals**2)))


def test_labels_by_coin_flip_get_an_error_near_one_half():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = pl.DataFrame(rng.normal(size=(100, 4))), rng.integers(2, size=100)
        errors.append(held_out_error(KNeighborsClassifierCV(), X, y, seed).model)
    assert np.mean(errors) == pytest.approx(0.5, abs=0.06)


def test_folds_spread_every_class():
    y = np.repeat([0, 1, 2, 3], [41, 7, 2, 1])
    folds = deal_folds(y, True, seed=0)
    for rows in (y >= 0, *(y == label for label in range(4))):
        assert np.ptp(np.bincount(folds[rows], minlength=5)) <= 1


def test_a_big_table_is_measured_on_one_fold_and_tuned_on_one_split(run, write, monkeypatch):
    monkeypatch.setattr(learning, "_ENOUGH_ROWS", 20)
    table = write("t.csv", "x,y", *(f"{x},{x / 2}" for x in range(150)))
    error = run("fit", table, "--target", "y", "--json", "-o", "m").json["error"]
    assert (error["folds"], error["rows"], load("m").n_splits_) == (1, 30, 1)
