import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import neighbors
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_predict

from nearkin import SVC, KNeighborsRegressor
from nearkin.evaluation.assess import Dataset, assess, outer_folds

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 2))
Y = X[:, 0] + RANDOM.normal(size=40)


def rmse(predictions, y):
    return pytest.approx(np.sqrt(np.mean((predictions - y) ** 2)))


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
def test_cross_validation_agrees_with_scikit_learn(container):
    data = Dataset(container(X), Y)
    error, rows, predictions, *_ = assess(KNeighborsRegressor(3).fit(data.X, Y), data, seed=2)
    folds = outer_folds(data, False, seed=2)
    expected = cross_val_predict(neighbors.KNeighborsRegressor(3), X, Y, cv=folds)
    np.testing.assert_allclose(predictions, expected[rows])
    assert error.value == rmse(expected, Y)
    assert error.constant_guess == rmse(cross_val_predict(DummyRegressor(), X, Y, cv=folds), Y)
    assert (error.held_out_by, error.folds, error.test_rows) == ("random", 5, 40)


def test_a_validation_set_tests_the_fitted_model():
    model = KNeighborsRegressor(3).fit(X[:30], Y[:30])
    error = assess(model, Dataset(X[:30], Y[:30]), Dataset(X[30:], Y[30:])).error
    assert error.value == rmse(model.predict(X[30:]), Y[30:])
    assert error.training == rmse(model.predict(X[:30]), Y[:30])
    assert (error.held_out_by, error.folds) == ("validation", 1)


def test_an_svm_is_tested_on_all_rows_and_not_only_its_support_vectors():
    model = SVC(C=100).fit(X, X[:, 0] > 0)
    assert assess(model, Dataset(X, X[:, 0] > 0)).error.test_rows == 40 > len(model.support_)
