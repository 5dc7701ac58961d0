import pickle
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import AutoClassifier, AutoRegressor, FeatureWeighter, NearkinWarning, estimate_error
from nearkin.auto.conformal import conformal_quantile
from nearkin.auto.folds import validation_folds
from nearkin.metric_learning.training_set import check_fit_input
from nearkin.preprocessing import read_table
from tests.metric_learning.test_weighter import table

PENGUINS = pl.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
@parametrize_with_checks(
    [AutoClassifier(cv=2), AutoRegressor(cv=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "copies of a row fall in several folds"
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def regressor():
    return AutoRegressor().fit(*table(500))


def test_the_error_is_near_the_noise(regressor):
    X, y = table(1000, seed=1)
    assert np.std(regressor.predict(X) - y) < 0.17
    assert sum(regressor.blend_.values()) == pytest.approx(1)
    assert max(regressor.weights_, key=regressor.weights_.get) == "wave"


def test_a_seed_repeats_and_the_batch_changes_nothing(regressor):
    X = table(30, seed=1)[0]
    expected = regressor.predict(X)
    assert_array_equal(AutoRegressor().fit(*table(500)).predict(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(X), expected)
    assert_allclose(regressor.predict(X.iloc[[7], ::-1]), expected[7], rtol=1e-12)


def test_intervals_cover_and_widen_for_unusual_rows(regressor):
    X, y = table(3000, seed=1)
    low, high = regressor.predict_interval(X).T
    is_covered = (low <= y) & (y <= high)
    assert 0.87 < is_covered.mean() < 0.94
    unusualness = regressor.explain(X, n=1)["unusualness"].to_numpy()
    assert is_covered[unusualness > np.quantile(unusualness, 0.75)].mean() > 0.83
    far = regressor.predict_interval(X[:50].assign(wave=40.0))
    assert np.diff(far).min() > 2 * np.median(high - low)


def test_probabilities_are_calibrated_and_sets_cover():
    random, errors, coverage = np.random.default_rng(0), [], []
    for _ in range(6):  # the coverage of one fit varies by two points
        X = random.normal(size=(2400, 3))
        truth = np.exp(1.5 * X) / np.exp(1.5 * X).sum(axis=1, keepdims=True)
        y = (random.random((2400, 1)) > truth.cumsum(axis=1)).sum(axis=1)
        model, X, y = AutoClassifier().fit(X[:400], y[:400]), X[400:], y[400:]
        errors.append(np.abs(model.predict_proba(X) - truth[400:]).mean())
        coverage.append(
            [model.predict_set(X, level)[range(2000), y].mean() for level in (0.8, 0.95)]
        )
    assert np.mean(errors) < 0.05
    assert_allclose(np.mean(coverage, axis=0), [0.8, 0.95], atol=0.02)
    assert (model.predict_set(X, 0.01).sum(axis=1) == 1).all()


def test_the_quantile_is_the_conformal_rank():
    assert conformal_quantile(np.arange(1.0, 20), 0.9) == 18
    with pytest.warns(NearkinWarning, match="at most 0.95"):
        assert conformal_quantile(np.arange(1.0, 20), 0.96) == np.inf
    with pytest.raises(ValueError, match="between 0 and 1"):
        conformal_quantile(np.arange(1.0, 20), 90)


def test_fifty_noise_columns_leave_the_penguins_under_four_percent():
    noise = np.random.default_rng(0).normal(size=(len(PENGUINS), 50))
    X = PENGUINS.drop("species").hstack(pl.DataFrame(noise))
    assert estimate_error(AutoClassifier(cv=3), X, PENGUINS["species"], cv=3).error < 0.04


def test_labels_by_coin_flip_give_an_error_near_a_half():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(100, 10)), random.integers(0, 2, 100)
    _, low, high = estimate_error(AutoClassifier(), X, y)
    assert low < 0.5 < high
    assert AutoClassifier().fit(X, y).predict_proba(X).max() < 0.8


@pytest.mark.parametrize("models", ["auto", "rbf", "knn", "local", "svm"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_give_back_the_class_score(models, n_classes):
    X, y = table(90)
    model = AutoClassifier(models, cv=2).fit(X, np.digitize(y, [0, 1][: n_classes - 1]))
    queries = table(6, seed=1)[0]
    lines = model.explain(queries, n=None).groupby("query")
    scores = model._scores(queries)[np.arange(6), model.predict(queries)]
    assert_allclose(lines.contribution.sum() + lines.base.first(), scores, atol=1e-8)


def test_a_skewed_target_is_modelled_and_explained_on_its_logarithm():
    X, y = table(1200)
    X.index, y = [f"house {at}" for at in range(1200)], np.exp(2 * y)
    model = AutoRegressor().fit(X[:300], y[:300])
    assert model.score_scale_ == "logarithm of the target"
    assert model.predict(X[300:]).mean() == pytest.approx(y[300:].mean(), rel=0.15)
    assert model.predict_interval(X[300:]).min() > 0
    lines = model.explain(X[300:301], n=None)
    assert_allclose(lines.target, pd.Series(y, X.index)[lines.row])
    score = lines.contribution.sum() + lines.base[0]
    assert np.exp(score) == pytest.approx(model.predict(X[300:301])[0], rel=0.1)


def test_far_out_a_prediction_stops_and_an_interval_that_overflows_warns():
    X = np.random.default_rng(0).normal(size=(80, 1))
    model = AutoRegressor("local", cv=2).fit(X, np.exp(3 * X[:, 0]))
    assert model.predict([[1000]]) < 100 * np.exp(3 * X).max()
    with pytest.warns(NearkinWarning, match="read as missing"):
        assert np.isfinite(model.predict([[0], [1e300]])).all()
    with (
        pytest.warns(NearkinWarning, match="read as missing"),
        pytest.warns(NearkinWarning, match="interval is infinite for 1 of 2 .* row 1,"),
    ):
        model.predict_interval([[0], [1e300]])


@pytest.mark.parametrize("placeholder", [-999, 1e12])
def test_the_targets_of_rows_without_weight_change_nothing(placeholder):
    X, y = table(80)
    y, weights = np.exp(2 * y), np.arange(80) % 8 > 0
    one, other = (
        AutoRegressor(cv=2).fit(X, targets, weights)
        for targets in (y, np.where(weights, y, placeholder))
    )
    assert_allclose(other.predict(X), one.predict(X))
    assert_allclose(other.predict_interval(X), one.predict_interval(X))


@pytest.mark.parametrize("model", [FeatureWeighter(), AutoRegressor("knn", cv=2)])
def test_weights_come_after_a_fit_under_the_frames_own_names(model, tmp_path):
    with pytest.raises(NotFittedError):
        _ = model.weights_
    X, y = table(40)
    names = [2020, 0, "7"]
    nearkin.save(model.fit(X.iloc[:, :3].set_axis(names, axis=1), y), tmp_path / "model")
    assert list(model.weights_) == names
    assert nearkin.load(tmp_path / "model").weights_ == model.weights_


def test_knn_alone_rests_on_a_few_rows():
    X, y = table(200)
    model = AutoRegressor(["knn"]).fit(X, y)
    lines = model.explain(table(1, seed=1)[0], n=None)
    assert len(lines) < 20
    assert_allclose(lines.contribution.sum() + lines.base[0], model.predict(table(1, seed=1)[0]))


def test_a_text_column_with_thousands_of_values_is_used():
    random = np.random.default_rng(0)
    shops = random.integers(0, 1000, 4000)
    X = pl.DataFrame({"shop": shops.astype(str), "size": random.normal(size=4000)})
    y = random.normal(size=1000)[shops] + X["size"].to_numpy() / 2
    model = AutoRegressor(["knn"]).fit(X[:3500], y[:3500])
    assert model.score(X[3500:], y[3500:]) > 0.75
    assert np.isfinite(model.predict(pl.DataFrame({"shop": ["new", None], "size": 0.0}))).all()


@pytest.mark.parametrize("n_rows", [2, 3, 5, 20])
def test_tiny_tables_with_a_lone_class(n_rows):
    X, y = table(n_rows)
    labels = ["lone", *np.where(y[1:] > 0, "high", "low")]
    model = AutoClassifier().fit(X, labels)
    assert "lone" in model.classes_
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(AutoRegressor().fit(X, y).predict_interval(X, 0.5)).all()


@pytest.mark.parametrize("scale", [1e-200, 0, 1e200])
def test_the_targets_units_do_not_matter(scale):
    X, y = table(60)
    expected = AutoRegressor(cv=2).fit(X, y).predict(X) * scale
    assert_allclose(AutoRegressor(cv=2).fit(X, y * scale).predict(X), expected, atol=0.02 * scale)


def test_balanced_classes_find_more_of_the_rare_one():
    random = np.random.default_rng(0)
    y = random.random(2400) < 0.07
    X = random.normal(size=(2400, 2)) + y[:, None]

    def recall(class_weight):
        model = AutoClassifier(class_weight=class_weight, cv=3).fit(X[:400], y[:400])
        return balanced_accuracy_score(y[400:], model.predict(X[400:]))

    assert recall("balanced") > recall(None) + 0.1


def test_a_class_without_weight_is_never_predicted():
    X, y = table(80)
    labels = np.digitize(y, [0, 1])
    model = AutoClassifier(["rbf", "svm"], class_weight={1: 0}, cv=2).fit(X, labels)
    assert set(model.predict(X)) == {0, 2}
    with pytest.raises(ValueError, match="Only one class has rows with a weight"):
        AutoClassifier().fit(X, labels, labels == 1)


@pytest.mark.parametrize("n_weighted", [2, 5])
def test_whole_groups_may_have_no_weight(n_weighted):
    (X, y), groups = table(120), np.arange(120) // 20
    model = AutoRegressor("knn", cv=6).fit(X, y, groups < n_weighted, groups)
    assert model.score(X[:40], y[:40]) > 0.3


@pytest.mark.parametrize("seen", [False, True])
def test_a_machine_is_not_credited_with_a_class_that_it_never_saw(seen):
    X, y = table(40)
    train, test = np.flatnonzero((y > 0) == seen), np.flatnonzero((y > 0) != seen)
    accuracies = []

    def accuracy(estimator, X, y):
        accuracies.append(np.mean(estimator.predict(X) == y))
        return accuracies[-1]

    AutoClassifier("svm", cv=[(train, test)], scoring=accuracy).fit(X, y > 0)
    assert set(accuracies) == {0}


@pytest.mark.parametrize(
    ("sizes", "n_folds"), [([2600] + [4] * 200, 5), ([3000] * 4, 4), ([100] * 130, 1)]
)
def test_a_large_table_holds_out_enough_groups(sizes, n_folds):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(groups), 1))
    checked = check_fit_input(read_table(X), X[:, 0], None, groups, is_classification=False)
    assert len(validation_folds(None, X, checked, seed=0)) == n_folds


def test_groups_keep_intervals_honest_for_new_groups():
    random, groups = np.random.default_rng(0), np.arange(2400) // 3
    X = random.normal(size=(800, 3))[groups] + random.normal(0, 0.01, (2400, 3))
    y = X[:, 0] + random.normal(size=800)[groups]

    def coverage(**given):
        low, high = AutoRegressor().fit(X[:600], y[:600], **given).predict_interval(X[600:]).T
        return np.mean((low <= y[600:]) & (y[600:] <= high))

    assert coverage(groups=groups[:600]) > 0.85 > 0.7 > coverage()


def test_a_splitter_and_a_scorer_are_followed():
    X, y = table(120)
    scored = []

    def prefers_the_worst(estimator, X, y):
        scored.append(X.index.tolist())
        return np.std(estimator.predict(X) - y)

    model = AutoRegressor(cv=TimeSeriesSplit(2), scoring=prefers_the_worst).fit(X, y)
    assert scored[0] == list(range(40, 120))
    assert (model.n_splits_, list(model.blend_.values())) == (2, [1])
    assert list(AutoClassifier(scoring="roc_auc", cv=2).fit(X, y > 0).classes_) == [False, True]


def test_a_spent_budget_leaves_one_fold_and_one_model(monkeypatch):
    monkeypatch.setattr("time.monotonic", count().__next__)
    model = AutoRegressor(time_budget=0.5).fit(*table(100))
    assert (model.n_splits_, len(model.blend_)) == (1, 1)
    assert AutoRegressor(time_budget=1e6).fit(*table(100)).n_splits_ == 5


def test_a_column_that_gives_away_the_target_is_named():
    X, y = table(200)
    with pytest.warns(NearkinWarning, match="'answer'"):
        AutoRegressor(["knn"], cv=2).fit(X.assign(answer=3 * y), y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ["svm"]}, "some of"),
        ({"models": []}, "some of"),
        ({"cv": LeaveOneOut()}, "number of folds"),
        ({"cv": [(np.arange(15), np.arange(10, 20))]}, "trains and tests on row 10"),
        ({"time_budget": 0}, "time_budget"),
        ({"scoring": "best"}, "not a valid scoring"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        AutoRegressor(**arguments).fit(*table(20))


def test_answers_stay_near_what_the_targets_allow():
    X = np.random.default_rng(0).normal(size=(120, 3))
    amounts = AutoRegressor(cv=2).fit(X, np.maximum(X[:, 0] + X[:, 1] + 0.5, 0))
    assert amounts.predict(X - 2).min() >= amounts.predict_interval(X).min() == 0
    growth = np.exp(2 * X[:, 0] + X[:, 1])
    assert AutoRegressor(cv=2).fit(X, growth).predict([[100, 0, 0]]) < 20 * growth.max()


def test_a_scorer_that_refuses_the_held_out_rows_is_set_aside_with_its_reason():
    X, y = table(60)
    labels = ["lone", *np.where(y[1:] > 0, "high", "low")]
    with pytest.warns(NearkinWarning, match="was not used.*number of classes"):
        AutoClassifier(cv=TimeSeriesSplit(2), scoring="neg_log_loss").fit(X, labels)


def test_equal_text_is_no_difference_where_it_stands_for_a_mean_target():
    generator = np.random.default_rng(0)
    shops = [None if at % 40 == 0 else f"shop {at % 40}" for at in range(120)]
    X = pl.DataFrame({"x": generator.normal(size=120), "shop": shops})
    model = AutoRegressor(["knn"], cv=2).fit(X, np.arange(120) % 40 + generator.normal(size=120))
    lines = model.explain(X[:10], n=None)
    names_shop = lines["differs_in"].str.contains("shop:").to_list()
    assert names_shop == [shops[a] != shops[b] for a, b in lines["query", "row"].rows()]
    assert not all(names_shop)
