"""Which rows the samplers keep."""

import numpy as np
import pytest
from imblearn.under_sampling import EditedNearestNeighbours
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import (
    CondensedNeighbors,
    EditedNeighbors,
    KNeighborsClassifier,
    NearkinWarning,
    pairwise_distances,
)
from nearkin.models.samplers import condensing
from nearkin.search import Searcher
from tests.metrics.cases import for_cases
from tests.naive_knn import KINDS, sample
from tests.naive_samplers import condensed, edited

may_protect = pytest.mark.filterwarnings("ignore:Editing would remove")


@pytest.fixture
def short_runs(monkeypatch):
    """Small tables then go through several halvings and batches."""
    monkeypatch.setattr(condensing, "_MAX_ROWS_IN_TURN", 12)
    monkeypatch.setattr(condensing, "_VALUES_PER_BATCH", 400)


def noisy_labels(X, seed=0, noise=0.1):
    random, score = np.random.default_rng(seed), np.nan_to_num(X[:, :2]).sum(axis=1)
    labels = np.digitize(score, np.quantile(score, [0.3, 0.7]))
    return np.where(random.random(len(X)) < noise, random.integers(0, 3, len(X)), labels)


def order(n_rows, seed=0):
    return np.random.RandomState(seed).permutation(n_rows)


def assert_both_follow_the_plain_loops(X, y, matrix, **arguments):
    kept = CondensedNeighbors(**arguments).fit(X, y).sample_indices_
    assert_array_equal(kept, condensed(matrix, y, order(len(y))))
    kept = EditedNeighbors(**arguments).fit(X, y).sample_indices_
    assert_array_equal(kept, edited(matrix, y, 3))


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("noise", [0, 0.02, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_condensing_equals_the_plain_loop(kind, noise, seed):
    X = sample(kind, seed, 300)[0]
    y = noisy_labels(X, seed, noise)
    kept = CondensedNeighbors(random_state=seed).fit(X, y).sample_indices_
    assert_array_equal(kept, condensed(cdist(X, X), y, order(300, seed)))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_condensing_equals_the_plain_loop_in_runs_of_full_length(n_jobs):
    X = np.random.default_rng(0).integers(0, 5, (2100, 6))
    y = noisy_labels(X)
    kept = CondensedNeighbors(n_jobs=n_jobs).fit(X, y).sample_indices_
    assert_array_equal(kept, condensed(cdist(X, X), y, order(len(X))))


@may_protect
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [1, 2, 3, 6, 79])
def test_editing_equals_the_plain_loop(kind, k):
    X = sample(kind, k, 80)[0]
    y = noisy_labels(X, k, 0.5)
    assert_array_equal(EditedNeighbors(k).fit(X, y).sample_indices_, edited(cdist(X, X), y, k))


@may_protect
@pytest.mark.usefixtures("short_runs")
@for_cases()
def test_every_distance_dense_and_sparse(case):
    X = case.tables(0, n_rows=60)[0]
    y, arguments = noisy_labels(X), {"metric": case.name, "metric_params": case.params}
    for table in [X, sparse.csr_array(X)] if case.metric.allows_sparse else [X]:
        matrix = pairwise_distances(table, metric=case.name, **case.params)
        assert_both_follow_the_plain_loops(table, y, matrix, **arguments)


@pytest.mark.usefixtures("short_runs")
def test_a_one_way_distance_runs_from_the_row_to_its_neighbors():
    def uphill(query, row):
        return np.abs(query - row).sum() + 5 * max(row[0] - query[0], 0)

    X = sample("smooth", 0)[0]
    y, matrix = noisy_labels(X), cdist(X, X, uphill)
    assert_both_follow_the_plain_loops(X, y, matrix, metric=uphill)
    assert_both_follow_the_plain_loops(matrix, y, matrix, metric="precomputed")


def test_in_sparse_distances_a_stored_zero_is_near_and_an_absent_entry_out_of_reach():
    X = sample("lattice", 0)[0]
    X[0] = 50
    matrix = np.where(cdist(X, X) < 1.5, cdist(X, X), np.inf)
    places = np.nonzero(matrix < np.inf)
    graph = sparse.csr_array((matrix[places], places))
    assert_both_follow_the_plain_loops(graph, noisy_labels(X), matrix, metric="precomputed")


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("ties", ["first", "share"])
@pytest.mark.parametrize("step", [1, -1])
def test_one_neighbor_gets_all_rows_right_under_any_rule_for_ties(ties, step):
    X = np.unique(np.random.default_rng(0).integers(0, 8, (600, 3)), axis=0) * 0.1 + 0.7
    y = noisy_labels(X, noise=0.03)
    rows, labels = CondensedNeighbors().fit_resample(X, y)
    assert len(rows) < 0.7 * len(X)
    model = KNeighborsClassifier(1, ties=ties).fit(rows[::step], labels[::step])
    assert_array_equal(model.predict(X), y)


def test_copies_that_disagree_are_all_kept_and_copies_that_agree_once():
    X, y = np.repeat([[0], [5], [9]], 700, axis=0), np.repeat(["a", "b", "a"], 700)
    y[3] = "b"
    rows, labels = CondensedNeighbors().fit_resample(X, y)
    assert np.unique(rows, return_counts=True)[1].tolist() == [700, 1, 1]
    wrong = KNeighborsClassifier(1, ties="share").fit(rows, labels).predict(X) != y
    assert np.flatnonzero(wrong).tolist() == [3]


def test_condensing_searches_in_batches_and_never_holds_all_pairs(monkeypatch):
    sizes = []
    for name in ("nearest", "distances"):

        def counted(*arguments, method=getattr(Searcher, name), **options):  # noqa: B008
            answer = method(*arguments, **options)
            sizes.append(np.size(answer))
            return answer

        monkeypatch.setattr(Searcher, name, counted)
    X = np.random.default_rng(0).normal(size=(8000, 3))
    kept = CondensedNeighbors().fit(X, noisy_labels(X, noise=1)).sample_indices_
    assert len(sizes) < len(kept) / 10
    assert max(sizes) <= 512**2


@pytest.mark.parametrize("kind", ["lattice", "rounded", "copies"])
@pytest.mark.parametrize("k", [2, 4])
@may_protect
def test_editing_heeds_neither_row_order_nor_spelling(kind, k):
    X = sample(kind, 0, 100)[0]
    y, shuffle = noisy_labels(X, noise=0.6), order(100)
    kept = EditedNeighbors(k).fit(X, y).sample_indices_
    again = EditedNeighbors(k).fit(X[shuffle, ::-1], np.array(list("zxy"))[y[shuffle]])
    assert_array_equal(np.sort(shuffle[again.sample_indices_]), kept)


@pytest.mark.parametrize(("k", "n_classes"), [(1, 3), (3, 2), (7, 2)])
def test_editing_agrees_with_imbalanced_learn_where_no_vote_ties(k, n_classes):
    X = sample("smooth", 0, 400)[0]
    y = noisy_labels(X, noise=0.3) % n_classes
    theirs = EditedNearestNeighbours(sampling_strategy="all", n_neighbors=k, kind_sel="mode")
    theirs.fit_resample(X, y)
    kept = EditedNeighbors(k).fit(X, y).sample_indices_
    assert_array_equal(kept, np.sort(theirs.sample_indices_))
    assert len(kept) < len(X)


def test_a_class_that_would_vanish_is_kept_with_a_warning():
    X, y = np.arange(17)[:, None], list("aacaaacaabaaabbbb")
    with pytest.warns(NearkinWarning, match="every row of class 'c', so these rows are all kept"):
        kept = EditedNeighbors().fit(X, y).sample_indices_
    assert sorted(set(range(17)) - set(kept)) == [9]
    with pytest.warns(NearkinWarning, match="class 0, 1, 2, 3, 4 and 12 more"):
        assert len(EditedNeighbors().fit(X, np.arange(17)).sample_indices_) == 17


def test_one_class_is_condensed_to_one_row_and_not_edited():
    X, y = sample("smooth", 0)[0], np.zeros(60)
    assert len(CondensedNeighbors().fit(X, y).sample_indices_) == 1
    assert len(EditedNeighbors().fit(X, y).sample_indices_) == 60
