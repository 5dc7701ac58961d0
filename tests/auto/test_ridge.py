"""The solvers, cells and time budget behind the default members."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import AutoClassifier, AutoRegressor, NearkinWarning
from nearkin.auto.ridge import network, solvers
from nearkin.auto.ridge.cells import Cells
from nearkin.auto.ridge.network import RidgeNetwork, left_out_predictions
from tests import naive_ridge as naive
from tests.metric_learning.test_weighter import table


@pytest.fixture(params=["direct", "iterative", "in cells"])
def solving(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(solvers, "MAX_DIRECT_ROWS", 100)
        monkeypatch.setattr(solvers, "_N_LANDMARKS", 64)
        monkeypatch.setattr(solvers, "_ROWS_PER_BLOCK", 100)
    if request.param == "in cells":
        monkeypatch.setattr(network, "_MAX_UNSPLIT_ROWS", 200)
        monkeypatch.setattr(network, "_MAX_ROWS_PER_CELL", 130)
    return request.param


@pytest.mark.parametrize("power", [1, 2])
def test_predictions_and_contributions_are_those_of_a_plain_solve(solving, power):
    training, rows, parameters, vector = naive.problem(620, power, weights=1 + np.arange(620) % 4)
    kernel, queries, rows = parameters.kernel(vector), rows[600:], rows[:600]
    training = training.take(np.arange(600))
    fitted, weights = RidgeNetwork.fit(kernel, rows, training, 2), training.weights
    mean = np.average(training.targets[:, 0], weights=weights)

    expected = np.zeros((20, 600))
    for cell, asking in fitted.cells.route(kernel.points(queries)):
        own = fitted.cells.rows()[cell]
        shares = naive.row_weights(
            kernel, queries[asking], rows[own], weights[own] / weights.mean()
        )
        expected[np.ix_(asking, own)] = shares * (training.targets[own, 0] - mean)
    assert len(fitted.cells.rows()) == (5 if solving == "in cells" else 1)
    tolerance, predictions = 0.01 if solving == "iterative" else 1e-3, fitted.predict(queries, 2)
    assert_allclose(predictions[:, 0], mean + expected.sum(axis=1), atol=tolerance)
    parts, base = fitted.contributions(queries, np.zeros(20, int), 2)
    assert_allclose(parts, expected, atol=tolerance)
    assert_allclose(base + parts.sum(axis=1), predictions[:, 0], atol=1e-12)


def test_threads_batches_and_files_change_no_answer(solving, tmp_path):
    (X, y), queries = table(400), table(70, seed=1)[0]
    model = AutoRegressor(n_jobs=1).fit(X, y)
    expected = model.predict_interval(queries)
    nearkin.save(model, tmp_path / "model")
    copies = nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for other in (AutoRegressor(n_jobs=3).fit(X, y), *copies):
        assert_array_equal(other.predict_interval(queries), expected)
    assert_allclose(model.predict_interval(queries[33:34]), expected[33:34], rtol=1e-12)


@pytest.mark.parametrize("group_size", [None, 4, 20])
def test_the_closed_form_is_a_refit_without_the_rows_group(group_size):
    groups = group_size and np.arange(60) // group_size
    training, rows, parameters, vector = naive.problem(60, 1, groups=groups)
    kernel, mean = parameters.kernel(vector), training.targets.mean(axis=0)
    apart = np.arange(60) if groups is None else groups
    expected = mean + naive.left_out(kernel, rows, training.targets - mean, np.ones(60), apart)
    assert_allclose(left_out_predictions(kernel, rows, training, 20), expected[40:], atol=1e-3)


def test_cells_are_even_and_hold_the_rows_that_are_sent_to_them():
    _, rows, parameters, vector = naive.problem(500, 1)
    kernel = parameters.kernel(vector)
    smooth = np.random.default_rng(0).normal(size=(500, kernel.width)).astype(np.float32)
    for points, least_at_home in [(smooth, 500), (kernel.points(rows), 300), (0 * smooth, 1)]:
        cells = Cells.of(kernel, points, 75)
        assert {len(each) for each in cells.rows()} == {71, 72}
        assert_array_equal(np.sort(cells.order), np.arange(500))
        at_home = [np.isin(sent, cells.rows()[cell]).sum() for cell, sent in cells.route(points)]
        assert sum(at_home) >= least_at_home


def test_a_table_of_copies_without_noise_is_solved():
    X = np.tile([[0.0], [1.0], [2.0]], (300, 1))
    assert_allclose(AutoRegressor().fit(X, X[:, 0] ** 2).predict(X[:3]), [0, 1, 4], atol=0.01)


def test_a_short_budget_takes_fewer_rows_and_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 0.0)
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    y = np.where(np.arange(30_000) < 3, "rare", np.where(X.sum(axis=1) > 0, "high", "low"))
    with pytest.warns(NearkinWarning, match=r"random 1,00\d of the 30,000 rows"):
        model = AutoClassifier(time_budget=0.01).fit(X, y)
    assert model.score(X[:2000], y[:2000]) > 0.97
    assert model.comparables(X[:3], n=1)["row"].to_list() == [0, 1, 2]
