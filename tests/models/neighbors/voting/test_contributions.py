"""The contributions of kNN and radius models, against plain loops."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import nearkin
from nearkin import NearkinWarning
from nearkin.models.neighbors.voting import neighborhoods
from tests import naive_knn

pytestmark = pytest.mark.filterwarnings("ignore:No neighbour of some queries")


def drawn(seed, n_rows=40, n_values=4):
    random = np.random.default_rng(seed)
    X, queries = (random.integers(n_values, size=(n, 2)).astype(float) for n in (n_rows, 9))
    weights = random.choice([0, 0.5, 1, 3], n_rows)
    return X, queries + random.choice([0, 0.5], (9, 2)), weights, random


def totals(frame):
    """Each query's base plus its contributions, (queries, outputs), which must be the score."""
    keys = [name for name in ("query", "output") if name in frame.columns]
    sums = frame.group_by(keys, maintain_order=True).agg(
        pl.col("contribution").sum() + pl.col("base").first(), pl.col("score").first()
    )
    np.testing.assert_allclose(sums["contribution"], sums["score"], atol=1e-11)
    assert (frame["covered"] == 1).all()
    return sums["contribution"].to_numpy().reshape(frame["query"].n_unique(), -1)


@pytest.mark.parametrize("weights", naive_knn.WEIGHTINGS)
@pytest.mark.parametrize("ties", ["first", "share"])
@pytest.mark.parametrize("k", [1, 4, "all"])
def test_each_row_contributes_its_weight_times_its_gap_to_the_mean(weights, ties, k):
    X, queries, own, random = drawn(0)
    y = random.normal(size=len(X))
    model = nearkin.KNeighborsRegressor(k, weights=weights, ties=ties).fit(X, y, own)
    frame = model.explain(queries, n=None)
    np.testing.assert_allclose(totals(frame)[:, 0], model.predict(queries), atol=1e-11)
    for (query,), lines in frame.group_by("query"):
        distances = cdist(queries[[query]], X)[0]
        parts = naive_knn.row_weights(distances, own, k, weights, ties)
        expected = parts / (parts.sum() or 1) * (y - np.average(y, weights=own))
        found = np.bincount(lines["row"], lines["contribution"], len(X))
        np.testing.assert_allclose(found, expected, atol=1e-11)
        np.testing.assert_allclose(lines["distance"], distances[lines["row"]])
        assert lines["target"].to_list() == y[lines["row"]].tolist()
        assert lines["contribution"].abs().is_sorted(descending=True)
        assert lines["rank"].to_list() == list(range(1, len(lines) + 1))


@pytest.mark.parametrize("seed", range(60))
def test_contributions_give_back_the_answers_under_any_setting(seed, monkeypatch):
    X, queries, own, random = drawn(seed, *[(40, 4), (40, 50), (120, 2)][seed % 3])
    monkeypatch.setattr(neighborhoods, "PIECE_SIZE", 2000)
    monkeypatch.setattr(neighborhoods, "BATCH_SIZE", 4000)

    def pick(*options):
        return options[random.integers(len(options))]

    weights = pick(*naive_knn.WEIGHTINGS, lambda d: 1 / (1 + d + np.arange(d.shape[1])))
    ties, k, radius = pick("first", "share"), pick(1, 3, 7, "all"), pick(1.5, np.ptp(X) / 2, np.inf)
    queries, own = pick(queries, None), pick(own, None)
    numbers, labels = random.normal(size=(len(X), 2)), random.integers(3, size=(len(X), 2))
    voting = {"ties": ties, "class_weight": pick(None, "balanced", [{0: 3}, {1: 0, 2: 0.2}])}
    for model in (
        nearkin.KNeighborsClassifier(k, weights=weights, **voting),
        nearkin.RadiusNeighborsClassifier(radius, weights=weights, outlier_label=0, **voting),
    ):
        shares = model.fit(X, labels, own).predict_proba(queries)
        expected = np.column_stack([each.max(axis=1) for each in shares])
        np.testing.assert_allclose(totals(model.explain(queries, None)), expected, atol=1e-11)
    for model in (
        nearkin.KNeighborsRegressor(k, weights=weights, ties=ties),
        nearkin.RadiusNeighborsRegressor(max(radius, np.ptp(X)), weights=weights),
    ):
        frame = model.fit(X, numbers, own).explain(queries, None)
        np.testing.assert_allclose(totals(frame), model.predict(queries), atol=1e-11)
        assert frame["target"].to_list() == numbers[frame["row"], frame["output"]].tolist()
        assert queries is not None or (frame["row"] != frame["query"]).all()


def test_rows_of_another_class_count_against():
    model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [2], [9]], list("abab"))
    frame = model.explain([[0.25]], n=2)
    assert frame.drop("unusualness").rows() == [
        (0, 1, 0, 0.25, "a", 1 / 6, 0.5, 2 / 3, 2 / 3, "x0: 0.25 vs 0"),
        (0, 2, 1, 0.75, "b", -1 / 6, 0.5, 2 / 3, 2 / 3, "x0: 0.25 vs 1"),
    ]
    assert model.score_scale_ == "probability"


def test_a_query_without_voters_shows_its_nearest_row():
    X, shown = [[0], [1], [5]], ("row", "distance", "contribution", "base", "score")
    model = nearkin.RadiusNeighborsRegressor(1).fit(X, [1, 2, 3])
    with pytest.warns(NearkinWarning, match="no neighbors"):
        frame = model.explain([[20]])
    np.testing.assert_equal(frame.select(shown).rows(), [(2, 15, 0, np.nan, np.nan)])
    model = nearkin.RadiusNeighborsClassifier(1, outlier_label="a").fit(X, list("aab"))
    assert model.explain(None).select(shown).row(2) == (1, 4, 0, 1, 1)


@pytest.mark.parametrize("k", [2, "all"])
def test_precomputed_distances_dense_and_as_a_graph(k):
    X, _, _, random = drawn(0, n_values=1000)
    y, graph = random.normal(size=len(X)), nearkin.kneighbors_graph(X, 3, mode="distance")
    for distances in (cdist(X, X), sparse.csr_array(graph)):
        model = nearkin.KNeighborsRegressor(k, metric="precomputed").fit(distances, y)
        for queries in (None, distances[:7]):
            frame = model.explain(queries, None)
            np.testing.assert_allclose(totals(frame)[:, 0], model.predict(queries))
            assert set(frame["differs_in"]) == {""}


@pytest.mark.parametrize(("k", "n_values"), [("all", 10**6), (5, 2)])
def test_memory_is_not_rows_times_queries(k, n_values, monkeypatch):
    monkeypatch.setattr(neighborhoods, "BATCH_SIZE", 1 << 15)
    X, _, _, random = drawn(0, 3000, n_values)
    model = nearkin.KNeighborsRegressor(k, ties="share").fit(X, random.normal(size=len(X)))
    model.explain(X[:50])
    tracemalloc.start()
    model.explain(X[:1000], n=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000 * 1000 / 3
