"""Rows that are equally far on paper are so in float64, however they are laid out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearkin import KNeighborsClassifier, NearestNeighbors, pairwise_distances
from nearkin.search import radius
from nearkin.search.indexes import geodesic
from tests.naive_distances import ORACLES

GRID = np.indices((8, 8)).reshape(2, -1).T.astype(float)
DIVERGENCES = ["kl", "js", "jensenshannon"]


@pytest.mark.parametrize(
    "layout", [np.asarray, sparse.csr_array, np.fliplr], ids=["dense", "sparse", "flipped"]
)
@pytest.mark.parametrize("unit", [1, 0.1])
@pytest.mark.parametrize("k", [2, 5, 62])
def test_geodesic_keeps_every_edge_that_ties_for_the_last_place(layout, unit, k):
    queries = np.vstack([GRID, GRID + 0.5])
    found = pairwise_distances(
        layout(queries * unit), layout(GRID * unit), metric="geodesic", n_neighbors=k
    )
    assert_allclose(found, ORACLES["geodesic"](queries, GRID, k) * unit, rtol=1e-12)


def test_geodesic_ties_may_come_in_several_batches(monkeypatch):
    monkeypatch.setattr(radius, "_HITS_PER_TASK", 1)
    found = pairwise_distances(GRID + 0.5, GRID, metric="geodesic", n_neighbors=5)
    assert_allclose(found, ORACLES["geodesic"](GRID + 0.5, GRID, 5), rtol=1e-12)


def test_geodesic_refuses_a_graph_that_ties_would_fill(monkeypatch):
    monkeypatch.setattr(geodesic, "_MAX_TIED_EDGES", 1000)
    with pytest.raises(ValueError, match=r"equally far apart .* 20,000 edges"):
        NearestNeighbors(metric="geodesic").fit(np.eye(200))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", DIVERGENCES)
def test_multiples_of_a_row_tie_under_a_divergence(metric, layout):
    rows = layout([[1, 2, 4], [0.1, 0.2, 0.4], [0.3, 0.6, 1.2]])
    model = KNeighborsClassifier(1, metric=metric, ties="share").fit(rows, list("abc"))
    assert_allclose(model.predict_proba(layout([[1, 2, 4]])), [[1 / 3] * 3])

    random = np.random.default_rng(0)
    multiples = random.lognormal(0, 9, (20, 1)) * random.random(2000)
    assert_array_equal(pairwise_distances(layout(multiples), metric=metric), 0)


@pytest.mark.parametrize("metric", DIVERGENCES)
def test_a_divergence_keeps_small_differences_that_are_not_rounding(metric):
    assert pairwise_distances([[1, 1e-60]], [[1, 2e-60]], metric=metric) > 0
    assert pairwise_distances([[1, 1]], [[1, 1 + 1e-12]], metric=metric) > 0
