"""A filtered search gives what a plain loop over the allowed rows gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin.metrics import make_metric
from nearkin.metrics.inner_product import InnerProductMetric
from nearkin.search import Searcher
from nearkin.search.collector import NO_ROW, nearest_collector
from nearkin.search.filters import narrowing
from nearkin.search.filters.plan import Run, needs_plan
from nearkin.search.filters.row_filter import RowFilter
from nearkin.search.indexes.brute import BruteForceIndex
from nearkin.search.indexes.inverted import InvertedIndex
from nearkin.search.indexes.kd_tree import KdTree
from nearkin.search.planner import build_index, extend_index
from tests import naive_search
from tests.metrics.cases import for_cases

EUCLIDEAN = make_metric("euclidean")


def conditions(random, n_rows, n_queries):
    """Yield the arguments of filters of every shape."""

    def draw(count, missing):
        values = random.integers(0, count, n_rows + n_queries)
        values = np.where(random.random(len(values)) < 0.1, missing, values)
        return values[:n_rows], values[n_rows:]

    for share in (0, 0.03, 0.6):
        yield {"mask": random.random(n_rows) < share}
    yield {"groups": draw(4, -1)}
    yield {"dates": draw(30, np.nan)}
    yield {"mask": random.random(n_rows) < 0.7, "groups": draw(3, -1), "dates": draw(9, np.nan)}


def allowed_by(n_rows, n_queries, mask=None, groups=None, dates=None):
    allowed = np.ones((n_queries, n_rows), bool)
    for query in range(n_queries):
        if mask is not None:
            allowed[query] &= mask
        if groups is not None:
            allowed[query] &= (groups[0] == groups[1][query]) & (groups[0] >= 0)
        if dates is not None:
            allowed[query] &= dates[0] < dates[1][query]
    return allowed


def filters(random, n_rows, n_queries):
    """Yield filters, each with its table of allowed pairs."""
    for given in conditions(random, n_rows, n_queries):
        row_filter = RowFilter.of_conditions(n_rows, n_queries, **given)
        yield row_filter, allowed_by(n_rows, n_queries, **given)
    # Ranges that overlap in any way, over listed keys and over keys that repeat.
    ranges = np.sort(random.integers(0, n_rows, (n_queries, 2)))
    listed = RowFilter.of_rows(random.permutation(n_rows), n_rows, ranges)
    for each in (listed, RowFilter(listed.keys // 7, ranges // 7)):
        yield each, (each.ranges[:, :1] <= each.keys) & (each.keys < each.ranges[:, 1:])


def assert_nearest(answer, matrix, allowed, k):
    for query in range(len(matrix)):
        pairs = sorted((matrix[query, row], row) for row in np.flatnonzero(allowed[query]))
        expected = (pairs + k * [(np.inf, NO_ROW)])[:k]
        assert list(zip(answer[0][query], answer[1][query], strict=True)) == expected


def in_random_runs(random, algorithm):
    def plan_runs(index, metric, row_filter, k, has_duplicates):
        queries = random.permutation(np.flatnonzero(row_filter.counts()))
        can_copy = needs_plan(index, metric, row_filter, k, 1000)
        parts = zip(np.array_split(queries, 2), (0, np.inf), strict=True)
        return [
            Run(part, algorithm if can_copy else None, cost) for part, cost in parts if len(part)
        ]

    return plan_runs


def check(searcher, queries, monkeypatch, ks=(1, 7), ways=("planned", None, "brute", "auto")):
    """The unfiltered distances, which other tests hold against plain loops, are the oracle."""
    random, matrix = np.random.default_rng(0), searcher.distances(queries)
    n_queries, n_rows = matrix.shape
    radii = np.sort(matrix)[np.arange(n_queries), random.integers(0, n_rows, n_queries)]
    for way in ways:
        if way != "planned":
            monkeypatch.setattr(narrowing, "plan_runs", in_random_runs(random, way))
        for row_filter, allowed in filters(random, n_rows, n_queries):
            exclude = matrix.argmin(axis=1) if random.random() < 0.3 else None
            if exclude is not None:
                allowed[np.arange(n_queries), exclude] = False
            for k in ks:
                answer = searcher.nearest(queries, k, exclude, row_filter=row_filter)
                assert_nearest(answer, matrix, allowed, k)
            hits = searcher.within(queries, radii, exclude, row_filter=row_filter)
            naive_search.assert_within(hits, np.where(allowed, matrix, np.nan), radii)
            if exclude is None:
                one = searcher.nearest(queries[:1], ks[-1], row_filter=row_filter.for_queries([0]))
                assert_nearest(one, matrix[:1], allowed, ks[-1])
    monkeypatch.undo()


def test_a_filter_holds_its_conditions():
    for seed in range(20):
        for row_filter, allowed in filters(np.random.default_rng(seed), 40, 1 + seed):
            pairs = np.arange(1 + seed)[:, None], np.arange(40)
            assert_array_equal(row_filter.allowed(*pairs), allowed)
            assert_array_equal(row_filter.counts(), allowed.sum(axis=1))
            assert_array_equal(row_filter.rows_in_reach(), np.flatnonzero(allowed.any(axis=0)))


def test_dates_are_compared_across_units():
    rows = np.array(["2020-01-02", "NaT", "2020-01-01", "2020-01-03"], "datetime64[D]")
    queries = np.array(["2020-01-02T00:00", "2020-01-02T00:01", "NaT"], "datetime64[m]")
    assert list(RowFilter.of_conditions(4, 3, dates=(rows, queries)).counts()) == [1, 2, 0]


@pytest.mark.parametrize("kind", ["gaussian", "lattice", "copies", "constant", "outliers"])
@pytest.mark.parametrize(("algorithm", "width"), [("kd_tree", 3), ("scan", 20), ("brute", 5)])
def test_every_dense_index(algorithm, width, kind, monkeypatch):
    rows, queries = naive_search.table(kind, 0, 300, width, n_queries=9)
    searcher = Searcher(rows, EUCLIDEAN, algorithm)
    assert searcher.duplicates or kind not in ("copies", "constant")
    check(searcher, queries, monkeypatch, ks=(1, 70, 7))


@for_cases()
@pytest.mark.filterwarnings("ignore:The neighbour graph")
def test_every_distance_with_added_rows(case, monkeypatch):
    rows, queries = case.tables(0, n_rows=240, n_queries=6)
    rows[200:220] = rows[:20]
    searcher = Searcher(rows[:200], case.metric)
    searcher = searcher.with_rows(rows[200:], searcher.metric, "auto")
    check(searcher, queries, monkeypatch, ks=(5,), ways=(None, "brute"))


@pytest.mark.parametrize("name", ["euclidean", "cosine", "seuclidean"])
def test_scans_of_wide_rows_on_disk_and_in_segments(name, tmp_path, monkeypatch):
    rows, queries = naive_search.table("gaussian", 1, 480, 64, n_queries=6)
    np.save(tmp_path / "rows.npy", rows[:400])
    searcher = Searcher(
        np.load(tmp_path / "rows.npy", mmap_mode="r"), make_metric(name), copy=False
    )
    searcher = searcher.with_rows(rows[400:], searcher.metric, "scan")
    check(searcher, queries, monkeypatch, ks=(5,))


def test_added_rows_that_are_packed_differently(monkeypatch):
    rows = np.random.default_rng(0).integers(0, 2, (120, 30)).astype(float)
    rows[100:] *= 3
    metric = make_metric("hamming")
    check(
        Searcher(rows[:100], metric).with_rows(rows[100:], metric, "auto"), rows[::20], monkeypatch
    )


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_sparse_rows(algorithm, monkeypatch):
    rows, queries = map(sparse.csr_array, naive_search.table("sparse", 0, 150, 20, n_queries=6))
    searcher = Searcher(rows[:130], EUCLIDEAN, algorithm).with_rows(
        rows[130:], EUCLIDEAN, algorithm
    )
    check(searcher, queries, monkeypatch, ks=(5,))


@pytest.mark.parametrize("as_table", [np.asarray, sparse.csr_array])
def test_precomputed_distances(as_table):
    random = np.random.default_rng(0)
    matrix = as_table(random.integers(1, 5, (60, 60)) * (random.random((60, 60)) < 0.2) * 1.0)
    searcher = Searcher(matrix, make_metric("precomputed"))
    distances = searcher.distances(matrix[:8])
    for row_filter, allowed in filters(random, 60, 8):
        assert_nearest(searcher.nearest(matrix[:8], 9, None, 1, row_filter), distances, allowed, 9)
        hits = searcher.within(matrix[:8], 3, row_filter=row_filter)
        naive_search.assert_within(hits, np.where(allowed, distances, np.nan), 3)


def test_paths_lead_through_excluded_rows_and_to_none_in_another_piece(monkeypatch):
    rows = np.repeat(np.r_[0:20, 100:120], 2)[:, None] * 1.0
    with pytest.warns(UserWarning, match="falls into 2"):
        searcher = Searcher(rows, make_metric("geodesic", params={"n_neighbors": 2}))
    check(searcher, rows[::9], monkeypatch, ks=(3, 30), ways=("planned",))


def test_the_inner_product_in_a_served_index():
    random = np.random.default_rng(0)
    rows, queries = (random.integers(-9, 9, (count, 64)) * 1.0 for count in (700, 20))
    metric = InnerProductMetric()
    index = extend_index(
        build_index(rows[:600], metric, "served", 1), rows[600:], metric, "served", 1
    )
    for row_filter, allowed in filters(random, 700, 20):
        answer = narrowing.nearest_allowed(index, metric, queries, 5, 1, row_filter)
        assert_nearest(answer, -(queries @ rows.T), allowed, 5)


def test_a_filter_of_another_size_is_refused():
    with pytest.raises(ValueError, match="for 3 rows and 1 queries, but there are 4 and 1"):
        Searcher(np.eye(4), EUCLIDEAN).nearest(
            np.eye(4)[:1], 1, None, 1, RowFilter.of_conditions(3, 1)
        )


@pytest.fixture
def measured(monkeypatch):
    """The numbers of pairs that trees and brute force measure."""
    counts = []
    for kind in (KdTree, BruteForceIndex):

        def collect(self, queries, found, original=kind.collect):
            counts.append(original(self, queries, found))
            return counts[-1]

        monkeypatch.setattr(kind, "collect", collect)
    return counts


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("shape", ["mask", "groups", "groups and dates"])
def test_a_narrow_filter_spares_the_excluded_rows(algorithm, shape, measured):
    random, n_rows, n_queries = np.random.default_rng(0), 30_000, 600
    rows, queries = random.normal(size=(n_rows, 8)), random.normal(size=(n_queries, 8))
    given = {"mask": random.random(n_rows) < 0.005}
    if shape != "mask":
        given = {"groups": (random.integers(0, 200, n_rows), random.integers(0, 200, n_queries))}
    if shape == "groups and dates":
        given["dates"] = random.random(n_rows), random.random(n_queries)
    row_filter = RowFilter.of_conditions(n_rows, n_queries, **given)
    searcher = Searcher(rows, EUCLIDEAN, algorithm)
    answer = searcher.nearest(queries, 5, row_filter=row_filter)
    assert sum(measured) < 0.06 * n_rows * n_queries
    allowed = allowed_by(n_rows, 20, **given)
    assert_nearest(answer, searcher.distances(queries[:20]), allowed, 5)
    if algorithm == "brute":
        measured.clear()
        searcher.within(queries, 2, row_filter=row_filter)
        assert sum(measured) < 0.06 * n_rows * n_queries


def test_a_wide_filter_copies_nothing(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    searcher = Searcher(rows, EUCLIDEAN)
    monkeypatch.delattr(narrowing, "build_index")
    searcher.nearest(rows[:50], 5, None, 1, RowFilter.of_conditions(20_000, 50, rows[:, 0] < 1))


def test_the_inverted_index_measures_no_excluded_row():
    table = sparse.random_array((200, 30), density=0.3, random_state=0)
    rows = Searcher(table, EUCLIDEAN).all_rows()
    found = nearest_collector(4, 9, RowFilter.of_conditions(200, 4, np.arange(200) % 50 == 7))
    assert InvertedIndex(rows, EUCLIDEAN).collect(rows[:4], found) == 4 * 4
