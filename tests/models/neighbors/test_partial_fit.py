"""Rows added bit by bit give the answers of one fit."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearkin.search import index_store, planner
from nearkin.search.indexes import segmented
from tests import naive_search as naive

CUTS = [0, 900, 1050, 1080, 1081, 1083, 1100]


@pytest.fixture(autouse=True)
def _many_layers(monkeypatch):
    monkeypatch.setattr(segmented, "MAX_SMALL_ROWS", 1)


def grown(model, *tables, cuts=CUTS, **more):
    for start, stop in pairwise(cuts):
        parts = {name: values[start:stop] for name, values in more.items()}
        model.partial_fit(*(table[start:stop] for table in tables), **parts)
    return model


@pytest.mark.parametrize("kind", naive.TABLES)
@pytest.mark.parametrize("algorithm", ["kd_tree", "scan", "brute"])
def test_neighbours_are_the_plain_loops(kind, algorithm):
    rows, queries = naive.table(kind, 5, CUTS[-1], 7)
    model = grown(NearestNeighbors(algorithm=algorithm), rows)
    assert len(model._searcher.index.segments) > 1
    matrix = naive.distances(queries, rows, 2)
    for k in (1, 9, 70, len(rows)):
        naive.assert_nearest(model.kneighbors(queries, k), matrix)
    radii = np.sort(matrix)[:, 30]
    naive.assert_within(model._searcher.within(queries, radii), matrix, radii)
    positions = np.random.default_rng(0).permutation(len(rows))
    assert_array_equal(model._searcher.take(positions), rows[positions])


@pytest.mark.parametrize(
    "metric", ["manhattan", "cosine", "mahalanobis", "seuclidean", "hamming", "jaccard", "geodesic"]
)
def test_every_kind_of_distance_answers_as_after_one_fit(metric):
    random = np.random.default_rng(0)
    rows = (random.random((CUTS[-1], 24)) < 0.5).astype(float)
    rows[-10:] *= random.random((10, 24))  # the earlier ones could be packed as bits
    model = KNeighborsRegressor(metric=metric)
    fresh, model = clone(model).fit(rows, rows[:, 0]), grown(model, rows, rows[:, 0])
    assert_equal(model.kneighbors(rows[-30:]), fresh.kneighbors(rows[-30:]))
    assert_array_equal(model.predict(None), fresh.predict(None))


@pytest.mark.parametrize("metric", ["cosine", "chebyshev"])
def test_sparse_rows_stay_sparse_whatever_is_added(metric):
    rows = sparse.random(1400, 300, 0.05, "csr", random_state=0)
    model = grown(NearestNeighbors(metric=metric), rows).partial_fit(rows[1100:1110].toarray())
    assert model._searcher.is_sparse
    fresh = NearestNeighbors(metric=metric).fit(rows[:1110])
    assert_equal(model.kneighbors(rows[1090:1120]), fresh.kneighbors(rows[1090:1120]))


@pytest.mark.parametrize("kind", ["gaussian", "lattice", "copies"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ties": "share", "weights": "distance", "class_weight": "balanced"},
        {"n_neighbors": "all", "weights": "gaussian", "class_weight": {"b": 3}},
    ],
)
def test_votes_are_those_of_one_fit_also_after_saving(kind, options, tmp_path):
    rows, queries = naive.table(kind, 1, CUTS[-1], 4)
    random = np.random.default_rng(1)
    labels, weights = random.choice(["b", "d"], len(rows)), random.random(len(rows))
    labels[-25::2], weights[1080] = "a", 0  # a class that comes late, and sorts first
    fresh = KNeighborsClassifier(**options).fit(rows, labels, weights)
    model = grown(KNeighborsClassifier(**options), rows, labels, sample_weight=weights)
    nearkin.save(model, tmp_path / "model")
    for each in (model, pickle.loads(pickle.dumps(model)), nearkin.load(tmp_path / "model")):
        assert_array_equal(each.classes_, ["a", "b", "d"])
        for X in (queries, None):
            assert_allclose(each.predict_proba(X), fresh.predict_proba(X), rtol=1e-13)
            assert_array_equal(each.predict(X), fresh.predict(X))


def test_several_outputs_and_weights_that_come_late():
    random = np.random.default_rng(0)
    rows, targets = random.random((60, 3)), random.integers(0, 3, (60, 2))
    weights = np.r_[np.ones(50), random.random(10)]
    for model in (KNeighborsClassifier(), KNeighborsRegressor()):
        fresh = clone(model).fit(rows, targets, weights)
        model.fit(rows[:50], targets[:50]).partial_fit(
            rows[50:], targets[50:], sample_weight=weights[50:]
        )
        assert_array_equal(model.predict(None), fresh.predict(None))


def test_each_row_is_indexed_only_a_few_times(monkeypatch):
    indexed, build = [], planner.build_index
    for module in (index_store, planner):
        monkeypatch.setattr(
            module,
            "build_index",
            lambda rows, *more: indexed.append(len(rows)) or build(rows, *more),
        )
    rows = np.random.default_rng(0).random((24_000, 3))
    model = grown(NearestNeighbors(), rows, cuts=[0, *range(20_000, 24_001, 10)])
    assert sum(indexed[1:]) < 15 * 4000  # a fit each time would index 2,200 times as many as came
    assert len(model._searcher.index.segments) <= 6


def test_declared_classes_have_a_column_before_they_have_a_row(tmp_path):
    model = KNeighborsClassifier(1, class_weight={"c": 2})
    model.partial_fit([[0], [1]], ["b", "a"], classes=["c", "a", "b"])
    nearkin.save(model, tmp_path / "model")
    for each in (model, nearkin.load(tmp_path / "model")):
        assert_array_equal(each.predict_proba([[0]]), [[0, 1, 0]])
        assert each.partial_fit([[5]], ["c"]).predict([[4]]) == "c"


def test_rows_keep_their_labels_and_the_callers_edits_change_nothing():
    table = pd.DataFrame({"x": [0.0, 1.0, 5.0]}, index=["ann", "bo", "cy"])
    model = KNeighborsRegressor(1).fit(table[:2], [1, 2]).partial_fit(table[2:], [3])
    assert list(model.explain(pd.DataFrame({"x": [6.0]}), 1)["row"]) == ["cy"]
    new = np.array([[7.0]])
    search = NearestNeighbors(copy=False).fit(np.arange(9.0)[:, None] - 9).partial_fit(new)
    new[:] = 100
    assert search.kneighbors([[7]], 1)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, np.nan]], [1]), "NaN, in row 0, column 1 of the new rows"),
        (([[0, 1, 2]], [1]), "3 features"),
        (([[0, 1]], [1, 2]), "inconsistent numbers"),
        (([[0, 1]], [[1, 2]]), r"2 output\(s\), but the earlier rows had 1"),
        (([[0, 1]], ["1"]), "labels of one type"),
        (([[0, 1]], [7], [0, 1]), r"classes lacks \[7\]"),
        (([[0, 1]], [7], None, [-1]), "sample_weight is -1"),
    ],
)
def test_a_refused_batch_leaves_the_model_as_it_was(arguments, message):
    model = KNeighborsClassifier(1).fit([[0, 0], [5, 5]], [0, 1])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*arguments)
    assert model.n_samples_fit_ == 2
    assert_array_equal(model.predict_proba([[0, 1]]), [[1, 0]])


def test_distances_that_cannot_take_new_rows_are_refused():
    for metric in ("gower", "precomputed"):
        with pytest.raises(ValueError, match="Call fit on all rows"):
            NearestNeighbors(metric=metric).partial_fit(np.eye(3))
    with pytest.raises(ValueError, match="changed after this model was fitted"):
        NearestNeighbors().fit(np.eye(3)).set_params(p=1).partial_fit(np.eye(3))
