"""Our estimators inside other libraries' tools give what scikit-learn's own give there."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin

X, Y = make_classification(120, 4, weights=[0.75], flip_y=0.1, random_state=0)
LIBRARIES = (nearkin, neighbors)
PREDICTORS = {
    "KNeighborsClassifier": {"n_neighbors": [1, 3, 7]},
    "KNeighborsRegressor": {"n_neighbors": [1, 3, 7]},
    "RadiusNeighborsClassifier": {"radius": [3.0, 4.0]},
    "RadiusNeighborsRegressor": {"radius": [3.0, 4.0]},
}

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")


@pytest.mark.parametrize("name", PREDICTORS)
def test_a_pipeline_in_a_grid_search_on_two_processes(name):
    grid = {**PREDICTORS[name], "weights": ["uniform", "distance"]}
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), getattr(library, name)()),
            {f"{name.lower()}__{key}": values for key, values in grid.items()},
            cv=3,
            n_jobs=2,
            error_score="raise",
        ).fit(X, Y.astype(float))
        for library in LIBRARIES
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (nearkin.NearestNeighbors(n_neighbors=2), "kneighbors_graph"),
        (nearkin.KNeighborsClassifier(3, ties="share"), "predict_proba"),
        (nearkin.KNeighborsRegressor(3, p=1), "predict"),
        (nearkin.RadiusNeighborsClassifier(0.3, outlier_label=1), "predict_proba"),
        (nearkin.RadiusNeighborsRegressor(2, weights="tricube"), "predict"),
        (nearkin.KNeighborsTransformer(n_neighbors=2), "transform"),
        (nearkin.RadiusNeighborsTransformer(radius=0.5), "transform"),
    ],
)
def test_a_clone_and_a_pickle_answer_alike(model, method):
    fitted = clone(model).fit(X, Y)
    expected = getattr(fitted, method)(X + 0.2)
    for twin in (clone(fitted).fit(X, Y), pickle.loads(pickle.dumps(fitted))):
        assert twin.get_params() == model.get_params()
        assert abs(getattr(twin, method)(X + 0.2) - expected).max() == 0


def test_a_radius_graph_feeds_dbscan():
    expected = DBSCAN(0.5, min_samples=4).fit_predict(X)
    assert len(set(expected)) > 2
    clustering = DBSCAN(0.5, min_samples=4, metric="precomputed")
    chain = make_pipeline(nearkin.RadiusNeighborsTransformer(radius=0.5), clustering)
    assert_array_equal(chain.fit_predict(X), expected)
    graph = nearkin.radius_neighbors_graph(X, 0.5, mode="distance", include_self=True)
    assert_array_equal(clustering.fit_predict(graph), expected)


def test_a_knn_graph_feeds_tsne():
    settings = {"perplexity": 5, "init": "random", "max_iter": 250, "random_state": 0}
    graph = nearkin.KNeighborsTransformer(n_neighbors=16).fit_transform(X[:40])
    embedded = TSNE(metric="precomputed", **settings).fit_transform(graph)
    assert_allclose(embedded, TSNE(**settings).fit_transform(X[:40]), atol=1e-5)


def test_a_knn_graph_feeds_isomap():
    direct = Isomap(n_neighbors=12, eigen_solver="dense")
    chain = make_pipeline(
        nearkin.KNeighborsTransformer(n_neighbors=12),
        clone(direct).set_params(metric="precomputed"),
    )
    assert_allclose(chain.fit_transform(X), direct.fit_transform(X), atol=1e-9)
    assert_allclose(chain.transform(X + 0.1), direct.transform(X + 0.1), atol=1e-9)


@pytest.mark.parametrize(
    ("sampler", "arguments"),
    [
        (SMOTE, ["k_neighbors"]),
        (BorderlineSMOTE, ["k_neighbors", "m_neighbors"]),
        (ADASYN, ["n_neighbors"]),
    ],
)
def test_our_search_serves_imbalanced_learn(sampler, arguments):
    ours, theirs = (
        sampler(**dict.fromkeys(arguments, library.NearestNeighbors(n_neighbors=6)), random_state=0)
        for library in LIBRARIES
    )
    rows, labels = ours.fit_resample(X, Y)
    assert any(
        isinstance(getattr(ours, name, 0), nearkin.NearestNeighbors) for name in ("nn_k_", "nn_")
    )
    assert len(rows) > len(X)
    assert_array_equal(np.column_stack([rows, labels]), np.column_stack(theirs.fit_resample(X, Y)))


@pytest.mark.parametrize(
    "transformer",
    [nearkin.KNeighborsTransformer(n_neighbors=7), nearkin.RadiusNeighborsTransformer(radius=4.0)],
)
def test_one_graph_serves_a_grid_search_over_k(transformer):
    def search(model, name):
        grid = {name: [1, 3, 7]}
        return GridSearchCV(model, grid, cv=3, n_jobs=2, error_score="raise").fit(X, Y).cv_results_

    chain = make_pipeline(transformer, nearkin.KNeighborsClassifier(metric="precomputed"))
    assert_allclose(
        search(chain, "kneighborsclassifier__n_neighbors")["mean_test_score"],
        search(neighbors.KNeighborsClassifier(), "n_neighbors")["mean_test_score"],
    )


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_tf_idf_with_100_000_columns_stays_sparse(metric, algorithm):
    words = np.random.default_rng(0).zipf(1.1, (500, 60))
    documents = [" ".join(f"w{word}" for word in document) for document in words]
    counts = HashingVectorizer(n_features=100_000, alternate_sign=False, norm=None)
    table = make_pipeline(counts, TfidfTransformer()).fit_transform(documents)
    rows, queries, labels = table[:400], table[400:], np.arange(400) % 3

    def answers(library):
        model = library.KNeighborsClassifier(metric=metric, algorithm=algorithm, n_jobs=1)
        model = pickle.loads(pickle.dumps(model.fit(rows, labels)))
        return *model.kneighbors(queries), model.predict_proba(queries), model.predict(None)

    for ours, theirs in zip(answers(nearkin), answers(neighbors), strict=True):
        assert_allclose(ours, theirs)
    tracemalloc.start()  # only now, when all is compiled
    try:
        answers(nearkin)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6  # dense, the queries alone take 80 MB and the rows 320 MB


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "haversine", "canberra"])
def test_ball_tree_and_leaf_size_change_no_answer(metric):
    rows = np.random.default_rng(0).integers(40, size=(600, 2)) / 40  # with ties and copies

    def answers(**settings):
        model = nearkin.NearestNeighbors(radius=0.1, metric=metric, **settings).fit(rows)
        return *model.kneighbors(), *map(np.concatenate, model.radius_neighbors())

    expected = answers(algorithm="brute")
    theirs = neighbors.NearestNeighbors(algorithm="ball_tree", metric=metric).fit(rows)
    assert_allclose(expected[0], theirs.kneighbors()[0])
    for leaf_size in (1, 30, 1000):
        found = answers(algorithm="ball_tree", leaf_size=leaf_size)
        for one, other in zip(found, expected, strict=True):
            assert_array_equal(one, other)


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "ball_tree", "brute"])
def test_a_distance_metric_object_goes_with_each_of_scikit_learns_algorithms(algorithm):
    settings = {"metric": DistanceMetric.get_metric("minkowski", p=3), "algorithm": algorithm}
    ours = nearkin.NearestNeighbors(**settings).fit(X)
    assert_allclose(ours.kneighbors(), neighbors.NearestNeighbors(p=3).fit(X).kneighbors())


def lenders(metric):
    estimator = nearkin.RadiusNeighborsTransformer(metric=metric).fit(X)
    return [estimator, neighbors.KDTree(X, metric=metric), neighbors.BallTree(X, metric=metric)]


def test_fit_takes_the_rows_of_an_estimator_or_a_tree():
    expected = neighbors.KNeighborsRegressor(p=1).fit(X, Y).predict(X + 0.1)
    model = nearkin.KNeighborsRegressor(p=1)
    for fitted_source in [*lenders("manhattan"), model]:
        assert_allclose(model.fit(fitted_source, Y).predict(X + 0.1), expected)
        assert model.n_features_in_ == 4


def test_borrowed_rows_keep_their_column_names_and_categories():
    table = pd.DataFrame({"kneighbors": [20, 30, 60], "query_radius": ["x", "y", "x"]})
    fitted_source = nearkin.NearestNeighbors(metric="gower").fit(table)
    model = nearkin.NearestNeighbors(n_neighbors=3, metric="gower").fit(fitted_source)
    assert list(model.feature_names_in_) == list(table)
    query = pd.DataFrame({"kneighbors": [28], "query_radius": ["x"]})
    assert_allclose(model.kneighbors(query)[0], [[0.1, 0.4, 0.525]])


def test_a_lender_must_be_fitted_ours_and_of_the_same_distance():
    model = nearkin.NearestNeighbors()
    for fitted_source in lenders("chebyshev"):
        with pytest.raises(ValueError, match="another distance"):
            model.fit(fitted_source)
    with pytest.raises(ValueError, match="another distance"):
        nearkin.NearestNeighbors(p=3).fit(nearkin.NearestNeighbors(p=4).fit(X))
    with pytest.raises(NotFittedError):
        model.fit(nearkin.NearestNeighbors())
    with pytest.raises(TypeError, match="another library"):
        nearkin.kneighbors_graph(neighbors.NearestNeighbors().fit(X), 3)
