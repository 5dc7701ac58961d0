"""The tuned kNN models on rows of weight 0, fill values and columns in the wrong order."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV, NearkinWarning, estimate_error


def sample():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(90, 2)), columns=["a", "b"])
    X["kind"] = random.choice(["u", "v"], 90)
    return X, (X.a + X.b + random.normal(0, 0.3, 90)).to_numpy(copy=True)


@pytest.mark.filterwarnings("ignore:No neighbour of some queries")
@pytest.mark.parametrize("metric", ["euclidean", "gower"])
@pytest.mark.parametrize(
    ("cv", "groups"), [(None, None), (3, None), (None, np.arange(90) // 3), (3, np.arange(90) // 3)]
)
@pytest.mark.parametrize("estimator", [KNeighborsRegressorCV, KNeighborsClassifierCV])
def test_masked_placeholders_set_no_scale_category_fold_or_choice(estimator, cv, groups, metric):
    (X, y), is_kept = sample(), np.arange(90) >= 7
    y = y > 0 if estimator is KNeighborsClassifierCV else np.where(is_kept, y, 1e20)
    X.loc[~is_kept, ["a", "b", "kind"]] = -999.0, np.nan, "masked"
    masked = estimator([1, 5, 15], metric=metric, cv=cv).fit(X, y, is_kept, groups)
    expected = estimator([1, 5, 15], metric=metric, cv=cv)
    expected.fit(X[7:], y[7:], None, None if groups is None else groups[7:])
    assert_allclose(masked.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert_allclose(masked.predict(X[7:]), expected.predict(X[7:]))
    assert len(masked.predict(None)) == 90


def test_a_scorer_without_weights_never_sees_a_masked_row():
    (X, y), first_scored = sample(), []

    def scorer(estimator, X, y):
        first_scored.append(X.index.min())
        return -np.std(estimator.predict(X) - y)

    with pytest.warns(NearkinWarning, match="takes no sample_weight"):
        KNeighborsRegressorCV([9], scoring=scorer).fit(X, y, np.arange(90) >= 7)
    assert min(first_scored) == 7


@pytest.mark.parametrize(
    "settings", [{}, {"cv": 4}, {"metric": "gower", "cv": 4}, {"scaling": ["robust", "minmax"]}]
)
def test_a_fill_value_is_named_once(settings):
    X, y = sample()
    X.loc[71, "b"] = 1e20
    with pytest.warns(NearkinWarning, match="column 'b', row 71 ") as caught:
        KNeighborsRegressorCV([3], **settings).fit(X, y)
    assert len(caught) == 1


def test_estimate_error_names_a_cell_once_and_as_the_whole_table_has_it():
    X, y = sample()
    X.loc[71, "b"], y[80] = 1e20, -1e6
    with pytest.warns(NearkinWarning) as caught:
        estimate_error(KNeighborsRegressorCV([3]), X, y)
    places = sorted(each.message.place.split(" (")[0] for each in caught)
    assert places == ["column 'b', row 71", "the target, row 80"]


def test_labels_that_differ_beyond_float64_stay_distinct():
    X = np.repeat([[0.0], [1.0], [2.0]], 10, axis=0)
    y = np.repeat(np.array([2**60, 2**60 + 1, 2**60 + 2], object), 10)
    model = KNeighborsClassifierCV([1])
    assert_array_equal(model.fit(X, y).predict(X), y)
    assert estimate_error(model, X[np.random.default_rng(0).permutation(30)], y).error > 0.3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "haversine"}, "latitude first"),
        ({"metric": "minkowski", "metric_params": {"w": pd.Series({"lat": 1, "lon": 9})}}, "order"),
        ({"metric": "gower", "metric_params": {"w": pd.Series({"lat": 1, "lon": 9})}}, "order"),
    ],
)
def test_names_that_contradict_the_order_of_the_columns_warn_once(settings, message):
    X = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["lon", "lat"])
    with pytest.warns(NearkinWarning, match=message) as caught:
        KNeighborsRegressorCV([3], cv=3, **settings).fit(X, X.lat)
    assert len(caught) == 1
