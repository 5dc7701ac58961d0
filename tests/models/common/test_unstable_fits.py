"""Smoothers warn when their fit is unstable, and only then."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

import nearkin
from nearkin import SVC, LocalRegressor, NearkinWarning, RBFNetworkClassifier, RBFNetworkRegressor

GRID = np.linspace(0.5, 9.5, 400)[:, None]


def sine(layout, seed, noise=0.1):
    random = np.random.default_rng(seed)
    x = {
        "uniform": random.uniform(0, 10, 48),
        "near copies": np.linspace(0, 10, 12).repeat(4) + random.normal(0, 1e-3, 48),
        "gap": np.r_[random.uniform(0, 3, 24), random.uniform(7, 10, 24)],
    }[layout]
    x[[0, -1]] = 0, 10
    return x[:, None], np.sin(x) + random.normal(0, noise, 48)


@pytest.mark.parametrize(
    "model",
    [
        RBFNetworkRegressor(alpha=0),
        RBFNetworkRegressor(alpha=0, kernel="thin_plate"),
        RBFNetworkRegressor(alpha=0, kernel="multiquadric", width=0.1),
        RBFNetworkRegressor(alpha=0, kernel="inverse_multiquadric", width="local"),
        RBFNetworkRegressor(alpha=1e-8, width=0.5),
        RBFNetworkRegressor("grid", 20, alpha=1e-9, width=0.7),
        LocalRegressor(n_neighbors=4),
        LocalRegressor(n_neighbors=7, degree=2),
        LocalRegressor(bandwidth=0.1, kernel="gaussian"),
    ],
    ids=str,
)
def test_a_swing_comes_with_a_warning_and_a_close_fit_without(model):
    n_wild = 0
    for layout in ("uniform", "near copies", "gap"):
        for seed in range(4):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                fits = model.fit(*sine(layout, seed)).predict(GRID)
            error = np.abs(fits - np.sin(GRID[:, 0])).max()
            told = " ".join(str(each.message) for each in caught)
            n_wild += error > 2.5
            assert error <= 2.5 or "alpha" in told
            assert error > 0.4 or not ("swings" in told or "unstable" in told)
    assert n_wild


@pytest.mark.parametrize("form", ["sparse", "precomputed", "two outputs"])
def test_swings_are_found_in_other_forms_of_input(form):
    X, y = sine("near copies" if form != "precomputed" else "uniform", 1)
    model = RBFNetworkRegressor(alpha=1e-9, width=0.3)
    if form == "precomputed":
        X, model = cdist(X, X), model.set_params(metric="precomputed")
    with pytest.warns(NearkinWarning, match="swings"):
        model.fit(
            sparse.csr_array(X) if form == "sparse" else X,
            np.c_[np.ones(len(y)), y] if form == "two outputs" else y,
        )


@pytest.mark.parametrize(
    "model",
    [RBFNetworkRegressor(alpha=1e-7, width=6), LocalRegressor(n_neighbors=8, degree=2)],
    ids=str,
)
def test_a_true_peak_between_exact_values_is_no_swing(model):
    X = np.r_[np.linspace(0, 1, 15), np.linspace(9, 10, 15)][:, None]
    assert_allclose(model.fit(X, -((X[:, 0] - 5) ** 2)).predict([[5]]), 0, atol=1)


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_robust_iterations_that_reject_a_peak_name_a_row_of_it(noise, iterations):
    x = np.arange(300.0)
    y = 10 * np.exp(-(((x - 200) / 12) ** 2)) + np.sin(x / 50)
    y += np.random.default_rng(0).normal(0, noise, 300)
    with pytest.warns(NearkinWarning, match="robust iterations rejected") as caught:
        LocalRegressor(n_neighbors=15, robust_iterations=iterations).fit(x[:, None], y)
    assert abs(caught[0].message.row - 200) < 35


@pytest.mark.parametrize("seed", range(5))
def test_robust_iterations_reject_outliers_and_a_fill_value_in_silence(seed):
    random = np.random.default_rng(seed)
    X = random.uniform(0, 10, (400, 1))
    y = np.sin(X[:, 0]) + random.normal(0, 0.1, 400) + 8 * (random.random(400) < 0.1)
    y[7] = 1e20
    model = LocalRegressor(0.1, robust_iterations=5).fit(X, y)
    assert_allclose(model.predict(GRID), np.sin(GRID[:, 0]), atol=0.25)


MODELS = [SVC(), RBFNetworkClassifier(), RBFNetworkRegressor(), LocalRegressor(scaling="standard")]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_fill_value_is_named_once_and_not_on_loading(model, tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 3))
    y, X[40, 2] = (X[:, 0] > 0) * 1, 1e20
    with pytest.warns(NearkinWarning, match="1e.20 in column 2, row 40") as caught:
        nearkin.save(clone(model).fit(X, y), tmp_path / "model")
    assert len(caught) == 1
    nearkin.load(tmp_path / "model")


@pytest.mark.parametrize("model", MODELS[2:], ids=str)
def test_a_code_in_the_target_is_named(model):
    X = np.random.default_rng(0).normal(size=(150, 2))
    with pytest.warns(NearkinWarning, match="-999 occurs 5 times, first in the target, row 0"):
        clone(model).fit(X, np.where(np.arange(150) % 30, X[:, 0], -999))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fill", [1e20, -9.96921e36])
def test_a_fill_value_does_not_set_gamma(fill, form):
    X, queries = np.split(np.random.default_rng(0).normal(size=(700, 20)), [200])
    y, spoiled = X[:, 18] > 0, X.copy()
    spoiled[3, 18] = fill
    with pytest.warns(NearkinWarning, match="column 18, row 3"):
        model = SVC().fit(form(spoiled), y)
    assert np.mean(model.predict(queries) == SVC().fit(X, y).predict(queries)) > 0.97


@pytest.mark.parametrize("jitter", [0, 1e-3])
@pytest.mark.parametrize(("repeats", "alpha"), [(40, 0.01), (300, 0.1)])
def test_a_swing_is_found_among_repeated_rows(repeats, alpha, jitter):
    random = np.random.default_rng(0)
    x = np.repeat([56.0, 90, 91, 120], repeats)
    y = 40 + 30 * (x == 91) + random.normal(0, 8, len(x))
    X = (x + random.normal(0, jitter, len(x)))[:, None]
    with pytest.warns(NearkinWarning, match="swings"):
        model = RBFNetworkRegressor(width=5, alpha=alpha).fit(X, y)
    assert model.predict([[85]]) < y.min() - np.ptp(y) / 2
