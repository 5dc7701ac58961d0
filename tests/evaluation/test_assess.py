import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import neighbors
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict

from nearkin import SVC, KNeighborsClassifier, KNeighborsRegressor
from nearkin.evaluation.assess import Dataset, assess, assess_predictions, outer_folds
from nearkin.evaluation.decision import DecisionRule
from nearkin.evaluation.measures import Truth, rmse_gain_interval
from nearkin.evaluation.predictions import Predictions, predict_once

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


def test_probabilities_are_held_out_and_a_class_may_be_missing_from_a_fold():
    y = np.where(Y > 0, "b", "c")
    y[0] = "a"
    data = Dataset(X, y)
    found = assess(KNeighborsClassifier(5).fit(X, y), data)
    with warnings.catch_warnings(action="ignore"):  # of the class with one row
        expected, guesses = (
            cross_val_predict(each, X, y, cv=outer_folds(data, True), method="predict_proba")
            for each in (neighbors.KNeighborsClassifier(5), DummyClassifier())
        )
    np.testing.assert_allclose(found.probabilities, expected[found.rows])
    assert found.ranking.log_loss == pytest.approx(log_loss(y, expected))
    assert found.ranking.baseline_log_loss == pytest.approx(log_loss(y, guesses))


def test_a_weighted_class_may_be_missing_from_a_fold():
    y = np.array(["a", *np.where(Y[1:] > 0, "b", "c")])
    model = KNeighborsClassifier(class_weight={"a": 3}).fit(X, y)
    assert assess(model, Dataset(X, y)).error.test_rows == 40


def test_labels_come_from_the_probabilities(monkeypatch):
    model = KNeighborsClassifier(4).fit(X[:30], Y[:30] > 0)
    expected = model.predict(X[30:])
    monkeypatch.setattr(KNeighborsClassifier, "predict", None)
    assert predict_once(model, X[30:], model.classes_).labels.tolist() == expected.tolist()


def test_a_rule_decides_the_predictions_and_needs_probabilities():
    y, rule = Y > 0, DecisionRule("True", 0.2)
    model = KNeighborsClassifier(5).fit(X, y)
    found = assess(model, Dataset(X, y), rule=rule)
    assert found.predictions.tolist() == (found.probabilities[:, 1] >= 0.2).tolist()
    assert found.outcome.true_positives == np.sum(found.predictions & y[found.rows])
    assert found.error.training == np.mean((model.predict_proba(X)[:, 1] >= 0.2) != y)
    assert assess(SVC().fit(X, y), Dataset(X, y)).ranking is None
    with pytest.raises(ValueError, match="needs probabilities"):
        assess(SVC().fit(X, y), Dataset(X, y), rule=rule)


def test_weights_count_in_the_fits_and_in_the_error():
    weights = np.arange(40.0) % 4
    data = Dataset(X, Y, weights=weights)
    found = assess(KNeighborsRegressor(3).fit(X, Y, weights), data)
    assert sorted(found.rows) == np.flatnonzero(weights).tolist()
    folds = [[side[weights[side] > 0] for side in fold] for fold in outer_folds(data, False)]
    for model, error in [
        (KNeighborsRegressor(3), found.error.value),
        (DummyRegressor(), found.error.constant_guess),
    ]:
        guesses = [model.fit(X[a], Y[a], weights[a]).predict(X[b]) for a, b in folds]
        squares = (np.concatenate(guesses) - Y[found.rows]) ** 2
        assert error == pytest.approx(np.sqrt(np.average(squares, weights=weights[found.rows])))


def test_a_few_heavy_rows_widen_the_interval_and_the_unit_of_weight_does_not():
    model = KNeighborsClassifier(3).fit(X[:20], Y[:20] > 0)

    def width(weights):
        test = Dataset(X[20:], Y[20:] > 0, weights=weights)
        error = assess(model, Dataset(X[:20], Y[:20] > 0), test).error
        return error.high - error.low

    assert width(np.full(20, 1000.0)) == pytest.approx(width(None))
    assert width(np.where(np.arange(20) < 3, 100.0, 1)) > width(None)


def test_two_outliers_do_not_hide_a_clear_gain_over_a_constant_guess():
    random = np.random.default_rng(0)
    y, weights = random.normal(0, 75, 700), random.uniform(0.5, 1.5, 700)
    predicted = y + random.normal(0, 20, 700)
    predicted[:2] += 650
    found = assess_predictions(Predictions(predicted), Truth(y, weights=weights), None)
    error = found.error
    assert error.high > error.constant_guess
    assert found.verdict.beats_constant == "clearly"
    middle = (error.gain_low + error.gain_high) / 2
    assert middle == pytest.approx(error.constant_guess - error.value)


def test_the_interval_of_the_gain_covers_the_true_one():
    random, true_gain, n_covered = np.random.default_rng(0), 2**0.5 - 1, 0
    for signal, noise in random.normal(size=(200, 2, 60)):
        low, high = rmse_gain_interval(signal, np.zeros(60), Truth(signal + noise))
        n_covered += low <= true_gain <= high
    assert n_covered >= 190
    assert high - low < 1
