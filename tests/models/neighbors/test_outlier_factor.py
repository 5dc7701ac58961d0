"""LocalOutlierFactor, against scikit-learn on ordinary rows and a plain loop on duplicates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from nearkin import KNeighborsTransformer, LocalOutlierFactor, NearkinWarning, load, save

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.standard_t(4, (200, 3)), 2 * RANDOM.normal(size=(30, 3))
PILED = RANDOM.permutation(np.vstack([ROWS, np.repeat(ROWS[:4], [4, 5, 6, 90], axis=0)]))


def plain_factors(rows, queries, k):
    """The factors of the rows and of the queries."""
    among = cdist(rows, rows) + np.diag(np.full(len(rows), np.inf))
    k_distances = np.array([np.sort(d)[k - 1] or np.sort(d[d > 0])[k - 1] for d in among])

    def nearest(distances):
        return np.argsort(distances, kind="stable")[:k]

    def reach(distances):
        return np.mean([max(distances[row], k_distances[row]) for row in nearest(distances)])

    reaches = np.array([reach(each) for each in among])
    return [
        [np.mean(reach(each) / reaches[nearest(each)]) for each in distances]
        for distances in (among, cdist(queries, rows))
    ]


def factors(rows, queries=QUERIES, k=5, **arguments):
    model = LocalOutlierFactor(k, novelty=True, **arguments).fit(rows)
    return np.concatenate([-model.negative_outlier_factor_, -model.score_samples(queries)])


@pytest.mark.parametrize("contamination", ["auto", 0.1])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_it_gives_scikit_learns_answers(metric, contamination):
    arguments = {"metric": metric, "contamination": contamination}
    ours, theirs = (
        each(novelty=True, **arguments).fit(ROWS)
        for each in (LocalOutlierFactor, neighbors.LocalOutlierFactor)
    )
    assert ours.get_params() == theirs.get_params()
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-8)
    assert_allclose(ours.decision_function(QUERIES), theirs.decision_function(QUERIES), atol=1e-8)
    assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))
    assert_array_equal(LocalOutlierFactor(**arguments).fit_predict(ROWS), theirs.predict())


@pytest.mark.parametrize("unit", [1, 2.0**-900, 2.0**900])
def test_piles_of_duplicates_score_as_a_plain_loop_in_any_unit(unit):
    expected = np.concatenate(plain_factors(PILED, QUERIES, 5))
    assert_allclose(factors(PILED * unit, QUERIES * unit), expected, rtol=1e-12)


def test_sparse_rows_and_precomputed_distances_score_alike():
    expected = factors(PILED)
    assert_allclose(factors(sparse.csr_array(PILED), sparse.csr_array(QUERIES)), expected)
    distances = cdist(PILED, PILED), cdist(QUERIES, PILED)
    assert_allclose(factors(*distances, metric="precomputed"), expected)
    graph = KNeighborsTransformer(n_neighbors=100).fit(PILED)
    graphs = graph.transform(PILED), graph.transform(QUERIES)
    assert_allclose(factors(*graphs, metric="precomputed"), expected)


def test_a_graph_that_ends_inside_a_pile_warns():
    graph = KNeighborsTransformer(n_neighbors=5).fit_transform(PILED)
    with pytest.warns(NearkinWarning, match="scores near it are rough"):
        model = LocalOutlierFactor(5, metric="precomputed").fit(graph)
    assert -model.negative_outlier_factor_.min() < 2 * factors(PILED).max()


def test_an_outlier_stands_out_among_few_distinct_rows():
    corners = np.vstack([RANDOM.integers(0, 2, (400, 3)), [[1, 1, 9]]])
    assert_allclose(factors(corners, [[0, 0, 0.5]], k=20), [1] * 400 + [8, 1])
    assert_allclose(factors([[0.0]] * 30 + [[1e-30]], [[0.0]]), [1] * 30 + [6, 1])


def test_rows_that_all_coincide_are_no_outliers_but_any_other_row_is(tmp_path):
    save(LocalOutlierFactor(5, novelty=True).fit(np.ones((9, 2))), tmp_path / "model.nearkin")
    model = load(tmp_path / "model.nearkin")
    assert_array_equal(model.negative_outlier_factor_, -1)
    assert_array_equal(model.score_samples([[1, 1], [1, 1.001]]), [-1, -6])


def test_rows_that_point_the_same_way_coincide_under_cosine():
    multiples = np.vstack([ROWS, RANDOM.uniform(1, 9, (40, 1)) * ROWS[0]])
    copies = np.vstack([ROWS, np.ones((40, 1)) * ROWS[0]])
    assert_allclose(factors(multiples, metric="cosine"), factors(copies, metric="cosine"))


def test_scores_depend_on_no_thread_count_or_batch():
    rows = RANDOM.normal(size=(4000, 3))
    one, two = (LocalOutlierFactor(novelty=True, n_jobs=n).fit(rows) for n in (1, 2))
    assert_array_equal(one.negative_outlier_factor_, two.negative_outlier_factor_)
    assert_array_equal(one.score_samples(rows + 1)[7], two.score_samples(rows[[7]] + 1)[0])


def test_a_failed_fit_leaves_no_model():
    model = LocalOutlierFactor(novelty=True).fit(ROWS)
    with pytest.raises(ValueError, match="n_samples_fit = 1"):
        model.fit(ROWS[:1])
    with pytest.raises(NotFittedError):
        model.predict(QUERIES)


@pytest.mark.filterwarnings("ignore:n_neighbors is 20")
@pytest.mark.parametrize("novelty", [False, True])
def test_it_passes_scikit_learns_checks(novelty):
    check_estimator(LocalOutlierFactor(novelty=novelty), on_skip=None)
