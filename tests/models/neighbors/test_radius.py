"""The radius estimators, against a plain loop and against scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import (
    NearkinWarning,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    load,
    save,
)
from nearkin.models.neighbors.voting import neighborhoods
from nearkin.storage import UnsavableModelError
from tests.naive_knn import KINDS, WEIGHTINGS, parts_within, sample

X, QUERIES = sample("smooth", 0)
LABELS = np.arange(len(X)) % 3
RADII = {"smooth": 0.9, "lattice": 1.0, "rounded": 0.12, "copies": 0.6}
ignore_outliers = pytest.mark.filterwarnings("ignore:One or more samples", "ignore:Outlier label")


def fading(distances):
    return np.exp(-distances)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(neighborhoods, "BATCH_SIZE", 300)
    monkeypatch.setattr(neighborhoods, "PIECE_SIZE", 40)
    monkeypatch.setattr("nearkin.search.radius._HITS_PER_TASK", 100)


def expected_failures(estimator):
    reason = "a class's weight cannot win it a query that has none of its rows within the radius"
    return {"check_class_weight_classifiers": reason} if estimator.radius == 1 else {}


@ignore_outliers
@parametrize_with_checks(
    [
        RadiusNeighborsClassifier(outlier_label="most_frequent"),
        RadiusNeighborsRegressor(),
        RadiusNeighborsClassifier(30, weights="distance", ties="share"),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [
        (RadiusNeighborsClassifier, "weights", "Uniform"),
        (RadiusNeighborsClassifier, "ties", "bogus"),
        (RadiusNeighborsClassifier, "radius", "30"),
        (RadiusNeighborsRegressor, "weights", "Uniform"),
        (RadiusNeighborsRegressor, "radius", -1),
    ],
)
def test_a_parameter_set_after_the_fit_is_checked(estimator, name, value):
    model = estimator(30).fit(X, LABELS).set_params(**{name: value})
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        model.predict(QUERIES)


@pytest.mark.parametrize("ours", [RadiusNeighborsClassifier, RadiusNeighborsRegressor])
def test_defaults_are_scikit_learns(ours):
    assert getattr(neighbors, ours.__name__)().get_params().items() <= ours().get_params().items()


@ignore_outliers
@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [*WEIGHTINGS, fading])
def test_means_are_those_of_a_plain_loop(kind, weights):
    rows, new = sample(kind, 1)
    random = np.random.default_rng(2)
    y, own = random.normal(size=(len(rows), 2)), random.integers(0, 4, len(rows)) / 3
    model = RadiusNeighborsRegressor(RADII[kind], weights=weights).fit(rows, y, own)
    for queries in (new, None):
        parts = parts_within(rows, queries, RADII[kind], weights, own.take)
        totals = parts.sum(axis=1, keepdims=True)
        expected = parts @ y / np.where(totals > 0, totals, np.nan)
        assert_allclose(model.predict(queries), expected, atol=1e-12)


@ignore_outliers
@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [*WEIGHTINGS, fading])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0, 1: 3}])
def test_votes_are_those_of_a_plain_loop(kind, weights, class_weight):
    rows, new = sample(kind, 3)
    random = np.random.default_rng(4)
    y, own = random.integers(0, 3, len(rows)), random.integers(0, 4, len(rows)) / 3

    def own_weights(among):
        if class_weight == "balanced":
            return own[among] / np.bincount(y[among], own[among])[y[among]]
        return own[among] * [(class_weight or {}).get(label, 1) for label in y[among]]

    model = RadiusNeighborsClassifier(
        RADII[kind], weights=weights, outlier_label=-1, ties="share", class_weight=class_weight
    ).fit(rows, y, own)
    for queries in (new, None):
        votes = parts_within(rows, queries, RADII[kind], weights, own_weights) @ np.eye(3)[y]
        totals = votes.sum(axis=1)
        shares = model.predict_proba(queries)
        assert_allclose(shares, votes / np.where(totals > 0, totals, 1)[:, None], atol=1e-12)
        assert_array_equal(model.predict(queries), np.where(totals > 0, shares.argmax(axis=1), -1))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_predictions_are_scikit_learns(weights, outputs):
    y = np.column_stack([LABELS, X[:, 0] > 0])[:, :outputs].squeeze()
    ours, theirs = (
        each(0.8, weights=weights, outlier_label="most_frequent").fit(X, y)
        for each in (RadiusNeighborsClassifier, neighbors.RadiusNeighborsClassifier)
    )
    assert ours.outlier_label_ == theirs.outlier_label_
    for queries in (QUERIES, None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        for mine, other in zip(*(m.predict_proba(queries) for m in (ours, theirs)), strict=True):
            assert_allclose(mine, other)


@pytest.mark.parametrize(("ties", "winner"), [("first", "a"), ("share", "z")])
def test_a_tied_vote(ties, winner):
    model = RadiusNeighborsClassifier(50, ties=ties).fit([[1], [50]], ["z", "a"])
    assert model.predict([[0]]) == [winner]
    assert model.classes_[model.predict_proba([[0]]).argmax()] == winner


@pytest.mark.parametrize(("radius", "expected"), [(0, 1), (np.inf, 4)])
@pytest.mark.parametrize("weights", ["uniform", "gaussian", "tricube"])
def test_a_radius_of_zero_or_infinity(radius, expected, weights):
    model = RadiusNeighborsRegressor(radius, weights=weights).fit([[0], [0], [9]], [0, 2, 10])
    assert_allclose(model.predict([[0]]), [expected])


def test_a_function_sees_every_copy_in_ascending_order():
    seen = []

    def by_rank(distances):
        seen.append(distances.tolist())
        return np.broadcast_to(np.arange(distances.shape[1]) < 45, distances.shape)

    rows, y = np.tile([[2], [1]], (40, 1)), np.tile([9, 0], 40)
    assert_allclose(RadiusNeighborsRegressor(2, weights=by_rank).fit(rows, y).predict([[0]]), [1])
    assert seen == [[[1] * 40 + [2] * 40]]


def test_an_outlier_without_a_label_is_named():
    model = RadiusNeighborsClassifier().fit([[0], [1]], ["a", "b"])
    for ask in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match=r"samples \[1, 2\].*larger radius"):
            ask([[0], [7], [8]])


@pytest.mark.parametrize(
    ("classes", "label"),
    [
        (np.array(["a", "b"]), "unknown"),
        (np.array(["a", "b"], object), -1),
        (np.array([1, 2], np.uint8), -1),
        (np.array([1, 2], np.float32), -1),
        (np.array(["2020-01-01", "2021-01-01"], "M8[D]"), np.datetime64("1970-01-01")),
    ],
)
def test_a_label_that_is_no_class_comes_back_whole(classes, label):
    model = RadiusNeighborsClassifier(outlier_label=label).fit([[0], [5]], classes)
    with pytest.warns(NearkinWarning, match="not in training classes.*row 1"):
        assert list(model.predict([[0], [9]])) == [classes[0], label]
    model.set_params(outlier_label=classes[1]).fit([[0], [5]], classes)
    assert_array_equal(model.predict([[0], [9]]), classes, strict=True)


@pytest.mark.parametrize(
    ("y", "label", "error", "message"),
    [
        ([1, 2], "a", TypeError, "same kind"),
        ([1, 2], 0.5, TypeError, "same kind"),
        (["a", "b"], -1, TypeError, "same kind"),
        ([1, 2], [[5]], TypeError, "scalar"),
        ([1, 2], [1, 2], ValueError, "one for each output"),
    ],
)
def test_bad_outlier_labels(y, label, error, message):
    with pytest.raises(error, match=message):
        RadiusNeighborsClassifier(outlier_label=label).fit([[0], [5]], y)


def test_a_changed_outlier_label_is_not_saved(tmp_path):
    model = RadiusNeighborsClassifier(outlier_label=2).fit(X, LABELS)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").predict([[99, 99, 99]]) == [2]
    with pytest.raises(UnsavableModelError, match="outlier_label changed"):
        save(model.set_params(outlier_label=1), tmp_path / "model")


def test_a_radius_that_holds_every_row_does_not_cost_rows_times_queries(monkeypatch):
    monkeypatch.setattr("nearkin.search.radius._HITS_PER_TASK", 10_000)
    rows = np.random.default_rng(0).random((2000, 2))
    model = RadiusNeighborsRegressor(2, weights="gaussian", n_jobs=2).fit(rows, np.full(2000, 3))
    model.predict(rows[:20])
    tracemalloc.start()
    try:
        assert_allclose(model.predict(None), 3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(rows) ** 2
