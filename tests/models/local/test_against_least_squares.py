import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import KNeighborsRegressor, LocalRegressor
from nearkin.models.local import candidates, smoother
from nearkin.models.local.kth_smallest import kth_smallest
from tests import naive_local


def sample(n=120, columns=2, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.uniform(1, 4, (n, columns))
    y = np.sin(2 * X).sum(axis=1) + 0.2 * generator.standard_t(3, n)
    return X, y, generator.uniform(0.2, 3, n), generator.uniform(1, 4, (15, columns))


@pytest.mark.parametrize("kernel", naive_local.SHAPES)
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({"span": 0.41}, {"k": 49}), ({"n_neighbors": 30}, {"k": 30}), ({"bandwidth": 1.5},) * 2],
)
def test_fits_and_slopes(kernel, degree, ours, theirs):
    X, y, weights, queries = sample()
    model = LocalRegressor(degree=degree, kernel=kernel, **ours).fit(X, y, weights)
    right = naive_local.operators(X, queries, weights, degree=degree, kernel=kernel, **theirs) @ y
    assert_allclose(model.predict(queries), right[:, 0], atol=1e-10)
    if degree:
        assert_allclose(model.predict_gradient(queries), right[:, 1:3], atol=1e-9)


@pytest.mark.parametrize("iterations", [0, 1, 3])
@pytest.mark.parametrize(("columns", "degree"), [(1, 1), (2, 0), (3, 2), (9, 1)])
def test_robust_fits_and_standard_errors(iterations, columns, degree):
    X, y, weights, queries = sample(columns=columns)
    model = LocalRegressor(0.6, degree=degree, robust_iterations=iterations).fit(X, y, weights)
    *right, robust = naive_local.loess(X, y, queries, weights, iterations, k=72, degree=degree)
    assert_allclose(model.predict(queries, return_std=True), right, atol=1e-9)
    if iterations:
        assert_allclose(model.robust_weights_, robust, atol=1e-9)


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "cosine", "canberra", "mahalanobis"])
def test_other_distances(metric):
    X, y, weights, queries = sample(columns=3)
    extra = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else {}
    right = naive_local.hat(X, queries, weights, k=60, metric=metric, **extra) @ y
    model = LocalRegressor(0.5, metric=metric)
    assert_allclose(model.fit(X, y, weights).predict(queries), right, atol=1e-9)
    if metric in ("cityblock", "cosine"):
        model.fit(sparse.csr_array(X), y, weights)
        assert_allclose(model.predict(sparse.csr_array(queries)), right, atol=1e-9)


def test_precomputed_distances_and_a_kernel_function():
    X, y, weights, queries = sample()
    right = naive_local.hat(X, queries, weights, k=60, degree=0, kernel="triangular") @ y
    model = LocalRegressor(0.5, degree=0, kernel=lambda u: 1 - u, metric="precomputed")
    assert_allclose(model.fit(cdist(X, X), y, weights).predict(cdist(queries, X)), right)


def test_a_flat_kernel_of_degree_0_is_knn():
    X, y, _, queries = sample(400)
    model = LocalRegressor(n_neighbors=5, degree=0, kernel="uniform").fit(X, y)
    assert_allclose(model.predict(queries), KNeighborsRegressor(5).fit(X, y).predict(queries))


def test_a_span_above_1_widens_the_window_by_its_root():
    X, y, weights, queries = sample()
    width = 2 * cdist(queries[:1], X).max()
    right = naive_local.hat(X, queries[:1], weights, bandwidth=width) @ y
    assert_allclose(LocalRegressor(4).fit(X, y, weights).predict(queries[:1]), right)


def test_scaling_moves_distances_but_not_the_units_of_slopes():
    X, y, _, queries = sample()
    X, queries = X * [1, 1000], queries * [1, 1000]
    spread = X.std(axis=0, ddof=1)
    ours, right = LocalRegressor(scaling="standard").fit(X, y), LocalRegressor().fit(X / spread, y)
    assert_allclose(ours.predict(queries), right.predict(queries / spread))
    assert_allclose(
        ours.predict_gradient(queries), right.predict_gradient(queries / spread) / spread
    )


def test_the_penalty_is_a_ridge_on_the_slopes():
    X, y, weights, queries = sample(columns=3)
    X, queries = X * [1, 5, 0.1], queries * [1, 5, 0.1]
    model = LocalRegressor(1, kernel="uniform", alpha=0.3).fit(X, y, weights)
    moments = np.cov(np.column_stack([X, y]).T, aweights=weights, bias=True)
    spread, means = moments[:3, :3], np.average(X, axis=0, weights=weights)
    slopes = np.linalg.solve(spread + 0.3 * np.trace(spread) / 3 * np.eye(3), moments[:3, 3])
    right = np.average(y, weights=weights) + (queries - means) @ slopes
    assert_allclose(model.predict(queries), right)


@pytest.mark.parametrize("window", [{"span": 0.5}, {"n_neighbors": 9}, {"bandwidth": 1.2}])
def test_none_predicts_each_row_as_a_fit_without_it_would(window):
    X, y, weights, _ = sample(40)
    X[1] = X[0]
    model, right = LocalRegressor(**window), []
    for row in range(len(X)):
        others = np.arange(len(X)) != row
        right.append(model.fit(X[others], y[others], weights[others]).predict(X[[row]])[0])
    assert_allclose(model.fit(X, y, weights).predict(None), right, atol=1e-10)


def test_several_outputs_are_fitted_as_each_alone():
    X, y, weights, queries = sample()
    Y, model = np.column_stack([y, 1e6 * X[:, 0] ** 2]), LocalRegressor(degree=2)
    fits, errors = model.fit(X, Y, weights).predict(queries, return_std=True)
    slopes = model.predict_gradient(queries)
    assert_allclose(slopes[:, 1, 0], 2e6 * queries[:, 0])
    assert_allclose((fits[:, 0], errors[:, 0]), model.fit(X, y, weights).predict(queries, True))


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_influences_add_up_to_the_prediction(alpha):
    X, y, weights, queries = sample()
    Y, columns = np.column_stack([y, X[:, 0] ** 3]), np.arange(len(queries)) % 2
    collinear = LocalRegressor(0.4, degree=2, alpha=alpha).fit(np.c_[X, 2 * X[:, 0]], Y, weights)
    off_the_plane = np.c_[queries, queries[:, 1]]
    parts, base = collinear._influence(off_the_plane, columns)
    right = collinear.predict(off_the_plane)[np.arange(len(queries)), columns]
    assert_allclose(parts.sum(axis=1) + base, right, atol=1e-9)


def test_an_influence_is_the_rows_share_times_its_unusual_part():
    X, y, weights, queries = sample()
    model = LocalRegressor(0.5, robust_iterations=1).fit(X, y, weights)
    parts, base = model._influence(queries, np.zeros(len(queries), int))
    assert_allclose(base, np.average(y, weights=weights))
    shares = naive_local.hat(X, queries, weights * model.robust_weights_, k=60)
    assert_allclose(parts, shares * (y - base[0]), atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "settings",
    [
        {"span": 0.3},
        {"n_neighbors": 12},
        {"n_neighbors": 12, "kernel": "uniform", "p": 1},
        {"bandwidth": 0.1},
        {"bandwidth": 0.03, "kernel": "gaussian"},
    ],
)
@pytest.mark.filterwarnings("ignore:The local fit is unstable")
def test_every_way_to_find_candidates_gives_the_same_bits(monkeypatch, settings, seed):
    X, y, weights, queries = sample(700, 1 + seed % 2, seed)
    X = X.round(1) if seed > 1 else X
    weights[X[:, 0] < 1.4] = 0
    queries = np.vstack([queries, X[:200], queries * 5])
    model = LocalRegressor(n_jobs=2, **settings).fit(X, y, weights)
    monkeypatch.setattr(candidates, "PAIRS_PER_TILE", 4000)
    monkeypatch.setattr(smoother, "_STEPS_PER_TASK", 1000)
    quick = model.predict(queries), model.predict(None)
    assert_array_equal(model.predict(queries[:1]), quick[0][:1])
    monkeypatch.setattr(candidates, "can_narrow", lambda _: False)
    monkeypatch.setattr(smoother, "MAX_SORTED", 0)
    model.set_params(n_jobs=1)
    assert_array_equal(model.predict(queries), quick[0])
    assert_array_equal(model.predict(None), quick[1])


def test_narrowing_leaves_few_more_rows_than_the_span_holds():
    X, y, _, _ = sample(6000, 1)
    pairs = []
    fitted = LocalRegressor(0.1).fit(X, y)._smoother
    fitted.visit(X, lambda batch: pairs.append(batch.fits.hat.size))
    assert sum(pairs) < 2 * 600 * len(X)


@pytest.mark.parametrize("seed", range(6))
def test_the_kth_smallest_is_that_of_a_sort(seed):
    generator = np.random.default_rng(seed)
    lines = generator.random((30, 300 + seed)) ** [1, 40, -9][seed % 3]
    if seed > 2:
        lines = lines.round(1)
        lines[generator.random(lines.shape) < 0.3] = np.inf
    for k in (1, 2, 77, 250, lines.shape[1]):
        assert_array_equal(kth_smallest(lines, k), np.sort(lines)[:, k - 1])
