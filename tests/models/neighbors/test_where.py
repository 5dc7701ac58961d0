"""`where` gives the answers of a model that was fitted on the allowed rows alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

import nearkin
from nearkin import NearestNeighbors

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.integers(0, 6, (200, 3)) * 1.0, RANDOM.normal(3, size=(10, 3))
Y, MASK = RANDOM.integers(0, 2, 200), RANDOM.random(200) < 0.2
ALLOWED = np.flatnonzero(MASK)
KINDS = ["Classifier", "Regressor", "Transformer"]


@pytest.mark.parametrize("name", ["NearestNeighbors", *(f"KNeighbors{kind}" for kind in KINDS)])
def test_kneighbors(name):
    model = getattr(nearkin, name)().fit(X, Y)
    distances, rows = clone(model).fit(X[MASK], Y[MASK]).kneighbors(QUERIES)
    assert_equal(model.kneighbors(QUERIES, where=MASK), (distances, ALLOWED[rows]))


@pytest.mark.parametrize(
    "name", ["NearestNeighbors", *(f"RadiusNeighbors{kind}" for kind in KINDS)]
)
def test_radius_neighbors(name):
    model = getattr(nearkin, name)(radius=2).fit(X, Y)
    distances, rows = clone(model).fit(X[MASK], Y[MASK]).radius_neighbors(QUERIES)
    found = model.radius_neighbors(QUERIES, where=MASK)
    assert_equal(list(map(list, found)), [list(distances), [ALLOWED[each] for each in rows]])
    assert not any(map(len, model.radius_neighbors(QUERIES, where=MASK & False)[1]))


def test_every_training_row_is_a_query_and_not_its_own_neighbour():
    model, matrix = NearestNeighbors().fit(X), np.where(MASK, cdist(X, X), np.inf)
    np.fill_diagonal(matrix, np.inf)
    order = np.argsort(matrix, kind="stable")
    assert_array_equal(model.kneighbors(where=MASK)[1], order[:, :5])
    assert_array_equal(model.kneighbors(None, "all", False, where=MASK), order[:, : MASK.sum() - 1])
    for row, found in enumerate(model.radius_neighbors(radius=2, where=MASK)[1]):
        assert_array_equal(found, order[row, : np.sum(matrix[row] <= 2)])


@pytest.mark.parametrize(
    "where",
    [
        MASK.tolist(),
        MASK.astype(object),
        np.repeat(MASK, 2)[::2],
        pd.Series(MASK, index=np.arange(200)[::-1]),
        pd.Series(MASK, dtype="boolean"),
        pl.Series(MASK),
    ],
)
def test_forms_of_a_mask(where):
    model = NearestNeighbors().fit(X)
    assert_equal(model.kneighbors(QUERIES, where=where), model.kneighbors(QUERIES, where=MASK))


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ([0, 2], TypeError, r"integers.*np.isin\(np.arange\(3\), rows\)"),
        ([1, 0, 1], TypeError, "integers"),
        ([1.0, 0.0, 1.0], TypeError, "type float64"),
        (["a", "b", "c"], TypeError, "boolean mask"),
        ([True, True], ValueError, r"each of the 3 training rows, but has shape \(2,\)"),
        (True, ValueError, "each of the 3"),
        ([True, None, True], ValueError, "missing.*training row 1"),
        ([True, np.nan, True], ValueError, "missing.*training row 1"),
        (pd.Series([True, None, True], dtype="boolean"), ValueError, "missing.*training row 1"),
        (pl.Series([True, None, True]), ValueError, "missing.*training row 1"),
        (np.ma.array([True] * 3, mask=[0, 1, 0]), ValueError, "missing.*training row 1"),
    ],
)
def test_a_bad_mask_is_refused(where, error, message):
    model = NearestNeighbors(n_neighbors=1).fit(X[:3])
    for method in (model.kneighbors, model.radius_neighbors):
        with pytest.raises(error, match=message):
            method(QUERIES, where=where)


def test_too_few_allowed_rows_are_an_error():
    model, where = NearestNeighbors().fit(X), np.arange(200) < 5
    assert model.kneighbors(QUERIES, where=where)[1].max() == 4
    with pytest.raises(ValueError, match="n_neighbors = 6, but where allows only 5"):
        model.kneighbors(QUERIES, 6, where=where)
    with pytest.raises(ValueError, match=r"only 5.*not its own neighbour"):
        model.kneighbors(where=where)
    with pytest.raises(ValueError, match="allows only 0"):
        model.kneighbors(QUERIES, "all", where=where & False)


def test_a_precomputed_graph_must_store_enough_allowed_rows():
    graph = sparse.csr_array([[0, 1.0, 2], [1, 0, 3], [2, 0, 0]])
    model = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(graph)
    assert model.kneighbors(graph[:2], where=[False, False, True])[0].tolist() == [[2], [3]]
    with pytest.raises(ValueError, match="row 2 of the precomputed graph stores only 0"):
        model.kneighbors(graph, where=[False, True, True])
