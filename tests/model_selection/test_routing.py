"""Groups and weights reach the estimators that tune themselves, with metadata routing on or off."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, estimate_error

RANDOM = np.random.default_rng(0)
GROUPS = np.arange(90) // 3
X = RANDOM.normal(size=(30, 2))[GROUPS] + RANDOM.normal(0, 0.01, (90, 2))
Y = (X[::3, 0] + RANDOM.normal(0, 0.7, 30) > 0)[GROUPS]


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


class Recording(KNeighborsClassifierCV):
    given = None

    def fit(self, X, y, sample_weight=None, groups=None):
        self.given.append(groups is not None and len(groups) == len(y))
        return super().fit(X, y, sample_weight, groups)


@pytest.fixture
def given(monkeypatch):
    monkeypatch.setattr(Recording, "given", [])
    return Recording.given


@pytest.mark.parametrize("request_", [{}, {"groups": True}, {"groups": "patient"}])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: make_pipeline("passthrough", make_pipeline(StandardScaler(), model)),
        lambda model: GridSearchCV(model, {"ties": ["share"]}, cv=KFold(2)),
        lambda model: GridSearchCV(model, {"ties": ["share"]}, cv=GroupKFold(2)),
    ],
)
def test_estimate_error_hands_groups_on(wrap, request_, given):
    model = Recording([1, 9], metric="euclidean").set_fit_request(**request_)
    estimate_error(wrap(model), X, Y, groups=GROUPS, cv=2)
    assert set(given) == {True}


def test_a_step_may_decline_groups(given):
    model = make_pipeline(Recording([1]).set_fit_request(groups=False))
    estimate_error(model, X, Y, groups=GROUPS, cv=2)
    assert set(given) == {False}


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        make_pipeline(nearkin.FeatureWeighter(), KNeighborsClassifierCV([1, 9])),
        make_pipeline(nearkin.AutoClassifier("knn", cv=2)),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 9]}, cv=GroupKFold(2)),
        make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=2)),
    ],
)
def test_routing_changes_no_estimate(model):
    routed = estimate_error(model, X, Y, groups=GROUPS, cv=2, scoring="roc_auc")
    with sklearn.config_context(enable_metadata_routing=False):
        assert routed == estimate_error(model, X, Y, groups=GROUPS, cv=2, scoring="roc_auc")


@pytest.mark.parametrize("scoring", [None, "f1"])
def test_a_pipeline_routes_weights_and_groups(scoring):
    weights, model = 1 + np.arange(90) % 4, KNeighborsClassifierCV([1, 9], scoring=scoring)
    pipeline = make_pipeline(sklearn.clone(model).set_fit_request(sample_weight=True))
    routed = pipeline.fit(X, Y, sample_weight=weights, groups=GROUPS)[0].cv_results_
    with sklearn.config_context(enable_metadata_routing=False):
        expected = model.fit(X, Y, weights, GROUPS).cv_results_
    assert_allclose(routed["mean_test_score"], expected["mean_test_score"])


def test_cross_validation_routes_groups_unasked(given):
    cross_val_score(Recording([1]), X, Y, cv=GroupKFold(2), params={"groups": GROUPS})
    assert given == [True, True]
