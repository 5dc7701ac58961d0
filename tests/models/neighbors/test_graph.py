"""The graph functions and transformers, against scikit-learn's."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer
from tests.naive_knn import sample

X, QUERIES = sample("smooth", 0)
MODES = ["connectivity", "distance"]
FUNCTIONS = [("kneighbors_graph", 4), ("radius_neighbors_graph", 1.5)]


def assert_same_graph(ours, theirs):
    assert type(ours) is type(theirs)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-14)


@parametrize_with_checks([KNeighborsTransformer(), RadiusNeighborsTransformer()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", [KNeighborsTransformer, RadiusNeighborsTransformer])
@pytest.mark.parametrize("mode", MODES)
def test_transformers_are_scikit_learns(ours, mode):
    theirs = getattr(neighbors, ours.__name__)
    assert theirs().get_params().items() <= ours().get_params().items()
    ours, theirs = ours(mode=mode), theirs(mode=mode)
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(QUERIES), theirs.transform(QUERIES))
    assert_array_equal(
        ours.transform(QUERIES).data.round(9), theirs.transform(QUERIES).data.round(9)
    )
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize(("name", "size"), FUNCTIONS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_functions_are_scikit_learns(name, size, mode, include_self):
    arguments = {"mode": mode, "include_self": include_self, "p": 1}
    expected = getattr(neighbors, name)(X, size, **arguments)
    for rows in (X, X.tolist(), NearestNeighbors(p=1).fit(X)):
        assert_same_graph(getattr(nearkin, name)(rows, size, **arguments), expected)


@pytest.mark.parametrize("name", dict(FUNCTIONS))
def test_signatures_are_scikit_learns(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
        for function in (getattr(nearkin, name), getattr(neighbors, name))
    )
    assert ours == theirs


def test_a_row_is_its_own_neighbour_however_many_copies_it_has():
    graph = nearkin.kneighbors_graph(np.zeros((4, 1)), 2, include_self=True)
    assert graph.indices.reshape(4, 2).tolist() == [[0, 1], [0, 1], [0, 2], [0, 3]]


@pytest.mark.parametrize(("name", "size"), FUNCTIONS)
def test_bad_arguments(name, size):
    function = getattr(nearkin, name)
    with pytest.raises(ValueError, match="Got 2 for p, while the estimator has 1"):
        function(NearestNeighbors(p=1).fit(X), size)
    with pytest.raises(NotFittedError):
        function(NearestNeighbors(), size, include_self=True)
    with pytest.raises(ValueError, match="include_self"):
        function(X, size, include_self="yes")
    with pytest.raises(ValueError, match="Unsupported mode"):
        function(X, size, mode="weights")
    with pytest.raises(ValueError, match=r"n_neighbors|radius"):
        function(X, -1)
