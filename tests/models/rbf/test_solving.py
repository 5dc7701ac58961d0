"""Fits at given settings, against SciPy, a plain solve and a refit for each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from nearkin import NearkinWarning, RBFNetworkRegressor
from nearkin.models.rbf.solvers import reduced
from tests.naive_rbf import SHAPES, at_centers, at_each_row

RANDOM = np.random.default_rng(0)
X, QUERIES, CENTERS = (RANDOM.normal(size=(count, 3)) for count in (40, 9, 12))
Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], 50 + 100 * X[:, 2] ** 2])
Y += RANDOM.normal(size=Y.shape) / 10
WEIGHTS, WIDTHS = RANDOM.uniform(0.2, 5, 40), RANDOM.uniform(0.6, 1.2, 40)
REPEATED = X[RANDOM.integers(0, 25, 40)]
WITH_WIDTH = [kernel for kernel in SHAPES if kernel != "thin_plate"]


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize(
    ("kernel", "theirs", "epsilon", "degree"),
    [
        ("gaussian", "gaussian", 1 / (0.8 * 2**0.5), 0),
        ("multiquadric", "multiquadric", 1 / 0.8, 0),
        ("inverse_multiquadric", "inverse_multiquadric", 1 / 0.8, 0),
        ("thin_plate", "thin_plate_spline", 1 / 0.8, 1),
    ],
)
def test_it_agrees_with_scipy(kernel, theirs, epsilon, degree, alpha):
    model = RBFNetworkRegressor("all", kernel=kernel, width=0.8, alpha=alpha).fit(X, Y, WEIGHTS)
    oracle = RBFInterpolator(
        X, Y, smoothing=alpha / WEIGHTS, kernel=theirs, epsilon=epsilon, degree=degree
    )
    assert_allclose(model.predict(QUERIES), oracle(QUERIES), rtol=1e-8)
    assert (model.width_, model.alpha_) == (0.8, alpha)


@pytest.mark.parametrize("rows", [X, REPEATED], ids=["distinct", "repeated"])
@pytest.mark.parametrize("kernel", SHAPES)
def test_a_center_at_each_row_matches_a_plain_solve_and_a_refit_for_each_row(kernel, rows):
    model = RBFNetworkRegressor(kernel=kernel, width=1.3, alpha=0.2).fit(rows, Y, WEIGHTS)
    assert_allclose(
        model.predict(QUERIES), at_each_row(rows, Y, QUERIES, kernel, 1.3, 0.2, WEIGHTS)
    )
    refits = [
        at_each_row(rows[rest], Y[rest], rows[~rest], kernel, 1.3, 0.2, WEIGHTS[rest])[0]
        for rest in ~np.eye(40, dtype=bool)
    ]
    assert_allclose(model.predict(None), refits)


@pytest.mark.parametrize("alpha", [0, 0.2])
@pytest.mark.parametrize("kernel", WITH_WIDTH)
@pytest.mark.filterwarnings("ignore:Between the training rows")  # noise at alpha=0 does swing
def test_a_width_for_each_row(kernel, alpha):
    model = RBFNetworkRegressor(kernel=kernel, width=WIDTHS, alpha=alpha).fit(X, Y, WEIGHTS)
    expected = at_each_row(X, Y, QUERIES, kernel, WIDTHS, alpha, WEIGHTS)
    assert_allclose(model.predict(QUERIES), expected)
    refits = [
        at_each_row(X[rest], Y[rest], X[~rest], kernel, WIDTHS[rest], alpha, WEIGHTS[rest])[0]
        for rest in ~np.eye(40, dtype=bool)
    ]
    assert_allclose(model.predict(None), refits)


@pytest.mark.parametrize("alpha", [0, 0.2])
@pytest.mark.parametrize(
    ("kernel", "width"),
    [(kernel, 1.3) for kernel in SHAPES] + [(kernel, WIDTHS[:12]) for kernel in WITH_WIDTH],
)
@pytest.mark.filterwarnings("ignore:Between the training rows")  # noise at alpha=0 does swing
def test_given_centers_match_least_squares_and_a_refit_for_each_row(
    kernel, width, alpha, monkeypatch
):
    monkeypatch.setattr(reduced, "_VALUES_PER_BLOCK", 256 * 11)
    model = RBFNetworkRegressor(CENTERS, kernel=kernel, width=width, alpha=alpha).fit(X, Y, WEIGHTS)
    settings = CENTERS, kernel, width, alpha
    assert_allclose(model.predict(QUERIES), at_centers(X, Y, QUERIES, *settings, WEIGHTS), 1e-6)
    refits = [
        at_centers(X[rest], Y[rest], X[~rest], *settings, WEIGHTS[rest])[0]
        for rest in ~np.eye(40, dtype=bool)
    ]
    assert_allclose(model.predict(None), refits, 1e-6)


@pytest.mark.parametrize("kernel", SHAPES)
def test_the_rows_given_as_centers_are_a_center_at_each_row(kernel):
    given, each = (
        RBFNetworkRegressor(centers, kernel=kernel, width=1, alpha=0.1).fit(REPEATED, Y)
        for centers in (REPEATED, "all")
    )
    assert_allclose(given.predict(QUERIES), each.predict(QUERIES), 1e-6)


def test_random_centers_are_nystroem_and_ridge():
    model = RBFNetworkRegressor("random", 15, width=2, alpha=0.5).fit(X, Y)
    features = Nystroem(gamma=1 / 8, n_components=15).fit(model.centers_)
    ridge = Ridge(0.5).fit(features.transform(X), Y)
    assert_allclose(model.predict(QUERIES), ridge.predict(features.transform(QUERIES)))


def test_crowded_centers_keep_their_accuracy():
    random = np.random.default_rng(1)
    rows, centers = random.uniform(size=(600, 2)), random.uniform(size=(150, 2))
    y = np.sin(9 * rows[:, 0]) + random.normal(size=600) / 10
    model = RBFNetworkRegressor(centers, width=0.4, alpha=1e-4).fit(rows, y)
    expected = at_each_row(rows, y, rows, "gaussian", 0.4, 1e-4)  # so many centres lose nothing
    assert_allclose(model.predict(rows), expected, atol=1e-4)


def test_the_attributes_are_the_formula():
    model = RBFNetworkRegressor("kmeans", 8).fit(X, Y[:, 0])
    values = SHAPES["gaussian"](cdist(QUERIES, model.centers_) / model.width_)
    assert_allclose(model.predict(QUERIES), values @ model.coef_ + model.intercept_)


@pytest.mark.parametrize("width", ["auto", 1.0])
@pytest.mark.parametrize("kernel", SHAPES)
def test_a_repeated_center_gives_the_mean_with_a_warning(kernel, width):
    model = RBFNetworkRegressor("all", kernel=kernel, width=width, alpha=0)
    with pytest.warns(NearkinWarning, match="repeated rows have different targets"):
        model.fit([[0], [0], [1]], [0, 1, 2])
    assert_allclose(model.predict([[0], [1]]), [0.5, 2], atol=1e-9)
    assert_allclose(model.predict(None), [1, 0, 0.5], atol=1e-9)


def test_repeated_rows_that_agree_need_no_warning():
    model = RBFNetworkRegressor(width=1, alpha=0).fit([[0], [0], [1]], [1, 1, 2])
    assert_allclose(model.predict([[0], [1]]), [1, 2])


@pytest.mark.parametrize(
    ("centers", "width"),
    [("all", 1.0), ("all", np.linspace(1, 1.1, 80)), (np.linspace(0, 1, 30)[:, None], 0.3)],
)
def test_a_singular_system_is_regularised_with_a_warning(centers, width):
    rows = np.linspace(0, 1, 80)[:, None]
    y = rows[:, 0] + np.random.default_rng(2).normal(size=80) / 10
    with pytest.warns(NearkinWarning, match="alpha=0 was not reached"):
        model = RBFNetworkRegressor(centers, width=width, alpha=0).fit(rows, y)
    assert 0 < model.alpha_ < 1e-8
    assert np.abs(model.predict(rows) - rows[:, 0]).max() < 0.3


@pytest.mark.parametrize("centers", ["all", CENTERS])
def test_a_weight_is_so_many_copies_of_a_row(centers):
    counts = np.random.default_rng(3).integers(0, 4, 40)
    model = RBFNetworkRegressor(centers, width=1, alpha=0.4)
    copied = model.fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0)).predict(QUERIES)
    assert_allclose(model.fit(X, Y, counts).predict(QUERIES), copied)
    assert_allclose(model.predict(None)[counts == 0], model.predict(X[counts == 0]))


@pytest.mark.parametrize("centers", ["all", "random"])
def test_a_thin_plate_reproduces_a_plane_despite_redundant_columns(centers):
    def widened(points):
        return np.column_stack([points, points[:, 0] - points[:, 1], np.full(len(points), 7)])

    model = RBFNetworkRegressor(centers, kernel="thin_plate").fit(widened(X), X @ [1, 2, 3] + 4)
    assert_allclose(model.predict(widened(10 * QUERIES)), 10 * QUERIES @ [1, 2, 3] + 4, 1e-6)


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("centers", ["all", "random"])
@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing(scale, offset, centers, kernel):
    rows, queries = np.round(X * 64), np.round(QUERIES * 64)
    model = RBFNetworkRegressor(centers, kernel=kernel)
    expected = model.fit(rows, Y).predict(queries)
    model.fit(rows * scale + offset, Y * scale, np.full(40, 1e-30))
    assert_allclose(model.predict(queries * scale + offset) / scale, expected, 1e-4)


def test_a_query_has_the_same_bits_in_any_batch():
    model = RBFNetworkRegressor(kernel="thin_plate").fit(X, Y)
    queries = np.random.default_rng(4).normal(size=(7000, 3))
    alone = [model.predict(query[None])[0] for query in queries[::700]]
    assert_array_equal(model.predict(queries)[::700], alone)


@pytest.mark.parametrize("centers", ["all", "random"])
@pytest.mark.parametrize(
    ("kernel", "width"), [*((kernel, 1.0) for kernel in SHAPES), ("gaussian", "local")]
)
def test_influence_is_how_the_prediction_follows_each_target(kernel, width, centers):
    weights, columns = np.where(np.arange(40) % 7, WEIGHTS, 0), np.arange(9) % 2
    model = RBFNetworkRegressor(centers, kernel=kernel, width=width, alpha=0.1)
    contributions, base = model.fit(REPEATED, Y, weights)._influence(QUERIES, columns)
    assert_allclose(base, np.average(Y, axis=0, weights=weights)[columns])
    assert_allclose(contributions.sum(axis=1) + base, model.predict(QUERIES)[range(9), columns])
    assert not contributions[:, ::7].any()
    if width != "local":
        follows = model.fit(REPEATED, np.eye(40), weights).predict(QUERIES)
        assert_allclose(contributions, follows * (Y[:, columns] - base).T, atol=1e-7)
