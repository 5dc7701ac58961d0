"""Approximate search reaches the recall that it names, by the plain loop's count."""

import multiprocessing
import pickle
import sys
from types import SimpleNamespace

import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsTransformer,
    NearestNeighbors,
    NearkinWarning,
    RadiusNeighborsRegressor,
)
from nearkin.metrics.norms import Euclidean
from nearkin.search.indexes.hnsw import HnswSpec, build_hnsw, faiss_graph
from nearkin.search.indexes.hnsw.faiss_graph import FaissGraph
from tests.storage.cases import FIXTURES
from tests.storage.tampering import change

POINTS = np.random.default_rng(0).normal(size=(4600, 48))
ROWS, QUERIES = POINTS[:4000], POINTS[4000:]


def recall_of(found, matrix):
    kth = np.sort(matrix)[:, found.shape[1] - 1, None]
    return np.mean(np.take_along_axis(matrix, found, axis=1) <= kth)


@pytest.fixture(scope="module")
def model():
    return NearestNeighbors(n_neighbors=10, algorithm="hnsw", recall=0.9).fit(ROWS)


@pytest.mark.parametrize(
    ("metric", "recall", "offset"),
    [("euclidean", 0.8, 0), ("euclidean", 0.99, 1e9), ("cosine", 0.95, 0), ("cityblock", 0.9, 0)],
)
def test_the_recall_holds_on_fresh_queries_and_distances_are_true(metric, recall, offset):
    rows, queries = ROWS + offset, QUERIES + offset
    model = NearestNeighbors(n_neighbors=10, algorithm="hnsw", recall=recall, metric=metric)
    distances, found = model.set_params(n_jobs=1).fit(rows).kneighbors(queries)
    matrix = cdist(queries, rows, metric)
    assert model.algorithm_ == "hnsw"
    assert recall <= model.recall_ < min(1, recall + 0.04)
    assert recall_of(found, matrix) >= recall - 0.02
    assert_allclose(distances, np.take_along_axis(matrix, found, axis=1), rtol=1e-12)
    assert np.all(np.diff(distances) > 0)


def test_other_questions(model):
    matrix = cdist(QUERIES, ROWS)
    assert recall_of(model.kneighbors(QUERIES, 50)[1], matrix) > 0.88
    assert recall_of(model.kneighbors(QUERIES[:9], 3000)[1], matrix[:9]) == 1
    within = model.radius_neighbors(QUERIES, 7.5, return_distance=False)
    assert [len(rows) for rows in within] == list(np.sum(matrix <= 7.5, axis=1))
    assert not np.any(model.kneighbors()[1] == np.arange(len(ROWS))[:, None])
    # The rows that were held back for the trial have joined the graph.
    assert np.mean(model.kneighbors(ROWS)[1][:, 0] == np.arange(len(ROWS))) > 0.99


def test_a_query_that_the_graph_leaves_short_is_answered_exactly(model, monkeypatch):
    search = FaissGraph.search

    def short_for_the_first(*arguments):
        nodes = search(*arguments)
        nodes[0, 4:] = -1
        return nodes

    monkeypatch.setattr(FaissGraph, "search", short_for_the_first)
    assert recall_of(model.kneighbors(QUERIES[:1])[1], cdist(QUERIES[:1], ROWS)) == 1


def test_a_recall_out_of_reach_gives_exact_search_and_a_warning(monkeypatch):
    search = FaissGraph.search
    monkeypatch.setattr(FaissGraph, "search", lambda *arguments: search(*arguments) // 2 * 2)
    with pytest.warns(NearkinWarning, match="reached a recall of only"):
        model = NearestNeighbors(algorithm="hnsw", n_jobs=1).fit(ROWS[:2000])
    assert (model.algorithm_, model.recall_) == ("scan", 1)


def test_a_small_table_is_searched_exactly(tmp_path):
    model = KNeighborsClassifier(algorithm="hnsw").fit(ROWS[:99], ROWS[:99, 0] > 0)
    nearkin.save(model, tmp_path / "model")
    for each in (model, nearkin.load(tmp_path / "model")):
        assert (each.algorithm, each.algorithm_, each.recall_) == ("hnsw", model.algorithm_, 1)
    assert model.algorithm_ != "hnsw"


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_graph_is_kept_with_rows_added_later(metric, tmp_path):
    model = KNeighborsClassifier(algorithm="hnsw", recall=0.7, metric=metric, ties="share")
    model.set_params(n_jobs=1).fit(ROWS[:2000], ROWS[:2000, 0] > 0)
    model.partial_fit(ROWS[2000:2100], ROWS[2000:2100, 0] > 0)
    assert_array_equal(model.kneighbors(ROWS[2000:2100], 1)[1][:, 0], np.arange(2000, 2100))
    path = tmp_path / "model"
    nearkin.save(model, path)
    for each in (pickle.loads(pickle.dumps(model)), nearkin.load(path), nearkin.load(path, True)):
        assert (each.algorithm, each.algorithm_, each.recall_) == ("hnsw", "hnsw", model.recall_)
        assert_equal(each.kneighbors(QUERIES), model.kneighbors(QUERIES))
        assert_array_equal(each.predict_proba(QUERIES), model.predict_proba(QUERIES))
    model.partial_fit(ROWS[2100:2600], ROWS[2100:2600, 0] > 0)
    assert len(model._searcher.hnsw_spec().built[0].order) == 2600


def test_a_link_to_a_row_on_a_lower_level_is_refused(model, tmp_path):
    nearkin.save(model, tmp_path / "model")
    levels, targets, entry = model._searcher.hnsw_spec().built[1]
    targets[32 * np.sum(levels[:entry] + 1) + 64] = np.argmin(levels)
    change(tmp_path / "model", "model.state.graph.links", targets)
    with pytest.raises(ValueError, match="not on that level"):
        nearkin.load(tmp_path / "model")


def _fit_and_search(model):
    NearestNeighbors(algorithm="hnsw", n_jobs=2).fit(ROWS[:2000, :8])
    model.kneighbors(QUERIES)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_change_nothing_and_a_fork_is_safe(model):
    allowed = faiss.omp_get_max_threads()
    assert_equal(model._searcher.nearest(QUERIES, 10, n_jobs=1), model.kneighbors(QUERIES))
    assert faiss.omp_get_max_threads() == allowed
    child = multiprocessing.get_context("fork").Process(target=_fit_and_search, args=[model])
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize(("platform", "threads"), [("darwin", 1), ("linux", 3), ("win32", 3)])
def test_faiss_runs_on_one_thread_on_macos(platform, threads, monkeypatch):
    allowed, seen = faiss.omp_get_max_threads(), set()

    def watch(name):
        method = getattr(faiss.IndexHNSWFlat, name)

        def watched(*arguments, **options):
            seen.add((name, faiss.omp_get_max_threads()))
            return method(*arguments, **options)

        monkeypatch.setattr(faiss.IndexHNSWFlat, name, watched)

    watch("add")
    watch("search")
    monkeypatch.setattr(faiss_graph, "sys", SimpleNamespace(platform=platform))
    index = build_hnsw(ROWS[:2000, :8].copy(), Euclidean(), HnswSpec(5, 0.9), threads=3)
    assert index.params.recall >= 0.9
    assert seen == {("add", threads), ("search", 1)}
    assert faiss.omp_get_max_threads() == allowed


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    for use in (
        lambda: KNeighborsTransformer(algorithm="hnsw").fit(ROWS[:9]),
        lambda: nearkin.load(FIXTURES / "graph.nearkin"),
    ):
        with pytest.raises(ImportError, match=r'pip install "nearkin\[hnsw\]"'):
            use()
    assert NearestNeighbors().fit(ROWS).recall_ == 1


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (NearestNeighbors(metric="canberra"), ROWS[:9], "does not take the metric 'canberra'"),
        (NearestNeighbors(metric="geodesic"), ROWS[:9], "does not take the metric 'geodesic'"),
        (NearestNeighbors(), sparse.eye(9), "does not take sparse rows"),
        (NearestNeighbors(recall=95), ROWS[:9], "'recall' parameter"),
        (KNeighborsClassifier("all"), ROWS[:9], "needs a number as n_neighbors"),
        (RadiusNeighborsRegressor(), ROWS[:9], "'algorithm' parameter"),
    ],
)
def test_what_a_graph_cannot_do_is_refused(model, rows, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(algorithm="hnsw").fit(rows, np.arange(9))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_recall_holds_under_a_mask(metric, monkeypatch):
    # A table this small would otherwise be copied and searched exactly.
    monkeypatch.setattr("nearkin.search.filters.narrowing.needs_plan", lambda *_: False)
    model = NearestNeighbors(n_neighbors=10, algorithm="hnsw", recall=0.9, metric=metric)
    model.fit(ROWS[:3800]).partial_fit(ROWS[3800:])
    matrix, draws = cdist(QUERIES, ROWS, metric), np.random.default_rng(0).random(len(ROWS))
    for where, least in (
        (draws < 0.5, 0.88),
        (ROWS[:, :9].sum(axis=1) > 2, 0.88),
        (draws < 0.03, 1),
    ):
        distances, found = model.kneighbors(QUERIES, where=where)
        assert where[found].all()
        assert recall_of(found, np.where(where, matrix, np.inf)) >= least
        assert_allclose(distances, np.take_along_axis(matrix, found, axis=1), rtol=1e-12)
