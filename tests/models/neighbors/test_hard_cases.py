"""Small inputs on which kNN is often wrong."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    NearestNeighbors,
    NearkinWarning,
    RadiusNeighborsRegressor,
)


def test_three_rows_by_hand():
    model = KNeighborsClassifier(1).fit([[0.2, 5.1], [1.4, 7.0], [2.5, 6.7]], list("abc"))
    distances, rows = model.kneighbors([[1.8, 6.4]], 3)
    assert_allclose(distances**2, [[0.52, 0.58, 4.25]])
    assert_array_equal(rows, [[1, 2, 0]])
    assert model.predict([[1.8, 6.4]]) == ["b"]


def test_large_offsets():
    points = np.zeros((4, 16))
    points[:, 0] = 1.7e9 + np.array([0, 1, 3, 6])
    distances, _ = NearestNeighbors(n_neighbors=3).fit(points[1:]).kneighbors(points[:1])
    assert_array_equal(distances, [[1, 3, 6]])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_r2_is_tuned_alike_in_any_unit_of_the_targets(unit):
    X = np.random.default_rng(1).normal(size=(40, 2))
    y, ks = X[:, 0] + np.sin(9 * X[:, 1]), [1, 4, 12]
    tuned = KNeighborsRegressorCV(
        ks, weights=["uniform"], metric=["euclidean"], scaling=[None], scoring="r2"
    )
    expected = [r2_score(y, KNeighborsRegressor(k).fit(X, y).predict(None)) for k in ks]
    assert_allclose(tuned.fit(X, y * unit).cv_results_["mean_test_score"], expected)


def test_a_tiny_p_is_refused_where_its_root_overflows():
    X = np.array([[1.0, 1.0, 1.0], [0.0, 0.0, 9.0]])
    with (
        pytest.warns(NearkinWarning, match="0 < p < 1"),
        pytest.raises(ValueError, match=r"p = 0.001 .* too large for float64.*metric='lp'"),
    ):
        NearestNeighbors(p=0.001).fit(X)
    distances, _ = NearestNeighbors(metric="lp", p=0.001).fit(X).kneighbors([[0, 0, 0]], 2)
    assert_allclose(distances, [[9**0.001, 3]])


def test_a_copy_is_at_distance_zero_and_gets_its_own_target():
    X = 1e4 + np.random.default_rng(0).normal(size=(200, 20))
    model = KNeighborsRegressor(weights="distance").fit(X, np.arange(200))
    assert not model.kneighbors(X, 1)[0].any()
    assert_array_equal(model.predict(X), np.arange(200))


@pytest.mark.parametrize(("metric", "expected"), [("euclidean", 5), ("manhattan", 7)])
def test_unsigned_integers_do_not_wrap(metric, expected):
    X = np.array([[0, 0], [3, 4]], np.uint8)
    distances, _ = NearestNeighbors(n_neighbors=1, metric=metric).fit(X).kneighbors()
    assert_array_equal(distances, [[expected], [expected]])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::3])
def test_equal_distances_share_the_last_place(order):
    X, y = np.array([[-1], [1], [1], [1]])[list(order)], np.array(list("abbb"))[list(order)]
    shared = KNeighborsClassifier(1, ties="share").fit(X, y)
    assert_array_equal(shared.predict_proba([[0]]), [[0.25, 0.75]])
    assert KNeighborsClassifier(1).fit(X, y).predict([[0]]) == y[:1]


@pytest.mark.parametrize("k", [2, "all"])
def test_a_tied_vote_goes_to_the_nearest_row_by_one_ulp(k):
    model, more = KNeighborsClassifier(k, ties="share"), np.nextafter(0.5, 1)
    assert model.fit([[1], [50]], ["z", "a"]).predict([[0]]) == ["z"]
    assert_array_equal(model.predict_proba([[0], [51]]), [[0.5, more], [more, 0.5]])


def test_a_tied_vote_otherwise_goes_to_the_first_class():
    for ties, X in [("share", [[1], [-1]]), ("first", [[1], [50]])]:
        model = KNeighborsClassifier(2, ties=ties).fit(X, ["z", "a"])
        assert model.predict([[0]]) == ["a"]
        assert_array_equal(model.predict_proba([[0]]), [[0.5, 0.5]])


def test_rounding_does_not_decide_a_tied_vote():
    model = KNeighborsClassifier(3, ties="share").fit([[1], [2], [3]], list("zaa"), [0.3, 0.1, 0.2])
    assert model.predict([[0]]) == ["z"]


def test_only_the_leading_classes_break_a_tie():
    model = KNeighborsClassifier(5, ties="share").fit([[1], [2], [3], [4], [5]], list("acbbc"))
    assert model.predict([[0]]) == ["c"]


def test_many_equal_rows():
    model = KNeighborsClassifier(3, ties="share").fit(np.ones((1200, 2)), ["a"] * 500 + ["b"] * 700)
    assert model.predict([[1, 1], [0, 7]]).tolist() == ["b", "b"]
    assert_allclose(model.predict_proba([[1, 1]]), [[5 / 12, 7 / 12]])


@pytest.mark.parametrize("ties", ["first", "share"])
def test_a_duplicate_is_its_twins_neighbour(ties):
    model = KNeighborsRegressor(1, ties=ties).fit([[0], [0], [5], [5]], [10, 20, 30, 40])
    assert_array_equal(model.predict(None), [20, 10, 40, 30])


def test_an_exact_match_takes_all_the_weight():
    model = KNeighborsRegressor(2, weights="distance_squared").fit([[0], [1]], [7, 9])
    assert model.predict([[0]]) == [7]


@pytest.mark.parametrize("weights", ["uniform", "distance", "tricube", np.exp])
def test_an_empty_radius_gives_nan_for_integer_targets(weights):
    model = RadiusNeighborsRegressor(weights=weights).fit([[0], [5]], [7, 9])
    with pytest.warns(NearkinWarning, match="1 of 2 queries .the first is row 1"):
        assert_allclose(model.predict([[0.5], [3]]), [7, np.nan])
    with pytest.warns(NearkinWarning, match="2 of 2 queries"):
        assert np.isnan(model.predict(None)).all()


@pytest.mark.parametrize("ties", ["first", "share"])
def test_k_near_n(ties):
    def predict(k, queries):
        return KNeighborsRegressor(k, ties=ties).fit([[0], [1], [3]], [3, 6, 12]).predict(queries)

    assert predict(2, [[0]]) == [4.5]
    assert predict(3, [[0]]) == [7]
    assert_array_equal(predict(2, None), [9, 7.5, 4.5])
    with pytest.raises(ValueError, match="n_neighbors = 4, n_samples_fit = 3"):
        predict(4, [[0]])
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit, but n_neighbors = 3"):
        predict(3, None)
