"""The estimators as scikit-learn's users know them, and what they say to bad input."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, load, save
from nearkin.models.neighbors.voting import neighborhoods
from tests.naive_knn import sample

X, QUERIES = sample("smooth", 0)
LABELS = np.arange(len(X)) % 3
ESTIMATORS = [NearestNeighbors, KNeighborsClassifier, KNeighborsRegressor]


def expected_failures(estimator):
    reason = "a weight multiplies a row's vote, while a repeated row takes further places"
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore:No neighbour of some queries")
@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        KNeighborsClassifier(weights="tricube", ties="share"),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", ESTIMATORS)
def test_defaults_are_scikit_learns(ours):
    theirs = getattr(neighbors, ours.__name__)()
    assert theirs.get_params().items() <= ours().get_params().items()


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_predictions_are_scikit_learns(weights, outputs):
    y = np.column_stack([LABELS, X[:, 0] > 0])[:, :outputs].squeeze()
    ours = KNeighborsClassifier(4, weights=weights, p=1).fit(X, y)
    theirs = neighbors.KNeighborsClassifier(4, weights=weights, p=1).fit(X, y)
    for queries in (QUERIES, None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        for mine, other in zip(*(m.predict_proba(queries) for m in (ours, theirs)), strict=True):
            assert_allclose(mine, other)
    ours = KNeighborsRegressor(weights=weights).fit(X, X[:, :outputs])
    theirs = neighbors.KNeighborsRegressor(weights=weights).fit(X, X[:, :outputs])
    assert_allclose(ours.predict(QUERIES), theirs.predict(QUERIES), strict=True)
    assert ours.score(None, X[:, :outputs]) == pytest.approx(theirs.score(None, X[:, :outputs]))


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "ball_tree", "scan", "brute"])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_neighbours_and_graphs_are_scikit_learns(algorithm, queries, monkeypatch):
    monkeypatch.setattr(neighborhoods, "BATCH_SIZE", 50)
    ours = NearestNeighbors(algorithm=algorithm).fit(X)
    theirs = neighbors.NearestNeighbors().fit(X)
    assert ours.effective_metric_ == theirs.effective_metric_
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries))
    assert_array_equal(ours.kneighbors(queries, 2, False), theirs.kneighbors(queries, 2, False))
    found = (model.radius_neighbors(queries, sort_results=True) for model in (ours, theirs))
    for mine, other in zip(*found, strict=True):
        assert (mine.shape, mine.dtype) == (other.shape, other.dtype)
        assert list(map(len, mine)) == list(map(len, other))
        assert_allclose(np.concatenate(mine), np.concatenate(other))
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            mine, other = (getattr(model, method)(queries, mode=mode) for model in (ours, theirs))
            assert type(mine) is type(other)
            assert_allclose(mine.toarray(), other.toarray())


def test_the_model_says_which_index_it_took():
    assert NearestNeighbors(algorithm="ball_tree").fit(X).algorithm_ == "kd_tree"
    assert NearestNeighbors(algorithm="scan").fit(X).algorithm_ == "scan"


def test_each_query_may_have_its_own_radius_and_the_boundary_counts():
    rows = NearestNeighbors().fit([[0], [1], [3]]).radius_neighbors([[0], [0]], [1, 3], False)
    assert [each.tolist() for each in rows] == [[0, 1], [0, 1, 2]]


def test_each_output_has_its_own_class_weights():
    y = np.column_stack([LABELS, X[:, 0] > 1])
    for together, apart in [("balanced", ["balanced"] * 2), ([{0: 3}, {1: 2}], [{0: 3}, {1: 2}])]:
        shares = KNeighborsClassifier(class_weight=together).fit(X, y).predict_proba(QUERIES)
        for output, class_weight in enumerate(apart):
            single = KNeighborsClassifier(class_weight=class_weight).fit(X, y[:, output])
            assert_array_equal(shares[output], single.predict_proba(QUERIES))


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_later_edits_pickling_and_refitting_keep_the_answers(estimator, tmp_path):
    rows, y, weights = X.copy(), LABELS.astype(float), np.linspace(1, 2, len(X))
    model = estimator(ties="share").fit(rows, y, weights)
    expected = model.predict(QUERIES)
    rows[:], y[:], weights[:] = 0, 0, 0
    assert_array_equal(model.predict(QUERIES), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(QUERIES), expected)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(QUERIES), expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames_and_text_labels(library):
    frame = library.DataFrame({"a": [0.0, 1.0, 9.0], "b": [0, 0, 1]})
    model = KNeighborsClassifier(1).fit(frame, library.Series(["x", "y", "z"]))
    assert model.predict(frame).tolist() == ["x", "y", "z"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(np.zeros((1, 2)))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_values_are_named_by_row_and_column(estimator, value, word, monkeypatch):
    monkeypatch.setattr(neighborhoods, "BATCH_SIZE", 50)
    bad = X.copy()
    bad[41, 2] = value
    with pytest.raises(ValueError, match=f"{word}.*row 41, column 2"):
        estimator().fit(bad, LABELS)
    model = estimator().fit(X, LABELS)
    with pytest.raises(ValueError, match=f"{word}.*row 41, column 2"):
        getattr(model, "predict", model.kneighbors)(bad)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_empty_input_and_a_wrong_column_count(estimator):
    with pytest.raises(ValueError, match="0 sample"):
        estimator().fit(X[:0], LABELS[:0])
    model = estimator().fit(X, LABELS)
    ask = getattr(model, "predict", model.kneighbors)
    with pytest.raises(ValueError, match="0 sample"):
        ask(X[:0])
    with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
        ask(X[:, :2])


@pytest.mark.parametrize(
    ("model", "y", "sample_weight", "message"),
    [
        (KNeighborsRegressor(), [1, np.nan, 2], None, "y contains NaN.*row 1"),
        (KNeighborsRegressor(), [1, 2], None, "3 rows and 2 targets"),
        (KNeighborsRegressor(), list("abc"), None, "use a classifier"),
        (KNeighborsRegressor(), [1e308] * 3, None, "y holds values too large"),
        (KNeighborsRegressor(), [1, 2, 3], [1, -1, 1], "sample_weight is -1.0 in row 1"),
        (KNeighborsRegressor(), [1, 2, 3], [1, 1, np.nan], "sample_weight is nan in row 2"),
        (KNeighborsRegressor(), [1, 2, 3], [0, 0, 0], "zero for all rows"),
        (KNeighborsRegressor(), [1, 2, 3], [1, 1], "one weight for each row"),
        (KNeighborsRegressor(weights="near"), [1, 2, 3], None, "'weights' parameter"),
        (KNeighborsRegressor(ties="last"), [1, 2, 3], None, "'ties' parameter"),
        (KNeighborsRegressor(0), [1, 2, 3], None, "'n_neighbors' parameter"),
        (KNeighborsRegressor(metric="near"), [1, 2, 3], None, "metric"),
        (KNeighborsClassifier(), ["a", None, "b"], None, "missing value: row 1"),
        (KNeighborsClassifier(), ["a", np.nan, "b"], None, "missing value: row 1"),
        (KNeighborsClassifier(), [("a", "b")] * 2 + [("a", np.inf)], None, "missing value: row 2"),
        (KNeighborsClassifier(), [Decimal(1), Decimal("nan"), Decimal(2)], None, "row 1 holds"),
        (KNeighborsClassifier(), np.ma.masked_equal(list("abc"), "b"), None, "y .*row 1 is masked"),
        (KNeighborsRegressor(), np.ma.masked_equal([1, 2, 3], 3), None, "y .*row 2 is masked"),
        (KNeighborsRegressor(), [1, 2, 3], np.ma.masked_equal([1, 2, 3], 2), "weight .*row 1 is"),
        (KNeighborsRegressor(), np.arange(3).astype("M8[D]"), None, "y holds dates"),
        (KNeighborsRegressor(), np.arange(3).astype("m8[s]"), None, "y holds dates or durations"),
        (KNeighborsRegressor(), [dt.date(2024, 1, 1)] * 3, None, "y holds dates"),
        (KNeighborsRegressor(), pl.Series([dt.date(2024, 1, 1)] * 3), None, "y holds dates"),
        (KNeighborsRegressor(), pd.date_range("2024", periods=3, tz="UTC"), None, "y holds dates"),
        (KNeighborsRegressor(), [1, 2, 3], np.ones(3, "m8[s]"), "sample_weight holds dates"),
        (KNeighborsClassifier(), pd.array(["a", "b", None]), None, "missing value: row 2"),
        (KNeighborsClassifier(), np.array(["a", 1, 2], object), None, "mixes labels"),
        (KNeighborsClassifier(), [0.5, 1.5, 2.5], None, "Unknown label type"),
        (KNeighborsClassifier(class_weight={"c": 2}), list("aab"), None, r"names \['c'\]"),
        (KNeighborsClassifier(class_weight={"b": -2}), list("aab"), None, "-2.0 for class 'b'"),
        (KNeighborsClassifier(class_weight={"a": 0}), list("aab"), [1, 1, 0], "weight of zero"),
        (KNeighborsClassifier(class_weight={0: 2}), np.eye(3), None, "list of 3 dict"),
    ],
)
def test_bad_targets_weights_and_parameters(model, y, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X[:3], y, sample_weight)


def test_the_text_nan_and_an_empty_mask_are_no_gaps():
    for labels in (["a", "nan", "b"], np.ma.masked_array(["a", "nan", "b"], mask=False)):
        assert KNeighborsClassifier(1).fit(X[:3], labels).predict(X[:3]).tolist() == list(labels)


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(
    ("name", "value"), [("weights", "Uniform"), ("ties", "bogus"), ("n_neighbors", 0)]
)
def test_a_parameter_set_after_the_fit_is_checked(estimator, name, value):
    model = estimator().fit(X, LABELS).set_params(**{name: value})
    for method in (model.predict, getattr(model, "predict_proba", model.predict)):
        with pytest.raises(ValueError, match=name):
            method(QUERIES)


def test_a_valid_parameter_set_after_the_fit_is_used():
    params = {"n_neighbors": 7, "weights": "tricube", "ties": "share"}
    changed = KNeighborsRegressor().fit(X, LABELS).set_params(**params)
    refitted = KNeighborsRegressor(**params).fit(X, LABELS)
    assert_array_equal(changed.predict(QUERIES), refitted.predict(QUERIES))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_masked_value_in_x_is_a_gap(estimator):
    masked = np.ma.masked_equal(X, X[41, 2])
    with pytest.raises(ValueError, match=r"NaN.*row 41, column 2"):
        estimator().fit(masked, LABELS)
    with pytest.raises(ValueError, match=r"NaN.*row 41, column 2"):
        estimator().fit(X, LABELS).kneighbors(masked)


def test_a_distance_that_allows_gaps_ignores_a_masked_value():
    masked = np.ma.masked_equal([[0, 99], [3, 4]], 99)
    model = NearestNeighbors(n_neighbors=2, metric="nan_euclidean").fit(masked)
    assert_allclose(model.kneighbors([[0, 0]])[0], [[0, 5]])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_text_column_is_named_with_the_remedy(library):
    frame = library.DataFrame({"size": [1.0, 2.0, 3.0], "colour": ["red", "blue", "red"]})
    with pytest.raises(ValueError, match=r"'colour' holds 'red'.*TableEncoder.*gower"):
        KNeighborsClassifier(1).fit(frame, [0, 1, 0])


def test_bad_arguments_to_queries():
    model = NearestNeighbors().fit(X)
    with pytest.raises(ValueError, match="n_neighbors > 0"):
        model.kneighbors(X, 0)
    with pytest.raises(TypeError, match="integer"):
        model.kneighbors(X, 2.5)
    with pytest.raises(ValueError, match="radius must be 0 or more"):
        model.radius_neighbors(X, np.nan)
    with pytest.raises(ValueError, match="one for each of 60 queries"):
        model.radius_neighbors(X, [1, 2])
    with pytest.raises(ValueError, match="Unsupported mode"):
        model.kneighbors_graph(mode="weights")


def test_a_failed_fit_leaves_no_half_of_a_model():
    model = KNeighborsClassifier().fit(X, LABELS)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, LABELS + 1)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (np.array([dt.date(2024, 1, day) for day in (3, 1, 2)]), "O"),
        (pd.Series(pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo")), "O"),
        (pl.Series([dt.date(2024, 1, day) for day in (3, 1, 2)]), "M"),
        (np.array([7, 5, 6], dtype=object), "i"),
        (np.array(["b", "a", "c"], dtype=np.dtypes.StringDType()), "T"),
        (pd.Series([2**60 + 1, 2**60, 3], dtype="Int64"), "i"),
        (pd.Series([True, False, True], dtype="boolean"), "b"),
        (pd.Series([7, 5, 6], dtype="category"), "i"),
    ],
)
def test_labels_come_back_as_they_were_given(labels, kind):
    predicted = KNeighborsClassifier(1).fit(X[:3], labels).predict(X[:3])
    assert predicted.dtype.kind == kind
    assert predicted.tolist() == list(labels)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([1, None, 2], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pl.Series([dt.date(2024, 1, 1), None, dt.date(2024, 1, 2)]),
    ],
)
def test_a_gap_among_labels_of_any_type_is_named(labels):
    with pytest.raises(ValueError, match="row 1 holds"):
        KNeighborsClassifier(1).fit(X[:3], labels)
