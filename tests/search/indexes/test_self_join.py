"""The scan of all rows against each other gives the answers of a plain loop."""

import numpy as np
import pytest

from nearkin import KNeighborsTransformer, NearestNeighbors
from nearkin.search.indexes.scan import self_join
from nearkin.search.indexes.scan.index import ScanIndex
from nearkin.search.nearest import find_nearest
from tests import naive_search as naive
from tests.search.indexes.test_served_scan import METRICS, all_distances, edge_table, embeddings

both_metrics = pytest.mark.parametrize("name", ["euclidean", "cosine"])


@pytest.fixture(autouse=True)
def _always_join_in_small_blocks(monkeypatch):
    monkeypatch.setattr(self_join, "_MIN_VALUES_PER_NEIGHBOR", 0)
    monkeypatch.setattr(self_join, "_MAX_ROWS_PER_BLOCK", 100)


def scan(rows, name):
    metric = METRICS[name]
    return ScanIndex(np.ascontiguousarray(rows), metric if metric.norm is None else metric.norm, 1)


def assert_exact(rows, name, k, threads):
    index = scan(rows, name)
    assert index.can_self_join(k)
    naive.assert_nearest(find_nearest(index, rows, k, threads), all_distances(name, rows, rows))


@both_metrics
@pytest.mark.parametrize("kind", naive.TABLES)
def test_awkward_tables(kind, name):
    for n_rows, width, k, threads in [(450, 5, 1, 1), (333, 70, 7, 2), (64, 181, 64, 3)]:
        assert_exact(naive.table(kind, width, n_rows, width)[0], name, k, threads)


@both_metrics
def test_rows_a_few_ulps_apart_at_every_scale(name):
    scales = [1, 0.3, 7e4, 5e-324, 1e-308, 1e-160, 1e-139, 1e-40, 1e80]
    for random in map(np.random.default_rng, range(25)):
        rows = edge_table(random, 300, 70, np.float64, scales)[0]
        rows[random.integers(0, len(rows), random.choice([0, 0, 8]))] = 0
        assert_exact(rows, name, int(random.choice([2, 40])), 2)


@both_metrics
def test_only_rows_with_too_many_ties_are_given_up(name):
    rows = embeddings(2000, 96)[0]
    assert len(scan(rows, name).self_join(3, 2)[2]) == 0
    rows[::25] = rows[0]
    given_up = scan(rows, name).self_join(3, 2)[2]
    assert set(range(0, 2000, 25)) <= set(given_up)
    assert len(given_up) < 300
    assert_exact(rows, name, 3, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_estimators_join_for_their_own_rows_alone(monkeypatch, dtype):
    rows, joins, join = embeddings(700, 96)[0].astype(dtype), [], ScanIndex.self_join
    monkeypatch.setattr(ScanIndex, "self_join", lambda *given: joins.append(1) or join(*given))
    others = rows.copy()
    others[-1, -1] += 1

    def answers():
        model = NearestNeighbors(metric="cosine").fit(rows)
        graph = KNeighborsTransformer(metric="cosine").fit_transform(rows)
        return *model.kneighbors(), *model.kneighbors(others), graph.indices, graph.data

    joined = answers()
    assert len(joins) == 2
    monkeypatch.setattr(self_join, "_MAX_K", 0)
    for ours, plain in zip(joined, answers(), strict=True):
        np.testing.assert_array_equal(ours, plain)
