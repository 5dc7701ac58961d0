"""What is particular to one distance: its hard cases and its errors."""

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    NearkinWarning,
    pairwise_distances,
)
from nearkin.metrics import mahalanobis
from nearkin.metrics.cosine import CosineMetric
from nearkin.search.indexes import inverted
from tests.naive_search import assert_nearest

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.normal(size=(300, 4)), RANDOM.normal(size=(20, 4))


def nearest(rows, queries, k=5, **arguments):
    return NearestNeighbors(n_neighbors=k, **arguments).fit(rows).kneighbors(queries)


@pytest.mark.parametrize(("p", "distance"), [(0, 2), (0.5, 5), (1, 13), (2, 97**0.5), (np.inf, 9)])
def test_lp_takes_the_root_from_one_up(p, distance):
    assert nearest([[0, 0, 0]], [[4, 9, 0]], 1, metric="lp", p=p)[0] == distance


def test_a_row_of_zeros_is_at_right_angles_to_all():
    rows = np.vstack([ROWS, np.zeros(4)])
    for form in (np.asarray, sparse.csr_array):
        distances, positions = nearest(form(rows), form(rows[-2:]), 301, metric="cosine")
        assert distances[0, positions[0] == 300] == 1
        assert_array_equal(distances[1], 1)


def test_cosine_keeps_the_digits_of_a_small_angle():
    assert_allclose(pairwise_distances([[1, 0]], [[5, 5e-9]], "cosine"), 0.5e-18, rtol=1e-12)


def test_a_multiple_has_no_divergence():
    shares = RANDOM.random((50, 9))
    for name, most in [("kl", 1e-30), ("js", 1e-30), ("jensenshannon", 1e-15)]:
        distances = pairwise_distances(shares, 3 * shares, name).diagonal()
        assert ((distances >= 0) & (distances < most)).all()


def test_kl_runs_from_the_query_and_puts_infinity_last():
    distances, rows = nearest([[1, 0], [1, 3]], [[1, 1], [1, 0]], 2, metric="kl")
    assert_allclose(distances, [[np.log(4 / 3) / 2, np.inf], [0, np.log(4)]])
    assert rows.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([1, -2], "-2 in row 1 of the {}, column 1, is negative"),
        ([0, 0], "row 1 of the {} are zero"),
    ],
)
def test_a_divergence_refuses_what_is_no_distribution(form, bad, message):
    good, bad = form([[1.0, 2], [2, 1]]), form([[1.0, 2], bad])
    with pytest.raises(ValueError, match=message.format("training rows")):
        nearest(bad, good, 1, metric="js")
    with pytest.raises(ValueError, match=message.format("queries")):
        nearest(good, bad, 1, metric="js")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_redundant_columns_change_no_mahalanobis_neighbour(dtype):
    def widened(points):
        extra = [points[:, 0], 1e6 * (points[:, 1] - 2 * points[:, 2]), np.full(len(points), 0.1)]
        return np.column_stack([points, *extra]).astype(dtype)

    found = nearest(widened(ROWS), widened(QUERIES), metric="mahalanobis")
    expected = nearest(ROWS, QUERIES, metric="mahalanobis")
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], rtol=1e3 * np.finfo(dtype).eps)


def test_mahalanobis_takes_a_covariance_or_its_inverse():
    covariance = np.cov(ROWS[:9].T)
    expected = cdist(QUERIES, ROWS, "mahalanobis", VI=np.linalg.inv(covariance))
    assert_allclose(pairwise_distances(QUERIES, ROWS, "mahalanobis", V=covariance), expected)


def test_haversine_uses_the_tree_across_the_date_line_and_the_poles():
    places = RANDOM.uniform(-1, 1, (3000, 2)) * [90, 180]
    queries = np.array([[0, 180], [0, -180], [90, 0], [-90, 77], [10, 359]])
    model = NearestNeighbors(metric="haversine", metric_params={"degrees": True}).fit(places)
    assert model.algorithm_ == "kd_tree"
    matrix = pairwise_distances(np.radians(queries), np.radians(places), "haversine")
    assert_nearest(model.kneighbors(queries), matrix, bit_for_bit=False)


def test_haversine_tells_degrees_from_radians():
    with pytest.raises(ValueError, match=r"latitude 59\.3 in row 0.*radians.*degrees"):
        nearest([[59.3, 18.1]], None, metric="haversine")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_gower_on_mixed_columns(frame):
    rows = frame({"age": [20, 30, 60], "kind": ["x", "y", "x"]})
    queries = frame({"kind": ["x", "new", None], "age": [28, 20, 40]})
    expected = [[0.1, 0.525, 0.4], [0.5, 0.625, 1], [0.5, 0.25, 0.5]]
    assert_allclose(pairwise_distances(queries, rows, "gower"), expected)


@pytest.mark.parametrize("metric", ["nan_euclidean", "gower"])
@pytest.mark.parametrize("ties", ["first", "share"])
def test_a_row_with_nothing_in_common_does_not_vote(metric, ties):
    model = KNeighborsRegressor(3, metric=metric, ties=ties)
    model.fit([[np.nan, 1], [1, 5], [2, np.nan]], [1000, 10, 20])
    assert model.predict([[0, np.nan]]) == 15


def test_packed_hamming_rows_take_any_query_and_a_bit_a_value():
    rows, queries = RANDOM.random((90, 128)) < 0.5, RANDOM.integers(0, 3, (5, 128))
    model = NearestNeighbors(metric="hamming").fit(rows)
    assert model._searcher.index._packed.nbytes == rows.size // 8
    assert_nearest(model.kneighbors(queries), cdist(queries, rows, "hamming"))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_precomputed_distances_give_the_same_predictions(form):
    labels = np.arange(300) % 3
    expected = KNeighborsClassifier(weights="distance").fit(ROWS, labels)
    model = KNeighborsClassifier(weights="distance", metric="precomputed")
    model.fit(form(cdist(ROWS, ROWS)), labels)
    assert_allclose(
        model.predict_proba(form(cdist(QUERIES, ROWS))), expected.predict_proba(QUERIES)
    )
    assert_allclose(model.predict_proba(None), expected.predict_proba(None))


def test_a_stored_zero_is_a_distance_and_an_absent_entry_is_none():
    graph = sparse.csr_array(([2.0, 0.0], [0, 2], [0, 2]), shape=(1, 3))
    model = NearestNeighbors(metric="precomputed").fit(np.ones((3, 3)))
    assert model.radius_neighbors(graph, 9, return_distance=False)[0].tolist() == [2, 0]
    with pytest.raises(ValueError, match="3 neighbors per samples are required"):
        model.kneighbors(graph, 3)


def uphill(query, row, price=3.0):
    """Neither symmetric nor a metric."""
    diffs = row - query
    return np.sum(np.where(diffs > 0, price * diffs, -diffs) ** 2)


@pytest.mark.parametrize("function", [uphill, numba.njit(uphill)], ids=["python", "compiled"])
@pytest.mark.parametrize("params", [{}, {"price": 0.1}])
def test_a_users_function_gets_the_query_first_and_its_parameters(function, params):
    found = nearest(ROWS[:60], QUERIES, metric=function, metric_params=params)
    assert_nearest(found, cdist(QUERIES, ROWS[:60], uphill, **params), bit_for_bit=False)


def test_a_function_compiled_for_one_type_and_a_distance_object_are_served():
    first_gap = numba.njit("f4(f4[::1], f4[::1])")(lambda query, row: abs(query[0] - row[0]))
    assert pairwise_distances([[1, 2]], [[4, 0]], first_gap) == 3
    assert pairwise_distances([[1, 2]], [[4, 0]], DistanceMetric.get_metric("manhattan")) == 5


@pytest.mark.parametrize("returned", [np.nan, -1.0, "far", [1, 2], None])
def test_a_function_that_returns_no_distance_is_refused(returned):
    with pytest.raises((ValueError, TypeError), match="The metric function"):
        pairwise_distances(QUERIES, metric=lambda query, row: returned)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("cosin", {}, "Did you mean 'cosine'"),
        ("cosine", {"w": [1]}, "does not take 'w'"),
        ("lp", {"p": -1}, "0 or more"),
        ("minkowski", {"p": 0}, "'lp' allows 0"),
        ("minkowski", {"w": [1, 2]}, "is for 2 columns, but the rows have 4"),
        ("minkowski", {"w": [1, 1, 1, -1]}, "negative"),
        ("seuclidean", {"V": [1, np.nan, 1, 1]}, "finite numbers"),
        ("mahalanobis", {"VI": np.ones((4, 3))}, "square"),
        ("mahalanobis", {"VI": -np.eye(4)}, "positive semi-definite"),
        ("haversine", {}, "2 dimensions"),
        ("gower", {"categorical": ["town"]}, "no column's name"),
        ("geodesic", {"n_neighbors": 0}, "1 or more"),
        ("geodesic", {"step": "kl"}, "symmetric"),
    ],
)
def test_bad_settings_are_named(metric, params, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(ROWS, metric=metric, **params)


@pytest.mark.parametrize("seed", range(3))
def test_geodesic_beats_euclidean_on_a_swiss_roll_with_few_labels(seed):
    random = np.random.default_rng(seed)
    turns = random.uniform(1.5 * np.pi, 4.5 * np.pi, 2000)
    roll = np.column_stack(
        [turns * np.cos(turns), random.uniform(0, 21, 2000), turns * np.sin(turns)]
    )
    labels, known, unlabeled, new = turns > 3 * np.pi, slice(20), slice(20, 1500), slice(1500, None)

    def error(**distance):
        model = KNeighborsClassifier(1, **distance).fit(roll[known], labels[known])
        return 1 - model.score(roll[new], labels[new])

    along_the_roll = error(metric="geodesic", metric_params={"unlabeled": roll[unlabeled]})
    assert along_the_roll < error() / 2


def test_geodesic_warns_of_pieces_and_rows_out_of_reach_do_not_vote():
    model = KNeighborsRegressor(4, metric="geodesic", metric_params={"n_neighbors": 1})
    with pytest.warns(NearkinWarning, match="2 pieces, the smallest of 2"):
        model.fit([[50], [51], [0], [1], [3]], [900, 900, 1, 2, 6])
    distances, rows = model.kneighbors([[-1]])
    assert (distances.tolist(), rows.tolist()) == ([[1, 2, 4, np.inf]], [[2, 3, 4, 0]])
    assert model.predict([[-1]]) == 3


def test_copies_do_not_use_up_the_edges_of_the_graph():
    distances = pairwise_distances([[0.0]] * 9 + [[1], [3]], metric="geodesic", n_neighbors=1)
    assert distances[0].tolist() == [0] * 9 + [1, 3]


def test_minkowski_below_one_warns_and_is_searched_by_brute_force():
    with pytest.warns(NearkinWarning, match="not distance metrics"):
        model = NearestNeighbors(p=0.5).fit(ROWS)
    assert model.algorithm_ == "brute"
    assert_array_equal(model.kneighbors(QUERIES)[1], nearest(ROWS, QUERIES, metric="lp", p=0.5)[1])
    with pytest.raises(ValueError, match="does not support 0 < p < 1"):
        NearestNeighbors(p=0.5, algorithm="ball_tree").fit(ROWS)


def test_a_named_tree_refuses_sparse_queries():
    with pytest.raises(ValueError, match="does not take sparse queries"):
        nearest(ROWS, sparse.csr_array(QUERIES), algorithm="kd_tree")


def first_gap(query, row):
    return abs(query[0] - row[0])


def test_a_function_compiled_for_several_types_gets_the_finest():
    function = numba.njit(["f8(i8[:], i8[:])", "f4(f4[:], f4[:])", "f8(f8[:], f8[:])"])(first_gap)
    assert pairwise_distances([[1.7e9]], [[1.7e9 + 0.5]], function) == 0.5


@pytest.mark.parametrize("value", [0.5, -1, 256])
def test_a_function_compiled_for_integers_gets_no_altered_value(value):
    function = numba.njit("f8(u1[:], u1[:])")(first_gap)
    assert pairwise_distances([[255]], [[5]], function) == 250
    with pytest.raises(ValueError, match=f"uint8, which cannot hold {value}"):
        pairwise_distances([[255]], [[value]], function)


def test_a_coarse_float32_column_is_not_redundant():
    rows = np.random.default_rng(0).integers(0, 3, (60, 3))
    found = pairwise_distances(np.add(rows, [1e7, 0, 0]).astype(np.float32), None, "mahalanobis")
    assert_allclose(found, cdist(rows, rows, "mahalanobis", VI=np.linalg.inv(np.cov(rows.T))))


@pytest.mark.parametrize("offset", [1.7e9, 1e13])
def test_an_offset_changes_no_variance_of_sparse_rows(offset):
    rows = np.round(ROWS[:50] * 10)
    found = pairwise_distances(sparse.csr_array(rows + offset), metric="seuclidean")
    assert_allclose(found, cdist(rows, rows, "seuclidean", V=rows.var(axis=0, ddof=1)), rtol=1e-12)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("columns", [[0, 1, 2], [1, 2, 0]])
def test_parallel_rows_tie(metric, form, columns):
    parallel = np.outer(np.arange(1, 41) / 10, [1, 2, 4]) + (metric == "correlation")
    rows = np.vstack([parallel, ROWS[:, :3]])[:, columns]
    model = KNeighborsRegressor(1, metric=metric, ties="share").fit(form(rows), np.arange(340))
    assert_allclose(model.predict(form(rows[:40])), 19.5)


def test_gower_takes_a_flag_for_each_column_and_no_fewer():
    rows = [[0, 0], [1, 1], [2, 4]]
    assert pairwise_distances(rows, metric="gower", categorical=[False, True])[0, 1] == 0.75
    with pytest.raises(ValueError, match=r"categorical .* is for 1 columns, but the rows have 2"):
        pairwise_distances(rows, metric="gower", categorical=[True])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_unlabeled_rows_must_have_the_columns_in_order(frame):
    table = frame({"a": ROWS[:30, 0], "b": ROWS[:30, 1]})
    expected = pairwise_distances(ROWS[:9, :2], metric="geodesic", unlabeled=ROWS[:30, :2])
    assert_array_equal(pairwise_distances(table[:9], metric="geodesic", unlabeled=table), expected)
    with pytest.raises(ValueError, match="column 'b' where X has 'a'"):
        pairwise_distances(table[:9], metric="geodesic", unlabeled=table[["b", "a"]])


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_queries_that_want_many_rows_scale_each_once(metric, monkeypatch):
    random, scaled, prepare = np.random.default_rng(0), [], CosineMetric.prepare
    rows, queries = random.normal(size=(2000, 100)), random.normal(size=(60, 100))
    queries[::2] = 0
    matrix = pairwise_distances(queries, rows, metric)
    model = NearestNeighbors(n_neighbors=500, metric=metric, algorithm="scan", n_jobs=1).fit(rows)

    def counted(self, points):
        scaled.append(len(points))
        return prepare(self, points)

    monkeypatch.setattr(CosineMetric, "prepare", counted)
    assert_nearest(model.kneighbors(queries), matrix)
    assert sum(scaled) < matrix.size / 4


def test_brute_force_on_wide_sparse_rows_reads_only_their_columns():
    columns = np.random.default_rng(0).integers(0, 50_000, 1000)
    rows = sparse.csr_array((np.ones(1000), (np.arange(1000) // 5, columns)), (200, 50_000))
    assert NearestNeighbors(metric="cosine", algorithm="brute").fit(rows).algorithm_ == "inverted"


def test_a_sparse_tile_can_be_interrupted_between_queries(monkeypatch):
    queries, rows, checkpoints = QUERIES * (QUERIES > 0), ROWS * (ROWS > 0), []
    monkeypatch.setattr(inverted, "_TERMS_BETWEEN_CHECKPOINTS", 1)
    monkeypatch.setattr(inverted, "checkpoint", lambda: checkpoints.append(None))
    wide = (sparse.csr_array(np.pad(each, [(0, 0), (0, 1000)])) for each in (queries, rows))
    assert_array_equal(pairwise_distances(*wide), pairwise_distances(queries, rows))
    assert len(checkpoints) == len(QUERIES)


def test_a_mahalanobis_tile_can_be_interrupted_between_queries(monkeypatch):
    expected, checkpoints = pairwise_distances(QUERIES, ROWS, "mahalanobis", VI=np.eye(4)), []
    monkeypatch.setattr(mahalanobis, "_PRODUCTS_BETWEEN_CHECKPOINTS", 1)
    monkeypatch.setattr(mahalanobis, "checkpoint", lambda: checkpoints.append(None))
    assert_array_equal(pairwise_distances(QUERIES, ROWS, "mahalanobis", VI=np.eye(4)), expected)
    assert len(checkpoints) == len(QUERIES)
