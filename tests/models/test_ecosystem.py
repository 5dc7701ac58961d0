"""Our estimators inside other libraries' tools give what scikit-learn's own give there."""

import pickle

import numpy as np
import pytest
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification
from sklearn.manifold import TSNE, Isomap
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
