"""A guess at the k-th distance is seldom wrong, and changes no answer when it is."""

import numpy as np
import pytest

from nearkin._jit.int8_tiles import TILE_ROWS
from nearkin.metrics import make_metric
from nearkin.search import Searcher
from nearkin.search.indexes.scan import by_panel, index, kth_estimate
from tests import naive_search as naive


@pytest.fixture
def searched_again(monkeypatch):
    """The numbers of queries whose guesses were wrong. No scan has bounding boxes."""
    counts, write_back = [], kth_estimate.write_back

    def counting(found, queries, part):
        counts.append(len(queries))
        write_back(found, queries, part)

    monkeypatch.setattr(kth_estimate, "write_back", counting)
    monkeypatch.setattr(index, "fit_pca_blocks", lambda *_: None)
    return counts


@pytest.mark.usefixtures("searched_again")
@pytest.mark.parametrize("kind", naive.TABLES)
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("rank", [3, 22, 60], ids=["too near", "borderline", "too far"])
def test_any_guess_gives_the_plain_loops_answer(monkeypatch, kind, p, rank):
    monkeypatch.setattr(by_panel, "kth_sample", lambda *_: kth_estimate.KthSample(3, rank))
    rows, queries = naive.table(kind, 0, 1500, 12, n_queries=20)
    searcher = Searcher(rows, make_metric("minkowski", p), "scan")
    matrix = naive.distances(queries, rows, p)
    for k in (64, 65, 129):
        naive.assert_nearest(searcher.nearest(queries, k), matrix)


@pytest.mark.parametrize("k", [64, 300])
def test_few_guesses_are_wrong_on_rows_in_random_order(searched_again, k):
    rows, queries = naive.table("gaussian", 0, 8000, 12, n_queries=400)
    assert kth_estimate.kth_sample(k, *rows.shape)
    answer = Searcher(rows, make_metric("euclidean"), "scan").nearest(queries, k)
    naive.assert_nearest(answer, naive.distances(queries, rows, 2))
    assert sum(searched_again) <= 4


def test_a_sample_that_holds_all_the_nearest_rows_misleads_no_query(searched_again):
    rows, queries = naive.table("gaussian", 0, 8000, 12, n_queries=20)
    is_sampled = (
        np.arange(len(rows)) // TILE_ROWS % kth_estimate.kth_sample(100, *rows.shape).stride == 0
    )
    rows[~is_sampled] += 50
    answer = Searcher(rows, make_metric("euclidean"), "scan").nearest(queries, 100)
    naive.assert_nearest(answer, naive.distances(queries, rows, 2))
    assert sum(searched_again) == len(queries)


def test_a_wrong_guess_keeps_what_older_rows_gave(searched_again, monkeypatch):
    monkeypatch.setattr(by_panel, "kth_sample", lambda *_: kth_estimate.KthSample(3, 2))
    rows, queries = naive.table("gaussian", 0, 5000, 12, n_queries=20)
    metric = make_metric("euclidean")
    grown = Searcher(rows[:4400], metric, "scan").with_rows(rows[4400:], metric, "scan")
    naive.assert_nearest(grown.nearest(queries, 70, n_jobs=1), naive.distances(queries, rows, 2))
    assert len(searched_again) == 2
