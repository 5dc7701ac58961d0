import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from nearkin import LocalRegressor, NearkinWarning

GRID = np.arange(30.0)[:, None]


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", ["tricube", "gaussian", "uniform", lambda u: 1 - u])
def test_at_zero_width_all_rows_at_distance_0_weigh_alike(degree, kernel):
    model = LocalRegressor(0.3, degree=degree, kernel=kernel)
    model.fit(np.repeat([0, 1, 2], 10)[:, None], np.arange(30))
    assert_allclose(model.predict([[0], [1], [2]]), [4.5, 14.5, 24.5])


def test_rows_that_all_lie_on_the_edge_weigh_alike():
    model = LocalRegressor(0.3).fit(np.repeat([0, 1, 2], 10)[:, None], np.arange(30))
    assert_allclose(model.predict([[0.5], [0.1], [7]]), [9.5, 4.5, 24.5])


def test_many_copies_of_few_values():
    x = np.arange(60_000) % 3
    model = LocalRegressor(n_neighbors=5).fit(x[:, None], 10.0 * x + np.arange(60_000) % 2)
    assert_allclose(model.predict(x[:, None]), 10 * x + 0.5)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-200), (0, 1e200)])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_a_polynomial_is_reproduced_near_and_far(degree, offset, unit):
    def polynomial(points):
        a, b = points.T
        return 3 + (degree > 0) * (2 * a - b) + (degree > 1) * (a * a - 3 * a * b + b * b / 2)

    X = np.random.default_rng(0).integers(-500, 500, (80, 2)) / 64
    queries = np.vstack([X[:5], [[0.25, 1], [3000, -9000]]])
    model = LocalRegressor(0.4, degree=degree).fit(X * unit + offset, polynomial(X))
    assert_allclose(model.predict(queries * unit + offset), polynomial(queries), rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_extreme_targets(unit):
    y = np.sin(GRID[:, 0])
    model = LocalRegressor("auto", robust_iterations=1)
    right = np.array(model.fit(GRID, y).predict(GRID, return_std=True))
    assert_allclose(model.fit(GRID, y * unit).predict(GRID, return_std=True), right * unit, 1e-7)


def test_collinear_columns_share_their_slope_and_a_constant_one_has_none():
    X = np.column_stack([GRID, 2 * GRID, np.full(30, 0.1)])
    for degree in (1, 2):
        model = LocalRegressor(degree=degree).fit(X, 6 * GRID[:, 0])
        assert_allclose(model.predict([[4.5, 9, 50]]), [27])
        assert_allclose(model.predict_gradient([[4.5, 9, 50]]), [[3, 1.5, 0]], atol=1e-9)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("span", [0.08, 0.5])
def test_the_order_of_rows_and_of_one_hot_columns_does_not_matter(degree, span):
    generator = np.random.default_rng(1)
    X = np.c_[generator.random((120, 2)), np.eye(4)[generator.integers(0, 4, 120)] * 0.3]
    y = X @ generator.normal(size=6) + generator.normal(0, 0.1, 120)
    queries, rows, columns = (
        generator.random((20, 6)),
        generator.permutation(120),
        [4, 1, 5, 3, 0, 2],
    )
    model = LocalRegressor(span, degree=degree)
    right = model.fit(X, y).predict(queries)
    shuffled = model.fit(X[rows][:, columns], y[rows]).predict(queries[:, columns])
    assert_allclose(shuffled, right, rtol=1e-5)


def test_too_few_rows_lower_the_degree():
    X, y = [[0], [1], [5], [9]], [0, 2, 50, 70]
    assert_allclose(LocalRegressor(n_neighbors=3, degree=2).fit(X, y).predict([[0.25]]), [0.5])
    assert_allclose(LocalRegressor(n_neighbors=2, degree=2).fit(X, y).predict([[0.75]]), [2])
    assert_allclose(LocalRegressor(n_neighbors=1, degree=2).fit(X, y).predict([[4]]), [50])


@pytest.mark.parametrize("kernel", ["tricube", "uniform", "gaussian"])
def test_beyond_the_bandwidth_the_nearest_row_answers(kernel):
    model = LocalRegressor(bandwidth=2, kernel=kernel).fit(GRID, GRID[:, 0] ** 2)
    assert_allclose(model.predict([[-1e4], [1e6]]), [0, 29**2], atol=1e-9)


def test_rows_without_weight_give_way_to_rows_that_have_some():
    weights = np.abs(GRID[:, 0] - 15) > 8
    model = LocalRegressor(0.5).fit(GRID, np.where(weights, 2 * GRID[:, 0], -999), weights)
    assert_allclose(model.predict([[15], [14]]), [30, 28])


def test_robust_iterations_shed_an_outlier_from_an_exact_line():
    y = 2 * GRID[:, 0]
    y[12] = 500
    model = LocalRegressor(0.3, robust_iterations=4).fit(GRID, y)
    assert_allclose(model.predict(GRID), 2 * GRID[:, 0], atol=1e-8)
    assert model.robust_weights_[12] == 0


def test_a_fit_beyond_float64_names_the_query():
    model = LocalRegressor(degree=2).fit(GRID, GRID[:, 0] ** 2)
    with pytest.raises(ValueError, match="row 1 of the queries is too large"):
        model.predict([[1], [1e200]])


def test_a_fit_through_all_rows_has_no_standard_errors():
    model = LocalRegressor(n_neighbors=2).fit(GRID, np.sin(GRID[:, 0]))
    with pytest.warns(NearkinWarning, match="passes through every training row"):
        assert np.isnan(model.predict(GRID, return_std=True)[1]).all()


def test_a_query_out_of_all_reach_gets_a_warning_and_the_mean():
    X = np.column_stack([GRID, -GRID])
    X[3, 1] = np.nan
    model = LocalRegressor(degree=0, metric="nan_euclidean").fit(X, GRID[:, 0])
    with pytest.warns(NearkinWarning, match="infinitely far"):
        assert_allclose(model.predict([[np.nan, np.nan]]), [14.5])


def test_under_gower_categories_choose_the_neighbors_and_numbers_have_slopes():
    x, kinds = np.tile(GRID[:, 0], 2), np.repeat(["up", "down"], 30)
    table = pl.DataFrame({"kind": kinds, "x": x})
    model = LocalRegressor(0.2, metric="gower").fit(table, np.where(kinds == "up", x, -3 * x))
    queries = pl.DataFrame({"kind": ["down", "up"], "x": [4.5, 20.5]})
    assert_allclose(model.predict(queries), [-13.5, 20.5])
    assert_allclose(model.predict_gradient(queries), [[0, -3], [0, 1]])


def test_a_long_run_of_exact_zeros_does_not_make_outliers_of_all_other_rows():
    x = np.arange(120.0)[:, None]
    y = np.r_[np.zeros(90), np.random.default_rng(0).normal(5, 0.3, 30)]
    y[[20, 110]] = 40
    model = LocalRegressor(n_neighbors=15, robust_iterations=3).fit(x, y)
    fits, errors = model.predict([[20], [104], [110]], return_std=True)
    assert_allclose(fits, [0, 5, 5], atol=0.3)
    assert not model.robust_weights_[[20, 110]].any()
    assert np.all((errors > 0.01) & (errors < 1))
