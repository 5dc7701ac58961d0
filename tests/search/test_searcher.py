import pickle

import numpy as np
import pytest

from nearkin.metrics import make_metric
from nearkin.search import Searcher, radius
from tests import naive_search as naive

EUCLIDEAN = make_metric("euclidean")
every_algorithm = pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "scan"])


@every_algorithm
def test_threads_batches_and_layout_change_no_bit(algorithm):
    rows, queries = naive.table("lattice", 0, 3000, 9, n_queries=300)
    expected = Searcher(rows, EUCLIDEAN, "brute").nearest(queries, 7, n_jobs=1)
    index = Searcher(np.asfortranarray(rows), EUCLIDEAN, algorithm, n_jobs=3)
    for size, n_jobs in [(300, 1), (300, 5), (41, 2), (1, None)]:
        batches = [np.asfortranarray(queries[at : at + size]) for at in range(0, 300, size)]
        parts = [index.nearest(batch, 7, n_jobs=n_jobs) for batch in batches]
        np.testing.assert_array_equal(np.concatenate(parts, axis=1), expected)


@every_algorithm
@pytest.mark.parametrize("kind", ["gaussian", "copies", "constant"])
def test_a_row_leaves_its_own_neighbours_by_position(algorithm, kind):
    rows, _ = naive.table(kind, 1, 200, 4)
    expected = naive.distances(rows, rows, 2)
    np.fill_diagonal(expected, np.inf)
    index, own = Searcher(rows, EUCLIDEAN, algorithm), np.arange(200)
    for k in (1, 5, 199):
        naive.assert_nearest(index.nearest(rows, k, exclude=own), expected)
    naive.assert_within(index.within(rows, 1.0, exclude=own), expected, 1.0)


@every_algorithm
@pytest.mark.parametrize("kind", ["gaussian", "copies"])
def test_rows_are_copied_given_back_and_pickled(algorithm, kind):
    rows, queries = naive.table(kind, 2, 200, 4)
    original, index = rows.copy(), Searcher(rows, EUCLIDEAN, algorithm)
    rows[:] = 0
    for each in (index, pickle.loads(pickle.dumps(index))):
        assert each.algorithm == algorithm
        np.testing.assert_array_equal(each.take(slice(None)), original)
        np.testing.assert_array_equal(each.take(np.array([9, 3])), original[[9, 3]])
        naive.assert_nearest(each.nearest(queries, 3), naive.distances(queries, original, 2))


@every_algorithm
def test_hits_that_overflow_the_log_come_in_smaller_batches(algorithm, monkeypatch):
    monkeypatch.setattr(radius, "_HITS_PER_TASK", 1)
    rows, queries = naive.table("gaussian", 3, 500, 3, n_queries=200)
    hits = Searcher(rows, EUCLIDEAN, algorithm).within(queries, 2.0, n_jobs=2)
    assert len(hits.rows) > 20 * len(rows)
    naive.assert_within(hits, naive.distances(queries, rows, 2), 2.0)


@pytest.mark.parametrize("n_columns", [2, 7])
def test_tied_gives_every_row_at_the_distance_up_to_rounding(n_columns):
    rows, queries = (0.7 + 0.1 * each for each in naive.table("lattice", 4, 400, n_columns))
    index, expected = Searcher(rows, EUCLIDEAN), naive.distances(queries, rows, 2)
    edges = np.sort(expected, axis=1)[:, 60]
    group_of = np.arange(400) if index.group_of is None else index.group_of
    found = np.zeros((len(queries), index.n_groups), bool)
    for batch, hits in index.tied(queries, edges):
        found[batch.start + hits.query_ids(), hits.rows] = True
    is_tied = np.isclose(expected, edges[:, None], rtol=1e-12, atol=0)
    np.testing.assert_array_equal(found[:, group_of], is_tied)


def test_common_copies_are_indexed_once_and_rare_ones_are_left():
    random = np.random.default_rng(5)
    rows = random.integers(0, 3, (300_000, 2))
    index = Searcher(rows, EUCLIDEAN)
    assert index.n_groups == 9
    naive.assert_nearest(index.nearest(rows[:5], 4), naive.distances(rows[:5], rows, 2))
    assert Searcher(np.repeat(random.random((5000, 2)), 2, axis=0), EUCLIDEAN).group_of is None


@pytest.mark.parametrize(
    ("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1e305, r"-1e\+305")]
)
def test_a_bad_value_is_named_with_its_place(value, name):
    good = np.zeros((200_000, 3))
    bad = good.copy()
    bad[150_000, 2] = value
    with pytest.raises(ValueError, match=f"{name}, in row 150000, column 2 of the training rows"):
        Searcher(bad, EUCLIDEAN)
    with pytest.raises(ValueError, match=f"{name}, in row 150000, column 2 of the queries"):
        Searcher(good[:5], EUCLIDEAN).nearest(bad, 1)


def test_bad_requests_are_refused():
    rows = np.eye(3)
    index = Searcher(rows, EUCLIDEAN)
    for message, request in {
        "k = 4 neighbours among n = 3": lambda: index.nearest(rows, 4),
        "k = 3 neighbours among n = 2": lambda: index.nearest(rows, 3, exclude=np.arange(3)),
        "2 columns, but the training rows have 3": lambda: index.nearest(rows[:, :2], 1),
        "radius must be 0 or more, not nan": lambda: index.within(rows, np.nan),
        "training rows, not 0": lambda: Searcher(rows[:0], EUCLIDEAN),
        "real numbers": lambda: Searcher(rows + 1j, EUCLIDEAN),
        "algorithm must be one of": lambda: Searcher(rows, EUCLIDEAN, "fast"),
        "Use algorithm='auto'": lambda: Searcher(rows, make_metric("minkowski", 0.5), "scan"),
    }.items():
        with pytest.raises(ValueError, match=message):
            request()
