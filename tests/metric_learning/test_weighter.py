import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import FeatureWeighter, KNeighborsRegressor, NearkinWarning, TableEncoder
from nearkin.metric_learning.feature_transform import fit_feature_transform
from nearkin.metric_learning.loss import LeaveOneOutLoss
from nearkin.metric_learning.training_set import check_fit_input
from nearkin.preprocessing import read_table


def table(count, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 5)), columns=["wave", "slope", *"abc"])
    frame["kind"], frame["hue"] = (random.choice(list("xyz"), count) for _ in range(2))
    frame["same"] = 1.0
    y = (
        np.sin(2 * frame.wave)
        + frame.slope / 2
        + (frame.kind == "x")
        + random.normal(0, 0.1, count)
    )
    frame.loc[::9, "a"] = np.nan
    return frame, y.to_numpy()


@parametrize_with_checks(
    [FeatureWeighter()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a row is predicted from its own copies"
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("groups", [None, np.arange(70) // 4], ids=["rows", "groups"])
def test_the_loss_is_that_of_refitting_and_its_gradient_matches_finite_differences(power, groups):
    random, (frame, y) = np.random.default_rng(1), table(70)
    checked = check_fit_input(read_table(frame), y, random.uniform(0.5, 2, 70), groups, False)
    training = checked.training.for_metric_learning()
    transform, rows = fit_feature_transform(training, np.random.RandomState(0))
    loss = LeaveOneOutLoss(transform, rows, training, np.arange(70), power)
    own, groups = training.weights, np.arange(70) if groups is None else groups
    y = y - np.average(y, weights=own)
    y /= np.sqrt(np.average(y**2, weights=own))

    def by_refitting(logs):
        weights = np.exp(logs[transform.sources])
        distances = cdist(rows, rows, "minkowski", p=power, w=weights)
        kernel = 1 + (np.exp(-distances) if power == 1 else (1 + distances**2) ** -0.5)
        residuals = np.empty(70)
        for out in np.equal.outer(np.unique(groups), groups):
            system = kernel[~out][:, ~out] + np.diag(np.exp(logs[-1]) / own[~out])
            residuals[out] = y[out] - kernel[out][:, ~out] @ np.linalg.solve(system, y[~out])
        return np.log(np.mean(own * residuals**2) + 0.003)

    logs = random.normal(-2, 0.5, 9)
    value, d_columns, d_alpha = loss(np.exp(logs[:-1]), np.exp(logs[-1]))
    assert_allclose(value, by_refitting(logs), rtol=1e-5)
    steps = 1e-5 * np.eye(9)
    gradient = [(by_refitting(logs + step) - by_refitting(logs - step)) / 2e-5 for step in steps]
    assert_allclose([*d_columns, d_alpha], gradient, atol=1e-5)


@pytest.mark.parametrize("as_classes", [False, True])
def test_columns_that_matter_outweigh_the_others_under_their_own_names(as_classes):
    frame, y = table(400)
    weights = FeatureWeighter().fit(frame, y > 0.3 if as_classes else y).weights_
    assert list(weights) == list(frame)
    assert (weights["wave"], weights["same"]) == (1, 0)
    assert min(weights["slope"], weights["kind"]) > 2 * max(
        weights[name] for name in [*"abc", "hue"]
    )


@pytest.mark.parametrize("select", ["forward", "backward"])
def test_selection_keeps_just_the_columns_that_matter(select):
    frame, y = table(500)
    weighter = FeatureWeighter(select).set_output(transform="pandas")
    assert list(weighter.fit_transform(frame, y)) == ["wave", "slope", "kind=x", "kind=y", "kind=z"]


def test_the_learned_distance_halves_the_error_of_knn():
    def error(first_step):
        pipeline = make_pipeline(first_step, KNeighborsRegressor())
        return 1 - cross_val_score(pipeline, *table(300), cv=3).mean()

    assert error(FeatureWeighter()) < error(TableEncoder()) / 2


def test_a_column_that_only_names_the_group_loses_its_weight_under_groups():
    random, groups = np.random.default_rng(0), np.arange(300) // 10
    X = np.column_stack([random.normal(size=30)[groups], random.normal(size=300)])
    y = X[:, 1] + random.normal(size=30)[groups]
    assert FeatureWeighter().fit(X, y).weights_[0] == 1
    assert FeatureWeighter().fit(X, y, groups=groups).weights_[1] == 1


def test_no_row_sees_its_own_target_in_a_column_of_many_values():
    random = np.random.default_rng(0)
    frame, y = (
        pd.DataFrame({"town": random.integers(0, 400, 1000).astype(str)}),
        random.normal(size=1000),
    )
    coordinates = FeatureWeighter().fit_transform(frame, y)
    assert coordinates.shape == (1000, 1)
    assert abs(np.corrcoef(coordinates[:, 0], y)[0, 1]) < 0.1


def test_one_huge_value_does_not_flatten_its_column():
    X = np.linspace(0, 1, 200)[:, None]
    y = np.sin(6 * X[:, 0])
    X[-1] = 1e12
    with pytest.warns(NearkinWarning, match="row 199 "):
        assert np.ptp(FeatureWeighter().fit_transform(X, y)[:-1]) > 0.5


@pytest.mark.parametrize(("offset", "task"), [(0.0, "classification"), (2020, "regression")])
def test_the_task_follows_the_targets_values_and_not_their_dtype(offset, task):
    frame, y = table(60)
    y = np.digitize(y, [0, 1]) + offset
    expected = FeatureWeighter(task=task).fit(frame, y).weights_
    assert FeatureWeighter().fit(frame, y).weights_ == expected
