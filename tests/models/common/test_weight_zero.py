"""A fit with rows of weight 0 answers as the fit without them: SVC, RBF networks and loess."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier

import nearkin
from nearkin import SVC, LocalRegressor, RBFNetworkClassifier, RBFNetworkRegressor
from tests.storage.tampering import change

MODELS = [
    SVC(),
    SVC(kernel="poly", probability=True, class_weight="balanced"),
    SVC(kernel="linear", break_ties=True),
    SVC(kernel="precomputed", probability=True),
    SVC(kernel="laplace", class_weight={0: 0, 1: 1, 2: 2, 3: 1}),
    RBFNetworkClassifier(),
    RBFNetworkClassifier(metric="seuclidean", class_weight={0: 0, 1: 1, 2: 2, 3: 1}),
    RBFNetworkClassifier("kmeans", class_weight="balanced"),
    RBFNetworkRegressor(metric="mahalanobis", kernel="thin_plate"),
    RBFNetworkRegressor(metric="gower", kernel="laplace"),
    RBFNetworkRegressor(metric="precomputed"),
    RBFNetworkRegressor("grid", 27, width="local"),
    LocalRegressor(0.4, scaling="standard"),
    LocalRegressor("auto", alpha="auto", robust_iterations=2),
    LocalRegressor(n_neighbors=30, degree=2, metric="mahalanobis"),
    LocalRegressor(2.0, metric="gower"),
    LocalRegressor(0.3, degree=0, metric="precomputed"),
    LocalRegressor(bandwidth=0.7, scaling="minmax"),
]


def problem(model, seed):
    """X, y, weights, which rows count, X of those rows, and the queries for each X."""
    random = np.random.default_rng(seed)
    X, queries = random.normal(size=(110, 3)), random.normal(size=(25, 3)) / 2
    y = np.sin(X[:, 0]) + X[:, 1] + random.normal(0, 0.3, len(X))
    kept, weights = random.random(len(X)) < 0.7, random.uniform(0.5, 2, len(X))
    X[~kept] *= random.choice([0.1, 1, 1000], ((~kept).sum(), 1))
    y = np.where(kept, 1 + np.digitize(y, [-0.7, 0.7]) if is_classifier(model) else y, 0)
    if not isinstance(getattr(model, "class_weight", None), dict):
        weights[~kept] = 0
    if "precomputed" not in model.get_params().values():
        return X, y, weights, kept, X[kept], queries, queries
    measure = (lambda a, b: np.exp(-cdist(a, b))) if isinstance(model, SVC) else cdist
    X, queries = measure(X, X), measure(queries, X)
    return X, y, weights, kept, X[np.ix_(kept, kept)], queries, queries[:, kept]


def answers(model, queries):
    if isinstance(model, LocalRegressor):
        return np.column_stack(model.predict(queries, return_std=True))
    if hasattr(model, "predict_proba"):
        return np.column_stack([model.predict(queries), model.predict_proba(queries)[:, -3:]])
    return model.predict(queries)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_rows_of_weight_zero_change_nothing(model, seed, tmp_path):
    X, y, weights, kept, fewer, queries, fewer_queries = problem(model, seed)
    masked = clone(model).fit(X, y, weights)
    without = clone(model).fit(fewer, y[kept], weights[kept])
    expected = answers(without, fewer_queries)
    assert_allclose(answers(masked, queries), expected, atol=1e-6)
    nearkin.save(masked, tmp_path / "model")
    assert_allclose(answers(nearkin.load(tmp_path / "model"), queries), expected, atol=1e-6)
    if not isinstance(model, SVC):
        assert_allclose(answers(masked, None)[kept], answers(without, None), atol=1e-6)
        assert_allclose(answers(masked, None)[~kept], answers(masked, X[~kept]), atol=1e-6)
    if queries is fewer_queries:
        ours, theirs = masked.explain(queries[:3]), without.explain(queries[:3])
        assert_array_equal(ours["row"], np.flatnonzero(kept)[theirs["row"].to_numpy()])
        assert_allclose(ours["unusualness"], theirs["unusualness"])


@pytest.mark.parametrize("model", [SVC(probability=True), LocalRegressor(0.5)], ids=str)
def test_sparse_rows_of_weight_zero_change_nothing(model):
    X, y, weights, kept, fewer, queries, _ = problem(model, 0)
    masked = clone(model).fit(sparse.csr_array(X), y, weights)
    without = clone(model).fit(sparse.csr_array(fewer), y[kept], weights[kept])
    assert_allclose(answers(masked, queries), answers(without, queries), atol=1e-9)


def test_n_neighbors_may_exceed_the_rows_that_have_weight():
    X, y, weights, kept, fewer, queries, _ = problem(LocalRegressor(), 0)
    masked = LocalRegressor(n_neighbors=len(X)).fit(X, y, weights)
    without = LocalRegressor(n_neighbors=len(fewer)).fit(fewer, y[kept], weights[kept])
    assert_allclose(masked.predict(queries), without.predict(queries))


def test_an_older_file_still_counts_them_as_neighbors(tmp_path):
    model, path = LocalRegressor(0.5), tmp_path / "model"
    X, y, weights, *_, queries = problem(model, 0)
    nearkin.save(model.fit(X, y, weights), path)
    change(path, "model.state.skips_weight_zero", None)
    nearkin.save(nearkin.load(path), path)
    expected = model.fit(X, y, np.maximum(weights, 1e-200)).predict(queries)
    assert_allclose(nearkin.load(path).predict(queries), expected)
