"""Choosing K over shards against choosing it on one machine."""

import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.metrics import make_scorer, median_absolute_error, r2_score
from sklearn.model_selection import ShuffleSplit

import nearkin
from nearkin import distributed
from tests.distributed.tables import assert_same, mixed_frame, rows_of_kind, sharded

pytestmark = pytest.mark.usefixtures("client")

FRAME, AMOUNTS = mixed_frame(150)
KINDS = np.digitize(AMOUNTS, [6.5, 8]).astype(str)
WEIGHTS = np.random.default_rng(1).random(150)
QUICK = {"n_neighbors": [9, 1, 4], "metric": "euclidean"}


def assert_same_choice(ours, local):
    assert ours.cv_results_.keys() == local.cv_results_.keys()
    assert ours.cv_results_["params"] == local.cv_results_["params"]
    for name, scores in local.cv_results_.items():
        if name.endswith("test_score"):
            np.testing.assert_allclose(ours.cv_results_[name], scores, rtol=1e-12, atol=1e-14)
    for name in ("best_params_", "best_index_", "n_splits_", "n_features_in_"):
        assert getattr(ours, name) == getattr(local, name)
    assert ours.best_score_ == pytest.approx(local.best_score_, rel=1e-12)


@pytest.mark.parametrize(
    ("task", "params", "extras"),
    [
        ("Classifier", {}, {}),
        ("Classifier", {**QUICK, "scoring": "neg_log_loss", "selection": "one_se"}, {}),
        (
            "Classifier",
            {**QUICK, "scoring": "balanced_accuracy", "class_weight": "balanced", "cv": 2},
            {"sample_weight": WEIGHTS},
        ),
        ("Classifier", {**QUICK, "scoring": "roc_auc_ovr"}, {}),
        ("Regressor", {**QUICK, "scaling": ["robust", None]}, {"sample_weight": WEIGHTS}),
        ("Regressor", {**QUICK, "cv": 2}, {"groups": np.arange(150) // 40}),
        ("Regressor", {**QUICK, "cv": ShuffleSplit(1, test_size=4, random_state=0)}, {}),
        ("Regressor", {**QUICK, "scoring": make_scorer(median_absolute_error)}, {}),
    ],
)
def test_scores_and_choice_on_a_raw_table(task, params, extras):
    name, y = f"KNeighbors{task}CV", KINDS if task == "Classifier" else AMOUNTS
    table = dd.from_pandas(FRAME, npartitions=2)
    ours = getattr(distributed, name)(**params).fit(table, y, **extras)
    local = getattr(nearkin, name)(**params).fit(FRAME, y, **extras)
    assert_same_choice(ours, local)
    queries = mixed_frame(20, seed=5)[0]
    assert_same(ours.predict(queries), local.predict(queries))


def test_an_array_of_copies_with_several_outputs():
    X, y = rows_of_kind("copies", 200), np.random.default_rng(2).integers(0, 2, (200, 2))
    ours = distributed.KNeighborsClassifierCV(**QUICK).fit(sharded(X), sharded(y))
    local = nearkin.KNeighborsClassifierCV(**QUICK).fit(X, y)
    assert_same_choice(ours, local)
    assert_same(ours.predict_proba(X[:9]), local.predict_proba(X[:9]))


def test_an_encoder_fitted_a_few_columns_at_a_time_is_the_same(monkeypatch):
    monkeypatch.setattr("nearkin.distributed.data.encoding._VALUES_PER_TASK", 300)
    table = dd.from_pandas(FRAME, npartitions=3)
    model = distributed.KNeighborsRegressorCV(**QUICK).fit(table, AMOUNTS)
    assert_same(model.best_estimator_.predict(table).compute(), model.predict(FRAME))
    assert model.score(table, AMOUNTS) == r2_score(AMOUNTS, model.predict(FRAME))
    ours, local = model.encoder_, nearkin.TableEncoder().fit(FRAME)
    assert_same(ours.get_feature_names_out(), local.get_feature_names_out())
    assert_same(ours.transform(FRAME), local.transform(FRAME))


def test_a_scorer_that_wants_the_rows_is_refused():
    model = distributed.KNeighborsRegressorCV(scoring=lambda estimator, X, y: 0.0)
    with pytest.raises(ValueError, match="make_scorer"):
        model.fit(dd.from_pandas(FRAME), AMOUNTS)


def test_rows_of_weight_zero_set_no_scale():
    frame, weights = FRAME.copy(), np.ones(150)
    frame.loc[[3, 140], ["size", "town"]], weights[[3, 140]] = (1e12, "Hay"), 0
    model = distributed.KNeighborsRegressorCV(9, metric="euclidean", cv=2)
    model.fit(dd.from_pandas(frame, npartitions=2), AMOUNTS, weights)
    local = nearkin.KNeighborsRegressorCV(9, metric="euclidean", cv=2)
    assert_same_choice(model, local.fit(frame, AMOUNTS, weights))
    without = nearkin.TableEncoder().fit(frame[weights > 0])
    assert_same(model.encoder_.transform(FRAME), without.transform(FRAME))


def test_extreme_values_are_placed_in_the_whole_table(monkeypatch):
    monkeypatch.setattr("nearkin.distributed.data.encoding._VALUES_PER_TASK", 200)
    X, y = np.split(np.random.default_rng(3).normal(size=(200, 3)), [2], axis=1)
    X[170, 1], y[150] = 1e9, 1e9
    model = distributed.KNeighborsRegressorCV(3, metric="euclidean", cv=2)
    with pytest.warns(nearkin.NearkinWarning) as caught:
        model.fit(sharded(X, [100]), y[:, 0])
    places = sorted((each.message.place, each.message.row) for each in caught)
    assert [(place.split(",")[0], row) for place, row in places] == [
        ("column 1", 170),
        ("the target", 150),
    ]


def test_a_negative_code_in_a_query_is_named_as_on_one_machine(monkeypatch):
    monkeypatch.setattr("nearkin.distributed.data.encoding._VALUES_PER_TASK", 200)
    X, y = np.split(np.random.default_rng(3).normal(0, 50_000, (200, 3)), [2], axis=1)
    X[:, 1] = np.abs(X[:, 1])
    params = {"n_neighbors": 3, "metric": "euclidean", "cv": 2}
    local = nearkin.KNeighborsRegressorCV(**params).fit(X, y[:, 0])
    model = distributed.KNeighborsRegressorCV(**params).fit(sharded(X, [100]), y[:, 0])
    X[20, 0] = X[170, 1] = -999
    with pytest.warns(nearkin.NearkinWarning, match="row 170 .* never negative") as expected:
        local.predict(X)
    with pytest.warns(nearkin.NearkinWarning) as caught:
        np.asarray(model.predict(sharded(X, [100])))
    assert [str(each.message) for each in caught] == [str(each.message) for each in expected]


def test_the_plain_regressor_names_a_missing_value_code_as_one_machine_does():
    X, y = np.split(np.random.default_rng(3).normal(size=(200, 3)), [2], axis=1)
    y[[50, 150]] = -99999
    with pytest.warns(nearkin.NearkinWarning, match="-99999 occurs 2 times") as local:
        nearkin.KNeighborsRegressor().fit(X, y[:, 0])
    with pytest.warns(nearkin.NearkinWarning) as remote:
        distributed.KNeighborsRegressor().fit(sharded(X, [100]), y[:, 0])
    assert [str(each.message) for each in remote] == [str(each.message) for each in local]
