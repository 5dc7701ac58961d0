"""The sharded estimators against those of one machine, bit for bit."""

from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import nearkin
from nearkin import NearkinWarning, distributed
from nearkin.models.neighbors.voting.weights import WEIGHTINGS
from tests.distributed.tables import assert_same, rows_of_kind, sharded

pytestmark = pytest.mark.usefixtures("client")

KINDS = ["smooth", "ties", "copies"]


def both(name, X, *targets, cut=sharded, **params):
    ours = getattr(distributed, name)(**params).fit(cut(X), *map(cut, targets))
    return ours, getattr(nearkin, name)(**params).fit(X, *targets)


@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_are_those_of_a_full_sort(kind):
    X, queries = rows_of_kind(kind, 300), rows_of_kind(kind, 40, seed=1)
    ours, local = both("NearestNeighbors", X, n_neighbors=9, leaf_size=40, n_jobs=-1)
    distances, rows = ours.kneighbors(queries)
    assert type(distances) is type(rows) is np.ndarray
    assert_same(rows, np.argsort(cdist(queries, X), axis=1, kind="stable")[:, :9])
    assert_same((distances, rows), local.kneighbors(queries))
    assert_same(dask.compute(*ours.kneighbors()), local.kneighbors())
    assert_same(ours.kneighbors(queries, 300, False), local.kneighbors(queries, 300, False))


def test_a_mask_gives_the_neighbours_of_one_machine():
    X, queries = rows_of_kind("ties", 300), rows_of_kind("ties", 40, seed=1)
    ours, local = both("NearestNeighbors", X)
    where = (np.arange(300) % 9 == 0) & (np.arange(300) > 170)
    assert_same(ours.kneighbors(queries, where=where), local.kneighbors(queries, where=where))
    assert_same(dask.compute(*ours.kneighbors(where=where)), local.kneighbors(where=where))
    with pytest.raises(ValueError, match="where allows only 15"):
        ours.kneighbors(queries, 16, where=where)


@pytest.mark.parametrize("name", distributed.__all__)
def test_arguments_and_defaults_are_those_of_one_machine(name):
    local = getattr(nearkin, name)().get_params()
    shared = {key: local[key] for key in local.keys() - {"radius", "copy", "recall"}}
    assert getattr(distributed, name)().get_params() == shared


def test_a_merge_of_several_levels_and_batches(monkeypatch):
    monkeypatch.setattr("nearkin.distributed.search.index._LISTS_PER_MERGE", 2)
    monkeypatch.setattr("nearkin.distributed.search.index._VALUES_PER_BATCH", 15)
    X, queries = rows_of_kind("ties", 70), rows_of_kind("ties", 52, seed=1)
    ours, local = both("NearestNeighbors", X, cut=lambda rows: da.from_array(rows, (10, 3)))
    assert_same(ours.kneighbors(queries), local.kneighbors(queries))


@pytest.mark.parametrize("kind", KINDS)
def test_regression_under_every_weighting(kind):
    random = np.random.default_rng(2)
    X, queries = rows_of_kind(kind, 300), rows_of_kind(kind, 30, seed=1)
    y, weights = random.normal(size=(300, 2)), random.random(300)
    ours, local = both("KNeighborsRegressor", X, y, weights, n_neighbors=7)
    assert (
        ours._index.collapses_duplicates
        == (local._searcher.group_of is not None)
        == (kind == "copies")
    )
    for ties in ("first", "share"):
        for weighting in (*WEIGHTINGS, lambda distances: 1 / (1 + distances)):
            for model in (ours, local):
                model.set_params(weights=weighting, ties=ties)
            assert_same(ours.predict(queries), local.predict(queries))
        assert_same(ours.predict(None), local.predict(None))


@pytest.mark.parametrize(
    ("ties", "class_weight"),
    [("first", "balanced"), ("share", "balanced"), ("share", {"b": 0.3}), ("share", None)],
)
@pytest.mark.parametrize("kind", KINDS[1:])
def test_classes_and_their_weights(kind, ties, class_weight):
    random = np.random.default_rng(3)
    X, queries = rows_of_kind(kind, 300), rows_of_kind(kind, 30, seed=1)
    y, weights = random.choice(["b", "c", "d"], 300, p=[0.6, 0.3, 0.1]), random.random(300)
    y[-1] = "a"  # first in order, but only in the last shard
    weights[:2] = 0  # all of the first shard
    params = {"n_neighbors": 6, "weights": "gaussian", "ties": ties, "class_weight": class_weight}
    cut = partial(sharded, lengths=(2, 150))
    ours, local = both("KNeighborsClassifier", X, y, weights, cut=cut, **params)
    assert_same(ours.classes_, local.classes_)
    assert ours.score(queries, y[:30]) == local.score(queries, y[:30])
    assert_same(ours.predict(queries), local.predict(queries))
    assert_same(ours.predict_proba(queries), local.predict_proba(queries))
    assert_same(ours.predict_proba(None), local.predict_proba(None))


def test_several_outputs_of_classes():
    X, y = rows_of_kind("ties", 200), np.random.default_rng(4).integers(0, [2, 5], (200, 2))
    params = {"ties": "share", "class_weight": [{0: 2.0}, {4: 0.5}]}
    ours, local = both("KNeighborsClassifier", X, y, **params)
    assert_same(ours.classes_, local.classes_)
    assert_same(ours.predict(X[:20]), local.predict(X[:20]))
    assert_same(ours.predict_proba(sharded(X)), local.predict_proba(X))


def test_a_tie_that_takes_in_every_row():
    X, y = np.zeros((170, 1)), np.random.default_rng(5).normal(size=170)
    ours, local = both("KNeighborsRegressor", X, y, ties="share")
    for k in (1, 168, 169):
        for model in (ours, local):
            model.set_params(n_neighbors=k)
        assert_same(ours.predict(None), local.predict(None))


def test_queries_without_a_vote_get_the_average_of_all_shards():
    X, y = np.arange(200.0)[:, None], np.random.default_rng(6).normal(size=200)
    ours, local = both("KNeighborsRegressor", X, y, (X[:, 0] < 190) * 0.3, n_neighbors=2)
    with pytest.warns(NearkinWarning, match="the first is row 191"):
        expected = local.predict(X)
    with pytest.warns(NearkinWarning, match="the first is row 191"):
        assert_same(ours.predict(X), expected)
    with pytest.warns(NearkinWarning, match="the first is row 191"):
        assert_same(ours.predict(sharded(X)), expected)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("manhattan", None),
        ("cosine", None),
        ("hamming", None),
        ("seuclidean", {"V": [1.0, 4.0, 0.5]}),
        ("mahalanobis", {"V": np.eye(3) + 0.3}),
    ],
)
def test_other_distances(metric, params):
    X = rows_of_kind("ties", 200) + 1
    X[2:122] = np.maximum(rows_of_kind("copies", 120), [1, 0, 0])  # one shard looks like bits
    ours, local = both("NearestNeighbors", X, metric=metric, metric_params=params)
    assert ours.effective_metric_ == local.effective_metric_
    assert_same(ours.kneighbors(X[::5]), local.kneighbors(X[::5]))


def test_sparse_blocks():
    X, y = rows_of_kind("ties", 200), np.arange(200.0)
    blocks = sharded(X).map_blocks(sparse.csr_array)
    ours = distributed.KNeighborsRegressor(ties="share").fit(blocks, y)
    local = nearkin.KNeighborsRegressor(ties="share").fit(sparse.csr_array(X), y)
    assert_same(ours.predict(None), local.predict(None))


def test_unknown_lengths_split_columns_and_targets_cut_otherwise():
    X, y = rows_of_kind("ties", 200), np.arange(200.0)
    is_kept = (y < 50) | (y >= 100)  # empties a block
    whole, kept = da.from_array(X, (50, 2)), da.from_array(is_kept, 50)
    assert np.isnan(whole[kept].shape[0])
    ours = distributed.KNeighborsRegressor().fit(whole[kept], da.from_array(y[is_kept], 33))
    local = nearkin.KNeighborsRegressor().fit(X[is_kept], y[is_kept])
    assert (ours.n_samples_fit_, ours.n_features_in_) == (150, 3)
    assert_same(ours.predict(whole[kept]).compute(), local.predict(X[is_kept]))
    assert ours.predict(whole).chunks == ((50,) * 4,)


def test_data_frames():
    frame = pd.DataFrame(rows_of_kind("ties", 120), columns=list("abc")).astype({"a": int})
    frame["kind"] = np.where(frame["b"] % 3 > 0, "high", "low")
    table = dd.from_pandas(frame, npartitions=4)
    table, frame = table[table["c"] > 0], frame[frame["c"] > 0]
    ours = distributed.KNeighborsClassifier().fit(table[list("abc")], table["kind"])
    local = nearkin.KNeighborsClassifier().fit(frame[list("abc")], frame["kind"])
    assert_same(ours.feature_names_in_, local.feature_names_in_)
    expected = local.predict(frame[list("abc")])
    assert_same(ours.predict(frame[list("abc")]), expected)
    assert_same(ours.predict(table[list("abc")]).compute(), expected)
    is_right = expected == frame["kind"]
    score = ours.score(table[list("abc")], table["kind"], table["c"])
    assert score == pytest.approx(np.average(is_right, weights=frame["c"]))
    assert score < 1


def test_dask_queries_are_not_computed_until_asked():
    def never(block):
        raise RuntimeError("computed")

    X = rows_of_kind("smooth", 200)
    model = distributed.KNeighborsRegressor().fit(sharded(X), X[:, 0])
    answers = model.predict(sharded(X).map_blocks(never, meta=X[:0]))
    assert isinstance(answers, da.Array)
    assert answers.shape == (200,)
    with pytest.raises(RuntimeError, match="computed"):
        answers.compute()
